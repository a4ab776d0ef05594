"""Standardised BOLD of many subjects, in chunks of units, so that memory stays bounded."""

import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import IO

import numpy as np
import torch
from torch import Tensor

from brainbench.encoding.matrices import gram
from brainbench.files import cache_dir

_UNITS_PER_CHUNK = 2048
_MOST_BYTES_IN_MEMORY = 1 << 30
# Filtered rows are linearly dependent. This much white noise outweighs float32's rounding.
_JITTER = 1e-4


class Responses:
    """An (n_rows, n_units) matrix. `weights` (n_units,) is each unit's say in pooled choices."""

    def __init__(
        self, loaders: Sequence[Callable[[], Tensor]], weights: Tensor, n_rows: int
    ) -> None:
        self._loaders, self.weights, self.n_rows = loaders, weights, n_rows

    @classmethod
    def of(cls, matrix: Tensor, weights: Tensor | None = None) -> "Responses":
        loaders = [partial(chunk.to, chunk.device) for chunk in matrix.split(_UNITS_PER_CHUNK, 1)]
        return cls(loaders, torch.ones_like(matrix[0]) if weights is None else weights, len(matrix))

    @classmethod
    def collect(
        cls, columns: Iterable[tuple[int, Tensor]], n_rows: int, device: torch.device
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
        # Every subject has an equal say, however many units it has.
        subjects = torch.cat(owners).to(device)
        responses = cls(loaders, 1 / subjects.bincount()[subjects], n_rows)
        if spill:
            weakref.finalize(responses, spill.close)
        return responses

    @property
    def n_units(self) -> int:
        return len(self.weights)

    def chunks(self) -> Iterator[tuple[slice, Tensor]]:
        for index, load in enumerate(self._loaders):
            yield slice(index * _UNITS_PER_CHUNK, (index + 1) * _UNITS_PER_CHUNK), load()

    def columns(self, units: range) -> Tensor:
        """(n_rows, len(units))."""
        first, last = units.start // _UNITS_PER_CHUNK, (units.stop - 1) // _UNITS_PER_CHUNK
        joined = torch.cat([load() for load in self._loaders[first : last + 1]], dim=1)
        return joined[:, units.start - first * _UNITS_PER_CHUNK :][:, : len(units)]

    @cached_property
    def pooled(self) -> "Responses":
        """Responses with the same weighted squared error under any linear fit, but few columns.

        That error depends on Y only through Y diag(weights) Y', so any square root of it will do.
        """
        if self.n_units <= 2 * self.n_rows:
            return self
        product = gram(chunk * self.weights[units].sqrt() for units, chunk in self.chunks())
        precise = product.double()
        precise.diagonal().add_(_JITTER * precise.diagonal().mean() + 1e-30)
        root = torch.linalg.cholesky(precise).to(product.dtype)
        return Responses.of(root, torch.ones_like(root[0]))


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
