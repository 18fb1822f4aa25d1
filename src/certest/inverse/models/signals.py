"""Signal sets: basic ellitopes, equation (7), about any centre."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from math import prod
from operator import and_
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import block_diag

from certest.common.archive import storable
from certest.common.checks import (
    Array,
    count,
    flag,
    nonnegative,
    number_array,
    real_array,
    real_number,
)
from certest.inverse.models.ellitope_constraints import GridLimit, RowGroups, roughness_limits
from certest.inverse.models.limits import (
    LARGEST_SIDE,
    Shape,
    as_points,
    grid_shape,
    limited_array,
    require_magnitude,
    require_room,
)
from certest.inverse.models.semidefinite import EPS, has_full_column_rank, root
from certest.inverse.models.sets import Constraints, Intersection, NormBall, SignalSet

Indices: TypeAlias = NDArray[np.int64]
HIGHEST_ORDER = 8


@storable
@dataclass(frozen=True, eq=False, repr=False)
class Ellitope(RowGroups, SignalSet):
    """The set of x with |P_g (x - centre)|_{p_g} <= 1 for every group g. Use the constructors."""

    @staticmethod
    def ellipsoid(T: ArrayLike, centre: ArrayLike | None = None) -> "Ellitope":
        """{x: (x - centre)' T (x - centre) <= 1}, for a positive definite T."""
        rows = root("T", T, "positive definite")
        if len(rows) < rows.shape[1] or not rows.any():
            raise ValueError(
                "T must be positive definite, but it is singular, so the signal set is unbounded. "
                "Add a small multiple of the identity, or intersect it with another set."
            )
        return _widened_for_rounding(Ellitope.lp_ellipsoid(rows, 2, centre))

    @staticmethod
    def ball(n: Shape, radius: float = 1.0, centre: ArrayLike | None = None) -> "Ellitope":
        """{x: |x - centre|_2 <= radius} in n dimensions, or for pictures of the shape n."""
        return Ellitope.lp_ball(n, 2, radius, centre)

    @staticmethod
    def lp_ball(
        n: Shape, p: float, radius: float = 1.0, centre: ArrayLike | None = None
    ) -> "Ellitope":
        """{x: |x - centre|_p <= radius} in n dimensions, for 2 <= p <= inf."""
        shape = grid_shape("n", n)
        point = real_array("centre", 0.0 if centre is None else centre, 0, 1, len(shape))
        require_magnitude("centre", max(float(np.abs(point).max()), 1))
        middle = _centre(point.ravel(), prod(shape)) if point.ndim else point
        return _on_grid(shape, 0, _exponent(p), _radius(radius), middle)

    @staticmethod
    def differences(
        shape: Shape, radius: float, order: int = 1, *, p: float = 2, periodic: bool = False
    ) -> "Ellitope":
        """Signals or pictures whose differences, along every axis together, have at most `radius`.

        They are those of `numpy.diff(x, order, axis)`, in the l_p norm; with `periodic` they also
        wrap around. This leaves the level free, so intersect it with a box or a ball, by `&`.
        """
        sizes, order = grid_shape("shape", shape), count("order", order)
        if order >= max(sizes) or order > HIGHEST_ORDER:
            raise ValueError(
                f"order must be below the signal's length and at most {HIGHEST_ORDER}, not {order}."
            )
        wraps = flag("periodic", periodic)
        return _on_grid(sizes, order, _exponent(p), _radius(radius), np.zeros(()), wraps)

    @staticmethod
    def as_rough_as(
        example: ArrayLike, shape: Shape, margin: float = 1.2, *, periodic: bool = False
    ) -> "Ellitope":
        """First and second `differences` of at most `margin` times a sharp `example`'s, in r.m.s.

        It may have another size, or be a batch, such as colour channels, whose roughest counts.
        """
        sizes = grid_shape("shape", shape)
        limits = roughness_limits(example, sizes, margin, flag("periodic", periodic))
        return GridEllitope(sizes, limits, np.zeros(()))

    @staticmethod
    def lp_ellipsoid(P: ArrayLike, p: float, centre: ArrayLike | None = None) -> "Ellitope":
        """{x: |P (x - centre)|_p <= 1}. With too few rows it is a cylinder, to be intersected."""
        rows = limited_array("P", P, 2)
        p = _exponent(p)
        starts = np.arange(len(rows) if p == np.inf else 1)
        exponents = np.full(len(starts), 2.0 if p == np.inf else p)
        return Ellitope(rows, starts, exponents, _centre(centre, rows.shape[1]))

    @staticmethod
    def box(lower: ArrayLike, upper: ArrayLike) -> "Ellitope":
        """{x: lower <= x <= upper}, for vectors or pictures. One end may be a single number."""
        low, high = _box_end("lower", lower), _box_end("upper", upper)
        if len(shapes := {low.shape, high.shape} - {()}) != 1:
            raise ValueError(
                f"lower and upper need one entry for each unknown, but their shapes are "
                f"{low.shape} and {high.shape}."
            )
        low, high = _compact(low), _compact(high)
        widths = np.asarray(high - low)
        if (narrowest := widths.min()) <= 0:
            fault = "exceeds upper, so the box is empty" if narrowest else "equals upper"
            raise ValueError(
                f"At index {widths.argmin()}, lower {fault}. Each unknown needs lower < upper; "
                "subtract a known one from the observations instead."
            )
        for width in (narrowest, widths.max()):
            require_magnitude("The box's width", width)
        return _on_grid(
            grid_shape("The box", shapes.pop()), 0, np.inf, widths / 2, (low + high) / 2
        )

    @staticmethod
    def intersection(
        sets: "Sequence[Ellitope | ArrayLike]", centre: ArrayLike | None = None
    ) -> "Ellitope":
        """The intersection of ellitopes, and of cylinders {z' T z <= 1} given by their T.

        All share one centre: the matrices take `centre`, or else that of the ellitopes.
        """
        if not isinstance(sets, Collection) or len(sets) == 0:
            raise ValueError("sets must list at least one set, or the signal set is unbounded.")
        stated = [item for item in sets if isinstance(item, Ellitope)]
        if centre is None and len(stated) == len(sets) and _are_alike_grids(stated):
            met = reduce(and_, stated)
            if isinstance(met, Ellitope):
                met.require_bounded()
                return met
        if centre is None and stated:
            centre = max(stated, key=lambda item: bool(item.centre.any())).centre
        centre = real_array("centre", 0.0 if centre is None else centre, 0, 1, 2)
        centre = centre.ravel() if centre.ndim else centre
        parts = [
            item.about(centre)
            if isinstance(item, Ellitope)
            else Ellitope.lp_ellipsoid(root(f"sets[{index}]", item), 2, centre)
            for index, item in enumerate(sets)
        ]
        if len(sizes := {part.dimension for part in parts}) > 1:
            raise ValueError(f"sets must have one dimension, but they have {sorted(sizes)}.")
        shared = _centre(centre, parts[0].dimension)
        result = _stacked(parts, np.vstack([part.rows for part in parts]), shared)
        result.require_bounded()
        leeway = 4 * EPS * (np.abs(shared) + result.half_widths)
        if any((np.abs(part.centre - shared) > leeway).any() for part in parts):
            raise ValueError(
                "Ellitope.intersection needs sets that share one centre. For design_intervals, "
                "`first & second` intersects any two."
            )
        return (
            result
            if all(isinstance(item, Ellitope) for item in sets)
            else _widened_for_rounding(result)
        )

    @staticmethod
    def product(sets: "Sequence[Ellitope]") -> "Ellitope":
        """The set of concatenated vectors, one from each of `sets`."""
        is_listed = isinstance(sets, Collection) and len(sets) > 0
        if not is_listed or not all(isinstance(part, Ellitope) for part in sets):
            raise ValueError("sets must be a list of one or more Ellitope objects.")
        centre = np.concatenate([part.centre for part in sets])
        return _stacked(sets, block_diag(*(part.rows for part in sets)), centre)

    def __repr__(self) -> str:
        return f"Ellitope(dimension={self.dimension}, constraints={self.constraints})"

    def __and__(self, other: SignalSet) -> SignalSet:
        """Ellitopes with one centre meet in an ellitope, on which a radius can be designed."""
        if isinstance(other, Ellitope) and self.dimension == other.dimension:
            first = self.about(other.centre)
            second = other.about(first.centre)
            if np.array_equal(first.centre, second.centre):
                return _stacked([first, second], np.vstack([first.rows, second.rows]), first.centre)
        return super().__and__(other)

    def contains(self, x: ArrayLike, tol: float = 1e-9) -> NDArray[np.bool_]:
        return super().contains(as_points(x, (self.dimension,)), nonnegative("tol", tol))

    def about(self, centre: Array) -> "Ellitope":
        """The same set, stated about `centre` if that is known to leave it unchanged."""
        return self

    def enclosure(self) -> "Ellitope | None":
        return self if self._bounded else None

    @cached_property
    def description(self) -> Constraints:
        groups, offsets = (
            np.split(np.arange(len(self.rows)), self.starts[1:]),
            self.rows @ self.centre,
        )
        alone = [group[0] for group in groups if len(group) == 1]
        balls = tuple(
            NormBall(self.rows[group], offsets[group], float(p))
            for group, p in zip(groups, self.exponents, strict=True)
            if len(group) > 1
        )
        # A box is stored by its middle and widths, which rounding may have moved.
        reach = 1 + 4 * EPS * (1 + np.abs(self.rows[alone]) @ np.abs(self.centre))
        G = np.vstack([self.rows[alone], -self.rows[alone]])
        h = np.concatenate([reach + offsets[alone], reach - offsets[alone]])
        return replace(Constraints.none(self.dimension), G=G, h=h, balls=balls)

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        lower, upper = super().bounds
        if not self._bounded:
            return lower, upper
        reach = self.half_widths * (1 + 1e-9) + EPS * np.abs(self.centre)
        return np.maximum(lower, self.centre - reach), np.minimum(upper, self.centre + reach)

    def require_bounded(self) -> None:
        """Raise unless the sum of the T_k is positive definite."""
        if not self._bounded:
            raise ValueError(
                "The signal set is unbounded: some direction meets no constraint (the sum of the "
                "T_k is not positive definite). Intersect it with a ball or a box."
            )

    @cached_property
    def _bounded(self) -> bool:
        if self.is_axis_aligned:
            return bool(self.rows.any(axis=0).all())
        return has_full_column_rank(self.rows)

    def in_basis(self, basis: Array) -> "Ellitope":
        """The centred set of u (d,) for which centre + basis u is in this one."""
        return Ellitope(self.rows @ basis, self.starts, self.exponents, np.zeros(basis.shape[1]))

    def with_slabs(self, slabs: Array) -> "Ellitope":
        """The part with |slabs (x - centre)|_inf <= 1. Each row (M, n) adds one multiplier."""
        return Ellitope(
            centre=self.centre,
            rows=np.vstack([self.rows, slabs]),
            starts=np.append(self.starts, len(self.rows) + np.arange(len(slabs))),
            exponents=np.append(self.exponents, np.full(len(slabs), 2.0)),
        )

    @cached_property
    def homogenised(self) -> "Ellitope":
        """The centred set of (z, t) with |t| <= 1, whose image z + t centre contains this one.

        A set that is already centred is returned as it is.
        """
        if not self.centre.any():
            return self
        centred = Ellitope(self.rows, self.starts, self.exponents, np.zeros(self.dimension))
        return Ellitope.product([centred, Ellitope.ball(1)])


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
        return _stacked(parts, np.vstack([part.rows for part in parts]), centre)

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


def _on_grid(
    shape: tuple[int, ...], order: int, p: float, radius: Array, middle: Array, wraps: bool = False
) -> Ellitope:
    return GridEllitope(shape, (GridLimit(order, p, _compact(radius), wraps),), _compact(middle))


def _are_alike_grids(sets: Sequence[Ellitope]) -> bool:
    return all(
        isinstance(each, GridEllitope) and each.dimension == sets[0].dimension for each in sets
    )


def _compact(values: Array) -> Array:
    """One number if all are equal, or else all of them, flattened."""
    return np.ravel(values) if np.ptp(values) else np.asarray(values.flat[0])


def _box_end(name: str, value: ArrayLike) -> Array:
    end = number_array(name, value, 0, 1, 2, allow_infinite=True)
    if np.isinf(end).any():
        raise ValueError(f"{name} is infinite, so the box is unbounded; use Polyhedron.box.")
    return end


def _radius(radius: float) -> Array:
    if nonnegative("radius", radius) == 0:
        raise ValueError("radius must be positive: a single point leaves nothing to estimate.")
    require_magnitude("radius", radius)
    return np.asarray(float(radius))


def _exponent(p: float) -> float:
    if real_number("p", p) < 2:
        raise ValueError(
            f"p must be at least 2, not {p:g}: below that the set is no ellitope. "
            "The l_2 ball of the same radius contains it, and is a safe stand-in."
        )
    return float(p)


def _centre(centre: ArrayLike | None, n: int) -> Array:
    point = real_array("centre", 0.0 if centre is None else centre, 0, 1)
    if point.ndim and len(point) != n:
        raise ValueError(f"centre must have {n} entries, one for each unknown, not {len(point)}.")
    return np.full(n, point)


def _widened_for_rounding(signals: Ellitope) -> Ellitope:
    """Enlarge a set by what rounding may have cut off when its matrices T were factored."""
    reach = np.linalg.norm(signals.rows * signals.half_widths) ** 2
    unit = np.abs(signals.rows) / np.linalg.norm(signals.rows, axis=0)
    doubt = 4 * EPS * (unit.sum(axis=1) @ unit).max() * reach
    if doubt > 0.25:
        raise ValueError(
            "T must be positive definite, but it is singular to working precision. "
            "Give the set by a factor instead: Ellitope.lp_ellipsoid(P, 2), with T = P.T @ P."
        )
    return Ellitope(signals.rows * (1 - doubt), signals.starts, signals.exponents, signals.centre)


def _stacked(parts: Sequence[Ellitope], rows: Array, centre: Array) -> Ellitope:
    """The ellitope with these `rows`, which are grouped as those of `parts` are."""
    offsets = np.cumsum([0, *(len(part.rows) for part in parts[:-1])])
    starts = np.concatenate([part.starts + at for part, at in zip(parts, offsets, strict=True)])
    return Ellitope(rows, starts, np.concatenate([part.exponents for part in parts]), centre)
