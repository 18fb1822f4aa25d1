"""Split a table's text, or a workbook's sheet, into cells, within the size limits."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any

import pandas as pd

from certest.files.cell_kinds import MISSING, UNCALCULATED
from certest.files.layout import SPACES, find_layout, refuse_stray_quotes
from certest.files.opening import pick, without_lines

MOST_CELLS = 2**27
MOST_COLUMNS = 2**14
_SAMPLE_LINES = 60
_SAMPLE_CHARACTERS = 2**20
# From 3.1 on, pandas converts every number exactly, and deprecates this option.
_EXACT = {"float_precision": "round_trip"} if pd.__version__.startswith("3.0") else {}

LARGEST_WORKBOOK = 2**29  # bytes, unpacked
_FORMULA = re.compile(rb"<(?:\w+:)?f[ />]")
_TO_BE_CALCULATED = re.compile(rb"""fullCalcOnLoad=["'](?:1|true)""")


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


def sheet_as_text(path: Path, sheet: str | None) -> bytes | None:
    """The sheet as tab-separated text, a row to a line; or None if the file is no workbook."""
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        if sheet is not None:
            raise ValueError("only an .xlsx file has sheets.")
        return None
    if not zipfile.is_zipfile(path):
        raise ValueError("it is empty, cut short or no workbook.")
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > LARGEST_WORKBOOK:
            raise ValueError(f"it unpacks past the limit of {LARGEST_WORKBOOK >> 20} MiB; use CSV.")
        has_formulas = _mentions(archive, "worksheets/", _FORMULA)
        is_stale = _mentions(archive, "workbook.xml", _TO_BE_CALCULATED)
    text = io.StringIO()
    try:
        with path.open("rb") as file:
            typed = _opened(file, results=False)
            chosen = pick(sheet, _with_data(typed) if sheet is None else typed.sheetnames, "sheet")
            rows = typed[chosen].values
            if has_formulas:
                rows = _calculated(typed[chosen], _opened(file, results=True)[chosen], is_stale)
            writer = csv.writer(text, delimiter="\t", lineterminator="\n")
            for row in rows:
                writer.writerow([*map(_on_one_line, row), None])
                if text.tell() > LARGEST_WORKBOOK:
                    raise ValueError("it has too many cells; use CSV.")
    except (KeyError, OSError, SyntaxError) as error:
        raise ValueError(f"it is not an intact workbook ({error}).") from None
    return text.getvalue().encode()


def _mentions(archive: zipfile.ZipFile, part: str, pattern: re.Pattern[bytes]) -> bool:
    return any(pattern.search(archive.read(name)) for name in archive.namelist() if part in name)


def _opened(file: IO[bytes], results: bool) -> Any:
    from openpyxl import load_workbook  # slow to import

    book = load_workbook(file, read_only=True, data_only=results)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs state them wrongly
    return book


def _with_data(book: Any) -> list[str]:
    """The sheets that hold more than notes."""
    used = [sheet for sheet in book.worksheets if any(map(any, sheet.values))]
    numeric = [
        sheet
        for sheet in used
        if any(cell.data_type in "nf" and cell.value is not None for row in sheet for cell in row)
    ]
    return [sheet.title for sheet in numeric or used]


def _calculated(typed: Any, results: Any, is_stale: bool) -> Iterator[list[Any]]:
    """The rows' values, with a mark for each formula that has no result.

    Programs that write formulas without calculating them leave the result out, or else store 0
    and ask that the workbook be calculated when it is opened.
    """

    def pairs() -> Iterator[Iterator[tuple[Any, Any]]]:
        return map(zip, typed.rows, results.rows)

    def is_absent(result: Any) -> bool:
        return all_absent or (result.value is None and result.data_type != "str")

    all_absent = is_stale and not any(
        result.value for row in pairs() for cell, result in row if cell.data_type == "f"
    )
    for row in pairs():
        yield [
            UNCALCULATED if cell.data_type == "f" and is_absent(result) else result.value
            for cell, result in row
        ]


def _on_one_line(cell: Any) -> Any:
    return " ".join(cell.splitlines()) if isinstance(cell, str) else cell
