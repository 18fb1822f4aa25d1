"""Descend on a polyhedral contrast's own columns, which rounding leaves far from their best."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.admissible import AdmissibleSet
from certest.inverse.solvers.control import Control
from certest.inverse.solvers.factored import Cost, FactoredEvaluation, FactoredProgram, Factors
from certest.inverse.solvers.objective import Objective
from certest.inverse.solvers.operators import Operators

_ROUNDS = (16, 21)  # on a centred ellipsoid, and where the set's multipliers have to move too
_PENALTY, _COLUMN_PENALTY = 2.0, 8.0  # under a soft one, the columns' worst signals oscillate
_ALLOT_EVERY = 2  # rounds


def descend_columns(
    operators: Operators, start: Factors, tail_factors: Callable[[Array], Array], control: Control
) -> Factors:
    """Descend on the true cost. `tail_factors` gives the rows' factors (L, J) from their scales."""
    rounds = _ROUNDS[operators.problem.ellitope.homogenised.constraints > 1]
    return ColumnProgram(operators, start, tail_factors).solve(control, control.tol, rounds)


class ColumnProgram(FactoredProgram):
    """Not convex, so there is no lower bound: it runs for a fixed number of rounds."""

    stage = "column descent"

    def __init__(
        self, operators: Operators, start: Factors, tail_factors: Callable[[Array], Array]
    ) -> None:
        super().__init__(operators)
        self._curvature: Any = None
        self._tail_factors, self._rounds = tail_factors, 0
        formula, scales = (
            AdmissibleSet(operators.problem, False).formula,
            np.ones(start.F.shape[:2]),
        )
        self.objective = Objective(operators, formula, (scales.size, 1))
        self._allot(scales)
        self._begin(self._in_basis(start.F), start.mu)

    def _allot(self, scales: Array) -> None:
        self._weights = self._tail_factors(scales.reshape(len(self.B), -1)).ravel() ** 2
        self._slopes = np.tile(self._weights, (len(self.objective.terms), 1))

    def recentre(self, last: FactoredEvaluation, penalty: float, barrier: float) -> None:
        """Epsilon is divided among the columns anew as they change."""
        self._rounds += 1
        if self._rounds % _ALLOT_EVERY == 0:
            self._allot(np.sqrt(np.abs(last.values.exact.sum(axis=0))))
        self._move_multipliers(last, _PENALTY, _COLUMN_PENALTY, barrier)

    def cost_curvature(self, at: FactoredEvaluation) -> tuple[Array, Any]:
        """The mean over a seminorm's rows. It costs a matrix for each row, so it is found once."""
        importance = at.cost.slopes * at.repeated(np.abs(at.push))
        if self._curvature is None:
            K = at.values.curvature(importance)
            self._curvature = K.reshape(len(self.B), -1, *K.shape[1:]).mean(axis=1)
        return importance, self._curvature

    def as_contrasts(self, F: Array) -> Array:
        return F.reshape(-1, 1, F.shape[2])

    def cost(self, terms: Array) -> Cost:
        return Cost(self.plain_cost(terms), self._slopes)

    def plain_cost(self, terms: Array) -> Array:
        return np.asarray((terms.sum(axis=0) * self._weights).reshape(len(self.B), -1).sum(axis=1))

    def lower_bounds(self, at: FactoredEvaluation, tol: float) -> list[Iterator[Array]]:
        return []
