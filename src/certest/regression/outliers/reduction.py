"""Choose the rows that the certified intervals start from.

Coefficients that fit all but d rows also fit all but d of any subset. So a small category, which d
outliers could take over, is set apart at first. The outliers that the other rows then show are
dropped and lower d, which may leave too few to take it over after all.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.ranges.margin import hard_factor
from certest.regression.models.design import Design
from certest.regression.models.loss import Loss
from certest.regression.outliers.counting import Count, balanced_count, count_outliers
from certest.regression.outliers.intervals import Observed, change_ranges, residual_loss
from certest.regression.outliers.lone_rows import find_lone_rows, find_small_categories, no_rows

LOOSE_SHARE = 0.9  # beyond it, a better starting box is looked for
SMALL_CATEGORY = 1.5  # rows for each allowed outlier


@dataclass(frozen=True, eq=False)
class Claim:
    """The true coefficients fit all but `outliers` of the `rows`, (N,), to within `noise`."""

    design: Design
    weights: Array
    loss: Loss
    rows: NDArray[np.bool_]
    noise: float
    outliers: int

    def changes_with_margin(self, count: Count, observed: Observed) -> Array | None:
        """`changes` for a limit that is raised by `ranges.margin`; None if the stated one fails."""
        if (misfit := self._misfit(observed, 0.0)) > 1:
            if (stated := self.changes(count, observed)) is None or np.isinf(stated).all():
                return stated
            misfit = self._misfit(observed, np.where(np.isinf(stated), 0, stated).mean(axis=-1).T)
        factor = hard_factor(self.design.matrix.shape[1], int(self.rows.sum()), min(misfit, 1))
        return replace(self, noise=factor * self.noise).changes(count, observed)

    def _misfit(self, observed: Observed, change: Array | float) -> float:
        """The share of `noise` that the fit, after a `change` (n, m), needs for all but d rows."""
        residuals = observed.responses - self.design.matrix @ (observed.coefficients + change)
        sizes, groups = np.abs(residuals).max(axis=1) * self.rows, self.design.groups
        worst = np.zeros(len(sizes))
        np.maximum.at(worst, np.arange(len(sizes)) if groups is None else groups.numbers, sizes)
        needed = float(np.sort(worst)[max(-1 - self.outliers, -len(worst))])
        return needed / self.noise if needed < 2 * self.noise else 2.0

    def changes(self, count: Count, observed: Observed) -> Array | None:
        """Return the ranges (m, n, 2) of truth - fit, or None if no coefficients obey the claim."""
        residuals, errors = observed.residuals(self.design.matrix)
        allowances = self.noise + np.abs(residuals) + errors
        least, effort = np.inf, count.gains.effort
        for each in self._counts(count, allowances):
            found, shares = np.transpose(
                [residual_loss(each, a, self.outliers) for a in allowances.T]
            )
            if shares.max() < least:
                least, count, losses = shares.max(), each, found
            if least <= LOOSE_SHARE:
                break
        if not losses.max() < 1e300:
            return np.full((*observed.coefficients.T.shape, 2), [-np.inf, np.inf])
        given = np.flatnonzero(self.rows), residuals, self.noise + errors, losses, self.outliers
        ranges, failed = change_ranges(self.design, count, *given)
        if ranges is None or not (len(failed) and len(count.lone.rows)):
            return ranges

        rest = self._without(failed)
        apart = find_lone_rows if rest.outliers else no_rows
        try:
            count = count_outliers(self.design, rest.weights, self.loss, effort, apart=apart)
        except ValueError:  # the rows that are left do not determine the coefficients
            return ranges
        if (again := rest.changes(count, observed)) is None:
            return None
        lower, upper = np.fmax(ranges, again)[..., 0], np.fmin(ranges, again)[..., 1]
        return None if (lower > upper).any() else np.stack([lower, upper], axis=-1)

    def _counts(self, count: Count, allowances: Array) -> Iterator[Count]:
        """Yield counts of the rows, the cheapest and most complete first."""
        yield count
        effort, fitted = count.gains.effort, self.rows & (allowances <= 3 * self.noise).all(axis=1)
        other = balanced_count(self.design, fitted, self.loss, effort)
        if other and (self.outliers or not len(other.lone.rows)):
            yield other
        kept = np.flatnonzero(self.weights)
        small = find_small_categories(self.design, kept, SMALL_CATEGORY * self.outliers)
        if len(small.rows):
            with suppress(ValueError):
                yield count_outliers(
                    self.design, self.weights, self.loss, effort, apart=lambda *_: small
                )

    def _without(self, failed: NDArray[np.intp]) -> "Claim":
        """Drop the rows that are surely outliers, with the rest of their groups."""
        groups = self.design.groups
        numbers = np.arange(len(self.rows)) if groups is None else groups.numbers
        rows = self.rows & ~np.isin(numbers, numbers[failed])
        outliers = self.outliers - self.design.tally(failed)
        return replace(self, weights=self.weights * rows, rows=rows, outliers=outliers)
