"""Ridge regression as linear maps from training responses to predictions. No weights are formed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from brainbench.compute import matmul
from brainbench.encoding.resampling import add_delays, standardise
from brainbench.encoding.responses import gram


class Design:
    """One layer's features (n_volumes, n_features), standardised and then delayed.

    Columns are scaled so that the kernel is their mean product: one grid of penalties fits all.
    """

    def __init__(self, features: Tensor, delay_indices: Tensor) -> None:
        self.indices = delay_indices.to(features.device)
        self.n_columns = len(delay_indices) * features.shape[1]
        self.features = standardise(features).mul_(self.n_columns**-0.5)

    @cached_property
    def matrix(self) -> Tensor:
        """(n_rows, n_columns)."""
        return add_delays(self.features, self.indices)

    @cached_property
    def kernel(self) -> Tensor:
        """(n_rows, n_rows), summed from shifted blocks of the undelayed kernel."""
        undelayed = gram([torch.nn.functional.pad(self.features, (0, 0, 0, 1))])
        n_rows = self.indices.shape[1]
        kernel = undelayed.new_zeros(n_rows, n_rows)
        for volumes in self.indices % len(undelayed):
            kernel += undelayed.index_select(0, volumes).index_select(1, volumes)
        return kernel


class Confounds:
    """An intercept, and any other columns, fitted without penalty on the training rows."""

    def __init__(self, train: Tensor, n_rows: int, columns: Tensor | None = None) -> None:
        self.train = train
        self.columns = torch.ones(n_rows, 1, device=train.device)
        if columns is not None:
            self.columns = torch.cat([self.columns, columns], dim=1)
        self._inverse = torch.linalg.pinv(self.columns[train].double(), rtol=1e-5).float()

    def residuals(self, values: Tensor, rows: Tensor, of_train: Tensor) -> Tensor:
        """`values`, at `rows`, less what the same quantity at the training rows implies."""
        return torch.addmm(values, self.columns[rows], self._inverse @ of_train, alpha=-1)


@dataclass(frozen=True)
class System:
    """Predictions at some rows are `cross(rows) @ inv(gram + penalty * I) @ lift.T @ Y[train]`.

    In the dual form `lift` is the identity, and is None.
    """

    gram: Tensor
    cross: Callable[[Tensor], Tensor]
    lift: Tensor | None

    @classmethod
    def of(cls, design: Design, confounds: Confounds) -> "System":
        """The primal or the dual form, whichever is smaller."""
        train = confounds.train
        if design.n_columns < len(train):
            features = design.matrix[train]
            lift = confounds.residuals(features, train, features)
            return cls(
                gram([lift.T.contiguous()]),
                lambda rows: confounds.residuals(design.matrix[rows], rows, design.matrix[train]),
                lift,
            )
        block = design.kernel[train]
        against_train = confounds.residuals(block, train, block).T.contiguous()
        within = against_train[train]

        def cross(rows: Tensor) -> Tensor:
            return confounds.residuals(against_train[rows], rows, within)

        return cls(cross(train), cross, None)


class Spectrum:
    """A system diagonalised: `at(rows) @ diag(1 / (values + penalty)) @ basis.T @ Y[train]`."""

    def __init__(self, system: System) -> None:
        values, self._vectors = torch.linalg.eigh(system.gram)
        self.values: Tensor = values.clamp(min=0)
        self._cross = system.cross
        self.basis: Tensor = (
            self._vectors if system.lift is None else matmul(system.lift, self._vectors)
        )

    def at(self, rows: Tensor) -> Tensor:
        return matmul(self._cross(rows), self._vectors)


@dataclass(frozen=True)
class LinearReadout:
    """Predicts `outer @ (gain * (inner @ Y[train]))`, where the last two may be absent."""

    outer: Tensor
    inner: Tensor | None = None
    gain: Callable[[slice], Tensor] | None = None

    def predict(self, units: slice, training: Tensor) -> Tensor:
        """(n_train, n_units) -> (n_test, n_units)."""
        values = training
        if self.inner is not None:
            values = matmul(self.inner, values)
        return matmul(self.outer, values if self.gain is None else values * self.gain(units))

    def pull_back(self, units: slice, gradient: Tensor) -> Tensor | None:
        """The transpose of `predict`: (n_test, n_units) -> (n_train, n_units)."""
        values = matmul(self.outer.T, gradient)
        if self.gain is not None:
            values *= self.gain(units)
        return values if self.inner is None else matmul(self.inner.T, values)


def ridge_readout(
    design: Design, confounds: Confounds, test: Tensor, penalty: float | Tensor
) -> LinearReadout:
    """Ridge with one penalty, or with one per unit: (n_units,)."""
    system = System.of(design, confounds)
    if isinstance(penalty, Tensor):
        spectrum = Spectrum(system)
        return LinearReadout(
            spectrum.at(test),
            spectrum.basis.T.contiguous(),
            lambda units: (spectrum.values[:, None] + penalty[units]).reciprocal_(),
        )
    system.gram.diagonal().add_(penalty)
    factor, failed = torch.linalg.cholesky_ex(system.gram)
    cross = system.cross(test).T
    # A penalty below the kernel's rounding error can leave it short of positive definite.
    solved = (
        torch.linalg.solve(system.gram, cross) if failed else torch.cholesky_solve(cross, factor)
    )
    outer = solved.T.contiguous()
    if system.lift is None:
        return LinearReadout(outer)
    # The hat matrix, unless it would be larger than its two factors.
    if len(test) * len(system.lift) <= outer.numel() + system.lift.numel():
        return LinearReadout(matmul(outer, system.lift.T))
    return LinearReadout(outer, system.lift.T.contiguous())
