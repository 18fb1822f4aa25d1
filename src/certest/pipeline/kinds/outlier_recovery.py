"""How often a regression recovers the truth as the share of outliers grows."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, Self

from pydantic import model_validator

from certest.pipeline.digests import seed_from
from certest.pipeline.regression_study import Methods, Named, RegressionStudy, merged
from certest.pipeline.settings import Count, Fraction, NonNegative, Positive
from certest.pipeline.study import Outcome, uses

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

CAPTION = (
    "The share of trials that recover the coefficients, against the share of outliers, which "
    "follow a rival model. Vertical lines mark the certified and the breaking counts."
)
COUNTS = ("rows", "largest_share", "steps")  # the parameters of `counts`


class OutlierRecovery(RegressionStudy):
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

    @uses(*COUNTS, "design", "placement", "columns", "noise", "outlier_size", "trials", "seed")
    def problem(self) -> Named:
        from certest.studies.regression.generators import corrupted_responses, random_design

        X = random_design(self.design, self.rows, self.columns, seed_from(self.seed, "design"))
        seed = seed_from(self.seed, "responses")
        return {"X": X} | corrupted_responses(
            X, self.counts(), self.placement, self.noise, self.outlier_size, self.trials, seed
        )

    @uses("methods")
    def fit(self, data: Named) -> Named:
        from certest.studies.regression.methods import distances, fit_all

        return {"errors": distances(fit_all(data["X"], data["y"], self.methods), data["truth"])}

    @uses(*COUNTS, "methods", "noise")
    def certify(self, data: Named) -> Named:
        from certest.studies.regression.methods import certify_design

        return {"bounds": certify_design(data["X"], self.methods, self.noise, self.counts())}

    def table_captions(self) -> dict[str, str]:
        return {"": CAPTION}

    def tabulate(self, label: str, outcomes: Iterable[Outcome]) -> DataFrame:
        from certest.studies.regression.regression_tables import recovery

        outcomes = list(outcomes)
        shown = (
            {"rows": point.rows, "tolerance": point.tolerance, "counts": point.counts()}
            for point in (outcome.settings for outcome in outcomes)
        )
        return recovery([a | b for a, b in zip(merged(outcomes), shown, strict=True)])

    def figure_captions(self) -> dict[str, str]:
        return {"": CAPTION}

    def plot(self, label: str, table: DataFrame, outcomes: Iterable[Outcome]) -> Figure:
        from certest.plots.regression import recovery

        return recovery(table, self.axes())


STUDY = OutlierRecovery
