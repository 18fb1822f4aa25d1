"""The count of outliers for the tilted loss |r| + t r of a quantile.

With u = X lam, d outliers are survived if and only if, in every direction, the tilted share

    (the sum of the d largest |u_k| + |t| |sum_k u_k| / 2) / |u|_1

is below 1/2. It is at most r(d) + |t| / 2. docs/theory/outlier-proofs.md has the proof.
"""

import numpy as np

from certest.common.checks import Array
from certest.regression.models.matrices import BLOCK_ENTRIES, EPS, blocks
from certest.regression.outliers.proofs.coordinates import Coordinates
from certest.regression.outliers.proofs.shares import nearly_breaks_at, top_sums
from certest.regression.outliers.proofs.vertices import Vertices
from certest.regression.outliers.proofs.witness import Witness, heaviest_witness

# The tilted share over this is at most 1, so its rounding is bounded as that of r(d) is.
LARGEST_SHARE = 1.5
MIXTURES = np.geomspace(0.1, 10, 13)


def tilted_bounds(shares: Array, tilt: float) -> Array:
    """Turn upper bounds of r(d) into bounds of the tilted share."""
    tilted: Array = (shares + abs(tilt) / 2) * (1 + 4 * EPS)
    return tilted


def search_tilted(
    coordinates: Coordinates, vertices: Vertices | None, worst: Array, tilt: float
) -> tuple[Array, Array, Witness]:
    """Return upper and lower bounds of the tilted shares, and outliers that break the fit.

    The tilted share is convex, so it peaks at one of the `vertices`. Without them there is no upper
    bound here, and the search mixes the `worst` direction for the median with a common shift.
    """
    rows = coordinates.rows
    directions = _mixtures(coordinates, worst) if vertices is None else vertices.points
    largest, breaking = np.zeros(1), rows @ worst
    for part in blocks(len(directions), BLOCK_ENTRIES // len(rows)):
        fitted = directions[part] @ rows.T
        shares = _tilted_shares(coordinates, fitted, tilt)
        largest = np.maximum(largest, shares.max(axis=0))
        count = nearly_breaks_at(largest)
        if shares[:, count].max() == largest[count]:
            breaking = fitted[shares[:, count].argmax()]

    upper = np.full(len(largest), np.inf)
    if vertices is not None:
        error = 2 * vertices.error * coordinates.zonotope.lengths.sum()
        upper[1:] = LARGEST_SHARE * coordinates.safe_shares(largest / LARGEST_SHARE + error)[1:]
    proved = _rounded_down(coordinates, _tilted_shares(coordinates, breaking, tilt)) > 0.5
    count = int(proved.argmax()) if proved.any() else len(coordinates.by_group(breaking)) // 2 + 1
    # The outliers pull the way in which the other rows resist least.
    breaking = breaking if tilt * breaking.sum() >= 0 else -breaking
    return (
        upper,
        _rounded_down(coordinates, largest),
        heaviest_witness(coordinates, breaking, count),
    )


def _tilted_shares(coordinates: Coordinates, fitted: Array, tilt: float) -> Array:
    sizes = coordinates.by_group(np.abs(fitted))
    tilt_term = np.abs(tilt * fitted.sum(axis=-1, keepdims=True)) / 2
    shares: Array = (top_sums(sizes) + tilt_term) / sizes.sum(axis=-1, keepdims=True)
    return shares


def _rounded_down(coordinates: Coordinates, shares: Array) -> Array:
    return LARGEST_SHARE * coordinates.attained_shares(shares / LARGEST_SHARE)


def _mixtures(coordinates: Coordinates, worst: Array) -> Array:
    shift = np.linalg.lstsq(coordinates.rows, coordinates.weights)[0]
    losses = coordinates.zonotope.support(np.array([shift, worst]))
    if losses[0] < 1e-9 * coordinates.weights.sum():  # no change of the fit resembles a shift
        return worst[None]
    amounts = np.concatenate([[0], MIXTURES, -MIXTURES])
    mixtures = np.vstack(
        [shift / losses[0], worst / losses[1] + np.outer(amounts, shift / losses[0])]
    )
    return mixtures[coordinates.zonotope.support(mixtures) > 1e-6]
