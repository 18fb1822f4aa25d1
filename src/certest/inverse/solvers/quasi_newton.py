"""The steps of one round: preconditioned L-BFGS, and a last short step that only smooths."""

from collections.abc import Callable
from math import inf, isfinite
from typing import Any

import numpy as np

from certest.inverse.solvers.arrays import host
from certest.inverse.solvers.control import Control
from certest.inverse.solvers.program import Evaluation, Program

_MEMORY = (6, 20, 30)  # pairs: with a few multipliers, with many, and at most in long rounds
_FEW_MULTIPLIERS = 10
_RENEW_EVERY = 8  # steps that a preconditioner serves, unless one round has more
_LONGEST_LOG_STEP = 2.0
_SMOOTHING_STEP = 0.25  # of the preconditioned gradient


class QuasiNewton:
    """L-BFGS whose memory outlives a round, since recentring hardly changes the Hessian.

    The pairs are rows of S and Y in a ring. With R the triangle of S Y' in order of age, the two
    loops of the usual recursion are products with R^-1.
    """

    def __init__(self, program: Program, control: Control) -> None:
        self._program, self._control = program, control
        self._memory = _MEMORY[program.start.shape[0] - program.first_log > _FEW_MULTIPLIERS]
        self._S: Any = None
        self._count = self._unrenewed = 0

    def run(self, point: Any, last: Evaluation, steps: int) -> tuple[Any, Evaluation, float]:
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
            # The long steps leave errors in the stiff directions, where both bounds feel them most.
            direction = precondition(gradient)
            trial = point - min(_SMOOTHING_STEP, self._longest(direction)) * direction
            there = self._tried(trial)
            if there is not None and there.value <= here.value + self._noise(here.value):
                point, here = trial, there
        return point, here, slope

    def _prepare(self, here: Evaluation, gradient: Any, steps: int) -> Callable[[Any], Any]:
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

    def _tried(self, point: Any) -> Evaluation | None:
        try:
            there = self._program.evaluate(point)
        except np.linalg.LinAlgError:
            return None
        return there if isfinite(there.value) else None

    def _line_search(
        self, point: Any, value: float, direction: Any, slope: float
    ) -> tuple[float, Any, Evaluation, Any] | None:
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
