"""Measures the lag at which word rate best predicts BOLD, which exposes a wrong clock."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from brainbench.data.dataset import Run

SEARCHED_SECONDS = 90.0
PLAUSIBLE_SECONDS = (1.0, 9.0)
# Gaussian widths that keep what a haemodynamic response can follow, and drop slow drift.
_BAND_SECONDS = (1.0, 30.0)
_CLIP_DEVIATIONS = 3.0
_PEAK_HALF_WIDTH_SECONDS = 8.0
_FEWEST_OVERLAPPING_VOLUMES = 20
# How far a peak must stand above the curve's spread, and above the next peak. One of many runs
# or subjects needs more than the whole dataset, because there are more chances to be fooled.
_CLEAR = (4.0, 1.3)
_CLEAR_AMONG_MANY = (7.0, 2.0)


@dataclass(frozen=True)
class Timing:
    lag_seconds: float
    verdict: Literal["plausible", "wrong", "unclear"]


def searched_lags(tr: float) -> NDArray[np.int64]:
    reach = round(SEARCHED_SECONDS / tr)
    return np.arange(-reach, reach + 1)


def lag_curve(run: Run, bold: NDArray[np.float32]) -> NDArray[np.float64]:
    """Per lag, the mean over units of n r^2 of earlier word rate with BOLD (n_rows, n_units)."""
    tr = run.stimulus.tr
    rate = _band_passed(run.stimulus.word_rate(), tr)
    volumes = np.array(run.rows) - searched_lags(tr)[:, None]
    inside = (volumes >= 0) & (volumes < len(rate))
    regressors = np.where(inside, rate[volumes.clip(0, len(rate) - 1)], 0)
    signal = _band_passed(bold, tr)
    # Clipped, or one spike from head motion would match one pause in the story.
    signal = (signal / np.maximum(signal.std(0), 1e-30)).clip(-_CLIP_DEVIATIONS, _CLIP_DEVIATIONS)
    curve = np.square(regressors @ signal).mean(1) / np.maximum(np.square(regressors).sum(1), 1e-6)
    usable = inside.sum(1) >= min(_FEWEST_OVERLAPPING_VOLUMES, inside.sum(1).max())
    return np.asarray(np.where(usable, curve, np.median(curve[usable])), np.float64)


def judge(curve: NDArray[np.float64], tr: float, among_many: bool = False) -> Timing:
    seconds = searched_lags(tr) * tr
    # The cube root makes a mean of squares nearly normal, however few units it is over.
    height = np.cbrt(curve) - np.median(np.cbrt(curve))
    peak = int(height.argmax())
    lag = float(seconds[peak])
    rival = height[np.abs(seconds - lag) > _PEAK_HALF_WIDTH_SECONDS].max()
    spread = 1.4826 * np.median(np.abs(height[height != 0])) if height.any() else 0.0
    over_spread, over_rival = _CLEAR_AMONG_MANY if among_many else _CLEAR
    if height[peak] <= max(over_spread * spread, over_rival * rival):
        return Timing(lag, "unclear")
    low, high = PLAUSIBLE_SECONDS
    return Timing(lag, "plausible" if low <= lag <= high else "wrong")


def _band_passed(series: NDArray[np.float32], tr: float) -> NDArray[np.float32]:
    fast, slow = (gaussian_filter1d(series, seconds / tr, axis=0) for seconds in _BAND_SECONDS)
    return fast - slow
