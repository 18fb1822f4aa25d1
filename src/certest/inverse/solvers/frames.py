"""An ellitope seen through an enclosing ellipsoid, which moves with the multipliers.

For multipliers mu, the set lies in W (unit ball), where W W' = phi(mu) (sum_k mu_k T_k)^-1.
The variables are log(mu), one row for each piece; a plain ellipsoid has none.
"""

from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.models.signals import Ellitope
from certest.inverse.solvers.control import host

_LEAST_MULTIPLIER = 1e-9  # of the largest: keeps the form positive definite


def multipliers_from(logs: Array) -> Array:
    """Positive multipliers (L, K) from their logarithms, the largest of each row near 1."""
    largest = logs.max(axis=1, keepdims=True, initial=-np.inf)
    return np.asarray(np.exp(logs - largest) + _LEAST_MULTIPLIER)


def support_shares(signals: Ellitope, mu: Array) -> tuple[Array, Array]:
    """phi(mu) of shape (L, 1), and the gradient (L, K) of its logarithm in log(mu)."""
    parts, groups = signals.group_supports(mu), signals.constraint_groups
    support = parts.sum(axis=1, keepdims=True)
    own = parts[:, groups]
    return support, own * (mu / own) ** signals.dual_exponents[groups] / support


def frame_for(signals: Ellitope, xp: Any) -> "Frame":
    """The cheapest frame that fits the set."""
    if signals.constraints == 1:
        return Frame(signals, xp)
    return (_AlignedFrame if signals.is_axis_aligned else _GeneralFrame)(signals, xp)


class Frame:
    """The frame of an ellipsoid, which never moves."""

    def __init__(self, signals: Ellitope, xp: Any) -> None:
        self.signals, self.xp = signals, xp
        self.size = 0 if signals.constraints == 1 else signals.constraints
        self._axes = xp.asarray(signals.axes)

    def move(self, logs: Array) -> None:
        """Set the multipliers."""

    def whiten(self, M: Any) -> Any:
        """M W."""
        return M @ self._axes

    def unwhiten(self, D: Any) -> Any:
        """D W'."""
        return D @ self._axes.mT

    def signal_moments(self, Y: Any) -> Any:
        """W Y W': the second moments (L, n, n) of a signal that has moments Y in the unit ball."""
        return self.unwhiten(self.unwhiten(Y).mT)

    def log_gradient(self, whitened: Any, gradient: Any) -> Array:
        """The gradient (L, size) in log(mu), from M W and the gradient in M W."""
        return np.empty((whitened.shape[0], 0))

    def log_curvature(self, firmness: Array) -> Array:
        """A guess (L, size) of the second derivatives in log(mu), relative to the value."""
        return np.empty((1, 0))

    def feasible(self, X: Any) -> Any:
        """Moments near X that satisfy every constraint Tr(T_k X) <= t_k, given X = W Y W'."""
        return X


class _MovingFrame(Frame):
    """What the frames of sets with several multipliers share."""

    _leverages: Array  # (L, K): mu_k Tr(T_k form^-1)

    def move(self, logs: Array) -> None:
        self._mu = multipliers_from(logs)
        self._support, self._shares = support_shares(self.signals, self._mu)
        self._factorise()

    def _factorise(self) -> None:
        raise NotImplementedError

    def _per_constraint(self, per_row: Array) -> Array:
        return np.add.reduceat(per_row, self.signals.constraint_starts, axis=1)

    def log_curvature(self, firmness: Array) -> Array:
        stiffness = np.minimum(self.signals.dual_exponents, 50)[self.signals.constraint_groups]
        return stiffness * self._shares + firmness[:, None] * np.minimum(self._leverages, 1) ** 2

    def feasible(self, X: Any) -> Any:
        signals, moments = self.signals, host(X)

        def usage() -> Array:
            squares = ((signals.rows @ moments) * signals.rows).sum(axis=2)
            return signals.group_norms(np.sqrt(np.abs(squares)))

        # Shrink along the violated constraints first; what remains is scaled away uniformly.
        for _ in range(1 if signals.is_axis_aligned else 3):
            excess = np.maximum(usage(), 1)[:, signals.constraint_groups]
            shrink = np.linalg.solve(signals.form(self._mu * excess), signals.form(self._mu))
            moments = shrink @ moments @ shrink.mT
        return self.xp.asarray(moments / usage().max(axis=1, initial=1)[:, None, None] ** 2)


class _AlignedFrame(_MovingFrame):
    """Every T_k is diagonal, and so is W."""

    def __init__(self, signals: Ellitope, xp: Any) -> None:
        super().__init__(signals, xp)
        self._diagonals = self._per_constraint(signals.rows.T**2).T

    def _factorise(self) -> None:
        self._inverse = 1 / (self._mu @ self._diagonals)
        self._scales = self.xp.asarray(np.sqrt(self._support * self._inverse)[:, None, :])

    @property
    def _leverages(self) -> Array:  # type: ignore[override]
        return np.asarray(self._mu * (self._inverse @ self._diagonals.T))

    def whiten(self, M: Any) -> Any:
        return M * self._scales

    def unwhiten(self, D: Any) -> Any:
        return D * self._scales

    def log_gradient(self, whitened: Any, gradient: Any) -> Array:
        diagonal = host(self.xp.sum(whitened * gradient, axis=1)) / 2
        through_form = self._mu * ((diagonal * self._inverse) @ self._diagonals.T)
        return np.asarray(diagonal.sum(axis=1, keepdims=True) * self._shares - through_form)


class _GeneralFrame(_MovingFrame):
    """W comes from a Cholesky factor, through which the gradient is taken."""

    def __init__(self, signals: Ellitope, xp: Any) -> None:
        super().__init__(signals, xp)
        n = signals.dimension
        self._first_axes = self._axes
        self._rows = xp.asarray(signals.rows @ signals.axes)  # orthogonal columns
        self._upper_half = xp.asarray(np.triu(np.ones((n, n))) - np.eye(n) / 2)

    def _factorise(self) -> None:
        xp = self.xp
        weighted = self._rows * xp.asarray(np.sqrt(self._mu[:, self.signals.row_constraints, None]))
        inverse = xp.linalg.inv(xp.linalg.cholesky(weighted.mT @ weighted)).mT
        self._unit_rows = weighted @ inverse
        self._axes = self._first_axes @ inverse * xp.asarray(np.sqrt(self._support)[:, :, None])

    @property
    def _leverages(self) -> Array:  # type: ignore[override]
        return self._per_constraint(host(self.xp.sum(self._unit_rows**2, axis=2)))

    def log_gradient(self, whitened: Any, gradient: Any) -> Array:
        xp = self.xp
        half = (whitened.mT @ gradient) * self._upper_half
        through_form = host(xp.sum((self._unit_rows @ half) * self._unit_rows, axis=2))
        through_support = host(xp.linalg.trace(half))[:, None] * self._shares
        return np.asarray(through_support - self._per_constraint(through_form))
