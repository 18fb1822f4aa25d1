"""Ranges when up to d readings may be arbitrary: a signal passes if all the others fit it.

Few choices of the d are enumerated, which is exact. For many, `gross_ranges` relaxes the choice.
"""

from dataclasses import replace
from itertools import combinations
from math import comb

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.inverse.intervals.bounding import Accepted, first_box
from certest.inverse.intervals.certificates.acceptance import Bands
from certest.inverse.intervals.certificates.region import widened
from certest.inverse.intervals.narrowing import narrow
from certest.inverse.intervals.space import Space
from certest.ranges.duality import Minorant
from certest.ranges.gross import gross_ranges

MOST_SUBSETS = 3000
_PROGRAMS_AT_ONCE = 4000
_ROUNDS = 3
_ABSURD = 1e5  # times the largest reading that must be sound
_FAR = 1e3  # times an unknown's scale


def ranges_despite(
    space: Space, readings: Bands, known: Accepted, outliers: int, targets: Array
) -> tuple[Array, Array, NDArray[np.bool_]]:
    """Ends (B, K), and the readings (B, m) of the best fit. `known` is brought up to date."""
    m, readings = readings.seen.shape[1] // 2, _tamed(readings, outliers)
    if comb(m, outliers) > MOST_SUBSETS:
        return _relaxed(space, readings, known, outliers, targets)
    used = np.ones((comb(m, outliers), m), dtype=bool)
    np.put_along_axis(used, np.array(list(combinations(range(m), outliers))), False, axis=1)
    lower, upper, each = _on_subsets(space, readings, known, used, targets)
    misfit = each.misfit.reshape(-1, len(used))
    is_empty = each.is_empty.reshape(-1, len(used))
    best = np.where(is_empty & ~is_empty.all(axis=1, keepdims=True), np.inf, misfit).argmin(axis=1)
    places = np.arange(len(best)) * len(used) + best
    known.point[:], known.misfit[:] = each.point[places], each.misfit[places]
    known.is_empty[:] = is_empty.all(axis=1)
    return lower.min(axis=1), upper.max(axis=1), used[best]


def _tamed(readings: Bands, outliers: int) -> Bands:
    """Weaken the tests of absurd readings, such as fill values, which would swamp a solver."""
    sizes = np.abs(readings.seen) + readings.disturbance.growth[0]
    largest = _ABSURD * np.sort(sizes, axis=1)[:, [-1 - 2 * outliers]]
    is_absurd = (np.abs(readings.seen) > largest) & (largest > 0)
    return replace(
        readings,
        seen=np.where(is_absurd, np.sign(readings.seen) * largest, readings.seen),
        allowance=np.where(is_absurd, 0, readings.allowance),
        used=readings.used & ~(is_absurd & (readings.seen < 0)),
    )


def _on_subsets(
    space: Space, readings: Bands, known: Accepted, used: NDArray[np.bool_], targets: Array
) -> tuple[Array, Array, Accepted]:
    """Ends (B, S, K) if each of S subsets were sound, and what is known of the B S sets."""
    owners, subsets = np.divmod(np.arange(len(known.point) * len(used)), len(used))
    ends, found = [], []
    for first in range(0, len(owners), _PROGRAMS_AT_ONCE):
        some = slice(first, first + _PROGRAMS_AT_ONCE)
        bands = readings[owners[some]]
        bands = replace(bands, used=bands.used & np.tile(used[subsets[some]], 2))
        each = first_box(space, bands)
        ends.append(narrow(space, each, [bands], None, targets))
        found.append(each)
    whole = Accepted(
        *map(np.concatenate, zip(*(vars(each).values() for each in found), strict=True))
    )
    lower, upper = np.concatenate(ends, axis=1)
    lower[whole.is_empty], upper[whole.is_empty] = np.inf, -np.inf
    shape = len(known.point), len(used), len(targets)
    return lower.reshape(shape), upper.reshape(shape), whole


def _relaxed(
    space: Space, readings: Bands, known: Accepted, outliers: int, targets: Array
) -> tuple[Array, Array, NDArray[np.bool_]]:
    _narrow_by_groups(space, readings, known, outliers)
    region, n, stated = space.region, space.n, readings.disturbance
    G, h = _inequalities(space)
    m = readings.seen.shape[1] // 2
    X, objectives = widened(stated.matrix[:m], region), np.vstack([targets, -targets])
    for at in np.flatnonzero(np.isinf(known.upper - known.lower).any(axis=1)):
        _close(space, readings[[at]], known, int(at), outliers)
    lower, negated = np.split(Minorant.of(objectives).least(known.lower, known.upper), 2, axis=1)
    upper = -negated
    is_closed = np.asarray(np.isfinite(known.upper - known.lower).all(axis=1))
    for at in np.flatnonzero(is_closed & ~known.is_empty):
        for _ in range(1 if stated.is_constant else _ROUNDS):
            box = known.lower[at].copy(), known.upper[at].copy()
            reach = readings.seen[at] - readings.largest_margins(box[0][:n], box[1][:n])
            reach[~readings.used[at]] = -np.inf
            found = gross_ranges(
                X, (reach[:m], -reach[m:]), outliers, box, targets, inequalities=(G, h)
            )
            if found.empty:
                known.is_empty[at] = True
                break
            (known.lower[at], known.upper[at]), lower[at], upper[at] = (
                found.box,
                found.lower,
                found.upper,
            )
    known.point[:] = np.where(is_closed[:, None], known.lower, known.point) / 2
    known.point[:] += np.where(is_closed[:, None], known.upper, 2 * known.point) / 2
    known.point[:] = space.inside(known.point)
    return lower, upper, best_fitting(readings, known.point[:, :n], outliers)


def _inequalities(space: Space) -> tuple[Array, Array]:
    region = space.region
    G = np.vstack([region.rows[0], region.E, -region.E])
    return G, np.concatenate([region.limits[0], region.e, -region.e])


def _close(space: Space, readings: Bands, known: Accepted, at: int, outliers: int) -> None:
    """Prove, if possible, that no accepted signal of one observation lies past a far cube.

    One that lay R >= 1 times as far out would give a point (u, 1) / R on that cube's surface
    which meets the homogeneous tests. So it is enough that their range stays off the surface.
    """
    lower, upper = known.lower[at], known.upper[at]
    ends = np.abs(np.where(np.isinf([lower, upper]), 0, [lower, upper])).max(axis=0)
    cube = _FAR * (known.scales[at] + ends)
    rows, limits, _ = readings.unbounded_form()
    rows, stated = widened(rows[0], space.region) * cube, readings.disturbance
    growth = stated.joint_growth(cube[None, : space.n])[0] @ cube[: space.n] * (1 + 1e-9)
    X = np.column_stack([rows, -limits[0]])
    G, h = _inequalities(space)
    box = np.append(np.clip(lower / cube, -1, 0), 0), np.append(np.clip(upper / cube, 0, 1), 1)
    found = gross_ranges(
        X,
        (np.full(len(X), -np.inf), growth + 1e-12 * np.abs(X).sum(axis=1)),
        outliers,
        box,
        np.eye(len(cube) + 1)[:1],
        groups=np.arange(len(X)) % (len(X) // 2),
        inequalities=(np.column_stack([G * cube, -h]), 1e-12 * (np.abs(G) @ cube)),
    )
    if not found.empty and np.abs(found.box)[:, :-1].max() < 0.99:
        known.lower[at], known.upper[at] = np.maximum(lower, -cube), np.minimum(upper, cube)


def _narrow_by_groups(space: Space, readings: Bands, known: Accepted, outliers: int) -> None:
    """Of G disjoint groups of readings, G - d are sound, and each of those bounds the signal."""
    m, size = readings.seen.shape[1] // 2, known.lower.shape[1]
    count = int(np.clip(m // (2 * space.n), outliers + 1, 2 * outliers + 1))
    used = np.arange(m) % count == np.arange(count)[:, None]
    lower, upper, _ = _on_subsets(space, readings, known, used, np.eye(size))
    sound = count - outliers
    lower, upper = np.sort(lower, axis=1)[:, sound - 1], np.sort(upper, axis=1)[:, -sound]
    lower, upper = np.maximum(known.lower, lower), np.minimum(known.upper, upper)
    known.is_empty[:] |= (lower > upper).any(axis=1)
    going = ~known.is_empty
    known.lower[going], known.upper[going] = lower[going], upper[going]


def best_fitting(readings: Bands, signals: Array, outliers: int) -> NDArray[np.bool_]:
    """(B, m): all readings but the `outliers` that are farthest from `signals` (B, n)."""
    worst = np.argsort(-strain(readings, signals), axis=1, kind="stable")[:, :outliers]
    used = np.ones((len(signals), readings.seen.shape[1] // 2), dtype=bool)
    np.put_along_axis(used, worst, False, axis=1)
    return used


def strain(readings: Bands, signals: Array) -> Array:
    """(B, m): each residual over its margin, so that a reading past 1 fails its test."""
    stated = readings.disturbance
    residuals = readings.seen + readings.allowance - signals @ stated.matrix.T
    margins = np.maximum(stated.margin(signals) + readings.allowance, 1e-200)
    return np.asarray(np.maximum(*np.split(residuals / margins, 2, axis=1)))
