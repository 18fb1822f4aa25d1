"""Batches of convex sets, and what multipliers prove of a linear function on each."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from certest.common.checks import Array
from certest.ranges.duality import Minorant, images, product


def taken(array: NDArray[Any], which: Any) -> NDArray[Any]:
    """Part of a batch, whose first axis has length 1 if all its members share it."""
    return array if len(array) == 1 else array[which]


@dataclass(frozen=True, eq=False)
class Ball:
    """|rows u - centre|_2 <= radius, with a first axis for the batch.

    A subclass is a set that this ball only resembles: a solver sees the ball, a proof the set.
    """

    rows: Array  # (B, q, n)
    centre: Array  # (B, q)
    radius: Array  # (B,)

    def __getitem__(self, which: Any) -> Self:
        return type(self)(*(taken(getattr(self, part.name), which) for part in fields(self)))

    def residuals(self, points: Array) -> Array:
        """rows u - centre, (B, q), at points (B, n)."""
        return images(self.rows, points) - self.centre

    def support(self, y: Array) -> Array:
        """Upper bounds (B, K) of y'(rows u - centre) over the set, for y (B, K, q)."""
        return product(np.sqrt(np.vecdot(y, y)) * (1 + 1e-12), self.radius[:, None])


@dataclass(frozen=True, eq=False)
class PowerBall(Ball):
    """The set |rows u - centre|_p <= 1, for p > 2."""

    p: Array  # (1,)

    def support(self, y: Array) -> Array:
        return np.asarray(np.linalg.norm(y, self.p[0] / (self.p[0] - 1), axis=-1) * (1 + 1e-12))


@dataclass(frozen=True, eq=False)
class DualVariables:
    """For K objectives on each of B sets. The rows that are not `active` have the multiplier 0."""

    active: NDArray[np.intp]  # (B, K, j): numbers of rows, wherever the value is positive
    values: Array  # (B, K, j)
    balls: tuple[Array, ...]  # (B, K, q) each

    def matrix(self, rows: int, is_shared: bool) -> csr_array:
        """(B K, B rows), with a block for each set, or (B K, rows) if all share their rows."""
        batch, count, _ = self.values.shape
        is_used = (self.values > 0) & (self.values < np.inf)
        columns = self.active + (0 if is_shared else rows * np.arange(batch)[:, None, None])
        starts = np.append(0, np.cumsum(np.count_nonzero(is_used, axis=-1)))
        shape = batch * count, rows * (1 if is_shared else batch)
        return csr_array((self.values[is_used], columns[is_used], starts), shape)

    def weighted_sum(self, rows: Array) -> Array:
        """(B, K, n): the multipliers times `rows` (B, r, n)."""
        y = self.matrix(rows.shape[1], len(rows) == 1)
        return np.asarray(y @ rows.reshape(-1, rows.shape[2])).reshape(*self.values.shape[:2], -1)


@dataclass(frozen=True, eq=False)
class Program:
    """B sets: lower <= u <= upper, rows u <= limits, and u in each of `balls`.

    An equality is two rows, and a row with an infinite limit is absent.
    """

    lower: Array  # (B, n), perhaps infinite
    upper: Array
    rows: Array  # (B, r, n)
    limits: Array  # (B, r)
    balls: tuple[Ball, ...] = ()

    def __getitem__(self, which: Any) -> "Program":
        box = taken(self.lower, which), taken(self.upper, which)
        rows, limits = taken(self.rows, which), taken(self.limits, which)
        return Program(*box, rows, limits, tuple(ball[which] for ball in self.balls))

    @cached_property
    def row_sizes(self) -> Array:
        """The rows' absolute values."""
        return np.abs(self.rows)

    def within(self, lower: Array, upper: Array) -> "Program":
        """The same constraints on other boxes."""
        return replace(self, lower=lower, upper=upper)

    def cut(self, rows: Array, limits: Array) -> "Program":
        """With further rows (B, k, n) after its own."""
        return replace(self, rows=joined(self.rows, rows), limits=joined(self.limits, limits))

    def minorant(self, objectives: Array, multipliers: DualVariables) -> Minorant:
        """Affine functions below the objectives (B, K, n) on each set."""
        weighted, limits = multipliers.weighted_sum, self.limits[..., None]
        found = Minorant.of(objectives).added(
            (weighted(self.rows), weighted(self.row_sizes)),
            (weighted(limits)[..., 0], weighted(np.abs(limits))[..., 0]),
            multipliers.values.shape[-1],
        )
        for ball, given in zip(self.balls, multipliers.balls, strict=True):
            y = np.where(np.isfinite(given), given, 0)
            found = found.given_equal(ball.rows, ball.centre, y).lowered(ball.support(y))
        return found

    def least(self, objectives: Array, multipliers: DualVariables) -> Array:
        """Proved lower bounds (B, K) of the objectives. One above them all proves a set empty."""
        return self.minorant(objectives, multipliers).least(self.lower, self.upper)


def joined(*parts: NDArray[Any]) -> NDArray[Any]:
    """Batches side by side, along their second axis."""
    parts = tuple(part for part in parts if part.shape[1]) or parts[:1]
    if len(parts) == 1:
        return parts[0]
    batch = max(map(len, parts))
    return np.concatenate([np.broadcast_to(p, (batch, *p.shape[1:])) for p in parts], axis=1)
