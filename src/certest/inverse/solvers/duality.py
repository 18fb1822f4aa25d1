"""A lower bound of a linear design's optimum, from the engine's multipliers.

Fix feasible multipliers, which turn each squared quantity into a quadratic n_j(V)^2 below it,
and positive weights w_j. The minimiser V* of sum_j w_j n_j^2 solves one linear system. Its
stationarity and the Cauchy-Schwarz inequality give, for every V,

    sum_j w_j n_j(V*)^2 <= sum_j y_j n_j(V) <= dual_value(y) radius(V),   y_j = w_j n_j(V*).

A peak quantity's multiplier does not fit that system, so it enters as a fixed linear term.
"""

from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.solvers.coupling import FreePieces
from certest.inverse.solvers.objective import Objective
from certest.inverse.solvers.operators import add


class Relaxed:
    """The objective with its multipliers frozen at the last evaluation, V."""

    def __init__(self, objective: Objective, V: Any, floor: float) -> None:
        self._objective, self._V = objective, V
        operators = self._operators = objective.operators
        self._quadratics: dict[str, Any] = {}
        self._linear: dict[str, tuple[Any, Array]] = {}
        weights = objective.formula.by_quantity(objective.weights)
        for term in objective.terms:
            for name, moments in term.moments(floor).items():
                if moments is None:
                    slope = term.gradient() / operators.per_piece(weights[name])
                    self._linear[name] = slope, term.squares()[name]
                elif name == "bias":
                    self._X = moments
                    self._quadratics[name] = operators.A @ moments @ operators.A.T
                else:
                    self._quadratics[name] = moments

    def _at(self, V: Any) -> tuple[dict[str, Any], dict[str, Array]]:
        """Half the gradient, and the value, of each quadratic."""
        operators, slopes, squares = self._operators, {}, {}
        for name, K in self._quadratics.items():
            if name == "bias":
                E = operators.targets - V @ operators.A
                image = E @ self._X
                slopes[name], squares[name] = -(image @ operators.A.T), operators.inner(image, E)
            else:
                slopes[name] = V @ K
                squares[name] = operators.inner(slopes[name], V)
        return slopes, squares

    def minimiser(self, leaf_weights: Array, coupling: FreePieces) -> Any:
        """V* for weights (L, J), or None if the system is too ill-conditioned to trust."""
        scale = self._operators.per_piece
        weights = self._objective.formula.by_quantity(leaf_weights)
        slopes = self._at(self._V)[0] | {name: pair[0] for name, pair in self._linear.items()}
        system = add([scale(weights[name]) * K for name, K in self._quadratics.items()])
        gradient = add([scale(weights[name]) * slope for name, slope in slopes.items()])
        try:
            step = coupling.solve(system, coupling.gather(gradient))
        except np.linalg.LinAlgError:
            return None
        return None if step is None else self._V - coupling.spread(step)

    def squares(self, V: Any) -> tuple[Array, Array]:
        """(L, J): the squares that size the dual variables, and those variables' values at V."""
        formula, squares = self._objective.formula, self._at(V)[1]
        sizes = squares | {name: pair[1] for name, pair in self._linear.items()}
        values = squares | {
            n: self._operators.inner(pair[0], V) for n, pair in self._linear.items()
        }
        return np.abs(formula.by_leaf(sizes)), formula.by_leaf(values)


def dual_bound(
    objective: Objective, weights: Array, sizes: Array, values: Array, separately: bool
) -> float:
    """The bound above, from weights and the two results of `Relaxed.squares`, all (L, J)."""
    formula = objective.formula
    duals, numerators = weights * np.sqrt(sizes), (weights * values).sum(axis=1)
    if formula.pooled:
        duals = duals.sum(axis=0, keepdims=True)
    denominators = formula.dual_value(duals) + np.finfo(float).tiny
    if separately:
        return float((numerators / denominators).max())
    return float(numerators.sum() / denominators.sum())
