"""Every shortcut gives what the plain pass gives."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from brainbench.alignment.resampling import resampling
from brainbench.models import shortcuts
from brainbench.models.features import read_stimuli
from brainbench.models.in_memory import wrap_loaded
from brainbench.models.likelihood import pseudo_nats
from brainbench.models.loading import load_model
from brainbench.models.shortcuts import Shortcut, find_shortcut
from brainbench.models.window_tokens import tokenize_windows
from brainbench.protocol import LONG, MERLIN2022, NEGI2025, STANDARD
from tests.support import architectures
from tests.support.architectures import DEPTH, GROUPS
from tests.support.planted import story

STORY = story(np.random.default_rng(0), 8, vocabulary=["the", "and", "of", "to", "a"])


def loaded(name, group="causal"):
    return load_model(wrap_loaded(*architectures.build(name, group)))


def assert_as_plain(model, top, protocol=STANDARD, **options):
    short, plain = (
        read_stimuli(own, [STORY], protocol, range(top + 1), **options)[0]
        for own in (model, replace(model, is_altered=True))
    )
    for layer, expected in plain.layers.items():
        np.testing.assert_allclose(short.layers[layer], expected, atol=1e-4, rtol=1e-4)
    if plain.losses is not None:
        np.testing.assert_allclose(short.losses, plain.losses, rtol=1e-4)


@pytest.mark.parametrize(
    ("group", "name"), [(group, name) for group, (table, _) in GROUPS.items() for name in table]
)
def test_every_architecture_reads_as_without_shortcuts(group, name):
    model = loaded(name, group)
    assert_as_plain(model, DEPTH - 1)
    assert_as_plain(model, DEPTH, with_losses=model.kind == "causal")


@pytest.mark.parametrize("protocol", [MERLIN2022, NEGI2025, LONG], ids=lambda p: p.name)
def test_every_kind_of_window_reads_as_without_shortcuts(protocol):
    model = loaded("gpt2")
    assert_as_plain(model, 0, protocol)
    assert_as_plain(model, 1, protocol, draw=0, with_losses=True)


@pytest.mark.parametrize(
    ("name", "group", "n_narrowed"),
    [
        ("gpt2", "causal", 3),
        ("llama", "causal", 4),
        ("bert", "masked", 3),
        ("mixtral", "causal", 0),
    ],
)
def test_upper_blocks_and_all_that_follows_attention_are_spared(name, group, n_narrowed):
    model = loaded(name, group)
    with model.inference():
        shortcut = find_shortcut(model, 1)
    assert (shortcut.n_run, len(shortcut.narrowed)) == (1, n_narrowed)

    calls = []
    for part in shortcut.blocks[1].children():
        part.register_forward_hook(lambda *_: calls.append(1))
    read_stimuli(model, [STORY], STANDARD, [1])[0]
    assert not calls
    assert not any("forward" in vars(module) for module in model.network.modules())


def test_a_callers_hook_sees_every_token():
    """This one hides NaN, and mixes tokens only in windows longer than any trial."""
    network, tokenizer = architectures.build("gpt2")
    seen = []

    def centre(_, __, output):
        seen.append(output.isfinite().all())
        return output - output.nanmean(1, keepdim=True) if output.shape[1] > 10 else output

    network.transformer.h[-1].mlp.register_forward_hook(centre)
    model = load_model(wrap_loaded(network, tokenizer))
    seen.clear()
    read_stimuli(model, [STORY], STANDARD, [1])[0]
    assert seen
    assert_as_plain(model, DEPTH)
    assert all(seen)


def test_a_batch_that_needs_its_unread_tokens_after_all_is_read_whole(monkeypatch):
    model = loaded("gpt2")
    monkeypatch.setattr(
        shortcuts,
        "_longest_shortcut",
        lambda _, blocks, n_run: Shortcut(blocks, n_run, [blocks[n_run - 1].attn.c_attn]),
    )
    assert_as_plain(model, DEPTH, with_losses=True)


def test_no_block_is_skipped_if_it_changes_a_lower_layer():
    model = loaded("gpt2")
    norm = model.network.transformer.h[-1].ln_1
    norm.forward = lambda states: torch.nn.LayerNorm.forward(norm, states.mul_(2))
    with model.inference():
        assert find_shortcut(model, DEPTH - 1) == Shortcut()


@pytest.mark.parametrize("name", GROUPS["masked"][0])
def test_pseudo_likelihood_is_as_without_shortcuts(name):
    model = loaded(name, "masked")
    windows = tokenize_windows(model, STORY, STANDARD)[:2]
    short, plain = (pseudo_nats(own, windows) for own in (model, replace(model, is_altered=True)))
    np.testing.assert_allclose(np.concat(short), np.concat(plain), rtol=1e-4)


@pytest.mark.parametrize("protocol", [STANDARD, MERLIN2022, NEGI2025, LONG], ids=lambda p: p.name)
def test_runs_read_together_are_as_each_read_alone(protocol):
    model, other = loaded("gpt2"), story(np.random.default_rng(1), 11, vocabulary=["the", "of"])
    stimuli = [STORY, other, replace(STORY, onsets=STORY.onsets + 0.3)]

    def read(own):
        mixings = [resampling(stimulus, protocol) for stimulus in own]
        return read_stimuli(model, own, protocol, [0, DEPTH], mixings, with_losses=True)

    for stimulus, together in zip(stimuli, read(stimuli), strict=True):
        (alone,) = read([stimulus])
        torch.testing.assert_close(together.layers, alone.layers, atol=1e-4, rtol=1e-4)
        np.testing.assert_allclose(together.losses, alone.losses, rtol=1e-4)


def test_equal_windows_are_read_once():
    model, n_tokens = replace(loaded("gpt2"), is_altered=True), []
    embeddings = model.network.get_input_embeddings()
    embeddings.register_forward_pre_hook(lambda _, inputs: n_tokens.append(inputs[0].numel()))
    read_stimuli(model, [STORY, replace(STORY, onsets=STORY.onsets + 0.3)], NEGI2025, [1])
    distinct = {tuple(window.tokens.ids) for window in tokenize_windows(model, STORY, NEGI2025)}
    assert sum(n_tokens) == sum(map(len, distinct))
