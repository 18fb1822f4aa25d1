"""Batches of convex sets, and what multipliers prove of a linear function on each."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from certest.common.checks import Array
from certest.ranges.duality import Minorant


def taken(array: Array, which: Any) -> Array:
    """Part of a batch, whose first axis has length 1 if all its members share it."""
    return array if len(array) == 1 else array[which]


@dataclass(frozen=True, eq=False)
class Ball:
    """|rows u - centre|_2 <= radius + widening'u, with a first axis for the batch.

    A subclass is a set that this ball only resembles: a solver sees the ball, a proof the set.
    """

    rows: Array  # (B, q, n)
    centre: Array  # (B, q)
    radius: Array  # (B,)
    widening: Array  # (B, n): for solvers alone, and 0 in a proof

    def __getitem__(self, which: Any) -> Self:
        return type(self)(*(taken(getattr(self, part.name), which) for part in fields(self)))

    def support(self, y: Array) -> Array:
        """Upper bounds (B, K) of y'(rows u - centre) over the set, for y (B, K, q)."""
        return np.asarray(self.radius[:, None] * np.linalg.norm(y, axis=-1) * (1 + 1e-12))


@dataclass(frozen=True, eq=False)
class PowerBall(Ball):
    """The set |rows u - centre|_p <= 1, for p > 2."""

    p: Array  # (1,)

    def support(self, y: Array) -> Array:
        return np.asarray(np.linalg.norm(y, self.p[0] / (self.p[0] - 1), axis=-1) * (1 + 1e-12))


@dataclass(frozen=True, eq=False)
class Multipliers:
    """For K objectives on each of B sets: (B, K, ...) for each kind of constraint."""

    rows: Array
    equalities: Array
    balls: tuple[Array, ...]


@dataclass(frozen=True, eq=False)
class Program:
    """B sets: lower <= u <= upper, rows u <= limits, E u = e, and u in each of `balls`."""

    lower: Array  # (B, n), perhaps infinite
    upper: Array
    rows: Array  # (B, r, n)
    limits: Array  # (B, r)
    E: Array
    e: Array
    balls: tuple[Ball, ...]

    def __getitem__(self, which: Any) -> "Program":
        return replace(
            self,
            lower=self.lower[which],
            upper=self.upper[which],
            rows=taken(self.rows, which),
            limits=taken(self.limits, which),
            balls=tuple(ball[which] for ball in self.balls),
        )

    def within(self, lower: Array, upper: Array) -> "Program":
        """The same constraints on other boxes."""
        return replace(self, lower=lower, upper=upper)

    def cut(self, rows: Array, limits: Array) -> "Program":
        """With further rows (B, k, n) after its own."""
        return replace(self, rows=_joined(self.rows, rows), limits=_joined(self.limits, limits))

    def minorant(self, objectives: Array, multipliers: Multipliers) -> Minorant:
        """Affine functions below the objectives (B, K, n) on each set."""
        found = Minorant.of(objectives).given(self.rows, self.limits, multipliers.rows)
        found = found.given_equal(self.E, self.e, multipliers.equalities)
        for ball, given in zip(self.balls, multipliers.balls, strict=True):
            y = np.where(np.isfinite(given), given, 0)
            found = found.given_equal(ball.rows, ball.centre, y).lowered(ball.support(y))
        return found

    def least(self, objectives: Array, multipliers: Multipliers) -> Array:
        """Proved lower bounds (B, K) of the objectives. One above them all proves a set empty."""
        return self.minorant(objectives, multipliers).least(self.lower, self.upper)


def _joined(first: Array, second: Array) -> Array:
    batch = max(len(first), len(second))
    parts = [np.broadcast_to(part, (batch, *part.shape[1:])) for part in (first, second)]
    return np.concatenate(parts, axis=1)
