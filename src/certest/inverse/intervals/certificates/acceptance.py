"""The tests that are fixed before the data, and the share of epsilon that each of them spends.

The true signal fails some test with probability at most epsilon. There are three kinds: each
reading alone, a ball of all residuals, and contrasts that are designed for the quantities.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from certest.common.checks import Array
from certest.inverse.certificates.disturbance import SUM_SHARE, Disturbance, sum_margin
from certest.inverse.certificates.held_out import specimens_of
from certest.inverse.intervals.cells import Cells
from certest.inverse.intervals.certificates.bands import Bands
from certest.inverse.intervals.certificates.confidence_set import Tests
from certest.inverse.intervals.certificates.counts import DevianceTest, quantile_majorant
from certest.inverse.intervals.certificates.residuals import Compression, ResidualTest
from certest.inverse.models.noise import Bounded, Poisson
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.semidefinite import root, rounding
from certest.inverse.models.tails import FINITE_VARIANCE
from certest.ranges.duality import images

_READINGS_BESIDE_BALL = 0.03  # of the share that they have together


@dataclass(frozen=True, eq=False)
class Acceptance:
    """The tests of `problem`, which is that of the repeats' mean.

    The `contrasts` (J, m) of each of `groups` (J,) split `contrast_share` of epsilon evenly. With
    `cells` they are (B, J, m), and one that is zero is no test.

    `matrix_weight` runs from 0, for an exact matrix, to 1, for one whose errors rival the noise.
    It moves the levels gradually, so that intervals are continuous as those errors vanish.
    """

    problem: InverseProblem
    epsilon: float
    contrasts: Array
    contrast_share: float
    groups: NDArray[np.intp]
    matrix_weight: float
    samples: int
    each_alone: bool  # whether any reading of any repeat may have to be left out
    single: InverseProblem  # of one repeat
    cells: Cells

    @property
    def _spendable(self) -> float:
        return self.epsilon * (1 - SUM_SHARE * self.problem.normalised)

    @property
    def _general_level(self) -> float:
        """For the ball and the single readings together."""
        return self._spendable * (1 - self.contrast_share)

    @cached_property
    def ball_level(self) -> float:
        """0 unless the noise has a known law in all directions. It includes `matrix_level`."""
        problem, m = self.problem, len(self.problem.A)
        if self.each_alone or problem.normalised or self.matrix_weight == 1:
            return 0.0
        if not isinstance(noise := problem.noise, Poisson):
            variances = noise.variances(m) if self.cells.variances is None else self.cells.variances
            is_regular = noise.is_uncorrelated or len(root("noise", noise.scale_matrix(m))) == m
            if not (is_regular and variances.all()):
                return 0.0
        return self._general_level * (1 - _READINGS_BESIDE_BALL) * (1 - self.matrix_weight)

    @property
    def _random_matrix_share(self) -> float:
        """Of a test's level, where the matrix's random errors are bounded apart from the noise."""
        is_random = bool(self.problem.families or self.problem.uncertainty.measured)
        return is_random * self.matrix_weight / 2

    @property
    def matrix_level(self) -> float:
        """For the bounds of the matrix's errors by which the ball is enlarged."""
        return self.ball_level * self._random_matrix_share

    def _split(self, level: Array) -> tuple[Array, Array]:
        """The parts of a test's level for the counting error, and for the `Disturbance`."""
        share = self._random_matrix_share
        if isinstance(self.problem.noise, Poisson) and share:
            return level * (1 - share), level * share
        return level, level  # only one of the two is random

    @property
    def _separate_repeats(self) -> int:
        return self.samples if self.each_alone else 1

    @property
    def _of_one_reading(self) -> InverseProblem:
        return self.single if self.each_alone else self.problem

    @cached_property
    def _reading_levels(self) -> tuple[Array, Array]:
        count = len(self.problem.A) * self._separate_repeats
        return self._split(np.array((self._general_level - self.ball_level) / count))

    @cached_property
    def _of_readings(self) -> Disturbance:
        level, variances = self._reading_levels[1], self.cells.variances
        one_side = Disturbance.along(self._of_one_reading, None, level, 2, variances=variances)
        return one_side.both_ways(self._separate_repeats)

    @cached_property
    def _reading_sizes(self) -> Array:
        return np.abs(self._of_readings.matrix)

    @cached_property
    def sides(self) -> int:
        """Of each contrast's test. Under Chebyshev's inequality a second side is nearly free."""
        return 2 if self.problem.tails is FINITE_VARIANCE else 1

    @cached_property
    def _contrast_levels(self) -> tuple[Array, Array]:
        is_test = self.contrasts.any(axis=-1)
        together = 1.0 * is_test @ (self.groups[:, None] == self.groups)
        level = self._spendable * self.contrast_share / np.maximum(together, 1)
        return self._split(np.repeat(level, self.sides, axis=-1))

    @cached_property
    def _directions(self) -> Array:
        """The contrasts and, if they are tested on both sides, each one's negative after it."""
        signs, (*batch, _, m) = np.array([1, -1][: self.sides])[:, None], self.contrasts.shape
        return np.asarray(self.contrasts[..., None, :] * signs).reshape(*batch, -1, m)

    @cached_property
    def _of_contrasts(self) -> Disturbance:
        problem, level = self.problem, self._contrast_levels[1]
        held_out = specimens_of(problem).split[1] if problem.uncertainty.measured else None
        return Disturbance.along(
            problem, self._directions, level, self.sides, held_out, self.cells.variances
        )

    @cached_property
    def _contrast_sizes(self) -> Array:
        return np.abs(self._directions) @ np.abs(self.problem.mean_matrix)

    @cached_property
    def sum_margin(self) -> float:
        """How far from 1 the sums that the repeats were divided by can have been; else 0."""
        if not self.single.normalised:
            return 0.0
        level = SUM_SHARE * self.epsilon / self.samples
        return sum_margin(self.single, level, *self.single.signals.bounds)

    def tests(self, repeats: Array, near: Array, only: NDArray[np.intp] | None = None) -> Tests:
        """Those of observations (B, samples, m), whose signals are thought to be `near` (B, n).

        Of the single readings, `only` some may be wanted.
        """
        factor = float(self.problem.tails.factor(self._reading_levels[0], 2))
        count = len(self.problem.A) * self._separate_repeats
        contrasts = self.along_contrasts(repeats, near) if self.contrasts.size else None
        ball = self.ball(_mean(repeats), near) if self.ball_level else None
        readings = self.readings(repeats, only)
        return Tests(readings, count, factor, contrasts, ball, self.matrix_errors)

    def readings(self, repeats: Array, only: NDArray[np.intp] | None = None) -> Bands:
        """Two inequalities for each reading of observations (B, samples, m): from below, first.

        If readings may be left out, each repeat's are tested. Otherwise their means are.
        """
        noise, (batch, _, m) = self._of_one_reading.noise, repeats.shape
        stated, sizes, present = self._of_readings, self._reading_sizes, self.cells.present
        if only is not None:
            both, repeats = np.append(only, only + m), repeats[..., only]
            stated, sizes = stated.part(both), sizes[both]
            if isinstance(noise, Poisson):
                noise = replace(noise, background=np.broadcast_to(noise.background, m)[only])
            present = None if present is None else present[:, only]
        mean = repeats if self.each_alone else _mean(repeats)[:, None]
        size = np.abs(repeats) if self.each_alone else _mean(np.abs(repeats))[:, None]
        low, high = noise.means(mean, float(self._reading_levels[0]))
        roundoff = (self.sum_margin + rounding(m + self.samples)) * size
        observed = np.hstack([low - roundoff, -high - roundoff]).reshape(batch, -1)
        allowance = np.tile(((high - low) / 2 + roundoff).reshape(batch, -1), 2)
        tested = np.resize(np.arange(m) if only is None else only, observed.shape[1])
        bands = Bands(stated, observed, allowance, sizes, tested)
        return bands if present is None else bands.only(np.tile(present, 2))

    def along_contrasts(self, repeats: Array, near: Array) -> Bands:
        """An inequality for each side of each contrast."""
        H, mean = self._directions, _mean(repeats)
        terms = images(np.abs(H), _mean(np.abs(repeats)))
        allowance = rounding(len(self.problem.A) + self.samples) * terms
        if self.sum_margin:
            allowance += self.sum_margin * np.abs(repeats @ H.mT).mean(axis=1)
        observed = images(H, mean) - allowance
        bands = Bands(
            self._of_contrasts,
            observed,
            allowance,
            self._contrast_sizes,
            np.arange(observed.shape[1]),
        )
        if isinstance(noise := self.problem.noise, Poisson):
            bands = self._with_counting_errors(bands, noise, mean, near)
        return bands.only(np.asarray(H.any(axis=-1))) if self.cells else bands

    def _with_counting_errors(
        self, bands: Bands, noise: Poisson, mean: Array, near: Array
    ) -> Bands:
        """Add a + b'mu to the margins, where mu are the counts' means.

        Each mean is below the upper end of its own interval, and below its nominal value plus the
        matrix's error. The margins take whichever is smaller at the signals `near` (B, n).
        """
        H, exposures, m = self._directions, noise.exposures, mean.shape[1]
        background, counts = np.broadcast_to(noise.background, m), noise.counts(mean)
        ends = noise.means(mean, float(self._reading_levels[0]))
        low, high = (np.maximum(end + background, 0) * exposures for end in ends)
        a, b = quantile_majorant(H, self._contrast_levels[0], counts, low, high)
        stated, rates = bands.disturbance, self._of_readings.growth[1][:m]
        is_nominal = exposures * images(rates, np.abs(near)) < high - counts
        nominal = b * (is_nominal & (not self.problem.uncertainty.measured))[:, None]
        stated = replace(stated, matrix=stated.matrix + nominal @ self.problem.mean_matrix)
        if rates.any():
            stated = replace(stated, slopes=stated.slopes + nominal @ rates)
        known = (a + np.matvec(b - nominal, high)) / exposures
        observed = bands.observed - H @ background - known - nominal @ background
        # The last term stands for what the matrix now adds to the margin.
        allowance = known + np.matvec(nominal, counts) / exposures
        return replace(bands, disturbance=stated, observed=observed, allowance=allowance)

    @cached_property
    def matrix_errors(self) -> Disturbance | None:
        """Bounds of all that is not noise in each reading, by which the ball is enlarged."""
        if self.problem.is_exact or not self.ball_level:
            return None
        noiseless = replace(self.problem, noise=self.problem.noise.scaled(0) or Bounded(0))
        level = (self.matrix_level if self.problem.families else 1) / len(self.problem.A)
        return Disturbance.along(noiseless, None, level, 2)

    @cached_property
    def _whitener(self) -> Array:
        """W (B or 1, m, m) with W N W' <= I, or its diagonal (B or 1, m) if N is diagonal."""
        noise, m, present = self.problem.noise, len(self.problem.A), self.cells.present
        variances = (
            noise.variances(m)[None] if self.cells.variances is None else self.cells.variances
        )
        if noise.is_uncorrelated:
            return np.asarray(variances**-0.5 * (1 if present is None else present))
        # The diagonal outweighs the rounding of the factor, which matters if N is nearly singular.
        N = noise.scale_matrix(m) + m * rounding(m) * np.diag(noise.variances(m))
        if present is None:
            lower = np.linalg.cholesky(N)
            return np.asarray(solve_triangular(lower, np.eye(m), lower=True)[None])
        pairs = present[:, None] & present[..., None]
        lower = np.linalg.cholesky(np.where(pairs, N, np.eye(m)))
        return np.asarray(np.linalg.inv(lower) * pairs)

    @cached_property
    def _compression(self) -> Compression:
        return Compression.of(self.problem.mean_matrix, self._whitener)

    def ball(self, mean: Array, near: Array) -> ResidualTest | DevianceTest:
        """The test of all residuals, for means (B, m). It is most exact at signals near (B, n)."""
        problem, present = self.problem, self.cells.present
        readings = np.full(len(mean), mean.shape[1]) if present is None else present.sum(axis=1)
        counts, places = np.unique(np.maximum(readings, 1), return_inverse=True)
        level = self.ball_level - self.matrix_level
        limits = np.array([problem.tails.squared_length(int(k), level) for k in counts])[places]
        if not isinstance(noise := problem.noise, Poisson):
            return self._compression.ball(mean, limits * (1 + 1e-9), readings)
        exposures = float(noise.exposures) * (
            np.ones((1, mean.shape[1])) if present is None else present
        )
        A, background = exposures[..., None] * problem.mean_matrix, exposures * noise.background
        observed = noise.counts(mean) * (exposures > 0)
        return DevianceTest(A, background, observed, near, limits * (1 + 1e-9), exposures)


def _mean(repeats: Array) -> Array:
    return repeats[:, 0] if repeats.shape[1] == 1 else repeats.mean(axis=1)
