"""How an estimator does on samples of known truth, in numbers and as a table."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.common.summary import Section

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


def performance_table(names: list[str], before: Performance, after: Performance) -> list[Section]:
    """The sections of a summary that compare the uncalibrated estimator with the calibrated one."""
    import pandas as pd

    styles = {"error": "#.2g", "width": "#.2g", "coverage": ".0%"}
    cells = {
        (title, measure): [_cell(value, style) for value in getattr(performance, measure)]
        for title, performance in {"uncalibrated": before, "calibrated": after}.items()
        for measure, style in styles.items()
    }
    title = (
        "Errors are root mean squares, and widths are means from end to end. The calibrated "
        "figures are cross-validated. If holding samples out leaves too few for the level that "
        "was asked for, they are at the highest level that the rest allow."
    )
    if len(names) > _MOST_LISTED:
        title += f" The first {_MOST_LISTED} of {len(names)} quantities are listed."
    table = pd.DataFrame(cells, names).head(_MOST_LISTED)
    return [Section(title, table), Section(_uncalibrated_verdict(before))]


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
