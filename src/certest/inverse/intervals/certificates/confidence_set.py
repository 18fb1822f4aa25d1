"""The signals that pass the tests of a batch of observations, as convex programs."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.inverse.certificates.disturbance import Disturbance
from certest.inverse.intervals.certificates.bands import Bands
from certest.inverse.intervals.certificates.counts import DevianceTest
from certest.inverse.intervals.certificates.region import widened
from certest.inverse.intervals.certificates.residuals import ResidualTest
from certest.ranges.margin import raised_squares, typical_hard_slack, typical_random_slack
from certest.ranges.programs import Program


@dataclass(frozen=True, eq=False)
class Tests:
    """Those of B observations, on the first n unknowns of a program.

    Beside a ball of an exact matrix, the single `readings` give only a first box.
    """

    readings: Bands
    reading_count: int  # how many there are, although `readings` may have only some
    reading_factor: float  # how many standard deviations their margins are
    contrasts: Bands | None
    ball: ResidualTest | DevianceTest | None
    matrix_errors: Disturbance | None  # by which the ball is enlarged

    def __getitem__(self, which: NDArray[np.intp]) -> "Tests":
        return replace(
            self,
            readings=self.readings[which],
            contrasts=self.contrasts and self.contrasts[which],
            ball=self.ball and self.ball[which],
        )

    @property
    def n(self) -> int:
        return int(self.readings.sizes.shape[-1])

    @property
    def bands(self) -> list[Bands]:
        """Those that `program` turns into rows, in their order."""
        readings = [] if self.ball and not self.matrix_errors else [self.readings]
        return readings + ([self.contrasts] if self.contrasts else [])

    def misfit(self, signals: Array, used: NDArray[np.bool_] | None = None) -> Array:
        """(B,): the factor on all margins that signals (B, n) need to pass. Its limit is 1.

        Only the `used` (B, k) of the readings' inequalities count.
        """
        misfits = self.readings.misfits(signals)
        misfit = (misfits if used is None else np.where(used, misfits, 0)).max(axis=1)
        if self.contrasts:
            misfit = np.maximum(misfit, self.contrasts.misfits(signals).max(axis=1))
        if self.ball:
            misfit = np.maximum(misfit, np.sqrt(self.ball.statistic(signals) / self.ball.limit))
        return np.asarray(np.maximum(misfit, 0))

    def raised(
        self, signals: Array, freedom: Array, slopes: Array, used: NDArray[np.bool_] | None
    ) -> "Tests":
        """With the margin of `ranges.margin`, about estimates (B, n).

        They have so many degrees of `freedom` (B,), and the `slopes` (B,) of `raised_squares`.
        Only the `used` (B, k) of the readings' inequalities are raised.
        """
        m, left = self.reading_count, np.maximum(self.reading_count - freedom, 0)[:, None]

        def slacks(places: Array) -> tuple[Array, Array]:
            # A fit that the set holds back has all its large residuals on the sides that bind.
            binding = slopes[:, None]
            random = typical_random_slack(2 * places * (1 + binding**2), left, self.reading_factor)
            return typical_hard_slack(places * (1 + 2 * binding), self.n, m), random

        ball = self.ball
        if ball:
            typical = np.maximum(ball.readings - freedom, 0)
            limit = raised_squares(ball.limit, ball.statistic(signals), typical, slopes)
            ball = replace(ball, limit=limit)
        contrasts = self.contrasts and self.contrasts.raised(signals)
        readings = self.readings.raised(signals, slacks, used)
        return replace(self, readings=readings, contrasts=contrasts, ball=ball)

    def program(self, region: Program, near: list[Array]) -> Program:
        """The `region`, whose boxes are proved, cut by the tests.

        `near` has points (B, k or 1, n) for each of `bands`, at which their rows are most exact.
        """
        lower, upper = region.lower[:, : self.n], region.upper[:, : self.n]
        program = region
        for bands, points in zip(self.bands, near, strict=True):
            rows, limits = bands.on_box(lower, upper, points)
            program = program.cut(widened(rows, region), limits)
        return self.with_ball(program)

    def with_ball(self, program: Program) -> Program:
        """With the ball as the last of its balls, if there is one."""
        if not self.ball:
            return program
        lower, upper = program.lower[:, : self.n], program.upper[:, : self.n]
        extent = np.maximum(-lower, upper)
        errors = self.matrix_errors.largest(lower, upper) if self.matrix_errors else None
        ball = self.ball.on_box(np.where(np.isinf(extent), 0, extent), errors)
        return replace(
            program, balls=(*program.balls, replace(ball, rows=widened(ball.rows, program)))
        )
