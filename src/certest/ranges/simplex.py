"""Propose multipliers for many objectives over one polytope, with HiGHS's simplex method."""

import highspy
import numpy as np
from scipy import sparse

from certest.common.checks import Array

# The price of violating every inequality by 1. It keeps the program feasible; if the polytope is
# empty, the multipliers then prove a bound beyond the box.
PENALTY = 1e5


def propose_multipliers(
    rows: sparse.csr_array, limits: Array, lower: Array, objectives: Array
) -> tuple[Array, Array]:
    """Minimise each of `objectives`, (K, n), subject to rows v <= limits and lower <= v <= 1.

    The entries should be of order 1. The objectives act on the first n of the variables. Returns
    the multipliers, (K, r), and those n variables at each optimum, (K, n); neither is verified.
    """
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
    count, side = objectives.shape
    multipliers, points = np.zeros((count, total)), np.zeros((count, side))
    for at, objective in enumerate(objectives):
        solver.changeColsCost(side, np.arange(side, dtype=np.int32), objective)
        solver.run()
        found = solver.getSolution()
        if found.dual_valid:
            multipliers[at], points[at] = np.negative(found.row_dual), found.col_value[:side]
    return multipliers, points
