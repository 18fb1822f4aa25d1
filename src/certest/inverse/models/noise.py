"""What is assumed of the noise xi and, with it, of the perturbation's coefficients eta."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy.linalg import block_diag
from scipy.special import gammainccinv, gammaincinv

from certest.common.archive import storable
from certest.common.checks import Array, flag, nonnegative
from certest.inverse.models.limits import limited_array, require_magnitude, require_square
from certest.inverse.models.semidefinite import root, symmetric
from certest.inverse.models.tails import FINITE_VARIANCE, NORMAL, SUB_GAUSSIAN, Tails

_LARGEST_EXACT_COUNT = 1e5  # past it, SciPy's series for the lower gamma function stops early


class Noise(ABC):
    """A class of noise. It has up to three parts, and each is absent unless it is overridden.

    They are an additive error with a `scale_matrix`, an error of any pattern within `limits`,
    and an error that depends on the readings' own means, which `means` undoes.
    """

    tails: ClassVar[Tails]  # of the additive error, and of the matrix's random errors
    independent: bool  # whether the noise is independent of those

    @abstractmethod
    def describe(self) -> str:
        """The assumption, as a clause."""

    @abstractmethod
    def check_size(self, m: int) -> None:
        """Raise unless this can be the noise of m readings."""

    @abstractmethod
    def averaged(self, samples: int) -> Self:
        """The noise of the mean of so many independent repeats."""

    @abstractmethod
    def in_parts(self) -> Self:
        """The noise of complex readings, as their real parts above their imaginary ones."""

    def scale_matrix(self, m: int) -> Array:
        """N, of shape (m, m)."""
        require_square("This computation", m)
        return np.diag(self.variances(m))

    def variances(self, m: int) -> Array:
        """The diagonal (m,) of N."""
        return np.zeros(m)

    @property
    def is_uncorrelated(self) -> bool:
        """Whether N is diagonal."""
        return True

    def limits(self, m: int) -> Array:
        """(m,)."""
        return np.zeros(m)

    def means(self, readings: Array, level: float) -> tuple[Array, Array]:
        """Ends that hold each reading, less the third part, with probability 1 - level."""
        return readings, readings

    def scaled(self, factor: float) -> "Self | None":
        """The noise at `factor` times its level, if it has a level to change."""
        return None


@dataclass(frozen=True, eq=False)
class AdditiveNoise(Noise):
    """Zero-mean xi with scale matrix sigma^2 covariance, and zero-mean eta with scale matrix I.

    Rounding to steps of `resolution` need not have mean zero or be independent, so it is allowed
    for in the worst pattern.
    """

    sigma: float
    independent: bool = False
    _: KW_ONLY
    covariance: Any = field(default=None, repr=False)
    resolution: float = field(default=0.0, repr=False)

    def __post_init__(self) -> None:
        if np.ndim(self.sigma):
            raise ValueError(
                "sigma must be one number. For a level for each observation, "
                "pass sigma=1 and covariance=levels**2."
            )
        object.__setattr__(self, "sigma", nonnegative("sigma", self.sigma))
        require_magnitude("sigma", self.sigma)
        object.__setattr__(self, "resolution", nonnegative("resolution", self.resolution))
        require_magnitude("resolution", self.resolution)
        object.__setattr__(self, "independent", flag("independent", self.independent))
        if self.covariance is not None:
            object.__setattr__(self, "covariance", _covariance(self.covariance))

    def describe(self) -> str:
        size = "scale" if self.tails is SUB_GAUSSIAN else "standard deviation"
        level = f"{size} {self.sigma:g}" if self.covariance is None else "the declared covariance"
        rounding = f"; readings are then rounded in steps of {self.resolution:.3g}"
        return (
            f"the noise has mean zero and is {self.tails.name}, with {level}"
            f"{rounding if self.resolution else ''}"
        )

    def check_size(self, m: int) -> None:
        if self.covariance is not None and len(self.covariance) != m:
            raise ValueError(
                f"The noise's covariance must have side {m}, one for each row of A, "
                f"not {len(self.covariance)}."
            )

    def averaged(self, samples: int) -> Self:
        return self.scaled(samples**-0.5)

    def in_parts(self) -> Self:
        if self.covariance is None:
            return self
        both = self.covariance, self.covariance
        joined = np.concatenate(both) if self.covariance.ndim == 1 else block_diag(*both)
        return replace(self, covariance=joined)

    def scale_matrix(self, m: int) -> Array:
        return super().scale_matrix(m) if self.is_uncorrelated else self.sigma**2 * self.covariance

    def variances(self, m: int) -> Array:
        given = np.ones(m) if self.covariance is None else self.covariance
        return np.asarray(self.sigma**2 * (given if given.ndim == 1 else given.diagonal()))

    @cached_property
    def is_uncorrelated(self) -> bool:
        return self.covariance is None or self.covariance.ndim == 1 or _is_diagonal(self.covariance)

    def limits(self, m: int) -> Array:
        return np.full(m, self.resolution / 2)

    def scaled(self, factor: float) -> Self:
        return replace(self, sigma=self.sigma * factor)


@storable
@dataclass(frozen=True, eq=False)
class FiniteVariance(AdditiveNoise):
    """Noise of mean zero, of which only the variance is bounded.

    The covariance of the noise is at most ``sigma**2 * covariance``, and that of the coefficients
    of the matrix's errors at most the identity. Tails may be heavy.

    Parameters
    ----------
    sigma : float
        The standard deviation of each reading.
    independent : bool, default False
        Whether the noise is independent of the matrix's errors, which lowers the bounds.
    covariance, resolution : object
        As in `Gaussian`.

    Examples
    --------
    >>> import certest as ce
    >>> ce.FiniteVariance(0.1).describe()
    'the noise has mean zero and is of finite variance, with standard deviation 0.1'
    """

    tails = FINITE_VARIANCE


@storable
@dataclass(frozen=True, eq=False)
class SubGaussian(AdditiveNoise):
    """Noise of mean zero, whose tails are no heavier than normal ones.

    For every vector t, ``E exp(t' xi) <= exp(sigma**2 |t|**2 / 2)``. The same holds, with a sigma
    of 1, for the coefficients of the matrix's errors.

    Parameters
    ----------
    sigma : float
        The sub-Gaussian scale. Independent errors within [-a, a] have a scale of at most a. That
        of a skewed error can exceed its standard deviation.
    independent : bool, default False
        Whether the noise is independent of the matrix's errors, which lowers the bounds.
    covariance, resolution : object
        As in `Gaussian`.

    Examples
    --------
    >>> import certest as ce
    >>> ce.SubGaussian(0.1).describe()
    'the noise has mean zero and is sub-Gaussian, with scale 0.1'
    """

    tails = SUB_GAUSSIAN


@storable
@dataclass(frozen=True, eq=False)
class Gaussian(AdditiveNoise):
    """Normal noise of mean zero. The matrix's errors are normal too, and independent of it.

    Parameters
    ----------
    sigma : float
        The standard deviation of each reading.
    covariance : array_like (m,) or (m, m), optional
        A variance for each reading, or a covariance matrix. It is multiplied by ``sigma**2``.
    resolution : float, default 0
        The step to which the readings were then rounded. The bounds hold for every pattern of
        rounding. Only `design_intervals` and `design_linear` take it.

    Examples
    --------
    >>> import numpy as np, certest as ce
    >>> error_bars = np.array([0.1, 0.1, 0.5])
    >>> ce.Gaussian(1, covariance=error_bars**2).variances(3).round(2)
    array([0.01, 0.01, 0.25])
    >>> eight_bits = ce.Gaussian(0.005, resolution=1 / 255)
    """

    tails = NORMAL
    independent: bool = field(default=True, init=False)


@storable
@dataclass(frozen=True, eq=False)
class Bounded(Noise):
    """Noise within a limit, in any pattern, even a fixed and adverse one.

    Only `design_intervals` takes it. Random errors of the matrix are then normal.

    Parameters
    ----------
    limit : float or array_like (m,)
        The largest absolute error of each reading.

    Examples
    --------
    >>> import certest as ce
    >>> ce.Bounded(0.5).describe()
    'the noise in each reading is at most 0.5, in any pattern'
    """

    limit: Any
    tails = NORMAL
    independent = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "limit", _levels("limit", self.limit))

    def describe(self) -> str:
        limit = "its declared limit" if self.limit.ndim else f"{self.limit:g}"
        return f"the noise in each reading is at most {limit}, in any pattern"

    def check_size(self, m: int) -> None:
        _check_length("limit", self.limit, m)

    def averaged(self, samples: int) -> Self:
        return self

    def in_parts(self) -> Self:
        return replace(self, limit=np.tile(self.limit, 2)) if self.limit.ndim else self

    def limits(self, m: int) -> Array:
        return np.broadcast_to(self.limit, m)

    def scaled(self, factor: float) -> Self:
        return replace(self, limit=self.limit * factor)


@storable
@dataclass(frozen=True, eq=False)
class Poisson(Noise):
    """Independent counts whose means are ``A x + background``.

    Only `design_intervals` takes it. Random errors of the matrix are then normal.

    Parameters
    ----------
    background : float or array_like (m,), default 0
        The mean count without any signal, if that is known exactly.
    background_counts : int or array_like (m,), optional
        In its place, counts of the background alone. Each reading has its own, or one count gives
        the level of a background whose shape is `background_scale`.
    background_scale : float or array_like (m,), optional
        A reading's mean background over the mean of its background count, such as the ratio of
        the two exposures.
    exposures : int, default 1
        How many counts a reading is the mean of. A design for repeats sets this itself.

    Examples
    --------
    >>> import certest as ce
    >>> ce.Poisson(background_counts=[52, 33], background_scale=0.04).background
    array([2.08, 1.32])
    """

    background: Any = 0
    background_counts: Any = field(default=None, kw_only=True, repr=False)
    background_scale: Any = field(default=None, kw_only=True, repr=False)
    exposures: int = field(default=1, kw_only=True, repr=False)
    tails = NORMAL
    independent = True

    def __post_init__(self) -> None:
        background, scale = _levels("background", self.background), self.background_scale
        if self.background_counts is not None:
            counts = _levels("background_counts", self.background_counts)
            if scale is None:
                raise ValueError(
                    "background_counts needs background_scale; 1 if exposures are equal."
                )
            scale = _levels("background_scale", scale)
            if (counts % 1).any():
                raise ValueError(
                    "background_counts must be the raw counts, which are whole numbers."
                )
            if counts.ndim and scale.ndim and len(counts) != len(scale):
                raise ValueError("background_counts and background_scale must have one length.")
            if background.any() and not np.array_equal(background, scale * counts):
                raise ValueError("Give either a known background or background_counts, not both.")
            vars(self).update(background_counts=counts, background_scale=scale)
            background = np.asarray(scale * counts)
        elif scale is not None:
            raise ValueError("background_scale goes with background_counts.")
        object.__setattr__(self, "background", background)

    def describe(self) -> str:
        if self.background_counts is not None:
            return "the readings and the background counts are independent Poisson counts"
        background = ", with the declared background" * bool(self.background.any())
        return f"the readings are independent Poisson counts{background}"

    def check_size(self, m: int) -> None:
        _check_length("background", self.background, m)

    def averaged(self, samples: int) -> Self:
        return replace(self, exposures=self.exposures * samples)

    def in_parts(self) -> Self:
        raise ValueError("Poisson counts are real, but A is complex.")

    def counts(self, readings: Array) -> Array:
        """The counts behind `readings`, summed over the exposures."""
        return np.asarray(np.maximum(np.rint(readings * self.exposures), 0))

    def means(self, readings: Array, level: float) -> tuple[Array, Array]:
        """Garwood's exact interval of each mean, less the background."""
        counts, places = np.unique(self.counts(readings), return_inverse=True)
        low = np.where(counts > 0, gammaincinv(np.maximum(counts, 1), level / 2), 0) * (1 - 1e-12)
        # Phi(-z) bounds P(count >= k) once the deviance of k - 1 reaches z^2 (Zubkov and Serov),
        # and that deviance is at least (k - 1 - mean)^2 / (k - 1).
        below = np.maximum(counts - 1, 0)
        bounded = (below - NORMAL.factor(level, 2) * np.sqrt(below)) * (1 - 1e-12)
        low = np.where(counts > _LARGEST_EXACT_COUNT, bounded, low)
        high = gammainccinv(counts + 1, level / 2) * (1 + 1e-12)
        first, second = (end[places] / self.exposures - self.background for end in (low, high))
        return first, second


def _covariance(value: Any) -> Array:
    """A matrix, or variances. A sparse diagonal matrix gives its variances."""
    if hasattr(value, "toarray") and len(shape := value.shape) == 2 and shape[0] == shape[1]:
        value = value.diagonal() if _is_diagonal(value) else value
    given = limited_array("covariance", value, 1, 2, power=2)
    if given.ndim == 2:
        root("covariance", given := symmetric("covariance", given))
    elif given.min() < 0:
        raise ValueError(
            f"covariance must be positive semidefinite, but it has the variance {given.min():g}."
        )
    return given


def _is_diagonal(matrix: Any) -> bool:
    return bool((matrix != 0).sum() == np.count_nonzero(matrix.diagonal()))


def _levels(name: str, value: Any) -> Array:
    levels = limited_array(name, value, 0, 1)
    if levels.min() < 0:
        raise ValueError(f"{name} must be at least 0, but its least is {levels.min():g}.")
    return levels


def _check_length(name: str, levels: Array, m: int) -> None:
    if levels.ndim and len(levels) != m:
        raise ValueError(
            f"The noise's {name} must be one number, or {m}, one for each row of A, "
            f"not {len(levels)}."
        )
