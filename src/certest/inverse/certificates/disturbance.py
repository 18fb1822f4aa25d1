"""Bounds of the disturbance h'(omega - A x) along fixed contrasts h, as functions of x.

    margin(x) = fixed + slopes' |x| + sqrt(noise + columns' x^2 + |members x|^2)

The first two terms hold errors of any pattern, and the root holds the random ones. A spread that
is estimated from replicates takes Student's factor, column by column, by Banerjee's inequality.
docs/intervals-proofs.md has the proofs.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from certest.common.checks import Array
from certest.inverse.models.limits import require_room
from certest.inverse.models.perturbations import ColumnFamily, Family, ListedFamily
from certest.inverse.models.polyhedra import Polyhedron
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.replicates import Replicates, Summaries
from certest.inverse.models.uncertainty import Uncertainty
from certest.ranges.duality import product
from certest.ranges.propagation import propagated

SUM_SHARE = 0.1  # of epsilon, for the sum by which normalised readings were divided
REPEATS_SHARE = 0.1  # of epsilon: the chance of finding that sound repeats disagree


@dataclass(frozen=True, eq=False)
class Disturbance:
    """For k contrasts: h'omega - matrix x exceeds `margin(x)` with a probability of the level."""

    matrix: Array  # (k, n)
    fixed: Array  # (k,)
    slopes: Array  # (k, n)
    noise: Array  # (k,)
    columns: Array  # (k, n)
    members: Array  # (k, q, n)

    @staticmethod
    def along(
        problem: InverseProblem,
        H: Array,
        level: Array | float,
        sides: int,
        measured: Replicates | None = None,
    ) -> "Disturbance":
        """For rows H (k, m), which must not depend on `measured`: by default, all replicates."""
        (m, n), stated = problem.A.shape, problem.uncertainty
        levels, sizes = np.broadcast_to(level, len(H))[:, None], np.abs(H)
        factors = problem.tails.factor(levels, sides)
        families: list[tuple[Family, Array]] = [(family, factors) for family in problem.families]
        matrix, (slopes, columns) = problem.mean_matrix, np.zeros((2, len(H), n))
        if stated.limits is not None:
            slopes += sizes @ stated.limits
        if stated.measured:
            measured = measured or stated.measured
            student = np.maximum(-stdtrit(measured.counts - 1, levels / sides), 0)
            if isinstance(measured, Summaries):  # whose rows may vary together, as they please
                columns += (student * (sizes @ measured.spread().values)) ** 2
            else:
                families.append((measured.spread(), student))
            matrix = matrix - problem.A + measured.mean
            slopes += sizes @ measured.steps * measured.rounding(student)
        fixed, variances = sizes @ problem.noise.limits(m), problem.noise.variances(m)
        if problem.noise.is_uncorrelated:
            noise = H**2 @ variances
        else:
            doubt = 1e-15 * m * (sizes @ np.sqrt(variances)) ** 2  # if h'Nh cancels
            noise = np.maximum(np.sum(H @ problem.noise.scale_matrix(m) * H, axis=1), 0) + doubt
        noise = factors[:, 0] ** 2 * noise
        if not problem.is_independent:
            fixed, noise = fixed + np.sqrt(noise), np.zeros(len(H))
        members = [np.empty((len(H), 0, n))]
        for family, factor in families:
            if isinstance(family, ColumnFamily):
                columns += factor**2 * family.gram_diagonal(H[:, None], np)
            else:
                assert isinstance(family, ListedFamily)
                require_room("The matrix's uncertainty", len(H) * family.count * n)
                members.append((factor * family.images(H[None], np)[0]).transpose(1, 0, 2))
        listed = np.concatenate(members, axis=1)
        return Disturbance(H @ matrix, fixed, slopes, noise, columns, listed)

    def __getitem__(self, chosen: NDArray[np.bool_ | np.intp]) -> "Disturbance":
        return Disturbance(*(getattr(self, part.name)[chosen] for part in fields(self)))

    def both_ways(self) -> "Disturbance":
        """For these contrasts, and after them their negatives."""
        twice = self[np.tile(np.arange(len(self.matrix)), 2)]
        return replace(twice, matrix=np.vstack([self.matrix, -self.matrix]))

    @cached_property
    def is_constant(self) -> bool:
        """Whether the margins do not depend on x."""
        return not (self.slopes.any() or self.columns.any() or self.members.any())

    def _images(self, x: Array, members: Array) -> Array:
        return np.tensordot(x, members, (-1, -1))

    def variance(self, x: Array) -> Array:
        """What stands under the root, (..., k), at points (..., n)."""
        squares = np.sum(self._images(x, self.members) ** 2, axis=-1)
        return np.asarray(self.noise + x**2 @ self.columns.T + squares)

    def margin(self, x: Array) -> Array:
        """(..., k), at points (..., n)."""
        return np.asarray(self.fixed + np.abs(x) @ self.slopes.T + np.sqrt(self.variance(x)))

    @cached_property
    def growth(self) -> tuple[Array, Array]:
        """a (k,) and b (k, n) with margin(x) <= a + b |x| everywhere."""
        rates = np.sqrt(self.columns + np.sum(self.members**2, axis=1))
        return self.fixed + np.sqrt(self.noise), self.slopes + rates

    def joint_growth(self, scales: Array) -> Array:
        """b (B, k, n): a move within R `scales` (B, n) adds at most R b'scales to a margin."""
        weighted = self.columns * scales[:, None]
        length = np.sqrt(np.sum(weighted * scales[:, None], axis=-1, keepdims=True))
        listed = np.linalg.norm(self.members, axis=1)
        return np.asarray(self.slopes + listed + weighted / np.where(length > 0, length, 1))

    def largest(self, lower: Array, upper: Array) -> Array:
        """Upper bounds (..., k) of the margins over boxes (..., n), which may be unbounded."""
        extent, (base, rates) = np.maximum(-lower, upper), self.growth
        linear = base + product(rates, extent[..., None, :]).sum(axis=-1)
        extent = np.where(np.isinf(extent), 0, extent)
        cornered = replace(self, members=np.abs(self.members)).margin(extent)
        return np.where(np.isinf(linear), np.inf, np.minimum(linear, cornered))

    def majorant(self, lower: Array, upper: Array, near: Array) -> tuple[Array, Array]:
        """a (..., k) and b (..., k, n) with margin(x) <= a + b x on finite boxes (..., n).

        Each square and each absolute value is replaced by its chord, and the root by its tangent
        at the points `near` (..., k, n).
        """
        middle, reach = (lower + upper) / 2, (upper - lower) / 2
        centres, spans = self._images(middle, self.members), self._images(reach, abs(self.members))
        slope = self.columns * (lower + upper)[..., None, :]
        slope += 2 * np.einsum("...kq,kqn->...kn", centres, self.members)
        # The chord is written about the box's middle, where nothing cancels.
        at_middle = self.variance(middle) + reach**2 @ self.columns.T + np.sum(spans**2, axis=-1)
        moves = np.clip(near, lower[..., None, :], upper[..., None, :]) - middle[..., None, :]
        root = np.sqrt(np.maximum(at_middle + np.sum(slope * moves, axis=-1), 1e-10 * at_middle))
        half = 0.5 / np.where(root > 0, root, np.inf)
        chord = (np.abs(upper) - np.abs(lower)) / np.where(reach > 0, 2 * reach, np.inf)
        b = slope * half[..., None] + self.slopes * chord[..., None, :]
        value = self.fixed + (np.abs(lower) + np.abs(upper)) / 2 @ self.slopes.T
        value = value + at_middle * half + root / 2
        moved = b * middle[..., None, :]
        doubt = 1e-15 * (b.shape[-1] + 8) * (value + np.abs(moved).sum(axis=-1))
        return value - moved.sum(axis=-1) + doubt, b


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
    margins = Disturbance.along(varying, np.eye(m), each, 2).largest(*box)
    low, high = problem.noise.means(repeats, each)
    slack = (2 * tau + 1e-9) * np.abs(repeats).max(axis=1)
    return np.asarray(low.max(axis=1) - high.min(axis=1) > 2 * margins + slack)
