"""Matrices over the readings of a tall problem, in memory and time that are linear in them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.models.limits import require_square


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
