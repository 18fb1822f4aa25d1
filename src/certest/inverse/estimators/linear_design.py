"""Design the linear estimate of least radius, or of least root-mean-square bound."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from certest.common.checks import Array, choice, fraction, require_type
from certest.common.threads import blas_threads_for
from certest.inverse.certificates.arguments import BOUNDS, rms_formula, valid_formulas
from certest.inverse.certificates.formulas import Formula
from certest.inverse.estimators.certified import CertifiedContrast, ignoring_the_data, proposed
from certest.inverse.estimators.estimator_base import WEAK, relative_gap
from certest.inverse.estimators.filter_design import design_filter
from certest.inverse.estimators.linear import (
    ANALYSIS_TOL,
    LinearEstimator,
    analysed,
    best_of,
    winners,
)
from certest.inverse.estimators.linear_average import LARGEST_EXCESS, AverageDesign
from certest.inverse.estimators.reductions import reduced
from certest.inverse.models.problem import ConvolutionProblem, InverseProblem
from certest.inverse.models.radius_matrices import batches, require_design_fits
from certest.inverse.solvers.average import is_picture
from certest.inverse.solvers.control import Control, Progress
from certest.inverse.solvers.linear_programs import WarmStart
from certest.inverse.solvers.linear_proposals import propose_contrast
from certest.inverse.solvers.operators import Operators

_FINISHING = 3  # a start and its certificate take about this many times as long as the operators
_PICTURE_TOL = 0.01  # when 25% of the radius is given up anyway; one more digit triples the time


def design_linear(
    problem: InverseProblem,
    epsilon: float = 0.05,
    bound: str = "best",
    solver: str = "native",
    tol: float = 1e-3,
    *,
    criterion: str | None = None,
    time_limit: float | None = None,
    progress: Callable[[Progress], bool | None] | None = None,
    namespace: Any = None,
) -> LinearEstimator | Any:
    """Design a linear estimate with a certified radius, or for a `Convolution` a filter.

    Parameters
    ----------
    problem : InverseProblem
        Its noise is Gaussian, sub-Gaussian or of finite variance, and its set is a bounded
        ellitope or a simplex.
    epsilon : float, default 0.05
        The probability with which the radius may be exceeded.
    bound : {"best", "paper"}, default "best"
        The least tail bound that the declared noise justifies, or the one in the paper.
    solver : {"native", "clarabel", "scs", "cvxopt", "mosek"}, default "native"
        The built-in solver, or another through CVXPY. Every result is certified in the same way.
    tol : float, default 1e-3
        The relative duality gap at which to stop.
    criterion : {"radius", "average", "rms"}, optional
        What is minimised: the radius; the mean squared error of a typical signal, among designs
        whose radius is within 25% of the least; or the paper's (13). The default is "average" for a
        `Convolution`, and for a whole signal (B = I) that is a picture or whose least radius
        exceeds a quarter of that of ignoring the data. Otherwise it is "radius", as it always is
        with replicates or the paper's bound.
    time_limit : float, optional
        Seconds after which the best estimator so far is certified and returned.
    progress : callable, optional
        Called with a `Progress` each round. Returning True stops the design likewise.
    namespace : module, optional
        An array API namespace, such as `cupy`, on whose arrays the solver then runs.

    Returns
    -------
    LinearEstimator or ConvolutionEstimator
        With replicates, or with normalised or rounded readings, it is a `RadiusEstimator` that
        has the same `contrast` and `offset`.

    Warns
    -----
    VacuousRadiusWarning
        If ignoring the data would give as small a radius.
    GapWarning
        If the design stopped short of `tol`.

    References
    ----------
    Y. Bekri, A. Juditsky and A. Nemirovski, "Estimation from Indirect Observations under Stochastic
    Uncertainty in Observation Matrix". Section 2.

    Examples
    --------
    >>> import numpy as np, certest as ce
    >>> A = np.array([[1.0, 0.2], [0.3, 1.0], [0.5, 0.5]])
    >>> problem = ce.InverseProblem(A, noise=ce.Gaussian(0.01), signals=ce.Ellitope.ball(2))
    >>> estimator = ce.design_linear(problem)
    >>> round(estimator.radius, 2), estimator.recover(A @ [0.3, 0.7]).round(2)
    (0.03, array([0.3, 0.7]))
    """
    control = Control(tol, solver, time_limit, progress, namespace)
    if isinstance(problem, ConvolutionProblem):
        return design_filter(problem, epsilon, bound, criterion, control)
    require_type("problem", problem, InverseProblem)
    least: Callable[..., LinearEstimator] = _by_default
    if criterion is not None:
        least = _CRITERIA[choice("criterion", criterion, tuple(_CRITERIA))]
    elif bound == "paper" or problem.uncertainty.measured:
        least = least_radius
    with blas_threads_for(max(problem.A.shape)):
        epsilon, bound = fraction("epsilon", epsilon), choice("bound", bound, BOUNDS)

        def design(known: InverseProblem, level: float) -> LinearEstimator:
            return control.best_in_time(partial(least, known, level, bound))

        estimator: LinearEstimator = reduced(problem, epsilon, design, linear=True)
    estimator.warn_if_weak(control.tol)
    return estimator


def least_radius(
    problem: InverseProblem, epsilon: float, bound: str, control: Control
) -> LinearEstimator:
    """The linear estimator of least radius."""
    return _search_bounds(problem, epsilon, bound, control)[0]


def _search_bounds(
    problem: InverseProblem,
    epsilon: float,
    bound: str,
    control: Control,
    ignoring: CertifiedContrast | None = None,
    ceiling: float = np.inf,
) -> tuple[LinearEstimator, float]:
    """The best estimator found, and a lower bound of the least radius.

    Each bound is left once duality shows that it loses to an earlier one, or exceeds `ceiling`.
    """
    formulas = valid_formulas(problem, epsilon, bound) if problem.B.any() else []
    in_batches = problem.norm.is_separable and bound == "best"
    require_design_fits(problem, together=not in_batches)
    if in_batches and len(batches(problem, problem.norm.seminorms)) > 1:
        formulas = [each for each in formulas if not each.pooled]  # each is above another anyway
    ignoring = ignoring or ignoring_the_data(problem, control)
    if not problem.is_tall:
        control.reserve_set_up(problem.A.shape)
    with control.reserving(_FINISHING):
        operators = None if control.is_overdue else Operators.for_design(problem, control.xp)
    candidates, lowers = [ignoring], dict[Formula, Array]()
    tied = not problem.norm.is_separable
    warm: tuple[WarmStart | None, ...] = ()
    for formula in formulas:
        cutoff = np.minimum(_radii(problem, candidates), ceiling)
        # The paper's own design runs in full unless it is proved worse, so "best" never loses.
        is_papers = formula.name.startswith("paper")
        cutoff = cutoff / (1 - control.tol) if is_papers else cutoff
        if operators is None or control.is_overdue or (lowers and control.stopped):
            lowers[formula] = np.zeros(1)
            continue
        proposal = propose_contrast(operators, formula, control, tied, cutoff, warm=warm)
        warm = warm or proposal.warm
        lowers[formula] = proposal.lower
        if (proposal.lower < cutoff * (1 - control.tol * (not is_papers))).any():
            candidates.append(proposed(problem, formula, proposal))
    best = best_of(problem, epsilon, candidates, ignoring)
    if problem.ellitope.constraints == 1 and best.contrast.any() and not control.stopped:
        # Here the analysis is cheap, and it makes the radius that of `certify_linear`.
        radii = _radii(problem, candidates)
        rivals = [each for each, lower in lowers.items() if each.joint and (lower <= radii).any()]
        if rivals:
            exact = replace(control, tol=ANALYSIS_TOL)
            candidates += analysed(problem, best.contrast, rivals, ignoring, exact)
            best = best_of(problem, epsilon, candidates, ignoring)
    bounds = {formula.name: float(lower.max()) for formula, lower in lowers.items()}
    least = float(np.minimum.reduce(np.broadcast_arrays(*lowers.values())).max()) if lowers else 0.0
    gap = partial(relative_gap, best.radius, trivial=best.trivial_radius)
    if gap(least) <= 2 * control.tol:
        return replace(best, gap=gap(least)), least
    own = gap(bounds.get(best.argument, least))
    return replace(best, gap=own, rivals_left=gap(least) > own), least


def _radii(problem: InverseProblem, candidates: list[CertifiedContrast]) -> Array:
    """(L,): what a further candidate has to beat."""
    chosen = enumerate(winners(problem, candidates))
    radii = np.array([candidates[winner].radii[index] for index, winner in chosen])
    return radii if problem.norm.is_blockwise else np.full(len(radii), radii.max())


def _least_rms(
    problem: InverseProblem, epsilon: float, bound: str, control: Control
) -> LinearEstimator:
    weaker = problem.second_moments()
    tied = not problem.norm.is_separable
    require_design_fits(problem, together=tied)
    formula, ignoring = rms_formula(weaker), ignoring_the_data(problem, control)
    proposal = propose_contrast(Operators.for_design(weaker, control.xp), formula, control, tied)
    value, found = (
        proposed(weaker, formula, proposal).radius,
        [ignoring],
    )
    if value < ignoring.radius:
        contrast = problem.norm.assemble(proposal.G).T
        found = analysed(
            problem, contrast, valid_formulas(problem, epsilon, bound), ignoring, control
        )
    gap = relative_gap(min(value, ignoring.radius), proposal.lower.max(), ignoring.radius)
    return replace(best_of(problem, epsilon, found, ignoring), gap=gap)


def _least_average(
    problem: InverseProblem, epsilon: float, bound: str, control: Control, cap_vacuous: bool = True
) -> LinearEstimator:
    """Without `cap_vacuous`, a cap that is no better than ignoring the data is not imposed."""
    if not is_picture(problem):
        least = least_radius(problem, epsilon, bound, control)
        return AverageDesign(problem, epsilon, bound, control).near(least)
    require_design_fits(problem, together=not problem.norm.is_separable)
    own = replace(control, tol=max(control.tol, _PICTURE_TOL))
    design, ceiling = AverageDesign(problem, epsilon, bound, own), np.inf
    if problem.norm.seminorms == 1 and problem.B.any() and control.time_limit is None:
        # If the least radius is proved above this, the Wiener filter is within the cap.
        radius = design.wiener.radius
        ceiling = (radius if cap_vacuous else min(radius, design.ignoring.radius)) / LARGEST_EXCESS
    aim = ceiling / (1 - own.tol) ** 2  # the search stops short of its aim by up to this much
    least, lower = _search_bounds(problem, epsilon, bound, own, design.ignoring, aim)
    found = design.wiener if lower >= ceiling else design.near(least)
    control.stopped |= own.stopped
    return found


def _by_default(
    problem: InverseProblem, epsilon: float, bound: str, control: Control
) -> LinearEstimator:
    """The least radius guards against signals that the data miss by smoothing all signals.

    That erases a picture, and any whole signal whose radius is not far below the trivial one.
    """
    is_whole = np.array_equal(problem.B, np.eye(problem.B.shape[1]))
    if is_whole and is_picture(problem):
        return _least_average(problem, epsilon, bound, control, cap_vacuous=False)
    least = least_radius(problem, epsilon, bound, control)
    if is_whole and least.radius > WEAK * least.trivial_radius:
        return AverageDesign(problem, epsilon, bound, control).near(least)
    return least


_CRITERIA: dict[str, Callable[..., LinearEstimator]] = {
    "radius": least_radius,
    "average": _least_average,
    "rms": _least_rms,
}
