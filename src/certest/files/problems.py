"""Build an `InverseProblem` from a problem file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from certest.common.checks import Array
from certest.files import schema
from certest.files.arrays import Labelled, Names, load
from certest.files.documents import read_document
from certest.files.names import key, listed, or_numbered, select
from certest.inverse.models.forms import root
from certest.inverse.models.limits import require_room
from certest.inverse.models.noise import FiniteVariance, Gaussian, Noise, SubGaussian
from certest.inverse.models.norms import ErrorNorm
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.signals import Ellitope
from certest.inverse.models.uncertainty import (
    Uncertainty,
    convolution2d_matrix,
    convolution_matrix,
)

_SUM_SLACK = 1e-3  # an ellitope has an interior, so proportions may miss 1 by this much


@dataclass(frozen=True, eq=False)
class ProblemFile:
    """A problem, the names of its observations, unknowns and targets, and the file's settings."""

    problem: InverseProblem
    observations: Names
    unknowns: Names
    targets: Names
    settings: schema.ProblemSchema


def read_problem(path: str | Path) -> InverseProblem:
    """The problem that a problem file states, for one observation."""
    return read_problem_file(path).problem


def named_files(path: str | Path) -> list[Path]:
    """The files that a problem file names, each once. They are not read."""
    sources = read_document(Path(path)).sources()
    return list(dict.fromkeys(each.path(Path(path).parent) for each in sources if each.file))


def read_problem_file(path: str | Path) -> ProblemFile:
    """Everything that a problem file states."""
    return _Builder(Path(path)).build()


class _Builder:
    """Reads the matrix first, and then puts every other array into the order of its names."""

    def __init__(self, path: Path) -> None:
        self.path, self.document = path, read_document(path)

    @contextmanager
    def section(self, name: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise ValueError(f"{self.path}, `{name}`: {error}") from None

    def load(self, source: schema.Source) -> Labelled:
        return load(source, self.path.parent)

    def build(self) -> ProblemFile:
        document = self.document
        with self.section(min(document.model_fields_set & {"A", "convolution", "replicates"})):
            self.A, measured = self.matrix()
        with self.section("uncertainty"):
            uncertainty = sum(self.errors(), measured)
        with self.section("sums" if document.sums else "B"):
            B, targets = self.targets()
        with self.section("noise"):
            noise = self.noise(document.noise)
        with self.section("signals"):
            signals = self.signals(document.signals, self.A.values.shape[1], self.A.columns)
            signals.require_bounded()
        with self.section("norm"):
            norm = self.norm(signals.dimension if B is None else len(B), targets)
        try:
            problem = InverseProblem(
                self.A.values, B, uncertainty, noise=noise, signals=signals, norm=norm
            )
        except ValueError as error:
            raise ValueError(f"{self.path}: {error}") from None
        return ProblemFile(problem, self.A.rows, self.A.columns, targets, document)

    def matrix(self) -> tuple[Labelled, Uncertainty]:
        """A, and the uncertainty that its replicates show."""
        if replicates := self.document.replicates:
            A, measured = self.replicated(replicates)
        elif blur := self.document.convolution:
            kernel, measured = self.load(blur.kernel), Uncertainty()
            if blur.shape:
                A = Labelled(convolution_matrix(blur.shape, kernel.vector(), blur.origin), "A")
            else:
                A = Labelled(convolution2d_matrix(blur.image or (0, 0), kernel.matrix()), "A")
        else:
            assert self.document.A is not None
            A, measured = self.load(self.document.A), Uncertainty()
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

    def replicated(self, replicates: schema.Replicates) -> tuple[Labelled, Uncertainty]:
        if replicates.columns is None:
            first = self.load((replicates.matrices or [])[0])
            stack = self.stack(replicates.matrices or [], first.rows, first.columns)
            measured = Uncertainty.replicates(
                _averaged(stack, replicates.averaged), replicates.entrywise
            )
            return replace(first, values=np.asarray(measured.replicate_mean)), measured
        table = load(replicates.columns, self.path.parent, any_length=True)
        if table.rows is None:
            raise ValueError("`columns` needs a table whose `labels` say what each row measures.")
        groups: dict[str, list[int]] = {}
        for at, label in enumerate(table.rows):
            groups.setdefault(key(label), []).append(at)
        names = tuple(table.rows[rows[0]] for rows in groups.values())
        if alone := [table.rows[rows[0]] for rows in groups.values() if len(rows) < 2]:
            raise ValueError(
                f"Each column needs at least 2 replicates, but {table.origin} has one of "
                f"{listed(alone)}. Check that `labels` names the column that groups the rows."
            )
        samples = [_averaged(table.values[rows], replicates.averaged) for rows in groups.values()]
        measured = Uncertainty.column_replicates(samples, replicates.entrywise)
        mean = np.asarray(measured.replicate_mean)
        return Labelled(mean, table.origin, table.columns, names), measured

    def stack(self, sources: list[schema.Source], rows: Names, columns: Names) -> Array:
        """(q, m, n), from files that each hold one matrix or a stack."""
        parts = []
        for source in sources:
            part = self.load(source).matrix(rows, columns)
            parts.append(part.reshape(-1, *part.shape[-2:]))
            require_room("The stack", sum(each.size for each in parts))
        if len(shapes := {part.shape[1:] for part in parts}) > 1:
            raise ValueError(f"The matrices must have one shape, not {sorted(shapes)}.")
        return np.concatenate(parts)

    def errors(self) -> Iterator[Uncertainty]:
        stated, A = self.document.uncertainty or schema.UncertaintySection(), self.A
        if stated.matrices:
            yield Uncertainty.dense(self.stack(stated.matrices, A.rows, A.columns))
        if stated.entrywise:
            sd = self.load(stated.entrywise)
            everywhere = np.full(A.values.shape, sd.values.flat[0])
            yield Uncertainty.entrywise(
                sd.matrix(A.rows, A.columns) if sd.values.ndim else everywhere
            )
        if stated.relative:
            yield Uncertainty.entrywise(stated.relative * np.abs(A.values))
        if stated.taps and (blur := self.document.convolution):
            sd, kernel = self.load(stated.taps), self.load(blur.kernel).matrix()
            if blur.shape:
                yield Uncertainty.convolution(blur.shape, sd.vector(kernel.size), blur.origin)
            elif sd.values.ndim and sd.matrix().shape != kernel.shape:
                raise ValueError(f"`taps` must be one number, or have the shape {kernel.shape}.")
            else:
                taps = np.broadcast_to(sd.values, kernel.shape)
                yield Uncertainty.convolution2d(blur.image or (0, 0), taps)
        if stated.dropout:
            yield Uncertainty.dropout(stated.dropout)

    def targets(self) -> tuple[Array | None, Names]:
        if sums := self.document.sums:
            unknowns = or_numbered(self.A.columns, "", self.A.values.shape[1])
            groups = [select(patterns, unknowns, "A", "column") for patterns in sums.values()]
            return np.array([np.isin(unknowns, group) for group in groups], float), tuple(sums)
        if self.document.B is None:
            return None, self.A.columns
        B = load(self.document.B, self.path.parent, totals=True)
        values = B.matrix(columns=self.A.columns)
        if values.shape[-1] < B.values.shape[-1]:
            raise ValueError(f"{B.origin} has columns that are no unknowns of A.")
        return values, B.rows

    def noise(self, stated: schema.NoiseSection) -> Noise:
        m, names = len(self.A.values), self.A.rows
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
            return kind(sigma, bool(stated.independent), covariance=covariance)
        if stated.independent is False:
            raise ValueError("`gaussian` means independent; otherwise use `sub-gaussian`.")
        return Gaussian(sigma, covariance=covariance)

    def signals(
        self, stated: schema.SignalSet, n: int, names: Names, centre: Array | None = None
    ) -> Ellitope:
        if stated.size not in (None, n):
            raise ValueError(f"`size` is {stated.size}, but there are {n} unknowns.")
        if stated.centre:
            centre = self.load(stated.centre).vector(n, names)
        p = 2.0 if stated.p is None else stated.p
        if stated.radius and stated.kind == "differences":
            differences = np.diff(np.eye(n), stated.order, axis=0)
            return Ellitope.lp_ellipsoid(differences / stated.radius, p, centre)
        if stated.radius:
            return Ellitope.lp_ball(n, p, stated.radius, centre)
        if stated.lower and stated.upper:
            lower, upper = (self.load(end).vector(n, names) for end in (stated.lower, stated.upper))
            return Ellitope.box(lower, upper)
        if stated.T:  # may be a cylinder within an intersection
            given = self.load(stated.T)
            T = np.diag(given.vector(n, names)) if given.is_vector else given.square(names)
            return Ellitope.lp_ellipsoid(root("T", T), 2, centre)
        if stated.P:
            return Ellitope.lp_ellipsoid(self.load(stated.P).matrix(columns=names), p, centre)
        if stated.kind == "proportions":
            return _proportions(n)
        if stated.kind == "intersection":
            parts = [self.signals(part, n, names, centre) for part in stated.sets]
            return Ellitope.intersection(parts, centre)
        ends = np.cumsum([0, *(part.size or 0 for part in stated.sets)]).tolist()
        if ends[-1] != n:
            raise ValueError(f"The sizes add up to {ends[-1]}, but there are {n} unknowns.")
        spans = zip(stated.sets, ends, ends[1:], strict=False)
        return Ellitope.product(
            [self.signals(part, end - at, names and names[at:end]) for part, at, end in spans]
        )

    def norm(self, size: int, names: Names) -> ErrorNorm | None:
        stated = self.document.norm
        if stated is None or stated.matrices is None:
            return ErrorNorm.linf(size) if stated and stated.kind == "linf" else None
        matrices: list[Array] = []
        for given in map(self.load, stated.matrices):
            matrices += list(given.values) if given.values.ndim == 3 else [given.square(names)]
        return ErrorNorm(matrices)


def _averaged(samples: Array, specimens: float) -> Array:
    """Shrink r replicates about their mean, so that they describe the mean of k fresh specimens.

    That differs from the replicates' mean with a covariance of S (1/k + 1/r), not S (1 + 1/r).
    """
    mean, share = samples.mean(axis=0), 1 / len(samples)
    return np.asarray(mean + (samples - mean) * np.sqrt((1 / specimens + share) / (1 + share)))


def _proportions(n: int) -> Ellitope:
    """The disc through the corners of the simplex, thickened to a thin ellipsoid."""
    if n < 2:
        raise ValueError("`proportions` needs at least two unknowns.")
    mean = np.full((n, n), 1 / n)
    radius = np.sqrt(1 - 1 / n) * (1 + 1e-9)
    rows = (np.eye(n) - mean) / radius + mean * np.sqrt(n) / _SUM_SLACK
    return Ellitope.lp_ellipsoid(rows, 2, mean[0])
