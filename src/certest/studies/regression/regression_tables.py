"""The tables of the regression studies. Each function takes the points of a sweep."""

from typing import Any

import numpy as np
import pandas as pd

from certest.studies.regression.gains import PAPER_XI

Points = list[dict[str, Any]]
PERCENTILES = (5, 50, 95)


def gains(points: Points) -> pd.DataFrame:
    """One row for each system and count of outliers."""
    tables = []
    for point in points:
        bounds, counts = point["bounds"], np.arange(len(point["attained"]))
        place = {"xi": bounds["xi"], "outliers": counts, "share": counts / bounds["rows"]}
        curves = bounds["curves"] | {"attained": point["attained"]}
        tables.append(pd.DataFrame(point["values"] | place | curves))
    return pd.concat(tables, ignore_index=True)


def amplitudes(points: Points) -> pd.DataFrame:
    """Percentiles of xi and of the count over the draws, beside the paper's xi and its rank."""
    rows = []
    for point in points:
        xi, counts = point["draws"]["xi"], point["draws"]["max_outliers"]
        printed = PAPER_XI[point["values"]["system"]]
        rows.append(
            point["values"]
            | {"paper_xi": printed, "paper_percentile": 100 * np.mean(xi <= printed)}
            | {f"xi_p{p:02}": np.percentile(xi, p) for p in PERCENTILES}
            | {f"count_p{p:02}": np.percentile(counts, p, method="nearest") for p in PERCENTILES}
        )
    return pd.DataFrame(rows)


def recovery(points: Points) -> pd.DataFrame:
    """One row for each point, method and count of outliers."""
    tables = []
    for point in points:
        place = {"outliers": point["counts"], "share": np.divide(point["counts"], point["rows"])}
        for method, errors in point["errors"].items():
            measured = {
                "recovered": np.mean(errors <= point["tolerance"], axis=1),
                "median_error": np.median(errors, axis=1),
                "largest_error": errors.max(axis=1),
            }
            if bounds := point["bounds"].get(method):
                measured["error_bound"] = bounds["error_bounds"]
                measured["certified_share"] = bounds["counts"]["max_outliers"] / point["rows"]
                measured["breaking_share"] = bounds["counts"]["breaks_at"] / point["rows"]
            tables.append(pd.DataFrame(point["values"] | {"method": method} | place | measured))
    return pd.concat(tables, ignore_index=True)


def counts(points: Points) -> pd.DataFrame:
    """One row for each data set and certifiable method."""
    return pd.DataFrame(
        point["values"] | {"rows": len(point["data"]["y"]), "method": method} | bounds["counts"]
        for point in points
        for method, bounds in point["bounds"].items()
    )


def coefficients(points: Points) -> pd.DataFrame:
    """One row for each data set, method and term, with the sum of the absolute residuals."""
    return pd.DataFrame(
        point["values"]
        | {"method": method, "term": term, "coefficient": value}
        | {"absolute_residuals": np.abs(point["residuals"][method]).sum()}
        for point in points
        for method, estimate in point["estimates"].items()
        for term, value in zip([*point["data"]["columns"], "intercept"], estimate, strict=True)
    )
