"""The reliable estimate of section 2.3: geometric medians of the seminorms, made to agree."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from certest.common.archive import storable
from certest.common.checks import Array
from certest.inverse.certificates.arguments import PAPER, deviation_formula, rms_formula
from certest.inverse.certificates.binomial import MEDIAN_INEXACTNESS, PAPER_EXPONENT, MedianPlan
from certest.inverse.certificates.consistency import ConsistencyTest
from certest.inverse.certificates.formulas import Formula
from certest.inverse.certificates.radius import Multipliers, seminorm_radii, split
from certest.inverse.estimators.certified import ignoring_the_data
from certest.inverse.estimators.estimator_base import RadiusEstimator, dominance, relative_gap
from certest.inverse.estimators.recovery import Recovery
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.radius_matrices import require_design_fits
from certest.inverse.models.semidefinite import EPS
from certest.inverse.solvers.control import Control
from certest.inverse.solvers.linear_proposals import propose_contrast, propose_radius_multipliers
from certest.inverse.solvers.operators import Operators
from certest.regression.solvers.median import geometric_median

_AGREEMENT_STEPS = 500


def paper_repeats(seminorms: int, epsilon: float) -> int:
    """The repeats that Proposition 2.2 needs: ln(L / epsilon) / 0.106982."""
    return int(np.ceil(np.log(seminorms / epsilon) / PAPER_EXPONENT))


@storable
@dataclass(frozen=True, eq=False, repr=False)
class MedianEstimator(RadiusEstimator):
    """Takes `plan.blocks` independent observations of `problem`, each of them a block's mean."""

    pieces: Array  # G_l = R_l^(1/2) H_l', (L, r, m)
    multipliers: Multipliers
    plan: MedianPlan
    paper: bool

    @property
    def method(self) -> str:
        return "geometric median of linear estimates"

    @property
    def observation_shape(self) -> tuple[int, ...]:
        return self.plan.blocks, len(self.problem.A)

    @property
    def contrast(self) -> Array:
        """H (m, nu), or one for each seminorm (L, m, nu) when the norm's seminorms overlap."""
        norm = self.problem.norm
        if norm.is_separable:
            return norm.assemble(self.pieces).T
        return np.asarray(np.linalg.pinv(norm.roots) @ self.pieces).mT

    @property
    def rms_bound(self) -> float:
        """An upper bound of (13) for one observation, and for the paper's design its value."""
        formula = rms_formula(self.problem)
        multipliers = self.multipliers
        if not self.paper:
            multipliers = propose_radius_multipliers(
                self.problem, formula, self.pieces, Control(), 1e-4
            )
        return float(seminorm_radii(self.problem, formula, self.pieces, multipliers).max())

    @property
    def argument(self) -> str:
        """The bound behind the radius."""
        return "paper-median" if self.paper else "median"

    @cached_property
    def split(self) -> dict[str, float]:
        """The radius, divided among "bias", "noise" and "uncertainty" as each alone would weigh."""
        formula = _formula(self.problem, self.plan, self.epsilon, self.paper)
        worst = int(self._median_radii.argmax())
        fractions = split(self.problem, formula, self.pieces, self.multipliers, worst)
        return {name: fraction * self.radius for name, fraction in fractions.items()}

    @property
    def reasoning(self) -> list[str]:
        source = (
            f"The radius is 8 times the bound (13) of {PAPER}, by their Proposition 2.2."
            if self.paper
            else f"The radius holds while at most {self.plan.bad} of the {self.plan.blocks} blocks "
            "lie far from their mean, which has an exact binomial probability."
        )
        return [source, dominance(self.split)]

    @cached_property
    def _median_radii(self) -> Array:
        """(L,): how far each seminorm's median can be from the truth."""
        formula = _formula(self.problem, self.plan, self.epsilon, self.paper)
        values = seminorm_radii(self.problem, formula, self.pieces, self.multipliers)
        return values * _factors(self.problem, self.plan, self.epsilon, self.paper)[0]

    @cached_property
    def _seminorm_radii(self) -> Array:
        return self._median_radii * _factors(self.problem, self.plan, self.epsilon, self.paper)[1]

    def _proved_radius(self) -> float:
        return float(self._seminorm_radii.max())

    @property
    def _proved_radii(self) -> Array:
        """(nu,): bounds of each quantity's error, which all hold with probability 1 - epsilon."""
        return self.problem.norm.coordinate_bounds(self._seminorm_radii)

    @cached_property
    def _consistency(self) -> ConsistencyTest:
        return ConsistencyTest(self.problem, self.epsilon / (2 * self.plan.blocks) ** 2)

    def _recover(self, observations: Array) -> Recovery:
        problem = self.problem
        centre = problem.ellitope.centre
        centred = observations - problem.mean_matrix @ centre
        medians, trusted = [], np.ones(len(observations), dtype=bool)
        for G in self.pieces:
            points = centred @ G.T
            medians.append(geometric_median(points))
            trusted &= _is_median(points, medians[-1])
        images = np.stack(medians).mT
        if problem.norm.is_separable:
            estimate = problem.norm.assemble(images).T
        else:
            estimate, agreed = _agreement(problem.norm.roots, images, self._median_radii)
            trusted &= agreed
        trusted &= self._consistency.rejects(observations).mean(axis=1) <= 0.5
        return Recovery(problem.B @ centre + estimate, ~trusted)


def median_estimator(
    problem: InverseProblem,
    plan: MedianPlan,
    epsilon: float,
    paper: bool,
    control: Control,
) -> MedianEstimator:
    """Design each seminorm's contrast on its own, for one block's observation `problem`."""
    formula = _formula(problem, plan, epsilon, paper)
    require_design_fits(problem, together=False)
    operators = Operators.for_design(problem, control.xp)
    found = propose_contrast(operators, formula, control, tied=False)
    trivial = ignoring_the_data(problem, control).radius
    value = seminorm_radii(problem, formula, found.G, found.multipliers).max()
    gap = relative_gap(float(value), found.lower.max(), trivial)
    to_median, to_estimate = _factors(problem, plan, epsilon, paper)
    radius = float(value * to_median * to_estimate)
    return MedianEstimator(
        problem, epsilon, radius, gap, trivial, found.G, found.multipliers, plan, paper
    )


def _factors(
    problem: InverseProblem, plan: MedianPlan, epsilon: float, paper: bool
) -> tuple[float, float]:
    """From the formula's value to a median's radius, and from that to the estimate's."""
    if not paper:
        return 1, 1 if problem.norm.is_separable else 2
    # The paper's 4 is checked by the exact tail, which also covers an inexact median.
    return max(4.0, plan.factor(epsilon / problem.norm.seminorms)), 2


def _formula(problem: InverseProblem, plan: MedianPlan, epsilon: float, paper: bool) -> Formula:
    if paper:
        return rms_formula(problem)
    return deviation_formula(problem, "median", plan.factor(epsilon / problem.norm.seminorms))


def _is_median(points: Array, medians: Array) -> NDArray[np.bool_]:
    """Whether the least subgradient of sum_k |points_k - median| is as small as was assumed."""
    differences = points - medians[:, None]
    distances = np.hypot.reduce(differences, axis=2, initial=0)
    coincident = distances <= 16 * EPS * np.linalg.norm(medians, axis=1, keepdims=True)
    pull = (differences / np.where(coincident, np.inf, distances)[:, :, None]).sum(axis=1)
    least = np.linalg.norm(pull, axis=1) - coincident.sum(axis=1)
    return np.asarray(least <= MEDIAN_INEXACTNESS * points.shape[1])


def _agreement(roots: Array, medians: Array, radii: Array) -> tuple[Array, NDArray[np.bool_]]:
    """Points w (batch, nu) with |roots[l] w - medians[l]| <= radii[l], and where one was found.

    Lawson's reweighted least squares, for medians of shape (L, r, batch).
    """
    radii = np.maximum(radii, 1e-6 * radii.max() + 1e-150)[:, None, None]
    roots, medians = roots / radii, (medians / radii).transpose(2, 0, 1)
    forms, pulls = roots.mT @ roots, np.einsum("lrn,blr->bln", roots, medians)
    weights = np.ones(medians.shape[:2])
    estimate, agreed = np.zeros((len(medians), roots.shape[2])), np.zeros(len(medians), dtype=bool)
    rows = np.arange(len(medians))
    for _ in range(_AGREEMENT_STEPS):
        right = np.einsum("bl,bln->bn", weights, pulls[rows])[:, :, None]
        estimate[rows] = np.linalg.solve(np.tensordot(weights, forms, 1), right)[:, :, 0]
        misses = np.linalg.norm(np.tensordot(estimate[rows], roots, (1, 2)) - medians[rows], axis=2)
        agreed[rows] = misses.max(axis=1) <= 1
        # A weighted mean square above 1 proves that the balls do not meet.
        going = ~agreed[rows] & ((weights * misses**2).sum(axis=1) <= weights.sum(axis=1))
        if not going.any():
            break
        rows, weights = rows[going], (weights * misses)[going]
        weights = weights / weights.sum(axis=1, keepdims=True) + 1e-9
    return estimate, agreed
