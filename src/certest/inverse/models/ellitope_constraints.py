"""The constraints of an ellitope: as rows of matrices, and as limits on a signal of any size."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod, sqrt

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import solve_triangular

from certest.common.archive import storable
from certest.common.checks import Array, nonnegative, real_array
from certest.common.threads import blas_threads_for
from certest.inverse.models.limits import as_points, require_magnitude
from certest.inverse.models.semidefinite import narrowed

FEWEST_MEASURED = 5  # more than a picture has channels


@dataclass(frozen=True, eq=False, repr=False)
class RowGroups:
    """The constraints |P_g (x - centre)|_{p_g} <= 1 of an `Ellitope`.

    In the form (7), a group with p = 2 is one T_k = P_g' P_g, and a group with p > 2 has
    T_k = r r' for each of its rows r. Each T_k has a multiplier mu_k; arrays of multipliers
    have shape (..., K).
    """

    rows: Array  # (R, n): the P_g, one under another
    starts: NDArray[np.int64]  # (G,): each group's first row
    exponents: Array  # (G,): p_g, finite, since l_inf is stored as one group for each row
    centre: Array  # (n,)

    @property
    def dimension(self) -> int:
        """n."""
        return int(self.rows.shape[1])

    @property
    def constraints(self) -> int:
        """K, the number of multipliers."""
        return len(self.constraint_starts)

    @cached_property
    def row_groups(self) -> NDArray[np.int64]:
        """(R,): the group of each row."""
        return np.searchsorted(self.starts, np.arange(len(self.rows)), side="right") - 1

    @cached_property
    def constraint_starts(self) -> NDArray[np.int64]:
        """(K,): the first row of each T_k."""
        return np.union1d(self.starts, np.flatnonzero(self.exponents[self.row_groups] > 2))

    @cached_property
    def row_constraints(self) -> NDArray[np.int64]:
        """(R,): the k of each row."""
        return np.searchsorted(self.constraint_starts, np.arange(len(self.rows)), side="right") - 1

    @cached_property
    def constraint_groups(self) -> NDArray[np.int64]:
        """(K,): the group of each T_k."""
        return self.row_groups[self.constraint_starts]

    @cached_property
    def is_axis_aligned(self) -> bool:
        """Whether every T_k is diagonal, as for balls and boxes."""
        return bool(np.count_nonzero(self.rows, axis=1).max() <= 1)

    def per_constraint(self, per_row: Array) -> Array:
        """Add up an array over rows, (..., R), into one over the T_k, (..., K)."""
        return np.add.reduceat(per_row, self.constraint_starts, axis=-1)

    def form_root(self, multipliers: Array) -> Array:
        """F (..., R, n) with F'F = form(mu)."""
        return np.asarray(np.sqrt(multipliers[..., self.row_constraints, None]) * self.rows)

    @cached_property
    def diagonals(self) -> Array:
        """(K, n): the diagonal of each T_k."""
        return np.ascontiguousarray(self.per_constraint(self.rows.T**2).T)

    def traces(self, U: Array) -> Array:
        """Tr(T_k U U') of shape (..., K), for U of shape (..., n, j)."""
        return self.per_constraint(((self.rows @ U) ** 2).sum(axis=-1))

    def moment_gauge(self, U: Array) -> Array:
        """(...): at most 1 if the second moments U U' of x - centre obey every constraint."""
        return np.asarray(self.group_norms(np.linalg.norm(self.rows @ U, axis=-1)).max(axis=-1))

    def support_elasticities(self, multipliers: Array) -> tuple[Array, Array]:
        """phi(mu) of shape (..., 1), and the gradient (..., K) of its logarithm in log(mu)."""
        if len(self.starts) == self.constraints:
            support = multipliers.sum(axis=-1, keepdims=True)
            return support, multipliers / support
        parts, groups = self.group_supports(multipliers), self.constraint_groups
        support, own = parts.sum(axis=-1, keepdims=True), parts[..., groups]
        return support, own * (multipliers / own) ** self.dual_exponents[groups] / support

    def form(self, multipliers: Array) -> Array:
        """sum_k mu_k T_k, of shape (..., n, n)."""
        return np.asarray((self.rows.T * multipliers[..., None, self.row_constraints]) @ self.rows)

    def group_supports(self, multipliers: Array) -> Array:
        """Each group's part (..., G) of the support function phi: |mu_g| in the norm p/(p-2)."""
        starts = np.searchsorted(self.constraint_starts, self.starts)
        return _group_norms(multipliers, starts, self.constraint_groups, self.dual_exponents)

    @cached_property
    def dual_exponents(self) -> Array:
        """(G,): p/(p-2), and 1 for a group with a single multiplier."""
        return self.exponents / np.where(self.exponents > 2, self.exponents - 2, 2)

    def support(self, multipliers: Array) -> Array:
        """phi(mu), of shape (...): every z = x - centre has z' form(mu) z <= phi(mu)."""
        return np.asarray(self.group_supports(multipliers).sum(axis=-1))

    def group_norms(self, images: Array) -> Array:
        """|P_g z|_{p_g} of shape (..., G), from the images P z of shape (..., R)."""
        return _group_norms(np.abs(images), self.starts, self.row_groups, self.exponents)

    def gauge(self, x: ArrayLike) -> Array:
        """For points (..., n), a number that is at most 1 exactly for those in the set."""
        images = (as_points(x, (self.dimension,)) - self.centre) @ self.rows.T
        return np.asarray(self.group_norms(images).max(axis=-1))

    def to_boundary(self, directions: Array) -> Array:
        """The boundary points (..., n) that lie in `directions` from the centre."""
        lengths = self.group_norms(directions @ self.rows.T).max(axis=-1, keepdims=True)
        return np.asarray(self.centre + directions / lengths)

    def boundary_points(self, rng: np.random.Generator, count: int) -> Array:
        """Random boundary points (count, n); on an ellipsoid, the image of a uniform sphere."""
        return self.to_boundary(rng.standard_normal((count, self.dimension)) @ self.axes.T)

    @cached_property
    def axes(self) -> Array:
        """W (n, n) such that centre + W (unit ball) contains the set, and equals an ellipsoid."""
        ones = np.ones(self.constraints)
        if self.is_axis_aligned:
            return np.diag(np.sqrt(self.support(ones) / (self.rows**2).sum(axis=0)))
        factor = np.linalg.qr(self.rows, mode="r")
        factor *= np.sign(np.diag(factor))[:, None]
        with blas_threads_for(self.dimension):  # woken threads would spin beside the design
            inverse = solve_triangular(factor, np.eye(self.dimension))
        return np.asarray(np.sqrt(self.support(ones)) * inverse)

    @cached_property
    def half_widths(self) -> Array:
        """(n,): upper bounds of |x_j - centre_j| over the set."""
        return narrowed(np.linalg.norm(self.axes, axis=1), self.rows)

    @property
    def extents(self) -> Array:
        """(n,): upper bounds of |x_j| over the set."""
        return np.abs(self.centre) + self.half_widths


def _group_norms(
    sizes: Array, starts: NDArray[np.int64], groups: NDArray[np.int64], exponents: Array
) -> Array:
    if len(starts) == len(groups):
        return sizes
    # Dividing by each group's largest entry keeps high powers from overflowing.
    largest = np.maximum.reduceat(sizes, starts, axis=-1)
    ratios = sizes / np.where(largest > 0, largest, 1)[..., groups]
    sums = np.add.reduceat(ratios ** exponents[groups], starts, axis=-1)
    return np.asarray(largest * sums ** (1 / exponents))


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
