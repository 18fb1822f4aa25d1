"""What a problem file may say. docs/problem-files.md describes each key."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from certest.files.names import suggestion

_TABLE_KEYS = {"sheet", "header", "labels", "columns", "prefix", "ignore", "rows"}
# The keys that each kind of signal set needs, and those that it also allows.
_SET_KEYS = {
    "ball": ({"radius"}, {"centre"}),
    "box": ({"lower", "upper"}, set()),
    "ellipsoid": ({"T"}, {"centre"}),
    "lp-ball": ({"p", "radius"}, {"centre"}),
    "lp-ellipsoid": ({"P", "p"}, {"centre"}),
    "differences": ({"radius"}, {"order", "p", "centre"}),
    "proportions": (set(), set()),
    "intersection": ({"sets"}, {"centre"}),
    "product": ({"sets"}, set()),
}


def _is_number(value: object) -> bool:
    try:
        float(str(value))
    except ValueError:
        return False
    return True


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _as_sources(value: Any) -> Any:
    """A list of files or matrices; or one item, which is a stack or a matrix typed in place."""
    first = value[0] if isinstance(value, list) and value else None
    is_typed_matrix = isinstance(first, list) and bool(first) and not isinstance(first[0], list)
    return [value] if is_typed_matrix else _as_list(value)


def _keyword(value: Any) -> Any:
    return value.lower().replace("_", "-").replace(" ", "-") if isinstance(value, str) else value


Patterns = Annotated[list[str], BeforeValidator(_as_list)]
Positive = Annotated[int, Field(ge=1)]
Keyword = BeforeValidator(_keyword)


class Section(BaseModel):
    """A mapping that refuses unknown keys by name."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @classmethod
    def expand(cls, value: Any) -> Any:
        """The mapping that a short form stands for."""
        return value

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: Any) -> Any:
        if not isinstance(value := cls.expand(value), dict):
            raise ValueError(f"Expected a mapping with the keys {', '.join(cls.model_fields)}.")
        for name in value.keys() - cls.model_fields.keys():
            raise ValueError(f"Unknown key {name!r}. {suggestion(name, list(cls.model_fields))}")
        return value

    def sources(self) -> Iterator["Source"]:
        """Every array that is described here, at any depth."""
        if isinstance(self, Source):
            yield self
        for _, value in self:
            for item in _as_list(value):
                if isinstance(item, Section):
                    yield from item.sources()


class Source(Section):
    """An array: a number, numbers typed in place, or a file and what to take from it."""

    file: str | None = None
    values: Any = None
    variable: str | None = None
    sheet: str | None = None
    header: bool | None = None
    labels: str | None = None
    columns: Patterns = []
    prefix: str | None = None
    ignore: Patterns = []
    rows: Patterns = []
    scale: "Source | None" = None
    normalise: bool = False
    transpose: bool = False

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return value
        is_file = isinstance(value, str) and not _is_number(value)
        if is_file and not Path(value).suffix[1:2].isalpha():
            raise ValueError(
                f"{value!r} is neither a number, such as 0.5, nor a file, as A.csv is."
            )
        return {"file" if is_file else "values": value}

    @model_validator(mode="after")
    def _keys_fit_the_file(self) -> Self:
        if (self.file is None) == (self.values is None):
            raise ValueError("Give either `file` or `values`.")
        suffix = Path(self.file or "").suffix.lower()
        is_table = self.file is not None and suffix not in (".npy", ".npz", ".mat")
        for name in self.model_fields_set & _TABLE_KEYS if not is_table else ():
            raise ValueError(f"`{name}` applies to tables only.")
        if self.variable is not None and suffix not in (".npz", ".mat"):
            raise ValueError("`variable` applies to .npz and .mat files only.")
        if self.columns and self.prefix:
            raise ValueError("Give `columns` or `prefix`, not both.")
        return self

    def path(self, folder: Path) -> Path:
        """The file, whose name is relative to the problem file's `folder`."""
        return folder / Path(str(self.file).replace("\\", "/")).expanduser()


Sources = Annotated[list[Source], BeforeValidator(_as_sources), Field(min_length=1)]


class Convolution(Section):
    """A matrix that convolves with `kernel`: a signal of `shape` (m, n), or an `image`."""

    kernel: Source
    shape: tuple[Positive, Positive] | None = None
    image: tuple[Positive, Positive] | None = None
    origin: int = 0

    @model_validator(mode="after")
    def _one_shape(self) -> Self:
        if (self.shape is None) == (self.image is None):
            raise ValueError("Give either `shape`, the matrix's, or `image`, the picture's.")
        if self.image and self.origin:
            raise ValueError("An image's kernel is centred, so it takes no `origin`.")
        return self


class UncertaintySection(Section):
    """Each key adds an independent error."""

    matrices: Sources | None = None
    entrywise: Source | None = None
    relative: Annotated[float, Field(ge=0)] | None = None
    taps: Source | None = None
    dropout: float | None = None


class Replicates(Section):
    """Measurements of the whole matrix, or of its columns as the labelled rows of a table."""

    matrices: Sources | None = None
    columns: Source | None = None
    averaged: Annotated[float, Field(ge=1)] = 1
    entrywise: bool = True

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.matrices is None) == (self.columns is None):
            raise ValueError("Give either `matrices` or `columns`.")
        return self


class NoiseSection(Section):
    kind: Annotated[Literal["gaussian", "sub-gaussian", "finite-variance"], Keyword]
    sigma: Source
    covariance: Source | None = None
    independent: bool | None = None


class SignalSet(Section):
    kind: Annotated[str, Keyword]
    size: Positive | None = None
    radius: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    order: Annotated[int, Field(ge=1, le=8)] = 1
    p: Annotated[float, BeforeValidator(lambda p: "inf" if p == ".inf" else p)] | None = None
    centre: Source | None = None
    lower: Source | None = None
    upper: Source | None = None
    T: Source | None = None
    P: Source | None = None
    sets: "list[SignalSet]" = []

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"kind": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> Self:
        if self.kind not in _SET_KEYS:
            raise ValueError(f"Unknown kind {self.kind!r}. There are {', '.join(_SET_KEYS)}.")
        needed, allowed = _SET_KEYS[self.kind]
        for name in sorted(needed - self.model_fields_set):
            raise ValueError(f"The kind {self.kind!r} needs `{name}`.")
        for name in sorted(self.model_fields_set - needed - allowed - {"kind", "size"}):
            raise ValueError(f"The kind {self.kind!r} takes no `{name}`.")
        if self.kind == "product" and not all(part.size for part in self.sets):
            raise ValueError("Each set of a product needs `size`, its number of unknowns.")
        return self


class Norm(Section):
    kind: Annotated[Literal["euclidean", "linf"], Keyword] | None = None
    matrices: Sources | None = None

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"kind": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.kind is None) == (self.matrices is None):
            raise ValueError("Give `euclidean`, `linf`, or a mapping with `matrices`.")
        return self


class Repeats(Section):
    samples: Positive
    redrawn: bool


class Observations(Section):
    normalise: bool = False


class ProblemSchema(Section):
    A: Source | None = None
    convolution: Convolution | None = None
    replicates: Replicates | None = None
    B: Source | None = None
    sums: Annotated[dict[str, Patterns], Field(min_length=1)] | None = None
    uncertainty: UncertaintySection | None = None
    noise: NoiseSection
    signals: SignalSet
    norm: Norm | None = None
    repeats: Repeats | None = None
    observations: Observations | None = None
    epsilon: Annotated[float, Field(gt=0, lt=1)] = 0.05

    @model_validator(mode="after")
    def _one_matrix(self) -> Self:
        if len(self.model_fields_set & {"A", "convolution", "replicates"}) != 1:
            raise ValueError("Give the matrix once: as `A`, `convolution` or `replicates`.")
        is_averaged = self.replicates and self.replicates.averaged > 1
        if is_averaged and self.repeats and self.repeats.redrawn:
            raise ValueError(
                "`averaged` does not go with `redrawn: true`. Count the specimens of all the "
                "repeats in `averaged`, and set `redrawn: false`."
            )
        if self.B and self.sums:
            raise ValueError("Give the quantities to estimate once: as `B` or as `sums`.")
        if self.uncertainty and self.uncertainty.taps and not self.convolution:
            raise ValueError("`uncertainty.taps` needs the matrix to be given as `convolution`.")
        return self
