"""Maxima made smooth by a proximal term on their multipliers: the method of multipliers.

    smooth(S) = max over Y in the simplex of <Y, S> - |Y - centre|^2 / (2 step)

The maximiser Y is the gradient. Moving the centre to Y, again and again, removes the error.
"""

from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.solvers.arrays import host, inner

STIFFNESS = 0.3  # the share of the smoothing's curvature that a preconditioner allows for
_TINY = 1e-150


def simplex_weights(values: Array) -> Array:
    """The Euclidean projection of each row of `values`, in ascending order, on the simplex."""
    values = values - values[:, -1:]
    thresholds = (values[:, ::-1].cumsum(axis=1) - 1) / np.arange(1, values.shape[1] + 1)
    return np.asarray(np.maximum(values - thresholds.max(axis=1, keepdims=True), 0))


class SmoothMax:
    """The largest entry of each row of an array (L, d). It remembers its last argument."""

    def __init__(self, xp: Any = np) -> None:
        self.xp = xp
        self.argument: Any = None
        self.weights: Any = None  # Y
        self.firmness: Array = np.zeros(1)  # (L,): the step, relative to the value
        self._centre: Any = None
        self._exact: Array | None = None
        self._linearised: Array | None = None

    def __call__(self, argument: Any) -> Array:
        """The smoothed maxima (L,). Before the first `recentre`, the means."""
        self.argument, self._exact, self._linearised = argument, None, None
        if self._centre is None:
            if self.weights is None:
                self.weights = self._uniform(argument)
            return self.linearised()
        levels, self.weights, shares = self._project(self._centre + self._steps * argument)
        return np.asarray(
            ((shares * (levels - shares / 2)).sum(axis=1) - self._offset) / self._step
        )

    def exact(self) -> Array:
        """The true maxima (L,) of the last argument."""
        if self._exact is None:
            self._exact = self._maxima()
        return self._exact

    def _maxima(self) -> Array:
        return np.asarray(self.argument.max(axis=1))

    def linearised(self) -> Array:
        """<Y, S> of shape (L,), which lies between the smoothed and the true maxima."""
        if self._linearised is None:
            self._linearised = inner(self.weights, self.argument, self.xp)
        return self._linearised

    def recentre(self, penalty: float, floor: Array | float) -> None:
        """Move the centre to the last Y. Values below `floor` (L,) are treated as that large."""
        if self.argument.shape[1] == 1:
            return
        Y = self._centre = self.weights
        size = inner(Y, Y, self.xp)
        self.firmness, self._offset = penalty * np.sqrt(size), size / 2
        self._step = self.firmness / np.maximum(np.abs(self.exact()), floor + _TINY)
        self._steps = self.xp.asarray(self._step.reshape(-1, *[1] * (Y.ndim - 1)))

    def _uniform(self, argument: Any) -> Any:
        return np.full(argument.shape, 1 / argument.shape[1])

    def _project(self, shifted: Any) -> tuple[Array, Any, Array]:
        """The levels that are projected on the simplex, Y, and the levels' shares."""
        order = shifted.argsort(axis=1)
        shares = np.empty_like(shifted)
        ascending = np.take_along_axis(shifted, order, axis=1)
        np.put_along_axis(shares, order, simplex_weights(ascending), axis=1)
        return shifted, shares, shares


class SmoothTopEigenvalue(SmoothMax):
    """The largest eigenvalue of each symmetric matrix of an array (L, d, d)."""

    def _maxima(self) -> Array:
        if self.argument.shape[1] == 1:
            return host(self.argument[:, 0, 0])
        return host(self.xp.linalg.eigvalsh(self.argument))[:, -1]

    def _uniform(self, argument: Any) -> Any:
        side = argument.shape[1]
        return self.xp.zeros_like(argument) + self.xp.eye(side, dtype=argument.dtype) / side

    def _project(self, shifted: Any) -> tuple[Array, Any, Array]:
        levels, vectors = self.xp.linalg.eigh(shifted)
        levels = host(levels)
        shares = simplex_weights(levels)
        first = int(shares.any(axis=0).argmax())
        active = vectors[:, :, first:]
        return levels, (active * self.xp.asarray(shares[:, None, first:])) @ active.mT, shares
