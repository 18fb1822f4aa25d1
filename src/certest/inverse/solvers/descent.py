"""The native engine: preconditioned L-BFGS inside the method of multipliers.

Every program of the library is a smooth function of a few largest eigenvalues. A round takes a
few quasi-Newton steps on the smoothed program and then moves the multipliers. The multipliers
give a lower bound and the iterate an upper bound, so the run ends on a proved gap.

Weights that vanish at the optimum, such as the bias's share when there is no bias, would freeze
their multipliers too early. A fading logarithmic barrier keeps them positive.

A program may be P independent ones side by side. Bounds have shape (P,), and every gap must close.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.solvers.arrays import numpy_errors
from certest.inverse.solvers.control import Control, Progress
from certest.inverse.solvers.program import Program
from certest.inverse.solvers.quasi_newton import QuasiNewton

_FIRST_STEPS = 4  # in a round
_DOUBLE_EVERY = 9  # rounds in which the gap has not shrunk by a tenth
_PENALTIES = (0.5, 0.8, 1e4)  # least, first, greatest
_FIRST_BARRIER, _BARRIER_FADING = 0.008, 0.55
_BOUND_EVERY = 8  # rounds
_TRY_ALL_EVERY = 4  # checks; in between, only the ways that did best are tried
_PATIENCE = 60  # rounds in which the gap must shrink by a tenth
MOST_ROUNDS = 2000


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
        # Where rounding has taken over, the best point stands.
        with suppress(np.linalg.LinAlgError):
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
        self._checks, self._next_check, self._last_check = 0, 0, -1
        self._search, self._penalty = QuasiNewton(program, control), _PENALTIES[1]

    def run(self, rounds: int) -> None:
        program, control, tol = self._program, self._control, self._tol
        aim = tol - 2 * program.single_error  # since the upper bound is blurred
        steps, mark, marked_at = _FIRST_STEPS, np.inf, 0
        for index in range(rounds):
            goal = np.minimum(self._upper, self._cutoff) * (1 - aim) - program.negligible
            unsettled = self._lower < goal
            is_hopeful = index >= self._next_check and (self._guess >= goal)[unsettled].all()
            if is_hopeful or index >= self._last_check + _BOUND_EVERY:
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
        if not (self._upper < self._cutoff).any():  # a loser's gap closes quickly
            return 0
        of_best = float(np.max(1 - self._lower / np.maximum(goal, 1e-300), initial=0))
        far = min(of_best, *self._shortfalls.values(), 1) / self._tol
        return min(int(np.log2(1 + far)), _BOUND_EVERY - 1)

    def outcome(self) -> Outcome:
        return Outcome(self._best, np.minimum(self._lower, self._upper), self._here)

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
