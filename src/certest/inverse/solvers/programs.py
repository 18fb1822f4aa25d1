"""Design and analysis of a linear contrast, as programs for the descent."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.formulas import Formula
from certest.inverse.solvers.arrays import host
from certest.inverse.solvers.coupling import FreePieces, TiedPieces
from certest.inverse.solvers.descent import Program
from certest.inverse.solvers.duality import DualBounds, Frozen
from certest.inverse.solvers.objective import Objective
from certest.inverse.solvers.operators import Operators
from certest.inverse.solvers.smoothing import STIFFNESS, SmoothMax

NEGLIGIBLE = 1e-12  # of the targets' size


class _Pieces(Program):
    """What design and analysis share: how the terms of all pieces make one number.

    Pieces that do not compete are solved side by side, each relative to its own size. Otherwise
    the largest is smoothed: of the pieces' totals, or of each term when the formula is pooled.
    """

    def __init__(self, objective: Objective, competing: bool) -> None:
        self.objective, self.xp = objective, objective.operators.xp
        self.stage = objective.formula.name
        self._largest = SmoothMax() if competing else None
        self._pooled = objective.formula.pooled
        self._importance: Any = None
        self._overall: Callable[[Array], Any] = np.max

    def _combine(self, V: Any, logs: Array) -> float:
        values = self._values = self.objective.evaluate(V, logs)
        if self._largest is None:
            if self._importance is None:
                self._rescale()
            return float(np.vdot(self._importance, values))
        smoothed = self._largest(values if self._pooled else values.sum(axis=0, keepdims=True))
        self._importance = np.broadcast_to(self._largest.weights, values.shape)
        self._smoothed = float(smoothed.sum())
        return self._smoothed

    def _rescale(self) -> None:
        totals = self.objective.exact().sum(axis=0)
        scales = 1 / np.maximum(totals, 1e-12 * totals.max() + 1e-300)
        self._importance = np.broadcast_to(scales, self._values.shape)

    def _curved_importance(self) -> Any:
        if self._largest is None:
            return self._importance
        return self._importance + STIFFNESS * self._largest.firmness[:, None]

    def _largest_total(self, values: Array) -> float:
        objective = self.objective
        if objective.formula.joint:
            return float(self._overall(np.sqrt(np.abs(values.sum(axis=0)))))
        return self._from_squares(values[objective.term_of_leaf].T / objective.weights)

    def _from_squares(self, squares: Array) -> float:
        sizes = np.sqrt(np.abs(squares))
        pooled = sizes.max(axis=0, keepdims=True) if self._pooled else sizes
        return float(self._overall(self.objective.formula.value(pooled)))

    def multiplier_move(self) -> float:
        linearised = float(np.vdot(self._importance, self.objective.linearised()))
        if self._largest is None:
            return linearised - float(np.vdot(self._importance, self._values))
        return linearised - self._smoothed

    def recentre(self, penalty: float, barrier: float) -> None:
        totals = self.objective.linearised().sum(axis=0)
        if self._largest is None:
            self._rescale()
        else:
            self._largest.recentre(penalty, 1e-7 * float(totals.max()))
            barrier *= float(totals.max()) / len(totals)
        self.objective.set_barrier(np.full(len(totals), barrier))
        self.objective.recentre(penalty, totals)

    def upper(self) -> tuple[float, float]:
        linearised = self.objective.linearised()
        if self._largest is None:
            guess = self._largest_total(linearised)
        else:
            guess = float(np.sqrt(abs(np.vdot(self._importance, linearised))))
        return self._largest_total(self.objective.exact()), guess


class AnalysisProgram(_Pieces):
    """The variable is `logs` alone."""

    first_log = 0

    def __init__(self, operators: Operators, formula: Formula, G: Array) -> None:
        super().__init__(Objective(operators, formula, *G.shape[:2]), competing=False)
        self._V = self.xp.asarray(G)
        if "bias" not in formula.quantities:  # columns of a polyhedral contrast: each one counts
            self._overall = np.mean
        self.start = self.xp.asarray(self.objective.starting_logs(self._V))

    def evaluate(self, point: Any) -> tuple[float, Any]:
        value = self._combine(self._V, host(point))
        barrier, gradient = self.objective.barrier_and_log_gradient(self._importance)
        return value + barrier, self.xp.asarray(gradient)

    def preconditioner(self) -> Callable[[Any], Any]:
        diagonal = self.xp.asarray(self.objective.log_curvature(self._importance))
        return lambda gradient: gradient / diagonal

    def lower_bounds(self, tol: float) -> Iterator[float]:
        squares = Frozen(self.objective, tol).squares(self._V)[0]
        yield self._from_squares(self.objective.formula.by_leaf(squares))


class DesignProgram(_Pieces):
    """The variable is the contrast, then `logs`."""

    def __init__(self, operators: Operators, formula: Formula, tied: bool) -> None:
        problem = operators.problem
        pieces, height, _ = problem.targets.shape
        competing = pieces > 1 and (tied or formula.pooled)
        super().__init__(Objective(operators, formula, pieces, height), competing)
        kind = TiedPieces if tied else FreePieces
        self._coupling = kind(problem.norm, operators.A.shape[0], self.xp)
        self.first_log = int(np.prod(self._coupling.shape))
        size = np.linalg.norm(problem.targets * problem.ellitope.half_widths, axis=(1, 2)).max()
        self.negligible = NEGLIGIBLE * size / np.sqrt(height)
        variable = self._wiener_filter()
        logs = self.objective.starting_logs(self._coupling.spread(variable))
        self.start = self._pack(variable, logs)

    def _wiener_filter(self) -> Any:
        """The best contrast for a signal that is uniform on the enclosing ellipsoid."""
        operators, formula, xp = self.objective.operators, self.objective.formula, self.xp
        problem = operators.problem
        emphasis = (formula.factors.max() / formula.factors.min()) ** 2
        disturbance = emphasis * (
            problem.ellitope.dimension * problem.noise_matrix + problem.envelope
        )
        axes = xp.asarray(problem.ellitope.axes)
        signal = operators.A @ axes
        system = signal @ signal.T + operators.in_basis(xp.asarray(disturbance))
        systems = xp.broadcast_to(system, (problem.norm.pieces, *system.shape))
        right = self._coupling.gather(operators.targets @ axes @ signal.T)
        return self._coupling.preconditioner(systems)(right)

    def _pack(self, variable: Any, logs: Array) -> Any:
        return self.xp.concat([self.xp.reshape(variable, (-1,)), self.xp.asarray(logs)])

    def _split(self, point: Any) -> tuple[Any, Array]:
        variable = self.xp.reshape(point[: self.first_log], self._coupling.shape)
        return variable, host(point[self.first_log :]) if self.objective.log_count else np.empty(0)

    def unpack(self, point: Any) -> tuple[Any, Array]:
        """The pieces' V, and `logs`."""
        variable, logs = self._split(point)
        return self._coupling.spread(variable), logs

    def evaluate(self, point: Any) -> tuple[float, Any]:
        self._V, logs = self.unpack(point)
        value, objective = self._combine(self._V, logs), self.objective
        gradient = self._coupling.gather(objective.gradient(self._importance))
        barrier, in_logs = objective.barrier_and_log_gradient(self._importance)
        return value + barrier, self._pack(gradient, in_logs)

    def preconditioner(self) -> Callable[[Any], Any]:
        importance = self._curved_importance()
        solve = self._coupling.preconditioner(self.objective.curvature(importance))
        diagonal = self.objective.log_curvature(importance)

        def precondition(gradient: Any) -> Any:
            variable, logs = self._split(gradient)
            return self._pack(solve(variable), logs / diagonal)

        return precondition

    def lower_bounds(self, tol: float) -> Iterator[float]:
        bounds = DualBounds(self.objective, self._coupling, self._V, self._importance, tol)
        yield from bounds.exactly()
        yield from bounds.nearby()
