"""Quantile fits, against HiGHS."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import certest as ce
from tests.regression.outliers.oracles import FAMILIES, draw_design, with_ones

pytestmark = pytest.mark.filterwarnings("error")


def by_highs(X, y, quantile, weights):
    """The least weighted sum of the check function, from the dual linear program."""
    bounds = weights[:, None] * [quantile - 1, quantile]
    return -linprog(-y, A_eq=with_ones(X).T, b_eq=np.zeros(X.shape[1] + 1), bounds=bounds).fun


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("rows", "quantile"), [(30, 0.02), (300, 0.5), (300, 0.9), (7000, 0.99)])
def test_the_objective_is_that_of_highs(family, rows, quantile):
    rng = np.random.default_rng(0)
    X, weights = draw_design(family, rows, 3), rng.uniform(0.5, 2, rows)
    y = X.sum(axis=1) + rng.standard_t(2, rows)
    y = y.round() if family == "tied" else y
    fit = ce.RobustRegressor(quantile=quantile, balance=None).fit(X, y, weights)
    residuals = y - fit.predict(X)
    assert fit.objective_ == pytest.approx(weights @ (residuals * (quantile - (residuals < 0))))
    assert fit.objective_ == pytest.approx(by_highs(X, y, quantile, weights), rel=1e-8)
    assert fit.gap_ < 1e-7 * fit.objective_


def test_each_output_gets_its_own_quantile_whatever_the_size_of_the_outliers():
    Y = np.random.default_rng(0).normal(size=(101, 3))
    Y[0], Y[1] = 9.97e36, -1e300
    fit = ce.RobustRegressor(quantile=0.75).fit(None, Y)
    assert_allclose(fit.intercept_, np.quantile(Y, 0.75, axis=0, method="inverted_cdf"))
    assert fit.unique_
    assert {0, 1} <= set(fit.outliers())


@pytest.mark.parametrize(
    ("options", "message"),
    [({"quantile": 90}, "between 0 and 1"), ({"quantile": 0.9, "dead_zone": 1}, "no dead zone")],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        ce.RobustRegressor(**options).fit(None, [1, 2, 3])
