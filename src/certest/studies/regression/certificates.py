"""The certified counts and bounds that the studies report."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from certest.common.checks import Array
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
