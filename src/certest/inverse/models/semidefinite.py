"""Positive semidefinite matrices: their factors, and a compact form for many readings."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack

from certest.common.checks import Array
from certest.inverse.models.limits import limited_array, require_square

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


@dataclass(frozen=True, eq=False)
class DiagonalPlusGram:
    """K = Diag(entries) + rows' rows, for L semidefinite matrices of side m, or one for all."""

    entries: Array  # (L, m)
    rows: Array  # (L, p, m)

    dtype = np.dtype(float)
    __array_ufunc__ = None  # so that NumPy leaves `G @ K` and `weights * K` to this class

    @staticmethod
    def of_diagonal(entries: Array) -> "DiagonalPlusGram":
        """Diag(entries)."""
        return DiagonalPlusGram(entries, np.empty((len(entries), 0, entries.shape[1])))

    @staticmethod
    def of_rows(rows: Array) -> "DiagonalPlusGram":
        """rows' rows."""
        return DiagonalPlusGram(np.zeros((len(rows), rows.shape[2])), rows)

    def __add__(self, other: "DiagonalPlusGram") -> "DiagonalPlusGram":
        entries = self.entries + other.entries
        rows = [np.broadcast_to(K.rows, (len(entries), *K.rows.shape[1:])) for K in (self, other)]
        return DiagonalPlusGram(entries, np.concatenate(rows, axis=1))

    def __rmul__(self, weights: Array | float) -> "DiagonalPlusGram":
        """For a weight of at least 0, or weights (L, 1, 1)."""
        each = np.reshape(weights, (-1, 1))
        return DiagonalPlusGram(each * self.entries, np.sqrt(each)[:, None] * self.rows)

    def __rmatmul__(self, G: Array) -> Array:
        return np.asarray(G * self.entries[:, None] + (G @ self.rows.mT) @ self.rows)

    def __abs__(self) -> "DiagonalPlusGram":
        """An upper bound of the entries' sizes."""
        return DiagonalPlusGram(self.entries, np.abs(self.rows))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        """The first matrix, written out."""
        require_square("This computation", self.entries.shape[1])
        return np.asarray(np.diag(self.entries[0]) + self.rows[0].T @ self.rows[0], dtype=dtype)

    def diagonal(self) -> Array:
        """(m,): that of the first matrix."""
        return np.asarray(self.entries[0] + (self.rows[0] ** 2).sum(axis=0))

    def combined(self, weights: Array) -> "DiagonalPlusGram":
        """sum_l weights[i, l] K_l, for each i."""
        if len(self.entries) == 1:
            return self.__rmul__(weights.sum(axis=1))
        rows = np.sqrt(weights)[:, :, None, None] * self.rows
        return DiagonalPlusGram(weights @ self.entries, rows.reshape(len(rows), -1, rows.shape[3]))

    @cached_property
    def _spectrum(self) -> tuple[Array, Array, Array]:
        """u (L, 1, m), Q (L, m, p) and s (L, 1, p), with K = u^-1 (I + Q Diag(s - 1) Q') u^-1."""
        entries = np.where(self.entries > 0, self.entries, 1e-15 * (self.rows**2).sum(axis=1))
        units = np.where(entries > 0, entries, np.inf)[:, None] ** -0.5
        if not self.rows.size:
            return units, self.rows.mT, np.ones((len(units), 1, 0))
        Q, singular, _ = np.linalg.svd((self.rows * units).mT, full_matrices=False)
        return units, Q, 1 + singular[:, None] ** 2

    def _in_eigenbasis(self, G: Array, power: float) -> Array:
        units, Q, levels = self._spectrum
        rest, along = G * units, np.zeros(1)
        for _ in range(2):  # what rounding leaves of the large part would swamp the result
            part = rest @ Q
            rest, along = rest - part @ Q.mT, along + part
        return np.asarray(rest + (along * levels**power) @ Q.mT)

    def whiten(self, G: Array) -> Array:
        """G W for G (L, r, m), where W W' = K^-1."""
        return self._in_eigenbasis(G, -0.5)

    def solve(self, G: Array) -> Array:
        """G K^-1."""
        return self._in_eigenbasis(G, -1) * self._spectrum[0]

    def inverse_diagonal(self) -> Array:
        """(m,): that of the first matrix's inverse."""
        units, Q, levels = (part[0] for part in self._spectrum)
        return np.asarray(units[0] ** 2 * np.abs(1 - Q**2 @ (1 - 1 / levels[0])))
