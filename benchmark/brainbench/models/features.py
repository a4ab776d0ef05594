"""Hidden states pooled per window, from every layer in one pass, with the loss beside them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from brainbench.models.batching import run_in_batches
from brainbench.models.language_model import LanguageModel
from brainbench.models.likelihood import causal_nats, pseudo_nats, scored_positions
from brainbench.models.tokens import Tokens, tokenize, tokenize_alone, tokenize_bare
from brainbench.models.windows import Window, make_windows, n_slots, scramble
from brainbench.protocol import Protocol
from brainbench.stimulus import Stimulus, word_separator

Features = NDArray[np.float32]


@dataclass(frozen=True)
class Reading:
    """`layers` maps layer to (n_windows, n_slots * width); an empty window has zeros.

    `losses` is (n_windows, 3): the nats, tokens and UTF-8 bytes of each window's scored words.
    """

    layers: dict[int, Features]
    losses: NDArray[np.float64] | None


@dataclass(frozen=True)
class TokenizedWindows:
    """The windows that hold words. `rows` places them among all `n_windows`."""

    windows: list[Window]
    tokens: list[Tokens]
    rows: list[int]
    n_windows: int


def tokenize_windows(
    model: LanguageModel, stimulus: Stimulus, protocol: Protocol, draw: int | None = None
) -> TokenizedWindows:
    """A run's windows: intact, or scrambled by the given draw."""
    every = make_windows(stimulus, protocol)
    rows = [row for row, window in enumerate(every) if window]
    windows = [every[row] for row in rows]
    limit = protocol.window_size if protocol.window == "tokens" else None
    if draw is not None:
        if limit:
            # Cut first, so that scrambling changes the order of the words and not which are read.
            bare = tokenize_bare(model.tokenizer, _texts(windows), stimulus.language)
            starts = [int(t.first_word[-limit:][0]) if len(t) else 0 for t in bare]
            windows = [window[start:] for window, start in zip(windows, starts, strict=True)]
        windows = [scramble(window, protocol, draw) for window in windows]
    tokens = tokenize(model, _texts(windows), stimulus.language, limit)
    return TokenizedWindows(windows, tokens, rows, len(every))


def pooling_weights(window: Window, tokens: Tokens, protocol: Protocol) -> Features:
    """(n_slots, n_tokens): tokens to words, then words to slots. Tokenless words are left out."""
    member = tokens.membership(len(window))
    if protocol.word_vector == "last":
        member &= member[:, ::-1].cumsum(1)[:, ::-1] == 1
    counts = member.sum(1)
    slots = (np.array([word.slot for word in window]) == np.c_[: n_slots(protocol)]) & (counts > 0)
    word_weights = slots / np.maximum(slots.sum(1, keepdims=True), 1) / np.maximum(counts, 1)
    weights: Features = (word_weights @ member).astype(np.float32)
    return weights


def read_stimulus(
    model: LanguageModel,
    stimulus: Stimulus,
    protocol: Protocol,
    *,
    draw: int | None = None,
    with_features: bool = True,
    with_losses: bool = False,
    description: str = "Reading",
) -> Reading:
    """Run the model over one run's windows. A causal model gives both outputs from one pass."""
    text = tokenize_windows(model, stimulus, protocol, draw)
    pairs = list(zip(text.windows, text.tokens, strict=True))
    positions = [scored_positions(model, *pair) for pair in pairs] if with_losses else []
    causal_loss = with_losses and model.kind == "causal"
    nats = np.zeros(len(pairs))
    layers: dict[int, Features] = {}

    def process(batch: list[int]) -> None:
        ids = torch.from_numpy(np.stack([text.tokens[i].ids for i in batch])).to(model.device)
        if causal_loss:
            nats[batch], states = causal_nats(model, ids, [positions[i] for i in batch])
        else:
            states = model.hidden_states(ids)
        weights = torch.from_numpy(np.stack([pooling_weights(*pairs[i], protocol) for i in batch]))
        for layer in protocol.candidate_layers(len(states)) if with_features else ():
            pooled = _pool(weights, states[layer])
            if layer not in layers:
                layers[layer] = np.zeros((text.n_windows, pooled.shape[1]), dtype=np.float32)
            layers[layer][[text.rows[i] for i in batch]] = pooled

    with model.inference():
        if with_features or causal_loss:
            run_in_batches([len(t) for t in text.tokens], process, model.device, description)
        if with_losses and not causal_loss:
            nats = pseudo_nats(model, text.tokens, positions, f"{description}, pseudo-likelihood")
    model.check_finite([nats, *layers.values()])
    if not with_losses:
        return Reading(layers, None)
    losses = np.zeros((text.n_windows, 3))
    n_bytes = [_scored_bytes(window, stimulus.language) for window in text.windows]
    losses[text.rows] = np.c_[nats, [len(scored) for scored in positions], n_bytes]
    return Reading(layers, losses)


def static_features(model: LanguageModel, stimulus: Stimulus, protocol: Protocol) -> Features:
    """The same pooling over plain token embeddings: no position and no context."""
    distinct = sorted(set(stimulus.words))
    pieces = tokenize_alone(model.tokenizer, distinct, stimulus.language)
    embeddings = model.network.get_input_embeddings()
    vectors = {}
    with model.inference():
        for word, ids in zip(distinct, pieces, strict=True):
            if ids:
                kept = ids[-1:] if protocol.word_vector == "last" else ids
                looked_up = embeddings(torch.tensor(kept, device=model.device))
                vectors[word] = looked_up.float().mean(0).cpu().numpy()
    windows = make_windows(stimulus, protocol)
    features = np.zeros((len(windows), n_slots(protocol), embeddings.weight.shape[1]), np.float32)
    for row, window in enumerate(windows):
        for slot in range(n_slots(protocol)):
            if members := [vectors[w.text] for w in window if w.slot == slot and w.text in vectors]:
                features[row, slot] = np.mean(members, axis=0)
    model.check_finite([features])
    return features.reshape(len(windows), -1)


def _texts(windows: Sequence[Window]) -> list[list[str]]:
    return [[word.text for word in window] for window in windows]


def _pool(weights: Tensor, states: Tensor) -> Features:
    return torch.bmm(weights.to(states.device), states.float()).flatten(1).cpu().numpy()


def _scored_bytes(window: Window, language: str) -> int:
    separator = word_separator(language)
    return sum(len((separator + word.text).encode()) for word in window if word.scored)
