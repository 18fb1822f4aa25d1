"""Weak duality: a lower bound of c'u from any multipliers, whatever solver proposed them.

If G u <= h and y >= 0, then c'u >= (c + G'y)'u - y'h. What is left of the slope is charged to a
box that is already proved, and so is all that rounding may have changed.
"""

from dataclasses import dataclass

import numpy as np

from certest.common.checks import Array

EPS = float(np.finfo(float).eps)


@dataclass(frozen=True, eq=False)
class Minorant:
    """Functions slope'u + constant that lie below the objectives on the feasible set.

    `slope` is (..., K, n) and `constant` (..., K). Each roundoff bounds a rounding error.
    """

    slope: Array
    constant: Array
    slope_roundoff: Array
    constant_roundoff: Array

    @staticmethod
    def of(objectives: Array) -> "Minorant":
        """The objectives (..., K, n) themselves."""
        zeros = np.zeros(objectives.shape[:-1])
        return Minorant(objectives, zeros, np.zeros(objectives.shape), zeros)

    def given(self, rows: Array, limits: Array, multipliers: Array) -> "Minorant":
        """Use rows u <= limits: (..., r, n) and (..., r), with any multipliers (..., K, r)."""
        return self.given_equal(rows, limits, np.maximum(multipliers, 0))

    def given_equal(self, rows: Array, values: Array, multipliers: Array) -> "Minorant":
        """Use rows u = values, whose multipliers have either sign."""
        y = np.where(np.isfinite(multipliers), multipliers, 0)
        sizes, column = np.abs(y), values[..., None]
        constants = (y @ column)[..., 0], (sizes @ np.abs(column))[..., 0]
        return self.added((y @ rows, sizes @ np.abs(rows)), constants, rows.shape[-2])

    def added(
        self, slopes: tuple[Array, Array], constants: tuple[Array, Array], terms: int
    ) -> "Minorant":
        """Add y'(G u - h), given as (y'G, |y|'|G|) and (y'h, |y|'|h|), sums of so many `terms`."""
        error = (terms + 8) * EPS
        slope, constant = self.slope + slopes[0], self.constant - constants[0]
        return Minorant(
            slope,
            constant,
            self.slope_roundoff + error * slopes[1] + EPS * np.abs(slope) * (slopes[1] > 0),
            self.constant_roundoff + error * constants[1] + EPS * np.abs(constant),
        )

    def lowered(self, amount: Array) -> "Minorant":
        """Less `amount` (..., K), as when an equality holds only to within a norm."""
        roundoff = (self.slope.shape[-1] + 8) * EPS * (np.abs(amount) + np.abs(self.constant))
        return Minorant(
            self.slope,
            self.constant - amount,
            self.slope_roundoff,
            self.constant_roundoff + roundoff,
        )

    def slopes(self) -> tuple[Array, Array]:
        """The least and the greatest that each entry of the exact slope can be."""
        return self.slope - self.slope_roundoff, self.slope + self.slope_roundoff

    def least(self, lower: Array, upper: Array) -> Array:
        """Lower bounds (..., K) of the objectives, given a box (..., n) whose ends may be inf."""
        corners = [
            product(slope, end[..., None, :]) for slope in self.slopes() for end in (lower, upper)
        ]
        terms = np.minimum(np.minimum(*corners[:2]), np.minimum(*corners[2:]))
        sizes = np.abs(terms).sum(axis=-1) + np.abs(self.constant)
        error = (terms.shape[-1] + 8) * EPS * sizes + self.constant_roundoff
        with np.errstate(invalid="ignore"):
            bound = terms.sum(axis=-1) + self.constant - error
        return np.where(np.isnan(bound), -np.inf, bound)


def product(factors: Array, ends: Array) -> Array:
    """factors * ends, in which 0 times an infinite end is 0."""
    if np.isfinite(ends).all():
        return factors * ends
    return np.asarray(factors * np.where(factors == 0, 0, ends))


def images(rows: Array, points: Array) -> Array:
    """rows u, (..., r), at points (..., n). The rows are (r, n), (1, r, n) or (..., r, n)."""
    if rows.ndim == 2 or len(rows) == 1:
        return points @ rows.reshape(rows.shape[-2:]).T
    return np.asarray(np.matvec(rows, points))
