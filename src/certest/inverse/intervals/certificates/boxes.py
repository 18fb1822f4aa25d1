"""Prove a first box for the signals that pass the tests, where the set is unbounded."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.ranges.duality import EPS, Minorant, product
from certest.ranges.propagation import implied_ends, row_blocks

_LARGEST_FEEDBACK = 0.99


def propagated_box(
    matrix: Array, limits: Array, rates: Array, lower: Array, upper: Array, excepted: int = 0
) -> tuple[Array, Array]:
    """The box (n,), narrowed for B observations by each row of -matrix u <= limits + rates |u|.

    The rows (k, n) come in two halves, one for each side of a reading; `excepted` may be wrong.
    """
    if rates.any():
        signs = (lower >= 0) * 1.0 - (upper <= 0)
        spent = product(rates, np.where(signs == 0, np.maximum(-lower, upper), 0)).sum(axis=-1)
        # The factor outweighs the rounding of the sum.
        moved = (rates + 4 * EPS * (rates + np.abs(matrix))) * signs
        matrix, limits = matrix + moved, limits + spent * (1 + 1e-12)
    (batch, count), n = limits.shape, len(lower)
    highest = [np.full((batch, n, excepted + 1), -np.inf)] * 2
    for block in row_blocks(count // 2, 2 * batch * n):
        both = np.arange(count).reshape(2, -1)[:, block].ravel()
        low, high = implied_ends(-matrix[both], limits[:, both], lower, upper)
        highest = [_highest(kept, ends) for kept, ends in zip(highest, (low, -high), strict=True)]
    return np.maximum(lower, highest[0].min(axis=2)), np.minimum(upper, -highest[1].min(axis=2))


def _highest(kept: Array, ends: Array) -> Array:
    """As many of the highest ends as are `kept`, counting the two sides of a reading as one."""
    if kept.shape[2] == 1:
        return np.asarray(np.maximum(kept, ends.max(axis=2, keepdims=True)))
    every = np.concatenate([kept, np.maximum(*np.split(ends, 2, axis=2))], axis=2)
    return np.partition(every, -kept.shape[2], axis=2)[..., -kept.shape[2] :]


@dataclass(frozen=True, eq=False)
class Excess:
    """Bounds of how far a signal can lie past K open sides, in units of the unknowns' scales.

    Side j < n is the lower end of unknown j, and side n + j its upper end. The excess past a side
    is at most offset + feedback R, where R is the largest excess past those that it `depends` on.
    """

    offset: Array  # (..., K)
    feedback: Array  # (..., K)
    depends: NDArray[np.bool_]  # (..., K, 2 n)

    @staticmethod
    def proved(
        minorant: Minorant,
        growth: tuple[Array, Array],
        sides: NDArray[np.intp],
        box: tuple[Array, Array],
        scales: Array,
    ) -> "Excess":
        """For `sides` (P, K), from a `minorant` that, less some margins, is below u_j or -u_j.

        Those margins grow by at most growth[0] (P, K, n) for each unit of each |u_j|. They also
        grow by at most growth[1] (P, K) in all, if each open unknown moves by up to its scale.
        Only the first can be set against the minorant's slopes.
        """
        (lower, upper), (rates, joint) = box, growth
        origin = np.clip(0, lower, upper)
        inner = np.where(np.isinf(lower), origin, lower), np.where(np.isinf(upper), origin, upper)
        spent = np.matvec(rates, np.maximum(-inner[0], inner[1]))
        ends = np.take_along_axis(np.hstack([origin, -origin]), sides, axis=1)
        units = np.take_along_axis(np.tile(scales, 2), sides, axis=1) / (1 + 1e-9)
        offset = np.maximum(ends - minorant.least(*inner) + spent, 0) / units

        least, greatest = minorant.slopes()
        reach = (np.isinf(np.hstack([lower, upper])) * np.tile(scales, 2))[:, None]
        outward, rates = np.concatenate([greatest, -least], axis=-1), np.tile(rates, 2)

        def total(outward: Array) -> Array:  # an unknown is past one of its sides at most
            return np.asarray(np.maximum(*np.split(np.maximum(outward, 0) * reach, 2, -1)).sum(-1))

        apart, together = total(outward + rates), total(outward) + joint
        depends = np.where(
            (apart <= together)[..., None], outward + rates, np.maximum(outward, rates)
        )
        return Excess(offset, np.minimum(apart, together) / units, ~(depends * reach <= 0))


def closed_box(
    excess: Excess, sides: NDArray[np.intp], lower: Array, upper: Array, scales: Array
) -> tuple[Array, Array]:
    """The boxes (B, n), with those of the K `sides` closed that can be.

    They are the sides with a feedback below 1 that depend only on each other. The largest excess R
    past any of them obeys R <= offset + feedback R.
    """
    box, origin = np.hstack([lower, -upper]), np.clip(0, lower, upper)
    closes = np.zeros(box.shape, dtype=bool)
    closes[:, sides] = (excess.feedback < _LARGEST_FEEDBACK) & np.isfinite(excess.offset)
    closes &= np.isinf(box)
    while (dependent := closes[:, sides] & (excess.depends & ~closes[:, None]).any(axis=-1)).any():
        closes[:, sides] &= ~dependent
    closes = closes[:, sides]
    offset, feedback = np.where(closes, excess.offset, 0), np.where(closes, excess.feedback, 0)
    largest = (offset / (1 - feedback)).max(axis=1, keepdims=True)
    ends, units = np.hstack([origin, -origin])[:, sides], np.tile(scales, 2)[:, sides]
    moved = np.nextafter(ends - (offset + feedback * largest) * units, -np.inf)
    box[:, sides] = np.where(closes, moved, box[:, sides])
    low, high = np.split(box, 2, axis=1)
    return low, -high
