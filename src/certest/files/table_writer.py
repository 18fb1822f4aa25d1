"""Write tables whose text a spreadsheet will not take for formulas."""

import csv
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TextIO

import numpy as np
import orjson
import pandas as pd

from certest.common.atomic import atomic_path

_FORMULA_STARTS = ("=", "+", "-", "@")
_CHUNK = 2**18  # cells


def write_csv(target: Path | TextIO, table: pd.DataFrame) -> None:
    """Write `table` without its index. A file appears whole or not at all."""
    if not isinstance(target, Path):
        _write(target, table)
        return
    # Excel reads accents rightly only after a byte-order mark, which other programs dislike.
    texts = [*table.columns, *table.select_dtypes(exclude=["number", "bool"]).to_numpy().ravel()]
    encoding = "utf-8" if all(str(text).isascii() for text in texts) else "utf-8-sig"
    with atomic_path(target) as path, path.open("w", encoding=encoding, newline="") as file:
        _write(file, table)


def _write(file: TextIO, table: pd.DataFrame) -> None:
    names = pd.DataFrame([list(map(str, table.columns))], dtype=object)
    file.write((_cells(names)[0] or '""') + "\n")
    kinds = enumerate(kind == np.float64 for kind in table.dtypes)
    runs = [(floats, [at for at, _ in run]) for floats, run in groupby(kinds, itemgetter(1))]
    step = _CHUNK // table.shape[1] + 1
    for start in range(0, len(table), step):
        part = table.iloc[start : start + step]
        texts = [(_floats if floats else _cells)(part.iloc[:, run]) for floats, run in runs]
        # A row of one empty cell must not pass for a blank line.
        file.writelines((",".join(row) or '""') + "\n" for row in zip(*texts, strict=True))


def _floats(part: pd.DataFrame) -> list[str]:
    """Each row's text. orjson finds the shortest exact digits ten times as fast as `repr`."""
    values = np.ascontiguousarray(part.to_numpy())
    rows = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY).decode()[2:-2].split("],[")
    special = np.flatnonzero(~np.isfinite(values).all(axis=1))
    for at, text in zip(special, _cells(part.iloc[special]), strict=True):
        rows[at] = text
    return rows


def _cells(part: pd.DataFrame) -> list[str]:
    """Each row's text, for cells of any type."""
    cells = part.to_numpy(dtype=object, copy=True)
    cells[part.isna().to_numpy()] = None
    for at in (at for at, kind in enumerate(part.dtypes) if kind.kind == "O"):
        cells[:, at] = list(map(_as_text, cells[:, at]))
    rows: list[str] = []
    csv.writer(SimpleNamespace(write=rows.append)).writerows(cells.tolist())
    return ["" if row == '""\r\n' else row[:-2] for row in rows]


def _as_text(cell: Any) -> Any:
    if not isinstance(cell, str) or not cell.lstrip().startswith(_FORMULA_STARTS):
        return cell
    return cell if cell[1:].replace(".", "", 1).isdigit() and cell[0] == "-" else f"'{cell}"
