"""Linear estimates H' omega + offset: the estimator, and the radius of any H."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from certest.common.archive import storable
from certest.common.checks import Array, choice, fraction, real_array, require_type
from certest.common.threads import blas_threads_for
from certest.inverse.certificates.arguments import BOUNDS, MEANINGS, arguments, rms_formula
from certest.inverse.certificates.consistency import ConsistencyTest
from certest.inverse.certificates.formulas import Formula
from certest.inverse.certificates.radius import Multipliers, piece_values, split
from certest.inverse.estimators.base import Estimator, Recovery, dominance
from certest.inverse.estimators.bounds import NO_DATA, trivial_bound
from certest.inverse.models.limits import limited_array
from certest.inverse.models.problem import InverseProblem
from certest.inverse.solvers.control import Control
from certest.inverse.solvers.linear import propose_multipliers

ANALYSIS_TOL = 1e-6


@storable
@dataclass(frozen=True, eq=False, repr=False)
class LinearEstimator(Estimator):
    """The estimate contrast' omega + offset. `argument` names the bound behind its radius."""

    contrast: Array  # H, (m, nu)
    offset: Array  # (nu,)
    argument: str
    multipliers: Multipliers
    rivals_left: bool = False  # whether the design stopped before other bounds were ruled out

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
        problem.require_radius_model()
        epsilon = fraction("epsilon", epsilon)
        formulas = arguments(problem, epsilon, choice("bound", bound, BOUNDS))
        contrast = limited_array("H", H, 2, power=2)
        if contrast.shape != (shape := (len(problem.A), len(problem.B))):
            raise ValueError(
                f"H must have shape {shape}, a row for each observation, not {contrast.shape}. "
                "The estimate is H.T @ omega."
            )
        if offset is None:
            shift = _centring(problem, contrast)
        else:
            shift = real_array("offset", offset, 0, 1)
        if shift.shape not in ((), shape[1:]):
            raise ValueError(f"offset must have {shape[1]} entries, not {len(shift)}.")
        with blas_threads_for(max(problem.A.shape)):
            tol = ANALYSIS_TOL if problem.ellitope.constraints == 1 else 1e-4
            control = Control(tol)
            ignoring = ignoring_the_data(problem, epsilon, control)
            estimator = analysed(ignoring, contrast, formulas, control)
            estimator = replace(estimator, offset=np.full(shape[1], shift))
            return replace(estimator, radius=estimator.certified_radius())

    @property
    def method(self) -> str:
        return "linear estimate"

    @cached_property
    def _formula(self) -> Formula:
        if self.argument == NO_DATA.name and not self.contrast.any():
            return NO_DATA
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

    @property
    def rests_on_gaussian_bound(self) -> bool:
        """Whether the radius is the bias plus a multiple of the deviation, or uses no data."""
        return self.argument in ("gaussian", NO_DATA.name)

    def with_gaussian_bound(self, problem: InverseProblem) -> "LinearEstimator":
        """This contrast on another, Gaussian problem, or none if that is no better."""
        control = Control(1e-4)
        ignoring = ignoring_the_data(problem, self.epsilon, control)
        formulas = [f for f in arguments(problem, self.epsilon, "best") if f.name == "gaussian"]
        found = analysed(ignoring, self.contrast, formulas, control)
        return min(found, ignoring, key=lambda each: each.radius)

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
        if self._formula is NO_DATA or not self.radius:
            return ["The estimate uses no data: it is the centre of the signal set."]
        lines = [f"The radius comes from {MEANINGS[self.argument]}.", dominance(self.split)]
        if self.rivals_left:
            lines.append("The gap is that bound's: the design stopped before ruling out others.")
        return lines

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


def _centring(problem: InverseProblem, contrast: Array) -> Array:
    centre = problem.ellitope.centre
    return problem.B @ centre - (problem.mean_matrix @ centre) @ contrast


def ignoring_the_data(problem: InverseProblem, epsilon: float, control: Control) -> LinearEstimator:
    """The estimator with H = 0."""
    radius, multipliers = trivial_bound(problem, control)
    contrast = np.zeros((len(problem.A), len(problem.B)))
    offset = _centring(problem, contrast)
    return LinearEstimator(
        problem, epsilon, radius, np.nan, radius, contrast, offset, NO_DATA.name, multipliers
    )


def certified(
    like: LinearEstimator, contrast: Array, formula: Formula, multipliers: Multipliers
) -> LinearEstimator:
    """The contrast with the radius that these multipliers prove, on the problem of `like`."""
    offset = _centring(like.problem, contrast)
    estimator = replace(
        like, contrast=contrast, offset=offset, argument=formula.name, multipliers=multipliers
    )
    return replace(estimator, radius=estimator.certified_radius())


def analysed(
    like: LinearEstimator, contrast: Array, formulas: Sequence[Formula], control: Control
) -> LinearEstimator:
    """The contrast with the least of its radii."""
    if not contrast.any():
        return ignoring_the_data(like.problem, like.epsilon, control)
    problem, found = like.problem, list[LinearEstimator]()
    G = problem.norm.roots @ contrast.T
    for formula in formulas:
        cutoff = min((each.radius for each in found), default=np.inf)
        multipliers = propose_multipliers(problem, formula, G, control, control.tol, cutoff)
        found.append(certified(like, contrast, formula, multipliers))
    return min(found, key=lambda each: each.radius, default=like)
