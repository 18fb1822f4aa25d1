"""Maxima made smooth by a proximal term on their multipliers: the method of multipliers.

    smooth(S) = max over Y in the simplex of <Y, S> - |Y - centre|^2 / (2 step)

The maximiser Y is the gradient. Moving the centre to Y, again and again, removes the error. It is
moved a little further, along the last change of Y, as in Nesterov's method.
"""

from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.solvers.linalg import (
    double,
    eigenpairs,
    host,
    inner,
    largest_eigenvalues,
    lazy,
    scaled,
)

STIFFNESS = 0.3  # the fraction of the smoothing's curvature that a preconditioner allows for
_MOMENTUM = 0.35
_SIDE_PER_VECTOR = 6  # past this fraction of the eigenvectors, finding all of them is faster
_TINY = 1e-150
_NO_STEP = np.zeros(1)


def simplex_weights(levels: Array) -> tuple[Array, Array]:
    """The y in the simplex that maximises <y, row> - |y|^2 / 2, for ascending rows (L, d).

    Returns the last entries (L, j) of each y, before which all are zero, and the maxima (L,).
    """
    if len(levels) == 1:  # on one short row, NumPy's overhead is most of its time
        row = levels[0].tolist()
        top, total, kept = row[-1], -1.0, 1
        while kept < len(row) and (below := row[-1 - kept] - top) * kept > total:
            total, kept = total + below, kept + 1
        threshold = total / kept
        y = [max(level - top - threshold, 0.0) for level in row[-kept:]]
        return np.array([y]), np.array([top + threshold + sum([each * each for each in y]) / 2])
    values = levels - levels[:, -1:]
    thresholds = ((values[:, ::-1].cumsum(axis=1) - 1) / np.arange(1, len(values.T) + 1)).max(1)
    weights = np.maximum(values - thresholds[:, None], 0)
    weights = weights[:, weights.any(axis=0).argmax() :]
    return weights, levels[:, -1] + thresholds + np.vecdot(weights, weights) / 2


class Unsmoothed:
    """Values (L,) that are no maxima."""

    side, relative_step = 1, _NO_STEP

    def __init__(self, value: Array) -> None:
        self.value = self.exact = self.linearised = value


class Maximum:
    """The smoothed largest entry of each row of `argument` (L, d), with its multiplier."""

    xp: Any = np

    def __init__(
        self, argument: Any, weights: Any, value: Array | None, relative_step: Array
    ) -> None:
        self.argument, self.weights, self.side = argument, weights, argument.shape[1]  # S and Y
        self.relative_step = relative_step  # (L,): the step, relative to the value
        self.value = self.linearised if value is None else value  # (L,)

    @lazy
    def exact(self) -> Array:
        """The true maxima (L,)."""
        return np.asarray(self.argument.max(axis=1))

    @lazy
    def linearised(self) -> Array:
        """<Y, S> of shape (L,), which lies between the smoothed and the true maxima."""
        return inner(self.weights, self.argument, self.xp)


class TopEigenvalue(Maximum):
    """The same for the eigenvalues of symmetric matrices (L, d, d). Y = root root'."""

    def __init__(
        self, argument: Any, root: Any, value: Array, relative_step: Array, xp: Any
    ) -> None:
        self.argument, self.root, self.relative_step, self.xp = argument, root, relative_step, xp
        self.side, self.value = argument.shape[1], value

    @lazy
    def weights(self) -> Any:
        """Y."""
        return self.root @ self.root.mT

    @lazy
    def exact(self) -> Array:
        return self.value if self.side == 1 else largest_eigenvalues(self.argument, self.xp)

    @lazy
    def linearised(self) -> Array:
        return inner(self.argument @ self.root, self.root, self.xp)

    @lazy
    def feasible_root(self) -> Any:
        """`root` in double precision, with Tr Y = 1 to that precision."""
        root = double(self.root, self.xp)
        return scaled(inner(root, root, self.xp) ** -0.5, root, self.xp)

    def weighted(self, rows: Any) -> Any:
        """Y @ rows."""
        if self.side == 1:
            return rows
        is_thin = 2 * self.root.shape[2] < self.side
        return self.root @ (self.root.mT @ rows) if is_thin else self.weights @ rows


class _InitialTopEigenvalue(TopEigenvalue):
    """Before the first round, Y has the given root, or else is in proportion to S^4.

    That leans to the top eigenvectors for the price of one product.
    """

    def __init__(self, argument: Any, root: Any, xp: Any) -> None:
        self.argument, self.side, self.relative_step, self.xp = (
            argument,
            argument.shape[1],
            _NO_STEP,
            xp,
        )
        if root is not None:
            self.root = xp.asarray(root, dtype=argument.dtype)

    @lazy
    def root(self) -> Any:
        S, xp = self.argument, self.xp
        sizes = xp.max(xp.abs(S), axis=(1, 2), keepdims=True) + xp.finfo(S.dtype).smallest_normal
        root = (unit := S / sizes) @ unit + 1e-6 * xp.eye(S.shape[1], dtype=S.dtype)
        return scaled(inner(root, root, xp) ** -0.5, root, xp)

    @lazy
    def value(self) -> Array:
        return self.linearised


class SmoothMax:
    """Makes a `Maximum`. Until the first `recentre` its value is the mean."""

    def __init__(self, xp: Any = np) -> None:
        self.xp, self._relative_step = xp, _NO_STEP
        self._centre: Any = None
        self._previous: Any = None

    def __call__(self, argument: Any) -> Maximum:
        if self._centre is None:
            uniform = np.full(argument.shape, 1 / argument.shape[1])
            return Maximum(argument, uniform, None, self._relative_step)
        shifted = self._centre + self._step[:, None] * argument
        order, weights = shifted.argsort(axis=1), np.zeros(shifted.shape)
        rows = np.arange(len(order))[:, None]
        last, value = simplex_weights(shifted[rows, order])
        weights[rows, order[:, -last.shape[1] :]] = last
        return Maximum(argument, weights, (value - self._offset) / self._step, self._relative_step)

    def recentre(self, last: Maximum, penalty: float, floor: Array | float) -> None:
        """Move the centre past the Y of `last`. Values below `floor` (L,) count as that large."""
        if last.side == 1:
            return
        Y, xp, earlier = last.weights, self.xp, self._previous
        self._previous = None if self._centre is None else Y  # the first Y is only a guess
        self._centre = Y if earlier is None else (1 + _MOMENTUM) * Y - _MOMENTUM * earlier
        self._offset = inner(self._centre, self._centre, xp) / 2
        self._relative_step = penalty * np.sqrt(inner(Y, Y, xp))
        self._step = self._relative_step / np.maximum(np.abs(last.exact), floor + _TINY)


class SmoothTopEigenvalue(SmoothMax):
    """Makes a `TopEigenvalue`. If Y is likely to have a low rank, only its eigenvectors are found.

    They are those above a threshold. For any orthonormal Q of p columns, that is at least
    (Tr(Q' shifted Q) - 1) / p, and nearly equal to it for the eigenvectors of the centre.
    Until the first `recentre`, Y has the root `first_root`, if that is set.
    """

    first_root: Any = None
    _probe: Any = None  # Q Q' / p

    def __call__(self, argument: Any) -> TopEigenvalue:
        xp, dtype = self.xp, argument.dtype
        if argument.shape[1] == 1:
            value = host(argument[:, 0, 0]).astype(float)
            return TopEigenvalue(argument, xp.ones_like(argument), value, self._relative_step, xp)
        if self._centre is None:
            return _InitialTopEigenvalue(argument, self.first_root, xp)
        shifted = scaled(self._step, argument, xp)
        shifted += xp.asarray(self._centre, dtype=dtype)
        above = None if self._probe is None else inner(self._probe, shifted, xp) - self._margin
        levels, vectors = eigenpairs(shifted, xp, above)
        weights, value = simplex_weights(levels)
        lengths = xp.asarray(np.sqrt(weights[:, None]), dtype=dtype)
        root = vectors[:, :, -weights.shape[1] :] * lengths
        return TopEigenvalue(
            argument, root, (value - self._offset) / self._step, self._relative_step, xp
        )

    def recentre(self, last: Maximum, penalty: float, floor: Array | float) -> None:
        assert isinstance(last, TopEigenvalue)
        is_found, self._probe = self._centre is not None, None
        super().recentre(last, penalty, floor)
        if is_found and self.xp is np and _SIDE_PER_VECTOR * last.root.shape[2] <= last.side:
            squares = (last.root**2).sum(axis=1, keepdims=True)
            ranks = (squares > 0).sum(axis=2, keepdims=True, dtype=squares.dtype)
            self._probe = last.root / (ranks * squares + 1e-30) @ last.root.mT
            self._margin = 1 / ranks[:, 0, 0] + 1e-5 * (1 + self._relative_step)
