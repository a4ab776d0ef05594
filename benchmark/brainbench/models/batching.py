"""Runs a model over many sequences in batches whose size suits the device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from brainbench.compute import is_out_of_memory
from brainbench.errors import ModelError
from brainbench.models.window_tokens import TokenizedWindow
from brainbench.progress import track

# On a CPU, larger batches only push the activations out of its cache.
_TOKENS_PER_BATCH = {"cpu": 1024, "mps": 4096}
_TOKENS_PER_GPU_BATCH = 16384


@dataclass(frozen=True)
class Batch:
    """Equally long `windows`, their `indices` among all, and each one's row of `ids`."""

    windows: list[TokenizedWindow]
    indices: list[int]
    rows: np.ndarray
    ids: Tensor

    def flat(self, windows: np.ndarray, positions: np.ndarray) -> Tensor:
        """Where these windows' tokens lie among the flattened ids."""
        return torch.from_numpy(self.rows[windows] * self.ids.shape[1] + positions)


def run_on_windows(
    windows: Sequence[TokenizedWindow], process: Callable[[Batch], None], device: torch.device
) -> None:
    """Windows of the same tokens share a row."""
    by_ids: dict[bytes, list[int]] = {}
    for index, window in enumerate(windows):
        by_ids.setdefault(window.tokens.ids.tobytes(), []).append(index)
    equals = list(by_ids.values())
    distinct = [windows[first].tokens.ids for first, *_ in equals]

    def gather(batch: list[int]) -> None:
        indices = [index for row in batch for index in equals[row]]
        rows = np.repeat(np.arange(len(batch)), [len(equals[row]) for row in batch])
        ids = torch.from_numpy(np.stack([distinct[row] for row in batch])).to(device)
        process(Batch([windows[index] for index in indices], indices, rows, ids))

    run_in_batches(list(map(len, distinct)), gather, device, "Reading")


def run_in_batches(
    lengths: Sequence[int],
    process: Callable[[list[int]], None],
    device: torch.device,
    description: str,
) -> None:
    """Call `process` on the indices of sequences of equal length, so nothing is ever padded.

    A batch that runs out of memory is done again in smaller ones, so `process` must be repeatable.
    """
    budget = _TOKENS_PER_BATCH.get(device.type, _TOKENS_PER_GPU_BATCH)
    batches = []
    order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    for length, group in groupby(order, key=lengths.__getitem__):
        indices = list(group)
        n_batches = -(-len(indices) // max(budget // max(length, 1), 1))
        batches += [part.tolist() for part in np.array_split(indices, n_batches)]
    for batch in track(batches, description):
        length = max(lengths[batch[0]], 1)
        while batch:
            size = min(max(budget // length, 1), len(batch))
            try:
                process(batch[:size])
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if size == 1:
                    raise ModelError(
                        "the model runs out of memory on a single input.\n"
                        "Use --dtype bfloat16, or a device with more memory."
                    ) from error
                budget = size * length // 2
            else:
                batch = batch[size:]


def pad_right(
    sequences: Sequence[ArrayLike], device: torch.device, fill: int = 0
) -> tuple[Tensor, Tensor]:
    """Padded ids and their attention mask, each (n_sequences, n_tokens)."""
    rows = [torch.as_tensor(np.asarray(sequence), dtype=torch.long) for sequence in sequences]
    ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=fill)
    mask = torch.arange(ids.shape[1]) < torch.tensor([len(row) for row in rows])[:, None]
    return ids.to(device), mask.long().to(device)
