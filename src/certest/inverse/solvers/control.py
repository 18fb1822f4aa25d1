"""How accurately and for how long to solve, on which arrays, and what each CVXPY solver needs."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from inspect import signature
from timeit import repeat
from typing import Any, Protocol, TypeVar

import numpy as np

from certest.common.checks import choice, fraction, nonnegative

SOLVERS = ("native", "clarabel", "scs", "cvxopt", "mosek")
LARGEST_BACKEND_BYTES = 8 * 2**30
_INSTALL = {"mosek": 'pip install ".[mosek]" in a clone of certest', "cvxopt": "pip install cvxopt"}
_SET_UP_PRODUCTS, _TIMED_SIDE = 20, 256
_GRACE = 0.5  # seconds: for starts and bounds, the least limit, and what follows a request to stop


class _Bounded(Protocol):
    @property
    def radius(self) -> float: ...


Designed = TypeVar("Designed", bound=_Bounded)


class OutOfTimeError(Exception):
    """A CVXPY solver reached the time limit with no point to offer."""


@dataclass(frozen=True)
class Progress:
    """The state of a design, as its `progress` function receives it after each round.

    Parameters
    ----------
    stage : str
        The program that is being solved.
    value : float
        The solver's current objective, which is no certified radius.
    gap : float
        Its relative distance from the best lower bound, or NaN if there is none.
    """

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
    _asked_at: float = field(default=np.inf, init=False)
    _reserve: float = field(default=0.0, init=False)
    _native_pass: bool = field(default=False, kw_only=True)
    _started: float = field(default_factory=time.monotonic, kw_only=True)

    def __post_init__(self) -> None:
        self.tol = fraction("tol", self.tol)
        self.solver = choice("solver", str(self.solver).lower(), SOLVERS)
        if not (self.progress is None or _takes_one_argument(self.progress)):
            raise TypeError("progress must be a function that takes one argument, a Progress.")
        if not (self.namespace is None or hasattr(self.namespace, "zeros")):
            raise TypeError(
                f"namespace must be an array module, such as cupy, not {self.namespace!r:.60}."
            )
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
        """For steps; infinite without a limit. It leaves room for a last bound and the result."""
        limit = np.inf if self.time_limit is None else self.time_limit
        return limit - 2 * self._reserve - (time.monotonic() - self._started)

    @property
    def is_overdue(self) -> bool:
        """Whether it is so late that only what a result needs is still done."""
        slack = self._reserve + max(0.0, _GRACE - (self.time_limit or 0.0))
        overdue = self.seconds_left < -slack or time.monotonic() > self._asked_at + _GRACE
        self.stopped |= overdue
        return overdue

    @property
    def is_late(self) -> bool:
        """Whether there is no time for a step, even if the limit were as long as the grace."""
        late = self.seconds_left <= min(0.0, (self.time_limit or 0.0) - _GRACE)
        self.stopped |= late
        return late or self.is_overdue

    def reserve_set_up(self, shape: tuple[int, ...]) -> None:
        """Keep back what a start on a dense matrix takes, going by a small product's time."""
        products = _SET_UP_PRODUCTS * shape[0] * max(shape) ** 2 / _TIMED_SIDE**3
        if self.time_limit is not None and max(shape) > 2 * _TIMED_SIDE:
            square = np.ones((_TIMED_SIDE, _TIMED_SIDE))
            seconds = min(repeat(lambda: square @ square.copy(), number=1, repeat=5))
            self._reserve = max(self._reserve, products * seconds)

    @contextmanager
    def reserving(self, multiple: float) -> Iterator[None]:
        """Keep back this multiple of the time that the block takes, for finishing the result."""
        began = time.monotonic()
        yield
        self._reserve = max(self._reserve, multiple * (time.monotonic() - began))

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
        answer: object = self.progress(progress) if self.progress else None
        asked = answer is True or answer is np.True_
        if asked and not self.stopped:
            self._asked_at = time.monotonic()
        self.stopped = self.stopped or asked or self.seconds_left <= 0
        return self.stopped


def _takes_one_argument(function: Any) -> bool:
    try:
        signature(function).bind(None)
    except TypeError:
        return False
    except ValueError:  # some built-in functions publish no signature
        return True
    return True


def require_backend(solver: str, side: int, count: int) -> None:
    """Raise unless `solver` can run here on `count` matrix inequalities of this side."""
    if solver == "native":
        return
    if find_spec(solver) is None:
        install = _INSTALL.get(solver, f"pip install {solver}")
        raise RuntimeError(
            f'solver="{solver}" is not installed: {install}, or use solver="native".'
        )
    entries = side * (side + 1) / 2
    # An interior-point solver factorises a dense block on the entries; SCS only lists them.
    needed = count * (40 * side * entries if solver != "clarabel" else 24 * entries**2)
    if needed > LARGEST_BACKEND_BYTES:
        raise ValueError(
            f'solver="{solver}" would need about {needed / 2**30:.3g} GiB for matrix '
            f"inequalities of side {side:,}, past the limit of {LARGEST_BACKEND_BYTES >> 30} GiB. "
            'Use solver="native".'
        )
    if solver == "mosek":
        _require_licence()


def _require_licence() -> None:
    import mosek

    try:
        with mosek.Env() as environment:
            environment.checkoutlicense(mosek.feature.pton)
    except mosek.Error as error:
        raise RuntimeError(
            'solver="mosek" is installed but has no valid licence. Put mosek.lic in ~/mosek, or '
            f'name it in MOSEKLM_LICENSE_FILE, or use solver="native". MOSEK says: {error}'
        ) from None


def solver_options(control: Control) -> dict[str, Any]:
    """Accuracy and time limit, in the solver's own words. CVXOPT has no time limit."""
    accuracy = control.tol / 100  # their residuals are absolute, and the optimum is below 1
    accuracies: dict[str, dict[str, Any]] = {
        "scs": {"eps_abs": accuracy, "eps_rel": accuracy},
        "cvxopt": {"kktsolver": "chol", "reltol": accuracy},
    }
    options = accuracies.get(control.solver, {})
    if control.time_limit is None:
        return options
    seconds = max(control.seconds_left, 1e-3)
    limits: dict[str, Any] = {
        "scs": {"time_limit_secs": seconds},
        "clarabel": {"time_limit": seconds},
        "mosek": {"mosek_params": {"MSK_DPAR_OPTIMIZER_MAX_TIME": seconds}, "accept_unknown": True},
    }
    return options | dict(limits.get(control.solver, {}))
