"""The terms of a formula: weighted squares of its quantities, smoothed, with their derivatives.

Each is the largest eigenvalue of a matrix that is quadratic in V (L, r, k). This file has the
terms that do not depend on the signal.
"""

from abc import ABC, abstractmethod
from typing import Any

from certest.common.checks import Array
from certest.inverse.certificates.radius import peak_matrix
from certest.inverse.solvers.operators import Operators
from certest.inverse.solvers.smoothing import STIFFNESS, SmoothMax, SmoothTopEigenvalue

Weights = dict[str, Array]


class Term(ABC):
    """All methods but `evaluate` refer to the last evaluation."""

    log_count = 0  # of Theorem 2.1's multipliers, for each piece
    _weights: Weights

    def __init__(self, operators: Operators, names: tuple[str, ...]) -> None:
        self.operators, self.names, self.xp = operators, names, operators.xp
        self.top: SmoothMax = SmoothTopEigenvalue(operators.xp)

    @abstractmethod
    def evaluate(self, V: Any, weights: Weights, logs: Array) -> Array:
        """The smoothed values (L,)."""

    @abstractmethod
    def gradient(self) -> Any:
        """Half the gradient in V."""

    def squares(self) -> Weights:
        """The gradient (L,) in each quantity's weight."""
        return {self.names[0]: self.top.linearised() / self._weights[self.names[0]]}

    @abstractmethod
    def curvature(self) -> Any:
        """K (L, k, k) such that half the Hessian is roughly D -> D K."""

    @abstractmethod
    def moments(self, floor: float) -> dict[str, Any]:
        """Dual data for the lower bound, mixed with `floor` of the uniform multiplier.

        For the bias, feasible signal moments X. For other quantities, K (L, k, k) such that the
        square is at least Tr(V K V'), or None when it has no such form.
        """

    def _weight(self, name: str) -> Any:
        return self.operators.per_piece(self._weights[name])

    def _identity(self, side: int) -> Any:
        return self.xp.eye(side, dtype=self.xp.float64)

    def _softened(self, Y: Any) -> Any:
        """Y, plus the curvature that the smoothing adds in every direction."""
        extra = self.operators.per_piece(STIFFNESS * self.top.firmness)
        return Y + extra * self._identity(Y.shape[1])

    def _floored(self, Y: Any, floor: float) -> Any:
        return (1 - floor) * Y + floor / Y.shape[1] * self._identity(Y.shape[1])


class Peak(Term):
    """lambda_max(G K G')."""

    def __init__(self, operators: Operators, names: tuple[str, ...]) -> None:
        super().__init__(operators, names)
        self._K = operators.in_basis(self.xp.asarray(peak_matrix(operators.problem, names[0])))

    def evaluate(self, V: Any, weights: Weights, logs: Array) -> Array:
        self._weights = weights
        self._image = self._weight(self.names[0]) * (V @ self._K)
        return self.top(self._matrix(V))

    def _matrix(self, V: Any) -> Any:
        return self._image @ V.mT

    def gradient(self) -> Any:
        return self.top.weights @ self._image

    def curvature(self) -> Any:
        # Y multiplies from the left here, so one typical eigenvalue has to stand for it.
        Y = self.top.weights
        typical = self.operators.inner(Y, Y) + STIFFNESS * self.top.firmness
        return self.operators.per_piece(self._weights[self.names[0]] * typical) * self._K

    def moments(self, floor: float) -> dict[str, Any]:
        return {self.names[0]: None}


class Trace(Peak):
    """Tr(G N G'), as a matrix of side 1."""

    def _matrix(self, V: Any) -> Any:
        flat = (V.shape[0], 1, -1)
        return self.xp.reshape(self._image, flat) @ self.xp.reshape(V, flat).mT

    def gradient(self) -> Any:
        return self._image

    def moments(self, floor: float) -> dict[str, Any]:
        return {"noise": self._K[None, ...]}


class Cross(Term):
    """lambda_max of [Tr(G A_a P A_b' G')], over the listed A_a."""

    def __init__(self, operators: Operators, names: tuple[str, ...]) -> None:
        super().__init__(operators, names)
        self._enclosure = self.xp.asarray(operators.problem.enclosure)
        everything = self._identity(operators.A.shape[0])[None, ...]
        self._basis_images = operators.images(everything) @ self._enclosure

    def evaluate(self, V: Any, weights: Weights, logs: Array) -> Array:
        self._weights = weights
        images = self.operators.images(V)
        self._images = images @ self._enclosure
        products = self._flat(self._images) @ self._flat(images).mT
        return self.top(self._weight("cross") * products)

    def _flat(self, images: Any) -> Any:
        return self.xp.reshape(images, (*images.shape[:2], -1))

    def _pull(self, Y: Any, images: Any) -> Any:
        mixed = self.xp.reshape(Y @ self._flat(images), (Y.shape[0], *images.shape[1:]))
        return self.operators.pull_images(mixed)

    def _covariance(self, Y: Any) -> Any:
        pieces = (Y[piece : piece + 1, ...] for piece in range(Y.shape[0]))
        return self.xp.concat([self._pull(each, self._basis_images) for each in pieces])

    def gradient(self) -> Any:
        return self._weight("cross") * self._pull(self.top.weights, self._images)

    def curvature(self) -> Any:
        return self._weight("cross") * self._covariance(self._softened(self.top.weights))

    def moments(self, floor: float) -> dict[str, Any]:
        return {"cross": self._covariance(self._floored(self.top.weights, floor))}
