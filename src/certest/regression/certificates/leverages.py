"""Bounds of the leverage s(v) = min{|g|_inf : Q'g = v}, from dual points of any quality.

If z = Q'g with |g|_inf <= 1, then for every c, s(v) <= |c| + |v - c z| / inradius: the residual
of Q'g = v is paid for through a ball that lies inside the zonotope.
"""

import numpy as np

from certest.common.checks import Array
from certest.regression.certificates.frame import Frame
from certest.regression.models.matrices import row_lengths


def bound_by_length(frame: Frame, targets: Array) -> Array:
    """Bound s(v) for `targets`, (B, n), with no dual point at all."""
    return row_lengths(targets) / frame.moments.inradius


def bound_by_slopes(frame: Frame, targets: Array, slopes: Array) -> Array:
    """Bound s(v) with the dual points g_k = clip(u_k'slope, -1, 1); `slopes` is (B, n)."""
    return _bound(frame, targets, frame.zonotope.points(slopes.astype(float)))


def bound_by_duals(frame: Frame, targets: Array, duals: Array) -> Array:
    """Bound s(v) with the dual points `duals`, (B, M), clipped to be feasible."""
    return _bound(frame, targets, duals.clip(-1, 1) @ frame.zonotope.generators)


def attained(frame: Frame, targets: Array, directions: Array) -> Array:
    """Return |lam'v| / |Q lam|_1, a lower bound of s(v), for each target and its direction."""
    reach: Array = np.abs(np.einsum("bj,bj->b", targets, directions))
    return reach / frame.zonotope.support(directions)


def _bound(frame: Frame, targets: Array, points: Array) -> Array:
    multiple = np.einsum("bj,bj->b", targets, points) / row_lengths(points) ** 2
    residual = row_lengths(targets - multiple[:, None] * points)
    residual += frame.rounding * (
        np.abs(multiple) * frame.zonotope.lengths.sum() + row_lengths(targets)
    )
    # fmin, so that a solver's NaN leaves the bound that needs no solver.
    bounds: Array = np.fmin(
        np.abs(multiple) + residual / frame.moments.inradius, bound_by_length(frame, targets)
    )
    return bounds
