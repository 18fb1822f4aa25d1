"""The matrices from which radii are built, and the memory that a design on them takes."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.models.limits import LARGEST_SIDE, SMALLER, require_memory, require_square
from certest.inverse.models.noise import Noise
from certest.inverse.models.norms import ErrorNorm
from certest.inverse.models.perturbations import Dense, Family, ListedFamily, RankOneColumns
from certest.inverse.models.semidefinite import DiagonalPlusGram, rounding
from certest.inverse.models.signals import Ellitope
from certest.inverse.models.uncertainty import Uncertainty, dropout_scale

_LEAST_TALL, _TALL_RATIO = 200, 8  # readings: in all, and for each column of A and the A_a
_BATCH_NUMBERS = 2**20
_MATRICES_HELD = 30  # by a design, for each seminorm that it works on


class RadiusMatrices(ABC):
    """The part of `InverseProblem` that certificates and solvers read."""

    A: Array
    B: Array
    uncertainty: Uncertainty
    noise: Noise
    norm: ErrorNorm
    normalised: bool

    @cached_property
    @abstractmethod
    def ellitope(self) -> Ellitope:
        """The signal set."""

    @property
    @abstractmethod
    def is_sub_gaussian(self) -> bool:
        """Whether (4)-(5) hold."""

    @cached_property
    def mean_matrix(self) -> Array:
        """E A[eta], of shape (m, n): A and its shift, less the fraction that drops out."""
        return (1 - self.uncertainty.dropout_rate) * self._intact

    @property
    def _intact(self) -> Array:
        return self.A if self.uncertainty.offset is None else self.A + self.uncertainty.offset

    @cached_property
    def families(self) -> tuple[Family, ...]:
        """The nonzero A_a of known size, scaled for the noise class. Those of dropout come last."""
        families, n = self.uncertainty.families, self.A.shape[1]
        if sd := self.uncertainty.gain_sd:
            families += (Dense(sd * self.mean_matrix[None]),)
        if (sds := self.uncertainty.source_gain_sd) is not None:
            families += (RankOneColumns((sds * self.mean_matrix).T, np.eye(n)),)
        if rate := self.uncertainty.dropout_rate:
            scale = dropout_scale(rate, self.is_sub_gaussian)
            families += (RankOneColumns(scale * self._intact.T, np.eye(n)),)
        return tuple(family for family in families if family.values.any())

    @cached_property
    def listed_families(self) -> tuple[ListedFamily, ...]:
        """Those of `families` whose members can be listed one by one."""
        return tuple(family for family in self.families if isinstance(family, ListedFamily))

    @cached_property
    def column_count(self) -> int:
        """How many columns A and the A_a have together, apart from entrywise errors."""
        return int(self.A.shape[1]) + sum(family.rank for family in self.families)

    @cached_property
    def is_tall(self) -> bool:
        """Whether matrices over the readings are kept as a diagonal plus a part of low rank."""
        least = max(_LEAST_TALL, min(_TALL_RATIO * self.column_count, LARGEST_SIDE + 1))
        return len(self.A) >= least and self.noise.is_uncorrelated

    @cached_property
    def noise_variances(self) -> Array:
        """(m,): those of the noise, plus those of rounding.

        Without that floor, a design for exact data would grow until rounding ruined it.
        """
        if self.uncertainty.measured or self.normalised:
            raise ValueError(
                "With replicates or normalised readings, a contrast must be designed and certified "
                "together: use design_linear or design_intervals."
            )
        extent = self.ellitope.extents
        m, n = self.A.shape
        floor = 4 * rounding(m + n) * np.sqrt(m) * (np.abs(self.mean_matrix) @ extent)
        return np.asarray(self.noise.variances(m) + floor**2)

    @cached_property
    def noise_matrix(self) -> Any:
        """N = sigma^2 covariance with `noise_variances`, of side m; see `is_tall`."""
        if self.is_tall:
            return DiagonalPlusGram.of_diagonal(self.noise_variances[None])
        N = np.array(self.noise.scale_matrix(len(self.A)))
        np.fill_diagonal(N, self.noise_variances)
        return N

    @cached_property
    def targets(self) -> Array:
        """R_l^(1/2) B, of shape (L, r, n)."""
        return self.norm.images(self.B)

    @cached_property
    def target_extents(self) -> Array:
        """(L, r): upper bounds of |targets (x - centre)| over the signal set."""
        by_axes = np.linalg.norm(self.targets @ self.ellitope.axes, axis=2)
        return np.asarray(np.minimum(by_axes, np.abs(self.targets) @ self.ellitope.half_widths))

    @cached_property
    def lift(self) -> Array | None:
        """[I, centre], which maps `ellitope.homogenised` onto signals; None for a centred set."""
        centre = self.ellitope.centre
        return np.column_stack([np.eye(len(centre)), centre]) if centre.any() else None

    @cached_property
    def enclosure_root(self) -> Array:
        """Rows (n or n + 1, n) whose Gram matrix is `enclosure`."""
        axes, centre = self.ellitope.axes, self.ellitope.centre
        if not centre.any():
            return axes.T
        ratio = np.linalg.norm(axes) / np.linalg.norm(centre)
        return np.vstack([np.sqrt(1 + 1 / ratio) * axes.T, np.sqrt(1 + ratio) * centre])

    @cached_property
    def enclosure(self) -> Array:
        """P (n, n) with x x' <= P for every signal x."""
        return self.enclosure_root.T @ self.enclosure_root

    @cached_property
    def envelope(self) -> Any:
        """V of side m, with sum_a A_a x x' A_a' <= V for every signal x; see `is_tall`."""
        extent = self.ellitope.extents
        if self.is_tall:
            tall = (family.tall_envelope(self.enclosure_root, extent) for family in self.families)
            return sum(tall, 0.0 * self.noise_matrix)
        parts = (family.envelope(self.enclosure, extent) for family in self.families)
        return np.asarray(sum(parts, np.zeros_like(self.noise_matrix)))

    @cached_property
    def resolution(self) -> Array:
        """(m,): the least change in each observation that floating point resolves with ease."""
        reach = 1e-7 * self.ellitope.half_widths + 1e-13 * np.abs(self.ellitope.centre)
        return np.asarray(np.abs(self.mean_matrix) @ reach)


def _matrix_numbers(problem: RadiusMatrices) -> int:
    return len(problem.A) * problem.column_count if problem.is_tall else max(problem.A.shape) ** 2


def batches(problem: RadiusMatrices, count: int, numbers: int | None = None) -> list[slice]:
    """Runs of `count` seminorms or columns. Each needs `numbers`, or else matrices of its own."""
    step = max(1, _BATCH_NUMBERS // (numbers or _matrix_numbers(problem)))
    return [slice(first, min(first + step, count)) for first in range(0, count, step)]


def require_design_fits(problem: RadiusMatrices, together: bool) -> None:
    """Refuse a design that would not fit. `together` says that it cannot take batches."""
    if not problem.is_tall:
        require_square("Correlated noise", len(problem.A))
    numbers, count = _MATRICES_HELD * _matrix_numbers(problem), problem.norm.seminorms
    require_memory("A design of this size", numbers + 4 * problem.B.size + count * len(problem.A))
    if together:
        advice = (
            'Under a norm such as linf, design_linear with bound="best" takes them a few at a '
            f"time. {SMALLER}"
        )
        require_memory(f"Designing for {count:,} seminorms at once", count * numbers, advice)
