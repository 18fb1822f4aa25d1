"""Typed settings: the base of every kind of study, and sweeps over its parameters."""

import itertools
import math
from abc import abstractmethod
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from certest.pipeline.tasks import Artifact, Point, Task

MOST_POINTS = 100_000


def _number(value: Any) -> Any:
    """YAML reads `1e-4` as text, and pydantic would take `true` for 1."""
    if isinstance(value, bool):
        raise ValueError(f"Input should be a number, not {str(value).lower()}")
    if isinstance(value, str) and not value.isdigit():
        try:
            return float(value)
        except ValueError:
            pass
    return value


def _without_nulls(value: Any) -> Any:
    """Merged configuration files cannot delete a key, so `null` does it."""
    if isinstance(value, dict):
        return {key: item for key, item in value.items() if item is not None}
    return value


Removable = BeforeValidator(_without_nulls)
Real = Annotated[float, BeforeValidator(_number)]
Whole = Annotated[int, Field(ge=0), BeforeValidator(_number)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_number)]
Positive = Annotated[Real, Field(gt=0)]
NonNegative = Annotated[Real, Field(ge=0)]
Fraction = Annotated[Real, Field(gt=0, lt=1)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]*$")]


class Settings(BaseModel):
    """A group of parameters that refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Range(Settings):
    """`points` values from `start` to `stop`, evenly spaced or, with `log`, in even ratios."""

    start: Real
    stop: Real
    points: Annotated[Count, Field(ge=2, le=MOST_POINTS)]
    log: bool = False

    @model_validator(mode="after")
    def _has_logarithms(self) -> Self:
        if self.log and min(self.start, self.stop) <= 0:
            raise ValueError("a log range needs a positive start and stop")
        return self

    def values(self) -> list[float]:
        """Return the values to 12 digits, so that 0.01 here is the 0.01 that a list would give."""
        start, stop = self.start, self.stop
        shares = (step / (self.points - 1) for step in range(self.points))
        exact = (
            start * (stop / start) ** share if self.log else start + (stop - start) * share
            for share in shares
        )
        return [float(f"{value:.12g}") for value in exact]


def _axis(value: Any) -> Any:
    if isinstance(value, dict):
        return Range.model_validate(value).values()
    return value if isinstance(value, list) else [value]


Axis = Annotated[list[Any], Field(min_length=1), BeforeValidator(_axis)]


class Study(Settings):
    """What all kinds of study share. A kind adds its parameters and the two abstract methods.

    `sweep` maps a parameter, such as "problem.gamma", to its values; the points are all their
    combinations. With `batch`, one job computes every stage of that many points.
    """

    kind: str
    seed: Whole = 0
    sweep: Annotated[dict[str, Axis], Removable] = {}
    batch: Count | None = None

    @abstractmethod
    def tasks(self) -> dict[str, Task]:
        """Return, by name, the tasks of the one point that these settings describe."""

    @abstractmethod
    def artifacts(self, points: list[Point]) -> list[Artifact]:
        """Return the tables and figures that gather `points`."""

    def points(self) -> list[Point]:
        """Return the sweep's points, each validated as if it had been written out."""
        if (count := math.prod(map(len, self.sweep.values()))) > MOST_POINTS:
            raise ValueError(f"the sweep has {count:,} points, and the limit is {MOST_POINTS:,}.")
        points: dict[str, Point] = {}
        for combination in itertools.product(*self.sweep.values()):
            settings = self.at(dict(zip(self.sweep, combination, strict=True)))
            typed = settings.model_dump(mode="json")
            values = {self.column(axis): _lookup(typed, axis) for axis in self.sweep}
            points[repr(values)] = Point(values, settings.tasks())
        return list(points.values())

    def at(self, values: dict[str, Any]) -> Self:
        """Return these settings with no sweep, and with each dotted parameter set to its value."""
        settings = self.model_dump(mode="json", exclude={"sweep"})
        for axis, value in values.items():
            _lookup(settings, axis)
            group, _, key = axis.rpartition(".")
            (_lookup(settings, group) if group else settings)[key] = value
        return self.model_validate(settings)

    def column(self, axis: str) -> str:
        """Return an axis's name in tables: its last word, unless another axis ends in the same."""
        last = [name.rpartition(".")[2] for name in (axis, *self.sweep)]
        return last[0] if last.count(last[0]) == 2 else axis


def _lookup(settings: Any, axis: str) -> Any:
    for key in axis.split("."):
        if not isinstance(settings, dict) or key not in settings:
            known = f" Beside it are: {', '.join(settings)}." if isinstance(settings, dict) else ""
            raise ValueError(f"cannot sweep {axis}: there is no parameter {key!r}.{known}")
        settings = settings[key]
    return settings
