"""Finds a large system's best penalty by trying few: each costs one Cholesky factor.

That is far cheaper than the eigendecomposition which would give them all.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from brainbench.encoding.folds import Fold
from brainbench.encoding.matrices import quadratic_forms
from brainbench.encoding.predictors import Predictors
from brainbench.encoding.responses import Responses
from brainbench.encoding.ridge import ridge_readout
from brainbench.encoding.selection import training_sets
from brainbench.encoding.systems import Primal, System


def pooled_errors_nearby(
    predictors: Predictors,
    responses: Responses,
    folds: Sequence[Fold],
    penalties: Sequence[float],
    starts: Sequence[int],
) -> Tensor:
    """`pooled_errors` along each fold's walk downhill from its start; infinite elsewhere."""
    errors = np.full((len(folds), len(penalties)), np.inf)
    steps, best = np.arange(len(penalties)), np.array(starts)
    while (wanted := np.isinf(errors) & (np.abs(steps - best[:, None]) <= 1)).any():
        errors[wanted] = _errors_at(predictors, responses.pooled, folds, penalties, wanted)[wanted]
        best = errors.argmin(1)
    return torch.from_numpy(errors)


def _errors_at(
    predictors: Predictors,
    responses: Responses,
    folds: Sequence[Fold],
    penalties: Sequence[float],
    wanted: np.ndarray,
) -> np.ndarray:
    errors = np.zeros(wanted.shape)
    for train, uses in training_sets(predictors, folds):
        if not (needed := [use for use in uses if wanted[use[0]].any()]):
            continue
        indices, validations = zip(*needed, strict=True)
        steps = np.flatnonzero(wanted[list(indices)].any(0)).tolist()
        system, tried = System.of(predictors, train), [penalties[step] for step in steps]
        if isinstance(system, Primal):
            found = _from_products(predictors, system, responses, validations, tried)
        else:
            found = _from_predictions(predictors, system, responses, validations, tried)
        np.add.at(errors, np.ix_(indices, steps), found.T.cpu().numpy())
    # A failed solve is the worst of outcomes, and must not look like a penalty still to be tried.
    return np.nan_to_num(errors, nan=np.finfo(float).max)


def _from_products(
    predictors: Predictors,
    system: Primal,
    responses: Responses,
    validations: Sequence[Tensor],
    penalties: Sequence[float],
) -> Tensor:
    """(n_penalties, n_validations). For weights w, the error is w'X'Xw - 2 w'X'y."""
    errors = responses.weights.new_zeros(len(penalties), len(validations), dtype=torch.double)
    solvers = [system.solver(penalty) for penalty in penalties]
    grams = [predictors.gram(rows) for rows in validations]
    for residuals in predictors.nuisance.residuals(responses, system.train):
        scale = responses.weights[residuals.units].sqrt()
        lifted = system.lifted(residuals).mul_(scale)
        products = torch.stack([system.product(residuals, rows) for rows in validations]) * scale
        for index, solved in enumerate([solve(lifted) for solve in solvers]):
            weights = system.widened(solved)
            errors[index] += quadratic_forms(grams, weights) - 2 * (products * weights).sum((1, 2))
    return errors


def _from_predictions(
    predictors: Predictors,
    system: System,
    responses: Responses,
    validations: Sequence[Tensor],
    penalties: Sequence[float],
) -> Tensor:
    """(n_penalties, n_validations)."""
    rows = torch.cat(list(validations))
    errors = responses.weights.new_zeros(len(penalties), len(rows), dtype=torch.double)
    readouts = [ridge_readout(system, rows, penalty, responses.n_units) for penalty in penalties]
    for residuals in predictors.nuisance.residuals(responses, system.train):
        recorded = residuals.at(rows)
        for index, readout in enumerate(readouts):
            predicted = readout.predict(residuals)
            squares = torch.add(predicted, recorded, alpha=-2).mul_(predicted)
            errors[index] += squares @ responses.weights[residuals.units]
    parts = errors.split([len(own) for own in validations], dim=1)
    return torch.stack([part.sum(1) for part in parts], dim=1)
