"""Lower bounds of a linear design's optimum, from the engine's multipliers.

Write each quantity as a norm of an affine image M_j(V). If sum_j <U_j, M_j(V)> does not depend
on V, then for every V that constant is at most dual_value(y) radius(V), where y_j is the dual
norm of U_j. The multipliers give U_j that nearly qualify, and one linear system repairs them:

- `exactly` freezes feasible multipliers, which make each squared quantity a quadratic in V, and
  takes the U_j at the minimiser of their weighted sum. Its error is of second order, but large
  when the noise is faint.
- `nearby` lets the bias absorb the repair, and then measures the dual norm of its U.

A peak quantity's multiplier does not fit the system, so its U stays as it is.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.solvers.arrays import add
from certest.inverse.solvers.coupling import FreePieces
from certest.inverse.solvers.objective import Objective
from certest.inverse.solvers.signal_terms import SignalTerm

FLOOR = 0.02  # of the tolerance: the uniform multiplier's part, which keeps the system regular


class Frozen:
    """The objective's quantities under feasible multipliers, taken at its last evaluation."""

    def __init__(self, objective: Objective, tol: float) -> None:
        self._objective, self._operators = objective, objective.operators
        self.quadratics: dict[str, Any] = {}
        self._linear: dict[str, tuple[Any, Array]] = {}
        weights = objective.formula.by_quantity(objective.weights)
        for term in objective.terms:
            for name, moments in term.moments(FLOOR * tol).items():
                if moments is None:
                    slope = term.gradient() / self._operators.per_piece(weights[name])
                    self._linear[name] = slope, term.squares()[name]
                elif name == "bias":
                    self.X = moments
                else:
                    self.quadratics[name] = moments

    def slopes(self, V: Any) -> dict[str, Any]:
        """Half the gradient of each squared quantity."""
        operators = self._operators
        slopes = {name: V @ K for name, K in self.quadratics.items()}
        slopes["bias"] = (V @ operators.A - operators.targets) @ self.X @ operators.A.T
        return slopes | {name: slope for name, (slope, _) in self._linear.items()}

    def squares(self, V: Any) -> tuple[dict[str, Array], dict[str, Array]]:
        """For unit weights: each U_j's squared dual norm, at most, and <U_j, M_j(V)>."""
        operators, inner = self._operators, self._operators.inner
        squares = {name: np.abs(inner(V @ K, V)) for name, K in self.quadratics.items()}
        if "bias" in self._objective.formula.quantities:
            E = operators.targets - V @ operators.A
            squares["bias"] = np.abs(inner(E @ self.X, E))
        sizes = squares | {name: np.abs(size) for name, (_, size) in self._linear.items()}
        return sizes, squares | {name: inner(slope, V) for name, (slope, _) in self._linear.items()}


class DualBounds:
    """The bounds at the objective's last evaluation V, whose terms had `importance` (T, L)."""

    def __init__(
        self,
        objective: Objective,
        coupling: FreePieces,
        V: Any,
        importance: Array,
        tol: float,
    ) -> None:
        self._objective, self._coupling, self._V = objective, coupling, V
        self._floor = FLOOR * tol
        importance = importance[objective.term_of_leaf].T
        self._importance = importance + self._floor / len(importance) * importance.max()
        self._frozen = Frozen(objective, tol)

    def exactly(self) -> Iterator[float]:
        """The bound at the current shares, then at shares refitted to its own minimiser."""
        operators, formula = self._objective.operators, self._objective.formula
        bias = operators.A @ self._frozen.X @ operators.A.T
        shares, slopes = self._objective.shares, self._frozen.slopes(self._V)
        for _ in range(2):
            weights = self._importance * formula.weights(shares)
            if (V := self._minimiser(weights, slopes, bias)) is None:
                return
            squares, values = self._frozen.squares(V)
            yield self._bound(weights, squares, values)
            sizes = np.sqrt(formula.by_leaf(squares))
            if formula.pooled:
                sizes = np.average(sizes, axis=0, weights=self._importance, keepdims=True)
            shares = formula.best_shares(sizes, 1e-3 * self._floor)

    def nearby(self) -> Iterator[float]:
        """The bound for a soft and a stiff repair. It changes the frozen multipliers."""
        objective, frozen, operators = self._objective, self._frozen, self._objective.operators
        xp, formula = operators.xp, objective.formula
        term = next(t for t in objective.terms if isinstance(t, SignalTerm) and "bias" in t.names)
        X, uniform = term.multiplier(self._floor), term.multiplier(1.0)
        frozen.X = term.lowered_moments("bias", X)
        if "stack" in term.names:
            frozen.quadratics["stack"] = term.covariance("stack", X)
        weights, slopes = self._importance * objective.weights, frozen.slopes(self._V)
        own = formula.by_quantity(objective.weights)
        for stiffness in (0.01 * X.shape[1], 1.0 * X.shape[1]):
            bias = term.covariance("bias", X + stiffness * uniform)
            if (V := self._minimiser(weights, slopes, bias)) is None:
                return
            squares, values = frozen.squares(V)
            E = term.lifted("bias", operators.targets - V @ operators.A)
            U = E @ X + stiffness * term.lifted("bias", (self._V - V) @ operators.A) @ uniform
            grams = {"bias": U.mT @ U}
            if "stack" in term.names:
                grams["stack"] = X @ term.stack_gram(operators.contrast(V)) @ X
            weighted = [xp.asarray(own[name][:, None, None]) * gram for name, gram in grams.items()]
            for name, square in zip(grams, term.frame.dual_squares(weighted), strict=True):
                squares[name] = square / own[name]
            values["bias"] = operators.inner(U, E)
            yield self._bound(weights, squares, values)

    def _minimiser(self, leaf_weights: Array, slopes: dict[str, Any], bias: Any) -> Any:
        """Where the weighted slopes vanish, or None if the system cannot be solved."""
        scale, coupling = self._objective.operators.per_piece, self._coupling
        weights = self._objective.formula.by_quantity(leaf_weights)
        quadratics = self._frozen.quadratics | {"bias": bias}
        system = add([scale(weights[name]) * K for name, K in quadratics.items()])
        gradient = add([scale(weights[name]) * slope for name, slope in slopes.items()])
        step = coupling.solve(system, coupling.gather(gradient))
        return None if step is None else self._V - coupling.spread(step)

    def _bound(self, weights: Array, squares: dict[str, Array], values: dict[str, Array]) -> float:
        formula = self._objective.formula
        duals = weights * np.sqrt(formula.by_leaf(squares))
        constants = (weights * formula.by_leaf(values)).sum(axis=1)
        norms = formula.dual_value(duals) + 1e-300
        joined = formula.dual_value(duals.sum(axis=0)) + 1e-300 if formula.pooled else norms.sum()
        # A piece with a contrast of its own is also a program of its own.
        alone = 0.0 if self._coupling.tied else (constants / norms).max()
        return float(max(constants.sum() / joined, alone))
