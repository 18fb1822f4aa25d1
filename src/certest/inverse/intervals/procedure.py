"""What an interval estimator does, from the problem as it was stated to the arrays of a result."""

from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.inverse.certificates.disturbance import REPEATS_SHARE, repeats_disagree
from certest.inverse.estimators.estimator_base import evident_ranges
from certest.inverse.intervals.cells import Cells
from certest.inverse.intervals.certificates.acceptance import Acceptance
from certest.inverse.intervals.certificates.shared_errors import (
    Restated,
    with_background_as_unknowns,
    with_gains_as_unknowns,
    without_common_gain,
)
from certest.inverse.intervals.contrasts import (
    contrast_level,
    designed_contrasts,
    has_contrasts,
    matrix_weight,
)
from certest.inverse.intervals.fitting import Fitter
from certest.inverse.intervals.search import Explanation, Search, prior_ranges
from certest.inverse.intervals.space import Space
from certest.inverse.models.noise import Poisson
from certest.inverse.models.problem import InverseProblem

INFORMED_SHARE = 0.9  # of epsilon for the contrasts, when a bounded set or `typical` guides them
GUESSED_SHARE = 0.25  # and when they can only be guessed
_CHUNK_NUMBERS = 2**22  # in one array of a chunk of observations
_CHUNKS = 8  # at least, if there is enough work, so that all cores have some
_LEAST_NUMBERS = 2**16
_LARGEST_READING = 1e60  # a larger one must be an outlier; its square times a weight would overflow


class Plan(NamedTuple):
    """The contrasts (J, m), the quantity (J,) that each is for, and their share of epsilon."""

    contrasts: Array
    owners: NDArray[np.intp]
    share: float


class Procedure:
    """The tests are those of a restated problem, in which shared errors are unknowns."""

    plan: Plan
    _search: Search

    def __init__(
        self,
        problem: InverseProblem,
        epsilon: float,
        simultaneous: bool,
        outliers: int,
        typical: Array | None,
        samples: int | None,
        redrawn: bool,
    ) -> None:
        if not 0 < epsilon < 1:
            raise ValueError("epsilon must lie between 0 and 1")
        self.problem, self._epsilon, self._simultaneous = problem, epsilon, simultaneous
        self._samples, self._redrawn = samples or 1, redrawn
        self._outliers = outliers * self._samples * (1 + problem.is_complex)
        of_mean = problem.averaged(samples, redrawn) if samples else problem
        restated = Restated(of_mean, epsilon, typical)
        if not (tests_each_repeat := bool(outliers) and self._samples > 1):
            restated = with_gains_as_unknowns(of_mean, epsilon, typical)
        self._restated = restated = with_background_as_unknowns(restated)
        if tests_each_repeat and restated.further_readings is not None:
            raise ValueError("A counted background goes with repeats or with outliers, not both.")
        self._single = problem if self._samples > 1 else restated.problem
        self.space = self._tested = Space(of_mean)
        self.fitter = self._tested_fitter = Fitter(self.space, typical)
        if restated.problem is not of_mean:
            further = restated.further_readings
            counts = None if further is None else further * self._samples
            self._tested = Space(restated.problem)
            self._tested_fitter = Fitter(self._tested, restated.typical, self.space.n, counts)
        self._fitter_at_unit_gain = self.fitter
        if restated.gain:
            self._fitter_at_unit_gain = Fitter(Space(without_common_gain(of_mean)), typical)
        self._matrix_weight = matrix_weight(self._tested, restated.typical)
        self._evident_ranges = evident_ranges(problem)

    def designed(
        self, stop: Callable[[float], bool] = lambda _: False, cells: Cells | None = None
    ) -> Plan:
        """Choose the contrasts. `stop` hears the share that is done, and may end the design."""
        space, restated, cells = self._tested, self._restated, cells or Cells()
        if self._outliers or not has_contrasts(space, cells):
            return Plan(np.empty((0, len(space.A))), np.empty(0, dtype=np.intp), 0.0)
        is_informed = self.space.is_bounded or restated.typical is not None
        share = INFORMED_SHARE if is_informed else GUESSED_SHARE
        level = contrast_level(share * restated.epsilon, space.problem, self._simultaneous)
        contrasts, owners = designed_contrasts(
            space, restated.typical, level, stop, cells, restated.gain
        )
        return Plan(contrasts, owners, share if len(owners) or cells else 0.0)

    def with_plan(self, plan: Plan) -> "Procedure":
        """The same with these contrasts."""
        planned = copy(self)
        planned.plan, planned._search = plan, self._searching(plan, Cells())
        return planned

    def _searching(self, plan: Plan, cells: Cells) -> Search:
        """The levels follow from epsilon and the count of tests, so a file cannot overspend."""
        if not 0 <= plan.share < 1:
            raise ValueError("the contrasts' share of epsilon must lie between 0 and 1")
        if self._outliers and len(plan.owners):
            raise ValueError("a gross reading would spoil every contrast")
        restated = self._restated
        acceptance = Acceptance(
            restated.problem,
            restated.epsilon,
            plan.contrasts,
            plan.share,
            0 * plan.owners if self._simultaneous else plan.owners,
            self._matrix_weight,
            self._samples,
            bool(self._outliers),
            self._single,
            cells,
        )
        owners = None if self._simultaneous else plan.owners
        return Search(
            self._tested, self._tested_fitter, acceptance, owners, self._outliers, restated.gain
        )

    def check(self) -> None:
        """Raise unless the set has a point, and the tests can be built."""
        space = self._tested
        nominal = np.tile(space.A @ space.anchor, (1, self._samples, 1))
        self._search.acceptance.tests(nominal, space.anchor[None, : space.n])

    @cached_property
    def prior_ranges(self) -> tuple[Array, Array]:
        """(nu,), (nu,): the ends that the set alone gives."""
        return self._determined(*prior_ranges(self.space))

    def _determined(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        unknown, (least, greatest) = self._tested.is_undetermined, self._evident_ranges
        lower, upper = np.clip(lower, least, greatest), np.clip(upper, least, greatest)
        return np.where(unknown, -np.inf, lower), np.where(unknown, np.inf, upper)

    def chunk_size(self, count: int, has_cells: bool) -> int:
        """How many of `count` observations to take at once."""
        (m, n), contrasts = self._tested.A.shape, len(self.plan.owners)
        ends, shared = 2 * len(self.problem.B), self.fitter.shared_errors
        numbers = n * (2 * m * self._samples + contrasts + 2 * ends + 4 * n) + m * shared
        if has_cells or isinstance(self.problem.noise, Poisson):
            numbers += (m + n * shared * has_cells) * contrasts
        shared_out = max(
            -(-count // _CHUNKS), _LEAST_NUMBERS // (numbers << 2 * min(self._outliers, 4))
        )
        return max(1, min(_CHUNK_NUMBERS // numbers, shared_out))

    def _extended(self, repeats: Array, cells: Cells) -> tuple[Array, Cells]:
        """With 0 for missing readings, and with the restated problem's further ones."""
        repeats = np.clip(repeats, -_LARGEST_READING, _LARGEST_READING)
        repeats = repeats if cells.present is None else np.nan_to_num(repeats)
        if (further := self._restated.further_readings) is None:
            return repeats, cells
        if cells.present is not None:
            cells = Cells(np.pad(cells.present, [(0, 0), (0, len(further))], constant_values=True))
        return np.concatenate([repeats, np.tile(further, (*repeats.shape[:2], 1))], axis=2), cells

    def explain(self, repeats: Array) -> Explanation:
        """Fit observations (B, samples, m), and judge the model."""
        return self._search.explain(self._extended(repeats, Cells())[0])

    def suspects(self, explained: Explanation) -> NDArray[np.bool_]:
        """(B, m): the readings that the fit leaves out, in any repeat."""
        suspects = explained.suspects.reshape(len(explained.signal), -1, len(self._tested.A))
        return np.asarray(suspects.any(axis=1))[:, : len(self.space.A)]

    def signals(self, repeats: Array, explained: Explanation, cells: Cells | None = None) -> Array:
        """(B, N): the estimates, for which shared errors count as errors and not as unknowns."""
        if self._tested is self.space:
            return explained.signal
        cells, used = cells or Cells(), ~self.suspects(explained)
        used = used if cells.present is None else used & cells.present
        mean, gain = np.where(used, repeats.mean(axis=1), 0), self._restated.gain
        fit = self._fitter_at_unit_gain(mean, used, cells.variances)
        # With a free gain, a penalty would shrink the signal and raise the gain. So the gain is 1
        # unless that fits badly within the set, and one outside its interval is never taken.
        if gain and not gain.is_free and len(held := np.flatnonzero(fit.lack_of_fit() > 0)):
            freed = self.fitter(mean[held], used[held], cells[held].variances).signal
            before, after = (
                np.linalg.norm(x @ self.space.A.T, axis=1) for x in (fit.signal[held], freed)
            )
            is_likely = np.abs(before - after) <= (gain.high - gain.low) * after
            fit.signal[held[is_likely]] = freed[is_likely]
        return fit.signal

    def disagree(self, repeats: Array, lower: Array, upper: Array) -> NDArray[np.bool_]:
        """(B,): whether the repeats fit no one signal in the box. With outliers, each is tested."""
        if self._samples == 1 or self._outliers:
            return np.zeros(len(repeats), dtype=bool)
        level, tau = REPEATS_SHARE * self._epsilon, self._search.acceptance.sum_margin
        readings = repeats_disagree(
            self.problem, self._redrawn, repeats, level, (lower, upper), tau
        )
        return np.asarray(readings.any(axis=1))

    def __call__(self, repeats: Array, cells: Cells, deadline: float | None) -> dict[str, Any]:
        """The arrays of `interval_recovery`. Without a `deadline`, the ends are the set's own."""
        repeats = np.asarray(repeats, dtype=float)
        extended, tested_cells = self._extended(repeats, cells)
        search, n, own = self._search, self.space.n, extended[..., : len(self.space.A)]
        if cells:
            search = self._searching(self.designed(cells=tested_cells), tested_cells)
        explained = search.explain(extended, np.inf if deadline is None else deadline)
        signal = self.signals(own, explained, cells)
        estimate = np.clip(signal @ self.space.targets.T, *self._evident_ranges)
        lower, upper = np.outer([-np.inf, np.inf], np.ones(estimate.size)).reshape(
            2, *estimate.shape
        )
        box = np.array([np.tile(end, (len(repeats), 1)) for end in self.problem.signals.bounds])
        pending = np.flatnonzero(~explained.contradicts)
        if len(pending) and (deadline is not None or self._samples > 1):
            sound = explained[pending] if len(pending) < len(repeats) else explained
            lower[pending], upper[pending], known = search.ends(sound, deadline or np.inf)
            if self._tested is self.space:
                box[:, pending] = known.lower[:, :n], known.upper[:, :n]
        contradicts = explained.contradicts | self.disagree(own, *box)
        contradicts |= np.sum(np.abs(repeats) > _LARGEST_READING, axis=(1, 2)) > self._outliers
        lower, upper = self._determined(lower, upper)
        if contradicts.any():
            lower[contradicts], upper[contradicts] = self.prior_ranges
        arrays = {
            "estimate": estimate,
            "contradicts": contradicts,
            "lower": np.minimum(lower, estimate),
            "upper": np.maximum(upper, estimate),
            "signal": signal[:, :n],
        }
        if self._outliers:
            parts = np.split(self.suspects(explained), 1 + self.problem.is_complex, axis=1)
            arrays["suspects"] = np.any(parts, axis=0)
        return arrays
