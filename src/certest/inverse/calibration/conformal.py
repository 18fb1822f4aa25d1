"""Least squares for an estimator's errors, and its full conformal prediction intervals.

A trial value for the new sample's error joins the n known ones, and all n + 1 are fitted. The
value is kept unless the new sample's residual is among the largest floor((n + 1) epsilon).
docs/calibration.md derives the closed forms.
"""

from math import floor

import numpy as np

from certest.common.checks import Array

# With fewer samples for each slope, the slopes add more variance than they remove bias: on
# mixtures of three rat tissues, three slopes begin to beat one at about 20 samples.
_SAMPLES_PER_SLOPE = 6
_RANK_TOLERANCE = 1e-6  # of standardised estimates, which may be dependent, as shares are
_ROUNDING = 1e-12  # of the largest value
_CHUNK_NUMBERS = 2**18


def allowed_misses(samples: int, epsilon: float) -> int:
    """floor((n + 1) epsilon). At 0, ranks prove nothing."""
    return min(floor((samples + 1) * epsilon * (1 + 1e-12)), samples)


def slope_count(samples: int, quantities: int) -> int:
    """How many estimates predict each error: all of them, its own, or none."""
    return max(count for count in (quantities, 1, 0) if samples >= _SAMPLES_PER_SLOPE * count)


class ErrorFit:
    """The weighted regression of truths - estimates (n, nu) on a constant and `slopes` estimates.

    Designs have a first axis of length nu if each quantity has its own, and else of length 1.
    """

    def __init__(
        self, estimates: Array, truths: Array, slopes: int, weights: Array | None = None
    ) -> None:
        self._slopes, self._mean = slopes, estimates.mean(axis=0)
        self._rounding = _ROUNDING * np.abs([estimates, truths]).max(axis=(0, 1)) + 1e-100
        self._spread = estimates.std(axis=0) + self._rounding
        roots = np.ones((len(truths), 1)) if weights is None else np.sqrt(weights)[:, None]
        design, errors = roots * self._design(estimates), (roots * (truths - estimates)).T
        _, singular, rotation = np.linalg.svd(design, full_matrices=False)
        self._whitening = rotation.mT / np.hypot(singular, _RANK_TOLERANCE)[:, None]
        self._basis = design @ self._whitening
        self._coefficients = self._basis.mT @ errors[..., None]
        self._residuals = errors - (self._basis @ self._coefficients)[..., 0]

    def _design(self, estimates: Array) -> Array:
        scores = (estimates - self._mean) / self._spread
        columns = scores.T[..., None] if self._slopes == 1 else scores[None, :, : self._slopes]
        return np.pad(columns, ((0, 0), (0, 0), (1, 0)), constant_values=1)

    def correction(self, estimates: Array) -> Array:
        """(B, nu): the predicted errors of new `estimates` (B, nu)."""
        return np.asarray(self._design(estimates) @ self._whitening @ self._coefficients)[..., 0].T

    def margins(self, estimates: Array, epsilon: float, simultaneous: bool) -> Array:
        """(2, B, nu): how far below and above the corrected estimates their intervals reach.

        The fit must have no weights.
        """
        quantities, samples = self._residuals.shape
        rank = samples - allowed_misses(samples, epsilon)  # counted from 0, smallest first
        margins = np.full((2, quantities, len(estimates)), np.inf)
        if rank == samples:
            return margins.mT
        ranked = self._together if simultaneous and quantities > 1 else self._separately
        step = _CHUNK_NUMBERS // self._residuals.size + 1
        for first in range(0, len(estimates), step):
            rows = slice(first, first + step)
            new = self._design(estimates[rows]) @ self._whitening
            inflation = 1 + np.sum(new**2, axis=2)
            margins[..., rows] = inflation * ranked(new @ self._basis.mT, inflation, rank)
        return np.asarray(margins.mT * (1 + _ROUNDING) + self._rounding)

    def _separately(self, pull: Array, inflation: Array, rank: int) -> Array:
        """(2, nu, B): the extent of the new residuals u with |u| <= |e_i - pull_i u| often enough.

        `pull` (., B, n) is how far each known residual e_i falls as u rises by 1.
        """
        known = self._residuals[:, None]
        is_closed = np.abs(pull) < 1
        sizes = np.where(is_closed, np.abs(known), np.inf)
        signed = np.sign(known) * np.where(is_closed, pull, 0)
        return np.partition([sizes / (1 - signed), sizes / (1 + signed)], rank, axis=-1)[..., rank]

    def _together(self, pull: Array, inflation: Array, rank: int) -> Array:
        """(nu, B): the same, for a sample's largest residual in units of each quantity's norm."""
        norms = np.hypot(np.linalg.norm(self._residuals, axis=1), self._rounding)[:, None]
        known, lever = np.abs(self._residuals / norms)[:, None], np.abs(pull)
        inflated = inflation[..., None]
        # A known score is at most known sqrt(1 - inflated z^2) + lever z, where the new one is z.
        crossing = known / np.hypot(np.maximum(1 - lever, _ROUNDING), np.sqrt(inflated) * known)
        crossing = np.where(lever < 1, crossing, 1)
        peak = np.sqrt(known**2 + lever**2 / inflated)
        greatest = np.where(inflated * crossing * peak < lever, crossing, peak)
        second, first = np.partition(greatest, -2, axis=0)[-2:]
        of_others = np.where(greatest == first, second, first)
        score = np.partition(np.maximum(crossing, of_others), rank, axis=-1)[..., rank]
        room = 1 - inflation * score**2
        return np.where(room > _ROUNDING, norms * score / np.sqrt(np.maximum(room, 1e-300)), np.inf)
