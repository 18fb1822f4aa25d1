"""Families of matrices A_a, each kept in its own compact form and used as an operator.

Shapes: G is (L, r, m), X is (L, n, n), and a family has q members of shape (m, n). The methods
that take `xp` work on the arrays of any array API namespace, once the family is moved there.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any, Self

import numpy as np

from certest.common.archive import storable
from certest.common.checks import Array
from certest.inverse.models.semidefinite import DiagonalPlusGram


@dataclass(frozen=True, eq=False)
class Family(ABC):
    """Some of the A_a in A[eta] = A + sum_a eta_a A_a. They are linear in `values`."""

    values: Any

    @property
    @abstractmethod
    def count(self) -> int:
        """q."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """(m, n)."""

    @property
    @abstractmethod
    def rank(self) -> int:
        """An upper bound of the rank of `covariance`, apart from a diagonal matrix."""

    @abstractmethod
    def tall_covariance(self, signals: Array) -> DiagonalPlusGram:
        """`covariance` for X = signals' signals, of rows (L, j, n), without a matrix of side m."""

    def tall_envelope(self, enclosure_root: Array, extent: Array) -> DiagonalPlusGram:
        """`envelope`, likewise."""
        return self.tall_covariance(enclosure_root[None])

    @abstractmethod
    def gram(self, G: Any, xp: Any) -> Any:
        """sum_a (G A_a)' (G A_a), of shape (L, n, n)."""

    @abstractmethod
    def covariance(self, X: Any, xp: Any) -> Any:
        """sum_a A_a X A_a', of shape (L, m, m)."""

    @abstractmethod
    def perturb(self, eta: Array, x: Array) -> Array:
        """sum_a eta_a A_a x, of shape (N, m), for draws eta of shape (N, q)."""

    @abstractmethod
    def sensitivities(self, h: Array, x: Array) -> Array:
        """h' A_a x, of shape (k, q), for rows h of shape (k, m)."""

    def members(self) -> Array:
        """The A_a as a dense array (q, m, n), which only small problems can afford."""
        every = np.eye(self.count)
        return np.stack([self.perturb(every, unit) for unit in np.eye(self.shape[1])], axis=2)

    def pull_gram(self, G: Any, X: Any, xp: Any) -> Any:
        """G covariance(X): half the gradient of <X, gram(G)>."""
        return G @ self.covariance(X, xp)

    def envelope(self, enclosure: Array, extent: Array) -> Array:
        """V (m, m) with covariance(x x') <= V whenever x x' <= enclosure and |x| <= extent."""
        return np.asarray(self.covariance(enclosure[None], np)[0])

    def scaled(self, factor: float) -> Self:
        """The family of the factor A_a."""
        return replace(self, values=self.values * factor)

    def moved(self, xp: Any, dtype: Any) -> "Family":
        """The same A_a, in the namespace `xp` and in the form that is fastest there."""
        return replace(self, values=xp.asarray(self.values, dtype=dtype))


@dataclass(frozen=True, eq=False)
class ListedFamily(Family):
    """A family with so few members that the images G A_a can be listed."""

    @abstractmethod
    def images(self, G: Any, xp: Any) -> Any:
        """G A_a, of shape (L, q, r, n)."""

    @abstractmethod
    def pull(self, D: Any, xp: Any) -> Any:
        """The adjoint of `images`: sum_a D_a A_a', of shape (L, r, m)."""

    @abstractmethod
    def applied(self, signals: Any, xp: Any) -> Any:
        """A_a x for each a and each row x of `signals` (L, j, n), as rows (L, q j, m)."""

    @property
    def rank(self) -> int:
        return self.count * self.shape[1]

    def tall_covariance(self, signals: Array) -> DiagonalPlusGram:
        return DiagonalPlusGram.of_rows(self.applied(signals, np))

    def perturb(self, eta: Array, x: Array) -> Array:
        return np.asarray(eta @ self.applied(x[None, None], np)[0])

    def sensitivities(self, h: Array, x: Array) -> Array:
        return np.asarray(h @ self.perturb(np.eye(self.count), x).T)


@storable
@dataclass(frozen=True, eq=False)
class Dense(ListedFamily):
    """`values` is the array (q, m, n) itself."""

    @property
    def count(self) -> int:
        return int(self.values.shape[0])

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[1], self.values.shape[2]

    def images(self, G: Any, xp: Any) -> Any:
        return G[:, None, ...] @ self.values

    def pull(self, D: Any, xp: Any) -> Any:
        return xp.sum(D @ self.values.mT, axis=1)

    def gram(self, G: Any, xp: Any) -> Any:
        rows = xp.reshape(self.images(G, xp), (G.shape[0], -1, self.shape[1]))
        return rows.mT @ rows

    def pull_gram(self, G: Any, X: Any, xp: Any) -> Any:
        return self.pull(self.images(G, xp) @ X[:, None, ...], xp)

    def covariance(self, X: Any, xp: Any) -> Any:
        # One seminorm at a time: all at once would take L q m n numbers.
        parts = (self.values @ X[index, ...] @ self.values.mT for index in range(X.shape[0]))
        return xp.stack([xp.sum(part, axis=0) for part in parts])

    def applied(self, signals: Any, xp: Any) -> Any:
        rows = signals[:, None, ...] @ self.values.mT
        return xp.reshape(rows, (signals.shape[0], -1, self.shape[0]))


@dataclass(frozen=True, eq=False)
class ColumnFamily(Family):
    """Each A_a has one nonzero column, so `gram` is diagonal however many members there are."""

    @abstractmethod
    def gram_diagonal(self, G: Any, xp: Any) -> Any:
        """The diagonal (L, n) of `gram`."""

    @abstractmethod
    def covariance_of_squares(self, squares: Any, xp: Any) -> Any:
        """`covariance`, from the diagonal (L, n) of X, which is all that it depends on."""

    @abstractmethod
    def pull_squares(self, G: Any, squares: Any) -> Any:
        """`pull_gram`, likewise."""

    def pull_gram(self, G: Any, X: Any, xp: Any) -> Any:
        return self.pull_squares(G, xp.linalg.diagonal(X))

    def gram(self, G: Any, xp: Any) -> Any:
        return _diagonal_matrices(self.gram_diagonal(G, xp), xp)

    def covariance(self, X: Any, xp: Any) -> Any:
        return self.covariance_of_squares(xp.linalg.diagonal(X), xp)

    def envelope(self, enclosure: Array, extent: Array) -> Array:
        return np.asarray(self.covariance_of_squares(extent[None] ** 2, np)[0])


@storable
@dataclass(frozen=True, eq=False)
class Entrywise(ColumnFamily):
    """A_ij = values[i, j] e_i e_j': one member for each entry."""

    @property
    def count(self) -> int:
        return prod(self.shape)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    @cached_property
    def _variances(self) -> Any:
        return self.values**2

    def gram_diagonal(self, G: Any, xp: Any) -> Any:
        return xp.sum(G * G, axis=1) @ self._variances

    def covariance_of_squares(self, squares: Any, xp: Any) -> Any:
        return _diagonal_matrices(squares @ self._variances.T, xp)

    def pull_squares(self, G: Any, squares: Any) -> Any:
        return G * (squares @ self._variances.T)[:, None, :]

    @property
    def rank(self) -> int:
        return 0

    def tall_covariance(self, signals: Array) -> DiagonalPlusGram:
        return DiagonalPlusGram.of_diagonal((signals**2).sum(axis=1) @ self._variances.T)

    def envelope(self, enclosure: Array, extent: Array) -> Array:
        return np.diag(self._largest_variances(enclosure, extent))

    def tall_envelope(self, enclosure_root: Array, extent: Array) -> DiagonalPlusGram:
        variances = self._largest_variances(enclosure_root.T @ enclosure_root, extent)
        return DiagonalPlusGram.of_diagonal(variances[None])

    def _largest_variances(self, enclosure: Array, extent: Array) -> Array:
        # Row i's variance, |Diag(values[i]) x|^2, by the extents or by Gershgorin's theorem.
        by_discs = (self.values * (self.values @ np.abs(enclosure))).max(axis=1)
        return np.asarray(np.minimum(self._variances @ extent**2, by_discs))

    def perturb(self, eta: Array, x: Array) -> Array:
        return np.asarray(np.einsum("kij,ij->ki", eta.reshape(-1, *self.shape), self.values * x))

    def sensitivities(self, h: Array, x: Array) -> Array:
        return np.asarray(h[:, :, None] * (self.values * x)).reshape(len(h), -1)


@storable
@dataclass(frozen=True, eq=False)
class RankOneColumns(ColumnFamily):
    """A_a = values[a] columns[a]', where `values` is (q, m) and `columns` (q, n) has unit rows."""

    columns: Any

    @property
    def count(self) -> int:
        return int(self.values.shape[0])

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[1], self.columns.shape[1]

    def moved(self, xp: Any, dtype: Any) -> Self:
        values, columns = (xp.asarray(part, dtype=dtype) for part in (self.values, self.columns))
        return replace(self, values=values, columns=columns)

    @property
    def rank(self) -> int:
        return self.count

    def tall_covariance(self, signals: Array) -> DiagonalPlusGram:
        lengths = np.linalg.norm(signals, axis=1) @ self.columns.T
        return DiagonalPlusGram.of_rows(lengths[:, :, None] * self.values)

    def tall_envelope(self, enclosure_root: Array, extent: Array) -> DiagonalPlusGram:
        return self.tall_covariance(extent[None, None])

    def gram_diagonal(self, G: Any, xp: Any) -> Any:
        return xp.sum((G @ self.values.T) ** 2, axis=1) @ self.columns

    def covariance_of_squares(self, squares: Any, xp: Any) -> Any:
        return (self.values.T * (squares @ self.columns.T)[:, None, :]) @ self.values

    def pull_squares(self, G: Any, squares: Any) -> Any:
        weights = squares @ self.columns.T
        return ((G @ self.values.T) * weights[:, None, :]) @ self.values

    def perturb(self, eta: Array, x: Array) -> Array:
        return np.asarray((eta * (self.columns @ x)) @ self.values)

    def sensitivities(self, h: Array, x: Array) -> Array:
        return np.asarray((h @ self.values.T) * (self.columns @ x))


def _diagonal_matrices(diagonals: Any, xp: Any) -> Any:
    return diagonals[:, None, :] * xp.eye(diagonals.shape[1], dtype=diagonals.dtype)
