"""The multipliers of Theorem 2.1 for one quadratic form."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.models.signals import Ellitope
from certest.inverse.solvers.arrays import lazy
from certest.inverse.solvers.control import Control
from certest.inverse.solvers.descent import minimise
from certest.inverse.solvers.ellipsoids import Enclosures, MovingEllipsoid, multipliers_from
from certest.inverse.solvers.program import Evaluation, Program
from certest.inverse.solvers.smoothing import STIFFNESS, SmoothTopEigenvalue

_PENALTY = 3, 2  # times the engine's own, for a form and a root: an ellipsoid can dodge a soft one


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
    logs = minimise(QuadraticProgram(signals, form, logs, is_root), control, control.tol).point
    return np.asarray(multipliers_from(logs[None])[0])


class QuadraticProgram(Program):
    """The variable is log(mu)."""

    stage = "quadratic bound"
    first_log = 0

    def __init__(self, signals: Ellitope, form: Array, start: Array, is_root: bool) -> None:
        self.enclosures, self.start = Enclosures(signals, np), start
        basis, self.is_root = self.enclosures.basis, is_root
        self.form = (form @ basis if is_root else basis.T @ form @ basis)[None]
        self.smoothing, self.scale, self.barrier = SmoothTopEigenvalue(), 1.0, 0.0

    def evaluate(self, point: Array) -> "_Evaluation":
        return _Evaluation(self, point)

    def recentre(self, last: "_Evaluation", penalty: float, barrier: float) -> None:
        self.scale = float(last.upper()[0][0]) or 1.0
        self.smoothing.recentre(last.top, _PENALTY[self.is_root] * penalty, 0.0)
        self.barrier = barrier * self.scale


class _Evaluation(Evaluation):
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
        curvature = self._ellipsoid.log_curvature(STIFFNESS * self.top.firmness)[0]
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
