"""The two programs of polyhedral design: the relaxation (30), and a descent on the columns.

Rounding the relaxation leaves the columns far from their best, which the descent mends.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.admissible import AdmissibleSet
from certest.inverse.certificates.arguments import simplified
from certest.inverse.certificates.formulas import Formula, hypot
from certest.inverse.certificates.quantities import CROSS, MATRIX_ERROR, NOISE, SPECTRAL_ENVELOPE
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.uncertainty import Uncertainty
from certest.inverse.solvers.control import Control, require_backend
from certest.inverse.solvers.dual_bounds import FLOOR
from certest.inverse.solvers.ellipsoids import Enclosures
from certest.inverse.solvers.factored import (
    Cost,
    FactoredEvaluation,
    FactoredProgram,
    Factors,
    resolvable,
)
from certest.inverse.solvers.linalg import (
    cholesky,
    inner,
    largest_eigenvalues,
    positive_solve,
    triangular_solve,
)
from certest.inverse.solvers.objective import Objective
from certest.inverse.solvers.operators import Operators, is_tall_basis_whole
from certest.inverse.solvers.smoothing import STIFFNESS, SmoothMax

ELLITOPE_TOL = 5e-3  # beyond the paper's case the relaxation is only a start for the contrast
LARGEST_MIXED_BLOCK = 200
_START_REGULARISATION = 8  # the emphasis on the disturbance at the start; see `_wiener_start`
_FINISHING = 6  # certified columns take about this many times as long as the operators
_VALUE_ROUNDS = 30
_BARRIER, _LARGEST_PENALTY = 0.2, 4.0  # times the engine's own
_MOST_ROUNDS, _FEW_COLUMNS = 60, 12
_PENALTY, _COLUMN_PENALTY = 1.0, 8.0  # under a small one, the columns' worst signals oscillate
_ALLOT_EVERY = 2  # rounds
# Rounds, and a gain in them that is too small. Steep tails wait longer before epsilon is divided.
_SETTLED, _FINISHED = ((2, 0.02), (2, 0.005)), (4, 0.004)
_STEEP = 4.0  # of the tail factor, between two columns whose scales are as 1 to 100
_OVERSHOOT = 0.5  # the part of the worst signals' error that counts as a gain still to come


def relaxation_formula(problem: InverseProblem) -> Formula:
    """The quantities whose largest square, times chi^2, is the cone's height.

    The q-by-q block of (30) is left out where it is redundant (no A_a has two nonzero columns),
    and where the paper has no counterpart (the set is no centred ellipsoid).
    """
    crossed = problem.listed_families and _is_ball(problem)
    quantities = (NOISE, MATRIX_ERROR, CROSS) if crossed else (NOISE, MATRIX_ERROR)
    return simplified(problem, Formula("relaxation", hypot(*quantities)))


def relaxation_tol(problem: InverseProblem, tol: float) -> float:
    """The gap at which the relaxation stops when it is asked for `tol`."""
    return tol if _is_ball(problem) else max(tol, ELLITOPE_TOL)


def propose_relaxation(
    problem: InverseProblem, chi: float, control: Control, tall: bool
) -> Factors | None:
    """Solve (30). The lower bound is always the native engine's, as no other solver's is proved.

    With `tall`, Theta lies in a few directions. If that may lose something, there is no bound.
    The result is None if time runs out before there is a start.
    """
    listed = sum(family.count for family in problem.listed_families)
    require_backend(control.solver, max(*problem.A.shape, listed), 3)
    problem = _all_listed(resolvable(problem))
    if not problem.is_tall:
        control.reserve_set_up(problem.A.shape)
    if control.is_overdue:
        return None
    tol = relaxation_tol(problem, control.tol)
    with control.reserving(_FINISHING):
        operators = Operators(problem, np, True, tall and problem.is_tall)
    if control.is_overdue:
        return None
    native = RelaxationProgram(operators, chi).solve(control, tol)
    if operators.tall and not is_tall_basis_whole(problem):
        native = replace(native, lower=np.nan)
    if not control.calls_cvxpy:
        return native
    from certest.inverse.solvers.conic import conic_relaxation

    factors, mu = conic_relaxation(problem, relaxation_formula(problem), chi, control)
    found = RelaxationProgram(operators, chi, (factors, mu)).solve(control, tol / 10, _VALUE_ROUNDS)
    was_cut_short = control.time_limit is not None and not found.upper <= native.upper * (1 + tol)
    return native if was_cut_short else replace(found, lower=native.lower)


def _all_listed(problem: InverseProblem) -> InverseProblem:
    """Beside other A_a, those with one column do enter the q-by-q block: list them if few."""
    families = problem.families
    mixed = 0 < len(problem.listed_families) < len(families) and _is_ball(problem)
    if not mixed or sum(family.count for family in families) > LARGEST_MIXED_BLOCK:
        return problem
    members = np.concatenate([family.members() for family in families])
    return replace(problem, A=problem.mean_matrix, uncertainty=Uncertainty.dense(members))


def _is_ball(problem: InverseProblem) -> bool:
    """Whether the set is a centred ellipsoid, which the paper turns into the unit ball."""
    return problem.ellitope.homogenised.constraints == 1


class RelaxationProgram(FactoredProgram):
    """The cost is chi^2 times the largest term. With `given` (F, mu), F is held."""

    stage = "relaxation"

    def __init__(
        self, operators: Operators, chi: float, given: tuple[Array, Array] | None = None
    ) -> None:
        super().__init__(operators)
        self._chi, self._largest = chi, SmoothMax()
        self._enclosures = Enclosures(self.signals, np) if self.signals.constraints > 1 else None
        F = self._wiener_filter() if given is None else self._in_basis(given[0])
        self.objective = Objective(operators, relaxation_formula(operators.problem), F.shape)
        if given is not None:
            self.frozen = True
            self._begin(F, given[1])
            return
        noise, envelope = (operators.form(each)[1](F) for each in (NOISE, SPECTRAL_ENVELOPE))
        sizes = np.maximum(inner(noise, F, np), largest_eigenvalues(envelope @ F.mT, np))
        height = np.maximum(chi**2 * sizes, 1e-12 * self._sizes[:, 0])
        count = self.signals.constraints
        self._begin(F, np.repeat(np.minimum(height[:, None], self._sizes) / count, count, axis=1))

    def _wiener_filter(self) -> Array:
        noise, envelope = (self.operators.form(each)[0][0] for each in (NOISE, SPECTRAL_ENVELOPE))
        system = self.A @ self.A.T + _START_REGULARISATION * (
            self.signals.dimension * noise + envelope
        )
        system += 1e-14 * np.eye(len(system))
        return np.asarray(positive_solve(system[None], self.B @ self.A.T, np))

    def as_contrasts(self, F: Array) -> Array:
        return F

    def cost(self, terms: Array) -> Cost:
        largest = self._largest(self._chi**2 * terms.T)
        return Cost(largest.value, self._chi**2 * largest.weights.T, largest)

    def plain_cost(self, terms: Array) -> Array:
        return np.asarray(self._chi**2 * terms.max(axis=0))

    def cost_curvature(self, at: FactoredEvaluation) -> tuple[Array, Any]:
        assert at.cost.largest is not None
        slopes = at.cost.slopes + STIFFNESS * self._chi**2 * at.cost.largest.relative_step
        importance = slopes * np.abs(at.push)
        return importance, at.values.curvature(importance)

    def recentre(self, last: FactoredEvaluation, penalty: float, barrier: float) -> None:
        assert last.cost.largest is not None
        self._move_multipliers(last, penalty / 2, penalty, _BARRIER * barrier)
        self._largest.recentre(last.cost.largest, _LARGEST_PENALTY * penalty, 1e-6 * last.total)

    def lower_bounds(self, at: FactoredEvaluation, tol: float) -> list[Iterator[Array]]:
        """max <X, B'B> over the set's moments X with A X A' <= Q, the cost's multiplier.

        Q is nearly singular, so it is mixed with the uniform multiplier: a little, or more.
        """
        signal, multiplier = cache(partial(self._signal, at)), cache(partial(self._multiplier, at))

        def bound(floor: float, tau: float | None) -> Iterator[Array]:
            V, Q = signal(), multiplier(floor)
            if tau is not None:  # take out of the signal what is seen where Q leaves no room
                system = self.A @ self.A.T + tau * Q + 1e-15 * np.eye(len(self.A))
                V = V - self.A.T @ np.linalg.solve(system, self.A @ V)
            yield self._feasible_value(V, Q)

        return [
            bound(floor, tau) for floor in (FLOOR * tol, tol / 2, 0.03) for tau in (None, 1e3, 1e5)
        ]

    def _signal(self, at: FactoredEvaluation) -> Array:
        """V (L, n, j) such that the moments V V' are in the set."""
        V = np.sqrt(at.total / np.maximum(at.top.linearised, 1e-100))[:, None, None] * at.worst
        if self._enclosures is not None:
            basis = self._enclosures.basis
            V = np.linalg.solve(basis, V)
            levels, vectors = np.linalg.eigh(self._enclosures.at(np.log(at.mu)).feasible(V @ V.mT))
            V = basis @ (vectors * np.sqrt(np.maximum(levels, 0))[:, None, :])[:, :, -V.shape[2] :]
        return np.asarray(V)

    def _multiplier(self, at: FactoredEvaluation, floor: float) -> Any:
        slopes = (1 - floor) * at.cost.slopes + floor * self._chi**2 / len(at.cost.slopes)
        return sum(
            slope[:, None, None] * term.minorants(floor)[term.quantities[0]]
            for slope, term in zip(slopes, at.values.terms, strict=True)
        )

    def _feasible_value(self, V: Array, Q: Any) -> Array:
        """The dual objective (1,), once X = V V' has been shrunk until it is feasible."""
        seen = triangular_solve(cholesky(Q), self.A @ V)
        _, excess, turn = np.linalg.svd(seen, full_matrices=seen.shape[1] < seen.shape[2])
        excess = np.pad(excess, ((0, 0), (0, V.shape[2] - excess.shape[1])))
        V = V @ turn.mT / np.maximum(excess, 1)[:, None, :]
        problem, usage = self.operators.problem, np.maximum(self.signals.moment_gauge(V), 1)
        lengths = np.linalg.norm(problem.targets @ (problem.ellitope.axes @ V), axis=(1, 2))
        return np.asarray((lengths / usage).max(keepdims=True))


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

    Epsilon is divided among the columns anew as they change. A small column can then lose its share
    permanently, if the tail factor is steep or the columns' own multipliers are still far from
    their best. In those cases the division waits until the columns have settled at equal levels.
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
        if self.objective.moving:  # the columns' own multipliers make progress uneven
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
