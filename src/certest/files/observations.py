"""Read observations in the order of an estimator's rows, and pair them with known truths."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from certest.common.checks import Array, number_array
from certest.common.names import key, listed, overlap, select
from certest.files.arrays import Labelled, Names, label_column
from certest.files.binary import BINARY, read_stored
from certest.files.channels import read_tiff_cube
from certest.files.picture_formats import TIFFS
from certest.files.regressions import DROP_ADVICE
from certest.files.table_reader import Table
from certest.inverse.estimators.model_readings import require_alike


@dataclass(frozen=True, eq=False)
class Observations:
    """`values` (batch, m), or (batch, samples, m) once grouped, and a row of `labels` for each."""

    values: Array
    labels: pd.DataFrame
    by_name: bool = False
    dropped: int = 0
    kept: Any = None  # once complete, the positions that these had among all observations
    grid: tuple[int, ...] = ()  # the rows and columns of a cube
    tags: dict[str, Any] = field(default_factory=dict)  # its pixel size, if it is a TIFF file

    def complete(self, in_part: bool = False) -> "Observations":
        """Without the observations that have a missing value or, `in_part`, nothing else."""
        present = np.isfinite(self.values.reshape(len(self.values), -1))
        kept = np.asarray(present.any(axis=1) if in_part else present.all(axis=1))
        if not kept.any():
            raise ValueError(
                "Every observation has a missing value. Intervals can use the other readings "
                "(--kind intervals), unless they are calibrated, normalised or for repeats."
            )
        values, labels = self.values[kept], self.labels.loc[kept]
        return replace(
            self,
            values=values,
            labels=labels,
            dropped=int((~kept).sum()),
            kept=np.flatnonzero(kept),
        )

    def require_same_rows(self, other: "Observations", files: str) -> None:
        """Raise unless `other` has as many observations, with the same values of shared labels."""
        if len(self.values) != len(other.values):
            counts = f"{len(other.values)} and {len(self.values)}"
            raise ValueError(f"{files} must have the same observations, but they have {counts}.")
        for name in self.labels.columns[1:].intersection(other.labels.columns[1:]):
            if self.labels[name].tolist() != other.labels[name].tolist():
                raise ValueError(f"{files} differ in {name!r}. Put their rows in one order.")

    def grouped(self, samples: int, by: str | None, ignore: Sequence[str] = ()) -> "Observations":
        """Repeats of one signal: consecutive rows, or those that share the label `by`.

        Consecutive rows must agree in every label but those to `ignore`.
        """
        total = len(self.values)
        if by is None:
            if total % samples:
                raise ValueError(
                    f"The estimator takes {samples} repeats for each estimate, but there are "
                    f"{total} observations, which is no multiple of that."
                )
            own = self.labels.iloc[:, 1:]
            free = select(ignore, list(own.columns), "The table", "label column")
            advice = "Pass --group {name} if it names the signal, and else --ignore {name}."
            labels = {str(name): cells.tolist() for name, cells in own.items() if name not in free}
            require_alike(labels, samples, advice)
            order = np.arange(total)
        else:
            (by,) = select([by], list(self.labels.columns), "The table", "label column")
            groups, names = pd.factorize(self.labels[by].fillna(""))
            if (wrong := (sizes := np.bincount(groups)) != samples).any():
                raise ValueError(
                    f"The estimator takes {samples} repeats for each estimate, but "
                    f"{names[wrong.argmax()]!r} has {sizes[wrong.argmax()]}."
                )
            order = np.argsort(groups, kind="stable")
        values = self.values[order].reshape(total // samples, samples, -1)
        return replace(self, values=values, labels=self.labels.iloc[order[::samples]], grid=())


def read_observations(
    path: Path,
    m: int,
    names: Names = None,
    *,
    ignore: Sequence[str] = (),
    labels: Sequence[str] = (),
    kind: str = "observations",
    transpose: bool = False,
    header: bool | None = None,
    allow_missing: bool = False,
    part: str | None = None,
    skip_lines: str | None = None,
    allow_complex: bool = False,
) -> Observations:
    """One observation of `m` numbers a row. `part` is a sheet or a variable.

    Columns are matched to `names` if they have any in common, and otherwise taken in order. A
    table is read by columns if its row labels are `names`, or if it is one column of `m` numbers.
    The columns `labels` are ignored if the table has them. `kind` says what `names` are of.
    """
    if path.suffix.lower() in (*BINARY, *TIFFS):
        found = _from_array(path, m, part, transpose, allow_missing, allow_complex)
        return _checked(found, m, path, kind)

    table = _table(path, part, header, names, skip_lines)
    advice = None if allow_missing else DROP_ADVICE
    ignored = {"", *select(ignore, table.names, str(path), "column")}
    ignored |= {name for name in table.names if key(name) in map(key, labels)}
    kept = [name for name in table.names if name not in ignored]
    by_name = bool(names and table.has_header and overlap(names, kept))
    if names and by_name and not transpose:
        used = _named_columns(table, names, kind, allow_missing)
    else:
        naming = _naming_column(table, names)
        used = [name for name in kept if name != naming and table.is_numeric(name)]
        if transpose or naming is not None or (len(used) == 1 < m == len(table.lines)):
            numbers = table.matrix(used, advice, allow_complex=allow_complex)
            found = _by_columns(table, numbers, used, naming, names, allow_missing)
            return _checked(found, m, path, kind)
    table.refuse_totals()
    others = {name or "label": table.text(name) for name in table.names if name not in used}
    cells = pd.concat([table.lines.to_frame(), pd.DataFrame(others, table.lines)], axis=1)
    numbers = table.matrix(used, advice, allow_complex=allow_complex)
    if names and by_name and not transpose and allow_missing:
        numbers = _with_gaps(Labelled(numbers.T, str(path), tuple(used)), names).T
    return _checked(Observations(numbers, cells, by_name), m, path, kind, used)


def _from_array(
    path: Path, m: int, part: str | None, transpose: bool, allow_missing: bool, allow_complex: bool
) -> Observations:
    """A matrix has an observation in each row, and a cube in each pixel."""
    is_tiff = path.suffix.lower() in TIFFS
    stored, tags = read_tiff_cube(path) if is_tiff else (read_stored(path, part), {})
    missing = np.isnan(stored) & allow_missing
    values = number_array(
        str(path), np.where(missing, 0, stored), 0, 1, 2, 3, allow_complex=allow_complex
    )
    values = np.atleast_2d(np.where(missing, np.nan, values))
    values = values.mT if transpose or values.shape == (m, 1) else values
    # MATLAB's last axis comes first when it is read.
    is_first = values.shape[-1] != m or path.suffix.lower() == ".mat"
    if values.ndim == 3 and len(values) == m and is_first and not (is_tiff or transpose):
        values = np.moveaxis(values, 0, -1)
    flat, grid = values.reshape(-1, values.shape[-1]), values.shape[:-1] * (values.ndim == 3)
    labels = pd.DataFrame({"observation": np.arange(1, len(flat) + 1)})
    return Observations(flat, labels, grid=grid, tags=tags)


def _table(
    path: Path, sheet: str | None, header: bool | None, names: Names, skip_lines: str | None
) -> Table:
    """Names that are numbers, such as wavelengths, make a header that looks like data."""
    if header is None and names and names[0][:1].isdigit():
        with suppress(ValueError):
            table = Table(path, sheet, header=True, skip_lines=skip_lines)
            if set(map(key, names)) <= set(map(key, table.names)):
                return table
    return Table(path, sheet, header, skip_lines=skip_lines)


def _named_columns(table: Table, names: Sequence[str], kind: str, allow_missing: bool) -> list[str]:
    present = set(map(key, table.names))
    if (absent := [name for name in names if key(name) not in present]) and not allow_missing:
        raise ValueError(
            f"{table.path} lacks the estimator's {kind} {listed(absent)}. "
            f"Its other columns are {listed(sorted(set(table.names) - set(names))) or 'none'}."
        )
    return [table.find(name) for name in names if name not in absent]


def _naming_column(table: Table, names: Names) -> str | None:
    """The column whose cells are the observations' names, if there is one."""
    if names is None:
        return None
    if (first := label_column(table)) is not None and not table.is_numeric(first):
        return first if overlap(names, table.text(first).dropna()) else None
    first = table.names[0]
    is_named = len(table.lines) >= len(names) and {*names} <= {*table.text(first)}
    return first if is_named else None


def _by_columns(
    table: Table,
    numbers: Array,
    used: list[str],
    naming: str | None,
    names: Names,
    allow_missing: bool,
) -> Observations:
    rows = None if naming is None else tuple(table.text(naming).fillna(""))
    given = Labelled(numbers, str(table.path), rows)
    values = (
        _with_gaps(given, names) if names and rows and allow_missing else given.matrix(names)
    ).T
    return Observations(values, pd.DataFrame({"column": used}), naming is not None)


def _with_gaps(given: Labelled, names: Sequence[str]) -> Array:
    """The rows `names`, with NaN for any that the table lacks."""
    present = set(map(key, given.rows or ()))
    absent = [name for name in names if key(name) not in present]
    values = np.vstack([given.values, np.full((len(absent), given.values.shape[1]), np.nan)])
    return Labelled(values, given.origin, (*(given.rows or ()), *absent)).matrix(tuple(names))


def _checked(
    found: Observations, m: int, path: Path, kind: str, used: Sequence[str] = ()
) -> Observations:
    rows, width = found.values.shape
    if width == m:
        return found
    advice = "Leave out other columns of numbers with --ignore." * bool(used and width > m)
    if rows == m:
        advice = "If each observation is a column, pass --transpose."
    elif width == 1:
        advice = f"Read downwards it has {rows}, since an empty line is no row."
    takes = f"takes {m} numbers for each observation"
    if kind != "observations":
        takes, advice = f"has {m} {kind}", ""
    columns = f" ({listed(used)})" if used and not used[0].isdigit() else ""
    raise ValueError(f"The estimator {takes}, but {path} has {width}{columns}. {advice}".strip())


def paired(
    found: Observations, truths: Observations, path: Path
) -> tuple[Observations, str | None]:
    """`truths` with a row for each of `found`, and the label that pairs them, if not their order.

    That label is a column that names each sample once in `truths`: one that both tables have,
    or else the first of each, if those share a name of a sample.
    """
    ours, theirs = _naming_columns(found), _naming_columns(truths)
    pairs = [(mine, other) for other in theirs for mine in ours if key(mine) == key(other)]
    for mine, other in [*pairs, *zip(ours[:1], theirs[:1], strict=False)]:
        wanted, known = _keys(found.labels[mine]), _keys(truths.labels[other])
        distinct = np.flatnonzero(~pd.DataFrame(truths.values, known).reset_index().duplicated())
        if not known[distinct].is_unique or not wanted.isin(known).any():
            continue
        if (rows := known[distinct].get_indexer(wanted)).min() < 0:
            absent = found.labels[mine][rows < 0].unique()
            raise ValueError(f"{path} has no truth for the {mine} {listed(absent)}.")
        rows = distinct[rows]
        return replace(truths, values=truths.values[rows], labels=truths.labels.iloc[rows]), mine
    if len(found.values) != len(truths.values):
        raise ValueError(
            f"There are {len(found.values)} observations, but {path} has {len(truths.values)} "
            "truths. Give both tables a column that names each sample, or the same rows."
        )
    for mine, other in pairs:
        if not _keys(found.labels[mine]).equals(_keys(truths.labels[other])):
            raise ValueError(
                f"The column {other!r} of {path} neither names the observations' samples once "
                "each, nor agrees with theirs row by row, so the rows cannot be paired."
            )
    return truths, None


def _naming_columns(table: Observations) -> Sequence[str]:
    """The user's own labels, which follow the line numbers unless they are column names."""
    names = list(table.labels.columns)
    return names if names[0] == "column" else names[1:]


def _keys(cells: "pd.Series[str]") -> pd.Index:
    return pd.Index([key(str(cell)) for cell in cells], name="sample")
