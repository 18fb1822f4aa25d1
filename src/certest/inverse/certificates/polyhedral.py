"""Proposition 3.1: the radius (24) of a polyhedral estimate."""

from dataclasses import dataclass, replace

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
    signals, slabs = problem.ellitope, H.T @ problem.mean_matrix
    return replace(
        signals,
        rows=np.vstack([signals.rows, slabs]),
        starts=np.append(signals.starts, len(signals.rows) + np.arange(len(slabs))),
        exponents=np.append(signals.exponents, np.full(len(slabs), 2.0)),
    )


@storable
@dataclass(frozen=True, eq=False)
class PolyhedralProof:
    """The multipliers behind a polyhedral radius."""

    admissible: AdmissibleSet
    levels: Array  # (M,): the probability delta_j that each column is allowed to fail
    column_multipliers: Array  # (M, K): for (23)
    blocks: tuple[Indices, ...]  # for each piece of the norm, the columns that its bound uses
    piece_multipliers: tuple[Array, ...]  # for each piece, (mu, v) of (24)

    def radius(self, H: Array, epsilon: float) -> float:
        """(24) for the contrast H (m, M); infinite unless every column is admissible."""
        admissible, problem = self.admissible, self.admissible.problem
        if not ((self.levels > 0).all() and self.levels.sum() <= epsilon):
            return np.inf
        widths = admissible.factor(self.levels) * admissible.scales(H, self.column_multipliers)
        if not (widths <= 1).all():
            return np.inf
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
        return float((diameter * np.sqrt(squares) + slack).max())
