"""Design and analysis of a linear contrast, as programs for the descent."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.formulas import Formula, Group
from certest.inverse.certificates.quantities import BIAS, NOISE, SPECTRAL_ENVELOPE
from certest.inverse.solvers.control import Control
from certest.inverse.solvers.coupling import Coupling, TiedCoupling
from certest.inverse.solvers.dual_bounds import FLOOR, DualBounds
from certest.inverse.solvers.engine import DescentResult, ProgramValue, SmoothProgram
from certest.inverse.solvers.linalg import double, host, numpy_errors, reshaped
from certest.inverse.solvers.objective import Objective, Values
from certest.inverse.solvers.operators import Operators
from certest.inverse.solvers.smoothing import STIFFNESS, SmoothMax

NEGLIGIBLE = 1e-12  # of the targets' size
_RATIO, _MOST_STEPS = 8.0, 6  # between the emphases that are tried, and in either direction
_LEAST_GAIN = {
    1: 0.02,
    -1: 0.002,
}  # in each direction: a smaller gain in the radius ends the search


class _SeminormProgram(SmoothProgram):
    """What design and analysis have in common: how the terms of all seminorms make one number.

    Seminorms that do not compete are solved side by side, each relative to its own size. Otherwise
    the largest is smoothed: of the seminorms' totals, or of each term when the formula is pooled.
    """

    def __init__(self, objective: Objective, count: int, competing: bool) -> None:
        self.objective, self.xp = objective, objective.operators.xp
        self.stage = objective.formula.name
        self.largest = SmoothMax() if competing else None
        self.scales = np.ones((len(objective.terms), count))
        self.apart = not (competing or objective.formula.pooled)

    def overall(self, radii: Array) -> Array:
        """The objectives (..., P), from each seminorm's (..., L)."""
        return radii if self.apart else radii.max(axis=-1, keepdims=True)

    def recentre(self, last: "_SeminormEvaluation", penalty: float, barrier: float) -> None:
        totals = last.values.linearised.sum(axis=0)
        if self.largest is None:
            exact = last.values.exact.sum(axis=0)
            scales = 1 / np.maximum(exact, 1e-24 * exact.max() + 1e-300)
            self.scales = scales[None].repeat(len(self.scales), axis=0)
        else:
            self.largest.recentre(last.largest, penalty, 1e-7 * float(totals.max()))
            barrier *= float(totals.max()) / len(totals)
        self.objective.set_barrier(np.full(len(totals), barrier))
        self.objective.recentre(last.values, penalty, totals)


class _SeminormEvaluation(ProgramValue):
    def __init__(self, program: _SeminormProgram, values: Values) -> None:
        self._overall, self.values, self._competing = program.overall, values, program.largest
        terms = values.smoothed()
        if program.largest is None:
            self.importance = self._curved_importance = program.scales
            self._smoothed = float(np.vdot(self.importance, terms))
        else:
            pooled = values.formula.pooled
            self.largest = program.largest(terms if pooled else terms.sum(axis=0, keepdims=True))
            self.importance = np.broadcast_to(self.largest.weights, terms.shape)
            self._curved_importance = (
                self.importance + STIFFNESS * self.largest.relative_step[:, None]
            )
            self._smoothed = float(self.largest.value.sum())
        self.value = self._smoothed + values.barrier()

    def _objectives(self, terms: Array) -> Array:
        """(..., P), from terms (..., T, L)."""
        values = self.values
        if values.formula.joint:
            return self._overall(np.sqrt(np.abs(terms.sum(axis=-2))))
        return self._from_squares(terms.take(values.objective.term_of_leaf, -2).mT / values.weights)

    def _from_squares(self, squares: Array) -> Array:
        sizes, formula = np.sqrt(np.abs(squares)), self.values.formula
        pooled = sizes.max(axis=-2, keepdims=True) if formula.pooled else sizes
        return self._overall(formula.value(pooled))

    def multiplier_move(self) -> float:
        return float(np.vdot(self.importance, self.values.linearised)) - self._smoothed

    def upper(self) -> tuple[Array, Array]:
        linearised = self.values.linearised
        exact, guess = self._objectives(np.array([self.values.exact, linearised]))
        if self._competing is not None:
            guess = np.full(1, np.sqrt(abs(np.vdot(self.importance, linearised))))
        return exact, guess


class AnalysisProgram(_SeminormProgram):
    """The variable is `logs` alone, for the contrasts G (L, r, m) of `targets` (L, r, n)."""

    first_log = 0

    def __init__(self, operators: Operators, formula: Formula, G: Array, targets: Array) -> None:
        super().__init__(Objective(operators, formula, G.shape, targets), len(G), competing=False)
        self._V, self._columns = self.xp.asarray(G), BIAS not in formula.quantities
        floor = 1e-7 if formula.quantities == (BIAS,) else 0.1
        self.start = self.xp.asarray(self.objective.starting_logs(self._V, floor))
        if self.apart and not self._columns:
            self.owners = self.objective.log_owners()

    def overall(self, radii: Array) -> Array:
        """The columns of a polyhedral contrast, which have no bias, count by their mean."""
        return radii.mean(axis=-1, keepdims=True) if self._columns else super().overall(radii)

    def evaluate(self, point: Any) -> ProgramValue:
        return _AnalysisEvaluation(self, self.objective.evaluate(self._V, host(point)))

    def evaluate_again(self, point: Any, last: "_SeminormEvaluation") -> ProgramValue:
        return _AnalysisEvaluation(self, last.values.again())


class _AnalysisEvaluation(_SeminormEvaluation):
    def gradient(self) -> Any:
        return self.values.objective.operators.xp.asarray(self.values.log_gradient(self.importance))

    def preconditioner(self) -> Callable[[Any], Any]:
        xp = self.values.objective.operators.xp
        diagonal = xp.asarray(self.values.log_curvature(self.importance))
        return lambda gradient: gradient / diagonal

    def lower_bounds(self, tol: float) -> list[Iterator[Array]]:
        return [self._lower_bound(tol)]

    def _lower_bound(self, tol: float) -> Iterator[Array]:
        parts = (term.least_squares(FLOOR * tol) for term in self.values.terms)
        squares = {quantity: square for part in parts for quantity, square in part.items()}
        yield self._from_squares(self.values.formula.by_leaf(squares))


@dataclass(frozen=True)
class WarmStart:
    """A contrast, and the multipliers of its worst signals, from which to try another formula."""

    variable: Any
    quantities: Group
    root: Any
    logs: Array


class DesignProgram(_SeminormProgram):
    """The variable is the contrast for `targets` (L, r, n), then `logs`."""

    def __init__(
        self,
        operators: Operators,
        formula: Formula,
        targets: Array,
        tied: bool,
        control: Control,
        warm: "WarmStart | None" = None,
    ) -> None:
        problem, (count, height, _) = operators.problem, targets.shape
        objective, width = Objective(operators, formula, targets.shape, targets), operators.width
        super().__init__(objective, count, competing=count > 1 and (tied or formula.pooled))
        self.coupling = (
            TiedCoupling(problem.norm, width, self.xp)
            if tied
            else Coupling((count, height, width), self.xp)
        )
        self.first_log = int(np.prod(self.coupling.shape))
        sizes = np.linalg.norm(targets * problem.ellitope.half_widths, axis=(1, 2))
        self.negligible = NEGLIGIBLE * self.overall(sizes) / np.sqrt(height)
        variable = (
            _wiener_start(objective, self.coupling, targets, control)
            if warm is None
            else warm.variable
        )
        V = self.coupling.spread(variable)
        if control.seconds_left > 0:
            self.single_error = objective.single_error(V, control.tol)
        elif objective.may_be_single:  # there will be no step, and the shares need no accuracy
            self.single_error = control.tol
        logs: Array = np.zeros(objective.log_count)
        for term, own in zip(objective.terms, objective.unpack(logs)[1:], strict=True):
            if warm is not None and term.quantities == warm.quantities:
                term.smoothing.first_root, own[...] = warm.root, warm.logs
        logs = objective.starting_logs(self.working(V), known=logs if logs.any() else None)
        self.start = self.pack(double(variable, self.xp), logs)
        if self.apart and count > 1:
            rows = np.arange(count).repeat(height * width)
            self.owners = np.concatenate([rows, objective.log_owners()])

    def pack(self, variable: Any, logs: Array) -> Any:
        """One flat vector."""
        xp = self.xp
        if xp is np:
            return np.concatenate([variable, logs], axis=None, dtype=variable.dtype)
        return xp.concat([xp.reshape(double(variable, xp), (-1,)), xp.asarray(logs)])

    def split(self, point: Any) -> tuple[Any, Array]:
        """The inverse of `pack`."""
        variable = reshaped(point[: self.first_log], *self.coupling.shape)
        return variable, host(point[self.first_log :]) if self.objective.log_count else np.empty(0)

    def warm_start(self, found: DescentResult) -> WarmStart | None:
        """From the end of a run, if the formula is joint."""
        if found.last is None or not self.objective.formula.joint:
            return None
        (variable, logs), term = self.split(found.point), found.last.values.terms[0]
        return WarmStart(variable, term.quantities, term.top.root, self.objective.unpack(logs)[1])

    def evaluate(self, point: Any) -> "_DesignEvaluation":
        variable, logs = self.split(point)
        V = self.working(self.coupling.spread(variable))
        return _DesignEvaluation(self, self.objective.evaluate(V, logs))

    def evaluate_again(self, point: Any, last: "_DesignEvaluation") -> "_DesignEvaluation":
        if self.can_reuse(last.values.V):
            return _DesignEvaluation(self, last.values.again())
        return self.evaluate(point)


class _DesignEvaluation(_SeminormEvaluation):
    def __init__(self, program: DesignProgram, values: Values) -> None:
        super().__init__(program, values)
        self._program = program

    def gradient(self) -> Any:
        program, values = self._program, self.values
        in_V = program.coupling.gather(values.gradient(self.importance))
        return program.pack(in_V, values.log_gradient(self.importance))

    def preconditioner(self) -> Callable[[Any], Any]:
        program, importance = self._program, self._curved_importance
        solve = program.coupling.preconditioner(self.values.curvature(importance))
        diagonal = self.values.log_curvature(importance)

        def precondition(gradient: Any) -> Any:
            variable, logs = program.split(gradient)
            return program.pack(solve(program.working(variable)), logs / diagonal)

        return precondition

    def lower_bounds(self, tol: float) -> list[Iterator[Array]]:
        program = self._program
        bounds = DualBounds(self.values, program.coupling, self.importance, tol, program.apart)
        return [bounds.exactly(), bounds.nearby(0.01), bounds.nearby(1.0)]


def _wiener_start(objective: Objective, coupling: Coupling, targets: Any, control: Control) -> Any:
    """The starting variable for `targets` (L, r, n): a Wiener filter, slightly over-regularised.

    The filter for a signal that is uniform on the enclosing ellipsoid has one free number, the
    weight of the disturbance. If that is too large, the multipliers reduce the bias in a few steps.
    If it is too small, the descent is slow, as the radius is nearly flat there. But if the radius
    only falls with the weight, the best contrast has no bias, and the start has almost none.
    """
    operators, formula, xp = objective.operators, objective.formula, objective.operators.xp
    domain, systems = operators.domain((BIAS,)), operators.wiener_systems
    usual = float(formula.factors.max() / formula.factors.min()) ** 2
    right = coupling.gather(domain.A.adjoint(domain.centred(xp.asarray(targets))))
    disturbance = float(targets.shape[2]) * operators.form(NOISE)[0]
    if operators.problem.families:
        disturbance = disturbance + operators.form(SPECTRAL_ENVELOPE)[0]

    @cache
    def wiener(steps: int) -> Any:
        if (emphasis := usual * _RATIO**steps) not in systems or coupling.tied:
            system = domain.uniform_covariance(BIAS) + emphasis * disturbance
            systems.clear()  # the last one serves the next batch of seminorms
            systems[emphasis] = coupling.preconditioner(system)
        return systems[emphasis](right)

    if targets.shape[1] == 1:  # for single rows the preconditioner is nearly exact
        return wiener(0)
    apart = Objective(operators, replace(formula, joint=False), targets.shape, targets)

    @cache
    def radius(steps: int) -> float:
        V = coupling.spread(wiener(steps))
        values = apart.evaluate(
            V.astype("f") if apart.may_be_single else V, np.zeros(apart.log_count)
        )
        squares = values.exact[apart.term_of_leaf].T / values.weights
        return float(formula.value(np.sqrt(np.abs(squares))).max())

    best = 0
    with numpy_errors(xp), suppress(np.linalg.LinAlgError):
        for way in (1, -1):
            while 0 <= way * best < _MOST_STEPS:
                if control.seconds_left <= 0:
                    return wiener(best)
                if not radius(best + way) < (1 - _LEAST_GAIN[way]) * radius(best):
                    break
                best += way
        if best <= 0 and radius(best - 1) < radius(best):
            return wiener(best - 1)
    return wiener(best + 1)
