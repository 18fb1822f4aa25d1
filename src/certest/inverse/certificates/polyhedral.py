"""Proposition 3.1: the radius (24) of a polyhedral estimate."""

from dataclasses import dataclass

import numpy as np

from certest.common.archive import storable
from certest.common.checks import Array
from certest.inverse.certificates.admissible import AdmissibleSet
from certest.inverse.certificates.quadratic import squared_norm_bounds
from certest.inverse.models.forms import rounding
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.signals import Ellitope, Indices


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
