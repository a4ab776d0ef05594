"""The solver against himalaya."""

import numpy as np
from scipy.stats import zscore
from sklearn.linear_model import Ridge

from brainbench.encoding.nested import confounds_of
from brainbench.encoding.scoring import summed_r
from brainbench.protocol import STANDARD
from tests.speed import peer
from tests.speed.measure import timed
from tests.speed.workloads import HARRY_POTTER_ROWS, regression_problem
from tests.support.planted import fit, make_cohort, make_runs

PENALTIES = np.logspace(-2, 4, 20)
POOLED = STANDARD.model_copy(update={"penalties": tuple(PENALTIES.tolist())})
MOTH_ROWS = (343, 367, 354, 400, 430, 358, 422, 404, 355, 304, 291)


def ours(layers, bold, protocol, roles=None):
    """What the peer computes: every layer's r, and that at each fold's best layer."""
    runs = make_runs(np.random.default_rng(0), [len(run) for run in bold], roles)
    scorer, fitted = fit(make_cohort(runs, [bold]), layers, protocol, with_curve=True)
    r_sum = 0
    for fold, choice in zip(fitted.folds, fitted.selections, strict=True):
        design = fitted.designs[choice.layer]()
        readout = scorer.method.readout(
            design, scorer.responses, fold, choice, confounds_of(fold, design)
        )
        r_sum += float(summed_r(readout, 1, scorer.responses, fold).mean())
    r = r_sum / len(fitted.folds)
    return r, [float(values.mean()) for values in fitted.curve.values()] or [r], fitted


def race(lengths, n_layers, n_units, protocol, roles=None):
    layers, bold = regression_problem(lengths, n_layers, n_units)
    rows, per_unit = [range(n) for n in lengths], protocol is not POOLED
    test_runs = [len(lengths) - 1] if roles else range(len(lengths))
    settings = peer.fastest_settings(layers[0], bold, rows, PENALTIES, per_unit)
    found = timed(ours, layers, bold, protocol, roles)
    expected = timed(peer.nested, layers, bold, rows, test_runs, PENALTIES, settings, per_unit)
    np.testing.assert_allclose(
        [found.value[0], *found.value[1]], [expected.value[0], *expected.value[1]], atol=1e-4
    )
    columns = (
        found.time,
        f"himalaya ({settings['backend']}) {expected.time}",
        found.speedup_over(expected),
    )
    return columns, found.value[2], layers, bold


def pooled(_):
    work = "One penalty of 20, layer curve; 13 layers, 1,211 rows, 40,000 voxels"
    yield work, *race(HARRY_POTTER_ROWS, 13, 40_000, POOLED)[0], "30x"


def pooled_moth(_):
    work = "The same at Moth's size; 2 layers, 3,737 rows in 10 stories, 30,000 voxels"
    yield work, *race(MOTH_ROWS, 2, 30_000, POOLED, ["fit"] * 10 + ["test"])[0], "10x"


def per_voxel(_):
    protocol = POOLED.model_copy(update={"readout": "ridge_per_unit"})
    columns, fitted, layers, bold = race(HARRY_POTTER_ROWS, 1, 25_000, protocol)
    design = peer.design_matrix(
        [x.astype(float) for x in layers[0]], [range(n) for n in HARRY_POTTER_ROWS]
    )
    targets = np.concat([zscore(run[:, :2000].astype(float)) for run in bold])
    labels = np.repeat(range(4), HARRY_POTTER_ROWS)
    errors, train = 0, labels != 0
    for run in (1, 2, 3):
        fitting, validation = train & (labels != run), labels == run
        ridges = (Ridge(penalty).fit(design[fitting], targets[fitting]) for penalty in PENALTIES)
        errors += np.array(
            [np.square(r.predict(design[validation]) - targets[validation]).sum(0) for r in ridges]
        )
    chosen = np.abs(
        np.log(fitted.selections[0].penalty[:2000].numpy() / PENALTIES[:, None])
    ).argmin(0)
    same = np.mean(chosen == errors.argmin(0))
    regret = errors[chosen, np.arange(2000)] / errors.min(0) - 1
    assert regret.max() < 1e-6
    yield (
        f"A penalty per voxel; 1 layer, 25,000 voxels; {same:.2%} of choices are float64's",
        *columns,
        "6x",
    )


BENCHMARKS = (pooled, pooled_moth, per_voxel)
