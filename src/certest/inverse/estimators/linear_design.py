"""Design the linear estimate of least radius, or of least root-mean-square bound."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from certest.common.checks import Array, choice, fraction, require_type
from certest.common.threads import blas_threads_for
from certest.inverse.certificates.arguments import BOUNDS, arguments, rms_formula
from certest.inverse.certificates.formulas import Formula
from certest.inverse.certificates.radius import piece_values
from certest.inverse.estimators.base import relative_gap
from certest.inverse.estimators.linear import (
    ANALYSIS_TOL,
    LinearEstimator,
    analysed,
    certified,
    ignoring_the_data,
)
from certest.inverse.estimators.reductions import reduced
from certest.inverse.models.problem import InverseProblem
from certest.inverse.solvers.control import Control, Progress
from certest.inverse.solvers.linear import Proposal, propose_contrast
from certest.inverse.solvers.operators import Operators


def design_linear(
    problem: InverseProblem,
    epsilon: float = 0.05,
    bound: str = "best",
    solver: str = "native",
    tol: float = 1e-3,
    *,
    criterion: str = "radius",
    time_limit: float | None = None,
    progress: Callable[[Progress], bool | None] | None = None,
    namespace: Any = None,
) -> LinearEstimator:
    """The linear estimate of least certified radius.

    Parameters
    ----------
    epsilon : the probability with which the radius may be exceeded.
    bound : "best", the least radius that the declared noise justifies, or "paper", (9)-(10).
    solver : "native", or through CVXPY "clarabel", "scs", "cvxopt" or "mosek".
    tol : the relative duality gap at which to stop.
    criterion : "radius", or "rms" to minimise (13) instead.
    time_limit : seconds after which the best estimator so far is certified and returned.
    progress : called with a `Progress` each round; returning True stops the design likewise.
    namespace : an array API namespace, such as `cupy`, on whose arrays the engine then runs.
    """
    require_type("problem", problem, InverseProblem)
    control = Control(tol, solver, time_limit, progress, namespace)
    by_rms = choice("criterion", criterion, ("radius", "rms")) == "rms"
    with blas_threads_for(max(problem.A.shape)):
        epsilon, bound = fraction("epsilon", epsilon), choice("bound", bound, BOUNDS)
        least = _least_rms if by_rms else least_radius

        def design(known: InverseProblem, level: float) -> LinearEstimator:
            return control.best_in_time(partial(least, known, level, bound))

        estimator: LinearEstimator = reduced(problem, epsilon, design, linear=True)
    estimator.warn_if_weak(control.tol)
    return estimator


def least_radius(
    problem: InverseProblem, epsilon: float, bound: str, control: Control
) -> LinearEstimator:
    """Design for each argument in turn, leaving one as soon as duality shows that it loses."""
    formulas = arguments(problem, epsilon, bound)
    operators = Operators(problem, control.xp, rescale=True)
    best, lower_bounds = ignoring_the_data(problem, epsilon, control), {}
    for formula in formulas if problem.B.any() else ():
        # The paper's own design runs in full unless it is proved worse, so "best" never loses.
        cutoff = best.radius / (1 - control.tol) if formula is formulas[-1] else best.radius
        contrast, proposal = _proposed(operators, formula, control, cutoff)
        lower_bounds[formula] = proposal.lower
        if proposal.lower < best.radius:
            found = certified(best, contrast, formula, proposal.multipliers)
            best = min(best, found, key=lambda each: each.radius)
    if problem.ellitope.constraints == 1 and best.contrast.any() and not control.stopped:
        # Here the analysis is cheap, and it makes the radius that of `certify_linear`.
        rivals = [formula for formula, lower in lower_bounds.items() if lower <= best.radius]
        again = analysed(best, best.contrast, rivals, replace(control, tol=ANALYSIS_TOL))
        best = min(again, best, key=lambda each: each.radius)
    lowers = {formula.name: lower for formula, lower in lower_bounds.items()}
    lower = lowers.get(best.argument, min(lowers.values(), default=0.0))
    gap = partial(relative_gap, best.radius, trivial=best.trivial_radius)
    rivals_left = any(gap(other) > max(gap(lower), 2 * control.tol) for other in lowers.values())
    return replace(best, gap=gap(lower), rivals_left=rivals_left)


def _least_rms(
    problem: InverseProblem, epsilon: float, bound: str, control: Control
) -> LinearEstimator:
    weaker = problem.second_moments()
    formula, ignoring = rms_formula(weaker), ignoring_the_data(problem, epsilon, control)
    operators = Operators(weaker, control.xp, rescale=True)
    contrast, proposal = _proposed(operators, formula, control, np.inf)
    G = problem.norm.roots @ contrast.T
    value = piece_values(weaker, formula, G, proposal.multipliers).max()
    best = ignoring
    if value < ignoring.radius:
        best = analysed(ignoring, contrast, arguments(problem, epsilon, bound), control)
    gap = relative_gap(min(float(value), ignoring.radius), proposal.lower, ignoring.radius)
    return replace(best, gap=gap)


def _proposed(
    operators: Operators, formula: Formula, control: Control, cutoff: float
) -> tuple[Array, Proposal]:
    norm = operators.problem.norm
    proposal = propose_contrast(operators, formula, control, not norm.is_separable, cutoff)
    return norm.assemble(proposal.G).T, proposal
