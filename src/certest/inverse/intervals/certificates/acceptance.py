"""The tests that are fixed before the data, and the convex sets of signals that pass them.

The true signal fails some test with probability at most epsilon. There are three kinds: each
reading alone, a ball of all residuals, and contrasts that are designed for the quantities.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from scipy.sparse import diags_array

from certest.common.checks import Array
from certest.inverse.certificates.disturbance import SUM_SHARE, Disturbance, sum_margin
from certest.inverse.certificates.held_out import specimens_of
from certest.inverse.intervals.certificates.counts import DevianceBall, quantile_majorant
from certest.inverse.intervals.certificates.programs import Ball, taken
from certest.inverse.models.forms import root, rounding
from certest.inverse.models.noise import Poisson
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.tails import FINITE_VARIANCE

_READINGS_BESIDE_BALL = 0.03  # of the guards' share: there they only give a first box


@dataclass(frozen=True, eq=False)
class Bands:
    """k inequalities on B observations: seen - (matrix + bend) u <= margin(u), where `used`."""

    disturbance: Disturbance
    seen: Array  # (B, k)
    allowance: Array  # (B, k): the part of the margin that is already taken off `seen`
    bend: Array  # (B, k, n), or (1, 1, 1)
    sizes: Array  # (k, n): |H| |A|, which bounds the rounding of `matrix`
    used: NDArray[np.bool_]  # (B, k)

    def __getitem__(self, which: Any) -> "Bands":
        return replace(
            self,
            seen=self.seen[which],
            allowance=self.allowance[which],
            bend=taken(self.bend, which),
            used=self.used[which],
        )

    def part(self, chosen: NDArray[np.bool_]) -> "Bands":
        """Some of the inequalities."""
        bend = self.bend if self.bend.size == 1 else self.bend[:, chosen]
        parts = self.seen[:, chosen], self.allowance[:, chosen], bend, self.sizes[chosen]
        return Bands(self.disturbance[chosen], *parts, self.used[:, chosen])

    def _masked(self, rows: Array, limits: Array, used: NDArray[np.bool_]) -> tuple[Array, Array]:
        if used.all():
            return rows, limits
        return rows * used[..., None], np.where(used, limits, 1)

    def unbounded_form(self) -> tuple[Array, Array, Array]:
        """rows (B, k, n), limits (B, k) and rates (k, n): rows u <= limits + rates |u|."""
        base, rates = self.disturbance.growth
        rows = -(self.disturbance.matrix + self.bend)
        return *self._masked(rows, base - self.seen, self.used), rates

    def _doubt(self, lower: Array, upper: Array) -> Array:
        return np.asarray(
            rounding(sum(self.sizes.shape)) * (np.maximum(-lower, upper) @ self.sizes.T)
        )

    def largest_margins(self, lower: Array, upper: Array) -> Array:
        """(k,): upper bounds of the margins on one finite box."""
        return self.disturbance.largest(lower, upper) + self._doubt(lower, upper)

    def on_box(self, lower: Array, upper: Array, near: Array) -> tuple[Array, Array, Array]:
        """rows (B, k, n) and limits (B, k) that hold on the boxes, and the margins at `near`."""
        stated, is_open = self.disturbance, np.isinf(lower) | np.isinf(upper)
        lower, upper = np.where(is_open, 0, lower), np.where(is_open, 0, upper)
        rows: Array = -(stated.matrix + self.bend)
        used = self.used
        fixed: Array = np.broadcast_to(stated.growth[0], self.seen.shape)
        margins = fixed
        if not stated.is_constant:
            fixed, slopes = stated.majorant(lower, upper, near)
            inside = np.clip(near, lower[:, None], upper[:, None])
            rows, margins = rows - slopes, fixed + np.sum(slopes * inside, axis=-1)
            used = used & (is_open @ stated.growth[1].T == 0)
        doubt = self._doubt(lower, upper)
        rows, limits = self._masked(rows, fixed - self.seen + doubt, used)
        return rows, limits, np.where(used, margins + self.allowance + doubt, 0.5)


@dataclass(frozen=True, eq=False)
class Acceptance:
    """The tests of `problem`, which is that of the repeats' mean.

    `contrasts` (J, m) in each of `groups` (J,) split `contrast_share` of epsilon evenly.
    """

    problem: InverseProblem
    epsilon: float
    contrasts: Array
    contrast_share: float
    groups: NDArray[np.intp]
    samples: int
    each_alone: bool  # whether any reading may have to be left out
    single: InverseProblem  # of one repeat

    @property
    def _spendable(self) -> float:
        return self.epsilon * (1 - SUM_SHARE * self.problem.normalised)

    @property
    def _guards_level(self) -> float:
        return self._spendable * (1 - self.contrast_share)

    @cached_property
    def has_exact_matrix(self) -> bool:
        """Whether nothing but the noise disturbs the readings."""
        problem, stated = self.problem, self.problem.uncertainty
        return not (problem.families or stated.measured or stated.limits is not None)

    @cached_property
    def has_ball(self) -> bool:
        """Whether the residuals have one known law, whatever the signal."""
        problem, m = self.problem, len(self.problem.A)
        if not self.has_exact_matrix or self.each_alone or problem.normalised:
            return False
        if isinstance(problem.noise, Poisson):
            return True
        noise = problem.noise
        is_regular = noise.is_uncorrelated or len(root("noise", noise.scale_matrix(m))) == m
        return bool(is_regular and noise.variances(m).all() and not noise.limits(m).any())

    @cached_property
    def _reading_level(self) -> float:
        """For each reading, and for each of its counting error and its random disturbance."""
        problem = self.problem
        level = self._guards_level * (_READINGS_BESIDE_BALL if self.has_ball else 1)
        return level / len(problem.A) / self._sources

    @cached_property
    def _sources(self) -> int:
        is_random = bool(self.problem.families or self.problem.uncertainty.measured)
        return 1 + (is_random and isinstance(self.problem.noise, Poisson))

    @cached_property
    def _of_readings(self) -> Disturbance:
        unit = np.eye(len(self.problem.A))
        return Disturbance.along(self.problem, unit, self._reading_level, 2).both_ways()

    @cached_property
    def sides(self) -> int:
        """Of each contrast's test. Under Chebyshev's inequality a second side is nearly free."""
        return 2 if self.problem.tails is FINITE_VARIANCE else 1

    @cached_property
    def _contrast_level(self) -> Array:
        together = np.repeat(np.bincount(self.groups)[self.groups], self.sides)
        return np.asarray(self._spendable * self.contrast_share / together / self._sources)

    @cached_property
    def _directions(self) -> Array:
        """The contrasts and, if they are tested on both sides, each one's negative after it."""
        signs = np.array([1, -1][: self.sides])[:, None]
        return np.asarray(self.contrasts[:, None] * signs).reshape(-1, len(self.problem.A))

    @cached_property
    def _of_contrasts(self) -> Disturbance:
        held_out = (
            specimens_of(self.problem).split[1] if self.problem.uncertainty.measured else None
        )
        level = self._contrast_level
        return Disturbance.along(self.problem, self._directions, level, self.sides, held_out)

    @cached_property
    def sum_margin(self) -> float:
        """How far from 1 the sums that the repeats were divided by can have been; else 0."""
        if not self.single.normalised:
            return 0.0
        level = SUM_SHARE * self.epsilon / self.samples
        return sum_margin(self.single, level, *self.single.signals.bounds)

    def readings(self, repeats: Array) -> Bands:
        """Two inequalities for each reading of observations (B, samples, m): from below, first."""
        mean = repeats.mean(axis=1)
        low, high = self.problem.noise.means(mean, self._reading_level)
        both, A = np.concatenate([repeats, -repeats], axis=2), np.abs(self.problem.mean_matrix)
        bands = self._bands(self._of_readings, both, np.abs(both), np.vstack([A, A]))
        lessened = np.hstack([mean - low, high - mean])
        width = np.tile((high - low) / 2, 2)
        return replace(bands, seen=bands.seen - lessened, allowance=bands.allowance + width)

    def along_contrasts(self, repeats: Array) -> Bands:
        """An inequality for each side of each contrast."""
        H, noise = self._directions, self.problem.noise
        sizes = np.abs(repeats) @ np.abs(H).T, np.abs(H) @ np.abs(self.problem.mean_matrix)
        bands = self._bands(self._of_contrasts, repeats @ H.T, *sizes)
        if not isinstance(noise, Poisson):
            return bands
        mean, exposures = repeats.mean(axis=1), noise.exposures
        background, counts = np.broadcast_to(noise.background, mean.shape[1]), noise.counts(mean)
        ends = noise.means(mean, self._reading_level)
        low, high = (np.maximum(end + background, 0) * exposures for end in ends)
        a, b = quantile_majorant(H, self._contrast_level, counts, low, high)
        seen = bands.seen - H @ background - a / exposures
        if self.has_exact_matrix:
            allowance = (a + np.sum(b * counts[:, None], axis=-1)) / exposures
            bands = replace(bands, bend=b @ self.problem.mean_matrix)
            return replace(bands, seen=seen - b @ background, allowance=allowance)
        largest = np.sum(b * high[:, None], axis=-1) / exposures
        return replace(bands, seen=seen - largest, allowance=a / exposures + largest)

    def _bands(self, disturbance: Disturbance, seen: Array, terms: Array, sizes: Array) -> Bands:
        """`seen` (B, samples, k) is H omega; `terms` and `sizes` are |H| |omega| and |H| |A|."""
        allowance = self.sum_margin * np.abs(seen).mean(axis=1)
        allowance += rounding(len(self.problem.A) + self.samples) * terms.mean(axis=1)
        return Bands(
            disturbance,
            seen.mean(axis=1) - allowance,
            allowance,
            np.zeros((1, 1, 1)),
            sizes,
            np.ones(allowance.shape, dtype=bool),
        )

    @cached_property
    def _whitener(self) -> Any:
        noise, m = self.problem.noise, len(self.problem.A)
        if noise.is_uncorrelated:
            return diags_array(noise.variances(m) ** -0.5)
        return solve_triangular(np.linalg.cholesky(noise.scale_matrix(m)), np.eye(m), lower=True)

    def ball(self, mean: Array, near: Array, extent: Array) -> Ball:
        """The ball of residuals, for means (B, m) and signals near (B, n), at most `extent`."""
        problem, (m, n) = self.problem, self.problem.A.shape
        A, level = problem.mean_matrix, self._guards_level * (1 - _READINGS_BESIDE_BALL)
        limit = problem.tails.squared_length(m, level) * (1 + 1e-9)
        if isinstance(noise := problem.noise, Poisson):
            A, background = noise.exposures * A, noise.exposures * noise.background
            means = near @ A.T + background
            return DevianceBall.about(A, background, noise.counts(mean), means, limit)
        W = self._whitener
        sizes = (np.abs(mean) + extent @ np.abs(A).T) @ abs(W).T
        radius = np.sqrt(limit) + rounding(m) * np.linalg.norm(sizes, axis=1)
        return Ball((W @ A)[None], mean @ W.T, radius, np.zeros((1, n)))
