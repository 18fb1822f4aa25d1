"""Find the line that names a table's columns, and the line where its data starts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest

from certest.common.names import select
from certest.files.cells import MISSING, NUMBER, is_number

Row = list[str]

_SYMBOL = (
    r"(?:[GMkhcmµμun]?(?:[smgAVWKNJLlCFT]|Pa|Hz|bar|mol|eV|Wh|Ohm|Ω)|(?:°|deg) ?[CFK]?|[%1h]"
    r"|min|sec|rad|rpm|ppm|ppb|psi|dB|counts)\^?-?[23²³]?"
)
_UNIT = re.compile(rf"\[.*\]|\(.*\)|{_SYMBOL}(?:[/*· ]{_SYMBOL}){{0,3}}")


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
        by_name = bool(wanted) and _answers_to(wanted, row)
        by_number = _answers_to(wanted, [str(at + 1) for at in range(len(row))])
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


def _answers_to(wanted: Sequence[str], names: Row) -> bool:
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
