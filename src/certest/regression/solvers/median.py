"""The geometric median of many point clouds at once: a regression on a constant, in the l2 norm."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from certest.common.checks import Array, real_array
from certest.common.threads import blas_threads_for

TOLERANCE = 1e-12  # on the mean of the unit vectors, which is 0 at the median
PLAIN_STEPS = 20  # before Newton's dearer steps join in
MAX_STEPS = 200
BLOCK_ENTRIES = 2**17
FARTHEST = 1e100  # a point this many spreads away acts by its direction alone


def geometric_median(points: ArrayLike) -> Array:
    """Return, for each cloud of `points` (batch, K, d), a minimiser (batch, d) of sum_k |x - p_k|.

    A median that is one of the points is returned as that point, bit for bit.
    """
    clouds = real_array("points", points, 3)
    _, size, width = clouds.shape
    block = max(1, BLOCK_ENTRIES // (size * width))
    with blas_threads_for(min(size, width)):
        starts = range(0, len(clouds), block)
        return np.concatenate([_medians(clouds[start : start + block]) for start in starts])


def _medians(clouds: Array) -> Array:
    batch, size, _ = clouds.shape
    middle = (size - 1) // 2
    centre = np.sort(clouds, axis=1)[:, middle]
    offsets = clouds - centre[:, None]
    extents = np.abs(offsets).max(axis=2)
    spread = np.sort(extents, axis=1)[:, size // 2]
    spread[spread == 0] = 1.0
    offsets /= np.maximum(spread[:, None], extents / FARTHEST)[..., None]

    medians = np.empty_like(centre)
    active, guess = np.arange(batch), np.zeros_like(centre)
    for step in range(MAX_STEPS):
        if step >= PLAIN_STEPS:
            guess = guess + _newton_step(offsets - guess[:, None])
        moved, nearest, on_point, slope = _weiszfeld_step(offsets, guess)
        settled = (slope <= TOLERANCE * size) | (moved == guess).all(axis=1)
        done = settled | (step == MAX_STEPS - 1)
        guess = moved
        if done.any():
            rows = active[done]
            between = centre[rows] + spread[rows, None] * guess[done]
            medians[rows] = np.where(on_point[done, None], clouds[rows, nearest[done]], between)
            active, guess, offsets = active[~done], guess[~done], offsets[~done]
        if not len(active):
            break
    return medians


def _lengths(vectors: Array) -> Array:
    lengths: Array = np.sqrt(np.einsum("...d,...d->...", vectors, vectors))
    return lengths


def _weiszfeld_step(
    points: Array, guess: Array
) -> tuple[Array, NDArray[np.intp], NDArray[np.bool_], Array]:
    """Bound every distance by a parabola, except the nearest point's, and minimise the sum.

    Keeping that one kink lets the step land on a point exactly, where the textbook step crawls.
    Returns the new guess, the nearest point's index, whether the new guess is that point, and the
    length of the smallest subgradient at the old guess.
    """
    clouds = np.arange(len(points))
    differences = points - guess[:, None]
    distances = _lengths(differences)
    nearest = distances.argmin(axis=1)
    anchor, to_anchor, distance = (
        points[clouds, nearest],
        differences[clouds, nearest],
        distances[clouds, nearest],
    )
    copies = distances == distance[:, None]
    copies[copies] = (points[copies] == anchor[copies.nonzero()[0]]).all(axis=1)
    multiplicity = copies.sum(axis=1)
    weights = np.divide(1, distances, out=np.zeros_like(distances), where=~copies & (distances > 0))
    descent = (weights[:, None] @ differences)[:, 0]
    curvature = np.maximum(weights.sum(axis=1), 1 / FARTHEST)

    anchor_descent = descent - curvature[:, None] * to_anchor
    steepness = _lengths(anchor_descent)
    on_point = np.asarray(steepness <= multiplicity * (1 + TOLERANCE))
    step = np.where(on_point, 0, 1 - multiplicity / np.maximum(steepness, multiplicity)) / curvature
    toward = to_anchor * (multiplicity / np.where(distance > 0, distance, 1))[:, None]
    slope = _lengths(descent + toward) - multiplicity * (distance == 0)
    return anchor + step[:, None] * anchor_descent, nearest, on_point, slope


def _newton_step(differences: Array) -> Array:
    """Return a damped Newton step (batch, d), for the thin clouds where Weiszfeld's is slow."""
    _, size, width = differences.shape
    if width > size:
        frame, inside = np.linalg.qr(differences.mT)
        lifted: Array = (frame @ _newton_step(inside.mT)[..., None])[..., 0]
        return lifted
    distances = _lengths(differences)
    weights = np.divide(1, distances, out=np.zeros_like(distances), where=distances > 0)
    units = differences * weights[..., None]
    diagonal = (1 + 1e-14) * weights.sum(axis=1)[:, None, None] * np.eye(width)
    hessian = diagonal - (units * weights[..., None]).mT @ units
    step: Array = np.linalg.solve(hessian, units.sum(axis=1)[..., None])[..., 0]
    for _ in range(50):
        # |a - s| - |a| as a quotient, which far points cannot drown.
        squares = (step[:, None] @ (step[:, None] - 2 * differences).mT)[:, 0]
        sums = np.maximum(_lengths(differences - step[:, None]) + distances, 1 / FARTHEST)
        worse = (squares / sums).sum(axis=1) > 0
        if not worse.any():
            break
        step[worse] /= 2
    step[worse] = 0
    return step
