"""Published tables, as CSV."""

from pathlib import Path
from typing import Any

import pandas as pd

from certest.files.table_writer import write_csv


def write(path: Path, table: pd.DataFrame) -> None:
    """Write `table` without its index, to six digits."""
    write_csv(path, rounded(table))


def read(path: Path) -> pd.DataFrame:
    """Read a table that `write` wrote: only an empty cell is a missing value."""
    return pd.read_csv(path, keep_default_na=False, na_values=[""])


def rounded(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with the six digits that are published."""
    return table.map(_rounded)


def _rounded(cell: Any) -> Any:
    return float(f"{cell:.6g}") if isinstance(cell, float) else cell
