"""How an estimator does on samples of known truth, in numbers and as a table."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array

_MOST_LISTED = 30  # quantities


@dataclass(frozen=True, eq=False)
class Performance:
    """Estimates and intervals beside the truth.

    Attributes
    ----------
    truths, estimates, lower, upper : ndarray (rows, nu)
    contradicts : ndarray of bool (rows,)
        The observations that got no intervals. Width and coverage leave them out.
    """

    truths: Array
    estimates: Array
    lower: Array
    upper: Array
    contradicts: NDArray[np.bool_]

    @property
    def error(self) -> Array:
        """(nu,): the root-mean-square error."""
        return np.asarray(np.sqrt(np.mean((self.estimates - self.truths) ** 2, axis=0)))

    @property
    def width(self) -> Array:
        """(nu,): the mean width, or NaN if every observation contradicts the model."""
        return self._mean_of_certified(self.upper - self.lower)

    @property
    def holds(self) -> NDArray[np.bool_]:
        """(rows, nu): whether each interval holds its true value."""
        return (self.lower <= self.truths) & (self.truths <= self.upper)

    @property
    def coverage(self) -> Array:
        """(nu,): the share of intervals that hold, or NaN likewise."""
        return self._mean_of_certified(self.holds)

    def _mean_of_certified(self, values: NDArray[np.floating | np.bool_]) -> Array:
        if self.contradicts.all():
            return np.full(values.shape[1], np.nan)
        return np.asarray(values[~self.contradicts].mean(axis=0))


def performance_table(names: list[str], before: Performance, after: Performance) -> list[str]:
    """Lines that compare the uncalibrated estimator with the calibrated one."""
    columns = [
        before.error,
        before.width,
        before.coverage,
        after.error,
        after.width,
        after.coverage,
    ]
    styles = ["#.2g", "#.2g", ".0%"] * 2
    rows = {"": ["error", "width", "coverage"] * 2}
    for at, name in enumerate(names[:_MOST_LISTED]):
        cells = zip(columns, styles, strict=True)
        rows[f"{name[:24]} "] = [_cell(column[at], style) for column, style in cells]
    indent = max(map(len, rows))
    lines = [f"{'':{indent}}{'uncalibrated':>30}{'calibrated':>30}"]
    lines += [
        f"{name:{indent}}" + "".join(f"{cell:>10}" for cell in cells)
        for name, cells in rows.items()
    ]
    if len(names) > _MOST_LISTED:
        lines.append(f"... and {len(names) - _MOST_LISTED} more quantities.")
    lines.append(
        "Errors are root mean squares. The calibrated figures are cross-validated, at the level "
        "asked for or else the highest that the other samples prove."
    )
    return [*lines, _uncalibrated_verdict(before)]


def _cell(value: float, style: str) -> str:
    if np.isnan(value):
        return "-"
    return f"{value:.0f}" if 10 <= value < 1e6 else format(value, style).rstrip(".")


def _uncalibrated_verdict(before: Performance) -> str:
    total, marked = len(before.contradicts), int(before.contradicts.sum())
    if marked == total:
        return "Without calibration, every observation contradicts the model, and gets no interval."
    held = int(before.holds[~before.contradicts].all(axis=1).sum())
    return (
        f"Without calibration, {marked} of {total} observations contradict the model, and all "
        f"the intervals hold in {held} of the other {total - marked}."
    )
