"""Deconvolution problems, after section 2.4 of Bekri, Juditsky and Nemirovski."""

from collections.abc import Sequence

import numpy as np

from certest.common.checks import Array
from certest.inverse.models.noise import FiniteVariance, Gaussian, Noise, SubGaussian
from certest.inverse.models.norms import ErrorNorm
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.signals import Ellitope
from certest.inverse.models.uncertainty import Uncertainty, convolution_matrix

KERNELS = {
    "hanning": np.hanning(11)[1:-1],
    "geometric": 0.6 ** np.arange(9),
    "flat": np.ones(9),
    "jagged": np.array([5, 4, 1, 2, 1, 0.5, 0.2]),
}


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
