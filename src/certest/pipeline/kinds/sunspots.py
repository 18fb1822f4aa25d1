"""A measured signal, blurred by an uncertain kernel and recovered."""

from dataclasses import replace

from certest.pipeline.inverse_study import STUDIES, InverseStudy, Kernel
from certest.pipeline.settings import Count, NonNegative, Positive, Real
from certest.pipeline.tasks import Artifact, Point, Task


class Sunspots(InverseStudy):
    """The yearly sunspot numbers of the last `n` years on record, of which `estimated` are wanted.

    The signal set has its centre at `level`. It allows a root-mean-square deviation of `spread`
    at long periods, and less and less at periods shorter than `period` years. Errors
    are simulated at the record itself.
    """

    n: Count
    estimated: Count
    kernel: Kernel = "hanning"
    gamma: NonNegative
    sigma: NonNegative
    level: Real
    spread: Positive
    period: Positive

    def record(self) -> Task:
        """Return the task whose result is the years and their sunspot numbers."""
        return Task("problem", f"{STUDIES}.sunspots:record", {"n": self.n})

    def problem(self) -> Task:
        arguments = self.own_parameters() | {"record": self.record()}
        return Task("problem", f"{STUDIES}.measured:blurred", arguments, self.n)

    def tasks(self) -> dict[str, Task]:
        tasks = super().tasks()
        if errors := tasks.get("errors"):
            at_record = errors.arguments | {"record": self.record()}
            tasks["errors"] = replace(errors, arguments=at_record)
        arguments = {
            "estimators": tasks["estimators"],
            "record": self.record(),
            "seed": self.stream("observation"),
        }
        return tasks | {"recovery": Task("evaluation", f"{STUDIES}.measured:recover", arguments)}

    def artifacts(self, points: list[Point]) -> list[Artifact]:
        results = [point.results("recovery") for point in points]
        figure = Task("figure", "certest.plots.measured:recoveries", {"points": results})
        return [Artifact(figure, self.caption), Artifact(self.table(points), self.caption)]


STUDY = Sunspots
