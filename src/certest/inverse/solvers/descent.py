"""The native engine: preconditioned L-BFGS inside the method of multipliers.

Every program of the library is a smooth function of a few largest eigenvalues. A round takes a
few quasi-Newton steps on the smoothed program and then moves the multipliers. The multipliers
give a lower bound and the iterate an upper bound, so the run ends on a proved gap.

Weights that vanish at the optimum, such as the bias's share when there is no bias, would freeze
their multipliers too early. A fading logarithmic barrier keeps them positive.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from certest.inverse.solvers.arrays import host
from certest.inverse.solvers.control import Control, Progress

_MEMORY = (10, 30)  # pairs: with a few multipliers among the variables, and with many
_STEPS = (5, 60)  # in a round: at first, and at most
_LONGEST_LOG_STEP = 2.0
_PENALTIES = (0.6, 1.0, 1e4)  # least, first, greatest
_FIRST_BARRIER, _BARRIER_FADING = 0.03, 0.6
_BOUND_EVERY = 8  # rounds
_PATIENCE = 60  # rounds in which the gap must shrink by a tenth
MOST_ROUNDS = 2000


class Program(ABC):
    """A function of one flat vector. All methods but `evaluate` refer to the last evaluation."""

    stage: str
    xp: Any = np
    start: Any
    first_log: int  # the entries from here on are logarithms of positive multipliers
    negligible: float = 0.0  # an objective this small counts as zero

    @abstractmethod
    def evaluate(self, point: Any) -> tuple[float, Any]:
        """The smoothed objective and its gradient."""

    @abstractmethod
    def preconditioner(self) -> Callable[[Any], Any]:
        """An approximate inverse Hessian."""

    @abstractmethod
    def multiplier_move(self) -> float:
        """How much of the smoothed objective is owed to the multipliers' distance from centre."""

    @abstractmethod
    def recentre(self, penalty: float, barrier: float) -> None:
        """Move the multipliers, and set the barrier's weight relative to the objective."""

    @abstractmethod
    def upper(self) -> tuple[float, float]:
        """The true objective, and the guess of the optimum that the multipliers suggest."""

    @abstractmethod
    def lower_bounds(self, tol: float) -> Iterator[float]:
        """Lower bounds of the optimum by duality, computed as they are asked for."""


@dataclass(frozen=True)
class Solution:
    """The best point found, its objective, and a lower bound of the optimum."""

    point: Any
    upper: float
    lower: float


@np.errstate(all="ignore")  # a trial point may overflow, and is then simply rejected
def minimise(
    program: Program,
    control: Control,
    tol: float,
    cutoff: float = np.inf,
    rounds: int = MOST_ROUNDS,
) -> Solution:
    """Run until the relative gap is `tol`, or the optimum is proved no better than `cutoff`."""
    point = best = program.start
    program.evaluate(point)
    (upper, guess), lower = program.upper(), 0.0
    search, steps, penalty = _QuasiNewton(program), float(_STEPS[0]), _PENALTIES[1]
    mark, marked_at = np.inf, 0
    for index in range(rounds):
        goal = min(upper, cutoff) * (1 - tol) - program.negligible
        if lower < goal and (guess >= goal or (index + 1) % _BOUND_EVERY == 0):
            lower = _raised(lower, program.lower_bounds(tol), goal)
        gap = 1 - lower / upper if upper else 0.0
        if lower >= goal:
            break
        if control.should_stop(Progress(program.stage, upper, gap)):
            lower = _raised(lower, program.lower_bounds(tol), 0.0)
            break
        if gap < 0.9 * mark:
            mark, marked_at = gap, index
        elif index > marked_at + _PATIENCE:
            break
        elif (index - marked_at) % (_BOUND_EVERY + 1) == 0:
            steps = min(2 * steps, _STEPS[1])
        # The barrier also steadies the lower bound, so it does not run far ahead of the gap.
        lagging = min(gap, _FIRST_BARRIER) / 8 if lower else 0.0
        program.recentre(penalty, max(tol / 2, _FIRST_BARRIER * _BARRIER_FADING**index, lagging))
        point, unfinished = search.run(point, int(steps))
        value, guess = program.upper()
        if value < upper:
            best, upper = point, value
        # A firm penalty speeds the upper bound, but slows the descent and shakes the lower one.
        move, overshoot = program.multiplier_move(), value - guess
        if unfinished > move or overshoot < 0.2 * tol * upper:
            penalty = max(penalty / 1.2, _PENALTIES[0])
        elif unfinished < 0.1 * move and overshoot > 0.5 * tol * upper:
            penalty = min(penalty * 1.5, _PENALTIES[2])
    return Solution(best, upper, min(lower, upper))


def _raised(lower: float, bounds: Iterator[float], goal: float) -> float:
    """The best of `lower` and `bounds`, taken until one reaches `goal` or a system is singular."""
    with suppress(np.linalg.LinAlgError):
        for bound in bounds:
            if np.isfinite(bound) and (lower := max(lower, bound)) >= goal:
                break
    return lower


class _QuasiNewton:
    """L-BFGS whose memory outlives a round, since recentring hardly changes the Hessian."""

    def __init__(self, program: Program) -> None:
        self._program = program
        many = program.start.shape[0] - program.first_log > _MEMORY[0]
        self._pairs: deque[tuple[Any, Any, float]] = deque(maxlen=_MEMORY[many])

    def run(self, point: Any, steps: int) -> tuple[Any, float]:
        """Take a few steps. Return the new point and the decrease that the last one predicted."""
        program = self._program
        value, gradient = program.evaluate(point)
        precondition = program.preconditioner()
        slope = 0.0
        for _ in range(steps if point.shape[0] else 0):
            direction = self._direction(gradient, precondition)
            slope = float(gradient @ direction)
            if not slope > 1e-15 * abs(value):
                self._pairs.clear()
                break
            length = self._first_length(direction)
            for _ in range(12):
                step = -length * direction
                new_value, new_gradient = self._try(trial := point + step)
                excess = new_value - value + length * slope
                if excess <= (1 - 1e-4) * length * slope:
                    break
                length *= min(0.5, max(0.1, length * slope / (2 * excess)))
            else:
                self._pairs.clear()
                program.evaluate(point)
                return point, 0.0
            change = new_gradient - gradient
            if (curvature := float(step @ change)) > 1e-10 * length * slope:
                self._pairs.append((step, change, curvature))
            point, value, gradient = trial, new_value, new_gradient
        return point, slope

    def _try(self, point: Any) -> tuple[float, Any]:
        try:
            value, gradient = self._program.evaluate(point)
        except np.linalg.LinAlgError:
            return np.inf, None
        return value if np.isfinite(
            value + float(self._program.xp.sum(gradient))
        ) else np.inf, gradient

    def _first_length(self, direction: Any) -> float:
        """1, or less if a multiplier would change by too large a factor."""
        program = self._program
        if program.first_log == direction.shape[0]:
            return 1.0
        longest = float(np.abs(host(direction[program.first_log :])).max())
        return _LONGEST_LOG_STEP / max(longest, _LONGEST_LOG_STEP)

    def _direction(self, gradient: Any, precondition: Callable[[Any], Any]) -> Any:
        if not self._pairs:
            return precondition(gradient)
        amounts = []
        for step, change, curvature in reversed(self._pairs):
            amounts.append(float(step @ gradient) / curvature)
            gradient = gradient - amounts[-1] * change
        _, change, curvature = self._pairs[-1]
        direction = precondition(gradient) * (curvature / float(change @ precondition(change)))
        for step, change, curvature in self._pairs:
            direction += (amounts.pop() - float(change @ direction) / curvature) * step
        return direction
