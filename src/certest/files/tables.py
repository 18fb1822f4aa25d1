"""The one reader of tables: delimited text and .xlsx, with cells named by line and column."""

import io
import unicodedata
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from certest.common.checks import Array
from certest.files.layout import MISSING, NUMBER_LIKE, SPACES, find_layout, plain
from certest.files.names import key, positions
from certest.files.opening import reading, sheet_as_text

MOST_CELLS = 2**27
MOST_COLUMNS = 2**14
_SAMPLE_LINES = 60
_SAMPLE_CHARACTERS = 2**20
# From 3.1 on, pandas converts every number exactly, and deprecates this option.
_EXACT = {"float_precision": "round_trip"} if pd.__version__.startswith("3.0") else {}
_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}


class Table:
    """A table whose columns are checked when they are used, so that unused ones do no harm.

    `header` says whether the columns have names; None finds out. Without names they are called
    "1", "2" and so on. A file with more than `most_lines` is refused before it is parsed.
    """

    def __init__(
        self,
        path: str | Path,
        sheet: str | None = None,
        header: bool | None = None,
        most_lines: int = MOST_CELLS,
    ) -> None:
        self.path = Path(path)
        with reading(self.path):
            self._workbook = sheet_as_text(self.path, sheet)
            self._layout = find_layout(self._first_lines(), header)
            self._require_room(most_lines)
            cells = self._parse()
        for position in cells.columns[[kind.kind == "O" for kind in cells.dtypes]]:
            cells[position] = _stripped(cells[position])
        self.has_header = self._layout.header is not None
        self._cells = cells.drop(self._blank_lines(cells))
        if self._cells.empty:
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
        numbers = counts.index.map(plain).str.fullmatch(NUMBER_LIKE)
        return bool(2 * counts[numbers].sum() >= counts.sum() or 2 * numbers.sum() > len(counts))

    def column(self, name: str) -> "pd.Series[Any]":
        """Floats or text, whichever the column is meant to hold."""
        return self.numbers(name) if self.is_numeric(name) else self.text(name)

    def numbers(self, name: str) -> "pd.Series[float]":
        """The column as floats, NaN where empty. Any other cell is an error."""
        cells = self._raw(name)
        if cells.dtype.kind in "iuf":
            values = cells.astype(float)
        else:
            text = self.text(name).map(plain, na_action="ignore").astype("str")
            if self._layout.decimal == ",":
                text = text.str.translate(str.maketrans(",.", ".?"))
            values = text.where(pd.to_numeric(text, errors="coerce").notna()).astype(float)
        if (wrong := cells.notna() & ~np.isfinite(values)).any():
            line = wrong.idxmax()
            raise ValueError(f"{self.cell(line, name)} {self._fault(name, line, wrong.sum())}")
        return values

    def text(self, name: str) -> "pd.Series[str]":
        """The column as it was typed, so that 007 stays 007; NaN where empty."""
        cells = self._raw(name)
        if not isinstance(cells.dtype, pd.StringDtype):
            typed = self._parse(usecols=[cells.name], dtype=str).iloc[:, 0]
            cells = _stripped(typed.loc[self.lines])
        return cells

    def matrix(self, names: Sequence[str], advice: str | None = "") -> Array:
        """(rows, names). An empty cell is an error that ends with `advice`, or NaN if None."""
        places = np.array([self._place(name) for name in names], dtype=int)
        values, parsed = np.full((len(self.lines), len(names)), np.inf), self._parsed[places]
        values[:, parsed] = self._cells.iloc[:, places[parsed]]
        for at in np.flatnonzero(np.isinf(values).any(axis=0)).tolist():
            values[:, at] = self.numbers(names[at])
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
                    "not data. Remove it."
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
        fault = f"is {cell[:60]!r}, not a finite number"
        fault += f", nor are {count - 1} more cells." if count > 1 else "."
        if {",", "."} & set(cell) and cell.lstrip("+-").replace(",", "").replace(".", "").isdigit():
            mark = "comma" if self._layout.decimal == "," else "point"
            return f"{fault} Use a decimal {mark} throughout, and no thousands separators."
        is_first = self.has_header and line == self.lines[0]
        if is_first and pd.to_numeric(self._cells.loc[line], errors="coerce").isna().all():
            return f"{fault} If that line holds units or a second header, remove it."
        return fault

    def _open(self) -> IO[bytes]:
        return self.path.open("rb") if self._workbook is None else io.BytesIO(self._workbook)

    def _first_lines(self) -> list[str]:
        with io.TextIOWrapper(self._open(), encoding="utf-8-sig") as file:
            lines: list[str] = []
            while len(lines) < _SAMPLE_LINES and sum(map(len, lines[5:])) < _SAMPLE_CHARACTERS:
                lines.append(file.readline(_SAMPLE_CHARACTERS))
                if len(lines[-1]) == _SAMPLE_CHARACTERS:
                    raise ValueError(f"line {len(lines)} is past the limit of 1 MiB.")
        return lines

    def _require_room(self, most_lines: int) -> None:
        width = self._layout.width
        if width > MOST_COLUMNS:
            raise ValueError(f"it has {width:,} columns, past the limit of {MOST_COLUMNS:,}.")
        most_lines, lines = min(most_lines, MOST_CELLS // width), -self._layout.skipped
        with self._open() as file:
            for block in iter(partial(file.read, 2**20), b""):
                lines += block.count(b"\n") or block.count(b"\r")
                if lines > most_lines:
                    raise ValueError(f"it is past the limit of {most_lines:,} rows at its width.")
                if b"\0" in block:
                    raise ValueError("it holds NUL bytes. Save it as CSV in UTF-8, or as .xlsx.")

    def _parse(self, **options: Any) -> pd.DataFrame:
        layout = self._layout
        options = {"skiprows": layout.skipped, "na_values": [*MISSING, "```"], **_EXACT, **options}
        with (
            io.TextIOWrapper(self._open(), "utf-8-sig") as file,
            warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning),
        ):
            cells: pd.DataFrame = pd.read_csv(
                file,
                sep=r"\s+" if layout.separator == SPACES else layout.separator,
                decimal=layout.decimal,
                names=range(layout.width),
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                **options,
            )
        first = layout.skipped + 1
        return cells.set_axis(pd.RangeIndex(first, first + len(cells), name="line"))

    def _blank_lines(self, cells: pd.DataFrame) -> pd.Index:
        """A row of NA is a row of missing values, which must not vanish as a blank one does."""
        empty = cells.index[cells.isna().all(axis=1)]
        if empty.empty:
            return empty
        wanted = set(empty - 1)
        typed = self._parse(skiprows=lambda at: at not in wanted, dtype=str, na_values=["", "```"])
        return empty[~typed.fillna("").map(str.strip).astype(bool).any(axis=1).to_numpy()]

    def _name_columns(self) -> None:
        header = self._layout.header or []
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
