"""Poisson unfolding, beside strict bounds and D'Agostini's iteration."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar, Literal

from certest.pipeline.digests import seed_from
from certest.pipeline.regression_study import Named, merged
from certest.pipeline.rivals_study import RivalsStudy
from certest.pipeline.study import Outcome, uses

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


class Unfolding(RivalsStudy):
    """Ten wide bins of a smeared spectrum. Every method that takes a guess gets the same one."""

    PLOTS_OUTCOMES: ClassVar = True
    CAPTION: ClassVar = (
        "Poisson unfolding. Errors and widths are shares of the mean bin for the two peaks, and of "
        "each bin's own content for the falling spectrum."
    )

    spectrum: Literal["two peaks", "falling"] = "two peaks"

    @uses("spectrum", "trials", "seed")
    def problem(self) -> Named:
        from certest.studies.rivals.unfolding_trials import simulated

        return simulated(self.spectrum, self.trials, seed_from(self.seed, "counts"))

    @uses("epsilon")
    def fit(self, data: Named) -> Named:
        from certest.studies.rivals.unfolding_trials import usual

        return {"usual": usual(data, self.epsilon)}

    @uses("epsilon")
    def certify(self, data: Named) -> Named:
        from certest.studies.rivals.unfolding_trials import ours

        scores, example = ours(data, self.epsilon)
        return {"ours": scores, "example": example}

    def figure_captions(self) -> dict[str, str]:
        return {"": self.CAPTION, "example": "The first trial's counts, and its intervals."}

    def plot(self, label: str, table: DataFrame, outcomes: Iterable[Outcome]) -> Figure:
        from certest.plots.rivals import unfolded

        if label == "example":
            return unfolded(merged(outcomes)[0]["example"], 1 - self.epsilon)
        return super().plot(label, table, outcomes)


STUDY = Unfolding
