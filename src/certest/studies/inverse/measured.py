"""Blur a measured signal with an uncertain kernel."""

from collections.abc import Sequence

import numpy as np

from certest.common.checks import Array
from certest.inverse.models.noise import Gaussian
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.signals import Ellitope
from certest.inverse.models.uncertainty import Uncertainty, convolution_matrix
from certest.studies.inverse.cases import Case
from certest.studies.inverse.generators import cosine_transform, taps


def blurred(
    record: dict[str, Array],
    estimated: int,
    kernel: str | Sequence[float],
    gamma: float,
    sigma: float,
    level: float,
    spread: float,
    period: float,
) -> Case:
    """The problem whose signals have sum_i (1 + (period / p_i)^4) c_i^2 <= n spread^2.

    c is the DCT of x - level, and p_i is the period of its i-th cosine. The record must be in it.
    """
    n = len(record["signal"])
    weights = np.hypot(1, (period * np.arange(n) / (2 * n)) ** 2) / (spread * np.sqrt(n))
    signals = Ellitope.lp_ellipsoid(weights[:, None] * cosine_transform(n), 2, level)
    if (gauge := float(signals.gauge(record["signal"]))) > 1:
        raise ValueError(f"The record is outside the signal set: spread < {gauge * spread:.4g}.")
    blur = taps(kernel)
    problem = InverseProblem(
        convolution_matrix((n, n), blur),
        B=np.eye(estimated, n),
        uncertainty=Uncertainty.convolution((n, n), np.full(len(blur), gamma)),
        noise=Gaussian(sigma),
        signals=signals,
    )
    return Case(problem, record)
