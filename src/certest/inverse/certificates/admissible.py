"""The admissible set (19): the columns h whose disturbance h' zeta rarely exceeds 1."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from certest.common.archive import storable
from certest.common.checks import Array
from certest.inverse.certificates.arguments import deviation, simplified
from certest.inverse.certificates.formulas import Formula
from certest.inverse.certificates.radius import Multipliers, piece_values, separate_sizes
from certest.inverse.certificates.tails import tolerable_rate
from certest.inverse.models.problem import InverseProblem

_PAPER_MEDIAN_FACTOR = 4.0  # half of the chi = 8 of section 3.7
_CHUNK_NUMBERS = 2**22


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
        """The scale of one column, which is a piece of height 1."""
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

    def chunks(self, columns: int) -> list[slice]:
        """Runs of columns that are small enough to be treated at once."""
        step = max(1, _CHUNK_NUMBERS // max(self.problem.A.shape) ** 2)
        return [slice(first, first + step) for first in range(0, columns, step)]

    def scales(self, H: Array, multipliers: Array) -> Array:
        """Upper bounds (M,) of the columns' scales, from multipliers (M, K) for (23)."""
        scales: list[Array] = [np.empty(0)]
        for chunk in self.chunks(H.shape[1]):
            G = H.T[chunk, None, :]
            proof = Multipliers(np.empty(0), (multipliers[chunk],) * len(self.formula.terms))
            if self.paper:
                scales.append(2 * separate_sizes(self.problem, self.formula, G, proof).max(axis=1))
            else:
                scales.append(piece_values(self.problem, self.formula, G, proof))
        # Even a noiseless observation is rounded, and so is the residual that is checked.
        return np.asarray(np.maximum(np.concatenate(scales), self.problem.resolution @ np.abs(H)))

    def allot(self, scales: Array, budget: float) -> Array:
        """Levels (M,) that sum to `budget` and nearly minimise sum_j (c(delta_j) scales_j)^2."""
        levels = np.full(len(scales), budget / len(scales))
        for _ in range(12):
            gain = scales**2 * (self.factor(0.99 * levels) ** 2 - self.factor(levels) ** 2)
            levels = np.sqrt(levels * np.maximum(gain / gain.max(), 1e-12))
            levels *= budget / levels.sum()
        return levels
