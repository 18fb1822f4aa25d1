"""Bako's Figure 1: the error for each unit of dense noise, against the number of outliers."""

from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.regression.outliers.certify import certify_outliers

PAPER_XI = {"static": 0.0083, "switched": 0.0127, "linear": 0.0188, "nonlinear": 0.0107}
# Noisy rows beyond the fewest needed: with a bare majority the fit may stop short of the rival.
MARGINS = (0, 1, 2, 4, 8)


def closest_to_paper(system: str, designs: Array, draws: dict[str, Array]) -> Array:
    """Return the draw whose xi is nearest to the paper's, so that the panels can be compared."""
    design: Array = designs[np.argmin(np.abs(draws["xi"] - PAPER_XI[system]))]
    return design


def bound_gains(X: Array) -> dict[str, Any]:
    """Return three bounds of |error|_2 / sum |dense noise| for 0, 1, ... outliers.

    The paper's two are (24) with Remark 4: with T(xi), and with Remark 5's pi^c, which is not valid
    in general.
    """
    cert = certify_outliers(X, fit_intercept=False, balance=None)
    counts = np.arange(cert.max_outliers + 1)
    least_singular_value = np.linalg.norm(X, -2)

    def printed(limit: float) -> Array:
        gains = np.full(len(counts), np.nan)
        gains[counts < limit] = 2 / (least_singular_value * (1 - counts[counts < limit] / limit))
        return gains

    curves = {
        "paper_threshold": printed(cert.threshold),
        "paper_remark_5": printed(cert.max_outliers),
        "certified": np.array([cert.error_bound(1, d) / (len(X) - d) for d in counts.tolist()]),
    }
    return {"xi": cert.xi, "rows": len(X), "curves": curves}


def attack(X: Array, bounds: dict[str, Any]) -> dict[str, Array]:
    """Return responses "y" to the truth 0 that nearly attain the gain; (counts, margins, N).

    X has two columns. The outliers and a few noisy rows follow a rival model, and together carry
    just over half of its loss. "noise" is the sum of the dense errors.
    """
    fitted = X @ [[0, 1], [-1, 0]] @ X.T  # the rivals are the unit normals of the unit rows
    descending = -np.sort(-np.abs(fitted))
    responses = np.zeros((len(bounds["curves"]["certified"]), len(MARGINS), len(X)))
    noise = np.zeros(responses.shape[:2])
    for count, attacks in enumerate(responses):
        missing = descending.sum(axis=1) / 2 - descending[:, :count].sum(axis=1)
        rival = fitted[missing.argmin()]
        order = np.argsort(-np.abs(rival))
        outliers, lightest = order[:count], order[count:][::-1]
        needed = np.searchsorted(np.cumsum(np.abs(rival[lightest])), missing.min()) + 1
        for y, margin in zip(attacks, MARGINS, strict=True):
            y[lightest[: needed + margin]] = rival[lightest[: needed + margin]]
        noise[count] = np.abs(attacks).sum(axis=1)
        attacks[:, outliers] = 1000 * rival[outliers]
    return {"y": responses, "noise": noise}


def attained_gains(estimates: Array, noise: Array) -> Array:
    """Return, for each count, the largest |error|_2 / sum |dense noise| among its attacks."""
    gains: Array = (np.linalg.norm(estimates, axis=-1) / noise).max(axis=1)
    return gains
