"""The verifying code stays on the safe side whatever a solver hands it."""

import numpy as np
import pytest

import certest as ce
from certest.regression.models.basis import build_basis
from certest.regression.outliers.proofs.coordinates import find_coordinates
from certest.regression.outliers.proofs.shares import (
    attained_leverages,
    bound_by_duals,
    bound_by_slopes,
)
from certest.regression.outliers.proofs.zonotope import Moments
from certest.regression.outliers.search.directions import propose_duals, propose_slopes
from tests.regression.outliers import oracles
from tests.regression.outliers.oracles import FAMILIES, draw_design, with_ones


def coordinates_of(family, rows, columns):
    design = with_ones(draw_design(family, rows, columns))
    return find_coordinates(design, np.ones(rows), build_basis(design, None, intercept=True))


@pytest.mark.parametrize("family", FAMILIES)
def test_solvers_bracket_the_leverage_and_damaged_duals_still_bound_it(family):
    coordinates = coordinates_of(family, 400, 4)
    targets = coordinates.rows[:6]
    exact = np.array([oracles.least_sup_norm(coordinates.rows * 400, row * 400) for row in targets])
    duals, directions = propose_duals(coordinates.zonotope, targets)
    assert bound_by_duals(coordinates, targets, duals) == pytest.approx(exact, rel=1e-7)
    assert attained_leverages(coordinates, targets, directions) == pytest.approx(exact, rel=1e-7)
    slopes = propose_slopes(coordinates.zonotope, targets)
    assert bound_by_slopes(coordinates, targets, slopes) == pytest.approx(exact, rel=0.03)

    noise = np.random.default_rng(0).normal(size=duals.shape)
    for damaged in (2 * duals, duals + 0.01 * noise, noise, 0 * duals, duals[::-1], duals * np.nan):
        assert (bound_by_duals(coordinates, targets, damaged) >= exact * (1 - 1e-8)).all()


def test_a_broken_solver_cannot_raise_a_count(monkeypatch):
    X = draw_design("heavy-tailed", 300, 7)
    sound = ce.certify_outliers(X)
    module = "certest.regression.outliers.search.evidence"
    monkeypatch.setattr(f"{module}.propose_slopes", lambda _, targets, floor: 1e3 * targets[::-1])
    monkeypatch.setattr(
        f"{module}.propose_duals", lambda zonotope, targets: (targets @ zonotope.units.T, targets)
    )
    broken = ce.certify_outliers(X)
    assert broken.xi > sound.xi
    assert broken.max_outliers <= sound.max_outliers < broken.breaks_at


@pytest.mark.parametrize("family", FAMILIES)
def test_moments_hold_in_every_direction(family):
    coordinates = coordinates_of(family, 40, 2)
    directions = np.vstack(
        [
            oracles.vertex_directions(coordinates.rows),
            np.random.default_rng(0).normal(size=(5000, 3)),
        ]
    )
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    cosines, lengths = directions @ coordinates.zonotope.units.T, coordinates.zonotope.lengths
    assert (
        coordinates.moments.second
        <= (cosines**2 @ lengths).min()
        < 1.01 * coordinates.moments.second
    )
    assert (
        coordinates.moments.fourth
        >= (cosines**4 @ lengths).max()
        > 0.7 * coordinates.moments.fourth
    )
    assert coordinates.moments.inradius <= (np.abs(cosines) @ lengths).min()


@pytest.mark.parametrize("heavy", [0.01, 0.1, 0.15])
def test_the_moment_bound_is_attained_by_a_law_on_three_points(heavy):
    # Mass `heavy` at x, some at 1 and the rest at 0; the bound is sharp for one such law.
    top, middle = np.meshgrid(np.linspace(1, 4, 400), np.linspace(0.001, 1 - heavy, 400))
    moments = Moments(heavy * top**2 + middle, heavy * top**4 + middle)
    ratios = heavy * top / (heavy * top + middle) / moments.shares(heavy)
    assert 0.999 < ratios.max() <= 1 + 1e-12
