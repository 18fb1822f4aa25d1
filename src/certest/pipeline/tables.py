"""Published tables, as CSV."""

from pathlib import Path

import pandas as pd


def write(path: Path, table: pd.DataFrame) -> None:
    """Write `table` without its index, to six digits."""
    table.to_csv(path, index=False, float_format="%.6g", lineterminator="\n")


def read(path: Path) -> pd.DataFrame:
    """Read a table that `write` wrote: only an empty cell is a missing value."""
    return pd.read_csv(path, keep_default_na=False, na_values=[""])
