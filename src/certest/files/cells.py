"""What a cell's text stands for: a number, a missing value or a time."""

import re
import unicodedata
import warnings
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "#N/A")
UNCALCULATED = "#UNCALCULATED!"  # stands for a workbook's formula that has no result
_MAGNITUDE = r"(?:\d{1,400}(?:[.,]\d{0,400})?|[.,]\d{1,400})(?:[eE][-+]?\d+)?"
NUMBER = re.compile(rf"[-+]?{_MAGNITUDE}")
_COMPLEX = rf"\(?(?:[-+]?{_MAGNITUDE} ?[-+] ?(?:-?{_MAGNITUDE})?|[-+]?{_MAGNITUDE})[ij]\)?"
# Also what only looks like a number, such as (1.5), 12 kg or #REF!: it is never a category.
NUMBER_LIKE = re.compile(
    r"[^\w\s#]{0,2} ?\d[\d.,' ]{0,400}(?:[eEdD][-+]?\d+)?[^\w\s]{0,2}(?: [A-Za-z%]{1,3})?"
    rf"|[-+]?(?:inf|Inf|infinity|Infinity)|{_COMPLEX}|{UNCALCULATED}"
    r"|#(?:DIV/0!|VALUE!|REF!|NUM!|NULL!|NAME\?)"
)
_TIME_LIKE = re.compile(r"\d{1,4}([-/.])(?:\d\d?|[A-Za-z]{3})\1\d{1,4}(?:[ T].*)?|\d\d?:\d\d.*")
_CLOCKS = ("%H:%M:%S", "%H:%M:%S.%f", "%H:%M", "%I:%M:%S %p", "%I:%M %p")


def plain(cell: str) -> str:
    """A number's text with ordinary digits, spaces and minus sign."""
    return unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").strip()


def is_number(cell: str) -> bool:
    """Whether the cell is meant as a number, even one that cannot be read."""
    return NUMBER_LIKE.fullmatch(plain(cell)) is not None


def is_complex(cell: str) -> bool:
    """Whether the cell is a complex number, as in 1+2j or 1 + 2i."""
    return re.fullmatch(_COMPLEX, plain(cell)) is not None


def is_time(cell: str) -> bool:
    """Whether the cell is meant as a date, a time of day, or both."""
    return _TIME_LIKE.fullmatch(cell) is not None


def as_numbers(cells: "pd.Series[str]", decimal: str, allow_complex: bool) -> "pd.Series[Any]":
    """NaN where a cell is no number. The result is complex only if some cell is."""
    text = cells.map(plain, na_action="ignore").astype("str")
    if decimal == ",":
        text = text.str.translate(str.maketrans(",.", ".?"))
    values = text.where(pd.to_numeric(text, errors="coerce").notna()).astype(float)
    if not allow_complex:
        return values
    imaginary = text.str.fullmatch(_COMPLEX) & ~text.str.contains(",")
    if not imaginary.any():
        return values
    result = values.to_numpy(complex)
    result[imaginary] = [_complex(cell) for cell in text[imaginary]]
    return pd.Series(result, cells.index, name=cells.name)


def _complex(cell: str) -> complex:
    number = cell.strip("()").replace(" ", "").replace("+-", "-").replace("--", "+")
    return complex(f"{number[:-1]}j")


def as_times(cells: "pd.Series[str]") -> list["pd.Series[pd.Timestamp]"]:
    """The readings that leave the fewest cells NaT: two if day and month could be swapped.

    Stamps with an offset come back in UTC.
    """
    first = str(cells.dropna().iloc[0])
    if re.match(r"\d{4}[-/]", first):
        formats = ["ISO8601", guess_datetime_format(first)]
    elif re.match(r"\d\d?:", first):
        formats = [*_CLOCKS]
    else:
        orders = (True,) if re.match(r"\d\d?\.", first) else (False, True)
        formats = [_format(first, day_first) for day_first in orders]
    in_utc = re.search(r":\d\d(?:\.\d+)? ?(?:Z|UTC|[-+]\d\d:?(?:\d\d)?)$", first) is not None
    readings: list[pd.Series[pd.Timestamp]] = []
    for each in dict.fromkeys(filter(None, formats)):
        times = pd.to_datetime(cells, format=each, errors="coerce", utc=True)
        times = times if in_utc else times.dt.tz_localize(None)
        if each in _CLOCKS and readings:  # a spreadsheet omits the fraction of a whole second
            readings[0] = readings[0].fillna(times)
        elif not any(times.equals(other) for other in readings):
            readings.append(times)
        if each in ("ISO8601", *_CLOCKS) and readings[0].count() == cells.count():
            break
    readings = readings or [pd.Series(np.datetime64("NaT", "s"), cells.index)]
    most = max(times.count() for times in readings)
    return [times for times in readings if times.count() == most]


def _format(stamp: str, day_first: bool) -> str | None:
    """pandas guesses only from years of four digits, and from a clock of 24 hours."""
    long = re.sub(r"^(\d\d?[-/.]\w+[-/.])(\d\d)\b", r"\g<1>20\2", stamp)
    bare = re.sub(r"(?i) ?[AP]M$", "", long)
    with warnings.catch_warnings(action="ignore"):
        found = guess_datetime_format(bare, dayfirst=day_first)
    if found and bare != long:
        found = found.replace("%H", "%I") + long[len(bare) : -2] + "%p"
    return found.replace("%Y", "%y") if found and long != stamp else found
