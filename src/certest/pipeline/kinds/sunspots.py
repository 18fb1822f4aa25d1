"""A measured signal, blurred by an uncertain kernel and recovered."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar

from certest.pipeline.inverse_study import InverseStudy, Kernel
from certest.pipeline.settings import Count, NonNegative, Positive, Real
from certest.pipeline.study import Outcome, uses

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from certest.studies.inverse.simulation_steps import EvaluationSettings
    from certest.studies.inverse.study_cases import Case


class Sunspots(InverseStudy):
    """The yearly sunspot numbers of the last `n` years on record, of which `estimated` are wanted.

    The signal set has its centre at `level`. It allows a root-mean-square deviation of `spread`
    at long periods, and less and less at periods shorter than `period` years. Errors
    are simulated at the record itself.
    """

    PLOTS_OUTCOMES: ClassVar = True

    n: Count
    estimated: Count
    kernel: Kernel = "hanning"
    gamma: NonNegative
    sigma: NonNegative
    level: Real
    spread: Positive
    period: Positive

    def side(self) -> int:
        return self.n

    @uses("n", "estimated", "kernel", "gamma", "sigma", "level", "spread", "period")
    def problem(self) -> Case:
        from certest.studies.inverse.study_cases import blurred, record

        return blurred(
            record(self.n),
            self.estimated,
            self.kernel,
            self.gamma,
            self.sigma,
            self.level,
            self.spread,
            self.period,
        )

    def evaluation_settings(self) -> EvaluationSettings:
        return {**self.monte_carlo(), "example_seed": self.stream("observation")}

    def figure_captions(self) -> dict[str, str]:
        return {"": self.caption}

    def plot(self, label: str, table: DataFrame, outcomes: Iterable[Outcome]) -> Figure:
        from certest.plots.measured import recoveries

        return recoveries([(outcome.values, outcome.results) for outcome in outcomes])


STUDY = Sunspots
