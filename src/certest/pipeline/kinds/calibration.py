"""A wrong model, before and after calibration, beside least squares and PLS."""

from typing import ClassVar, Literal

from certest.pipeline.digests import seed_from
from certest.pipeline.regression_study import Named
from certest.pipeline.rivals_study import RivalsStudy
from certest.pipeline.settings import Count
from certest.pipeline.study import uses


class Calibration(RivalsStudy):
    """Three peaks, whose matrix lacks a `fault`. Each trial has so many fresh `standards`."""

    CAPTION: ClassVar = (
        "The heights of three peaks under a wrong model, before and after calibration."
    )

    fault: Literal["none", "gains", "interferent"] = "gains"
    standards: Count = 40

    @uses("fault", "standards", "trials", "seed")
    def problem(self) -> Named:
        from certest.studies.rivals.calibration_trials import simulated

        return simulated(self.fault, self.standards, self.trials, seed_from(self.seed, "spectra"))

    @uses("epsilon")
    def fit(self, data: Named) -> Named:
        from certest.studies.rivals.calibration_trials import usual

        return {"usual": usual(data, self.epsilon)}

    @uses("epsilon")
    def certify(self, data: Named) -> Named:
        from certest.studies.rivals.calibration_trials import ours

        return {"ours": ours(data, self.epsilon)}


STUDY = Calibration
