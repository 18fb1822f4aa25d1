"""Signal sets of linear equalities and inequalities, bounded or not."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from certest.common.archive import storable
from certest.common.checks import Array, nonnegative, number_array, real_array
from certest.inverse.models.limits import limited_array, require_magnitude, require_room, side
from certest.inverse.models.sets import Constraints, NormBall, SignalSet
from certest.inverse.models.signals import Ellitope

_SUM_SLACK = 1e-3  # an ellitope has an interior, so the simplex's disc is this thick


@storable
@dataclass(frozen=True, eq=False, init=False, repr=False)
class Polyhedron(SignalSet):
    """The signals with ``G x <= h`` and ``E x = e``. The set need not be bounded.

    Of these sets, only `simplex` can be given a radius. Intervals take them all.

    Parameters
    ----------
    G : array_like (k, n) or None
        The inequalities.
    h : float, array_like (k,) or None
        Their right sides.
    E : array_like (j, n), optional
        The equalities.
    e : float or array_like (j,), optional
        Their right sides.

    Examples
    --------
    >>> import certest as ce
    >>> at_most_one_in_all = ce.Polyhedron([[1, 1]], 1) & ce.Polyhedron.nonnegative(2)
    >>> at_most_one_in_all.contains([[0.2, 0.5], [0.6, 0.5]])
    array([ True, False])
    """

    stated: Constraints

    def __init__(
        self,
        G: ArrayLike | None,
        h: ArrayLike | None,
        E: ArrayLike | None = None,
        e: ArrayLike | None = None,
    ) -> None:
        below, equal = _system("G", G, "h", h), _system("E", E, "e", e)
        sizes = {pair[0].shape[1] for pair in (below, equal) if pair}
        if len(sizes) != 1:
            raise ValueError(
                "Give G and h, E and e, or both, with a column for each unknown in each matrix."
            )
        nothing = np.empty((0, sizes.pop())), np.empty(0)
        object.__setattr__(self, "stated", Constraints(*(below or nothing), *(equal or nothing)))

    @staticmethod
    def box(lower: ArrayLike, upper: ArrayLike) -> "Polyhedron":
        """Limit each unknown from below and from above.

        Parameters
        ----------
        lower, upper : float or array_like (n,)
            The limits, which may be infinite or equal. One of them may be a single number.

        Returns
        -------
        Polyhedron
            The signals with ``lower <= x <= upper``.
        """
        low, high = (
            number_array(name, end, 0, 1, allow_infinite=True)
            for name, end in (("lower", lower), ("upper", upper))
        )
        if low.ndim + high.ndim == 0 or (low.ndim == high.ndim and len(low) != len(high)):
            raise ValueError("lower and upper need one entry for each unknown.")
        low, high = np.broadcast_arrays(low, high)
        if (empty := (low > high) | (low == np.inf) | (high == -np.inf)).any():
            raise ValueError(f"At index {empty.argmax()}, no number is between lower and upper.")
        unit, known = np.eye(side("n", len(low))), low == high
        rows, limits = np.vstack([-unit, unit]), np.concatenate([-low, high])
        kept = np.isfinite(limits) & ~np.tile(known, 2)
        return of_constraints(Constraints(rows[kept], limits[kept], unit[known], low[known]))

    @staticmethod
    def nonnegative(n: int) -> "Polyhedron":
        """Require that no unknown is negative, as of concentrations or intensities.

        Parameters
        ----------
        n : int
            The number of unknowns.

        Returns
        -------
        Polyhedron
            The signals with ``x >= 0``.
        """
        return Polyhedron(-np.eye(side("n", n)), 0)

    @staticmethod
    def simplex(n: int) -> "Polyhedron":
        """Require that the unknowns are proportions.

        Parameters
        ----------
        n : int
            The number of unknowns.

        Returns
        -------
        Polyhedron
            The signals with ``x >= 0`` and a sum of 1.

        Notes
        -----
        A radius is certified on the disc through the simplex's corners.

        Examples
        --------
        >>> import certest as ce
        >>> ce.Polyhedron.simplex(3).contains([[0.2, 0.3, 0.5], [0.2, 0.3, 0.4]])
        array([ True, False])
        """
        if side("n", n) < 2:
            raise ValueError("Proportions need at least two unknowns.")
        return Polyhedron(-np.eye(n), 0, np.ones((1, n)), 1)

    @staticmethod
    def increasing(n: int) -> "Polyhedron":
        """Require that no unknown is below the one before it.

        Parameters
        ----------
        n : int
            The number of unknowns.

        Returns
        -------
        Polyhedron
            The signals whose first differences are at least 0.
        """
        return Polyhedron(-_differences(n, 1), 0)

    @staticmethod
    def decreasing(n: int) -> "Polyhedron":
        """Require that no unknown is above the one before it.

        Parameters
        ----------
        n : int
            The number of unknowns.

        Returns
        -------
        Polyhedron
            The signals whose first differences are at most 0.
        """
        return Polyhedron(_differences(n, 1), 0)

    @staticmethod
    def convex(n: int) -> "Polyhedron":
        """Require that the unknowns form a convex curve on an even grid.

        Parameters
        ----------
        n : int
            The number of unknowns.

        Returns
        -------
        Polyhedron
            The signals whose second differences are at least 0.
        """
        return Polyhedron(-_differences(n, 2), 0)

    @staticmethod
    def l1_ball(n: int, radius: float = 1.0) -> "Polyhedron":
        """Limit the sum of the unknowns' absolute values.

        Parameters
        ----------
        n : int
            The number of unknowns.
        radius : float, default 1
            The limit.

        Returns
        -------
        Polyhedron
            The signals with ``abs(x).sum() <= radius``.
        """
        return _l1_set(np.eye(side("n", n)), radius)

    @staticmethod
    def total_variation(n: int, radius: float = 1.0) -> "Polyhedron":
        """Limit the sum of the absolute jumps between neighbouring unknowns.

        Parameters
        ----------
        n : int
            The number of unknowns.
        radius : float, default 1
            The limit.

        Returns
        -------
        Polyhedron
            The signals with ``abs(diff(x)).sum() <= radius``, at any level.
        """
        return _l1_set(_differences(n, 1), radius)

    @property
    def dimension(self) -> int:
        return int(self.stated.G.shape[1])

    @property
    def description(self) -> Constraints:
        return self.stated

    @property
    def is_simplex(self) -> bool:
        """Whether this is `simplex(n)`."""
        if (n := self.dimension) < 2 or self.stated.balls:
            return False
        ours, usual = self.stated.implied_rows(), Polyhedron.simplex(n).stated.implied_rows()
        return all(map(np.array_equal, ours, usual))

    def enclosure(self) -> Ellitope | None:
        """For the simplex, the disc through its corners, thickened to a thin ellipsoid."""
        if not self.is_simplex:
            return None
        n = self.dimension
        mean, radius = np.full((n, n), 1 / n), np.sqrt(1 - 1 / n) * (1 + 1e-9)
        rows = (np.eye(n) - mean) / radius + mean * np.sqrt(n) / _SUM_SLACK
        return Ellitope.lp_ellipsoid(rows, 2, mean[0])

    def __repr__(self) -> str:
        stated = self.stated
        return (
            f"Polyhedron(dimension={self.dimension}, "
            f"inequalities={len(stated.h) + len(stated.balls)}, equalities={len(stated.e)})"
        )


def of_constraints(stated: Constraints) -> Polyhedron:
    """The set of constraints that are already checked."""
    polyhedron = object.__new__(Polyhedron)
    object.__setattr__(polyhedron, "stated", stated)
    return polyhedron


def _system(
    name: str, rows: ArrayLike | None, side_name: str, values: ArrayLike | None
) -> tuple[Array, Array] | None:
    if rows is None and values is None:
        return None
    if rows is None or values is None:
        raise ValueError(f"{name} and {side_name} go together: give both, or neither.")
    if np.ndim(rows) == 2 and not np.shape(rows)[0]:
        return np.empty(np.shape(rows)), np.empty(0)
    require_room(name, np.prod(np.shape(rows), dtype=float))
    matrix, ends = np.atleast_2d(real_array(name, rows, 1, 2)), real_array(side_name, values, 0, 1)
    limited_array(name, np.abs(matrix).max(axis=0), 1)
    if ends.ndim and len(ends) != len(matrix):
        raise ValueError(
            f"{side_name} must have {len(matrix)} entries, one for each row of {name}, "
            f"not {len(ends)}."
        )
    return matrix, np.full(len(matrix), ends)


def _differences(n: int, order: int) -> Array:
    if side("n", n) <= order:
        raise ValueError(f"n must be at least {order + 1} for this set, not {n}.")
    return np.diff(np.eye(n), order, axis=0)


def _l1_set(rows: Array, radius: float) -> Polyhedron:
    if nonnegative("radius", radius) == 0:
        raise ValueError("radius must be positive; state an exact condition as an equality.")
    require_magnitude("radius", radius)
    ball = NormBall(rows / radius, np.zeros(len(rows)), 1.0)
    return of_constraints(replace(Constraints.none(rows.shape[1]), balls=(ball,)))
