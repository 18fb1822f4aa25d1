"""Full conformal prediction with ridge regressions, of which cross-validation picks one.

A trial value of the new truth joins the n known samples. All n + 1 are fitted, by the regression of
least leave-one-out error on them. The trial is kept unless its standardised residual is among the
largest floor((n + 1) epsilon). docs/theory/calibration-proofs.md has the closed forms.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import floor

import numpy as np

from certest.common.checks import Array

ROUNDING = 1e-12
_LARGEST_END = 1e120  # stands for an infinite end, whose square must not overflow


def allowed_misses(samples: int, epsilon: float) -> int:
    """floor((n + 1) epsilon). At 0, ranks prove nothing."""
    return min(floor((samples + 1) * epsilon * (1 + ROUNDING)), samples)


@dataclass(frozen=True, eq=False)
class Parabola:
    """least + curvature (t - centre)^2: a sum of squared errors, as a function of a trial t."""

    least: Array
    curvature: Array
    centre: Array

    def __call__(self, t: Array) -> Array:
        return self.least + self.curvature * (t - self.centre) ** 2

    def least_log_ratio(self, other: "Parabola", lower: Array, upper: Array) -> Array:
        """The least log(self / other) between the ends: at one of them, or where it is flat."""
        gap, spread = self.centre - other.centre, other.least / other.curvature
        linear = spread - self.least / self.curvature - gap**2
        half = -(linear + np.copysign(np.hypot(linear, 2 * gap * np.sqrt(spread)), linear)) / 2
        with np.errstate(all="ignore"):  # a root that does not exist is any other trial
            flat = other.centre + np.nan_to_num([half / gap, -gap * spread / half])
        lower, upper = np.clip([lower, upper], -_LARGEST_END, _LARGEST_END)
        logs = [
            np.log(self(t)) - np.log(other(t)) for t in (lower, upper, *flat.clip(lower, upper))
        ]
        return np.asarray(np.min(logs, axis=0))


@dataclass(frozen=True, eq=False)
class Joined:
    """A regression on n known samples, as each of B new ones joins them with a trial value.

    The new sample's standardised residual is w = (trial - `prediction`) / `inflation`, and the
    known samples' are `known` - `pull` w.
    """

    prediction: Array  # (nu, B)
    inflation: Array  # (B,)
    known: Array  # (nu, B, n)
    pull: Array  # (B, n), within [-1, 1]
    norms: Array  # (nu, 1): the root of the regression's objective, to whose square w^2 is added
    press: Parabola  # (nu, B): the sum of the n + 1 squared leave-one-out errors

    def ends(self, misses: int, simultaneous: bool) -> Array:
        """(2, nu, B): the extent of the trials that this regression keeps."""
        rank = self.pull.shape[1] - misses  # counted from 0, smallest first
        reach = self._together(rank) if simultaneous else self._separately(rank)
        sides = np.array([-1, 1])[:, None, None]
        return np.asarray(self.prediction + sides * self.inflation * reach)

    def _separately(self, rank: int) -> Array:
        """A known sample outranks the new one between -|e| / (1 - p) and |e| / (1 + p)."""
        sizes, signed = np.abs(self.known), np.sign(self.known) * self.pull
        reach = np.array([1 - signed, 1 + signed])
        reach = np.divide(sizes, reach, out=np.full(reach.shape, np.inf), where=reach > 0)
        reach.partition(rank, axis=-1)
        return np.asarray(reach[..., rank])

    def _together(self, rank: int) -> Array:
        """Samples are ranked by their largest residual, in units of each quantity's norm."""
        known, lever = np.abs(self.known) / self.norms[..., None], np.abs(self.pull)
        # A known score is at most known sqrt(1 - z^2) + lever z, where the new score is z.
        crossing = known / np.sqrt((1 - lever) ** 2 + known**2 + ROUNDING**2)
        peak = np.sqrt(known**2 + lever**2)
        greatest = np.where(crossing * peak < lever, crossing, peak)
        second, first = np.partition(greatest, -2, axis=0)[-2:]
        of_others = np.where(greatest == first, second, first)
        score = np.partition(np.maximum(crossing, of_others), rank, axis=-1)[..., rank]
        room = 1 - score**2
        reach = np.where(room > ROUNDING, score / np.sqrt(np.maximum(room, ROUNDING)), np.inf)
        return np.asarray(self.norms * reach)


class Ridge:
    """The regressions of `targets` (n, nu) on a free constant and penalised `features` (n, p).

    Residuals below `rounding` (nu,) count as that.
    """

    def __init__(self, features: Array, targets: Array, rounding: Array) -> None:
        self._centre, self._level = features.mean(axis=0), targets.mean(axis=0)
        # Leverages are within 1e-10 of 1, so the rounding in the mean of a large baseline matters.
        self._remainder = (features - self._centre).mean(axis=0)
        self._left, self._singular, self._right = np.linalg.svd(
            features - self._centre - self._remainder, full_matrices=False
        )
        self._targets, self._floor = targets - self._level, rounding[:, None] ** 2
        self._rotated = self._left.T @ self._targets

    def rotated(self, features: Array) -> Array:
        """(B, r + 1): new features on the principal axes, and last their distance from those."""
        centred = features - self._centre - self._remainder
        along = centred @ self._right.T
        return np.column_stack([along, np.linalg.norm(centred - along @ self._right, axis=1)])

    def scatter(self, rotated: Array) -> Array:
        """(B,): the features' sum of squares about their mean, with one new sample among them."""
        n = len(self._left)
        return np.asarray(np.sum(self._singular**2) + np.sum(rotated**2, axis=1) * n / (n + 1))

    def _gains(self, penalty: float) -> Array:
        return np.asarray(self._singular / (self._singular**2 + penalty))

    def _residuals(self, penalty: float) -> tuple[Array, Array]:
        """(n, nu), and (n,): one less each sample's leverage."""
        shares = self._singular * self._gains(penalty)
        freedom = 1 - 1 / len(self._left) - self._left**2 @ shares
        residuals = self._targets - (self._left * shares) @ self._rotated
        return residuals, np.maximum(freedom, 1e-15)

    def press(self, penalty: float) -> Array:
        """(nu,): the sum of the known samples' squared leave-one-out errors."""
        residuals, freedom = self._residuals(penalty)
        return np.asarray(freedom**-2 @ residuals**2 + self._floor[:, 0])

    def predict(self, rotated: Array, penalty: float) -> Array:
        """(B, nu)."""
        return np.asarray(self._level + (rotated[:, :-1] * self._gains(penalty)) @ self._rotated)

    def joined(self, rotated: Array, penalty: float, baseline: Array | float) -> Joined:
        """For new samples whose truths are their targets plus `baseline` (B, nu)."""
        (residuals, freedom), n = self._residuals(penalty), len(self._left)
        gains, prediction = self._gains(penalty), (baseline + self.predict(rotated, penalty)).T
        variance = 1 + 1 / n + rotated**2 @ (1 / (np.append(self._singular, 0) ** 2 + penalty))
        weights = 1 / n + (rotated[:, :-1] * gains) @ self._left.T
        share = weights / variance[:, None]
        freedom = freedom + weights * share
        squares, slopes = freedom**-2 @ residuals**2, (share / freedom**2) @ residuals
        curvature = 1 + np.sum((share / freedom) ** 2, axis=1)
        shift = slopes.T / curvature
        least = np.maximum(squares.T - shift * slopes.T, 0) + self._floor
        objective = np.sum(residuals**2, axis=0) + penalty * gains**2 @ self._rotated**2
        return Joined(
            prediction,
            np.sqrt(variance),
            residuals.T[:, None] / np.sqrt(freedom),
            weights / np.sqrt(variance[:, None] * freedom),
            np.sqrt(objective[:, None] + self._floor),
            Parabola(least, curvature + 0 * least, prediction + shift),
        )


def conformal_ends(
    candidates: Sequence[Joined], misses: int, simultaneous: bool, least: Array, greatest: Array
) -> Array:
    """(2, B, nu): the hull of the trials, within `least` and `greatest` (nu,), that are kept.

    A candidate is left out only if another has a smaller error at every trial that it would keep,
    since cross-validation then never picks it there. Separate intervals each pick their own.
    """
    simultaneous = simultaneous and len(least) > 1
    curves = zip(
        *((c.press.least, c.press.curvature, c.press.centre) for c in candidates), strict=True
    )
    rivals = Parabola(*map(np.array, curves))
    lower, upper = np.full((2, *rivals.least.shape[1:]), [[[np.inf]], [[-np.inf]]])
    for each in candidates:
        low, high = each.ends(misses, simultaneous)
        ends = np.clip([low, high], least[:, None], greatest[:, None])
        excess = each.press.least_log_ratio(rivals, *ends)
        if simultaneous:  # a sample outranks the new one in some quantity, which is then less free
            alone = np.clip(each.ends(1, False), *ends)
            extra = (each.press.least_log_ratio(rivals, *alone) - excess).min(axis=1)
            excess = (excess.sum(axis=1) + extra)[:, None]
        is_picked = excess.max(axis=0) <= 1e-9
        # Where a prediction is past the set's edge, cutting would shrink its interval to a point.
        moved = np.clip(each.prediction, least[:, None], greatest[:, None]) - each.prediction
        lower = np.minimum(lower, np.where(is_picked, low + np.minimum(moved, 0), np.inf))
        upper = np.maximum(upper, np.where(is_picked, high + np.maximum(moved, 0), -np.inf))
    return np.asarray(np.clip(np.array([lower, upper]).mT, least, greatest))
