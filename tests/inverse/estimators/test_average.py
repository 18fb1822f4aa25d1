"""The criterion of least average error, against its literal program."""

import cvxpy as cp
import numpy as np
import pytest

import certest as ce
from certest.inverse.solvers.average import typical_root
from tests.inverse import oracle
from tests.inverse.problems import every_kind, example, small


def average_error(problem, H):
    """The mean squared error, for a uniform signal in an ellipsoid or a box."""
    n = problem.signals.dimension
    root = problem.signals.axes / np.sqrt(n + 2 if problem.signals.constraints == 1 else 3 * n)
    whole = np.column_stack([root, problem.signals.centre])
    parts = [(problem.B - H.T @ problem.A) @ root, problem.noise.sigma * H]
    return sum(map(cp.sum_squares, parts + [H.T @ A @ whole for A in oracle.expanded(problem)]))


@pytest.mark.parametrize(
    ("signals", "sigma"), [("ellipsoid", 0.03), ("box", 0.1), ("off-centre ball", 0.03)]
)
def test_it_is_the_least_average_error_within_the_cap(signals, sigma):
    problem = small(7, signals, noise=ce.SubGaussian(sigma), shape=(5, 5, 3), size=0.02)
    least, found = (
        ce.design_linear(problem, bound="paper", criterion=c) for c in ("radius", "average")
    )
    H, constraints = cp.Variable((5, 3)), []
    [(bias, noise, matrix)] = oracle.linear_terms(problem, H, constraints)
    constraints.append(
        bias + (1 + np.sqrt(2 * np.log(40))) * (noise + matrix) <= 1.25 * least.radius
    )
    optimum = oracle.solved(average_error(problem, H), constraints)
    assert 1.15 * least.radius < found.radius <= 1.25 * least.radius
    assert average_error(problem, found.contrast).value == pytest.approx(optimum, rel=0.02)


def test_it_is_the_wiener_filter_when_that_is_within_the_cap():
    problem = example(1e-3, 16, noise=ce.Gaussian(1e-3))
    H, found = cp.Variable((16, 8)), ce.design_linear(problem, criterion="average")
    optimum = oracle.solved(average_error(problem, H), [])
    assert average_error(problem, found.contrast).value == pytest.approx(optimum, rel=1e-5)


@pytest.mark.parametrize(("index", "kinds"), list(enumerate(every_kind()))[::4])
def test_every_radius_stays_within_the_cap(index, kinds):
    problem = small(index, *kinds, noise=ce.FiniteVariance(0.02))
    least, found = (ce.design_linear(problem, criterion=c) for c in ("radius", "average"))
    assert (found.radii <= 1.25 * least.radii).all()
    assert found.radius > least.radius
    assert found.certified_radius() == pytest.approx(found.radius)


def test_a_typical_signal_has_the_most_entropy_that_the_constraints_allow():
    signals = ce.Ellitope.box(-np.arange(1, 7) / 2, np.arange(1, 7) / 2) & ce.Ellitope.differences(
        6, 1.5
    )
    C, D = cp.Variable((6, 6), PSD=True), np.diff(np.eye(6), axis=0)
    limits = [cp.diag(C) <= np.arange(1, 7) ** 2 / 12, cp.trace(D @ C @ D.T) <= 1.5**2 * 5 / 7]
    cp.Problem(cp.Maximize(cp.log_det(C)), limits).solve("CLARABEL")
    root = typical_root(problem_on(signals))
    np.testing.assert_allclose(np.sum(root**2, axis=1), np.diag(C.value), rtol=0.15)


def problem_on(signals, A=None):
    A = np.eye(signals.dimension) if A is None else A
    return ce.InverseProblem(A, noise=ce.Gaussian(0.1), signals=signals)


@pytest.mark.filterwarnings("ignore::certest.VacuousRadiusWarning")
@pytest.mark.parametrize("is_smooth", [False, True])
def test_by_default_a_signal_that_the_data_see_in_part_is_not_erased(is_smooth):
    rng, box = np.random.default_rng(0), ce.Ellitope.box(np.full(36, 5), np.full(36, 10))
    x = 7.5 + np.outer(np.linspace(-2, 2, 6), np.linspace(0.5, 1, 6)).ravel()
    A = 1.0 * (rng.random((224, 36)) < 0.2)
    problem = problem_on(box & ce.Ellitope.differences((6, 6), 6) if is_smooth else box, A[:24])
    y = A[:24] @ x + rng.normal(0, 0.1, 24)
    gram, data = A[:24].T @ A[:24], A[:24].T @ (y - 7.5 * A[:24].sum(axis=1))
    ridges = [7.5 + np.linalg.solve(gram + p * np.eye(36), data) for p in np.logspace(-4, 1, 11)]
    default, least = (ce.design_linear(problem, criterion=c) for c in (None, "radius"))
    errors = [
        np.linalg.norm(A[24:] @ (z - x)) for z in (default.recover(y), least.recover(y), *ridges)
    ]
    assert errors[0] < 1.1 * min(errors[2:])
    assert errors[0] < 0.7 * errors[1]
    assert default.radius <= 1.25 * least.radius
    assert "least average error" in default.summary()


def test_a_picture_in_a_box_is_restored_as_well_as_by_a_penalty_on_its_differences():
    rng, n = np.random.default_rng(0), 10
    x = 0.5 + 0.3 * np.sin(np.add.outer(np.arange(n), np.arange(n)).ravel() / 4)
    A = 1.0 * (rng.random((30, n * n)) < 0.1)
    y = A @ x + rng.normal(0, 0.1, len(A))
    steps = np.diff(np.eye(n), axis=0)
    D = np.vstack([np.kron(steps, np.eye(n)), np.kron(np.eye(n), steps)])
    tikhonov = [np.linalg.solve(A.T @ A + p * D.T @ D, A.T @ y) for p in np.logspace(-3, 2, 11)]
    picture, flat = (
        ce.design_linear(problem_on(ce.Ellitope.box(0, np.ones(shape)), A))
        for shape in ((n, n), n * n)
    )
    errors = [np.linalg.norm(z - x) for z in (picture.recover(y), flat.recover(y), *tikhonov)]
    assert errors[0] < 1.1 * min(errors[2:])
    assert errors[0] < 0.6 * errors[1]
    # The radius is still that of the whole box, rough pictures included.
    bias = np.eye(n * n) - picture.contrast.T @ A
    corner = np.sign(np.linalg.svd(bias)[2][0]) / 2
    assert np.linalg.norm(bias @ corner) <= picture.certified_radius() <= picture.radius


def test_an_explicit_average_keeps_the_cap_on_a_picture_even_if_that_is_vacuous():
    A = 1.0 * (np.random.default_rng(0).random((12, 36)) < 0.2)
    problem = problem_on(ce.Ellitope.box(0, np.ones((6, 6))), A)
    least, average = (ce.design_linear(problem, criterion=c) for c in ("radius", "average"))
    assert average.radius <= 1.25 * least.radius < ce.design_linear(problem).radius


def test_a_column_of_limits_is_not_taken_for_a_smooth_picture():
    column, flat = (problem_on(ce.Ellitope.box(0, np.ones(shape))) for shape in ((6, 1), 6))
    np.testing.assert_allclose(*(typical_root(p) @ typical_root(p).T for p in (column, flat)))
