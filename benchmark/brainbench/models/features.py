"""Word vectors from any layers in one pass, with each word's loss beside them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from brainbench.models.batching import Batch, run_on_windows
from brainbench.models.language_model import LanguageModel
from brainbench.models.likelihood import Nats, causal_nats, predicting_tokens, word_losses
from brainbench.models.shortcuts import Shortcut, find_shortcut
from brainbench.models.tokens import tokenize_alone
from brainbench.models.window_tokens import tokenize_windows
from brainbench.protocol import Protocol
from brainbench.stimulus import Stimulus

Features = NDArray[np.float32]


@dataclass(frozen=True)
class Reading:
    """`layers` maps layer to (n_outputs, width). `losses` is (n_words, 3): nats, tokens, bytes."""

    layers: dict[int, Features]
    losses: NDArray[np.float64] | None


def read_stimuli(
    model: LanguageModel,
    stimuli: Sequence[Stimulus],
    protocol: Protocol,
    layers: Sequence[int],
    mixings: Sequence[sparse.csc_array] | None = None,
    *,
    draw: int | None = None,
    with_losses: bool = False,
) -> list[Reading]:
    """Run the model over some runs' windows. Only a causal model gives losses from that pass.

    Runs share batches, which fills them, and equal windows are read once. A run's mixing
    (n_outputs, n_slots * n_words) is applied to the word vectors as they come, so that they are
    never all in memory. Without one, each word's own vector is returned.
    """
    per_run = [tokenize_windows(model, stimulus, protocol, draw) for stimulus in stimuli]
    counts = [len(stimulus.words) for stimulus in stimuli]
    mixings = mixings or [sparse.eye_array(n, protocol.n_slots * n).tocsc() for n in counts]
    weights, windows = sparse.block_diag(mixings, "csc"), list(chain(*per_run))
    starts = protocol.n_slots * np.cumsum([0, *counts[:-1]])
    runs = zip(per_run, counts, starts, strict=True)
    vectors = [start + window.vector_indices(n) for own, n, start in runs for window in own]
    nats = dict.fromkeys(range(len(windows)), np.zeros(0))
    outputs: dict[int, Features] = {}

    def process(batch: Batch, shortcut: Shortcut) -> None:
        mixing = weights[:, np.concat([vectors[index] for index in batch.indices])]
        rows, tokens, matrix = _token_weights(batch, mixing, protocol)
        losses, states = _read_tokens(model, batch, tokens, layers, with_losses, shortcut)
        # All is computed before any is added, since a batch may run out of memory and be redone.
        mixed = {k: (matrix.to(v.device) @ v.float()).cpu().numpy() for k, v in states.items()}
        nats.update(zip(batch.indices, losses, strict=with_losses))
        for layer, values in mixed.items():
            if layer not in outputs:
                outputs[layer] = np.zeros((weights.shape[0], values.shape[1]), dtype=np.float32)
            outputs[layer][rows] += values

    with model.inference():
        found = find_shortcut(model, None if with_losses else max(layers, default=0))
        run_on_windows(windows, partial(process, shortcut=found), model.device)
    model.check_finite([*nats.values(), *outputs.values()])
    losses = word_losses(model, stimuli, per_run, [*nats.values()]) if with_losses else None
    edges = pairwise(np.cumsum([0, *(mixing.shape[0] for mixing in mixings)]))
    return [
        Reading({k: v[start:stop] for k, v in outputs.items()}, losses[run] if losses else None)
        for run, (start, stop) in enumerate(edges)
    ]


def static_vectors(model: LanguageModel, stimulus: Stimulus, protocol: Protocol) -> Features:
    """Plain token embeddings, with no position and no context: (n_words, width)."""
    distinct, of_word = np.unique(np.array(stimulus.words, dtype=object), return_inverse=True)
    pieces = tokenize_alone(model.tokenizer, distinct.tolist(), stimulus.language)
    embeddings = model.network.get_input_embeddings()
    vectors = np.zeros((len(distinct), embeddings.weight.shape[1]), np.float32)
    with model.inference():
        for index, ids in enumerate(pieces):
            if ids:
                kept = ids[-1:] if protocol.word_vector == "last" else ids
                looked_up = embeddings(torch.tensor(kept, device=model.device))
                vectors[index] = looked_up.float().mean(0).cpu().numpy()
    model.check_finite([vectors])
    return vectors[of_word]


def _token_weights(
    batch: Batch, mixing: sparse.csc_array, protocol: Protocol
) -> tuple[np.ndarray, Tensor, Tensor]:
    """The outputs that a batch feeds, the tokens that feed them, and the weights between them."""
    blocks = [sparse.coo_array(window.pooling(protocol.word_vector)) for window in batch.windows]
    product = sparse.csr_array(mixing @ sparse.block_diag(blocks, "csr"))
    rows, used = np.flatnonzero(np.diff(product.indptr)), np.unique(product.indices)
    matrix = product[rows][:, used].toarray().astype(np.float32)
    return rows, batch.flat(*np.divmod(used, batch.ids.shape[1])), torch.from_numpy(matrix)


def _read_tokens(
    model: LanguageModel,
    batch: Batch,
    tokens: Tensor,
    layers: Sequence[int],
    with_losses: bool,
    shortcut: Shortcut,
) -> tuple[Nats, dict[int, Tensor]]:
    """A batch's losses, and each layer's states at `tokens`, which index the flattened ids."""

    def compute() -> list[Tensor]:
        if with_losses:
            nats, states = causal_nats(model, batch)
        else:
            nats, states = [], model.hidden_states(batch.ids)
        return [*(states[k].flatten(0, 1)[tokens.to(states[k].device)] for k in layers), *nats]

    read = torch.cat([tokens, predicting_tokens(batch)]) if with_losses else tokens
    found = shortcut.run(compute, batch.ids.shape, read.unique())
    return [own.numpy() for own in found[len(layers) :]], dict(zip(layers, found, strict=False))
