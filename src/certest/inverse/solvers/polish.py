"""Descend on a polyhedral contrast's own columns, which rounding leaves far from their best."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.admissible import AdmissibleSet
from certest.inverse.solvers.control import Control
from certest.inverse.solvers.objective import Objective
from certest.inverse.solvers.spanning import Spanning, SpanningProgram, resolvable

_ROUNDS = 14


def polish(
    admissible: AdmissibleSet, start: Spanning, tail_factors: Array, control: Control
) -> Spanning:
    """Descend on the true cost, in which row j of piece l has the factor tail_factors[l, j]."""
    return _Polish(admissible, start, tail_factors).solve(control, control.tol, _ROUNDS)


class _Polish(SpanningProgram):
    """Not convex, so there is no lower bound: it runs for a fixed number of rounds."""

    stage = "polishing"

    def __init__(self, admissible: AdmissibleSet, start: Spanning, tail_factors: Array) -> None:
        problem = resolvable(admissible.problem)
        super().__init__(problem)
        self._curvature: Any = None
        self._weights = tail_factors.ravel() ** 2
        formula = AdmissibleSet(problem, paper=False).formula
        self.objective = Objective(self.operators, formula, len(self._weights), 1)
        self._begin(self._in_basis(start.factors), start.mu)

    def _cost_curvature(self, importance: Array) -> Any:
        """The mean over a piece's rows. It costs a matrix for each row, so it is found once."""
        if self._curvature is None:
            K = self.objective.curvature(importance)
            self._curvature = K.reshape(len(self._B), -1, *K.shape[1:]).mean(axis=1)
        return self._curvature

    def _as_pieces(self, F: Array) -> Array:
        return F.reshape(-1, 1, F.shape[2])

    def _cost(self, terms: Array) -> tuple[Array, Array]:
        return self._plain_cost(terms), np.broadcast_to(self._weights, terms.shape)

    def _plain_cost(self, terms: Array) -> Array:
        return np.asarray((terms.sum(axis=0) * self._weights).reshape(len(self._B), -1).sum(axis=1))

    def lower_bounds(self, tol: float) -> Iterator[float]:
        yield 0.0
