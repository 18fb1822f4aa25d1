"""Design a filter of least radius, or of least average error at nearly that radius."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from certest.common.checks import Array, choice, fraction
from certest.common.threads import blas_threads_for
from certest.inverse.certificates.arguments import BOUNDS
from certest.inverse.convolution.filter_bounds import (
    FilterCertificate,
    FilterProof,
    arguments,
    samples_in,
)
from certest.inverse.convolution.frequencies import wiener_filter
from certest.inverse.convolution.tuning import Tuned, Tuner, search
from certest.inverse.estimators.filter_estimator import ConvolutionEstimator
from certest.inverse.estimators.linear_average import LARGEST_EXCESS
from certest.inverse.models.filters import Filter, Spectrum
from certest.inverse.models.problem import ConvolutionProblem
from certest.inverse.solvers.control import Control, Progress

CRITERIA = ("average", "radius")
_CLEARLY_WITHIN = 1.15  # of the ideal's radius, which is only estimated, on a coarse grid
_RETUNE_ABOVE = 1.1  # a certificate this far above that estimate is worth tuning in itself
_BLENDS = (0.0, 0.05, 0.15, 0.3, 0.5, 0.75)


def design_filter(
    problem: ConvolutionProblem, epsilon: float, bound: str, criterion: str | None, control: Control
) -> ConvolutionEstimator:
    """`design_linear` for a convolution."""
    epsilon, bound = fraction("epsilon", epsilon), choice("bound", bound, BOUNDS)
    criterion = choice("criterion", "average" if criterion is None else criterion, CRITERIA)
    if control.solver != "native" or control.namespace is not None:
        raise ValueError(
            "A Convolution is designed in the Fourier basis, with no other solver or namespace. "
            "For a small one, pass problem.dense()."
        )
    with blas_threads_for(1):
        designer = _Designer(problem, epsilon, bound, control)
        found = designer.least_average()
        if criterion == "radius":
            found = min(designer.least_radius, found, key=_radius)
    proof = FilterProof(found.tuned.argument.name, found.tuned.logits)
    trivial = problem.scene.spread(designer.tuner.samples)
    estimator = ConvolutionEstimator(
        problem, epsilon, found.radius, np.nan, trivial, found.h, proof, criterion
    )
    estimator.warn_if_weak(control.tol)
    return estimator


@dataclass(frozen=True, eq=False)
class _Certified:
    h: Filter
    tuned: Tuned
    radius: float


class _Designer:
    """Proposes filters of one reach, and certifies each on the real problem."""

    def __init__(
        self, problem: ConvolutionProblem, epsilon: float, bound: str, control: Control
    ) -> None:
        self.problem, self.control = problem, control
        self.wiener, self.reach, self.frequencies = wiener_filter(problem)
        samples = samples_in(FilterCertificate(problem, self.wiener).region)
        self.tuner = Tuner(self.frequencies, samples, control.tol)
        starts = map(self.tuner.start, arguments(problem, epsilon, bound))
        response = self.frequencies.response(self.wiener)
        self.starts = sorted((self.tuner.multipliers(response, s) for s in starts), key=_radius)
        self.unconstrained = self.certified(self.wiener, self.starts[0])

    def certified(self, h: Filter, tuned: Tuned) -> _Certified:
        prove = partial(FilterCertificate(self.problem, h).radius, tuned.argument)
        if (
            radius := prove(tuned.logits)
        ) > _RETUNE_ABOVE * tuned.radius and not self.control.stopped:
            logits, radius = search(prove, tuned.logits, self.control.tol, evaluations=30)
            tuned = replace(tuned, logits=logits)
        self.control.should_stop(Progress("filter", radius, np.nan))
        return _Certified(h, tuned, radius)

    def analysed(self, h: Filter, start: Tuned) -> _Certified:
        return self.certified(h, self.tuner.multipliers(self.frequencies.response(h), start))

    @cached_property
    def ideals(self) -> list[tuple[Spectrum, Array, Tuned]]:
        """For each argument, the response of least radius at any reach. The best is first."""
        return sorted(map(self.tuner.least_radius, self.starts), key=lambda each: each[2].radius)

    @cached_property
    def least_radius(self) -> _Certified:
        if self.control.stopped:
            return self.unconstrained
        best = self.ideals[0][2].radius
        shortened = [self._shortened(*each) for each in self.ideals if each[2].radius <= 1.1 * best]
        found = self.certified(*min(shortened, key=lambda each: each[1].radius))
        found = min(found, self.unconstrained, key=_radius)
        if found.radius > self.problem.scene.budgets[0]:  # the data are of no use
            zero_filter = replace(self.wiener, taps=0 * self.wiener.taps)
            found = min(found, *(self.analysed(zero_filter, s) for s in self.starts), key=_radius)
        return found

    def _shortened(self, ideal: Spectrum, weights: Array, tuned: Tuned) -> tuple[Filter, Tuned]:
        """The ideal lies on the edge of its limits, which a short filter overshoots."""
        edge = self.frequencies.fitted(
            ideal, weights, self.reach, self.wiener, 0.1 * self.unconstrained.radius**2
        )
        ends = self.frequencies.response(edge), self.frequencies.response(self.wiener)
        blends = {t: (1 - t) * ends[0] + t * ends[1] for t in _BLENDS}
        t = min(blends, key=lambda t: self.tuner.radius_of(blends[t], tuned.argument)(tuned.logits))
        return _blended(edge, self.wiener, t), self.tuner.multipliers(blends[t], tuned)

    def least_average(self) -> _Certified:
        found = self.unconstrained
        if self.control.stopped or found.radius <= _CLEARLY_WITHIN * self.ideals[0][2].radius:
            return found
        least = self.least_radius
        cap = LARGEST_EXCESS * least.radius
        if found.radius > cap and not self.control.stopped:
            frequencies, aim = self.frequencies, cap * found.tuned.radius / found.radius
            response, tuned = self.tuner.least_average(least.tuned, aim)
            scale = frequencies.least_average_error
            h = frequencies.fitted(response, frequencies.data_power, self.reach, found.h, scale)
            found = self.analysed(h, tuned)
        for overshoot in (1.02, 1.2, 2.0, 4.0):
            if found.radius <= cap or self.control.stopped:
                break
            t = overshoot * (found.radius - cap) / (found.radius - least.radius)  # by convexity
            found = self.analysed(_blended(found.h, least.h, min(t, 1)), found.tuned)
        return found if found.radius <= cap else least


def _radius(found: Tuned | _Certified) -> float:
    return found.radius


def _blended(first: Filter, second: Filter, t: float) -> Filter:
    return replace(first, taps=(1 - t) * first.taps + t * second.taps)
