"""Asymptotic intervals, by simulation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import certest as ce
from tests.regression.outliers.oracles import with_ones

BOTH = pytest.mark.parametrize("regressor", [ce.RobustRegressor(), ce.MMRegressor()])


def draw(rng, rows, law):
    X = rng.normal(size=(rows, 3))
    errors = rng.standard_t(3, rows) if law == "heavy" else rng.normal(size=rows)
    y = 1 + X.sum(axis=1) + errors * (0.3 + np.abs(X[:, 0]) if law == "unequal" else 1)
    X[: rows // 10] += 10 * (law == "bad rows")
    y[: rows // 10] += 50 * (law == "one-sided")
    return X, y


@BOTH
@pytest.mark.parametrize("law", ["normal", "heavy", "unequal", "bad rows", "one-sided"])
def test_confidence_intervals_cover(regressor, law):
    rng = np.random.default_rng(0)
    ends = np.array([regressor.fit(*draw(rng, 200, law)).conf_int() for _ in range(300)])
    assert 0.93 <= np.mean((ends[..., 0] <= 1) & (ends[..., 1] >= 1)) <= 0.97


@BOTH
def test_intervals_cover_a_slope_that_rests_on_a_few_far_out_rows(regressor):
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        X = rng.standard_t(1.5, (100, 2))
        lower, upper = regressor.fit(X, rng.normal(size=100)).conf_int().T
        covered.append((lower <= 0) & (upper >= 0))
    assert 0.93 <= np.mean(covered) <= 0.97


def test_a_category_has_as_many_degrees_of_freedom_as_rows():
    sizes = [4, 9, 150]
    X = np.repeat(np.eye(3), sizes, axis=0)
    fit = ce.RobustRegressor(fit_intercept=False).fit(X, np.random.default_rng(0).normal(size=163))
    for ends in fit.conf_int(), fit.predict_interval(np.eye(3), of="mean"):
        assert_allclose(np.ptp(ends, axis=1) / 2 / fit.standard_errors_, stats.t.ppf(0.975, sizes))


@pytest.mark.parametrize(("norm", "dead_zone"), [(1, 0), (2, 0), (2, 0.5), (np.inf, 0)])
def test_standard_errors_of_several_outputs_with_weights(norm, dead_zone):
    rng, fits = np.random.default_rng(0), []
    X, weights = rng.normal(size=(300, 1)), rng.uniform(0.2, 2, 300)
    for _ in range(100):
        Y = rng.normal(size=(300, 2)) @ [[1, 0.5], [0, 2]]
        fits.append(ce.RobustRegressor(norm, dead_zone, balance=None).fit(X, Y, weights))
    spread = np.array(
        [np.column_stack([fit.coef_, fit.intercept_]) / fit.standard_errors_ for fit in fits]
    )
    assert 0.88 < spread.std() < 1.1


def test_under_normal_noise_the_covariances_are_the_textbook_ones():
    X, y = draw(np.random.default_rng(0), 50_000, "normal")
    least_squares = np.diag(np.linalg.inv(with_ones(X).T @ with_ones(X)))
    for regressor, efficiency in [(ce.RobustRegressor(), 2 / np.pi), (ce.MMRegressor(), 0.95)]:
        assert_allclose(np.diag(regressor.fit(X, y).covariance_), least_squares / efficiency, 0.1)


@BOTH
def test_prediction_intervals_follow_the_variance(regressor):
    rng, inside, at_mean = np.random.default_rng(0), [], []
    for _ in range(60):
        regressor.fit(*draw(rng, 400, "unequal"))
        X, y = draw(rng, 400, "unequal")
        lower, upper = regressor.predict_interval(X).T
        hit, calm = (lower <= y) & (y <= upper), np.abs(X[:, 0]) < 0.67
        inside.append([hit[calm].mean(), hit[~calm].mean()])
        lower, upper = regressor.predict_interval(X, of="mean").T
        at_mean.append(np.mean((lower <= 1 + X.sum(axis=1)) & (1 + X.sum(axis=1) <= upper)))
    assert_allclose(np.mean(inside, axis=0), 0.95, atol=0.02)
    assert np.mean(at_mean) == pytest.approx(0.95, abs=0.03)


def test_timestamps_cost_no_accuracy():
    X, y = draw(np.random.default_rng(0), 100, "normal")
    near, far = (ce.MMRegressor().fit(X + shift, y) for shift in (0, 1.7e9))
    assert_allclose(far.standard_errors_[:3], near.standard_errors_[:3], rtol=1e-4)
    assert_allclose(
        far.predict_interval(X + 1.7e9, of="mean"), near.predict_interval(X, of="mean"), atol=1e-4
    )


@pytest.mark.parametrize("size", [1, 3])
def test_a_small_category_in_a_large_table_leaves_the_other_errors_known(size):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=5000), np.arange(5000) < size])
    errors = ce.RobustRegressor().fit(X, rng.normal(size=5000)).standard_errors_
    assert_allclose(errors[[0, 2]], np.sqrt(np.pi / 2 / 5000), rtol=0.15)
