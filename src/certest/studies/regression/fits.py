"""Fit each method to each response, and compare the fits with the truth or the data."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.linear_model import HuberRegressor, LinearRegression

from certest.common.checks import Array
from certest.regression.estimators.regressor import RobustRegressor
from certest.studies.regression.certificates import BALANCE_OF


def fit_all(
    X: Array, responses: Array, methods: Iterable[str], intercept: bool = True
) -> dict[str, Array]:
    """Return each method's coefficients (..., n + 1), intercept last, for responses (..., N)."""
    estimates = {}
    for method in methods:
        fits = (_estimator(method, intercept).fit(X, y) for y in responses.reshape(-1, len(X)))
        rows = [np.append(fit.coef_, fit.intercept_) for fit in fits]
        estimates[method] = np.reshape(rows, (*responses.shape[:-1], -1))
    return estimates


def distances(estimates: dict[str, Array], truth: Array) -> dict[str, Array]:
    """Return each method's Euclidean errors, (counts, trials)."""
    return {method: np.linalg.norm(each - truth, axis=-1) for method, each in estimates.items()}


def residuals(estimates: dict[str, Array], X: Array, y: Array) -> dict[str, Array]:
    """Return each method's residuals, (N,)."""
    return {method: y - X @ each[:-1] - each[-1] for method, each in estimates.items()}


def _estimator(method: str, intercept: bool) -> Any:
    if method == "least squares":
        return LinearRegression(fit_intercept=intercept)
    if method == "Huber":
        return HuberRegressor(alpha=0, max_iter=1000, fit_intercept=intercept)
    return RobustRegressor(balance=BALANCE_OF[method], fit_intercept=intercept)
