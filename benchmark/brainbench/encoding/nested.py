"""Nested cross-validation: the inner folds choose layer and penalty, the outer fold scores them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from brainbench.encoding.folds import Fold
from brainbench.encoding.responses import Responses
from brainbench.encoding.ridge import Confounds, Design, LinearReadout, ridge_readout
from brainbench.encoding.scoring import Readout, summed_r
from brainbench.encoding.selection import pooled_errors, unit_errors

_ROWS_PER_PRODUCT = 1500


@dataclass(frozen=True)
class Selection:
    """One fold's choice. `error` is its inner error, up to a constant."""

    layer: int
    penalty: float | Tensor
    error: float


class Method(Protocol):
    """A kind of readout: how its settings are chosen, and how it is then fitted."""

    def select(
        self, layer: int, design: Design, responses: Responses, folds: Sequence[Fold]
    ) -> list[Selection]: ...

    def readout(
        self,
        design: Design,
        responses: Responses,
        fold: Fold,
        choice: Selection,
        confounds: Confounds,
    ) -> Readout: ...


@dataclass(frozen=True)
class Ridge:
    penalties: Sequence[float]
    per_unit: bool = False

    def select(
        self, layer: int, design: Design, responses: Responses, folds: Sequence[Fold]
    ) -> list[Selection]:
        """Each fold's best penalty for this layer. A tie goes to the larger penalty."""
        descending = sorted(self.penalties, reverse=True)
        grid = torch.tensor(descending, device=design.features.device)
        if self.per_unit:
            errors, best = unit_errors(design, responses, folds, grid).min(1)
            pooled = errors.double() @ responses.weights.double()
            return [Selection(layer, grid[b], float(e)) for b, e in zip(best, pooled, strict=True)]
        errors, best = pooled_errors(design, responses, folds, grid).min(1)
        return [
            Selection(layer, descending[b], float(e)) for b, e in zip(best, errors, strict=True)
        ]

    def readout(
        self,
        design: Design,
        responses: Responses,
        fold: Fold,
        choice: Selection,
        confounds: Confounds,
    ) -> Readout:
        test = torch.from_numpy(fold.test.rows).to(design.features.device)
        return ridge_readout(design, confounds, test, choice.penalty)


def confounds_of(fold: Fold, design: Design, columns: Tensor | None = None) -> Confounds:
    train = torch.from_numpy(fold.train).to(design.features.device)
    return Confounds(train, design.indices.shape[1], columns)


def select_layers(
    designs: Mapping[int, Callable[[], Design]],
    responses: Responses,
    folds: Sequence[Fold],
    method: Method,
    *,
    with_curve: bool = False,
) -> tuple[list[Selection], dict[int, Tensor]]:
    """Each fold's choice and, if asked, every layer's held-out r per unit, which chooses nothing.

    Designs are built one at a time, so memory does not grow with the number of layers.
    """
    best: list[Selection] = []
    curve = _Curve(responses, folds)
    for layer, build in designs.items():
        design = build()
        selections = method.select(layer, design, responses, folds)
        best = [
            min(old, new, key=lambda selection: selection.error)
            for old, new in zip(best or selections, selections, strict=True)
        ]
        for fold, selection in zip(folds, selections, strict=True) if with_curve else ():
            intercept = confounds_of(fold, design)
            curve.add(layer, fold, method.readout(design, responses, fold, selection, intercept))
    return best, curve.finished()


class _Curve:
    """Scores several layers' hat matrices in one product, which reads the responses less often."""

    def __init__(self, responses: Responses, folds: Sequence[Fold]) -> None:
        self.responses, self.n_segments = responses, sum(len(f.test.segments) for f in folds)
        self.waiting: dict[Fold, dict[int, Tensor]] = {fold: {} for fold in folds}
        self.r: dict[int, Tensor] = {}

    def add(self, layer: int, fold: Fold, readout: Readout) -> None:
        if not isinstance(readout, LinearReadout) or readout.inner is not None:
            self._score([layer], fold, readout)
            return
        self.waiting[fold][layer] = readout.outer
        if sum(map(len, self.waiting[fold].values())) >= _ROWS_PER_PRODUCT:
            self._score_waiting(fold)

    def finished(self) -> dict[int, Tensor]:
        for fold in self.waiting:
            self._score_waiting(fold)
        return dict(sorted(self.r.items()))

    def _score_waiting(self, fold: Fold) -> None:
        if hats := self.waiting[fold]:
            self._score(list(hats), fold, LinearReadout(torch.cat(list(hats.values()))))
            hats.clear()

    def _score(self, layers: Sequence[int], fold: Fold, readout: Readout) -> None:
        r_sums = summed_r(readout, len(layers), self.responses, fold)
        for layer, r_sum in zip(layers, r_sums, strict=True):
            self.r[layer] = self.r.get(layer, 0) + r_sum / self.n_segments
