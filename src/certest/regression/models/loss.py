"""The loss (7) of a residual row: max(0, |r|_p - dead zone)."""

from dataclasses import dataclass

import numpy as np

from certest.common.checks import Array, nonnegative, real_number

SHORT_AXIS = 16


def lengths(rows: Array, norm: float) -> Array:
    """Return the l_p norm (N,) of each of `rows`, (N, m), without overflow."""
    # NumPy reduces along a short axis quickly only if it is the outer one.
    sizes = np.abs(rows, order="F" if rows.shape[1] <= SHORT_AXIS else "K")
    if norm == 1:
        total: Array = sizes.sum(axis=1)
        return total
    largest: Array = sizes.max(axis=1)
    if norm == np.inf:
        return largest
    sizes /= np.where(largest > 0, largest, 1)[:, None]
    scaled: Array = largest * (sizes**norm).sum(axis=1) ** (1 / norm)
    return scaled


@dataclass(frozen=True)
class Loss:
    """max(0, |r|_norm - dead_zone), for residual rows with `outputs` entries."""

    norm: float
    dead_zone: float
    outputs: int

    @classmethod
    def checked(cls, norm: object, dead_zone: object, outputs: int) -> "Loss":
        """Build the loss from a user's arguments. With one output, every norm is the l1 norm."""
        power = real_number("norm", norm)
        if power < 1:
            raise ValueError(f"norm must be at least 1, such as 1, 2 or inf, not {power:g}.")
        return cls(power if outputs > 1 else 1.0, nonnegative("dead_zone", dead_zone), outputs)

    @property
    def dual_norm(self) -> float:
        """The q with 1/p + 1/q = 1."""
        return np.inf if self.norm == 1 else 1 / (1 - 1 / self.norm)

    @property
    def separable(self) -> bool:
        """Whether the outputs can be fitted one by one."""
        return self.outputs == 1 or (self.norm == 1 and self.dead_zone == 0)

    def values(self, residuals: Array) -> Array:
        """Return the loss (N,) of each row of `residuals`, (N, m)."""
        sizes = lengths(residuals, self.norm)
        return np.maximum(sizes - self.dead_zone, 0) if self.dead_zone else sizes

    def gradients(self, residuals: Array) -> Array:
        """Return a subgradient (N, m) of the loss at each row of `residuals`."""
        sizes = lengths(residuals, self.norm)[:, None]
        slopes: Array = np.sign(residuals) * (sizes > self.dead_zone)
        if self.norm == 1:
            return slopes
        relative = np.abs(residuals) / np.maximum(sizes, 1e-300)
        return slopes * (relative == 1 if self.norm == np.inf else relative ** (self.norm - 1))
