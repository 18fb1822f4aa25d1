"""The design matrix and its row weights, as the fit and the certificate both take them."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from certest.common.checks import Array, nonnegative, real_array
from certest.regression.models.matrices import row_blocks


@dataclass(frozen=True, eq=False)
class Design:
    """A checked design, with the names of its columns and the labels of its rows."""

    matrix: Array  # (N, n), with the intercept's ones last
    intercept: bool
    columns: list[str]  # without the intercept
    index: Collection[object]
    sample_weight: Array | None


def read_design(X: ArrayLike, intercept: bool, sample_weight: ArrayLike | None) -> Design:
    """Read an array or a data frame. Only a data frame loads pandas and scikit-learn."""
    shape: tuple[int, ...] = getattr(X, "shape", ())
    columns: Array
    index: Collection[object]
    if intercept and len(shape) == 2 and shape[0] > 0 and shape[1] == 0:
        columns, names, index = np.empty(shape), list[str](), range(shape[0])
    elif hasattr(X, "iloc"):
        from certest.regression.estimators.tables import as_table

        table = as_table("x", X, allow_flat=True)
        table.incomplete_rows(drop=False)
        columns, names, index = real_array("X", table.values, 2), table.names, table.index
    else:
        columns = real_array("X", X, 1, 2)
        columns, index = columns.reshape(len(columns), -1), range(len(columns))
        names = [f"column {number}" for number in range(columns.shape[1])]
    weights = None if sample_weight is None else sample_weights(sample_weight, len(columns))
    return Design(design_matrix(columns, intercept), intercept, names, index, weights)


def design_matrix(columns: Array, intercept: bool) -> Array:
    """Copy `columns` into a matrix stored by columns, with ones last if there is an `intercept`."""
    total, width = columns.shape
    design = np.empty((total, width + intercept), order="F")
    for part in row_blocks(*design.shape):
        design[part, :width] = columns[part]
    design[:, width:] = 1
    return design


def sample_weights(given: Any, rows: int) -> Array:
    """Return `given` as (rows,) nonnegative weights; one number stands for all, and None for 1."""
    weights = real_array("sample_weight", 1 if given is None else given, 0, 1)
    if weights.shape not in [(), (rows,)]:
        raise ValueError(f"sample_weight has {len(weights)} entries, but X has {rows} rows.")
    nonnegative(f"sample_weight[{weights.argmin()}]", weights.min())
    return np.full(rows, weights)
