"""Take the coefficients from fits, and compare them with the truth or the data."""

from typing import Any

import numpy as np

from certest.common.checks import Array


def coefficients(fits: dict[str, dict[str, Array]]) -> dict[str, Array]:
    """Return each method's coefficients, (..., n + 1), with the intercept last."""
    return {
        method: np.concatenate([fit["slopes"], np.expand_dims(fit["intercepts"], -1)], axis=-1)
        for method, fit in fits.items()
    }


def distances(estimates: dict[str, Array], data: dict[str, Any]) -> dict[str, Array]:
    """Return each method's Euclidean errors, (counts, trials)."""
    return {
        method: np.linalg.norm(estimate - data["truth"], axis=-1)
        for method, estimate in estimates.items()
    }


def residuals(estimates: dict[str, Array], data: dict[str, Any]) -> dict[str, Array]:
    """Return each method's residuals, (N,)."""
    return {
        method: data["y"] - data["X"] @ estimate[:-1] - estimate[-1]
        for method, estimate in estimates.items()
    }
