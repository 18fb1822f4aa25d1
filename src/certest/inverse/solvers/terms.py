"""The terms of a formula: weighted squares of its quantities, smoothed, with their derivatives.

Each is the largest eigenvalue of a matrix that is quadratic in V (L, r, k). This file has the
terms that do not depend on the signal. Values and gradients are in the precision of V;
whatever serves a preconditioner or a lower bound is in double precision.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from certest.common.checks import Array
from certest.inverse.certificates.formulas import Group
from certest.inverse.certificates.quantities import Quantity
from certest.inverse.solvers.arrays import double, inner, scaled
from certest.inverse.solvers.operators import Operators
from certest.inverse.solvers.smoothing import STIFFNESS, SmoothTopEigenvalue

Weights = dict[Quantity, Array]


class Term:
    """What a term keeps from one evaluation to the next. `kind` evaluates it."""

    log_count = 0  # of Theorem 2.1's multipliers, for each seminorm

    def __init__(self, operators: Operators, quantities: Group, kind: type["TermValue"]) -> None:
        self.operators, self.quantities, self.kind = operators, quantities, kind
        self.smoothing: Any = SmoothTopEigenvalue(operators.xp)


class TermValue(ABC):
    """A term at V, for the given weights (L,) and log(mu) (L, K). `top.value` is its value."""

    top: Any
    origin: Any = 0.0  # the V about which `minorants` are taken

    def __init__(self, term: Term, V: Any, weights: Weights, logs: Array) -> None:
        self.operators, self.xp, self.quantities = (
            term.operators,
            term.operators.xp,
            term.quantities,
        )
        self._V, self._weights, self._weight = V, weights, weights[term.quantities[0]]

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


class SpectralValue(TermValue):
    """lambda_max(G K G')."""

    def __init__(self, term: Term, V: Any, weights: Weights, logs: Array) -> None:
        super().__init__(term, V, weights, logs)
        self._K, self._times_K = self.operators.form(self.quantities[0])
        self._image = self._times_K(V)
        self.top = term.smoothing(scaled(self._weight, self._matrix(), self.xp))

    def _matrix(self) -> Any:
        return self._image @ self._V.mT

    def gradient(self, factors: Array) -> Any:
        return scaled(factors * self._weight, self.top.weighted(self._image), self.xp)

    def curvature(self, factors: Array) -> Any:
        # Y multiplies from the left here, so one typical eigenvalue has to stand for it.
        Y = self.top.weights
        typical = inner(Y, Y, self.xp) + STIFFNESS * self.top.firmness
        return scaled(factors * self._weight * typical, self._K, self.xp)

    def minorants(self, floor: float) -> dict[Quantity, Any]:
        return {}

    def slope(self) -> Any:
        """Y V K, for unit weight."""
        root = self.top.feasible_root
        return root @ self._times_K(root.mT @ double(self._V, self.xp))


class FrobeniusValue(SpectralValue):
    """Tr(G N G'), as a matrix of side 1."""

    def _matrix(self) -> Any:
        flat = (self._V.shape[0], 1, -1)
        return self.xp.reshape(self._image, flat) @ self.xp.reshape(self._V, flat).mT

    def minorants(self, floor: float) -> dict[Quantity, Any]:
        return {self.quantities[0]: self._K}


@dataclass(frozen=True, eq=False)
class Departure(Quantity):
    """The root of weights Tr((V - origin) K (V - origin)'): a penalty, and no part of a radius."""

    K: Any
    origin: Any
    weights: Array


class DepartureValue(TermValue):
    """A `Departure`, as a matrix of side 1."""

    def __init__(self, term: Term, V: Any, weights: Weights, logs: Array) -> None:
        super().__init__(term, V, weights, logs)
        departure = term.quantities[0]
        assert isinstance(departure, Departure)
        xp, self.origin = self.xp, departure.origin
        self._K, moved = scaled(departure.weights, departure.K, xp), double(V, xp) - self.origin
        self._image = moved @ self._K
        values = self._weight * inner(self._image, moved, xp)
        self.top = term.smoothing(xp.asarray(values[:, None, None]))

    def gradient(self, factors: Array) -> Any:
        return scaled(factors * self._weight, self._image, self.xp)

    def curvature(self, factors: Array) -> Any:
        return scaled(factors * self._weight, self._K, self.xp)

    def minorants(self, floor: float) -> dict[Quantity, Any]:
        return {self.quantities[0]: self._K}


class CrossValue(TermValue):
    """lambda_max of [Tr(G A_a P A_b' G')], over the listed A_a."""

    def __init__(self, term: Term, V: Any, weights: Weights, logs: Array) -> None:
        super().__init__(term, V, weights, logs)
        images = self.operators.images(V)
        self._images = self.operators.enclosure(images)
        products = self._flat(self._images) @ self._flat(images).mT
        self.top = term.smoothing(scaled(self._weight, products, self.xp))

    def _flat(self, images: Any) -> Any:
        return self.xp.reshape(images, (*images.shape[:2], -1))

    @cached_property
    def _own_covariance(self) -> Any:
        root, images = self.top.feasible_root, self.operators.enclosure_images
        mixed = root.mT @ self.xp.reshape(images, (images.shape[0], -1))
        return self.operators.gram(self.xp.reshape(mixed, (root.shape[0], -1, images.shape[2])))

    def _covariance(self, kept: float, uniform: Array) -> Any:
        """Under the multiplier kept Y + uniform I."""
        return kept * self._own_covariance + scaled(
            uniform, self.operators.listed_envelope, self.xp
        )

    def gradient(self, factors: Array) -> Any:
        mixed = self.xp.reshape(self.top.weighted(self._flat(self._images)), self._images.shape)
        return scaled(factors * self._weight, self.operators.pull_images(mixed), self.xp)

    def curvature(self, factors: Array) -> Any:
        K = self._covariance(1.0, STIFFNESS * self.top.firmness)
        return scaled(factors * self._weight, K, self.xp)

    def minorants(self, floor: float) -> dict[Quantity, Any]:
        uniform = 0 * self.top.firmness + floor / self.top.argument.shape[1]
        return {self.quantities[0]: self._covariance(1 - floor, uniform)}
