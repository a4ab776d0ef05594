"""Intervals cover at their stated rate. `python -m tests.alignment.test_intervals N` runs more."""

import sys
from dataclasses import astuple, dataclass

import numpy as np
import pytest
from scipy.stats import binom

from brainbench.alignment.scorer import Scoring
from brainbench.alignment.tally import overall_score
from brainbench.protocol import STANDARD
from brainbench.results.intervals import FEWEST_RANDOM_SUBJECTS, difference
from tests.support.planted import (
    CPU,
    autocorrelated,
    delayed,
    make_cohort,
    make_dataset,
    make_runs,
    make_sentences,
    volume_features,
)

QUICK = STANDARD.model_copy(update={"penalties": (1.0, 10.0, 100.0, 1000.0)})
ADAMW = QUICK.model_copy(
    update={"readout": "adamw", "layer": 0, "head_trials": 2, "head_epochs": 4}
)


@dataclass(frozen=True)
class Simulation:
    """`lengths` are those of runs or, if short, of passages. The signal has `rank` dimensions."""

    lengths: list[int]
    n_subjects: int
    strength: float
    rank: int
    width: int
    n_units: int


SIMULATIONS = {
    "26 stories, 3 subjects, no signal": Simulation([50] * 26, 3, 0, 5, 10, 15),
    "26 stories, 3 subjects, weak signal": Simulation([50] * 26, 3, 0.15, 5, 10, 15),
    "12 stories, 3 subjects, strong signal": Simulation([80] * 12, 3, 0.4, 5, 10, 15),
    "500 sentences, no signal": Simulation([1] * 500, 1, 0, 5, 20, 5),
    "500 sentences, weak signal": Simulation([1] * 500, 1, 0.3, 5, 20, 5),
    "120 passages, 2 subjects, strong signal": Simulation([4] * 120, 2, 0.6, 5, 20, 5),
    "one run, 12 subjects, no signal": Simulation([350], 12, 0, 2, 6, 5),
    "one run, 12 subjects, strong signal": Simulation([350], 12, 0.4, 2, 6, 5),
}


def experiments(simulation, count, protocol=QUICK):
    """Two models that know the signal in part. Subjects share a response that neither explains."""
    lengths, n_subjects, strength, rank, width, n_units = astuple(simulation)
    generator, is_timed = np.random.default_rng(2), lengths[0] > 10
    runs = make_runs(generator, lengths) if is_timed else [make_sentences(generator, lengths)]
    stops = np.cumsum([len(run.rows) for run in runs])
    mixing = generator.standard_normal((rank, n_units)) / rank**0.5

    def noise(n_columns):
        return autocorrelated(generator, (stops[-1], n_columns), 0.6 * is_timed)

    # One design serves every experiment; its subjects read views of this array.
    bold = np.array([noise(n_units) for _ in range(n_subjects)])
    cohort = make_cohort(runs, [np.split(own, stops[:-1]) for own in bold])
    scoring = Scoring(make_dataset(cohort), protocol, CPU)
    (design,) = scoring.designs()
    for _ in range(count):
        signal, unexplained, scores = noise(rank), noise(rank), []
        drive = np.concat([delayed(part, 2 * is_timed) for part in np.split(signal, stops[:-1])])
        for own in bold:
            gain = generator.uniform(0.5, 1.5) if n_subjects >= FEWEST_RANDOM_SUBJECTS else 1
            own[:] = (strength * gain * drive + 0.5 * unexplained) @ mixing + noise(n_units)
        (scorer,) = scoring.scorers_of(design)
        for known in (1.0, 0.4):
            features = np.split(known * np.tile(signal, width // rank) + noise(width), stops[:-1])
            fits = scorer.fit(design.candidates(volume_features(runs, [features])))
            scores.append(overall_score(scorer.tally(scorer.held_out(fits, "beyond_low_level"))))
        yield scores[0], difference(*scores)


def coverage(name, count, protocol=QUICK):
    """Of a score and of a paired difference, against their mean over all the experiments."""
    rates = []
    for scores in zip(*experiments(SIMULATIONS[name], count, protocol), strict=True):
        truth = np.mean([found.score for found in scores])
        rates.append(np.mean([found.interval[0] <= truth <= found.interval[1] for found in scores]))
    return rates


@pytest.mark.parametrize(
    "name",
    [
        "12 stories, 3 subjects, strong signal",
        "500 sentences, weak signal",
        "one run, 12 subjects, no signal",
    ],
)
def test_intervals_cover_at_their_stated_rate(name):
    """The bounds are what 93% and 97% give in all but one of 200 such samples."""
    low, high = binom.ppf(0.005, 120, 0.93) / 120, binom.ppf(0.995, 120, 0.97) / 120
    assert all(low <= rate <= high for rate in coverage(name, 120))


if __name__ == "__main__":
    for name in SIMULATIONS:
        print(name, np.round(coverage(name, int(sys.argv[1])), 3), flush=True)
    name = "500 sentences, no signal"
    print(f"{name}, AdamW", np.round(coverage(name, int(sys.argv[1]) // 5, ADAMW), 3))
