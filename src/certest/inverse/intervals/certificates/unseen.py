"""Directions that a matrix does not see, whatever the units of its rows and columns."""

import numpy as np
from scipy.linalg import qr, solve_triangular

from certest.common.checks import Array
from certest.inverse.models.semidefinite import rounding

_BALANCING_STEPS = 4  # enough to undo units; many more can diverge on a sparse pattern


def unseen_lines(matrix: Array) -> Array:
    """Rows z (k, n) with |matrix z| <= c eps |matrix| |z| in each row, for a c of the order of n.

    So a change in the last digits of each entry makes z an exact null vector. A test of the rank
    alone would lose a direction that only a row of small entries sees.
    """
    n, units = matrix.shape[1], balancing_factors(matrix)[1]
    balanced = matrix * units
    balanced /= np.maximum(np.abs(balanced).max(axis=1, keepdims=True), 1e-300)
    triangle, order = qr(balanced, mode="r", pivoting=True)
    diagonal = np.abs(np.diag(triangle))
    rank = np.count_nonzero(diagonal > rounding(n) * diagonal.max())
    others = solve_triangular(triangle[:rank, :rank], -triangle[:rank, rank:])
    lines = np.zeros((n - rank, n))
    lines[:, order] = np.hstack([np.where(np.abs(others) > 1e-12, others, 0).T, np.eye(n - rank)])
    is_unseen = np.abs(lines @ balanced.T) <= rounding(n) * np.abs(lines) @ np.abs(balanced).T
    return np.asarray(lines[is_unseen.all(axis=1)] * units)


def balancing_factors(matrix: Array) -> tuple[Array, Array]:
    """Powers of 2 for the rows (m,) and the columns (n,), after which each sums to about as much.

    They are Sinkhorn's, for the entries' sizes.
    """
    sizes, columns = np.abs(matrix), np.ones(matrix.shape[1])
    for _ in range(_BALANCING_STEPS):
        rows = 1 / np.where((sums := sizes @ columns) > 0, sums, np.inf)
        columns = len(rows) / len(columns) / np.where((sums := rows @ sizes) > 0, sums, 1)
    rows = np.where(rows > 0, rows, rows[rows > 0].min(initial=1))
    return 2 ** np.rint(np.log2(rows)), 2 ** np.rint(np.log2(columns))
