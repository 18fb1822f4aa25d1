"""Weak duality against HiGHS, and against exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.optimize import linprog

from certest.ranges.duality import Minorant


@pytest.mark.parametrize("seed", range(5))
def test_optimal_multipliers_prove_the_optimum_and_no_others_prove_more(seed):
    rng = np.random.default_rng(seed)
    G, h, c = rng.normal(size=(12, 4)), rng.random(12), rng.normal(size=(1, 4))
    best = linprog(c[0], G, h, bounds=(-1, 1))
    optimal, box = -best.ineqlin.marginals, (-np.ones(4), np.ones(4))
    assert Minorant.of(c).given(G, h, optimal[None]).least(*box) == pytest.approx(best.fun)
    others = optimal + rng.normal(size=(200, 12)) * np.geomspace(1e-9, 1, 200)[:, None]
    assert (Minorant.of(c).given(G, h, others).least(*box) <= best.fun).all()


def test_an_open_side_gives_no_bound_unless_the_slope_points_away_from_it():
    objectives = np.array([[1.0, 0], [1, 1e-300], [1, -1e-300]])
    found = Minorant.of(objectives).least(np.array([2.0, 0]), np.full(2, np.inf))
    np.testing.assert_allclose(found, [2, 2, -np.inf])


def test_rounding_never_lifts_a_bound():
    rng = np.random.default_rng(0)
    for a, limit in rng.uniform(0.1, 10, (200, 2)) * [1, 1e9]:
        proved = Minorant.of(np.ones((1, 1))).given(-np.c_[a], -np.r_[limit], np.c_[1 / a])
        bound = proved.least(np.zeros(1), np.full(1, 2 * limit / a))[0]
        assert limit / a * (1 - 1e-9) < Fraction(bound) <= Fraction(limit) / Fraction(a)
