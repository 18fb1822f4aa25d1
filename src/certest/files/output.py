"""Write tables whose text a spreadsheet will not take for formulas."""

from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from certest.common.archive import atomic_path

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(target: Path | TextIO, table: pd.DataFrame) -> None:
    """Write `table` without its index. A file appears whole or not at all."""
    safe = table.set_axis(range(table.shape[1]), axis=1)
    for position in safe.columns[[kind.kind == "O" for kind in safe.dtypes]]:
        safe[position] = safe[position].map(_as_text)
    header = [_as_text(str(name)) for name in table.columns]
    if not isinstance(target, Path):
        safe.to_csv(target, header=header, index=False)
        return
    # Excel reads accents rightly only after a byte-order mark, which other programs dislike.
    texts = [*header, *safe.select_dtypes(exclude=["number", "bool"]).to_numpy().ravel()]
    encoding = "utf-8" if all(str(text).isascii() for text in texts) else "utf-8-sig"
    with atomic_path(target) as temporary:
        safe.to_csv(temporary, header=header, index=False, encoding=encoding, compression=None)


def _as_text(cell: Any) -> Any:
    if not isinstance(cell, str) or not cell.lstrip().startswith(_FORMULA_STARTS):
        return cell
    return cell if cell[1:].replace(".", "", 1).isdigit() and cell[0] == "-" else f"'{cell}"
