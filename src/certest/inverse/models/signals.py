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
    """An intersection of balls, boxes and ellipsoids about one centre.

    These are the sets on which a radius can be designed. Use the constructors below. In general the
    set has groups of rows P, and ``|P (x - centre)|_p <= 1`` for each, with p at least 2.

    Parameters
    ----------
    rows, starts, exponents, centre : ndarray
        The rows of all groups, each group's first row and its p, and the centre.

    References
    ----------
    Y. Bekri, A. Juditsky and A. Nemirovski, "Estimation from Indirect Observations under Stochastic
    Uncertainty in Observation Matrix". Equation (7).

    Examples
    --------
    >>> import numpy as np, certest as ce
    >>> smooth = ce.Ellitope.box(0, np.ones(4)) & ce.Ellitope.differences(4, 0.5)
    >>> smooth.contains([[0.1, 0.2, 0.3, 0.4], [0, 1, 0, 1]])
    array([ True, False])
    """

    @staticmethod
    def ellipsoid(T: ArrayLike, centre: ArrayLike | None = None) -> "Ellitope":
        """Limit a quadratic form of the signal.

        Parameters
        ----------
        T : array_like (n, n)
            A positive definite matrix. The set is widened to allow for rounding, noticeably so
            past a condition number of 1e12. Give such a set by its factor, with `lp_ellipsoid`.
        centre : float or array_like, default 0
            The centre of the set.

        Returns
        -------
        Ellitope
            The signals with ``(x - centre)' T (x - centre) <= 1``.
        """
        rows = root("T", T, "positive definite")
        if len(rows) < rows.shape[1] or not rows.any():
            raise ValueError(
                "T must be positive definite, but it is singular, so the signal set is unbounded. "
                "Add a small multiple of the identity, or intersect it with another set."
            )
        return _widened_for_rounding(Ellitope.lp_ellipsoid(rows, 2, centre))

    @staticmethod
    def ball(n: Shape, radius: float = 1.0, centre: ArrayLike | None = None) -> "Ellitope":
        """Limit the Euclidean distance of the signal from a centre.

        Parameters
        ----------
        n : int or (int, int)
            The number of unknowns, or the shape of a picture.
        radius : float, default 1
            The limit.
        centre : float or array_like, default 0
            The centre of the set.

        Returns
        -------
        Ellitope
            The signals with ``|x - centre|_2 <= radius``.
        """
        return Ellitope.lp_ball(n, 2, radius, centre)

    @staticmethod
    def lp_ball(
        n: Shape, p: float, radius: float = 1.0, centre: ArrayLike | None = None
    ) -> "Ellitope":
        """Limit the distance of the signal from a centre, in the p-norm.

        Parameters
        ----------
        n : int or (int, int)
            The number of unknowns, or the shape of a picture.
        p : float
            From 2 to infinity.
        radius : float, default 1
            The limit.
        centre : float or array_like, default 0
            The centre of the set.

        Returns
        -------
        Ellitope
            The signals with ``|x - centre|_p <= radius``.
        """
        shape = grid_shape("n", n)
        point = real_array("centre", 0.0 if centre is None else centre, 0, 1, len(shape))
        require_magnitude("centre", max(float(np.abs(point).max()), 1))
        middle = _centre(point.ravel(), prod(shape)) if point.ndim else point
        return _on_grid(shape, 0, _exponent(p), _radius(radius), middle)

    @staticmethod
    def differences(
        shape: Shape, radius: float, order: int = 1, *, p: float = 2, periodic: bool = False
    ) -> "Ellitope":
        """Limit the roughness of a signal or a picture.

        Parameters
        ----------
        shape : int or (int, int)
            The signal's length, or the picture's shape.
        radius : float
            The limit on the norm of ``numpy.diff(x, order, axis)``, over all axes together. If
            neighbouring pixels differ by d in r.m.s., that norm is ``d * sqrt(2 * pixels)``.
            Photographs in [0, 1] mostly have d between 0.01 and 0.08.
        order : int, default 1
            The order of the differences, at most 8.
        p : float, default 2
            The norm, from 2 to infinity. Infinity limits each difference.
        periodic : bool, default False
            Whether the differences also wrap around each axis.

        Returns
        -------
        Ellitope
            It leaves the level free, so intersect it with a box or a ball, by ``&``.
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
        """Limit the roughness of a signal or a picture to that of an example.

        Parameters
        ----------
        example : array_like
            A sharp signal or picture of the same kind, of any size. Of a batch, such as colour
            channels, the roughest counts.
        shape : int or (int, int)
            The signal's length, or the picture's shape.
        margin : float, default 1.2
            First and second differences may be so many times the example's, in r.m.s.
        periodic : bool, default False
            Whether the differences also wrap around each axis.

        Returns
        -------
        Ellitope
            It leaves the level free, so intersect it with a box or a ball, by ``&``.

        Examples
        --------
        >>> import numpy as np, certest as ce
        >>> t = np.arange(1000)
        >>> slow = ce.Ellitope.as_rough_as(np.sin(t[:300] / 10), 1000)
        >>> slow.contains([np.sin(t / 12), np.sin(t / 5)])
        array([ True, False])
        """
        sizes = grid_shape("shape", shape)
        limits = roughness_limits(example, sizes, margin, flag("periodic", periodic))
        return GridEllitope(sizes, limits, np.zeros(()))

    @staticmethod
    def lp_ellipsoid(P: ArrayLike, p: float, centre: ArrayLike | None = None) -> "Ellitope":
        """Limit the p-norm of a linear map of the signal.

        Parameters
        ----------
        P : array_like (k, n)
            The map. If its rank is below n, intersect the result with a bounded set.
        p : float
            From 2 to infinity.
        centre : float or array_like, default 0
            The centre of the set.

        Returns
        -------
        Ellitope
            The signals with ``|P (x - centre)|_p <= 1``.
        """
        rows = limited_array("P", P, 2)
        p = _exponent(p)
        starts = np.arange(len(rows) if p == np.inf else 1)
        exponents = np.full(len(starts), 2.0 if p == np.inf else p)
        return Ellitope(rows, starts, exponents, _centre(centre, rows.shape[1]))

    @staticmethod
    def box(lower: ArrayLike, upper: ArrayLike) -> "Ellitope":
        """Limit each unknown, or each pixel, from below and from above.

        Parameters
        ----------
        lower, upper : float or array_like
            Finite limits, shaped as the signal or the picture. One of them may be a single number.

        Returns
        -------
        Ellitope
            The signals with ``lower <= x <= upper``.

        Examples
        --------
        >>> import numpy as np, certest as ce
        >>> ce.Ellitope.box(0, np.ones((480, 640))).dimension
        307200
        """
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
        """Intersect sets that share one centre.

        Parameters
        ----------
        sets : list of Ellitope or array_like (n, n)
            A semidefinite matrix T stands for ``(x - centre)' T (x - centre) <= 1``.
        centre : float or array_like (n,), optional
            The centre of those matrices' sets. The default is that of the ellitopes.

        Returns
        -------
        Ellitope
            The signals that lie in all the sets. It must be bounded.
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
        """Give each run of unknowns a set of its own.

        Parameters
        ----------
        sets : list of Ellitope
            The sets of the first unknowns, of the next, and so on.

        Returns
        -------
        Ellitope
            The concatenations of one vector from each set.
        """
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
    roundoff = 4 * EPS * (unit.sum(axis=1) @ unit).max() * reach
    if roundoff > 0.25:
        raise ValueError(
            "T must be positive definite, but it is singular to working precision. "
            "Give the set by a factor instead: Ellitope.lp_ellipsoid(P, 2), with T = P.T @ P."
        )
    return Ellitope(
        signals.rows * (1 - roundoff), signals.starts, signals.exponents, signals.centre
    )


def _stacked(parts: Sequence[Ellitope], rows: Array, centre: Array) -> Ellitope:
    """The ellitope with these `rows`, which are grouped as those of `parts` are."""
    offsets = np.cumsum([0, *(len(part.rows) for part in parts[:-1])])
    starts = np.concatenate([part.starts + at for part, at in zip(parts, offsets, strict=True)])
    return Ellitope(rows, starts, np.concatenate([part.exponents for part in parts]), centre)
