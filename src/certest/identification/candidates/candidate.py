"""A fitted model, as the choice among models sees it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from certest.common.checks import Array
from certest.identification.arx import Dynamics, Orders, feedback, largest_pole
from certest.identification.noise_model import robust_weights
from certest.identification.readings.segments import Segments


@dataclass(frozen=True, eq=False)
class Candidate(ABC):
    """A model of the m outputs of `segments`, in their standardised units.

    `held_out` is its free run over each of the segments' blocks, when fitted to the rest.
    """

    method: ClassVar[str]
    segments: Segments
    orders: Orders
    parameters: Array  # (n + 1, m), with the offset last
    errors: Array  # (S, m, T), of its one-step predictions
    weights: Array  # (S, m, T), of the errors in the loss
    held_out: Array  # (S, m, T)

    @property
    @abstractmethod
    def label(self) -> str:
        """The method, as the table of candidates names it."""

    @abstractmethod
    def refitted(self, segments: Segments) -> "Candidate":
        """Fit the same orders to other `segments`."""

    @abstractmethod
    def covariance(self) -> Array:
        """The asymptotic covariance of the raveled parameters."""

    @property
    def a(self) -> Array:
        return feedback(self.parameters[:-1].T, self.orders.na)

    @property
    def size(self) -> int:
        """The number of coefficients in each output's prediction."""
        return len(self.parameters)

    @cached_property
    def dynamics(self) -> Dynamics:
        return self.segments.in_users_units(self.orders, self.parameters)

    @cached_property
    def largest_pole(self) -> float:
        return largest_pole(self.a)

    @cached_property
    def log_variance(self) -> float:
        """The logarithm of the errors' robust variance, averaged over the outputs."""
        weights = robust_weights(self.errors, 1.0 * (self.weights > 0), self.segments.floors)
        sums = (weights * self.errors**2).sum(axis=(0, 2))
        variances = sums / np.fmax(weights.sum(axis=(0, 2)), 1e-300)
        return float(np.log(np.fmax(variances, self.segments.least_variances)).mean())

    @cached_property
    def trust(self) -> Array:
        """The weights, scaled so that an error of ordinary size has 1."""
        return np.asarray(self.weights / (self.weights.max(axis=(0, 2), keepdims=True) + 1e-300))
