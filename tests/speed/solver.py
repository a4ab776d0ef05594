"""`brainbench.RidgeCV` against himalaya: a fit with whole runs held out, and a prediction."""

from functools import partial

import numpy as np
from scipy.stats import zscore

from brainbench import RidgeCV
from tests.speed import peer
from tests.speed.measure import fastest
from tests.speed.workloads import HARRY_POTTER_ROWS, regression_problem

PENALTIES = np.logspace(-2, 4, 20)


def race(design, targets, labels, per_target):
    train, test = peer.by_run(labels)[0]
    x, y, runs, unseen = design[train], targets[train], labels[train], design[test]

    def ours():
        ridge = RidgeCV(PENALTIES, cv=peer.by_run(runs), per_target=per_target)
        return ridge.fit(x, y).predict(unseen)

    def theirs(settings, rows=slice(None)):
        return peer.ridge_cv(x[rows], y[rows], runs[rows], unseen, PENALTIES, per_target, settings)

    settings = peer.fastest_settings(partial(theirs, rows=runs < 3), [x.shape[1] > len(x)])
    found, expected = fastest(2, ours), fastest(2, theirs, settings)
    r = [
        np.mean(zscore(run.value) * zscore(targets[test]), dtype=float) for run in (found, expected)
    ]
    np.testing.assert_allclose(*r, atol=1e-4)
    return (
        f"`RidgeCV`, {len(x):,} x {x.shape[1]:,}, {y.shape[1]:,} targets, "
        + ("a penalty each" if per_target else "one penalty"),
        found.time,
        f"{settings} {expected.time}",
        found.speedup_over(expected),
        "6x" if per_target else "10x",
    )


def ridge(_):
    for shape in ((HARRY_POTTER_ROWS, 40_000), ([700] * 6, 5000, 256)):
        problem = regression_problem(*shape)
        yield race(*problem, per_target=False)
        yield race(*problem, per_target=True)


BENCHMARKS = (ridge,)
