"""The verifying code stays on the safe side whatever a solver hands it."""

import numpy as np
import pytest

import certest as ce
from certest.regression.certificates import leverages
from certest.regression.certificates.frame import build_frame
from certest.regression.certificates.moments import Moments
from certest.regression.solvers.leverage_descent import propose_slopes
from certest.regression.solvers.leverage_interior import propose_duals
from tests.regression.certificates import oracles
from tests.regression.certificates.oracles import FAMILIES, draw_design, with_ones


def frame_of(family, rows, columns):
    design = with_ones(draw_design(family, rows, columns))
    return build_frame(design, np.ones(rows), True, [""] * (columns + 1))


@pytest.mark.parametrize("family", FAMILIES)
def test_solvers_bracket_the_leverage_and_damaged_duals_still_bound_it(family):
    frame = frame_of(family, 400, 4)
    targets = frame.rows[:6]
    exact = np.array([oracles.least_sup_norm(frame.rows * 400, row * 400) for row in targets])
    duals, directions = propose_duals(frame.zonotope, targets)
    assert leverages.bound_by_duals(frame, targets, duals) == pytest.approx(exact, rel=1e-7)
    assert leverages.attained(frame, targets, directions) == pytest.approx(exact, rel=1e-7)
    slopes = propose_slopes(frame.zonotope, targets)
    assert leverages.bound_by_slopes(frame, targets, slopes) == pytest.approx(exact, rel=0.03)

    noise = np.random.default_rng(0).normal(size=duals.shape)
    for damaged in (2 * duals, duals + 0.01 * noise, noise, 0 * duals, duals[::-1], duals * np.nan):
        assert (leverages.bound_by_duals(frame, targets, damaged) >= exact * (1 - 1e-8)).all()


def test_a_broken_solver_cannot_raise_a_count(monkeypatch):
    X = draw_design("heavy-tailed", 300, 7)
    sound = ce.certify_outliers(X)
    module = "certest.regression.estimators.certify_leverages"
    monkeypatch.setattr(f"{module}.propose_slopes", lambda _, targets, floor: 1e3 * targets[::-1])
    monkeypatch.setattr(
        f"{module}.propose_duals", lambda zonotope, targets: (targets @ zonotope.units.T, targets)
    )
    broken = ce.certify_outliers(X)
    assert broken.xi > sound.xi
    assert broken.max_outliers <= sound.max_outliers < broken.breaks_at


@pytest.mark.parametrize("family", FAMILIES)
def test_moments_hold_in_every_direction(family):
    frame = frame_of(family, 40, 2)
    directions = np.vstack(
        [oracles.vertex_directions(frame.rows), np.random.default_rng(0).normal(size=(5000, 3))]
    )
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    cosines, lengths = directions @ frame.zonotope.units.T, frame.zonotope.lengths
    assert frame.moments.second <= (cosines**2 @ lengths).min() < 1.01 * frame.moments.second
    assert frame.moments.fourth >= (cosines**4 @ lengths).max() > 0.7 * frame.moments.fourth
    assert frame.moments.inradius <= (np.abs(cosines) @ lengths).min()


@pytest.mark.parametrize("heavy", [0.01, 0.1, 0.15])
def test_the_moment_bound_is_attained_by_a_law_on_three_points(heavy):
    # Mass `heavy` at x, some at 1 and the rest at 0; the bound is sharp for one such law.
    top, middle = np.meshgrid(np.linspace(1, 4, 400), np.linspace(0.001, 1 - heavy, 400))
    moments = Moments(heavy * top**2 + middle, heavy * top**4 + middle)
    ratios = heavy * top / (heavy * top + middle) / moments.shares(heavy)
    assert 0.999 < ratios.max() <= 1 + 1e-12
