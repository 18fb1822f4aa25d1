"""How far the coefficients can move for each unit of loss: s(v) for any v, and 1 / sigma."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from certest.common.checks import Array
from certest.common.threads import blas_threads_for
from certest.regression.certificates.frame import Frame


class LeverageOracle(Protocol):
    """Verified upper bounds for Q, from its vertices or from a solver's dual points."""

    def leverages(self, targets: Array) -> Array:
        """Bound |v'lam| / |Q lam|_1 for each v in `targets`, (B, n)."""

    def largest_norm(self, matrix: Array) -> float:
        """Bound |matrix lam|_2 / |Q lam|_1."""


@dataclass(frozen=True, eq=False)
class Gains:
    """Upper bounds for the exact weighted design, in the user's units."""

    frame: Frame
    oracle: LeverageOracle
    largest_leverage: float
    intercept: bool

    def along(self, vectors: Array) -> Array:
        """Return s(v) for `vectors`, (B, n), which include the intercept's entry."""
        targets, errors = self.frame.coordinates(vectors)
        # The leverage is homogeneous, and lengths of order 1 neither overflow nor vanish.
        scales = np.ldexp(1.0, np.frexp(np.abs(targets).max(axis=1))[1])
        with blas_threads_for(targets.shape[1]):
            bounds = self.oracle.leverages(targets / scales[:, None]) * scales
        return self.frame.safe_leverages(bounds, errors)

    @cached_property
    def coefficients(self) -> Array:
        """s(e_j) for each column j."""
        return self.along(np.eye(len(self.frame.basis)))

    @cached_property
    def matrix(self) -> float:
        """1 / sigma for one output: the largest |lam|_2 / |Diag(w) X lam|_1."""
        frame = self.frame
        axes, errors = frame.coordinates(np.eye(len(frame.basis)))
        scale = np.ldexp(1.0, np.frexp(np.abs(axes).max())[1])
        axes /= scale
        with blas_threads_for(len(axes)):
            bound = min(
                self.oracle.largest_norm(axes),
                float(np.linalg.norm(axes, 2)) / frame.moments.inradius,
                self._by_least_squares(axes),
            )
        return float(frame.safe_leverages(scale * np.array([bound]), errors.sum(keepdims=True))[0])

    def _by_least_squares(self, axes: Array) -> float:
        """Remark 4, sharpened by |z|_2^2 <= |z|_inf |z|_1 <= max s_k |z|_1^2."""
        gram = self.frame.rows.T @ self.frame.rows
        spectrum, rotation = np.linalg.eigh(gram)
        spectrum -= 4 * self.frame.rounding * np.trace(gram)
        if spectrum[0] <= 0:
            return np.inf
        whitened = np.linalg.norm(axes @ rotation / np.sqrt(spectrum), 2)
        return float(whitened * np.sqrt(self.largest_leverage))
