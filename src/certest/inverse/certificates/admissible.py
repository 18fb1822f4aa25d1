"""The admissible set (19), and the radius (24) of a polyhedral estimate whose columns lie in it.

A column h is admissible if its disturbance h' zeta rarely exceeds 1.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from certest.common.archive import storable
from certest.common.checks import Array
from certest.inverse.certificates.arguments import disturbance_scale, simplified
from certest.inverse.certificates.binomial import tolerable_rate
from certest.inverse.certificates.formulas import Formula
from certest.inverse.certificates.quadratic import squared_norm_bounds
from certest.inverse.certificates.radius import Multipliers, seminorm_radii, separate_sizes
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.semidefinite import rounding
from certest.inverse.models.signals import Ellitope, Indices

_PAPER_MEDIAN_FACTOR = 4.0  # half of the chi = 8 of section 3.7


@storable
@dataclass(frozen=True, eq=False)
class AdmissibleSet:
    """h is admissible at level delta when factor(delta) scale(h) <= 1.

    The scale is sigma |h| + |A[h]|_X, or their root sum of squares under independence. With
    `paper` it is twice the larger, as in (21)-(23). With several `blocks`, the statistic is the
    median of h' omega over that many independent observations.
    """

    problem: InverseProblem
    paper: bool
    blocks: int = 1

    @cached_property
    def formula(self) -> Formula:
        """The scale of one column, which is a contrast of height 1."""
        return simplified(self.problem, Formula("admissible set", disturbance_scale(self.problem)))

    def factor(self, levels: Array) -> Array:
        """c(delta): the statistic exceeds c times the scale with probability at most delta."""
        chebyshev = tolerable_rate(self.blocks, (self.blocks + 1) // 2, levels) ** -0.5
        if self.blocks > 1:
            return np.asarray(np.maximum(chebyshev, _PAPER_MEDIAN_FACTOR if self.paper else 0))
        if not self.problem.is_sub_gaussian:
            return chebyshev
        if self.problem.is_gaussian and not self.paper:
            return np.asarray(-ndtri(levels / 2))
        chernoff = np.sqrt(2 * np.log(2 / levels))
        return np.asarray(chernoff if self.paper else np.minimum(chernoff, chebyshev))

    def scales(self, H: Array, multipliers: Array) -> Array:
        """Upper bounds (M,) of the columns' scales, from multipliers (M, K) for (23)."""
        G, formula = H.T[:, None, :], self.formula
        proof = Multipliers(np.empty(0), (multipliers,) * len(formula.terms))
        if not H.size:
            return np.empty(0)
        if self.paper:
            scales = 2 * separate_sizes(self.problem, formula, G, proof).max(axis=1)
        else:
            scales = seminorm_radii(self.problem, formula, G, proof)
        # Even a noiseless observation is rounded, and so is the residual that is checked.
        return np.asarray(np.maximum(scales, self.problem.resolution @ np.abs(H)))

    def allot(self, scales: Array, budget: float) -> Array:
        """Rows of levels that sum to `budget` and nearly minimise sum_j (c(delta_j) scales_j)^2."""
        levels = np.full(scales.shape, budget / scales.shape[-1])
        for _ in range(12):
            gain = scales**2 * (self.factor(0.99 * levels) ** 2 - self.factor(levels) ** 2)
            levels = np.sqrt(levels * np.maximum(gain / gain.max(axis=-1, keepdims=True), 1e-12))
            levels *= budget / levels.sum(axis=-1, keepdims=True)
        return levels


def unresolved_set(problem: InverseProblem, H: Array) -> Ellitope:
    """{z in signals - centre: |H' A z|_inf <= 1}, which holds half of any error in the signal."""
    return problem.ellitope.with_slabs(H.T @ problem.mean_matrix)


@storable
@dataclass(frozen=True, eq=False)
class PolyhedralProof:
    """The multipliers behind a polyhedral radius."""

    admissible: AdmissibleSet
    levels: Array  # (M,): the probability delta_j that each column is allowed to fail
    column_multipliers: Array  # (M, K): for (23)
    blocks: tuple[Indices, ...]  # for each seminorm, the columns that its bound uses
    piece_multipliers: tuple[Array, ...]  # for each seminorm, (mu, v) of (24)

    def radii(self, H: Array, epsilon: float) -> Array:
        """(24) of each seminorm, for H (m, M); infinite unless every column is admissible."""
        admissible, problem = self.admissible, self.admissible.problem
        if not ((self.levels > 0).all() and self.levels.sum() <= epsilon):
            return np.full(len(self.blocks), np.inf)
        widths = admissible.factor(self.levels) * admissible.scales(H, self.column_multipliers)
        if not (widths <= 1).all():
            return np.full(len(self.blocks), np.inf)
        squares = [
            squared_norm_bounds(unresolved_set(problem, H[:, block]), target[None], mu[None])[0]
            for target, block, mu in zip(
                problem.targets, self.blocks, self.piece_multipliers, strict=True
            )
        ]
        # With no column the estimate is the centre, and the error is one signal, not two.
        diameter = 2 if H.shape[1] or admissible.paper else 1
        extent = problem.ellitope.extents
        slack = rounding(len(extent)) * np.linalg.norm(np.abs(problem.targets) @ extent, axis=1)
        return np.asarray(diameter * np.sqrt(squares) + slack)
