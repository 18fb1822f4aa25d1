"""The fits and the certificates of each method that the regression studies compare."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.linear_model import HuberRegressor, LinearRegression

from certest.common.checks import Array
from certest.regression.estimators.regressor import RobustRegressor
from certest.regression.outliers.certify import certify_outliers
from certest.regression.outliers.outlier_certificate import OutlierCertificate

# The methods that have a certificate: least absolute deviations, with each kind of balancing.
BALANCE_OF = {"LAD": None, "LAD, unit rows": "unit", "LAD, isotropic": "isotropic"}


def certify_design(
    X: Array, methods: Iterable[str], noise: float, counts: list[int]
) -> dict[str, dict[str, Any]]:
    """Return each certifiable method's counts, and its error bound at each of `counts`."""
    results = {}
    for method, cert in _certificates(X, methods).items():
        bounds = [cert.error_bound(noise, d) if d <= cert.max_outliers else np.nan for d in counts]
        results[method] = {"counts": _counts(cert), "error_bounds": np.array(bounds)}
    return results


def certify_table(X: Array, methods: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Return each certifiable method's counts, and its bounds of r(d)."""
    return {
        method: {"counts": _counts(cert), "shares": cert.shares}
        for method, cert in _certificates(X, methods).items()
    }


def certify_draws(designs: Array) -> dict[str, Array]:
    """Return "xi" and "max_outliers" for each of `designs`, (draws, N, n), with no intercept."""
    certs = [certify_outliers(X, fit_intercept=False, balance=None) for X in designs]
    return {
        "xi": np.array([cert.xi for cert in certs]),
        "max_outliers": np.array([cert.max_outliers for cert in certs]),
    }


def _certificates(X: Array, methods: Iterable[str]) -> dict[str, OutlierCertificate]:
    certifiable = (method for method in methods if method in BALANCE_OF)
    return {method: certify_outliers(X, balance=BALANCE_OF[method]) for method in certifiable}


def _counts(cert: OutlierCertificate) -> dict[str, float]:
    return {
        "xi": cert.xi,
        "by_theorem_2": cert.paper_count,
        "by_leverages": cert.counts["sum of leverages"],
        "max_outliers": cert.max_outliers,
        "breaks_at": cert.breaks_at,
    }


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
