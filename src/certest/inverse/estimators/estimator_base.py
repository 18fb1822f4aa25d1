"""What every estimator offers: recovery, a radius with its assumptions, and a file."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from certest.common import archive
from certest.common.checks import Array
from certest.common.summary import Section, Summary, assuming
from certest.common.wording import abridged, confidence, rounded_up
from certest.inverse.certificates.disturbance import fixes_the_sum
from certest.inverse.estimators.model_readings import (
    as_pictures,
    clipped_pictures,
    contradicting_step,
    flattened,
    model_readings,
)
from certest.inverse.estimators.recovery import RadiusRecovery, Recovery
from certest.inverse.models.polyhedra import Polyhedron
from certest.inverse.models.problem import InverseProblem
from certest.ranges.propagation import implied_range

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WEAK = 0.25  # of the radius of ignoring the data
_VACUOUS_SHARE = 0.999  # a smaller gain than this is within the solvers' default tolerance
_EXACT_SHARE = 1e-5  # of the trivial radius: below this, rounding decides the gap
_CHUNK = 2000  # observations between two reports of progress
_FROM_CORE = (
    "contrast",
    "offset",
    "argument",
    "split",
    "rms_bound",
    "relaxation",
    "a_priori_radius",
)

wants_weakness_warnings = ContextVar("wants_weakness_warnings", default=True)


class VacuousRadiusWarning(UserWarning):
    """The bounds are no better than those of ignoring the data.

    A calibration gives it when its samples are too few for its level.
    """


class ModelContradictionWarning(UserWarning):
    """The data contradict the declared model, so its bounds do not cover them.

    No signal in the set explains the readings, or their repeats disagree, or they are clipped, or
    rounded to a step that was not declared, or they lie outside a calibrated range.
    """


class OutdatedEstimatorWarning(UserWarning):
    """A saved estimator's bounds rest on a rule that is known to fail.

    It still estimates, but its intervals are the ranges of the signal set. Design it again.
    """


class GapWarning(UserWarning):
    """A design stopped before its gap reached `tol`, so its valid radius may be loose."""


@dataclass(frozen=True, eq=False, repr=False)
class Estimator(ABC):
    """The base of all estimators of inverse problems, which the design functions return.

    Parameters
    ----------
    problem : InverseProblem
        The model for which the bounds are proved.
    epsilon : float
        The probability with which the bounds of one observation may fail.
    notes : dict
        Saved with the estimator. The names of the readings are under "observations", and those of
        the quantities under "targets".

    Attributes
    ----------
    observation_shape : tuple of int
        The shape of the data behind one estimate.

    Examples
    --------
    >>> import numpy as np, certest as ce
    >>> A = np.array([[1.0, 0.2], [0.3, 1.0], [0.5, 0.5]])
    >>> problem = ce.InverseProblem(A, noise=ce.Gaussian(0.01), signals=ce.Ellitope.ball(2))
    >>> found = ce.design_linear(problem).recover_checked([A @ [0.3, 0.7], [9, -9, 9]])
    >>> found.estimate[0].round(2), found.contradicts
    (array([0.3, 0.7]), array([False,  True]))
    """

    problem: InverseProblem
    epsilon: float
    notes: dict[str, Any] = field(default_factory=dict, kw_only=True)  # such as names; saved too

    contradiction: ClassVar[str] = (
        "no signal in the set explains the readings, so no bound covers them. Check their units, "
        "the signal set and the noise level, and whether they are clipped."
    )

    @property
    @abstractmethod
    def method(self) -> str:
        """The kind of estimate, in words."""

    @property
    @abstractmethod
    def claim(self) -> str:
        """The kind of proof behind the intervals of `recover_checked`, and what they cover."""

    @abstractmethod
    def recover_checked(self, omega: ArrayLike) -> Recovery:
        """Estimate B x with intervals, and mark the observations that contradict the model.

        Parameters
        ----------
        omega : array_like or data frame
            As in `recover`.

        Returns
        -------
        Recovery
            The estimates and their intervals. No warning is given.
        """

    @abstractmethod
    def summary(self) -> Summary:
        """Describe what the estimator promises, why, and what it assumes.

        Returns
        -------
        Summary
            A string, which a notebook shows with formatted tables.
        """

    @abstractmethod
    def plot(self) -> "Figure":
        """Draw what the estimator achieves, before any observation.

        That is the radius by its sources, a filter's taps, the intervals at a typical signal, or
        the errors on the calibration samples. For an observation's result, see `Recovery.plot`.

        Returns
        -------
        matplotlib.figure.Figure
            The figure, which `savefig` writes to a file.
        """

    @property
    def observation_shape(self) -> tuple[int, ...]:
        """The shape of the data behind one estimate."""
        return (len(self.problem.A) // (1 + self.problem.is_complex),)

    @cached_property
    def _evident_ranges(self) -> tuple[Array, Array]:
        return evident_ranges(self.problem)

    def _readings(self, omega: ArrayLike) -> tuple[Array, tuple[int, ...]]:
        names = self.notes.get("observations")
        return model_readings(self.problem, omega, self.observation_shape, names)

    def _estimated(self, omega: ArrayLike) -> Recovery:
        """What `recover` needs, with no warning. A kind whose bounds are costly omits them."""
        return self.recover_checked(omega)

    def recover(self, omega: ArrayLike) -> Array:
        """Estimate B x from one observation, or from a batch.

        Parameters
        ----------
        omega : array_like or data frame
            Data of `observation_shape`, after any axes of a batch. A frame's columns are matched to
            the names of the readings, if the estimator has any.

        Returns
        -------
        ndarray (..., nu)
            The estimates.

        Warns
        -----
        ModelContradictionWarning
            If observations contradict the model. It names their rows.
        """
        recovery = self._estimated(omega)
        if len(rows := np.flatnonzero(recovery.unexplained)):
            warnings.warn(
                f"{len(rows)} of {recovery.contradicts.size} observations contradict the model "
                f"(rows {abridged(rows.tolist(), 10)}): {self.contradiction} "
                f"{recovery.batch_test}".rstrip(),
                ModelContradictionWarning,
                stacklevel=2,
            )
        return recovery.estimate

    def save(self, path: str | Path) -> None:
        """Write the estimator, with its problem and its certificate, for `load`.

        Parameters
        ----------
        path : str or path
            The .npz file to write. It holds plain arrays, and no pickle.
        """
        archive.write(path, self)

    def assumptions(self) -> list[str]:
        """List what the bounds take for granted.

        Returns
        -------
        list of str
            A clause for each assumption.
        """
        problem, stated = self.problem, self.problem.uncertainty
        lines = ["the signal lies in the declared signal set", problem.noise.describe()]
        if problem.families:
            link = "independent of" if problem.noise.independent else "possibly dependent on"
            lines.append(
                f"the errors in the matrix A have the declared scales, are {problem.tails.name}, "
                f"and are {link} the noise"
            )
        if stated.limits is not None:
            lines.append("the matrix is within the declared tolerances, in any pattern")
        if measured := stated.measured:
            largest = measured.steps.max()
            step = f"steps of up to {largest:.3g}" if largest else "full precision"
            lines.append(
                "the replicates and each observation's matrix are independent draws from one "
                f"normal law, and the replicates were recorded in {step}"
            )
        if len(lines) == 2:
            lines.append("the matrix is exact")
        if problem.normalised and not fixes_the_sum(problem):
            lines.append("the exact readings add up to 1")
        return lines


@dataclass(frozen=True, eq=False, repr=False)
class RadiusEstimator(Estimator):
    """An estimator with a bound on its error that is fixed before any data are seen.

    For every signal in the set, the norm of the error exceeds `radius` with probability at most
    `epsilon`. Its `recover_checked` also takes `progress`, a function that is called now and then
    with the number of observations that are done.

    Parameters
    ----------
    problem, epsilon : object
        As in `Estimator`.
    radius : float
        The bound, in the problem's norm.
    gap : float
        How far the design's objective can be from its optimum, as a share; NaN if unknown.
    trivial_radius : float
        The radius of answering with the centre of the set, without any data.
    notes : dict
        As in `Estimator`.

    Attributes
    ----------
    radii : ndarray (nu,)
        A bound on each quantity's error. They all hold whenever the radius does.
    vacuous : bool
        Whether ignoring the data does as well.
    """

    radius: float
    gap: float
    trivial_radius: float

    @property
    @abstractmethod
    def reasoning(self) -> list[str]:
        """Sentences on where the radius comes from."""

    @abstractmethod
    def _proved_radius(self) -> float:
        """What the contrast and multipliers prove for the problem as it is stored."""

    @property
    def claim(self) -> str:
        return (
            f"Certified. For each observation, with probability at least {confidence(self.epsilon)}"
            ", all its intervals hold the true values together."
        )

    def certified_radius(self) -> float:
        """The radius, recomputed without any solver. An outdated estimator's is infinite."""
        return np.inf if self.notes.get("outdated") else self._proved_radius()

    @abstractmethod
    def _recover(self, observations: Array) -> Recovery:
        """Recover a batch, which is the first axis."""

    @property
    def radii(self) -> Array:
        """(nu,): bounds of each quantity's error, which hold whenever the radius does."""
        if self.notes.get("outdated"):
            return np.full(len(self.problem.B), np.inf)
        return self._proved_radii

    @property
    def _proved_radii(self) -> Array:
        return self.radius * self.problem.norm.half_widths

    @property
    def prior_ranges(self) -> tuple[Array, Array]:
        """(nu,), (nu,): ends that hold each quantity over the signal set, without any data."""
        problem, signals = self.problem, self.problem.ellitope
        reach = np.linalg.norm(problem.B @ signals.axes, axis=1) * (1 + 1e-9)
        centre, (least, greatest) = problem.B @ signals.centre, self._evident_ranges
        return np.maximum(least, centre - reach), np.minimum(greatest, centre + reach)

    def intervals(self, estimate: Array) -> tuple[Array, Array]:
        """Put intervals of half-width `radii` around estimates, within what the set allows.

        Parameters
        ----------
        estimate : array_like (..., nu)
            Results of `recover`.

        Returns
        -------
        lower : ndarray (..., nu)
            The lower ends.
        upper : ndarray (..., nu)
            The upper ends. All the intervals hold together.
        """
        least, greatest = self.prior_ranges
        if np.shape(estimate)[-1:] != least.shape:
            raise ValueError(
                f"estimate must end in an axis of {len(least)} quantities, but its shape is "
                f"{np.shape(estimate)}."
            )
        ends = (
            np.nextafter(estimate - self.radii, -np.inf),
            np.nextafter(estimate + self.radii, np.inf),
        )
        return np.clip(ends[0], least, greatest), np.clip(ends[1], least, greatest)

    @property
    def vacuous(self) -> bool:
        """Whether ignoring the data does as well."""
        return self.trivial_radius > 0 and self.radius >= _VACUOUS_SHARE * self.trivial_radius

    def recover_checked(
        self, omega: ArrayLike, progress: Callable[[int], object] | None = None
    ) -> Recovery:
        """As `recover`, with no warning. `progress` hears how many observations are done."""
        require_progress(progress)
        batch, shape = self._readings(flat := flattened(self.problem, omega))
        found = self._in_chunks(batch, progress) if progress else self._recover(batch)
        estimate = found.estimate if flat is omega else as_pictures(self.problem, found.estimate)
        contradicts = found.contradicts | self._is_out_of_reach(found.estimate)
        contradicts |= clipped_pictures(self.problem, batch)
        readings = batch.mean(axis=1) if batch.ndim == 3 else batch
        result = RadiusRecovery(estimate, contradicts, readings=readings, estimator=self)
        return (
            result.judged(contradicting_step(self.problem, batch)).shaped(shape).labelled_as(omega)
        )

    def _in_chunks(self, batch: Array, progress: Callable[[int], object]) -> Recovery:
        parts = []
        for first in range(0, len(batch), _CHUNK):
            parts.append(self._recover(batch[first : first + _CHUNK]))
            progress(min(first + _CHUNK, len(batch)))
        estimates = np.concatenate([part.estimate for part in parts])
        return Recovery(estimates, np.concatenate([part.contradicts for part in parts]))

    def _is_out_of_reach(self, estimates: Array) -> NDArray[np.bool_]:
        """Whether estimates (batch, nu) are farther than the radius from every possible B x."""
        problem = self.problem
        moves = np.clip(estimates - problem.B @ problem.ellitope.centre, -1e150, 1e150)
        images = np.abs(np.tensordot(moves, problem.norm.roots, (1, 2)))
        slack = self.radius + 1e-9 * self.trivial_radius
        too_long = np.linalg.norm(images, axis=2).max(axis=1) > self.trivial_radius + slack
        beyond = too_long | (images > problem.target_extents + slack).any(axis=(1, 2))
        inside = np.clip(estimates, *self._evident_ranges)
        beyond |= (np.abs(estimates - inside) > slack * problem.norm.half_widths).any(axis=1)
        return np.asarray(beyond)

    def summary(self) -> Summary:
        heading = (
            f"{self.method[0].upper()}{self.method[1:]} of {len(self.problem.B)} quantities from "
            f"{self.observation_shape[-1]} readings."
        )
        if outdated := self.notes.get("outdated"):
            return Summary([Section(f"{heading}\n{outdated}")])
        lines = [
            heading,
            f"With probability at least {confidence(self.epsilon)}, the error is at most "
            f"{rounded_up(self.radius)} ({self.problem.norm.describe()}).",
            self._against_ignoring_the_data(),
            *self.reasoning,
        ]
        if np.isfinite(self.gap):
            lines.append(f"The design is proved within {max(self.gap, 1e-4):.2%} of its optimum.")
        return Summary([Section("\n".join(lines)), assuming(self.assumptions())])

    def plot(self) -> "Figure":
        from certest.inverse.plots.estimates import design

        return design(self, {self.method: self.radius})

    def _against_ignoring_the_data(self) -> str:
        trivial = rounded_up(self.trivial_radius)
        if not self.vacuous:
            return f"Ignoring the data would give {trivial}."
        if self.gap > 0.5:
            return (
                f"That is no better than ignoring the data, which gives {trivial}: the design "
                "stopped too early. Allow more time."
            )
        return (
            f"That is no better than ignoring the data, which gives {trivial}. Less noise or "
            "matrix uncertainty, repeated observations, or fewer quantities to estimate would help."
        )

    def __repr__(self) -> str:
        if self.notes.get("outdated"):
            return f"{type(self).__name__}(outdated, with no certified radius)"
        return (
            f"{type(self).__name__}(radius={rounded_up(self.radius)}, epsilon={self.epsilon:g}, "
            f"gap={self.gap:.1g}{', vacuous' if self.vacuous else ''})"
        )

    def attainable(self, tol: float) -> float:
        """The gap that a design of this kind aims for when it is asked for `tol`."""
        return tol

    def warn_if_weak(self, tol: float) -> None:
        """Tell the caller of a design function about a vacuous radius or an open gap."""
        if not wants_weakness_warnings.get():
            return
        is_inexact = self.radius > _EXACT_SHARE * self.trivial_radius
        if self.vacuous:
            warnings.warn(
                f"The radius is {rounded_up(self.radius)}. {self._against_ignoring_the_data()}",
                VacuousRadiusWarning,
                stacklevel=3,
            )
        elif is_inexact and self.gap > 2 * self.attainable(tol):
            warnings.warn(
                f"The design stopped at a gap of {self.gap:.2g}, above tol={tol:g}. "
                "Its radius is valid, and may exceed the least possible by that share.",
                GapWarning,
                stacklevel=3,
            )


@dataclass(frozen=True, eq=False, repr=False)
class Wrapper(RadiusEstimator):
    """An estimator whose work is done by `core`, on a problem that is derived from its own."""

    core: Any

    def __getattr__(self, name: str) -> Any:
        """The core's `contrast`, `argument`, `split` and so on."""
        if name not in _FROM_CORE:
            raise AttributeError(f"A {type(self).__name__} has no attribute {name!r}.")
        return getattr(self.core, name)

    @property
    def method(self) -> str:
        return str(self.core.method)

    def attainable(self, tol: float) -> float:
        return float(self.core.attainable(tol))


def require_progress(progress: object) -> None:
    """Raise unless the argument `progress` of a recovery is a function or None."""
    if not (progress is None or callable(progress)):
        raise TypeError("progress must be a function that takes the number of observations done.")


def evident_ranges(problem: InverseProblem) -> tuple[Array, Array]:
    """(nu,), (nu,): bounds of the quantities that need no solver."""
    B, signals = problem.B, problem.signals
    if isinstance(signals, Polyhedron) and signals.is_simplex:
        return B.min(axis=1), B.max(axis=1)
    return implied_range(B, *signals.bounds)


def innermost(estimator: RadiusEstimator) -> RadiusEstimator:
    """The estimator inside all wrappers."""
    return innermost(estimator.core) if isinstance(estimator, Wrapper) else estimator


@contextmanager
def without_weakness_warnings() -> Iterator[None]:
    """Turn off `warn_if_weak` in this thread, for a caller that tells of a weak design itself."""
    token = wants_weakness_warnings.set(False)
    try:
        yield
    finally:
        wants_weakness_warnings.reset(token)


def relative_gap(upper: float, lower: float, trivial: float) -> float:
    """(upper - lower) / upper. An upper bound at the level of rounding counts as optimal."""
    return float(max(0, upper - lower - 1e-10 * trivial) / upper) if upper else 0.0


def dominance(split: dict[str, float]) -> str:
    """A sentence on which of a radius's parts is the largest."""
    parts, whole = sorted(split.items(), key=lambda part: -part[1]), sum(split.values()) or 1
    names = [name.replace("uncertainty", "matrix uncertainty") for name, _ in parts]
    shares = [f"{name} {part / whole:.0%}" for name, (_, part) in zip(names, parts, strict=True)]
    return f"It is dominated by {names[0]} ({', '.join(shares)})."
