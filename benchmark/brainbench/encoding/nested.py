"""Nested cross-validation: the inner folds choose layer and penalty, the outer fold scores them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from brainbench.encoding.folds import Fold
from brainbench.encoding.responses import Responses
from brainbench.encoding.ridge import Confounds, Design, ridge_readout
from brainbench.encoding.scoring import Readout, score_fold
from brainbench.encoding.selection import pooled_errors, unit_errors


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
    curve = {}
    n_segments = sum(len(fold.test.segments) for fold in folds)
    for layer, build in designs.items():
        design = build()
        selections = method.select(layer, design, responses, folds)
        best = [
            min(old, new, key=lambda selection: selection.error)
            for old, new in zip(best or selections, selections, strict=True)
        ]
        if with_curve:
            curve[layer] = torch.zeros(responses.n_units)
            for fold, selection in zip(folds, selections, strict=True):
                intercept = confounds_of(fold, design)
                readout = method.readout(design, responses, fold, selection, intercept)
                curve[layer] += score_fold(readout, responses, fold).r_sum / n_segments
    return best, curve
