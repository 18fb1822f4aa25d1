"""Ranges when up to d readings may be arbitrary, and there are too many choices to branch on.

A signal passes if all the other readings fit it. `gross_ranges` relaxes the choice.
"""

import time
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.inverse.intervals.bounding import Enclosure, box_from_readings, first_box
from certest.inverse.intervals.certificates.bands import Bands
from certest.inverse.intervals.certificates.confidence_set import Tests
from certest.inverse.intervals.certificates.region import widened
from certest.inverse.intervals.narrowing import narrow
from certest.inverse.intervals.space import Space
from certest.ranges.duality import Minorant
from certest.ranges.gross import gross_ranges

_ROUNDS = 3
_FILL_VALUE = 1e5  # times the largest reading that must be sound
_FAR = 1e3  # times an unknown's scale


def with_fill_values_clipped(space: Space, readings: Bands, outliers: int) -> Bands:
    """Weaken the tests of huge readings, such as fill values, which no solver could scale."""
    sizes = np.where(np.isinf(readings.observed), 0, np.abs(readings.observed))
    factors = space.row_factors[readings.tested]
    largest = np.sort((sizes + readings.disturbance.growth[0]) * factors, axis=1)
    largest = largest[:, [-1 - 2 * outliers]] / factors
    is_fill_value = (sizes > _FILL_VALUE * largest) & (largest > 0)
    clipped = np.where(readings.observed > 0, _FILL_VALUE * largest, -np.inf)
    return replace(
        readings,
        observed=np.where(is_fill_value, clipped, readings.observed),
        allowance=np.where(is_fill_value, 0, readings.allowance),
    )


def reading_misfits(readings: Bands, signals: Array) -> Array:
    """(B, m): each residual over its margin, so that a reading past 1 fails its test."""
    return np.asarray(np.maximum(*np.split(readings.misfits(signals), 2, axis=1)))


def best_fitting(readings: Bands, signals: Array, outliers: int) -> NDArray[np.bool_]:
    """(B, m): all readings but the `outliers` that are farthest from `signals` (B, n)."""
    misfits = reading_misfits(readings, signals)
    used = np.ones(misfits.shape, dtype=bool)
    np.put_along_axis(
        used, np.argsort(-misfits, axis=1, kind="stable")[:, :outliers], False, axis=1
    )
    return used


def relaxed_ranges(
    space: Space, tests: Tests, point: Array, outliers: int, targets: Array, deadline: float
) -> tuple[Array, Array, Enclosure]:
    """Ends (B, K) of `targets` (K, N), and the proved box, whose middle is its point."""
    known = box_from_readings(space, tests, point, outliers, deadline)
    _narrow_by_groups(space, tests, known, outliers)
    region, n, readings = space.region, space.n, tests.readings
    m = readings.observed.shape[1] // 2
    X = widened(readings.disturbance.matrix[:m], region)
    for at in np.flatnonzero(np.isinf(known.upper - known.lower).any(axis=1)):
        _close(space, readings[[at]], known, int(at), outliers)
    lower = Minorant.of(targets).least(known.lower, known.upper)
    upper = -Minorant.of(-targets).least(known.lower, known.upper)
    is_closed = np.asarray(np.isfinite(known.upper - known.lower).all(axis=1))
    for at in np.flatnonzero(is_closed & ~known.is_empty):
        own = readings[[at]]
        for _ in range(1 if readings.disturbance.is_constant else _ROUNDS):
            if time.monotonic() > deadline:
                break
            box = known.lower[at].copy(), known.upper[at].copy()
            reach = (own.observed - own.largest_margins(box[0][None, :n], box[1][None, :n]))[0]
            inequalities = region.rows[0], region.limits[0]
            found = gross_ranges(
                X,
                (reach[:m], -reach[m:]),
                outliers,
                box,
                targets,
                inequalities=inequalities,
                deadline=deadline,
            )
            if found.empty:
                known.is_empty[at] = True
                break
            known.lower[at], known.upper[at] = found.box
            lower[at], upper[at] = found.lower, found.upper
    known.point[is_closed] = known.lower[is_closed] / 2 + known.upper[is_closed] / 2
    return lower, upper, known


def _close(space: Space, readings: Bands, known: Enclosure, at: int, outliers: int) -> None:
    """Prove, if possible, that no accepted signal of one observation lies past a far cube.

    One that lay R >= 1 times as far out would give a point (u, 1) / R on that cube's surface
    which meets the homogeneous tests. So it is enough that their range stays off the surface.
    """
    lower, upper = known.lower[at], known.upper[at]
    ends = np.abs(np.where(np.isinf([lower, upper]), 0, [lower, upper])).max(axis=0)
    cube = _FAR * (known.scales[at] + ends)
    is_used = np.isfinite(readings.limits[0])
    rows = widened(readings.rows[0], space.region) * cube
    growth = readings.disturbance.joint_growth(cube[None, : space.n])[0] * (1 + 1e-9)
    X = np.column_stack([rows, -np.where(is_used, readings.limits[0], 0)])
    G, h = space.region.rows[0], space.region.limits[0]
    box = np.append(np.clip(lower / cube, -1, 0), 0), np.append(np.clip(upper / cube, 0, 1), 1)
    found = gross_ranges(
        X,
        (
            np.full(len(X), -np.inf),
            np.where(is_used, growth + 1e-12 * np.abs(X).sum(axis=1), np.inf),
        ),
        outliers,
        box,
        np.eye(len(cube) + 1)[:1],
        groups=np.arange(len(X)) % (len(X) // 2),
        inequalities=(np.column_stack([G * cube, -h]), 1e-12 * (np.abs(G) @ cube)),
        deadline=known.deadline,
    )
    if not found.empty and np.abs(found.box)[:, :-1].max() < 0.99:
        known.lower[at], known.upper[at] = np.maximum(lower, -cube), np.minimum(upper, cube)


def _narrow_by_groups(space: Space, tests: Tests, known: Enclosure, outliers: int) -> None:
    """Of G disjoint groups of readings, G - d are sound, and each of those bounds the signal."""
    m, (batch, size) = tests.readings.observed.shape[1] // 2, known.lower.shape
    count = int(np.clip(m // (2 * space.n), outliers + 1, 2 * outliers + 1))
    owners, groups = np.divmod(np.arange(batch * count), count)
    own = tests[owners]
    used = np.tile(np.arange(m) % count == groups[:, None], 2)
    own = replace(own, readings=own.readings.only(used))
    each = first_box(space, own, known.point[owners], deadline=known.deadline)
    least, _ = narrow(space, own, each, np.vstack([np.eye(size), -np.eye(size)])[None])
    least[each.is_empty | (np.add(*np.split(least, 2, axis=1)) > 0).any(axis=1)] = np.inf
    least = np.sort(least.reshape(batch, count, -1), axis=1)[:, count - outliers - 1]
    lower, upper = (
        np.maximum(known.lower, least[:, :size]),
        np.minimum(known.upper, -least[:, size:]),
    )
    known.is_empty[:] |= (lower > upper).any(axis=1)
    pending = ~known.is_empty
    known.lower[pending], known.upper[pending] = lower[pending], upper[pending]
