"""Ranges with gross outliers, against one linear program for each set of outliers."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

from certest.ranges import gross, one_ball
from certest.ranges.gross import gross_ranges

BOX = np.full(2, -20.0), np.full(2, 30.0)
NONE = np.empty((0, 2)), []
FUNCTIONS = np.array([[1.0, 0], [0, 1], [2, -3]])


def by_enumeration(X, limits, outliers, groups, inequalities=NONE):
    """The exact lower and upper ends; the first exceeds the second if the set is empty."""
    least = np.full(2 * len(FUNCTIONS), np.inf)
    for failed in combinations(np.unique(groups), outliers):
        kept = ~np.isin(groups, failed)
        rows = np.vstack([X[kept], -X[kept], inequalities[0]])
        right = np.concatenate([limits[1][kept], -limits[0][kept], inequalities[1]])
        for at, cost in enumerate(np.vstack([FUNCTIONS, -FUNCTIONS])):
            solved = linprog(cost, rows, right, bounds=np.transpose(BOX))
            if not solved.success:
                break
            least[at] = min(least[at], solved.fun)
    return least[:3], -least[3:]


def draw(seed, rows, shifts):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 2))
    y = X @ [1, 2] + rng.uniform(-1, 1, rows)
    y[: len(shifts)] += shifts
    return X, (y - 1, y + 1)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("most_row_by_row", [0, 1000])
def test_the_ranges_hold_every_solution(monkeypatch, seed, most_row_by_row):
    monkeypatch.setattr(gross, "MOST_ROW_BY_ROW", most_row_by_row)
    size = 1 + seed % 2
    X, limits = draw(seed, 9 * size, [3.0 * seed, -1.5])
    groups = np.arange(len(X)) // size
    inequalities = np.array([[1.0, 1.0]]), np.array([3.2])
    lower, upper = by_enumeration(X, limits, 2, groups, inequalities)
    options = {"groups": groups if size > 1 else None, "inequalities": inequalities}
    exact = gross_ranges(X, limits, 2, BOX, FUNCTIONS, branch=True, **options)
    assert_allclose([exact.lower, exact.upper], [lower, upper], atol=1e-6)
    found = gross_ranges(X, limits, 2, BOX, FUNCTIONS, **options)
    assert not found.empty
    assert (found.lower <= lower + 1e-9).all()
    assert (found.upper >= upper - 1e-9).all()
    assert (found.upper - found.lower < 8 * (upper - lower)).all()


@pytest.mark.parametrize(("rows", "shift"), [(40, 1e30), (40, 15), (3000, 15)])
def test_once_every_outlier_is_found_the_ranges_are_exact(rows, shift):
    X, limits = draw(0, rows, [shift, -shift, shift])
    found = gross_ranges(X, limits, 3, BOX, FUNCTIONS)
    assert np.flatnonzero(found.outlying).tolist() == [0, 1, 2]
    exact = by_enumeration(X[3:], (limits[0][3:], limits[1][3:]), 0, np.arange(rows - 3))
    assert_allclose([found.lower, found.upper], exact, atol=1e-6)


@pytest.mark.parametrize(("shifts", "outliers"), [([1e9, 1e9], 1), ([15, 15], 1), ([2.5], 0)])
def test_too_many_outliers_prove_the_set_empty(shifts, outliers):
    X, limits = draw(1, 40, shifts)
    assert gross_ranges(X, limits, outliers, BOX, FUNCTIONS).empty
    assert not gross_ranges(X, limits, outliers + 1, BOX, FUNCTIONS).empty


def test_a_limit_may_be_infinite():
    X, (low, _) = draw(2, 30, [])
    found = gross_ranges(np.abs(X), (low, np.full(30, np.inf)), 0, BOX, FUNCTIONS)
    exact = by_enumeration(np.abs(X), (low, np.full(30, 1e6)), 0, np.arange(30))
    assert_allclose([found.lower, found.upper], exact, atol=1e-6)


@pytest.mark.parametrize("damage", [np.nan, -1, 3])
def test_a_broken_solver_only_widens_the_ranges(monkeypatch, damage):
    X, limits = draw(3, 12, [50])

    def broken_simplex(*program, propose=gross.propose_multipliers):
        return [damage * each for each in propose(*program)]

    def broken_active_set(sets, tasks, found, solve=one_ball.solve):
        solve(sets, tasks, found)
        found.multipliers[...] *= damage

    monkeypatch.setattr(gross, "propose_multipliers", broken_simplex)
    monkeypatch.setattr(one_ball, "solve", broken_active_set)
    found = gross_ranges(X, limits, 1, BOX, FUNCTIONS, branch=True)
    lower, upper = by_enumeration(X, limits, 1, np.arange(12))
    assert (found.lower <= lower + 1e-9).all()
    assert (found.upper >= upper - 1e-9).all()
