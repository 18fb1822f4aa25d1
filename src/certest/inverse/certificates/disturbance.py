"""Bounds of the disturbance h'(omega - A x) along fixed contrasts h, as functions of x.

    margin(x) = fixed + slopes' |x| + sqrt(noise + columns' x^2 + |members x|^2)

The first two terms hold errors of any pattern, and the root holds the random ones. A spread that
is estimated from replicates takes Student's factor, column by column, by Banerjee's inequality.
docs/theory/intervals-proofs.md has the proofs.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import eye_array
from scipy.special import stdtrit

from certest.common.checks import Array
from certest.inverse.models.limits import require_room
from certest.inverse.models.perturbations import ColumnFamily, Family, ListedFamily
from certest.inverse.models.polyhedra import Polyhedron
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.replicates import Replicates, Summaries
from certest.inverse.models.uncertainty import Uncertainty
from certest.ranges.duality import images, product
from certest.ranges.propagation import propagated

SUM_SHARE = 0.1  # of epsilon, for the sum by which normalised readings were divided
REPEATS_SHARE = 0.1  # of epsilon: the chance of finding that sound repeats disagree
_RANKS = {"matrix": 2, "fixed": 1, "slopes": 2, "noise": 1, "columns": 2, "members": 3}


@dataclass(frozen=True, eq=False)
class Disturbance:
    """For k contrasts: h'omega - matrix x exceeds `margin(x)` with a probability of the level.

    An array that differs among the observations of a batch has a further first axis.
    """

    matrix: Array  # (k, n)
    fixed: Array  # (k,)
    slopes: Array  # (k, n), or (1, n) of zeros
    noise: Array  # (k,)
    columns: Array  # (k, n), or (1, n) of zeros
    members: Array  # (k, q, n)

    @staticmethod
    def along(
        problem: InverseProblem,
        H: Array | None,
        level: Array | float,
        sides: int,
        measured: Replicates | None = None,
        variances: Array | None = None,
    ) -> "Disturbance":
        """For rows H (..., k, m), or None for each reading alone.

        H must not depend on `measured`, which is all the replicates by default. `variances`
        (B, m) take the place of the noise's own.
        """
        (m, n), stated = problem.A.shape, problem.uncertainty
        shape = (m,) if H is None else H.shape[:-1]
        rows: Any = eye_array(m, format="csr") if H is None else H.reshape(-1, m)
        levels, sizes = np.broadcast_to(level, shape).reshape(-1, 1), abs(rows)
        factors = problem.tails.factor(levels, sides)
        families: list[tuple[Family, Array]] = [(family, factors) for family in problem.families]
        matrix, (slopes, columns) = problem.mean_matrix, np.zeros((2, 1, n))
        if stated.limits is not None:
            slopes = sizes @ stated.limits
        if stated.measured:
            measured = measured or stated.measured
            student = np.maximum(-stdtrit(measured.counts - 1, levels / sides), 0)
            if isinstance(measured, Summaries):  # whose rows may vary together, as they please
                columns = (student * (sizes @ measured.spread().values)) ** 2
            else:
                families.append((measured.spread(), student))
            matrix = matrix - problem.A + measured.mean
            slopes = slopes + sizes @ measured.steps * measured.rounding(student)
        fixed = (sizes @ problem.noise.limits(m)).reshape(shape)
        noise = factors.reshape(shape) ** 2 * _variances_along(problem, H, variances)
        if problem.families and not problem.noise.independent:
            fixed, noise = fixed + np.sqrt(noise), np.zeros(shape)
        members = [np.empty((len(levels), 0, n))]
        for family, factor in families:
            dense = np.eye(m) if H is None else rows
            if isinstance(family, ColumnFamily):
                columns = columns + factor**2 * family.gram_diagonal(dense[:, None], np)
            else:
                assert isinstance(family, ListedFamily)
                require_room("The matrix's uncertainty", len(dense) * family.count * n)
                members.append((factor * family.images(dense[None], np)[0]).transpose(1, 0, 2))

        def shaped(array: Array) -> Array:
            is_absent = len(array) != len(levels)
            return array if is_absent else array.reshape(*shape, *array.shape[1:])

        listed = shaped(np.concatenate(members, axis=1))
        return Disturbance(
            shaped(rows @ matrix), fixed, shaped(slopes), noise, shaped(columns), listed
        )

    def of(self, observations: Any) -> "Disturbance":
        """For some of a batch's observations."""
        parts = {name: getattr(self, name) for name in _RANKS}
        own = {name: p[observations] for name, p in parts.items() if p.ndim > _RANKS[name]}
        return replace(self, **own) if own else self

    def part(self, chosen: NDArray[np.intp]) -> "Disturbance":
        """For some of the contrasts."""
        parts, count = {name: getattr(self, name) for name in _RANKS}, self.matrix.shape[-2]
        return replace(
            self,
            **{
                name: np.take(part, chosen, -_RANKS[name])
                for name, part in parts.items()
                if part.shape[-_RANKS[name]] == count
            },
        )

    def both_ways(self, repeats: int = 1) -> "Disturbance":
        """For these contrasts so many times, and after them as often their negatives."""
        twice = self.part(np.tile(np.arange(len(self.matrix)), 2 * repeats))
        twice.matrix[len(twice.matrix) // 2 :] *= -1
        return twice

    @cached_property
    def is_constant(self) -> bool:
        """Whether the margins do not depend on x."""
        return not (self.slopes.any() or self.columns.any() or self.members.any())

    def _member_images(self, x: Array, members: Array) -> Array:
        """(..., k, q)."""
        *batch, k, q, n = members.shape
        return images(members.reshape(*batch, k * q, n), x).reshape(*x.shape[:-1], k, q)

    def variance(self, x: Array) -> Array:
        """What stands under the root, (..., k), at points (..., n)."""
        total = self.noise + images(self.columns, x**2)
        if self.members.size:
            total = total + np.sum(self._member_images(x, self.members) ** 2, axis=-1)
        return total

    def hard_margin(self, x: Array) -> Array:
        """The first two terms of `margin`."""
        return self.fixed + images(self.slopes, np.abs(x))

    def margin(self, x: Array) -> Array:
        """(..., k), at points (..., n)."""
        return np.asarray(self.hard_margin(x) + np.sqrt(self.variance(x)))

    @cached_property
    def growth(self) -> tuple[Array, Array]:
        """a (k,) and b (k or 1, n) with margin(x) <= a + b |x| everywhere."""
        squares = self.columns + (np.sum(self.members**2, axis=-2) if self.members.size else 0)
        return self.fixed + np.sqrt(self.noise), self.slopes + np.sqrt(squares)

    def joint_growth(self, reach: Array) -> Array:
        """(B, k): a move within R `reach` (B, n) adds at most R times this to a margin.

        Where many unknowns have independent errors, it is far below `growth`.
        """
        listed = np.linalg.norm(self._member_images(reach, np.abs(self.members)), axis=-1)
        return np.asarray(
            images(self.slopes, reach) + np.hypot(listed, np.sqrt(images(self.columns, reach**2)))
        )

    def largest(self, lower: Array, upper: Array) -> Array:
        """Upper bounds (..., k) of the margins over boxes (..., n), which may be unbounded."""
        extent = np.maximum(-lower, upper)
        is_open = np.isinf(extent)
        cornered = replace(self, members=np.abs(self.members)).margin(np.where(is_open, 0, extent))
        return np.where(images(self.growth[1], 1.0 * is_open) > 0, np.inf, cornered)

    def _chords(self, middle: Array, reach: Array) -> Array:
        """(B, k): `variance` at a box's middle, with each square replaced by its chord."""
        total = self.variance(middle) + images(self.columns, reach**2)
        if self.members.size:
            total += np.sum(self._member_images(reach, np.abs(self.members)) ** 2, axis=-1)
        return total

    def chord_excess(self, lower: Array, upper: Array) -> Array:
        """(B, k): the share by which chords exceed the margins, in the middle of boxes (B, n)."""
        middle, reach = (lower + upper) / 2, (upper - lower) / 2
        linear = self.hard_margin((np.abs(lower) + np.abs(upper)) / 2)
        linear = linear + np.sqrt(self._chords(middle, reach))
        return np.asarray(linear / (self.margin(middle) + 1e-200) - 1)

    def majorant(self, lower: Array, upper: Array, near: Array) -> tuple[Array, Array]:
        """a (B, k) and b (B, k, n) with margin(x) <= a + b x on finite boxes (B, n).

        Each square and each absolute value is replaced by its chord, and the root by its tangent
        at the points `near` (B, k or 1, n).
        """
        middle, reach = (lower + upper) / 2, (upper - lower) / 2
        # The chords are written about the box's middle, where nothing cancels.
        at_middle = self._chords(middle, reach)
        slope = self.columns * (lower + upper)[:, None]
        if self.members.size:
            centres = self._member_images(middle, self.members)
            slope = slope + 2 * np.vecmat(centres, self.members)
        at_near = at_middle + np.einsum("...n,...n", slope, near - middle[:, None])
        # On a loose box, a tangent near 0 would be so steep that it narrowed nothing.
        least = at_middle * (1 + 1e-10) - self.variance(middle)
        root = np.sqrt(np.maximum(at_near, least))
        half = 0.5 / np.where(root > 0, root, np.inf)
        b = slope * half[..., None]
        if self.slopes.any():
            chord = (np.abs(upper) - np.abs(lower)) / np.where(reach > 0, 2 * reach, np.inf)
            b += self.slopes * chord[:, None]
        value = self.hard_margin((np.abs(lower) + np.abs(upper)) / 2) + at_middle * half + root / 2
        roundoff = 1e-15 * (b.shape[-1] + 8) * (value + images(np.abs(b), np.abs(middle)))
        return value - images(b, middle) + roundoff, b


def _variances_along(problem: InverseProblem, H: Array | None, variances: Array | None) -> Array:
    """h'Nh, (..., k)."""
    m = len(problem.A)
    own = problem.noise.variances(m) if variances is None else variances
    if H is None:
        return own
    if variances is not None or problem.noise.is_uncorrelated:
        return images(H**2, own)
    roundoff = 1e-15 * m * (np.abs(H) @ np.sqrt(own)) ** 2  # if h'Nh cancels
    return np.asarray(np.maximum(np.vecdot(H @ problem.noise.scale_matrix(m), H), 0) + roundoff)


def fixes_the_sum(problem: InverseProblem) -> bool:
    """Whether the set's equalities give the scale that normalising took away."""
    E, sums = problem.signals.description.E, problem.mean_matrix.sum(axis=0)
    return bool(
        len(E) and np.abs(sums - sums @ np.linalg.pinv(E) @ E).max() < np.abs(sums).max() / 4
    )


def sum_margin(problem: InverseProblem, level: float, lower: Array, upper: Array) -> float:
    """tau: the sum of A x and its disturbance is within tau of 1, with probability 1 - level.

    x lies in the box. Without `fixes_the_sum`, the exact readings A x are taken to add up to 1.
    """
    total = Disturbance.along(problem, np.ones((1, len(problem.A))), level, 2)
    if not fixes_the_sum(problem) and not problem.uncertainty.measured:
        both_ways = np.vstack([total.matrix, -total.matrix])
        lower, upper = propagated(both_ways, np.array([1, -1]) + 1e-9, lower, upper)
    tau, stated = float(total.largest(lower, upper)[0]), problem.signals.description
    if isinstance(problem.signals, Polyhedron) and problem.signals.is_simplex:
        corners = np.eye(len(lower))  # where a convex function peaks
        tau = float(np.max(total.margin(corners)[:, 0] + np.abs(total.matrix[0] - 1)))
    elif fixes_the_sum(problem):
        weights = np.linalg.lstsq(stated.E.T, total.matrix[0])[0]
        rest = np.abs(total.matrix[0] - weights @ stated.E)
        tau += abs(weights @ stated.e - 1) + float(product(rest, np.maximum(-lower, upper)).sum())
    if np.isinf(tau):
        raise ValueError("Normalised readings through an uncertain matrix need a bounded set.")
    if not tau < 1:
        raise ValueError(
            "Readings are divided by their sum, but the model does not keep that sum near 1. "
            "Scale the columns of A and the noise alike, so that A x adds up to 1."
        )
    return tau + 1e-15 * len(problem.A)


def repeats_disagree(
    problem: InverseProblem,
    redrawn: bool,
    repeats: Array,
    level: float,
    box: tuple[Array, Array],
    tau: float = 0.0,
) -> Array:
    """(batch, m): the readings whose repeats (batch, samples, m) fit no one mean, for x in `box`.

    Under the model there is one with probability at most `level`. `tau` is the `sum_margin`.
    """
    _, samples, m = repeats.shape
    each = level / (2 * samples * m)
    shared = Uncertainty(limits=problem.uncertainty.limits)  # a tolerance may drift
    varying = problem if redrawn else replace(problem, uncertainty=shared)
    margins = Disturbance.along(varying, None, each, 2).largest(*box)
    low, high = problem.noise.means(repeats, each)
    slack = (2 * tau + 1e-9) * np.abs(repeats).max(axis=1)
    return np.asarray(low.max(axis=1) - high.min(axis=1) > 2 * margins + slack)
