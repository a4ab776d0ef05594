"""Inner-fold squared error for every penalty at once. No function here reads a test row.

With f = 1 / (eigenvalues + penalty), P = Spectrum.at(validation) and z = basis' y, the error is
|y_validation|^2 - 2 f . (z * P' y_validation) + f' ((P'P) * zz') f.
The first term is the same for every layer and penalty, and is left out.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from brainbench.compute import matmul
from brainbench.encoding.folds import Fold, Rows
from brainbench.encoding.responses import Responses
from brainbench.encoding.ridge import Confounds, Design, Spectrum, System

_FEWEST_FOLDS_FOR_ONE_DECOMPOSITION = 6
# Eigenvalues closer than this, relatively, count as equal in `_split_products`. It balances the
# error of that (its square) against float32 cancellation (epsilon over it).
_CLOSE = 3e-3
_ROWS_PER_STRIPE = 32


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
    design: Design, responses: Responses, folds: Sequence[Fold], penalties: Tensor
) -> Tensor:
    """(n_folds, n_penalties), pooled over units. The cost does not grow with their number."""
    if all(_leaves_out_many(fold, design) for fold in folds):
        return torch.stack([_leave_out_errors(design, responses, f, penalties) for f in folds])
    errors = penalties.new_zeros(len(folds), len(penalties), dtype=torch.float64)
    for train, spectrum, uses in _shared_decompositions(design, responses, folds):
        gains = 1 / (spectrum.values + penalties[:, None])
        for view, validations in uses.items():
            products = view.gram_times(train, spectrum.basis)
            of_train = products[train]
            second_moments = matmul(spectrum.basis.T, of_train)
            for index, rows in validations:
                projection = spectrum.at(rows)
                agreement = (projection * (products[rows] - of_train.mean(0))).sum(0)
                quadratic = matmul(projection.T, projection).mul_(second_moments)
                errors[index] += ((gains @ quadratic - 2 * agreement) * gains).sum(1)
    return errors


def unit_errors(
    design: Design, responses: Responses, folds: Sequence[Fold], penalties: Tensor
) -> Tensor:
    """(n_folds, n_penalties, n_units)."""
    errors = penalties.new_zeros(len(folds), len(penalties), responses.n_units)
    for train, spectrum, uses in _shared_decompositions(design, responses, folds):
        gains, shifted_gains = _gains(spectrum.values, penalties)
        basis = spectrum.basis.T.contiguous()
        for view, validations in uses.items():
            projections = [spectrum.at(rows).T.contiguous() for _, rows in validations]
            splits = [
                _split_products(matmul(p, p.T), spectrum.values, penalties) for p in projections
            ]
            for units, chunk in view.chunks():
                of_train = chunk.index_select(0, train)
                rotated, mean = matmul(basis, of_train), of_train.mean(0)
                for (index, rows), projection, (close, distant) in zip(
                    validations, projections, splits, strict=True
                ):
                    agreement = matmul(projection, chunk.index_select(0, rows).sub_(mean))
                    errors[index, :, units] += (
                        gains.square() @ close.times(rotated).mul_(rotated)
                        + 2 * shifted_gains @ matmul(distant, rotated).mul_(rotated)
                        - 2 * gains @ agreement.mul_(rotated)
                    )
    return errors


def _shared_decompositions(
    design: Design, responses: Responses, folds: Sequence[Fold]
) -> Iterator[tuple[Tensor, Spectrum, dict[Responses, list[tuple[int, Tensor]]]]]:
    """Each distinct inner training set once: (test a, validate b) shares it with (b, a)."""
    device = design.features.device
    uses: dict[bytes, dict[Responses, list[tuple[int, Tensor]]]] = {}
    for index, fold in enumerate(folds):
        view = responses.scaled_for(fold)
        for train, validation in fold.inner:
            by_view = uses.setdefault(train.tobytes(), {})
            by_view.setdefault(view, []).append((index, torch.from_numpy(validation).to(device)))
    for key, by_view in uses.items():
        rows = torch.tensor(np.frombuffer(key, np.int64), device=device)
        yield rows, Spectrum(System.of(design, Confounds(rows, design.indices.shape[1]))), by_view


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


def _leaves_out_many(fold: Fold, design: Design) -> bool:
    """Whether one decomposition of all training rows beats one per inner fold."""
    without_gaps = all(len(train) + len(rows) == len(fold.train) for train, rows in fold.inner)
    return (
        without_gaps
        and len(fold.inner) >= _FEWEST_FOLDS_FOR_ONE_DECOMPOSITION
        and len(fold.train) < 2 * design.n_columns
    )


def _leave_out_errors(
    design: Design, responses: Responses, fold: Fold, penalties: Tensor
) -> Tensor:
    """With A = inv(K + penalty), a held-out block b has the residual inv(A_bb) (A Y)_b."""
    train = torch.from_numpy(fold.train).to(penalties.device)
    kernel = design.kernel[train][:, train]
    kernel -= kernel.mean(0)
    kernel -= kernel.mean(1, keepdim=True)
    # This moves the constant vector to eigenvalue -1. Without it, the intercept is unpenalised.
    values, basis = torch.linalg.eigh(kernel.sub_(1 / len(train)))
    values, basis = values[1:].clamp(min=0), basis[:, 1:].contiguous()
    products = responses.scaled_for(fold).gram_times(train, basis)[train]
    close, distant = _split_products(matmul(basis.T, products), values, penalties)
    gains, shifted_gains = _gains(values, penalties)
    errors = torch.zeros_like(penalties, dtype=torch.float64)
    for _, rows in fold.inner:
        block = basis[_positions(rows, fold.train)]
        near, far = close.times(block.T.contiguous()).T.contiguous(), matmul(block, distant.T)
        for index, (gain, shifted) in enumerate(zip(gains, shifted_gains, strict=True)):
            inverse = torch.linalg.inv(matmul(block * gain, block.T))
            moments = matmul(torch.addcmul(near * gain.square(), far, 2 * shifted), block.T)
            errors[index] += (matmul(inverse, inverse) * moments).sum(dtype=torch.float64)
    return errors


def _positions(rows: Rows, among: Rows) -> Tensor:
    return torch.from_numpy(np.searchsorted(among, rows))
