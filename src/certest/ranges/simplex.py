"""Propose multipliers for many objectives over one sparse polytope, with HiGHS's simplex method."""

import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import highspy
import numpy as np
from scipy import sparse

from certest.common.checks import Array

# The price of violating every inequality by 1. It keeps the program feasible; if the polytope is
# empty, the multipliers then prove a bound beyond the box.
PENALTY = 1e5


def propose_multipliers(
    rows: sparse.csr_array, limits: Array, lower: Array, objectives: Array, deadline: float = np.inf
) -> tuple[Array, Array]:
    """Minimise each of `objectives`, (K, n), where `rows` v <= `limits` and `lower` <= v <= 1.

    The entries should be of order 1. Returns the multipliers, (K, r), and the first n variables at
    each optimum, (K, n); neither is verified. Both are 0 past a `deadline` of `time.monotonic`.
    """
    # HiGHS fixes its number of threads at the first solve on each thread, and then refuses any
    # other. On a thread of its own, it can neither fail for that reason nor make the user's fail.
    with ThreadPoolExecutor(1) as thread:
        multipliers, points, failures = thread.submit(
            _solved, rows, limits, lower, objectives, deadline
        ).result()
    if failures:
        warnings.warn(
            f"HiGHS failed on {failures} of {len(objectives)} linear programs. The bounds are "
            "valid, but may be wider than they need be.",
            RuntimeWarning,
            stacklevel=2,
        )
    return multipliers, points


def _solved(
    rows: sparse.csr_array, limits: Array, lower: Array, objectives: Array, deadline: float
) -> tuple[Array, Array, int]:
    """Each solve starts from the last one's basis, or afresh if that fails."""
    (total, width), side = rows.shape, objectives.shape[1]
    matrix = sparse.hstack([rows, np.full((total, 1), -1.0)], format="csr")
    entries = matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data
    solver, options = highspy.Highs(), {"output_flag": False, "presolve": "off", "threads": 1}
    statuses = [
        *(solver.setOptionValue(*option) for option in options.items()),
        solver.addVars(width + 1, np.append(lower, 0), np.append(np.ones(width), np.inf)),
        solver.changeColCost(width, PENALTY),
        solver.addRows(total, np.full(total, -np.inf), limits, *entries),
    ]
    multipliers, points = np.zeros((len(objectives), total)), np.zeros(objectives.shape)
    if highspy.HighsStatus.kError in statuses:
        return multipliers, points, len(objectives)

    def solves(objective: Array) -> bool:
        aimed = solver.changeColsCost(side, np.arange(side, dtype=np.int32), objective)
        is_run = highspy.HighsStatus.kError not in (aimed, solver.run())
        return is_run and solver.getModelStatus() == highspy.HighsModelStatus.kOptimal

    failures = 0
    for at, objective in enumerate(objectives):
        if time.monotonic() > deadline:
            break
        if not solves(objective):
            solver.clearSolver()
            failures += not solves(objective)
        if (found := solver.getSolution()).dual_valid:
            multipliers[at], points[at] = np.negative(found.row_dual), found.col_value[:side]
    return multipliers, points, failures
