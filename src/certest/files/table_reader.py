"""The one reader of tables: delimited text and .xlsx, with cells named by line and column."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from certest.common.dates import as_times, is_time
from certest.common.names import key, positions
from certest.files.cell_kinds import (
    MISSING,
    NUMBER_LIKE,
    UNCALCULATED,
    as_numbers,
    is_complex,
    plain,
)
from certest.files.delimited import MOST_CELLS, Delimited
from certest.files.opening import reading

_SKIP = "skip it with --skip-lines {0}, or `skip_lines: {0}` in a problem file"
_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}


class Table:
    """A table whose columns are checked when they are used, so that unused ones do no harm.

    `header` says whether the columns have names; None finds out, helped by the patterns that are
    `wanted`. Without names they are called "1", "2" and so on. `skip_lines` is as in "1,3-4". A
    file with more than `most_lines` is refused before it is parsed. `notes` are for the user.
    """

    def __init__(
        self,
        path: str | Path,
        sheet: str | None = None,
        header: bool | None = None,
        most_lines: int = MOST_CELLS,
        *,
        skip_lines: str | None = None,
        wanted: Sequence[str] | None = None,
    ) -> None:
        self.path = Path(path)
        with reading(self.path):
            self._text = Delimited(self.path, sheet, skip_lines, header, wanted)
            cells = self._text.cells(most_lines)
        for position in cells.columns[[kind.kind == "O" for kind in cells.dtypes]]:
            cells[position] = _stripped(cells[position])
        self._layout, found = self._text.layout, self._text.layout.header
        self.has_header = found.names is not None
        self.notes = [
            f"Line {found.skipped - above} was taken to describe the columns, as units do."
            for above in reversed(range(found.unit_lines))
        ]
        self._cells = cells.drop(self._text.blank_lines(cells))
        if self._cells.empty or not (self.has_header or cells.notna().any(axis=None)):
            raise ValueError(f"{self.path} has no rows of data.")
        self._name_columns()

    @property
    def lines(self) -> pd.Index:
        """Each row's line in the file, which is its row number in a spreadsheet."""
        return self._cells.index

    def find(self, name: str) -> str:
        """The file's own spelling of a column's name."""
        return self.names[self._place(name)]

    def is_numeric(self, name: str) -> bool:
        """Whether the column is meant to hold numbers: half of its cells, or of its values, do."""
        if self._parsed[self._place(name)]:
            return True
        counts = self._raw(name).dropna().astype(str).value_counts()
        numbers = counts.index.map(plain).str.fullmatch(NUMBER_LIKE.pattern)
        return bool(2 * counts[numbers].sum() >= counts.sum() or 2 * numbers.sum() > len(counts))

    def column(self, name: str) -> "pd.Series[Any]":
        """Floats or text, whichever the column is meant to hold."""
        return self.numbers(name) if self.is_numeric(name) else self.text(name)

    def numbers(
        self, name: str, *, allow_complex: bool = False, allow_infinite: bool = False
    ) -> "pd.Series[Any]":
        """The column as floats, NaN where empty. Any other cell is an error, unless allowed."""
        cells = self._raw(name)
        if cells.dtype.kind in "iuf":
            values = cells.astype(float)
        else:
            values = as_numbers(self.text(name), self._layout.decimal, allow_complex)
        usable = values.notna() if allow_infinite else np.isfinite(values)
        if (wrong := cells.notna() & ~usable).any():
            line = wrong.idxmax()
            raise ValueError(f"{self.cell(line, name)} {self._fault(name, line, wrong.sum())}")
        return values

    def text(self, name: str) -> "pd.Series[str]":
        """The column as it was typed, so that 007 stays 007; NaN where empty."""
        cells = self._raw(name)
        if not isinstance(cells.dtype, pd.StringDtype):
            cells = _stripped(
                self._text.as_typed(int(self._cells.columns[self._place(name)])).loc[self.lines]
            )
        if self._text.is_workbook and (pending := cells == UNCALCULATED).any():
            raise ValueError(
                f"{self.cell(pending.idxmax(), name)} is a formula that was never calculated. "
                "Open the workbook in a spreadsheet program, recalculate it and save it."
            )
        return cells

    def is_time(self, name: str) -> bool:
        """Whether the column is meant to hold dates or times of day: most of its first cells do."""
        first = self._raw(name).dropna().iloc[:100]
        return 2 * sum(is_time(str(cell)) for cell in first) > len(first)

    def times(self, name: str, clock: str | None = None) -> "pd.Series[pd.Timestamp]":
        """The column's stamps, NaT where empty. `clock` names a column with their times of day."""
        cells = self.text(name)
        if clock is not None:
            cells = cells.str.replace(r"[ T]00:00:00$", "", regex=True) + " " + self.text(clock)
        if cells.isna().all():
            raise ValueError(f"{self.path}, column {name!r} is empty.")
        readings = as_times(cells)
        if (wrong := cells.notna() & readings[0].isna()).any():
            line: Any = wrong.idxmax()
            raise ValueError(
                f"{self.cell(line, name)} is {cells[line][:60]!r}, which cannot be read as a "
                "time. Write them all alike, as in 2024-03-31 14:05:00."
            )
        if len(readings) == 1:
            return readings[0]
        # Samples that are less than a day apart do not leap by a month at midnight.
        times = readings[0]
        line = (cells.notna() & (readings[0] != readings[1])).idxmax()
        if times.dt.normalize().nunique() == times.count():
            raise ValueError(
                f"{self.cell(line, name)} is {cells[line]!r}, which could give the day or the "
                "month first. Write the dates as in 2024-03-31."
            )
        self.notes.append(f"The time {cells[line]!r} was read as {times[line]}.")
        return times

    def matrix(
        self,
        names: Sequence[str],
        advice: str | None = "",
        *,
        allow_complex: bool = False,
        allow_infinite: bool = False,
    ) -> NDArray[Any]:
        """(rows, names). An empty cell is an error that ends with `advice`, or NaN if None."""
        places = np.array([self._place(name) for name in names], dtype=int)
        values, parsed = np.full((len(self.lines), len(names)), np.inf), self._parsed[places]
        values[:, parsed] = self._cells.iloc[:, places[parsed]]
        for at in np.flatnonzero(np.isinf(values).any(axis=0)).tolist():
            column = self.numbers(
                names[at], allow_complex=allow_complex, allow_infinite=allow_infinite
            ).to_numpy()
            values = values.astype(np.result_type(values, column), copy=False)
            values[:, at] = column
        if advice is not None and np.isnan(values).any():
            self.require_filled(names, advice)
        return values

    def require_filled(self, names: Sequence[str], advice: str) -> None:
        """Name the first missing value in these columns."""
        empty = self._cells.iloc[:, [self._place(name) for name in names]].isna().to_numpy()
        if empty.any():
            row, column = np.argwhere(empty)[0]
            others = f", and so are {empty.sum() - 1} more cells" * int(empty.sum() > 1)
            place = self.cell(self.lines[row], names[column])
            raise ValueError(f"{place} is missing{others}. {advice}".strip())

    def refuse_totals(self) -> None:
        """A last row of totals is no observation."""
        last = self._cells.iloc[-1].dropna()
        if len(last) and key(str(last.iloc[0])).rstrip(":") in _TOTALS:
            labels = self._cells[last.index[0]]
            if (labels == last.iloc[0]).sum() == 1:
                raise ValueError(
                    f"{self.path}, line {self.lines[-1]} is a row of totals ({last.iloc[0]!r}), "
                    f"not data. Remove it, or {_SKIP.format(self.lines[-1])}."
                )

    def cell(self, line: object, name: str) -> str:
        """A cell's place, for messages."""
        return f"{self.path}, line {line}, column {name!r}"

    def _place(self, name: str) -> int:
        if name in self._places:
            return self._places[name]
        return positions([name], self.names, str(self.path), "column")[0]

    def _raw(self, name: str) -> "pd.Series[Any]":
        return self._cells.iloc[:, self._place(name)]

    def _fault(self, name: str, line: Any, count: int) -> str:
        cell = self.text(name)[line]
        fault = f"is {cell[:60]!r}, not a {'real' if is_complex(cell) else 'finite'} number"
        fault += f", nor are {count - 1} more cells." if count > 1 else "."
        if re.fullmatch(r"[-+]?\d*(?:[.,' ]\d+)+", plain(cell)):
            mark = "comma" if self._layout.decimal == "," else "point"
            return f"{fault} Use a decimal {mark} throughout, and no thousands separators."
        is_first = self.has_header and line == self.lines[0]
        if is_first and pd.to_numeric(self._cells.loc[line], errors="coerce").isna().all():
            return (
                f"{fault} If that line holds units or a second header, {_SKIP.format(line)}. If it "
                "holds the names, skip the lines above it."
            )
        return fault

    def _name_columns(self) -> None:
        header = self._layout.header.names or []
        names = [unicodedata.normalize("NFC", name) for name in header]
        names += [""] * (self._layout.width - len(names))
        filled = self._cells.notna().any().tolist()
        kept = [at for at, name in enumerate(names) if name or filled[at]]
        for at in kept[1:] if header else ():
            if not names[at] and self._cells[at].dtype.kind in "iuf":
                raise ValueError(
                    f"{self.path}, line {self._cells[at].first_valid_index()!s} has a number in "
                    f"column {at + 1}, which has no name. Name it, or look for a stray separator."
                )
        self._cells = self._cells[kept]
        self._parsed = np.array([kind.kind in "iuf" for kind in self._cells.dtypes])
        self.names = [names[at] or str(at + 1) * (not header) for at in kept]
        repeated = pd.Index(self.names).duplicated(keep=False)
        self._places = {name: at for at, name in enumerate(self.names) if not repeated[at]}


def _stripped(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    """Text without surrounding spaces and with its accents composed; other cells as they are."""
    if not isinstance(cells.dtype, pd.StringDtype):
        return cells
    distinct = cells.dropna().unique()
    clean = {cell: unicodedata.normalize("NFC", cell.strip()) for cell in distinct}
    return cells.map({old: new for old, new in clean.items() if new not in MISSING}).astype("str")
