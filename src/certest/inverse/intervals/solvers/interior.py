"""Mehrotra's primal-dual method for many small cone programs at once.

It minimises K objectives on each of B sets: c'x, or that and a `Curvature`, with x measured from
an origin. It promises nothing: whatever it returns is judged by `Program.least`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from certest.common.checks import Array
from certest.common.interior import centring, step_to_boundary
from certest.inverse.intervals.certificates.programs import Multipliers, Program, taken
from certest.inverse.intervals.solvers.cones import Block, Orthant, SecondOrder, dot

CHUNK_NUMBERS = 2**20
_MOST_STEPS = 60
_LARGEST_BATCHED = 12  # unknowns, up to which one call solves all the Newton systems
_STIFFNESS = 1e6  # of the equalities, beside the barrier's own curvature
_RIDGES = (1e-14, 1e-11, 1e-8, 1e-4)

Tolerance = Callable[[Array], Array | float]  # from the objectives' values to the gaps wanted


@dataclass(frozen=True, eq=False)
class Curvature:
    """x'Px/2 + sum_j weights_j (s_j ln(s_j / prior_j) - s_j), s being the height above `lower`."""

    P: Array  # (B, 1, n, n)
    weights: Array  # (B, K, n)
    prior: Array  # (B, 1, n)

    def part(self, sets: Any, some: slice = slice(None)) -> "Curvature":
        """That of some sets and objectives."""
        weights = taken(self.weights, sets)[:, some]
        return Curvature(taken(self.P, sets), weights, taken(self.prior, sets))

    def gradient(self, x: Array, heights: Array) -> Array:
        """(B, K, n)."""
        return np.asarray(x @ self.P[:, 0] + self.weights * np.log(heights / self.prior))

    def add_hessian(self, hessians: Array, heights: Array) -> None:
        """Add its own to `hessians` (B, K, n, n)."""
        hessians += self.P
        np.einsum("...ii->...i", hessians)[...] += self.weights / heights


@dataclass(frozen=True, eq=False)
class Proposal:
    """Points (B, K, n) and their multipliers. `hessians` are the last Newton matrices."""

    points: Array
    multipliers: Multipliers
    hessians: Array | None


def minimise(
    program: Program,
    objectives: Array,
    origin: Array,
    tolerance: Tolerance,
    curvature: Curvature | None = None,
    offset: Array | None = None,
) -> Proposal:
    """For finite boxes and objectives (B, K, n). A central origin is quickest.

    `tolerance` sees the linear parts' values plus `offset` (B,).
    """
    offset = np.zeros(len(origin)) if offset is None else offset
    (batch, n), count = origin.shape, objectives.shape[1]
    sizes = [n, program.rows.shape[1], len(program.E), *(b.rows.shape[1] for b in program.balls)]
    found = [np.zeros((batch, count, size)) for size in sizes]
    found += [] if curvature is None else [np.zeros((batch, count, n, n))]
    each = n * (n + program.rows.shape[1] * (n > 48)) + 4 * sum(sizes)
    across = int(np.clip(CHUNK_NUMBERS // each, 1, count))
    down = max(1, CHUNK_NUMBERS // (each * across + program.rows[0].size * n * (n <= 48)))
    with np.errstate(all="ignore"):
        for first in range(0, batch, down):
            for column in range(0, count, across):
                sets, some = slice(first, first + down), slice(column, column + across)
                curved = curvature and curvature.part(sets, some)
                search = _Search(
                    program[sets], taken(objectives, sets)[:, some], origin[sets], curved
                )
                search.run(tolerance, offset[sets], [array[sets, some] for array in found])
    hessians = None if curvature is None else found.pop()
    multipliers = Multipliers(found[1], found[2], tuple(found[3:]))
    return Proposal(origin[:, None] + found[0], multipliers, hessians)


class _Search:
    """The iterates of one chunk. A problem that is no longer `going` is left as it is."""

    x: Array
    y: Array
    infeasibility: Array  # the share of the first residuals that is left

    def __init__(
        self, program: Program, c: Array, origin: Array, curvature: Curvature | None
    ) -> None:
        def moved(rows: Array) -> Array:
            return (rows @ origin[..., None])[..., 0]

        below, above = origin - program.lower, program.upper - origin
        self.orthant = Orthant(below, above, program.rows, program.limits - moved(program.rows))
        self.cones: list[SecondOrder] = []
        for ball in program.balls:
            radius = ball.radius + np.sum(ball.widening * origin, axis=-1)
            centre = ball.centre - moved(ball.rows)
            self.cones.append(SecondOrder(ball.rows, centre, radius, ball.widening))
        self.blocks: list[Block] = [self.orthant, *self.cones]
        self.E, self.e = program.E, (program.e - moved(program.E))[:, None]
        self.curvature = curvature
        self.c, self.widths = c, (below + above)[:, None]
        shape = len(origin), c.shape[1]
        self.x, self.y = np.zeros((*shape, origin.shape[1])), np.zeros((*shape, len(self.E)))
        self.degree = sum(block.degree for block in self.blocks)
        self.going = np.ones((*shape, 1), dtype=bool)
        self.infeasibility = np.ones((*shape, 1))

    def _start(self, least: Array | float) -> None:
        """Begin at the mu that is each objective's range over Dikin's ellipsoid."""
        for block in self.blocks:
            block.start(np.ones((len(self.x), 1, 1)))
        hessian = self._with_equalities(self._barrier())[:, 0]
        _add_ridge(hessian, 1e-12)
        c = np.broadcast_to(self.c, self.x.shape)
        steps = solved(hessian, c.mT).mT
        mu = np.sqrt(np.abs(dot(c, steps))) + least + 1e-200
        for block in self.blocks:
            block.start(np.where(np.isfinite(mu), mu, 1))

    def _barrier(self) -> Array:
        hessian = self.orthant.hessian()
        for cone in self.cones:
            cone.add_hessian(hessian)
        return hessian

    @property
    def _heights(self) -> Array:
        return self.orthant.s[..., : self.x.shape[-1]]

    def _hessian(self) -> Array:
        hessian = self._barrier()
        if self.curvature:
            self.curvature.add_hessian(hessian, self._heights)
        return self._with_equalities(hessian)

    def _with_equalities(self, hessian: Array) -> Array:
        softness = 1 / np.diagonal(hessian, axis1=-2, axis2=-1) @ self.E.T**2
        self.stiffness = _STIFFNESS / np.where(softness > 0, softness, np.inf)
        if len(self.E):
            hessian += (self.E.T * self.stiffness[..., None, :]) @ self.E
        return hessian

    def run(self, tolerance: Tolerance, offset: Array, found: list[Array]) -> None:
        """Step until each gap is within `tolerance`, and write the results into `found`."""
        places = np.arange(len(self.x))
        feasible = 1e-12 if self.curvature else 1e-6  # a fit's point is used, and no other
        self._start(tolerance(np.zeros(1)))
        for steps in range(_MOST_STEPS + 1):
            curved = self.curvature.gradient(self.x, self._heights) if self.curvature else 0
            dual = self.c + curved + self.y @ self.E + sum(b.pull(b.z) for b in self.blocks)
            gap = np.sum([dot(block.s, block.z) for block in self.blocks], axis=0)
            wanted = tolerance(offset[places, None, None] + dot(self.c, self.x)) + 0 * gap
            # The dual residual is charged to the box, unless rounding is all that is left of it.
            charge = dot(np.abs(dual), self.widths) * (self.infeasibility > 1e-13)
            self.going &= ~((gap + charge <= wanted) & (self.infeasibility < feasible))
            self.going &= steps < _MOST_STEPS
            left = np.asarray(self.going.any(axis=(1, 2)))
            if left.sum() <= 0.75 * len(left):
                self._write(found, places)
                if not left.any():
                    return
                self._keep(left)
                places, dual, gap, wanted = places[left], dual[left], gap[left], wanted[left]
            self._step(dual, gap, wanted)

    def _write(self, found: list[Array], places: NDArray[np.intp]) -> None:
        parts = [self.x, self.orthant.z[..., 2 * self.x.shape[-1] :], self.y]
        parts += [-cone.z[..., 1:] for cone in self.cones]
        if self.curvature:
            parts.append(self._hessian())
        for array, part in zip(found, parts, strict=True):
            array[places] = part

    def _keep(self, which: NDArray[np.bool_]) -> None:
        for name in ("x", "y", "c", "e", "widths", "going", "infeasibility"):
            setattr(self, name, taken(getattr(self, name), which))
        self.curvature = self.curvature and self.curvature.part(which)
        for block in self.blocks:
            block.keep(which)

    def _step(self, dual: Array, gap: Array, wanted: Array) -> None:
        blocks, solve = self.blocks, _factorised(self._hessian(), self.going[..., 0])
        primal: list[Array] = [block.image(self.x) + block.s - block.h for block in blocks]
        unequal = self.x @ self.E.T - self.e
        base = -dual - (self.stiffness * unequal) @ self.E
        offsets: list[Array] = [
            b.weighted(residual) - b.z for b, residual in zip(blocks, primal, strict=True)
        ]

        def direction(offsets: list[Array]) -> tuple[Array, list[Array], list[Array], Array]:
            dx = solve(base - sum(b.pull(v) for b, v in zip(blocks, offsets, strict=True)))
            images = [block.image(dx) for block in blocks]
            ds: list[Array] = [
                -residual - image for residual, image in zip(primal, images, strict=True)
            ]
            dz: list[Array] = [
                v + b.weighted(g) for b, v, g in zip(blocks, offsets, images, strict=True)
            ]
            steepest = np.max([b.steepness(*d) for b, *d in zip(blocks, ds, dz, strict=True)], 0)
            return dx, ds, dz, steepest

        _, ds, dz, steepest = direction(offsets)
        mu = centring(gap * (1 - step_to_boundary(steepest, 1)), gap, 0) * gap
        # A needlessly small gap would only spoil the Newton matrix while the residuals shrink.
        mu = np.maximum(mu, np.minimum(0.1 * wanted, gap)) / self.degree
        changes = zip(blocks, offsets, ds, dz, strict=True)
        dx, ds, dz, steepest = direction([v + b.correction(mu, *d) for b, v, *d in changes])
        length = step_to_boundary(steepest, 0.99)
        self.going &= (length > 1e-8) & np.isfinite(dx).all(axis=-1, keepdims=True)
        self.going &= (gap > 1e-250) & (gap < 1e250)

        def advanced(value: Array, change: Array) -> Array:
            return np.where(self.going, value + length * change, value)

        self.y = advanced(self.y, self.stiffness * (dx @ self.E.T + unequal))
        self.x = advanced(self.x, dx)
        self.infeasibility = advanced(self.infeasibility, -self.infeasibility)
        for block, s, z in zip(blocks, ds, dz, strict=True):
            block.s, block.z = advanced(block.s, s), advanced(block.z, z)


def _add_ridge(matrices: Array, share: float) -> None:
    np.einsum("...ii->...i", matrices)[...] *= 1 + share


def solved(matrices: Array, sides: Array) -> Array:
    """`numpy.linalg.solve`, in which a singular matrix spoils only its own result."""
    try:
        return np.linalg.solve(matrices, sides)
    except np.linalg.LinAlgError:
        diagonal = np.diagonal(matrices, axis1=-2, axis2=-1)[..., None]
        broken = ~(np.abs(np.linalg.slogdet(matrices)[0]) == 1)[..., None, None]
        unit = np.eye(matrices.shape[-1])
        return np.linalg.solve(np.where(broken, unit * (np.abs(diagonal) + 1), matrices), sides)


def _factorised(hessians: Array, going: NDArray[np.bool_]) -> Callable[[Array], Array]:
    """What solves the Newton systems (B, K, n, n) that are still `going`."""
    n = hessians.shape[-1]
    _add_ridge(hessians, _RIDGES[0])
    if n <= _LARGEST_BATCHED:
        return lambda sides: solved(hessians, sides[..., None])[..., 0]
    matrices, factors = hessians.reshape(-1, n, n), {}
    for at in np.flatnonzero(going).tolist():
        for ridge in _RIDGES[1:]:
            factors[at], failed = lapack.dpotrf(matrices[at].T, 1, 0)
            if not failed:
                break
            _add_ridge(matrices[at], ridge)

    def solve(sides: Array) -> Array:
        flat, result = sides.reshape(-1, n), np.zeros((len(matrices), n))
        for at, factor in factors.items():
            result[at] = lapack.dpotrs(factor, flat[at], 1)[0]
        return result.reshape(sides.shape)

    return solve
