"""How accurately and for how long to solve, and on which arrays."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeVar

import numpy as np

from certest.common.checks import choice, fraction, nonnegative

SOLVERS = ("native", "clarabel", "scs", "cvxopt", "mosek")
_GRACE = 0.5  # seconds past the limit in which a lower bound is still worth finding


class _Bounded(Protocol):
    @property
    def radius(self) -> float: ...


Designed = TypeVar("Designed", bound=_Bounded)


class OutOfTimeError(Exception):
    """A CVXPY solver reached the time limit with no point to offer."""


@dataclass(frozen=True)
class Progress:
    """Where a design stands: the solver's current objective, which is no radius, and its gap."""

    stage: str
    value: float
    gap: float


@dataclass
class Control:
    """The settings that all the solves of one design share."""

    tol: float = 1e-3
    solver: str = "native"
    time_limit: float | None = None  # seconds
    progress: Callable[[Progress], bool | None] | None = None  # returns True to stop
    namespace: Any = None  # of the array API, such as cupy; NumPy by default
    stopped: bool = field(default=False, init=False)
    _native_pass: bool = field(default=False, kw_only=True)
    _started: float = field(default_factory=time.monotonic, kw_only=True)

    def __post_init__(self) -> None:
        self.tol = fraction("tol", self.tol)
        self.solver = choice("solver", str(self.solver).lower(), SOLVERS)
        if not (self.progress is None or callable(self.progress)):
            raise TypeError("progress must be a function that takes a Progress.")
        if self.time_limit is not None:
            self.time_limit = nonnegative("time_limit", self.time_limit)

    @property
    def xp(self) -> Any:
        """The array namespace in which the engine keeps its large matrices."""
        if self.namespace is None:
            return np
        from array_api_compat import array_namespace

        return array_namespace(self.namespace.zeros(1))

    @property
    def seconds_left(self) -> float:
        """Infinite when there is no time limit."""
        limit = np.inf if self.time_limit is None else self.time_limit
        return limit - (time.monotonic() - self._started)

    @property
    def is_overdue(self) -> bool:
        """Whether the time limit is so long past that only what a result needs is still done."""
        self.stopped |= (overdue := self.seconds_left < -_GRACE)
        return overdue

    @property
    def calls_cvxpy(self) -> bool:
        """Whether a CVXPY solver is to follow the native engine now."""
        return self.solver != "native" and not (self._native_pass or self.stopped)

    def best_in_time(self, design: "Callable[[Control], Designed]") -> Designed:
        """design(self). Under a time limit, a CVXPY solver must beat a whole native design."""
        if self.solver == "native" or self.time_limit is None:
            return design(self)
        first = replace(self, _native_pass=True)
        best, self.stopped = design(first), first.stopped or self.seconds_left <= 0
        if not self.stopped:
            with suppress(OutOfTimeError):
                best = min(design(self), best, key=lambda each: each.radius)
        return best

    def should_stop(self, progress: Progress) -> bool:
        """Report progress. Once the user or the clock says stop, every later solve stops too."""
        asked = self.progress is not None and self.progress(progress) is True
        self.stopped = self.stopped or asked or self.seconds_left <= 0
        return self.stopped
