"""The loss (7) of a residual row, max(0, |r|_p - dead zone), and its tilt for a quantile."""

from dataclasses import dataclass

import numpy as np

from certest.common.checks import Array, nonnegative, real_number

SHORT_AXIS = 16


def lengths(rows: Array, norm: float) -> Array:
    """Return the l_p norm (N,) of each of `rows`, (N, m), without overflow."""
    # NumPy reduces along a short axis quickly only if it is the outer one.
    sizes = np.abs(rows, order="F" if rows.shape[1] <= SHORT_AXIS else "K")
    if rows.shape[1] == 1:
        return np.asarray(sizes[:, 0])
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
    """max(0, |r|_norm - dead_zone), for residual rows with `outputs` entries.

    For the quantile tau it is |r| + tilt r in each entry, with tilt = 2 tau - 1. That is twice
    Koenker and Bassett's check function.
    """

    norm: float
    dead_zone: float
    outputs: int
    tilt: float = 0.0

    @classmethod
    def checked(
        cls, norm: object, dead_zone: object, outputs: int, quantile: object = None
    ) -> "Loss":
        """Build the loss from a user's arguments. With one output, every norm is the l1 norm."""
        power, zone = real_number("norm", norm), nonnegative("dead_zone", dead_zone)
        if power < 1:
            raise ValueError(f"norm must be at least 1, such as 1, 2 or inf, not {power:g}.")
        if quantile is None:
            return cls(power if outputs > 1 else 1.0, zone, outputs)
        if not 0 < (level := real_number("quantile", quantile)) < 1:
            raise ValueError(
                f"quantile must lie strictly between 0 and 1, such as 0.9, not {level:g}."
            )
        if zone:
            raise ValueError("A quantile has no dead zone. Give one or the other.")
        return cls(1.0, 0.0, outputs, 2 * level - 1)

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
        if self.tilt:
            sizes += self.tilt * np.einsum("kj->k", residuals)
        return np.maximum(sizes - self.dead_zone, 0) if self.dead_zone else sizes

    def gradients(self, residuals: Array) -> Array:
        """Return a subgradient (N, m) of the loss at each row of `residuals`."""
        sizes = lengths(residuals, self.norm)[:, None]
        slopes: Array = np.sign(residuals) * (sizes > self.dead_zone)
        if self.norm == 1:
            return slopes + self.tilt
        relative = np.abs(residuals) / np.maximum(sizes, 1e-300)
        return slopes * (relative == 1 if self.norm == np.inf else relative ** (self.norm - 1))
