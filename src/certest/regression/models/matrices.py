"""Operations on tall matrices, and on their weighted Gram matrices."""

from collections.abc import Callable
from itertools import chain
from typing import TypeVar

import numpy as np
from scipy.linalg.lapack import dgesv

from certest.common.checks import Array
from certest.common.threads import in_parallel

Result = TypeVar("Result")

EPS = float(np.finfo(float).eps)
BLOCK_ENTRIES = 2**16  # stays in the processor's cache
BLOCKS_PER_TASK = 20  # about a millisecond, which repays starting a thread
PROBE_ROWS = 2000
MEDIAN_SIZE = 0.6744897501960817  # of a standard normal variable
GOLDEN_RATIO = 1.618033988749895


def blocks(total: int, size: int) -> list[slice]:
    """Cut range(total) into slices of `size`, or of 1 if `size` is smaller."""
    size = max(1, size)
    return [slice(start, start + size) for start in range(0, total, size)]


def row_blocks(rows: int, width: int) -> list[slice]:
    """Cut `rows` rows of `width` entries into blocks that stay in the cache."""
    return blocks(rows, max(1024, BLOCK_ENTRIES // max(width, 1)))


def map_blocks(work: Callable[[slice], Result], rows: int, width: int) -> list[Result]:
    """Apply `work` to each of the `row_blocks`, on all cores if they are many."""
    parts = row_blocks(rows, width)
    if len(parts) <= BLOCKS_PER_TASK:
        return list(map(work, parts))
    tasks = blocks(len(parts), BLOCKS_PER_TASK)
    return list(chain.from_iterable(in_parallel(lambda task: list(map(work, parts[task])), tasks)))


def take_rows(matrix: Array, rows: np.ndarray) -> Array:
    """Copy some `rows`, given by position, into a matrix that is stored by columns."""
    return np.take(matrix.T, rows, axis=1).T


def row_lengths(rows: Array) -> Array:
    """Return each row's Euclidean length, kept away from 0 so that it can divide."""
    lengths: Array = np.sqrt(np.maximum(np.einsum("kj,kj->k", rows, rows), 1e-280))
    return lengths


def product_lengths(rows: Array, matrix: Array) -> Array:
    """Return the length, above 0, of each row of `rows` @ `matrix`, without storing the product."""
    squares = np.empty(len(rows))

    def fill(part: slice) -> None:
        block = matrix.T @ rows[part].T
        np.einsum("jk,jk->k", block, block, out=squares[part])

    map_blocks(fill, *rows.shape)
    squares += 1e-200
    return np.sqrt(squares, out=squares)


def qr_triangle(rows: Array) -> Array:
    """Return R of the QR factorisation, block by block so as to stay in the cache."""
    parts = blocks(len(rows), max(4096, 8 * rows.shape[1]))
    stacked = np.vstack([np.linalg.qr(rows[part], mode="r") for part in parts])
    return stacked if len(parts) == 1 else np.asarray(np.linalg.qr(stacked, mode="r"))


def probe(rows: int) -> slice | np.ndarray:
    """Pick at most PROBE_ROWS of `rows` rows, in no rhythm that the data could share."""
    if rows <= PROBE_ROWS:
        return slice(None)
    return (np.arange(PROBE_ROWS) * GOLDEN_RATIO % 1 * rows).astype(int)


def low_median(values: Array) -> Array:
    """Return each column's lower median, which is one of its entries."""
    place = (len(values) - 1) // 2
    middle: Array = np.partition(values, place, axis=0)[place]
    return middle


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
