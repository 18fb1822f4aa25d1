"""Prediction intervals by split conformal prediction, which proves their level by ranks.

Half of the rows give a fit, a local scale, and two quantiles of the residuals over it. The other
half says how much further the ends must go. docs/theory/regression-methods.md has the proof.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from certest.common.checks import Array
from certest.regression.estimators.fitted import Fitted
from certest.regression.inference.exact import checksum
from certest.regression.models.matrices import row_lengths
from certest.regression.models.scales import FINEST

ROWS_PER_COEFFICIENT = 3  # in the fitted half, at the least
# Gross outliers are left out only if they would make the band so many times wider, and wider than
# the whole range of the sound responses.
USELESS = 10
MOST_LEFT_OUT = 0.2  # more are a second population, unless the fit has excluded them


@dataclass(frozen=True, eq=False)
class Band:
    """A new response lies within `offsets` local scales of `base`."""

    base: Fitted
    offsets: Array  # (m, 2)
    left_out: Array  # (m,), the share of rows that are gross outliers which it does not cover
    proved: bool

    def intervals(self, design: Array, whole: Fitted) -> Array:
        """Return (B, m, 2), widened to hold the same band around the `whole` table's fit."""
        fits = np.array([design @ each.coefficients for each in (self.base, whole)])
        lower, upper = _scales(self.base, design).T[None] * self.offsets.T[..., None]
        # A response that ties with an end must not be lost to rounding.
        slack = FINEST * (np.abs(design) @ np.abs(self.base.coefficients) + np.abs(upper - lower).T)
        ends = fits.min(axis=0) + lower.T - slack, fits.max(axis=0) + upper.T + slack
        return np.stack(ends, axis=-1)


def prediction_band(fitted: Fitted, level: float) -> Band:
    """Calibrate a band, or fall back on Student's law if the rows or groups are too few."""
    data = fitted.data
    rows = np.arange(len(data.responses))[data.used]
    units = data.design.group_numbers(rows)
    units = np.arange(len(rows)) if units is None else units
    count = int(units.max()) + 1
    wanted = max(count // 2, int(np.ceil(level / (1 - level) - 1e-9)))
    random = np.random.default_rng(checksum(data.responses[rows]))
    held = (random.permutation(count) < wanted)[units]
    if np.count_nonzero(~held) < ROWS_PER_COEFFICIENT * data.design.matrix.shape[1]:
        return _unproved_band(fitted, level)

    base = fitted.refit(data.without(rows[held]))
    design, responses = data.design.matrix[rows[held]], data.responses[rows[held]]
    with np.errstate(over="ignore", invalid="ignore"):
        scales = _scales(base, design)
        standardised = (responses - design @ base.coefficients) / scales
    offsets, left_out = _quantiles(base, level), np.zeros(len(data.outputs))
    for at, bulk in enumerate(base.bulks):
        scores = np.maximum(
            offsets[at, 0] - standardised[:, at], standardised[:, at] - offsets[at, 1]
        )
        faults = bulk.rejects(design, responses[:, at], _usual_weights(base, design), local=True)
        of_all = _conformal_quantile(scores, units[held], level)
        margin = _conformal_quantile(scores[~faults], units[held][~faults], level)
        if np.isinf(margin):
            return _unproved_band(fitted, level)
        of_sound, with_faults = np.ptp(offsets[at]) + 2 * np.array([margin, of_all])
        span = np.ptp(responses[~faults, at]) / np.median(scales[:, at])
        population = faults.mean() > MOST_LEFT_OUT and not len(fitted.excluded)
        if population or with_faults <= max(USELESS * of_sound, span):
            margin = max(margin, of_all)
        else:
            left_out[at] = faults.mean()
        offsets[at] += np.array([-1, 1]) * max(margin, -np.ptp(offsets[at]) / 2)
    return Band(base, offsets, left_out, proved=True)


def _conformal_quantile(scores: Array, units: np.ndarray, level: float) -> float:
    """Return the quantile that gives each unit, and a new one with an infinite score, one vote."""
    order, sizes = np.argsort(scores), np.bincount(units)
    votes = np.cumsum(1 / sizes[units[order]])
    place = np.searchsorted(votes, level * (np.count_nonzero(sizes) + 1) * (1 - 1e-12))
    return float(np.append(scores[order], np.inf)[place])


def _unproved_band(fitted: Fitted, level: float) -> Band:
    offsets, left_out = _quantiles(fitted, level), np.zeros(fitted.loss.outputs)
    for at, bulk in enumerate(fitted.bulks):
        middle = np.mean(_sound_residuals(fitted, at))
        degrees = np.count_nonzero(bulk.sound) - fitted.basis.rank
        point = stdtrit(degrees, (1 + level) / 2) if degrees > 0 else np.inf
        offsets[at] = (
            np.minimum(offsets[at, 0], middle - point),
            np.maximum(offsets[at, 1], middle + point),
        )
        left_out[at] = 1 - bulk.sound.mean()
    return Band(fitted, offsets, left_out, proved=False)


def _quantiles(fitted: Fitted, level: float) -> Array:
    """Return, (m, 2), the ends that hold `level` of the fitted sound rows, in local scales."""
    tails = [(1 - level) / 2, (1 + level) / 2]
    outputs = range(fitted.loss.outputs)
    return np.array([np.quantile(_sound_residuals(fitted, at), tails) for at in outputs])


def _sound_residuals(fitted: Fitted, output: int) -> Array:
    rows = fitted.sound_rows(output)
    scales = _scales(fitted, fitted.data.design.matrix[rows])[:, output]
    standardised: Array = fitted.residuals[rows, output] / scales
    return standardised


def _scales(fitted: Fitted, design: Array) -> Array:
    """Return (B, m): the noise at each row of `design`, with the fit's own error there."""
    basis, weights = fitted.basis, _usual_weights(fitted, design)
    typical = np.median(fitted.weights[fitted.kept])
    with np.errstate(over="ignore", invalid="ignore"):
        reach = row_lengths((design - basis.centre) @ basis.whitener * typical)
        noise = np.column_stack([bulk.deviations(design, weights) for bulk in fitted.bulks])
        scales: Array = noise * np.hypot(1, reach)[:, None]
    return scales


def _usual_weights(fitted: Fitted, design: Array) -> Array | None:
    """A new row's weight is not known, so every row is taken to have the median one."""
    given = fitted.bulks[0].output.design.weights
    return None if given is None else np.full(len(design), np.median(given))
