"""Find a table's separator, decimal mark and header from its first lines."""

import csv
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from statistics import mode

MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "#N/A")
SPACES = " "
# Also what only looks like a number, such as (1.5), 1 234 or 12 kg: it is never a category.
NUMBER_LIKE = (
    r"[^\w\s#]{0,2} ?\d[\d.,' ]{0,400}(?:[eEdD][-+]?\d+)?[^\w\s]{0,2}(?: [A-Za-z%]{1,3})?"
    r"|[-+]?(?:inf|Inf|infinity|Infinity)"
)
_DECIMAL = {mark: re.compile(rf"[-+]?\d*[{mark}]\d+(?:[eE][-+]?\d+)?") for mark in ".,"}
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBER_LIKE = re.compile(NUMBER_LIKE)
_NUMBER = re.compile(r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?")

Row = list[str]


@dataclass(frozen=True)
class Layout:
    """`skipped` lines stand above the data. `header` is None if the columns have no names."""

    separator: str
    decimal: str
    skipped: int
    width: int
    header: Row | None


def plain(cell: str) -> str:
    """A number's text with ordinary digits, spaces and minus sign."""
    return unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").strip()


def find_layout(lines: Sequence[str], header: bool | None) -> Layout:
    """The layout of the table that begins with `lines`. With `header` None, look for one."""
    separator = _separator(lines)
    rows = _split(lines, separator)
    start, names = _header(rows, header)
    data = rows[start:]
    width = max(map(len, [names or [], *data]))
    return Layout(separator, _decimal_mark(data, separator), start, width, names)


def _split(lines: Sequence[str], separator: str) -> list[Row]:
    if separator == SPACES:
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in reader]


def _separator(lines: Sequence[str]) -> str:
    """The first that splits most of the later lines. Commas may be decimal, so they come late."""
    filled = [line for line in lines if line.strip() and not line.startswith(("#", "```"))]
    for separator in ("\t", ";", ",", SPACES):
        rows = [row for row in _split(filled, separator) if any(row)]
        later = rows[len(rows) // 2 :]
        if separator == SPACES:
            later = [row if all(map(_NUMBER.fullmatch, row[1:])) else [] for row in later]
        if later and mode(map(len, later)) > 1:
            return separator
    return ","


def _is_number(cell: str) -> bool:
    return _NUMBER_LIKE.fullmatch(plain(cell)) is not None


def _filled(row: Row) -> int:
    """The cells in use. A header's corner counts, since it is often left empty."""
    return 1 + sum(map(bool, row[1:])) if any(row) else 0


def _is_comment(row: Row) -> bool:
    return bool(row) and row[0].startswith(("# ", "```", "sep="))


def _header(rows: list[Row], header: bool | None) -> tuple[int, Row | None]:
    """Where the data starts, and the names above it."""
    used = [at for at, row in enumerate(rows) if any(row) and not _is_comment(row)]
    if not used:
        raise ValueError("it is empty.")
    width = max(_filled(rows[at]) for at in used[len(used) // 2 :])

    def is_data(row: Row) -> bool:
        numbers = [_is_number(cell) or cell in MISSING for cell in row if cell]
        return all(numbers) or (any(numbers) and 2 * _filled(row) > width)

    first = next((at for at in used if is_data(rows[at])), None)
    if first is None:
        return used[0] + 1, rows[used[0]]
    above = [at for at in used if at < first and 2 * _filled(rows[at]) > width]
    if above and header is not False:
        # A title is narrower than the header, or is set off from it by a blank row.
        best = max(above, key=lambda at: (_filled(rows[at]), at - 1 not in used and at > 0, -at))
        return best + 1, rows[best]
    if above:
        return above[0], None
    comment = rows[first - 1] if first else []
    if header is not False and _is_comment(comment) and comment[0][0] == "#":
        names = [comment[0][2:], *comment[1:]]  # as numpy.savetxt writes them
        if len(names) == len(rows[first]) > 1:
            return first, names
    if header is None:
        header = _names_with_numbers(rows[first], [rows[at] for at in used if at > first])
    return (first + 1, rows[first]) if header else (first, None)


def _names_with_numbers(row: Row, below: list[Row]) -> bool:
    """Whether a first row that holds numbers is a header, such as `energy,0,1,2`."""
    columns = [[cell for cell in column if cell] for column in zip_longest(*below, fillvalue="")]
    numeric = [2 * sum(map(_is_number, column)) > len(column) for column in columns]
    cells = [cell for cell, is_numeric in zip(row, numeric, strict=False) if is_numeric]
    counted = [cell for cell in row if cell] == [str(at) for at in range(sum(map(bool, row)))]
    if counted and below and (not row[0] or not any(cell.isdigit() for cell in below[0])):
        return True  # as pandas names columns
    words = [cell for cell in cells if cell not in MISSING and not _is_number(cell)]
    if 2 * len(words) > len(cells):
        return True
    values = [float(cell.replace(",", ".")) for cell in cells if _NUMBER.fullmatch(cell)]
    rising = len(values) > 3 and all(low < high for low, high in pairwise(values))
    if words or (rising and not numeric[0]):
        raise ValueError(
            f"its first row, which begins {', '.join(row[:4])}, could hold names or data. "
            "Correct it, or say which: `header: true` or `false` in a problem file, and --header "
            "or --no-header for observations."
        )
    return False


def _decimal_mark(rows: list[Row], separator: str) -> str:
    """The comma if some number must be read so; 1,234 is no proof, except between semicolons."""
    cells = [plain(cell) for row in rows for cell in row]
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
