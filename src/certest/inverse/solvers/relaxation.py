"""The relaxation (30) of polyhedral design, and its counterpart on general ellitopes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.arguments import simplified
from certest.inverse.certificates.formulas import Formula, hypot
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.uncertainty import Uncertainty
from certest.inverse.solvers.backends import require_backend
from certest.inverse.solvers.control import Control
from certest.inverse.solvers.duality import FLOOR
from certest.inverse.solvers.frames import frame_for
from certest.inverse.solvers.objective import Objective
from certest.inverse.solvers.smoothing import STIFFNESS, SmoothMax
from certest.inverse.solvers.spanning import Spanning, SpanningProgram, resolvable

ELLITOPE_TOL = 5e-3  # beyond the paper's case the relaxation is only a start for the contrast
LARGEST_MIXED_BLOCK = 200
_VALUE_ROUNDS = 30


def relaxation_formula(problem: InverseProblem) -> Formula:
    """The quantities whose largest square, times chi^2, is the cone's height.

    The q-by-q block of (30) is left out where it is redundant (no A_a has two nonzero columns),
    and where the paper has no counterpart (the set is no centred ellipsoid).
    """
    crossed = problem.listed_families and _is_ball(problem)
    quantities = ("noise", "stack", "cross") if crossed else ("noise", "stack")
    return simplified(problem, Formula("relaxation", hypot(*quantities)))


def relaxation_tol(problem: InverseProblem, tol: float) -> float:
    """The gap at which the relaxation stops when it is asked for `tol`."""
    return tol if _is_ball(problem) else max(tol, ELLITOPE_TOL)


def propose_relaxation(problem: InverseProblem, chi: float, control: Control) -> Spanning:
    """Solve (30). The lower bound is always the native engine's, as no other solver's is proved."""
    listed = sum(family.count for family in problem.listed_families)
    require_backend(control.solver, max(*problem.A.shape, listed), 3)
    problem = _all_listed(resolvable(problem))
    tol = relaxation_tol(problem, control.tol)
    native = _Relaxation(problem, chi).solve(control, tol)
    if not control.calls_cvxpy:
        return native
    from certest.inverse.solvers.conic import conic_relaxation

    factors, mu = conic_relaxation(problem, relaxation_formula(problem), chi, control)
    found = _Relaxation(problem, chi, (factors, mu)).solve(control, tol / 10, _VALUE_ROUNDS)
    return replace(found, lower=native.lower)


def _all_listed(problem: InverseProblem) -> InverseProblem:
    """Beside other A_a, those with one column do enter the q-by-q block: list them if few."""
    families = problem.families
    mixed = 0 < len(problem.listed_families) < len(families) and _is_ball(problem)
    if not mixed or sum(family.count for family in families) > LARGEST_MIXED_BLOCK:
        return problem
    stack = np.concatenate([family.members() for family in families])
    return replace(problem, A=problem.mean_matrix, uncertainty=Uncertainty.dense(stack))


def _is_ball(problem: InverseProblem) -> bool:
    """Whether the set is a centred ellipsoid, which the paper turns into the unit ball."""
    return problem.ellitope.homogenised.constraints == 1


class _Relaxation(SpanningProgram):
    stage = "relaxation"

    def __init__(
        self, problem: InverseProblem, chi: float, given: tuple[Array, Array] | None = None
    ) -> None:
        super().__init__(problem)
        self._chi, self._largest = chi, SmoothMax()
        self._frame = frame_for(problem.ellitope, np)
        F = self._wiener_filter(problem) if given is None else self._in_basis(given[0])
        self.objective = Objective(self.operators, relaxation_formula(problem), *F.shape[:2])
        if given is not None:
            self.frozen = True
            self._begin(F, given[1])
            return
        self.objective.evaluate(F, np.zeros(self.objective.log_count))
        height = np.maximum(self._plain_cost(self.objective.exact()), 1e-6 * self._sizes[:, 0])
        count = problem.ellitope.constraints
        self._begin(F, np.repeat(np.minimum(height[:, None], self._sizes) / count, count, axis=1))

    def _wiener_filter(self, problem: InverseProblem) -> Array:
        disturbance = problem.ellitope.dimension * problem.noise_matrix + problem.envelope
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
        slopes = self._slopes + STIFFNESS * self._chi**2 * self._largest.firmness
        return np.asarray(slopes * np.abs(self._push))

    def recentre(self, penalty: float, barrier: float) -> None:
        super().recentre(penalty, barrier)
        self._largest.recentre(penalty, 1e-6 * self._total)

    def lower_bounds(self, tol: float) -> Iterator[float]:
        """max <X, B'B> over the set's moments X with A X A' <= Q, the cost's multiplier."""
        signals = self._signals
        ratio = self._total / np.maximum(self._top.linearised(), 1e-100)
        D = signals.axes @ self._D
        self._frame.move(np.log(self._mu))
        X = self._frame.feasible(ratio[:, None, None] * D @ self._top.weights @ D.mT)
        units = signals.half_widths[:, None]
        levels, vectors = np.linalg.eigh(X / units / units.T)
        V = units * vectors * np.sqrt(np.maximum(levels, 0))[:, None, :]
        # Q is nearly singular, so it is mixed with the uniform multiplier: a little, then more.
        for floor in (FLOOR * tol, tol / 2, 0.03):
            slopes = (1 - floor) * self._slopes + floor * self._chi**2 / len(self._slopes)
            Q = sum(
                slope[:, None, None] * term.moments(floor)[term.names[0]]
                for slope, term in zip(slopes, self.objective.terms, strict=True)
            )
            yield self._feasible_value(V, Q)
            # Take out of the signal what is seen where Q leaves no room for it.
            for tau in (1e3, 1e5):
                system = self._A @ self._A.T + tau * Q + 1e-15 * np.eye(len(self._A))
                seen = self._A.T @ np.linalg.solve(system, self.operators.A @ V)
                yield self._feasible_value(V - signals.axes @ seen, Q)

    def _feasible_value(self, V: Array, Q: Any) -> float:
        """The dual objective, once X = V V' has been shrunk until it is feasible."""
        signals = self._signals
        try:
            seen = np.linalg.solve(np.linalg.cholesky(Q), self.operators.A @ V)
        except np.linalg.LinAlgError:
            return 0.0
        _, excess, turn = np.linalg.svd(seen)
        excess = np.pad(excess, ((0, 0), (0, V.shape[2] - excess.shape[1])))
        V = V @ turn.mT / np.maximum(excess, 1)[:, None, :]
        usage = signals.group_norms(np.linalg.norm(signals.rows @ V, axis=2)).max(axis=1, initial=1)
        return float((np.linalg.norm(self.operators.targets @ V, axis=(1, 2)) / usage).max())
