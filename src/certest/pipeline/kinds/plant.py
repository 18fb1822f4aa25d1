"""Identification, beside least-squares ARX and plain output error."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from certest.pipeline.digests import seed_from
from certest.pipeline.regression_study import Named
from certest.pipeline.rivals_study import RivalsStudy
from certest.pipeline.settings import Count, Positive
from certest.pipeline.study import uses


class Plant(RivalsStudy):
    """A second-order plant with a white input, and noise that is uniform within `noise`."""

    CAPTION: ClassVar = "The coefficients of a second-order plant, whose orders are known."

    disturbance: Literal["sensor noise", "faulty sensor", "process noise"] = "faulty sensor"
    samples: Annotated[Count, Field(ge=50)] = 500
    noise: Positive = 0.5

    @uses("disturbance", "samples", "noise", "trials", "seed")
    def problem(self) -> Named:
        from certest.studies.rivals.plant_trials import simulated

        seed = seed_from(self.seed, "records")
        return simulated(self.disturbance, self.samples, self.noise, self.trials, seed)

    @uses("epsilon")
    def fit(self, data: Named) -> Named:
        from certest.studies.rivals.plant_trials import usual

        return {"usual": usual(data, self.epsilon)}

    @uses("epsilon")
    def certify(self, data: Named) -> Named:
        from certest.studies.rivals.plant_trials import ours

        return {"ours": ours(data, self.epsilon)}


STUDY = Plant
