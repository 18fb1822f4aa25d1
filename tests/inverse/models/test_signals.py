import numpy as np
import pytest

import certest as ce
from tests.inverse.problems import SETS, form

RNG = np.random.default_rng(0)
T, P, POINTS = form(RNG, 4), RNG.standard_normal((6, 4)), RNG.standard_normal((50, 4))
LOWER, UPPER = np.array([0, -1, 2, -3.0]), np.array([1, 1, 5, -2.0])


def by_form(T, z):
    return np.sqrt(np.einsum("ki,ij,kj->k", z, T, z))


@pytest.mark.parametrize(
    ("signals", "expected"),
    [
        (ce.Ellitope.ellipsoid(T), by_form(T, POINTS)),
        (ce.Ellitope.ellipsoid(T, centre=LOWER), by_form(T, POINTS - LOWER)),
        (ce.Ellitope.ball(4, radius=2), np.linalg.norm(POINTS, axis=1) / 2),
        (ce.Ellitope.lp_ball(4, 3), np.linalg.norm(POINTS, 3, axis=1)),
        (ce.Ellitope.lp_ball(4, np.inf), np.abs(POINTS).max(axis=1)),
        (ce.Ellitope.lp_ellipsoid(P, 5), np.linalg.norm(POINTS @ P.T, 5, axis=1)),
        (
            ce.Ellitope.box(LOWER, UPPER),
            np.abs((2 * POINTS - LOWER - UPPER) / (UPPER - LOWER)).max(axis=1),
        ),
        (
            ce.Ellitope.intersection([P[:2].T @ P[:2], ce.Ellitope.lp_ball(4, 4)]),
            np.maximum(np.linalg.norm(POINTS @ P[:2].T, axis=1), np.linalg.norm(POINTS, 4, axis=1)),
        ),
        (
            ce.Ellitope.product([ce.Ellitope.ball(3), ce.Ellitope.box([1], [3])]),
            np.maximum(np.linalg.norm(POINTS[:, :3], axis=1), np.abs(POINTS[:, 3] - 2)),
        ),
    ],
)
def test_each_constructor_gives_the_set_that_it_names(signals, expected):
    np.testing.assert_allclose(signals.gauge(POINTS), expected, rtol=1e-12)


@pytest.mark.parametrize("kind", SETS)
def test_boundary_points_obey_every_enclosure(kind):
    rng = np.random.default_rng(1)
    signals = SETS[kind](rng, 5)
    x = signals.boundary_points(rng, 500)
    z, mu = x - signals.centre, rng.exponential(size=signals.constraints)
    np.testing.assert_allclose(signals.gauge(x), 1)
    assert by_form(signals.form(mu), z).max() ** 2 <= signals.support(mu) * (1 + 1e-12)
    assert np.linalg.norm(np.linalg.solve(signals.axes, z.T), axis=0).max() <= 1 + 1e-12
    assert (np.abs(z) <= signals.half_widths * (1 + 1e-12)).all()


def test_units_do_not_make_an_ellipsoid_singular():
    units = np.array([1e-9, 1, 1e9, 1e3])
    signals = ce.Ellitope.ellipsoid(T * np.outer(units, units))
    np.testing.assert_allclose(signals.gauge(POINTS / units), by_form(T, POINTS))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ce.Ellitope.ellipsoid(np.diag([1, 0])), "T must be positive definite.*unbounded"),
        (lambda: ce.Ellitope.ellipsoid(np.diag([1, -1])), "T must be positive definite"),
        (lambda: ce.Ellitope.ellipsoid([[1, 2], [2, 1]]), "T must be positive definite"),
        (lambda: ce.Ellitope.ellipsoid([[0.0]]), "T must be positive definite"),
        (lambda: ce.Ellitope.ellipsoid([[1, 0.5], [0, 1]]), "T must be symmetric"),
        (lambda: ce.Ellitope.ellipsoid(np.ones((2, 3))), "T must be square"),
        (lambda: ce.Ellitope.lp_ball(3, 1.5), "p must be at least 2"),
        (lambda: ce.Ellitope.box([0, 2], [1, 1]), "index 1.*empty"),
        (lambda: ce.Ellitope.box([0, 1], [1, 1]), "index 1, lower equals upper"),
        (lambda: ce.Ellitope.box([0, 0], [1, np.inf]), "upper is infinite.*unbounded"),
        (lambda: ce.Ellitope.box(0, 1), "one entry for each unknown"),
        (lambda: ce.Ellitope.intersection([np.diag([1, 0]), np.diag([2, 0])]), "unbounded"),
        (lambda: ce.Ellitope.intersection([np.eye(2), np.eye(3)]), "one dimension"),
        (
            lambda: ce.Ellitope.intersection([ce.Ellitope.ball(2), ce.Ellitope.box(0, [1, 1])]),
            "share one centre",
        ),
        (lambda: ce.Ellitope.ball(10**9), "past the limit"),
    ],
)
def test_bad_sets_are_refused_with_the_reason(build, message):
    with pytest.raises(ValueError, match=message):
        build()
