"""Take one input-output record from a table."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from certest.files.names import listed, select
from certest.files.regressions import DROP_ADVICE
from certest.files.tables import Table

_JITTER = 0.25  # of a sampling period


def read_record(
    path: Path,
    inputs: Sequence[str],
    outputs: Sequence[str],
    time: str | None = None,
    drop_missing: bool = False,
    sheet: str | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Inputs and outputs, indexed by line or by `time`. Missing values stay in place, as NaN.

    With no names given, the inputs are u, u1, u2, ... and the outputs y, y1, y2, ...
    """
    table = Table(path, sheet, header=True)
    table.refuse_totals()
    us, ys = (select(names, table.names, str(path), "column") for names in (inputs, outputs))
    if not inputs and not outputs:
        us = _conventional("u", table)
    if not (ys := ys or _conventional("y", table)):
        raise ValueError(
            f"Name the channels with --input and --output. {path} has {listed(table.names)}."
        )
    index = table.lines if time is None else _times(table, table.find(time))
    advice = None if drop_missing else DROP_ADVICE
    u, y = (pd.DataFrame(table.matrix(names, advice), index, names) for names in (us, ys))
    return u, y


def _conventional(letter: str, table: Table) -> list[str]:
    return [name for name in table.names if re.fullmatch(rf"(?i){letter}_?\d*", name)]


def _times(table: Table, name: str) -> pd.Index:
    """Lags count rows, so a gap in time would pair the wrong samples."""
    times = table.matrix([name])[:, 0]
    steps = np.diff(times)
    usual = np.median(steps) if len(steps) else 1.0
    if (uneven := (np.abs(steps - usual) > _JITTER * usual) | (steps <= 0)).any():
        at = int(uneven.argmax())
        raise ValueError(
            f"{table.cell(table.lines[at + 1], name)} is {steps[at]:g} after the row before, but "
            f"the usual step is {usual:g}. Samples must be evenly spaced and in order: split the "
            "record at a gap, and give both files."
        )
    return pd.Index(times.astype(int) if (times % 1 == 0).all() else times, name=name)
