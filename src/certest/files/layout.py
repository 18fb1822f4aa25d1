"""Find a table's separator, decimal mark and header from its first lines."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise, zip_longest
from statistics import mode

from certest.common.names import select
from certest.files.cell_kinds import MISSING, NUMBER, is_complex, is_number, plain

Row = list[str]

_SYMBOL = (
    r"(?:[GMkhcmµμun]?(?:[smgAVWKNJLlCFT]|Pa|Hz|bar|mol|eV|Wh|Ohm|Ω)|(?:°|deg) ?[CFK]?|[%1h]"
    r"|min|sec|rad|rpm|ppm|ppb|psi|dB|counts)\^?-?[23²³]?"
)
_UNIT = re.compile(rf"\[.*\]|\(.*\)|{_SYMBOL}(?:[/*· ]{_SYMBOL}){{0,3}}")

SPACES = " "
_DECIMAL = {mark: re.compile(rf"[-+]?\d*[{mark}]\d+(?:[eE][-+]?\d+)?") for mark in ".,"}
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_END = "\0"  # a line that no table has
_QUOTED_THEN_SPACE = re.compile(r'"[^"]*" [^\s,;]')


@dataclass(frozen=True)
class Header:
    """`skipped` lines stand above the data, and the last `unit_lines` of them hold units."""

    names: Row | None
    skipped: int
    unit_lines: int = 0


def find_header(
    rows: list[Row],
    header: bool | None,
    wanted: Sequence[str] | None,
    quoted: bool,
    by_commas: bool,
) -> Header:
    """`wanted` are the columns that will be asked for, and `quoted` rows begin with a quote."""
    used = [at for at, row in enumerate(rows) if any(row) and not _is_comment(row)]
    if not used:
        raise ValueError("it is empty.")
    if rows[0][:1] == ["TOA5"] and used[:2] == [0, 1]:  # Campbell Scientific's loggers
        return Header(rows[1], 4, unit_lines=2)
    found = _above_the_data(rows, used, header, wanted, quoted)
    data = [rows[at] for at in used if at >= found.skipped]
    if found.names and _has_row_names(found.names, data, quoted, by_commas):
        return Header(["", *found.names], found.skipped, found.unit_lines)
    return found


def _filled(row: Row) -> int:
    """The cells in use. A header's corner counts, since it is often left empty."""
    return 1 + sum(map(bool, row[1:])) if any(row) else 0


def _is_comment(row: Row) -> bool:
    return bool(row) and row[0].startswith(("# ", "```", "sep="))


def _holds_units(row: Row) -> bool:
    cells = [cell for cell in row if cell.strip("-") and cell.lower() not in ("unit", "units")]
    units = sum(_UNIT.fullmatch(cell) is not None for cell in cells)
    return 2 * units > len(cells)


def _above_the_data(
    rows: list[Row],
    used: list[int],
    header: bool | None,
    wanted: Sequence[str] | None,
    quoted: bool,
) -> Header:
    later = [rows[at] for at in used[len(used) // 2 :]]
    width, widest = max(map(_filled, later)), max(map(len, later))

    def is_data(row: Row) -> bool:
        numbers = [is_number(cell) or cell in MISSING for cell in row if cell]
        return all(numbers) or (any(numbers) and 2 * _filled(row) > width)

    # What a logger says of its station may hold numbers, but has another width than the data.
    full = next(at for at in used if _filled(rows[at]) == width)
    earlier = [at for at in used if at < full]
    has_preamble = header is not False and not is_data(rows[full])
    first = next((at for at in used[len(earlier) * has_preamble :] if is_data(rows[at])), None)
    if first is None:
        return Header(rows[used[0]], used[0] + 1)
    above = [at for at in used if at < first and 2 * _filled(rows[at]) > width]
    if above and header is False:
        return Header(None, above[0])
    if above := [at for at in above if not is_data(rows[at])]:
        last = max(at for at in used if at < first)
        if last - 1 in above and _holds_units(rows[last]):
            return Header(rows[last - 1], last + 1, unit_lines=1)
        # A title is narrower or wider than the header, or is set off from it by a blank row.
        best = max(
            above,
            key=lambda at: (
                _filled(rows[at]) <= widest,
                _filled(rows[at]),
                at - 1 not in used and at > 0,
                -at,
            ),
        )
        return Header(rows[best], best + 1)
    before = rows[first - 1] if first and header is not False else []
    if _is_comment(before) and before[0][0] == "#":
        names = [before[0][2:], *before[1:]]  # as numpy.savetxt writes them
        if len(names := names if names[0] else names[1:]) == len(rows[first]) > 1:
            return Header(names, first)
    if quoted and len(before) == 1 and _has_row_names(before, later, quoted):
        return Header(before, first)
    if header is None:
        header = _names_with_numbers(rows[first], [rows[at] for at in used if at > first], wanted)
    return Header(rows[first], first + 1) if header else Header(None, first)


def _names_with_numbers(row: Row, below: list[Row], wanted: Sequence[str] | None) -> bool:
    """Whether a first row that holds numbers is a header, such as `energy,0,1,2`."""
    columns = [[cell for cell in column if cell] for column in zip_longest(*below, fillvalue="")]
    numeric = [2 * sum(map(is_number, column)) > len(column) for column in columns]
    cells = [cell for cell, is_numeric in zip(row, numeric, strict=False) if is_numeric]
    counted = [cell for cell in row if cell] == [str(at) for at in range(sum(map(bool, row)))]
    as_pandas = counted and bool(below) and (not row[0] or not any(map(str.isdigit, below[0])))
    words = [cell for cell in cells if cell not in MISSING and not is_number(cell)]
    if wanted is None:
        if as_pandas or 2 * len(words) > len(cells):
            return True
        values = [float(cell.replace(",", ".")) for cell in cells if NUMBER.fullmatch(cell)]
        rising = len(values) > 3 and all(low < high for low, high in pairwise(values))
        is_ambiguous = bool(words) or (rising and not numeric[0])
    else:
        by_name = bool(wanted) and _has_columns(wanted, row)
        by_number = _has_columns(wanted, [str(at + 1) for at in range(len(row))])
        if words or not below or (by_name and (as_pandas or not by_number)):
            return True
        is_ambiguous = by_name or (as_pandas and not wanted)
    if is_ambiguous:
        raise ValueError(
            f"its first row, which begins {', '.join(row[:4])}, could hold names or data. "
            "Correct it, or say which: --header or --no-header, or `header: true` or `false` in a "
            "problem file."
        )
    return False


def _has_columns(wanted: Sequence[str], names: Row) -> bool:
    try:
        select(wanted, names, "it", "column")
    except ValueError:
        return False
    return True


def _has_row_names(names: Row, data: list[Row], quoted: bool, by_commas: bool = False) -> bool:
    """Whether each row begins with a name for which the header has no cell, as R writes them."""
    if not data or not names[-1] or any(len(row) != len(names) + 1 for row in data):
        return False
    firsts, lasts = [row[0] for row in data], [row[-1] for row in data]
    if len(set(firsts)) < len(firsts) or not all(lasts):
        return False
    are_words = not any(map(is_number, firsts))
    if not are_words and not all(map(str.isdecimal, firsts)):
        return False
    if quoted:
        return True
    if not are_words and sorted(firsts, key=int) != firsts:
        return False
    # Without R's quotes, the surplus cell might instead be a remark, or follow a decimal comma.
    is_remark = are_words and not any(map(is_number, lasts))
    is_fraction = by_commas and all(
        any(re.fullmatch(r"-?\d+,\d+", f"{whole},{part}") for whole, part in pairwise(cells))
        for cells in (row[len(names) > 1 :] for row in data)
    )
    if is_remark or is_fraction:
        raise ValueError(
            "each row has one cell more than the header has names. If the first cells name the "
            "rows, begin the header with a separator. Otherwise name the last column, or put "
            "numbers with a decimal comma in quotes."
        )
    return True


@dataclass(frozen=True)
class Layout:
    """How a table's text is split into cells."""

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
