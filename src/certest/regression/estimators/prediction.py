"""Prediction intervals by split conformal prediction, which proves their level by ranks.

Half of the rows give a fit, a local scale, and two quantiles of the residuals over it. The other
half says how much further the ends must go. docs/theory/regression-methods.md has the proof.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from certest.common.archive import storable
from certest.common.checks import Array
from certest.common.wording import confidence
from certest.regression.estimators.fitted import Fitted
from certest.regression.estimators.local_scale import LocalScale
from certest.regression.inference.exact import checksum
from certest.regression.models.scales import FINEST
from certest.regression.outliers.outlier_certificate import UncertifiedWarning

ROWS_PER_COEFFICIENT = 3  # in the fitted half, at the least
# Gross outliers are left out only if they would make the band so many times wider, and wider than
# the whole range of the sound responses.
USELESS = 10
MOST_LEFT_OUT = 0.2  # more are a second population, unless the fit has excluded them


@storable
@dataclass(frozen=True, eq=False)
class Band:
    """Except with probability `epsilon`, a new response lies within `offsets` scales of `base`."""

    epsilon: float
    base: Array  # (n, m), the coefficients of the fitted half
    scale: LocalScale
    offsets: Array  # (m, 2)
    left_out: Array  # (m,), the share of rows that are gross outliers which it does not cover
    proved: bool

    def intervals(self, design: Array, whole: Array) -> Array:
        """Return (B, m, 2), widened to hold the same band around the `whole` table's fit."""
        fits = np.array([design @ each for each in (self.base, whole)])
        lower, upper = self.scale(design).T[None] * self.offsets.T[..., None]
        # A response that ties with an end must not be lost to rounding.
        slack = FINEST * (np.abs(design) @ np.abs(self.base) + np.abs(upper - lower).T)
        ends = fits.min(axis=0) + lower.T - slack, fits.max(axis=0) + upper.T + slack
        return np.stack(ends, axis=-1)

    @property
    def claim(self) -> str:
        subject = "a new response" + " that is no gross outlier" * bool(self.left_out.any())
        level = confidence(self.epsilon)
        if not self.proved:
            return (
                f"Asymptotic. Each interval holds {subject} with a probability of about {level}, "
                "if the errors are nearly normal."
            )
        return (
            f"Proved by ranks. Each interval holds {subject} with probability at least {level}, on "
            "average over rows that are drawn as the fitted ones were."
        )

    def warn_of_limits(self) -> None:
        """Tell the caller of `predict_interval` if the band is unproved, or leaves rows out."""
        level = confidence(self.epsilon)
        if not self.proved:
            message = (
                f"The rows, or groups, are too few to prove {level} prediction intervals, so "
                "these assume nearly normal errors."
            )
            warnings.warn(message, UncertifiedWarning, stacklevel=3)
        if share := self.left_out.max():
            message = (
                f"About {100 * share:.2g}% of the rows are gross outliers. The prediction "
                f"intervals leave those out, and cover {level} of the other rows."
            )
            warnings.warn(message, UserWarning, stacklevel=3)


def prediction_band(fitted: Fitted, epsilon: float) -> Band:
    """Calibrate a band, or fall back on Student's law if the rows or groups are too few."""
    data, level = fitted.data, 1 - epsilon
    rows = np.arange(len(data.responses))[data.used]
    units = data.design.group_numbers(rows)
    units = np.arange(len(rows)) if units is None else units
    count = int(units.max()) + 1
    wanted = max(count // 2, int(np.ceil(level / (1 - level) - 1e-9)))
    random = np.random.default_rng(checksum(data.responses[rows]))
    held = (random.permutation(count) < wanted)[units]
    if np.count_nonzero(~held) < ROWS_PER_COEFFICIENT * data.design.matrix.shape[1]:
        return _unproved_band(fitted, epsilon)

    base = fitted.refit(data.without(rows[held]))
    scale = LocalScale.of(base)
    design, responses = data.design.matrix[rows[held]], data.responses[rows[held]]
    with np.errstate(over="ignore", invalid="ignore"):
        scales = scale(design)
        standardised = (responses - design @ base.coefficients) / scales
    offsets, left_out = _quantiles(base, scale, level), np.zeros(len(data.outputs))
    for at, bulk in enumerate(base.bulks):
        scores = np.maximum(
            offsets[at, 0] - standardised[:, at], standardised[:, at] - offsets[at, 1]
        )
        faults = bulk.rejects(design, responses[:, at], scale.weights(design), local=True)
        of_all = _conformal_quantile(scores, units[held], level)
        margin = _conformal_quantile(scores[~faults], units[held][~faults], level)
        if np.isinf(margin):
            return _unproved_band(fitted, epsilon)
        of_sound, with_faults = np.ptp(offsets[at]) + 2 * np.array([margin, of_all])
        span = np.ptp(responses[~faults, at]) / np.median(scales[:, at])
        population = faults.mean() > MOST_LEFT_OUT and not len(fitted.excluded)
        if population or with_faults <= max(USELESS * of_sound, span):
            margin = max(margin, of_all)
        else:
            left_out[at] = faults.mean()
        offsets[at] += np.array([-1, 1]) * max(margin, -np.ptp(offsets[at]) / 2)
    return Band(epsilon, base.coefficients, scale, offsets, left_out, proved=True)


def _conformal_quantile(scores: Array, units: np.ndarray, level: float) -> float:
    """Return the quantile that gives each unit, and a new one with an infinite score, one vote."""
    order, sizes = np.argsort(scores), np.bincount(units)
    votes = np.cumsum(1 / sizes[units[order]])
    place = np.searchsorted(votes, level * (np.count_nonzero(sizes) + 1) * (1 - 1e-12))
    return float(np.append(scores[order], np.inf)[place])


def _unproved_band(fitted: Fitted, epsilon: float) -> Band:
    scale, level = LocalScale.of(fitted), 1 - epsilon
    offsets, left_out = _quantiles(fitted, scale, level), np.zeros(fitted.loss.outputs)
    for at, bulk in enumerate(fitted.bulks):
        middle = np.mean(_sound_residuals(fitted, scale, at))
        degrees = np.count_nonzero(bulk.sound) - fitted.basis.rank
        point = stdtrit(degrees, (1 + level) / 2) if degrees > 0 else np.inf
        offsets[at] = (
            np.minimum(offsets[at, 0], middle - point),
            np.maximum(offsets[at, 1], middle + point),
        )
        left_out[at] = 1 - bulk.sound.mean()
    return Band(epsilon, fitted.coefficients, scale, offsets, left_out, proved=False)


def _quantiles(fitted: Fitted, scale: LocalScale, level: float) -> Array:
    """Return, (m, 2), the ends that hold `level` of the fitted sound rows, in local scales."""
    tails = [(1 - level) / 2, (1 + level) / 2]
    outputs = range(fitted.loss.outputs)
    return np.array([np.quantile(_sound_residuals(fitted, scale, at), tails) for at in outputs])


def _sound_residuals(fitted: Fitted, scale: LocalScale, output: int) -> Array:
    rows = fitted.sound_rows(output)
    scales = scale(fitted.data.design.matrix[rows])[:, output]
    standardised: Array = fitted.residuals[rows, output] / scales
    return standardised
