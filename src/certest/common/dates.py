"""Read stamps that are written as text. pandas parses them; here the format is settled."""

import re
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_CLOCK = re.compile(r"\d\d?:\d\d.*")
_DATE = re.compile(
    r"(?i)(?:[a-z]{3,9},? )?"  # a weekday
    r"(?:\d{1,4}([-/.])\d\d?\1\d{1,4}|\d{4}-\d\d$|\d{8}T\d+"
    rf"|(?:\d{{1,4}}\.?[-/ ]?)?{_MONTH}[-/, ]{{0,2}}\d{{1,4}}(?:-\d\d?)?)(?:[ T,].*)?"
)
_DAY_AND_MONTH = re.compile(r"\d\d?([-/.])\d\d?(?=\1)")
_OFFSET = re.compile(r":\d\d(?:\.\d+)?(?: [AP]M)? ?(Z|UTC|GMT|[-+]\d\d:?(?:\d\d)?)$")
_ZONE_NAME = r" (?!UTC|GMT)[A-Z]{2,4}T$"  # such as CEST; these are ambiguous, and pandas has none


def is_time(cell: str) -> bool:
    """Whether the text is meant as a date, a time of day, or both."""
    return is_clock(cell) or _DATE.fullmatch(cell) is not None


def is_clock(cell: str) -> bool:
    """Whether the text is a time of day, with no date."""
    return _CLOCK.fullmatch(cell) is not None


def as_times(cells: "pd.Series[str]") -> list["pd.Series[pd.Timestamp]"]:
    """The readings that leave the fewest cells NaT, the one with the shortest span first.

    There are two if day and month could be swapped. Stamps keep their offset from UTC if they all
    have the same, and are otherwise given in UTC. Times of day start on 1 January 1900.
    """
    first = str(cells.dropna().iloc[0])
    if re.search(r"(?i)\d ?[AP]\.?M\b", first):
        for half in "AP":
            cells = cells.str.replace(rf"(?i)(?<=\d) ?{half}\.?M\b\.?", f" {half}M", regex=True)
    if re.search(_ZONE_NAME, first):
        cells = cells.str.replace(_ZONE_NAME, "", regex=True)
    if is_clock(first):
        times = as_times("1900-01-01 " + cells)[0]
        # A clock that falls by more than half a day has passed midnight.
        days = (times.ffill().diff() / pd.Timedelta(days=1)).round().fillna(0).cumsum()
        return [times - pd.to_timedelta(days, unit="D")]
    first = str(cells.dropna().iloc[0])
    numeric = _DAY_AND_MONTH.match(first)
    orders = [False] if not numeric else [True] if numeric[1] == "." else [False, True]
    found = {order: _parsed(cells, _format(first, order)) for order in orders}
    most = max(times.count() for times in found.values())
    readings: list[pd.Series[pd.Timestamp]] = []
    for day_first, times in found.items():
        if times.count() == most and not any(times.equals(other) for other in readings):
            # A spreadsheet omits the fraction of a whole second, and the time at midnight.
            rest = cells[times.isna() & cells.notna()]
            rest = rest[rest.map(is_time).astype(bool)]
            filled = times.combine_first(_parsed(rest, "mixed", day_first)) if len(rest) else times
            readings.append(filled)
    readings.sort(key=lambda times: times.max() - times.min())
    return [times.dt.tz_convert(_zone(cells, first)) for times in readings]


def _parsed(
    cells: "pd.Series[str]", form: str, day_first: bool = False
) -> "pd.Series[pd.Timestamp]":
    return pd.to_datetime(cells, format=form, dayfirst=day_first, errors="coerce", utc=True)


def _format(stamp: str, day_first: bool) -> str:
    """pandas guesses only from years of four digits, and from a clock of 24 hours.

    It warns if the stamp contradicts `day_first`, so it is shown one that does not.
    """
    bare = re.sub(r" [AP]M$", "", stamp)
    if re.match(r"\d{4}-\d\d", stamp) and bare == stamp:
        return "ISO8601"
    neutral = _DAY_AND_MONTH.sub(r"01\g<1>02", bare, 1) if _DAY_AND_MONTH.match(bare) else bare
    long = re.sub(r"^(\d\d?[-/.]\w+[-/.])(\d\d)\b", r"\g<1>20\2", neutral)
    if not (found := guess_datetime_format(long, dayfirst=day_first)):
        return "ISO8601"
    found = found if bare == stamp else f"{found.replace('%H', '%I')} %p"
    return found if long == neutral else found.replace("%Y", "%y")


def _zone(cells: "pd.Series[str]", first: str) -> Any:
    """None for stamps with no offset."""
    if not (offset := _OFFSET.search(first)):
        return None
    if not np.all(cells.dropna().str.endswith(offset[1])):
        return "UTC"
    return pd.Timestamp(f"2000-01-01 00:00 {offset[1]}").tz
