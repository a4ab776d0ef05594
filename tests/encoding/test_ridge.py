"""The solver against himalaya, scikit-learn and brute force."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from himalaya.kernel_ridge import KernelRidgeCV, solve_multiple_kernel_ridge_random_search
from scipy.stats import pearsonr, zscore
from sklearn.linear_model import LinearRegression, Ridge

from brainbench.alignment.gain import SHARES, measure_gain
from brainbench.alignment.scorer import Scoring
from brainbench.encoding import matrices, nested, walk
from brainbench.encoding import responses as responses_module
from brainbench.encoding.folds import Fold
from brainbench.encoding.nuisance import Nuisance, Residuals
from brainbench.encoding.predictors import Predictors
from brainbench.encoding.responses import Responses
from brainbench.encoding.ridge import ridge_readout
from brainbench.encoding.selection import pooled_errors, unit_errors
from brainbench.encoding.systems import System
from brainbench.encoding.walk import pooled_errors_nearby
from brainbench.protocol import STANDARD
from tests.support.planted import (
    CPU,
    autocorrelated,
    delayed,
    make_cohort,
    make_dataset,
    make_runs,
    volume_features,
)

PENALTIES = np.array(STANDARD.penalties)
PER_UNIT = STANDARD.model_copy(update={"readout": "ridge_per_unit"})


def problem(lengths, n_features, n_units, seed=0):
    generator = np.random.default_rng(seed)
    runs = make_runs(generator, lengths)
    spectrum = 1 / np.arange(1, n_features + 1)
    mixing = generator.standard_normal((n_features, n_features)) * spectrum[:, None]
    features = [autocorrelated(generator, (n, n_features)) @ mixing + 3 for n in lengths]
    weights = generator.standard_normal((n_features, n_units)) * generator.random(n_units)
    bold = [
        delayed(f - 3, 2) @ weights / n_features**0.5 + autocorrelated(generator, (len(f), n_units))
        for f in features
    ]
    return make_cohort(runs, [bold]), features, bold


def fitted(cohort, features, measure, protocol=STANDARD):
    (scorer,) = Scoring(make_dataset(cohort), protocol, CPU).scorers()
    candidates = scorer.design.candidates(volume_features(cohort.runs, [features]))
    return scorer, scorer.fit(candidates, measure)


def plain_design(features):
    stacked = np.concat(features)
    scaled = [(f - stacked.mean(0)) / stacked.std(0) for f in features]
    design = np.concat([np.hstack([delayed(f, lag) for lag in (1, 2, 3, 4)]) for f in scaled])
    return design / design.shape[1] ** 0.5


def inner_splits(fold):
    return [tuple(np.searchsorted(fold.train, rows) for rows in pair) for pair in fold.inner]


def without(columns, values, fitted_on):
    return values - LinearRegression().fit(columns[fitted_on], values[fitted_on]).predict(columns)


@pytest.mark.parametrize("protocol", [STANDARD, PER_UNIT], ids=["pooled", "per-unit"])
@pytest.mark.parametrize("n_features", [5, 60], ids=["primal", "dual"])
def test_r_equals_himalayas(protocol, n_features):
    cohort, features, bold = problem([60, 60, 60, 60], n_features, 30)
    scorer, fits = fitted(cohort, features, "plain", protocol)
    design, targets, expected = plain_design(features), np.concat([zscore(b) for b in bold]), []
    for fold in scorer.folds:
        peer = KernelRidgeCV(
            PENALTIES,
            cv=inner_splits(fold),
            fit_intercept=True,
            solver_params={"local_alpha": protocol is PER_UNIT},
            warn=False,
        ).fit(design[fold.train], targets[fold.train])
        test = fold.test_rows
        expected.append(pearsonr(peer.predict(design[test]), targets[test]).statistic)
    np.testing.assert_allclose(scorer.held_out(fits, "plain").r, np.mean(expected, 0), atol=1e-4)


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("widths", [(2, 40), (30, 4)], ids=["narrow-baseline", "wide-baseline"])
def test_banded_ridge_equals_himalayas(widths):
    (cohort, baseline, first), (_, model, second) = (
        problem([70] * 4, width, 12, seed) for seed, width in enumerate(widths)
    )
    bold = [a + 0.7 * b for a, b in zip(first, second, strict=True)]
    cohort = make_cohort(cohort.runs, [bold])
    scoring = Scoring(make_dataset(cohort), STANDARD, CPU)
    (scorer,) = scoring.scorers()
    ours = measure_gain(
        scoring,
        volume_features(cohort.runs, [model]),
        {scorer.key(fold): 0 for fold in scorer.folds},
        volume_features(cohort.runs, [baseline]),
    )
    kernels = np.stack([plain_design(band) @ plain_design(band).T for band in (baseline, model)])
    targets = np.concat([zscore(b) for b in bold])
    joint = [himalayas_banded_r(kernels, targets, fold) for fold in scorer.folds]
    assert ours.interval[0] > 0
    assert ours.baseline.score + ours.score == pytest.approx(np.mean(joint), abs=1e-4)


def himalayas_banded_r(kernels, targets, fold):
    """himalaya lets each unit choose its own mixture, so its errors are pooled here."""
    train, test = fold.train, fold.test_rows
    errors = {}
    for share in SHARES:
        kernel = (1 - share) * kernels[0] + share * kernels[1]
        scores = solve_multiple_kernel_ridge_random_search(
            kernels[:, train][:, :, train],
            targets[train],
            n_iter=np.array([[1 - share, share]]),
            alphas=PENALTIES,
            cv=inner_splits(fold),
            local_alpha=False,
            fit_intercept=True,
            return_weights="dual",
            progress_bar=False,
        )[2]
        errors[-scores.mean()] = kernel
    kernel = errors[min(errors)]
    final = KernelRidgeCV(
        PENALTIES,
        kernel="precomputed",
        cv=inner_splits(fold),
        fit_intercept=True,
        solver_params={"local_alpha": False},
        warn=False,
    ).fit(kernel[train][:, train], targets[train])
    return pearsonr(final.predict(kernel[test][:, train]), targets[test]).statistic.mean()


@pytest.mark.parametrize(
    ("lengths", "n_features", "n_units"),
    [([50, 60, 40], 40, 400), ([50, 60, 40], 4, 7), ([150], 40, 100), ([80, 90], 6, 5)],
    ids=["more-units-than-rows", "primal", "blocks", "two-runs"],
)
def test_inner_errors_equal_scikit_learns(lengths, n_features, n_units):
    cohort, features, _ = problem(lengths, n_features, n_units)
    scorer, (fit,) = fitted(cohort, features, "plain")
    columns, folds = scorer.design.word_rate, scorer.folds
    arguments = (Predictors(fit.matrix, Nuisance(columns), folds), scorer.responses, folds)
    pooled = pooled_errors(*arguments, torch.tensor(STANDARD.penalties)).numpy()
    per_unit = unit_errors(*arguments, torch.tensor(STANDARD.penalties)).numpy()
    nearby = pooled_errors_nearby(*arguments, torch.tensor(STANDARD.penalties)).numpy()
    bold = scorer.responses.columns(range(n_units)).double().numpy()
    for index, fold in enumerate(folds[:2]):
        expected = np.zeros((len(PENALTIES), n_units))
        for train, validation in fold.inner:
            x, y = (
                without(columns.double().numpy(), v, train) for v in (plain_design(features), bold)
            )
            for step, penalty in enumerate(PENALTIES):
                predicted = Ridge(penalty).fit(x[train], y[train]).predict(x[validation])
                expected[step] += (predicted * (predicted - 2 * y[validation])).sum(0)
        np.testing.assert_allclose(per_unit[index], expected, atol=0.01, rtol=2e-3)
        np.testing.assert_allclose(pooled[index], expected.mean(1), atol=0.01, rtol=2e-3)
        tried = np.isfinite(nearby[index])
        np.testing.assert_allclose(
            nearby[index, tried], expected.mean(1)[tried], atol=0.01, rtol=2e-3
        )
        assert nearby[index].argmin() == expected.mean(1).argmin()


@pytest.mark.parametrize("n_features", [5, 90])
def test_the_ranked_measure_equals_regressing_out_by_hand(n_features):
    cohort, features, bold = problem([110] * 4, n_features, 8)
    scorer, (fit,) = fitted(cohort, features, "beyond_low_level")
    columns = scorer.design.word_rate.double().numpy()
    centred = np.concat([part - part.mean(0) for part in np.split(columns, 4)])
    expected = []
    for fold, choice in fit.selections.items():
        x = without(columns, plain_design(features), fold.train)
        y = without(centred, np.concat([zscore(b) for b in bold]), fold.train)
        test = fold.test_rows
        predicted = Ridge(choice.penalty).fit(x[fold.train], y[fold.train]).predict(x[test])
        pair = (without(centred[test], values, slice(None)) for values in (predicted, y[test]))
        expected.append(pearsonr(*pair).statistic)
    found = scorer.held_out([fit], "beyond_word_rate").r
    np.testing.assert_allclose(found, np.mean(expected, 0), atol=1e-4)


def test_censored_volumes_are_left_out_of_the_fit_and_the_score():
    cohort, features, bold = problem([60] * 3, 5, 6)
    censored, first = (3, 4, 30), bold[0].copy()
    first[[*censored]] = np.nan
    cohort = make_cohort(
        [replace(cohort.runs[0], censored=censored), *cohort.runs[1:]], [[first, *bold[1:]]]
    )
    scorer, (fit,) = fitted(cohort, features, "plain")
    x, y = (
        plain_design(features),
        np.concat([zscore(b, nan_policy="omit") for b in (first, *bold[1:])]),
    )
    known, run, expected = ~np.isnan(y[:, 0]), np.arange(180) // 60, []
    for index, choice in enumerate(fit.selections.values()):
        train, test = known & (run != index), known & (run == index)
        expected.append(
            pearsonr(
                Ridge(choice.penalty).fit(x[train], y[train]).predict(x[test]), y[test]
            ).statistic
        )
    mean = np.average(expected, 0, np.bincount(run[known]))
    np.testing.assert_allclose(scorer.held_out([fit], "plain").r, mean, atol=1e-4)


@pytest.mark.parametrize("penalty", [2.0, torch.tensor([0.1, 1.0, 30.0])])
@pytest.mark.parametrize("n_features", [4, 50])
@pytest.mark.parametrize("n_units", [3, 3000])
def test_pull_back_is_the_transpose_of_predict(penalty, n_features, n_units):
    torch.manual_seed(0)
    fold = Fold("last", np.arange(30), (np.arange(30, 40),), ())
    predictors = Predictors(torch.randn(40, n_features), Nuisance(torch.randn(40, 2)), [fold])
    train, test = torch.arange(40).split(30)
    readout = ridge_readout(System.of(predictors, train), test, penalty, n_units)
    bold = Residuals(slice(0, 3), torch.randn(40, 3), predictors.nuisance.projections(train)[1])
    gradient = torch.randn(10, 3)
    torch.testing.assert_close(
        (readout.predict(bold) * gradient).sum(0),
        (readout.pull_back(bold.units, gradient) * bold.training).sum(0),
    )


@pytest.mark.parametrize("protocol", [STANDARD, PER_UNIT])
def test_the_paths_for_large_data_give_the_same_scores(protocol, monkeypatch):
    cohort, features, _ = problem([90, 90, 90], 40, 150)
    scorer, fits = fitted(cohort, features, "beyond_low_level", protocol)
    expected = scorer.held_out(fits, "beyond_low_level")
    monkeypatch.setattr(responses_module, "_UNITS_PER_CHUNK", 32)
    monkeypatch.setattr(responses_module, "_MOST_BYTES_IN_MEMORY", 30_000)
    monkeypatch.setattr(matrices, "_FEWEST_ROWS_PER_STRIPE", 50)
    monkeypatch.setattr(matrices, "_SMALLEST_FOR_SCIPY", 0)
    monkeypatch.setattr(nested, "_LARGEST_EXHAUSTIVE_SEARCH", 0)
    scorer, fits = fitted(cohort, features, "beyond_low_level", protocol)
    found = scorer.held_out(fits, "beyond_low_level")
    torch.testing.assert_close((found.tested, found.trained), (expected.tested, expected.trained))


@pytest.mark.parametrize("n_columns", [60, 200], ids=["primal", "dual"])
@pytest.mark.parametrize("decay", [0, 0.5, 1])
@pytest.mark.parametrize(
    "carriers", [slice(0), slice(5), slice(None), slice(30, 50)], ids=["none", "top", "all", "weak"]
)
def test_the_walk_finds_the_best_penalty_whatever_the_leading_components_miss(
    n_columns, decay, carriers, monkeypatch
):
    monkeypatch.setattr(walk, "_COMPONENTS", 10)
    torch.manual_seed(0)
    latent, rows = torch.randn(250, n_columns), np.arange(250)
    matrix = latent * torch.arange(1.0, n_columns + 1) ** -decay
    signal = latent[:, carriers] @ torch.randn(n_columns, 40)[carriers]
    bold = torch.randn(250, 40) + 0.7 * signal / signal.std().clamp(min=1)
    inner = tuple((rows[rows % 5 != k], rows[rows % 5 == k]) for k in range(5))
    folds = [Fold("all", rows, (), inner)]
    predictors = Predictors(matrix, Nuisance(torch.randn(250, 2)), folds)
    arguments = (predictors, Responses.of(bold), folds, torch.tensor(STANDARD.penalties))
    assert pooled_errors_nearby(*arguments).argmin() == pooled_errors(*arguments).argmin()


def test_shared_products_add_up_for_any_rows():
    """Whole groups, parts of groups, and rows given twice, as a bootstrap's are."""
    torch.manual_seed(0)
    rows, bold, generator = np.arange(60), torch.randn(60, 3), np.random.default_rng(0)
    inner = tuple((rows[rows % 3 != k], rows[rows % 3 == k]) for k in range(3))
    predictors = Predictors(torch.randn(60, 4), Nuisance(bold[:, :1]), [Fold("", rows, (), inner)])
    for own in (rows, *inner[0], rows[5:], np.r_[rows, 7], generator.integers(0, 60, 60)):
        columns, used = predictors.columns[own], predictors.rows(own)
        torch.testing.assert_close(predictors.gram(used), columns.T @ columns)
        torch.testing.assert_close(predictors.product(bold, used), columns.T @ bold[own])
