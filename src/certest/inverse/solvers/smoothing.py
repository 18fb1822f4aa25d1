"""Maxima made smooth by a proximal term on their multipliers: the method of multipliers.

    smooth(S) = max over Y in the simplex of <Y, S> - |Y - centre|^2 / (2 step)

The maximiser Y is the gradient. Moving the centre to Y, again and again, removes the error.
"""

from functools import cached_property
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.solvers.arrays import (
    double,
    eigenpairs,
    host,
    inner,
    largest_eigenvalues,
    scaled,
)

STIFFNESS = 0.3  # the fraction of the smoothing's curvature that a preconditioner allows for
_TINY = 1e-150


def simplex_weights(values: Array) -> Array:
    """The Euclidean projection of each row of `values`, in ascending order, on the simplex."""
    values = values - values[:, -1:]
    thresholds = (values[:, ::-1].cumsum(axis=1) - 1) / np.arange(1, values.shape[1] + 1)
    return np.asarray(np.maximum(values - thresholds.max(axis=1, keepdims=True), 0))


class Maximum:
    """The smoothed largest entry of each row of `argument` (L, d), with its multiplier."""

    xp: Any = np

    def __init__(self, argument: Any, weights: Any, value: Array | None, firmness: Array) -> None:
        self.argument, self.weights = argument, weights  # S and Y
        self.firmness = firmness  # (L,): the step, relative to the value
        self.value = self.linearised if value is None else value  # (L,)

    @cached_property
    def exact(self) -> Array:
        """The true maxima (L,)."""
        return np.asarray(self.argument.max(axis=1))

    @cached_property
    def linearised(self) -> Array:
        """<Y, S> of shape (L,), which lies between the smoothed and the true maxima."""
        return inner(self.weights, self.argument, self.xp)


class TopEigenvalue(Maximum):
    """The same for the eigenvalues of symmetric matrices (L, d, d). Y = root root'."""

    def __init__(
        self, argument: Any, root: Any, value: Array | None, firmness: Array, xp: Any
    ) -> None:
        self.argument, self.root, self.firmness, self.xp = argument, root, firmness, xp
        self.value = self.linearised if value is None else value

    @cached_property
    def weights(self) -> Any:
        """Y."""
        return self.root @ self.root.mT

    @cached_property
    def exact(self) -> Array:
        if self.argument.shape[1] == 1:
            return self.value
        return largest_eigenvalues(self.argument, self.xp)

    @cached_property
    def feasible_root(self) -> Any:
        """`root` in double precision, with Tr Y = 1 to that precision."""
        root = double(self.root, self.xp)
        return scaled(inner(root, root, self.xp) ** -0.5, root, self.xp)

    def weighted(self, rows: Any) -> Any:
        """Y @ rows."""
        side, rank = self.root.shape[1:]
        if side == 1:
            return rows
        return self.root @ (self.root.mT @ rows) if 2 * rank < side else self.weights @ rows


class SmoothMax:
    """Makes a `Maximum`. Until the first `recentre` its value is the mean."""

    def __init__(self, xp: Any = np) -> None:
        self.xp = xp
        self._firmness: Array = np.zeros(1)
        self._centre: Any = None

    def __call__(self, argument: Any) -> Maximum:
        if self._centre is None:
            uniform = np.full(argument.shape, 1 / argument.shape[1])
            return Maximum(argument, uniform, None, self._firmness)
        shifted = self._centre + self._step[:, None] * argument
        order, weights = shifted.argsort(axis=1), np.empty_like(shifted)
        rows = np.arange(len(order))[:, None]
        weights[rows, order] = simplex_weights(shifted[rows, order])
        return Maximum(argument, weights, self._smoothed(shifted, weights), self._firmness)

    def _smoothed(self, levels: Array, weights: Array) -> Array:
        return np.asarray((np.vecdot(weights, levels - weights / 2) - self._offset) / self._step)

    def recentre(self, last: Maximum, penalty: float, floor: Array | float) -> None:
        """Move the centre to the Y of `last`. Values below `floor` (L,) count as that large."""
        if last.argument.shape[1] == 1:
            return
        Y = self._centre = last.weights
        size = inner(Y, Y, self.xp)
        self._firmness, self._offset = penalty * np.sqrt(size), size / 2
        self._step = self._firmness / np.maximum(np.abs(last.exact), floor + _TINY)


class SmoothTopEigenvalue(SmoothMax):
    """Makes a `TopEigenvalue`. Only the eigenvectors that Y is likely to need are found.

    Until the first `recentre`, Y has the root `first_root`, or else is in proportion to S^4.
    """

    _wanted: int | None = None
    first_root: Any = None

    def __call__(self, argument: Any) -> TopEigenvalue:
        xp, (count, side, _), dtype = self.xp, argument.shape, argument.dtype
        if side == 1:
            value = host(argument[:, 0, 0]).astype(float)
            return TopEigenvalue(argument, xp.ones_like(argument), value, self._firmness, xp)
        if self._centre is None:
            root = _leaning_root(argument, xp) if self.first_root is None else self.first_root
            return TopEigenvalue(argument, xp.asarray(root, dtype=dtype), None, self._firmness, xp)
        shifted = scaled(self._step, argument, xp) + xp.asarray(self._centre, dtype=dtype)
        for wanted in (self._wanted, None):
            levels, vectors = eigenpairs(shifted, xp, wanted)
            weights = simplex_weights(levels)
            first = int((weights[0] if count == 1 else weights.max(axis=0)).astype(bool).argmax())
            if first or levels.shape[1] == side:  # else a smaller eigenvalue may have weight too
                break
        root = vectors[:, :, first:] * xp.asarray(np.sqrt(weights[:, None, first:]), dtype=dtype)
        return TopEigenvalue(argument, root, self._smoothed(levels, weights), self._firmness, xp)

    def recentre(self, last: Maximum, penalty: float, floor: Array | float) -> None:
        assert isinstance(last, TopEigenvalue)
        self._wanted = 2 + 3 * last.root.shape[2] // 2
        super().recentre(last, penalty, floor)


def _leaning_root(S: Any, xp: Any) -> Any:
    """S^2 with unit norm, which leans to the top eigenvectors for the price of one product."""
    unit = S / (xp.max(xp.abs(S), axis=(1, 2), keepdims=True) + xp.finfo(S.dtype).smallest_normal)
    root = unit @ unit + 1e-6 * xp.eye(S.shape[1], dtype=S.dtype)
    return scaled(inner(root, root, xp) ** -0.5, root, xp)
