"""What the studies of regression share."""

from typing import Annotated, Any, Literal

from pydantic import Field

from certest.pipeline.tasks import Task

Method = Literal["LAD", "LAD, unit rows", "LAD, isotropic", "Huber", "least squares"]
Methods = Annotated[tuple[Method, ...], Field(min_length=1)]


def task(stage: str, function: str, **arguments: Any) -> Task:
    """Return a call of `function`, written "module:name", in `certest.studies.regression`."""
    return Task(stage, f"certest.studies.regression.{function}", arguments)


def figure(function: str, **arguments: Any) -> Task:
    """Return a call of `function` in `certest.plots.regression`."""
    return Task("figure", f"certest.plots.regression:{function}", arguments)
