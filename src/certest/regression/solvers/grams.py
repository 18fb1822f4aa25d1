"""Form and solve the weighted normal equations, for a batch of weights."""

import numpy as np
from scipy.linalg.lapack import dgesv

from certest.common.checks import Array
from certest.regression.models.matrices import BLOCK_ENTRIES, EPS, row_blocks


def weighted_grams(rows: Array, weights: Array) -> Array:
    """Return Z' Diag(w) Z, (K, n, n), for Z = `rows`, (M, n), and each column w of `weights`."""
    side, batch = rows.shape[1], weights.shape[1]
    if batch == 1 and rows.size <= BLOCK_ENTRIES:
        only: Array = np.dot((rows * weights).T, rows)
        return only[None]
    grams = np.zeros((batch, side, side))
    for part in row_blocks(len(rows), side):
        block = rows[part]
        if batch > side and len(block) * side**2 <= 16 * BLOCK_ENTRIES:
            pairs = (block[:, :, None] * block[:, None]).reshape(len(block), -1)
            grams += (weights[part].T @ pairs).reshape(grams.shape)
        else:
            for gram, column in zip(grams, weights[part].T, strict=True):
                gram += (block.T * column) @ block
    return grams


def add_ridge(grams: Array, fraction: float = 4 * EPS) -> Array:
    """Add `fraction` of the trace to each diagonal, in place, so that flat directions stay put."""
    diagonal = np.einsum("kjj->kj", grams)
    diagonal += fraction * diagonal.sum(axis=1, keepdims=True) + 1e-100
    return grams


def solve_columns(grams: Array, right: Array) -> Array:
    """Solve each column of `right`, (n, K), with its own one of `grams`, or with the only one."""
    solved: Array
    if len(grams) == 1:
        solved = dgesv(grams[0], right)[2]  # NumPy's wrapper costs more than a small solve
        return solved
    solved = np.linalg.solve(grams, right.T[..., None])[..., 0].T
    return solved
