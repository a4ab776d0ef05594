"""How well any model could do: from repeats of a story, or from other people's responses to it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from brainbench.compute import matmul
from brainbench.encoding.folds import Fold
from brainbench.encoding.nested import Ridge, select_layers
from brainbench.encoding.resampling import standardise
from brainbench.encoding.responses import Responses
from brainbench.encoding.ridge import Design

_MOST_COMPONENTS = 30
_POWER_STEPS = 2


def repeat_ceiling(repeats: Tensor) -> Tensor:
    """Schoppe's CC_max for the mean of (n_repeats, n_rows, n_units): (n_units,)."""
    n_repeats = len(repeats)
    scaled = torch.stack([standardise(repeat) for repeat in repeats])
    of_mean = scaled.mean(0).var(0)
    signal_power = (n_repeats * of_mean - scaled.var(1).mean(0)) / (n_repeats - 1)
    return (signal_power / of_mean).nan_to_num(0).clamp(0, 1).sqrt()


def leading_components(responses: Responses, subject: int) -> Tensor:
    """A subject's main time courses, (n_rows, n_components), by seeded subspace iteration."""
    if (responses.owners == subject).sum() <= _MOST_COMPONENTS:
        return torch.cat(list(responses.chunks_of(subject)), dim=1)
    generator = torch.Generator().manual_seed(0)
    basis = torch.randn(responses.runs[-1].stop, _MOST_COMPONENTS, generator=generator)
    basis = basis.to(responses.owners.device)
    for _ in range(_POWER_STEPS + 1):
        parts = [matmul(c, matmul(basis.T, c).T) for c in responses.chunks_of(subject)]
        basis = torch.linalg.qr(torch.stack(parts).sum(0)).Q
    return basis


def predicted_from(
    others: Sequence[Tensor], responses: Responses, folds: Sequence[Fold], ridge: Ridge
) -> Tensor:
    """Held-out r of each unit, with other subjects' components as the features: (n_units,)."""
    features = torch.cat(list(others), dim=1)
    design = Design(features, torch.arange(len(features))[None])
    return select_layers({0: lambda: design}, responses, folds, ridge, with_curve=True)[1][0]
