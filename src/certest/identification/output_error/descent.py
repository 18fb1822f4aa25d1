"""The robust output-error fit: Levenberg-Marquardt steps on the free run's Cauchy loss."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg.lapack import dgeev, dgesv

from certest.common.checks import Array
from certest.identification.arx import Dynamics, Orders, companion, feedback
from certest.identification.noise import autoregression, correlation_time
from certest.identification.output_error.sensitivities import Free, Simulator
from certest.identification.readings.segments import Segments
from certest.identification.student import RESISTANT, student_loss, student_scales

PATIENCE = 10  # steps like the last one
STATE_TOLERANCE = 0.01  # of the loss, for each further segment
LEAST_DAMPING = 1e-13
MOST_GROWTH = 0.1  # of any mode over a whole segment


@dataclass(frozen=True, eq=False)
class OutputErrorFit:
    """A model in the centred units of its segments, with its free run."""

    simulator: Simulator
    parameters: Array  # (n + 1, p), the offset last
    state: Array  # (S, na, p)
    run: Array  # (S, p, T)
    scales: Array  # (p,)
    loss: float
    dof: float

    @property
    def orders(self) -> Orders:
        return self.simulator.orders

    @property
    def a(self) -> Array:
        return feedback(self.parameters[:-1].T, self.orders.na)

    @cached_property
    def dynamics(self) -> Dynamics:
        return self.simulator.segments.uncentred(self.orders, self.parameters)

    @cached_property
    def mean_loss(self) -> float:
        """The loss of one reading, which compares models that skip different numbers of them."""
        return self.loss / float(self.simulator.weights.sum())

    @cached_property
    def trust(self) -> Array:
        """(S, p, T): 1 for a reading that fits, and 0 for a gross one or one without weight."""
        errors = (self.simulator.segments.outputs - self.run) / self.scales[:, None]
        trust: Array = (self.simulator.weights > 0) / (1 + errors**2 / self.dof)
        return trust

    @cached_property
    def influences(self) -> Array:
        """(S, p, T): the residuals, with gross ones drawn to 0."""
        return self.trust * (self.simulator.segments.outputs - self.run)

    @cached_property
    def correlation_time(self) -> float:
        """How many of the residuals are worth one independent reading."""
        return correlation_time(self.influences, self.run, self.simulator.weights)

    @cached_property
    def drifts(self) -> bool:
        """Whether a mode lasts through the record, and zeros hide it from every input.

        Such a mode only lets the initial state and the offset follow a drift.
        """
        samples, poles = self.simulator.samples, self.dynamics.poles
        slow = poles[np.abs(poles) > 1 - 5 / samples]
        if len(self.scales) > 1 or not len(slow):
            return False
        zeros = [np.roots(taps) for taps in self.dynamics.b[:, 0].T]
        return any(
            all((np.abs(each - pole) < 20 / samples).any() for each in zeros) for pole in slow
        )

    @cached_property
    def noise(self) -> list[tuple[Array, float]]:
        """For each output, the `autoregression` of its residuals."""
        channels = zip(
            self.influences.swapaxes(0, 1), self.simulator.weights.sum(axis=(0, 2)), strict=True
        )
        return [autoregression(*channel) for channel in channels]


def normal_equations(
    simulator: Simulator,
    parameters: Array,
    run: Array,
    residuals: Array,
    weights: Array,
    free: Free,
) -> tuple[Array, Array]:
    """Return J W J' and J W r of each segment: (S, m, m) and (S, m, 1)."""
    gram: Any = 0.0
    slope: Any = 0.0
    for times, rows in simulator.jacobian(parameters, run, free):
        weighted = (rows * weights[:, None, :, times]).reshape(*rows.shape[:2], -1)
        gram = gram + weighted @ rows.reshape(weighted.shape).mT
        slope = slope + weighted @ residuals[..., times].reshape(len(rows), -1, 1)
    return gram, slope


def damped(gram: Array, damping: float) -> Array:
    """Add `damping` times the diagonal, and a little more where that is 0."""
    more = gram.copy()
    diagonal = more.reshape(*more.shape[:-2], more.shape[-1] ** 2)[..., :: more.shape[-1] + 1]
    diagonal += damping * diagonal + 1e-100
    return more


def solve_shared(gram: Array, slope: Array, local: int, damping: float) -> Array:
    """Solve for steps, (S, m, 1), that the segments share but for their last `local` entries."""
    gram, shared = damped(gram, damping), gram.shape[1] - local
    if len(gram) == 1:
        return np.asarray(dgesv(gram[0], slope[0])[2][None])
    if not shared:
        return np.linalg.solve(gram, slope)
    sides = np.concatenate([gram[:, :, :shared], slope], axis=2)
    own = np.linalg.solve(gram[:, shared:, shared:], sides[:, shared:])
    reduced = (sides[:, :shared] - gram[:, :shared, shared:] @ own).sum(axis=0)
    common = np.linalg.solve(reduced[:, :-1], reduced[:, -1:])
    steps = np.broadcast_to(common, (len(gram), shared, 1)), own[..., -1:] - own[..., :-1] @ common
    return np.concatenate(steps, axis=1)


def _moved(
    simulator: Simulator, parameters: Array, state: Array, step: Array, free: Free
) -> tuple[Array, Array]:
    plain = simulator.basis(free).T @ step.reshape(len(step), -1, simulator.outputs)
    shared, moved = plain.shape[1] - simulator.orders.na, parameters.copy()
    moved[simulator.moving(free)] += plain[0, :shared]
    return moved, state + plain[:, shared:]


def largest_pole(a: Array) -> float:
    if not len(a) or not math.isfinite(a.sum()):
        return math.inf if len(a) else 0.0
    real, imaginary, *_ = dgeev(companion(a, len(a)), compute_vl=0, compute_vr=0)
    return max(map(math.hypot, real.tolist(), imaginary.tolist()))


def least_squares_start(
    simulator: Simulator, parameters: Array, cleaned: Array, free: Free = "linear"
) -> tuple[Array, Array]:
    """Fit the state, and with "linear" also `b` and the offset, to `cleaned` outputs."""
    state = np.zeros((len(cleaned), simulator.orders.na, simulator.outputs))
    if not len(simulator.basis(free)):
        return parameters, state
    run = simulator.run(parameters, state)
    system = normal_equations(simulator, parameters, run, cleaned - run, simulator.weights, free)
    return _moved(simulator, parameters, state, solve_shared(*system, state[0].size, 1e-12), free)


@np.errstate(over="ignore", invalid="ignore", under="ignore")
def minimise(
    simulator: Simulator,
    parameters: Array,
    state: Array,
    dof: float,
    *,
    free: Free = "all",
    tolerance: float = 0.1,
    most_steps: int = 25,
    rival: float = np.inf,
) -> OutputErrorFit:
    """Descend until a step promises to lower the loss by less than `tolerance`.

    No step makes the model unstable, but for the slight growth that an integrator needs.
    The descent gives up once it is too slow to reach the mean loss of a `rival`.
    """
    segments, weights, na = simulator.segments, simulator.weights, simulator.orders.na
    tolerance += STATE_TOLERANCE * (len(state) - 1)
    run, bar = simulator.run(parameters, state), rival * weights.sum()
    residuals = segments.outputs - run
    squares = residuals**2
    scales = student_scales(squares, weights, segments.floors, dof)
    loss, damping = student_loss(squares, weights, scales, dof), 1e-7
    if not np.isfinite(loss):
        return OutputErrorFit(simulator, parameters, state, run, scales, np.inf, dof)
    for taken in range(most_steps if len(simulator.basis(free)) else 0):
        before = loss
        # Half of the loss's gradient is -J W r, with these weights.
        inverse = 1 / (squares + (dof * scales**2)[:, None])
        reweighted = (dof + 1) * weights * inverse
        gram, slope = normal_equations(simulator, parameters, run, residuals, reweighted, free)
        # The loss's mean curvature is below those weights', which lengthens the steps.
        gram *= max(1 - 2 * np.vdot(reweighted, squares * inverse) / reweighted.sum(), 0.55)
        promised = 0.0
        while damping < 1e6 and np.isfinite(gram).all():
            step = solve_shared(gram, slope, state[0].size, damping)
            promised = float(np.vdot(step, slope))
            trial = _moved(simulator, parameters, state, step, free)
            if not promised > 1e-3 * tolerance:
                break
            if (
                free != "all"
                or largest_pole(feedback(trial[0][:-1].T, na)) < 1 + MOST_GROWTH / simulator.samples
            ):
                trial_run = simulator.run(*trial)
                errors = segments.outputs - trial_run
                trial_squares = errors**2
                if (trial_loss := student_loss(trial_squares, weights, scales, dof)) < loss:
                    (parameters, state), run, loss = trial, trial_run, trial_loss
                    residuals, squares = errors, trial_squares
                    damping = max(damping / 10, LEAST_DAMPING)
                    break
            damping, promised = max(10 * damping, 1e-5), 0.0
        refitted = student_scales(squares, weights, segments.floors, dof, scales)
        if refitted is not scales:
            scales, loss = refitted, student_loss(squares, weights, refitted, dof)
        elif not promised > tolerance:
            break
        if taken and loss - PATIENCE * (before - loss) > bar:
            break
    return OutputErrorFit(simulator, parameters, state, run, scales, loss, dof)


def start_from_poles(simulator: Simulator, a: Array, cleaned: Array) -> tuple[Array, Array]:
    """Take the feedback `a`, (na, p, p), made stable, and least squares for the rest."""
    orders, outputs = simulator.orders, simulator.outputs
    parameters = np.zeros((orders.width(outputs) + 1, outputs))
    stable = stabilised(a if np.isfinite(a).all() else np.zeros_like(a))
    parameters[: orders.na * outputs] = stable.transpose(2, 0, 1).reshape(-1, outputs)
    return least_squares_start(simulator, parameters, cleaned)


def stabilised(a: Array) -> Array:
    """Reflect the poles that lie outside the unit circle or, with several outputs, shrink all."""
    if (radius := largest_pole(a)) <= 1:
        return a
    if a.shape[1] > 1:
        return a / (radius**2) ** np.arange(1, len(a) + 1)[:, None, None]
    poles = np.linalg.eigvals(companion(a, len(a)))
    reflected: Array = -np.poly(poles / np.maximum(np.abs(poles), 1) ** 2).real[1:].reshape(a.shape)
    return reflected


@np.errstate(over="ignore", invalid="ignore")
def run_model(segments: Segments, model: Dynamics, cleaned: Array) -> OutputErrorFit:
    """Fit only the initial states of `model`, from those that fit the `cleaned` outputs."""
    simulator = Simulator(segments, model.orders)
    start = least_squares_start(simulator, segments.centred(model), cleaned, "state")
    return minimise(simulator, *start, RESISTANT, free="state")
