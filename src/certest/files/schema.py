"""What a problem file may say. See docs/reference/problem-files.md."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from certest.common.names import suggestion

_TABLE_KEYS = {"sheet", "header", "labels", "columns", "prefix", "ignore", "rows", "skip_lines"}
# The keys that each kind of signal set needs, and those that it also allows.
_SET_KEYS = {
    "ball": ({"radius"}, {"centre"}),
    "box": ({"lower", "upper"}, {"as_rough_as", "periodic"}),
    "ellipsoid": ({"T"}, {"centre"}),
    "lp-ball": ({"p", "radius"}, {"centre"}),
    "lp-ellipsoid": ({"P", "p"}, {"centre"}),
    "differences": ({"radius"}, {"order", "p", "centre", "periodic"}),
    "nonnegative": (set(), set()),
    "proportions": (set(), set()),
    "increasing": (set(), set()),
    "decreasing": (set(), set()),
    "convex": (set(), set()),
    "l1-ball": ({"radius"}, set()),
    "total-variation": ({"radius"}, set()),
    "polyhedron": (set(), {"G", "h", "E", "e"}),
    "intersection": ({"sets"}, {"centre"}),
    "product": ({"sets"}, set()),
}
_NOISE_KEYS = {
    "gaussian": ({"sigma"}, {"covariance", "independent", "resolution"}),
    "sub-gaussian": ({"sigma"}, {"covariance", "independent", "resolution"}),
    "finite-variance": ({"sigma"}, {"covariance", "independent", "resolution"}),
    "poisson": (set(), {"background", "background_counts", "background_scale"}),
    "bounded": ({"limit"}, set()),
}
_SYNONYMS = {"simplex": "proportions", "non-negative": "nonnegative"}


def _is_number(value: object) -> bool:
    try:
        float(str(value))
    except ValueError:
        return False
    return True


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _as_fraction(value: Any) -> Any:
    """A number, which may be written as 1/255."""
    with suppress(ArithmeticError, ValueError):
        numerator, denominator = str(value).split("/")
        return float(numerator) / float(denominator)
    return value


def _as_sources(value: Any) -> Any:
    """A list of files or matrices; or one item, which is a stack or a matrix typed in place."""
    first = value[0] if isinstance(value, list) and value else None
    is_typed_matrix = isinstance(first, list) and bool(first) and not isinstance(first[0], list)
    return [value] if is_typed_matrix else _as_list(value)


def _keyword(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    word = value.lower().replace("_", "-").replace(" ", "-")
    return _SYNONYMS.get(word, word)


def _check_keys(kind: str, given: set[str], kinds: dict[str, tuple[set[str], set[str]]]) -> None:
    if kind not in kinds:
        raise ValueError(f"Unknown kind {kind!r}. There are {', '.join(kinds)}.")
    needed, allowed = kinds[kind]
    for name in sorted(needed - given):
        raise ValueError(f"The kind {kind!r} needs `{name}`.")
    for name in sorted(given - needed - allowed - {"kind"}):
        raise ValueError(f"The kind {kind!r} takes no `{name}`.")


Patterns = Annotated[list[str], BeforeValidator(_as_list)]
Positive = Annotated[int, Field(ge=1)]
Keyword = BeforeValidator(_keyword)


class StrictModel(BaseModel):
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
                if isinstance(item, StrictModel):
                    yield from item.sources()


class Source(StrictModel):
    """An array: a number, numbers typed in place, or a file and what to take from it."""

    file: str | None = None
    values: Any = None
    variable: str | None = None
    sheet: str | None = None
    header: bool | None = None
    skip_lines: Annotated[str | None, BeforeValidator(lambda v: ",".join(_as_list(v)))] = None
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
        is_table = self.file is not None and suffix not in (".npy", ".npz", ".mat", ".mtx")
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


class ConvolutionSection(StrictModel):
    """A matrix that convolves with `kernel`: of `shape` (m, n) or a signal's length, or `image`."""

    kernel: Source
    shape: Annotated[list[Positive], BeforeValidator(_as_list), Field(max_length=2)] = []
    image: tuple[Positive, Positive] | None = None
    origin: Annotated[list[Annotated[int, Field(ge=0)]], BeforeValidator(_as_list)] = []
    background: Annotated[float, Field(allow_inf_nan=False)] | None = None
    boundary: Annotated[Literal["unknown", "periodic", "zero"], Keyword] | None = None
    dense: bool = False

    @model_validator(mode="after")
    def _one_shape(self) -> Self:
        if bool(self.shape) == bool(self.image):
            raise ValueError("Give either `shape`, the matrix's, or `image`, the picture's.")
        if len(self.origin) not in (0, 2 if self.image else 1):
            raise ValueError(
                "`origin` is one index for a signal, and [row, column] for an `image`."
            )
        return self


class Shift(StrictModel):
    """A known change of each entry between the sources and the mixture."""

    mean: Source
    sd: Source


class UncertaintySection(StrictModel):
    """Each key adds an independent error."""

    matrices: Sources | None = None
    entrywise: Source | None = None
    relative: Annotated[float, Field(ge=0)] | None = None
    taps: Source | None = None
    relative_taps: Annotated[float, Field(ge=0)] | None = None
    dropout: float | None = None
    tolerance: Source | None = None
    relative_tolerance: Annotated[float, Field(ge=0)] | None = None
    shift: Shift | None = None
    gain: Annotated[float, Field(ge=0)] | None = None
    source_gains: Source | None = None


class ReplicatesSection(StrictModel):
    """Measurements of the whole matrix, of its columns as a table's rows, or their summaries."""

    matrices: Sources | None = None
    columns: Source | None = None
    mean: Source | None = None
    sd: Source | None = None
    count: Source | None = None
    averaged: Annotated[float, Field(ge=1)] = 1
    resolution: Source | None = None
    entrywise: bool = True

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        given = self.model_fields_set - {"averaged", "resolution", "entrywise"}
        if given not in ({"matrices"}, {"columns"}, {"mean", "sd", "count"}):
            raise ValueError("Give either `matrices`, or `columns`, or `mean`, `sd` and `count`.")
        return self


class NoiseSection(StrictModel):
    kind: Annotated[str, Keyword]
    sigma: Source | None = None
    covariance: Source | None = None
    independent: bool | None = None
    resolution: Annotated[float, Field(ge=0), BeforeValidator(_as_fraction)] = 0
    background: Source | None = None
    background_counts: Source | None = None
    background_scale: Source | None = None
    limit: Source | None = None

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"kind": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> Self:
        _check_keys(self.kind, self.model_fields_set, _NOISE_KEYS)
        if bool(self.background_counts) != bool(self.background_scale):
            raise ValueError("`background_counts` and `background_scale` go together.")
        return self


class SignalSetSection(StrictModel):
    kind: Annotated[str, Keyword]
    size: Positive | None = None
    radius: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    order: Annotated[int, Field(ge=1, le=8)] = 1
    periodic: bool = False
    p: Annotated[float, BeforeValidator(lambda p: "inf" if p == ".inf" else p)] | None = None
    centre: Source | None = None
    lower: Source | None = None
    upper: Source | None = None
    as_rough_as: Source | None = None
    T: Source | None = None
    P: Source | None = None
    G: Source | None = None
    h: Source | None = None
    E: Source | None = None
    e: Source | None = None
    sets: "list[SignalSetSection]" = []

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, list):
            return {"kind": "intersection", "sets": value}
        return {"kind": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> Self:
        _check_keys(self.kind, self.model_fields_set - {"size"}, _SET_KEYS)
        if self.kind == "box" and self.periodic and not self.as_rough_as:
            raise ValueError("`periodic` is about roughness, so a box needs `as_rough_as` with it.")
        if self.kind == "intersection" and not self.sets:
            raise ValueError("An intersection needs at least one set.")
        if self.kind == "product" and not all(part.size for part in self.sets):
            raise ValueError("Each set of a product needs `size`, its number of unknowns.")
        return self


class Norm(StrictModel):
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


class RepeatsSection(StrictModel):
    samples: Positive
    redrawn: bool


class ObservationsSection(StrictModel):
    normalise: bool = False


class ProblemSchema(StrictModel):
    A: Source | None = None
    convolution: ConvolutionSection | None = None
    replicates: ReplicatesSection | None = None
    image: tuple[Positive, Positive] | None = None
    B: Source | None = None
    sums: Annotated[dict[str, Patterns], Field(min_length=1)] | None = None
    uncertainty: UncertaintySection | None = None
    noise: NoiseSection
    signals: SignalSetSection
    norm: Norm | None = None
    repeats: RepeatsSection | None = None
    observations: ObservationsSection | None = None
    epsilon: Annotated[float, Field(gt=0, lt=1)] = 0.05
    typical: Source | None = None
    outliers: Annotated[int, Field(ge=0)] = 0
    simultaneous: bool = True

    @property
    def needs_intervals(self) -> bool:
        """Whether it has settings that only an interval estimator reads."""
        return bool(self.typical or self.outliers or not self.simultaneous)

    @model_validator(mode="after")
    def _one_matrix(self) -> Self:
        if len(self.model_fields_set & {"A", "convolution", "replicates"}) != 1:
            raise ValueError("Give the matrix once: as `A`, `convolution` or `replicates`.")
        if self.image and self.convolution:
            raise ValueError("With a `convolution`, `image` goes inside it.")
        if self.B and self.sums:
            raise ValueError("Give the quantities to estimate once: as `B` or as `sums`.")
        errors = self.uncertainty
        if errors and (errors.taps or errors.relative_taps) and not self.convolution:
            raise ValueError("`uncertainty.taps` needs the matrix to be given as `convolution`.")
        return self
