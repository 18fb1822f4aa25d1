"""Factor positive semidefinite matrices, whatever the units of their coordinates."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack

from certest.common.checks import Array
from certest.inverse.models.limits import limited_array

EPS = float(np.finfo(float).eps)
_ASYMMETRY = 1e-8


def rounding(side: int) -> float:
    """The relative error allowed for products and factorisations of matrices of this side."""
    return 4 * (side + 8) * EPS


def symmetric(name: str, value: ArrayLike) -> Array:
    """Return `value` as a square matrix, which must be symmetric up to rounding."""
    matrix = limited_array(name, value, 2, power=2)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be square, but its shape is {matrix.shape}.")
    if np.abs(matrix - matrix.T).max() > _ASYMMETRY * np.abs(matrix).max():
        raise ValueError(f"{name} must be symmetric; use ({name} + {name}.T) / 2 if that is meant.")
    return (matrix + matrix.T) / 2


def root(name: str, value: ArrayLike, wanted: str = "positive semidefinite") -> Array:
    """Return P of shape (rank, n) with P'P = value. The zero matrix gives one zero row."""
    matrix = symmetric(name, value)
    size = len(matrix)
    scale = np.sqrt(np.abs(np.diag(matrix)))
    scale[scale == 0] = scale.max() or 1.0
    balanced = matrix / np.outer(scale, scale)
    factor, pivots, rank, _ = lapack.dpstrf(balanced, tol=4 * size * EPS)
    rows = np.triu(factor)[:rank, np.argsort(pivots)]
    if rank < size and np.abs(rows.T @ rows - balanced).max() > 1e3 * size * EPS:
        raise ValueError(
            f"{name} must be {wanted}, but its least eigenvalue is "
            f"{np.linalg.eigvalsh(matrix)[0]:.3g}. Check its signs, or build it as P.T @ P."
        )
    return np.asarray(rows * scale) if rank else np.zeros((1, size))


def has_full_column_rank(rows: Array) -> bool:
    """Whether rows' rows is positive definite to working precision."""
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    unit = rows / np.where(lengths > 0, lengths, 1)
    return any(len(root("form", part.T @ part)) == rows.shape[1] for part in (rows, unit)) and bool(
        rows.any()
    )


def narrowed(half_widths: Array, rows: Array) -> Array:
    """Tighten bounds (n,) of |z_j|, given |rows z| <= 1, by the rows that see one z_j alone."""
    steepest = np.abs(rows[np.count_nonzero(rows, axis=1) == 1]).max(axis=0, initial=0)
    return np.asarray(1 / np.maximum(steepest, 1 / half_widths))
