"""A formula's square as a smooth function of the contrast and of its multipliers' logarithms."""

from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.formulas import SIGNAL_QUANTITIES, Formula
from certest.inverse.certificates.radius import Multipliers
from certest.inverse.solvers.arrays import add
from certest.inverse.solvers.frames import MovingFrame, multipliers_from
from certest.inverse.solvers.operators import Operators
from certest.inverse.solvers.signal_terms import SignalTerm, signal_term
from certest.inverse.solvers.smoothing import STIFFNESS
from certest.inverse.solvers.terms import Cross, Peak, Term, Trace

_TINY = 1e-300
_MOVING_PENALTY = 2  # a moving frame can dodge a soft penalty, and then the rounds oscillate


class Objective:
    """The terms' values (T, L), and the derivatives of any weighted sum of them.

    `logs` is flat: first the shares theta, then each term's multipliers mu. `importance` (T, L)
    weighs each term of each piece. All methods but `evaluate` refer to the last evaluation.
    """

    def __init__(self, operators: Operators, formula: Formula, pieces: int, height: int) -> None:
        self.operators, self.formula = operators, formula
        self.terms = [_term(operators, names, height) for names in formula.terms]
        self._moving = [
            (index, term, term.frame)
            for index, term in enumerate(self.terms)
            if isinstance(term, SignalTerm) and isinstance(term.frame, MovingFrame)
        ]
        shapes = [(1 if formula.pooled else pieces, len(formula.siblings))]
        shapes += [(pieces, term.log_count) for term in self.terms]
        edges = np.cumsum([0, *(rows * columns for rows, columns in shapes)]).tolist()
        self._layout = list(zip(map(slice, edges, edges[1:]), shapes, strict=True))
        self.log_count: int = edges[-1]
        self.term_of_leaf = np.array(
            [[name in names for names in formula.terms].index(True) for name in formula.quantities]
        )
        self._fellows = formula.siblings.sum(axis=0)
        self.set_barrier(np.zeros(pieces))

    def _unpack(self, logs: Array) -> list[Array]:
        return [logs[span].reshape(shape) for span, shape in self._layout]

    def multipliers(self, logs: Array) -> Multipliers:
        """The multipliers that a certificate takes."""
        shares, *signal = self._unpack(logs)
        return Multipliers(np.exp(shares), tuple(map(multipliers_from, signal)))

    def starting_logs(self, V: Any) -> Array:
        """Uniform multipliers mu, and the shares that suit V under them."""
        logs = np.zeros(self.log_count)
        if self._fellows.size:
            self.evaluate(V, logs)
            ratios = self.exact() / np.maximum(self.linearised(), _TINY)
            sizes = np.sqrt(np.abs(self.squares() * ratios[self.term_of_leaf].T))
            pooled = sizes.max(axis=0, keepdims=True) if self.formula.pooled else sizes
            logs[self._layout[0][0]] = np.log(self.formula.best_shares(pooled, 1e-6)).ravel()
        return logs

    def evaluate(self, V: Any, logs: Array) -> Array:
        """The smoothed terms, (T, L)."""
        shares, *signal = self._unpack(logs)
        self.shares = self.formula.shares(np.exp(shares))
        self.weights = self.formula.weights(self.shares)
        weights = self.formula.by_quantity(self.weights)
        return np.array(
            [term.evaluate(V, weights, mu) for term, mu in zip(self.terms, signal, strict=True)]
        )

    def exact(self) -> Array:
        """The terms without smoothing, (T, L)."""
        return np.array([term.top.exact() for term in self.terms])

    def linearised(self) -> Array:
        """The terms as their multipliers see them, (T, L)."""
        return np.array([term.top.linearised() for term in self.terms])

    def squares(self) -> Array:
        """Each leaf's squared quantity as the multipliers see it, (L, J)."""
        return self.formula.by_leaf({k: v for t in self.terms for k, v in t.squares().items()})

    def recentre(self, penalty: float, totals: Array) -> None:
        """Move every term's multiplier. A term that is tiny beside `totals` (L,) stays soft."""
        for term in self.terms:
            term.top.recentre(penalty * (_MOVING_PENALTY if term.log_count else 1), 1e-7 * totals)

    def set_barrier(self, strength: Array) -> None:
        """Set the weight (L,) of each piece's barrier against vanishing multipliers."""
        self._strength = strength
        pooled = strength.sum(keepdims=True) if self.formula.pooled else strength
        self._edge_strength = pooled[:, None] / max(1, self._fellows.size)

    def gradient(self, importance: Array) -> Any:
        """The gradient in V."""
        weights = self.operators.xp.asarray(2 * importance[:, :, None, None])
        return add([weights[t, ...] * term.gradient() for t, term in enumerate(self.terms)])

    def curvature(self, importance: Array) -> Any:
        """K (L, k, k) such that the Hessian in V is roughly D -> D K."""
        weights = self.operators.xp.asarray(2 * importance[:, :, None, None])
        return add([weights[t, ...] * term.curvature() for t, term in enumerate(self.terms)])

    def _edge_amounts(self, importance: Array) -> tuple[Array, Array]:
        """What lies below each edge, and what would lie there if its share were right."""
        leaves = self.weights * self.squares() * importance[self.term_of_leaf].T
        if len(leaves) > len(self.shares):
            leaves = leaves.sum(axis=0, keepdims=True)
        below = leaves @ self.formula.incidence.T
        return below, self.shares * (below @ self.formula.siblings)

    def barrier_and_log_gradient(self, importance: Array) -> tuple[float, Array]:
        """The barrier, and the gradient in `logs` of the weighted terms plus the barrier."""
        barrier, parts = 0.0, [np.empty(0)]
        if self._fellows.size:
            below, due = self._edge_amounts(importance)
            barrier -= float((self._edge_strength * np.log(self.shares)).sum())
            parts[0] = due - below + self._edge_strength * (self.shares * self._fellows - 1)
        for index, term, frame in self._moving:
            values, gradient = frame.barrier()
            barrier += float(self._strength @ values)
            slope = importance[index, :, None] * term.log_derivatives(frame)
            parts.append(slope + self._strength[:, None] * gradient)
        return barrier, np.concatenate(parts, axis=None) if self._moving else parts[0].ravel()

    def log_curvature(self, importance: Array) -> Array:
        """A guess of the Hessian's diagonal in `logs`."""
        amounts = np.abs(importance * self.linearised())
        firmness = max(term.top.firmness.max() for term in self.terms)
        edges = np.abs(np.add(*self._edge_amounts(importance))) * (1 + STIFFNESS * firmness)
        parts = [edges + self._edge_strength] + [
            amounts[index, :, None] * frame.log_curvature(term.log_firmness())
            + self._strength[:, None] / frame.size
            for index, term, frame in self._moving
        ]
        return np.asarray(np.concatenate(parts, axis=None) + 1e-12 * amounts.max() + _TINY)


def _term(operators: Operators, names: tuple[str, ...], height: int) -> Term:
    if names[0] in SIGNAL_QUANTITIES:
        return signal_term(operators, names, height)
    return {"noise": Trace, "cross": Cross}.get(names[0], Peak)(operators, names)
