"""Keep a model that barely fits from giving the narrowest intervals.

As data get worse, the set of unknowns that pass the tests shrinks to a point before it is empty.
So the stated limits decide only whether the model is contradicted. The ends are computed with each
limit raised, where needed, until the estimate passes it with over half the slack that typical data
leave. That only adds to the set, so the ends stay valid.
"""

import numpy as np
from scipy.special import ndtri

from certest.common.checks import Array

SLACK_SHARE = 0.6  # so that widths keep half, although no two sets have quite the same shape
# Data can seldom show that a hard limit is too low by this share, so it is always allowed for.
HARD_ALLOWANCE = 0.02


def raised_limits(
    limits: Array, values: Array, typical_slack: Array, hard_parts: Array | float = 0.0
) -> Array:
    """The limits to use for tests whose statistics have these `values` at the estimate.

    `hard_parts` are the parts of the limits that were declared never to be exceeded.
    """
    return np.maximum(limits + HARD_ALLOWANCE * hard_parts, values + SLACK_SHARE * typical_slack)


def raised_squares(limits: Array, values: Array, typical: Array, slopes: Array) -> Array:
    """`raised_limits` for sums of squares, which are `typical` where the model is right.

    A move that changes the residuals by a length t adds up to t^2 + 2 `slopes` t to the sum.
    """
    reach = SLACK_SHARE * np.sqrt(np.maximum(limits - typical, 0))
    return np.maximum(limits, values + reach**2 + 2 * slopes * reach)


def ranks(misfits: Array) -> Array:
    """The place of each of `misfits` (..., k) among them, from 1 for the largest."""
    return 1.0 + np.argsort(np.argsort(-misfits, axis=-1), axis=-1)


def typical_hard_slack(places: Array, unknowns: float, readings: float) -> Array:
    """The share of a hard limit that the residuals of these ranks leave, under uniform errors.

    Their sizes are 1 / `readings` apart, and the best fit can lower about twice as many of the
    largest as it has unknowns (Cover, 1965).
    """
    return np.minimum((2 * unknowns + places - 1) / readings, 1)


def typical_random_slack(places: Array, freedom: Array, factor: float) -> Array:
    """The same for normal residuals with so many degrees of `freedom`, within `factor` SDs."""
    sizes = -ndtri(np.minimum(places / (freedom + 1), 1) / 2)
    return np.asarray(np.maximum(1 - sizes / factor, 0.1))


def hard_factor(unknowns: int, readings: int, misfit: float = 1.0) -> float:
    """By which to raise one hard limit for all readings, of which a fit uses the share `misfit`.

    One limit has to serve the residuals that bind at the ends, whose ranks reach 2 n + 1.
    """
    one = np.ones(())
    slack = typical_hard_slack(one + 2 * unknowns, unknowns, readings)
    return float(raised_limits(one, one * misfit, slack, 1.0))
