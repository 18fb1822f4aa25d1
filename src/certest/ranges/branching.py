"""Exact minima over all u that exceed the limits of at most d groups, for small problems.

The bound of a linear program rests on the few rows that have multipliers. Any u either meets those,
and obeys the bound, or has one of their groups as an outlier. So each is given up in turn, d deep
(Matousek, 1995), and the least of all the bounds holds.
"""

from math import comb

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from certest.common.checks import Array
from certest.ranges.duality import Minorant
from certest.ranges.simplex import Polytope

MOST_LIMITS = 200
MOST_PROGRAMS = 40_000  # at worst; most branches meet again


def is_affordable(objectives: Array, owners: NDArray[np.intp], outliers: int) -> bool:
    """Whether `branched_minima` takes no more than a second or two."""
    if len(owners) > MOST_LIMITS:
        return False
    groups = len(np.unique(owners[owners >= 0]))
    depth = min(outliers, groups)
    subsets = sum(comb(groups, size) for size in range(depth + 1))
    return bool(len(objectives) * min(subsets, (objectives.shape[1] + 1) ** depth) <= MOST_PROGRAMS)


def branched_minima(
    objectives: Array,
    rows: Array,
    limits: Array,
    owners: NDArray[np.intp],
    outliers: int,
    box: tuple[Array, Array],
) -> Array:
    """Bound `objectives` u, (K, n), from below, over the u in `box` with `rows` u <= `limits`.

    The rows of up to `outliers` of the `owners`, (r,), may exceed; those of the owner -1 may not.
    """
    middle, radius = box[0] / 2 + box[1] / 2, box[1] / 2 - box[0] / 2
    units = np.abs(rows * radius).sum(axis=1) + 1e-300
    room = np.clip(limits - rows @ middle, -2 * units, 2 * units) / units
    matrix = sparse.csr_array(rows * radius / units[:, None])
    polytope = Polytope(matrix, room, np.full(len(middle), -1.0))
    minima = np.empty(len(objectives))
    for at, objective in enumerate(objectives):
        size = np.abs(objective * radius).sum() + 1e-300
        polytope.aim(objective * radius / size)
        with np.errstate(over="ignore"):
            multipliers = _branches(polytope, room, owners, outliers) * size / units
        multipliers[~np.isfinite(multipliers)] = 0
        bounds = Minorant.of(np.tile(objective, (len(multipliers), 1)))
        minima[at] = bounds.given(rows, limits, multipliers).least(*box).min()
    return minima


def _branches(polytope: Polytope, room: Array, owners: NDArray[np.intp], outliers: int) -> Array:
    """Return the multipliers, (programs, r), of each set of groups that has to be given up."""
    pending: list[frozenset[int]] = [frozenset()]
    seen, found = set(pending), []
    while pending:
        given_up, free = pending.pop(), np.zeros(len(owners), dtype=bool)
        for group in given_up:
            free |= owners == group
        polytope.move_limits(np.where(free, 2, room))
        multipliers = polytope.solve()[0]
        multipliers[free | ~(multipliers > 0)] = 0
        found.append(multipliers)
        if len(given_up) < outliers:
            groups = set(owners[multipliers > 0].tolist()) - {-1}
            fresh = {given_up | {group} for group in groups} - seen
            seen |= fresh
            pending += fresh
    return np.array(found)
