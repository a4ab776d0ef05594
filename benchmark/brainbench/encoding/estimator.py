"""The solver as a scikit-learn estimator."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor

from brainbench.compute import exact_float32, solver_device
from brainbench.encoding.folds import Fold
from brainbench.encoding.nuisance import Nuisance
from brainbench.encoding.predictors import Predictors
from brainbench.encoding.responses import Responses
from brainbench.encoding.selection import pooled_errors, unit_errors
from brainbench.encoding.weights import fit_weights

_FLOATS = [np.float64, np.float32]
_ROWS_FOR_A_ROUGH_MEAN = 16


class RidgeCV(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Ridge regression with an intercept, whose penalty is chosen by cross-validation.

    It minimises |y - Xw - b|^2 + alpha |w|^2, as scikit-learn's `Ridge` does, in the precision
    of X. Columns are not rescaled.

    Parameters
    ----------
    alphas : the penalties to try. The one with the least squared validation error wins.
    cv : a number of contiguous folds, a scikit-learn splitter, or (train, validation) index pairs.
        With a number and `groups`, whole groups are held out. Rows are never shuffled.
    per_target : choose a penalty for each column of y, not one for all.
    device : "cpu", "cuda" or "auto".

    Attributes
    ----------
    alpha_ : float, or (n_targets,) with `per_target`.
    coef_ : (n_targets, n_features), or (n_features,) if y has one dimension.
    intercept_ : (n_targets,), or a float.
    """

    def __init__(
        self,
        alphas: Sequence[float] | NDArray[Any] = (0.1, 1.0, 10.0, 100.0, 1000.0, 1e4, 1e5),
        *,
        cv: Any = 5,
        per_target: bool = False,
        device: str = "cpu",
    ) -> None:
        self.alphas, self.cv, self.per_target, self.device = alphas, cv, per_target, device

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """X is (n_samples, n_features), y (n_samples, n_targets) and groups (n_samples,)."""
        features, targets = validate_data(
            self, X, y, dtype=_FLOATS, multi_output=True, y_numeric=True, ensure_min_samples=2
        )
        alphas = np.sort(np.ravel(self.alphas).astype(float))[::-1].copy()
        if not len(alphas) or not (np.isfinite(alphas) & (alphas > 0)).all():
            raise ValueError(f"alphas must be positive numbers, not {self.alphas!r}.")
        fold, device = self._fold(features, targets, groups), solver_device(self.device)
        precision = torch.float64 if features.dtype == np.float64 else torch.float32
        (x_mean, matrix), (y_mean, centred) = (
            _centred(values, precision, device) for values in (features, targets)
        )
        predictors = Predictors(matrix, Nuisance(matrix[:, :0]), [fold])
        responses, grid = Responses.of(centred), matrix.new_tensor(alphas)
        with exact_float32():
            errors = unit_errors if self.per_target else pooled_errors
            best = errors(predictors, responses, [fold], grid)[0].argmin(0)
            self._weights = fit_weights(predictors, centred, responses, grid[best])
        self.alpha_, self._shape = alphas[best.cpu().numpy()], targets.shape[1:]
        self._means = x_mean.cpu().numpy(), y_mean.cpu().numpy()
        self.intercept_ = self._at(np.zeros_like(features[:1]))[0]
        self.__dict__.pop("coef_", None)
        return self

    @cached_property
    def coef_(self) -> NDArray[Any]:
        """Formed on first use: for wide X it costs more than the fit, and `predict` needs none."""
        check_is_fitted(self)
        return self._weights.times().T.reshape(*self._shape, -1)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """(n_samples, n_features) -> (n_samples, n_targets)."""
        check_is_fitted(self)
        return self._at(validate_data(self, X, dtype=_FLOATS, reset=False))

    def _at(self, features: NDArray[Any]) -> NDArray[Any]:
        predicted = self._weights.times(features - self._means[0])
        predicted += self._means[1]
        return predicted.reshape(len(features), *self._shape)

    def _fold(self, features: NDArray[Any], targets: NDArray[Any], groups: Any) -> Fold:
        splitter = check_cv(self.cv)
        if groups is not None and isinstance(self.cv, int):
            splitter = GroupKFold(min(self.cv, len(np.unique(groups))))
        rows = np.arange(len(features))
        inner = [(rows[a], rows[b]) for a, b in splitter.split(features, targets, groups)]
        if not inner:
            raise ValueError("cv gives no split. A generator serves one fit only: pass a list.")
        return Fold("all", rows, (), tuple(inner))


def _centred(
    values: NDArray[Any], dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, Tensor]:
    """The columns' means, and a copy without them."""
    columns = values.reshape(len(values), -1)
    # The rough mean goes first, so that a large offset costs neither it nor the cast any digits.
    rough = columns[:: 1 + len(columns) // _ROWS_FOR_A_ROUGH_MEAN].mean(0)
    copy = torch.from_numpy(columns - rough).to(device, dtype)
    rest = copy.mean(0)
    return torch.from_numpy(rough).to(rest) + rest, copy.sub_(rest)
