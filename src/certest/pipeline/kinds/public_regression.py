"""Fits and outlier counts for the stack loss and Engel data."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar, Literal

from certest.pipeline.regression_study import Methods, Named, RegressionStudy, merged
from certest.pipeline.study import Outcome, uses

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

CREDIT = " Data: Brownlee (stack loss), Koenker and Bassett (Engel), through statsmodels."
FIGURE = (
    "Left: the fits, or their residuals. Right: the largest share of the loss that d rows can "
    "carry; a count is certified while it stays below one half."
)
COUNTS = "Outlier counts by Theorem 2, by the sum of leverages, and exactly."


class PublicRegression(RegressionStudy):
    """Each of `methods` fitted to `data`, and certified where it can be."""

    PLOTS_OUTCOMES: ClassVar = True

    data: Literal["stackloss", "engel"] = "stackloss"
    methods: Methods = ("LAD", "LAD, unit rows", "LAD, isotropic", "least squares")

    @uses("data")
    def problem(self) -> Named:
        from certest.studies.regression.datasets import load

        return load(self.data)

    @uses("methods")
    def fit(self, data: Named) -> Named:
        from certest.studies.regression.methods import fit_all, residuals

        estimates = fit_all(data["X"], data["y"], self.methods)
        left = residuals(estimates, data["X"], data["y"])
        return {"data": data, "estimates": estimates, "residuals": left}

    @uses("methods")
    def certify(self, data: Named) -> Named:
        from certest.studies.regression.methods import certify_table

        return {"bounds": certify_table(data["X"], self.methods)}

    def table_captions(self) -> dict[str, str]:
        return {"": COUNTS + CREDIT, "coefficients": "The fitted coefficients." + CREDIT}

    def tabulate(self, label: str, outcomes: Iterable[Outcome]) -> DataFrame:
        from certest.studies.regression.regression_tables import coefficients, counts

        return (coefficients if label == "coefficients" else counts)(merged(outcomes, "data"))

    def figure_captions(self) -> dict[str, str]:
        return {"": FIGURE + CREDIT}

    def plot(self, label: str, table: DataFrame, outcomes: Iterable[Outcome]) -> Figure:
        from certest.plots.regression import public_data

        return public_data(merged(outcomes, "data"))


STUDY = PublicRegression
