"""What the relaxation (30) and the descent on a polyhedral contrast's columns have in common.

For each seminorm, with F'F = Theta and the rows of F (J, m) as candidate columns, both minimise

    (phi(mu) + cost(F)) lambda_max(B (A' F'F A + sum_k mu_k T_k)^-1 B'),

whose root is half the radius. The relaxation's cost is the cone's height rho(Theta); the true
cost is the sum of the rows' squared gauges.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.models.noise import FiniteVariance
from certest.inverse.models.problem import InverseProblem
from certest.inverse.solvers.control import Control
from certest.inverse.solvers.engine import MOST_ROUNDS, ProgramValue, SmoothProgram, descend
from certest.inverse.solvers.linalg import (
    cholesky,
    largest_eigenvalues,
    lazy,
    triangular_inverse,
    triangular_solve,
)
from certest.inverse.solvers.objective import Objective, Values
from certest.inverse.solvers.operators import Operators
from certest.inverse.solvers.smoothing import STIFFNESS, Maximum, SmoothTopEigenvalue

_LEAST_MULTIPLIER = 1e-12  # of the largest
_ANCHOR = 0.03  # scaling F and mu together changes nothing, so a small penalty fixes the scale


@dataclass(frozen=True)
class Factors:
    """Factors F (L, J, m), multipliers mu (L, K), and bounds of the program's optimum."""

    F: Array
    mu: Array
    upper: float
    lower: float


@dataclass(frozen=True)
class Cost:
    """The smoothed cost (L,), and its gradient in the objective's terms."""

    value: Array
    slopes: Array
    largest: Maximum | None = None  # if it is the largest of the terms


def resolvable(problem: InverseProblem) -> InverseProblem:
    """Add the noise of rounding, without which a column could grow without end."""
    least, m = problem.resolution**2, len(problem.A)
    if problem.noise.is_uncorrelated:
        margin, covariance = (
            problem.noise_variances - 1e3 * least,
            problem.noise_variances + m * least,
        )
    else:
        margin = np.linalg.eigvalsh(problem.noise_matrix - np.diag(1e3 * least))
        covariance = problem.noise_matrix + np.diag(m * least)
    if margin.min() > 0:
        return problem
    noise = FiniteVariance(1.0, problem.is_independent, covariance=covariance)
    return replace(problem.averaged(1, redrawn=True), noise=noise)


class FactoredProgram(SmoothProgram):
    """The variable is F in the operators' basis, then log(mu), then the cost's `logs`.

    Signals are in the coordinates of the set's axes.
    """

    objective: Objective
    diagonals: Array | None
    row_weights: Array = np.ones((1, 1, 1))  # (L, J, 1): of F's rows in the cost
    frozen = False  # whether F is held, so that only its multipliers are sought

    def __init__(self, operators: Operators) -> None:
        self.operators, problem = operators, operators.problem
        axes = problem.ellitope.axes
        self.signals = problem.ellitope.in_basis(axes)
        self.diagonals = self.signals.diagonals  # of the T_k, if they have no other entries
        if self.signals.constraints > 1 and not self.signals.is_axis_aligned:
            self.diagonals = None
        self.A, self.B = operators.A @ axes, problem.targets @ axes
        sizes = np.sqrt(largest_eigenvalues(self.B @ self.B.mT, np))
        idle = sizes < 1e-9 * sizes.max()  # such a seminorm still needs something to work on
        self.B[idle], sizes[idle] = 1e-9 * self.B[sizes.argmax()], 1e-9 * sizes.max()
        self._sizes, self.negligible = sizes[:, None] ** 2, 1e-9 * sizes.max()
        self.smoothing, self.barrier = SmoothTopEigenvalue(), 0.0
        self.scales = np.ones(len(sizes))
        self.anchor: Array | None = None

    def _begin(self, F: Array, mu: Array) -> None:
        self._shape, self.first_log = F.shape, F.size
        logs = self.objective.starting_logs(self.as_contrasts(F))
        self.start = np.concatenate([F, np.log(mu), logs], axis=None)

    def _in_basis(self, factors: Array) -> Array:
        basis = self.operators.basis
        lengths = np.linalg.norm(basis, axis=1)
        units = np.where(lengths > 0, lengths, np.inf)
        return np.asarray(factors / units @ np.linalg.pinv(basis / units[:, None]).T)

    def information_factor(self, seen: Array, mu: Array) -> Array:
        """The Cholesky factor (L, n, n) of seen' seen + sum_k mu_k T_k."""
        N = seen.mT @ seen
        diagonal = N.reshape(len(N), -1)[:, :: N.shape[1] + 1]
        if self.diagonals is None:
            N += self.signals.form(mu)
        else:
            diagonal += mu @ self.diagonals
        diagonal *= 1 + 1e-14
        return cholesky(N)

    def unpack(self, point: Array) -> tuple[Array, Array, Array]:
        """F, log(mu) and `logs`."""
        end = self.first_log + len(self.B) * self.signals.constraints
        logs = point[self.first_log : end].reshape(len(self.B), -1)
        return point[: self.first_log].reshape(self._shape), logs, point[end:]

    def solve(self, control: Control, tol: float, rounds: int = MOST_ROUNDS) -> Factors:
        """Run the engine, and scale the result so that the eigenvalue is 1.

        If there is no time even to evaluate the start, that is returned, with the value NaN.
        """
        F, log_mu, _ = self.unpack(self.start)
        if control.seconds_left > 0:
            self.single_error = self.objective.single_error(self.as_contrasts(F), tol, len(F))
        if control.is_late and not self.frozen:
            return Factors(self.operators.contrast(F), np.exp(log_mu), np.nan, 0.0)
        found = descend(self, control, tol, rounds=rounds)
        self.single_error = 0.0
        best = self.evaluate(found.point)
        top = best.top.exact[:, None]
        F = self.operators.contrast(best.F) * np.sqrt(top)[:, :, None]
        return Factors(F, best.mu * top + 1e-300, float(best.upper()[0][0]), float(found.lower[0]))

    def evaluate(self, point: Array) -> "FactoredEvaluation":
        return FactoredEvaluation(self, point)

    def evaluate_again(self, point: Array, last: "FactoredEvaluation") -> "FactoredEvaluation":
        return FactoredEvaluation(self, point, last if self.can_reuse(last.values.V) else None)

    def _move_multipliers(
        self, last: "FactoredEvaluation", penalty: float, cost_penalty: float, barrier: float
    ) -> None:
        self.scales, self.barrier = 1 / (last.total * last.top.exact), barrier
        self.anchor = last.total if self.anchor is None else self.anchor
        count, slopes = last.cost.slopes.shape[1], last.cost.slopes
        self.objective.set_barrier(np.full(count, barrier * len(self.B) / count / 2))
        self.smoothing.recentre(last.top, penalty, 0.0)
        self.objective.recentre(last.values, cost_penalty, last.repeated(last.total) / slopes.max())

    @abstractmethod
    def as_contrasts(self, F: Array) -> Array:
        """F as the cost's objective sees it."""

    @abstractmethod
    def cost(self, terms: Array) -> Cost:
        """From the objective's smoothed terms."""

    @abstractmethod
    def plain_cost(self, terms: Array) -> Array:
        """The cost (L,) without smoothing."""

    @abstractmethod
    def cost_curvature(self, at: "FactoredEvaluation") -> tuple[Array, Any]:
        """The terms' importance, and K (L, k, k) such that the Hessian is roughly D -> w D K.

        w is `row_weights`.
        """

    @abstractmethod
    def lower_bounds(self, at: "FactoredEvaluation", tol: float) -> list[Iterator[Array]]:
        """As `ProgramValue.lower_bounds`."""


def _whitener(K: Array) -> Array:
    """W (L, k, k) with W K W' near I, for semidefinite K."""
    ridge = (1e-14 * np.trace(K, axis1=1, axis2=2) + 1e-100)[:, None, None] * np.eye(K.shape[1])
    with suppress(np.linalg.LinAlgError):
        return np.asarray(triangular_inverse(cholesky(K + ridge), np))
    levels, vectors = np.linalg.eigh(K)
    return np.asarray(
        (vectors / np.sqrt(np.abs(levels) + 1e-14 * levels[:, -1:] + 1e-100)[:, None]).mT
    )


class FactoredEvaluation(ProgramValue):
    """The value is total * top, plus a barrier: log(total) less the mean logarithm of its parts."""

    def __init__(
        self, program: FactoredProgram, point: Array, earlier: "FactoredEvaluation | None" = None
    ) -> None:
        self._program, signals, barrier = program, program.signals, program.barrier
        self.F, log_mu, logs = program.unpack(point)
        self._free = np.exp(log_mu)
        mu = self.mu = self._free + _LEAST_MULTIPLIER * self._free.max(axis=1, keepdims=True)
        support, self._elasticities = signals.support_elasticities(mu)
        self._support, self._barrier = support[:, 0], barrier
        if earlier is None:
            self.values: Values = program.objective.evaluate(
                program.working(program.as_contrasts(self.F)), logs
            )
            self._seen: Array = self.F @ program.A
            self._factor: Array = program.information_factor(self._seen, mu)
            self._half: Array = triangular_solve(self._factor, program.B.mT)
        else:
            self.values = earlier.values.again()
            self._seen, self._factor, self._half = earlier._seen, earlier._factor, earlier._half
        self.cost = program.cost(self.values.smoothed())
        cost = np.maximum(self.cost.value, 1e-30 * self._support)
        self.top = program.smoothing(program.working(self._half.mT @ self._half))
        total = self.total = self._support + cost
        drift = np.log(total / (total if program.anchor is None else program.anchor))
        # The derivatives in top, and in total.
        self._pull = program.scales * total
        self.push = program.scales * self.top.value + (barrier + 2 * _ANCHOR * drift) / total
        self._importance = self.cost.slopes * self.repeated(self.push - barrier / 2 / cost)
        self._smoothed = float(self._pull @ self.top.value)
        spread = float(np.log(total / cost * (total / mu.T)).sum()) / mu.shape[1]
        barriers = self.values.barrier() + barrier / 2 * spread + _ANCHOR * float(drift @ drift)
        self.value = self._smoothed + barriers

    def repeated(self, values: Array) -> Array:
        """One number for each seminorm, repeated for each of the objective's contrasts."""
        return values.repeat(self.cost.slopes.shape[1] // len(values))

    @lazy
    def worst(self) -> Array:
        """U (L, n, j), where U U' are the moments of the worst signals."""
        return triangular_solve(self._factor, self._half @ self.top.root, transposed=True)

    @lazy
    def _usage(self) -> Array:
        """Tr(T_k U U'), of shape (L, K)."""
        if (diagonals := self._program.diagonals) is None:
            return self._program.signals.traces(self.worst)
        return np.asarray((self.worst**2).sum(axis=2) @ diagonals.T)

    def gradient(self) -> Array:
        program, mu, pull = self._program, self.mu, self._pull[:, None]
        in_F = self.values.gradient(self._importance).reshape(self.F.shape)
        in_F = (
            in_F - (2 * pull[:, :, None] * (self._seen @ self.worst)) @ (program.A @ self.worst).mT
        )
        amounts = (self.push * self._support)[:, None] * self._elasticities
        in_mu = (amounts - self._barrier / 2 / mu.shape[1]) / mu
        in_mu -= pull * self._usage
        in_logs = self.values.log_gradient(self._importance)
        return np.concatenate([in_F, in_mu * self._free, in_logs], axis=None)

    def preconditioner(self) -> Callable[[Array], Array]:
        """Half the Hessian in F is roughly D -> w D K + S D C, which two eigenbases diagonalise."""
        program = self._program
        pull, relative_step = (
            self._pull[:, None, None],
            2 * STIFFNESS * self.top.relative_step[:, None, None],
        )
        importance, curvature = program.cost_curvature(self)
        seen = triangular_solve(
            self._factor, np.broadcast_to(program.A.T, (len(pull), *program.A.T.shape))
        )
        image = seen.mT @ self._half
        moments = image @ (self.top.weights + relative_step * np.eye(image.shape[2])) @ image.mT
        weights = program.row_weights
        typical = weights.min(axis=1, keepdims=True)
        whitener = _whitener(typical * curvature / 2 + relative_step * pull * moments)
        white = whitener @ seen.mT
        right_levels, right = np.linalg.eigh(white @ white.mT)
        rows = (units := np.sqrt(typical / weights)) * self.F
        left_levels, left = np.linalg.eigh(4 * pull * (rows @ moments @ rows.mT))
        left, right = units * left, whitener.mT @ right
        products = np.abs(left_levels[:, :, None] * right_levels[:, None, :])
        damping = 0.5 * (not program.frozen) / (1 + products)
        left, right, damping = map(program.working, (left, right, damping))
        amounts = np.abs(self.push * self._support)[:, None] * self._elasticities
        amounts = amounts + self._pull[:, None] * self._usage * self.mu
        in_mu = amounts * (1 + 8 * relative_step[:, 0]) + self._barrier / amounts.shape[1] + 1e-12
        in_logs = self.values.log_curvature(importance)

        def precondition(gradient: Array) -> Array:
            F, log_mu, logs = program.unpack(gradient)
            F = left @ (left.mT @ program.working(F) @ right * damping) @ right.mT
            return np.concatenate([F, log_mu / in_mu, logs / in_logs], axis=None)

        return precondition

    @lazy
    def _linearised(self) -> Array:
        terms = (self.cost.slopes * self.values.linearised).sum(axis=0)
        cost = terms.reshape(len(self.F), -1).sum(axis=1)
        return np.asarray((self._support + cost) * self.top.linearised)

    def multiplier_move(self) -> float:
        return float(self._pull / self.total @ self._linearised) - self._smoothed

    def upper(self) -> tuple[Array, Array]:
        exact = (self._support + self._program.plain_cost(self.values.exact)) * self.top.exact
        return np.sqrt(exact.max(keepdims=True)), np.sqrt(self._linearised.max(keepdims=True))

    def lower_bounds(self, tol: float) -> list[Iterator[Array]]:
        return self._program.lower_bounds(self, tol)
