"""Boxes, balls and limits on roughness, for signals and pictures of any size."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod, sqrt
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from certest.common.archive import storable
from certest.common.checks import Array, nonnegative, real_array
from certest.inverse.models.limits import LARGEST_SIDE, require_magnitude, require_room
from certest.inverse.models.sets import Intersection, SignalSet
from certest.inverse.models.shapes import as_points
from certest.inverse.models.signals import Ellitope, joined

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


def _formed(name: str) -> Any:
    """One of `Ellitope`'s fields, which is no longer stored, and is formed when it is read."""
    return property(lambda self: getattr(self.dense, name))


@storable
@dataclass(frozen=True, eq=False, repr=False, init=False)
class GridEllitope(Ellitope):
    """An ellitope that is stated by `limits`. Only a dense problem makes it form its matrices.

    Pictures are flattened row by row.
    """

    rows: ClassVar[Array] = _formed("rows")  # type: ignore[misc]
    starts: ClassVar[Any] = _formed("starts")  # type: ignore[misc]
    exponents: ClassVar[Array] = _formed("exponents")  # type: ignore[misc]
    centre: ClassVar[Array] = _formed("centre")  # type: ignore[misc]

    shape: tuple[int, ...]
    limits: tuple[GridLimit, ...]
    middle: Array  # the centre: one number, or one for each unknown

    def __init__(
        self, shape: tuple[int, ...], limits: tuple[GridLimit, ...], middle: Array
    ) -> None:
        vars(self).update(shape=shape, limits=limits, middle=middle)

    @property
    def dimension(self) -> int:
        return prod(self.shape)

    @cached_property
    def dense(self) -> Ellitope:
        """The same set, by its matrices."""
        if (n := self.dimension) > LARGEST_SIDE:
            raise ValueError(
                f"A set of {n:,} unknowns is past the limit of {LARGEST_SIDE:,} for dense "
                "matrices. For a blur, state A as a Convolution and use design_linear."
            )
        require_room("The signal set", n * sum(each.count(self.shape) for each in self.limits))
        centre, parts = np.full(n, self.middle), []
        for limit in self.limits:
            rows = np.ascontiguousarray(limit.images(np.eye(n), self.shape).T)
            starts = np.arange(len(rows) if limit.p == np.inf else 1)
            exponents = np.full(len(starts), 2.0 if limit.p == np.inf else limit.p)
            parts.append(Ellitope(rows, starts, exponents, centre))
        return joined(parts, np.vstack([part.rows for part in parts]), centre)

    @cached_property
    def _bounded(self) -> bool:
        return any(limit.order == 0 for limit in self.limits)

    def about(self, centre: Array) -> "GridEllitope":
        """The same set with that centre, if it can take it: differences ignore any constant."""
        if self._bounded or np.ptp(centre):
            return self
        return GridEllitope(self.shape, self.limits, np.asarray(centre.flat[0]))

    def __and__(self, other: SignalSet) -> SignalSet:
        if not isinstance(other, GridEllitope) or self.dimension != other.dimension:
            return super().__and__(other)
        shape = max(self.shape, other.shape, key=len)
        if not (self.fits(shape) and other.fits(shape)):
            raise ValueError(
                f"Intersected sets must have one shape, not {self.shape} and {other.shape}."
            )
        first = self.about(other.middle)
        second = other.about(first.middle)
        if (first.middle != second.middle).any():
            return Intersection((self, other))
        return GridEllitope(shape, first.limits + second.limits, first.middle)

    def fits(self, shape: tuple[int, ...]) -> bool:
        """Whether the limits mean the same for a signal of this shape."""
        is_flat = len(self.shape) == 1 and not any(limit.order for limit in self.limits)
        return self.shape == shape or (is_flat and self.dimension == prod(shape))

    def gauge(self, x: ArrayLike) -> Array:
        """For points (..., n) or pictures, a number that is at most 1 exactly within the set."""
        z, gauges = as_points(x, self.shape) - self.middle, []
        for limit in self.limits:
            sizes = np.abs(limit.images(z, self.shape))
            largest = np.maximum(sizes.max(axis=-1, keepdims=True), np.finfo(float).tiny)
            gauges.append(largest[..., 0] * np.linalg.norm(sizes / largest, limit.p, axis=-1))
        return np.asarray(np.max(gauges, axis=0))

    def contains(self, x: ArrayLike, tol: float = 1e-9) -> NDArray[np.bool_]:
        if len(self.shape) == 1 and self.dimension <= LARGEST_SIDE:
            return super().contains(x, tol)
        return np.asarray(self.gauge(x) <= 1 + nonnegative("tol", tol))

    def __repr__(self) -> str:
        if len(self.shape) == 1 and self.dimension <= LARGEST_SIDE:
            return super().__repr__()
        return f"Ellitope(shape={self.shape}, limits={len(self.limits)})"


def as_rough_as(
    example: ArrayLike, shape: tuple[int, ...], margin: float, periodic: bool
) -> GridEllitope:
    """`Ellitope.as_rough_as`, for an `example` (..., *sizes) with as many sizes as `shape`."""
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
    return GridEllitope(shape, tuple(limits), np.zeros(()))
