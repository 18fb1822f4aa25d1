"""A regression on a user's own table."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from certest.pipeline.settings import NonNegative, Real, Study
from certest.pipeline.tasks import Artifact, File, Point, Task

FIT = {"norm", "dead_zone", "balance"}


class TableFile(Study):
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
    balance: Literal["unit", "isotropic"] | None = None

    def tasks(self) -> dict[str, Task]:
        columns = self.model_dump(exclude={*Study.model_fields, *FIT}) | {"file": File(self.file)}
        data = Task("problem", "certest.pipeline.inputs.regressions:read", columns)
        arguments = {"data": data} | self.model_dump(include=FIT)
        return {
            "fit": Task("design", "certest.studies.own_table:fit", arguments),
            "counts": Task("bound", "certest.studies.own_table:certify", arguments),
        }

    def artifacts(self, points: list[Point]) -> list[Artifact]:
        results = {"points": [point.results("fit", "counts") for point in points]}
        table = Task("table", "certest.studies.own_table:tabulate", results)
        return [Artifact(table, "The coefficients, the loss and the certified outlier count.")]


STUDY = TableFile
