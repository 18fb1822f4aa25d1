"""Mixing proportions from replicates, beside NNLS with a bootstrap."""

from typing import Annotated, ClassVar

from pydantic import Field

from certest.pipeline.digests import seed_from
from certest.pipeline.regression_study import Named
from certest.pipeline.rivals_study import RivalsStudy
from certest.pipeline.settings import Count
from certest.pipeline.study import uses


class Mixing(RivalsStudy):
    """Each trial measures `replicates` specimens of six sources, and mixes `pooled` other ones."""

    CAPTION: ClassVar = "Mixing proportions, with a fresh library of specimens in each trial."

    replicates: Annotated[Count, Field(ge=3)] = 30
    pooled: Count = 20

    @uses("replicates", "pooled", "trials", "seed")
    def problem(self) -> Named:
        from certest.studies.rivals.mixing_trials import simulated

        seed = seed_from(self.seed, "specimens")
        return simulated(self.replicates, self.pooled, self.trials, seed)

    @uses("epsilon", "seed")
    def fit(self, data: Named) -> Named:
        from certest.studies.rivals.mixing_trials import usual

        return {"usual": usual(data, self.epsilon, seed_from(self.seed, "bootstrap"))}

    @uses("epsilon")
    def certify(self, data: Named) -> Named:
        from certest.studies.rivals.mixing_trials import ours

        return {"ours": ours(data, self.epsilon)}


STUDY = Mixing
