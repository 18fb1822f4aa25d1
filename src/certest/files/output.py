"""Write tables whose text a spreadsheet will not take for formulas."""

import csv
from pathlib import Path
from typing import Any, TextIO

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
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(_as_text(str(name)) for name in table.columns)
    texts = [at for at, kind in enumerate(table.dtypes) if kind.kind == "O"]
    step = _CHUNK // table.shape[1] + 1
    for start in range(0, len(table), step):
        part = table.iloc[start : start + step]
        cells = part.to_numpy(dtype=object, copy=True)
        cells[part.isna().to_numpy()] = None
        for at in texts:
            cells[:, at] = list(map(_as_text, cells[:, at]))
        writer.writerows(cells.tolist())


def _as_text(cell: Any) -> Any:
    if not isinstance(cell, str) or not cell.lstrip().startswith(_FORMULA_STARTS):
        return cell
    return cell if cell[1:].replace(".", "", 1).isdigit() and cell[0] == "-" else f"'{cell}"
