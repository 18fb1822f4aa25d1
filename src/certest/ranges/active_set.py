"""A compiled dual active-set method: minimise g'v over a polyhedron within a ball about 0.

For a weight t, the minimiser of |v|^2 / 2 + t g'v over the polyhedron solves this problem for the
radius |v|. So the method is Goldfarb and Idnani's (1983) for that quadratic program, with t chosen
anew at each step to put v on the sphere. Without a ball t is very large, and the steps are those
of the dual simplex method. With g = 0 the result is the point that is nearest to 0.

The multipliers are at least 0 after every step, so a solve may stop at any time, and may start
from the solution for another objective. Nothing here is trusted: `Program.least` judges it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numba import njit
from numpy.typing import NDArray

from certest.common.checks import Array

Indices = NDArray[np.intp]
Function = TypeVar("Function", bound=Callable[..., Any])
# Nothing compiled here allocates, and counting references would double the time of small problems.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
    "_nrt": False,
}

NONE = -2  # no group
_SMALL_WEIGHT, _LARGE_WEIGHT = 1e-9, 1e9  # for t, where no t puts v on the sphere
_DEPENDENT = 1e-12  # the length below which a unit vector lies in the span of the active rows
_CANCELLED = 1e-6  # of a squared length: past it, an update has lost too many digits
_DRIFT = 1e-10  # the relative error that updates may have left in v
_RAY = 1e4  # how far the multipliers of an empty set raise the bound


def _compiled(function: Function) -> Function:
    return cast(Function, njit(cache=True, nogil=True, **_OPTIONS)(function))


def _inlined(function: Function) -> Function:
    private: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, njit(forceinline=True, **private, **_OPTIONS)(function))


class Sets(NamedTuple):
    """B sets of u = transform v, with rows u <= limits, u within a box, and |v| <= radius."""

    rows: Array  # (B or 1, r, n)
    transforms: Array  # (B, n, n)
    limits: Array  # (B, r + 2 n): of the rows, then of u, then of -u
    tolerances: Array  # (B, r + 2 n): by how much each may be exceeded
    radii: Array  # (B,)
    ceilings: Array  # (B,): a t that is large enough, where the radius is finite
    guesses: Indices  # (B, j): rows that the first problem starts with, or -1


class Tasks(NamedTuple):
    """K problems on each set. The first is solved first, and the others start from its solution.

    A problem ignores the rows of the group that it has `dropped`, and is skipped if its objective
    is NaN. If a set has a finite cutoff, only the least of its K minima is wanted. A solve then
    stops once its bound has passed the cutoff, or the least minimum so far.
    """

    objectives: Array  # (B, K, n), of v: unit vectors, or 0
    groups: Indices  # (r,), with -1 for a row that is never dropped; or (0,) if none is
    dropped: Indices  # (B, K): a group, or NONE
    cutoffs: Array  # (B,)


class Solutions(NamedTuple):
    """Arrays that `solve` fills. They start as 0, and `active` as -1."""

    points: Array  # (B, K, n): v
    active: Indices  # (B, K, n + 1)
    multipliers: Array  # (B, K, n + 1): of the active rows, but not of the box
    curvatures: Array  # (B, K): 1 / t, the multiplier of |v|^2 / 2; infinite for an empty set
    axes: Array  # (B or 0, n, n): an orthonormal basis of the last problem's active rows


class _Polyhedron(NamedTuple):
    """One set's inequalities on v, scaled to unit rows."""

    rows: Array  # (R, n)
    columns: Array  # (n, R): the same, for products with all rows at once
    lengths: Array  # (R,), before the scaling
    limits: Array
    thresholds: Array  # the limits with their tolerances; infinite for a row that is ignored
    images: Array  # room for rows v
    candidates: Indices  # rows that were violated when all were last checked


class _Basis(NamedTuple):
    """The k active rows, factored as triangle[:k, :k]' axes[:k] with orthonormal axes."""

    size: Indices  # (1,): k
    active: Indices  # (n,): their numbers
    y: Array  # (n,): their multipliers
    limits: Array  # (n,)
    axes: Array  # (n, n)
    triangle: Array  # (n, n)
    offsets: Array  # (n,): axes v, for any v that meets the active rows with equality
    slopes: Array  # (n,): axes g
    nearest: Array  # (n,): the shortest such v
    descent: Array  # (n,): the part of g that is orthogonal to the axes


def solve(sets: Sets, tasks: Tasks, found: Solutions) -> None:
    """Solve every task, without holding Python's lock."""
    n, count = sets.transforms.shape[1], sets.limits.shape[1]
    arrays: list[Any] = [np.empty((count, n)), np.empty((n, count)), *np.empty((4, count))]
    arrays.append(np.empty(count, np.intp))
    polyhedron = _Polyhedron(*arrays)

    def basis() -> _Basis:
        vectors, squares = np.zeros((6, n)), np.zeros((2, n, n))
        return _Basis(
            np.zeros(1, np.intp), np.zeros(n, np.intp), *vectors[:2], *squares, *vectors[2:]
        )

    _solve(sets, tasks, found, polyhedron, basis(), basis(), np.empty((3, n)))


@_compiled
def _solve(
    sets: Sets,
    tasks: Tasks,
    found: Solutions,
    polyhedron: _Polyhedron,
    basis: _Basis,
    first: _Basis,
    work: Array,
) -> None:
    general = sets.rows.shape[1]
    for b in range(len(tasks.objectives)):
        _transform(polyhedron, sets.rows[b % len(sets.rows)], sets.transforms[b])
        first.size[0], cutoff, ball = 0, tasks.cutoffs[b], (sets.radii[b], sets.ceilings[b])
        for k in range(tasks.objectives.shape[1]):
            g, v = tasks.objectives[b, k], found.points[b, k]
            if np.isnan(g[0]):
                continue
            if not k or len(tasks.groups):
                _limit(
                    polyhedron,
                    sets.limits[b],
                    sets.tolerances[b],
                    tasks.groups,
                    tasks.dropped[b, k],
                )
            _copy(first, basis)
            _aim(basis, polyhedron, g)
            for row in sets.guesses[b, : 0 if k else sets.guesses.shape[1]]:
                is_row = row >= 0 and polyhedron.thresholds[row] < np.inf
                if is_row and not _orthogonalise(basis, polyhedron.rows[row], work[0], work[1]):
                    _append(basis, row, 0.0, work[0], work[1], polyhedron.limits[row])
            active, y = found.active[b, k], found.multipliers[b, k]
            enough = cutoff if k else np.inf
            curvature = _minimise(basis, polyhedron, ball, g, enough, work, v, active, y)
            found.curvatures[b, k] = curvature
            for j in range(len(y)):
                is_used = active[j] < general and y[j] > _DEPENDENT
                y[j] = y[j] / polyhedron.lengths[active[j]] if is_used else 0.0
            if not k:
                _copy(basis, first)
            if cutoff < np.inf and curvature < np.inf:
                cutoff = min(cutoff, _dot(g, v))
        for j in range(basis.size[0] if len(found.axes) else 0):
            _add_multiple(found.axes[b, j], 1.0, basis.axes[j])


@_inlined
def _minimise(
    basis: _Basis,
    polyhedron: _Polyhedron,
    ball: tuple[float, float],
    g: Array,
    cutoff: float,
    work: Array,
    v: Array,
    active: Indices,
    y: Array,
) -> float:
    """Write the point into v and the multipliers into `active` and y. Return the curvature."""
    n, listed, weight, is_aimed = len(v), 0, 1.0, _dot(g, g) > 0
    (radius, ceiling), change, column, rest = ball, work[0], work[1], work[2]
    for _ in range(20 * n + 50):
        steepness = _dot(basis.descent, basis.descent)
        steepness *= steepness > _DEPENDENT**2
        for j in range(basis.size[0] if 0 < steepness < _CANCELLED else 0):
            _add_multiple(basis.descent, -_dot(basis.axes[j], basis.descent), basis.axes[j])
        if is_aimed:
            room = radius**2 - _dot(basis.nearest, basis.nearest)
            weight = _LARGE_WEIGHT if room > 0 else _SMALL_WEIGHT
            if 0 < room < np.inf and steepness > 0:
                weight = min(max(np.sqrt(room / steepness), _SMALL_WEIGHT), ceiling)
        _optimal_multipliers(basis, 1 / weight, change)
        for j in range(basis.size[0]):
            change[j] -= basis.y[j]
        if _step(basis, change, 1.0) >= 0:
            continue
        for j in range(n):
            v[j] = basis.nearest[j] - weight * (steepness > 0) * basis.descent[j]
        if _dot(g, v) >= cutoff:
            break
        worst, listed = _most_violated(polyhedron, basis, v, listed)
        if worst < 0:
            break
        row, limit, entering = polyhedron.rows[worst], polyhedron.limits[worst], 0.0
        is_dependent, excess = _orthogonalise(basis, row, column, rest), _dot(row, v) - limit
        if is_dependent and excess < _DRIFT * np.sqrt(_dot(v, v)):
            polyhedron.thresholds[worst] = limit + 2 * excess  # as for the other row of an equality
            continue
        while is_dependent:
            # The row is a combination of the active ones, so it takes the place of one of them.
            for j in range(basis.size[0]):
                change[j] = -column[j]
            _back_substitute(basis, change)
            for j in range(basis.size[0]):
                change[j] *= abs(change[j]) > _DEPENDENT
            far = _RAY / excess if is_aimed else np.inf
            step = _step(basis, change, far)
            if step < 0:
                for j in range(basis.size[0]):
                    active[j], y[j] = basis.active[j], basis.y[j] if is_aimed else change[j]
                active[n], y[n] = worst, entering + far if is_aimed else 1.0
                return np.inf
            entering, is_dependent = entering + step, _orthogonalise(basis, row, column, rest)
        _append(basis, worst, entering, column, rest, limit)
    curvature = 0.0 if weight == _LARGE_WEIGHT else 1 / weight
    _optimal_multipliers(basis, curvature, y)
    for j in range(basis.size[0]):
        active[j] = basis.active[j]
    return curvature


@_inlined
def _transform(polyhedron: _Polyhedron, rows: Array, transform: Array) -> None:
    """Express the rows and the box in v."""
    (general, n), columns, lengths = rows.shape, polyhedron.columns, polyhedron.lengths
    given = polyhedron.images[:general]
    for j in range(n):
        for i in range(general):
            columns[j, i] = 0.0
        for i in range(n):
            columns[j, general + i] = transform[i, j]
            columns[j, general + n + i] = -transform[i, j]
    for k in range(n):
        for i in range(general):
            given[i] = rows[i, k]
        for j in range(k, n):
            if transform[k, j]:
                _add_multiple(columns[j, :general], transform[k, j], given)
    for i in range(len(lengths)):
        lengths[i] = 1e-300
    for j in range(n):
        for i in range(len(lengths)):
            lengths[i] += columns[j, i] ** 2
    for i in range(len(lengths)):
        lengths[i] = np.sqrt(lengths[i])
    for j in range(n):
        for i in range(len(lengths)):
            columns[j, i] /= lengths[i]
        for i in range(len(lengths)):
            polyhedron.rows[i, j] = columns[j, i]


@_inlined
def _limit(
    polyhedron: _Polyhedron, limits: Array, tolerances: Array, groups: Indices, dropped: int
) -> None:
    for i in range(len(limits)):
        polyhedron.limits[i] = limits[i] / polyhedron.lengths[i]
        polyhedron.thresholds[i] = (limits[i] + tolerances[i]) / polyhedron.lengths[i]
    for i in range(len(groups)):
        if groups[i] == dropped:
            polyhedron.thresholds[i] = np.inf


@_inlined
def _most_violated(
    polyhedron: _Polyhedron, basis: _Basis, v: Array, listed: int
) -> tuple[int, int]:
    """The row, or -1, and how many candidates are left. If they are few, they come first."""
    candidates, thresholds, images = polyhedron.candidates, polyhedron.thresholds, polyhedron.images
    rounding = 1e-13 * np.sqrt(_dot(v, v))
    worst, largest, kept = -1, 0.0, 0
    for at in range(listed if 4 * listed < len(images) else 0):
        i = candidates[at]
        excess = _dot(polyhedron.rows[i], v) - thresholds[i] - rounding
        if excess > 0:
            candidates[kept] = i
            if excess > largest:
                worst, largest = kept, excess
            kept += 1
    if worst < 0:
        for i in range(len(images)):
            images[i] = -thresholds[i] - rounding
        for j in range(len(v)):
            _add_multiple(images, v[j], polyhedron.columns[j])
        for j in range(basis.size[0]):
            images[basis.active[j]] = 0.0
        for i in range(len(images)):
            if images[i] > 0:
                candidates[kept] = i
                if images[i] > largest:
                    worst, largest = kept, images[i]
                kept += 1
    if worst < 0:
        return -1, 0
    chosen, candidates[worst] = candidates[worst], candidates[kept - 1]
    return chosen, kept - 1


@_inlined
def _optimal_multipliers(basis: _Basis, curvature: float, y: Array) -> None:
    """Those of the problem in which the active rows are equalities, and there are no others."""
    for j in range(basis.size[0]):
        y[j] = -curvature * basis.offsets[j] - basis.slopes[j]
    _back_substitute(basis, y)


@_inlined
def _step(basis: _Basis, change: Array, longest: float) -> float:
    """Add up to `longest` times `change` to the multipliers.

    If one reaches 0 sooner, remove its row and return the step. Otherwise return -1.
    """
    step, leaving = longest, -1
    for j in range(basis.size[0]):
        if change[j] < 0 and basis.y[j] + step * change[j] < 0:
            step, leaving = -basis.y[j] / change[j], j
    for j in range(basis.size[0]):
        if step < np.inf:
            basis.y[j] = max(basis.y[j] + step * change[j], 0.0)
    if leaving < 0:
        return -1.0
    _remove(basis, leaving)
    return step


@_inlined
def _copy(source: _Basis, basis: _Basis) -> None:
    k = basis.size[0] = source.size[0]
    for j in range(k):
        basis.active[j], basis.y[j] = source.active[j], source.y[j]
        basis.limits[j] = source.limits[j]
        for i in range(len(basis.y)):
            basis.axes[j, i] = source.axes[j, i]
        for i in range(k):
            basis.triangle[j, i] = source.triangle[j, i]


@_inlined
def _aim(basis: _Basis, polyhedron: _Polyhedron, g: Array) -> None:
    """Turn to the objective g, and remove the active rows that are now ignored."""
    _find_nearest(basis)
    for j in range(basis.size[0] - 1, -1, -1):
        if polyhedron.thresholds[basis.active[j]] == np.inf:
            _remove(basis, j)
    _orthogonalise(basis, g, basis.slopes, basis.descent)


@_inlined
def _find_nearest(basis: _Basis) -> None:
    k, offsets = basis.size[0], basis.offsets
    for i in range(len(offsets)):
        basis.nearest[i], offsets[i] = 0.0, basis.limits[i]
    for j in range(k):
        offsets[j] /= basis.triangle[j, j]
        _add_multiple(offsets[j + 1 : k], -offsets[j], basis.triangle[j, j + 1 : k])
        _add_multiple(basis.nearest, offsets[j], basis.axes[j])


@_inlined
def _orthogonalise(basis: _Basis, vector: Array, along: Array, rest: Array) -> bool:
    """Split a unit vector into its parts `along` the axes and the `rest`. Say if that is 0."""
    for i in range(len(vector)):
        rest[i], along[i] = vector[i], 0.0
    length = 1.0
    for _ in range(2):  # Gram-Schmidt, once more if much has cancelled
        for j in range(basis.size[0]):
            part = _dot(basis.axes[j], rest)
            along[j] += part
            _add_multiple(rest, -part, basis.axes[j])
        length = np.sqrt(_dot(rest, rest))
        if length > 0.1:
            break
    return length < _DEPENDENT


@_inlined
def _append(basis: _Basis, row: int, y: float, column: Array, rest: Array, limit: float) -> None:
    k, length = basis.size[0], np.sqrt(_dot(rest, rest))
    axis, basis.limits[k] = basis.axes[k], limit
    for i in range(len(rest)):
        axis[i] = rest[i] / length
    for j in range(k):
        basis.triangle[j, k] = column[j]
        limit -= column[j] * basis.offsets[j]
    basis.triangle[k, k], basis.active[k], basis.y[k] = length, row, y
    basis.offsets[k], basis.slopes[k] = limit / length, _dot(axis, basis.descent)
    _add_multiple(basis.nearest, basis.offsets[k], axis)
    _add_multiple(basis.descent, -basis.slopes[k], axis)
    basis.size[0] = k + 1


@_inlined
def _remove(basis: _Basis, leaving: int) -> None:
    """Delete a column of the triangle, and restore its shape by Givens rotations."""
    last, triangle, offsets, slopes = basis.size[0] - 1, basis.triangle, basis.offsets, basis.slopes
    for i in range(last + 1):
        moved = triangle[i, max(leaving, i - 1) : last + 1]
        for j in range(len(moved) - 1):
            moved[j] = moved[j + 1]
    for j in range(leaving, last):
        basis.active[j], basis.y[j] = basis.active[j + 1], basis.y[j + 1]
        basis.limits[j] = basis.limits[j + 1]
        length = np.sqrt(triangle[j, j] ** 2 + triangle[j + 1, j] ** 2)
        cos, sin = triangle[j, j] / length, triangle[j + 1, j] / length
        _rotate(triangle[j, j:last], triangle[j + 1, j:last], cos, sin)
        _rotate(basis.axes[j], basis.axes[j + 1], cos, sin)
        for pair in (offsets, slopes):
            upper, lower = pair[j], pair[j + 1]
            pair[j], pair[j + 1] = cos * upper + sin * lower, cos * lower - sin * upper
    _add_multiple(basis.nearest, -offsets[last], basis.axes[last])
    _add_multiple(basis.descent, slopes[last], basis.axes[last])
    basis.size[0] = last
    if _dot(basis.nearest, basis.nearest) < _CANCELLED * offsets[last] ** 2:
        _find_nearest(basis)


@_inlined
def _back_substitute(basis: _Basis, values: Array) -> None:
    k = basis.size[0]
    for j in range(k - 1, -1, -1):
        known = _dot(basis.triangle[j, j + 1 : k], values[j + 1 : k])
        values[j] = (values[j] - known) / basis.triangle[j, j]


@_inlined
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@_inlined
def _add_multiple(total: Array, factor: float, vector: Array) -> None:
    for i in range(len(total)):
        total[i] += factor * vector[i]


@_inlined
def _rotate(first: Array, second: Array, cos: float, sin: float) -> None:
    for i in range(len(first)):
        first[i], second[i] = cos * first[i] + sin * second[i], cos * second[i] - sin * first[i]
