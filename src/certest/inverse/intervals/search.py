"""From observations to estimates and proved intervals, for tests that are already fixed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.inverse.estimators.base import evident_ranges
from certest.inverse.intervals.bounding import Accepted, first_box
from certest.inverse.intervals.certificates.acceptance import Acceptance, Bands
from certest.inverse.intervals.certificates.programs import Ball
from certest.inverse.intervals.fitting import Fitter
from certest.inverse.intervals.narrowing import narrow
from certest.inverse.intervals.outliers import best_fitting, ranges_despite, strain
from certest.inverse.intervals.space import HORIZON, Space

_TRIMMING_STEPS = 4
_MOST_OWN_BOXES = 1000  # quantities times unknowns, up to which each quantity narrows its own box


@dataclass(frozen=True, eq=False)
class Findings:
    """The arrays of a result, with each `signal` (B, N), its `misfit`, and the proved box."""

    estimate: Array
    contradicts: NDArray[np.bool_]
    lower: Array
    upper: Array
    suspects: NDArray[np.bool_]
    signal: Array
    misfit: Array
    box_lower: Array
    box_upper: Array


class Search:
    """`owners` (J,) gives each contrast's quantity, or is None if all are tested together."""

    def __init__(
        self,
        space: Space,
        acceptance: Acceptance,
        owners: NDArray[np.intp] | None,
        outliers: int,
        typical: Array | None,
    ) -> None:
        self.space, self.acceptance = space, acceptance
        self._owners, self._outliers = owners, outliers
        self.fit, self._evident_ranges = Fitter(space, typical), evident_ranges(space.problem)

    @cached_property
    def prior_ranges(self) -> tuple[Array, Array]:
        """(nu,), (nu,): the ends that the set alone gives."""
        space = self.space
        box = space.lower[None].copy(), space.upper[None].copy(), space.scales(np.zeros(1))
        known = Accepted(*box, space.anchor[None].copy(), np.zeros(1), np.zeros(1, dtype=bool))
        lower, upper = self._determined(*narrow(space, known, [], None, space.targets))
        return lower[0], upper[0]

    def __call__(self, repeats: Array, ends: bool = True) -> Findings:
        """For observations (B, samples, m). Without `ends`, only what shows a contradiction."""
        space, mean = self.space, repeats.mean(axis=1)
        readings = self.acceptance.readings(repeats)
        targets = space.targets if ends else space.targets[:0]
        known = first_box(space, readings, self._outliers)
        reach = self._reach(known)
        if self._outliers:
            lower, upper, used = ranges_despite(space, readings, known, self._outliers, targets)
            signal, suspects = self._despite(mean, used, readings, reach)
        else:
            suspects = np.zeros(mean.shape, dtype=bool)
            signal = self.fit(mean, ~suspects, *reach)
            lower, upper = self._ranges(repeats, readings, known, signal, targets)
        empty = known.is_empty
        if ends:
            lower, upper = self._determined(lower, upper)
            if empty.any():
                lower[empty], upper[empty] = self.prior_ranges
            is_closed = np.isfinite(known.upper - known.lower).all(axis=1, keepdims=True)
            signal = self._within(signal, np.where(is_closed, known.point, signal), lower, upper)
        estimate = np.clip(signal @ space.targets.T, *self._evident_ranges)[:, : len(targets)]
        ranges = np.minimum(lower, estimate), np.maximum(upper, estimate)
        details = signal, known.misfit, known.lower, known.upper
        return Findings(estimate, empty, *ranges, suspects, *details)

    def _determined(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        unknown, (least, greatest) = self.space.is_undetermined, self._evident_ranges
        lower, upper = np.clip(lower, least, greatest), np.clip(upper, least, greatest)
        return np.where(unknown, -np.inf, lower), np.where(unknown, np.inf, upper)

    def _reach(self, known: Accepted) -> tuple[Array, Array]:
        """Boxes for the fit: the set's own, with open sides well past the accepted signals."""
        space = self.space
        low, high = space.finite(known.lower, known.upper, HORIZON * known.scales)
        low, high = np.minimum(low, space.anchor), np.maximum(high, space.anchor)
        spare = high - low + known.scales
        lower = np.where(np.isinf(space.lower), low - spare, space.lower)
        upper = np.where(np.isinf(space.upper), high + spare, space.upper)
        return space.finite(lower, upper, known.scales)

    def _ranges(
        self, repeats: Array, readings: Bands, known: Accepted, signal: Array, targets: Array
    ) -> tuple[Array, Array]:
        space, acceptance, n = self.space, self.acceptance, self.space.n
        known.point[:] = np.clip(signal, known.lower, known.upper)
        guards, ball = [readings], None
        if acceptance.has_ball:
            extent = np.maximum(-known.lower, known.upper)
            extent = np.where(np.isinf(extent), np.abs(signal), extent)[:, :n]
            guards, ball = [], acceptance.ball(repeats.mean(axis=1), signal[:, :n], extent)
        if not len(acceptance.contrasts):
            return narrow(space, known, guards, ball, targets)
        contrasts = acceptance.along_contrasts(repeats)
        if self._owners is None:
            return narrow(space, known, [*guards, contrasts], ball, targets)
        return self._one_at_a_time(known, guards, ball, contrasts, targets)

    def _one_at_a_time(
        self,
        known: Accepted,
        guards: list[Bands],
        ball: Ball | None,
        contrasts: Bands,
        targets: Array,
    ) -> tuple[Array, Array]:
        """The guards alone judge the model, since each quantity's own tests fail separately."""
        space, everyone = self.space, np.arange(len(known.point))
        narrow(space, known, guards, ball, targets[:0])
        owners = np.repeat(np.asarray(self._owners), self.acceptance.sides)
        lower, upper = np.empty((2, len(everyone), len(targets)))
        options = {} if len(targets) * space.n <= _MOST_OWN_BOXES else {"rounds": 1}
        for at, target in enumerate(targets[:, None]):
            own, tests = known[everyone], [*guards, contrasts.part(owners == at)]
            lower[:, [at]], upper[:, [at]] = narrow(space, own, tests, ball, target, **options)
            if (failed := own.is_empty & ~known.is_empty).any():
                rest = known[everyone]
                rest.is_empty[~failed], rest.misfit[:] = True, 0
                low, high = narrow(space, rest, guards, ball, target, rounds=1)
                lower[failed, at], upper[failed, at] = low[failed, 0], high[failed, 0]
        return lower, upper

    def _despite(
        self, mean: Array, used: NDArray[np.bool_], readings: Bands, reach: tuple[Array, Array]
    ) -> tuple[Array, NDArray[np.bool_]]:
        """The fit by least trimmed squares from the `used` readings, and those that it rejects."""
        for _ in range(_TRIMMING_STEPS):
            signal = self.fit(mean, used, *reach)[:, : self.space.n]
            before, used = used, best_fitting(readings, signal, self._outliers)
            if np.array_equal(before, used):
                break
        suspects = ~used & (strain(readings, signal) > 1)
        return self.fit(mean, ~suspects, *reach), suspects

    def _within(self, signal: Array, central: Array, lower: Array, upper: Array) -> Array:
        """Move each fit towards an accepted signal, until its quantities are in their intervals."""
        now, aim = signal @ self.space.targets.T, central @ self.space.targets.T
        beyond = now - np.clip(now, lower, upper)
        helps = np.abs(now - aim) > np.abs(beyond)
        shares = np.where(helps, beyond / np.where(helps, now - aim, 1), 0)
        share = np.clip(shares.max(axis=1, keepdims=True), 0, 1)
        return self.space.inside(signal + share * (central - signal))
