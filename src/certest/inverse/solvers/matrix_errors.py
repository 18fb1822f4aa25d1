"""The A_a as the engine meets them: Z' A_a W, between its basis Z (m, k) and signals W u."""

from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.models.perturbations import Dense, ListedFamily
from certest.inverse.models.sparse import compacted
from certest.inverse.solvers.arrays import Map, add, double, identity, lazy, reshaped
from certest.inverse.solvers.bases import Basis

_MOST_FOLDED = 40_000, 2**22  # numbers in the Z' A_a W: if the A_a have a structure, and if not


class MatrixErrors:
    """For W of shape (n, d). Signals are rows (L, j, d), and contrasts V (L, r, k)."""

    def __init__(self, basis: Basis, W: Array) -> None:
        problem = self._problem = basis.problem
        self._basis, self.xp, self.signal, self._dimension = (
            basis,
            basis.xp,
            Map(W, basis.xp),
            W.shape[1],
        )
        self.listed_count = sum(family.count for family in problem.listed_families)
        self.is_listed = len(problem.listed_families) == len(problem.families)
        self._families: dict[Any, list[Any]] = {}

    def fastest(self) -> "MatrixErrors":
        """This, or the products written out if that saves time."""
        if not (self.is_listed and self.listed_count) or self._basis.tall:
            return self
        size = self.listed_count * self._basis.width * self._dimension
        is_dense = size <= _MOST_FOLDED[1] and all(
            isinstance(each, Dense) for each in self.families(identity(1, self.xp))
        )
        return _Folded(self) if is_dense or size <= _MOST_FOLDED[0] else self

    def families(self, like: Any) -> list[Any]:
        """The problem's families, in the precision of the array `like`."""
        if like.dtype not in self._families:
            self._families[like.dtype] = [
                compacted(each, like.dtype) if self.xp is np else each.moved(self.xp, like.dtype)
                for each in self._problem.families
            ]
        return self._families[like.dtype]

    def _listed(self, like: Any) -> list[ListedFamily]:
        return [family for family in self.families(like) if isinstance(family, ListedFamily)]

    def _joined(self, parts: list[Any]) -> Any:
        return parts[0] if len(parts) == 1 else self.xp.concat(parts, axis=1)

    @lazy
    def stack(self) -> Any:
        """(Z' A_a W)' for the listed A_a, of shape (q, d, k)."""
        rows = self._seen(self._disturbances(identity(self._dimension, self.xp)))
        return reshaped(rows, self.listed_count, self._dimension, -1)

    def prepared(self, V: Any) -> Any:
        """V as `gram` and `slope` take it."""
        return self._basis.contrast(V)

    def rows(self, V: Any) -> Any:
        """The rows (L, q r, d) of V Z' A_a W for the listed A_a, in some order."""
        G = self.prepared(V)
        images = self._joined([family.images(G, self.xp) for family in self._listed(V)])
        return self.signal(reshaped(images, V.shape[0], -1, images.shape[3]))

    def pull_rows(self, D: Any) -> Any:
        """The adjoint of `rows`."""
        D, parts, first = self.signal.adjoint(D), [], 0
        D = reshaped(D, D.shape[0], self.listed_count, -1, D.shape[2])
        for family in self._listed(D):
            parts.append(family.pull(D[:, first : first + family.count, ...], self.xp))
            first += family.count
        return self._basis.pull(add(parts))

    def gram(self, G: Any) -> Any:
        """sum_a (G A_a W)'(G A_a W), of shape (L, d, d)."""
        return self.signal.congruent(add([family.gram(G, self.xp) for family in self.families(G)]))

    def _are_few(self, signals: Any) -> bool:
        """Whether listing each A_a x beats forming their covariance."""
        return self.is_listed and self.listed_count * signals.shape[1] <= len(self._problem.A)

    def _disturbances(self, signals: Any) -> Any:
        """A_a W u for the listed A_a and each row u, as rows like those of `prepared`."""
        x = self.signal.adjoint(signals)
        return self._joined([family.applied(x, self.xp) for family in self._listed(x)])

    def _seen(self, rows: Any) -> Any:
        """The adjoint of `prepared`."""
        return self._basis.pull(rows)

    def slope(self, G: Any, signals: Any) -> Any:
        """Half the gradient in V of <signals' signals, gram(G)>."""
        if not self._are_few(signals):
            return self._slope_of_many(G, signals)
        rows = self._disturbances(signals)
        if rows.shape[1] < G.shape[1]:
            return (G @ rows.mT) @ self._seen(rows)
        return self._seen((G @ rows.mT) @ rows)

    def _slope_of_many(self, G: Any, signals: Any) -> Any:
        x = self.signal.adjoint(signals)
        X = x.mT @ x
        return self._seen(add([family.pull_gram(G, X, self.xp) for family in self.families(G)]))

    def covariance(self, X: Any) -> Any:
        """sum_a Z' A_a W X W' A_a' Z, of shape (L, k, k)."""
        return self._covariance(self.signal.congruent(X, True))

    def _covariance(self, X: Any) -> Any:
        return self._basis.congruent(add([f.covariance(X, self.xp) for f in self.families(X)]))

    def covariance_of_rows(self, signals: Any) -> Any:
        """`covariance` for X = signals' signals, which is cheaper when they are few."""
        if self._are_few(signals) and not self._basis.tall:
            return self._basis.gram(self._seen(self._disturbances(signals)))
        return self._covariance_of_many(signals)

    def _covariance_of_many(self, signals: Any) -> Any:
        x = self.signal.adjoint(signals)
        if self._basis.tall:
            return self._basis.congruent(add([f.tall_covariance(x) for f in self.families(x)]))
        return self._covariance(x.mT @ x)


class _Folded(MatrixErrors):
    """The Z' A_a W side by side, so that each step takes a few large products."""

    def __init__(self, plain: MatrixErrors) -> None:
        vars(self).update(vars(plain))
        xp, stack = self.xp, plain.stack
        by_signal, by_contrast = (xp.permute_dims(stack, axes) for axes in ((1, 0, 2), (2, 0, 1)))
        self._deep = reshaped(by_signal, self._dimension, -1)
        self._times_deep = Map(self._deep, xp)
        self._times_wide = Map(reshaped(by_contrast, stack.shape[2], -1), xp)

    def prepared(self, V: Any) -> Any:
        return V

    def _seen(self, rows: Any) -> Any:
        return rows

    def rows(self, V: Any) -> Any:
        return reshaped(self._times_wide(V), V.shape[0], -1, self._dimension)

    def pull_rows(self, D: Any) -> Any:
        width = self.listed_count * self._dimension
        return self._times_wide.adjoint(reshaped(D, D.shape[0], -1, width))

    def gram(self, G: Any) -> Any:
        return (rows := self.rows(G)).mT @ rows

    def _disturbances(self, signals: Any) -> Any:
        return reshaped(self._times_deep(signals), signals.shape[0], -1, self._basis.width)

    def _are_few(self, signals: Any) -> bool:
        return bool(3 * signals.shape[1] <= self._dimension)

    def _slope_of_many(self, G: Any, signals: Any) -> Any:
        return self.pull_rows(self.rows(G) @ (signals.mT @ signals))

    def covariance(self, X: Any) -> Any:
        return self._disturbances(double(X, self.xp)).mT @ reshaped(
            self._deep, -1, self._basis.width
        )

    def _covariance_of_many(self, signals: Any) -> Any:
        return self._basis.gram(self._disturbances(signals))
