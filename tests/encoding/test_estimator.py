import numpy as np
import pytest
from himalaya.ridge import RidgeCV as PeerRidgeCV
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold
from sklearn.utils.estimator_checks import parametrize_with_checks

from brainbench import RidgeCV

ALPHAS = np.logspace(-1, 4, 11)


@parametrize_with_checks([RidgeCV(), RidgeCV(per_target=True)])
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


def regression(n_samples, n_features, dtype=np.float64):
    generator = np.random.default_rng(0)
    x = generator.standard_normal((n_samples, n_features)) * generator.uniform(0.2, 3, n_features)
    signal = x @ generator.standard_normal((n_features, 20)) / n_features**0.5
    y = signal * np.geomspace(0.1, 3, 20) + generator.standard_normal((n_samples, 20))
    return (x + 5).astype(dtype), (y + 100).astype(dtype)


@pytest.mark.filterwarnings("ignore:Solving ridge is slower")
@pytest.mark.parametrize("per_target", [False, True])
@pytest.mark.parametrize("n_features", [10, 200], ids=["tall", "wide"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-8), (np.float32, 1e-3)])
def test_choices_equal_himalayas_and_weights_scikit_learns(
    per_target, n_features, dtype, tolerance
):
    x, y = regression(120, n_features)
    splits = list(GroupKFold(4).split(x, groups=np.arange(120) // 30))
    ours = RidgeCV(ALPHAS, cv=splits, per_target=per_target).fit(x.astype(dtype), y.astype(dtype))
    options = {"solver_params": {"local_alpha": per_target}, "fit_intercept": True}
    chosen = PeerRidgeCV(ALPHAS, cv=splits, **options).fit(x, y).best_alphas_
    np.testing.assert_allclose(np.broadcast_to(ours.alpha_, 20), chosen, rtol=1e-6)
    expected = Ridge(np.broadcast_to(ours.alpha_, 20)).fit(x, y)
    np.testing.assert_allclose(ours.coef_, expected.coef_, atol=tolerance)
    np.testing.assert_allclose(ours.predict(x[:9]), expected.predict(x[:9]), atol=10 * tolerance)


def test_groups_are_held_out_whole():
    """Each sample is there twice, so a split that ignores groups rewards memorising noise."""
    generator = np.random.default_rng(0)
    x, y = (np.tile(generator.standard_normal((60, n)), (2, 1)) for n in (100, 30))
    assert RidgeCV(ALPHAS).fit(x, y).alpha_ == ALPHAS[0]
    assert RidgeCV(ALPHAS).fit(x, y, groups=np.arange(120) % 60).alpha_ >= 1000


def test_wrong_settings_are_refused():
    x, y = regression(30, 3)
    for settings in ({"alphas": [0, 1]}, {"alphas": []}, {"cv": iter(())}):
        with pytest.raises(ValueError, match=r"alphas|cv"):
            RidgeCV(**settings).fit(x, y)


@pytest.mark.parametrize("n_features", [10, 200], ids=["tall", "wide"])
def test_weights_follow_the_last_fit_and_not_later_changes_to_its_data(n_features):
    x, y = regression(60, n_features)
    ridge = RidgeCV([10.0])
    first = ridge.fit(x, -y).coef_
    expected = Ridge(10.0).fit(x, y)
    ridge.fit(x, y)
    x[:], y[:] = 0, 0
    np.testing.assert_allclose([ridge.coef_, -first], [expected.coef_] * 2, atol=1e-8)
    np.testing.assert_allclose(ridge.intercept_, expected.intercept_)
