"""Tests for Poisson counts of any size, with no normal approximation."""

from dataclasses import dataclass

import numpy as np
from scipy.special import erfcx, xlogy

from certest.common.checks import Array
from certest.ranges.duality import images, product
from certest.ranges.programs import Ball, taken

BERRY_ESSEEN = 0.33554  # Shevtsova's constant (2011), of which a compound Poisson sum needs no more
_SEARCH_STEPS = 10
_SPREAD_OF_FEW = 3.0  # counts: the deviance of a nearly empty bin grows linearly, not as a square


def deviance(counts: Array, means: Array) -> Array:
    """The least Poisson deviance of each mean from a number within 1 of its count."""
    nearest = np.clip(means, np.maximum(counts - 1, 0), counts + 1)
    ratios = nearest / np.maximum(means, 1e-200 * nearest + 1e-300)
    return np.asarray(np.maximum(2 * (xlogy(nearest, ratios) - nearest + means), 0))


@dataclass(frozen=True, eq=False)
class DevianceTest:
    """The summed `deviance` of the means A u + background is at most `limit`."""

    A: Array  # (B or 1, m, n)
    background: Array  # (B or 1, m)
    counts: Array  # (B, m)
    near: Array  # (B, n): the signals near which a solver should see the test most exactly
    limit: Array  # (B,)
    exposures: Array  # (B or 1, m): by which A was multiplied; 0 for a missing reading

    def __getitem__(self, which: np.ndarray) -> "DevianceTest":
        return DevianceTest(*(taken(part, which) for part in vars(self).values()))

    def _means(self, signals: Array) -> Array:
        return np.maximum(images(self.A, signals) + self.background, 0)

    def statistic(self, signals: Array) -> Array:
        """(B,): the summed deviance, at signals (B, n)."""
        return np.asarray(deviance(self.counts, self._means(signals)).sum(axis=1))

    @property
    def readings(self) -> Array:
        """(B or 1,): the degrees of freedom."""
        return np.asarray(np.count_nonzero(self.exposures, axis=1))

    def on_box(self, extent: Array, errors: Array | None) -> Ball:
        """For further `errors` (B, m) in the means of one exposure."""
        means, counts = np.maximum(self._means(self.near), 0.1), self.counts
        variances = means + _SPREAD_OF_FEW
        nearest = np.clip(means, np.maximum(counts - 1, 0), counts + 1)
        middle = means + np.maximum((nearest - means) * variances / means, -variances)
        spare = self.limit - deviance(counts, means).sum(axis=1)
        weights = variances**-0.5
        rows, centre = weights[..., None] * self.A, weights * (middle - self.background)
        offsets = images(rows, self.near) - centre
        squared = np.maximum(spare + np.vecdot(offsets, offsets), self.limit / 4)
        further = np.zeros(len(counts))
        if errors is not None:
            further = np.linalg.norm(product(weights * self.exposures, errors), axis=1)
        radius = np.sqrt(squared) + further
        return DevianceBall(rows, centre, radius, counts, weights, middle, self.limit, further)


@dataclass(frozen=True, eq=False)
class DevianceBall(Ball):
    """The u with rows u - centre within `further` of weights (mu - middle), for some means mu
    whose summed `deviance` is at most `limit`.
    """

    counts: Array  # (B, m)
    weights: Array
    middle: Array
    limit: Array  # (B,)
    further: Array  # (B,)

    def support(self, y: Array) -> Array:
        """By Fenchel, v'mu <= s (limit - 2 sum k ln(1 - v / 2s)), for s > max v / 2."""
        lengths = np.sqrt(np.vecdot(y, y))
        sets, which = np.nonzero(lengths)
        v, counts, limit = y[sets, which] * self.weights[sets], self.counts[sets], self.limit[sets]
        k = np.where(v > 0, counts + 1, np.maximum(counts - 1, 0))
        floor = np.maximum(v.max(axis=-1), 0) / 2 * (1 + 1e-9) + 1e-100 * np.abs(v).max(axis=-1)
        excess = np.sqrt(np.vecdot(k, v**2) / (4 * limit))
        for _ in range(_SEARCH_STEPS):  # towards the s at which the maximiser spends the limit
            ratio = v / (2 * (floor + excess))[:, None]
            spent = 2 * np.vecdot(k, np.log1p(-ratio) + ratio / (1 - ratio))
            excess = excess * np.clip(np.sqrt(np.abs(spent) / limit), 0.1, 10)
        s = floor + excess
        terms, moved = -2 * s[:, None] * k * np.log1p(-v / (2 * s[:, None])), v * self.middle[sets]
        roundoff = 1e-15 * (v.shape[-1] + 8) * np.sum(np.abs(terms) + np.abs(moved), axis=-1)
        support = product(lengths * (1 + 1e-12), self.further[:, None])
        support[sets, which] += s * limit + np.sum(terms - moved, axis=-1) + roundoff
        return support


def quantile_majorant(
    H: Array, levels: Array, counts: Array, low: Array, high: Array
) -> tuple[Array, Array]:
    """a (B, k) and b (B, k, m) with P(h'(counts - mu) > a + b'mu) <= `levels` (k,).

    It holds for means between `low` and `high` (B, m), and is tightest where `counts` just pass.
    It is Chernoff's bound at some theta > 0, times `_overshoot`, by which that overstates.
    """
    near, level = (counts + 0.1)[:, None], levels[..., None]
    exponent = -np.log(level)
    H = np.where(H.any(axis=-1, keepdims=True), H, 1)  # a row of zeros is no test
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
