"""Nested cross-validation: the inner folds choose among candidates, and each one's penalty."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from brainbench.encoding.folds import Fold
from brainbench.encoding.nuisance import Nuisance
from brainbench.encoding.predictors import Predictors
from brainbench.encoding.responses import Responses
from brainbench.encoding.ridge import HatReadout, ridge_readout
from brainbench.encoding.scoring import Readout, summed_r
from brainbench.encoding.selection import pooled_errors, unit_errors
from brainbench.encoding.systems import System
from brainbench.encoding.walk import pooled_errors_nearby

# Up to this many rows or columns, whichever are fewer, every penalty is tried.
_LARGEST_EXHAUSTIVE_SEARCH = 1024
_MOST_VALUES_WAITING = 1 << 24


@dataclass(frozen=True)
class Selection:
    """One fold's penalty, or one per unit. `error` is its inner error, up to a constant."""

    penalty: float | Tensor
    error: float


class ReadoutKind(Protocol):
    """How a readout's settings are chosen, and how it is then fitted."""

    def select(
        self, predictors: Predictors, responses: Responses, folds: Sequence[Fold]
    ) -> list[Selection]: ...

    def readout(
        self, predictors: Predictors, responses: Responses, fold: Fold, selection: Selection
    ) -> Readout: ...


@dataclass(frozen=True)
class Ridge:
    penalties: Sequence[float]
    per_unit: bool = False

    def select(
        self, predictors: Predictors, responses: Responses, folds: Sequence[Fold]
    ) -> list[Selection]:
        """A tie goes to the larger penalty."""
        descending = sorted(self.penalties, reverse=True)
        grid = predictors.matrix.new_tensor(descending)
        if self.per_unit:
            errors, best = unit_errors(predictors, responses, folds, grid).min(1)
            pooled = errors.double() @ responses.weights.double()
            return [Selection(grid[b], float(e)) for b, e in zip(best, pooled, strict=True)]
        size = min(predictors.matrix.shape[1], len(folds[0].inner[0][0]))
        search = pooled_errors if size <= _LARGEST_EXHAUSTIVE_SEARCH else pooled_errors_nearby
        errors, best = search(predictors, responses, folds, grid).min(1)
        return [Selection(descending[b], float(e)) for b, e in zip(best, errors, strict=True)]

    def readout(
        self, predictors: Predictors, responses: Responses, fold: Fold, selection: Selection
    ) -> Readout:
        system, test = System.of(predictors, predictors.rows(fold.train)), fold.test_rows
        return ridge_readout(system, predictors.rows(test), selection.penalty, responses.n_units)


def choose(
    candidates: Iterable[tuple[int, Predictors]],
    responses: Responses,
    folds: Sequence[Fold],
    kind: ReadoutKind,
    curve: "Curve | None" = None,
) -> list[tuple[int, Selection]]:
    """Each fold's best candidate, such as a layer, and its settings. A tie goes to the earlier.

    Candidates come one at a time, so memory does not grow with their number.
    """
    best: list[tuple[int, Selection]] = []
    for key, predictors in candidates:
        selections = kind.select(predictors, responses, folds)
        found = [(key, selection) for selection in selections]
        pairs = zip(best or found, found, strict=True)
        best = [min(pair, key=lambda choice: choice[1].error) for pair in pairs]
        if curve:
            for fold, selection in zip(folds, selections, strict=True):
                curve.add(key, fold, kind.readout(predictors, responses, fold, selection))
    return best


class Curve:
    """Every candidate's held-out r, which chooses nothing.

    Small readouts wait to be scored together, which reads the responses less often.
    """

    def __init__(self, responses: Responses, nuisance: Nuisance) -> None:
        self._responses, self._nuisance = responses, nuisance
        self._waiting: dict[Fold, dict[int, Readout]] = {}
        self._sums: dict[int, Tensor] = {}

    def add(self, key: int, fold: Fold, readout: Readout) -> None:
        waiting = self._waiting.setdefault(fold, {})
        waiting[key] = readout
        n_values = len(waiting) * len(fold.train) * len(fold.test_rows)
        if not isinstance(readout, HatReadout) or n_values > _MOST_VALUES_WAITING:
            self._score(fold)

    def sums(self) -> dict[int, Tensor]:
        """Per candidate, r summed over the held-out segments: (n_units,)."""
        for fold in list(self._waiting):
            self._score(fold)
        return dict(sorted(self._sums.items()))

    def _score(self, fold: Fold) -> None:
        readouts = self._waiting.pop(fold)
        found = summed_r(list(readouts.values()), self._responses, fold, self._nuisance)
        for key, r_sum in zip(readouts, found, strict=True):
            self._sums[key] = torch.add(r_sum, self._sums.get(key, 0))
