"""Certified ranges over all w with |residuals - X w| <= noise + slopes |w| in every row.

The set is not convex. But it is a union of polytopes, one for each pattern of the signs of w.
"""

from itertools import product

import numpy as np

from certest.common.checks import Array
from certest.identification.equation_error.certificate import SAFE
from certest.ranges.duality import EPS

MOST_SIGNS = 4  # the other entries of |w| are bounded by a box
MOST_ROUNDS = 4
NEGLIGIBLE = 1e-3  # of the noise


def ranges(X: Array, residuals: Array, noise: float, slopes: Array, functions: Array) -> Array:
    """Return the lower and upper ends, (2, K), of `functions` w; NaN if there is no such w.

    The columns of `X` are near orthonormal. The ends are infinite unless `slopes` |w| is proved to
    stay below a share of max |X w|.
    """
    identity, ends = np.eye(len(slopes)), np.outer([-np.inf, np.inf], np.ones(len(functions)))
    if not np.linalg.norm(identity - X.T @ X, np.inf) < 0.25:
        return ends
    # As w = X'X w + (I - X'X) w, no entry passes `crude` times max |X w|.
    rows, crude = np.vstack([X, -X]), np.full(len(slopes), 2 * np.abs(X).sum(axis=0).max())
    ranked = np.argsort(-slopes)[: np.count_nonzero(slopes * crude > NEGLIGIBLE)]
    signed, boxed = ranked[:MOST_SIGNS], ranked[MOST_SIGNS:]
    signs = np.array([*product([1.0, -1.0], repeat=len(signed))])
    tilts = (signs * slopes[signed]) @ identity[signed]
    slopes = np.where(np.isin(np.arange(len(slopes)), signed), 0, slopes)
    objectives = np.vstack([identity[boxed], tilts])
    most = -_minima(rows, np.ones(len(rows)), crude, -objectives)
    crude[boxed] = most[: len(boxed)]
    if not (share := SAFE * (most[len(boxed) :].max() + slopes @ crude)) < 0.999:
        return ends
    box = SAFE * crude * (noise + np.abs(residuals).max()) / (1 - share)
    objectives = np.vstack([functions, identity[boxed]])
    both = np.vstack([objectives, -objectives])
    for _ in range(MOST_ROUNDS):
        # The last term covers the rounding of the tilted rows and of their limits.
        doubt = 2 * EPS * ((np.abs(X).max(axis=0) + tilts[0]) @ box + np.abs(residuals).max())
        allowed = SAFE * (noise + slopes @ box) + doubt
        limits = np.append(residuals, -residuals) + allowed
        found = [_minima(rows - tilt, limits, box, both).reshape(2, -1) for tilt in tilts]
        occupied = [each for each in found if (each[0] <= -each[1]).all()]
        if not occupied:
            return np.full_like(ends, np.nan)
        least = np.min(occupied, axis=0)
        ends = np.maximum(ends * [[1], [-1]], least[:, : len(functions)]) * [[1], [-1]]
        box[boxed] = np.minimum(box[boxed], np.abs(least[:, len(functions) :]).max(axis=0))
        if noise + slopes @ box > allowed - NEGLIGIBLE * noise:
            break
    return ends


def _minima(rows: Array, limits: Array, box: Array, objectives: Array) -> Array:
    """Bound `objectives` w, (K, n), from below, where `rows` w <= `limits` and |w| <= `box`."""
    # These load the compiler, which takes longer than most fits.
    from certest.ranges.one_ball import Frame
    from certest.ranges.programs import Program
    from certest.ranges.solver import minimise

    may_bind = np.abs(rows) @ box > limits
    program = Program(-box[None], box[None], rows[None, may_bind], limits[None, may_bind])
    found = minimise(program, objectives[None], Frame.of_box(-box, box))
    return np.asarray(program.least(objectives[None], found.multipliers)[0])
