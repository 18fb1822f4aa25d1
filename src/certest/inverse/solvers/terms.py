"""The terms of a formula: weighted squares of its quantities, smoothed, with their derivatives.

Each is the largest eigenvalue of a matrix that is quadratic in V (L, r, k). Only products such
as sum_a A_a' G'G A_a are formed, so structured uncertainty is never expanded.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.formulas import SIGNAL_QUANTITIES
from certest.inverse.certificates.radius import domain, peak_matrix
from certest.inverse.solvers.frames import frame_for
from certest.inverse.solvers.operators import Operators, add
from certest.inverse.solvers.smoothing import STIFFNESS, SmoothTopEigenvalue

Weights = dict[str, Array]


class Term(ABC):
    """All methods but `evaluate` refer to the last evaluation."""

    log_count = 0  # of Theorem 2.1's multipliers, for each piece

    def __init__(self, operators: Operators, names: tuple[str, ...]) -> None:
        self.operators, self.names, self.xp = operators, names, operators.xp
        self.top = SmoothTopEigenvalue(operators.xp)

    @abstractmethod
    def evaluate(self, V: Any, weights: Weights, logs: Array) -> Array:
        """The smoothed values (L,)."""

    @abstractmethod
    def gradient(self) -> Any:
        """Half the gradient in V."""

    def squares(self) -> Weights:
        """The gradient (L,) in each quantity's weight."""
        return {self.names[0]: self.top.linearised() / self._weights[self.names[0]]}

    def log_gradient(self) -> Array:
        """The gradient (L, log_count) in the multipliers' logarithms. Call `gradient` first."""
        return np.empty((self.top.argument.shape[0], 0))

    def log_curvature(self) -> Array:
        """A guess of the second derivatives in those logarithms, relative to the value."""
        return np.empty((1, 0))

    @abstractmethod
    def curvature(self) -> Any:
        """K (L, k, k) such that half the Hessian is roughly D -> D K."""

    @abstractmethod
    def moments(self, floor: float) -> dict[str, Any]:
        """Dual data for the lower bound, mixed with `floor` of the uniform multiplier.

        For the bias, feasible signal moments X. For other quantities, K (L, k, k) such that the
        square is at least Tr(V K V'), or None when it has no such form.
        """

    _weights: Weights

    def _weight(self, name: str) -> Any:
        return self.operators.per_piece(self._weights[name])

    def _identity(self, side: int) -> Any:
        return self.xp.eye(side, dtype=self.xp.float64)

    def _softened(self) -> Any:
        """Y, plus the curvature that the smoothing adds in every direction."""
        Y = self.top.weights
        return Y + self.operators.per_piece(STIFFNESS * self.top.firmness) * self._identity(
            Y.shape[1]
        )

    def _typical(self) -> Any:
        """The number (L, 1, 1) that stands for `_softened` where it multiplies from the left."""
        Y = self.top.weights
        return self.operators.per_piece(self.operators.inner(Y, Y) + STIFFNESS * self.top.firmness)

    def _floored(self, Y: Any, floor: float) -> Any:
        return (1 - floor) * Y + floor / Y.shape[1] * self._identity(Y.shape[1])


def term_for(operators: Operators, names: tuple[str, ...], height: int) -> Term:
    """The term of these quantities, in the form with the smaller matrix, for V of r = height."""
    if names[0] not in SIGNAL_QUANTITIES:
        return {"noise": _Trace, "cross": _Cross}.get(names[0], _Peak)(operators, names)
    listable = "stack" not in names or len(operators.listed) == len(operators.families)
    rows = height * sum(1 if name == "bias" else operators.listed_count for name in names)
    short = listable and rows < operators.A.shape[1]
    return (_SignalRows if short else _SignalGram)(operators, names)


class _Peak(Term):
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
        return self._weight(self.names[0]) * self._typical() * self._K

    def moments(self, floor: float) -> dict[str, Any]:
        return {self.names[0]: None}


class _Trace(_Peak):
    """Tr(G N G'), as a matrix of side 1."""

    def _matrix(self, V: Any) -> Any:
        return self.xp.sum(self._image * V, axis=(1, 2), keepdims=True)

    def gradient(self) -> Any:
        return self._image

    def moments(self, floor: float) -> dict[str, Any]:
        return {"noise": self._K[None, ...]}


class _Cross(Term):
    """lambda_max of [Tr(G A_a P A_b' G')], over the listed A_a."""

    def __init__(self, operators: Operators, names: tuple[str, ...]) -> None:
        super().__init__(operators, names)
        self._enclosure = self.xp.asarray(operators.problem.enclosure)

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
        everything = self._identity(self.operators.A.shape[0])[None, ...]
        images = self.operators.images(everything) @ self._enclosure
        pieces = [self._pull(Y[piece : piece + 1, ...], images) for piece in range(Y.shape[0])]
        return self.xp.concat(pieces)

    def gradient(self) -> Any:
        return self._weight("cross") * self._pull(self.top.weights, self._images)

    def curvature(self) -> Any:
        return self._weight("cross") * self._covariance(self._softened())

    def moments(self, floor: float) -> dict[str, Any]:
        return {"cross": self._covariance(self._floored(self.top.weights, floor))}


class _Signal(Term):
    """The supremum over the signal set of the weighted squares of the bias, the stack, or both."""

    def __init__(self, operators: Operators, names: tuple[str, ...]) -> None:
        super().__init__(operators, names)
        problem = operators.problem
        self._frame = frame_for(domain(problem, names), self.xp)
        self.log_count = self._frame.size
        self._lifts: dict[str, Any] = {}
        if "stack" in names and problem.lift is not None:
            lifts = {"stack": problem.lift, "bias": np.eye(*problem.lift.shape)}
            self._lifts = {name: self.xp.asarray(lift) for name, lift in lifts.items()}

    def _lifted(self, name: str, M: Any) -> Any:
        return M @ self._lifts[name] if self._lifts else M

    def _lowered(self, name: str, D: Any) -> Any:
        return D @ self._lifts[name].T if self._lifts else D

    def _moments_of(self, name: str, X: Any) -> Any:
        return self._lowered(name, self._lowered(name, X).mT)

    def _covariance(self, name: str, X: Any) -> Any:
        operators, X = self.operators, self._moments_of(name, X)
        if name == "bias":
            return operators.A @ X @ operators.A.T
        return operators.in_basis(add([each.covariance(X, self.xp) for each in operators.families]))

    @abstractmethod
    def _in_ball(self) -> Any:
        """The multiplier as second moments (L, d, d), of trace 1, of a point in the unit ball."""

    @abstractmethod
    def _curvature_in_ball(self) -> Any:
        """The moments that stand for the Hessian."""

    def curvature(self) -> Any:
        X = self._frame.signal_moments(self._curvature_in_ball())
        return add([self._weight(name) * self._covariance(name, X) for name in self.names])

    def moments(self, floor: float) -> dict[str, Any]:
        X = self._frame.feasible(self._frame.signal_moments(self._floored(self._in_ball(), floor)))
        return {
            name: (self._moments_of if name == "bias" else self._covariance)(name, X)
            for name in self.names
        }


class _SignalGram(_Signal):
    """The eigenvalue of W' M'M W, whose side is the signal's dimension."""

    def evaluate(self, V: Any, weights: Weights, logs: Array) -> Array:
        operators, frame = self.operators, self._frame
        self._weights, self._grams = weights, {}
        frame.move(logs)
        for name in self.names:
            if name == "bias":
                self._E = operators.targets - V @ operators.A
                gram = self._E.mT @ self._E
            else:
                self._G = operators.contrast(V)
                gram = add([family.gram(self._G, self.xp) for family in operators.families])
            self._grams[name] = self._lifted(name, self._lifted(name, gram).mT)
        whole = add([self._weight(name) * gram for name, gram in self._grams.items()])
        values = self.top(frame.whiten(frame.whiten(whole).mT))
        self._X = frame.signal_moments(self.top.weights)
        return values

    def gradient(self) -> Any:
        operators, parts = self.operators, []
        for name in self.names:
            X = self._moments_of(name, self._X)
            if name == "bias":
                part = -(self._E @ X) @ operators.A.T
            else:
                pulled = [family.pull_gram(self._G, X, self.xp) for family in operators.families]
                part = operators.pull(add(pulled))
            parts.append(self._weight(name) * part)
        return add(parts)

    def squares(self) -> Weights:
        return {name: self.operators.inner(self._X, gram) for name, gram in self._grams.items()}

    def log_gradient(self) -> Array:
        return 2 * self._frame.log_gradient(self.top.argument, self.top.weights)

    def log_curvature(self) -> Array:
        return self._frame.log_curvature(STIFFNESS * self.top.firmness)

    def _in_ball(self) -> Any:
        return self.top.weights

    def _curvature_in_ball(self) -> Any:
        return self._softened()


class _SignalRows(_Signal):
    """The eigenvalue of M W W' M', whose side is the number of rows of M."""

    def evaluate(self, V: Any, weights: Weights, logs: Array) -> Array:
        operators, xp = self.operators, self.xp
        self._weights, self._height, blocks = weights, V.shape[1], []
        self._frame.move(logs)
        self._roots = {name: operators.per_piece(np.sqrt(weights[name])) for name in self.names}
        for name, root in self._roots.items():
            if name == "bias":
                rows = operators.targets - V @ operators.A
            else:
                rows = xp.reshape(operators.images(V), (V.shape[0], -1, operators.A.shape[1]))
            blocks.append(root * self._lifted(name, rows))
        edges = np.cumsum([0] + [block.shape[1] for block in blocks]).tolist()
        self._spans = dict(zip(self.names, map(slice, edges, edges[1:]), strict=True))
        self._M = self._frame.whiten(blocks[0] if len(blocks) == 1 else xp.concat(blocks, axis=1))
        values = self.top(self._M @ self._M.mT)
        self._D = self.top.weights @ self._M
        return values

    def gradient(self) -> Any:
        operators, whole, parts = self.operators, self._frame.unwhiten(self._D), []
        for name, span in self._spans.items():
            D = self._roots[name] * self._lowered(name, whole[:, span, :])
            if name == "bias":
                parts.append(-(D @ operators.A.T))
            else:
                shape = (D.shape[0], operators.listed_count, self._height, -1)
                parts.append(operators.pull_images(self.xp.reshape(D, shape)))
        return add(parts)

    def squares(self) -> Weights:
        return {
            name: self.operators.inner(self._M[:, span, :], self._D[:, span, :])
            / self._weights[name]
            for name, span in self._spans.items()
        }

    def log_gradient(self) -> Array:
        return 2 * self._frame.log_gradient(self._M, self._D)

    def log_curvature(self) -> Array:
        density = (self._M.shape[1] - 1) / self._M.shape[2]
        return self._frame.log_curvature(STIFFNESS * density * self.top.firmness)

    def _in_ball(self) -> Any:
        traces = self.top.linearised()
        unit = self.operators.per_piece(1 / np.where(traces > 0, traces, np.inf))
        return unit * (self._M.mT @ self._D)

    def _curvature_in_ball(self) -> Any:
        side = self._M.shape[2]
        if self._M.shape[1] == 1:
            return self._typical() * self._identity(side)
        floor = self.operators.per_piece(STIFFNESS * self.top.firmness)
        return self._in_ball() + floor * self._identity(side)
