"""Descend on a polyhedral contrast's own columns, which rounding leaves far from their best."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.admissible import AdmissibleSet
from certest.inverse.solvers.control import Control
from certest.inverse.solvers.factored import Cost, FactoredEvaluation, FactoredProgram, Factors
from certest.inverse.solvers.objective import Objective
from certest.inverse.solvers.operators import Operators

_ROUNDS = 14


def descend_columns(
    operators: Operators, start: Factors, tail_factors: Array, control: Control
) -> Factors:
    """Descend on the true cost, in which row j of seminorm l has the factor tail_factors[l, j]."""
    return ColumnProgram(operators, start, tail_factors).solve(control, control.tol, _ROUNDS)


class ColumnProgram(FactoredProgram):
    """Not convex, so there is no lower bound: it runs for a fixed number of rounds."""

    stage = "column descent"

    def __init__(self, operators: Operators, start: Factors, tail_factors: Array) -> None:
        super().__init__(operators)
        self._curvature: Any = None
        self._weights = tail_factors.ravel() ** 2
        formula = AdmissibleSet(operators.problem, paper=False).formula
        self.objective = Objective(operators, formula, (len(self._weights), 1))
        self._slopes = np.tile(self._weights, (len(formula.terms), 1))
        self._begin(self._in_basis(start.F), start.mu)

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
