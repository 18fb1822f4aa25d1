from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from scipy.linalg import eigh

import certest as ce
from certest.inverse.certificates.quadratic import quadratic_bounds, squared_norm_bounds
from tests.inverse import oracle
from tests.inverse.problems import SETS, form


def test_theorem_2_1_is_exact_on_an_ellipsoid():
    rng = np.random.default_rng(0)
    C, T = form(rng, 5) - form(rng, 5), form(rng, 5)
    exact = eigh(C, T, eigvals_only=True)[-1]
    assert exact <= ce.quadratic_bound(C, ce.Ellitope.ellipsoid(T)) <= exact * (1 + 1e-10)


@pytest.mark.parametrize("kind", SETS)
def test_theorem_2_1_agrees_with_its_literal_program(kind):
    rng = np.random.default_rng(1)
    signals, C = SETS[kind](rng, 6), form(rng, 6) - form(rng, 6, 2) / 2
    room, support = oracle.multipliers(oracle.groups_of(signals))
    expected = oracle.solved(support, [room >> C])
    assert expected * (1 - 1e-6) <= ce.quadratic_bound(C, signals) <= expected * (1 + 2e-4)


def test_on_a_box_the_bound_is_within_pi_over_2_of_the_best_corner():
    C, corners = form(np.random.default_rng(2), 8), np.array(list(product([-1, 1], repeat=8)))
    best = np.einsum("ki,ij,kj->k", corners, C, corners).max()
    assert best <= ce.quadratic_bound(C, ce.Ellitope.lp_ball(8, np.inf)) <= np.pi / 2 * best


def test_a_negative_form_is_bounded_by_zero():
    assert 0 <= ce.quadratic_bound(-np.eye(3), ce.Ellitope.lp_ball(3, 4)) < 1e-12


@pytest.mark.parametrize("mu", [[1, 0], [1, -1e-9], [1, np.nan], [0, 0]])
def test_multipliers_that_bound_nothing_prove_only_infinity(mu):
    box, M = ce.Ellitope.lp_ball(2, np.inf), np.array([[[1.0, 1e-9]]])
    assert squared_norm_bounds(box, M, np.array([mu], dtype=float)) == np.inf
    assert quadratic_bounds(box, M.mT @ M, np.array([mu], dtype=float)) == np.inf


@pytest.mark.parametrize("flatness", [1e-10, 1e-12, 1e-14])
@pytest.mark.parametrize("angle", [0.3, 0.7, 1.1])
def test_rounding_in_a_thin_ellipsoid_errs_on_the_safe_side(flatness, angle):
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    T = turn.T @ np.diag([1, flatness]) @ turn
    T[1, 0] = T[0, 1]
    a, b, d = map(Fraction, (T[0, 0], T[0, 1], T[1, 1]))
    assert ce.quadratic_bound(np.diag([1, 0]), ce.Ellitope.ellipsoid(T)) >= d / (a * d - b * b)
