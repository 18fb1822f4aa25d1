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
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.models.signals import Indices
from certest.inverse.solvers.arrays import host, numpy_errors
from certest.inverse.solvers.control import Control, Progress

_MEMORY = (20, 30)  # pairs: with a few multipliers among the variables, and with many
_FEW_MULTIPLIERS = 10
_STEPS = (5, 60)  # in a round: at first, and at most
_LONGEST_LOG_STEP = 2.0
_PENALTIES = (0.6, 1.0, 1e4)  # least, first, greatest
_FIRST_BARRIER, _BARRIER_FADING = 0.03, 0.6
_BOUND_EVERY = 8  # rounds
_TRY_ALL_EVERY = 4  # checks; in between, only the ways that did best are tried
_FAR = 3  # tolerances
_PATIENCE = 60  # rounds in which the gap must shrink by a tenth
MOST_ROUNDS = 2000


class Evaluation(ABC):
    """A program at one point, under the multipliers of that moment."""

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


class Program(ABC):
    """A function of one flat vector."""

    stage: str
    xp: Any = np
    start: Any
    first_log: int  # the entries from here on are logarithms of positive multipliers
    negligible: Array | float = 0.0  # an objective this small counts as zero
    owners: Indices | None = None  # for each entry, which of the P programs it belongs to
    single_error = 0.0  # if positive, evaluations are in single precision, and this inexact

    def working(self, array: Any) -> Any:
        """An array in the precision of the moment."""
        return self.xp.astype(array, self.xp.float32) if self.single_error else array

    @abstractmethod
    def evaluate(self, point: Any) -> Evaluation:
        """The program at `point`."""

    @abstractmethod
    def recentre(self, last: Any, penalty: float, barrier: float) -> None:
        """Move the multipliers to those of an evaluation, and set the barrier's relative weight."""


@dataclass(frozen=True)
class Outcome:
    """The best point found, and lower bounds (P,) of the optima."""

    point: Any
    lower: Array
    last: Any = None  # the latest evaluation


def minimise(
    program: Program,
    control: Control,
    tol: float,
    cutoff: Array | float = np.inf,
    rounds: int = MOST_ROUNDS,
) -> Outcome:
    """Run until each relative gap is `tol`, or its optimum is proved no better than `cutoff`."""
    if control.is_overdue:
        return Outcome(program.start, np.zeros(1))
    with numpy_errors(program.xp):
        descent = _Descent(program, control, tol, cutoff)
        with suppress(
            np.linalg.LinAlgError
        ):  # where rounding has taken over, the best point stands
            descent.run(rounds)
    return descent.outcome()


class _Descent:
    def __init__(self, program: Program, control: Control, tol: float, cutoff: Any) -> None:
        self._program, self._control, self._tol, self._cutoff = program, control, tol, cutoff
        self._point = self._best = program.start
        self._here = program.evaluate(program.start)
        self._upper, self._guess = self._here.upper()
        self._lower = np.zeros(len(self._upper))
        self._shortfalls: dict[int, float] = {}  # of each way's latest bound
        self._checks = self._next_check = 0
        self._search, self._penalty = _QuasiNewton(program, control), _PENALTIES[1]

    def run(self, rounds: int) -> None:
        program, control, tol = self._program, self._control, self._tol
        aim = tol - 2 * program.single_error  # since the upper bound is blurred
        steps, mark, marked_at = _STEPS[0], np.inf, 0
        for index in range(rounds):
            goal = np.minimum(self._upper, self._cutoff) * (1 - aim) - program.negligible
            unsettled = self._lower < goal
            is_hopeful = index >= self._next_check and (self._guess >= goal)[unsettled].all()
            if is_hopeful or (index + 1) % _BOUND_EVERY == 0:
                self._raise_lower(goal)
                # Bounds cost several steps, so they wait while they are far from the goal.
                far = min(self._shortfalls.values(), default=0.0) / tol
                far *= bool((self._upper < self._cutoff).any())  # a loser's gap closes quickly
                self._next_check = index + 1 + int(far > _FAR) + int(far > 4 * _FAR)
            if not (unsettled := self._lower < goal).any():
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
            elif (index - marked_at) % (_BOUND_EVERY + 1) == 0:
                steps = min(2 * steps, _STEPS[1])
                program.single_error *= index - marked_at < 2 * _BOUND_EVERY
            # The barrier also steadies the lower bound, so it does not run far ahead of the gap.
            lagging = min(gap, _FIRST_BARRIER) / 8 if self._lower.any() else 0.0
            self._round(steps, max(tol / 2, _FIRST_BARRIER * _BARRIER_FADING**index, lagging))

    def outcome(self) -> Outcome:
        return Outcome(self._best, np.minimum(self._lower, self._upper), self._here)

    def _round(self, steps: int, barrier: float) -> None:
        program, tol = self._program, self._tol
        program.recentre(self._here, self._penalty, barrier)
        self._point, self._here, unfinished = self._search.run(self._point, steps)
        value, self._guess = self._here.upper()
        if (better := value < self._upper).all():
            self._best = self._point
        elif program.owners is not None:
            taken = program.xp.asarray(better[program.owners])
            self._best = program.xp.where(taken, self._point, self._best)
        self._upper = np.where(better, value, self._upper)
        # A firm penalty speeds the upper bound, but slows the descent and shakes the lower one.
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

    def __init__(self, program: Program, control: Control) -> None:
        self._program, self._control, xp = program, control, program.xp
        size = program.start.shape[0]
        memory = _MEMORY[size - program.first_log > _FEW_MULTIPLIERS]
        self._S, self._Y = (xp.zeros((memory, size), dtype=xp.float64) for _ in range(2))
        self._inverse, self._curvatures = np.zeros((memory, memory)), np.zeros(memory)
        self._count = 0

    def run(self, point: Any, steps: int) -> tuple[Any, Evaluation, float]:
        """Take a few steps. Return the new point, and the decrease that the last one predicted."""
        program, slope = self._program, 0.0
        here = program.evaluate(point)
        gradient, precondition = here.gradient(), here.preconditioner()
        for _ in range(steps if point.shape[0] else 0):
            direction = self._direction(gradient, precondition)
            slope = float(gradient @ direction)
            if not slope > 1e-15 * abs(here.value):
                self._count = 0
                break
            if (found := self._line_search(point, here.value, direction, slope)) is None:
                self._count, program.single_error = 0, 0.0
                return point, here, 0.0
            length, point, here, new_gradient = found
            step, change, gradient = -length * direction, new_gradient - gradient, new_gradient
            if (curvature := float(step @ change)) > 1e-10 * length * slope:
                self._remember(step, change, curvature)
            if self._control.seconds_left <= 0:
                break
        return point, here, slope

    def _line_search(
        self, point: Any, value: float, direction: Any, slope: float
    ) -> tuple[float, Any, Evaluation, Any] | None:
        """A step's length, its end, and the evaluation and gradient there."""
        program, length = self._program, 1.0
        if program.first_log < direction.shape[0]:  # no multiplier may change by a large factor
            longest = float(np.abs(host(direction[program.first_log :])).max())
            length = _LONGEST_LOG_STEP / max(longest, _LONGEST_LOG_STEP)
        for _ in range(4 if program.single_error else 12):
            trial, excess = point - length * direction, np.inf
            with suppress(np.linalg.LinAlgError):
                there = program.evaluate(trial)
                excess = (
                    there.value - value + length * slope - 2 * program.single_error * abs(value)
                )
                if -np.inf < excess <= (1 - 1e-4) * length * slope:
                    if np.isfinite(float(program.xp.sum(gradient := there.gradient()))):
                        return length, trial, there, gradient
                    excess = np.inf
            length *= min(0.5, max(0.1, length * slope / (2 * excess))) if excess > 0 else 0.1
        return None

    def _remember(self, step: Any, change: Any, curvature: float) -> None:
        slot, inverse = self._count % len(self._inverse), self._inverse
        if not self._count:
            inverse[...] = 0
        self._count += 1
        self._S[slot, :], self._Y[slot, :], self._curvatures[slot] = step, change, curvature
        used = min(self._count, len(inverse))
        inverse[slot], inverse[:, slot] = 0, 0
        inverse[:, slot] = inverse[:, :used] @ host(self._S[:used, :] @ change) / -curvature
        inverse[slot, slot] = 1 / curvature

    def _direction(self, gradient: Any, precondition: Callable[[Any], Any]) -> Any:
        if not self._count:
            return precondition(gradient)
        xp, memory = self._program.xp, len(self._inverse)
        used, newest = min(self._count, memory), (self._count - 1) % memory
        S, Y, inverse = self._S[:used, :], self._Y[:used, :], self._inverse[:used, :used]
        amounts, change = inverse @ host(S @ gradient), Y[newest, :]
        scale = float(self._curvatures[newest]) / float(change @ precondition(change))
        direction = scale * precondition(gradient - xp.asarray(amounts) @ Y)
        back = (self._curvatures[:used] * amounts - host(Y @ direction)) @ inverse
        return direction + xp.asarray(back) @ S
