"""Each architecture's kind, features and loss, against its own forward pass."""

import numpy as np
import pytest
import torch

from brainbench.models.features import read_stimuli
from brainbench.models.in_memory import wrap_loaded
from brainbench.models.likelihood import pseudo_nats, word_losses
from brainbench.models.loading import load_model, load_untrained
from brainbench.models.source import resolve_model
from brainbench.models.window_tokens import tokenize_windows
from brainbench.protocol import STANDARD
from brainbench.stimulus import Stimulus
from tests.support import architectures, tiny_models
from tests.support.architectures import DEPTH, GROUPS

# Each is one token, so that the expected values need no code of the package.
WORDS = ("the", "and", "of", "the", "to", "a")
STIMULUS = Stimulus(WORDS, np.array([0, 0, 0, 0, 2.0, 2.0]), np.zeros(6), 2.0, 2, "en")


def own_states(network, name, ids):
    body = network.get_encoder() if network.config.is_encoder_decoder else network
    states = body(ids, attention_mask=torch.ones_like(ids), output_hidden_states=True).hidden_states
    if name in ("mamba", "rwkv"):
        # Their own list starts after the first block.
        return [network.get_input_embeddings()(ids), *states[: DEPTH - 1], states[-1]]
    return [state[0] for state in states] if name == "gemma3n_text" else states


def own_nats(network, tokenizer, ids):
    if tokenizer.mask_token_id is None:
        logits = network(input_ids=ids, attention_mask=torch.ones_like(ids)).logits[0, :-1]
    else:
        places = torch.arange(1, len(WORDS) + 1)
        masked = ids.repeat(len(WORDS), 1)
        masked[places - 1, places] = tokenizer.mask_token_id
        logits = network(input_ids=masked).logits[places - 1, places]
    return torch.nn.functional.cross_entropy(logits, ids[0, 1:7], reduction="none")


@pytest.mark.parametrize(
    ("group", "name"), [(group, name) for group, (table, _) in GROUPS.items() for name in table]
)
@torch.no_grad()
def test_kind_features_and_loss_are_the_models_own(group, name, tmp_path):
    network, tokenizer = architectures.build(name, group)
    source = resolve_model(tiny_models.save(tmp_path / name, network, tokenizer))
    model, kind = load_model(source), group.replace("vision-language", "causal")
    assert (model.kind, model.has_head) == (kind, kind in ("causal", "masked"))
    assert load_untrained(source, 0).kind == kind
    assert wrap_loaded(model.network, model.tokenizer).transient is None

    encoded = tokenizer(" " + " ".join(WORDS))["input_ids"]
    ids = torch.tensor([[0, *encoded] if kind == "causal" else encoded])
    last_two = slice(-2, None) if tokenizer.mask_token_id is None else slice(-3, -1)
    layers = range(DEPTH + 1)
    reading = read_stimuli(model, [STIMULUS], STANDARD, layers, with_losses=kind == "causal")[0]
    assert len(model.probe_states()) == len(layers)
    for layer, state in zip(layers, own_states(network, name, ids), strict=True):
        found = reading.layers[layer][-2:]
        np.testing.assert_allclose(found, state[0, last_two], atol=1e-4, rtol=1e-4)
    losses = reading.losses
    if kind == "masked":
        windows = tokenize_windows(model, STIMULUS, STANDARD)
        losses = word_losses(model, [STIMULUS], [windows], pseudo_nats(model, windows))[0]
    if model.has_head:
        expected = own_nats(network, tokenizer, ids)[-2:]
        np.testing.assert_allclose(losses[-2:, 0], expected, rtol=1e-4)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    ("name", "kind"), [("mixtral", "causal"), ("bert", "masked"), ("gemma3_text", "encoder")]
)
def test_the_kind_holds_in_half_precision(name, kind, dtype):
    network, tokenizer = architectures.build(name, kind)
    source = wrap_loaded(network.to(dtype), tokenizer)
    untrained = load_untrained(source, 0)
    assert load_model(source).kind == untrained.kind == kind
    assert untrained.network.dtype == dtype
