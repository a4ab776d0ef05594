"""Inner-fold squared error under every penalty, from one eigendecomposition per training set.

No test row has a say. Errors leave out the validation responses' own sum of squares, which no
choice changes.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from brainbench.compute import matmul
from brainbench.encoding.folds import Fold
from brainbench.encoding.matrices import gram
from brainbench.encoding.predictors import Predictors
from brainbench.encoding.responses import Responses
from brainbench.encoding.systems import Spectrum, System

# Eigenvalues closer than this, relatively, count as equal in `_split_products`. It balances the
# error of that (its square) against float32 cancellation (epsilon over it).
_CLOSE = 3e-3
_ROWS_PER_STRIPE = 32
# Which fold is validated, and on which rows.
Validations = list[tuple[int, Tensor]]


class _Band:
    """A square matrix that is zero away from its diagonal, kept as stripes of rows."""

    def __init__(self, matrix: Tensor) -> None:
        self._stripes = []
        for rows in matrix.split(_ROWS_PER_STRIPE):
            used = rows.any(0).nonzero()
            columns = slice(int(used[0]), int(used[-1]) + 1) if len(used) else slice(0)
            self._stripes.append((rows[:, columns].contiguous(), columns))

    def times(self, values: Tensor) -> Tensor:
        return torch.cat([rows @ values[columns] for rows, columns in self._stripes])


def pooled_errors(
    predictors: Predictors, responses: Responses, folds: Sequence[Fold], penalties: Tensor
) -> Tensor:
    """(n_folds, n_penalties), summed over units by their weights.

    With f = 1 / (eigenvalues + penalty), P = Spectrum.at(validation) and z = Spectrum.lifted(y),
    a unit's error is f' ((P'P) * zz') f - 2 f . (z * P' y_validation).
    """
    errors, pooled = penalties.new_zeros(len(folds), len(penalties)).double(), responses.pooled
    for train, validations in training_sets(predictors, folds):
        spectrum = Spectrum(System.of(predictors, train))
        gains = _gains(spectrum.values, penalties)[0].double()
        moments = [(index, *spectrum.moments(rows)) for index, rows in validations]
        for residuals in predictors.nuisance.residuals(pooled, train):
            scale = pooled.weights[residuals.units].sqrt()
            rotated = spectrum.lifted(residuals).mul_(scale)
            spread = gram([rotated])
            for index, overlap, product in moments:
                linear = (product(residuals).mul_(rotated) @ scale).double()
                quadratic = gains @ (overlap * spread).double()
                errors[index] += (gains * (quadratic - 2 * linear)).sum(1)
    return errors


def unit_errors(
    predictors: Predictors, responses: Responses, folds: Sequence[Fold], penalties: Tensor
) -> Tensor:
    """`pooled_errors` for each unit alone: (n_folds, n_penalties, n_units)."""
    errors = penalties.new_zeros(len(folds), len(penalties), responses.n_units)
    for train, validations in training_sets(predictors, folds):
        spectrum = Spectrum(System.of(predictors, train))
        gains, shifted_gains = _gains(spectrum.values, penalties)
        terms = []
        for index, rows in validations:
            overlap, product = spectrum.moments(rows)
            terms.append((index, *_split_products(overlap, spectrum.values, penalties), product))
        for residuals in predictors.nuisance.residuals(responses, train):
            rotated = spectrum.lifted(residuals)
            for index, close, distant, product in terms:
                errors[index, :, residuals.units] += (
                    gains.square() @ close.times(rotated).mul_(rotated)
                    + 2 * shifted_gains @ matmul(distant, rotated).mul_(rotated)
                    - 2 * gains @ product(residuals).mul_(rotated)
                )
    return errors


def training_sets(
    predictors: Predictors, folds: Sequence[Fold]
) -> Iterator[tuple[Tensor, Validations]]:
    """Each distinct inner training set once: (test a, validate b) shares it with (b, a)."""
    uses: dict[bytes, tuple[Tensor, Validations]] = {}
    for index, fold in enumerate(folds):
        for train, validation in fold.inner:
            _, validations = uses.setdefault(train.tobytes(), (predictors.rows(train), []))
            validations.append((index, predictors.rows(validation)))
    yield from uses.values()


def _gains(values: Tensor, penalties: Tensor) -> tuple[Tensor, Tensor]:
    """f, and f less a constant per penalty, chosen so that differences keep their digits."""
    column = penalties[:, None]
    gains = 1 / (values + column)
    return gains, torch.where(column > values.mean(), -gains * values / column, gains)


def _split_products(matrix: Tensor, values: Tensor, penalties: Tensor) -> tuple[_Band, Tensor]:
    """Split symmetric M so that f_i M_ij f_j is the symmetric part of f_i^2 A_ij + 2 f_i B_ij.

    Since f_i f_j = (f_i - f_j) / (s_j - s_i), neither A nor B depends on the penalty.
    """
    distance = values - values[:, None]
    close = distance.abs() <= _CLOSE * (torch.minimum(values, values[:, None]) + penalties.min())
    return _Band(matrix * close), (matrix / distance).masked_fill_(close, 0)
