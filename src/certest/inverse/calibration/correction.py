"""Predict truths by whichever regression cross-validates best, and keep them within the set."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.inverse.calibration.conformal import ROUNDING, Ridge, allowed_misses, conformal_ends
from certest.inverse.intervals.estimator import IntervalEstimator
from certest.inverse.intervals.interval_design import design_intervals
from certest.inverse.models.noise import Gaussian
from certest.inverse.models.problem import InverseProblem

# Of the readings' sum of squares. Noisy sensors pick the first, and near-infrared spectra the last.
_PENALTIES = 10.0 ** -np.arange(1, 11)
_RANK_PENALTY = 1e-12  # on standardised estimates, which may be dependent, as shares are
_MOST_REPEATS = 3  # each one that is ranked can only widen the intervals; all serve the estimate
_CHUNK_NUMBERS = 2**16

_PRECISION = 1e-3  # of the scales: noise this small makes the fit plain least squares


@dataclass(frozen=True, eq=False)
class Predictors:
    """Of each observation: its uncalibrated `estimates` (B, nu), and its `readings` (B, m)."""

    estimates: Array
    readings: Array

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self.estimates[rows], self.readings[rows])


class _Candidate(NamedTuple):
    ridge: Ridge
    rotated: Array  # the new samples' features
    penalty: float
    baseline: Array | float = 0.0  # what is added to the regression's prediction


class Regressions:
    """The candidates, fitted to exchangeable samples.

    They are the estimates plus a constant, least squares on all the estimates, and ridge
    regressions on the readings. On spectra of mixtures, the last have a third of the error or less.
    """

    def __init__(self, known: Predictors, truths: Array) -> None:
        (self._count, quantities), estimates = truths.shape, known.estimates
        self._rounding = ROUNDING * np.abs(truths).max(axis=0) + 1e-100
        self._spread = estimates.std(axis=0) + 1e-9 * np.abs(estimates).max(axis=0) + 1e-100
        self._offset = Ridge(np.zeros((self._count, 1)), truths - estimates, self._rounding)
        self._on_readings = Ridge(known.readings, truths, self._rounding)
        self._on_estimates = None
        if self._count > 2 * quantities + 1:  # well short of fitting every sample exactly
            self._on_estimates = Ridge(estimates / self._spread, truths, self._rounding)

    def _candidates(self, new: Predictors, rotated: Array, scatter: float) -> list[_Candidate]:
        found = [_Candidate(self._offset, np.zeros((len(rotated), 2)), 1, new.estimates)]
        if ridge := self._on_estimates:
            features = ridge.rotated(new.estimates / self._spread)
            found.append(_Candidate(ridge, features, _RANK_PENALTY))
        if self._count > 2:  # fewer cannot be cross-validated
            found += [_Candidate(self._on_readings, rotated, scatter * p) for p in _PENALTIES]
        return found

    def predict(self, new: Predictors) -> Array:
        """(B, nu), by the one candidate whose leave-one-out errors have the least product."""
        rotated = self._on_readings.rotated(new.readings)
        scatter = _decades(self._on_readings.scatter(0 * rotated[:1]))[0]
        ridge, features, penalty, baseline = min(
            self._candidates(new, rotated, scatter),
            key=lambda each: np.log(each.ridge.press(each.penalty)).sum(),
        )
        return np.asarray(baseline + ridge.predict(features, penalty))

    def ends(self, new: Predictors, epsilon: float, simultaneous: bool, ranges: Array) -> Array:
        """(2, B, nu): conformal intervals, for truths within the `ranges` (2, nu)."""
        ends = np.repeat(ranges[:, None], len(new.estimates), axis=1)
        if not (misses := allowed_misses(self._count, epsilon)):
            return ends
        rotated = self._on_readings.rotated(new.readings)
        # The penalties follow the scatter of all n + 1 samples, so the new one counts as any other.
        scatters = _decades(self._on_readings.scatter(rotated))
        step = _CHUNK_NUMBERS // (self._count * ranges.shape[1]) + 1
        for scatter in np.unique(scatters):
            alike = np.flatnonzero(scatters == scatter)
            for rows in np.split(alike, range(step, len(alike), step)):
                candidates = self._candidates(new[rows], rotated[rows], scatter)
                joined = [c.ridge.joined(c.rotated, c.penalty, c.baseline) for c in candidates]
                ends[:, rows] = conformal_ends(joined, misses, simultaneous, *ranges)
        widened = ends + np.array([-self._rounding, self._rounding])[:, None]
        return np.asarray(np.clip(widened, *ranges))


def _decades(values: Array) -> Array:
    return np.asarray(10 ** np.rint(np.log10(values + 1e-100)))


@dataclass(frozen=True, eq=False)
class Correction:
    """Regressions for rows of which some repeat one sample: those that share their `groups`.

    If the groups are not `stated`, but only rows of equal truth, those may be separate samples.
    """

    known: Predictors
    truths: Array
    groups: NDArray[np.intp]
    stated: bool

    @cached_property
    def _rows(self) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]:
        """The rows in the order of their groups, and each group's start and size in that order."""
        order = np.argsort(self.groups, kind="stable")
        _, starts, sizes = np.unique(self.groups[order], return_index=True, return_counts=True)
        return order, starts, sizes

    @cached_property
    def _of_means(self) -> Regressions:
        (order, starts, sizes), known = self._rows, self.known
        estimates, readings, truths = (
            np.add.reduceat(each[order], starts) / sizes[:, None]
            for each in (known.estimates, known.readings, self.truths)
        )
        return Regressions(Predictors(estimates, readings), truths)

    @cached_property
    def _ranked(self) -> list[Regressions]:
        """Of one row of each sample, of the next, and so on; and of all rows, if unsure.

        The first is drawn at random, since later repeats may be worse than early ones.
        """
        order, starts, sizes = self._rows
        if sizes.max() == 1:
            return [self._of_means]
        first, count = np.random.default_rng(0).integers(sizes), min(sizes.max(), _MOST_REPEATS)
        turns = [order[starts + (first + turn) % sizes] for turn in range(count)]
        subsets = turns if self.stated else [*turns, order]
        return [Regressions(self.known[rows], self.truths[rows]) for rows in subsets]

    def predict(self, new: Predictors) -> Array:
        """(B, nu), from the means of each sample's repeats."""
        return self._of_means.predict(new)

    def ends(self, new: Predictors, epsilon: float, simultaneous: bool, ranges: Array) -> Array:
        """(2, B, nu): the hull of the intervals that each choice of rows gives."""
        ends = np.array([each.ends(new, epsilon, simultaneous, ranges) for each in self._ranked])
        return np.array([ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)])


class Projection:
    """The nearest B x with x in the set, where quantity j is measured in units of `scales[j]`."""

    def __init__(self, problem: InverseProblem, scales: Array) -> None:
        self._problem, self._inverse = problem, np.linalg.pinv(problem.B)
        self._scales = np.maximum(scales, 1e-9 * scales.max() or 1)

    @cached_property
    def _fitter(self) -> IntervalEstimator:
        """An estimator whose readings are the quantities themselves."""
        B, noise = self._problem.B, Gaussian(_PRECISION, covariance=self._scales**2)
        direct = InverseProblem(B, B, noise=noise, signals=self._problem.signals)
        return design_intervals(direct, time_limit=0)

    def __call__(self, values: Array, signals: Array) -> Array:
        """Project `values` (B, nu). A shift of the nearby `signals` (B, n) often gives them."""
        B = self._problem.B
        shifted = signals + (values - signals @ B.T) @ self._inverse.T
        projected: Array = shifted @ B.T
        if len(outside := np.flatnonzero(~self._problem.signals.contains(shifted))):
            projected[outside] = self._fitter._estimated(values[outside]).estimate
        return projected
