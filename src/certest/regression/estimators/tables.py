"""Turn a regression's arguments into arrays, keeping their names for messages and summaries."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array

from certest.common.checks import Array


@dataclass(frozen=True, eq=False)
class Table:
    """A matrix of floats, which may still hold NaN, with its labels."""

    values: Array  # (N, columns)
    index: pd.Index
    names: list[str]
    flat: bool  # given with one dimension

    def incomplete_rows(self, drop: bool) -> np.ndarray:
        """Return the rows with a missing value, if they may be dropped; refuse other bad cells."""
        with np.errstate(over="ignore", invalid="ignore"):
            if np.isfinite(self.values.sum()):
                return np.empty(0, dtype=int)
        refused = np.isinf(self.values) if drop else ~np.isfinite(self.values)
        if refused.any():
            row, column = np.argwhere(refused)[0]
            missing = np.isnan(self.values[row, column])
            problem = "missing (NaN)" if missing else f"{self.values[row, column]}"
            others = f", and {refused.sum() - 1} more cells are not finite" * int(refused.sum() > 1)
            raise ValueError(
                f"Row {self.index[row]}, column {self.names[column]!r} is {problem}{others}."
            )
        return np.flatnonzero(np.isnan(self.values).any(axis=1))


def as_table(name: str, given: Any, allow_flat: bool, first_number: int = 0) -> Table:
    """Read an array, a series or a data frame. Unnamed columns get `name` and a number."""
    flat = getattr(given, "ndim", None) == 1
    index, names = None, None
    if isinstance(given, pd.Series) and allow_flat:
        given = given.to_frame(name if given.name is None else given.name)
    if isinstance(given, pd.DataFrame):
        index, names = given.index, [str(column) for column in given.columns]
        _refuse_text(given)
        values = given.to_numpy(dtype=float, na_value=np.nan)
        if not len(values):
            raise ValueError(f"The table of {name} has no rows.")
    else:
        if isinstance(given, np.ma.MaskedArray):
            given = np.ma.filled(given.astype(float), np.nan)
        values = given
        # scikit-learn's check takes a sixth of a small fit's time, and passes such arrays as is.
        plain = type(given) is np.ndarray and given.dtype == float and given.size
        if not (plain and 2 - allow_flat <= given.ndim <= 2):
            values = check_array(
                given,
                dtype=float,
                ensure_2d=not allow_flat,
                ensure_all_finite=False,
                input_name=name,
            )
        flat = values.ndim == 1
        values = values.reshape(len(values), -1)
    numbered = (
        [name] if flat else [f"{name}{first_number + column}" for column in range(values.shape[1])]
    )
    return Table(
        values, pd.RangeIndex(len(values)) if index is None else index, names or numbered, flat
    )


def _refuse_text(frame: pd.DataFrame) -> None:
    for position, kind in enumerate(frame.dtypes):
        if kind.kind in "biuf":
            continue
        column = frame.iloc[:, position]
        if kind.kind != "O" or isinstance(kind, pd.CategoricalDtype):
            raise ValueError(
                f"Column {column.name!r} has the type {kind}; convert it to real numbers, or a "
                "category to indicator columns."
            )
        words = column[pd.to_numeric(column, errors="coerce").isna() & column.notna()]
        if len(words):
            raise ValueError(
                f"Row {words.index[0]}, column {column.name!r} is {words.iloc[0]!r}, not a number."
            )


def check_rows(X: Any, y: Any, x_rows: int, y_rows: int) -> None:
    """Refuse rows that cannot be paired by position."""
    if x_rows != y_rows:
        raise ValueError(f"X has {x_rows} rows, but y has {y_rows}.")
    labelled = isinstance(X, pd.DataFrame) and isinstance(y, pd.DataFrame | pd.Series)
    if labelled and not X.index.equals(y.index) and X.index.isin(y.index).all():
        raise ValueError("X and y have the same row labels in another order; use y.loc[X.index].")
