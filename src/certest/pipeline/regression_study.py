"""What the studies of regression share: data that are fitted, and certified beside the fit."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from certest.pipeline.study import Chain, Outcome, Study

Method = Literal["LAD", "LAD, unit rows", "LAD, isotropic", "Huber", "least squares"]
Methods = Annotated[tuple[Method, ...], Field(min_length=1)]
Named = dict[str, Any]  # arrays, numbers and text, by name


class RegressionStudy(Study):
    """One data set a point. A kind that defines no `certify` skips that step."""

    STEPS: ClassVar = ("problem", "fit", "certify")
    TABULATED: ClassVar = ("fit", "certify")
    BATCH_RULE: ClassVar = "regression_batch"

    @abstractmethod
    def problem(self) -> Named:
        """Return this point's data."""

    @abstractmethod
    def fit(self, data: Named) -> Named:
        """Return what the tables need of the fits."""

    def certify(self, data: Named) -> Named:
        """Return what the tables need of the certificates."""
        raise NotImplementedError(f"A study of the kind {self.kind} certifies nothing.")

    def chains(self) -> dict[str, Chain]:
        certifies = type(self).certify is not RegressionStudy.certify
        steps = [step for step in self.STEPS if certifies or step != "certify"]
        return {"": {step: self.settings_of(step) for step in steps}}


def merged(outcomes: Iterable[Outcome], *always: str) -> list[Named]:
    """Return each point's "values" with all that `fit` and `certify` returned.

    The parameters named in `always` come first among the values, whether they are swept or not.
    """
    return [
        {"values": {name: getattr(outcome.settings, name) for name in always} | outcome.values}
        | {name: item for result in outcome.results[""].values() for name, item in result.items()}
        for outcome in outcomes
    ]
