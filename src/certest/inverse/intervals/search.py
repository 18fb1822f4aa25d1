"""From observations to estimates and proved intervals, for tests that are already fixed.

Each observation is fitted. If the fit fails a test, another signal that passes is sought, and the
model is contradicted if there is none. The ends are those of the tests with the margin of
`ranges.margin`, which the fit passes.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.common.threads import in_parallel
from certest.inverse.intervals.bounding import Enclosure, first_box
from certest.inverse.intervals.certificates.acceptance import Acceptance
from certest.inverse.intervals.certificates.confidence_set import Tests
from certest.inverse.intervals.certificates.shared_errors import CommonGain
from certest.inverse.intervals.fitting import Fit, Fitter
from certest.inverse.intervals.narrowing import accepted_points, narrow
from certest.inverse.intervals.outliers import (
    best_fitting,
    reading_misfits,
    relaxed_ranges,
    with_fill_values_clipped,
)
from certest.inverse.intervals.space import Space
from certest.inverse.models.noise import Poisson
from certest.inverse.models.perturbations import Entrywise
from certest.ranges.branching import most_branches
from certest.ranges.duality import Minorant
from certest.ranges.solver import linear_minima

MOST_BRANCHES = 3000  # for one end; past that, the choice of outliers is relaxed
_TALL = 16  # readings for each unknown, from which only the most selective are tested alone
_MOST_SELECTIVE = 2  # for each unknown
_TRIMMING_STEPS = 4
_DINKELBACH_STEPS = 2
_MOST_OWN_BOXES = 1000  # quantities times unknowns, up to which each quantity narrows its own box


@dataclass(frozen=True, eq=False)
class Explanation:
    """How the model explains B observations."""

    tests: Tests
    signal: Array  # (B, N)
    freedom: Array  # (B,): the fit's degrees of freedom
    lack_of_fit: Array  # (B,): see `Fit`
    suspects: NDArray[np.bool_]  # (B, readings)
    misfit: Array  # (B,): the factor on all margins that the fit needs
    contradicts: NDArray[np.bool_]  # (B,): proved

    def __getitem__(self, which: NDArray[np.intp]) -> "Explanation":
        return Explanation(*(part[which] for part in vars(self).values()))


class Search:
    """`owners` (J,) gives each contrast's quantity, or is None if all are tested together."""

    def __init__(
        self,
        space: Space,
        fitter: Fitter,
        acceptance: Acceptance,
        owners: NDArray[np.intp] | None,
        outliers: int,
        gain: CommonGain | None,
    ) -> None:
        self.space, self.fitter, self.acceptance = space, fitter, acceptance
        self._owners, self._outliers, self._gain = owners, outliers, gain
        readings = len(space.A) * acceptance.samples
        self._is_relaxed = most_branches(len(space.lower), readings, outliers) > MOST_BRANCHES

    @cached_property
    def _selective_readings(self) -> NDArray[np.intp] | None:
        """The readings that each unknown dominates most, if the others would narrow no end.

        That is so where many readings each have a random error of their own, of known size, since
        contrasts or a ball then average them.
        """
        acceptance, problem, n = self.acceptance, self.space.problem, self.space.n
        stated, sizes, noise = problem.uncertainty, np.abs(problem.mean_matrix), problem.noise
        is_hard = stated.measured or stated.limits is not None or noise.limits(len(sizes)).any()
        is_own = all(isinstance(family, Entrywise) for family in problem.families) and (
            isinstance(noise, Poisson) or noise.variances(len(sizes)).all()
        )
        has_contrasts = len(acceptance.groups) >= 2 * len(problem.B) and self._owners is None
        is_averaged = has_contrasts or (acceptance.ball_level and problem.is_exact)
        if len(sizes) < _TALL * n or is_hard or acceptance.cells or not (is_own and is_averaged):
            return None
        sizes = sizes / (sizes.max(axis=0) + 1e-300)
        purity = sizes**2 / (sizes.sum(axis=1, keepdims=True) + 1e-300)
        return np.unique(np.argsort(-purity, axis=0)[:_MOST_SELECTIVE])

    def explain(self, repeats: Array, deadline: float = np.inf) -> Explanation:
        """Fit observations (B, samples, m), and judge the model."""
        space, cells, n = self.space, self.acceptance.cells, self.space.n
        if self._outliers:
            return self._explain_with_outliers(repeats, deadline)
        fit = self.fitter(
            repeats[:, 0] if repeats.shape[1] == 1 else repeats.mean(axis=1),
            cells.present,
            cells.variances,
        )
        only = (
            self._selective_readings
            if self.acceptance.ball_level and space.problem.is_exact
            else None
        )
        tests = self.acceptance.tests(repeats, fit.signal[:, :n], only)
        # The contrasts of different quantities may fail separately, so they do not judge the model.
        judges = tests if self._owners is None else replace(tests, contrasts=None)
        misfit, contradicts = judges.misfit(fit.signal[:, :n]), np.zeros(len(repeats), dtype=bool)
        if len(failed := np.flatnonzero(misfit > 1)):
            known = first_box(space, judges[failed], fit.signal[failed], deadline=deadline)
            accepted_points(space, judges[failed], known, fit.objective(failed))
            contradicts[failed] = known.is_empty
            if not tests.ball:
                fit.signal[failed[~known.is_empty]] = space.inside(known.point[~known.is_empty])
        suspects = np.zeros((len(repeats), repeats.shape[2]), dtype=bool)
        return Explanation(
            tests, fit.signal, fit.freedom, fit.lack_of_fit(), suspects, misfit, contradicts
        )

    def _explain_with_outliers(self, repeats: Array, deadline: float) -> Explanation:
        """A fit that fails is trimmed again from an accepted signal, and then made to pass."""
        space, n, outliers = self.space, self.space.n, self._outliers
        tests = self.acceptance.tests(repeats, np.zeros((len(repeats), n)))
        tests = replace(tests, readings=with_fill_values_clipped(space, tests.readings, outliers))
        signal, freedom = np.empty((len(repeats), len(space.lower))), np.empty(len(repeats))
        suspects = np.empty((len(repeats), tests.readings.observed.shape[1] // 2), dtype=bool)
        (misfit, lack_of_fit), contradicts = (
            np.empty((2, len(repeats))),
            np.zeros(len(repeats), dtype=bool),
        )
        pending, start = np.arange(len(repeats)), None
        for is_retry in (False, True):
            fit, suspects[pending] = self._trimmed_fit(repeats, tests, pending, start)
            signal[pending], freedom[pending], lack_of_fit[pending] = (
                fit.signal,
                fit.freedom,
                fit.lack_of_fit(),
            )
            misfit[pending] = tests[pending].misfit(
                fit.signal[:, :n], np.tile(~suspects[pending], 2)
            )
            failed = np.flatnonzero(misfit[pending] > 1)
            if not len(pending := pending[failed]) or (is_retry and self._is_relaxed):
                break
            own, point = tests[pending], signal[pending]
            if self._is_relaxed:
                known = relaxed_ranges(space, own, point, outliers, space.targets[:1], deadline)[2]
            else:
                known = first_box(space, own, point, outliers, deadline)
                accepted_points(space, own, known, fit.objective(failed), outliers)
            contradicts[pending] = known.is_empty
            if not len(pending := pending[~known.is_empty]):
                break
            start = space.inside(known.point[~known.is_empty])
            if is_retry:
                signal[pending], suspects[pending] = start, self._suspects(tests[pending], start)
        return Explanation(tests, signal, freedom, lack_of_fit, suspects, misfit, contradicts)

    def _trimmed_fit(
        self, repeats: Array, tests: Tests, which: NDArray[np.intp], start: Array | None
    ) -> tuple[Fit, NDArray[np.bool_]]:
        """Least trimmed squares for `which` observations, and the readings that it rejects."""
        cells, tests, repeats = self.acceptance.cells[which], tests[which], repeats[which]
        # Missing readings and fill values have a side with no test.
        usable = np.isfinite(np.add(*np.split(tests.readings.observed, 2, axis=1)))

        def fitted(used: NDArray[np.bool_]) -> Fit:
            used = (used & usable).reshape(repeats.shape)
            mean = np.sum(repeats * used, axis=1) / np.maximum(used.sum(axis=1), 1)
            return self.fitter(mean, np.asarray(used.any(axis=1)), cells.variances)

        n, used = self.space.n, usable
        if start is not None:
            used = best_fitting(tests.readings, start[:, :n], self._outliers)
        for _ in range(_TRIMMING_STEPS):
            signal = fitted(used).signal
            before, used = used, best_fitting(tests.readings, signal[:, :n], self._outliers)
            if np.array_equal(before, used):
                break
        suspects = self._suspects(tests, signal)
        return fitted(~suspects), suspects

    def _suspects(self, tests: Tests, signal: Array) -> NDArray[np.bool_]:
        readings, x = tests.readings, signal[:, : self.space.n]
        return ~best_fitting(readings, x, self._outliers) & (reading_misfits(readings, x) > 1.01)

    def ends(self, explained: Explanation, deadline: float) -> tuple[Array, Array, Enclosure]:
        """Lower and upper ends (B, nu) of the quantities, and the accepted signals' box."""
        space, outliers, signal = self.space, self._outliers, explained.signal
        used = np.tile(~explained.suspects, 2) if outliers else None
        tests, count = explained.tests, len(space.A)
        if self._selective_readings is not None and tests.readings.observed.shape[1] == 2 * count:
            both = np.append(self._selective_readings, self._selective_readings + count)
            tests = replace(tests, readings=tests.readings.part(both))
        tests = tests.raised(signal[:, : space.n], explained.freedom, explained.lack_of_fit, used)
        objectives = np.vstack([space.targets, -space.targets])[None]
        if self._is_relaxed:
            lower, upper, known = relaxed_ranges(
                space, tests, signal, outliers, space.targets, deadline
            )
            least, points = np.hstack([lower, -upper]), None
        else:
            known = first_box(space, tests, signal, outliers, deadline)
            least, points = self._least(tests, known, objectives)
        if self._gain:
            least = self._least_ratios(tests, known, objectives, least, points)
        lower, negated = np.split(least, 2, axis=1)
        return lower, -negated, known

    def _least(self, tests: Tests, known: Enclosure, objectives: Array) -> tuple[Array, Array]:
        """`narrow`, for the objectives (B or 1, 2 nu, N) of the lower ends and then the upper."""
        space, contrasts = self.space, tests.contrasts
        if self._owners is None or not contrasts:
            return narrow(space, tests, known, objectives, self._outliers)
        narrow(space, replace(tests, contrasts=None), known, objectives[:, :0])
        owners, count = np.repeat(self._owners, self.acceptance.sides), len(space.targets)
        options = {} if count * space.n <= _MOST_OWN_BOXES else {"rounds": 1}
        everyone = np.arange(len(known.point))

        def alone(at: int) -> tuple[Array, Array]:
            own = np.flatnonzero(owners == at)
            own_tests = replace(tests, contrasts=contrasts.part(own) if len(own) else None)
            return narrow(space, own_tests, known[everyone], objectives[:, at::count], **options)

        least, points = (
            np.stack(p, 2) for p in zip(*in_parallel(alone, range(count)), strict=True)
        )
        return least.reshape(len(everyone), -1), points.reshape(len(everyone), 2 * count, -1)

    def _least_ratios(
        self, tests: Tests, known: Enclosure, objectives: Array, least: Array, points: Array | None
    ) -> Array:
        """Lower bounds of c'z / g, from the `least` values of c'z, by Dinkelbach's method."""
        gain = self._gain
        assert gain
        best, unit = gain.least_ratio(0.0, least), np.eye(objectives.shape[2])[gain.index]
        if points is None or gain.is_free:
            return best
        for _ in range(_DINKELBACH_STEPS):
            ratios = np.vecdot(objectives, points) / np.clip(points @ unit, gain.low, gain.high)
            least, points = self._least(tests, known, objectives - ratios[..., None] * unit)
            best = np.maximum(best, gain.least_ratio(ratios, least))
        return best


def prior_ranges(space: Space) -> tuple[Array, Array]:
    """(nu,), (nu,): the ends that the set alone gives."""
    region, objectives = space.region, np.vstack([space.targets, -space.targets])[None]
    least = Minorant.of(objectives).least(region.lower, region.upper)
    if region.rows.size or region.balls:
        scales = space.scales(np.zeros((1, len(space.A)))) + space.own_scales
        frame = space.frame(space.anchor[None], (space.lower, space.upper), scales)
        found = linear_minima(region, objectives, frame)
        least = np.maximum(least, region.least(objectives, found.multipliers))
    lower, negated = np.split(least[0], 2)
    return lower, -negated
