"""Narrow a box by linear inequalities, one inequality and one unknown at a time."""

import numpy as np

from certest.common.checks import Array
from certest.ranges.duality import EPS, product

_BLOCK_NUMBERS = 2**20


def implied_ends(rows: Array, limits: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """What each of rows u <= limits implies of each unknown, given the others' box.

    Shapes are (r, n), (..., r) and (n,). The lower and upper ends are (..., n, r).
    """
    columns = np.ascontiguousarray(rows.T)
    terms = product(columns, np.where(columns > 0, lower[:, None], upper[:, None]))
    is_open = np.isinf(terms)
    terms = np.where(is_open, 0, terms)
    count = np.count_nonzero(columns, axis=0)
    is_exact = (count == 1) & ((np.abs(columns).sum(axis=0) == 1) | (limits == 0))
    error = product((count + 4) * EPS * ~is_exact, np.abs(terms).sum(axis=0) + np.abs(limits))
    others, is_usable = terms.sum(axis=0) - terms, is_open.sum(axis=0) == is_open
    with np.errstate(over="ignore"):
        ends = ((limits + error)[..., None, :] - others) / np.where(columns == 0, 1, columns)
    return (
        np.where(is_usable & (columns < 0), ends, -np.inf),
        np.where(is_usable & (columns > 0), ends, np.inf),
    )


def row_blocks(rows: int, numbers_each: int) -> list[slice]:
    """Slices of so many rows that keep the arrays of `implied_ends` small."""
    size = max(1, _BLOCK_NUMBERS // numbers_each)
    return [slice(first, first + size) for first in range(0, rows, size)]


def implied_range(rows: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """Bounds (r,) of rows u on a box. They are exact for a row that picks one unknown."""
    exact = (np.count_nonzero(rows, axis=1) == 1) & (np.abs(rows).max(axis=1) == 1)

    def least(rows: Array) -> Array:
        terms = product(rows, np.where(rows > 0, lower, upper))
        error = (len(lower) + 4) * EPS * np.abs(terms).sum(axis=1)
        return np.asarray(terms.sum(axis=1) - np.where(exact, 0, error))

    return least(rows), -least(-rows)


def propagated(rows: Array, limits: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """The box (n,) after passes of `implied_ends`, until one closes no open side."""
    while True:
        before = np.isinf(lower).sum() + np.isinf(upper).sum()
        for block in row_blocks(*rows.shape):
            low, high = implied_ends(rows[block], limits[block], lower, upper)
            lower, upper = np.maximum(lower, low.max(axis=1)), np.minimum(upper, high.min(axis=1))
        if np.isinf(lower).sum() + np.isinf(upper).sum() in (0, before):
            return lower, upper
