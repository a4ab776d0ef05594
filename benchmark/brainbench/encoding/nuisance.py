"""Columns that are regressed out of features and responses, without penalty, on training rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from brainbench.encoding.matrices import orthonormal, standardise
from brainbench.encoding.responses import Responses

# A direction with less of its energy in the training rows, relative to their share of all rows,
# would be extrapolated wildly. Late times that only a held-out run reaches are one.
_LEAST_ENERGY_IN_TRAINING = 0.02
_LEAST_STRENGTH_IN_TEST = 1e-3


class Projection:
    """Removes what the columns of `basis` predict, as fitted on the `train` rows.

    `inverse` is that of the basis's Gram matrix on those rows, in the directions that they cover.
    """

    def __init__(self, basis: Tensor, train: Tensor) -> None:
        self.basis, self.train, of_train = basis, train, basis[train].double()
        _, values, rotation = torch.linalg.svd(of_train, full_matrices=False)
        kept = values.square() > _LEAST_ENERGY_IN_TRAINING * len(train) / len(basis)
        inverse = (rotation[kept].T / values[kept].square()) @ rotation[kept]
        self.inverse: Tensor = inverse.to(basis.dtype)
        # Zero at all other rows, which spares every fit a copy of its training rows.
        weights = (of_train @ inverse).to(basis.dtype)
        self._fitting = torch.zeros_like(basis).index_add_(0, train, weights).T

    def fitted(self, values: Tensor) -> Tensor:
        """(n_rows, n_columns) -> their coefficients, (n_basis, n_columns)."""
        return self._fitting @ values

    def residuals(self, values: Tensor, rows: Tensor, fitted: Tensor) -> Tensor:
        """What the `fitted` coefficients leave of `values` at these rows."""
        return values.index_select(0, rows).addmm_(self.basis[rows], fitted, alpha=-1)


@dataclass(frozen=True)
class Residuals:
    """What one projection leaves of some units' `responses` (n_rows, n_units)."""

    units: slice
    responses: Tensor
    projection: Projection

    @cached_property
    def fitted(self) -> Tensor:
        return self.projection.fitted(self.responses)

    @cached_property
    def training(self) -> Tensor:
        return self.at(self.projection.train)

    def at(self, rows: Tensor) -> Tensor:
        return self.projection.residuals(self.responses, rows, self.fitted)


class Nuisance:
    """An intercept and these (n_rows, n_columns).

    Responses that were filtered need the columns filtered alike, as `of_responses`.
    """

    def __init__(self, of_features: Tensor, of_responses: Tensor | None = None) -> None:
        self.of_features = _basis(of_features)
        self.of_responses = self.of_features if of_responses is None else _basis(of_responses)
        self._projections: dict[bytes, tuple[Projection, Projection]] = {}

    def projections(self, train: Tensor) -> tuple[Projection, Projection]:
        """For the features, and for the responses."""
        if (key := train.cpu().numpy().tobytes()) not in self._projections:
            bases = (self.of_features, self.of_responses)
            self._projections[key] = (Projection(bases[0], train), Projection(bases[1], train))
        return self._projections[key]

    def within(self, test: Tensor) -> Tensor:
        """An orthonormal basis of the responses' columns at these rows, of at most half as many.

        Coefficients fitted on training rows carry those rows' noise into the residuals of both
        prediction and response. With autocorrelated noise the two then agree, and mere closeness
        in time scores 0.14. A partial correlation, which takes this basis out of both, ends it.
        """
        return orthonormal(self.of_responses[test], _LEAST_STRENGTH_IN_TEST)[:, : len(test) // 2]

    def residuals(self, responses: Responses, train: Tensor) -> Iterator[Residuals]:
        """A chunk of units at a time."""
        projection = self.projections(train)[1]
        return (Residuals(units, chunk, projection) for units, chunk in responses.chunks())


def _basis(columns: Tensor) -> Tensor:
    scaled = torch.cat([columns.new_ones(len(columns), 1), standardise(columns)], dim=1)
    return orthonormal(scaled / len(columns) ** 0.5)
