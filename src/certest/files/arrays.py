"""Read the arrays that a problem file names, with the names of their rows and columns."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from certest.common.checks import Array, number_array
from certest.common.names import key, overlap, positions, select
from certest.files.binary import BINARY, read_binary
from certest.files.cell_kinds import is_axis, is_identifier
from certest.files.delimited import MOST_CELLS
from certest.files.schema import Source
from certest.files.table_reader import Table
from certest.inverse.models.limits import MOST_READINGS

Names = tuple[str, ...] | None


@dataclass(frozen=True, eq=False)
class Labelled:
    """An array with the names, if any, along its last two axes. `origin` is for messages."""

    values: Array
    origin: str
    rows: Names = None
    columns: Names = None

    @property
    def transposed(self) -> "Labelled":
        values = self.values.mT if self.values.ndim > 1 else self.values
        return Labelled(values, self.origin, self.columns, self.rows)

    def matrix(self, rows: Names = None, columns: Names = None) -> Array:
        """The values, in the order of these names wherever they have some of the same."""
        values = np.atleast_2d(self.values)
        if rows and self.rows and overlap(rows, self.rows):
            values = values[..., positions(rows, self.rows, self.origin, "row"), :]
        if columns and self.columns and overlap(columns, self.columns):
            values = values[..., positions(columns, self.columns, self.origin, "column")]
        return values

    def square(self, names: Names) -> Array:
        """A matrix indexed twice by `names`. The names on one of its sides serve for both."""
        if len(set(self.values.shape)) > 1:
            return self.values
        both = replace(self, rows=self.rows or self.columns, columns=self.columns or self.rows)
        return both.matrix(names, names)

    @property
    def is_vector(self) -> bool:
        """Whether it is one number, one row or one column."""
        return self.values.size == max(self.values.shape, default=1)

    def vector(self, size: int | None = None, names: Names = None) -> Array:
        """`size` entries, from one row or one column; a single number stands for them all."""
        if self.values.ndim == 0:
            return np.full(size or 1, self.values)
        if not self.is_vector:
            raise ValueError(
                f"{self.origin} must be one row or one column, but its shape is "
                f"{self.values.shape}. Choose with `columns` or `rows`."
            )
        row = self if self.values.shape[-1] > 1 else self.transposed
        values = row.matrix(columns=names).ravel()
        if size not in (None, len(values)):
            raise ValueError(f"{self.origin} must have {size} entries, not {len(values)}.")
        return values


def load(
    source: Source,
    folder: Path,
    any_length: bool = False,
    totals: bool = False,
    *,
    allow_complex: bool = False,
    allow_infinite: bool = False,
) -> Labelled:
    """The array that `source` describes. It is complex only if that is allowed and it has to be.

    With `any_length` its rows may pass the limit on readings, and with `totals` one may be a total.
    """
    allowed = {"allow_complex": allow_complex, "allow_infinite": allow_infinite}
    if source.file is None:
        array = Labelled(number_array("It", source.values, 0, 1, 2, 3, **allowed), "It")
    elif (path := source.path(folder)).suffix.lower() in BINARY:
        array = Labelled(read_binary(path, source.variable, any_length, **allowed), str(path))
    else:
        most_lines = MOST_CELLS if any_length else 2 * MOST_READINGS  # blank lines count too
        table = Table(path, source.sheet, source.header, most_lines, skip_lines=source.skip_lines)
        if not totals and not source.rows:
            table.refuse_totals()
        array = _from_table(table, source, allowed)
    if source.scale is not None:
        width = array.values.shape[-1] if array.values.ndim else None
        factors = load(source.scale, folder).vector(width, array.columns)
        array = replace(array, values=(array.values * factors).reshape(array.values.shape))
    if source.normalise:
        array = replace(array, values=normalised(array.values, array.origin))
    return array.transposed if source.transpose else array


def normalised(values: Array, origin: str) -> Array:
    """Each row divided by its sum."""
    sums = values.sum(axis=-1, keepdims=True)
    if (sums <= 0).any():
        raise ValueError(
            f"{origin}: data row {sums.argmin() + 1} has no positive sum to divide by."
        )
    return np.asarray(values / sums)


def label_column(table: Table) -> str | None:
    """The column that names the rows: a first one without a name, or else the first of text."""
    if table.names[0] == "":
        return ""
    return next((name for name in table.names if not table.is_numeric(name)), None)


def _from_table(table: Table, source: Source, allowed: dict[str, bool]) -> Labelled:
    origin = str(table.path)
    labels = label_column(table) if source.labels is None else table.find(source.labels)
    names = [name for name in table.names if name not in (labels, "")]
    if source.columns:
        names = select(source.columns, names, origin, "column")
    elif source.prefix:
        names = select([f"{source.prefix}*"], names, origin, "column")
    else:
        names = [name for name in names if table.is_numeric(name)]
    ignored = select(source.ignore, table.names, origin, "column")
    if not (names := [name for name in names if name not in ignored]):
        raise ValueError(f"{origin} has no column of numbers.")
    values, rows = table.matrix(names, "", **allowed), None
    if not source.columns and not source.prefix:
        _refuse_numbering(table, source, names, values)
    if labels is not None:
        table.require_filled([labels], "Each row needs a name.")
        rows = tuple(table.text(labels))
    if source.rows:
        wanted = set(map(key, select(source.rows, list(dict.fromkeys(rows or ())), origin, "row")))
        kept = [at for at, name in enumerate(rows or ()) if key(name) in wanted]
        values, rows = values[kept], tuple(np.array(rows, dtype=object)[kept])
    if source.prefix:
        names = [name[len(source.prefix) :].lstrip(" _") for name in names]
    return Labelled(values, origin, _informative(rows), _informative(names, table.has_header))


def _refuse_numbering(table: Table, source: Source, names: list[str], values: Array) -> None:
    """Energies or IDs that only say which row is which must not pass for data."""
    if len(names) < 2 or np.iscomplexobj(values) or not np.isfinite(values).all():
        return
    found = [name for at, name in enumerate(names) if is_identifier(name, values[:, at])]
    is_first = names[0] == next(name for name in table.names if name and table.is_numeric(name))
    is_labelled = table.names[0] == "" or source.labels is not None
    if is_first and is_axis(values, names[0], by_name_only=is_labelled):
        found.insert(0, names[0])
    if found:
        raise ValueError(
            f"{table.path}: column {found[0]!r} could label the rows, or hold data. Say which: "
            f'`{"ignore" if source.labels else "labels"}: "{found[0]}"`, or `columns: "*"` to '
            "keep every column."
        )
    if source.header is None and not table.has_header and len(values) > 2 and is_axis(values.T):
        raise ValueError(
            f"{table.path}: line {table.lines[0]} could label the columns, or hold data. Say "
            "which: `header: true` or `false`."
        )


def _informative(names: list[str] | Names, present: bool = True) -> Names:
    """Names that merely count from 0 or 1 say no more than the order does."""
    if not names or not present:
        return None
    counts = ([str(at) for at in range(start, start + len(names))] for start in (0, 1))
    return None if list(names) in counts else tuple(names)
