"""From words to volumes, and from volumes to delayed design rows. Both are differentiable."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from brainbench.stimulus import Stimulus

LANCZOS_LOBES = 3


def lanczos_matrix(stimulus: Stimulus) -> Tensor:
    """(n_volumes, n_words): a 3-lobe Lanczos filter from mid-word to mid-volume, in TR units."""
    word_times = (stimulus.onsets + stimulus.durations / 2) / stimulus.tr
    distance = np.arange(stimulus.n_volumes)[:, None] + 0.5 - word_times
    weights = np.sinc(distance) * np.sinc(distance / LANCZOS_LOBES)
    return torch.from_numpy(np.where(np.abs(distance) < LANCZOS_LOBES, weights, 0)).float()


def delay_indices(n_volumes: Sequence[int], rows: Sequence[range], delays: Sequence[int]) -> Tensor:
    """Where each design row's delayed copies lie among the stacked runs: (n_delays, n_rows).

    A volume before its run's start gets -1, so nothing crosses a run boundary.
    """
    per_run, start = [], 0
    for length, kept in zip(n_volumes, rows, strict=True):
        volumes = torch.arange(kept.start, kept.stop) - torch.tensor(delays)[:, None]
        per_run.append(torch.where(volumes >= 0, volumes + start, -1))
        start += length
    return torch.cat(per_run, dim=1)


def add_delays(features: Tensor, indices: Tensor) -> Tensor:
    """(n_volumes, n_features) -> (n_rows, n_delays * n_features). Index -1 gives zeros."""
    padded = torch.nn.functional.pad(features, (0, 0, 0, 1))
    return padded[indices.T.to(features.device)].flatten(1)


def standardise(values: Tensor, on: Tensor | None = None) -> Tensor:
    """Z-score columns by the mean and spread of the rows `on`. Constant columns become zero."""
    mean = (values if on is None else values[on]).mean(0)
    centred = values - mean
    spread = (centred if on is None else centred[on]).square().mean(0).sqrt()
    # What varies less than this is rounding error in the mean, not signal.
    varies = spread > 8 * torch.finfo(values.dtype).eps * mean.abs()
    return centred.mul_(torch.where(varies, 1 / spread, 0))
