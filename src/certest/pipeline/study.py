"""The base of every kind of study: its sweep, and the methods that the workflow's scripts call."""

from __future__ import annotations

import importlib
import math
import pkgutil
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Self, TypeVar

from pydantic import Field, TypeAdapter

from certest.pipeline import kinds
from certest.pipeline.digests import file_digest, once_per_version
from certest.pipeline.settings import MOST_POINTS, Axis, Count, Removable, Settings, Whole

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

Method = TypeVar("Method", bound=Callable[..., Any])
Chain = dict[str, Any]  # the settings of each step, by the name of its rule

_content = once_per_version(file_digest)


def uses(*parameters: str) -> Callable[[Method], Method]:
    """Name the parameters that a step reads. Only they enter its hash, and it sees no others."""

    def mark(method: Method) -> Method:
        vars(method)["parameters"] = parameters
        return method

    return mark


class Outcome(NamedTuple):
    """A finished point: its value on each axis, its settings, and results by label and step."""

    values: dict[str, Any]
    settings: Any
    results: dict[str, dict[str, Any]]


class Study(Settings):
    """What all kinds of study share.

    `sweep` maps a parameter, such as "repeats.samples", to its values; the points are all their
    combinations. With `batch`, one job computes every step of that many points.
    """

    STEPS: ClassVar[tuple[str, ...]] = ()  # the rules that a point may pass through
    TABULATED: ClassVar[tuple[str, ...]] = ()  # those whose results reach `tabulate` and `plot`
    BATCH_RULE: ClassVar[str] = ""
    PLOTS_OUTCOMES: ClassVar[bool] = False  # whether `plot` needs more than the main table

    kind: str
    seed: Whole = 0
    sweep: Annotated[dict[str, Axis], Removable] = Field(default_factory=dict)
    batch: Count | None = None

    def chains(self) -> dict[str, Chain]:
        """Return the settings of this point's steps, for each estimator's label."""
        return {}

    def problem(self) -> object:
        """Return this point's problem, generated or read."""
        raise NotImplementedError(f"A study of the kind {self.kind} has no problem step.")

    @abstractmethod
    def table_captions(self) -> dict[str, str]:
        """Return a caption for each table, by label. The main table has the label ""."""

    @abstractmethod
    def tabulate(self, label: str, outcomes: Iterable[Outcome]) -> DataFrame:
        """Return the table with this label."""

    def figure_captions(self) -> dict[str, str]:
        """Return a caption for each figure, by label."""
        return {}

    def plot(self, label: str, table: DataFrame, outcomes: Iterable[Outcome]) -> Figure:
        """Return the figure with this label. `outcomes` can be read only with `PLOTS_OUTCOMES`."""
        raise NotImplementedError(f"A study of the kind {self.kind} has no figure.")

    def files(self) -> list[Path]:
        """Return the users' files that `problem` reads. Their contents enter its hash."""
        return []

    def side(self) -> int:
        """Return the side of the largest matrix that a step factorises; it sizes cluster jobs."""
        return 0

    def settings_of(self, step: str) -> dict[str, Any]:
        """Return what the method called `step` may read, as JSON."""
        every = [name for name in type(self).model_fields if name not in ("sweep", "batch")]
        names = getattr(getattr(type(self), step), "parameters", every)
        settings = {"parameters": self.model_dump(mode="json", include={"kind", *names})}
        if step == "problem":
            settings["files"] = {str(path): _content(path) for path in self.files()}
        return settings

    @classmethod
    def for_step(cls, settings: dict[str, Any]) -> Self:
        """Return a study with only what `settings_of` gave: reading anything else is an error."""
        kind = kind_named(settings["parameters"]["kind"])
        typed = {
            name: _adapter(kind, name).validate_python(value)
            for name, value in settings["parameters"].items()
        }
        study = kind.model_construct()
        object.__setattr__(study, "__dict__", typed)
        assert isinstance(study, cls)
        return study

    def point_count(self) -> int:
        """Return the number of combinations in the sweep."""
        if (count := math.prod(map(len, self.sweep.values()))) > MOST_POINTS:
            raise ValueError(f"the sweep has {count:,} points, and the limit is {MOST_POINTS:,}.")
        return count

    def combination(self, index: int) -> dict[str, Any]:
        """Return each axis's value at the point `index`. The last axis runs fastest."""
        values = {}
        for axis, choices in reversed(self.sweep.items()):
            index, place = divmod(index, len(choices))
            values[axis] = choices[place]
        return dict(reversed(values.items()))

    def at(self, combination: dict[str, Any]) -> Self:
        """Return one point's settings, validated as if they had been written out."""
        settings = self.model_dump(mode="json", exclude={"sweep"})
        for axis, value in combination.items():
            _lookup(settings, axis)
            group, _, key = axis.rpartition(".")
            (_lookup(settings, group) if group else settings)[key] = value
        return self.model_validate(settings)

    def values_of(self, point: Self) -> dict[str, Any]:
        """Return a point's validated value on each axis, under the axis's name in tables."""
        typed = point.model_dump(mode="json", include={axis.split(".")[0] for axis in self.sweep})
        return {self.column(axis): _lookup(typed, axis) for axis in self.sweep}

    def axes(self) -> list[str]:
        """Return the axes' names in tables."""
        return [self.column(axis) for axis in self.sweep]

    def column(self, axis: str) -> str:
        """Return an axis's name in tables: its last word, unless another axis ends in the same."""
        last = [name.rpartition(".")[2] for name in (axis, *self.sweep)]
        return last[0] if last.count(last[0]) == 2 else axis

    def outcomes(self, results: Iterator[Any]) -> Iterator[Outcome]:
        """Deal out `results`, ordered by point, label and step. A repeated point counts once."""
        seen = set()
        for index in range(self.point_count()):
            point = self.at(self.combination(index))
            dealt = {
                label: {step: next(results) for step in self.TABULATED if step in chain}
                for label, chain in point.chains().items()
            }
            values = self.values_of(point)
            if repr(values) not in seen:
                seen.add(repr(values))
                yield Outcome(values, point, dealt)


def kind_named(name: object) -> type[Study]:
    """Return the class of the studies with `kind: name`."""
    if name not in _kinds():
        raise ValueError(f"kind must be one of {_kinds()}, not {name!r}.")
    kind: type[Study] = importlib.import_module(f"{kinds.__name__}.{name}").STUDY
    return kind


def whole_study(settings: dict[str, Any]) -> Study:
    """Return the study that was dumped as `settings`."""
    return kind_named(settings["kind"]).model_validate(settings)


@cache
def _kinds() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(kinds.__path__)]


@cache
def _adapter(kind: type[Study], parameter: str) -> TypeAdapter[Any]:
    annotation: Any = kind.model_fields[parameter].annotation
    return TypeAdapter(annotation)


def _lookup(settings: Any, axis: str) -> Any:
    for key in axis.split("."):
        if not isinstance(settings, dict) or key not in settings:
            known = f" Beside it are: {', '.join(settings)}." if isinstance(settings, dict) else ""
            raise ValueError(f"cannot sweep {axis}: there is no parameter {key!r}.{known}")
        settings = settings[key]
    return settings
