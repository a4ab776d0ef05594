"""Ridge regression as a linear map from training responses to predictions."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from brainbench.compute import matmul
from brainbench.encoding.nuisance import Residuals
from brainbench.encoding.systems import Primal, Spectrum, System


@dataclass(frozen=True)
class HatReadout:
    """`hat` is (n_test, n_train)."""

    hat: Tensor

    def predict(self, residuals: Residuals) -> Tensor:
        return matmul(self.hat, residuals.training)

    def pull_back(self, units: slice, gradient: Tensor) -> Tensor:
        return matmul(self.hat.T, gradient)


@dataclass(frozen=True)
class SolvingReadout:
    """`solve` is symmetric, and is told which units it is given."""

    cross: Tensor
    solve: Callable[[slice, Tensor], Tensor]
    system: System | Spectrum

    def predict(self, residuals: Residuals) -> Tensor:
        return matmul(self.cross, self.solve(residuals.units, self.system.lifted(residuals)))

    def pull_back(self, units: slice, gradient: Tensor) -> Tensor:
        return self.system.lowered(self.solve(units, matmul(self.cross.T, gradient)))


def ridge_readout(
    system: System, test: Tensor, penalty: float | Tensor, n_units: int
) -> HatReadout | SolvingReadout:
    """Ridge with one penalty, or with one per unit: (n_units,)."""
    if isinstance(penalty, Tensor):
        spectrum = Spectrum(system)
        values = spectrum.values[:, None]
        return SolvingReadout(
            spectrum.at(test), lambda units, z: z / (values + penalty[units]), spectrum
        )
    solve, cross = system.solver(penalty), system.cross(test)
    size, n_train = len(system.gram), len(system.train)
    # Forming the hat matrix costs as much as solving for one unit per test row.
    to_solve = size * (size + (n_train if isinstance(system, Primal) else 0))
    if n_units * (to_solve + len(test) * size) <= len(test) * (to_solve + n_units * n_train):
        return SolvingReadout(cross, lambda _, z: solve(z), system)
    return HatReadout(system.lowered(solve(cross.T)).T.contiguous())
