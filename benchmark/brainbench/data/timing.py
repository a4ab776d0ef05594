"""Measures the lag at which word rate best predicts BOLD, which exposes a wrong clock."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import orth
from scipy.ndimage import gaussian_filter1d

from brainbench.data.dataset import Run, live_units

SEARCHED_SECONDS = 90.0
PLAUSIBLE_SECONDS = (1.0, 9.0)
# Gaussian widths that keep what a haemodynamic response can follow, and drop slow drift.
_BAND_SECONDS = (1.0, 30.0)
_DRIFT_SECONDS = 128.0
# Removing drift from a stretch takes time that grows with the cube of its length.
_LONGEST_STRETCH_SECONDS = 7200.0
_CLIP_DEVIATIONS = 3.0
_PEAK_HALF_WIDTH_SECONDS = 8.0
_FEWEST_OVERLAPPING_VOLUMES = 20
# How far a peak must stand above the curve's spread, and above the next peak. One of many runs
# or subjects needs more than the whole dataset, because there are more chances to be fooled.
_CLEAR = (4.0, 1.3)
_CLEAR_AMONG_MANY = (7.0, 2.0)

Confounds = Sequence[NDArray[np.float64]] | None


@dataclass(frozen=True)
class Timing:
    lag_seconds: float
    verdict: Literal["plausible", "wrong", "unclear"]


def searched_lags(tr: float) -> NDArray[np.int64]:
    reach = round(SEARCHED_SECONDS / tr)
    return np.arange(-reach, reach + 1)


def response_band(
    run: Run, bold: NDArray[np.float32], confounds: Confounds = None
) -> NDArray[np.float32]:
    """The part of BOLD that could follow a stimulus, as z-scores: (n_rows, n_units).

    `bold` is (n_rows, n_units), or has repeats first, and may be filtered or not. `confounds` has
    each repeat's (n_rows, n_confounds). Censored rows and dead units come back as zeros.
    """
    repeats, kept = bold.reshape(-1, *bold.shape[-2:]), ~np.isin(run.rows, run.censored)
    live = live_units(repeats[:, kept])
    residuals, tr = np.zeros(repeats.shape[1:], np.float32), run.stimulus.tr
    n_stretches = math.ceil(len(kept) * tr / _LONGEST_STRETCH_SECONDS)
    for stretch in np.array_split(np.arange(len(kept)), n_stretches):
        rows, drift = stretch[kept[stretch]], _drift(len(stretch), tr)[kept[stretch]]
        for index, repeat in enumerate(repeats):
            basis = orth(np.c_[drift, confounds[index][rows]] if confounds else drift)
            values = repeat[np.ix_(rows, live)].astype(np.float64)
            residuals[np.ix_(rows, live)] += values - basis @ (basis.T @ values)
    signal = _band_passed(residuals, tr) * kept[:, None]
    # Clipped, or one spike from head motion would match one pause in the story.
    scores = signal / np.maximum(signal[kept].std(0), 1e-30)
    return np.asarray(scores.clip(-_CLIP_DEVIATIONS, _CLIP_DEVIATIONS), np.float32)


def lag_curve(
    run: Run, bold: NDArray[np.float32], confounds: Confounds = None
) -> NDArray[np.float64]:
    """Per lag, the mean over units of n r^2 of earlier word rate with the `response_band`.

    Sentences have no clock. They give a flat curve, as BOLD without a live unit does.
    """
    tr, signal = run.stimulus.tr, response_band(run, bold, confounds)
    if not run.stimulus.is_timed or not signal.any():
        return np.zeros(len(searched_lags(tr)))
    rate = _band_passed(run.stimulus.word_rate(), tr)
    volumes = np.array(run.rows) - searched_lags(tr)[:, None]
    inside = (volumes >= 0) & (volumes < len(rate)) & ~np.isin(run.rows, run.censored)
    regressors = np.where(inside, rate[volumes.clip(0, len(rate) - 1)], 0)
    products = regressors @ signal[:, signal.any(0)]
    curve = np.square(products).mean(1) / np.maximum(np.square(regressors).sum(1), 1e-6)
    usable = inside.sum(1) >= min(_FEWEST_OVERLAPPING_VOLUMES, inside.sum(1).max())
    return np.asarray(np.where(usable, curve, np.median(curve[usable])), np.float64)


def standing(curve: NDArray[np.floating]) -> tuple[NDArray[np.float64], float]:
    """Each value's height above the median, and a standard deviation that ignores the peaks."""
    # The cube root makes a mean of squares nearly normal, however few units it is over.
    roots = np.cbrt(curve, dtype=np.float64)
    height = roots - np.median(roots)
    return height, float(1.4826 * np.median(np.abs(height[height != 0]))) if height.any() else 0.0


def judge(curve: NDArray[np.float64], tr: float, among_many: bool = False) -> Timing:
    """The verdict on a `lag_curve`, or on the mean of several."""
    seconds = searched_lags(tr) * tr
    height, spread = standing(curve)
    peak = int(height.argmax())
    lag = float(seconds[peak])
    rival = height[np.abs(seconds - lag) > _PEAK_HALF_WIDTH_SECONDS].max()
    over_spread, over_rival = _CLEAR_AMONG_MANY if among_many else _CLEAR
    if height[peak] <= max(over_spread * spread, over_rival * rival):
        return Timing(lag, "unclear")
    low, high = PLAUSIBLE_SECONDS
    return Timing(lag, "plausible" if low <= lag <= high else "wrong")


def _drift(n_rows: int, tr: float) -> NDArray[np.float64]:
    """Slow cosines, and a line, which would take many of them: (n_rows, n_terms)."""
    times = (np.arange(n_rows) + 0.5) / n_rows
    orders = np.arange(1 + int(2 * n_rows * tr / _DRIFT_SECONDS))
    return np.column_stack([np.cos(np.pi * np.outer(times, orders)), times])


def _band_passed(series: NDArray[np.float32], tr: float) -> NDArray[np.float32]:
    fast, slow = (gaussian_filter1d(series, seconds / tr, axis=0) for seconds in _BAND_SECONDS)
    return fast - slow
