"""Tables of radii, simulated errors and audits."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from certest.common.checks import Array

PERCENTILES = (5, 25, 50, 75, 95)
OF_SOME_ESTIMATORS = ("rms_bound", "relaxation", "a_priori")


def summary(points: Iterable[tuple[dict[str, Any], dict[str, dict[str, Any]]]]) -> pd.DataFrame:
    """Return a row for each estimator at each point; docs/pipeline/sweeps.md explains the columns.

    A point is its value on each axis, and its results by estimator and step.
    """
    rows = []
    for values, estimators in points:
        cells = {axis: _cell(value) for axis, value in values.items()}
        for label, results in estimators.items():
            row = cells | {"estimator": label} | results["bound"]
            if "errors" in results.get("evaluate", ()):
                row |= _distribution(results["evaluate"]["errors"], results["bound"]["radius"])
            rows.append(row | results.get("audit", {}))
    table = pd.DataFrame(rows)
    last = [column for column in OF_SOME_ESTIMATORS if column in table]
    return table[[*table.columns.drop(last), *last]]


def ratios(
    table: pd.DataFrame, axes: list[str], definitions: Mapping[str, tuple[str, str]]
) -> pd.DataFrame:
    """Return a row of ratios for each point of a `summary`, and their geometric means."""
    rows = {label: rows.reset_index() for label, rows in table.groupby("estimator")}
    quotients = pd.DataFrame(
        {
            name: rows[above]["radius"]
            / (rows[below]["radius"] if below in rows else rows[above]["worst_quantile"])
            for name, (above, below) in definitions.items()
        }
    )
    points = rows[table["estimator"][0]][axes].assign(row="point")
    means = {"row": "geometric mean"} | quotients.apply(np.log).mean().apply(np.exp).to_dict()
    return pd.concat([points.join(quotients), pd.DataFrame([means])])[["row", *axes, *definitions]]


def _distribution(errors: Array, radius: float) -> dict[str, float]:
    percentiles = {f"error_p{p:02}": float(np.percentile(errors, p)) for p in PERCENTILES}
    return percentiles | {
        "error_rms": float(np.sqrt(np.mean(errors**2))),
        "coverage": float(np.mean(errors <= radius)),
        "trials": errors.size,
    }


def _cell(value: Any) -> Any:
    return " ".join(map(str, value)) if isinstance(value, list) else value
