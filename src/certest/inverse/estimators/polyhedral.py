"""Polyhedral estimates (17): B u, for a u in the signal set with |H'(A u - omega)|_inf least."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from certest.common.archive import storable
from certest.common.checks import Array, choice, count, fraction
from certest.common.threads import blas_threads_for
from certest.common.wording import rounded_up
from certest.inverse.certificates.admissible import AdmissibleSet, PolyhedralProof
from certest.inverse.certificates.arguments import BOUNDS, PAPER
from certest.inverse.certificates.consistency import ConsistencyTest
from certest.inverse.estimators.certified import ignoring_the_data
from certest.inverse.estimators.estimator_base import RadiusEstimator, relative_gap
from certest.inverse.estimators.polyhedral_contrasts import (
    Contrast,
    admissible_contrast,
    descended,
    paper_rounding,
)
from certest.inverse.estimators.recovery import Recovery
from certest.inverse.estimators.reductions import reduced
from certest.inverse.models.limits import limited_array
from certest.inverse.models.problem import InverseProblem, require_dense
from certest.inverse.models.radius_matrices import require_design_fits
from certest.inverse.solvers.control import Control, Progress
from certest.inverse.solvers.factored import Factors
from certest.inverse.solvers.least_residual import LeastResidual
from certest.inverse.solvers.polyhedral_programs import propose_relaxation, relaxation_tol
from certest.inverse.solvers.spectratope import compatibility


@storable
@dataclass(frozen=True, eq=False, repr=False)
class PolyhedralEstimator(RadiusEstimator):
    """The estimate ``B u``, for the signal u in the set that best explains some linear tests.

    That u minimises the largest entry of ``abs(contrast.T @ (A @ u - omega))``.

    Parameters
    ----------
    problem, epsilon, radius, gap, trivial_radius : object
        As in `RadiusEstimator`.
    contrast : ndarray (m, M)
        A column for each test.
    relaxation : float
        The value of the paper's design problem (30), as the solver found it. `gap` refers to it.
    proof : object
        The multipliers from which the radius (24) is computed.
    notes : dict
        As in `Estimator`.

    Attributes
    ----------
    a_priori_radius : float
        What the paper promises for that relaxation, or `radius` if that is larger.
    """

    contrast: Array  # H, (m, M)
    relaxation: float
    proof: PolyhedralProof

    @property
    def method(self) -> str:
        return "polyhedral estimate"

    @property
    def a_priori_radius(self) -> float:
        """2 sqrt(kappa) Opt: what the paper promises of its rounding on an ellipsoid.

        Opt is the solver's figure, so this is never let fall below the certified radius.
        """
        m, n = self.problem.A.shape
        q = sum(family.count for family in self.problem.families)
        promised = 2 * np.sqrt(compatibility(m, m + n + q + 1)) * self.relaxation
        return float(np.maximum(promised, self.radius))

    @property
    def reasoning(self) -> list[str]:
        if not self.contrast.size:
            return ["The estimate uses no data: it is the centre of the signal set."]
        columns = self.contrast.shape[1]
        lines = [f"The radius is the bound (24) of {PAPER}, for {columns} tests of the readings."]
        if np.isfinite(self.relaxation):
            lines.append(
                f"Their design problem (30) has the value {self.relaxation:.4g}, for which they "
                f"promise a radius of {rounded_up(self.a_priori_radius)}."
            )
        return lines

    def attainable(self, tol: float) -> float:
        return relaxation_tol(self.problem, tol)

    def _seminorm_radii(self) -> Array:
        proof = replace(self.proof, admissible=replace(self.proof.admissible, problem=self.problem))
        return proof.radii(self.contrast, self.epsilon)

    def _proved_radius(self) -> float:
        return float(self._seminorm_radii().max())

    @cached_property
    def _proved_radii(self) -> Array:
        """(nu,): bounds of each quantity's error, which all hold with probability 1 - epsilon."""
        return self.problem.norm.coordinate_bounds(np.minimum(self._seminorm_radii(), self.radius))

    @property
    def rests_on_gaussian_bound(self) -> bool:
        """Whether every column is tested alone, at one level, by the normal quantile."""
        return self.proof.admissible.blocks == 1 and np.allclose(
            self.proof.levels * self.contrast.shape[1], self.epsilon, rtol=1e-6, atol=0
        )

    def with_gaussian_bound(self, problem: InverseProblem) -> "PolyhedralEstimator":
        """These columns on another, Gaussian problem."""
        H = self.contrast if self.contrast.size else np.zeros((len(problem.A), 1))
        return certify_polyhedral(problem, H, self.epsilon)

    @cached_property
    def _least_residual(self) -> LeastResidual:
        return LeastResidual(self.problem.ellitope, self.contrast.T @ self.problem.mean_matrix)

    def recover_signals(self, observations: Array) -> tuple[Array, Array]:
        """The u (batch, n) and their residuals (batch,), for observations (batch, blocks, m)."""
        problem, H = self.problem, self.contrast
        centre = problem.ellitope.centre
        if not H.size:
            return np.tile(centre, (len(observations), 1)), np.zeros(len(observations))
        statistics = np.median((observations - problem.mean_matrix @ centre) @ H, axis=1)
        with blas_threads_for(len(centre)):
            z = self._least_residual(np.clip(statistics, -1e30, 1e30))
        return centre + z, np.abs(z @ problem.mean_matrix.T @ H - statistics).max(axis=1)

    def _recover(self, observations: Array) -> Recovery:
        blocks = observations.reshape(len(observations), self.proof.admissible.blocks, -1)
        signals, residuals = self.recover_signals(blocks)
        if not self.contrast.size:  # there is no residual to judge by
            rejected = ConsistencyTest(self.problem, self.epsilon).rejects(blocks)
            residuals = 2 * rejected.mean(axis=1)
        return Recovery(signals @ self.problem.B.T, ~(residuals <= 1))


@storable
@dataclass(frozen=True, eq=False)
class Relaxation:
    """A solution of (30): Theta_l = factors[l]' factors[l], with its value and a lower bound."""

    admissible: AdmissibleSet
    epsilon: float
    tol: float
    factors: Array  # (L, J, m)
    mu: Array  # (L, K)
    value: float
    lower: float


def relax(
    problem: InverseProblem,
    epsilon: float = 0.05,
    bound: str = "best",
    solver: str = "native",
    tol: float = 1e-3,
) -> Relaxation:
    """The first half of `design_polyhedral`: solve (30)."""
    require_dense(problem)
    admissible = AdmissibleSet(problem, choice("bound", bound, BOUNDS) == "paper")
    with blas_threads_for(max(problem.A.shape)):
        return _relax(admissible, fraction("epsilon", epsilon), Control(tol, solver))


def extract(relaxation: Relaxation, seed: int = 0) -> PolyhedralEstimator:
    """The second half of `design_polyhedral`: turn Theta into a contrast, and certify it."""
    with blas_threads_for(max(relaxation.admissible.problem.A.shape)):
        return _extract(relaxation, count("seed", seed, 0), Control(relaxation.tol))


def design_polyhedral(
    problem: InverseProblem,
    epsilon: float = 0.05,
    bound: str = "best",
    seed: int = 0,
    solver: str = "native",
    tol: float = 1e-3,
    *,
    time_limit: float | None = None,
    progress: Callable[[Progress], bool | None] | None = None,
) -> PolyhedralEstimator:
    """Design a polyhedral estimate, which stays within the signal set, with a certified radius.

    Parameters
    ----------
    problem : InverseProblem
        As in `design_linear`, but with no `Convolution`, `resolution` or normalised readings.
    epsilon : float, default 0.05
        The probability with which the radius may be exceeded.
    bound : {"best", "paper"}, default "best"
        "paper" solves the relaxation (30) and rounds it at random. "best" goes on to improve the
        tests themselves, with the least tail bound that the declared noise justifies.
    seed : int, default 0
        The seed of the randomised rounding.
    solver, tol, time_limit, progress : object
        As in `design_linear`.

    Returns
    -------
    PolyhedralEstimator
        Each estimate takes a small convex program.

    References
    ----------
    Y. Bekri, A. Juditsky and A. Nemirovski, "Estimation from Indirect Observations under Stochastic
    Uncertainty in Observation Matrix". Section 3.

    Examples
    --------
    >>> import numpy as np, certest as ce
    >>> A = np.array([[1.0, 0.2], [0.3, 1.0], [0.5, 0.5]])
    >>> problem = ce.InverseProblem(A, noise=ce.Gaussian(0.01), signals=ce.Ellitope.ball(2))
    >>> ce.design_polyhedral(problem).recover(A @ [0.3, 0.7]).round(2)
    array([0.3, 0.7])
    """
    require_dense(problem)
    control = Control(tol, solver, time_limit, progress)
    paper = choice("bound", bound, BOUNDS) == "paper"
    epsilon, seed = fraction("epsilon", epsilon), count("seed", seed, 0)

    def design(known: InverseProblem, level: float) -> PolyhedralEstimator:
        return design_in_admissible_set(AdmissibleSet(known, paper), level, seed, control)

    with blas_threads_for(max(problem.A.shape)):
        estimator: PolyhedralEstimator = reduced(problem, epsilon, design, linear=False)
    estimator.warn_if_weak(control.tol)
    return estimator


def certify_polyhedral(
    problem: InverseProblem, H: ArrayLike, epsilon: float = 0.05, bound: str = "best"
) -> PolyhedralEstimator:
    """Certify the polyhedral estimate of any linear tests.

    Parameters
    ----------
    problem : InverseProblem
        As in `certify_linear`.
    H : array_like (m, M)
        A column for each test. Each is scaled so that its noise exceeds 1 with probability at
        most ``epsilon / M``.
    epsilon : float, default 0.05
        The probability with which the radius may be exceeded.
    bound : {"best", "paper"}, default "best"
        The least tail bound that the declared noise justifies, or the one in the paper.

    Returns
    -------
    PolyhedralEstimator
        Its radius is the paper's (24).

    References
    ----------
    Y. Bekri, A. Juditsky and A. Nemirovski, "Estimation from Indirect Observations under Stochastic
    Uncertainty in Observation Matrix". Section 3.

    Examples
    --------
    >>> import numpy as np, certest as ce
    >>> A = np.array([[1.0, 0.2], [0.3, 1.0], [0.5, 0.5]])
    >>> problem = ce.InverseProblem(A, noise=ce.Gaussian(0.01), signals=ce.Ellitope.ball(2))
    >>> ce.certify_polyhedral(problem, np.eye(3)).radius < 0.2
    True
    """
    require_dense(problem)
    problem.require_radius_model()
    columns, epsilon = limited_array("H", H, 2, power=2), fraction("epsilon", epsilon)
    if len(columns) != len(problem.A):
        raise ValueError(f"H must have {len(problem.A)} rows, as A does, not {len(columns)}.")
    admissible = AdmissibleSet(problem, choice("bound", bound, BOUNDS) == "paper")
    columns, control = columns[:, columns.any(axis=0)], Control(1e-4)
    everything = np.arange(columns.shape[1])
    levels = np.full(len(everything), epsilon) / len(everything)
    owned = (everything,) * problem.norm.seminorms
    with blas_threads_for(max(problem.A.shape)):
        contrast = admissible_contrast(admissible, columns, levels, owned, control)
        return _estimator(
            contrast, epsilon, ignoring_the_data(problem, control).radius, np.nan, np.nan
        )


def design_in_admissible_set(
    admissible: AdmissibleSet, epsilon: float, seed: int, control: Control
) -> PolyhedralEstimator:
    """`design_polyhedral` for any admissible set."""
    return control.best_in_time(lambda own: _extract(_relax(admissible, epsilon, own), seed, own))


def _relax(admissible: AdmissibleSet, epsilon: float, control: Control) -> Relaxation:
    problem = admissible.problem
    (seminorms, height, _), m = problem.targets.shape, len(problem.A)
    require_design_fits(problem, together=True)
    found = None
    if problem.B.any():
        chi = 2 * replace(admissible, paper=True).factor(np.array(epsilon / (seminorms * m)))
        found = propose_relaxation(problem, float(chi), control, tall=not admissible.paper)
    if found is None:
        mu = np.ones((seminorms, problem.ellitope.constraints))
        found = Factors(
            np.zeros((seminorms, height, m)), mu, np.nan if problem.B.any() else 0.0, 0.0
        )
    return Relaxation(admissible, epsilon, control.tol, found.F, found.mu, found.upper, found.lower)


def _extract(relaxation: Relaxation, seed: int, control: Control) -> PolyhedralEstimator:
    admissible, epsilon = relaxation.admissible, relaxation.epsilon
    problem = admissible.problem
    start = Factors(relaxation.factors, relaxation.mu, relaxation.value, relaxation.lower)
    trivial = ignoring_the_data(problem, control).radius
    has_start, gap = relaxation.factors.any(), np.nan if np.isnan(relaxation.lower) else 1.0
    if np.isfinite(relaxation.value + relaxation.lower):
        gap = relative_gap(relaxation.value, relaxation.lower, trivial)
    no_columns = (np.arange(0),) * problem.norm.seminorms
    nothing = admissible_contrast(
        admissible, np.empty((len(problem.A), 0)), np.empty(0), no_columns, control
    )
    options = [_estimator(nothing, epsilon, trivial, relaxation.value, gap)]

    def consider(contrast: Contrast) -> float:
        options.append(_estimator(contrast, epsilon, trivial, relaxation.value, gap))
        return min(option.radius for option in options)

    rounds = admissible.paper
    if has_start and not admissible.paper:
        # No contrast in the paper's set has a radius below 2 Opt, and its rounding has m columns.
        may_lose = consider(descended(admissible, start, epsilon, control)) > 2 * start.lower
        rounds = may_lose and not (problem.is_tall or control.is_late)
    if has_start and rounds:
        consider(paper_rounding(replace(admissible, paper=True), start, epsilon, seed, control))
    return min(options, key=lambda option: option.radius)


def _estimator(
    contrast: Contrast, epsilon: float, trivial: float, relaxation: float, gap: float
) -> PolyhedralEstimator:
    H, proof = contrast
    radius, problem = float(proof.radii(H, epsilon).max()), proof.admissible.problem
    return PolyhedralEstimator(problem, epsilon, radius, gap, trivial, H, relaxation, proof)
