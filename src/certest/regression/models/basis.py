"""The weighted design, with a change of coordinates that makes its columns orthonormal."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from certest.common.checks import Array
from certest.regression.models.matrices import (
    EPS,
    low_median,
    map_blocks,
    probe,
    product_lengths,
    qr_triangle,
    row_blocks,
)

WORST_GRAM_CONDITION = 1e8  # beyond it, whiten by QR
RANK_TOLERANCE = 1e-13
OFF_CENTRE = 16


@dataclass(frozen=True, eq=False)
class Basis:
    """Z = Diag(w) (X - centre), and T such that Q = Z T has orthonormal columns."""

    rows: Array  # Z, (M, n), stored by columns
    centre: Array  # (n,), 0 unless an intercept absorbs it
    whitener: Array  # T, (n, rank); its range holds the minimum-norm coefficients
    sizes: Array  # (n,), the Euclidean length of each column of Z
    dependent: tuple[int, ...]  # the columns that take part in a linear dependence

    @property
    def rank(self) -> int:
        return int(self.whitener.shape[1])

    @property
    def rounding(self) -> float:
        """The relative error of a fitted value, twice over."""
        return (len(self.sizes) + 4) * EPS

    def whitened(self, picked: slice | np.ndarray = slice(None)) -> Array:
        """Return the `picked` rows of Q, stored by columns."""
        return (self.whitener.T @ self.rows[picked].T).T

    def uncentred(self, coefficients: Array) -> Array:
        """Return, for `coefficients` (n, m) of the centred columns, those of the given ones."""
        shifted = coefficients.copy()
        shifted[-1] -= self.centre @ coefficients
        return shifted

    @cached_property
    def row_norms(self) -> Array:
        """The length (M,) of each row of Q: how far a unit change of the fit can move it."""
        return product_lengths(self.rows, self.whitener)

    @cached_property
    def draws(self) -> np.ndarray:
        """A uniform random number (M,) for each row, from a fixed seed, for drawing samples."""
        return np.random.default_rng(0).random(len(self.rows), np.float32)

    @property
    def lone_rows(self) -> np.ndarray:
        """The rows that the others all but fail to span: their hat value is 1."""
        return np.flatnonzero(self.row_norms > 1 - 1e-7)

    def imbalance(self, dual: Array) -> tuple[Array, float]:
        """Return |Q'g| for each column g of `dual`, and a bound of its rounding if |g| <= 1."""
        parts = row_blocks(*self.rows.shape)
        total = sum(self.rows[part].T @ dual[part] for part in parts)
        additions = min(parts[0].stop, len(dual)) + len(parts) + len(self.sizes) + 4
        amplification = np.linalg.norm(self.sizes @ np.abs(self.whitener))
        error = additions * EPS * np.sqrt(len(dual)) * amplification
        return np.linalg.norm(self.whitener.T @ total, axis=0), float(error)


def build_basis(design: Array, weights: Array | None, intercept: bool) -> Basis:
    """Weight and whiten `design`, (M, n), whose last column is ones if there is an `intercept`."""
    centre = _centre(design) if intercept else np.zeros(design.shape[1])
    rows = design - centre if centre.any() else design
    rows = np.asfortranarray(rows if weights is None else rows * weights[:, None])
    whitener, sizes, null = _whiten_by_gram(rows) or _whiten_by_qr(rows)
    if null.size:
        # As in scikit-learn, the minimum norm leaves out the intercept, so that shifts are free.
        # Columns outside the dependence stay out too: their rounding would swamp a huge column.
        slopes = np.flatnonzero(null[: len(centre) - intercept].any(axis=1))
        whitener = whitener - null @ np.linalg.lstsq(null[slopes], whitener[slopes])[0]
        null[-1] -= centre @ null
        null[-1] *= np.abs(null[-1]) > 1e-11 * (np.abs(centre) @ np.abs(null))
    return Basis(rows, centre, whitener, sizes, tuple(np.flatnonzero(null.any(axis=1)).tolist()))


def _centre(design: Array) -> Array:
    """Return the medians of the columns that, like timestamps, lie far from 0."""
    sample = design[probe(len(design))]
    centre = low_median(sample)
    centre[np.abs(centre) <= OFF_CENTRE * np.abs(sample - centre).mean(axis=0)] = 0
    centre[-1] = 0
    return centre


def _whiten_by_gram(rows: Array) -> tuple[Array, Array, Array] | None:
    total, side = rows.shape
    if total < side:
        return None
    quiet = np.errstate(over="ignore", invalid="ignore")
    gram = quiet(np.sum)(map_blocks(quiet(lambda part: rows[part].T @ rows[part]), total, side), 0)
    sizes = np.sqrt(gram.diagonal())
    if not 1e-100 < sizes.min() <= sizes.max() < 1e100:
        return None
    spread, axes = np.linalg.eigh(gram / sizes / sizes[:, None])
    if spread[0] * WORST_GRAM_CONDITION < spread[-1]:
        return None
    return axes / np.sqrt(spread) / sizes[:, None], sizes, np.empty((side, 0))


def _whiten_by_qr(rows: Array) -> tuple[Array, Array, Array]:
    triangle = qr_triangle(rows)
    sizes = np.hypot.reduce(np.abs(triangle), axis=0)
    units = np.where(sizes > 0, sizes, 1)
    _, singular, axes = np.linalg.svd(triangle / units)
    rank = np.count_nonzero(singular > RANK_TOLERANCE * singular[0])
    null = axes[rank:].T
    if rank:
        null = np.where(
            np.abs(null) > min(64 * EPS * singular[0] / singular[rank - 1], 1e-8), null, 0
        )
    return axes[:rank].T / singular[:rank] / units[:, None], sizes, null / units[:, None]
