"""Noise that grows with x is no outlier, and outliers do not pass for it."""

import numpy as np
import pytest

import certest as ce
from tests.regression.estimators.fit_oracles import plain

pytestmark = pytest.mark.filterwarnings("error")
BOTH = pytest.mark.parametrize("regressor", [ce.RobustRegressor(), ce.MMRegressor()])


def draw(rng, law):
    """Clean data, with the slope 2."""
    if law == "doses":
        x = rng.choice([0, 0.1, 0.3, 1, 3, 10, 30, 100], 80)
        deviations = 0.1 + 0.3 * x
    elif law == "relative":
        x = rng.lognormal(0, 1.5, 200)
        deviations = 0.4 * x
    else:
        x = rng.uniform(0, 10, 300) * (rng.random(300) < 0.3)
        deviations = np.where(x > 0, 2, 0.05 * (law == "quiet controls"))
    return x[:, None], 2 * x + deviations * rng.normal(size=len(x))


@BOTH
@pytest.mark.parametrize("law", ["doses", "relative", "quiet controls", "exact controls"])
def test_clean_rows_are_kept_and_intervals_cover(regressor, law):
    rng, covered, stands = np.random.default_rng(0), [], []
    for _ in range(150):
        lower, upper = regressor.fit(*draw(rng, law)).conf_int()[0]
        covered.append(lower <= 2 <= upper)
        stands.append(regressor.weights_.all())
    assert np.mean(covered) >= 0.92
    assert np.mean(stands) >= 0.95 or isinstance(regressor, ce.MMRegressor)


@BOTH
@pytest.mark.parametrize("law", ["doses", "relative", "quiet controls"])
def test_noisy_rows_are_not_listed_as_outliers_but_a_fault_among_them_is(regressor, law):
    rng, listed = np.random.default_rng(0), []
    for _ in range(20):
        X, y = draw(rng, law)
        noisy = np.argsort(X[:, 0])[-3]
        y[noisy] += 6 * X[noisy, 0]
        outliers = regressor.fit(X, y).outliers()
        assert noisy in outliers
        listed.append((len(outliers) - 1) / len(y))
    assert np.mean(listed) < 0.015
    assert "larger in some rows" in " ".join(regressor.summary().remarks)


@BOTH
def test_a_burst_of_faults_on_both_sides_is_no_noise(regressor):
    rng, x = np.random.default_rng(0), np.arange(400.0)
    errors = rng.normal(size=400) * np.where(x < 340, 1, 1000)
    errors[[20, 100]] = 60
    listed = regressor.fit(x[:, None], 2 * x + errors).outliers()
    assert set(np.flatnonzero(np.abs(errors) > 50)) <= set(listed)


def test_outliers_that_fan_out_do_not_hide_the_drag_on_quiet_rows():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x = np.sort(rng.lognormal(size=3000))
        y = 1000 * x + rng.normal(size=3000)
        y[-300:] += 1e4 * x[-300:] * rng.normal(0.5, 1, 300)
        assert ce.RobustRegressor().fit(x[:, None], y).coef_ == pytest.approx(1000, abs=0.2)


def test_a_small_noisy_category_is_no_burst():
    rng, treated = np.random.default_rng(0), np.arange(300) < 40
    y = 2 * treated + np.where(treated, 2, 0.05) * rng.normal(size=300)
    fit = ce.MMRegressor().fit(treated[:, None] * 1.0, y)
    assert fit.weights_.all()
    assert fit.standard_errors_[0] == pytest.approx(2 / np.sqrt(40), rel=0.3)


def test_mm_comes_near_least_squares_that_knows_the_variances():
    rng, errors = np.random.default_rng(0), []
    for _ in range(200):
        x = rng.uniform(0, 10, 200)
        y = (0.1 + 0.3 * x) * rng.normal(size=200)
        known = np.polyfit(x, y, 1, w=1 / (0.1 + 0.3 * x))[0]
        errors.append([ce.MMRegressor().fit(x[:, None], y).coef_[0], known])
    ours, known = np.std(errors, axis=0)
    assert ours < 1.15 * known


def test_three_replicates_of_eight_doses_are_kept():
    rng, x = np.random.default_rng(0), np.repeat([0, 0.1, 0.3, 1, 3, 10, 30, 100], 3)
    responses = 2 * x + (0.1 + 0.3 * x) * rng.normal(size=(100, 24))
    assert (
        np.mean([ce.RobustRegressor().fit(x[:, None], y).weights_.all() for y in responses]) > 0.9
    )


@BOTH
@pytest.mark.parametrize("law", ["doses", "relative", "quiet controls"])
def test_a_bad_row_of_x_is_still_found(regressor, law):
    rng = np.random.default_rng(0)
    for _ in range(10):
        X, y = draw(rng, law)
        X[0] = 1e5
        assert regressor.fit(X, y).coef_ == pytest.approx(2, abs=0.4)
        assert regressor.weights_[0] == 0


@BOTH
@pytest.mark.parametrize("size", [3, 10])
def test_errors_in_x_do_not_pass_for_noise(regressor, size):
    rng = np.random.default_rng(0)
    for _ in range(20):
        X = rng.normal(size=(200, 3))
        y, bad = X.sum(axis=1) + 0.05 * rng.normal(size=200), np.flatnonzero(rng.random(200) < 0.2)
        X[bad, rng.integers(3, size=len(bad))] += size * rng.choice([-1, 1], len(bad))
        assert regressor.fit(X, y).coef_ == pytest.approx(1, abs=0.07)


@pytest.mark.parametrize("law", ["inverse variance", "one heavy row", "skewed"])
def test_mm_with_uneven_weights_keeps_its_rows_and_knows_its_error(law):
    rng = np.random.default_rng(0)
    x, deviations = rng.uniform(0, 10, 300), rng.lognormal(0, 1.5, 300)
    y = 2 * x + rng.normal(size=300) * (deviations if law == "inverse variance" else 1)
    weights = np.append(400, np.ones(299)) if law == "one heavy row" else deviations**-2
    fit = ce.MMRegressor().fit(x[:, None], y, weights)
    assert abs(fit.coef_[0] - 2) < 3 * fit.standard_errors_[0] < (9 if law == "skewed" else 1)
    assert np.count_nonzero(fit.weights_) >= 290


def test_mm_keeps_rows_of_exact_data():
    """Rounding alone can put every residual beyond a scale that is only rounding itself."""
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X = np.column_stack([rng.standard_cauchy((15, 2)), np.arange(15) == 0])
        y = X @ [1.0, -3, 2]
        y[:2] += 1e6 * rng.normal(size=2)
        fit = ce.MMRegressor().fit(X, y)
        assert fit.coef_[:2] == pytest.approx([1, -3])
        assert np.count_nonzero(fit.weights_) >= 12


@pytest.mark.parametrize("rows", [10, 20, 40])
def test_the_plain_fits_intervals_cover_in_small_samples(rows):
    rng = np.random.default_rng(0)
    fits = (plain().fit(rng.normal(size=(rows, 1)), rng.normal(size=rows)) for _ in range(400))
    ends = np.array([fit.conf_int() for fit in fits])
    assert 0.93 <= np.mean((ends[..., 0] <= 0) & (ends[..., 1] >= 0)) <= 0.98


def test_a_category_in_other_units_keeps_its_rows():
    """Most of its rows are gross outliers to the other category, but they are its own majority."""
    rng, large = np.random.default_rng(0), np.arange(40) % 2 == 0
    for _ in range(10):
        x = np.where(large, 200, 10) * rng.lognormal(0, 0.6, 40)
        y = np.where(large, rng.normal(3e6, 5e5, 40), rng.normal(900, 200, 40))
        assert ce.RobustRegressor().fit(np.column_stack([x, large]), y).weights_.all()
