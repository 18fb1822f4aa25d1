"""An ellitope seen through an enclosing ellipsoid, which moves with the multipliers.

For multipliers mu, the set lies in W (unit ball), where W W' = phi(mu) (sum_k mu_k T_k)^-1.
The variables are log(mu), one row for each piece; a plain ellipsoid has none.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.models.signals import Ellitope
from certest.inverse.solvers.arrays import host, product

_LEAST_MULTIPLIER = 1e-12  # of the largest: keeps the form positive definite
_DUAL_STEPS = 4


def multipliers_from(logs: Array) -> Array:
    """Positive multipliers (L, K) from their logarithms, the largest of each row near 1."""
    largest = logs.max(axis=1, keepdims=True, initial=-np.inf)
    return np.asarray(np.exp(logs - largest) + _LEAST_MULTIPLIER)


def support_shares(signals: Ellitope, mu: Array) -> tuple[Array, Array]:
    """phi(mu) of shape (L, 1), and the gradient (L, K) of its logarithm in log(mu)."""
    if len(signals.starts) == signals.constraints:
        support = mu.sum(axis=1, keepdims=True)
        return support, mu / support
    parts, groups = signals.group_supports(mu), signals.constraint_groups
    support, own = parts.sum(axis=1, keepdims=True), parts[:, groups]
    return support, own * (mu / own) ** signals.dual_exponents[groups] / support


def frame_for(signals: Ellitope, xp: Any) -> "Frame":
    """The cheapest frame that fits the set."""
    if signals.constraints == 1:
        return Frame(signals, xp)
    if signals.is_axis_aligned:
        return _DiagonalFrame(signals, xp, None)
    # If one basis makes two generic sums of the T_k diagonal, it does so for each of them.
    rows = signals.rows @ signals.axes
    first, second = np.random.default_rng(0).uniform(1, 2, (2, signals.constraints))
    turn = np.linalg.eigh((rows.T * first[signals.row_constraints]) @ rows)[1]
    other = turn.T @ (rows.T * second[signals.row_constraints]) @ rows @ turn
    if np.abs(np.triu(other, 1)).max(initial=0) < 1e-10 * other.max():
        return _DiagonalFrame(signals, xp, signals.axes @ turn)
    return _GeneralFrame(signals, xp)


class Frame:
    """The frame of an ellipsoid, which never moves."""

    size = 0  # how many log(mu) each piece has

    def __init__(self, signals: Ellitope, xp: Any) -> None:
        self.signals, self.xp = signals, xp
        self._axes = xp.asarray(signals.axes)

    def move(self, logs: Array) -> None:
        """Set the multipliers."""

    def whiten(self, M: Any) -> Any:
        """M W."""
        return product(M, self._axes, self.xp)

    def unwhiten(self, D: Any) -> Any:
        """D W'."""
        return product(D, self._axes.mT, self.xp)

    def signal_moments(self, Y: Any) -> Any:
        """W Y W': the second moments (L, n, n) of a signal that has moments Y in the unit ball."""
        return self.unwhiten(self.unwhiten(Y).mT)

    def feasible(self, X: Any) -> Any:
        """Moments near X that satisfy every constraint Tr(T_k X) <= t_k, given X = W Y W'."""
        return X

    def dual_squares(self, grams: list[Any]) -> Array:
        """Tr(U_j X^-1 U_j') of shape (J, L) for each U_j'U_j in `grams`, at one feasible X.

        X nearly minimises their sum, so for a single U this is its squared dual norm.
        """
        return self._dual_squares(grams)[0]

    def _dual_squares(self, grams: list[Any]) -> tuple[Array, Any]:
        """The same within the enclosing ellipsoid, where X is a matrix square root; and X."""
        xp = self.xp
        inverse = xp.linalg.inv(self.whiten(xp.eye(grams[0].shape[1], dtype=xp.float64)))
        grams = [inverse @ gram @ inverse.mT for gram in grams]
        levels, vectors = xp.linalg.eigh(sum(grams[1:], grams[0]))
        levels = np.abs(host(levels))
        roots = np.sqrt(levels + 1e-14 * levels[:, -1:] + 1e-300)
        roots /= roots.sum(axis=1, keepdims=True)
        parts = np.abs([host(xp.sum((gram @ vectors) * vectors, axis=1)) for gram in grams])
        return (parts / roots).sum(axis=2), (vectors * xp.asarray(roots[:, None, :])) @ vectors.mT


class MovingFrame(Frame, ABC):
    """The frame of a set with several multipliers."""

    def __init__(self, signals: Ellitope, xp: Any) -> None:
        super().__init__(signals, xp)
        self.size = signals.constraints
        self._exponents = signals.dual_exponents[signals.constraint_groups]

    def move(self, logs: Array) -> None:
        self._mu = multipliers_from(logs)
        self._support, self._shares = support_shares(self.signals, self._mu)
        self._factorise()

    @abstractmethod
    def _factorise(self) -> None:
        """Compute W."""

    @abstractmethod
    def _leverages(self) -> Array:
        """(L, K): mu_k Tr(T_k form^-1)."""

    @abstractmethod
    def log_gradient(self, whitened: Any, gradient: Any) -> Array:
        """The gradient (L, K) in log(mu), from M W and the gradient in M W."""

    def log_curvature(self, firmness: Array) -> Array:
        """A guess (L, K) of the second derivatives in log(mu), relative to the value."""
        smoothing = firmness[:, None] * np.minimum(self._leverages(), 1) ** 2
        return np.asarray(np.minimum(self._exponents, 50) * self._shares + smoothing)

    def barrier(self) -> tuple[Array, Array]:
        """log(phi(mu)) - mean(log(mu)) of shape (L,), and its gradient (L, K)."""
        total = np.log(self._mu / self._support).sum(axis=1)
        return -total / self.size, self._shares - 1 / self.size

    def _per_constraint(self, per_row: Array) -> Array:
        return np.add.reduceat(per_row, self.signals.constraint_starts, axis=1)

    def _images(self, moments: Array) -> Array:
        """(L, R): the root-mean-square of each row's image."""
        rows = self.signals.rows
        return np.asarray(np.sqrt(np.abs(((rows @ moments) * rows).sum(axis=2))))

    def feasible(self, X: Any) -> Any:
        signals, moments = self.signals, host(X)
        # Shrink along the violated constraints first; what remains is scaled away uniformly.
        for _ in range(3):
            usage = signals.group_norms(self._images(moments))
            if usage.max() <= 1 + 1e-9:
                break
            excess = np.maximum(usage, 1)[:, signals.constraint_groups]
            shrink = np.linalg.solve(signals.form(self._mu * excess), signals.form(self._mu))
            moments = shrink @ moments @ shrink.mT
        usage = signals.group_norms(self._images(moments)).max(axis=1, initial=1)
        return self.xp.asarray(moments / usage[:, None, None] ** 2)

    def dual_squares(self, grams: list[Any]) -> Array:
        own, best = self._mu, np.array(np.inf)
        for _ in range(_DUAL_STEPS):
            squares, in_ball = self._dual_squares(grams)
            images = self._images(host(self.signal_moments(in_ball)))
            found = squares * self.signals.group_norms(images).max(axis=1) ** 2
            best = np.where(found.sum(axis=0) < best.sum(axis=0), found, best)
            # Raise the multipliers of the constraints that X overuses.
            overuse = self._per_constraint(images**2) * self._mu / self._support
            overuse = np.minimum(overuse / (self._shares + 1e-300), 1e3) + 1e-3
            self.move(np.log(self._mu) + np.log(overuse) / self._exponents)
        self.move(np.log(own))
        return best


class _DiagonalFrame(MovingFrame):
    """Every T_k is diagonal in `basis` (None for the identity), so W = basis Diag(scales)."""

    def __init__(self, signals: Ellitope, xp: Any, basis: Array | None) -> None:
        super().__init__(signals, xp)
        self._basis = None if basis is None else xp.asarray(basis)
        rows = signals.rows if basis is None else signals.rows @ basis
        self._diagonals = self._per_constraint(rows.T**2).T

    def _factorise(self) -> None:
        self._inverse = 1 / (self._mu @ self._diagonals)
        self._scales = self.xp.asarray(np.sqrt(self._support * self._inverse)[:, None, :])

    def _leverages(self) -> Array:
        return np.asarray(self._mu * (self._inverse @ self._diagonals.T))

    def whiten(self, M: Any) -> Any:
        return (M if self._basis is None else M @ self._basis) * self._scales

    def unwhiten(self, D: Any) -> Any:
        return D * self._scales if self._basis is None else (D * self._scales) @ self._basis.T

    def log_gradient(self, whitened: Any, gradient: Any) -> Array:
        diagonal = host(self.xp.sum(whitened * gradient, axis=1)) / 2
        through_form = self._mu * ((diagonal * self._inverse) @ self._diagonals.T)
        return np.asarray(diagonal.sum(axis=1, keepdims=True) * self._shares - through_form)


class _GeneralFrame(MovingFrame):
    """W comes from a Cholesky factor, through which the gradient is taken."""

    def __init__(self, signals: Ellitope, xp: Any) -> None:
        super().__init__(signals, xp)
        n = signals.dimension
        self._first_axes = self._axes
        self._rows = xp.asarray(signals.rows @ signals.axes)  # orthogonal columns
        self._ridge = xp.asarray(1e-14 * signals.support(np.ones(self.size)) * np.eye(n))
        self._upper_half = xp.asarray(np.triu(np.ones((n, n))) - np.eye(n) / 2)

    def _factorise(self) -> None:
        xp = self.xp
        weighted = self._rows * xp.asarray(np.sqrt(self._mu[:, self.signals.row_constraints, None]))
        form = weighted.mT @ weighted + self._ridge
        inverse = xp.linalg.inv(xp.linalg.cholesky(form)).mT
        self._unit_rows = weighted @ inverse
        self._axes = self._first_axes @ inverse * xp.asarray(np.sqrt(self._support)[:, :, None])

    def _leverages(self) -> Array:
        return self._per_constraint(host(self.xp.sum(self._unit_rows**2, axis=2)))

    def log_gradient(self, whitened: Any, gradient: Any) -> Array:
        xp = self.xp
        half = (whitened.mT @ gradient) * self._upper_half
        through_form = host(xp.sum((self._unit_rows @ half) * self._unit_rows, axis=2))
        through_support = host(xp.linalg.trace(half))[:, None] * self._shares
        return np.asarray(through_support - self._per_constraint(through_form))
