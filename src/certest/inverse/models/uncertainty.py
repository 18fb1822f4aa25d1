"""The ways to declare how the matrix varies: the A_a of equation (3)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtri

from certest.common.archive import storable
from certest.common.checks import Array, flag, fraction, nonnegative, real_array
from certest.inverse.models.limits import limited_array, side
from certest.inverse.models.perturbations import Dense, Entrywise, Family, RankOneColumns
from certest.inverse.models.shifts import Shifts


@storable
@dataclass(frozen=True, eq=False, repr=False)
class Uncertainty:
    """Random errors in A. Use the constructors; `+` joins errors that are independent."""

    families: tuple[Family, ...] = ()
    dropout_rate: float = 0.0
    replicate_mean: Array | None = None  # set when the families were estimated from replicates
    replicate_count: int = 0  # the fewest behind any column

    def __post_init__(self) -> None:
        if not all(isinstance(family, Family) for family in self.families):
            raise TypeError("Build an Uncertainty with a constructor, such as Uncertainty.dense.")

    @staticmethod
    def dense(perturbations: ArrayLike) -> "Uncertainty":
        """The matrices A_a themselves, as an array (q, m, n)."""
        hint = "For one matrix use A_1[None]; for deviations, Uncertainty.entrywise(sd)."
        return Uncertainty((Dense(limited_array("uncertainty", perturbations, 3, hint=hint)),))

    @staticmethod
    def entrywise(sd: ArrayLike) -> "Uncertainty":
        """Mutually independent errors in the entries, with standard deviations `sd` (m, n).

        Under `SubGaussian` noise these are sub-Gaussian scales, which can exceed deviations.
        """
        return Uncertainty((Entrywise(_deviations(sd, 2)),))

    @staticmethod
    def convolution(shape: tuple[int, int], sd: ArrayLike, origin: int = 0) -> "Uncertainty":
        """Errors in a kernel's taps: A_a = sd[a] * numpy.eye(m, n, k=origin - a).

        `shape` is (m, n), and `origin` is the tap at zero delay: 0 for a causal kernel.
        """
        m, n = _pair("shape", shape)
        return Uncertainty((_shifts(_deviations(sd, 1), (origin,), (m,), (n,)),))

    @staticmethod
    def convolution2d(image_shape: tuple[int, int], sd: ArrayLike) -> "Uncertainty":
        """Errors in the taps of a centred two-dimensional kernel; see `convolution2d_matrix`."""
        return Uncertainty((_image_shifts(_deviations(sd, 2), image_shape),))

    @staticmethod
    def dropout(rate: float) -> "Uncertainty":
        """Each column of A is zeroed with probability `rate`, independently. Pass the intact A."""
        return Uncertainty(dropout_rate=fraction("rate", rate))

    @staticmethod
    def replicates(matrices: ArrayLike, entrywise: bool = True) -> "Uncertainty":
        """The variation of a fresh matrix about A, the mean of the measured `matrices` (r, m, n).

        A few replicates show only a few directions of error, which a design would simply null.
        So an upper confidence limit of each entry's variance is added as an independent error,
        unless `entrywise` is False. The radius is conditional on these estimates.
        """
        stack = limited_array("matrices", matrices, 3)
        deviations = _fresh_deviations("matrices", stack)
        sd = _cautious_sd(deviations)
        return _estimated(Dense(deviations), sd, stack.mean(axis=0), len(stack), entrywise)

    @staticmethod
    def column_replicates(columns: Sequence[ArrayLike], entrywise: bool = True) -> "Uncertainty":
        """As `replicates`, for columns measured separately: columns[j] has shape (r_j, m)."""
        samples = [real_array(f"columns[{j}]", column, 2) for j, column in enumerate(columns)]
        if len(lengths := {sample.shape[1] for sample in samples}) != 1:
            raise ValueError(f"columns must hold replicates of one length, not {sorted(lengths)}.")
        deviations = [_fresh_deviations(f"columns[{j}]", rows) for j, rows in enumerate(samples)]
        owners = np.repeat(np.eye(len(samples)), [len(rows) for rows in samples], axis=0)
        sd = np.column_stack([_cautious_sd(rows) for rows in deviations])
        mean = np.column_stack([rows.mean(axis=0) for rows in samples])
        return _estimated(
            RankOneColumns(np.vstack(deviations), owners),
            sd,
            mean,
            min(map(len, samples)),
            entrywise,
        )

    def scaled(self, factor: float) -> "Uncertainty":
        """The same errors, `factor` times as large."""
        if nonnegative("factor", factor) != 1 and self.dropout_rate:
            raise ValueError("Dropout cannot be scaled; change its rate instead.")
        return replace(self, families=tuple(family.scaled(factor) for family in self.families))

    @property
    def shared_share(self) -> float:
        """The share of the variance that no fresh draw renews: the error of a replicates' mean."""
        return 1 / (1 + self.replicate_count) if self.replicate_count else 0.0

    def __add__(self, other: "Uncertainty") -> "Uncertainty":
        if not isinstance(other, Uncertainty):
            return NotImplemented
        if self.dropout_rate and other.dropout_rate:
            raise ValueError("Give dropout once, with the overall rate.")
        return Uncertainty(
            self.families + other.families,
            self.dropout_rate or other.dropout_rate,
            other.replicate_mean if self.replicate_mean is None else self.replicate_mean,
            min(filter(None, (self.replicate_count, other.replicate_count)), default=0),
        )

    def __repr__(self) -> str:
        kinds = [f"{type(family).__name__}(q={family.count})" for family in self.families]
        return f"Uncertainty({', '.join([*kinds, f'dropout_rate={self.dropout_rate:g}'])})"


def convolution_matrix(shape: tuple[int, int], kernel: ArrayLike, origin: int = 0) -> Array:
    """The (m, n) matrix sum_a kernel[a] * numpy.eye(m, n, k=origin - a)."""
    m, n = _pair("shape", shape)
    return _shifts(real_array("kernel", kernel, 1), (origin,), (m,), (n,)).total()


def convolution2d_matrix(image_shape: tuple[int, int], kernel: ArrayLike) -> Array:
    """The matrix of scipy.signal.convolve2d(image, kernel, "same"), on `image.ravel()`."""
    return _image_shifts(real_array("kernel", kernel, 2), image_shape).total()


def dropout_scale(rate: float, sub_gaussian: bool) -> float:
    """The sub-Gaussian scale, or else the standard deviation, of a Bernoulli variable: 1/rho."""
    if not sub_gaussian:
        return float(np.sqrt(rate * (1 - rate)))
    skew = 1 - 2 * rate
    if abs(skew) < 1e-4:  # the formula is 0/0 at a fair coin, where it peaks at 1/2
        return 0.5
    return float(np.sqrt(skew / (2 * np.log((1 - rate) / rate))))


def _pair(name: str, value: Any) -> tuple[int, int]:
    if np.shape(value) != (2,):
        raise ValueError(f"{name} must be a pair of sizes, not {value!r}.")
    return side(f"{name}[0]", value[0]), side(f"{name}[1]", value[1])


def _deviations(sd: ArrayLike, rank: int) -> Array:
    values = limited_array(
        "sd", sd, rank, hint="For one level throughout, use numpy.full(shape, sd)."
    )
    if values.min() < 0:
        raise ValueError(f"sd holds standard deviations, but its least is {values.min():g}.")
    return values


def _shifts(
    taps: Array, origin: tuple[int, ...], outputs: tuple[int, ...], inputs: tuple[int, ...]
) -> Shifts:
    if not all(at in range(size) for at, size in zip(origin, taps.shape, strict=True)):
        raise ValueError(f"origin must be the index of one of the {len(taps)} taps.")
    offsets = tuple(map(tuple, (np.argwhere(taps) - np.array(origin, dtype=int)).tolist()))
    return Shifts(taps[taps != 0], offsets, outputs, inputs)


def _image_shifts(taps: Array, image_shape: tuple[int, int]) -> Shifts:
    grid = _pair("image_shape", image_shape)
    side("The number of pixels", prod(grid))
    return _shifts(taps, tuple((size - 1) // 2 for size in taps.shape), grid, grid)


def _fresh_deviations(name: str, samples: Array) -> Array:
    """Deviations whose outer products sum to the covariance of a fresh draw less the mean."""
    r = len(samples)
    if r < 2:
        raise ValueError(f"{name} needs at least 2 replicates to show any variation, not {r}.")
    return np.asarray((samples - samples.mean(axis=0)) * np.sqrt((1 + 1 / r) / (r - 1)))


def _cautious_sd(deviations: Array) -> Array:
    """Upper confidence limits of the entries' deviations, from `deviations` (r, m, ...).

    A design leans on the rows whose sample variance is small by chance, so the confidence grows
    with m. The level is set so that a single unknown, the worst case, is covered 95% of the time.
    """
    freedom, m = len(deviations) - 1, deviations.shape[1]
    level = min(0.5, freedom / (12 * m))
    return np.asarray(
        np.linalg.norm(deviations, axis=0) * np.sqrt(freedom / chdtri(freedom, 1 - level))
    )


def _estimated(seen: Family, sd: Array, mean: Array, count: int, entrywise: bool) -> Uncertainty:
    unseen = (Entrywise(sd),) if flag("entrywise", entrywise) else ()
    return Uncertainty((seen, *unseen), replicate_mean=mean, replicate_count=count)
