"""Standardised BOLD of many subjects, in chunks of units, so that memory stays bounded."""

import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import IO

import numpy as np
import torch
from torch import Tensor

from brainbench.compute import matmul
from brainbench.encoding.folds import Fold
from brainbench.encoding.resampling import standardise
from brainbench.files import cache_dir

_UNITS_PER_CHUNK = 2048
_MOST_BYTES_IN_MEMORY = 1 << 30
_GRAM_STRIPE = 512


class Responses:
    """An (n_rows, n_units) matrix. `owners` (n_units,) holds each unit's subject."""

    def __init__(
        self, loaders: Sequence[Callable[[], Tensor]], owners: Tensor, runs: Sequence[range]
    ) -> None:
        self._loaders, self.owners, self.runs = loaders, owners, runs
        # Every subject has an equal say, however many units it has.
        self.weights = 1 / owners.bincount()[owners]
        self._views: dict[str, Responses] = {}

    @classmethod
    def collect(
        cls, columns: Iterable[tuple[int, Tensor]], runs: Sequence[range], device: torch.device
    ) -> "Responses":
        """Gather (subject index, (n_rows, n_units)) parts. What memory cannot hold goes to disk."""
        loaders: list[Callable[[], Tensor]] = []
        owners, n_bytes, spill = [torch.zeros(0, dtype=torch.long)], 0, None

        def parts() -> Iterator[Tensor]:
            for owner, part in columns:
                owners.append(torch.full((part.shape[1],), owner))
                yield part

        for chunk in _rechunk(parts()):
            n_bytes += chunk.nbytes
            if n_bytes <= _MOST_BYTES_IN_MEMORY:
                loaders.append(partial(chunk.to(device).to, device))
                continue
            if spill is None:
                cache_dir().mkdir(parents=True, exist_ok=True)
                spill = tempfile.TemporaryFile(dir=cache_dir())  # noqa: SIM115
            loaders.append(partial(_read_back, spill, spill.tell(), chunk.shape, device))
            spill.write(chunk.numpy().data)
        responses = cls(loaders, torch.cat(owners).to(device), runs)
        if spill:
            weakref.finalize(responses, spill.close)
        return responses

    @property
    def n_units(self) -> int:
        return len(self.weights)

    def chunks(self) -> Iterator[tuple[slice, Tensor]]:
        for index, load in enumerate(self._loaders):
            yield slice(index * _UNITS_PER_CHUNK, (index + 1) * _UNITS_PER_CHUNK), load()

    def chunks_of(self, subject: int) -> Iterator[Tensor]:
        for load, owners in zip(self._loaders, self.owners.split(_UNITS_PER_CHUNK), strict=True):
            if len(own := torch.where(owners == subject)[0]):
                yield load()[:, int(own[0]) : int(own[-1]) + 1]

    def scaled_for(self, fold: Fold) -> "Responses":
        """Where a fold holds out part of a run, that run is z-scored on its training rows alone."""
        if not fold.splits_runs:
            return self
        if fold.test.name not in self._views:
            train = torch.from_numpy(fold.train).to(self.weights.device)
            loaders = [partial(_rescale, load, self.runs, train) for load in self._loaders]
            self._views[fold.test.name] = Responses(loaders, self.owners, self.runs)
        return self._views[fold.test.name]

    def gram_times(self, rows: Tensor, matrix: Tensor) -> Tensor:
        """G[:, rows] @ matrix, where G = Y diag(weights) Y': (n_rows, n_columns).

        Pooled squared error depends on the responses through G alone.
        """
        if 2 * self.n_units > self.runs[-1].stop:
            return matmul(self._gram[rows].T, matrix)
        product = matrix.new_zeros(self.runs[-1].stop, matrix.shape[1])
        for units, chunk in self.chunks():
            product += matmul(chunk, matmul(chunk[rows].T, matrix) * self.weights[units, None])
        return product

    @cached_property
    def _gram(self) -> Tensor:
        return gram(chunk * self.weights[units].sqrt() for units, chunk in self.chunks())


def gram(chunks: Iterable[Tensor]) -> Tensor:
    """The sum of Y Y' over chunks of columns. Only one triangle is multiplied out."""
    total = None
    for chunk in chunks:
        if total is None:
            total = chunk.new_zeros(len(chunk), len(chunk))
        for start in range(0, len(chunk), _GRAM_STRIPE):
            stop = start + _GRAM_STRIPE
            total[start:stop, :stop] += matmul(chunk[start:stop], chunk[:stop].T)
    assert total is not None
    for start in range(_GRAM_STRIPE, len(total), _GRAM_STRIPE):
        stripe = slice(start, start + _GRAM_STRIPE)
        total[:start, stripe] = total[stripe, :start].T
    return total


def _rechunk(parts: Iterable[Tensor]) -> Iterator[Tensor]:
    pending: list[Tensor] = []
    room = _UNITS_PER_CHUNK
    for part in parts:
        while part.shape[1] >= room:
            yield torch.cat([*pending, part[:, :room]], dim=1)
            pending, part, room = [], part[:, room:], _UNITS_PER_CHUNK
        pending.append(part.clone())
        room -= part.shape[1]
    if room < _UNITS_PER_CHUNK:
        yield torch.cat(pending, dim=1)


def _read_back(file: IO[bytes], offset: int, shape: torch.Size, device: torch.device) -> Tensor:
    file.seek(offset)
    return torch.from_numpy(np.fromfile(file, np.float32, shape.numel())).view(shape).to(device)


def _rescale(load: Callable[[], Tensor], runs: Sequence[range], train: Tensor) -> Tensor:
    chunk, parts = load(), []
    for run in runs:
        own = train[(train >= run.start) & (train < run.stop)] - run.start
        parts.append(standardise(chunk[run.start : run.stop], own if len(own) else None))
    return torch.cat(parts)
