"""A first proved box for the signals that pass the tests of single readings."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.inverse.intervals.certificates.acceptance import Bands
from certest.inverse.intervals.certificates.boxes import closed_box, propagated_box
from certest.inverse.intervals.certificates.programs import Program
from certest.inverse.intervals.certificates.region import widened
from certest.inverse.intervals.extremes import deepest, proposed_ends, visible
from certest.inverse.intervals.space import Space, without_idle
from certest.ranges.propagation import propagated

_LOOSENING = 10  # margins: past the residuals, so that the multipliers are the least that serve


@dataclass(frozen=True, eq=False)
class Accepted:
    """What is known of the accepted signals of B observations. Its arrays change in place."""

    lower: Array  # (B, N): a proved box
    upper: Array
    scales: Array  # (B, N): the sizes of unknowns that the box leaves open
    point: Array  # (B, N): the one that passes the tests most easily, or a guess
    misfit: Array  # (B,): the factor on all margins that this point needs
    is_empty: NDArray[np.bool_]

    def __getitem__(self, which: NDArray[np.intp]) -> "Accepted":
        return Accepted(*(array[which] for array in vars(self).values()))


def first_box(space: Space, readings: Bands, spared: int = 0) -> Accepted:
    """From the tests of single readings, of which `spared` may be wrong."""
    rows, limits, rates = readings.unbounded_form()
    rows, rates, batch = widened(rows, space.region), widened(rates, space.region), len(limits)
    scales = space.scales(np.sort(np.abs(limits) * readings.used, axis=1)[:, -1 - 2 * spared])
    lower, upper = (np.tile(end, (batch, 1)) for end in (space.lower, space.upper))
    lower, upper = propagated_box(rows, limits, rates, lower, upper, spared)
    if np.isinf([lower, upper]).any():
        lower, upper = propagated(space.region.rows, space.region.limits, lower, upper)
    is_empty = np.asarray((lower > upper).any(axis=1))
    lower, upper = np.minimum(lower, upper), np.maximum(lower, upper)
    if np.isinf([lower, upper]).any() and not spared:
        program = space.regions(lower, upper).cut(rows, limits)
        lower, upper = _closed(space, program, readings, scales)
    point = np.clip(space.anchor, lower, upper)
    return Accepted(lower, upper, scales, point, np.where(is_empty, np.inf, 0), is_empty)


def _closed(space: Space, program: Program, readings: Bands, scales: Array) -> tuple[Array, Array]:
    """Close open sides by multipliers of `program`, whose last rows are those of `readings`."""
    lower, upper, stated, n = program.lower, program.upper, readings.disturbance, space.n
    is_open, unit = np.isinf(upper - lower), np.eye(lower.shape[1])
    sides = np.flatnonzero(np.isinf(np.hstack([lower, upper])).any(axis=0))
    objectives, count = np.vstack([unit, -unit])[None, sides], readings.seen.shape[1]
    margins = np.where(readings.used, readings.allowance + stated.margin(scales[:, :n]), 1)
    shown, margins = visible(space, program, scales, margins)
    point, misfit, _ = deepest(shown, margins, False)
    # Only the multipliers matter, so the rows may be loosened, even if no signal meets them.
    loose = (2 * misfit + _LOOSENING * (not stated.is_constant))[:, None] * margins
    limits = shown.limits + np.pad(loose, ((0, 0), (shown.limits.shape[1] - count, 0)))
    found = proposed_ends(replace(shown, limits=limits), objectives, point)
    multipliers = without_idle(program, objectives, found.multipliers)
    y = np.maximum(np.nan_to_num(multipliers.rows[..., -count:]), 0) * (1 + 1e-12)
    rates = y @ stated.growth[1], y @ stated.joint_growth((scales * is_open)[:, :n])
    minorant = program.minorant(objectives, multipliers)
    inner, outer = (widened(each, program) for each in rates)
    return closed_box(minorant, (inner, outer), sides, lower, upper, scales)
