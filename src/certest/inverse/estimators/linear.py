"""Linear estimates H' omega + offset: their design, and the radius of any H."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from certest.common.archive import storable
from certest.common.checks import Array, choice, fraction, real_array, require_type
from certest.common.threads import blas_threads_for
from certest.inverse.certificates.arguments import BOUNDS, MEANINGS, arguments, rms_formula
from certest.inverse.certificates.consistency import ConsistencyTest
from certest.inverse.certificates.formulas import Formula, Leaf
from certest.inverse.certificates.radius import Multipliers, piece_values, split
from certest.inverse.estimators.base import Estimator, Recovery, dominance, relative_gap
from certest.inverse.estimators.bounds import trivial_bound
from certest.inverse.models.limits import limited_array
from certest.inverse.models.problem import InverseProblem
from certest.inverse.solvers.control import Control, Progress
from certest.inverse.solvers.linear import Proposal, propose_contrast, propose_multipliers
from certest.inverse.solvers.operators import Operators

_IGNORING = Formula("no-data", Leaf("bias"))
_ANALYSIS_TOL = 1e-6


@storable
@dataclass(frozen=True, eq=False, repr=False)
class LinearEstimator(Estimator):
    """The estimate contrast' omega + offset. `argument` names the bound behind its radius."""

    contrast: Array  # H, (m, nu)
    offset: Array  # (nu,)
    argument: str
    multipliers: Multipliers

    @staticmethod
    def from_contrast(
        problem: InverseProblem,
        H: ArrayLike,
        epsilon: float = 0.05,
        offset: ArrayLike | None = None,
        bound: str = "best",
    ) -> "LinearEstimator":
        """The estimator H' omega + offset for anyone's H (m, nu). Its `gap` is NaN."""
        require_type("problem", problem, InverseProblem)
        epsilon = fraction("epsilon", epsilon)
        formulas = arguments(problem, epsilon, choice("bound", bound, BOUNDS))
        contrast = limited_array("H", H, 2, power=2)
        if contrast.shape != (shape := (len(problem.A), len(problem.B))):
            raise ValueError(
                f"H must have shape {shape}, a row for each observation, not {contrast.shape}. "
                "The estimate is H.T @ omega."
            )
        shift = (
            _centring(problem, contrast) if offset is None else real_array("offset", offset, 0, 1)
        )
        if shift.shape not in ((), shape[1:]):
            raise ValueError(f"offset must have {shape[1]} entries, not {len(shift)}.")
        with blas_threads_for(max(problem.A.shape)):
            tol = _ANALYSIS_TOL if problem.signals.constraints == 1 else 1e-4
            control = Control(tol)
            estimator = _analysed(_ignoring(problem, epsilon, control), contrast, formulas, control)
            estimator = replace(estimator, offset=np.full(shape[1], shift))
            return replace(estimator, radius=estimator.certified_radius())

    @property
    def method(self) -> str:
        return "linear estimate"

    @cached_property
    def _formula(self) -> Formula:
        if self.argument == _IGNORING.name and not self.contrast.any():
            return _IGNORING
        formulas = {each.name: each for each in arguments(self.problem, self.epsilon, "best")}
        if self.argument not in formulas:
            raise ValueError(f"The argument {self.argument!r} does not apply to this problem.")
        return formulas[self.argument]

    @cached_property
    def _pieces(self) -> Array:
        return self.problem.norm.roots @ self.contrast.T

    @cached_property
    def _offset_error(self) -> float:
        return float(self.problem.norm(self.offset - _centring(self.problem, self.contrast)))

    def certified_radius(self) -> float:
        values = piece_values(self.problem, self._formula, self._pieces, self.multipliers)
        return float(values.max()) + self._offset_error

    @cached_property
    def rms_bound(self) -> float:
        """The value of (13), which bounds each piece's root-mean-square error. It is no radius."""
        problem = self.problem.second_moments()
        formula = rms_formula(problem)
        with blas_threads_for(max(problem.A.shape)):
            multipliers = propose_multipliers(problem, formula, self._pieces, Control(), 1e-4)
            values = piece_values(problem, formula, self._pieces, multipliers)
        return float(values.max()) + self._offset_error

    @cached_property
    def split(self) -> dict[str, float]:
        """The radius, shared among "bias", "noise" and "uncertainty" as each alone would weigh."""
        shares = split(self.problem, self._formula, self._pieces, self.multipliers)
        parts = {name: share * (self.radius - self._offset_error) for name, share in shares.items()}
        return parts | {"bias": parts["bias"] + self._offset_error}

    @property
    def reasoning(self) -> list[str]:
        if self._formula is _IGNORING or not self.radius:
            return ["The estimate uses no data: it is the centre of the signal set."]
        return [f"The radius comes from {MEANINGS[self.argument]}.", dominance(self.split)]

    @cached_property
    def _consistency(self) -> ConsistencyTest:
        return ConsistencyTest(self.problem, self.epsilon)

    def _recover(self, observations: Array) -> Recovery:
        estimate = observations @ self.contrast + self.offset
        return Recovery(estimate, self._consistency.rejects(observations))


def certify_linear(
    problem: InverseProblem,
    H: ArrayLike,
    epsilon: float = 0.05,
    offset: ArrayLike | None = None,
    bound: str = "best",
) -> float:
    """The radius of the estimate H' omega + offset, for any H of shape (m, nu).

    The default offset is B centre - H' A centre. `LinearEstimator.from_contrast` takes the same
    arguments, and also tells how the radius arises.
    """
    return LinearEstimator.from_contrast(problem, H, epsilon, offset, bound).radius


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
        estimator = (_least_rms if by_rms else least_radius)(problem, epsilon, bound, control)
    estimator.warn_if_weak(control.tol)
    return estimator


def least_radius(
    problem: InverseProblem, epsilon: float, bound: str, control: Control
) -> LinearEstimator:
    """Design for each argument in turn, leaving one as soon as duality shows that it loses."""
    formulas = arguments(problem, epsilon, bound)
    operators = Operators(problem, control.xp, rescale=True)
    best, lower_bounds = _ignoring(problem, epsilon, control), {}
    for formula in formulas if problem.B.any() else ():
        # The paper's own design runs in full unless it is proved worse, so "best" never loses.
        cutoff = best.radius / (1 - control.tol) if formula is formulas[-1] else best.radius
        contrast, proposal = _proposed(operators, formula, control, cutoff)
        lower_bounds[formula] = proposal.lower
        if proposal.lower < best.radius:
            found = _certified(best, contrast, formula, proposal.multipliers)
            best = min(best, found, key=lambda each: each.radius)
    if problem.signals.constraints == 1 and best.contrast.any() and not control.stopped:
        # Here the analysis is cheap, and it makes the radius that of `certify_linear`.
        rivals = [formula for formula, lower in lower_bounds.items() if lower <= best.radius]
        again = _analysed(best, best.contrast, rivals, replace(control, tol=_ANALYSIS_TOL))
        best = min(again, best, key=lambda each: each.radius)
    lower = min(lower_bounds.values(), default=0.0)
    return replace(best, gap=relative_gap(best.radius, lower, best.trivial_radius))


def _least_rms(
    problem: InverseProblem, epsilon: float, bound: str, control: Control
) -> LinearEstimator:
    weaker = problem.second_moments()
    formula, ignoring = rms_formula(weaker), _ignoring(problem, epsilon, control)
    operators = Operators(weaker, control.xp, rescale=True)
    contrast, proposal = _proposed(operators, formula, control, np.inf)
    value = piece_values(
        weaker, formula, problem.norm.roots @ contrast.T, proposal.multipliers
    ).max()
    best = ignoring
    if value < ignoring.radius:
        best = _analysed(ignoring, contrast, arguments(problem, epsilon, bound), control)
    gap = relative_gap(min(float(value), ignoring.radius), proposal.lower, ignoring.radius)
    return replace(best, gap=gap)


def _proposed(
    operators: Operators, formula: Formula, control: Control, cutoff: float
) -> tuple[Array, Proposal]:
    norm = operators.problem.norm
    proposal = propose_contrast(operators, formula, control, not norm.is_separable, cutoff)
    return norm.assemble(proposal.G).T, proposal


def _centring(problem: InverseProblem, contrast: Array) -> Array:
    centre = problem.signals.centre
    return problem.B @ centre - (problem.mean_matrix @ centre) @ contrast


def _ignoring(problem: InverseProblem, epsilon: float, control: Control) -> LinearEstimator:
    """The estimator with H = 0."""
    radius, multipliers = trivial_bound(problem, control)
    contrast = np.zeros((len(problem.A), len(problem.B)))
    offset = _centring(problem, contrast)
    return LinearEstimator(
        problem, epsilon, radius, np.nan, radius, contrast, offset, _IGNORING.name, multipliers
    )


def _certified(
    like: LinearEstimator, contrast: Array, formula: Formula, multipliers: Multipliers
) -> LinearEstimator:
    offset = _centring(like.problem, contrast)
    estimator = replace(
        like, contrast=contrast, offset=offset, argument=formula.name, multipliers=multipliers
    )
    return replace(estimator, radius=estimator.certified_radius())


def _analysed(
    like: LinearEstimator, contrast: Array, formulas: Sequence[Formula], control: Control
) -> LinearEstimator:
    """The contrast with the least of its radii."""
    if not contrast.any():
        return _ignoring(like.problem, like.epsilon, control)
    problem, found = like.problem, list[LinearEstimator]()
    G = problem.norm.roots @ contrast.T
    for formula in formulas:
        cutoff = min((each.radius for each in found), default=np.inf)
        multipliers = propose_multipliers(problem, formula, G, control, control.tol, cutoff)
        found.append(_certified(like, contrast, formula, multipliers))
    return min(found, key=lambda each: each.radius, default=like)
