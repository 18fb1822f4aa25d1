"""The multipliers of Theorem 2.1 for one quadratic form."""

from collections.abc import Callable, Iterator

import numpy as np

from certest.common.checks import Array
from certest.inverse.models.signals import Ellitope
from certest.inverse.solvers.control import Control
from certest.inverse.solvers.descent import Evaluation, Program, minimise
from certest.inverse.solvers.ellipsoids import Enclosures, MovingEllipsoid, multipliers_from
from certest.inverse.solvers.smoothing import STIFFNESS, SmoothTopEigenvalue

_PENALTY = 3  # times the engine's own, as a moving ellipsoid can dodge a soft one


def propose_quadratic_multipliers(
    signals: Ellitope, form: Array, control: Control, tol: float, start: Array | None = None
) -> Array:
    """The mu (K,) that minimises phi(mu) lambda_max(form, sum_k mu_k T_k)."""
    if signals.constraints == 1:
        return np.ones(1)
    logs = np.zeros(signals.constraints) if start is None else np.log(start / start.max() + 1e-9)
    logs = minimise(QuadraticProgram(signals, form, logs), control, tol).point
    return np.asarray(multipliers_from(logs[None])[0])


class QuadraticProgram(Program):
    """The variable is log(mu)."""

    stage = "quadratic bound"
    first_log = 0

    def __init__(self, signals: Ellitope, form: Array, start: Array) -> None:
        self.enclosures, self.start = Enclosures(signals, np), start
        self.form = (self.enclosures.basis.T @ form @ self.enclosures.basis)[None]
        self.smoothing, self.scale, self.barrier = SmoothTopEigenvalue(), 1.0, 0.0

    def evaluate(self, point: Array) -> "_Evaluation":
        return _Evaluation(self, point)

    def recentre(self, last: "_Evaluation", penalty: float, barrier: float) -> None:
        self.scale = float(last.upper()[0][0]) or 1.0
        self.smoothing.recentre(last.top, _PENALTY * penalty, 0.0)
        self.barrier = barrier * self.scale


class _Evaluation(Evaluation):
    def __init__(self, program: QuadraticProgram, point: Array) -> None:
        ellipsoid = program.enclosures.at(point[None])
        assert isinstance(ellipsoid, MovingEllipsoid)
        self._ellipsoid, self._form = ellipsoid, program.form
        self._scale, self._barrier = program.scale, program.barrier
        self.top = program.smoothing(ellipsoid.whiten(ellipsoid.whiten(program.form).mT))
        self.value = float(self.top.value[0] + self._barrier * ellipsoid.barrier()[0])

    def gradient(self) -> Array:
        rows = self.top.root.mT
        slope = 2 * self._ellipsoid.log_gradient(rows @ self.top.argument, rows)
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
        moments = self._ellipsoid.feasible(self._ellipsoid.signal_moments(self.top.weights))
        yield np.full(1, np.vdot(moments, self._form))
