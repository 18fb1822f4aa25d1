"""Prove how many outliers a weighted design survives, and how far they can move its fit."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.common.threads import blas_threads_for
from certest.regression.models.balancing import row_weights
from certest.regression.models.basis import Basis, build_basis
from certest.regression.models.design_matrix import Design
from certest.regression.models.loss import Loss
from certest.regression.outliers.lone_rows import LoneRows, find_lone_rows
from certest.regression.outliers.proofs.coordinates import Coordinates, find_coordinates
from certest.regression.outliers.proofs.quantiles import search_tilted, tilted_bounds
from certest.regression.outliers.proofs.shares import safe_count, shares_for_norm, top_sums
from certest.regression.outliers.proofs.vertices import Vertices
from certest.regression.outliers.proofs.witness import Witness, find_witness
from certest.regression.outliers.search.evidence import Brackets, gather_evidence

# Nearer to underflow than this, rounding errors are no longer relative.
SMALLEST_COLUMN = 1e-290


@dataclass(frozen=True, eq=False)
class Gains:
    """Upper bounds for the exact weighted design, in the user's units."""

    coordinates: Coordinates
    vertices: Vertices | None  # without them, each vector's leverage is solved for
    effort: float
    largest_leverage: float

    def along(self, vectors: Array) -> Array:
        """Return s(v) for `vectors`, (B, n), which include the intercept's entry."""
        return self.of_targets(*self.coordinates.express(vectors))

    def of_targets(self, targets: Array, errors: Array) -> Array:
        """Return s(v) for vectors in the coordinates of Q, (B, n), known to within `errors`."""
        # The leverage is homogeneous, and lengths of order 1 neither overflow nor vanish.
        scales = np.ldexp(1.0, np.frexp(np.abs(targets).max(axis=1))[1])
        with blas_threads_for(targets.shape[1]):
            bounds = self._leverages(targets / scales[:, None]) * scales
        return self.coordinates.safe_leverages(bounds, errors)

    @cached_property
    def matrix(self) -> float:
        """1 / sigma for one output: the largest |lam|_2 / |Diag(w) X lam|_1."""
        coordinates = self.coordinates
        axes, errors = coordinates.express(np.eye(len(coordinates.transform)))
        scale = np.ldexp(1.0, np.frexp(np.abs(axes).max())[1])
        axes /= scale
        with blas_threads_for(len(axes)):
            bound = min(
                self._largest_norm(axes),
                float(np.linalg.norm(axes, 2)) / coordinates.moments.inradius,
                self._by_least_squares(axes),
            )
        return float(
            coordinates.safe_leverages(scale * np.array([bound]), errors.sum(keepdims=True))[0]
        )

    def _leverages(self, targets: Array) -> Array:
        """Bound |v'lam| / |Q lam|_1 for each v in `targets`, (B, n)."""
        if self.vertices is not None:
            return self.vertices.leverages(targets)
        brackets = Brackets(self.coordinates, targets, self.effort)
        brackets.descend(brackets.descending())
        if len(targets) <= brackets.solves_left:
            brackets.solve(np.arange(len(targets)))
        return brackets.upper

    def _largest_norm(self, matrix: Array) -> float:
        """Bound |matrix lam|_2 / |Q lam|_1; without vertices, along each singular direction."""
        if self.vertices is not None:
            return self.vertices.largest_norm(matrix)
        rotation, _, _ = np.linalg.svd(matrix)
        bound = np.linalg.norm(self._leverages(rotation.T @ matrix))
        rounding, inradius = self.coordinates.rounding, self.coordinates.moments.inradius
        return float(bound + rounding * np.linalg.norm(matrix) / inradius)

    def _by_least_squares(self, axes: Array) -> float:
        """Remark 4, sharpened by |z|_2^2 <= |z|_inf |z|_1 <= max s_k |z|_1^2."""
        gram = self.coordinates.rows.T @ self.coordinates.rows
        spectrum, rotation = np.linalg.eigh(gram)
        spectrum -= 4 * self.coordinates.rounding * np.trace(gram)
        if spectrum[0] <= 0:
            return np.inf
        whitened = np.linalg.norm(axes @ rotation / np.sqrt(spectrum), 2)
        return float(whitened * np.sqrt(self.largest_leverage))


@dataclass(frozen=True, eq=False)
class Count:
    """Bounds of r(d) for the `rows` and `columns` of a design that are left without `lone` rows.

    For a quantile they bound the tilted share, which is at least r(d). All positions are
    those of the whole design. `OutlierCertificate` describes the other fields.
    """

    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    lone: LoneRows
    nearly_lone: NDArray[np.intp]
    leverages: Array
    shares: Array
    attained_shares: Array
    counts: dict[str, int]
    witness: Witness
    gains: Gains

    @property
    def coordinates(self) -> Coordinates:
        return self.gains.coordinates

    @cached_property
    def coefficient_gains(self) -> Array:
        """s(e_j) for each column j."""
        return self.along(np.eye(self.lone.changes.shape[1]))

    def along(self, vectors: Array) -> Array:
        """Return s(v) for `vectors`, (B, n); it is infinite if a lone row can move v."""
        return np.where(
            self.lone.moves(vectors), np.inf, self.gains.along(vectors[:, self.columns])
        )


def count_outliers(
    design: Design,
    weights: Array,
    loss: Loss,
    effort: float,
    basis: Basis | None = None,
    apart: Callable[[Array, Basis], LoneRows] = find_lone_rows,
) -> Count:
    """Certify the rows with a positive weight. A fit passes the `basis` that it found for them.

    `apart` finds, among them, the rows that are left out with the coefficients that they move.
    Raises ValueError, naming the columns, if they are dependent or out of floating point's range.
    """
    total, side = design.matrix.shape
    rows = np.flatnonzero(weights > 0)
    matrix = design.matrix if len(rows) == total else design.matrix[rows]
    with blas_threads_for(side):
        basis = _checked_basis(design, matrix, weights[rows], basis)
        lone = apart(matrix, basis)
        columns, counted = lone.other_columns(design.intercept), np.asarray(matrix.any(axis=1))
        counted[lone.rows] = False
        lone, almost = LoneRows(rows[lone.rows], lone.changes), basis.lone_rows
        almost = rows[almost[counted[almost]]]
        if not counted.all():
            rows, matrix = rows[counted], matrix[np.ix_(counted, columns)]
        if len(lone.rows):
            basis = _checked_basis(design, matrix, weights[rows], None)
        coordinates = find_coordinates(matrix, weights[rows], basis, design.group_numbers(rows))
        for_norm = partial(shares_for_norm, loss.norm, loss.outputs, len(columns))
        evidence = gather_evidence(coordinates, effort, for_norm)

    row_bounds, leverages = evidence.leverages[coordinates.copy_of], np.zeros(total)
    leverages[rows] = np.minimum(coordinates.safe_leverages(row_bounds, coordinates.row_errors), 1)
    leverages[lone.rows] = 1
    shares = {
        method: for_norm(coordinates.safe_shares(bounds))
        for method, bounds in evidence.shares.items()
    }
    shares["sum of leverages"] = coordinates.safe_shares(top_sums(coordinates.by_group(row_bounds)))
    if loss.tilt:
        upper, attained, witness = search_tilted(
            coordinates, evidence.vertices, evidence.worst, loss.tilt
        )
        shares = {method: tilted_bounds(bounds, loss.tilt) for method, bounds in shares.items()}
        if evidence.vertices is not None:
            shares["enumeration"] = np.minimum(shares["enumeration"], upper)
    else:
        attained = coordinates.attained_shares(evidence.attained)
        witness = find_witness(coordinates, evidence.worst)
    return Count(
        rows=rows,
        columns=columns,
        lone=lone,
        nearly_lone=almost,
        leverages=leverages,
        shares=np.stack(list(shares.values())).min(axis=0),
        attained_shares=attained,
        counts={method: safe_count(bounds) for method, bounds in shares.items()},
        witness=witness.renumbered(rows),
        gains=Gains(coordinates, evidence.vertices, effort, float(row_bounds.max())),
    )


def balanced_count(
    design: Design, rows: NDArray[np.bool_], loss: Loss, effort: float
) -> Count | None:
    """Certify the marked `rows`, (N,), with isotropic weights."""
    mass = rows * (1.0 if design.sample_weight is None else design.sample_weight)
    with suppress(ValueError):  # the rows are too few, or nearly dependent
        return count_outliers(design, row_weights(design.matrix, mass, "isotropic"), loss, effort)
    return None


def _checked_basis(design: Design, matrix: Array, weights: Array, basis: Basis | None) -> Basis:
    side, nonzero = matrix.shape[1], np.count_nonzero(matrix.any(axis=1))
    if nonzero < side:
        raise ValueError(
            f"No certificate exists: {side} coefficients cannot be determined from {nonzero} rows "
            "that are nonzero and have a positive weight."
        )
    with np.errstate(over="ignore"):
        sizes = np.array([np.abs(column) @ weights for column in matrix.T])
        out_of_range = ~np.isfinite(2 * sizes) | ((sizes > 0) & (sizes < SMALLEST_COLUMN))
    if out_of_range.any():
        raise ValueError(
            f"No certificate can be computed: {design.terms[int(out_of_range.argmax())]}, times "
            "the weights, is too large or too small for floating point. Rescale it, or the weights."
        )
    basis = basis or build_basis(matrix, weights, design.intercept)
    if basis.dependent:
        listed = ", ".join(design.terms[column] for column in basis.dependent)
        raise ValueError(
            "No certificate exists: these columns are zero or linearly dependent, to within "
            f"rounding: {listed}. Drop one, or correct any row that is many orders of magnitude "
            "too large."
        )
    return basis
