"""Narrow a box by linear inequalities, one inequality and one unknown at a time."""

import numpy as np

from certest.common.checks import Array
from certest.ranges.duality import EPS, product


def implied_ends(rows: Array, limits: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """What each of rows u <= limits implies of each unknown, given the others' box.

    Shapes are (..., r, n), (..., r) and (..., n). The lower and upper ends are (..., r, n).
    """
    terms = product(rows, np.where(rows > 0, lower[..., None, :], upper[..., None, :]))
    is_open = np.isinf(terms)
    terms = np.where(is_open, 0, terms)
    others = terms.sum(axis=-1, keepdims=True) - terms
    spent = np.abs(terms).sum(axis=-1, keepdims=True)
    count = np.count_nonzero(rows, axis=-1)[..., None]
    exact = (count == 1) & ((np.abs(rows) == 1) | (limits[..., None] == 0))
    error = np.where(exact, 0, (count + 4) * EPS * (spent + np.abs(limits)[..., None]))
    usable = is_open.sum(axis=-1, keepdims=True) == is_open
    with np.errstate(over="ignore"):
        ends = (limits[..., None] - others + error) / np.where(rows == 0, 1, rows)
    return np.where(usable & (rows < 0), ends, -np.inf), np.where(usable & (rows > 0), ends, np.inf)


def implied_range(rows: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """Bounds (r,) of rows u on a box. They are exact for a row that picks one unknown."""
    exact = (np.count_nonzero(rows, axis=1) == 1) & (np.abs(rows).max(axis=1) == 1)

    def least(rows: Array) -> Array:
        terms = product(rows, np.where(rows > 0, lower, upper))
        error = (len(lower) + 4) * EPS * np.abs(terms).sum(axis=1)
        return np.asarray(terms.sum(axis=1) - np.where(exact, 0, error))

    return least(rows), -least(-rows)


def propagated(rows: Array, limits: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """The box (..., n) after passes of `implied_ends`, until one closes no open side."""
    while True:
        before = np.isinf(lower).sum() + np.isinf(upper).sum()
        low, high = implied_ends(rows, limits, lower, upper)
        lower = np.maximum(lower, low.max(axis=-2, initial=-np.inf))
        upper = np.minimum(upper, high.min(axis=-2, initial=np.inf))
        if np.isinf(lower).sum() + np.isinf(upper).sum() in (0, before):
            return lower, upper
