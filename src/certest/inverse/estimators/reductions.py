"""Radii for replicates and for normalised or rounded readings, by designs on plainer problems."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from certest.common.archive import storable
from certest.common.checks import Array
from certest.common.wording import rounded_up
from certest.inverse.certificates.arguments import LARGEST_GAUSSIAN_LEVEL
from certest.inverse.certificates.consistency import ConsistencyTest
from certest.inverse.certificates.disturbance import SUM_SHARE, Disturbance, sum_margin
from certest.inverse.certificates.held_out import (
    certifying_problem,
    design_problem,
    rounding_shares,
    specimens_of,
)
from certest.inverse.estimators.estimator_base import RadiusEstimator, Wrapper
from certest.inverse.estimators.recovery import Recovery
from certest.inverse.models.noise import AdditiveNoise, Gaussian
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.uncertainty import Uncertainty

Design: TypeAlias = Callable[[InverseProblem, float], Any]


def reduced(problem: InverseProblem, epsilon: float, design: Design, linear: bool) -> Any:
    """The estimator of `design(problem, epsilon)`, which itself knows only known covariances.

    For replicates, its result must offer `with_gaussian_bound(problem)`.
    """
    problem.require_radius_model(allow_rounding=linear)
    if problem.normalised:
        if not linear:
            raise ValueError(
                "A polyhedral estimate cannot handle normalised readings. A linear one can, and "
                "so can intervals: use design_intervals, or --kind intervals."
            )
        core = reduced(*_unnormalised(problem, epsilon), design, linear)
        radius = _normalised_radius(problem, epsilon, core, core.radius)
        return NormalisedEstimator(problem, epsilon, radius, core.gap, core.trivial_radius, core)
    if problem.noise.limits(len(problem.A)).any():
        core = reduced(_unrounded(problem), epsilon, design, linear)
        radius = core.radius + _rounding_radius(problem, core.contrast)
        return RoundedEstimator(problem, epsilon, radius, np.nan, core.trivial_radius, core)
    if not problem.uncertainty.measured:
        return design(problem, epsilon)
    seminorms = problem.norm.seminorms
    safe = min(epsilon, LARGEST_GAUSSIAN_LEVEL)
    trial = design(design_problem(problem, safe / seminorms), safe)
    level, rank = _level_and_rank(trial, safe, linear)
    shares = rounding_shares(problem, trial.contrast, level, rank)
    core = trial.with_gaussian_bound(certifying_problem(problem, level, rank, shares))
    return HeldOutEstimator(
        problem, epsilon, core.radius, np.nan, core.trivial_radius, core, linear, shares
    )


@storable
@dataclass(frozen=True, eq=False, repr=False)
class HeldOutEstimator(Wrapper):
    """`core` was designed on a third of the replicates, and is certified on the others."""

    linear: bool
    shares: Array

    @property
    def reasoning(self) -> list[str]:
        seen, held = (int(part.counts.min()) for part in specimens_of(self.problem).split)
        use = f"It is designed on {seen} replicates, and certified on {held} others."
        return [use, *self.core.reasoning]

    @property
    def _proved_radii(self) -> Array:
        return np.asarray(self.core.radii)

    def _proved_radius(self) -> float:
        safe = min(self.epsilon, LARGEST_GAUSSIAN_LEVEL)
        level, rank = _level_and_rank(self.core, safe, self.linear)
        problem = certifying_problem(self.problem, level, rank, self.shares)
        core = replace(self.core, problem=problem, epsilon=safe)
        return float(core.certified_radius()) if core.rests_on_gaussian_bound else np.inf

    @cached_property
    def _consistency(self) -> ConsistencyTest:
        """A fresh matrix leaves the replicates' span, so each reading is judged alone."""
        return _test_of_each_reading(self.problem, self.epsilon)

    def _recover(self, observations: Array) -> Recovery:
        found = self.core._recover(observations)
        if self.linear or not self.core.contrast.size:
            return Recovery(found.estimate, self._consistency.rejects(observations))
        return Recovery(found.estimate, found.contradicts)


@storable
@dataclass(frozen=True, eq=False, repr=False)
class NormalisedEstimator(Wrapper):
    """The linear `core`, applied to readings y / T, where T = 1'y is within tau of 1.

    T times its error is that of `core` on y, plus (T - 1) (offset - B x).
    """

    @property
    def reasoning(self) -> list[str]:
        return ["The radius covers the division by a noisy sum.", *self.core.reasoning]

    @cached_property
    def _proved_radii(self) -> Array:
        problem, tau = self.problem, _sum_margin(self.problem, self.epsilon)
        reach = np.abs(self.offset - problem.B @ problem.ellitope.centre)
        reach += np.linalg.norm(problem.B @ problem.ellitope.axes, axis=1)
        own = (self.core.radii + tau * reach) / (1 - tau) * (1 + 1e-12)
        return np.asarray(np.minimum(own, self.radius * problem.norm.half_widths))

    def _proved_radius(self) -> float:
        problem, epsilon = _unnormalised(self.problem, self.epsilon)
        radius = replace(self.core, problem=problem, epsilon=epsilon).certified_radius()
        return _normalised_radius(self.problem, self.epsilon, self.core, radius)

    def _recover(self, observations: Array) -> Recovery:
        # A contradiction must stand across the sums that the model allows.
        tau, found = _sum_margin(self.problem, self.epsilon), self.core._recover(observations)
        contradicts = found.contradicts
        for total in np.linspace(1 - tau, 1 + tau, 4) if contradicts.any() else ():
            contradicts = contradicts & self.core._recover(total * observations).contradicts
        return Recovery(found.estimate, contradicts)


@storable
@dataclass(frozen=True, eq=False, repr=False)
class RoundedEstimator(Wrapper):
    """The linear `core`, applied to readings that rounding moved by at most half a step each."""

    @property
    def reasoning(self) -> list[str]:
        added = rounded_up(self.radius - self.core.radius)
        return [f"Rounding, in its worst pattern, adds {added}.", *self.core.reasoning]

    @cached_property
    def _proved_radii(self) -> Array:
        added = self.problem.noise.limits(len(self.problem.A)) @ np.abs(self.contrast)
        own = (self.core.radii + added) * (1 + 1e-12)
        return np.asarray(np.minimum(own, self.radius * self.problem.norm.half_widths))

    def _proved_radius(self) -> float:
        core = replace(self.core, problem=_unrounded(self.problem), epsilon=self.epsilon)
        return float(core.certified_radius() + _rounding_radius(self.problem, self.contrast))

    @cached_property
    def _consistency(self) -> ConsistencyTest:
        return _test_of_each_reading(self.problem, self.epsilon)

    def _recover(self, observations: Array) -> Recovery:
        estimate = self.core._recover(observations).estimate
        return Recovery(estimate, self._consistency.rejects(observations))


def _test_of_each_reading(problem: InverseProblem, epsilon: float) -> ConsistencyTest:
    m = len(problem.A)
    margins = Disturbance.along(problem, np.eye(m), epsilon / m, 2).largest(
        *problem.ellitope.bounds
    )
    noise, exact = Gaussian(1, covariance=margins**2), Uncertainty()
    return ConsistencyTest(
        replace(problem, A=problem.mean_matrix, uncertainty=exact, noise=noise), 1.0
    )


def _unrounded(problem: InverseProblem) -> InverseProblem:
    """With the usual variance of rounding as more noise, so that a design does not amplify it."""
    noise, m = problem.noise, len(problem.A)
    assert isinstance(noise, AdditiveNoise)
    variance = noise.resolution**2 / 12
    if noise.is_uncorrelated:
        covariance = noise.variances(m) + variance
    else:
        covariance = noise.scale_matrix(m) + variance * np.eye(m)
    return replace(problem, noise=replace(noise, sigma=1.0, covariance=covariance, resolution=0))


def _rounding_radius(problem: InverseProblem, H: Array) -> float:
    """A bound on the norm of H'r for any rounding errors r: each seminorm's least of three."""
    G = problem.norm.roots @ H.T * problem.noise.limits(len(H))
    bounds = (
        np.linalg.norm(G, 2, axis=(1, 2)) * np.sqrt(len(H)),
        np.linalg.norm(G, axis=1).sum(axis=1),
        np.linalg.norm(np.abs(G).sum(axis=2), axis=1),
    )
    return float(np.min(bounds, axis=0).max() * (1 + 1e-9))


def _level_and_rank(core: Any, epsilon: float, linear: bool) -> tuple[float, int]:
    """Of each event: a seminorm for a linear estimate, and otherwise a column."""
    if linear:
        return epsilon / core.problem.norm.seminorms, core.problem.norm.roots.shape[1]
    return epsilon / max(1, core.contrast.shape[1]), 1


def _sum_margin(problem: InverseProblem, epsilon: float) -> float:
    return sum_margin(problem, SUM_SHARE * epsilon, *problem.signals.bounds)


def _unnormalised(problem: InverseProblem, epsilon: float) -> tuple[InverseProblem, float]:
    """The problem of y, with more noise along A centre, so that a design avoids that direction."""
    noise, measured = problem.noise, problem.uncertainty.measured
    assert isinstance(noise, AdditiveNoise)
    covariance = noise.scale_matrix(len(problem.A))
    A = problem.mean_matrix if measured is None else specimens_of(problem).split[0].mean
    usual = A @ problem.ellitope.centre
    covariance = covariance + covariance.sum() * np.outer(usual, usual)
    if covariance.any():
        noise = replace(noise, sigma=1.0, covariance=covariance)
    return replace(problem, noise=noise, normalised=False), (1 - SUM_SHARE) * epsilon


def _normalised_radius(
    problem: InverseProblem, epsilon: float, core: RadiusEstimator, radius: float
) -> float:
    linear: Any = core
    if not linear.contrast.any():
        return radius
    tau = _sum_margin(problem, epsilon)
    reach = problem.norm(linear.offset - problem.B @ problem.ellitope.centre) + core.trivial_radius
    return float((radius + tau * reach) / (1 - tau) * (1 + 1e-12))
