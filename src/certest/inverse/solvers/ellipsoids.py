"""The ellipsoids that enclose an ellitope, one for each choice of multipliers.

For multipliers mu, the set lies in W (unit ball), where W W' = phi(mu) (sum_k mu_k T_k)^-1.
The variables are log(mu), one row for each seminorm; a set that is an ellipsoid has none.
Everything here is in the coordinates of `Enclosures.basis`, in which W is as simple as can be.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.models.signals import Ellitope
from certest.inverse.solvers.control import Control
from certest.inverse.solvers.engine import ProgramValue, SmoothProgram, descend
from certest.inverse.solvers.linalg import (
    Map,
    add,
    eigenpairs,
    host,
    identity,
    lazy,
    triangular_inverse,
)
from certest.inverse.solvers.smoothing import STIFFNESS, SmoothTopEigenvalue

_LEAST_MULTIPLIER = 1e-12  # of the largest: keeps the form positive definite
_DUAL_STEPS = 8
# Times the engine's own, for a form and a root. With a smaller one, the multipliers oscillate.
_PENALTY = 3, 2


def multipliers_from(logs: Array) -> Array:
    """Positive multipliers (L, K) from their logarithms, the largest of each row near 1."""
    largest = logs.max(axis=1, keepdims=True, initial=-np.inf)
    return np.asarray(np.exp(logs - largest) + _LEAST_MULTIPLIER)


class Enclosures:
    """All the enclosing ellipsoids of a set. A signal is centre + basis u."""

    def __init__(self, signals: Ellitope, xp: Any) -> None:
        self.xp, self.basis, self.dimension = xp, signals.axes, signals.dimension
        self.size = signals.constraints if signals.constraints > 1 else 0  # of log(mu)
        self._kind: type[Ellipsoid] = _Diagonal
        if not self.size:
            self._only = Ellipsoid(self, np.empty(0))
            return
        self.signals = signals.in_basis(self.basis)
        self.exponents = signals.dual_exponents[signals.constraint_groups]
        if not signals.is_axis_aligned:
            # If one basis makes two generic sums of the T_k diagonal, it does so for each of them.
            first, second = self.signals.form(
                np.random.default_rng(0).uniform(1, 2, (2, self.size))
            )
            turn = np.linalg.eigh(first)[1]
            if np.abs(np.triu(other := turn.T @ second @ turn, 1)).max() < 1e-10 * other.max():
                self.basis, self.signals = self.basis @ turn, self.signals.in_basis(turn)
            else:
                self._kind = _General
        self.rows = Map(self.signals.rows.T, np)

    def at(self, logs: Array) -> "Ellipsoid":
        """The ellipsoids of log(mu), of shape (L, size)."""
        return self._kind(self, logs) if self.size else self._only


class Ellipsoid:
    """The unit ball, which is the only enclosure of a set that is an ellipsoid."""

    def __init__(self, family: Enclosures, logs: Array) -> None:
        self.family, self.xp = family, family.xp

    def whiten(self, M: Any) -> Any:
        """M W."""
        return M

    def unwhiten(self, D: Any) -> Any:
        """D W'."""
        return D

    def signal_moments(self, Y: Any) -> Any:
        """W Y W': the second moments (L, d, d) of a signal that has moments Y in the unit ball."""
        return self.unwhiten(self.unwhiten(Y).mT)

    def feasible(self, X: Any) -> Any:
        """Moments near X that satisfy every constraint Tr(T_k X) <= t_k, given X = W Y W'."""
        return X

    def dual_squares(self, parts: list[Any], are_rows: bool) -> Array:
        """Tr(U_j X^-1 U_j') of shape (J, L) at one feasible X, given each U_j or each U_j'U_j.

        X nearly minimises their sum, so for a single U this is its squared dual norm.
        """
        return _dual_squares_in_ball(parts, are_rows, self.xp)[0]


def _dual_squares_in_ball(parts: list[Any], are_rows: bool, xp: Any) -> tuple[Array, Any]:
    """`dual_squares` on the unit ball, where X is a matrix square root; and a root of X."""
    U = xp.concat(parts, axis=1) if are_rows else None
    levels, vectors = eigenpairs(add(parts) if U is None else U @ U.mT, xp)
    roots = np.sqrt(np.abs(levels) + 1e-14 * np.abs(levels[:, -1:]) + 1e-300)
    whole = roots.sum(axis=1, keepdims=True)
    if U is None:
        along = np.abs([host(xp.sum((gram @ vectors) * vectors, axis=1)) for gram in parts])
        lengths = np.sqrt(roots / whole)[:, None, :]
        return (along * whole / roots).sum(axis=2), vectors * xp.asarray(lengths)
    by_row = (host(vectors) ** 2 @ (roots * whole)[:, :, None])[:, :, 0]
    starts = np.cumsum([0, *(part.shape[1] for part in parts[:-1])])
    root = U.mT @ (vectors * xp.asarray((roots * whole)[:, None, :] ** -0.5))
    return np.add.reduceat(by_row, starts, axis=1).T, root


class MovingEllipsoid(Ellipsoid, ABC):
    """An enclosure of a set with several multipliers."""

    def __init__(self, family: Enclosures, logs: Array) -> None:
        super().__init__(family, logs)
        self.signals, self.mu = family.signals, multipliers_from(logs)
        self._support, self._elasticities = self.signals.support_elasticities(self.mu)

    @abstractmethod
    def _leverages(self) -> Array:
        """(L, K): mu_k Tr(T_k form^-1)."""

    @abstractmethod
    def _in_ball(self, U: Any) -> Any:
        """U W^-T."""

    @abstractmethod
    def _shrunk(self, moments: Array, excess: Array) -> Array:
        """S moments S', where S = form(excess mu)^-1 form(mu)."""

    @abstractmethod
    def log_gradient(self, whitened: Any, gradient: Any) -> Array:
        """The gradient (L, K) in log(mu), from M W and the gradient in M W."""

    def log_curvature(self, relative_step: Array) -> Array:
        """A guess (L, K) of the second derivatives in log(mu), relative to the value."""
        smoothing = relative_step[:, None] * np.minimum(self._leverages(), 1) ** 2
        return np.asarray(np.minimum(self.family.exponents, 50) * self._elasticities + smoothing)

    def barrier(self) -> Array:
        """log(phi(mu)) - mean(log(mu)), of shape (L,)."""
        return np.asarray(np.log(self._support / self.mu).sum(axis=1) / self.family.size)

    def barrier_gradient(self) -> Array:
        """(L, K)."""
        return self._elasticities - 1 / self.family.size

    def _usage(self, moments: Array) -> Array:
        """(L, G): each group's root-mean-square norm."""
        squares = np.einsum("ldr,rd->lr", self.family.rows(moments), self.signals.rows)
        return self.signals.group_norms(np.sqrt(np.abs(squares)))

    def feasible(self, X: Any) -> Any:
        # Shrink along the violated constraints first; what remains is scaled away uniformly.
        usage = self._usage(moments := host(X))
        for _ in range(3):
            if usage.max() <= 1 + 1e-9:
                break
            moments = self._shrunk(moments, np.maximum(usage, 1)[:, self.signals.constraint_groups])
            usage = self._usage(moments)
        return self.xp.asarray(moments / usage.max(axis=1, initial=1)[:, None, None] ** 2)

    def rebalanced(self, root: Any, floor: float) -> Array:
        """log(mu), raised for the constraints that the moments root root' in the ball overuse."""
        traces = self.signals.traces(host(self.unwhiten(root.mT).mT))
        overuse = traces * self.mu / self._support / (self._elasticities + 1e-300)
        return np.asarray(
            np.log(self.mu) + np.log(np.minimum(overuse, 1e3) + floor) / self.family.exponents
        )

    def dual_squares(self, parts: list[Any], are_rows: bool) -> Array:
        ellipsoid, best = self, np.array(np.inf)
        for _ in range(_DUAL_STEPS):
            inside = [ellipsoid._in_ball(part) for part in parts]
            inside = inside if are_rows else [ellipsoid._in_ball(part.mT) for part in inside]
            squares, root = _dual_squares_in_ball(inside, are_rows, self.xp)
            found = squares * self.signals.moment_gauge(host(ellipsoid.unwhiten(root.mT).mT)) ** 2
            best = np.where(found.sum(axis=0) < best.sum(axis=0), found, best)
            ellipsoid = type(self)(self.family, ellipsoid.rebalanced(root, 1e-3))
        return best


class _Diagonal(MovingEllipsoid):
    """Every T_k is diagonal, and so is W."""

    def __init__(self, family: Enclosures, logs: Array) -> None:
        super().__init__(family, logs)
        self._inverse = 1 / (self.mu @ self.signals.diagonals)
        self._scales = self.xp.asarray(np.sqrt(self._support * self._inverse)[:, None, :])

    def _leverages(self) -> Array:
        return np.asarray(self.mu * (self._inverse @ self.signals.diagonals.T))

    def whiten(self, M: Any) -> Any:
        return M * self.xp.asarray(self._scales, dtype=M.dtype)

    def unwhiten(self, D: Any) -> Any:
        return self.whiten(D)

    def _in_ball(self, U: Any) -> Any:
        return U / self._scales

    def _shrunk(self, moments: Array, excess: Array) -> Array:
        shrink = 1 / (self._inverse * ((self.mu * excess) @ self.signals.diagonals))
        return np.asarray(moments * shrink[:, None, :] * shrink[:, :, None])

    def log_gradient(self, whitened: Any, gradient: Any) -> Array:
        diagonal = host(self.xp.sum(whitened * gradient, axis=1)) / 2
        through_form = self.mu * ((diagonal * self._inverse) @ self.signals.diagonals.T)
        return np.asarray(diagonal.sum(axis=1, keepdims=True) * self._elasticities - through_form)


class _General(MovingEllipsoid):
    """W comes from a Cholesky factor, through which the gradient is taken."""

    def __init__(self, family: Enclosures, logs: Array) -> None:
        super().__init__(family, logs)
        xp, rows = self.xp, self.xp.asarray(self.signals.form_root(self.mu))
        ridge = 1e-14 * float(self.signals.support(np.ones(family.size)))
        self._factor = xp.linalg.cholesky(rows.mT @ rows + ridge * identity(family.dimension, xp))
        inverse = triangular_inverse(self._factor, xp).mT
        self._unit_rows, self._size = rows @ inverse, xp.asarray(np.sqrt(self._support)[:, :, None])
        self._axes = Map(inverse * self._size, xp)

    def _leverages(self) -> Array:
        return self.signals.per_constraint(host(self.xp.sum(self._unit_rows**2, axis=2)))

    def whiten(self, M: Any) -> Any:
        return self._axes(M)

    def unwhiten(self, D: Any) -> Any:
        return self._axes.adjoint(D)

    def _in_ball(self, U: Any) -> Any:
        return U @ self._factor / self._size

    def _shrunk(self, moments: Array, excess: Array) -> Array:
        shrink = np.linalg.solve(self.signals.form(self.mu * excess), self.signals.form(self.mu))
        return np.asarray(shrink @ moments @ shrink.mT)

    def log_gradient(self, whitened: Any, gradient: Any) -> Array:
        xp, whole = self.xp, whitened.mT @ gradient
        half = xp.astype(xp.triu(whole) + xp.triu(whole, k=1), xp.float64) / 2
        through_form = host(xp.sum((self._unit_rows @ half) * self._unit_rows, axis=2))
        through_support = host(xp.linalg.trace(half))[:, None] * self._elasticities
        return np.asarray(through_support - self.signals.per_constraint(through_form))


def propose_quadratic_multipliers(
    signals: Ellitope,
    form: Array,
    control: Control,
    start: Array | None = None,
    is_root: bool = False,
) -> Array:
    """The mu (K,) that minimises phi(mu) lambda_max(C, sum_k mu_k T_k).

    C is `form`, or with `is_root` form' form. A root is better: the eigenvalue's multiplier then
    keeps its meaning when mu changes.
    """
    if signals.constraints == 1:
        return np.ones(1)
    logs = np.zeros(signals.constraints) if start is None else np.log(start / start.max() + 1e-9)
    logs = descend(QuadraticProgram(signals, form, logs, is_root), control, control.tol).point
    return np.asarray(multipliers_from(logs[None])[0])


class QuadraticProgram(SmoothProgram):
    """The variable is log(mu)."""

    stage = "quadratic bound"
    first_log = 0

    def __init__(self, signals: Ellitope, form: Array, start: Array, is_root: bool) -> None:
        self.enclosures, self.start = Enclosures(signals, np), start
        basis, self.is_root = self.enclosures.basis, is_root
        self.form = (form @ basis if is_root else basis.T @ form @ basis)[None]
        self.smoothing, self.scale, self.barrier = SmoothTopEigenvalue(), 1.0, 0.0

    def evaluate(self, point: Array) -> "_QuadraticValue":
        return _QuadraticValue(self, point)

    def recentre(self, last: "_QuadraticValue", penalty: float, barrier: float) -> None:
        self.scale = float(last.upper()[0][0]) or 1.0
        self.smoothing.recentre(last.top, _PENALTY[self.is_root] * penalty, 0.0)
        self.barrier = barrier * self.scale


class _QuadraticValue(ProgramValue):
    def __init__(self, program: QuadraticProgram, point: Array) -> None:
        ellipsoid = program.enclosures.at(point[None])
        assert isinstance(ellipsoid, MovingEllipsoid)
        self._ellipsoid, self._form = ellipsoid, program.form
        self._scale, self._barrier = program.scale, program.barrier
        M = self._M = ellipsoid.whiten(program.form)
        self._is_root = program.is_root
        self.top = program.smoothing(M @ M.mT if self._is_root else ellipsoid.whiten(M.mT))
        self.value = float(self.top.value[0] + self._barrier * ellipsoid.barrier()[0])

    @lazy
    def _rows(self) -> Any:
        """Their Gram matrix is in proportion to the worst signals' moments in the unit ball."""
        return self.top.root.mT @ self._M if self._is_root else self.top.root.mT

    def gradient(self) -> Array:
        rows = self._rows
        images = rows if self._is_root else rows @ self.top.argument
        slope = 2 * self._ellipsoid.log_gradient(images, rows)
        return np.asarray((slope + self._barrier * self._ellipsoid.barrier_gradient())[0])

    def preconditioner(self) -> Callable[[Array], Array]:
        curvature = self._ellipsoid.log_curvature(STIFFNESS * self.top.relative_step)[0]
        diagonal = curvature * self._scale + self._barrier / len(curvature)
        return lambda gradient: gradient / diagonal

    def multiplier_move(self) -> float:
        return float(self.top.linearised[0] - self.top.value[0])

    def upper(self) -> tuple[Array, Array]:
        return np.maximum(self.top.exact, 0.0), self.top.linearised

    def lower_bounds(self, tol: float) -> list[Iterator[Array]]:
        return [self._lower_bound()]

    def _lower_bound(self) -> Iterator[Array]:
        rows, form = self._rows / (np.linalg.norm(self._rows) + 1e-300), self._form
        moments = self._ellipsoid.feasible(self._ellipsoid.signal_moments(rows.mT @ rows))
        yield np.full(1, np.vdot(form @ moments if self._is_root else moments, form))
