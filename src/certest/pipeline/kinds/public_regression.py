"""Fits and outlier counts for the stack loss and Engel data."""

from dataclasses import replace
from typing import Literal

from certest.pipeline.regression_study import Methods, figure, task
from certest.pipeline.settings import Study
from certest.pipeline.tasks import Artifact, Point, Task

CREDIT = " Data: Brownlee (stack loss), Koenker and Bassett (Engel), through statsmodels."
FIGURE = (
    "Left: the fits, or their residuals. Right: the largest share of the loss that d rows can "
    "carry; a count is certified while it stays below one half."
)
COUNTS = "Outlier counts by Theorem 2, by the sum of leverages, and exactly."


class PublicRegression(Study):
    """Each of `methods` fitted to `data`, and certified where it can be."""

    data: Literal["stackloss", "engel"] = "stackloss"
    methods: Methods = ("LAD", "LAD, unit rows", "LAD, isotropic", "least squares")

    def tasks(self) -> dict[str, Task]:
        data = task("problem", "datasets:load", name=self.data)
        fits = task("design", "fits:fit_table", data=data, methods=self.methods)
        estimates = task("contrast", "errors:coefficients", fits=fits)
        return {
            "data": data,
            "estimates": estimates,
            "residuals": task("evaluation", "errors:residuals", estimates=estimates, data=data),
            "bounds": task("bound", "certificates:certify_table", data=data, methods=self.methods),
        }

    def artifacts(self, points: list[Point]) -> list[Artifact]:
        points = [replace(each, values={"data": self.data} | each.values) for each in points]
        results = [point.results(*point.tasks) for point in points]
        coefficients = task("table", "tables:coefficients", points=results)
        return [
            Artifact(figure("public_data", points=results), FIGURE + CREDIT),
            Artifact(task("table", "tables:counts", points=results), COUNTS + CREDIT),
            Artifact(coefficients, "The fitted coefficients." + CREDIT, "coefficients"),
        ]


STUDY = PublicRegression
