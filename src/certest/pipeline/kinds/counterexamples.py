"""The counterexamples of the report."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

from pydantic import model_validator

from certest.pipeline.digests import seed_from
from certest.pipeline.settings import Count, Fraction, Positive
from certest.pipeline.study import Outcome, Study

if TYPE_CHECKING:
    from pandas import DataFrame

CAPTIONS = {
    "regression": "Bounds printed by Bako, the errors that exceed them, and certest's bounds.",
    "double_sum": "Opt of (30) with the printed double sum, and with the single sum.",
    "assumptions": "The coverage of a radius whose assumption is false, and of the right one.",
}


class Counterexamples(Study):
    """`n` and `size` set the case against (30); `m`, `samples` and `trials` the two assumptions."""

    epsilon: Fraction = 0.05
    n: Count = 4
    size: Positive = 0.01
    m: Count = 100
    samples: Count = 64
    trials: Count = 2000

    @model_validator(mode="after")
    def _is_one_point(self) -> Self:
        if self.sweep:
            raise ValueError("counterexamples take no sweep")
        return self

    def table_captions(self) -> dict[str, str]:
        return CAPTIONS

    def tabulate(self, label: str, outcomes: Iterable[Outcome]) -> DataFrame:
        if label == "regression":
            from certest.studies.counterexamples.outlier_claims import printed_bounds

            return printed_bounds()
        from certest.studies.counterexamples.radius_claims import assumptions, double_sum

        if label == "double_sum":
            return double_sum(self.n, self.size, self.epsilon)
        seed = seed_from(self.seed, "assumptions")
        return assumptions(self.m, self.samples, self.epsilon, self.trials, seed)


STUDY = Counterexamples
