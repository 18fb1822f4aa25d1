"""Exact binomial tails behind the median estimates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaincinv

from certest.common.archive import storable
from certest.common.checks import Array

MEDIAN_INEXACTNESS = 1e-4  # g: a computed median's least subgradient has norm at most g blocks
PAPER_BAD_FRACTION = 2 * np.sqrt(3) - 3  # a = 0.4641, at which the median's constant is 2
PAPER_EXPONENT = float(  # 0.106982, the divergence of a from 1/4
    PAPER_BAD_FRACTION * np.log(4 * PAPER_BAD_FRACTION)
    + (1 - PAPER_BAD_FRACTION) * np.log(4 * (1 - PAPER_BAD_FRACTION) / 3)
)
_SAFE_SIDE = 1 - 1e-9


def tolerable_rate(blocks: Array | int, failures: Array | int, level: Array | float) -> Array:
    """The largest p with P(Binomial(blocks, p) >= failures) <= level."""
    return np.asarray(betaincinv(failures, np.subtract(blocks, failures) + 1, level) * _SAFE_SIDE)


@storable
@dataclass(frozen=True)
class MedianPlan:
    """A geometric median of `blocks` independent estimates, of which `bad` may be far off."""

    blocks: int
    bad: int

    def factor(self, level: float) -> float:
        """The median's distance from the mean, in units of one block's deviation.

        It is exceeded with probability at most `level`.
        """
        return float(_median_factors(self.blocks, np.array(self.bad), level))

    @staticmethod
    def of(blocks: int, level: float) -> "MedianPlan":
        """The plan of least factor for this many blocks."""
        factors = _median_factors(blocks, np.arange((blocks + 1) // 2), level)
        return MedianPlan(blocks, int(factors.argmin()))


def best_blocks(samples: int, level: float, factor: Callable[[int], float]) -> int:
    """The number of blocks that minimises factor(blocks) / sqrt(block size).

    That least value only falls as samples are added.
    """
    # More blocks than a small multiple of ln(1/level) only make each block noisier.
    most = min(samples, int(10 + 5 * np.log(1 / level)))
    return min(range(1, most + 1), key=lambda blocks: factor(blocks) / np.sqrt(samples // blocks))


def _median_factors(blocks: int, bad: Any, level: float) -> Array:
    """Chebyshev's radius for one block, times Minsker's constant for an inexact median."""
    bad_share = bad / blocks
    cosine = (bad_share + MEDIAN_INEXACTNESS) / (1 - bad_share)
    squared = (1 - cosine**2) * tolerable_rate(blocks, bad + 1, level)
    return np.asarray(np.where(squared > 0, np.maximum(squared, 1e-300) ** -0.5, np.inf))
