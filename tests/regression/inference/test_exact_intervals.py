"""Intervals that are exact under symmetric errors."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import binom

import certest as ce
from certest.regression.inference.exact import Batching, choose_batching, exact_intervals


@pytest.mark.parametrize("level", [0.5, 0.9, 0.95, 0.999])
@pytest.mark.parametrize("outliers", [0, 1, 7])
@pytest.mark.parametrize("rows", [80, 10_000])
def test_the_batching_spends_no_more_than_the_level_allows(level, outliers, rows):
    found = choose_batching(rows, rows, 2, level, outliers)
    miss, next_miss = 2 * binom.cdf(found.place + outliers - np.array([1, 0]), found.count, 0.5)
    assert miss <= 1 - level < next_miss


def test_over_every_choice_of_signs_the_coverage_is_the_binomial_one():
    """Batches of two rows have many medians, so this also shows that ties favour no side."""
    sizes, design = np.random.default_rng(0).lognormal(size=8), np.ones((8, 1))
    errors = np.array(list(product([-1, 1], repeat=8))).T * sizes[:, None]
    ends = exact_intervals(design, 3 + errors, None, True, None, Batching(4, 1))[:, 0]
    assert np.mean(ends[:, 0] > 3) == np.mean(ends[:, 1] < 3) == 1 / 16


@pytest.mark.parametrize("grouped", [False, True])
def test_they_cover_under_heavy_tails_unequal_scales_and_dependence(grouped):
    rng, groups = np.random.default_rng(0), np.arange(240) // 6
    X = np.column_stack([rng.normal(size=40)[groups], rng.lognormal(size=240)])
    Y = X[:, 1:] * rng.standard_cauchy((240, 1000))
    Y += 5 * grouped * rng.normal(size=(40, 1000))[groups]
    fit = ce.RobustRegressor(norm=1, balance=None).fit(X, Y, groups=groups if grouped else None)
    ends = fit.conf_int(method="exact")
    covered = np.mean((ends[..., 0] <= 0) & (ends[..., 1] >= 0), axis=0)
    assert (covered > 0.93).all()
    assert (covered < 0.985).all()


def test_a_table_that_is_sorted_by_its_response_is_covered():
    """One fixed shuffle of these 205 rows covered two times in three."""
    tables = np.sort(np.random.default_rng(0).normal(size=(100, 205)))
    fits = (ce.RobustRegressor(balance=None).fit(None, y) for y in tables)
    lower, upper = np.vstack([fit.conf_int(method="exact") for fit in fits]).T
    assert np.mean((lower <= 0) & (upper >= 0)) >= 0.9


def test_the_unit_of_y_does_not_change_the_batches():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 1)), rng.normal(size=100).round(1)
    ends = [
        ce.RobustRegressor().fit(X, each).conf_int(method="exact") for each in (y, 1.8 * y + 32)
    ]
    assert_allclose(ends[1][0], 1.8 * ends[0][0], rtol=1e-7)


def test_one_row_cannot_choose_the_batches():
    """The attacker sees all errors, and tries many values of x and y in one row."""
    rng, missed = np.random.default_rng(0), []
    for _ in range(10):
        X, y = (np.arange(24) < 12)[:, None] * 1.0, rng.normal(size=24)
        ends = []
        for X[0, 0], y[0] in rng.integers(-9, 9, (8, 2)):
            fit = ce.RobustRegressor(balance=None).fit(X, y)
            ends.append(fit.conf_int(0.2, "exact", outliers=1)[1])
        missed.append(any(lower > 0 or upper < 0 for lower, upper in ends))
    assert np.mean(missed) <= 0.2


def test_arbitrary_rows_are_allowed_for():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(300, 1)), rng.normal(size=(300, 300))
    X[:8], Y[:8] = 1e3, 1e6
    fit = ce.RobustRegressor(norm=1, balance=None).fit(X, Y)
    assert np.median(fit.conf_int(method="exact")[:, 0, 1]) > 900
    lower, upper = fit.conf_int(method="exact", outliers=8)[:, 0].T
    assert np.mean((lower <= 0) & (upper >= 0)) >= 0.95
    assert np.median(upper - lower) < 2


def test_a_rare_category_costs_the_others_nothing_and_a_small_one_is_spread():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=2000), np.arange(2000) < 3, np.arange(2000) >= 1965])
    fit = ce.RobustRegressor().fit(X, rng.normal(size=2000))
    ratios = np.ptp(fit.conf_int(method="exact"), axis=1) / np.ptp(fit.conf_int(), axis=1)
    assert np.isinf(ratios[1])
    assert ratios[[0, 2, 3]].max() < 3


def test_exact_data_are_inside_their_intervals():
    X = np.random.default_rng(0).normal(size=(200, 3)) + np.array([0, 1e6, 0])
    lower, upper = ce.MMRegressor().fit(X, X @ [0.1, 0.7, 0] + 0.3).conf_int(method="exact").T
    assert np.all((lower <= [0.1, 0.7, 0, 0.3]) & (upper >= [0.1, 0.7, 0, 0.3]))
    assert_allclose(lower[:3], upper[:3], atol=1e-5)


def test_what_cannot_be_proved_is_refused_or_infinite():
    X = np.random.default_rng(0).normal(size=(11, 1))
    with pytest.warns(ce.UncertifiedWarning, match="too few"):
        assert np.isinf(ce.RobustRegressor().fit(X, X[::-1]).conf_int(method="exact")).all()
    with pytest.raises(ValueError, match="only a median"):
        ce.RobustRegressor(quantile=0.9).fit(X, X[::-1]).conf_int(method="exact")
    with pytest.raises(ValueError, match="exact"):
        ce.RobustRegressor().fit(X, X[::-1]).conf_int(outliers=2)


def test_the_summary_never_takes_the_number_of_outliers_from_the_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 1))
    y = X[:, 0] + 0.1 * rng.normal(size=400)
    assert "symmetric about 0" in ce.RobustRegressor().fit(X, y).summary().exact_assumption
    X[0] = 1e4
    fit = ce.RobustRegressor().fit(X, y)
    assert fit.summary().exact_conf_int is None
    shown = fit.summary(outliers=2)
    assert "at most 2 rows" in shown.exact_assumption
    assert shown.exact_conf_int.upper[0] == fit.conf_int(method="exact", outliers=2)[0, 1]
