"""A formula's square as a smooth function of the contrast and of its multipliers' logarithms."""

from contextlib import suppress
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.formulas import Formula, Group
from certest.inverse.certificates.quantities import (
    CrossProducts,
    FrobeniusNorm,
    SpectralNorm,
)
from certest.inverse.certificates.radius import Multipliers
from certest.inverse.models.signals import Indices
from certest.inverse.solvers.ellipsoids import multipliers_from
from certest.inverse.solvers.linalg import add, lazy, numpy_errors
from certest.inverse.solvers.operators import Operators
from certest.inverse.solvers.signal_terms import SignalTerm
from certest.inverse.solvers.smoothing import STIFFNESS
from certest.inverse.solvers.terms import (
    CrossTerm,
    FormTerm,
    FrobeniusValue,
    PenaltyTerm,
    QuadraticPenalty,
    SpectralValue,
    Term,
)

_TINY = 1e-300
_MOVING_PENALTY = 2  # where the ellipsoid moves too, a smaller penalty makes the rounds oscillate
_FINEST_SINGLE_TOL, _LEAST_SINGLE_SIDE = 1e-4, 24
_SINGLE_ERROR = 0.1  # of the tolerance, at most


class Objective:
    """The T terms of a formula, for V of `shape` (L, r). `targets` (L, r, n) serve the bias.

    `logs` is flat: first the shares theta, then each term's multipliers mu.
    """

    def __init__(
        self, operators: Operators, formula: Formula, shape: tuple[int, ...], targets: Any = None
    ) -> None:
        self.operators, self.formula, (count, height) = operators, formula, shape[:2]
        self.terms = [_term(operators, each, height, targets) for each in formula.terms]
        shapes = [(1 if formula.pooled else count, len(formula.siblings))]
        shapes += [(count, term.log_count) for term in self.terms]
        edges = np.cumsum([0, *(rows * columns for rows, columns in shapes)]).tolist()
        self._layout = list(zip(map(slice, edges, edges[1:]), shapes, strict=True))
        self.log_count: int = edges[-1]
        self.term_of_leaf = np.array(
            [[leaf in term for term in formula.terms].index(True) for leaf in formula.quantities]
        )
        self.fellows = formula.siblings.sum(axis=0)
        self._edge_parts = np.ones(self.fellows.size) / max(1, self.fellows.size)
        self.moving = [index for index, term in enumerate(self.terms) if term.log_count]
        is_large = min(count * height, *operators.A.shape) >= _LEAST_SINGLE_SIDE
        self.may_be_single = is_large and operators.xp is np and not operators.tall
        self.set_barrier(np.zeros(count))

    def unpack(self, logs: Array) -> list[Array]:
        """Views of the shares' logarithms, and of each term's."""
        return [logs[span].reshape(shape) for span, shape in self._layout]

    def log_owners(self) -> Indices:
        """The seminorm to which each of `logs` belongs."""
        return np.concatenate([np.arange(rows).repeat(size) for _, (rows, size) in self._layout])

    def multipliers(self, logs: Array) -> Multipliers:
        """The multipliers that a certificate takes."""
        shares, *signal = self.unpack(logs)
        return Multipliers(np.exp(shares), tuple(map(multipliers_from, signal)))

    def evaluate(self, V: Any, logs: Array) -> "Values":
        """The terms at one point."""
        return Values(self, V, logs)

    def starting_logs(self, V: Any, floor: float = 0.1, known: Array | None = None) -> Array:
        """Multipliers mu, and the shares that suit V under them.

        For a single row, one step finds a good mu, and on a box the best. Otherwise mu is uniform,
        or that of the `known` logs.
        """
        logs = np.zeros(self.log_count) if known is None else known
        if known is None and V.shape[1] == 1 and any(term.log_count for term in self.terms):
            for index, term, ellipsoid in self.evaluate(V, logs).moving:
                root = term.rows_in_ball.mT
                self.unpack(logs)[1 + index][...] = ellipsoid.rebalanced(root, floor**2) / 2
        if self.fellows.size:
            values = self.evaluate(V, logs)
            means = np.maximum(values.linearised, 1e-16 * np.abs(values.exact) + _TINY)
            ratios = values.exact / means
            sizes = np.sqrt(np.abs(values.squares * ratios[self.term_of_leaf].T))
            pooled = sizes.max(axis=0, keepdims=True) if self.formula.pooled else sizes
            self.unpack(logs)[0][...] = np.log(self.formula.best_shares(pooled, 1e-6))
        return logs

    def single_error(self, V: Any, tol: float, groups: int | None = None) -> float:
        """The terms' relative error at V in single precision; 0 if that is not to be used.

        It is the largest over the contrasts, or over so many `groups` whose terms add up.
        """
        operators, logs = self.operators, np.zeros(self.log_count)
        if tol < _FINEST_SINGLE_TOL or not self.may_be_single:
            return 0.0
        if operators.single_error is None:
            operators.single_error = np.inf
            with numpy_errors(np), suppress(np.linalg.LinAlgError):
                exact, rough = (self.evaluate(V.astype(kind), logs).exact for kind in "df")
                parts = np.array([np.abs(rough - exact), exact]).sum(axis=1)
                errors, sizes = parts.reshape(2, groups or len(V), -1).sum(axis=2)
                operators.single_error = float((errors / sizes).max()) + 1e-6
        return operators.single_error if operators.single_error < _SINGLE_ERROR * tol else 0.0

    def recentre(self, last: "Values", penalty: float, totals: Array) -> None:
        """Move every term's multiplier. A term tiny beside `totals` (L,) gets a small step."""
        for term, value in zip(self.terms, last.terms, strict=True):
            if value.top.side > 1:
                own = penalty * (_MOVING_PENALTY if term.log_count else 1)
                term.smoothing.recentre(value.top, own, 1e-7 * totals)

    def set_barrier(self, strength: Array) -> None:
        """Set the weight (L,) of each seminorm's barrier against vanishing multipliers."""
        pooled = strength.sum(keepdims=True) if self.formula.pooled else strength
        self.strengths = strength, pooled[:, None] * self._edge_parts


class Values:
    """The terms at one point, and the derivatives of their sum with weights `importance` (T, L)."""

    def __init__(
        self, objective: Objective, V: Any, logs: Array, earlier: "Values | None" = None
    ) -> None:
        formula = self.formula = objective.formula
        self.objective, self.V, self.logs = objective, V, logs
        self._strength, self._edge_strength = objective.strengths
        shares, *signal = objective.unpack(logs)
        self.shares = formula.shares(np.exp(shares))
        self.weights = formula.weights(self.shares)
        weights = formula.by_quantity(self.weights)
        lenders = [None] * len(signal) if earlier is None else earlier.terms
        self.terms: list[Any] = [
            term.kind(term, V, weights, mu, lender)
            for term, mu, lender in zip(objective.terms, signal, lenders, strict=True)
        ]
        self.moving = [(at, self.terms[at], self.terms[at].ellipsoid) for at in objective.moving]

    def again(self) -> "Values":
        """At the same point, under the present multipliers."""
        return Values(self.objective, self.V, self.logs, self)

    def smoothed(self) -> Array:
        """The terms, (T, L)."""
        return np.array([term.top.value for term in self.terms])

    @lazy
    def exact(self) -> Array:
        """The terms without smoothing, (T, L)."""
        return np.array([term.top.exact for term in self.terms])

    @lazy
    def linearised(self) -> Array:
        """The terms as their multipliers see them, (T, L)."""
        return np.array([term.top.linearised for term in self.terms])

    @lazy
    def squares(self) -> Array:
        """Each leaf's squared quantity as the multipliers see it, (L, J)."""
        return self.formula.by_leaf({k: v for t in self.terms for k, v in t.squares().items()})

    def barrier(self) -> float:
        """The barrier's value."""
        barrier = -float(np.vdot(self._edge_strength, np.log(self.shares)))
        return barrier + sum(float(self._strength @ each.barrier()) for _, _, each in self.moving)

    def gradient(self, importance: Array) -> Any:
        """The gradient in V."""
        rows = zip(self.terms, 2 * importance, strict=True)
        return add([term.gradient(row) for term, row in rows if np.count_nonzero(row)])

    def curvature(self, importance: Array) -> Any:
        """K (L, k, k) such that the Hessian in V is roughly D -> D K."""
        return add([t.curvature(row) for t, row in zip(self.terms, 2 * importance, strict=True)])

    def _below(self, importance: Array) -> Array:
        """The weighted squares below each edge of the formula's tree."""
        leaves = self.weights * self.squares * importance.take(self.objective.term_of_leaf, 0).T
        if len(leaves) > len(self.shares):
            leaves = leaves.sum(axis=0, keepdims=True)
        return np.asarray(leaves @ self.formula.incidence.T)

    def _balanced(self, below: Array) -> Array:
        """What `_below` would be if each edge's share were optimal."""
        return np.asarray(self.shares * (below @ self.formula.siblings))

    def log_gradient(self, importance: Array) -> Array:
        """The gradient in `logs` of the weighted terms plus the barrier."""
        parts = [self.shares]
        if self.shares.size:
            below = self._below(importance) + self._edge_strength
            parts[0] = self._balanced(below) - below
        for index, term, ellipsoid in self.moving:
            slope = importance[index, :, None] * term.log_gradient(ellipsoid)
            parts.append(slope + self._strength[:, None] * ellipsoid.barrier_gradient())
        return np.concatenate(parts, axis=None) if self.moving else parts[0].ravel()

    def log_curvature(self, importance: Array) -> Array:
        """A guess of the Hessian's diagonal in `logs`."""
        amounts = np.abs(importance * self.linearised)
        relative_step = np.concatenate([term.top.relative_step for term in self.terms]).max()
        below = self._below(importance)
        edges = np.abs(below + self._balanced(below)) * (1 + STIFFNESS * relative_step)
        parts = [edges + self._edge_strength] + [
            amounts[index, :, None] * ellipsoid.log_curvature(term.smoothing_curvature())
            + self._strength[:, None] / ellipsoid.family.size
            for index, term, ellipsoid in self.moving
        ]
        return np.asarray(np.concatenate(parts, axis=None) + 1e-12 * amounts.max() + _TINY)


def _term(operators: Operators, quantities: Group, height: int, targets: Any) -> Term:
    quantity = quantities[0]
    if isinstance(quantity, SpectralNorm):
        kind = FrobeniusValue if isinstance(quantity, FrobeniusNorm) else SpectralValue
        return FormTerm(operators, quantities, kind)
    if isinstance(quantity, CrossProducts):
        return CrossTerm(operators, quantities)
    if isinstance(quantity, QuadraticPenalty):
        return PenaltyTerm(operators, quantity)
    return SignalTerm(operators, quantities, height, targets)
