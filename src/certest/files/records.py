"""Take one input-output record from a table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from certest.common.names import listed, select
from certest.files.regressions import DROP_ADVICE
from certest.files.tables import Table
from certest.identification.readings.sampling import read_sampling


@dataclass(frozen=True, eq=False)
class RecordFile:
    """Inputs and outputs, indexed by time or else by line. Missing values stay in place, as NaN."""

    inputs: pd.DataFrame
    outputs: pd.DataFrame
    timed: bool
    unnamed: bool  # two bare columns, called u and y
    notes: list[str]


def read_record(
    path: Path,
    inputs: Sequence[str],
    outputs: Sequence[str],
    time: str | None = None,
    drop_missing: bool = False,
    sheet: str | None = None,
    header: bool | None = None,
    skip_lines: str | None = None,
) -> RecordFile:
    """With no names given, the inputs are u, u1, u2, ... and the outputs y, y1, y2, ...

    Two bare columns are u and y. With no `time` given, a table's one column of dates is the time.
    """
    wanted = [*inputs, *outputs, *filter(None, [time])]
    table = Table(path, sheet, header, skip_lines=skip_lines, wanted=wanted)
    table.refuse_totals()
    us, ys = (select(names, table.names, str(path), "column") for names in (inputs, outputs))
    time = _dated_column(table) if time is None else table.find(time)
    names, rest = None, [name for name in table.names if name != time]
    if not inputs and not outputs:
        us = _conventional("u|input", table)
        if not table.has_header and len(rest) == 2:
            us, ys, names = rest[:1], rest[1:], (["u"], ["y"])
            table.notes.append(
                f"Column {rest[0]} is taken for the input u, and {rest[1]} for the output y."
            )
    if not (ys := ys or _conventional("y|output", table)):
        raise ValueError(
            f"Name the channels with --input and --output. {path} has {listed(table.names)}."
        )
    unused = [name for name in rest if name not in ys and table.is_numeric(name)]
    if unused and not (us or outputs):
        raise ValueError(
            f"{path} has no input named u, but it has {listed(unused)}. Name the input with "
            f"--input, or pass --output {ys[0]} alone to fit a series with no input."
        )
    index = table.lines if time is None else _times(table, time)
    advice = None if drop_missing else DROP_ADVICE
    u, y = (
        pd.DataFrame(table.matrix(columns, advice), index, shown)
        for columns, shown in zip((us, ys), names or (us, ys), strict=True)
    )
    return RecordFile(u, y, time is not None, bool(names), table.notes)


def _conventional(stems: str, table: Table) -> list[str]:
    return [name for name in table.names if re.fullmatch(rf"(?i)({stems})_?\d*", name)]


def _dated_column(table: Table) -> str | None:
    dated = [name for name in table.names if table.is_time(name)]
    if len(dated) > 1:
        table.notes.append(
            f"{listed(dated)} all hold times, so none was used; choose one with --time."
        )
    if len(dated) != 1:
        return None
    # A column of days beside many samples a day is a label, and no clock.
    times = table.times(dated[0])
    if times.is_monotonic_increasing and 2 * times.nunique() <= len(times):
        table.notes.append(f"Many rows share each time in {dated[0]!r}, so it was not used.")
        return None
    return dated[0]


def _times(table: Table, name: str) -> pd.Index:
    table.require_filled([name], "Each sample needs its time.")
    if table.is_time(name):
        times = pd.Index(table.times(name), name=name)
    else:
        numbers = table.matrix([name])[:, 0]
        times = pd.Index(numbers.astype(int) if (numbers % 1 == 0).all() else numbers, name=name)
    try:
        read_sampling(times, numbers_are_times=True)
    except ValueError as error:
        raise ValueError(f"{table.path}, column {name!r}: {error}") from None
    return times
