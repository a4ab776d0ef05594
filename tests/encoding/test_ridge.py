"""The solver against himalaya, scikit-learn and brute force."""

import numpy as np
import pytest
import torch
from himalaya.kernel_ridge import KernelRidgeCV
from scipy.stats import pearsonr, zscore
from sklearn.linear_model import LinearRegression, Ridge

from brainbench.encoding import responses as responses_module
from brainbench.encoding.ridge import Confounds, Design, ridge_readout
from brainbench.encoding.selection import pooled_errors, unit_errors
from brainbench.protocol import STANDARD
from tests.support.planted import autocorrelated, delayed, fit, make_cohort, make_runs

PENALTIES = np.array(STANDARD.penalties)
PER_UNIT = STANDARD.model_copy(update={"readout": "ridge_per_unit"})


def problem(lengths, n_features, n_units, roles=None, seed=0):
    generator = np.random.default_rng(seed)
    runs = make_runs(generator, lengths, roles)
    spectrum = 1 / np.arange(1, n_features + 1)
    mixing = generator.standard_normal((n_features, n_features)) * spectrum[:, None]
    features = [autocorrelated(generator, (n, n_features)) @ mixing + 3 for n in lengths]
    weights = generator.standard_normal((n_features, n_units)) * generator.random(n_units)
    bold = [
        delayed(f - 3, 2) @ weights / n_features**0.5 + autocorrelated(generator, (len(f), n_units))
        for f in features
    ]
    return make_cohort(runs, [bold]), features, bold


def plain_design(features):
    stacked = np.concat(features)
    scaled = [(f - stacked.mean(0)) / stacked.std(0) for f in features]
    design = np.concat([np.hstack([delayed(f, lag) for lag in (1, 2, 3, 4)]) for f in scaled])
    return design / design.shape[1] ** 0.5


def brute_force_errors(design, bold, fold):
    errors = np.zeros((len(PENALTIES), bold.shape[1]))
    for train, validation in fold.inner:
        for index, penalty in enumerate(PENALTIES):
            predicted = Ridge(penalty).fit(design[train], bold[train]).predict(design[validation])
            errors[index] += np.square(predicted - bold[validation]).sum(0)
    return errors


@pytest.mark.parametrize("protocol", [STANDARD, PER_UNIT], ids=["pooled", "per-unit"])
@pytest.mark.parametrize("n_features", [5, 60], ids=["primal", "dual"])
def test_r_equals_himalayas(protocol, n_features):
    cohort, features, bold = problem([60, 60, 60, 60], n_features, 30)
    scorer, fitted = fit(cohort, [features], protocol)
    design, targets, expected = plain_design(features), np.concat([zscore(b) for b in bold]), []
    for fold in scorer.folds:
        splits = [tuple(np.searchsorted(fold.train, rows) for rows in pair) for pair in fold.inner]
        peer = KernelRidgeCV(
            PENALTIES,
            cv=splits,
            fit_intercept=True,
            solver_params={"local_alpha": protocol is PER_UNIT},
            warn=False,
        ).fit(design[fold.train], targets[fold.train])
        test = fold.test.rows
        expected.append(pearsonr(peer.predict(design[test]), targets[test]).statistic)
    np.testing.assert_allclose(scorer.held_out(fitted).r, np.mean(expected, 0), atol=1e-4)


@pytest.mark.parametrize(
    ("lengths", "n_features", "n_units", "roles"),
    [
        ([50, 60, 40], 40, 200, None),
        ([50, 60, 40], 4, 7, None),
        ([150], 40, 100, None),
        ([80, 90], 6, 5, None),
        ([25] * 9, 40, 150, ["fit"] * 8 + ["test"]),
        ([25] * 9, 30, 9, ["fit"] * 8 + ["test"]),
    ],
    ids=["gram", "primal", "blocks", "two-runs", "one-decomposition", "rank-deficient"],
)
def test_inner_errors_equal_scikit_learns(lengths, n_features, n_units, roles):
    cohort, features, bold = problem(lengths, n_features, n_units, roles)
    scorer, fitted = fit(cohort, [features])
    arguments = (
        fitted.designs[0](),
        scorer.responses,
        scorer.folds,
        torch.tensor(STANDARD.penalties),
    )
    pooled, per_unit = pooled_errors(*arguments).numpy(), unit_errors(*arguments).numpy()
    for index, fold in enumerate(scorer.folds):
        scaled = []
        for rows, run in zip(scorer.splits.rows, bold, strict=True):
            training = run[np.isin(rows, fold.train)] if fold.splits_runs else run
            scaled.append((run - training.mean(0)) / training.std(0))
        expected = brute_force_errors(plain_design(features), np.concat(scaled), fold)
        expected -= expected[-1]
        np.testing.assert_allclose(
            pooled[index] - pooled[index, -1], expected.mean(1), atol=0.01, rtol=2e-3
        )
        np.testing.assert_allclose(
            per_unit[index] - per_unit[index, -1], expected, atol=0.01, rtol=2e-3
        )


@pytest.mark.parametrize("n_features", [5, 60])
def test_beyond_word_rate_equals_regressing_it_out_by_hand(n_features):
    cohort, features, bold = problem([60, 70, 50], n_features, 8)
    scorer, fitted = fit(cohort, [features])
    rate = plain_design([run.stimulus.word_rate()[:, None].astype(float) for run in cohort.runs])
    expected = []
    for fold, choice in zip(scorer.folds, fitted.selections, strict=True):
        design, targets = (
            values - LinearRegression().fit(rate[fold.train], values[fold.train]).predict(rate)
            for values in (plain_design(features), np.concat([zscore(b) for b in bold]))
        )
        ridge, test = (
            Ridge(choice.penalty).fit(design[fold.train], targets[fold.train]),
            fold.test.rows,
        )
        expected.append(pearsonr(ridge.predict(design[test]), targets[test]).statistic)
    found = scorer.held_out(fitted, beyond_word_rate=True).r
    np.testing.assert_allclose(found, np.mean(expected, 0), atol=1e-4)


@pytest.mark.parametrize("penalty", [2.0, torch.tensor([0.1, 1.0, 30.0])])
@pytest.mark.parametrize("n_features", [4, 50])
def test_pull_back_is_the_transpose_of_predict(penalty, n_features):
    torch.manual_seed(0)
    design, train = Design(torch.randn(40, n_features), torch.arange(40)[None]), torch.arange(30)
    readout = ridge_readout(design, Confounds(train, 40), torch.arange(30, 40), penalty)
    bold, gradient, units = torch.randn(40, 3), torch.randn(10, 3), slice(0, 3)
    torch.testing.assert_close(
        (readout.predict(units, bold[train]) * gradient).sum(0),
        (readout.pull_back(units, gradient) * bold[train]).sum(0),
    )


@pytest.mark.parametrize("protocol", [STANDARD, PER_UNIT])
def test_small_chunks_spilt_to_disk_give_the_same_scores(protocol, monkeypatch):
    cohort, features, _ = problem([60, 60, 60], 40, 150)
    scorer, fitted = fit(cohort, [features], protocol)
    expected = scorer.held_out(fitted)
    monkeypatch.setattr(responses_module, "_UNITS_PER_CHUNK", 32)
    monkeypatch.setattr(responses_module, "_MOST_BYTES_IN_MEMORY", 30_000)
    monkeypatch.setattr(responses_module, "_GRAM_STRIPE", 50)
    scorer, fitted = fit(cohort, [features], protocol)
    torch.testing.assert_close(scorer.held_out(fitted).block_sums, expected.block_sums)
