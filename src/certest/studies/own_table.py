"""Fit and certify a regression on a user's table."""

from typing import Any

import numpy as np
import pandas as pd

from certest.regression.estimators.regressor import RobustRegressor
from certest.regression.outliers.certify import certify_outliers


def fit(data: dict[str, Any], norm: float | str, **options: Any) -> dict[str, Any]:
    """Return the "objective", and the "coefficients" by response and term."""
    model = RobustRegressor(float(norm), fit_intercept=data["intercept"], **options)
    model.fit(data["X"], data["y"], data["weights"])
    terms = [*data["predictors"], *["intercept"] * data["intercept"]]
    rows = np.column_stack([model.coef_, model.intercept_])[:, : len(terms)]
    coefficients = {
        response: dict(zip(terms, row, strict=True))
        for response, row in zip(data["responses"], rows, strict=True)
    }
    return {"objective": model.objective_, "coefficients": coefficients}


def certify(data: dict[str, Any], norm: float | str, **options: Any) -> dict[str, Any]:
    """Return the outlier counts, which depend on the predictors alone."""
    certificate = certify_outliers(
        data["X"],
        float(norm),
        data["intercept"],
        len(data["responses"]),
        sample_weight=data["weights"],
        **options,
    )
    return {
        "rows": len(data["X"]),
        "max_outliers": certificate.max_outliers,
        "breaks_at": certificate.breaks_at,
    }


def tabulate(points: list[dict[str, Any]]) -> pd.DataFrame:
    """Return a row for each coefficient at each point."""
    return pd.DataFrame(
        point["values"]
        | {"response": response, "term": term, "coefficient": value}
        | {"objective": point["fit"]["objective"]}
        | point["counts"]
        for point in points
        for response, terms in point["fit"]["coefficients"].items()
        for term, value in terms.items()
    )
