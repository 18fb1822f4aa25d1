"""The admissible set (19): the columns h whose disturbance h' zeta rarely exceeds 1."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from certest.common.archive import storable
from certest.common.checks import Array
from certest.inverse.certificates.arguments import deviation, simplified
from certest.inverse.certificates.formulas import Formula
from certest.inverse.certificates.radius import Multipliers, seminorm_radii, separate_sizes
from certest.inverse.certificates.tails import tolerable_rate
from certest.inverse.models.problem import InverseProblem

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
        return simplified(self.problem, Formula("admissible set", deviation(self.problem)))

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
        """Levels (M,) that sum to `budget` and nearly minimise sum_j (c(delta_j) scales_j)^2."""
        levels = np.full(len(scales), budget / len(scales))
        for _ in range(12):
            gain = scales**2 * (self.factor(0.99 * levels) ** 2 - self.factor(levels) ** 2)
            levels = np.sqrt(levels * np.maximum(gain / gain.max(), 1e-12))
            levels *= budget / levels.sum()
        return levels
