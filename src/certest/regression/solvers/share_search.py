"""Search for the direction in which the fewest rows carry half of the loss.

Alternate two steps, neither of which can lower the share: take the heaviest rows along a
direction, then the direction that gives their signed sum its leverage.
"""

import numpy as np

from certest.common.checks import Array
from certest.regression.models.matrices import BLOCK_ENTRIES, blocks
from certest.regression.models.zonotope import Zonotope
from certest.regression.solvers.leverage_descent import propose_slopes


def climb_shares(
    rows: Array, zonotope: Zonotope, starts: Array, rounds: int
) -> tuple[Array, Array]:
    """Return the best direction reached from `starts`, (B, n), and its heavy rows' signed sum.

    The worse half of the directions is dropped in each of the first rounds.
    """
    best = np.inf, starts[0], starts[0]
    directions = starts
    for index in range(rounds):
        counts, sums = _heavy_rows(rows, directions)
        order = np.argsort(counts, kind="stable")
        if counts[order[0]] < best[0] - 1e-3:
            best = counts[order[0]], directions[order[0]], sums[order[0]]
        elif index > 2:
            break
        kept = order[: max(2, len(order) // 2)]
        directions = propose_slopes(zonotope, sums[kept], most_steps=8)
    return best[1], best[2]


def _heavy_rows(rows: Array, directions: Array) -> tuple[Array, Array]:
    """Return how many rows, as a fraction, carry half of the loss, and those rows' signed sum."""
    counts, sums = np.empty(len(directions)), np.empty_like(directions)
    for part in blocks(len(directions), BLOCK_ENTRIES // len(rows)):
        fitted = directions[part] @ rows.T
        sizes = np.abs(fitted)
        descending = np.sort(sizes)[:, ::-1]
        carried = np.cumsum(descending, axis=1)
        excess = carried - carried[:, -1:] / 2
        last = np.arange(len(sizes)), (excess >= 0).argmax(axis=1)
        counts[part] = last[1] + 1 - excess[last] / descending[last]
        sums[part] = np.copysign(sizes >= descending[last][:, None], fitted) @ rows
    return counts, sums
