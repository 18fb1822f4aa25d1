"""How far a zero-mean error of unit scale can deviate, under each assumption about its tails."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import chdtri, ndtri

from certest.common.checks import Array


class Tails(ABC):
    """Quantiles that hold for every law of a class."""

    name: str

    @abstractmethod
    def factor(self, level: Array | float, sides: int = 1) -> Array:
        """c with P(z > c) <= level, or with two `sides`, P(|z| > c) <= level."""

    @abstractmethod
    def squared_length(self, size: int, level: float) -> float:
        """tau with P(|z|^2 > tau) <= level, for a vector of this size and scale matrix I."""


class _Normal(Tails):
    name = "Gaussian"

    def factor(self, level: Array | float, sides: int = 1) -> Array:
        return np.asarray(np.maximum(-ndtri(np.divide(level, sides)), 0))

    def squared_length(self, size: int, level: float) -> float:
        return float(chdtri(size, level))


class _SubGaussian(Tails):
    name = "sub-Gaussian"

    def factor(self, level: Array | float, sides: int = 1) -> Array:
        return np.asarray(np.sqrt(2 * np.log(np.divide(sides, level))))

    def squared_length(self, size: int, level: float) -> float:
        exponent = -np.log(level)  # Hsu, Kakade and Zhang's inequality
        return float(size + 2 * np.sqrt(size * exponent) + 2 * exponent)


class _FiniteVariance(Tails):
    name = "of finite variance"

    def factor(self, level: Array | float, sides: int = 1) -> Array:
        return np.asarray(np.sqrt(np.divide(1, level) - (sides == 1)))  # Cantelli, or Chebyshev

    def squared_length(self, size: int, level: float) -> float:
        return size / level


NORMAL, SUB_GAUSSIAN, FINITE_VARIANCE = _Normal(), _SubGaussian(), _FiniteVariance()
