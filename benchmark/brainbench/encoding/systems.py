"""The equations of ridge on one training set, beyond the nuisance columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from brainbench.compute import matmul
from brainbench.encoding.matrices import cholesky_solver
from brainbench.encoding.nuisance import Residuals
from brainbench.encoding.predictors import Predictors

# For some C that predicts held-out rows: C'C, and the function from responses y to C'y.
Moments = tuple[Tensor, Callable[[Residuals], Tensor]]


class System(ABC):
    """Predictions at some rows are `cross(rows) @ inv(gram + penalty * I) @ lifted(responses)`."""

    train: Tensor
    gram: Tensor

    @staticmethod
    def of(predictors: Predictors, train: Tensor) -> "System":
        """The primal or the dual form, whichever is smaller."""
        form = Primal if predictors.matrix.shape[1] < len(train) else Dual
        return form(predictors, train)

    @abstractmethod
    def cross(self, rows: Tensor) -> Tensor: ...

    @abstractmethod
    def lifted(self, residuals: Residuals) -> Tensor:
        """A linear function of the training rows: (len(gram), n_units)."""

    @abstractmethod
    def lowered(self, values: Tensor) -> Tensor:
        """The transpose of `lifted`: (n_train, n_units)."""

    @abstractmethod
    def moments(self, rows: Tensor, vectors: Tensor) -> Moments:
        """Of `cross(rows) @ vectors`."""

    def solver(self, penalty: float) -> Callable[[Tensor], Tensor]:
        """Multiplies by `inv(gram + penalty * I)`."""
        # A penalty below the rounding error can leave the matrix short of positive definite.
        return cholesky_solver(self._shifted(penalty)) or partial(
            torch.linalg.solve, self._shifted(penalty)
        )

    def _shifted(self, penalty: float) -> Tensor:
        shifted = self.gram.clone()
        shifted.diagonal().add_(penalty)
        return shifted


class Primal(System):
    """Solves for weights, from products that the predictors keep, and reads no row itself."""

    def __init__(self, predictors: Predictors, train: Tensor) -> None:
        self._predictors, self.train, width = predictors, train, predictors.matrix.shape[1]
        self._removal = predictors.nuisance.projections(train)[0]
        gram = predictors.gram(train)
        self._fitted = self._removal.inverse @ gram[width:, :width]
        self.gram = self._narrowed(gram[:, :width])

    def cross(self, rows: Tensor) -> Tensor:
        return self._removal.residuals(self._predictors.matrix, rows, self._fitted)

    def lifted(self, residuals: Residuals) -> Tensor:
        return self._narrowed(self.product(residuals, self.train))

    def lowered(self, values: Tensor) -> Tensor:
        return matmul(self._predictors.columns[self.train], self.widened(values))

    def moments(self, rows: Tensor, vectors: Tensor) -> Moments:
        wide = self.widened(vectors)
        gram = matmul(wide.T, matmul(self._predictors.gram(rows), wide))
        return gram, lambda residuals: matmul(wide.T, self.product(residuals, rows))

    def product(self, residuals: Residuals, rows: Tensor) -> Tensor:
        """`predictors.columns.T @ residuals` over these rows."""
        of_responses, of_nuisance = (
            self._predictors.product(values, rows)
            for values in (residuals.responses, residuals.projection.basis)
        )
        return torch.addmm(of_responses, of_nuisance, residuals.fitted, alpha=-1)

    def widened(self, weights: Tensor) -> Tensor:
        """Weights of the residual features, as weights of `predictors.columns`."""
        return torch.cat([weights, -(self._fitted @ weights)])

    def _narrowed(self, values: Tensor) -> Tensor:
        """The transpose of `widened`."""
        own, of_nuisance = values.tensor_split([self._fitted.shape[1]])
        return torch.addmm(own, self._fitted.T, of_nuisance, alpha=-1)


class Dual(System):
    """Solves for a coefficient per training row."""

    def __init__(self, predictors: Predictors, train: Tensor) -> None:
        self._kernel, self.train = predictors.kernel, train
        removal = predictors.nuisance.projections(train)[0]
        # Removing the nuisance columns on both sides of the kernel takes left @ right from it.
        basis, fitted = removal.basis, removal.fitted(self._kernel).T
        self._left = torch.cat([basis, fitted - basis @ removal.fitted(fitted)], dim=1)
        self._right = torch.cat([fitted, basis], dim=1)[train].T
        self.gram = self.cross(train)

    def cross(self, rows: Tensor) -> Tensor:
        block = self._kernel.index_select(0, rows).gather(1, self.train.expand(len(rows), -1))
        return block.addmm_(self._left[rows], self._right, alpha=-1)

    def lifted(self, residuals: Residuals) -> Tensor:
        return residuals.training

    def lowered(self, values: Tensor) -> Tensor:
        return values

    def moments(self, rows: Tensor, vectors: Tensor) -> Moments:
        at = matmul(self.cross(rows), vectors)
        return matmul(at.T, at), lambda residuals: matmul(at.T, residuals.at(rows))


class Spectrum:
    """A system diagonalised: `at(rows) @ diag(1 / (values + penalty)) @ lifted(responses)`."""

    def __init__(self, system: System) -> None:
        values, vectors = torch.linalg.eigh(system.gram)
        self.values: Tensor = values.clamp(min=0)
        self.vectors: Tensor = vectors
        self._system = system

    def at(self, rows: Tensor) -> Tensor:
        return matmul(self._system.cross(rows), self.vectors)

    def lifted(self, residuals: Residuals) -> Tensor:
        return matmul(self.vectors.T, self._system.lifted(residuals))

    def lowered(self, values: Tensor) -> Tensor:
        return self._system.lowered(matmul(self.vectors, values))

    def moments(self, rows: Tensor) -> Moments:
        return self._system.moments(rows, self.vectors)
