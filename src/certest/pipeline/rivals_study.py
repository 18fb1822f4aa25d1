"""What the studies of real jobs share: trials that the usual tools and certest both answer."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar

from certest.pipeline.regression_study import RegressionStudy, merged
from certest.pipeline.settings import Count, Fraction
from certest.pipeline.study import Outcome

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


class RivalsStudy(RegressionStudy):
    """`fit` returns the scores of the "usual" tools, and `fit` or `certify` those that are "ours".

    Each maps a method's name to its row, as from `certest.studies.rivals.scores`.
    """

    CAPTION: ClassVar[str]

    trials: Count = 100
    epsilon: Fraction = 0.05

    def table_captions(self) -> dict[str, str]:
        return {"": self.CAPTION}

    def tabulate(self, label: str, outcomes: Iterable[Outcome]) -> DataFrame:
        import pandas as pd

        table = pd.DataFrame(
            point["values"] | {"method": method} | row
            for point in merged(outcomes)
            for method, row in (point["usual"] | point["ours"]).items()
        )
        first = [*self.axes(), "method", "trials", "error"]
        return table[[*first, *table.columns.drop(first)]]

    def figure_captions(self) -> dict[str, str]:
        return {"": self.CAPTION}

    def plot(self, label: str, table: DataFrame, outcomes: Iterable[Outcome]) -> Figure:
        from certest.plots.rivals import scoreboard

        return scoreboard(table, self.axes(), 1 - self.epsilon)
