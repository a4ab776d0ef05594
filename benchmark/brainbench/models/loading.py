"""Loads any text model without knowing its architecture, and finds out by trial what it is."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
import transformers
from accelerate import dispatch_model, infer_auto_device_map
from transformers.utils import logging

from brainbench.compute import choose_device, seeded
from brainbench.errors import BrainbenchError, ModelError, first_line
from brainbench.models.language_model import Kind, LanguageModel
from brainbench.models.source import ModelSource


def load_model(source: ModelSource) -> LanguageModel:
    """Load for inference. On CUDA, a model too large for one GPU is spread over several."""
    if source.loaded:
        return _examine(source.name, *source.loaded, missing=())
    spread = source.device == "auto" and torch.cuda.is_available()
    return _load(source, "sequential" if spread else choose_device(source.device), source.dtype)


def load_for_training(source: ModelSource) -> LanguageModel:
    """A float32 copy on one device; a caller's own model is never changed."""
    if source.loaded:
        network, tokenizer = source.loaded
        return _examine(source.name, copy.deepcopy(network).float(), tokenizer, missing=())
    return _load(source, choose_device(source.device), "float32")


def load_untrained(source: ModelSource, seed: int) -> LanguageModel:
    """The same architecture and tokenizer with fresh weights, drawn on the CPU."""
    with _reading(source), seeded(seed):
        if source.loaded:
            trained, tokenizer = source.loaded
            network = type(trained)(copy.deepcopy(trained.config))
        else:
            config, tokenizer = _config_and_tokenizer(source)
            network = _auto_class(config).from_config(
                config, dtype=torch.float32, trust_remote_code=source.trust_remote_code
            )
    network.to(getattr(torch, source.dtype))
    if source.device == "auto" and torch.cuda.is_available():
        blocks = network._no_split_modules
        dispatch_model(network, infer_auto_device_map(network, no_split_module_classes=blocks))
    else:
        network.to(choose_device(source.device))
    return _examine(source.name, network, tokenizer, missing=())


def _load(source: ModelSource, device_map: str | torch.device, dtype: str) -> LanguageModel:
    with _reading(source):
        config, tokenizer = _config_and_tokenizer(source)
        network, report = _auto_class(config).from_pretrained(
            source.folder,
            config=config,
            dtype=getattr(torch, dtype),
            device_map=device_map,
            trust_remote_code=source.trust_remote_code,
            output_loading_info=True,
            # By default, transformers may fetch compiled layers from the Hub and run them.
            use_kernels=False,
        )
    return _examine(source.name, network, tokenizer, report["missing_keys"])


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hold back the library's load reports and bars; what matters is checked here instead."""
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


@contextmanager
def _reading(source: ModelSource) -> Iterator[None]:
    try:
        with quiet_transformers():
            yield
    except BrainbenchError:
        raise
    # A bad checkpoint can raise nearly anything, from several libraries.
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise ModelError(
                f"{source.name} needs its own code to run.\n"
                "Read that code, then pass --trust-remote-code."
            ) from error
        if "ignore_mismatched_sizes" in str(error):
            raise ModelError(
                f"the weights of {source.name} have other shapes than its config.json says."
            ) from error
        raise ModelError(f"could not load {source.name}: {first_line(error)}") from error


def _config_and_tokenizer(source: ModelSource) -> tuple[Any, Any]:
    folder, trust = str(source.folder), source.trust_remote_code
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=trust)
    if not hasattr(config.get_text_config(), "vocab_size"):
        raise ModelError(_not_for_text(source.name, config))
    return config, transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=trust)


def _auto_class(config: Any) -> Any:
    """The class with a language-model head, where the architecture has one."""
    saved_as = (config.architectures or [""])[0]
    remote = getattr(config, "auto_map", {})
    masked = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
    causal = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    if saved_as.endswith("EncoderModel"):
        return transformers.AutoModelForTextEncoding
    if config.is_encoder_decoder:
        return transformers.AutoModel
    is_decoder = getattr(config, "is_decoder", False) or saved_as.endswith("ForCausalLM")
    if (masked and not is_decoder) or "AutoModelForMaskedLM" in remote:
        return transformers.AutoModelForMaskedLM
    if causal or "AutoModelForCausalLM" in remote:
        return transformers.AutoModelForCausalLM
    return transformers.AutoModel


def _not_for_text(name: str, config: Any) -> str:
    return f"{name} ({config.model_type}) does not read text. brainbench scores language models."


def _examine(name: str, network: Any, tokenizer: Any, missing: Iterable[str]) -> LanguageModel:
    if network.main_input_name != "input_ids":
        raise ModelError(_not_for_text(name, network.config))
    model = LanguageModel(name, network, tokenizer, "encoder", has_head=False)
    special = set(tokenizer.all_special_ids)
    ordinary = [i for i in range(min(len(tokenizer), 2000)) if i not in special]
    if len(ordinary) < 2:
        raise ModelError(f"{name} has no tokenizer files. Save its tokenizer in the same folder.")
    ids = torch.tensor([(ordinary * 4)[:8]], device=model.device)
    changed = ids.clone()
    changed[0, -1] = ids[0, -2]
    try:
        with model.inference(), _poisoned(network, missing) as unloaded:
            states, other_states = model.hidden_states(ids), model.hidden_states(changed)
            kind = _kind(model, states[-1][0].float(), other_states[-1][0].float())
            has_head = kind in ("causal", "masked") and _head_works(model, ids)
    except (RuntimeError, ValueError, TypeError, AttributeError, IndexError) as error:
        raise ModelError(f"{name} cannot run on text alone: {first_line(error)}") from error
    if any(layer.shape[:2] != ids.shape for layer in states):
        raise ModelError(f"{name} does not keep one vector per token in every layer.")
    if unloaded and not all(layer.isfinite().all() for layer in states):
        raise ModelError(
            f"the checkpoint of {name} leaves {len(unloaded)} weights unloaded, such as "
            f"{unloaded[0]}.\nA score would describe random weights. Save the whole model again."
        )
    return replace(model, kind=kind, has_head=has_head)


@contextmanager
def _poisoned(network: Any, missing: Iterable[str]) -> Iterator[list[str]]:
    """Make unloaded weights NaN for a while: whatever depends on them then shows it."""
    parameters = dict(network.named_parameters(remove_duplicate=False))
    originals = {key: parameters[key].detach().clone() for key in missing if key in parameters}
    for key in originals:
        parameters[key].fill_(torch.nan)
    try:
        yield sorted(originals)
    finally:
        for key, original in originals.items():
            parameters[key].copy_(original)


def _kind(model: LanguageModel, states: torch.Tensor, after_change: torch.Tensor) -> Kind:
    """Causal only if it behaves so: a model that sees ahead would fake a low perplexity."""
    if model.network.config.is_encoder_decoder:
        return "encoder-decoder"
    tolerance = min(30 * torch.finfo(model.network.dtype).eps, 0.02)
    if (states - after_change)[:-1].abs().max() <= tolerance * states.abs().mean():
        return "causal"
    return "masked" if model.tokenizer.mask_token_id is not None else "encoder"


def _head_works(model: LanguageModel, ids: torch.Tensor) -> bool:
    if model.network.get_output_embeddings() is None:
        return False
    first = torch.zeros(1, dtype=torch.long, device=ids.device)
    return bool(model.logits_at(ids, (first, first))[0].isfinite().all())
