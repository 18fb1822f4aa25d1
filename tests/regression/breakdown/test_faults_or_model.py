"""The default excludes rows for faults, and not for a bend, skew or a floor, in any units."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import certest as ce

pytestmark = pytest.mark.filterwarnings("error")

# The star cluster CYG OB1, from Rousseeuw and Leroy (1987), as in R's robustbase.
LOG_TEMPERATURE = """
    4.37 4.56 4.26 4.56 4.30 4.46 3.84 4.57 4.26 4.37 3.49 4.43 4.48 4.01 4.29 4.42 4.23 4.42
    4.23 3.49 4.29 4.29 4.42 4.49 4.38 4.42 4.29 4.38 4.22 3.48 4.38 4.56 4.45 3.49 4.23 4.62
    4.53 4.45 4.53 4.43 4.38 4.45 4.50 4.45 4.55 4.45 4.42
"""
LOG_LIGHT = """
    5.23 5.74 4.93 5.74 5.19 5.46 4.65 5.27 5.57 5.12 5.73 5.45 5.42 4.05 4.26 4.58 3.94 4.18
    4.18 5.89 4.38 4.22 4.42 4.85 5.02 4.66 4.66 4.90 4.39 6.05 4.42 5.10 5.22 6.29 4.34 5.62
    5.10 5.22 5.18 5.57 4.62 5.06 5.34 5.34 5.54 4.98 4.50
"""


def excluded(X, y, **options):
    return np.flatnonzero(ce.RobustRegressor(**options).fit(X, y).weights_ == 0).tolist()


def test_the_four_giant_stars_are_excluded():
    x, y = (np.array(text.split(), float) for text in (LOG_TEMPERATURE, LOG_LIGHT))
    assert excluded(x[:, None], y) == [10, 19, 29, 33]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("shape", "words"), [("bend", "bend with x0"), ("skew", "skewed"), ("floor", "least value")]
)
def test_a_wrong_model_keeps_its_rows_and_is_named(shape, words, seed):
    rng = np.random.default_rng(seed)
    X, noise = rng.normal(size=(500, 2)), rng.normal(size=500)
    y = {
        "bend": np.exp(1.2 * X[:, 0]) + 0.05 * noise,
        "skew": X[:, 0] + np.exp(noise),
        "floor": np.maximum(X[:, 0] + 0.5 * noise - 0.4, 0),
    }[shape]
    fit = ce.RobustRegressor().fit(X, y)
    assert fit.weights_.all()
    assert words in " ".join(fit.summary().remarks)


def test_a_right_model_gets_no_remark():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    assert ce.RobustRegressor().fit(X, X[:, 0] + rng.normal(size=300)).summary().remarks == []


@pytest.mark.parametrize("coarse", [False, True])
def test_the_unit_of_y_does_not_change_the_rows(coarse):
    rng = np.random.default_rng(77)
    X = rng.standard_normal((3001, 3))
    y = np.where(np.arange(3001) % 25 == 0, -1e4, X @ [2, -1, 0.5] + rng.laplace(size=3001))
    y = y.round() if coarse else y
    rows = excluded(X, y)
    assert set(rows) >= set(range(0, 3001, 25))
    for unit in (1e-15, 1 / 3, -7e40):
        assert excluded(X, y * unit) == rows


@pytest.mark.parametrize("seed", range(5))
def test_the_size_of_a_huge_outlier_does_not_change_the_rows(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(150, 2))
    y = 3 * X.sum(axis=1) + rng.standard_t(2, 150)
    X[:10, 0] += 40
    fits = [ce.RobustRegressor().fit(X, np.append(y[:-1], size)) for size in (1e6, 1e20, 1e300)]
    assert not fits[0].weights_[:10].any()
    for fit in fits[1:]:
        assert_array_equal(fit.weights_, fits[0].weights_)
        assert_allclose(fit.coef_, fits[0].coef_, rtol=1e-12)


def test_no_check_is_claimed_that_did_not_run():
    X = np.random.default_rng(0).normal(size=(40, 2))
    few = ce.RobustRegressor().fit(X[:4], [1, 2, 3, 900]).summary().description
    assert "not checked for faulty rows, because the rows are too few" in few
    binary = ce.RobustRegressor().fit(X, X[:, 0] > 0.5).summary().description
    assert "not checked for faulty rows, because y has only two values" in binary


def test_a_quantile_keeps_extreme_responses_and_excludes_a_wrong_x():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 1))
    y = X[:, 0] + rng.normal(size=1000) + 50 * (np.arange(1000) % 5 == 0)
    assert excluded(X, y, quantile=0.9) == []
    X[1] = 1e4
    assert 1 in excluded(X, y, quantile=0.9)
    assert ce.RobustRegressor(quantile=0.9).fit(X, y).coef_ == pytest.approx(1, abs=0.3)
