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
from copy import copy
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.quantities import BIAS, MATRIX_ERROR, Quantity
from certest.inverse.solvers.arrays import add, double, inner, scaled
from certest.inverse.solvers.coupling import Coupling
from certest.inverse.solvers.objective import Values
from certest.inverse.solvers.signal_terms import SignalValue
from certest.inverse.solvers.terms import SpectralValue, Weights

FLOOR = 0.02  # of the tolerance: the uniform multiplier's part, which keeps the system regular


class Frozen:
    """The quantities of one evaluation, under feasible multipliers."""

    def __init__(self, values: Values, tol: float) -> None:
        xp = self._xp = values.objective.operators.xp
        self.V, floor = double(values.V, xp), FLOOR * tol
        self.quadratics: dict[Quantity, Any] = {}
        self._slopes: dict[Quantity, Any] = {}
        self._origins = {each: term.origin for term in values.terms for each in term.quantities}
        for term in values.terms:
            if isinstance(term, SignalValue) and BIAS in term.quantities:
                self.with_bias, (self.X, quadratics) = term, term.feasible(floor)
                self.quadratics |= quadratics
            elif minorants := term.minorants(floor):
                self.quadratics |= minorants
            else:
                assert isinstance(term, SpectralValue)
                self._slopes[term.quantities[0]] = term.slope()

    def unrepaired(self, floor: float) -> "Frozen":
        """The same, but the bias's term keeps its own multiplier, which need not be feasible."""
        other, term = copy(self), self.with_bias
        other.X = term.moments(floor)
        own = {quantity: term.covariance(quantity, floor) for quantity in term.quantities}
        other.quadratics = self.quadratics | own
        return other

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

    def squares(self, V: Any) -> tuple[Weights, Weights]:
        """For unit weights: each U_j's squared dual norm, at most, and <U_j, M_j(V)>."""
        squares, xp = {}, self._xp
        for quantity, K in self.quadratics.items():
            rows, form = V - self._origins[quantity], K
            if quantity is BIAS:
                rows, form = self.with_bias.term.residual(V), self.X
            squares[quantity] = np.abs(inner(rows @ form, rows, xp))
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
        self._importance, self._frozen = importance, Frozen(values, tol)

    def exactly(self) -> Iterator[Array]:
        """The bound at the current shares, then at shares refitted to its own minimiser."""
        formula, frozen = self._formula, self._frozen
        shares, slopes = self._values.shares, frozen.slopes()
        for _ in range(2):
            weights = self._importance * formula.weights(shares)
            if (V := self._minimiser(weights, slopes, frozen.quadratics)) is None:
                return
            squares, values = frozen.squares(V)
            yield self._bound(weights, squares, values)
            sizes = np.sqrt(formula.by_leaf(squares))
            if formula.pooled:
                sizes = np.average(sizes, axis=0, weights=self._importance, keepdims=True)
            shares = formula.best_shares(sizes, 1e-3 * self._floor)

    def nearby(self) -> Iterator[Array]:
        """The bound for a soft and a stiff repair."""
        frozen, xp = self._frozen.unrepaired(self._floor), self._xp
        term, X = frozen.with_bias, frozen.X
        uniform, operators = term.moments(1.0), term.operators
        weights, slopes = self._importance * self._values.weights, frozen.slopes()
        own = self._formula.by_quantity(self._values.weights)
        for stiffness in (0.01 * X.shape[1], 1.0 * X.shape[1]):
            bias = frozen.quadratics[BIAS] + stiffness * term.covariance(BIAS, 1.0)
            if (V := self._minimiser(weights, slopes, frozen.quadratics | {BIAS: bias})) is None:
                return
            squares, values = frozen.squares(V)
            E = term.term.residual(V)
            U = E @ X + stiffness * term.domain.A(frozen.V - V) @ uniform
            grams: dict[Quantity, Any] = {BIAS: U.mT @ U}
            if MATRIX_ERROR in term.quantities:
                grams[MATRIX_ERROR] = X @ term.domain.gram(operators.contrast(V)) @ X
            weighted = [scaled(own[each], gram, xp) for each, gram in grams.items()]
            for each, square in zip(grams, term.ellipsoid.dual_squares(weighted), strict=True):
                squares[each] = square / own[each]
            values[BIAS] = inner(U, E, xp)
            yield self._bound(weights, squares, values)

    def _minimiser(
        self, leaf_weights: Array, slopes: dict[Quantity, Any], quadratics: dict[Quantity, Any]
    ) -> Any:
        """Where the weighted slopes vanish, or None if the system cannot be solved."""
        weights, coupling = self._formula.by_quantity(leaf_weights), self._coupling
        system, gradient = (
            add([scaled(weights[each], part, self._xp) for each, part in parts.items()])
            for parts in (quadratics, slopes)
        )
        step = coupling.solve(system, coupling.gather(gradient))
        return None if step is None else self._frozen.V - coupling.spread(step)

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
