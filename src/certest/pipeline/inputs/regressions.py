"""A user's table, as the arrays of a regression."""

from pathlib import Path
from typing import Any

from certest.files.regressions import read_regression


def read(file: Path, **columns: Any) -> dict[str, Any]:
    """Return "X", "y", "weights" and "intercept", with the columns' names."""
    data = read_regression(file, **columns)
    print(*data.notes, f"Dropped {len(data.dropped_lines)} incomplete rows.", sep="\n")
    return {
        "X": data.X.to_numpy(),
        "y": data.y.to_numpy(),
        "weights": None if data.weights is None else data.weights.to_numpy(),
        "intercept": data.intercept,
        "predictors": list(data.X.columns),
        "responses": list(data.y.columns),
    }
