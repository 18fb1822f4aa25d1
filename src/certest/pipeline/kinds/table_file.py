"""A regression on a user's own table."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from certest.pipeline.regression_study import Named, RegressionStudy, merged
from certest.pipeline.settings import NonNegative, Real
from certest.pipeline.study import Outcome, uses

if TYPE_CHECKING:
    from pandas import DataFrame

COLUMNS = ("responses", "predictors", "formula", "ignore", "categories", "weights", "intercept")
FIT = ("norm", "dead_zone", "balance")


class TableFile(RegressionStudy):
    """The fit and the outlier certificate of `certest regress`, whose options these are."""

    file: Path
    sheet: str | None = None
    responses: tuple[str, ...] = ()
    predictors: tuple[str, ...] = ()
    formula: str | None = None
    ignore: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    weights: str | None = None
    intercept: bool = True
    drop_missing: bool = False
    norm: Annotated[Real, Field(ge=1)] | Literal["inf"] = 2.0
    dead_zone: NonNegative = 0.0
    balance: Literal["auto", "unit", "isotropic"] | None = "auto"

    def files(self) -> list[Path]:
        return [self.file]

    @uses("file", "sheet", "drop_missing", *COLUMNS)
    def problem(self) -> Named:
        from certest.files.regressions import read_regression

        data = read_regression(
            self.file,
            responses=self.responses,
            predictors=self.predictors,
            formula=self.formula,
            ignore=self.ignore,
            categories=self.categories,
            weights=self.weights,
            intercept=self.intercept,
            drop_missing=self.drop_missing,
            sheet=self.sheet,
        )
        print(*data.notes, f"Dropped {len(data.dropped_lines)} incomplete rows.", sep="\n")
        return {
            "X": data.X.to_numpy(),
            "y": data.y.to_numpy(),
            "weights": None if data.weights is None else data.weights.to_numpy(),
            "intercept": data.intercept,
            "predictors": list(data.X.columns),
            "responses": list(data.y.columns),
        }

    @uses(*FIT)
    def fit(self, data: Named) -> Named:
        from certest.studies.own_table import fit

        return {"fit": fit(data, float(self.norm), self.dead_zone, self.balance)}

    @uses(*FIT)
    def certify(self, data: Named) -> Named:
        from certest.studies.own_table import certify

        return {"counts": certify(data, float(self.norm), self.dead_zone, self.balance)}

    def table_captions(self) -> dict[str, str]:
        return {"": "The coefficients, the loss and the certified outlier count."}

    def tabulate(self, label: str, outcomes: Iterable[Outcome]) -> DataFrame:
        from certest.studies.own_table import tabulate

        return tabulate(merged(outcomes))


STUDY = TableFile
