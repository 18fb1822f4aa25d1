"""Bako's Figure 1, and the spread of xi over draws of its four systems."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from certest.pipeline.regression_study import figure, task
from certest.pipeline.settings import Count, Study
from certest.pipeline.tasks import Artifact, Point, Task, seed_from

GAINS = (
    "The error of least absolute deviations for each unit of dense noise, against the share of "
    "outliers, on the draw whose xi is nearest to the paper's. The paper's Remark 5 is not valid "
    "in general. Each dot is a fit to data built to do most harm."
)
AMPLITUDES = "Percentiles of xi and of the certified count over draws, beside the paper's xi."


class OutlierGain(Study):
    """Certify `draws` designs of a `system`, and bound and attack the gain on one of them."""

    system: Literal["static", "switched", "linear", "nonlinear"] = "static"
    rows: Annotated[Count, Field(ge=10, le=2000)] = 200
    draws: Count = 200

    def tasks(self) -> dict[str, Task]:
        designs = task(
            "problem",
            "generators:system_regressors",
            **self.model_dump(include={"system", "rows", "draws"}),
            seed=seed_from(self.seed, self.system),
        )
        draws = task("bound", "certificates:certify_draws", designs=designs)
        X = task(
            "problem",
            "gains:closest_to_paper",
            system=self.system,
            designs=designs,
            certified=draws,
        )
        bounds = task("bound", "gains:bound_gains", X=X)
        attacks = task("problem", "gains:attack", X=X, bounds=bounds)
        fits = task("design", "fits:fit_all", X=X, data=attacks, methods=["LAD"], intercept=False)
        estimates = task("contrast", "errors:coefficients", fits=fits)
        attained = task("evaluation", "gains:attained_gains", estimates=estimates, attacks=attacks)
        return {"draws": draws, "bounds": bounds, "attained": attained}

    def artifacts(self, points: list[Point]) -> list[Artifact]:
        points = [replace(each, values={"system": self.system} | each.values) for each in points]
        gains = task(
            "table", "tables:gains", points=[each.results("bounds", "attained") for each in points]
        )
        spread = task(
            "table", "tables:amplitudes", points=[each.results("draws") for each in points]
        )
        return [
            Artifact(figure("gains", table=gains, axes=list(points[0].values)), GAINS),
            Artifact(gains, GAINS),
            Artifact(spread, AMPLITUDES, "xi"),
        ]


STUDY = OutlierGain
