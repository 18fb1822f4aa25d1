"""Polyhedral design: the relaxation (30), and the polishing of a contrast's own columns.

For each piece, with F'F = Theta and the rows of F (J, m) as candidate columns, both minimise

    (phi(mu) + cost(F)) lambda_max(B (A' F'F A + sum_k mu_k T_k)^-1 B'),

whose root is half the radius. The relaxation's cost is the cone's height rho(Theta); the true
cost is the sum of the rows' squared gauges.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.admissible import AdmissibleSet
from certest.inverse.certificates.arguments import simplified
from certest.inverse.certificates.formulas import Formula, hypot
from certest.inverse.models.noise import FiniteVariance
from certest.inverse.models.problem import InverseProblem
from certest.inverse.solvers.control import Control
from certest.inverse.solvers.descent import Program, minimise
from certest.inverse.solvers.frames import frame_for, support_shares
from certest.inverse.solvers.objective import Objective
from certest.inverse.solvers.operators import Operators
from certest.inverse.solvers.smoothing import STIFFNESS, SmoothMax, SmoothTopEigenvalue

_LEAST_MULTIPLIER = 1e-10  # of the largest target's square
_POLISH_ROUNDS = 16


@dataclass(frozen=True)
class Spanning:
    """Factors F (L, J, m), multipliers mu (L, K), and bounds of the program's optimum."""

    factors: Array
    mu: Array
    upper: float
    lower: float


def relaxation_formula(problem: InverseProblem) -> Formula:
    """The quantities whose largest square, times chi^2, is the cone's height.

    The q-by-q block of (30) is left out where it is redundant (no A_a has two nonzero columns),
    and where the paper has no counterpart (the set is no centred ellipsoid).
    """
    crossed = problem.listed_families and problem.signals.homogenised.constraints == 1
    quantities = ("noise", "stack", "cross") if crossed else ("noise", "stack")
    return simplified(problem, Formula("relaxation", hypot(*quantities)))


def propose_relaxation(
    problem: InverseProblem, chi: float, control: Control, factors: Array | None = None
) -> Spanning:
    """Solve (30), from the given factors if there are any."""
    return _Relaxation(_resolvable(problem), chi, factors).solve(control)


def polish(
    admissible: AdmissibleSet, start: Spanning, tail_factors: Array, control: Control
) -> Spanning:
    """Descend on the true cost, in which row j of piece l has the factor tail_factors[l, j]."""
    return _Polish(admissible, start, tail_factors).solve(control, _POLISH_ROUNDS)


def _resolvable(problem: InverseProblem) -> InverseProblem:
    """Add the noise of rounding, without which a column could grow without end."""
    if np.linalg.eigvalsh(problem.noise_matrix - np.diag(problem.resolution**2) * 1e3)[0] > 0:
        return problem
    floor = len(problem.A) * np.diag(problem.resolution**2)
    noise = FiniteVariance(1.0, problem.is_independent, covariance=problem.noise_matrix + floor)
    return replace(problem.averaged(1, redrawn=True), noise=noise)


class _Spanning(Program):
    """The variable is F in the operators' basis, then log(mu), then the cost's `logs`."""

    objective: Objective
    _importance: Array

    def __init__(self, problem: InverseProblem) -> None:
        self.operators, self._signals = Operators(problem, np, rescale=True), problem.signals
        axes = problem.signals.axes
        self._A, self._B, self._rows = (
            M @ axes for M in (self.operators.A, problem.targets, problem.signals.rows)
        )
        sizes = np.linalg.norm(self._B, 2, axis=(1, 2))
        self._sizes = np.maximum(sizes, 1e-12 * sizes.max())[:, None] ** 2
        self.negligible = 1e-9 * sizes.max()
        self._top = SmoothTopEigenvalue()
        self._scales: Array | None = None

    def _begin(self, F: Array, mu: Array) -> None:
        self._shape, self.first_log = F.shape, F.size
        logs = self.objective.starting_logs(self._as_pieces(F))
        self.start = np.concatenate([F, np.log(mu), logs], axis=None)

    def _in_basis(self, factors: Array) -> Array:
        basis = self.operators.basis
        units = np.linalg.norm(basis, axis=1) + np.finfo(float).tiny
        return np.asarray(factors / units @ np.linalg.pinv(basis / units[:, None]).T)

    def _unpack(self, point: Array) -> tuple[Array, Array, Array]:
        end = self.first_log + len(self._B) * self._signals.constraints
        logs = point[self.first_log : end].reshape(len(self._B), -1)
        return point[: self.first_log].reshape(self._shape), logs, point[end:]

    def solve(self, control: Control, rounds: int = 3000) -> Spanning:
        """Run the engine, and scale the result so that the eigenvalue is 1."""
        solution = minimise(self, control, control.tol, rounds=rounds)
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
        mu = free + _LEAST_MULTIPLIER * (self._sizes + free.max(axis=1, keepdims=True))
        support, self._shares = support_shares(self._signals, mu)
        self._F, self._mu, self._support = F, mu, support[:, 0]
        cost, self._slopes = self._cost(self.objective.evaluate(self._as_pieces(F), logs))
        seen = self._seen = F @ self._A
        weighted = self._rows * mu[:, self._signals.row_constraints, None]
        self._N = seen.mT @ seen + self._rows.T @ weighted
        self._D = np.linalg.solve(self._N, self._B.mT)
        top = self._top(self._B @ self._D)
        total = self._total = self._support + cost
        if self._scales is None:
            self._scales = 1 / np.maximum(total * top, 1e-12 * (total * top).max())
        # The gradient of total * top, in which X = D Y D'.
        self._pull, self._push = self._scales * total, self._scales * top
        self._importance = self._slopes * self._by_piece(self._push)
        DY = self._D @ self._top.weights
        usage = ((self._rows @ DY) * (self._rows @ self._D)).sum(axis=2)
        self._usage = np.add.reduceat(usage, self._signals.constraint_starts, axis=1)
        in_F = self.objective.gradient(self._importance).reshape(F.shape)
        in_F = in_F - 2 * self._pull[:, None, None] * (seen @ DY @ (self._A @ self._D).mT)
        in_mu = (
            self._push[:, None] * support * self._shares / mu - self._pull[:, None] * self._usage
        )
        self._value = float(self._pull @ top)
        in_logs = self.objective.log_gradient(self._importance)
        return self._value, np.concatenate([in_F, in_mu * free, in_logs], axis=None)

    def preconditioner(self) -> Callable[[Array], Array]:
        """Half the Hessian in F is roughly D -> D K + S D C, which two eigenbases diagonalise."""
        pull, firmness = self._pull[:, None, None], STIFFNESS * self._top.firmness[:, None, None]
        importance = self._curved_importance()
        image = self._A @ self._D
        moments = image @ (self._top.weights + firmness * np.eye(image.shape[2])) @ image.mT
        K = self.objective.mean_curvature(importance, len(image)) / 2 + firmness * pull * moments
        K += 1e-14 * np.trace(K, axis1=1, axis2=2)[:, None, None] * np.eye(K.shape[1]) + 1e-300
        whitener = np.linalg.inv(np.linalg.cholesky(K))
        white = whitener @ self._A
        right_levels, right = np.linalg.eigh(white @ np.linalg.solve(self._N, white.mT))
        left_levels, left = np.linalg.eigh(4 * pull * (self._F @ moments @ self._F.mT))
        right = whitener.mT @ right
        damping = 0.5 / (1 + np.abs(left_levels[:, :, None] * right_levels[:, None, :]))
        amounts = (self._push * self._support)[:, None] * self._shares
        amounts = amounts + self._pull[:, None] * self._usage * self._mu
        in_mu = amounts * (1 + 4 * firmness[:, 0]) + 1e-9
        in_logs = self.objective.log_curvature(importance)

        def precondition(gradient: Array) -> Array:
            F, log_mu, logs = self._unpack(gradient)
            F = left @ (left.mT @ F @ right * damping) @ right.mT
            return np.concatenate([F, log_mu / in_mu, logs / in_logs], axis=None)

        return precondition

    def _curved_importance(self) -> Array:
        return self._importance

    def _linearised(self) -> Array:
        terms = (self._slopes * self.objective.linearised()).sum(axis=0)
        return (
            self._support + terms.reshape(len(self._B), -1).sum(axis=1)
        ) * self._top.linearised()

    def multiplier_move(self) -> float:
        return float(self._pull / self._total @ self._linearised()) - self._value

    def recentre(self, penalty: float) -> None:
        self._top.recentre(penalty, 0.0)
        self.objective.recentre(penalty, self._by_piece(self._total) / self._slopes.max())

    def upper(self) -> tuple[float, float]:
        exact = (self._support + self._plain_cost(self.objective.exact())) * self._top.exact()
        return float(np.sqrt(exact.max())), float(np.sqrt(self._linearised().max()))


class _Relaxation(_Spanning):
    stage = "relaxation"

    def __init__(self, problem: InverseProblem, chi: float, factors: Array | None) -> None:
        super().__init__(problem)
        self._chi, self._largest = chi, SmoothMax()
        F = self._wiener_filter(problem) if factors is None else self._in_basis(factors)
        self.objective = Objective(self.operators, relaxation_formula(problem), *F.shape[:2])
        self.objective.evaluate(F, np.zeros(self.objective.log_count))
        height = np.maximum(self._plain_cost(self.objective.exact()), 1e-6 * self._sizes[:, 0])
        count = problem.signals.constraints
        self._begin(F, np.repeat(np.minimum(height[:, None], self._sizes) / count, count, axis=1))

    def _wiener_filter(self, problem: InverseProblem) -> Array:
        disturbance = problem.signals.dimension * problem.noise_matrix + problem.envelope
        system = self._A @ self._A.T + self.operators.in_basis(disturbance)
        system += 1e-14 * np.eye(len(system))
        return np.asarray(self._B @ np.linalg.solve(system, self._A).T)

    def _as_pieces(self, F: Array) -> Array:
        return F

    def _cost(self, terms: Array) -> tuple[Array, Array]:
        return self._largest(self._chi**2 * terms.T), self._chi**2 * self._largest.weights.T

    def _plain_cost(self, terms: Array) -> Array:
        return np.asarray(self._chi**2 * terms.max(axis=0))

    def _curved_importance(self) -> Array:
        return self._importance + STIFFNESS * self._chi**2 * self._largest.firmness * self._push

    def recentre(self, penalty: float) -> None:
        super().recentre(penalty)
        self._largest.recentre(penalty, 1e-6 * self._total)

    def lower(self, tol: float) -> float:
        """max <X, B'B> over the set's moments X with A X A' <= Q, the cost's multiplier."""
        floor, signals = 0.02 * tol, self._signals
        slopes = (1 - floor) * self._slopes + floor * self._chi**2 / len(self._slopes)
        Q = sum(
            slope[:, None, None] * term.moments(floor)[term.names[0]]
            for slope, term in zip(slopes, self.objective.terms, strict=True)
        )
        ratio = self._pull / np.maximum(self._push, np.finfo(float).tiny)
        D = signals.axes @ self._D
        frame = frame_for(signals, np)
        frame.move(np.log(self._mu))
        levels, vectors = np.linalg.eigh(
            frame.feasible(ratio[:, None, None] * D @ self._top.weights @ D.mT)
        )
        V = vectors * np.sqrt(np.maximum(levels, 0))[:, None, :]
        try:
            seen = np.linalg.solve(np.linalg.cholesky(Q), self.operators.A @ V)
        except np.linalg.LinAlgError:
            return 0.0
        excess, turn = np.linalg.eigh(seen.mT @ seen)
        V = V @ turn / np.sqrt(np.maximum(excess, 1))[:, None, :]
        usage = signals.group_norms(np.linalg.norm(signals.rows @ V, axis=2)).max(axis=1, initial=1)
        return float((np.linalg.norm(self.operators.targets @ V, axis=(1, 2)) / usage).max())


class _Polish(_Spanning):
    """Not convex, so there is no lower bound: it runs for a fixed number of rounds."""

    stage = "polishing"

    def __init__(self, admissible: AdmissibleSet, start: Spanning, tail_factors: Array) -> None:
        problem = _resolvable(admissible.problem)
        super().__init__(problem)
        self._weights = tail_factors.ravel() ** 2
        formula = AdmissibleSet(problem, paper=False).formula
        self.objective = Objective(self.operators, formula, len(self._weights), 1)
        self._begin(self._in_basis(start.factors), start.mu)

    def _as_pieces(self, F: Array) -> Array:
        return F.reshape(-1, 1, F.shape[2])

    def _cost(self, terms: Array) -> tuple[Array, Array]:
        return self._plain_cost(terms), np.broadcast_to(self._weights, terms.shape)

    def _plain_cost(self, terms: Array) -> Array:
        return np.asarray((terms.sum(axis=0) * self._weights).reshape(len(self._B), -1).sum(axis=1))

    def lower(self, tol: float) -> float:
        return 0.0
