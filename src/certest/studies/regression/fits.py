"""Fit each method to each response."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import HuberRegressor, LinearRegression

from certest.common.checks import Array
from certest.regression.estimators.regressor import RobustRegressor
from certest.studies.regression.certificates import BALANCE_OF


def fit_all(
    X: Array, data: dict[str, Any], methods: list[str], intercept: bool = True
) -> dict[str, dict[str, Array]]:
    """Return each method's "slopes", (..., n), and "intercepts", (...), for y of shape (..., N)."""
    responses = data["y"]
    results = {}
    with warnings.catch_warnings():
        # Huber's iteration can stall once it has broken down, which counts as a failure anyway.
        warnings.simplefilter("ignore", ConvergenceWarning)
        for method in methods:
            fits = [_estimator(method, intercept).fit(X, y) for y in responses.reshape(-1, len(X))]
            results[method] = {
                "slopes": np.reshape([fit.coef_ for fit in fits], (*responses.shape[:-1], -1)),
                "intercepts": np.reshape([fit.intercept_ for fit in fits], responses.shape[:-1]),
            }
    return results


def fit_table(data: dict[str, Any], methods: list[str]) -> dict[str, dict[str, Array]]:
    """Fit a data set that holds its own "X"."""
    return fit_all(data["X"], data, methods)


def _estimator(method: str, intercept: bool) -> Any:
    if method == "least squares":
        return LinearRegression(fit_intercept=intercept)
    if method == "Huber":
        return HuberRegressor(alpha=0, max_iter=1000, fit_intercept=intercept)
    return RobustRegressor(balance=BALANCE_OF[method], fit_intercept=intercept)
