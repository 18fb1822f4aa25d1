"""Lower bounds of a linear design's optimum, from the engine's multipliers.

Write each quantity as a norm of an affine image M_j(V). If sum_j <U_j, M_j(V)> does not depend
on V, then for every V that constant is at most dual_value(y) radius(V), where y_j is the dual
norm of U_j. The multipliers give U_j that nearly qualify, and one linear system repairs them:

- `exactly` freezes feasible multipliers, which make each squared quantity a quadratic in V, and
  takes the U_j at the minimiser of their weighted sum. Its error is of second order, but large
  when the noise is faint.
- `nearby` lets the bias absorb the repair, and then measures the dual norm of its U.

A spectral norm's multiplier does not fit the system, so its U stays as it is.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.quantities import BIAS, MATRIX_ERROR, Quantity
from certest.inverse.solvers.coupling import Coupling
from certest.inverse.solvers.linalg import add, double, inner, lazy, scaled
from certest.inverse.solvers.objective import Values
from certest.inverse.solvers.signal_terms import SignalValue
from certest.inverse.solvers.terms import SpectralValue, Weights

FLOOR = 0.02  # of the tolerance: the uniform multiplier's part, which keeps the system regular


class FixedMultipliers:
    """The quantities of one evaluation, under feasible multipliers.

    Unless it is `repaired`, the bias's term keeps its own multiplier, which need not be feasible.
    """

    def __init__(self, values: Values, tol: float, repaired: bool) -> None:
        xp = self._xp = values.objective.operators.xp
        self.V, floor = double(values.V, xp), FLOOR * tol
        self.quadratics: dict[Quantity, Any] = {}
        self._slopes: dict[Quantity, Any] = {}
        self._origins = {each: term.origin for term in values.terms for each in term.quantities}
        for term in values.terms:
            if isinstance(term, SignalValue) and BIAS in term.quantities:
                self.with_bias, (self.X, quadratics) = term, term.frozen(floor, repaired)
                self.quadratics |= quadratics
            elif minorants := term.minorants(floor):
                self.quadratics |= minorants
            else:
                assert isinstance(term, SpectralValue)
                self._slopes[term.quantities[0]] = term.slope()

    @lazy
    def slopes(self) -> dict[Quantity, Any]:
        """Half the gradient of each squared quantity, where the evaluation was made."""
        term = self.with_bias.term
        slopes = {
            each: (self.V - self._origins[each]) @ K
            for each, K in self.quadratics.items()
            if each is not BIAS
        }
        return (
            slopes | self._slopes | {BIAS: -term.domain.A.adjoint(term.residual(self.V) @ self.X)}
        )

    def squares(self, V: Any, with_bias: bool = True) -> tuple[Weights, Weights]:
        """For unit weights: each U_j's squared dual norm, at most, and <U_j, M_j(V)>."""
        squares, xp = {}, self._xp
        for quantity, K in self.quadratics.items():
            if quantity is not BIAS:
                rows = V - self._origins[quantity]
                squares[quantity] = np.abs(inner(rows @ K, rows, xp))
            elif with_bias:
                E = self.with_bias.term.residual(V)
                squares[quantity] = np.abs(inner(E @ self.X, E, xp))
        sizes = {each: np.abs(inner(slope, self.V, xp)) for each, slope in self._slopes.items()}
        products = {each: inner(slope, V, xp) for each, slope in self._slopes.items()}
        return squares | sizes, squares | products


class DualBounds:
    """The bounds at an evaluation whose terms had `importance` (T, L).

    With `apart`, a bound has one entry for each seminorm, and otherwise one for the largest.
    """

    def __init__(
        self, values: Values, coupling: Coupling, importance: Array, tol: float, apart: bool
    ) -> None:
        self._values, self._formula, self._coupling = values, values.formula, coupling
        self._xp, self._floor, self._apart = values.objective.operators.xp, FLOOR * tol, apart
        importance = importance[values.objective.term_of_leaf].T
        if coupling.tied or values.formula.pooled:
            importance = importance + self._floor / len(importance) * importance.max()
        self._importance, self._tol = importance, tol

    @lazy
    def _frozen(self) -> FixedMultipliers:
        return FixedMultipliers(self._values, self._tol, repaired=True)

    @lazy
    def _unrepaired(self) -> FixedMultipliers:
        is_moving = bool(self._values.moving)
        return (
            FixedMultipliers(self._values, self._tol, repaired=False) if is_moving else self._frozen
        )

    def exactly(self) -> Iterator[Array]:
        """The bound at the current shares, then at shares refitted to its own minimiser."""
        formula, frozen = self._formula, self._frozen
        shares = self._values.shares
        for _ in range(2):
            weights = self._importance * formula.weights(shares)
            if (V := self._minimiser(weights, frozen, frozen.quadratics)) is None:
                return
            squares, values = frozen.squares(V)
            yield self._bound(weights, squares, values)
            sizes = np.sqrt(formula.by_leaf(squares))
            if formula.pooled:
                sizes = np.average(sizes, axis=0, weights=self._importance, keepdims=True)
            shares = formula.best_shares(sizes, 1e-3 * self._floor)

    def nearby(self, stiffness: float) -> Iterator[Array]:
        """The bound for a repair of the given stiffness."""
        frozen, xp = self._unrepaired, self._xp
        value, X, stiffness = frozen.with_bias, frozen.X, stiffness * frozen.X.shape[1]
        term, weights = value.term, self._importance * self._values.weights
        bias = frozen.quadratics[BIAS] + stiffness * value.covariance(BIAS, 1.0)
        if (V := self._minimiser(weights, frozen, frozen.quadratics | {BIAS: bias})) is None:
            return
        squares, values = frozen.squares(V, with_bias=False)
        E, change = term.residual(V), value.ellipsoid.whiten(term.domain.A(frozen.V - V))
        U = E @ X + stiffness / X.shape[1] * value.ellipsoid.unwhiten(change)
        own, few = self._formula.by_quantity(self._values.weights), term.has_few_rows
        parts = {BIAS: U if few else U.mT @ U}
        if MATRIX_ERROR in term.quantities and few:
            parts[MATRIX_ERROR] = term.domain.errors.rows(V) @ X
        elif MATRIX_ERROR in term.quantities:
            parts[MATRIX_ERROR] = X @ term.matrix_gram(V) @ X
        weighted = [scaled(own[each] ** (0.5 if few else 1), parts[each], xp) for each in parts]
        for each, square in zip(parts, value.ellipsoid.dual_squares(weighted, few), strict=True):
            squares[each] = square / own[each]
        yield self._bound(weights, squares, values | {BIAS: inner(U, E, xp)})

    def _minimiser(
        self, leaf_weights: Array, frozen: FixedMultipliers, quadratics: dict[Quantity, Any]
    ) -> Any:
        """Where the weighted slopes vanish, or None if the system cannot be solved."""
        weights, coupling = self._formula.by_quantity(leaf_weights), self._coupling
        system, gradient = (
            add([scaled(weights[each], part, self._xp) for each, part in parts.items()])
            for parts in (quadratics, frozen.slopes)
        )
        step = coupling.solve(system, coupling.gather(gradient))
        return None if step is None else frozen.V - coupling.spread(step)

    def _bound(self, weights: Array, squares: Weights, values: Weights) -> Array:
        formula = self._formula
        duals = weights * np.sqrt(formula.by_leaf(squares))
        constants = (weights * formula.by_leaf(values)).sum(axis=1)
        norms = formula.dual_value(duals) + 1e-300
        if self._apart:
            return np.asarray(constants / norms)
        joined = formula.dual_value(duals.sum(axis=0)) + 1e-300 if formula.pooled else norms.sum()
        # A seminorm with a contrast of its own is also a program of its own.
        alone = 0.0 if self._coupling.tied else (constants / norms).max()
        return np.full(1, max(constants.sum() / joined, alone))
