"""How far the coefficients can move for each unit of loss: s(v) for any v, and 1 / sigma."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from certest.common.checks import Array
from certest.common.threads import blas_threads_for
from certest.regression.outliers.proofs.coordinates import Coordinates
from certest.regression.outliers.proofs.vertices import Vertices
from certest.regression.outliers.search.brackets import Brackets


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
