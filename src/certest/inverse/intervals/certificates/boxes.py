"""Prove a first box for the signals that pass each reading's test, where the set is unbounded."""

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.ranges.duality import Minorant, product
from certest.ranges.propagation import implied_ends

_LARGEST_FEEDBACK = 0.99


def propagated_box(
    rows: Array, limits: Array, rates: Array, lower: Array, upper: Array, spared: int = 0
) -> tuple[Array, Array]:
    """The boxes (B, n), narrowed by each of rows u <= limits + rates |u| on its own.

    The rows come in two halves, one for each side of a reading; `spared` readings may be wrong.
    """
    if rates.any():
        signs = (lower >= 0) * 1.0 - (upper <= 0)
        spent = product(rates, np.where(signs == 0, np.maximum(-lower, upper), 0)[:, None])
        rows, limits = rows - rates * signs[:, None], limits + spent.sum(axis=-1) * (1 + 1e-12)
        rows, limits = rows * np.isfinite(limits)[..., None], np.where(np.isinf(limits), 1, limits)
    low, high = implied_ends(rows, limits, lower, upper)
    low = -np.partition(-np.maximum(*np.split(low, 2, axis=1)), spared, axis=1)[:, spared]
    high = np.partition(np.minimum(*np.split(high, 2, axis=1)), spared, axis=1)[:, spared]
    return np.maximum(lower, low), np.minimum(upper, high)


def closed_box(
    minorant: Minorant,
    rates: tuple[Array, Array],
    sides: NDArray[np.intp],
    lower: Array,
    upper: Array,
    scales: Array,
) -> tuple[Array, Array]:
    """The boxes (B, n), with those open sides closed that can be.

    Side j < n is the lower end of unknown j, and side n + j its upper end. For each of the K
    `sides`, `minorant` less some margins lies below u_j, or -u_j. Of the two `rates` (B, K, n), the
    first bounds those margins' growth with |u|, and the second their growth past the open sides.
    So the largest excess R past an open side, in `scales`, obeys R <= alpha + feedback R.
    """
    least, greatest = minorant.slopes()
    is_open = np.hstack([np.isinf(lower), np.isinf(upper)])[:, sides]
    origin = np.clip(0, lower, upper)
    inner = np.where(np.isinf(lower), origin, lower), np.where(np.isinf(upper), origin, upper)
    spent = np.sum(rates[0] * np.maximum(-inner[0], inner[1])[:, None], axis=-1)
    ends, units = np.hstack([origin, -origin])[:, sides], np.tile(scales, 2)[:, sides]
    alpha = np.maximum(ends - minorant.least(*inner) + spent, 0) * (1 + 1e-9) / units
    beta = np.zeros((*least.shape[:2], 2 * least.shape[2]))
    pulls = np.concatenate([greatest + rates[1], rates[1] - least], axis=-1)[..., sides]
    beta[..., sides] = np.maximum(pulls, 0) * (units * is_open)[:, None] / units[..., None]
    # An unknown is past one of its sides at most.
    feedback, beta = np.maximum(*np.split(beta, 2, -1)).sum(axis=-1) * (1 + 1e-9), beta[..., sides]
    closes = is_open & (feedback < _LARGEST_FEEDBACK) & np.isfinite(alpha)
    while (leaning := closes & ((beta > 0) & ~closes[:, None]).any(axis=-1)).any():
        closes &= ~leaning
    alpha, feedback = np.where(closes, alpha, 0), np.where(closes, feedback, 0)
    largest = (alpha / (1 - feedback)).max(axis=1, keepdims=True)
    box = np.hstack([lower, -upper])
    box[:, sides] = np.where(closes, ends - (alpha + feedback * largest) * units, box[:, sides])
    low, high = np.split(box, 2, axis=1)
    return low, -high
