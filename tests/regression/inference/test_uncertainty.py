"""Asymptotic intervals, by simulation."""

import numpy as np
import pandas as pd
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
        regressor.fit(*draw(rng, 1000, "unequal"))
        X, y = draw(rng, 1000, "unequal")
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


@BOTH
def test_intervals_allow_for_dependence_within_groups(regressor):
    rng, groups, covered = np.random.default_rng(0), np.arange(240) // 8, []
    for _ in range(150):
        X = (rng.normal(size=30)[groups] + 0.3 * rng.normal(size=240))[:, None]
        y = 1.5 * rng.normal(size=30)[groups] + 0.5 * rng.normal(size=240)
        covered.append(regressor.fit(X, y, groups=groups).p_values_ > 0.05)
    assert 0.92 <= np.mean(covered) <= 0.98


@BOTH
def test_a_groups_own_coefficient_has_no_error_and_the_slope_has_one(regressor):
    rng, groups = np.random.default_rng(0), np.arange(200) // 10
    X = np.column_stack([rng.normal(size=200), groups == 0])
    errors = regressor.fit(X, rng.normal(size=200), groups=groups).standard_errors_
    assert np.isnan(errors).tolist() == [False, True, False]


@pytest.mark.parametrize("design", ["balanced categories", "typing errors", "rows excluded"])
def test_standard_errors_are_near_the_bootstraps(design):
    rng, site = np.random.default_rng(0), np.arange(120) % 4
    x = rng.normal(size=120)
    y = 6 * site + 3 * x * (design != "typing errors") + rng.normal(size=120)
    x[:6] *= 1 if design == "balanced categories" else 100
    X = np.column_stack([x, np.eye(4)[site, 1:]])
    fit = ce.RobustRegressor().fit(X, y)
    assert fit.weights_.all() == (design != "rows excluded")
    again = [
        ce.RobustRegressor().fit(X[at], y[at]).coef_ for at in rng.integers(120, size=(80, 120))
    ]
    bootstrap = np.ptp(np.quantile(again, [0.1, 0.9], axis=0), axis=0) / 2.563
    assert np.abs(np.log(fit.standard_errors_[:4] / bootstrap)).max() < np.log(2)


def test_a_fit_midway_between_the_rows_of_each_category_has_standard_errors():
    y = np.tile([-3.0, -2, 2, 3], 4)
    fit = ce.RobustRegressor(fit_intercept=False).fit(np.repeat(np.eye(4), 4, axis=0), y)
    assert_allclose(fit.standard_errors_, 2, rtol=0.5)


@pytest.mark.parametrize("size", [100, 101])
@pytest.mark.parametrize("quiet", [0, 1e-6])
def test_a_category_that_is_far_noisier_than_the_rest_has_its_own_error(size, quiet):
    """The fit lies between two of an even number of rows, and passes through one of an odd."""
    rng, noisy = np.random.default_rng(0), np.arange(3000) < size
    X = np.column_stack([noisy, rng.normal(size=3000)])
    y = X[:, 1] + np.where(noisy, 1000, quiet) * rng.normal(size=3000)
    errors = ce.RobustRegressor().fit(X, y).standard_errors_
    assert errors[0] == pytest.approx(1000 * np.sqrt(np.pi / 2 / size), rel=0.5)
    assert (errors[1:] < 1e-6).all()


def test_the_errors_of_a_quantile_are_the_textbook_ones_and_cover():
    rng = np.random.default_rng(0)
    X, truth = rng.normal(size=(1000, 1)), [0, stats.norm.ppf(0.9)]
    fit = ce.RobustRegressor(quantile=0.9, balance=None).fit(X, rng.normal(size=(1000, 200)))
    textbook = np.sqrt(0.9 * 0.1 / 1000) / stats.norm.pdf(truth[1])
    assert_allclose(np.median(fit.standard_errors_, axis=0), textbook, rtol=0.1)
    ends = fit.conf_int()
    assert 0.92 <= np.mean((ends[..., 0] <= truth) & (ends[..., 1] >= truth)) <= 0.98


def test_a_p_value_is_the_level_at_which_the_interval_reaches_zero():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 2))
    fit = ce.RobustRegressor().fit(X, 0.4 * X[:, 0] + rng.normal(size=50))
    assert np.abs(fit.conf_int(fit.p_values_[0])[0]).min() < 1e-9
    assert fit.joint_test(["x0"]).p_value["y"] == pytest.approx(fit.p_values_[0])


def test_a_categorys_joint_test_has_its_size_and_power():
    rng, site = np.random.default_rng(0), np.arange(200) % 4
    X = pd.get_dummies(pd.DataFrame({"site": site}), columns=["site"], drop_first=True)
    fit = ce.RobustRegressor(norm=1, balance=None).fit(X, rng.normal(size=(200, 300)))
    assert 0.02 <= np.mean(fit.joint_test(list(X)).p_value < 0.05) <= 0.08
    tests = fit.fit(X, (site == 2) + rng.normal(size=200)).summary().joint_tests
    assert tests.index.tolist() == [("site", "y")]
    assert tests.df1.item() == 3
    assert tests.p_value.item() < 0.01
