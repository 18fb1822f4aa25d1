"""Read a data frame or series of any library as an array, keeping its names and row labels."""

from dataclasses import dataclass
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np

from certest.common.archive import storable
from certest.common.checks import Array


@dataclass(frozen=True, eq=False)
class NamedArray:
    """The numbers of a data frame, or of a series as one column."""

    values: Array  # (N, columns), NaN where a value is missing; it may be a view of the frame
    names: list[str]
    labels: Any  # a pandas index, or None if the library has no row labels
    flat: bool  # given as a series


@storable
@dataclass(frozen=True, eq=False)
class SavedLabels:
    """Row labels as a file holds them: numbers, dates and durations as such, the rest as text."""

    levels: tuple[np.ndarray, ...]
    names: tuple[str | None, ...]
    zones: tuple[str | None, ...]  # of dates, which are stored in UTC

    @classmethod
    def of(cls, labels: Any) -> Self:
        import pandas as pd

        index = labels if isinstance(labels, pd.Index) else pd.Index(labels)
        levels: list[Any] = [index.get_level_values(at) for at in range(index.nlevels)]
        zones = [getattr(level, "tz", None) for level in levels]
        arrays = [
            np.asarray(level.tz_convert(None) if zone else level)
            for level, zone in zip(levels, zones, strict=True)
        ]
        return cls(
            tuple(each if each.dtype.kind in "biufmM" else each.astype(str) for each in arrays),
            tuple(None if name is None else str(name) for name in index.names),
            tuple(zone and str(zone) for zone in zones),
        )

    def restored(self) -> Any:
        """Return the pandas index."""
        import pandas as pd

        levels = [
            pd.DatetimeIndex(values, tz="UTC").tz_convert(zone) if zone else pd.Index(values)
            for values, zone in zip(self.levels, self.zones, strict=True)
        ]
        if len(levels) == 1:
            return levels[0].rename(self.names[0])
        return pd.MultiIndex.from_arrays(levels, names=list(self.names))


def read_frame(name: str, given: object) -> NamedArray | None:
    """Return the contents of a data frame or series, or None if `given` is neither.

    A series without a name is called `name`. Dates, categories and text that is not a number
    raise a ValueError that names the column.
    """
    if isinstance(given, np.ndarray | list | tuple):
        return None
    labels = row_labels(given)
    native: Any = given
    names = None
    if labels is not None and native.ndim == 2:
        # pandas allows what narwhals refuses: columns that share a name.
        names = [str(column) for column in native.columns]
        if all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in native.dtypes):
            return NamedArray(native.to_numpy(dtype=float), names, labels, flat=False)
        native = native.set_axis(range(len(names)), axis=1)
    table = nw.from_native(native, allow_series=True, pass_through=True)
    if isinstance(table, nw.LazyFrame):
        table = table.collect()
    columns: list[Any]
    if isinstance(table, nw.Series):
        columns, names = [table], [name if table.name in (None, "") else str(table.name)]
    elif isinstance(table, nw.DataFrame):
        columns, names = list(table.iter_columns()), names or [str(each) for each in table.columns]
    else:
        return None
    values = np.empty((len(table), len(columns)), order="F")
    for position, column in enumerate(columns):
        values[:, position] = _numbers(column, names[position], labels)
    return NamedArray(values, names, labels, flat=isinstance(table, nw.Series))


def row_labels(given: object) -> Any:
    """Return the index of a pandas frame or series, or None for anything else."""
    pandas_like = nw.dependencies.is_pandas_like_dataframe, nw.dependencies.is_pandas_like_series
    return getattr(given, "index", None) if any(test(given) for test in pandas_like) else None


def check_row_labels(**inputs: object) -> None:
    """Refuse inputs that are paired by position, if their labels show that they should not be.

    That is so when two of them have the same labels in another order, as after one is sorted or
    shuffled. Inputs with other labels, such as a shifted series, are paired as they stand.
    """
    labelled = [(name, row_labels(given)) for name, given in inputs.items()]
    labelled = [(name, labels) for name, labels in labelled if labels is not None]
    for position, (name, labels) in enumerate(labelled):
        for first, reference in labelled[:position]:
            if len(labels) != len(reference) or labels.equals(reference):
                continue
            if reference.isin(labels).all():
                raise ValueError(
                    f"{first} and {name} have the same row labels in another order; "
                    f"use {name}.loc[{first}.index]."
                )


def _numbers(column: "nw.Series[Any]", name: str, labels: Any) -> Array:
    kind = column.dtype
    if kind.is_numeric() or kind == nw.Boolean:
        return np.asarray(column.cast(nw.Float64).to_numpy(), dtype=float)
    missing = column.is_null().to_numpy()
    if kind.is_temporal():
        raise ValueError(
            f"Column {name!r} has the type {column.to_native().dtype}; convert it to real numbers, "
            "such as the days since a date of your choice."
        )
    if kind not in (nw.String, nw.Object) and not missing.all():
        raise ValueError(
            f"Column {name!r} has the type {column.to_native().dtype}; convert it to real numbers, "
            "or a category to indicator columns."
        )
    numbers = np.full(len(column), np.nan)
    for row, cell in enumerate(column.to_list()):
        try:
            numbers[row] = np.nan if missing[row] else float(cell)
        except (TypeError, ValueError):
            label = row if labels is None else labels[row]
            raise ValueError(f"Row {label}, column {name!r} is {cell!r}, not a number.") from None
    return numbers
