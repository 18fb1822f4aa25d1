"""Turn a regression's arguments into arrays, keeping their names for messages and summaries."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils.validation import check_array

from certest.common.checks import Array, choice, flag
from certest.common.frames import NamedArray, check_row_labels, read_frame
from certest.regression.models.design_matrix import (
    Design,
    design_matrix,
    read_groups,
    refuse_cells,
    sample_weights,
)

MOST_DENSE_ENTRIES = 5 * 10**8


@dataclass(frozen=True, eq=False)
class Data:
    """What is to be fitted. A row with an empty cell is all zeros, and has no weight."""

    design: Design
    responses: Array  # (N, m)
    outputs: list[str]
    flat: bool  # y had one dimension
    dropped: NDArray[np.intp]
    index: pd.Index

    @property
    def used(self) -> slice | NDArray[np.intp]:
        """The rows that have a sample weight."""
        weights = self.design.sample_weight
        return slice(None) if weights is None or weights.all() else np.flatnonzero(weights)

    @property
    def unequal_weights(self) -> Array | None:
        """The sample weights of the `used` rows, or None if they are all the same."""
        weights = self.design.sample_weight
        return None if weights is None or not np.ptp(weights[self.used]) else weights[self.used]

    def without(self, rows: NDArray[np.intp]) -> "Data":
        """Return the same data, with no weight on `rows`."""
        weights = sample_weights(self.design.sample_weight, len(self.responses))
        weights[rows] = 0
        return replace(self, design=replace(self.design, sample_weight=weights))

    def residuals(self, coefficients: Array) -> Array:
        """Return y minus the fit, (N, m), with NaN in the rows that were dropped."""
        with np.errstate(over="ignore", invalid="ignore"):
            residuals: Array = self.responses - self.design.matrix @ coefficients
            if not np.isfinite(residuals.sum()):  # a fill value in X, times its coefficient
                residuals = np.nan_to_num(residuals, nan=1e308, posinf=1e308, neginf=-1e308)
        residuals[self.dropped] = np.nan
        return residuals


def read_data(
    X: Any, y: Any, sample_weight: Any, groups: Any, fit_intercept: bool, missing: str
) -> Data:
    """Check and copy the arguments of `fit`."""
    intercept = flag("fit_intercept", fit_intercept)
    drop = choice("missing", missing, ("raise", "drop")) == "drop"
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    responses = read_columns("y", y, allow_flat=True)
    total = len(responses.values)
    columns = NamedArray(np.empty((total, 0)), [], None, flat=False)
    if X is not None:
        columns = read_columns("x", X, allow_flat=False)
    if len(columns.values) != total:
        raise ValueError(f"X has {len(columns.values)} rows, but y has {total}.")
    check_row_labels(X=X, y=y, sample_weight=sample_weight, groups=groups)
    if not (columns.names or intercept) or not responses.names:
        raise ValueError("There is nothing to fit: give y a column, and X one or an intercept.")
    dropped = np.union1d(incomplete_rows(columns, drop), incomplete_rows(responses, drop))

    matrix, values = design_matrix(columns.values, intercept), responses.values.copy()
    weights = None
    if sample_weight is not None or len(dropped):
        weights = sample_weights(sample_weight, total)
        weights[dropped], matrix[dropped, : len(columns.names)], values[dropped] = 0, 0, 0
        if not weights.any():
            raise ValueError("No row is left to fit: each has zero weight or an empty cell.")
    index = _index(responses if columns.labels is None else columns)
    design = Design(matrix, intercept, columns.names, index, weights, read_groups(groups, total))
    return Data(design, values, responses.names, responses.flat, dropped, index)


def read_columns(name: str, given: Any, allow_flat: bool) -> NamedArray:
    """Read an array, a sparse matrix, a series or a data frame. It may hold NaN."""
    table = read_frame(name, given)
    if table is not None and (allow_flat or not table.flat):
        if not len(table.values):
            raise ValueError(f"The table of {name} has no rows.")
        return table
    if issparse(given):
        if np.prod(given.shape, dtype=float) > MOST_DENSE_ENTRIES:
            raise ValueError(
                f"{name} is sparse, with the shape {given.shape}. It is fitted as a dense matrix, "
                f"of at most {MOST_DENSE_ENTRIES:.0e} entries."
            )
        given = given.toarray()
    if isinstance(given, np.ma.MaskedArray):
        given = np.ma.filled(given.astype(float), np.nan)
    # scikit-learn's check takes a sixth of a small fit's time, and passes such arrays as is.
    plain = type(given) is np.ndarray and given.dtype == float and given.size
    if not (plain and 2 - allow_flat <= given.ndim <= 2):
        if getattr(getattr(given, "dtype", None), "kind", "") in ("m", "M"):
            raise ValueError(f"{name} has the type {given.dtype}; convert it to real numbers.")
        given = check_array(
            given, dtype=float, ensure_2d=not allow_flat, ensure_all_finite=False, input_name=name
        )
    values, flat = given.reshape(len(given), -1), given.ndim == 1
    names = [name] if flat else [f"{name}{column}" for column in range(values.shape[1])]
    return NamedArray(values, names, None, flat)


def incomplete_rows(table: NamedArray, drop: bool) -> NDArray[np.intp]:
    """Return the rows with a missing value, if they may be dropped; refuse other bad cells."""
    values = table.values
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite(np.einsum("kj->", values)):  # the quickest sum that wakes no BLAS threads
            return np.empty(0, dtype=np.intp)
    refused = np.isinf(values) if drop else ~np.isfinite(values)
    refuse_cells(refused, values, _index(table), table.names)
    return np.flatnonzero(np.isnan(values).any(axis=1))


def _index(table: NamedArray) -> pd.Index:
    return pd.RangeIndex(len(table.values)) if table.labels is None else table.labels
