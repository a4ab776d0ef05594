"""Measures the lag at which word rate best predicts BOLD, which exposes a wrong clock."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from brainbench.data.dataset import Run

SEARCHED_SECONDS = 90.0
PLAUSIBLE_SECONDS = (1.0, 9.0)
_PEAK_HALF_WIDTH_SECONDS = 8.0
_CLEAR_PEAK_DEVIATIONS = 5.0
_FEWEST_OVERLAPPING_VOLUMES = 20


@dataclass(frozen=True)
class Timing:
    lag_seconds: float
    verdict: Literal["plausible", "wrong", "unclear"]


def searched_lags(tr: float) -> NDArray[np.int64]:
    reach = round(SEARCHED_SECONDS / tr)
    return np.arange(-reach, reach + 1)


def lag_curve(run: Run, bold: NDArray[np.float32]) -> NDArray[np.float64]:
    """Per lag, the mean over units of n r^2 between earlier word rate and BOLD (n_rows, n_units).

    Both are differenced first. That sharpens the peak, and keeps slow drift from making one.
    """
    rate = np.diff(run.stimulus.word_rate())
    volumes = np.array(run.rows[:-1]) - searched_lags(run.stimulus.tr)[:, None]
    inside = (volumes >= 0) & (volumes < len(rate))
    regressors = np.where(inside, rate[volumes.clip(0, len(rate) - 1)], 0).astype(np.float32)
    changes = np.diff(bold, axis=0)
    changes /= np.maximum(changes.std(0), 1e-30)
    explained = np.square(regressors @ changes).mean(1)
    energy = np.square(regressors).sum(1)
    usable = (energy > 0) & (inside.sum(1) >= _FEWEST_OVERLAPPING_VOLUMES)
    return np.where(usable, explained / np.maximum(energy, 1e-30), 1.0).astype(np.float64)


def judge(curve: NDArray[np.float64], tr: float) -> Timing:
    """A peak counts if it stands far above the curve's spread, and above every other peak."""
    seconds = searched_lags(tr) * tr
    height = curve - np.median(curve)
    peak = int(height.argmax())
    lag = float(seconds[peak])
    rivals = height[np.abs(seconds - lag) > _PEAK_HALF_WIDTH_SECONDS]
    spread = 1.4826 * np.median(np.abs(height))
    if height[peak] <= max(_CLEAR_PEAK_DEVIATIONS * spread, 2 * rivals.max()):
        return Timing(lag, "unclear")
    return Timing(lag, "plausible" if PLAUSIBLE_SECONDS[0] <= lag <= PLAUSIBLE_SECONDS[1] else "wrong")
