"""Tests for Poisson counts of any size, with no normal approximation."""

from dataclasses import dataclass

import numpy as np
from scipy.special import erfcx, xlogy

from certest.common.checks import Array
from certest.inverse.intervals.certificates.programs import Ball

BERRY_ESSEEN = 0.3041  # Korolev and Shevtsova's constant for compound Poisson sums
_SEARCH_STEPS = 10
_SPREAD_OF_FEW = 3.0  # counts: the deviance of a nearly empty bin grows linearly, not as a square


def deviance(counts: Array, means: Array) -> Array:
    """The least Poisson deviance of each mean from a number within 1 of its count."""
    nearest = np.clip(means, np.maximum(counts - 1, 0), counts + 1)
    return np.asarray(2 * (xlogy(nearest, nearest / np.maximum(means, 1e-300)) - nearest + means))


@dataclass(frozen=True, eq=False)
class DevianceBall(Ball):
    """The u whose means mu have a summed `deviance` of at most `limit`.

    Here rows u - centre = weights (mu - middle).
    """

    counts: Array  # (B, m)
    weights: Array
    middle: Array
    limit: Array  # (1,)

    @staticmethod
    def about(A: Array, background: Array, counts: Array, means: Array, limit: float) -> Ball:
        """For mu = A u + background. The Euclidean ball matches the deviance near `means`."""
        means = np.maximum(means, 0.1)
        variances = means + _SPREAD_OF_FEW
        nearest = np.clip(means, np.maximum(counts - 1, 0), counts + 1)
        middle = means + np.maximum((nearest - means) * variances / means, -variances)
        spare = limit - deviance(counts, means).sum(axis=1)
        squared = spare + np.sum((middle - means) ** 2 / variances, axis=1)
        weights, radius = variances**-0.5, np.sqrt(np.maximum(squared, limit / 4))
        return DevianceBall(
            weights[:, :, None] * A,
            weights * (middle - background),
            radius,
            np.zeros((1, A.shape[1])),
            counts,
            weights,
            middle,
            np.array([limit]),
        )

    def support(self, y: Array) -> Array:
        """By Fenchel, v'mu <= s (limit - 2 sum k ln(1 - v / 2s)), for s > max v / 2."""
        v, counts = y * self.weights[:, None], self.counts[:, None]
        k = np.where(v > 0, counts + 1, np.maximum(counts - 1, 0))
        floor = np.maximum(v.max(axis=-1, keepdims=True), 0) / 2 * (1 + 1e-9) + 1e-300
        excess = np.sqrt(np.sum(k * v**2, axis=-1, keepdims=True) / (4 * self.limit))
        for _ in range(_SEARCH_STEPS):  # towards the s at which the maximiser spends the limit
            ratio = v / (2 * (floor + excess))
            ratio = np.maximum(ratio, -1e100)
            spent = 2 * np.sum(k * (np.log1p(-ratio) + ratio / (1 - ratio)), -1, keepdims=True)
            excess = excess * np.clip(np.sqrt(np.abs(spent) / self.limit), 0.1, 10)
        s = floor + excess
        terms = -2 * s * k * np.log1p(-v / (2 * s))
        moved = v * self.middle[:, None]
        doubt = 1e-15 * (v.shape[-1] + 8) * np.sum(np.abs(terms) + np.abs(moved), axis=-1)
        return np.asarray(s[..., 0] * self.limit + np.sum(terms - moved, axis=-1) + doubt)


def quantile_majorant(
    H: Array, levels: Array, counts: Array, low: Array, high: Array
) -> tuple[Array, Array]:
    """a (B, k) and b (B, k, m) with P(h'(counts - mu) > a + b'mu) <= `levels` (k,).

    It holds for means between `low` and `high` (B, m), and is tightest where `counts` just pass.
    It is Chernoff's bound at some theta > 0, times `_overshoot`, by which that overstates.
    """
    near, level = (counts + 0.1)[:, None], levels[:, None]
    exponent = -np.log(level)
    highest = 30 / np.abs(H).max(axis=-1, keepdims=True)
    theta = np.minimum(np.sqrt(2 * exponent / np.sum(near * H**2, -1, keepdims=True)), highest)
    for step in range(8):  # towards the theta at which the bound is least
        z = theta * H
        if step == 4:
            exponent = np.maximum(np.log(_overshoot(z, low, high) / level), 0.1)
        spent = np.sum(near * (np.expm1(-z) + z), axis=-1, keepdims=True)
        theta = np.minimum(theta * (exponent / np.maximum(spent, 1e-300)) ** 0.3, highest)
    z = theta * H
    a = np.maximum(np.log(_overshoot(z, low, high) / level), 0) / theta
    b = (np.expm1(z) - z + 1e-15 * np.abs(z)) / theta
    return a[..., 0] * (1 + 1e-12), b * (1 + 1e-12)


def _overshoot(z: Array, low: Array, high: Array) -> Array:
    """(B, k, 1): a bound of E exp(-Y) 1(Y >= 0), where Y is z'counts plus any constant.

    The counts have the tilted means mu exp(z). A normal Y gives at most erfcx(sqrt(2) sd), by
    rearranging its density, and the Berry-Esseen theorem adds twice its distance from that law.
    """
    squares = z**2 * np.exp(z)
    deviation = np.sqrt(np.maximum(squares @ low[..., None], 1e-100))
    distance = BERRY_ESSEEN * ((squares * np.abs(z)) @ high[..., None]) / deviation**3
    return np.asarray(np.minimum(1, erfcx(np.sqrt(2) * deviation) + 2 * distance))
