"""Compare regenerated tables with the committed ones."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import Field

from certest.pipeline import tables
from certest.pipeline.settings import NonNegative, Settings


class Tolerance(Settings):
    """A number may move by `absolute + relative * |committed|` in the cells that this selects.

    `columns` are patterns for "table.column". `where` narrows the rows to those with such cells.
    """

    columns: list[str]
    where: dict[str, str] = Field(default_factory=dict)
    relative: NonNegative = 0
    absolute: NonNegative = 0
    ignored: bool = False

    def rows(self, table: pd.DataFrame) -> list[bool]:
        """Return, for each row of `table`, whether `where` selects it."""
        return [
            all(fnmatchcase(str(row.get(key)), pattern) for key, pattern in self.where.items())
            for row in table.to_dict("records")
        ]

    def allows(self, old: pd.Series, new: pd.Series) -> pd.Series | bool:
        """Return whether each cell may change from `old` to `new`."""
        if self.ignored or not {old.dtype.kind, new.dtype.kind} <= set("if"):
            return self.ignored
        allowed = self.absolute + self.relative * old.abs()
        return ((new - old).abs() <= allowed) & (old.abs() < np.inf)


def differences(committed: Path, fresh: Path, tolerances: list[Tolerance]) -> Iterator[str]:
    """Describe each difference between two folders of tables. The last matching tolerance holds."""
    old_names, new_names = ({p.name for p in folder.glob("*.csv")} for folder in (committed, fresh))
    if not old_names:
        yield f"{committed} holds no table"
    for name in sorted(old_names ^ new_names):
        yield f"{name} is only in {committed if name in old_names else fresh}"
    for name in sorted(old_names & new_names):
        old, new = tables.read(committed / name), tables.read(fresh / name)
        if list(old.columns) != list(new.columns) or len(old) != len(new):
            yield f"{name} has other columns or another number of rows"
            continue
        for column in old.columns:
            agrees = _agreement(old, new[column], f"{Path(name).stem}.{column}", tolerances)
            for row in old.index[~agrees]:
                was, now = old[column][row], new[column][row]
                yield f"{name}, line {row + 2}, {column}: {was} became {now}"


def _agreement(
    table: pd.DataFrame, new: pd.Series, name: str, tolerances: list[Tolerance]
) -> pd.Series:
    old = table[str(new.name)]
    close = pd.Series(False, table.index)
    for tolerance in tolerances:
        if any(fnmatchcase(name, pattern) for pattern in tolerance.columns):
            close = close.mask(np.array(tolerance.rows(table)), tolerance.allows(old, new))
    return close | (old == new) | (old.isna() & new.isna())
