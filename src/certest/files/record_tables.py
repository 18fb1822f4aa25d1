"""Take one input-output record from a table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from certest.common.dates import is_clock
from certest.common.names import key, listed, select
from certest.files.regressions import DROP_ADVICE
from certest.files.table_reader import Table
from certest.identification.readings.sampling import read_sampling

_TIME_NAME = re.compile(
    r"(?i)(?:.*[ _])?(?:t|time|date|datetime|timestamp|seconds)(?:[ _]?[(\[].*|_\w{1,3})?"
)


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

    Two bare columns are u and y. With no `time` given, the table's column of times is sought.
    """
    wanted = [*inputs, *outputs, *filter(None, [time])]
    table = Table(path, sheet, header, skip_lines=skip_lines, wanted=wanted)
    table.refuse_totals()
    us, ys = (select(names, table.names, str(path), "column") for names in (inputs, outputs))
    times = _found_times(table, [*us, *ys]) if time is None else _times(table, table.find(time))
    time = None if times is None else str(times.name)
    names, rest = None, [name for name in table.names if name != time and not table.is_time(name)]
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
    if times is None:
        _refuse_a_countdown(table, [name for name in unused if name not in us])
    index = table.lines if times is None else times
    advice = None if drop_missing else DROP_ADVICE
    u, y = (
        pd.DataFrame(table.matrix(columns, advice), index, shown)
        for columns, shown in zip((us, ys), names or (us, ys), strict=True)
    )
    if times is None:
        u, y = _with_lost_samples(table, drop_missing, u, y)
    return RecordFile(u, y, time is not None, bool(names), table.notes)


def read_new_record(
    path: Path,
    inputs: list[str],
    outputs: list[str],
    time: str | None,
    usual_time: str | None,
    drop_missing: bool,
    **reading: Any,
) -> RecordFile:
    """Read the channels of a saved model. If it has inputs, the outputs may be absent or empty.

    With no `time` given, it is a column of numbers named `usual_time`, or else it is sought.
    """
    table = Table(path, wanted=[*inputs, *outputs, *filter(None, [time])], **reading)
    table.refuse_totals()
    known = set(map(key, table.names))
    if time is None and usual_time and key(usual_time) in known and table.is_numeric(usual_time):
        time = usual_time
    if (inputs, outputs) == (["u"], ["y"]) and not table.has_header and len(table.names) <= 2:
        us, ys = table.names[:1], table.names[1:]  # as `read_record` takes two bare columns
    else:
        is_measured = not inputs or not known.isdisjoint(map(key, outputs))
        us, ys = ([*map(table.find, names)] for names in (inputs, outputs * is_measured))
    times = _found_times(table, [*us, *ys]) if time is None else _times(table, table.find(time))
    if times is None:
        others = [name for name in table.names if name not in us + ys and table.is_numeric(name)]
        _refuse_a_countdown(table, others)
    index = table.lines if times is None else times
    u = pd.DataFrame(table.matrix(us, None if drop_missing else DROP_ADVICE), index, inputs)
    y = pd.DataFrame(table.matrix(ys, None), index, outputs[: len(ys)])
    if times is None:
        u, y = _with_lost_samples(table, drop_missing, u, y)
    return RecordFile(u, y, times is not None, False, table.notes)


def _with_lost_samples(
    table: Table, drop_missing: bool, *signals: pd.DataFrame
) -> list[pd.DataFrame]:
    """Insert a missing sample for each blank line, in a table that has no column of times."""
    lines = table.lines
    spacing = int(np.gcd.reduce(np.diff(lines))) or 1  # 2 if the whole file is double-spaced
    every = pd.RangeIndex(lines[0], lines[-1] + 1, spacing, name=lines.name)
    if len(lost := every[~every.isin(lines)]):
        place = f"{table.path}, line {lost[0]}"
        if not drop_missing:
            raise ValueError(
                f"{place} is blank or skipped, and no column of times shows whether a sample was "
                "lost there. If one was, pass --drop-missing; otherwise delete the line."
            )
        table.notes.append(
            f"Blank or skipped lines count as lost samples: {len(lost)}, the first at {place}."
        )
    return [each.reindex(every) for each in signals]


def _conventional(stems: str, table: Table) -> list[str]:
    return [name for name in table.names if re.fullmatch(rf"(?i)({stems})_?\d*", name)]


def _found_times(table: Table, channels: list[str]) -> pd.Index | None:
    """The first column of dates that tells the rows apart, or else of numbers called times."""
    dated = [name for name in table.names if table.is_time(name)]
    clocks = [name for name in dated if is_clock(str(table.text(name).dropna().iloc[0]))]
    for name in sorted(dated, key=clocks.__contains__):
        # A column of days beside many samples a day is a label, unless a clock completes it.
        if 2 * table.text(name).nunique() > len(table.lines):
            return _times(table, name)
        if clocks and name not in clocks:
            return _times(table, name, clocks[0])
        stamps = table.times(name)
        if stamps.iloc[0] > stamps.iloc[-1]:
            raise ValueError(
                f"{table.path}, column {name!r} runs backwards, but many rows share each time, so "
                "their order is unclear. Sort the rows from the oldest to the newest."
            )
        table.notes.append(f"Many rows share each time in {name!r}, so it was not used.")
    for name in filter(_TIME_NAME.fullmatch, table.names):
        if name in channels or name in dated or not table.is_numeric(name):
            continue
        if _direction(table, name) or _falls(table, name):
            table.notes.append(f"Column {name!r} is taken for the time, in its own unit.")
            return _times(table, name)
    return None


def _direction(table: Table, name: str) -> int:
    """1 or -1 if the column's numbers rise or fall in even steps, but for gaps; otherwise 0."""
    try:
        numbers = table.matrix([name])[:, 0]
        read_sampling(pd.Index(numbers), numbers_are_times=True)
    except ValueError:
        return 0
    return int(numbers[-1] > numbers[0]) - int(numbers[-1] < numbers[0])


def _falls(table: Table, name: str) -> bool:
    numbers = table.numbers(name)
    return bool(numbers.is_monotonic_decreasing and numbers.nunique() > 1)


def _refuse_a_countdown(table: Table, unused: list[str]) -> None:
    for name in unused:
        if _direction(table, name) < 0:
            raise ValueError(
                f"{table.path}, column {name!r} falls in even steps. If it is the time and the "
                f"newest row comes first, pass --time {name}; otherwise remove the column."
            )


def _times(table: Table, name: str, clock: str | None = None) -> pd.Index:
    table.require_filled([name, clock or name], "Each sample needs its time.")
    if table.is_time(name):
        times = pd.Index(table.times(name, clock), name=name)
    else:
        numbers = table.matrix([name])[:, 0]
        times = pd.Index(numbers.astype(int) if (numbers % 1 == 0).all() else numbers, name=name)
    try:
        read_sampling(times, numbers_are_times=True)
    except ValueError as error:
        raise ValueError(f"{table.path}, column {name!r}: {error}") from None
    return times
