"""The multipliers of Theorem 2.1 for one quadratic form."""

from collections.abc import Callable, Iterator

import numpy as np

from certest.common.checks import Array
from certest.inverse.models.signals import Ellitope
from certest.inverse.solvers.control import Control
from certest.inverse.solvers.descent import Program, minimise
from certest.inverse.solvers.frames import MovingFrame, frame_for, multipliers_from
from certest.inverse.solvers.smoothing import STIFFNESS, SmoothTopEigenvalue


def propose_quadratic_multipliers(
    signals: Ellitope, form: Array, control: Control, tol: float, start: Array | None = None
) -> Array:
    """The mu (K,) that minimises phi(mu) lambda_max(form, sum_k mu_k T_k)."""
    frame = frame_for(signals, np)
    if not isinstance(frame, MovingFrame):
        return np.ones(1)
    logs = np.zeros(frame.size) if start is None else np.log(start / start.max() + 1e-9)
    point = minimise(_Quadratic(frame, form, logs), control, tol).point
    return np.asarray(multipliers_from(point[None])[0])


class _Quadratic(Program):
    stage = "quadratic bound"
    first_log = 0

    def __init__(self, frame: MovingFrame, form: Array, start: Array) -> None:
        self._frame, self._form, self.start = frame, form[None], start
        self._top, self._barrier = SmoothTopEigenvalue(), 0.0

    def evaluate(self, point: Array) -> tuple[float, Array]:
        frame = self._frame
        frame.move(point[None])
        whitened = frame.whiten(frame.whiten(self._form).mT)
        self._value = float(self._top(whitened)[0])
        barrier, repulsion = frame.barrier()
        gradient = 2 * frame.log_gradient(whitened, self._top.weights) + self._barrier * repulsion
        return self._value + self._barrier * float(barrier[0]), gradient[0]

    def preconditioner(self) -> Callable[[Array], Array]:
        curvature = self._frame.log_curvature(STIFFNESS * self._top.firmness)[0]
        diagonal = curvature * self._scale + self._barrier / len(curvature)
        return lambda gradient: gradient / diagonal

    def multiplier_move(self) -> float:
        return float(self._top.linearised()[0]) - self._value

    def recentre(self, penalty: float, barrier: float) -> None:
        self._scale = self.upper()[0] or 1.0
        self._top.recentre(penalty, 0.0)
        self._barrier = barrier * self._scale

    def upper(self) -> tuple[float, float]:
        return max(float(self._top.exact()[0]), 0.0), float(self._top.linearised()[0])

    def lower_bounds(self, tol: float) -> Iterator[float]:
        moments = self._frame.feasible(self._frame.signal_moments(self._top.weights))
        yield float(np.vdot(moments, self._form))
