"""A model that barely fits does not give the narrowest answer."""

import numpy as np
import pytest

import certest as ce
from certest.ranges import margin

P, U = ce.Polyhedron, ce.Uncertainty
A = np.random.default_rng(0).random((20, 3))
NOISES = {
    "gaussian": (ce.Gaussian(0.01), lambda rng, mean: rng.normal(mean, 0.01)),
    "counts": (ce.Poisson(), lambda rng, mean: rng.poisson(mean)),
    "bounded": (ce.Bounded(0.01), lambda rng, mean: rng.uniform(mean - 0.01, mean + 0.01)),
}


def model(noise, signals, **options):
    matrix = A * (1e4 if noise == "counts" else 1)
    problem = ce.InverseProblem(matrix, noise=NOISES[noise][0], signals=signals)
    return matrix, ce.design_intervals(problem, **options), NOISES[noise][1]


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("signals", [P.simplex(3), P.nonnegative(3)], ids=["simplex", "cone"])
@pytest.mark.parametrize("options", [{}, {"simultaneous": False}, {"outliers": 1}], ids=str)
@pytest.mark.parametrize("misfit", ["past a face", "outside the range"])
def test_no_unflagged_interval_is_below_half_the_typical_width(noise, signals, options, misfit):
    (matrix, estimator, draw), rng = model(noise, signals, **options), np.random.default_rng(1)
    direction = matrix @ [0.5, 0.5, -1]
    if misfit == "outside the range":
        direction = np.linalg.svd(matrix)[0][:, -1] * np.linalg.norm(direction)
    omega = matrix @ [0.6, 0.4, 0] + np.linspace(0, 0.18, 301)[:, None] * direction
    omega = np.rint(omega) if noise == "counts" else omega
    unflagged = omega[~estimator.recover_checked(omega).unexplained]
    assert 8 < len(unflagged) < 300
    for row in (unflagged[-1], unflagged[len(unflagged) // 2]):
        each = estimator.recover_checked(row)  # alone, since the whole batch rejects the model
        assert not each.contradicts
        typical = estimator.recover_checked(draw(rng, np.tile(matrix @ each.estimate, (60, 1))))
        assert (each.upper - each.lower >= np.median(typical.upper - typical.lower, 0) / 2).all()


@pytest.mark.parametrize(("m", "n", "outliers"), [(100, 3, 0), (10, 1, 0), (40, 2, 1)])
def test_a_hard_limit_that_is_two_percent_low_gives_no_wrong_interval(m, n, outliers):
    rng = np.random.default_rng(2)
    matrix, x = rng.normal(size=(m, n)), np.array([1, 2, 0.5])[:n]
    problem = ce.InverseProblem(matrix, noise=ce.Bounded(0.1), signals=P.nonnegative(n))
    omega = matrix @ x + rng.uniform(-0.102, 0.102, (300, m)) + 5 * (np.arange(m) < outliers)
    found = ce.design_intervals(problem, outliers=outliers).recover_checked(omega)
    assert found.contradicts.mean() < 0.3
    assert ((found.lower <= x) & (x <= found.upper)).all()


@pytest.mark.parametrize("noise", ["gaussian", "counts"])
@pytest.mark.parametrize("signals", [P.simplex(3), P.nonnegative(3)], ids=["simplex", "cone"])
@pytest.mark.parametrize("options", [{}, {"simultaneous": False}, {"outliers": 1}], ids=str)
def test_the_margin_adds_under_five_percent_to_a_correct_model(
    noise, signals, options, monkeypatch
):
    (matrix, estimator, draw), rng = model(noise, signals, **options), np.random.default_rng(3)
    omega = draw(rng, np.repeat([[0.6, 0.4, 0], [0.5, 0.3, 0.2]], 200, axis=0) @ matrix.T)
    found = estimator.recover_checked(omega)
    monkeypatch.setattr(margin, "SLACK_SHARE", 0)
    bare = estimator.recover_checked(omega)
    widths = [(each.upper - each.lower)[~found.contradicts].mean() for each in (found, bare)]
    assert 1 < widths[0] / widths[1] < 1.05
