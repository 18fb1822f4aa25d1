"""Bako's Figure 1, and the spread of xi over draws of its four systems."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from certest.pipeline.digests import seed_from
from certest.pipeline.regression_study import Named, RegressionStudy, merged
from certest.pipeline.settings import Count
from certest.pipeline.study import Outcome, uses

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

GAINS = (
    "The error of least absolute deviations for each unit of dense noise, against the share of "
    "outliers, on the draw whose xi is nearest to the paper's. The paper's Remark 5 is not valid "
    "in general. Each dot is a fit to data built to do most harm."
)
AMPLITUDES = "Percentiles of xi and of the certified count over draws, beside the paper's xi."


class OutlierGain(RegressionStudy):
    """Certify `draws` designs of a `system`, and bound and attack the gain on one of them."""

    system: Literal["static", "switched", "linear", "nonlinear"] = "static"
    rows: Annotated[Count, Field(ge=10, le=2000)] = 200
    draws: Count = 200

    @uses("system", "rows", "draws", "seed")
    def problem(self) -> Named:
        from certest.studies.regression.gains import attack, bound_gains, closest_to_paper
        from certest.studies.regression.generators import system_regressors
        from certest.studies.regression.methods import certify_draws

        seed = seed_from(self.seed, self.system)
        designs = system_regressors(self.system, self.rows, self.draws, seed)
        draws = certify_draws(designs)
        X = closest_to_paper(self.system, designs, draws)
        return {"X": X, "draws": draws} | attack(X, bound_gains(X))

    @uses()
    def fit(self, data: Named) -> Named:
        from certest.studies.regression.gains import attained_gains
        from certest.studies.regression.methods import fit_all

        estimates = fit_all(data["X"], data["y"], ["LAD"], intercept=False)
        return {"attained": attained_gains(estimates["LAD"], data["noise"])}

    @uses()
    def certify(self, data: Named) -> Named:
        from certest.studies.regression.gains import bound_gains

        return {"bounds": bound_gains(data["X"]), "draws": data["draws"]}

    def table_captions(self) -> dict[str, str]:
        return {"": GAINS, "xi": AMPLITUDES}

    def tabulate(self, label: str, outcomes: Iterable[Outcome]) -> DataFrame:
        from certest.studies.regression.regression_tables import amplitudes, gains

        return (amplitudes if label == "xi" else gains)(merged(outcomes, "system"))

    def figure_captions(self) -> dict[str, str]:
        return {"": GAINS}

    def plot(self, label: str, table: DataFrame, outcomes: Iterable[Outcome]) -> Figure:
        from certest.plots.regression import gains

        return gains(table, list(dict.fromkeys(["system", *self.axes()])))


STUDY = OutlierGain
