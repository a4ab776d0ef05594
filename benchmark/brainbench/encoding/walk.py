"""Finds a large system's best penalty by trying few, each with a Cholesky factor.

That is far cheaper than the eigendecomposition which would give them all. The design's leading
components, which are few, say where to start and which neighbours are not worth trying.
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
from brainbench.encoding.selection import pooled_errors, training_sets
from brainbench.encoding.systems import Primal, System

_COMPONENTS = 512
# The components' estimate at a neighbour may be off by this share of the error, and by what it
# misses at the best penalty. Towards smaller penalties, that can grow as one over their square.
_LEAST_DOUBT = 0.05
# Signal in weak directions makes a second valley, at far smaller penalties, which probes look for.
_MOST_SIGNAL_MISSED, _STEPS_BETWEEN_PROBES = 0.2, 4


def pooled_errors_nearby(
    predictors: Predictors, responses: Responses, folds: Sequence[Fold], penalties: Tensor
) -> Tensor:
    """`pooled_errors` along each fold's walk downhill; infinite elsewhere. Penalties are sorted."""
    leading = predictors.leading(_COMPONENTS)
    rough = pooled_errors(leading, responses, folds, penalties).cpu().numpy()
    errors, steps, grid = (
        np.full(rough.shape, np.inf),
        np.arange(len(penalties)),
        penalties.tolist(),
    )
    wanted = steps == rough.argmin(1, keepdims=True)
    while wanted.any():
        errors[wanted] = _errors_at(predictors, responses.pooled, folds, grid, wanted)[wanted]
        best = errors.argmin(1, keepdims=True)
        found, expected = (np.take_along_axis(table, best, 1) for table in (errors, rough))
        growth = np.maximum(np.take(grid, best) / grid, 1) ** 2
        doubt = growth * np.abs(found - expected) + _LEAST_DOUBT * np.abs(found)
        is_close = (np.abs(steps - best) == 1) & (rough - expected <= doubt)
        may_hide_more = expected - found > _MOST_SIGNAL_MISSED * np.abs(found)
        is_probe = may_hide_more & (growth > 1) & ((steps - best) % _STEPS_BETWEEN_PROBES == 0)
        wanted = np.isinf(errors) & (is_close | is_probe)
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
