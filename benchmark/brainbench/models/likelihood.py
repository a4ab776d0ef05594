"""How surprising the scored words are: next-token loss, or pseudo-likelihood if masked."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

from brainbench.models.batching import Batch, run_in_batches
from brainbench.models.language_model import LanguageModel
from brainbench.models.shortcuts import Shortcut, find_shortcut
from brainbench.models.window_tokens import TokenizedWindow
from brainbench.stimulus import Stimulus, word_separator

# For each window, the loss at each of its scored positions.
Nats = list[NDArray[np.float64]]
# Few enough to stay in the cache, and to need no fresh memory.
_ROWS_PER_CPU_SOFTMAX = 16


def causal_nats(model: LanguageModel, batch: Batch) -> tuple[list[Tensor], tuple[Tensor, ...]]:
    """Of each window, and the hidden states of the same pass."""
    owners, targets, edges = _scored_tokens(batch.windows, is_causal=True)
    rows, columns = (torch.from_numpy(a).to(model.device) for a in (batch.rows[owners], targets))
    logits, states = model.logits_at(batch.ids, (rows, columns - 1))
    return list(_nats(logits, batch.ids[rows, columns]).tensor_split(edges.tolist())), states


def predicting_tokens(batch: Batch) -> Tensor:
    """Those whose logits `causal_nats` reads, among the flattened ids."""
    owners, targets, _ = _scored_tokens(batch.windows, is_causal=True)
    return batch.flat(owners, targets - 1)


def pseudo_nats(model: LanguageModel, windows: Sequence[TokenizedWindow]) -> Nats:
    """With one token hidden at a time, and the rest of its word with it."""
    if not windows:
        return []
    owners, targets, edges = _scored_tokens(windows, is_causal=False)
    texts, nats = [window.tokens for window in windows], np.zeros(len(targets))

    def process(batch: list[int], shortcut: Shortcut) -> None:
        ids = np.stack([texts[owner].ids for owner in owners[batch]])
        words = np.stack([texts[owner].last_word for owner in owners[batch]])
        at = (np.arange(len(batch)), targets[batch])
        hidden = (words == words[at][:, None]) & (np.arange(ids.shape[1]) >= at[1][:, None])
        masked, rows, columns = (
            torch.from_numpy(array).to(model.device)
            for array in (np.where(hidden, model.tokenizer.mask_token_id, ids), *at)
        )

        def compute() -> list[Tensor]:
            return [_nats(model.logits_at(masked, (rows, columns))[0], torch.from_numpy(ids[at]))]

        nats[batch] = shortcut.run(compute, masked.shape, rows * ids.shape[1] + columns)[0].numpy()

    lengths = [len(texts[owner]) for owner in owners.tolist()]
    with model.inference():
        shortened = partial(process, shortcut=find_shortcut(model, None))
        run_in_batches(lengths, shortened, model.device, "Pseudo-likelihood")
    model.check_finite([nats])
    return np.split(nats, edges)


def word_losses(
    model: LanguageModel,
    stimuli: Sequence[Stimulus],
    windows: Sequence[Sequence[TokenizedWindow]],
    nats: Nats,
) -> list[NDArray[np.float64]]:
    """Per stimulus (n_words, 3): nats, tokens and UTF-8 bytes; zeros if no window scores a word.

    `windows` has each stimulus's, and `nats` those of all, one after another.
    """
    found, of_window = [], iter(nats)
    for stimulus, own in zip(stimuli, windows, strict=True):
        losses, separator = np.zeros((len(stimulus.words), 3)), word_separator(stimulus.language)
        for tokenized, values in zip(own, of_window, strict=False):
            window, positions = tokenized.window, tokenized.scored_positions(model.kind == "causal")
            owners = window.words[tokenized.tokens.last_word[positions]]
            np.add.at(losses[:, :2], owners, np.c_[values, np.ones(len(values))])
            for word in window.words[window.slots == 0].tolist():
                losses[word, 2] = len((separator + stimulus.words[word]).encode())
        found.append(losses)
    return found


def _nats(logits: Tensor, answers: Tensor) -> Tensor:
    size = _ROWS_PER_CPU_SOFTMAX if logits.is_cpu else max(len(logits), 1)
    parts = zip(logits.split(size), answers.to(logits.device).split(size), strict=True)
    nats = torch.cat([cross_entropy(*part, reduction="none") for part in parts])
    return nats.cpu().double()


def _scored_tokens(
    windows: Sequence[TokenizedWindow], is_causal: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each one's window and position, and where one window's give way to the next's."""
    positions = [window.scored_positions(is_causal) for window in windows]
    counts = [len(scored) for scored in positions]
    return np.repeat(np.arange(len(windows)), counts), np.concat(positions), np.cumsum(counts)[:-1]
