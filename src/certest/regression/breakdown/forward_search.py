"""The forward search, which tells outliers from the tails of a bend, of skew or of unequal noise.

It starts from the rows that a high-breakdown fit follows. It fits them by least squares, admits
every other row that this fit predicts well enough, and repeats. Where the model is merely wrong,
residuals grow by degrees, and each step admits more rows. Gross outliers lie beyond a gap.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc, stdtrit

from certest.common.checks import Array
from certest.regression.breakdown.s_estimate import ScaledFit
from certest.regression.breakdown.standard import StandardisedResponse
from certest.regression.models.matrices import (
    MEDIAN_SIZE,
    row_lengths,
    take_rows,
    weighted_grams,
)
from certest.regression.models.spread import Spread, fit_spread

Mask = NDArray[np.bool_]

START = 3  # in scales
# The cutoff is Bonferroni's for Student's law, whose degrees of freedom are capped because real
# errors have long tails. With more, real tables lose sound rows; with fewer, values that were
# typed ten times too large pass for sound. Past MOST_TESTED rows it stays at 6.1.
FALSE_ALARM, MOST_DEGREES, MOST_TESTED = 0.05, 12, 1000
# A noisy region has so many rows at least, and so many scales of noise at most, as in a series of
# doses over three decades.
FEWEST_NOISY, LARGEST_NOISE = 3, 300
# Residuals are systematic, and not noise, if a regression on x has this R^2 and this p-value.
EXPLAINED, LEVEL = 0.25, 0.01
WHOLLY_EXPLAINED = 0.99  # with such an R^2 the variances need not be fitted, which saves time


@dataclass(frozen=True, eq=False)
class Bulk:
    """The least-squares fit of the sample's `sound` rows, and what it expects of any other row."""

    output: StandardisedResponse
    sound: Mask  # (M,)
    fit: Array  # (rank,)
    residuals: Array  # of the sound rows
    scale: float
    whitener: Array  # it gives the sound rows a mean square of 1 in each direction

    @property
    def cutoff(self) -> float:
        """The largest studentised residual of a sound row."""
        degrees = np.clip(np.count_nonzero(self.sound) - len(self.fit), 1, MOST_DEGREES)
        return float(-stdtrit(degrees, FALSE_ALARM / (2 * min(len(self.sound), MOST_TESTED))))

    @cached_property
    def spread(self) -> Spread:
        """How the sound rows' variance depends on x."""
        output, design = self.output, self.output.design
        picked = design.sample.rows[self.sound]
        matrix = design.design[picked]
        given = matrix, self.predict(matrix), design.weights_at(picked)
        return fit_spread(*given, self.residuals, output.floor)

    def predict(self, matrix: Array) -> Array:
        """Return the fit, (B,), at rows of X, (B, n)."""
        design = self.output.design
        slopes = design.transform @ self.fit
        # Centring takes a copy, which only columns such as timestamps need.
        centre = design.centre * (np.abs(design.centre) > design.units)
        with np.errstate(over="ignore", invalid="ignore"):
            fitted: Array = (matrix - centre if centre.any() else matrix) @ slopes
            fitted += self.output.offset - (design.centre - centre) @ slopes
        fitted[np.isnan(fitted)] = np.inf
        return fitted

    def deviations(self, matrix: Array, weights: Array | None) -> Array:
        """Return sigma(x), (B,), at rows of X, (B, n), that have these sample `weights`."""
        if not self.spread.varies:
            return np.broadcast_to(self.scale, len(matrix))
        return self.spread.deviations(matrix, self.predict(matrix), weights)

    def rejects(self, matrix: Array, responses: Array, weights: Array | None, local: bool) -> Mask:
        """Whether each row is too far off to be sound; if `local`, even for the noise at its x."""
        design = self.output.design
        rows, mass = design.express(matrix)[0], design.sample.mass[self.sound]
        fit_error = row_lengths(rows @ self.whitener) * (np.linalg.norm(mass) / mass.sum())
        fit_error = np.minimum(fit_error, 1) * self.scale  # more would hide a wrong x
        sizes = np.abs(responses - self.predict(matrix)) / self.cutoff
        far: Mask = sizes > np.hypot(self.scale, fit_error)
        # No noise is larger than every sound residual, so remote rows need no fit of the spread.
        remote = sizes > np.hypot(np.abs(self.residuals).max(), fit_error)
        if local and not remote.all():
            far &= remote | (sizes > np.hypot(self.deviations(matrix, weights), fit_error))
        return far

    def scatters_beyond(self, scale: float) -> bool:
        """Whether the sound rows that one `scale` would reject are noise, not a bend or skew."""
        beyond = np.abs(self.residuals) / START > scale
        rows = self.output.design.sampled[0][self.sound][beyond]
        signs = np.sign(self.residuals[beyond])
        return not _follow_a_fit(rows, signs, EXPLAINED)

    def faults(self) -> tuple[NDArray[np.intp], Array]:
        """Return the rejected rows of the whole table, and their residuals."""
        design, responses = self.output.design, self.output.responses
        residuals = self.predict(design.design)
        np.subtract(responses, residuals, out=residuals)
        limit = self.cutoff * self.scale
        far = (residuals > limit) | (residuals < -limit)
        far[design.sample.rows[self.sound]] = False
        rows = np.flatnonzero(far)
        # Most faults lie beyond the allowance of any x, and need no closer look.
        largest = np.hypot(np.abs(self.residuals).max(), self.scale)
        if len(near := rows[np.abs(residuals[rows]) / self.cutoff <= largest]):
            given = take_rows(design.design, near), responses[near], design.weights_at(near)
            far[near] = self.rejects(*given, local=True)
            rows = np.compress(far[rows], rows)
        return rows, residuals[rows]


def forward_search(output: StandardisedResponse, start: ScaledFit) -> Bulk:
    """Grow the set of sound rows from those that `start` fits, until it admits no more."""
    design, fit = output.design, start.fit
    sound = np.abs(output.targets - design.sampled[0] @ fit) / START <= start.scale
    sound |= not sound.any()  # as when rounding is all that is left of the fit
    while True:
        bulk = _fit_bulk(output, sound, fit)
        if sound.all():
            return bulk
        others = design.sample.rows[~sound]
        given = design.design[others], output.responses[others], design.weights_at(others)
        rejected = bulk.rejects(*given, local=False)
        if rejected.all():  # only now is the model of unequal variances worth its cost
            rejected = bulk.rejects(*given, local=True)
        if rejected.all():
            rejected = ~_noisy_region(bulk)
        if rejected.all():
            return bulk
        fit, sound = bulk.fit, sound.copy()
        sound[~sound] = ~rejected


def _noisy_region(bulk: Bulk) -> Mask:
    """Mark, among the sample's other rows, those of a region of X in which the noise is larger.

    Such a region, as a treated group beside quiet controls, may have too few inliers to show its
    spread, so that is fitted to all rows here. Noise scatters about the fit, whereas rows with a
    wrong x, or with a common shift, follow a fit of their own.
    """
    output, others = bulk.output, ~bulk.sound
    design, none = output.design, np.zeros(np.count_nonzero(others), dtype=bool)
    rows, picked = design.sampled[0], design.sample.rows
    farthest = LARGEST_NOISE**2 * bulk.scale  # so that the size of a huge outlier does not matter
    residuals = (output.targets - rows @ bulk.fit).clip(-farthest, farthest) / bulk.scale
    moderate = others & (np.abs(residuals) < LARGEST_NOISE)
    if _follow_a_fit(rows[moderate], residuals[moderate], WHOLLY_EXPLAINED):
        return none
    matrix = design.design[picked]
    given = matrix, bulk.predict(matrix), design.weights_at(picked)
    if not (spread := fit_spread(*given, residuals, output.floor / bulk.scale)).varies:
        return none
    deviations = spread.deviations(*given)
    rows, errors = rows / deviations[:, None], residuals / deviations
    near = np.abs(errors) < bulk.cutoff * np.median(np.abs(errors)) / MEDIAN_SIZE
    errors -= rows @ np.linalg.lstsq(rows[near], errors[near])[0]
    noisy: Mask = (moderate & near)[others]
    if noisy.sum() < FEWEST_NOISY or _follow_a_fit(rows[moderate], errors[moderate], EXPLAINED):
        return none
    return noisy


def _follow_a_fit(rows: Array, errors: Array, share: float) -> bool:
    """Whether least squares on `rows` explains this `share` of `errors`, or they are too few."""
    if len(errors) < FEWEST_NOISY:
        return True
    fit, _, rank, _ = np.linalg.lstsq(rows, errors)
    if len(errors) <= rank:
        return True
    left = np.sum((errors - rows @ fit) ** 2) / (errors @ errors)
    return bool(left < 1 - share and betainc((len(errors) - rank) / 2, rank / 2, left) < LEVEL)


def _fit_bulk(output: StandardisedResponse, sound: Mask, fit: Array) -> Bulk:
    """Correct `fit` to least squares on the `sound` rows."""
    rows, mass = output.design.sampled[0][sound], output.design.sample.mass[sound]
    mass = mass / mass.sum()
    variances, axes = np.linalg.eigh(weighted_grams(rows, mass[:, None])[0])
    seen = variances > 1e-13 * variances.max(initial=0)
    whitener = axes[:, seen] / np.sqrt(variances[seen])
    residuals = output.targets[sound] - rows @ fit
    move = whitener @ (((mass * residuals) @ rows) @ whitener)
    residuals -= rows @ move
    unit = max(float(np.abs(residuals).max()), output.floor)  # so that no square overflows
    variance = mass @ (residuals / unit) ** 2 * len(rows) / max(len(rows) - len(fit), 1)
    scale = max(unit * float(np.sqrt(variance)), output.floor)
    return Bulk(output, sound, fit + move, residuals, scale, whitener)
