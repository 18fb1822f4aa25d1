"""A signal set as a program: bounds apart from rows, and each l_1 ball by further unknowns."""

from dataclasses import replace

import numpy as np

from certest.common.checks import Array
from certest.inverse.models.sets import Constraints, NormBall, SignalSet
from certest.ranges.programs import Ball, PowerBall, Program


def region_of(signals: SignalSet) -> Program:
    """One set, whose first n unknowns are the signal."""
    stated, (lower, upper) = signals.description, signals.bounds
    for ball in [ball for ball in stated.balls if ball.p == 1]:
        stated = _lifted(stated, ball)
    extra = stated.G.shape[1] - len(lower)
    lower, upper = np.pad(lower, (0, extra)), np.pad(upper, (0, extra), constant_values=1)
    # A row with one entry is in the bounds.
    systems = (stated.G, stated.h), (stated.E, stated.e), (-stated.E, -stated.e)
    region = Program(lower[None], upper[None], np.empty((1, 0, len(lower))), np.empty((1, 0)))
    for rows, limits in systems:
        is_general = np.count_nonzero(rows, axis=1) != 1
        region = region.cut(rows[None, is_general], limits[None, is_general])
    for ball in (ball for ball in stated.balls if ball.p != 1):
        region = _with_ball(region, ball)
    return region


def widened(rows: Array, region: Program) -> Array:
    """Rows (..., n) on the signal, as rows on all the region's unknowns."""
    extra = region.lower.shape[1] - rows.shape[-1]
    return np.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, extra)]) if extra else rows


def _lifted(stated: Constraints, ball: NormBall) -> Constraints:
    """Add t with |P x - offset| <= t and sum t <= 1."""
    count, n = len(ball.P), stated.G.shape[1]
    P, unit = np.pad(ball.P, ((0, 0), (0, n - ball.P.shape[1]))), np.eye(count)
    G = np.block([[P, -unit], [-P, -unit], [np.zeros((1, n)), np.ones((1, count))]])
    h = np.concatenate([ball.offset, -ball.offset, [1]])
    return stated.embedded(0, count) & replace(Constraints.none(n + count), G=G, h=h)


def _with_ball(region: Program, ball: NormBall) -> Program:
    P, offset = ball.P[None], ball.offset[None]
    if ball.p == 2:
        return replace(region, balls=(*region.balls, Ball(P, offset, np.ones(1))))
    # A solver sees the Euclidean ball and the cube around the set.
    radius = np.array([len(ball.P) ** (0.5 - 1 / ball.p)])
    outer = PowerBall(P, offset, radius, np.array([ball.p]))
    region = region.cut(P, 1 + offset).cut(-P, 1 - offset)
    return replace(region, balls=(*region.balls, outer))
