"""The problem step: deconvolution after the paper's section 2.4, and a blurred measured signal."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from certest.common.archive import storable
from certest.common.checks import Array
from certest.inverse.models.noise import FiniteVariance, Gaussian, Noise, SubGaussian
from certest.inverse.models.norms import ErrorNorm
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.signals import Ellitope
from certest.inverse.models.structured import convolution_matrix
from certest.inverse.models.uncertainty import Uncertainty

KERNELS = {
    "hanning": np.hanning(11)[1:-1],
    "geometric": 0.6 ** np.arange(9),
    "flat": np.ones(9),
    "jagged": np.array([5, 4, 1, 2, 1, 0.5, 0.2]),
}


@storable
@dataclass(frozen=True)
class Case:
    """A problem. With a measured `record`, errors are simulated at that record's "signal"."""

    problem: InverseProblem
    record: dict[str, Array] | None = None


def deconvolution(
    n: int,
    estimated: int,
    kernel: str | Sequence[float],
    uncertainty: str,
    gamma: float,
    sigma: float,
    noise: str,
    signals: str,
    norm: str,
) -> InverseProblem:
    """Causal convolution of a signal of length n, whose first `estimated` entries are wanted.

    "smooth" signals have sum_i i^2 (Dx)_i^2 <= 1, D being the DCT; "box" ones have 0 <= x <= 1.
    """
    weights = taps(kernel)
    if uncertainty == "dropout":
        errors = Uncertainty.dropout(gamma) if gamma else None
    else:
        errors = Uncertainty.convolution((n, n), np.full(len(weights), gamma))
    smooth = Ellitope.lp_ellipsoid(np.arange(1, n + 1)[:, None] * cosine_transform(n), 2)
    return InverseProblem(
        convolution_matrix((n, n), weights),
        B=np.eye(estimated, n),
        uncertainty=errors,
        noise=declared_noise(noise, sigma),
        signals=smooth if signals == "smooth" else Ellitope.box(0, np.ones(n)),
        norm=ErrorNorm.linf(estimated) if norm == "linf" else None,
    )


def taps(kernel: str | Sequence[float]) -> Array:
    """Return a named kernel scaled to sum 1, or the given taps as they are."""
    if isinstance(kernel, str):
        return np.asarray(KERNELS[kernel] / KERNELS[kernel].sum())
    return np.asarray(kernel, dtype=float)


def cosine_transform(n: int) -> Array:
    """Return the (n, n) matrix of the orthonormal DCT-II."""
    rows = np.cos(np.pi * np.outer(np.arange(n), np.arange(n) + 0.5) / n)
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))


def declared_noise(name: str, sigma: float, covariance: Array | None = None) -> Noise:
    """Return the noise class that a configuration calls `name`."""
    if name == "gaussian":
        return Gaussian(sigma, covariance=covariance)
    if name == "finite_variance":
        return FiniteVariance(sigma, covariance=covariance)
    return SubGaussian(sigma, independent=name == "independent", covariance=covariance)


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


def record(n: int) -> dict[str, Array]:
    """Return the last n "years" and their "signal".

    The yearly sunspot numbers of 1700-2008 are in the public domain. They come from NOAA's National
    Geophysical Data Center, and ship with statsmodels.
    """
    from statsmodels.datasets import sunspots  # slow to import

    table = sunspots.load_pandas().data
    if n > len(table):
        raise ValueError(f"n is {n}, but the record has only {len(table)} years.")
    return {"years": table["YEAR"].to_numpy()[-n:], "signal": table["SUNACTIVITY"].to_numpy()[-n:]}
