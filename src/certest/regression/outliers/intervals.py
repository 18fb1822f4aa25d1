"""Certified intervals that use the residuals: all coefficients that fit all but d rows.

They do not ask how the fit was found. It is only the origin from which they are measured.
"""

from dataclasses import dataclass

import numpy as np

from certest.common.checks import Array
from certest.ranges.gross import gross_ranges
from certest.regression.models.design import Design
from certest.regression.models.matrices import EPS
from certest.regression.outliers.counting import Count


@dataclass(frozen=True, eq=False)
class Observed:
    """The responses that a certificate is about, with their fit."""

    responses: Array  # (N, m)
    coefficients: Array  # (n, m)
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
        blur = errors[kept] * box.max()
        centres = residuals[rows[kept], at]
        widths = (tolerances[rows[kept], at] + blur) * (1 + 4 * EPS) + 2 * EPS * np.abs(centres)
        found = gross_ranges(
            whitened[kept],
            (centres - widths, centres + widths),
            outliers - known,
            (-box, box),
            axes,
            groups=None if groups is None else groups[kept],
            reach=gains[rows[kept]] * max(losses[at], 1e-300) + blur,
            branch=True,
        )
        if found.empty:
            return None, rows[:0]
        failed[kept] = found.outlying
        settled[at] = design.tally(rows[failed])
        blur = axis_errors * np.abs(found.box).max()
        ranges[at, count.columns] = np.column_stack([found.lower - blur, found.upper + blur])
    ranges[:, count.lone.changes.any(axis=0)] = -np.inf, np.inf
    return ranges, rows[failed]
