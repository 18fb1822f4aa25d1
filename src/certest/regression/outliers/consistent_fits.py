"""Certified intervals from the residuals: the ranges of all coefficients that fit all but d rows.

They do not ask how the fit was found. It is only the origin from which they are measured.

Coefficients that fit all but d rows also fit all but d of any subset. So a small category, which d
outliers could take over, is set apart at first. The outliers that the other rows then show are
dropped and lower d, which may leave too few to take it over after all.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from certest.common.checks import Array
from certest.ranges.gross import gross_ranges
from certest.ranges.margin import hard_factor
from certest.ranges.simplex import propose_multipliers
from certest.regression.models.basis import build_basis
from certest.regression.models.design_matrix import Design
from certest.regression.models.loss import Loss
from certest.regression.models.matrices import EPS
from certest.regression.outliers.counting import Count, balanced_count, count_outliers
from certest.regression.outliers.lone_rows import find_lone_rows, find_small_categories, no_rows

LOOSE_SHARE = 0.9  # beyond it, a better starting box is looked for
SMALL_CATEGORY = 1.5  # rows for each allowed outlier
ROWS_PER_ROUND, MOST_ROUNDS = 10, 20  # for each coefficient, in the search for a minimax fit


@dataclass(frozen=True, eq=False)
class Observed:
    """The responses that a certificate is about, with their fit."""

    responses: Array  # (N, m)
    coefficients: Array  # (n, m)
    outputs: list[str]
    flat: bool  # y had one dimension
    minimises_loss: bool  # if not, the error bounds rest on the residuals

    def residuals(self, design: Array) -> tuple[Array, Array]:
        """Return the residuals (N, m) of the coefficients as they stand, and their rounding."""
        sizes = np.abs(self.responses) + np.abs(design) @ np.abs(self.coefficients)
        return self.responses - design @ self.coefficients, (design.shape[1] + 4) * EPS * sizes


def residual_loss(count: Count, allowances: Array, outliers: int) -> tuple[float, float]:
    """Bound L = sum_k w_k |x_k'(truth - fit)|; also return the share r that it divides by 1 - r.

    Each of `allowances`, (N,), is the noise plus the size of the fit's residual, and bounds that
    term in a sound row. Give up the j largest as well as the d outliers; the rest carry at least
    1 - r(d + j) of L.
    """
    coordinates, shares = count.coordinates, count.shares[outliers:]
    terms = np.sort(coordinates.by_group(coordinates.weights * allowances[count.rows]))
    shares = shares[shares < 1][: len(terms)]
    if not len(shares):
        return np.inf, 1.0
    with np.errstate(over="ignore"):
        bounds = np.cumsum(terms)[::-1][: len(shares)] / (1 - shares)
    return float(bounds.min() * (1 + 2 * coordinates.rounding)), float(shares[bounds.argmin()])


def change_ranges(
    design: Design,
    count: Count,
    rows: np.ndarray,
    residuals: Array,
    tolerances: Array,
    losses: Array,
    outliers: int,
) -> tuple[Array | None, np.ndarray]:
    """Return the ranges (m, n, 2) of truth - fit, or None if no coefficients fit so many rows.

    In all but `outliers` of `rows`, the truth's residual is within `tolerances` of 0. Those and the
    fit's `residuals` are (N, m); `losses`, (m,), are the outputs' `residual_loss`. Also return the
    rows that are surely outliers, or belong to a group that is.
    """
    coordinates, side = count.coordinates, design.matrix.shape[1]
    rows = rows[~count.lone.moves(design.matrix[rows])]
    whitened, errors = coordinates.express(design.matrix[np.ix_(rows, count.columns)])
    axes, axis_errors = coordinates.express(np.eye(len(count.columns)))
    half_widths = count.gains.of_targets(np.eye(len(axes)), np.zeros(len(axes)))
    gains = np.full(len(design.matrix), np.inf)
    gains[count.rows] = count.leverages[count.rows] / coordinates.weights * (1 + 2 * EPS)
    groups = design.group_numbers(rows)

    ranges: Array = np.full((len(losses), side, 2), np.inf) * [-1, 1]
    failed, settled = np.zeros(len(rows), dtype=bool), np.full(len(losses), -1)
    # A row that one output shows to be an outlier leaves the other outputs fewer to allow for.
    while (settled < (known := design.tally(rows[failed]))).any():
        at, kept = int(settled.argmin()), np.flatnonzero(~failed)
        box = half_widths * losses[at]
        rounding = errors[kept] * box.max()
        centres = residuals[rows[kept], at]
        widths = (tolerances[rows[kept], at] + rounding) * (1 + 4 * EPS) + 2 * EPS * np.abs(centres)
        found = gross_ranges(
            whitened[kept],
            (centres - widths, centres + widths),
            outliers - known,
            (-box, box),
            axes,
            groups=None if groups is None else groups[kept],
            magnitudes=gains[rows[kept]] * max(losses[at], 1e-300) + rounding,
            branch=True,
        )
        if found.empty:
            return None, rows[:0]
        failed[kept] = found.outlying
        settled[at] = design.tally(rows[failed])
        rounding = axis_errors * np.abs(found.box).max()
        ranges[at, count.columns] = np.column_stack(
            [found.lower - rounding, found.upper + rounding]
        )
    ranges[:, count.lone.changes.any(axis=0)] = -np.inf, np.inf
    return ranges, rows[failed]


@dataclass(frozen=True, eq=False)
class ErrorLimits:
    """The true coefficients fit all but `outliers` of the `rows`, (N,), to within `noise`."""

    design: Design
    weights: Array
    loss: Loss
    rows: NDArray[np.bool_]
    noise: float
    outliers: int

    def changes_with_margin(self, count: Count, observed: Observed) -> Array | None:
        """`changes` for a limit that is raised by `ranges.margin`; None if the stated one fails."""
        residuals = observed.responses - self.design.matrix @ observed.coefficients
        best = self._best_rows(residuals)
        residuals = residuals[best]
        if np.abs(residuals).max(initial=0) > self.noise:
            residuals = np.column_stack(
                [_minimax_residuals(self.design.matrix[best], each) for each in residuals.T]
            )
        needed = float(np.abs(residuals).max(initial=0))
        if needed > self.noise:  # no coefficients are known to obey the limits, which may be false
            stated = self.changes(count, observed)
            if stated is None or np.isinf(stated).all():
                return stated
        misfit = needed / self.noise if needed < self.noise else 1.0
        factor = hard_factor(self.design.matrix.shape[1], int(self.rows.sum()), misfit)
        return replace(self, noise=factor * self.noise).changes(count, observed)

    def _best_rows(self, residuals: Array) -> NDArray[np.bool_]:
        """Mark the `rows` that are left without the d rows, or groups, that are fitted worst."""
        groups = self.design.groups
        numbers = np.arange(len(self.rows)) if groups is None else groups.numbers
        worst = np.zeros(numbers.max() + 1)
        np.maximum.at(worst, numbers, np.abs(residuals).max(axis=1) * self.rows)
        return self.rows & ~np.isin(numbers, np.argsort(-worst)[: self.outliers])

    def changes(self, count: Count, observed: Observed) -> Array | None:
        """Return the ranges (m, n, 2) of truth - fit, or None if no coefficients obey them."""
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

    def _without(self, failed: NDArray[np.intp]) -> "ErrorLimits":
        """Drop the rows that are surely outliers, with the rest of their groups."""
        groups = self.design.groups
        numbers = np.arange(len(self.rows)) if groups is None else groups.numbers
        rows = self.rows & ~np.isin(numbers, numbers[failed])
        outliers = self.outliers - self.design.tally(failed)
        return replace(self, weights=self.weights * rows, rows=rows, outliers=outliers)


def _minimax_residuals(design: Array, residuals: Array) -> Array:
    """Correct a fit so that the largest of its `residuals`, (M,), is least; return the new ones.

    Each round adds the rows that are fitted worst to a linear program. The result is some fit's
    residuals even if the program fails.
    """
    unit = np.abs(residuals).max()
    if not 0 < unit < 1e300:
        return residuals
    basis = build_basis(design, None, intercept=False)
    # The best correction has a mean square below 4 units, which puts the unknowns within [-1, 1].
    rows, targets = basis.whitened() * 2 * np.sqrt(len(design)), residuals / unit
    left, watched = targets, np.zeros(len(rows), dtype=bool)
    for _ in range(MOST_ROUNDS):
        worst = np.argsort(-np.abs(left))[: ROWS_PER_ROUND * (basis.rank + 1)]
        if watched[worst[0]]:
            break
        watched[worst] = True
        signed = np.vstack([rows[watched], -rows[watched]])
        matrix = sparse.csr_array(np.column_stack([signed, np.full(len(signed), -1.0)]))
        limits, axes = np.append(targets[watched], -targets[watched]), np.eye(basis.rank + 1)
        point = propose_multipliers(matrix, limits, -axes.sum(axis=0), axes[-1:])[1][0]
        left = targets - rows @ point[:-1]
    return np.asarray(unit * left)
