"""What every estimator offers: recovery, a radius with its assumptions, and a file."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from certest.common import archive
from certest.common.checks import Array, real_array
from certest.common.wording import rounded_up
from certest.inverse.models.problem import InverseProblem

_VACUOUS_SHARE = 0.999  # a smaller gain than this is within the solvers' default tolerance
_EXACT_SHARE = 1e-5  # of the trivial radius: below this, rounding decides the gap


class VacuousRadiusWarning(UserWarning):
    """The radius is no better than that of ignoring the data."""


class ModelContradictionWarning(UserWarning):
    """No signal in the set explains an observation, so its radius cannot be trusted."""


class GapWarning(UserWarning):
    """A design stopped before its gap reached `tol`. Its radius is valid, but may be loose."""


@dataclass(frozen=True, eq=False)
class Recovery:
    """Estimates (..., nu), and for each whether its observation contradicts the model."""

    estimate: Array
    contradicts: NDArray[np.bool_]


@dataclass(frozen=True, eq=False, repr=False)
class Estimator(ABC):
    """For every signal in the set, the error exceeds `radius` with probability at most `epsilon`.

    `gap` is the proved relative distance of the design's program from its optimum, and
    `trivial_radius` is the radius of answering B centre without looking at any data.
    """

    problem: InverseProblem
    epsilon: float
    radius: float
    gap: float
    trivial_radius: float
    notes: dict[str, Any] = field(default_factory=dict, kw_only=True)  # such as names; saved too

    @property
    @abstractmethod
    def method(self) -> str:
        """The kind of estimate, in words."""

    @property
    @abstractmethod
    def reasoning(self) -> list[str]:
        """Sentences on where the radius comes from."""

    @abstractmethod
    def certified_radius(self) -> float:
        """The radius, recomputed from the contrast and multipliers without any solver."""

    @abstractmethod
    def _recover(self, observations: Array) -> Recovery:
        """Recover a batch, which is the first axis."""

    @property
    def observation_shape(self) -> tuple[int, ...]:
        """The shape of the data behind one estimate."""
        return (len(self.problem.A),)

    @property
    def vacuous(self) -> bool:
        """Whether ignoring the data does as well."""
        return self.trivial_radius > 0 and self.radius >= _VACUOUS_SHARE * self.trivial_radius

    def recover(self, omega: ArrayLike) -> Array:
        """Estimate B x from data of `observation_shape`, or from a batch of such.

        Warns, with the rows, when observations contradict the model.
        """
        recovery = self.recover_checked(omega)
        if len(rows := np.flatnonzero(recovery.contradicts)):
            listed = ", ".join(map(str, rows[:10])) + (", ..." if len(rows) > 10 else "")
            warnings.warn(
                f"{len(rows)} of {recovery.contradicts.size} observations contradict the model "
                f"(rows {listed}): no signal in the set explains them, so the radius does not "
                "cover them. Under the model that is rare. Check the signal set and the noise.",
                ModelContradictionWarning,
                stacklevel=2,
            )
        return recovery.estimate

    def recover_checked(self, omega: ArrayLike) -> Recovery:
        """As `recover`, but marks contradicting observations and does not warn."""
        shape = self.observation_shape
        data = real_array("omega", omega, len(shape), len(shape) + 1)
        if data.shape[-len(shape) :] != shape:
            raise ValueError(
                f"omega must have shape {shape}, or {('batch', *shape)} with one observation "
                f"a row, not {data.shape}."
            )
        recovery = self._recover(data.reshape(-1, *shape))
        estimate = recovery.estimate
        contradicts = recovery.contradicts | self._is_out_of_reach(estimate)
        if data.ndim == len(shape):
            return Recovery(estimate[0], contradicts[0])
        return Recovery(estimate, contradicts)

    def _is_out_of_reach(self, estimates: Array) -> NDArray[np.bool_]:
        """Whether estimates (batch, nu) are farther than the radius from every possible B x."""
        problem = self.problem
        moves = np.clip(estimates - problem.B @ problem.signals.centre, -1e150, 1e150)
        images = np.abs(np.tensordot(moves, problem.norm.roots, (1, 2)))
        slack = self.radius + 1e-9 * self.trivial_radius
        too_long = np.linalg.norm(images, axis=2).max(axis=1) > self.trivial_radius + slack
        return np.asarray(too_long | (images > problem.target_extents + slack).any(axis=(1, 2)))

    def save(self, path: str | Path) -> None:
        """Write the estimator, with its problem and certificate, for `certest.load`."""
        archive.write(path, self)

    def assumptions(self) -> list[str]:
        """What the radius takes for granted, in words."""
        problem, noise = self.problem, self.problem.noise
        if problem.is_gaussian:
            law = "Gaussian"
        else:
            law = "sub-Gaussian" if problem.is_sub_gaussian else "of finite variance"
        level = f"scale {noise.sigma:g}" if noise.covariance is None else "the declared covariance"
        lines = [
            "the signal lies in the declared set",
            f"the noise has mean zero and is {law}, with {level}",
        ]
        if problem.families:
            link = "independent of" if noise.independent else "possibly dependent on"
            lines.append(
                f"the matrix errors have the declared scales, are {law}, and are {link} the noise"
            )
        else:
            lines.append("the matrix is exact")
        if problem.uncertainty.replicate_mean is not None:
            lines.append(
                "the covariance estimated from the replicates is right: the radius is "
                "conditional on it"
            )
        return lines

    def summary(self) -> str:
        """The radius in plain words, with its reasons and assumptions."""
        lines = [
            f"{self.method[0].upper()}{self.method[1:]} of {len(self.problem.B)} quantities from "
            f"{len(self.problem.A)} observations.",
            f"With probability at least {100 * (1 - self.epsilon):.10g}%, the error is at most "
            f"{rounded_up(self.radius)} ({self.problem.norm.describe()}).",
            self._against_ignoring_the_data(),
            *self.reasoning,
        ]
        if np.isfinite(self.gap):
            lines.append(f"The design is proved within {max(self.gap, 1e-4):.2%} of its optimum.")
        return "\n".join([*lines, "It assumes that:", *(f"  - {a}" for a in self.assumptions())])

    def _against_ignoring_the_data(self) -> str:
        trivial = rounded_up(self.trivial_radius)
        if not self.vacuous:
            return f"Ignoring the data would give {trivial}."
        return (
            f"That is no better than ignoring the data, which gives {trivial}. Less noise or "
            "matrix uncertainty, repeated observations, or fewer quantities to estimate would help."
        )

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(radius={rounded_up(self.radius)}, epsilon={self.epsilon:g}, "
            f"gap={self.gap:.1g}{', vacuous' if self.vacuous else ''})"
        )

    def attainable(self, tol: float) -> float:
        """The gap that a design of this kind aims for when it is asked for `tol`."""
        return tol

    def warn_if_weak(self, tol: float) -> None:
        """Tell the caller of a design function about a vacuous radius or an open gap."""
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


@contextmanager
def without_weakness_warnings() -> Iterator[None]:
    """Silence `warn_if_weak`, for a caller that tells of a weak design itself."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", VacuousRadiusWarning)
        warnings.simplefilter("ignore", GapWarning)
        yield


def relative_gap(upper: float, lower: float, trivial: float) -> float:
    """(upper - lower) / upper. An upper bound at the level of rounding counts as optimal."""
    return float(max(0, upper - lower - 1e-10 * trivial) / upper) if upper else 0.0


def dominance(split: dict[str, float]) -> str:
    """A sentence on which of a radius's parts is the largest."""
    parts, whole = sorted(split.items(), key=lambda part: -part[1]), sum(split.values()) or 1
    names = [name.replace("uncertainty", "matrix uncertainty") for name, _ in parts]
    shares = [f"{name} {part / whole:.0%}" for name, (_, part) in zip(names, parts, strict=True)]
    return f"It is dominated by {names[0]} ({', '.join(shares)})."
