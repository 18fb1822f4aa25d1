"""Sensors with tolerances and bad channels, beside least squares and Huber's fit."""

from typing import ClassVar, Literal

from certest.pipeline.digests import seed_from
from certest.pipeline.regression_study import Named
from certest.pipeline.rivals_study import RivalsStudy
from certest.pipeline.settings import NonNegative, Positive, Whole
from certest.pipeline.study import uses


class Sensors(RivalsStudy):
    """Sixteen gauges read a force. `bad` of them fail, and certest is told of `allowed`."""

    CAPTION: ClassVar = "A force from gauges that have tolerances, and some of which are bad."

    gains: Literal["scattered", "drift"] = "scattered"
    tolerance: NonNegative = 0.01
    noise: Positive = 0.01
    bad: Whole = 2
    allowed: Whole = 2

    @uses("gains", "tolerance", "noise", "bad", "trials", "seed")
    def problem(self) -> Named:
        from certest.studies.rivals.sensor_trials import simulated

        seed = seed_from(self.seed, "readings")
        return simulated(self.gains, self.tolerance, self.noise, self.bad, self.trials, seed)

    @uses("epsilon")
    def fit(self, data: Named) -> Named:
        from certest.studies.rivals.sensor_trials import usual

        return {"usual": usual(data, self.epsilon)}

    @uses("epsilon", "allowed")
    def certify(self, data: Named) -> Named:
        from certest.studies.rivals.sensor_trials import ours

        return {"ours": ours(data, self.epsilon, self.allowed)}


STUDY = Sensors
