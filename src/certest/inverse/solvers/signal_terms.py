"""The terms that are a supremum over signals: of the bias, the matrix error, or both at once.

With M the weighted rows of those quantities, each is lambda_max(W'M'M W) for an enclosing
ellipsoid's W.
"""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.formulas import Group
from certest.inverse.certificates.quantities import BIAS, MATRIX_ERROR, Quantity
from certest.inverse.solvers.arrays import add, double, host, identity, inner, scaled
from certest.inverse.solvers.ellipsoids import MovingEllipsoid
from certest.inverse.solvers.operators import Operators
from certest.inverse.solvers.smoothing import STIFFNESS, SmoothMax
from certest.inverse.solvers.terms import Term, TermValue, Weights


class SignalTerm(Term):
    """The term in the form with the smaller matrix, for V of r = height.

    `targets` (L, r, n) are those of the bias, if it has one.
    """

    def __init__(self, operators: Operators, quantities: Group, height: int, targets: Any) -> None:
        signals = operators.problem.ellitope
        rows = height * sum(1 if each is BIAS else operators.listed_count for each in quantities)
        listed = operators.is_listed or MATRIX_ERROR not in quantities
        super().__init__(
            operators, quantities, _ByRows if listed and rows < signals.dimension else _ByGram
        )
        aligned = signals.is_axis_aligned and not signals.centre.any()
        if aligned and quantities == (MATRIX_ERROR,) and not operators.listed_count:
            self.kind, self.smoothing = _ByDiagonal, SmoothMax()
        self.domain, self.has_few_rows = operators.domain(quantities), self.kind is _ByRows
        self.log_count = self.domain.enclosures.size
        if BIAS in quantities:
            exact = self.domain.centred(operators.xp.asarray(targets))
            self._targets = {exact.dtype: exact}

    def residual(self, V: Any) -> Any:
        """E, of shape (L, r, d)."""
        if V.dtype not in self._targets:
            self._targets[V.dtype] = self.operators.xp.astype(
                self._targets[np.dtype(float)], V.dtype
            )
        return self._targets[V.dtype] - self.domain.A(V)

    def matrix_rows(self, V: Any) -> Any:
        """The C_a one under another, of shape (L, q r, d)."""
        images = self.operators.images(V)
        return self.domain.signal(
            self.operators.xp.reshape(images, (V.shape[0], -1, images.shape[3]))
        )


class SignalValue(TermValue):
    """Moments and rows are in the coordinates of the term's domain."""

    def __init__(self, term: SignalTerm, V: Any, weights: Weights, logs: Array) -> None:
        super().__init__(term, V, weights, logs)
        self.term, self.domain, self.ellipsoid = term, term.domain, term.domain.enclosures.at(logs)

    @property
    @abstractmethod
    def rows_in_ball(self) -> Any:
        """F (L, j, d), with F'F the multiplier: second moments of trace 1 in the unit ball."""

    @abstractmethod
    def log_gradient(self, ellipsoid: MovingEllipsoid) -> Array:
        """The gradient (L, K) in log(mu)."""

    def log_firmness(self) -> Array:
        """How much curvature (L,) the smoothing adds in log(mu)."""
        rows = self.top.argument.shape[1]
        return np.asarray(STIFFNESS * self.top.firmness * rows / self.domain.dimension)

    @cached_property
    def _rows(self) -> Any:
        return self.ellipsoid.unwhiten(self.rows_in_ball)

    @cached_property
    def _own_covariances(self) -> dict[Quantity, Any]:
        """Each quantity's K under the multiplier."""
        return {each: self.domain.covariance_of_rows(each, self._rows) for each in self.quantities}

    @cached_property
    def _uniform_covariances(self) -> dict[Quantity, Any]:
        """Each quantity's K under W W'."""
        if not self.term.log_count:
            return {each: self.domain.uniform_covariance(each) for each in self.quantities}
        return {
            each: self.domain.covariance(each, self._uniform_moments) for each in self.quantities
        }

    @cached_property
    def _uniform_moments(self) -> Any:
        return self.ellipsoid.signal_moments(identity(self.domain.dimension, self.xp))

    def moments(self, floor: float) -> Any:
        """The multiplier, mixed with `floor` of the uniform one. It need not quite be feasible."""
        uniform = floor / self.domain.dimension * self._uniform_moments
        return (1 - floor) * (self._rows.mT @ self._rows) + uniform

    def covariance(self, quantity: Quantity, floor: float) -> Any:
        """The quantity's K under `moments(floor)`."""
        uniform = floor / self.domain.dimension * self._uniform_covariances[quantity]
        return uniform if floor == 1 else (1 - floor) * self._own_covariances[quantity] + uniform

    def curvature(self, factors: Array) -> Any:
        xp, parts = self.xp, []
        for quantity, uniform in self._uniform_covariances.items():
            weights = factors * self._weights[quantity]
            if self.top.argument.shape[1] == 1:  # a single row's square is exactly quadratic
                parts.append(scaled(weights, uniform, xp))
            else:
                own, extra = (
                    self._own_covariances[quantity],
                    weights * STIFFNESS * self.top.firmness,
                )
                parts += [scaled(weights, own, xp), scaled(extra, uniform, xp)]
        return add(parts)

    def frozen(self, floor: float, repaired: bool = True) -> tuple[Any, dict[Quantity, Any]]:
        """`moments(floor)`, made feasible if `repaired`, and each quantity's K under them."""
        X = self.moments(floor)
        if repaired and self.term.log_count:
            X = self.ellipsoid.feasible(X)
            return X, {each: self.domain.covariance(each, X) for each in self.quantities}
        return X, {each: self.covariance(each, floor) for each in self.quantities}

    def least_squares(self, floor: float) -> Weights:
        if self.quantities == (BIAS,) and self.term.log_count and self._V.shape[1] == 1:
            gauge = self.domain.enclosures.signals.moment_gauge(host(self._rows.mT))
            if gauge.max() < 1 + floor:  # the one worst signal is in the set already
                return {BIAS: self.squares()[BIAS] / np.maximum(gauge, 1) ** 2}
        X, squares = self.ellipsoid.feasible(self.moments(floor)), {}
        for quantity in self.quantities:
            if quantity is BIAS:
                E = self.term.residual(self._V)
                squares[quantity] = inner(E @ X, E, self.xp)
            else:
                squares[quantity] = inner(
                    self.domain.gram(self.operators.contrast(self._V)), X, self.xp
                )
        return squares

    def minorants(self, floor: float) -> dict[Quantity, Any]:
        if not self.term.log_count:
            return {MATRIX_ERROR: self.covariance(MATRIX_ERROR, floor)}
        return {MATRIX_ERROR: self.frozen(floor)[1][MATRIX_ERROR]}


class _ByGram(SignalValue):
    """The matrix has the signal's dimension, and the A_a are never listed."""

    def __init__(self, term: SignalTerm, V: Any, weights: Weights, logs: Array) -> None:
        super().__init__(term, V, weights, logs)
        self._grams, whiten = {}, self.ellipsoid.whiten
        if BIAS in self.quantities:
            self._E = term.residual(V)
            self._grams[BIAS] = self._E.mT @ self._E
        if MATRIX_ERROR in self.quantities:
            self._G = self.operators.contrast(V)
            self._grams[MATRIX_ERROR] = self.domain.gram(self._G)
        whole = add([scaled(weights[each], gram, self.xp) for each, gram in self._grams.items()])
        self.top = term.smoothing(whiten(whiten(whole).mT))
        self._signals = self.ellipsoid.unwhiten(self.top.root.mT)

    def gradient(self, factors: Array) -> Any:
        xp, signals, parts = self.xp, self._signals, []
        if BIAS in self.quantities:
            errors = scaled(-factors * self._weights[BIAS], self._E @ signals.mT, xp)
            parts.append(errors @ self.domain.A.adjoint(signals))
        if MATRIX_ERROR in self.quantities:
            slope = self.domain.matrix_slope(self._G, signals)
            parts.append(scaled(factors * self._weights[MATRIX_ERROR], slope, xp))
        return add(parts)

    def squares(self) -> Weights:
        if len(self.quantities) == 1:
            return super().squares()
        signals = self._signals
        return {each: inner(signals @ gram, signals, self.xp) for each, gram in self._grams.items()}

    def log_gradient(self, ellipsoid: MovingEllipsoid) -> Array:
        return 2 * ellipsoid.log_gradient(self.top.root.mT @ self.top.argument, self.top.root.mT)

    @property
    def rows_in_ball(self) -> Any:
        return self.top.feasible_root.mT


class _ByRows(SignalValue):
    """The matrix is M W W'M', for an M with fewer rows than the signal has entries."""

    def __init__(self, term: SignalTerm, V: Any, weights: Weights, logs: Array) -> None:
        super().__init__(term, V, weights, logs)
        xp, blocks, first = self.xp, [], 0
        self._spans: dict[Quantity, slice] = {}
        for quantity in self.quantities:
            rows = term.residual(V) if quantity is BIAS else term.matrix_rows(V)
            blocks.append(scaled(np.sqrt(weights[quantity]), rows, xp))
            self._spans[quantity] = slice(first, first := first + rows.shape[1])
        self._M = self.ellipsoid.whiten(
            blocks[0] if len(blocks) == 1 else xp.concat(blocks, axis=1)
        )
        self.top = term.smoothing(self._M @ self._M.mT)
        self._F = self.top.root.mT @ self._M

    def gradient(self, factors: Array) -> Any:
        xp, signals, parts = self.xp, self.ellipsoid.unwhiten(self._F), []
        for quantity, span in self._spans.items():
            root = scaled(factors * np.sqrt(self._weights[quantity]), self.top.root[:, span, :], xp)
            if quantity is BIAS:
                parts.append(-root @ self.domain.A.adjoint(signals))
            else:
                D = root @ self.domain.signal.adjoint(signals)
                shape = (D.shape[0], self.operators.listed_count, self._V.shape[1], -1)
                parts.append(self.operators.pull_images(xp.reshape(D, shape)))
        return add(parts)

    def squares(self) -> Weights:
        if len(self.quantities) == 1:
            return super().squares()
        root = self.top.root
        image = self.top.argument @ root
        return {
            quantity: inner(root[:, span, :], image[:, span, :], self.xp) / self._weights[quantity]
            for quantity, span in self._spans.items()
        }

    def log_gradient(self, ellipsoid: MovingEllipsoid) -> Array:
        return 2 * ellipsoid.log_gradient(self._F, self._F)

    @property
    def rows_in_ball(self) -> Any:
        traces = inner(F := double(self._F, self.xp), F, self.xp)
        return scaled(np.where(traces > 1e-300, traces, np.inf) ** -0.5, F, self.xp)


class _ByDiagonal(SignalValue):
    """The matrix error of A_a with one column each, on a ball or a box: a diagonal matrix."""

    def __init__(self, term: SignalTerm, V: Any, weights: Weights, logs: Array) -> None:
        super().__init__(term, V, weights, logs)
        xp, self._G = self.xp, self.operators.contrast(V)
        self._families = self.operators.families(V)
        diagonal = add([family.gram_diagonal(self._G, xp) for family in self._families])
        lengths = xp.sqrt(scaled(self._weight, diagonal[:, None, :], xp))
        self._M = self.ellipsoid.whiten(self.domain.signal(lengths))
        self.top = term.smoothing(host(self._M[:, 0, :]).astype(float) ** 2)
        self._root = xp.asarray(np.sqrt(self.top.weights)[:, None, :], dtype=V.dtype)

    def gradient(self, factors: Array) -> Any:
        squares = self.domain.signal.adjoint(self.ellipsoid.unwhiten(self._root))[:, 0, :] ** 2
        pulled = add([family.pull_squares(self._G, squares) for family in self._families])
        return scaled(factors * self._weight, self.operators.pull(pulled), self.xp)

    def log_gradient(self, ellipsoid: MovingEllipsoid) -> Array:
        return 2 * ellipsoid.log_gradient(self._root * self._M, self._root * self._M)

    @cached_property
    def _own_covariances(self) -> dict[Quantity, Any]:
        root = self.xp.asarray(np.sqrt(self.top.weights)[:, None, :])
        lengths = self.domain.signal.adjoint(self.ellipsoid.unwhiten(root))
        return {MATRIX_ERROR: self.operators.matrix_covariance(lengths)}  # only squares count

    @property
    def rows_in_ball(self) -> Any:
        root = self.xp.asarray(np.sqrt(self.top.weights)[:, None, :])
        return root * identity(self.domain.dimension, self.xp)
