"""Propose multipliers for many objectives over one polytope, with HiGHS's simplex method."""

import highspy
import numpy as np
from scipy import sparse

from certest.common.checks import Array

# The price of violating every inequality by 1. It keeps the program feasible; if the polytope is
# empty, the multipliers then prove a bound beyond the box.
PENALTY = 1e5


class Polytope:
    """The v with `rows` v <= `limits` and `lower` <= v <= 1, in entries of order 1.

    Each solve starts from the last one's basis.
    """

    def __init__(self, rows: sparse.csr_array, limits: Array, lower: Array) -> None:
        total, width = rows.shape
        matrix = sparse.hstack([rows, np.full((total, 1), -1.0)], format="csr")
        solver = highspy.Highs()
        for option, value in {"output_flag": False, "presolve": "off", "threads": 1}.items():
            solver.setOptionValue(option, value)
        solver.addVars(width + 1, np.append(lower, 0), np.append(np.ones(width), np.inf))
        solver.changeColCost(width, PENALTY)
        no_floor = np.full(total, -np.inf)
        solver.addRows(
            total, no_floor, limits, matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data
        )
        self._solver, self._limits, self._side = solver, limits, 0

    def aim(self, objective: Array) -> None:
        """Minimise `objective`, (n,), of the first n variables from now on."""
        self._side = len(objective)
        self._solver.changeColsCost(self._side, np.arange(self._side, dtype=np.int32), objective)

    def move_limits(self, limits: Array) -> None:
        for row in np.flatnonzero(limits != self._limits).tolist():
            self._solver.changeRowBounds(row, -np.inf, limits[row])
        self._limits = limits

    def solve(self) -> tuple[Array, Array]:
        """Return the multipliers, (r,), and the optimum, (n,); zeros if the solver fails."""
        self._solver.run()
        found = self._solver.getSolution()
        if not found.dual_valid:
            return np.zeros(len(self._limits)), np.zeros(self._side)
        return np.negative(found.row_dual), np.array(found.col_value[: self._side])


def propose_multipliers(
    rows: sparse.csr_array, limits: Array, lower: Array, objectives: Array
) -> tuple[Array, Array]:
    """Minimise each of `objectives`, (K, n), over a `Polytope`.

    Returns the multipliers, (K, r), and the first n variables at each optimum, (K, n); neither is
    verified.
    """
    polytope = Polytope(rows, limits, lower)
    multipliers, points = np.zeros((len(objectives), len(limits))), np.zeros(objectives.shape)
    for at, objective in enumerate(objectives):
        polytope.aim(objective)
        multipliers[at], points[at] = polytope.solve()
    return multipliers, points
