"""Propose, for many targets v at once, directions that nearly attain the leverage s(v).

Barzilai-Borwein steps, in single precision, on a Huber-smoothed |Q lam|_1 over the plane
v'lam = |v|. A step costs two matrix products. Q must be near Lewis's position.
"""

import numpy as np

from certest.common.checks import Array
from certest.regression.models.matrices import row_lengths
from certest.regression.models.zonotope import Zonotope

TOLERANCE = 1e-3


def propose_slopes(
    zonotope: Zonotope, targets: Array, most_steps: int = 40, floor: float = 0
) -> Array:
    """Return, for `targets`, (B, n), directions divided by the smoothing width.

    Their `Zonotope.points` are parallel to the targets to within `TOLERANCE`, if steps suffice.
    A target is left alone once its leverage is clearly below `floor`.
    """
    total, side = zonotope.generators.shape
    # The band must hold many more than n rows for the smoothed loss to be curved.
    width = np.clip(2.5 * np.sqrt(side / total), 0.05, 0.4) / np.sqrt(side)
    lengths = row_lengths(targets)
    normals = targets / lengths[:, None]
    directions, best = normals.copy(), normals.copy()
    least = np.full(len(targets), np.inf)
    active = np.arange(len(targets))
    moves = previous = np.zeros_like(normals)
    for index in range(most_steps):
        points = zonotope.points((directions / width).astype(np.float32))
        heights = np.maximum(np.einsum("bj,bj->b", points, normals), 1e-6)
        gradients = points - heights[:, None] * normals
        errors = row_lengths(gradients) / heights
        better = errors < least[active]
        best[active[better]], least[active[better]] = directions[better], errors[better]

        steps = 1 / heights  # Newton's step if the zonotope were a ball
        if index:
            changes = gradients - previous
            secants = np.einsum("bj,bj->b", moves, changes) / row_lengths(changes) ** 2
            steps = np.clip(secants, width, 8 * steps)
        # In Lewis's position the zonotope holds the unit ball, so this bounds the leverage.
        ceilings = lengths[active] * (1 / heights + errors)
        going = (errors > TOLERANCE) & (ceilings >= floor)
        if not going.any():
            break
        active, normals, previous = active[going], normals[going], gradients[going]
        moves = -steps[going, None] * previous
        directions = directions[going] + moves
    slopes: Array = best / width
    return slopes
