"""The native engine: preconditioned L-BFGS inside the method of multipliers.

Every program of the library is a smooth function of a few largest eigenvalues. A round takes a
few quasi-Newton steps on the smoothed program and then moves the multipliers. The multipliers
give a lower bound and the iterate an upper bound, so the run ends on a proved gap.

Weights that vanish at the optimum, such as the bias's share when there is no bias, would freeze
their multipliers too early. A fading logarithmic barrier keeps them positive.

A program may be P independent ones side by side. Bounds have shape (P,), and every gap must close.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from math import inf, isfinite
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.models.signals import Indices
from certest.inverse.solvers.control import Control, Progress
from certest.inverse.solvers.linalg import host, numpy_errors

_FIRST_STEPS = 4  # in a round
_DOUBLE_EVERY = 9  # rounds in which the gap has not shrunk by a tenth
_PENALTIES = (0.5, 0.8, 1e4)  # least, first, greatest
_FIRST_BARRIER, _BARRIER_FADING = 0.008, 0.55
_BOUND_EVERY = 8  # rounds
_TRY_ALL_EVERY = 4  # checks; in between, only the ways that did best are tried
_PATIENCE = 60  # rounds in which the gap must shrink by a tenth
MOST_ROUNDS = 2000
_MEMORY = (6, 20, 30)  # pairs: with a few multipliers, with many, and at most in long rounds
_FEW_MULTIPLIERS = 10
_RENEW_EVERY = 8  # steps that a preconditioner serves, unless one round has more
_LONGEST_LOG_STEP = 2.0
_SMOOTHING_STEP = 0.25  # of the preconditioned gradient


class ProgramValue(ABC):
    """A program at one point, under the current multipliers."""

    value: float  # of the smoothed objective

    @abstractmethod
    def gradient(self) -> Any:
        """That of `value`."""

    @abstractmethod
    def preconditioner(self) -> Callable[[Any], Any]:
        """An approximate inverse Hessian."""

    @abstractmethod
    def multiplier_move(self) -> float:
        """How much of `value` is owed to the multipliers' distance from their centre."""

    @abstractmethod
    def upper(self) -> tuple[Array, Array]:
        """The true objective, and the guess of the optimum that the multipliers suggest."""

    @abstractmethod
    def lower_bounds(self, tol: float) -> list[Iterator[Array]]:
        """Ways to bound the optimum by duality. Each computes its bounds as they are asked for."""


class SmoothProgram(ABC):
    """A function of one flat vector."""

    stage: str
    xp: Any = np
    start: Any
    first_log: int  # the entries from here on are logarithms of positive multipliers
    negligible: Array | float = 0.0  # an objective this small counts as zero
    owners: Indices | None = None  # for each entry, which of the P programs it belongs to
    most_steps = 60  # in a round
    is_finished = False  # a program with no lower bound says when it is
    single_error = 0.0  # if positive, evaluations are in single precision, and this inexact

    def working(self, array: Any) -> Any:
        """An array in the current precision."""
        return np.asarray(array, np.float32) if self.single_error else array

    def can_reuse(self, array: Any) -> bool:
        """Whether an earlier evaluation's array is still in the current precision."""
        return bool(array.dtype == self.xp.float64) != bool(self.single_error)

    @abstractmethod
    def evaluate(self, point: Any) -> ProgramValue:
        """The program at `point`."""

    @abstractmethod
    def recentre(self, last: Any, penalty: float, barrier: float) -> None:
        """Move the multipliers to those of an evaluation, and set the barrier's relative weight."""

    def evaluate_again(self, point: Any, last: Any) -> ProgramValue:
        """`evaluate` after `recentre`. It may reuse the products of `last`, made at this point."""
        return self.evaluate(point)


@dataclass(frozen=True)
class DescentResult:
    """The best point found, and lower bounds (P,) of the optima."""

    point: Any
    lower: Array
    last: Any = None  # the latest evaluation


def descend(
    program: SmoothProgram,
    control: Control,
    tol: float,
    cutoff: Array | float = np.inf,
    rounds: int = MOST_ROUNDS,
) -> DescentResult:
    """Run until each relative gap is `tol`, or its optimum is proved no better than `cutoff`."""
    if control.is_overdue:
        return DescentResult(program.start, np.zeros(1))
    with numpy_errors(program.xp):
        descent = _Descent(program, control, tol, cutoff)
        # If rounding errors end the descent, the best point so far is returned.
        with suppress(np.linalg.LinAlgError):
            descent.run(rounds)
    return descent.outcome()


class _Descent:
    def __init__(self, program: SmoothProgram, control: Control, tol: float, cutoff: Any) -> None:
        self._program, self._control, self._tol, self._cutoff = program, control, tol, cutoff
        self._point = self._best = program.start
        self._here = program.evaluate(program.start)
        self._upper, self._guess = self._here.upper()
        self._lower = np.zeros(len(self._upper))
        self._shortfalls: dict[int, float] = {}  # of each way's latest bound
        self._checks, self._next_check, self._last_check = 0, 0, -1
        self._search, self._penalty = _QuasiNewton(program, control), _PENALTIES[1]

    def run(self, rounds: int) -> None:
        program, control, tol = self._program, self._control, self._tol
        aim = tol - 2 * program.single_error  # the upper bound has that rounding error
        steps, mark, marked_at = _FIRST_STEPS, np.inf, 0
        for index in range(rounds):
            goal = np.minimum(self._upper, self._cutoff) * (1 - aim) - program.negligible
            unsettled = self._lower < goal
            may_have_converged = (
                index >= self._next_check and (self._guess >= goal)[unsettled].all()
            )
            if may_have_converged or index >= self._last_check + _BOUND_EVERY:
                self._last_check = index
                self._raise_lower(goal)
                self._next_check = index + 1 + self._rounds_to_wait(goal)
            if program.is_finished or not (unsettled := self._lower < goal).any():
                break
            gap = float(1 - (self._lower / self._upper)[unsettled].min())
            if control.should_stop(Progress(program.stage, float(self._upper.max()), gap)):
                if index or control.seconds_left > 0:  # else a loose bound would cost several steps
                    self._raise_lower(np.full(len(goal), 1e-300) + self._lower)
                break
            if gap < 0.9 * mark:
                mark, marked_at = gap, index
            elif index > marked_at + _PATIENCE:
                break
            elif (index - marked_at) % _DOUBLE_EVERY == 0 and steps < program.most_steps:
                steps = min(2 * steps, program.most_steps)
                program.single_error *= index - marked_at <= _DOUBLE_EVERY
            # The barrier also steadies the lower bound, so it does not run far ahead of the gap.
            lagging = min(gap, _FIRST_BARRIER) / 8 if self._lower.any() else 0.0
            self._round(steps, max(tol / 2, _FIRST_BARRIER * _BARRIER_FADING**index, lagging))

    def _rounds_to_wait(self, goal: Array) -> int:
        """Bounds cost several steps, so they wait a round for each halving still to come."""
        if not (self._upper < self._cutoff).any():  # it will soon be proved above the cutoff
            return 0
        of_best = float(np.max(1 - self._lower / np.maximum(goal, 1e-300), initial=0))
        far = min(of_best, *self._shortfalls.values(), 1) / self._tol
        return min(int(np.log2(1 + far)), _BOUND_EVERY - 1)

    def outcome(self) -> DescentResult:
        return DescentResult(self._best, np.minimum(self._lower, self._upper), self._here)

    def _round(self, steps: int, barrier: float) -> None:
        program, tol = self._program, self._tol
        program.recentre(self._here, self._penalty, barrier)
        self._point, self._here, unfinished = self._search.run(self._point, self._here, steps)
        value, self._guess = self._here.upper()
        if (better := value < self._upper).all():
            self._best = self._point
        elif program.owners is not None:
            taken = program.xp.asarray(better[program.owners])
            self._best = program.xp.where(taken, self._point, self._best)
        self._upper = np.where(better, value, self._upper)
        # A larger penalty improves the upper bound sooner, but it worsens the conditioning of the
        # descent, and makes the lower bound oscillate.
        move = self._here.multiplier_move()
        overshoot = ((value - self._guess) / (self._upper + 1e-300)).max()
        if unfinished > move or overshoot < 0.2 * tol:
            self._penalty = max(self._penalty / 1.2, _PENALTIES[0])
        elif unfinished < 0.1 * move and overshoot > 0.5 * tol:
            self._penalty = min(self._penalty * 1.5, _PENALTIES[2])

    def _raise_lower(self, goal: Array) -> None:
        """Take bounds until they reach `goal`, time is up, or a system is singular."""
        ways, known = self._here.lower_bounds(self._tol), self._shortfalls
        order = sorted(range(len(ways)), key=lambda way: known.get(way, 0.0))
        if self._checks % _TRY_ALL_EVERY and order:
            order = [way for way in order if known.get(way, 0.0) <= 1.5 * known.get(order[0], 0.0)]
        self._checks += 1
        for way in order:
            unsettled, best = self._lower < goal, np.zeros(len(goal))
            if not unsettled.any() or self._control.is_overdue:
                return
            with suppress(np.linalg.LinAlgError):
                for bound in ways[way]:
                    best = np.maximum(best, np.where(np.isfinite(bound), bound, 0))
                    if (best >= goal)[unsettled].all():
                        break
            self._lower = np.maximum(self._lower, best)
            known[way] = max(0.0, float(1 - (best / goal)[unsettled].mean()))


class _QuasiNewton:
    """L-BFGS whose memory outlives a round, since recentring hardly changes the Hessian.

    The pairs are rows of S and Y in a ring. With R the triangle of S Y' in order of age, the two
    loops of the usual recursion are products with R^-1.
    """

    def __init__(self, program: SmoothProgram, control: Control) -> None:
        self._program, self._control = program, control
        self._memory = _MEMORY[program.start.shape[0] - program.first_log > _FEW_MULTIPLIERS]
        self._S: Any = None
        self._count = self._unrenewed = 0

    def run(self, point: Any, last: ProgramValue, steps: int) -> tuple[Any, ProgramValue, float]:
        """Take a few steps. Return the new point, and the decrease that the last one predicted.

        `last` was made at `point`, before the multipliers moved.
        """
        program, slope = self._program, 0.0
        here = program.evaluate_again(point, last)
        gradient = program.working(here.gradient())
        precondition = self._prepare(here, gradient, steps)
        for _ in range(steps if point.shape[0] else 0):
            if self._control.seconds_left <= 0:
                return point, here, slope
            direction = self._direction(gradient, precondition)
            slope = float(gradient @ direction)
            if not slope > 1e-15 * abs(here.value):
                self._count = 0
                return point, here, slope
            if (found := self._line_search(point, here.value, direction, slope)) is None:
                self._count, program.single_error = 0, 0.0
                return point, here, 0.0
            length, point, here, new_gradient = found
            step, change, gradient = -length * direction, new_gradient - gradient, new_gradient
            if (curvature := float(step @ change)) > 1e-10 * length * slope:
                self._remember(step, change, curvature)
        if point.shape[0] and self._control.seconds_left > 0:
            # Long steps leave errors in the stiff directions, to which both bounds are sensitive.
            direction = precondition(gradient)
            trial = point - min(_SMOOTHING_STEP, self._longest(direction)) * direction
            there = self._tried(trial)
            if there is not None and there.value <= here.value + self._noise(here.value):
                point, here = trial, there
        return point, here, slope

    def _prepare(self, here: ProgramValue, gradient: Any, steps: int) -> Callable[[Any], Any]:
        """Fit the memory to the round's length and precision, and return its preconditioner."""
        memory, xp = max(self._memory, min(2 * steps - 2, _MEMORY[2])), self._program.xp
        if self._S is None or (self._S.dtype, self._S.shape[0]) != (gradient.dtype, memory):
            shape = memory, gradient.shape[0]
            self._S, self._Y = (xp.zeros(shape, dtype=gradient.dtype) for _ in range(2))
            self._inverse, self._curvatures = np.zeros((memory, memory)), np.zeros(memory)
            self._count = 0
        self._unrenewed += steps
        if self._unrenewed > _RENEW_EVERY or self._count <= steps:
            self._precondition, self._unrenewed = here.preconditioner(), steps
        return self._precondition

    def _longest(self, direction: Any) -> float:
        """The longest step, up to 1, in which no multiplier changes by a large factor."""
        logs = host(direction[self._program.first_log :])
        if len(logs) > _FEW_MULTIPLIERS:
            logs = np.abs(logs).max(keepdims=True)
        return _LONGEST_LOG_STEP / max(_LONGEST_LOG_STEP, 0.0, *map(abs, logs.tolist()))

    def _noise(self, value: float) -> float:
        return 2 * self._program.single_error * abs(value)

    def _tried(self, point: Any) -> ProgramValue | None:
        try:
            there = self._program.evaluate(point)
        except np.linalg.LinAlgError:
            return None
        return there if isfinite(there.value) else None

    def _line_search(
        self, point: Any, value: float, direction: Any, slope: float
    ) -> tuple[float, Any, ProgramValue, Any] | None:
        """A step's length, its end, and the evaluation and gradient there."""
        program, length = self._program, self._longest(direction)
        for _ in range(4 if program.single_error else 12):
            there, excess = self._tried(trial := point - length * direction), inf
            if there is not None:
                excess = there.value - value + length * slope - self._noise(value)
                if excess <= (1 - 1e-4) * length * slope:
                    gradient = program.working(there.gradient())
                    if isfinite(float(gradient @ direction)):
                        return length, trial, there, gradient
                    excess = inf
            length *= min(0.5, max(0.1, length * slope / (2 * excess))) if excess > 0 else 0.1
        return None

    def _remember(self, step: Any, change: Any, curvature: float) -> None:
        slot, inverse = self._count % len(self._inverse), self._inverse
        if not self._count:
            inverse[...] = 0
        self._count += 1
        self._S[slot, :], self._Y[slot, :], self._curvatures[slot] = step, change, curvature
        used = min(self._count, len(inverse))
        inverse[slot] = inverse[:, slot] = 0
        inverse[:, slot] = inverse[:, :used] @ host(self._S[:used, :] @ change) / -curvature
        inverse[slot, slot] = 1 / curvature

    def _direction(self, gradient: Any, precondition: Callable[[Any], Any]) -> Any:
        program, xp, memory = self._program, self._program.xp, len(self._inverse)
        if not self._count:
            return program.working(precondition(gradient))
        used, newest = min(self._count, memory), (self._count - 1) % memory
        S, Y, inverse = self._S[:used, :], self._Y[:used, :], self._inverse[:used, :used]
        change = Y[newest, :]
        scale = float(self._curvatures[newest] / float(change @ precondition(change)))
        amounts = inverse @ host(S @ gradient)
        rest = gradient - xp.asarray(amounts, dtype=Y.dtype) @ Y
        direction = scale * program.working(precondition(rest))
        back = (self._curvatures[:used] * amounts - host(Y @ direction)) @ inverse
        return direction + xp.asarray(back, dtype=S.dtype) @ S
