"""The test of the length of all whitened residuals, reduced to one row for each unknown."""

from dataclasses import dataclass

import numpy as np

from certest.common.checks import Array
from certest.inverse.models.semidefinite import rounding
from certest.ranges.duality import images, product
from certest.ranges.programs import Ball, taken


@dataclass(frozen=True, eq=False)
class ResidualTest:
    """|rows u - centre|^2 + floor <= limit, for B observations. The floor is what no u explains."""

    rows: Array  # (B or 1, q, n)
    centre: Array  # (B, q)
    floor: Array  # (B,)
    limit: Array  # (B,)
    readings: Array  # (B,): the degrees of freedom
    roundoffs: Array  # (B, n + 1): rounding changes the length by at most roundoffs'(|u|, 1)
    weights: Array  # (B or 1, m): errors e in the readings change it by at most |weights e|

    def __getitem__(self, which: np.ndarray) -> "ResidualTest":
        return ResidualTest(*(taken(part, which) for part in vars(self).values()))

    def statistic(self, signals: Array) -> Array:
        """(B,): the left side, at signals (B, n)."""
        residuals = images(self.rows, signals) - self.centre
        return np.asarray(np.vecdot(residuals, residuals) + self.floor)

    def on_box(self, extent: Array, errors: Array | None) -> Ball:
        """For |u| <= `extent` (B, n), and further `errors` (B, m) in the readings."""
        length = (
            np.sqrt(self.limit) + np.vecdot(self.roundoffs[:, :-1], extent) + self.roundoffs[:, -1]
        )
        if errors is not None:
            length = length + np.linalg.norm(product(self.weights, errors), axis=1)
        # A floor past the limit stays as a last row, which proves that no signal passes.
        room = length**2 * (1 + 1e-12) - self.floor
        last = np.where(room > 0, 0, np.sqrt(self.floor))
        if (room > 0).all():
            return Ball(self.rows, self.centre, np.sqrt(room))
        rows = np.pad(self.rows, [(0, 0), (0, 1), (0, 0)])
        radius = np.where(room > 0, np.sqrt(np.abs(room)), length)
        return Ball(rows, np.column_stack([self.centre, last]), radius)


def is_worth_compressing(readings: int, unknowns: int) -> bool:
    """Whether a triangular factor saves work. For a large matrix, it would lose the sparsity."""
    return readings > unknowns * (1 if unknowns <= 1000 else 8)


@dataclass(frozen=True, eq=False)
class Compression:
    """W A = axes rows, with orthonormal axes."""

    whitener: Array  # (B or 1, m) for a diagonal W, else (B or 1, m, m)
    axes: Array | None  # (B or 1, m, n), or None for the identity
    rows: Array
    roundoffs: Array  # (B or 1, n)

    @staticmethod
    def of(A: Array, whitener: Array) -> "Compression":
        """Householder's factors are exact for a matrix within m n eps of each column of W A."""
        (m, n), is_tall = A.shape, is_worth_compressing(*A.shape)
        if whitener.ndim == 2:
            sizes = rows = whitener[..., None] * A
        else:
            sizes, rows = np.abs(whitener) @ np.abs(A), whitener @ A
        roundoffs = rounding(m * (n if is_tall else 1)) * np.linalg.norm(sizes, axis=1)
        axes, rows = np.linalg.qr(rows) if is_tall else (None, rows)
        return Compression(whitener, axes, rows, roundoffs)

    def ball(self, mean: Array, limits: Array, readings: Array) -> ResidualTest:
        """|W (mean - A u)|^2 <= `limits` (B,), for means (B, m)."""
        W, (batch, m), n = self.whitener, mean.shape, self.rows.shape[2]
        sizes: Array
        centre: Array
        if W.ndim == 2:
            sizes = centre = W * mean
            weights = W
        else:
            sizes, centre = images(np.abs(W), np.abs(mean)), images(W, mean)
            weights = np.sqrt(m) * np.linalg.norm(W, axis=1)
        floor, roundoff = np.zeros(batch), rounding(m) * np.sqrt(np.vecdot(sizes, sizes))
        if self.axes is not None:
            centre, whole = images(self.axes.mT, centre), centre
            rest = whole - images(self.axes, centre)
            floor, roundoff = np.vecdot(rest, rest), n * roundoff
        roundoffs = np.column_stack([np.broadcast_to(self.roundoffs, (batch, n)), roundoff])
        return ResidualTest(self.rows, centre, floor, limits, readings, roundoffs, weights)
