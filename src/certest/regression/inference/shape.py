"""What the residuals say about the model: a floor, a bend or skew, and what to try."""

import numpy as np
from scipy.special import chdtri

from certest.common.checks import Array
from certest.common.wording import abridged
from certest.regression.models.basis import build_basis
from certest.regression.models.spread import curve_features

# These decide only what a summary mentions. Each finding must be both large and significant.
AT_THE_LIMIT = 0.2  # of the responses
BEND = 0.05  # the share of the variance of the residuals' signs that a curve explains
SKEW = 0.3  # 0 for a symmetric law, 0.56 for the exponential
LEVEL, FEWEST_ROWS = 1e-3, 20


def shape_remarks(
    name: str, columns: list[str], design: Array, responses: Array, standardised: Array
) -> list[str]:
    """Return sentences about the output `name`, from a sample of its sound rows.

    `standardised`, (M,), are the residuals over their local standard deviation.
    """
    if len(responses) < FEWEST_ROWS or not np.ptp(responses):
        return []
    for word, limit in (("least", responses.min()), ("greatest", responses.max())):
        if (share := np.mean(responses == limit)) >= AT_THE_LIMIT:
            return [
                f"{share:.0%} of {name} is at its {word} value, {limit:g}, and a straight line "
                "cannot follow such a limit. Try a quantile that lies clear of it, or a model of "
                "the other rows."
            ]
    remarks = []
    if bent := [columns[at] for at in _bent_columns(design, len(columns), standardised)]:
        remarks.append(
            f"The residuals of {name} bend with {abridged(bent, 3)}. Try a logarithm, a square or "
            "a spline there."
        )
    low, middle, high = np.quantile(standardised, [0.05, 0.5, 0.95])
    skewness = low + high - 2 * middle
    if abs(skewness) > max(SKEW, 3.3 / np.sqrt(len(responses))) * (high - low):
        advice = "its logarithm" if skewness > 0 and responses.min() > 0 else "a transformation"
        side = "right" if skewness > 0 else "left"
        remarks.append(
            f"The residuals of {name} are skewed to the {side}, so its median and its mean differ. "
            f"Try {advice}, or quantiles."
        )
    return remarks


def _bent_columns(design: Array, count: int, residuals: Array) -> list[int]:
    """Return the columns that fail the score test for an added curve, the worst first."""
    linear = build_basis(design, None, intercept=False).whitened()
    signs = np.sign(residuals - np.median(residuals))
    signs -= linear @ (signs @ linear)
    shares = np.zeros(count)
    for at in range(count):
        curves = curve_features(design[:, at]).T
        axes, sizes, _ = np.linalg.svd(curves - linear @ (linear.T @ curves), full_matrices=False)
        shares[at] = np.sum((signs @ axes[:, sizes > 1e-3]) ** 2) / len(signs)
    least = max(BEND, chdtri(2, LEVEL / max(count, 1)) / len(signs))
    return [int(at) for at in np.argsort(-shares) if shares[at] > least]
