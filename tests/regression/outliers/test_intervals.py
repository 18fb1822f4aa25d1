"""Certified intervals, groups, and cases in which the error bounds are nearly attained."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import certest as ce
from tests.regression.outliers import oracles
from tests.regression.outliers.oracles import FAMILIES, draw_design, with_ones

REGRESSORS = [ce.RobustRegressor(), ce.RobustRegressor(balance="isotropic"), ce.MMRegressor()]


def fitting_all(X, y, noise):
    """The range of each coefficient over those that fit every row, by HiGHS."""
    rows, right = np.vstack([with_ones(X), -with_ones(X)]), np.append(y + noise, noise - y)
    return [
        [sign * linprog(sign * axis, rows, right, bounds=(None, None)).fun for sign in (1, -1)]
        for axis in np.eye(rows.shape[1])
    ]


@pytest.mark.parametrize("regressor", REGRESSORS)
@pytest.mark.parametrize(("outliers", "size"), [(0, 0), (10, 1e30), (40, 20)])
@pytest.mark.usefixtures("without_margin")
def test_with_as_many_outliers_as_allowed_the_intervals_are_exact(regressor, outliers, size):
    rng = np.random.default_rng(0)
    X, errors = rng.lognormal(size=(506, 6)), rng.normal(size=600)
    y = 1 + X.sum(axis=1) + errors[np.abs(errors) < 3][:506]
    y[:outliers] += size * rng.choice([-1, 1], outliers)
    found = regressor.fit(X, y).certificate().coefficient_intervals(3, outliers)
    assert_allclose(found, fitting_all(X[outliers:], y[outliers:], 3), atol=1e-6)
    least_squares = 2 * 1.96 * np.sqrt(np.diag(np.linalg.inv(with_ones(X).T @ with_ones(X))))
    assert np.exp(np.log((found[:, 1] - found[:, 0]) / least_squares).mean()) < 6


@pytest.mark.parametrize("seed", range(24))
def test_intervals_hold_the_truth_under_noise_at_its_limit(seed):
    rng = np.random.default_rng(seed)
    X, truth = draw_design(FAMILIES[seed % 6], 60, 3, seed), rng.normal(size=(4, 1 + seed % 2))
    X[:, -1] += 1.7e9 * (seed % 4 == 0)
    truth[-1] -= 1.7e9 * (seed % 4 == 0) * truth[-2]
    Y = with_ones(X) @ truth + 0.0999 * np.sign(
        with_ones(X - X.mean(axis=0)) @ rng.normal(size=truth.shape)
    )
    bad = rng.permutation(60)[: rng.integers(4)]
    Y[bad] += 10.0 ** rng.uniform(-1, 3, (len(bad), 1))
    X[bad[:1], -1] += 30
    cert = REGRESSORS[seed // 8].fit(X, Y, rng.uniform(0.8, 1.2, 60)).certificate()
    lower, upper = cert.coefficient_intervals(0.1, 3).T
    assert (lower <= truth).all()
    assert (truth <= upper).all()
    assert np.isfinite(upper - lower).all()


@pytest.mark.usefixtures("without_margin")
def test_outputs_share_the_outliers_that_each_shows():
    X = draw_design("gaussian", 100, 2)
    Y = X + np.random.default_rng(1).uniform(-1, 1, X.shape)
    Y[0, 0] = Y[1, 1] = 1e6
    found = ce.RobustRegressor().fit(X, Y).certificate().coefficient_intervals(1, 2)
    assert_allclose(found, [fitting_all(X[2:], y, 1) for y in Y[2:].T], atol=1e-6)


@pytest.mark.usefixtures("without_margin")
def test_a_category_seen_once_has_an_interval_only_if_no_outlier_is_spare():
    X = np.column_stack([draw_design("gaussian", 50, 1), np.arange(50) == 7])
    y = X[:, 0] + 99 * (np.arange(50) == 3)
    cert, sound = ce.RobustRegressor().fit(X, y).certificate(), np.arange(50) != 3
    assert_allclose(
        cert.coefficient_intervals(0.1, 1), fitting_all(X[sound], y[sound], 0.1), atol=1e-6
    )
    assert np.isinf(cert.coefficient_intervals(0.1, 2)).all(axis=1).tolist() == [False, True, False]
    assert np.isfinite(cert.coefficient_intervals(99, 0)).all()


@pytest.mark.parametrize("regressor", REGRESSORS)
@pytest.mark.parametrize("sizes", [(200, 94, 6), (6, 200, 94), (5, 290, 5)])
@pytest.mark.usefixtures("without_margin")
def test_a_category_with_fewer_rows_than_there_are_outliers(regressor, sizes):
    """The first level has no column. Each of a small level's rows could be an outlier."""
    rng, levels = np.random.default_rng(0), np.repeat(np.arange(3), sizes)
    X = np.column_stack([np.eye(3)[levels, 1:], rng.normal(size=300)])
    y, bad = X.sum(axis=1) + rng.uniform(-1, 1, 300), np.arange(300) % 15 == 2
    y[bad] += rng.uniform(20, 200, 20) * rng.choice([-1, 1], 20)
    cert = regressor.fit(X, y).certificate()
    exact = fitting_all(X[~bad], y[~bad], 1)
    assert_allclose(cert.coefficient_intervals(1, 20), exact, atol=1e-6)
    spare = cert.coefficient_intervals(1, 26)
    assert spare[2, 0] < exact[2][0] < exact[2][1] < spare[2, 1] < spare[2, 0] + 1
    assert np.isinf(spare[1]).all()


def test_what_cannot_be_certified_is_said():
    X = draw_design("gaussian", 30, 1)
    cert = ce.RobustRegressor().fit(X, X[:, 0] + 9 * (np.arange(30) < 3)).certificate()
    with pytest.warns(ce.UncertifiedWarning, match="No coefficients fit all but 2 rows"):
        assert np.isnan(cert.coefficient_intervals(0.1, 2)).all()
    with pytest.warns(ce.UncertifiedWarning, match="so many outliers: 29"):
        assert np.isinf(cert.coefficient_intervals(0.1, 29)).all()
    with pytest.raises(ValueError, match="need the responses"):
        ce.certify_outliers(X).coefficient_intervals(0.1, 1)


@pytest.mark.parametrize("balance", [None, "auto"])
@pytest.mark.parametrize("outputs", [1, 3])
def test_the_bounds_of_least_absolute_deviations_are_nearly_attained(balance, outputs):
    """Light rows with the worst noise, and one heavy outlier, just outvote four heavy rows."""
    x = np.append(np.ones(300), np.full(5, 99.9))[:, None]
    y = np.concatenate([np.full(300, 0.1), np.zeros(4), [1e6]])
    direction = np.ones(outputs) / np.sqrt(outputs)
    fit = ce.RobustRegressor(fit_intercept=False, balance=balance).fit(x, np.outer(y, direction))
    cert, error = fit.certificate(), np.linalg.norm(fit.coef_)
    for bound in (
        cert.error_bound(0.1, 1),
        cert.coefficient_bounds(0.1, 1)[0],
        cert.prediction_bound([7.0], 0.1, 1) / 7,
    ):
        assert 0.95 * bound < error <= bound


def test_the_bounds_of_the_mm_estimate_are_nearly_attained():
    y = np.append(np.full(198, 0.1), [1e6, 1e6])
    fit = ce.MMRegressor().fit(None, y)
    assert 0.95 < fit.intercept_ / fit.certificate().coefficient_bounds(0.1, 2)[0] <= 1


def literal_group_share(design, groups, count):
    sizes = np.abs(oracles.vertex_directions(design) @ design.T)
    sets = combinations(np.unique(groups), count)
    return max((sizes @ np.isin(groups, each) / sizes.sum(axis=1)).max() for each in sets)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("enumerated", [True, False])
def test_shares_of_groups_bracket_the_literal_ones(monkeypatch, family, enumerated):
    if not enumerated:
        monkeypatch.setattr("certest.regression.outliers.search.evidence.ENUMERATION_PRODUCTS", 0)
    X, groups = draw_design(family, 45, 2), np.random.default_rng(0).integers(9, size=45)
    cert = ce.certify_outliers(X, groups=groups)
    exact = np.array([literal_group_share(with_ones(X), groups, count) for count in (1, 2, 3)])
    assert (cert.attained_shares[1:4] <= exact + 1e-9).all()
    assert (exact <= cert.shares[1:4] + 1e-9).all()
    assert not enumerated or cert.shares[1:4] == pytest.approx(exact)
    assert cert.breaks_at == len(set(groups[cert.witness.rows])) > cert.max_outliers
    broken = ce.RobustRegressor(balance=None).fit(X, oracles.corrupt(cert.witness, 45))
    assert np.abs(broken.predict(X)).max() > 1e3


def test_whole_sensors_may_lie():
    rng = np.random.default_rng(0)
    X, sensors = rng.normal(size=(1200, 8)), np.repeat([f"s{at:02}" for at in range(20)], 60)
    y = X.sum(axis=1) + rng.uniform(-0.1, 0.1, 1200)
    y[:240] = -X[:240].sum(axis=1)
    fit = ce.RobustRegressor(fit_intercept=False).fit(X, y, groups=sensors)
    cert = fit.certificate()
    assert fit.summary().outlier_groups.index.sort_values().tolist() == ["s00", "s01", "s02", "s03"]
    assert cert.max_outliers >= 3
    assert cert.counts["moments of groups"] > cert.counts["sum of leverages"]
    assert (np.abs(fit.coef_ - 1) <= cert.coefficient_bounds(0.1, 0)).all()
    lower, upper = cert.coefficient_intervals(0.1, 4).T
    assert (lower > 0.99).all()
    assert (lower <= 1).all()
    assert (upper >= 1).all()
    assert (upper < 1.01).all()
    assert "groups" in cert.explain()


@pytest.mark.parametrize(("rows", "outliers"), [(30, 0), (100, 0), (100, 2)])
def test_a_limit_that_barely_fits_gives_neither_a_wrong_nor_a_narrow_interval(rows, outliers):
    rng = np.random.default_rng(5)
    X, widths = rng.normal(size=(rows, 2)), {0.1: [], 0.102: []}
    for size in np.repeat(list(widths), 25):
        y = 1 + X @ [2, -1] + rng.uniform(-size, size, rows) + 5 * (np.arange(rows) < outliers)
        certificate = ce.RobustRegressor().fit(X, y).certificate().quiet()
        lower, upper = certificate.coefficient_intervals(0.1, outliers).T
        assert not ((lower > [2, -1, 1]) | (upper < [2, -1, 1])).any()
        widths[size].append(upper - lower)
    assert np.isnan(widths[0.102]).mean() < 0.3
    assert (np.nanmin(widths[0.102], axis=0) > np.median(widths[0.1], axis=0) / 2).all()
