"""The counterexamples of the report."""

from typing import Self

from pydantic import model_validator

from certest.pipeline.settings import Count, Fraction, Positive, Study
from certest.pipeline.tasks import Artifact, Point, Task, seed_from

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

    def tasks(self) -> dict[str, Task]:
        module = "certest.studies.counterexamples"
        double_sum = self.model_dump(include={"n", "size", "epsilon"})
        assumptions = self.model_dump(include={"m", "samples", "epsilon", "trials"})
        assumptions["seed"] = seed_from(self.seed, "assumptions")
        return {
            "regression": Task("table", f"{module}.regression:printed_bounds", {}),
            "double_sum": Task("table", f"{module}.inverse:double_sum", double_sum),
            "assumptions": Task("table", f"{module}.inverse:assumptions", assumptions),
        }

    def artifacts(self, points: list[Point]) -> list[Artifact]:
        return [Artifact(task, CAPTIONS[name], name) for name, task in points[0].tasks.items()]


STUDY = Counterexamples
