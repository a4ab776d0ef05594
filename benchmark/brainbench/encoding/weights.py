"""Ridge's weights, kept as factors. With more columns than rows, those are far cheaper to form."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from brainbench.compute import matmul
from brainbench.encoding.predictors import Predictors
from brainbench.encoding.responses import Responses
from brainbench.encoding.systems import Primal, Spectrum, System

Array = NDArray[Any]


@dataclass(frozen=True)
class Weights:
    """(n_features, n_targets). A group of targets has `(left * scale) @ factors[0] @ ...`.

    `order` has each target's place among those of all groups. A single group needs none.
    """

    left: Array
    groups: list[tuple[Array | float, list[Array]]]
    order: NDArray[np.intp] | None = None

    def times(self, features: Array | None = None) -> Array:
        """`features @ weights`, or the weights themselves."""
        shared = self.left if features is None else features @ self.left
        parts: list[Array] = [
            np.linalg.multi_dot([shared * scale, *factors]) for scale, factors in self.groups
        ]
        return parts[0] if self.order is None else np.hstack(parts).take(self.order, axis=1)


def fit_weights(
    predictors: Predictors, targets: Tensor, responses: Responses, penalty: Tensor
) -> Weights:
    """On all rows, with one penalty or one each. `responses` is the centred `targets`."""
    rows, matrix = predictors.rows(np.arange(len(targets))), predictors.matrix
    system = System.of(predictors, rows)
    if is_primal := isinstance(system, Primal):
        chunks = predictors.nuisance.residuals(responses, rows)
        targets = torch.cat([system.lifted(chunk) for chunk in chunks], dim=1)

    def to_features(square: Tensor) -> Array:
        return _array(square if is_primal else matmul(matrix.T, square))

    if penalty.ndim == 0:
        inverse = system.solver(float(penalty))(torch.eye(len(targets)).to(targets))
        return Weights(to_features(inverse), [(1.0, [_array(targets)])])
    spectrum, (ordered, order) = Spectrum(system), penalty.sort(stable=True)
    distinct, counts = ordered.unique_consecutive(return_counts=True)
    parts = targets.gather(1, order.expand(len(targets), -1)).split(counts.tolist(), dim=1)
    rotation = _array(spectrum.vectors.T)
    return Weights(
        to_features(spectrum.vectors),
        [
            (_array(1 / (spectrum.values + own)), [rotation, _array(part)])
            for own, part in zip(distinct, parts, strict=True)
        ],
        _array(order.argsort()),
    )


def _array(values: Tensor) -> Array:
    return values.cpu().numpy()
