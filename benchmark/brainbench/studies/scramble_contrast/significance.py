"""Each unit's r, and whether it lies above chance, over the whole cortex."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr
from scipy.stats import false_discovery_control

from brainbench.alignment.design import Design
from brainbench.alignment.maps import UnitMaps, UnitValues, readouts_of_others, total_weight
from brainbench.alignment.responses import Units
from brainbench.alignment.scorer import Fit, Scorer
from brainbench.encoding.responses import Responses
from brainbench.encoding.scoring import HeldOut, score_fold

FALSE_DISCOVERY_RATE = 0.05


@dataclass(frozen=True)
class UnitScores:
    """One subject's (n_units,), NaN where a unit has no value.

    `z` is r over its spread under circular shifts, which keep autocorrelation.
    """

    r: UnitValues
    z: NDArray[np.float64]

    def p_values(self, cross_validated: bool) -> NDArray[np.float64]:
        """One-sided. Folds that train on each other double the variance of the null."""
        return np.asarray(ndtr(-self.z / (2**0.5 if cross_validated else 1)))

    def significant(self, cross_validated: bool) -> NDArray[np.bool_]:
        p_values = self.p_values(cross_validated)
        tested, found = ~np.isnan(p_values), np.zeros(len(p_values), dtype=bool)
        found[tested] = false_discovery_control(p_values[tested]) <= FALSE_DISCOVERY_RATE
        return found

    def fill(self, design: Design, fits: Sequence[Fit], units: Units, responses: Responses) -> None:
        """Score these other units of the subject, whose columns `responses` has."""
        per_fold = []
        for fold, readout in readouts_of_others(design, fits, responses):
            # With no training row in a block, their influence is not computed.
            blocks = np.isin(np.arange(responses.n_rows), fold.test_rows) - 1
            plain = design.nuisance("plain")
            per_fold.append(score_fold(readout, responses, fold, plain, blocks, with_null=True))
        held_out = reduce(add, per_fold)
        r_sum = held_out.tested.sum(0).numpy()
        self.r[units] = r_sum / total_weight(fits)
        self.z[units] = _z(r_sum, held_out.null_variance.numpy())


def unit_scores(scored: Sequence[tuple[Scorer, HeldOut]]) -> dict[str, UnitScores]:
    """Of the scored units, by subject."""
    sums, variances = UnitMaps(), UnitMaps()
    for scorer, held_out in scored:
        sums.add(scorer, held_out.tested.sum(0))
        variances.add(scorer, held_out.null_variance)
    return {
        label: UnitScores(
            r, np.where(np.isnan(r), np.nan, _z(sums.totals(label), variances.totals(label)))
        )
        for label, r in sums.values().items()
    }


def _z(r_sum: NDArray[np.float64], variance: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(r_sum / np.sqrt(np.maximum(variance, 1e-30)))
