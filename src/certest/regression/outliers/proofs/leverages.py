"""Bounds of the leverage s(v) = min{|g|_inf : Q'g = v}, from dual points of any quality.

If z = Q'g with |g|_inf <= 1, then for every c, s(v) <= |c| + |v - c z| / inradius: the residual
of Q'g = v is paid for through a ball that lies inside the zonotope.
"""

import numpy as np

from certest.common.checks import Array
from certest.regression.models.matrices import row_lengths
from certest.regression.outliers.proofs.coordinates import Coordinates


def bound_by_length(coordinates: Coordinates, targets: Array) -> Array:
    """Bound s(v) for `targets`, (B, n), with no dual point at all."""
    return row_lengths(targets) / coordinates.moments.inradius


def bound_by_slopes(coordinates: Coordinates, targets: Array, slopes: Array) -> Array:
    """Bound s(v) with the dual points g_k = clip(u_k'slope, -1, 1); `slopes` is (B, n)."""
    return _bound(coordinates, targets, coordinates.zonotope.points(slopes.astype(float)))


def bound_by_duals(coordinates: Coordinates, targets: Array, duals: Array) -> Array:
    """Bound s(v) with the dual points `duals`, (B, M), clipped to be feasible."""
    return _bound(coordinates, targets, duals.clip(-1, 1) @ coordinates.zonotope.generators)


def attained(coordinates: Coordinates, targets: Array, directions: Array) -> Array:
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
