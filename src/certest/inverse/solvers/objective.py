"""A formula's square as a smooth function of the contrast and of its multipliers' logarithms."""

from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.formulas import Formula
from certest.inverse.certificates.radius import Multipliers
from certest.inverse.solvers.frames import multipliers_from
from certest.inverse.solvers.operators import Operators, add
from certest.inverse.solvers.terms import term_for

LEAST_SHARE = 1e-9


class Objective:
    """The terms' values (T, L), and the derivatives of any weighted sum of them.

    `logs` is flat: first the shares theta, then each term's multipliers mu. `importance` (T, L)
    weighs each term of each piece. All methods but `evaluate` refer to the last evaluation.
    """

    def __init__(self, operators: Operators, formula: Formula, pieces: int, height: int) -> None:
        self.operators, self.formula = operators, formula
        self.terms = [term_for(operators, names, height) for names in formula.terms]
        shapes = [(1 if formula.pooled else pieces, len(formula.siblings))]
        shapes += [(pieces, term.log_count) for term in self.terms]
        edges = np.cumsum([0, *(rows * columns for rows, columns in shapes)]).tolist()
        self._layout = list(zip(map(slice, edges, edges[1:]), shapes, strict=True))
        self.log_count: int = edges[-1]
        self.term_of_leaf = np.array(
            [[name in names for names in formula.terms].index(True) for name in formula.quantities]
        )

    def _unpack(self, logs: Array) -> list[Array]:
        return [logs[span].reshape(shape) for span, shape in self._layout]

    def multipliers(self, logs: Array) -> Multipliers:
        """The multipliers that a certificate takes."""
        shares, *signal = self._unpack(logs)
        return Multipliers(np.exp(shares), tuple(map(multipliers_from, signal)))

    def starting_logs(self, V: Any) -> Array:
        """Uniform multipliers mu, and the shares that suit V under them."""
        logs = np.zeros(self.log_count)
        self.evaluate(V, logs)
        squares = self.squares()
        for term, exact in zip(self.terms, self.exact(), strict=True):
            ratio = exact / np.maximum(term.top.linearised(), np.finfo(float).tiny)
            squares[:, np.isin(self.formula.quantities, term.names)] *= ratio[:, None]
        logs[self._layout[0][0]] = np.log(self.best_shares(squares, 1e-6)).ravel()
        return logs

    def best_shares(self, squares: Array, floor: float) -> Array:
        """The shares that suit these squared quantities (L, J)."""
        sizes = np.sqrt(np.abs(squares))
        pooled = sizes.max(axis=0, keepdims=True) if self.formula.pooled else sizes
        return self.formula.best_shares(pooled, floor)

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
            term.top.recentre(penalty, 1e-6 * totals)

    def gradient(self, importance: Array) -> Any:
        """The gradient in V."""
        scale = self.operators.per_piece
        return add(
            [scale(2 * p) * t.gradient() for t, p in zip(self.terms, importance, strict=True)]
        )

    def curvature(self, importance: Array) -> Any:
        """K (L, k, k) such that the Hessian in V is roughly D -> D K."""
        scale = self.operators.per_piece
        return add(
            [scale(2 * p) * t.curvature() for t, p in zip(self.terms, importance, strict=True)]
        )

    def mean_curvature(self, importance: Array, runs: int) -> Any:
        """`curvature`, averaged within each of `runs` equal runs of pieces."""
        K = self.curvature(importance)
        return K.reshape(runs, -1, *K.shape[1:]).mean(axis=1)

    def _edge_amounts(self, importance: Array) -> tuple[Array, Array]:
        """What lies below each edge, and what would lie there if its share were right."""
        leaves = self.weights * self.squares() * importance[self.term_of_leaf].T
        if self.formula.pooled:
            leaves = leaves.sum(axis=0, keepdims=True)
        below = leaves @ self.formula.incidence.T
        return below, self.shares * (below @ self.formula.siblings)

    def log_gradient(self, importance: Array) -> Array:
        """The gradient in `logs`."""
        below, due = self._edge_amounts(importance)
        parts = [due - below] + [
            p[:, None] * term.log_gradient()
            for term, p in zip(self.terms, importance, strict=True)
            if term.log_count
        ]
        return np.concatenate(parts, axis=None)

    def log_curvature(self, importance: Array) -> Array:
        """A guess of the Hessian's diagonal in `logs`."""
        values = self.linearised()
        floor = LEAST_SHARE * (importance * values).sum() / values.shape[1]
        firmness = np.max([term.top.firmness.mean() for term in self.terms])
        parts = [np.add(*self._edge_amounts(importance)) * (1 + 0.3 * firmness)] + [
            (p * value)[:, None] * term.log_curvature()
            for term, p, value in zip(self.terms, importance, values, strict=True)
        ]
        return np.asarray(np.abs(np.concatenate(parts, axis=None)) + floor + np.finfo(float).tiny)
