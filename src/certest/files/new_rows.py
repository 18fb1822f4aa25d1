"""Take from a new table the predictors that a saved regression needs."""

from typing import Any

import pandas as pd

from certest.common.names import listed, suggestion
from certest.files.regressions import DROP_ADVICE, indicators, require_finite
from certest.files.saved_formulas import evaluate_stored
from certest.files.table_reader import Table


def read_predictors(table: Table, encoding: dict[str, Any], drop_missing: bool) -> pd.DataFrame:
    """Encode the rows of `table` as the `Regression.encoding` says, indexed by their lines."""
    levels = encoding["levels"]
    if not drop_missing:
        table.require_filled(list(levels), DROP_ADVICE)
    columns = {
        name: table.numbers(name) if known is None else _category(table, name, known)
        for name, known in levels.items()
    }
    data = pd.DataFrame(columns, table.lines).dropna()
    if not len(data):
        raise ValueError(f"Every row of {table.path} has a missing value.")
    if encoding["formula"] is None:
        return indicators(data, encoding["intercept"])
    X = evaluate_stored(encoding["formula"], data)
    require_finite(table, X)
    return X


def plain_encoding(names: list[str]) -> dict[str, Any]:
    """The encoding of a fit from Python, whose columns are all numbers."""
    return {"levels": dict.fromkeys(names), "formula": None, "intercept": True}


def unnamed_columns(table: Table, count: int) -> list[str]:
    """For a fit of a bare array: the table's columns, which must be as many as the array's."""
    if len(table.names) != count:
        raise ValueError(
            f"The model's {count} predictors have no names, so {table.path} must hold just those, "
            f"in their order. It has {listed(table.names)}."
        )
    return table.names


def _category(table: Table, name: str, levels: list[str]) -> "pd.Series[Any]":
    cells = table.text(name)
    if (unknown := cells.notna() & ~cells.isin(levels)).any():
        line: Any = unknown.idxmax()
        raise ValueError(
            f"{table.cell(line, name)} is {cells[line]!r}, a level that the model was not fitted "
            f"to. {suggestion(cells[line], levels)}"
        )
    return cells.astype(pd.CategoricalDtype(list(levels)))
