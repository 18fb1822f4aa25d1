"""What every signal set offers: its constraints, a bounding box, and intersection."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import block_diag

from certest.common.archive import storable
from certest.common.checks import Array, nonnegative
from certest.inverse.models.limits import as_points
from certest.ranges.propagation import propagated


@storable
@dataclass(frozen=True, eq=False)
class NormBall:
    """|P x - offset|_p <= 1, for a finite p that is 1 or at least 2."""

    P: Array
    offset: Array
    p: float

    def gauge(self, x: Array) -> Array:
        """The left side, for points (..., n)."""
        sizes = np.abs(x @ self.P.T - self.offset)
        largest = np.maximum(sizes.max(axis=-1, keepdims=True), np.finfo(float).tiny)
        return np.asarray(largest[..., 0] * np.linalg.norm(sizes / largest, self.p, axis=-1))


@storable
@dataclass(frozen=True, eq=False)
class Constraints:
    """G x <= h, E x = e, and x in each of `balls`."""

    G: Array
    h: Array
    E: Array
    e: Array
    balls: tuple[NormBall, ...] = ()

    @staticmethod
    def none(n: int) -> "Constraints":
        """All of n-dimensional space."""
        return Constraints(np.empty((0, n)), np.empty(0), np.empty((0, n)), np.empty(0))

    def __and__(self, other: "Constraints") -> "Constraints":
        pairs = zip(self._arrays, other._arrays, strict=True)
        G, h, E, e = (np.concatenate(pair) for pair in pairs)
        return Constraints(G, h, E, e, self.balls + other.balls)

    @property
    def _arrays(self) -> tuple[Array, Array, Array, Array]:
        return self.G, self.h, self.E, self.e

    def embedded(self, before: int, after: int) -> "Constraints":
        """The same, with so many further unknowns on either side."""

        def wide(rows: Array) -> Array:
            return np.asarray(block_diag(np.empty((0, before)), rows, np.empty((0, after))))

        balls = tuple(replace(ball, P=wide(ball.P)) for ball in self.balls)
        return Constraints(wide(self.G), self.h, wide(self.E), self.e, balls)

    def implied_rows(self) -> tuple[Array, Array]:
        """Inequalities that follow: G's, E's both ways, and each ball's one row at a time."""
        rows = [self.G, self.E, -self.E, *(s * ball.P for ball in self.balls for s in (1, -1))]
        limits = [self.h, self.e, -self.e, *(1 + s * b.offset for b in self.balls for s in (1, -1))]
        return np.concatenate(rows), np.concatenate(limits)


class SignalSet(ABC):
    """A closed convex set that is known to contain the signal.

    ``first & second`` intersects any two sets. Intervals take every set. A radius needs a simplex,
    or a bounded intersection of ellitopes that share one centre.

    Examples
    --------
    >>> import certest as ce
    >>> spectra = ce.Polyhedron.nonnegative(3) & ce.Polyhedron.decreasing(3)
    >>> spectra.contains([[5, 2, 0], [5, 6, 0]])
    array([ True, False])
    """

    @property
    @abstractmethod
    def dimension(self) -> int:
        """n."""

    @property
    @abstractmethod
    def description(self) -> Constraints:
        """The constraints that define the set."""

    def enclosure(self) -> "SignalSet | None":
        """An ellitope that fits the set closely enough to design a radius on, if there is one."""
        return None

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        """A box (n,), (n,) that contains the set. Its ends may be infinite."""
        open_side = np.full(self.dimension, np.inf)
        return propagated(*self.description.implied_rows(), -open_side, open_side)

    def contains(self, x: ArrayLike, tol: float = 1e-9) -> NDArray[np.bool_]:
        """Test whether points lie in the set.

        Parameters
        ----------
        x : array_like (..., n)
            The points.
        tol : float, default 1e-9
            The relative amount by which a constraint may be exceeded.

        Returns
        -------
        ndarray of bool (...)
            True for each point within the set.
        """
        points, stated = as_points(x, (self.dimension,)), self.description
        tol = nonnegative("tol", tol)
        rows, limits = replace(stated, balls=()).implied_rows()
        sizes = np.abs(points).max(axis=-1, keepdims=True) * np.abs(rows).sum(axis=1)
        inside = (points @ rows.T - limits <= tol * (sizes + np.abs(limits))).all(axis=-1)
        for ball in stated.balls:
            inside &= ball.gauge(points) <= 1 + tol
        return np.asarray(inside)

    def __and__(self, other: "SignalSet") -> "SignalSet":
        if not isinstance(other, SignalSet):
            return NotImplemented
        if self.dimension != other.dimension:
            raise ValueError(
                f"Intersected sets must have one dimension, not {self.dimension} and "
                f"{other.dimension}."
            )
        return Intersection((self, other))


@storable
@dataclass(frozen=True, eq=False, repr=False)
class Intersection(SignalSet):
    """The signals that lie in all of `parts`."""

    parts: tuple[SignalSet, ...]

    @property
    def dimension(self) -> int:
        return self.parts[0].dimension

    @cached_property
    def description(self) -> Constraints:
        stated = Constraints.none(self.dimension)
        for part in self.parts:
            stated &= part.description
        return stated

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        lower, upper = zip(*(part.bounds for part in self.parts), strict=True)
        return propagated(*self.description.implied_rows(), np.max(lower, 0), np.min(upper, 0))

    def __repr__(self) -> str:
        return " & ".join(map(repr, self.parts))
