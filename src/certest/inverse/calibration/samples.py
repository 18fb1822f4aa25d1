"""Check the samples of known truth that a user gives, and find which rows are repeats."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array, real_array
from certest.common.frames import read_frame
from certest.common.names import or_numbered, overlap, positions
from certest.inverse.intervals.estimator import IntervalEstimator


def known_truths(
    estimator: IntervalEstimator, truths: Any, rows: int
) -> tuple[Array, list[str] | None]:
    """The truths (rows, nu) in the estimator's order, and the quantities' names if any has some."""
    names, quantities = estimator.notes.get("targets"), len(estimator.problem.B)
    if getattr(truths, "ndim", 2) == 2 and names and hasattr(truths, "columns"):
        columns = list(truths.columns)
        if overlap(names, map(str, columns)):
            places = positions(names, list(map(str, columns)), "truths", "column")
            truths = truths[[columns[at] for at in places]]
    if frame := read_frame("truths", truths):
        truths, names = frame.values, names or frame.names
    values = real_array("truths", truths, 1, 2)
    if values.ndim == 1 and 1 in (rows, quantities):
        values = values.reshape(-1, 1) if quantities == 1 else values[None]
    if values.shape != (rows, quantities):
        raise ValueError(
            f"truths must have shape {(rows, quantities)}: a row for each observation, and a "
            f"column for each quantity of B x. Its shape is {values.shape}."
        )
    _require_possible(values, *estimator.prior_ranges, or_numbered(names, "x", quantities))
    return values, names


def _require_possible(truths: Array, least: Array, greatest: Array, names: list[str]) -> None:
    """Intervals are cut to the set's ranges, which is valid only if truths lie in them."""
    excess = np.abs(truths - np.clip(truths, least, greatest))
    if (outside := excess > 1e-9 * np.abs(truths).max(axis=0)).any():
        row, at = np.argwhere(outside)[0]
        raise ValueError(
            f"The true {names[at]} of sample {row + 1} is {truths[row, at]:g}, but the signal set "
            f"allows only {least[at]:.6g} to {greatest[at]:.6g}. Check the units, or widen the set."
        )


def sample_numbers(groups: Any, truths: Array) -> NDArray[np.intp]:
    """(rows,): each row's sample, counted from 0. Without `groups`, equal truths are one sample."""
    if groups is None:
        return np.unique(truths + 0.0, axis=0, return_inverse=True)[1].ravel()
    import pandas as pd

    labels = np.asarray(groups, dtype=object)
    if labels.shape != (len(truths),):
        raise ValueError(
            f"groups must have one label for each of the {len(truths)} observations, but its "
            f"shape is {labels.shape}."
        )
    numbers: NDArray[np.intp] = pd.factorize(labels)[0]
    if (numbers < 0).any():
        raise ValueError(f"groups has no label for observation {numbers.argmin() + 1}.")
    return numbers
