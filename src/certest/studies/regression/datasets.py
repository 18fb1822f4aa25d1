"""Two classical tables, as statsmodels distributes them.

Stack loss: K. A. Brownlee, Statistical Theory and Methodology in Science and Engineering, 1965.
Engel's household budgets: R. Koenker and G. Bassett, Econometrica 50, 1982.
"""

from typing import Any

from statsmodels import datasets

RESPONSES = {"stackloss": "STACKLOSS", "engel": "foodexp"}


def load(name: str) -> dict[str, Any]:
    """Return "X", "y", and the names of the "columns" and of the "response"."""
    table = getattr(datasets, name).load_pandas().data
    predictors = table.drop(columns=RESPONSES[name])
    return {
        "X": predictors.to_numpy(float),
        "y": table[RESPONSES[name]].to_numpy(float),
        "columns": tuple(predictors.columns),
        "response": RESPONSES[name],
    }
