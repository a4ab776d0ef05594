"""The contrast on simulated readers, where what tuning adds is known."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from brainbench.models.conditions import INTACT, Condition
from brainbench.protocol import MERLIN2022, STANDARD
from brainbench.results.intervals import holm, summarise
from brainbench.run.dataset_job import Setting
from brainbench.studies.scramble_contrast.contrast import Analysis, measure_contrast
from brainbench.studies.scramble_contrast.significance import unit_scores
from brainbench.studies.scramble_contrast.summary import contrast_record, percent_of
from brainbench.studies.scramble_contrast.tuning import StimulusSettings
from tests.support.planted import (
    autocorrelated,
    delayed,
    fit,
    make_cohort,
    make_dataset,
    make_runs,
)

N_ROWS = 300
GROUPS = np.arange(12) // 4
REGIONS = {name: index == GROUPS for index, name in enumerate(("order", "words", "silent"))}


@dataclass
class Reader:
    """Knows the words always, and their order only when intact. All the rest is noise."""

    words: np.ndarray
    order: np.ndarray
    seed: int
    loss_rise: float = 2.0
    condition: Condition = INTACT

    def under(self, condition, layers=None):
        return replace(self, condition=condition)

    def __call__(self, stimulus):
        intact = self.condition == INTACT
        generator = np.random.default_rng([self.seed, 0 if intact else 1 + self.condition.draw])
        known = np.c_[self.words, self.order * intact, np.zeros((N_ROWS, 2))]
        return {0: (known + autocorrelated(generator, (N_ROWS, 4))).astype(np.float32)}

    def fill(self, stimuli, with_losses=False):
        """Nothing is cached."""

    def losses(self, stimulus):
        intact, n_words = self.condition == INTACT, len(stimulus.words)
        noise = np.random.default_rng([self.seed, intact]).normal(0, 0.3, n_words)
        return np.c_[4 + noise + self.loss_rise * (not intact), np.ones((n_words, 2))]


def study(
    seed,
    tuned_order,
    selection="independent",
    loss_rise=2.0,
    signal=0.7,
    *,
    drift=0,
    censored=(),
    scored=None,
    readout="refit",
    reader=Reader,
    **fields,
):
    generator = np.random.default_rng(seed)
    words, order = autocorrelated(generator, (N_ROWS, 2)).T
    drive = signal * delayed(np.c_[order, words, np.zeros(N_ROWS)][:, GROUPS], 2)
    drive += drift * np.cos(np.pi * (np.c_[:N_ROWS] + 0.5) / N_ROWS)
    drive[list(censored)] = np.nan
    bold = [[drive + autocorrelated(generator, drive.shape)] for _ in range(6)]
    runs = [replace(run, censored=censored) for run in make_runs(generator, [N_ROWS])]
    dataset = make_dataset(make_cohort(runs, bold, REGIONS, scored), **fields)
    base = reader(words, 0.5 * order, 2 * seed)
    tuned = reader(words, tuned_order * order, 2 * seed + 1, loss_rise)
    scoring = Setting(dataset, STANDARD, "cpu", "cpu").scoring()
    found = measure_contrast(scoring, base, lambda *_: tuned, Analysis(selection, readout))
    return contrast_record(found, StimulusSettings(), []), found.maps


def significant_regions(contrast):
    adjusted = holm([score.p_value for score in contrast.regions.values()])
    return [name for name, p in zip(contrast.regions, adjusted, strict=True) if p < 0.05]


@pytest.mark.parametrize(
    "data",
    [{}, {"censored": tuple(range(0, N_ROWS, 13))}, {"drift": 10, "high_pass_seconds": 128.0}],
)
def test_a_planted_effect_is_found_in_its_region_and_nowhere_else(data):
    contrast, maps = study(0, tuned_order=4, loss_rise=2.5, **data)
    assert significant_regions(contrast) == ["order"]
    assert contrast.regions["order"].score > 0.2
    per_unit = np.mean([maps[f"contrast/{label}"] for label in contrast.subjects], axis=0)
    assert per_unit[:4].mean() == pytest.approx(contrast.regions["order"].score, abs=1e-5)
    low, high = contrast.loss_rise_difference.interval
    assert 0 < low < 0.5 < high
    assert "words" in contrast.percent["gain"] and "silent" not in contrast.percent["gain"]


@pytest.mark.parametrize("selection", ["independent", "paper"])
def test_a_planted_effect_is_found_among_units_that_each_fold_chooses(selection):
    contrast, maps = study(0, 4, selection, signal=1.0, reliable_units=8)
    assert significant_regions(contrast) == ["order"]
    assert contrast.regions["order"].score > 0.2
    assert np.isfinite(maps["contrast/01"]).all() and contrast.n_units["01"] <= 8


def test_the_maps_cover_units_that_are_not_scored():
    contrast, maps = study(0, 4, signal=1.0, scored=GROUPS > 0)
    assert list(contrast.regions) == ["words", "silent"] and set(contrast.n_units.values()) == {8}
    assert np.mean([maps[f"contrast/{label}"][:4] for label in contrast.subjects]) > 0.2
    passes = np.array([maps[f"significant_tuned/{label}"] for label in contrast.subjects])
    assert passes[:, :4].all() and passes[:, 8:].mean() < 0.15


def test_with_the_papers_units_each_condition_also_has_its_own_significant_ones():
    contrast, maps = study(0, 4, "paper", signal=1.0)
    for name in ("base", "tuned"):
        found = contrast.conditions[name].where_significant
        for label, r in found.subjects.items():
            own = maps[f"{name}/{label}"][maps[f"significant_{name}/{label}"] == 1]
            assert r == pytest.approx(own.mean(), abs=1e-5)
    assert study(0, 4)[0].conditions["base"].where_significant is None


class Negated(Reader):
    """Scrambling loses nothing, but mirrors every feature about its mean."""

    def __call__(self, stimulus):
        intact = Reader.__call__(self.under(INTACT), stimulus)[0]
        return {0: intact if self.condition == INTACT else 4 * intact.mean(0) - 3 * intact}


def test_a_readout_fitted_on_intact_text_cannot_follow_scrambled_features():
    refitted, kept = (study(0, 4, readout=name, reader=Negated)[0] for name in ("refit", "intact"))
    assert kept.scrambled_readout == "intact"
    for model in ("base", "tuned"):
        intact = refitted.conditions[model].alignment.score
        assert kept.conditions[model].alignment.score == intact > 0.05
        scrambled = [c.conditions[f"{model}_scrambled"].alignment.score for c in (refitted, kept)]
        assert scrambled == pytest.approx([intact, -intact], abs=1e-4)


@dataclass
class TwoLayers(Reader):
    """Layer 0 is the same in every model. Layer 1 is noise, or if tuned far better than layer 0."""

    layers: tuple = (0, 1)

    def under(self, condition, layers=None):
        return replace(self, condition=condition, layers=tuple(layers or self.layers))

    def __call__(self, stimulus):
        is_tuned = self.seed % 2
        first = replace(self, seed=0, order=0 * self.order)
        second = replace(self, seed=9, words=is_tuned * self.words, order=is_tuned * self.order)
        return {k: Reader.__call__((first, second)[k], stimulus)[0] for k in self.layers}


def test_a_change_of_layer_does_not_pass_for_an_effect_of_tuning():
    contrast, _ = study(0, 4, reader=TwoLayers)
    assert contrast.conditions["base"].alignment.score > 0.05
    assert [contrast.gain.score, contrast.score] == pytest.approx([0, 0], abs=1e-5)


def test_a_percentage_counts_the_error_of_its_baseline():
    blocks = np.random.default_rng(0).normal(0.2, 0.05, (2, 30))

    def scored(table):
        return summarise(
            dict(zip("ab", table.mean(1), strict=True)), dict(zip("ab", table, strict=True))
        )

    baseline, constant = scored(blocks), scored(np.full((2, 30), 0.1))
    assert percent_of(scored(blocks / 2), baseline).interval == pytest.approx((50, 50), abs=0.02)
    low, high = baseline.interval
    # The second order of 1 / x is under 0.5 here.
    assert percent_of(constant, baseline).interval == pytest.approx((10 / high, 10 / low), abs=0.5)
    assert percent_of(constant, scored(blocks - 0.19)) is None


def test_with_nothing_planted_false_positives_stay_at_their_nominal_rate():
    contrasts = [study(seed, tuned_order=0.5)[0] for seed in range(80)]
    p_values = np.array([[s.p_value for s in (c, *c.regions.values())] for c in contrasts])
    print(
        "null rate",
        (p_values < 0.05).mean(0),
        np.mean([c.loss_rise_difference.p_value < 0.05 for c in contrasts]),
    )
    assert 0.005 <= (p_values < 0.05).mean() <= 0.07
    assert np.mean([bool(significant_regions(contrast)) for contrast in contrasts]) <= 0.075
    assert np.mean([contrast.loss_rise_difference.p_value < 0.05 for contrast in contrasts]) <= 0.1


def test_the_papers_choice_of_units_favours_one_of_two_equal_models():
    gains = {
        selection: np.mean(
            [study(seed, 0.5, selection, signal=0.8)[0].gain.score for seed in range(12)]
        )
        for selection in ("independent", "paper")
    }
    assert gains["paper"] > gains["independent"] + 0.005


def test_unit_significance_respects_autocorrelation():
    generator = np.random.default_rng(0)
    features = [autocorrelated(generator, (120, 6), 0.8) for _ in range(4)]
    bold = [autocorrelated(generator, (120, 1500), 0.8) for _ in range(4)]
    for run, values in zip(bold, features, strict=True):
        run[:, :100] += 1.5 * delayed(values[:, :1], 2)
    scorer, fitted = fit(make_cohort(make_runs(generator, [120] * 4), [bold]), [features])
    held_out = scorer.held_out(fitted, "plain", with_null=True)
    scores = unit_scores([(scorer, held_out)])["01"]
    assert 0.01 < (scores.p_values(cross_validated=True)[100:] < 0.05).mean() < 0.065
    found = scores.significant(cross_validated=True)
    assert found[:100].all() and found[100:].sum() <= 8


@pytest.mark.parametrize("family", ["gpt2", "bert"])
def test_the_study_runs_under_the_papers_protocol_and_draws_its_figures(
    cli, tiny, tmp_path, family
):
    options = ("--protocol", MERLIN2022.name, "--trials", 1, "--epochs", 1, "--units", "paper")
    options += ("--runs", "story 1,story 2,story 3")
    shown = cli(
        "study", "scramble-contrast", "--model", tiny(family), "--dataset", "demo-en", *options
    ).out
    assert "Tuned, scrambled" in shown and "the paper's choice" in shown
    (record,) = (tmp_path / "results").glob("*.json")
    cli("report", record, "--out", "report")
    drawn = {
        path.stem.rpartition("SIMULATED-subset-")[2]
        for path in (tmp_path / "report/figures").glob("*.pdf")
    }
    assert {"figure2-maps", "figure2-loss", *(f"figure{n}" for n in range(3, 10))} <= drawn
