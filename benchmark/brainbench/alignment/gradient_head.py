"""Merlin & Toneva's readout: a linear head per subject, trained by AdamW and chosen by skew."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from brainbench.encoding.folds import Fold, Rows
from brainbench.encoding.matrices import standardise
from brainbench.encoding.nested import Selection
from brainbench.encoding.nuisance import Residuals
from brainbench.encoding.predictors import Predictors
from brainbench.encoding.responses import Responses
from brainbench.errors import UsageError
from brainbench.protocol import Protocol
from brainbench.training.loop import Objective, Recipe, train
from brainbench.training.search import random_recipes

_BATCH_SIZE = 32


@dataclass(frozen=True)
class _Predictions:
    values: Tensor

    def predict(self, residuals: Residuals) -> Tensor:
        return self.values[:, residuals.units].clone()

    def pull_back(self, units: slice, gradient: Tensor) -> None:
        return None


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
        predictions = []
        for columns in self.subjects:
            own = responses.columns(columns)
            bold = of_responses.residuals(own, everywhere, of_responses.fitted(own))
            recipe, epochs = self._search(features, bold, *fold.inner[-1])
            head, _ = _fit(features, bold, fold.train, None, replace(recipe, patience=None), epochs)
            predictions.append(head(features[fold.test_rows]).detach())
        return _Predictions(torch.cat(predictions, dim=1))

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
