"""Find a table's separator, decimal mark and header from its first lines."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from statistics import mode

from certest.files.cells import MISSING, NUMBER, is_complex, is_number, plain
from certest.files.headers import Header, Row, find_header

SPACES = " "
_DECIMAL = {mark: re.compile(rf"[-+]?\d*[{mark}]\d+(?:[eE][-+]?\d+)?") for mark in ".,"}
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_END = "\0"  # a line that no table has
_QUOTED_THEN_SPACE = re.compile(r'"[^"]*" [^\s,;]')


@dataclass(frozen=True)
class Layout:
    """How a table's text is parted into cells."""

    separator: str
    decimal: str
    width: int
    header: Header


def find_layout(lines: Sequence[str], header: bool | None, wanted: Sequence[str] | None) -> Layout:
    """The layout of the table that begins with `lines`. With `header` None, look for one."""
    filled = [line for line in lines if line.strip() and not line.startswith(("#", "```"))]
    separator = _separator(filled)
    refuse_stray_quotes(lines, separator)
    rows = _split(lines, separator)
    quoted = all(line.startswith('"') for line in filled[len(filled) // 2 :])
    found = find_header(rows, header, wanted, quoted, by_commas=separator == ",")
    data = rows[found.skipped :]
    width = max(map(len, [found.names or [], *data]))
    return Layout(separator, _decimal_mark(data, separator), width, found)


def refuse_stray_quotes(lines: Iterable[str], separator: str, to_the_end: bool = False) -> None:
    """A cell in quotes may run over several lines, but not over lines that are rows themselves."""
    spanned: list[str] = []

    def noted() -> Iterator[str]:
        for line in chain(lines, [_END] * to_the_end):
            spanned.append(line)
            yield line

    start, width = 1, 0
    try:
        for row in _reader(noted(), separator):
            if len(spanned) == 1:
                width = len(row) or width
            elif spanned[-1] == _END or _are_rows(spanned, separator, width or len(row)):
                break
            start += len(spanned)
            spanned.clear()
    except csv.Error:  # the cell grew past the reader's limit
        if len(spanned) == 1:
            raise
    if spanned:
        raise ValueError(
            f'line {start} opens a quote (") that is not closed there, and so takes in the rows '
            "below. Remove the quote."
        )


def _are_rows(lines: list[str], separator: str, width: int) -> bool:
    """Whether the lines of one record hold a row that is all in quotes, or two rows."""
    parted = (line.split(separator.strip(SPACES) or None) for line in lines)
    rows = [
        len(cells) >= width and any(is_number(cell.replace('"', "")) for cell in cells)
        for cells in parted
    ]
    return any(rows[1:-1]) or sum(rows) > 1


def _reader(lines: Iterable[str], separator: str) -> Iterator[Row]:
    if separator == SPACES:
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _split(lines: Sequence[str], separator: str) -> list[Row]:
    return [[cell.strip() for cell in row] for row in _reader(lines, separator)]


def _separator(filled: Sequence[str]) -> str:
    """The first that splits most of the later lines. Commas may be decimal, so they come late."""
    lines = filled[len(filled) // 2 :]
    if lines and all(map(_QUOTED_THEN_SPACE.match, lines)):
        return SPACES
    for separator in ("\t", ";", ",", SPACES):
        if separator == "," and all(
            _has_spaced_decimal_commas(line) for line in filled if "," in line
        ):
            continue
        # Line by line, so that a stray quote hides no rows.
        rows = [row for line in lines for row in _split([line], separator) if any(row)]
        if separator == SPACES:
            rows = [
                row if any(is_number(cell) or cell in MISSING for cell in row[1:]) else []
                for row in rows
            ]
        if rows and mode(map(len, rows)) > 1:
            return separator
    return ","


def _has_spaced_decimal_commas(line: str) -> bool:
    """As in `a 0,5 1,5`: two numbers, and no comma outside a number."""
    cells = line.split()
    numbers = [cell for cell in cells if NUMBER.fullmatch(cell)]
    return len(numbers) > 1 and all(cell in numbers for cell in cells if "," in cell)


def _decimal_mark(rows: list[Row], separator: str) -> str:
    """The comma if some number must be read so; 1,234 is no proof, except between semicolons."""
    cells = [plain(cell) for row in rows for cell in row]
    cells += [part for cell in cells if is_complex(cell) for part in NUMBER.findall(cell)]
    if separator == "," and not any("," in cell for cell in cells):
        return "."
    commas, points = ([cell for cell in cells if _DECIMAL[mark].fullmatch(cell)] for mark in ",.")
    sure_commas, sure_points = (
        sum(not _THOUSANDS.fullmatch(cell) for cell in marked) for marked in (commas, points)
    )
    if sure_commas or sure_points:
        return "," if sure_commas > sure_points else "."
    if separator != ";":
        return "."
    for column in zip_longest(*rows, fillvalue="") if points and not commas else ():
        grouped = next(filter(_THOUSANDS.fullmatch, column), None)
        if grouped and any(cell.isdigit() for cell in column):
            raise ValueError(
                f"the point in {grouped} could mark decimals or thousands. Save the file without "
                "thousands separators, or with decimal commas."
            )
    return "." if points and not commas else ","
