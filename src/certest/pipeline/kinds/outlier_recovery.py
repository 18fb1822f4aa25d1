"""How often a regression recovers the truth as the share of outliers grows."""

from typing import Literal, Self

from pydantic import model_validator

from certest.pipeline.regression_study import Methods, figure, task
from certest.pipeline.settings import Count, Fraction, NonNegative, Positive, Study
from certest.pipeline.tasks import Artifact, Point, Task, seed_from

CAPTION = (
    "The share of trials that recover the coefficients, against the share of outliers, which "
    "follow a rival model. Vertical lines mark the certified and the breaking counts."
)


class OutlierRecovery(Study):
    """One design, with `trials` responses at each of `steps` counts up to `largest_share`.

    A trial recovers the truth if the coefficients' Euclidean error is at most `tolerance`.
    """

    design: Literal["gaussian", "heavy-tailed"] = "gaussian"
    placement: Literal["random", "adversarial"] = "adversarial"
    rows: Count = 200
    columns: Count = 3
    noise: NonNegative = 0.01
    outlier_size: Positive = 100
    tolerance: Positive = 0.1
    largest_share: Fraction = 0.6
    steps: Count = 24
    trials: Count = 40
    methods: Methods = ("LAD", "LAD, isotropic", "Huber", "least squares")

    @model_validator(mode="after")
    def _is_determined(self) -> Self:
        if self.rows <= self.columns:
            raise ValueError(f"rows must exceed columns, which is {self.columns}")
        return self

    def counts(self) -> list[int]:
        step = self.largest_share * self.rows / self.steps
        return sorted({round(index * step) for index in range(self.steps + 1)})

    def tasks(self) -> dict[str, Task]:
        X = task(
            "problem",
            "generators:random_design",
            law=self.design,
            rows=self.rows,
            columns=self.columns,
            seed=seed_from(self.seed, "design"),
        )
        common = {"X": X, "counts": self.counts(), "noise": self.noise}
        data = task(
            "problem",
            "generators:corrupted_responses",
            **common,
            placement=self.placement,
            size=self.outlier_size,
            trials=self.trials,
            seed=seed_from(self.seed, "responses"),
        )
        fits = task("design", "fits:fit_all", X=X, data=data, methods=self.methods)
        estimates = task("contrast", "errors:coefficients", fits=fits)
        return {
            "errors": task("evaluation", "errors:distances", estimates=estimates, data=data),
            "bounds": task("bound", "certificates:certify_design", **common, methods=self.methods),
        }

    def artifacts(self, points: list[Point]) -> list[Artifact]:
        results = []
        for point in points:
            settings = self.at(point.values)
            shown = settings.model_dump(include={"rows", "tolerance"})
            results.append(
                point.results("errors", "bounds") | shown | {"counts": settings.counts()}
            )
        table = task("table", "tables:recovery", points=results)
        plot = figure("recovery", table=table, axes=list(points[0].values))
        return [Artifact(plot, CAPTION), Artifact(table, CAPTION)]


STUDY = OutlierRecovery
