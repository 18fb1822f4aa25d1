"""The types of a configuration's values, and of the axes of a sweep."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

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
        fractions = (step / (self.points - 1) for step in range(self.points))
        exact = (
            start * (stop / start) ** part if self.log else start + (stop - start) * part
            for part in fractions
        )
        return [float(f"{value:.12g}") for value in exact]


def _axis(value: Any) -> Any:
    if isinstance(value, dict):
        return Range.model_validate(value).values()
    return value if isinstance(value, list) else [value]


Axis = Annotated[list[Any], Field(min_length=1), BeforeValidator(_axis)]
