"""Build an `InverseProblem` from a problem file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np

from certest.common.checks import Array
from certest.common.names import listed, or_numbered, select
from certest.files import schema
from certest.files.arrays import Labelled, Names, load
from certest.files.convolutions import StatedConvolution
from certest.files.document import read_document
from certest.files.measured_matrices import entries_like, read_replicates, read_stack
from certest.files.signal_sets import read_signals
from certest.inverse.models.noise import (
    Bounded,
    FiniteVariance,
    Gaussian,
    Noise,
    Poisson,
    SubGaussian,
)
from certest.inverse.models.norms import ErrorNorm
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.uncertainty import Uncertainty


@dataclass(frozen=True, eq=False)
class StatedProblem:
    """A problem, the names of its observations, unknowns and targets, and the file's settings."""

    problem: InverseProblem
    observations: Names
    unknowns: Names
    targets: Names
    settings: schema.ProblemSchema
    typical: Array | None


def read_problem(path: str | Path) -> InverseProblem:
    """The problem that a problem file states, for one observation."""
    return read_problem_file(path).problem


def named_files(path: str | Path) -> list[Path]:
    """The files that a problem file names, each once. They are not read."""
    sources = read_document(Path(path)).sources()
    return list(dict.fromkeys(each.path(Path(path).parent) for each in sources if each.file))


def read_problem_file(path: str | Path) -> StatedProblem:
    """Everything that a problem file states."""
    return _Builder(Path(path)).build()


class _Builder:
    """Reads the matrix first, and then puts every other array into the order of its names."""

    def __init__(self, path: Path) -> None:
        self.path, self.folder, self.document = path, path.parent, read_document(path)

    @contextmanager
    def section(self, name: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise ValueError(f"{self.path}, `{name}`: {error}") from None

    def load(self, source: schema.Source) -> Labelled:
        return load(source, self.folder)

    def build(self) -> StatedProblem:
        document = self.document
        with self.section("convolution"):
            self.blur = StatedConvolution(document, self.folder) if document.convolution else None
        if self.blur and not self.blur.is_formed:
            return StatedProblem(self.operator_problem(self.blur), None, None, None, document, None)
        with self.section(min(document.model_fields_set & {"A", "convolution", "replicates"})):
            self.A, measured = self.matrix()
        with self.section("uncertainty"):
            uncertainty = sum(self.errors(), measured)
        with self.section("sums" if document.sums else "B"):
            B, targets = self.targets()
        with self.section("noise"):
            noise = self.noise(document.noise, len(self.A.values), self.A.rows)
        with self.section("signals"):
            n = self.A.values.shape[1]
            shape = self.blur.shape if self.blur else document.image or n
            if np.prod(shape) != n:
                raise ValueError(f"The `image` has {np.prod(shape)} cells, but A has {n} columns.")
            signals = read_signals(document.signals, self.folder, shape, self.A.columns)
        with self.section("norm"):
            norm = self.norm(signals.dimension if B is None else len(B), targets)
        with self.section("typical"):
            given = document.typical
            typical = self.load(given).vector(n, self.A.columns) if given else None
        normalised = bool(document.observations and document.observations.normalise)
        try:
            problem = InverseProblem(
                self.A.values,
                B,
                uncertainty,
                noise=noise,
                signals=signals,
                norm=norm,
                normalised=normalised,
            )
        except ValueError as error:
            raise ValueError(f"{self.path}: {error}") from None
        return StatedProblem(problem, self.A.rows, self.A.columns, targets, document, typical)

    def operator_problem(self, blur: StatedConvolution) -> InverseProblem:
        """A convolution at its real size."""
        document = self.document
        with self.section("uncertainty"):
            errors = blur.errors(document.uncertainty)
        with self.section("noise"):
            noise = self.noise(document.noise, prod(blur.shape), None)
        with self.section("signals"):
            signals = read_signals(document.signals, self.folder, blur.shape, None)
        with self.section("convolution"):
            return InverseProblem(blur.operator(), None, errors, noise=noise, signals=signals)

    def matrix(self) -> tuple[Labelled, Uncertainty]:
        """A, and the uncertainty that its replicates show."""
        if replicates := self.document.replicates:
            A, measured = read_replicates(replicates, self.folder)
        elif self.blur:
            A, measured = Labelled(self.blur.matrix(), "A"), Uncertainty()
        else:
            assert self.document.A is not None
            A, measured = load(self.document.A, self.folder, allow_complex=True), Uncertainty()
        if A.values.ndim != 2:
            raise ValueError(f"{A.origin} must be a matrix, but its shape is {A.values.shape}.")
        for names in (A.rows, A.columns):
            if names and len(set(names)) < len(names):
                twice = sorted({name for name in names if names.count(name) > 1})
                raise ValueError(
                    f"{A.origin} has the names {listed(twice)} more than once. Give `labels` a "
                    "column of distinct names; repeated measurements go under `replicates`."
                )
        return A, measured

    def like_A(self, source: schema.Source) -> Array:
        return entries_like(self.A, self.load(source))

    def errors(self) -> Iterator[Uncertainty]:
        stated, A = self.document.uncertainty or schema.UncertaintySection(), self.A
        if stated.matrices:
            yield Uncertainty.dense(read_stack(stated.matrices, self.folder, A.rows, A.columns))
        if stated.entrywise:
            yield Uncertainty.entrywise(self.like_A(stated.entrywise))
        if stated.tolerance:
            yield Uncertainty.tolerance(self.like_A(stated.tolerance))
        if stated.relative_tolerance:
            yield Uncertainty.tolerance(stated.relative_tolerance * np.abs(A.values))
        if stated.shift:
            yield Uncertainty.shift(self.like_A(stated.shift.mean), self.like_A(stated.shift.sd))
        if stated.gain:
            yield Uncertainty.gain(stated.gain)
        if stated.source_gains:
            sd = self.load(stated.source_gains).vector(A.values.shape[1], A.columns)
            yield Uncertainty.source_gains(sd)
        if stated.relative:
            yield Uncertainty.entrywise(stated.relative * np.abs(A.values))
        if self.blur:
            yield self.blur.errors(stated)
        if stated.dropout:
            yield Uncertainty.dropout(stated.dropout)

    def targets(self) -> tuple[Array | None, Names]:
        if sums := self.document.sums:
            unknowns = or_numbered(self.A.columns, "", self.A.values.shape[1])
            groups = [select(patterns, unknowns, "A", "column") for patterns in sums.values()]
            return np.array([np.isin(unknowns, group) for group in groups], float), tuple(sums)
        if self.document.B is None:
            return None, self.A.columns
        B = load(self.document.B, self.folder, totals=True)
        if B.values.shape == (self.A.values.shape[1], 1) != (1, 1):  # one quantity, written down
            B = B.transposed
        values = B.matrix(columns=self.A.columns)
        if values.shape[-1] < B.values.shape[-1]:
            raise ValueError(f"{B.origin} has columns that are no unknowns of A.")
        return values, B.rows

    def noise(self, stated: schema.NoiseSection, m: int, names: Names) -> Noise:
        if stated.limit:
            return Bounded(self.load(stated.limit).vector(m, names))
        if stated.sigma is None:
            return self.counting_noise(stated, m, names)
        levels, covariance = self.load(stated.sigma), None
        sigma = float(levels.values.flat[0])
        if levels.values.size > 1:
            if stated.covariance or levels.values.min() < 0:
                raise ValueError("A `sigma` for each row is at least 0, and takes no `covariance`.")
            sigma, covariance = 1.0, levels.vector(m, names) ** 2
        elif stated.covariance:
            given = self.load(stated.covariance)
            covariance = given.vector(m, names) if given.is_vector else given.square(names)
        if stated.kind != "gaussian":
            kind = SubGaussian if stated.kind == "sub-gaussian" else FiniteVariance
            return kind(
                sigma, bool(stated.independent), covariance=covariance, resolution=stated.resolution
            )
        if stated.independent is False:
            raise ValueError("`gaussian` means independent; otherwise use `sub-gaussian`.")
        return Gaussian(sigma, covariance=covariance, resolution=stated.resolution)

    def counting_noise(self, stated: schema.NoiseSection, m: int, names: Names) -> Poisson:
        known = self.load(stated.background).vector(m, names) if stated.background else 0
        if not (stated.background_counts and stated.background_scale):
            return Poisson(known)
        counted = self.load(stated.background_counts)
        counts = counted.values.item() if counted.values.size == 1 else counted.vector(m, names)
        scale = self.load(stated.background_scale).vector(m, names)
        return Poisson(known, background_counts=counts, background_scale=scale)

    def norm(self, size: int, names: Names) -> ErrorNorm | None:
        stated = self.document.norm
        if stated is None or stated.matrices is None:
            return ErrorNorm.linf(size) if stated and stated.kind == "linf" else None
        matrices: list[Array] = []
        for given in map(self.load, stated.matrices):
            matrices += list(given.values) if given.values.ndim == 3 else [given.square(names)]
        return ErrorNorm(matrices)
