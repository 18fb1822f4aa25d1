"""The terms that are a supremum over signals: of the bias, the matrix error, or both at once.

With M the weighted rows of those quantities, each is lambda_max(W'M'M W) for an enclosing
ellipsoid's W.
"""

from abc import abstractmethod
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.formulas import Group
from certest.inverse.certificates.quantities import BIAS, MATRIX_ERROR, Quantity
from certest.inverse.solvers.ellipsoids import Ellipsoid, MovingEllipsoid
from certest.inverse.solvers.linalg import add, double, host, identity, inner, lazy, scaled
from certest.inverse.solvers.operators import Operators
from certest.inverse.solvers.smoothing import STIFFNESS, SmoothMax
from certest.inverse.solvers.terms import Term, TermValue, Weights

_STIFFNESS = {BIAS: 0.4, MATRIX_ERROR: 0.25}  # as STIFFNESS


class SignalTerm(Term):
    """The term in the form with the smaller matrix, for V of r = height.

    `targets` (L, r, n) are those of the bias, if it has one.
    """

    def __init__(self, operators: Operators, quantities: Group, height: int, targets: Any) -> None:
        problem, self.domain = operators.problem, operators.domain(quantities)
        signals, listed = problem.ellitope, sum(each.count for each in problem.listed_families)
        rows = height * sum(1 if each is BIAS else listed for each in quantities)
        have_rows = problem.listed_families == problem.families or MATRIX_ERROR not in quantities
        self.has_few_rows = have_rows and rows <= signals.dimension
        super().__init__(operators, quantities, _ByRows if self.has_few_rows else _ByGram)
        aligned = signals.is_axis_aligned and not signals.centre.any()
        if aligned and quantities == (MATRIX_ERROR,) and not listed:
            self.kind, self.smoothing = _ByDiagonal, SmoothMax()
        self.log_count = self.domain.enclosures.size
        if BIAS in quantities:
            self._targets = self.domain.centred(operators.xp.asarray(targets))

    @lazy
    def _single_targets(self) -> Any:
        return self.xp.astype(self._targets, self.xp.float32)

    def residual(self, V: Any) -> Any:
        """E, of shape (L, r, d)."""
        targets = self._targets if V.dtype == self._targets.dtype else self._single_targets
        return targets - self.domain.A(V)

    def matrix_gram(self, V: Any) -> Any:
        """sum_a C_a' C_a, of shape (L, d, d)."""
        return self.domain.errors.gram(self.domain.errors.prepared(V))


class SignalValue(TermValue):
    """Moments and rows are in the coordinates of the term's domain."""

    def __init__(
        self, term: SignalTerm, V: Any, weights: Weights, logs: Array, earlier: Any
    ) -> None:
        self.domain = term.domain
        self.ellipsoid: Ellipsoid = (
            term.domain.enclosures.at(logs) if earlier is None else earlier.ellipsoid
        )
        super().__init__(term, V, weights, logs, earlier)

    @property
    @abstractmethod
    def rows_in_ball(self) -> Any:
        """F (L, j, d), with F'F the multiplier: second moments of trace 1 in the unit ball."""

    @abstractmethod
    def log_gradient(self, ellipsoid: MovingEllipsoid) -> Array:
        """The gradient (L, K) in log(mu)."""

    def smoothing_curvature(self) -> Array:
        """How much curvature (L,) the smoothing adds in log(mu)."""
        return np.asarray(
            STIFFNESS * self.top.relative_step * self.top.side / self.domain.dimension
        )

    @lazy
    def _rows(self) -> Any:
        return self.ellipsoid.unwhiten(self.rows_in_ball)

    @lazy
    def _own_covariances(self) -> dict[Quantity, Any]:
        """Each quantity's K under the multiplier."""
        return {each: self.domain.covariance_of_rows(each, self._rows) for each in self.quantities}

    @lazy
    def _uniform_covariances(self) -> dict[Quantity, Any]:
        """Each quantity's K under W W'."""
        if not self.term.log_count:
            return {each: self.domain.uniform_covariance(each) for each in self.quantities}
        return {
            each: self.domain.covariance(each, self._uniform_moments) for each in self.quantities
        }

    @lazy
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
            if self.top.side == 1:  # a single row's square is exactly quadratic
                parts.append(scaled(weights, uniform, xp))
            else:
                own, extra = (
                    self._own_covariances[quantity],
                    weights * _STIFFNESS[quantity] * self.top.relative_step,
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
                squares[quantity] = inner(self.term.matrix_gram(self._V), X, self.xp)
        return squares

    def minorants(self, floor: float) -> dict[Quantity, Any]:
        if not self.term.log_count:
            return {MATRIX_ERROR: self.covariance(MATRIX_ERROR, floor)}
        return {MATRIX_ERROR: self.frozen(floor)[1][MATRIX_ERROR]}


class _ByGram(SignalValue):
    """The matrix has the signal's dimension, and the A_a are never listed."""

    def _products(self, logs: Array) -> tuple[Any, Any]:
        rows, grams, whiten = {}, {}, self.ellipsoid.whiten
        for each in self.quantities:
            if each is BIAS:
                E = rows[each] = self.term.residual(self._V)
                grams[each] = E.mT @ E
            else:
                rows[each] = self.domain.errors.prepared(self._V)
                grams[each] = self.domain.errors.gram(rows[each])
        whole = add([scaled(self._weights[each], grams[each], self.xp) for each in grams])
        return whiten(whiten(whole).mT) if logs.size else whole, (rows, grams)

    @lazy
    def _signals(self) -> Any:
        return self.ellipsoid.unwhiten(self.top.root.mT)

    def gradient(self, factors: Array) -> Any:
        signals, parts = self._signals, []
        for each, rows in self._parts[0].items():
            weights = factors * self._weights[each]
            if each is BIAS:
                errors = scaled(-weights, rows @ signals.mT, self.xp)
                parts.append(errors @ self.domain.A.adjoint(signals))
            else:
                parts.append(scaled(weights, self.domain.errors.slope(rows, signals), self.xp))
        return add(parts)

    def squares(self) -> Weights:
        signals, grams = self._signals, self._parts[1]
        return {each: inner(signals @ grams[each], signals, self.xp) for each in grams}

    def log_gradient(self, ellipsoid: MovingEllipsoid) -> Array:
        return 2 * ellipsoid.log_gradient(self.top.root.mT @ self.top.argument, self.top.root.mT)

    @property
    def rows_in_ball(self) -> Any:
        return self.top.feasible_root.mT


class _ByRows(SignalValue):
    """The matrix is M W W'M', for an M with fewer rows than the signal has entries."""

    def _products(self, logs: Array) -> tuple[Any, Any]:
        xp, blocks, spans, first = self.xp, [], {}, 0
        for each in self.quantities:
            rows = self.term.residual(self._V) if each is BIAS else self.domain.errors.rows(self._V)
            roots = np.sqrt(self._weights[each])
            blocks.append(scaled(roots, rows, xp))
            spans[each] = slice(first, first := first + rows.shape[1]), roots
        M = self.ellipsoid.whiten(blocks[0] if len(blocks) == 1 else xp.concat(blocks, axis=1))
        return M @ M.mT, (M, spans)

    @lazy
    def _F(self) -> Any:
        return self.top.root.mT @ self._parts[0]

    def gradient(self, factors: Array) -> Any:
        signals, parts = self.ellipsoid.unwhiten(self._F), []
        for each, (span, roots) in self._parts[1].items():
            root = self.top.root[:, span, :]
            if each is BIAS:
                parts.append(
                    scaled(-factors * roots, root, self.xp) @ self.domain.A.adjoint(signals)
                )
            else:
                rows = scaled(factors * roots, root, self.xp) @ signals
                parts.append(self.domain.errors.pull_rows(rows))
        return add(parts)

    def squares(self) -> Weights:
        if len(self.quantities) == 1:
            return {self.quantities[0]: inner(self._F, self._F, self.xp) / self._weight}
        root = self.top.root
        image = self.top.argument @ root
        return {
            each: inner(root[:, span, :], image[:, span, :], self.xp) / self._weights[each]
            for each, (span, _) in self._parts[1].items()
        }

    def log_gradient(self, ellipsoid: MovingEllipsoid) -> Array:
        return 2 * ellipsoid.log_gradient(self._F, self._F)

    @property
    def rows_in_ball(self) -> Any:
        traces = inner(F := double(self._F, self.xp), F, self.xp)
        return scaled(np.where(traces > 1e-300, traces, np.inf) ** -0.5, F, self.xp)


class _ByDiagonal(SignalValue):
    """The matrix error of A_a with one column each, on a ball or a box: a diagonal matrix."""

    def _products(self, logs: Array) -> tuple[Any, Any]:
        xp, errors = self.xp, self.domain.errors
        G = errors.prepared(self._V)
        diagonal = add([family.gram_diagonal(G, xp) for family in errors.families(G)])
        lengths = xp.sqrt(scaled(self._weight, diagonal[:, None, :], xp))
        M = self.ellipsoid.whiten(errors.signal(lengths))
        return host(M[:, 0, :]).astype(float) ** 2, (G, M)

    def _root(self, dtype: Any) -> Any:
        return self.xp.asarray(np.sqrt(self.top.weights)[:, None, :], dtype=dtype)

    def gradient(self, factors: Array) -> Any:
        errors, G = self.domain.errors, self._parts[0]
        squares = errors.signal.adjoint(self.ellipsoid.unwhiten(self._root(G.dtype)))[:, 0, :] ** 2
        pulled = add([family.pull_squares(G, squares) for family in errors.families(G)])
        return scaled(factors * self._weight, self.term.operators.pull(pulled), self.xp)

    def log_gradient(self, ellipsoid: MovingEllipsoid) -> Array:
        rows = self._root(self._V.dtype) * self._parts[1]
        return 2 * ellipsoid.log_gradient(rows, rows)

    @lazy
    def _own_covariances(self) -> dict[Quantity, Any]:
        lengths = self.ellipsoid.unwhiten(self._root(self.xp.float64))  # only squares count
        return {MATRIX_ERROR: self.domain.errors.covariance_of_rows(lengths)}

    @property
    def rows_in_ball(self) -> Any:
        return self._root(self.xp.float64) * identity(self.domain.dimension, self.xp)
