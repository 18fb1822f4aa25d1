"""A photograph with an uncertain blur, beside Wiener's filter and Richardson and Lucy's method."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import Field

from certest.pipeline.digests import seed_from
from certest.pipeline.regression_study import Named, merged
from certest.pipeline.rivals_study import RivalsStudy
from certest.pipeline.settings import Count, NonNegative, Positive
from certest.pipeline.study import Outcome, uses

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


class Photograph(RivalsStudy):
    """The middle of a picture, under a Gaussian blur of `blur` pixels whose taps all err.

    The rivals are scored on the region that certest certifies, so one step runs them all.
    """

    PLOTS_OUTCOMES: ClassVar = True
    CAPTION: ClassVar = (
        "Photographs in [0, 1] under an uncertain blur. The width is twice the certified r.m.s. "
        "error; the rivals give no bound."
    )

    picture: Literal["camera", "coffee", "brick"] = "camera"
    size: Annotated[Count, Field(ge=48, le=384)] = 256
    blur: Positive = 1.5
    tap_error: NonNegative = 0.03
    sigma: Positive = 0.01
    trials: Count = 20

    @uses("picture", "size", "blur", "tap_error", "sigma", "trials", "seed")
    def problem(self) -> Named:
        from certest.studies.rivals.photograph_trials import simulated

        seed = seed_from(self.seed, "blur")
        return simulated(
            self.picture, self.size, self.blur, self.tap_error, self.sigma, self.trials, seed
        )

    @uses("epsilon")
    def fit(self, data: Named) -> Named:
        from certest.studies.rivals.photograph_trials import restored

        scores, pictures = restored(data, self.epsilon)
        ours = {"certest": scores.pop("certest")}
        return {"usual": scores, "ours": ours, "example": pictures}

    def figure_captions(self) -> dict[str, str]:
        return {"": self.CAPTION, "example": "The first trial, on the certified region."}

    def plot(self, label: str, table: DataFrame, outcomes: Iterable[Outcome]) -> Figure:
        from certest.plots.rivals import gallery

        if label == "example":
            return gallery(merged(outcomes)[0]["example"])
        return super().plot(label, table, outcomes)


STUDY = Photograph
