"""The share of the loss that d rows carry, and the leverage of one row or vector.

Arrays of shares run over d = 0, ..., ceil(N / 2). With groups of rows, d and N count groups.

The leverage s(v) = min{|g|_inf : Q'g = v} is bounded from dual points of any quality. If z = Q'g
with |g|_inf <= 1, then for every c, s(v) <= |c| + |v - c z| / inradius: the residual of Q'g = v is
paid for through a ball that lies inside the zonotope.
"""

import numpy as np

from certest.common.checks import Array
from certest.regression.models.matrices import BLOCK_ENTRIES, blocks, row_lengths
from certest.regression.outliers.proofs.coordinates import Coordinates

NEARLY_HALF = 0.5 - 1e-7


def top_sums(sizes: Array) -> Array:
    """Return the sums of the d largest `sizes` along the last axis, for d = 0, ..., ceil(N / 2)."""
    half = (sizes.shape[-1] + 1) // 2
    sums = np.zeros((*sizes.shape[:-1], half + 1))
    np.cumsum(np.sort(sizes)[..., : -half - 1 : -1], axis=-1, out=sums[..., 1:])
    return sums


def safe_count(shares: Array) -> int:
    """Return the last d whose bound of r(d) is strictly below one half."""
    return int(np.flatnonzero(shares < 0.5)[-1])


def nearly_breaks_at(shares: Array) -> int:
    """Return the first d whose share may be one half, for choosing among directions."""
    return int(np.argmax(shares >= NEARLY_HALF))


def largest_shares(
    coordinates: Coordinates, directions: Array, losses: Array | None = None
) -> tuple[Array, Array]:
    """Return the largest shares over `directions`, (B, n), and the direction that breaks first.

    Shares are taken of |Q lam|_1, or of `losses`, (B,), which must not exceed it.
    """
    rows = coordinates.rows
    largest = np.zeros((len(coordinates.by_group(coordinates.weights)) + 1) // 2 + 1)
    worst = directions[0]
    for part in blocks(len(directions), BLOCK_ENTRIES // len(rows)):
        sizes = coordinates.by_group(np.abs(directions[part] @ rows.T))
        shares = top_sums(sizes)
        shares /= (sizes.sum(axis=1) if losses is None else losses[part])[:, None]
        np.maximum(largest, shares.max(axis=0), out=largest)
        at_break = shares[:, nearly_breaks_at(largest)]
        if at_break.max() == largest[nearly_breaks_at(largest)]:
            worst = directions[part][at_break.argmax()]
    return largest, worst


def distortion(norm: float, outputs: int) -> float:
    """Return the largest |z|_2 / |z|_p over `outputs` entries: the factor that Remark 4 lacks."""
    return float(outputs ** max(0, 1 / 2 - 1 / norm))


def shares_for_norm(norm: float, outputs: int, side: int, shares: Array) -> Array:
    """Turn upper bounds of r(d) for one output into bounds for `outputs` under the l_p norm.

    A norm that is an average of |linear forms| keeps them: l_p for p <= 2, and any norm on a
    plane. Any other is within `distortion` of l_2, which multiplies the odds r / (1 - r).
    """
    if norm <= 2 or min(outputs, side) <= 2:
        return shares
    factor = distortion(norm, outputs) * (1 + 1e-14)
    distorted: Array = factor * shares / (1 + (factor - 1) * shares)
    return distorted


def bound_by_length(coordinates: Coordinates, targets: Array) -> Array:
    """Bound s(v) for `targets`, (B, n), with no dual point at all."""
    return row_lengths(targets) / coordinates.moments.inradius


def bound_by_slopes(coordinates: Coordinates, targets: Array, slopes: Array) -> Array:
    """Bound s(v) with the dual points g_k = clip(u_k'slope, -1, 1); `slopes` is (B, n)."""
    return _bound(coordinates, targets, coordinates.zonotope.points(slopes.astype(float)))


def bound_by_duals(coordinates: Coordinates, targets: Array, duals: Array) -> Array:
    """Bound s(v) with the dual points `duals`, (B, M), clipped to be feasible."""
    return _bound(coordinates, targets, duals.clip(-1, 1) @ coordinates.zonotope.generators)


def attained_leverages(coordinates: Coordinates, targets: Array, directions: Array) -> Array:
    """Return |lam'v| / |Q lam|_1, a lower bound of s(v), for each target and its direction."""
    reach: Array = np.abs(np.einsum("bj,bj->b", targets, directions))
    return reach / coordinates.zonotope.support(directions)


def _bound(coordinates: Coordinates, targets: Array, points: Array) -> Array:
    multiple = np.einsum("bj,bj->b", targets, points) / row_lengths(points) ** 2
    residual = row_lengths(targets - multiple[:, None] * points)
    residual += coordinates.rounding * (
        np.abs(multiple) * coordinates.zonotope.lengths.sum() + row_lengths(targets)
    )
    # fmin, so that a solver's NaN leaves the bound that needs no solver.
    bounds: Array = np.fmin(
        np.abs(multiple) + residual / coordinates.moments.inradius,
        bound_by_length(coordinates, targets),
    )
    return bounds
