"""A design matrix, with the products that its training sets share."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from brainbench.compute import matmul
from brainbench.encoding.folds import Fold, Rows
from brainbench.encoding.matrices import gram, leading_space
from brainbench.encoding.nuisance import Nuisance

# A column of which less remains beyond the nuisance columns is only their rounding error.
_LEAST_RESIDUAL = 1e-4
_MOST_GROUPS = 16
_MOST_PRODUCT_VALUES_KEPT = 1 << 27


class Predictors:
    """`matrix` is (n_rows, n_columns). `columns` has it and then the features' nuisance columns.

    Rows that `folds` always use together form a group, which is multiplied out only once.
    """

    def __init__(self, matrix: Tensor, nuisance: Nuisance, folds: Sequence[Fold]) -> None:
        self.nuisance, self._folds, basis = nuisance, folds, nuisance.of_features
        self.columns = torch.cat([matrix, basis], dim=1)
        self.matrix = self.columns[:, : matrix.shape[1]].sub_(matrix.mean(0))
        # Every fit removes the nuisance columns again on its own rows, so this changes none of
        # them. It keeps their subtractions from cancelling in float32.
        fitted = basis.T @ self.matrix
        left = self.matrix.addmm_(basis, fitted, alpha=-1).square().sum(0)
        self.matrix[:, left <= _LEAST_RESIDUAL**2 * (left + fitted.square().sum(0))] = 0
        self._grams: dict[int, Tensor] = {}
        self._products, self._room = WeakTensorKeyDictionary(), _MOST_PRODUCT_VALUES_KEPT

    def rows(self, rows: Rows) -> Tensor:
        return torch.from_numpy(rows).to(self.matrix.device)

    @cached_property
    def kernel(self) -> Tensor:
        """(n_rows, n_rows)."""
        return gram([self.matrix])

    def leading(self, count: int) -> "Predictors":
        """The matrix in nearly its `count` strongest directions."""
        width, folds = self.matrix.shape[1], self._folds
        if width < len(folds[0].inner[0][0]):
            trained = self.rows(np.unique(np.concat([fold.train for fold in folds])))
            square = self.gram(trained)[:width, :width]
            reduced = matmul(self.matrix, leading_space(square, count))
        else:
            basis = leading_space(self.kernel, count)
            values, vectors = torch.linalg.eigh(basis.T @ matmul(self.kernel, basis))
            reduced = basis @ (vectors * values.clamp(min=0).sqrt())
        return Predictors(reduced, self.nuisance, folds)

    def gram(self, rows: Tensor) -> Tensor:
        """`columns.T @ columns` over these rows. The result must not be changed."""
        return self._sum(rows, self._grams, lambda part: gram([self.columns[part].T]))

    def product(self, values: Tensor, rows: Tensor) -> Tensor:
        """`columns.T @ values` over these rows. Neither `values` nor the result may be changed."""
        if values not in self._products and self._room > 0:
            self._products[values] = {}
            self._room -= len(self._groups) * self.columns.shape[1] * values.shape[1]
        known = self._products.get(values, {})
        return self._sum(rows, known, lambda part: matmul(self.columns[part].T, values[part]))

    def _sum(
        self, rows: Tensor, known: dict[int, Tensor], compute: Callable[[Tensor], Tensor]
    ) -> Tensor:
        def terms() -> Iterator[Tensor]:
            times = rows.bincount(minlength=len(self.matrix))
            for index, group in enumerate(self._groups):
                if (times[group] == 1).all():
                    times[group] = 0
                    if index not in known:
                        known[index] = compute(group)
                    yield known[index]
            if len(rest := rows[times[rows] > 0]):
                yield compute(rest)

        first, *others = terms()
        total = first + others.pop() if others else first
        for term in others:
            total += term
        return total

    @cached_property
    def _groups(self) -> list[Tensor]:
        """The largest ones."""
        sets = [rows for fold in self._folds for pair in fold.inner for rows in pair]
        sets += [fold.train for fold in self._folds]
        membership = np.stack([np.isin(np.arange(len(self.matrix)), rows) for rows in sets], 1)
        _, kind_of_row, sizes = np.unique(
            np.packbits(membership, 1), axis=0, return_inverse=True, return_counts=True
        )
        largest = np.argsort(-sizes, kind="stable")[:_MOST_GROUPS]
        return [self.rows(np.flatnonzero(kind_of_row == kind)) for kind in largest]
