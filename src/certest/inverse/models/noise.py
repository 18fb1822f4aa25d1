"""What is assumed of the noise xi and, with it, of the perturbation's coefficients eta."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from certest.common.archive import storable
from certest.common.checks import Array, flag, nonnegative
from certest.inverse.models.forms import root, symmetric
from certest.inverse.models.limits import limited_array, require_magnitude


@dataclass(frozen=True, eq=False)
class Noise:
    """Zero-mean xi with scale matrix sigma^2 covariance, and zero-mean eta with scale matrix I.

    `covariance` is an (m, m) matrix, or m variances; the default is the identity.
    `independent` declares that xi is independent of eta.
    """

    sigma: float
    independent: bool = False
    _: KW_ONLY
    covariance: Any = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if np.ndim(self.sigma):
            raise ValueError(
                "sigma must be one number. For a level for each observation, "
                "pass sigma=1 and covariance=levels**2."
            )
        object.__setattr__(self, "sigma", nonnegative("sigma", self.sigma))
        require_magnitude("sigma", self.sigma)
        object.__setattr__(self, "independent", flag("independent", self.independent))
        if self.covariance is not None:
            given = limited_array("covariance", self.covariance, 1, 2, power=2)
            matrix = symmetric("covariance", np.diag(given) if given.ndim == 1 else given)
            root("covariance", matrix)
            object.__setattr__(self, "covariance", matrix)

    def scale_matrix(self, m: int) -> Array:
        """sigma^2 covariance, of shape (m, m)."""
        return self.sigma**2 * (np.eye(m) if self.covariance is None else self.covariance)


@storable
@dataclass(frozen=True, eq=False)
class FiniteVariance(Noise):
    """Only second moments are bounded, equation (12): E xi xi' <= sigma^2 I, E eta eta' <= I."""


@storable
@dataclass(frozen=True, eq=False)
class SubGaussian(Noise):
    """Equations (4)-(5): E exp(t'xi) <= exp(sigma^2 |t|^2 / 2), E exp(t'eta) <= exp(|t|^2 / 2)."""


@storable
@dataclass(frozen=True, eq=False)
class Gaussian(Noise):
    """xi and eta are normal, and independent of each other."""

    independent: bool = field(default=True, init=False)
