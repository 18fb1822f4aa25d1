"""The terms that are a supremum over signals: of the bias, the stack, or both at once.

With M the weighted rows of those quantities, each is lambda_max(W'M'M W) in a frame W.
"""

from abc import abstractmethod
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.radius import domain
from certest.inverse.models.signals import Ellitope
from certest.inverse.solvers.arrays import add, host
from certest.inverse.solvers.frames import MovingFrame, frame_for
from certest.inverse.solvers.operators import Operators
from certest.inverse.solvers.smoothing import STIFFNESS, SmoothMax
from certest.inverse.solvers.terms import Term, Weights


def signal_term(operators: Operators, names: tuple[str, ...], height: int) -> "SignalTerm":
    """The term in the form with the smaller matrix, for V of r = height."""
    if names == ("stack",) and not operators.listed and _is_aligned(operators.problem.ellitope):
        return _ByDiagonal(operators, names)
    listable = "stack" not in names or len(operators.listed) == len(operators.families)
    rows = height * sum(1 if name == "bias" else operators.listed_count for name in names)
    return (_ByRows if listable and rows < operators.A.shape[1] else _ByGram)(operators, names)


def _is_aligned(signals: Ellitope) -> bool:
    return signals.is_axis_aligned and not signals.centre.any()


class SignalTerm(Term):
    """Off centre, the term lives on the homogenised set, to which `lifted` carries matrices."""

    def __init__(self, operators: Operators, names: tuple[str, ...]) -> None:
        super().__init__(operators, names)
        problem = operators.problem
        self.frame = frame_for(domain(problem, names), self.xp)
        self.log_count = self.frame.size
        self._lifts: dict[str, Any] = {}
        if "stack" in names and problem.lift is not None:
            lifts = {"stack": problem.lift, "bias": np.eye(*problem.lift.shape)}
            self._lifts = {name: self.xp.asarray(lift) for name, lift in lifts.items()}

    def lifted(self, name: str, M: Any) -> Any:
        """Rows that act on signals, as rows that act on the term's domain."""
        return M @ self._lifts[name] if self._lifts else M

    def _lowered(self, name: str, D: Any) -> Any:
        return D @ self._lifts[name].T if self._lifts else D

    def lowered_moments(self, name: str, X: Any) -> Any:
        """Moments on the term's domain, as the moments (L, n, n) that a quantity sees."""
        return self._lowered(name, self._lowered(name, X).mT) if self._lifts else X

    def stack_gram(self, G: Any) -> Any:
        """sum_a (G A_a)'(G A_a), on the term's domain."""
        gram = add([family.gram(G, self.xp) for family in self.operators.families])
        return self.lifted("stack", self.lifted("stack", gram).mT) if self._lifts else gram

    def covariance(self, name: str, X: Any) -> Any:
        """The K (L, k, k) of the quantity's quadratic in V, under moments X on the domain."""
        operators, X = self.operators, self.lowered_moments(name, X)
        if name == "bias":
            return operators.A @ X @ operators.A.T
        return operators.in_basis(add([each.covariance(X, self.xp) for each in operators.families]))

    @abstractmethod
    def _in_ball(self) -> Any:
        """The multiplier as second moments (L, d, d), of trace 1, of a point in the unit ball."""

    @abstractmethod
    def log_derivatives(self, frame: MovingFrame) -> Array:
        """The gradient (L, K) in log(mu)."""

    def log_firmness(self) -> Array:
        """How much curvature (L,) the smoothing adds in log(mu)."""
        rows = self.top.argument.shape[1]
        return np.asarray(STIFFNESS * self.top.firmness * rows / self.frame.signals.dimension)

    def multiplier(self, floor: float) -> Any:
        """The multiplier as moments X on the domain, which need not quite be feasible."""
        return self.frame.signal_moments(self._floored(self._in_ball(), floor))

    def curvature(self) -> Any:
        if self.top.argument.shape[1] == 1:  # a single row's square is exactly quadratic
            in_ball = self._identity(self.frame.signals.dimension)[None, ...]
        else:
            in_ball = self._softened(self._in_ball())
        X = self.frame.signal_moments(in_ball)
        return add([self._weight(name) * self.covariance(name, X) for name in self.names])

    def moments(self, floor: float) -> dict[str, Any]:
        X = self.frame.feasible(self.multiplier(floor))
        return {
            name: (self.lowered_moments if name == "bias" else self.covariance)(name, X)
            for name in self.names
        }


class _ByGram(SignalTerm):
    """The matrix has the signal's dimension, and the A_a are never listed."""

    def evaluate(self, V: Any, weights: Weights, logs: Array) -> Array:
        operators, frame = self.operators, self.frame
        self._weights, self._grams = weights, {}
        frame.move(logs)
        if "bias" in self.names:
            self._E = operators.targets - V @ operators.A
            lifted = self.lifted("bias", self._E)
            self._grams["bias"] = lifted.mT @ lifted
        if "stack" in self.names:
            self._G = operators.contrast(V)
            self._grams["stack"] = self.stack_gram(self._G)
        whole = add([self._weight(name) * gram for name, gram in self._grams.items()])
        values = self.top(frame.whiten(frame.whiten(whole).mT))
        self._X = frame.signal_moments(self.top.weights)
        return values

    def gradient(self) -> Any:
        operators, parts = self.operators, []
        for name in self.names:
            X = self.lowered_moments(name, self._X)
            if name == "bias":
                part = -(self._E @ X) @ operators.A.T
            else:
                pulled = [family.pull_gram(self._G, X, self.xp) for family in operators.families]
                part = operators.pull(add(pulled))
            parts.append(self._weight(name) * part)
        return add(parts)

    def squares(self) -> Weights:
        if len(self.names) == 1:
            return super().squares()
        return {name: self.operators.inner(self._X, gram) for name, gram in self._grams.items()}

    def log_derivatives(self, frame: MovingFrame) -> Array:
        return 2 * frame.log_gradient(self.top.argument, self.top.weights)

    def _in_ball(self) -> Any:
        return self.top.weights


class _ByRows(SignalTerm):
    """The matrix is M W W'M', for an M with fewer rows than the signal has entries."""

    def evaluate(self, V: Any, weights: Weights, logs: Array) -> Array:
        operators, xp = self.operators, self.xp
        self._weights, self._height = weights, V.shape[1]
        self._parts: dict[str, tuple[Any, slice]] = {}
        self.frame.move(logs)
        blocks, first = [], 0
        for name in self.names:
            if name == "bias":
                rows = operators.targets - V @ operators.A
            else:
                rows = xp.reshape(operators.images(V), (V.shape[0], -1, operators.A.shape[1]))
            root = operators.per_piece(np.sqrt(weights[name]))
            blocks.append(root * self.lifted(name, rows))
            self._parts[name] = root, slice(first, first := first + rows.shape[1])
        self._M = self.frame.whiten(blocks[0] if len(blocks) == 1 else xp.concat(blocks, axis=1))
        values = self.top(self._M @ self._M.mT)
        self._D = self.top.weights @ self._M
        return values

    def gradient(self) -> Any:
        operators, whole, parts = self.operators, self.frame.unwhiten(self._D), []
        for name, (root, span) in self._parts.items():
            D = root * self._lowered(name, whole[:, span, :])
            if name == "bias":
                parts.append(-(D @ operators.A.T))
            else:
                shape = (D.shape[0], operators.listed_count, self._height, -1)
                parts.append(operators.pull_images(self.xp.reshape(D, shape)))
        return add(parts)

    def squares(self) -> Weights:
        if len(self.names) == 1:
            return super().squares()
        inner, M, D = self.operators.inner, self._M, self._D
        return {
            name: inner(M[:, span, :], D[:, span, :]) / self._weights[name]
            for name, (_, span) in self._parts.items()
        }

    def log_derivatives(self, frame: MovingFrame) -> Array:
        return 2 * frame.log_gradient(self._M, self._D)

    def _in_ball(self) -> Any:
        traces = self.top.linearised()
        unit = self.operators.per_piece(1 / np.where(traces > 1e-300, traces, np.inf))
        return unit * (self._M.mT @ self._D)


class _ByDiagonal(SignalTerm):
    """The stack of A_a with one column each, on a ball or a box: the matrix is its diagonal."""

    def __init__(self, operators: Operators, names: tuple[str, ...]) -> None:
        super().__init__(operators, names)
        self.top = SmoothMax()
        self._families: list[Any] = operators.families

    def evaluate(self, V: Any, weights: Weights, logs: Array) -> Array:
        xp, frame = self.xp, self.frame
        self._weights, self._G = weights, self.operators.contrast(V)
        frame.move(logs)
        diagonal = add([family.gram_diagonal(self._G, xp) for family in self._families])
        self._M = frame.whiten(xp.sqrt(self._weight("stack") * diagonal[:, None, :]))
        values = self.top(host(self._M[:, 0, :] ** 2))
        self._Y = xp.asarray(self.top.weights[:, None, :])
        return values

    def gradient(self) -> Any:
        squares = self.frame.unwhiten(self.xp.sqrt(self._Y))[:, 0, :] ** 2
        pulled = add([family.pull_squares(self._G, squares) for family in self._families])
        return self._weight("stack") * self.operators.pull(pulled)

    def log_derivatives(self, frame: MovingFrame) -> Array:
        return 2 * frame.log_gradient(self._M, self._Y * self._M)

    def _in_ball(self) -> Any:
        return self._Y * self._identity(self._Y.shape[2])
