"""A first proved box for the signals that pass the tests."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.inverse.intervals.certificates.boxes import Excess, closed_box, propagated_box
from certest.inverse.intervals.certificates.confidence_set import Tests
from certest.inverse.intervals.certificates.region import widened
from certest.inverse.intervals.space import HORIZON, Space
from certest.ranges.branching import Branches, branched
from certest.ranges.duality import images
from certest.ranges.one_ball import Frame
from certest.ranges.programs import Program, joined

_POWER_STEPS = 5
_LEAST_FEEDBACK = 0.01  # keeps every scale positive
_OUTWARD = 10  # the scales also grow, so that the set's own limits count for more than the readings


@dataclass(frozen=True, eq=False)
class Enclosure:
    """What is known of the accepted signals of B observations. Its arrays change in place."""

    lower: Array  # (B, N): a proved box
    upper: Array
    scales: Array  # (B, N): the sizes of unknowns that the box leaves open
    point: Array  # (B, N): an accepted signal, or a guess at one
    is_empty: NDArray[np.bool_]
    deadline: float  # of `time.monotonic`, past which nothing more is solved

    def __getitem__(self, which: NDArray[np.intp]) -> "Enclosure":
        names = "lower", "upper", "scales", "point", "is_empty"
        return replace(self, **{name: getattr(self, name)[which] for name in names})

    def region(self, space: Space) -> Program:
        """The signal set within each box."""
        return space.region.within(self.lower, self.upper)

    def frame(self, space: Space) -> Frame:
        """Where a solver starts."""
        origin = np.clip(self.point, self.lower, self.upper)
        return space.frame(origin, (self.lower, self.upper), self.scales, self.deadline)


def box_from_readings(
    space: Space, tests: Tests, point: Array, excepted: int, deadline: float
) -> Enclosure:
    """From each reading alone, of which `excepted` may be wrong."""
    readings = tests.readings
    rows, limits, rates = (
        readings.disturbance.matrix,
        readings.limits,
        readings.disturbance.growth[1],
    )
    rows, rates = widened(rows, space.region), widened(rates, space.region)
    scales = space.scales(np.where(np.isinf(limits), 0, limits), readings.tested, 2 * excepted)
    lower, upper = propagated_box(rows, limits, rates, space.lower, space.upper, excepted)
    is_empty = np.asarray((lower > upper).any(axis=1))
    box = np.minimum(lower, upper), np.maximum(lower, upper)
    return Enclosure(*box, scales, point.copy(), is_empty, deadline)


def first_box(
    space: Space, tests: Tests, point: Array, excepted: int = 0, deadline: float = np.inf
) -> Enclosure:
    """`box_from_readings`, with the sides closed that it leaves open or far beyond the data."""
    known = box_from_readings(space, tests, point, excepted, deadline)
    reach = HORIZON * known.scales
    lower = np.where(known.lower < -reach, -np.inf, known.lower)
    upper = np.where(known.upper > reach, np.inf, known.upper)
    if len(pending := np.flatnonzero(np.isinf(upper - lower).any(axis=1) & ~known.is_empty)):
        opened = replace(known, lower=lower, upper=upper)[pending]
        lower, upper = _closed(space, tests[pending], opened, excepted)
        lower, upper = (
            np.maximum(lower, known.lower[pending]),
            np.minimum(upper, known.upper[pending]),
        )
        known.is_empty[pending] = (lower > upper).any(axis=1)
        known.lower[pending], known.upper[pending] = (
            np.minimum(lower, upper),
            np.maximum(lower, upper),
        )
    return known


def reading_groups(space: Space, tests: Tests) -> NDArray[np.intp]:
    """The reading that each row tests, in a program of the set and the readings; else -1."""
    count = tests.readings.observed.shape[1] // 2
    return np.concatenate([np.full(space.region.rows.shape[1], -1), np.tile(np.arange(count), 2)])


def _closed(space: Space, tests: Tests, known: Enclosure, excepted: int) -> tuple[Array, Array]:
    """Close the open sides of `known`, in place.

    Whether the margins' growth lets a side close depends on the unknowns' relative scales. The best
    are an eigenvector of the feedback, so steps of the power method follow while sides stay open.
    """
    pending, worst = np.arange(len(known.point)), np.inf
    for _ in range(1 if tests.readings.disturbance.is_constant else _POWER_STEPS):
        now = known[pending]
        sides = np.flatnonzero(np.isinf(np.hstack([now.lower, now.upper])).any(axis=0))
        excess = _excess(space, tests[pending], now, sides, excepted)
        lower, upper = closed_box(excess, sides, now.lower, now.upper, now.scales)
        known.lower[pending], known.upper[pending] = lower, upper
        feedback = np.zeros((len(pending), 2 * lower.shape[1]))
        feedback[:, sides] = np.nan_to_num(excess.feedback, nan=1, posinf=1)
        feedback = np.maximum(*np.split(feedback * np.isinf(np.hstack([lower, upper])), 2, axis=1))
        is_open, largest = np.isinf(upper - lower), feedback.max(axis=1)
        factors = (feedback + _LEAST_FEEDBACK) / (largest[:, None] + _LEAST_FEEDBACK)
        known.scales[pending] *= np.where(is_open, _OUTWARD * factors, 1)
        is_improving = is_open.any(axis=1) & (largest < worst)
        if not len(pending := pending[is_improving]):
            break
        worst = 0.99 * largest[is_improving]
    return known.lower, known.upper


def _excess(
    space: Space, tests: Tests, known: Enclosure, sides: NDArray[np.intp], excepted: int
) -> Excess:
    """From the multipliers of a program that is loosened until it has a point."""
    (batch, size), n, readings = known.lower.shape, space.n, tests.readings
    box, stated, unit = (known.lower, known.upper), readings.disturbance, np.eye(size)
    origin = np.clip(space.smallest, *box)
    program, first = known.region(space), space.region.rows.shape[1]
    rates: Array = np.zeros((1, 0, size))
    joint: Array = np.zeros((batch, 0))
    if tests.ball and not tests.matrix_errors:
        program, origin = tests.with_ball(program), np.clip(known.point, *box)
        relaxed = _around(program, origin)
    else:
        rows, scales = widened(readings.rows, program), known.scales[:, :n]
        margins = stated.margin(scales) + readings.allowance + 1e-6 * images(readings.sizes, scales)
        limits = np.where(np.isinf(readings.observed), np.inf, images(rows, origin) + margins)
        relaxed = _around(program, origin).cut(rows, limits)
        program = program.cut(rows, readings.limits)
        rates = widened(np.broadcast_to(stated.growth[1], readings.rows.shape), program)
        joint = stated.joint_growth(scales * np.isinf(known.upper - known.lower)[:, :n])
        joint = np.broadcast_to(joint, readings.observed.shape)
    rates = joined(np.zeros((1, first, size)), rates) * (1 + 1e-12)
    joint = joined(np.zeros((batch, first)), joint)[..., None]

    shape, groups = (batch, len(sides)), reading_groups(space, tests)[: program.rows.shape[1]]
    excess = Excess(np.zeros(shape), np.zeros(shape), np.zeros((*shape, 2 * size), dtype=bool))
    frame = replace(space.frame(origin, box, known.scales, known.deadline), effort="least")
    objectives, roots = np.vstack([unit, -unit])[None, sides], Branches.whole(batch, excepted)
    for solved in branched(relaxed, objectives, frame, groups, roots, np.full(shape, np.inf)):
        y, sets, present = solved.proposal.multipliers, solved.sets, solved.present
        own_sides = np.zeros(present.shape, dtype=np.intp)
        own_sides[present] = sides[solved.branches.objectives]
        growth = y.weighted_sum(rates), y.weighted_sum(joint[sets])[..., 0]
        is_absent = np.isinf(solved.program.limits)
        own = replace(program[sets], limits=np.where(is_absent, np.inf, program[sets].limits))
        minorant, own_box = own.minorant(solved.objectives, y), (own.lower, own.upper)
        found = Excess.proved(minorant, growth, own_sides, own_box, known.scales[sets])
        for worst, part in zip(vars(excess).values(), vars(found).values(), strict=True):
            np.maximum.at(worst, (solved.branches.sets, solved.branches.objectives), part[present])
    return excess


def _around(program: Program, points: Array) -> Program:
    """With its rows and balls moved so that they hold the `points` (B, N)."""
    balls = tuple(
        replace(
            ball, radius=np.hypot(np.linalg.norm(ball.residuals(points), axis=1), ball.radius / 2)
        )
        for ball in program.balls
    )
    limits = np.maximum(program.limits, images(program.rows, points))
    return replace(program, limits=limits, balls=balls)
