"""Turn a workbook's sheet into text, so that it goes the way of any other table."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from certest.files.cells import UNCALCULATED
from certest.files.opening import pick

LARGEST_WORKBOOK = 2**29  # bytes, unpacked
_FORMULA = re.compile(rb"<(?:\w+:)?f[ />]")
_TO_BE_CALCULATED = re.compile(rb"""fullCalcOnLoad=["'](?:1|true)""")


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
