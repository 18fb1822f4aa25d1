"""Limits on the values and the differences of signals and pictures of any size."""

from dataclasses import dataclass, replace
from math import prod, sqrt

import numpy as np
from numpy.typing import ArrayLike

from certest.common.archive import storable
from certest.common.checks import Array, nonnegative, real_array
from certest.inverse.models.limits import require_magnitude

FEWEST_MEASURED = 5  # more than a picture has channels


@storable
@dataclass(frozen=True, eq=False)
class GridLimit:
    """|d / radius|_p <= 1, where d is x - centre at order 0, or else the differences of x."""

    order: int
    p: float
    radius: Array  # one number, or at order 0 one for each unknown
    periodic: bool = False  # whether the differences wrap around each axis

    def images(self, z: Array, shape: tuple[int, ...]) -> Array:
        """d / radius, of shape (..., count), for flattened signals z (..., n)."""
        if not self.order:
            return z / self.radius
        batch, parts = z.shape[:-1], []
        for axis in range(-len(shape), 0):
            grid = z.reshape(*batch, *shape)
            if self.periodic:
                grid = grid.take(np.arange(shape[axis] + self.order), axis, mode="wrap")
            parts.append(np.diff(grid, self.order, axis).reshape(*batch, -1))
        return np.asarray(np.concatenate(parts, axis=-1) / self.radius)

    def count(self, shape: tuple[int, ...]) -> int:
        """The length of d."""
        if not self.order:
            return prod(shape)
        lost = 0 if self.periodic else self.order
        return sum(prod(shape) // size * max(size - lost, 0) for size in shape)


def roughness_limits(
    example: ArrayLike, shape: tuple[int, ...], margin: float, periodic: bool
) -> tuple[GridLimit, ...]:
    """The limits of `Ellitope.as_rough_as`. The `example` ends in as many axes as `shape` has."""
    values = real_array("example", example, len(shape), len(shape) + 1)
    sizes = values.shape[-len(shape) :]
    if min(*sizes, *shape) < FEWEST_MEASURED:
        advice = " Put colour channels first." * (values.ndim == 3)
        raise ValueError(
            f"The example and the signals need {FEWEST_MEASURED} samples along each axis, but "
            f"have {sizes} and {shape}.{advice}"
        )
    require_magnitude("example", float(np.abs(values).max()))
    require_magnitude("margin", nonnegative("margin", margin))
    limits = []
    for order in (1, 2):
        unit = GridLimit(order, 2.0, np.ones(()), periodic)
        largest = np.linalg.norm(unit.images(values.reshape(-1, prod(sizes)), sizes), axis=1).max()
        radius = margin * largest * sqrt(unit.count(shape) / unit.count(sizes))
        if not radius:
            raise ValueError(f"The margin, or the example's differences of order {order}, are 0.")
        limits.append(replace(unit, radius=np.asarray(radius)))
    return tuple(limits)
