"""Programs with thousands of unknowns, by a method that only multiplies by their sparse matrices.

It is Chambolle and Pock's primal-dual method, with Halpern's averaging, restarts, and a balance of
the two step sizes that follows the iterates (Lu and Yang, 2024). It stops at a duality gap of about
1% of an end's distance from the origin. As with any solver, `Program.least` judges its output.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack

from certest.common.checks import Array
from certest.common.threads import in_parallel
from certest.ranges.one_ball import Frame, Proposal
from certest.ranges.programs import Ball, DualVariables, Program

_GAP = 0.01
_FIT_GAP = 1e-2  # in the sum of squares
_MOST_STEPS, _ROUGH_STEPS = 10_000, 800
_SHORTEST_RUN, _RUN_SHARE = 40, 0.15  # steps between restarts: at least, and of all so far
_AT_ONCE = 10  # objectives
_PROBES = 4  # random changes of the data, whose effects estimate a fit's covariance
_DENSE = 0.1  # the share of nonzero entries above which a dense product is faster


class _Scaled:
    """One set, for u = origin + units v. Its blocks, the rows and each ball, have norm 1."""

    def __init__(self, program: Program, frame: Frame) -> None:
        self.origin, self.deadline = frame.origin[0], frame.deadline
        self.most_steps = _ROUGH_STEPS if frame.effort == "some" else _MOST_STEPS
        self.present = np.flatnonzero(np.isfinite(program.limits[0]))
        blocks = [csr_array(program.rows[0])[self.present]]
        blocks += [csr_array(ball.rows[0]) for ball in program.balls]
        lengths = np.sqrt((blocks[-1] ** 2).sum(axis=0))
        usual = np.median(lengths[lengths > 0]) if lengths.any() else 1
        self.units = 1 / np.maximum(lengths, 1e-3 * usual)
        blocks = [block @ diags_array(self.units) for block in blocks]
        factors = [1 / (np.sqrt((blocks[0] ** 2).sum(axis=1)) + 1e-300)]
        factors += [np.ones(block.shape[0]) for block in blocks[1:]]
        factors = [f / _norm(diags_array(f) @ b) for f, b in zip(factors, blocks, strict=True)]
        self.factors = np.concatenate(factors)[:, None]
        matrix = (diags_array(self.factors[:, 0]) @ vstack(blocks)).tocsr()
        self.step = 0.99 / _norm(matrix)
        is_dense = matrix.nnz > _DENSE * np.prod(matrix.shape)
        self.matrix: Any = matrix.toarray() if is_dense else matrix
        self.transpose: Any = self.matrix.T if is_dense else matrix.T.tocsr()
        slacks = (program.limits[0] - program.rows[0] @ self.origin)[self.present]
        sides = [slacks, *(-ball.residuals(frame.origin)[0] for ball in program.balls)]
        self.sides = np.concatenate(sides)[:, None] * self.factors
        stops = np.cumsum([len(side) for side in sides])
        self.rows, self.balls = slice(stops[0]), list(map(slice, stops[:-1], stops[1:]))
        self.radii = [b.radius[0] * f[0] for b, f in zip(program.balls, factors[1:], strict=True)]
        self.lower, self.upper = (
            ((end[0] - self.origin) / self.units)[:, None] for end in (program.lower, program.upper)
        )

    def project(self, y: Array, steps: Array, balls: int) -> None:
        """The dual step of the rows and of so many balls, in place."""
        np.maximum(y[self.rows], 0, out=y[self.rows])
        for part, radius in zip(self.balls[:balls], self.radii, strict=False):
            y[part] *= np.maximum(1 - steps * radius / (_lengths(y[part]) + 1e-300), 0)

    def gap(self, c: Array, v: Array, y: Array, sides: Array, balls: int) -> Array:
        """(K,): the duality gap, plus what the point gains by its violations."""
        slope, residuals = c + self.transpose @ y, self.matrix @ v - sides
        far = np.abs(v) + np.abs(v).mean(axis=0)  # in place of an open side
        down, up = (
            np.where(np.isinf(room), far, room) for room in (v - self.lower, self.upper - v)
        )
        gap = np.sum(np.abs(slope) * np.where(slope > 0, down, up), axis=0)
        gap += np.sum(np.abs(y * residuals)[self.rows], axis=0)
        for part, radius in zip(self.balls[:balls], self.radii, strict=False):
            gap += np.abs(radius * _lengths(y[part]) - np.sum((y * residuals)[part], axis=0))
        return np.asarray(gap)

    def solve(
        self,
        c: Array,
        sides: Array,
        balance: Array,
        dual_step: Callable[[Array, Array], None],
        is_done: Callable[[Array, Array], Array],
    ) -> tuple[Array, Array]:
        """Points (n, K) and multipliers (rows, K), for objectives c (n, K)."""
        v, y, done = np.zeros(c.shape), np.zeros((len(sides), c.shape[1])), 0
        while done < self.most_steps and time.monotonic() < self.deadline:
            first_v, first_y, count = v, y, max(_SHORTEST_RUN, int(_RUN_SHARE * done))
            balance = np.clip(balance, 1e-100, 1e100)  # an objective or a move may be next to 0
            primal, dual = self.step / balance, self.step * balance
            for k in range(count):
                next_v = np.clip(v - primal * (c + self.transpose @ y), self.lower, self.upper)
                reflected = 2 * next_v - v
                next_y = y + dual * (self.matrix @ reflected - sides)
                dual_step(next_y, dual)
                share = (k + 1) / (k + 2)
                v = first_v + share * (reflected - first_v)
                y = first_y + share * (2 * next_y - y - first_y)
            v, y, done = next_v, next_y, done + count
            if is_done(v, y).all():
                break
            moves = _lengths(y - first_y), _lengths(v - first_v)
            has_moved = (moves[0] > 0) & (moves[1] > 0)
            balance = np.sqrt(balance * np.divide(*moves, out=balance.copy(), where=has_moved))
        return v, y

    def proposal(self, v: Array, y: Array) -> Proposal:
        """In the user's coordinates, for one set."""
        y = (y * self.factors).T[None]
        active = np.broadcast_to(self.present, y[..., self.rows].shape)
        multipliers = DualVariables(active, y[..., self.rows], tuple(y[..., b] for b in self.balls))
        points = (self.origin + v.T * self.units)[None]
        return Proposal(points, multipliers, np.ones(points.shape[:2], bool), np.empty((1, 0, 0)))


def minima(program: Program, objectives: Array, frame: Frame) -> Proposal:
    """Minimise `objectives` (B, K, n), each on its set."""

    def of_set(at: int) -> Proposal:
        scaled = _Scaled(program[at : at + 1], frame[at : at + 1])
        balls, size = len(scaled.balls), _lengths(scaled.sides)[0] + sum(scaled.radii) + 1e-300

        def some(first: int) -> tuple[Array, Array]:
            c = np.ascontiguousarray((objectives[at, first : first + _AT_ONCE] * scaled.units).T)
            return scaled.solve(
                c,
                scaled.sides,
                _lengths(c) / size + 1e-300,
                lambda y, steps: scaled.project(y, steps, balls),
                lambda v, y: (
                    scaled.gap(c, v, y, scaled.sides, balls) <= _GAP * np.abs(np.sum(c * v, 0))
                ),
            )

        parts = in_parallel(some, range(0, objectives.shape[1], _AT_ONCE))
        return scaled.proposal(*map(np.hstack, zip(*parts, strict=True)))

    return _stacked([of_set(at) for at in range(len(objectives))])


def best_fits(program: Program, fit: Ball, frame: Frame) -> Proposal:
    """Minimise the squared residuals of `fit` on each set. The axes are random, (B, n, 4)."""

    def of_set(at: int) -> Proposal:
        own = program[at : at + 1]
        own = replace(own, balls=(*own.balls, fit[at : at + 1]))
        scaled = _Scaled(own, replace(frame[at : at + 1], deadline=np.inf))
        part, balls = scaled.balls[-1], len(program.balls)
        square, sides = scaled.factors[part.start] ** 2, np.tile(scaled.sides, 1 + _PROBES)
        noise = np.random.default_rng(0).choice([-1.0, 1.0], sides[part, 1:].shape)
        sides[part, 1:] += noise * scaled.factors[part]
        c = np.zeros((len(scaled.units), 1 + _PROBES))

        def dual_step(y: Array, steps: Array) -> None:
            scaled.project(y, steps, balls)
            y[part] /= 1 + steps * square

        def is_done(v: Array, y: Array) -> Array:
            mismatch = ((scaled.matrix @ v - sides) - y * square)[part]
            gap = scaled.gap(c, v, y, sides, balls) + _lengths(mismatch) ** 2 / square
            return np.asarray(gap <= _FIT_GAP)

        v, y = scaled.solve(c, sides, np.full(1 + _PROBES, 1 / square), dual_step, is_done)
        axes = (v[:, 1:] - v[:, :1]) * scaled.units[:, None] / np.sqrt(_PROBES)
        return replace(scaled.proposal(v[:, :1], y[:, :1]), axes=axes[None])

    return _stacked([of_set(at) for at in range(len(frame.origin))])


def _stacked(parts: list[Proposal]) -> Proposal:
    """One batch, in which the sets may have different numbers of rows."""
    width = max(part.multipliers.values.shape[2] for part in parts)

    def padded(array: np.ndarray) -> np.ndarray:
        return np.pad(array, [(0, 0), (0, 0), (0, width - array.shape[2])])

    each = [part.multipliers for part in parts]
    multipliers = DualVariables(
        np.concatenate([padded(y.active) for y in each]),
        np.concatenate([padded(y.values) for y in each]),
        tuple(map(np.concatenate, zip(*(y.balls for y in each), strict=True))),
    )
    points, is_feasible, axes = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("points", "is_feasible", "axes")
    )
    return Proposal(points, multipliers, is_feasible, axes)


def _lengths(columns: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("ik,ik->k", columns, columns)))


def _norm(matrix: Any) -> float:
    """A little more than the largest singular value, by the power method."""
    vector, length = np.random.default_rng(0).random(matrix.shape[1]) - 0.25, 0.0
    for _ in range(50):
        vector = matrix.T @ (matrix @ vector)
        length = float(np.linalg.norm(vector))
        vector /= length or 1
    return 1.02 * length**0.5 or 1.0
