"""Read the known truths of calibration samples, and pair them with their observations."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from certest.common.names import key, listed
from certest.files.observations import Observations


def paired(
    found: Observations, truths: Observations, path: Path
) -> tuple[Observations, str | None]:
    """`truths` with a row for each of `found`, and the label that pairs them, if not their order.

    That label is a column that names each sample once in `truths`: one that both tables have,
    or else the first of each, if those share a name of a sample.
    """
    ours, theirs = _naming_columns(found), _naming_columns(truths)
    pairs = [(mine, other) for other in theirs for mine in ours if key(mine) == key(other)]
    for mine, other in [*pairs, *zip(ours[:1], theirs[:1], strict=False)]:
        wanted, known = _keys(found.labels[mine]), _keys(truths.labels[other])
        distinct = np.flatnonzero(~pd.DataFrame(truths.values, known).reset_index().duplicated())
        if not known[distinct].is_unique or not wanted.isin(known).any():
            continue
        if (rows := known[distinct].get_indexer(wanted)).min() < 0:
            absent = found.labels[mine][rows < 0].unique()
            raise ValueError(f"{path} has no truth for the {mine} {listed(absent)}.")
        rows = distinct[rows]
        return replace(truths, values=truths.values[rows], labels=truths.labels.iloc[rows]), mine
    if len(found.values) != len(truths.values):
        raise ValueError(
            f"There are {len(found.values)} observations, but {path} has {len(truths.values)} "
            "truths. Give both tables a column that names each sample, or the same rows."
        )
    for mine, other in pairs:
        if not _keys(found.labels[mine]).equals(_keys(truths.labels[other])):
            raise ValueError(
                f"The column {other!r} of {path} neither names the observations' samples once "
                "each, nor agrees with theirs row by row, so the rows cannot be paired."
            )
    return truths, None


def _naming_columns(table: Observations) -> Sequence[str]:
    """The user's own labels, which follow the line numbers unless they are column names."""
    names = list(table.labels.columns)
    return names if names[0] == "column" else names[1:]


def _keys(cells: "pd.Series[str]") -> pd.Index:
    return pd.Index([key(str(cell)) for cell in cells], name="sample")
