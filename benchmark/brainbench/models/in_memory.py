"""Fingerprints a model that the caller has already loaded."""

import hashlib
from pathlib import PurePath
from typing import Any

import torch
from transformers import PreTrainedModel

from brainbench.errors import UsageError
from brainbench.files import digest
from brainbench.models.source import ModelSource, checked_dtype


def wrap_loaded(network: Any, tokenizer: Any) -> ModelSource:
    """The model runs where and as it is. It has no commit: its weights may have been changed."""
    if hasattr(network, "peft_config") and hasattr(network, "get_base_model"):
        raise UsageError("this model has adapters. Pass `model.merge_and_unload()` instead.")
    if not isinstance(network, PreTrainedModel):
        raise UsageError(
            f"the model is a {type(network).__name__}. "
            "Give a Hub id, a folder or a transformers model."
        )
    if tokenizer is None:
        raise UsageError("a loaded model needs its tokenizer: pass `tokenizer=`.")
    weights = hashlib.sha256()
    for name, tensor in network.state_dict().items():
        weights.update(f"{name}{tuple(tensor.shape)}".encode())
        weights.update(
            tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data
        )
    backend = getattr(tokenizer, "backend_tokenizer", None)
    return ModelSource(
        name=PurePath(network.name_or_path or "").name or type(network).__name__,
        weights_hash=weights.hexdigest(),
        settings_hash=digest(
            type(network).__qualname__,
            network.config.to_json_string(),
            backend.to_str() if backend else tokenizer.get_vocab(),
            str(tokenizer.special_tokens_map),
        ),
        dtype=checked_dtype(str(network.dtype).removeprefix("torch.")),
        device=str(network.device),
        loaded=(network, tokenizer),
    )
