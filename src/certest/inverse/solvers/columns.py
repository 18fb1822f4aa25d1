"""Descend on a polyhedral contrast's own columns, which rounding leaves far from their best."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.admissible import AdmissibleSet
from certest.inverse.solvers.control import Control
from certest.inverse.solvers.factored import Cost, FactoredEvaluation, FactoredProgram, Factors
from certest.inverse.solvers.objective import Objective
from certest.inverse.solvers.operators import Operators

_MOST_ROUNDS, _FEW_COLUMNS = 60, 12
_PENALTY, _COLUMN_PENALTY = 1.0, 8.0  # under a soft one, the columns' worst signals oscillate
_ALLOT_EVERY = 2  # rounds
# Rounds, and a gain in them that is too small. Steep tails wait longer before epsilon is divided.
_SETTLED, _FINISHED = ((2, 0.02), (2, 0.005)), (4, 0.004)
_STEEP = 4.0  # of the tail factor, between two columns whose scales are as 1 to 100
_OVERSHOOT = 0.5  # the part of the worst signals' error that counts as a gain still to come


def descend_columns(
    operators: Operators, start: Factors, tail_factors: Callable[[Array], Array], control: Control
) -> Factors:
    """Descend on the true cost. `tail_factors` gives the rows' factors (L, J) from their scales.

    Under steep tails, the local minima of a few columns differ widely. A second descent then
    starts from the mixtures of the rows that see most of the signal.
    """
    first = ColumnProgram(operators, start, tail_factors)
    found = first.solve(control, control.tol, _MOST_ROUNDS)
    if control.stopped or not (first.is_steep and 1 < start.F.shape[1] <= _FEW_COLUMNS):
        return found
    problem = operators.problem
    turn = np.linalg.svd(start.F @ problem.mean_matrix @ problem.ellitope.axes)[0].mT
    second = ColumnProgram(operators, replace(start, F=turn @ start.F), tail_factors)
    return min(found, second.solve(control, control.tol, _MOST_ROUNDS), key=lambda each: each.upper)


class ColumnProgram(FactoredProgram):
    """Not convex, so there is no lower bound: it runs until it gains little.

    Epsilon is divided among the columns anew as they change. That can starve a smaller column for
    good, if the tail factor is steep or the columns' own multipliers are still far from their best.
    It then waits until the columns have settled at equal levels.
    """

    stage = "column descent"
    most_steps = 8  # its gap never closes, which is no sign that it needs long rounds

    def __init__(
        self, operators: Operators, start: Factors, tail_factors: Callable[[Array], Array]
    ) -> None:
        super().__init__(operators)
        self._curvature: Any = None
        self._tail_factors = tail_factors
        larger, smaller = tail_factors(np.array([[1.0, 0.01]]))[0]
        self.is_steep = bool(smaller > _STEEP * larger)
        self._history: list[list[float]] = []  # each round's value, and the multipliers' guess
        formula, scales = (
            AdmissibleSet(operators.problem, False).formula,
            np.ones(start.F.shape[:2]),
        )
        self.objective = Objective(operators, formula, (scales.size, 1))
        self._allotting = not (self.is_steep or self.objective.moving)
        self._allot(scales)
        self._begin(self._in_basis(start.F), start.mu)

    def _allot(self, scales: Array) -> None:
        self._weights = self._tail_factors(scales.reshape(len(self.B), -1)).ravel() ** 2
        self.row_weights = self._weights.reshape(len(self.B), -1, 1)
        self._slopes = np.tile(self._weights, (len(self.objective.terms), 1))

    def recentre(self, last: FactoredEvaluation, penalty: float, barrier: float) -> None:
        self._history.append([float(each[0]) + 1e-300 for each in last.upper()])
        if not self._allotting and self._has_stalled(*_SETTLED[self.is_steep]):
            self._allotting, self._history = True, []
        self.is_finished = self._allotting and self._has_stalled(*_FINISHED)
        if self._allotting and len(self._history) % _ALLOT_EVERY == 0:
            self._allot(np.sqrt(np.abs(last.values.exact.sum(axis=0))))
        self._move_multipliers(last, _PENALTY, _COLUMN_PENALTY, barrier)

    def _has_stalled(self, rounds: int, gain: float) -> bool:
        if self.objective.moving:  # the columns' own multipliers make progress come in fits
            rounds, gain = 2 * rounds, 2 * gain
        if len(self._history) <= rounds:
            return False
        values, guesses = zip(*self._history, strict=True)
        gains = 1 - min(values) / min(values[:-rounds]), 1 - guesses[-1] / guesses[-1 - rounds]
        return bool(max(*gains, _OVERSHOOT * (1 - guesses[-1] / min(values))) < gain)

    def cost_curvature(self, at: FactoredEvaluation) -> tuple[Array, Any]:
        """The mean over a seminorm's rows. It costs a matrix for each row, so it is found once."""
        if self._curvature is None:
            K = at.values.curvature(np.ones(at.cost.slopes.shape))
            self._curvature = K.reshape(len(self.B), -1, *K.shape[1:]).mean(axis=1)
        push = np.abs(at.push)
        return at.cost.slopes * at.repeated(push), push[:, None, None] * self._curvature

    def as_contrasts(self, F: Array) -> Array:
        return F.reshape(-1, 1, F.shape[2])

    def cost(self, terms: Array) -> Cost:
        return Cost(self.plain_cost(terms), self._slopes)

    def plain_cost(self, terms: Array) -> Array:
        return np.asarray((terms.sum(axis=0) * self._weights).reshape(len(self.B), -1).sum(axis=1))

    def lower_bounds(self, at: FactoredEvaluation, tol: float) -> list[Iterator[Array]]:
        return []
