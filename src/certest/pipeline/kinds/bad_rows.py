"""Regression with bad rows, beside least squares, Huber's fit and RANSAC."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from certest.pipeline.digests import seed_from
from certest.pipeline.regression_study import Named
from certest.pipeline.rivals_study import RivalsStudy
from certest.pipeline.settings import Count, Fraction
from certest.pipeline.study import uses


class BadRows(RivalsStudy):
    """Three normal regressors and an intercept. A `share` of the rows has the `faults`."""

    CAPTION: ClassVar = "The coefficients of a regression with bad rows."

    faults: Literal["none", "in y", "in X"] = "in X"
    rows: Annotated[Count, Field(ge=10)] = 200
    share: Fraction = 0.1

    @uses("faults", "rows", "share", "trials", "seed")
    def problem(self) -> Named:
        from certest.studies.rivals.bad_row_trials import simulated

        seed = seed_from(self.seed, "rows")
        return simulated(self.faults, self.rows, self.share, self.trials, seed)

    @uses("epsilon", "seed")
    def fit(self, data: Named) -> Named:
        from certest.studies.rivals.bad_row_trials import usual

        return {"usual": usual(data, self.epsilon, seed_from(self.seed, "RANSAC"))}

    @uses("epsilon")
    def certify(self, data: Named) -> Named:
        from certest.studies.rivals.bad_row_trials import ours

        return {"ours": ours(data, self.epsilon)}


STUDY = BadRows
