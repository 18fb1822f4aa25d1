"""Say why a radius is weak, and what would help."""

from dataclasses import replace

from certest.common.wording import rounded_up
from certest.inverse.estimators.base import WEAK, Estimator, innermost, without_weakness_warnings
from certest.inverse.estimators.linear import LinearEstimator
from certest.inverse.estimators.linear_design import design_linear
from certest.inverse.estimators.repeated import RepeatedEstimator
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.uncertainty import Uncertainty

_TRIAL_SECONDS = 2.0
_TRIAL_TOL = 0.02
_REMEDIES = {
    "bias": "A smaller signal set would help most, or fewer and coarser quantities (`B`, `sums`).",
    "noise": "Less noise would help most, or repeated observations (`repeats`).",
    "uncertainty": "A better known matrix would help most, or repeats that each draw it afresh.",
}


def linear_core(estimator: Estimator) -> LinearEstimator | None:
    """The linear estimator that does the work, if it is one."""
    core = innermost(estimator)
    return core if isinstance(core, LinearEstimator) else None


def split(estimator: Estimator) -> dict[str, float] | None:
    """The radius by its sources, where the estimator tells them."""
    core = linear_core(estimator)
    return core.split if core and core.contrast.any() else None


def what_would_help(estimator: Estimator) -> list[str]:
    """Nothing for a strong radius. One without a split is explained by easier problems."""
    if estimator.radius <= WEAK * estimator.trivial_radius:
        return []
    if parts := split(estimator):
        return [_REMEDIES[max(parts, key=parts.__getitem__)]]
    problem = estimator.problem
    if isinstance(estimator, RepeatedEstimator):
        problem = problem.averaged(estimator.samples, estimator.redrawn)
    easier = {"without noise": replace(problem, noise=problem.noise.scaled(0) or problem.noise)}
    if problem.families or problem.uncertainty.measured:
        easier["with an exact matrix"] = replace(problem, uncertainty=Uncertainty())
        easier["with neither error"] = replace(easier["without noise"], uncertainty=Uncertainty())
    trials = {case: _tried(each, estimator.epsilon) for case, each in easier.items()}
    radii = [f"{_text(each)} {case}" for case, each in trials.items() if not each.vacuous]
    if radii:
        return [f"A linear estimate would reach {', '.join(radii)}."]
    if any(each.gap > 2 * _TRIAL_TOL for each in trials.values()):
        return []
    return [
        "Even exact readings through an exact matrix would not do: the observations miss too many "
        f"directions of the signal. {_REMEDIES['bias']}"
    ]


def _text(trial: Estimator) -> str:
    return rounded_up(trial.radius) if trial.radius > 1e-8 * trial.trivial_radius else "nearly 0"


def _tried(problem: InverseProblem, epsilon: float) -> Estimator:
    with without_weakness_warnings():
        return design_linear(
            problem, epsilon, tol=_TRIAL_TOL, criterion="radius", time_limit=_TRIAL_SECONDS
        )
