"""Merlin & Toneva's readout: a linear head per subject, trained by AdamW and chosen by skew."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from brainbench.compute import matmul
from brainbench.encoding.folds import Fold, Rows
from brainbench.encoding.matrices import standardise
from brainbench.encoding.nested import Selection
from brainbench.encoding.nuisance import Residuals
from brainbench.encoding.predictors import Predictors
from brainbench.encoding.responses import Responses
from brainbench.encoding.ridge import ridge_readout
from brainbench.encoding.scoring import Readout
from brainbench.encoding.systems import Spectrum, System
from brainbench.errors import UsageError
from brainbench.protocol import Protocol
from brainbench.training.loop import Objective, Recipe, train
from brainbench.training.search import random_recipes

_BATCH_SIZE = 32


@dataclass(frozen=True)
class _Predictions:
    """`ridge`, times `scale` (n_units,), is the linear map that comes nearest to the heads."""

    values: Tensor
    ridge: Readout
    scale: Tensor

    def predict(self, residuals: Residuals) -> Tensor:
        return self.values[:, residuals.units].clone()

    def pull_back(self, units: slice, gradient: Tensor) -> Tensor:
        return self.ridge.pull_back(units, gradient * self.scale[units])


@dataclass(frozen=True)
class GradientHead:
    """`subjects` has each one's columns of the responses."""

    protocol: Protocol
    subjects: Sequence[range]

    def __post_init__(self) -> None:
        if self.protocol.layer == "nested":
            raise UsageError('the adamw readout needs a fixed layer, such as layer = "last".')

    def select(
        self, predictors: Predictors, responses: Responses, folds: Sequence[Fold]
    ) -> list[Selection]:
        return [Selection(math.nan, 0.0) for _ in folds]

    def readout(
        self, predictors: Predictors, responses: Responses, fold: Fold, selection: Selection
    ) -> _Predictions:
        matrix, train = predictors.matrix, predictors.rows(fold.train)
        everywhere = torch.arange(len(matrix), device=matrix.device)
        of_features, of_responses = predictors.nuisance.projections(train)
        features = of_features.residuals(matrix, everywhere, of_features.fitted(matrix))
        features *= matrix.shape[1] ** 0.5
        predictions, fitted = [], []
        for columns in self.subjects:
            own = responses.columns(columns)
            bold = of_responses.residuals(own, everywhere, of_responses.fitted(own))
            recipe, epochs = self._search(features, bold, *fold.inner[-1])
            head, _ = _fit(features, bold, fold.train, None, replace(recipe, patience=None), epochs)
            predictions.append(head(features[fold.test_rows]).detach())
            fitted.append(head(features[fold.train]).detach())
        system = System.of(predictors, train)
        chunks = predictors.nuisance.residuals(responses, train)
        grid = matrix.new_tensor(self.protocol.penalties)
        penalty, scale = _nearest_ridge(system, chunks, torch.cat(fitted, dim=1), grid)
        ridge = ridge_readout(system, predictors.rows(fold.test_rows), penalty, responses.n_units)
        return _Predictions(torch.cat(predictions, dim=1), ridge, scale)

    def _search(
        self, features: Tensor, bold: Tensor, rows: Rows, validation: Rows
    ) -> tuple[Recipe, int]:
        """The trial whose validation r is most skewed over units: a few units predicted well."""
        trials = []
        protocol = self.protocol
        for recipe in random_recipes(protocol.head_trials, protocol.head_epochs, protocol.seed):
            head, epochs = _fit(features, bold, rows, validation, recipe, None)
            predicted = head(features[validation]).detach()
            r = (standardise(predicted) * standardise(bold[validation])).mean(0)
            trials.append((float(standardise(r[:, None]).pow(3).mean()), recipe, epochs))
        return max(trials, key=lambda trial: trial[0])[1:]


def _nearest_ridge(
    system: System, chunks: Iterable[Residuals], fitted: Tensor, grid: Tensor
) -> tuple[Tensor, Tensor]:
    """Per unit, the penalty whose fit of the training rows is most like `fitted`, and its scale.

    AdamW is not linear in the responses, so a training row's influence has no closed form. Descent
    that stops early shrinks the weights much as ridge does, and ridge's influence stands in.
    """
    spectrum, penalties, scales = Spectrum(system), [], []
    at_training = spectrum.at(system.train)
    for residuals in chunks:
        lifted, own = spectrum.lifted(residuals), fitted[:, residuals.units]
        likeness, lengths = own.new_empty(2, len(grid), own.shape[1])
        for index, penalty in enumerate(grid):
            ridge = matmul(at_training, lifted / (spectrum.values[:, None] + penalty))
            lengths[index] = ridge.norm(dim=0).clamp(min=1e-30)
            likeness[index] = (ridge * own).sum(0) / lengths[index]
        best = likeness.argmax(0)
        penalties.append(grid[best])
        scales.append(own.norm(dim=0) / lengths.gather(0, best[None])[0])
    return torch.cat(penalties), torch.cat(scales)


def _fit(
    features: Tensor,
    bold: Tensor,
    rows: Rows,
    validation: Rows | None,
    recipe: Recipe,
    stop_after: int | None,
) -> tuple[nn.Module, int]:
    head = nn.utils.skip_init(
        nn.Linear, features.shape[1], bold.shape[1], False, device=features.device
    )
    nn.init.zeros_(head.weight)

    def loss(batch: Rows) -> Tensor:
        return nn.functional.mse_loss(head(features[batch]).float(), bold[batch])

    objective = Objective(
        lambda generator: np.array_split(generator.permutation(rows), -(-len(rows) // _BATCH_SIZE)),
        loss,
        None if validation is None else lambda: float(loss(validation)),
    )
    history = train(head, objective, replace(recipe, max_gradient_norm=None), stop_after=stop_after)
    return head, history.best_epoch
