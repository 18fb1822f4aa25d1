"""What the relaxation (30) and the polishing of a polyhedral contrast have in common.

For each piece, with F'F = Theta and the rows of F (J, m) as candidate columns, both minimise

    (phi(mu) + cost(F)) lambda_max(B (A' F'F A + sum_k mu_k T_k)^-1 B'),

whose root is half the radius. The relaxation's cost is the cone's height rho(Theta); the true
cost is the sum of the rows' squared gauges.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.models.noise import FiniteVariance
from certest.inverse.models.problem import InverseProblem
from certest.inverse.solvers.control import Control
from certest.inverse.solvers.descent import MOST_ROUNDS, Program, minimise
from certest.inverse.solvers.frames import support_shares
from certest.inverse.solvers.objective import Objective
from certest.inverse.solvers.operators import Operators
from certest.inverse.solvers.smoothing import STIFFNESS, SmoothTopEigenvalue

_LEAST_MULTIPLIER = 1e-12  # of the largest
_ANCHOR = 0.01  # scaling F and mu together changes nothing, so a weak spring holds the scale


@dataclass(frozen=True)
class Spanning:
    """Factors F (L, J, m), multipliers mu (L, K), and bounds of the program's optimum."""

    factors: Array
    mu: Array
    upper: float
    lower: float


def resolvable(problem: InverseProblem) -> InverseProblem:
    """Add the noise of rounding, without which a column could grow without end."""
    if np.linalg.eigvalsh(problem.noise_matrix - np.diag(problem.resolution**2) * 1e3)[0] > 0:
        return problem
    floor = len(problem.A) * np.diag(problem.resolution**2)
    noise = FiniteVariance(1.0, problem.is_independent, covariance=problem.noise_matrix + floor)
    return replace(problem.averaged(1, redrawn=True), noise=noise)


class SpanningProgram(Program):
    """The variable is F in the operators' basis, then log(mu), then the cost's `logs`."""

    objective: Objective
    _slopes: Array
    frozen = False  # whether F is held, so that only its multipliers are sought

    def __init__(self, problem: InverseProblem) -> None:
        self.operators, self._signals = Operators(problem, np, rescale=True), problem.ellitope
        axes = problem.ellitope.axes
        self._A, self._B, self._rows = (
            M @ axes for M in (self.operators.A, problem.targets, problem.ellitope.rows)
        )
        sizes = np.linalg.norm(self._B, 2, axis=(1, 2))
        idle = sizes < 1e-9 * sizes.max()  # such a piece still needs something to work on
        self._B[idle], sizes[idle] = 1e-9 * self._B[sizes.argmax()], 1e-9 * sizes.max()
        self._sizes = sizes[:, None] ** 2
        self.negligible = 1e-9 * sizes.max()
        self._top = SmoothTopEigenvalue()
        self._scales: Any = None
        self._barrier = 0.0

    def _begin(self, F: Array, mu: Array) -> None:
        self._shape, self.first_log = F.shape, F.size
        logs = self.objective.starting_logs(self._as_pieces(F))
        self.start = np.concatenate([F, np.log(mu), logs], axis=None)

    def _in_basis(self, factors: Array) -> Array:
        basis = self.operators.basis
        lengths = np.linalg.norm(basis, axis=1)
        units = np.where(lengths > 0, lengths, np.inf)
        return np.asarray(factors / units @ np.linalg.pinv(basis / units[:, None]).T)

    def _unpack(self, point: Array) -> tuple[Array, Array, Array]:
        end = self.first_log + len(self._B) * self._signals.constraints
        logs = point[self.first_log : end].reshape(len(self._B), -1)
        return point[: self.first_log].reshape(self._shape), logs, point[end:]

    def solve(self, control: Control, tol: float, rounds: int = MOST_ROUNDS) -> Spanning:
        """Run the engine, and scale the result so that the eigenvalue is 1."""
        solution = minimise(self, control, tol, rounds=rounds)
        self.evaluate(solution.point)
        top = self._top.exact()[:, None]
        factors = self.operators.contrast(self._F) * np.sqrt(top)[:, :, None]
        return Spanning(factors, self._mu * top + 1e-300, solution.upper, solution.lower)

    @abstractmethod
    def _as_pieces(self, F: Array) -> Array:
        """F as the cost's objective sees it."""

    @abstractmethod
    def _cost(self, terms: Array) -> tuple[Array, Array]:
        """The smoothed cost (L,), and its gradient in the terms."""

    @abstractmethod
    def _plain_cost(self, terms: Array) -> Array:
        """The cost (L,) without smoothing."""

    def _by_piece(self, values: Array) -> Array:
        """One number for each piece, repeated for each of the objective's pieces."""
        return np.repeat(values, self._slopes.shape[1] // len(values))

    def evaluate(self, point: Array) -> tuple[float, Array]:
        F, log_mu, logs = self._unpack(point)
        free = np.exp(log_mu)
        mu = free + _LEAST_MULTIPLIER * free.max(axis=1, keepdims=True)
        support, self._shares = support_shares(self._signals, mu)
        self._F, self._mu, self._support = F, mu, support[:, 0]
        cost, self._slopes = self._cost(self.objective.evaluate(self._as_pieces(F), logs))
        cost, seen = np.maximum(cost, 1e-30 * self._support), F @ self._A
        weighted = self._rows * mu[:, self._signals.row_constraints, None]
        self._N = seen.mT @ seen + self._rows.T @ weighted
        np.einsum("lii->li", self._N)[...] *= 1 + 1e-14
        self._D = np.linalg.solve(self._N, self._B.mT)
        top = self._top(self._B @ self._D)
        total = self._total = self._support + cost
        if self._scales is None:
            self._rescale()
            self._anchor = total
        drift = np.log(total / self._anchor)
        # The gradient of total * top, in which X = D Y D', and of the barrier, which is
        # log(total) less the mean logarithm of its parts.
        self._pull, barrier = self._scales * total, self._barrier
        self._push = self._scales * top + (barrier + 2 * _ANCHOR * drift) / total
        importance = self._slopes * self._by_piece(self._push - barrier / 2 / cost)
        DY = self._D @ self._top.weights
        usage = ((self._rows @ DY) * (self._rows @ self._D)).sum(axis=2)
        self._usage = np.add.reduceat(usage, self._signals.constraint_starts, axis=1)
        in_F = self.objective.gradient(importance).reshape(F.shape)
        in_F = in_F - 2 * self._pull[:, None, None] * (seen @ DY @ (self._A @ self._D).mT)
        in_mu = (self._push[:, None] * support * self._shares - barrier / 2 / mu.shape[1]) / mu
        in_mu -= self._pull[:, None] * self._usage
        self._value = float(self._pull @ top)
        barriers, in_logs = self.objective.barrier_and_log_gradient(importance)
        barriers += barrier / 2 * float(np.log(total / cost * (total / mu.T)).mean(axis=0).sum())
        barriers += _ANCHOR * float(drift @ drift)
        return self._value + barriers, np.concatenate([in_F, in_mu * free, in_logs], axis=None)

    def _rescale(self) -> None:
        values = self._total * self._top.exact()
        self._scales = 1 / values

    def preconditioner(self) -> Callable[[Array], Array]:
        """Half the Hessian in F is roughly D -> D K + S D C, which two eigenbases diagonalise."""
        pull, firmness = self._pull[:, None, None], STIFFNESS * self._top.firmness[:, None, None]
        importance = self._curved_importance()
        image = self._A @ self._D
        moments = image @ (self._top.weights + firmness * np.eye(image.shape[2])) @ image.mT
        K = self._cost_curvature(importance) / 2 + firmness * pull * moments
        levels, vectors = np.linalg.eigh(K)
        whitener = (vectors / np.sqrt(np.abs(levels) + 1e-14 * levels[:, -1:] + 1e-100)[:, None]).mT
        white = whitener @ self._A
        right_levels, right = np.linalg.eigh(white @ np.linalg.solve(self._N, white.mT))
        left_levels, left = np.linalg.eigh(4 * pull * (self._F @ moments @ self._F.mT))
        right = whitener.mT @ right
        products = np.abs(left_levels[:, :, None] * right_levels[:, None, :])
        damping = 0.5 * (not self.frozen) / (1 + products)
        amounts = np.abs(self._push * self._support)[:, None] * self._shares
        amounts = amounts + self._pull[:, None] * self._usage * self._mu
        in_mu = amounts * (1 + 4 * firmness[:, 0]) + self._barrier / amounts.shape[1] + 1e-12
        in_logs = self.objective.log_curvature(importance)

        def precondition(gradient: Array) -> Array:
            F, log_mu, logs = self._unpack(gradient)
            F = left @ (left.mT @ F @ right * damping) @ right.mT
            return np.concatenate([F, log_mu / in_mu, logs / in_logs], axis=None)

        return precondition

    def _cost_curvature(self, importance: Array) -> Any:
        """K (L, k, k) such that the cost's Hessian in F is roughly D -> D K."""
        return self.objective.curvature(importance)

    def _curved_importance(self) -> Array:
        return np.asarray(self._slopes * self._by_piece(np.abs(self._push)))

    def _linearised(self) -> Array:
        terms = (self._slopes * self.objective.linearised()).sum(axis=0)
        cost = terms.reshape(len(self._B), -1).sum(axis=1)
        return np.asarray((self._support + cost) * self._top.linearised())

    def multiplier_move(self) -> float:
        return float(self._pull / self._total @ self._linearised()) - self._value

    def recentre(self, penalty: float, barrier: float) -> None:
        self._rescale()
        self._barrier = barrier
        pieces = self._slopes.shape[1]
        self.objective.set_barrier(np.full(pieces, barrier * len(self._B) / pieces / 2))
        self._top.recentre(penalty, 0.0)
        self.objective.recentre(penalty, self._by_piece(self._total) / self._slopes.max())

    def upper(self) -> tuple[float, float]:
        exact = (self._support + self._plain_cost(self.objective.exact())) * self._top.exact()
        return float(np.sqrt(exact.max())), float(np.sqrt(self._linearised().max()))
