"""Part a table's text into cells, within the size limits, and without losing a line."""

import io
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any

import pandas as pd

from certest.files.cells import MISSING
from certest.files.layout import SPACES, find_layout, refuse_stray_quotes
from certest.files.opening import without_lines
from certest.files.workbooks import sheet_as_text

MOST_CELLS = 2**27
MOST_COLUMNS = 2**14
_SAMPLE_LINES = 60
_SAMPLE_CHARACTERS = 2**20
# From 3.1 on, pandas converts every number exactly, and deprecates this option.
_EXACT = {"float_precision": "round_trip"} if pd.__version__.startswith("3.0") else {}


class Delimited:
    """The text of a file, or of a workbook's sheet, with its layout."""

    def __init__(
        self,
        path: Path,
        sheet: str | None,
        skip_lines: str | None,
        header: bool | None,
        wanted: Sequence[str] | None,
    ) -> None:
        self._path, self._content = path, sheet_as_text(path, sheet)
        self.is_workbook = self._content is not None
        if skip_lines is not None:
            self._content = without_lines(self._content or path.read_bytes(), skip_lines)
        self.layout = find_layout(self._first_lines(), header, wanted)

    def cells(self, most_lines: int) -> pd.DataFrame:
        """Every line below the header, indexed by its number."""
        lines = self._count_lines(most_lines)
        try:
            cells = self.parse()
        except pd.errors.ParserError:
            self._refuse_stray_quotes()
            raise
        if len(cells) < lines:
            self._refuse_stray_quotes()
        return cells

    def parse(self, **options: Any) -> pd.DataFrame:
        """The lines below the header, with these options of `pandas.read_csv`."""
        skipped, separator = self.layout.header.skipped, self.layout.separator
        options = {"skiprows": skipped, "na_values": [*MISSING, "```"], **_EXACT, **options}
        with self._open_text() as file:
            cells: pd.DataFrame = pd.read_csv(
                file,
                sep=r"\s+" if separator == SPACES else separator,
                decimal=self.layout.decimal,
                names=range(self.layout.width),
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                low_memory=False,  # so that a column has one type, however long it is
                **options,
            )
        return cells.set_axis(pd.RangeIndex(skipped + 1, skipped + 1 + len(cells), name="line"))

    def as_typed(self, column: int) -> "pd.Series[str]":
        """One column, with no cell taken for a number."""
        try:
            cells = self.parse(usecols=[column], dtype=str)
        except pd.errors.ParserError:  # pandas cannot pick columns if every row is short
            cells = self.parse(dtype={column: str})
        return cells[column]

    def blank_lines(self, cells: pd.DataFrame) -> pd.Index:
        """A row of NA is a row of missing values, which must not vanish as a blank one does."""
        empty = cells.index[cells.isna().all(axis=1)]
        if empty.empty:
            return empty
        wanted = set(empty - 1)
        typed = self.parse(skiprows=lambda at: at not in wanted, dtype=str, na_values=["", "```"])
        return empty[~typed.fillna("").map(str.strip).astype(bool).any(axis=1).to_numpy()]

    def _open(self) -> IO[bytes]:
        return self._path.open("rb") if self._content is None else io.BytesIO(self._content)

    def _open_text(self) -> IO[str]:
        return io.TextIOWrapper(self._open(), "utf-8-sig")

    def _refuse_stray_quotes(self) -> None:
        with self._open_text() as file:
            refuse_stray_quotes(file, self.layout.separator, to_the_end=True)

    def _first_lines(self) -> list[str]:
        lines: list[str] = []
        filled = characters = 0
        with self._open_text() as file:
            for line in iter(partial(file.readline, _SAMPLE_CHARACTERS), ""):
                lines.append(line)
                if len(line) == _SAMPLE_CHARACTERS:
                    raise ValueError(f"line {len(lines)} is past the limit of 1 MiB.")
                filled += not line.isspace()
                characters += len(line) * (len(lines) > 5)
                if filled == _SAMPLE_LINES or characters >= _SAMPLE_CHARACTERS:
                    break
        return lines

    def _count_lines(self, most_lines: int) -> int:
        """The lines below the header. Too many are refused."""
        width = self.layout.width
        if width > MOST_COLUMNS:
            raise ValueError(f"it has {width:,} columns, past the limit of {MOST_COLUMNS:,}.")
        most_lines, lines = min(most_lines, MOST_CELLS // width), -self.layout.header.skipped
        block = b""
        with self._open() as file:
            for block in iter(partial(file.read, 2**20), b""):
                lines += block.count(b"\n") or block.count(b"\r")
                if lines > most_lines:
                    raise ValueError(f"it is past the limit of {most_lines:,} rows at its width.")
                if b"\0" in block:
                    raise ValueError("it holds NUL bytes. Save it as CSV in UTF-8, or as .xlsx.")
        return lines + (not block.endswith((b"\n", b"\r")))
