"""Measurements of the matrix, whose mean and spread are known only from those measurements."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import digamma, polygamma

from certest.common.archive import storable
from certest.common.checks import Array
from certest.common.rounding import has_few_digits
from certest.inverse.models.perturbations import Dense, Entrywise, Family, RankOneColumns

FEWEST = 3  # one to design on, and two to show a spread
_GUESSED_ERROR = 0.02  # of a row's size, when the design's replicates show no spread
ASK_FOR_RESOLUTION = (
    "Give that step as `resolution`: 0.01 for two decimals, for example, or 0 for exact values."
)


@dataclass(frozen=True, eq=False)
class Replicates(ABC):
    """Normal measurements. An observation's matrix is the mean of `averaged` fresh ones."""

    steps: Array  # (m, n): each recorded value is within half of this of the exact one
    averaged: float

    @property
    @abstractmethod
    def mean(self) -> Array:
        """(m, n)."""

    @property
    @abstractmethod
    def counts(self) -> Array:
        """(n,): the measurements of each column."""

    @abstractmethod
    def _deviations(self, factors: Array) -> Family:
        """Members whose covariance is the sample covariance, with column j times factors[j]."""

    @abstractmethod
    def scaled(self, factor: float) -> Self:
        """The same mean, with `factor` times the spread."""

    @property
    def weights(self) -> Array:
        """(n,): the variance of an observation's column less `mean`, in that of one replicate."""
        return 1 / self.averaged + 1 / self.counts

    def spread(self, factors: Array | float = 1.0) -> Family:
        """The estimated error of an observation's matrix, with column j times factors[j]."""
        return self._deviations(factors * np.sqrt(self.weights))

    def rounding(self, factors: Array) -> Array:
        """(..., n): the steps that rounding can hide in the mean and `factors` (..., n) spreads.

        Errors of at most d change a mean by d, and a standard deviation by d sqrt(r / (r - 1)).
        """
        hidden = factors * np.sqrt(self.weights * self.counts / np.maximum(self.counts - 1, 1))
        return np.asarray((1 + hidden) / 2)


@storable
@dataclass(frozen=True, eq=False)
class Specimens(Replicates):
    """`columns[j]` is (r_j, m). If `together`, their i-th rows are one measured matrix."""

    columns: tuple[Array, ...]
    together: bool
    is_declared: (
        bool  # whether `steps` are independent of the values, so that a design may see them
    )
    entrywise: bool  # whether `guess` allows for directions of error that were not seen

    @cached_property
    def mean(self) -> Array:
        return np.column_stack([samples.mean(axis=0) for samples in self.columns])

    @property
    def counts(self) -> Array:
        return np.array([len(samples) for samples in self.columns], dtype=float)

    def _deviations(self, factors: Array) -> Family:
        scales = factors / np.sqrt(np.maximum(self.counts - 1, 1))
        parts = [(s - s.mean(axis=0)) * c for s, c in zip(self.columns, scales, strict=True)]
        if self.together:
            return Dense(np.stack(parts, axis=2))
        owners = np.repeat(np.eye(len(parts)), self.counts.astype(int), axis=0)
        return RankOneColumns(np.vstack(parts), owners)

    def scaled(self, factor: float) -> Self:
        columns = tuple(s.mean(axis=0) + factor * (s - s.mean(axis=0)) for s in self.columns)
        return replace(self, columns=columns, steps=self.steps * factor)

    @cached_property
    def split(self) -> tuple["Specimens", "Specimens"]:
        """Every third replicate, on which contrasts are designed; and the held-out rest.

        Steps that depend on the values are hidden from the design too. Saved estimators were
        designed with this split, so it must not change.
        """
        chosen = slice(FEWEST - 1, None, FEWEST)
        seen = tuple(samples[chosen] for samples in self.columns)
        return (
            replace(self, columns=seen, steps=self.steps * self.is_declared),
            replace(self, columns=tuple(np.delete(samples, chosen, 0) for samples in self.columns)),
        )

    def guess(self, weights: Array) -> tuple[Family, ...]:
        """A working covariance, `weights` (n,) times that of one replicate. It proves nothing.

        Few replicates show few directions, which a design would null. So the sample covariance
        is blended with a diagonal one, the more so the fewer the degrees of freedom.
        """
        freedom, m = self.counts - 1, len(self.mean)
        total = freedom[0] if self.together else freedom.sum()
        if not total:  # then the size is a mere guess, which must not make a design give up
            weights = np.minimum(weights, 1)
        share = m / (m + total) if self.entrywise or not total else 0.0
        diagonal = Entrywise(np.sqrt(share * weights * self._moderated_variances()))
        return self._deviations(np.sqrt((1 - share) * weights)), diagonal

    def design_guess(self, held: "Specimens", widening: Array) -> tuple[Family, ...]:
        """`guess` for a design that `held` will certify, with its variances times `widening` (n,).

        Rounding is charged in the worst pattern, which weighs more the more readings are used.
        """
        weights = held.weights * widening + 1 / self.counts
        rounded = self.steps * (np.sqrt(weights) + 1 / 3) * len(self.steps) ** 0.25
        return *self.guess(weights), Entrywise(rounded)

    def _moderated_variances(self) -> Array:
        """(m, n): log variances, shrunk towards their trend with the entries' size."""
        sample = np.column_stack([samples.var(axis=0) for samples in self.columns])
        sample = sample * self.counts / np.maximum(self.counts - 1, 1)
        of_rows = np.sqrt(np.mean(self.mean**2, axis=1, keepdims=True)) + np.zeros_like(sample)
        if not (seen := (sample > 0) & (of_rows > 0)).any():
            return np.asarray((_GUESSED_ERROR * of_rows) ** 2)
        half = np.broadcast_to(np.maximum(self.counts - 1, 1) / 2, sample.shape)
        logs = np.log(np.where(seen, sample, 1)) - digamma(half) + np.log(half)
        chance = polygamma(1, half)  # the variance that sampling alone gives each logarithm
        sizes = np.log(np.where(of_rows > 0, np.abs(self.mean) + 0.01 * of_rows, 1))
        sizes -= np.average(sizes[seen], weights=1 / chance[seen])
        slope = (sizes * logs / chance)[seen].sum() / (1 + (sizes**2 / chance)[seen].sum())
        trend = np.average(logs[seen], weights=1 / chance[seen]) + np.clip(slope, 0, 2) * sizes
        real = max(0.0, float(np.mean(((logs - trend) ** 2 - chance)[seen])))
        return np.asarray(np.exp(trend + seen * real / (real + chance) * (logs - trend)))


def shuffled(columns: list[Array], together: bool) -> tuple[Array, ...]:
    """The replicates (r_j, m) of each column in a pseudo-random order, for `Specimens.split`.

    Sorted replicates would give it a biased part to certify on. The seed depends on the values but
    not on their order, so replicates that were in random order remain exactly so.
    """
    if together:
        order = _order(np.hstack(columns))
        return tuple(samples[order] for samples in columns)
    return tuple(samples[_order(samples)] for samples in columns)


def _order(samples: Array) -> NDArray[np.intp]:
    gaps = np.diff(np.sort(samples, axis=0), axis=0)
    shares = gaps / np.maximum(gaps.sum(axis=0), 1e-300)  # which no change of units alters
    return np.random.default_rng(round(1e6 * np.sum(shares**2))).permutation(len(samples))


@storable
@dataclass(frozen=True, eq=False)
class Summaries(Replicates):
    """Each entry's mean and standard deviation. Nothing is known of how the rows vary together."""

    means: Array
    sd: Array
    sizes: Array

    @property
    def mean(self) -> Array:
        return self.means

    @property
    def counts(self) -> Array:
        return self.sizes

    def _deviations(self, factors: Array) -> Family:
        return Entrywise(self.sd * factors)

    def scaled(self, factor: float) -> Self:
        return replace(self, sd=self.sd * factor, steps=self.steps * factor)


def require_unrounded(mean: Array, sd: Array) -> None:
    """Refuse summaries that cannot be taken as exact. One number does not bound its own step."""
    if not sd.all() or has_few_digits(mean) or has_few_digits(sd):
        raise ValueError(
            "Means and standard deviations do not show to which step they, or the measurements, "
            f"were rounded. {ASK_FOR_RESOLUTION}"
        )
