"""Prediction intervals, which are proved by ranks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import certest as ce
from certest.regression.estimators.prediction import _conformal_quantile

pytestmark = pytest.mark.filterwarnings("error")


def inside(fit, X, y, epsilon=0.05):
    lower, upper = fit.predict_interval(X, epsilon).T
    return (lower <= y) & (y <= upper)


def test_the_quantile_is_the_order_statistic_that_counts_the_new_row():
    for count, place in [(18, np.inf), (19, 19), (38, 38), (39, 38), (99, 95)]:
        assert _conformal_quantile(np.arange(1.0, count + 1), np.arange(count), 0.95) == place
    # Of three groups and a new one, the large group has one vote.
    assert _conformal_quantile(np.arange(10.0), np.array([0] * 8 + [1, 2]), 0.5) == 8


def test_they_cover_under_a_wrong_model_in_a_small_table():
    rng, covered = np.random.default_rng(0), []
    for _ in range(100):
        X = rng.normal(size=(260, 2))
        y = X[:, 0] ** 2 + rng.exponential(size=260)
        covered.append(inside(ce.RobustRegressor().fit(X[:60], y[:60]), X[60:], y[60:], 0.2))
    assert 0.79 <= np.mean(covered) <= 0.88


@pytest.mark.parametrize("quantile", [None, 0.9])
def test_they_follow_skew_and_unequal_spread(quantile):
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 10, (20_000, 1))
    fit = ce.RobustRegressor(quantile=quantile).fit(X, X[:, 0] * rng.exponential(size=20_000))
    at = np.array([[3.0], [8.0]])
    assert_allclose(fit.predict_interval(at) / at, [[0.025, 3.69]] * 2, atol=0.4)


def test_gross_outliers_are_left_out_and_their_share_is_said():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 1))
    y = X[:, 0] + rng.normal(size=4000)
    fit = ce.RobustRegressor().fit(X, y + 1e3 * (np.arange(4000) % 10 == 0))
    with pytest.warns(UserWarning, match=r"About (9\.\d|10|11)% of the rows are gross outliers"):
        assert inside(fit, X, y).mean() == pytest.approx(0.95, abs=0.015)


def test_with_groups_they_cover_rows_of_new_groups():
    rng, covered, groups = np.random.default_rng(0), [], np.arange(1000) // 10
    for _ in range(40):
        X = rng.normal(size=(100, 3))[groups]
        y = rng.normal(size=100)[groups] + 0.1 * rng.normal(size=1000)
        fit = ce.RobustRegressor().fit(X[:300], y[:300], groups=groups[:300])
        covered.append(inside(fit, X[300:], y[300:], 0.2))
    assert np.mean(covered) >= 0.79


def test_a_table_too_small_for_the_proof_says_so_and_still_covers():
    rng, covered = np.random.default_rng(0), []
    for _ in range(100):
        X, y = rng.normal(size=(112, 1)), rng.normal(size=112)
        with pytest.warns(UserWarning, match="too few to prove|gross outliers") as caught:
            covered.append(inside(ce.RobustRegressor().fit(X[:12], y[:12]), X[12:], y[12:]))
        assert caught[0].category is ce.UncertifiedWarning
    assert 0.92 <= np.mean(covered) <= 0.98
