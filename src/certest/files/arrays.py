"""Read the arrays that a problem file names, with the names of their rows and columns."""

import zipfile
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import IO

import numpy as np

from certest.common.checks import Array, real_array
from certest.files.names import key, overlap, positions, select
from certest.files.opening import pick, reading
from certest.files.schema import Source
from certest.files.tables import MOST_CELLS, Table
from certest.inverse.models.limits import LARGEST_ARRAY, LARGEST_SIDE

Names = tuple[str, ...] | None
BINARY = (".npy", ".npz", ".mat")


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


def load(source: Source, folder: Path, any_length: bool = False, totals: bool = False) -> Labelled:
    """The array that `source` describes.

    With `any_length` its rows may pass the limit of a side, and with `totals` one may be a total.
    """
    if source.file is None:
        array = Labelled(real_array("It", source.values, 0, 1, 2, 3), "It")
    elif (path := source.path(folder)).suffix.lower() in BINARY:
        array = Labelled(read_binary(path, source.variable, any_length), str(path))
    else:
        most_lines = MOST_CELLS if any_length else 2 * LARGEST_SIDE  # blank lines count too
        table = Table(path, source.sheet, source.header, most_lines)
        if not totals and not source.rows:
            table.refuse_totals()
        array = _from_table(table, source)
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


def _from_table(table: Table, source: Source) -> Labelled:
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
    values, rows = table.matrix(names), None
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


def _informative(names: list[str] | Names, present: bool = True) -> Names:
    """Names that merely count from 0 or 1 say no more than the order does."""
    if not names or not present:
        return None
    counts = ([str(at) for at in range(start, start + len(names))] for start in (0, 1))
    return None if list(names) in counts else tuple(names)


def read_binary(path: Path, variable: str | None, any_length: bool = False) -> Array:
    """An array from a .npy, .npz or .mat file. Its size is checked before it is loaded."""
    with reading(path):
        if path.suffix.lower() == ".mat":
            values = _read_matlab(path, variable, any_length)
        elif path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                values = _read_numpy(file, any_length)
        else:
            with zipfile.ZipFile(path) as archive:
                members = {name.removesuffix(".npy"): name for name in archive.namelist()}
                with archive.open(members[pick(variable, list(members), "variable")]) as file:
                    values = _read_numpy(file, any_length)
    return real_array(str(path), values, 0, 1, 2, 3)


def _require_room(shape: tuple[int, ...], any_length: bool) -> None:
    if max(shape[-1 if any_length else -2 :], default=0) > LARGEST_SIDE:
        raise ValueError(f"its shape {shape} is past the limit of {LARGEST_SIDE:,} a side.")
    if prod(shape) > LARGEST_ARRAY:
        raise ValueError(f"its shape {shape} is past the limit of {LARGEST_ARRAY:,} numbers.")


def _read_numpy(file: IO[bytes], any_length: bool) -> Array:
    npy = np.lib.format
    is_first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.kind not in "biufc":
        raise ValueError(f"it holds values of type {dtype}, not numbers.")
    _require_room(shape, any_length)
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _read_matlab(path: Path, variable: str | None, any_length: bool) -> Array:
    """MATLAB stacks matrices along the last axis, so (m, n, q) comes back as (q, m, n)."""
    from scipy.io import matlab  # slow to import

    try:
        contents = {name: (shape, kind) for name, shape, kind in matlab.whosmat(path)}
        name = pick(variable, list(contents), "variable")
        shape, kind = contents[name]
        if kind in ("cell", "struct", "char", "object", "function", "opaque"):
            raise ValueError(f"{name!r} is a {kind} array, not one of numbers.")
        _require_room(shape[2:] + shape[:2], any_length)
        values: Array = matlab.loadmat(path, variable_names=[name])[name]
    except NotImplementedError:
        raise ValueError("it is in MATLAB's format 7.3. Save it with save(..., '-v7').") from None
    except (matlab.MatReadError, OSError, IndexError, TypeError) as error:
        raise ValueError(f"it is not an intact MATLAB file ({error}).") from None
    return np.moveaxis(values, -1, 0) if values.ndim == 3 else values
