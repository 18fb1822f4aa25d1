"""A fitted model, as the choice among models sees it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from certest.common.checks import Array
from certest.identification.arx import Dynamics, Orders, feedback, largest_pole
from certest.identification.noise_model import correlation_time
from certest.identification.readings.segments import Segments

# A free run whose errors are correlated can follow a disturbance by bending its slow modes, and
# then runs badly on new data. Real records needed so many independent errors for each coefficient.
ERRORS_PER_COEFFICIENT = 20


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model of the m outputs of `segments`, in their standardised units.

    `held_out` is its free run over each of the segments' blocks, when fitted to the rest.
    """

    segments: Segments
    orders: Orders
    method: str  # "arx" or "output-error"
    parameters: Array  # (n + 1, m), with the offset last
    errors: Array  # (S, m, T), those whose loss was minimised
    weights: Array  # (S, m, T), of the errors in that loss
    held_out: Array  # (S, m, T)
    ridge: float = 0.0
    whitener: Array = field(default_factory=lambda: np.ones(1))  # the errors went through it

    @property
    def a(self) -> Array:
        return feedback(self.parameters[:-1].T, self.orders.na)

    @property
    def size(self) -> int:
        """The number of coefficients in each output's equation."""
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
        sums = (self.weights * self.errors**2).sum(axis=(0, 2))
        variances = sums / np.fmax(self.weights.sum(axis=(0, 2)), 1e-300)
        return float(np.log(np.fmax(variances, self.segments.least_variances)).mean())

    @cached_property
    def correlation_time(self) -> float:
        return correlation_time(self.errors, self.trust, self.segments.floors)

    @property
    def is_exact(self) -> bool:
        """Whether the errors are no larger than the sensors' rounding."""
        return bool(self.log_variance <= np.log(self.segments.least_variances).mean())

    @cached_property
    def is_disturbed(self) -> bool:
        """Whether the held-out errors are too correlated for an output-error fit to be trusted."""
        segments = self.segments
        time = correlation_time(segments.outputs - self.held_out, self.trust, segments.floors)
        return not ERRORS_PER_COEFFICIENT * self.size * (time - 1) <= segments.readings

    @cached_property
    def trust(self) -> Array:
        """The weights, scaled so that an error of ordinary size has 1."""
        return np.asarray(self.weights / (self.weights.max(axis=(0, 2), keepdims=True) + 1e-300))
