"""The terms of a formula: weighted squares of its quantities, smoothed, with their derivatives.

Each is the largest eigenvalue of a matrix that is quadratic in V (L, r, k). This file has the
terms that do not depend on the signal. Values and gradients are in the precision of V;
whatever serves a preconditioner or a lower bound is in double precision.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from certest.common.checks import Array
from certest.inverse.certificates.formulas import Group
from certest.inverse.certificates.quantities import Quantity
from certest.inverse.solvers.linalg import Map, double, inner, lazy, reshaped, scaled
from certest.inverse.solvers.operators import Operators
from certest.inverse.solvers.smoothing import STIFFNESS, SmoothTopEigenvalue, Unsmoothed

Weights = dict[Quantity, Array]


class Term:
    """What a term keeps from one evaluation to the next. `kind` evaluates it."""

    log_count = 0  # of Theorem 2.1's multipliers, for each seminorm

    def __init__(self, operators: Operators, quantities: Group, kind: type["TermValue"]) -> None:
        self.operators, self.quantities, self.kind = operators, quantities, kind
        self.xp = operators.xp
        self.smoothing: Any = SmoothTopEigenvalue(operators.xp)


class TermValue(ABC):
    """A term at V, for the given weights (L,) and log(mu) (L, K). `top.value` is its value.

    The products of an `earlier` one at the same point are reused, and only smoothed again.
    """

    origin: Any = 0.0  # the V about which `minorants` are taken

    def __init__(self, term: Any, V: Any, weights: Weights, logs: Array, earlier: Any) -> None:
        self.term, self.xp, self.quantities = term, term.xp, term.quantities
        self._V, self._weights, self._weight = V, weights, weights[term.quantities[0]]
        self._argument, self._parts = (
            self._products(logs) if earlier is None else (earlier._argument, earlier._parts)
        )
        self.top: Any = term.smoothing(self._argument)

    @abstractmethod
    def _products(self, logs: Array) -> tuple[Any, Any]:
        """What is smoothed, and the products on the way to it that the gradient needs."""

    @abstractmethod
    def gradient(self, factors: Array) -> Any:
        """Half the gradient in V, times `factors` (L,)."""

    def squares(self) -> Weights:
        """The gradient (L,) in each quantity's weight."""
        return {self.quantities[0]: self.top.linearised / self._weight}

    def least_squares(self, floor: float) -> Weights:
        """Lower bounds (L,) of each quantity's square at V, whatever its multipliers mu."""
        return self.squares()

    @abstractmethod
    def curvature(self, factors: Array) -> Any:
        """K (L, k, k) such that half the Hessian, times `factors`, is roughly D -> D K."""

    @abstractmethod
    def minorants(self, floor: float) -> dict[Quantity, Any]:
        """For each quantity that has one, K (L, k, k) with a square of at least Tr(V K V').

        It comes from the multiplier, mixed with `floor` of the uniform one.
        """


class FormTerm(Term):
    """A spectral or Frobenius norm of V K^(1/2)."""

    def __init__(self, operators: Operators, quantities: Group, kind: type[TermValue]) -> None:
        super().__init__(operators, quantities, kind)
        self.K, self.times_K = operators.form(quantities[0])
        if kind is FrobeniusValue:
            self.smoothing = Unsmoothed


class SpectralValue(TermValue):
    """lambda_max(G K G')."""

    def _products(self, logs: Array) -> tuple[Any, Any]:
        image = self.term.times_K(self._V)
        return scaled(self._weight, image @ self._V.mT, self.xp), image

    def gradient(self, factors: Array) -> Any:
        return scaled(factors * self._weight, self.top.weighted(self._parts), self.xp)

    def curvature(self, factors: Array) -> Any:
        # Y multiplies from the left here, so one typical eigenvalue has to stand for it.
        Y = self.top.weights
        typical = inner(Y, Y, self.xp) / 2 + STIFFNESS * self.top.relative_step
        return scaled(factors * self._weight * typical, self.term.K, self.xp)

    def minorants(self, floor: float) -> dict[Quantity, Any]:
        return {}

    def slope(self) -> Any:
        """Y V K, for unit weight."""
        root = self.top.feasible_root
        return root @ self.term.times_K(root.mT @ double(self._V, self.xp))


class FrobeniusValue(TermValue):
    """Tr(G N G')."""

    def _products(self, logs: Array) -> tuple[Any, Any]:
        image = self.term.times_K(self._V)
        return self._weight * inner(image, self._V, self.xp), image

    def gradient(self, factors: Array) -> Any:
        return scaled(factors * self._weight, self._parts, self.xp)

    def curvature(self, factors: Array) -> Any:
        return scaled(factors * self._weight, self.term.K, self.xp)

    def minorants(self, floor: float) -> dict[Quantity, Any]:
        return {self.quantities[0]: self.term.K}


@dataclass(frozen=True, eq=False)
class QuadraticPenalty(Quantity):
    """The root of weights Tr((V - origin) K (V - origin)'): a penalty, and no part of a radius."""

    K: Any
    origin: Any
    weights: Array


class PenaltyTerm(Term):
    """A `QuadraticPenalty`."""

    def __init__(self, operators: Operators, departure: QuadraticPenalty) -> None:
        super().__init__(operators, (departure,), _PenaltyValue)
        self.K, self.smoothing = scaled(departure.weights, departure.K, self.xp), Unsmoothed


class _PenaltyValue(FrobeniusValue):
    @property
    def origin(self) -> Any:
        return self.quantities[0].origin

    def _products(self, logs: Array) -> tuple[Any, Any]:
        moved = double(self._V, self.xp) - self.origin
        image = moved @ self.term.K
        return self._weight * inner(image, moved, self.xp), image


class CrossTerm(Term):
    """The cross products of the listed A_a."""

    def __init__(self, operators: Operators, quantities: Group) -> None:
        super().__init__(operators, quantities, _CrossValue)
        self.errors = operators.enclosure_errors

    @lazy
    def pull(self) -> Map:
        """The (Z' A_a P^(1/2))', one under another."""
        return Map(reshaped(self.errors.stack, -1, self.operators.width), self.xp)


class _CrossValue(TermValue):
    """lambda_max of [Tr(G A_a P A_b' G')]."""

    def _swapped(self, rows: Any, inner_count: int) -> Any:
        """(L, a, b j) as (L, b, a j), for b = inner_count."""
        count, outer_count, _ = rows.shape
        blocks = reshaped(rows, count, outer_count, inner_count, -1)
        return reshaped(self.xp.permute_dims(blocks, (0, 2, 1, 3)), count, inner_count, -1)

    def _products(self, logs: Array) -> tuple[Any, Any]:
        images = self._swapped(self.term.pull.adjoint(self._V), self.term.errors.listed_count)
        return scaled(self._weight, images @ images.mT, self.xp), images

    @lazy
    def _own_covariance(self) -> Any:
        root, stack = self.top.feasible_root, self.term.errors.stack
        mixed = root.mT @ reshaped(stack, stack.shape[0], -1)
        return self.term.operators.gram(reshaped(mixed, root.shape[0], -1, stack.shape[2]))

    def _covariance(self, kept: float, uniform: Array) -> Any:
        """Under the multiplier kept Y + uniform I."""
        envelope = self.term.operators.listed_envelope
        return kept * self._own_covariance + scaled(uniform, envelope, self.xp)

    def gradient(self, factors: Array) -> Any:
        mixed = scaled(factors * self._weight, self.top.weights, self.xp) @ self._parts
        return self.term.pull(self._swapped(mixed, self._V.shape[1]))

    def curvature(self, factors: Array) -> Any:
        K = self._covariance(1.0, STIFFNESS * self.top.relative_step)
        return scaled(factors * self._weight, K, self.xp)

    def minorants(self, floor: float) -> dict[Quantity, Any]:
        uniform = 0 * self.top.relative_step + floor / self.top.side
        return {self.quantities[0]: self._covariance(1 - floor, uniform)}
