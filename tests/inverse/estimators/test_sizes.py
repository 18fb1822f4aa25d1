"""Tall, sparse and large problems: the same answers, in bounded memory, or a quick refusal."""

import tracemalloc
from dataclasses import replace
from functools import partial

import array_api_strict
import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import certest as ce
from certest.inverse.certificates.consistency import ConsistencyTest
from certest.inverse.models import limits, radius_matrices
from certest.inverse.models.perturbations import Dense
from certest.inverse.models.structured import Shifts, Sparse, compacted
from certest.inverse.solvers import engine, linear_programs
from certest.inverse.solvers.control import Control
from tests.inverse.problems import GEOMETRIC, every_kind, example, small

NOISES = [ce.Gaussian, ce.SubGaussian, ce.FiniteVariance]


def peak_bytes(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def tall(m, **parts):
    rng = np.random.default_rng(0)
    A = np.exp(-((np.linspace(0, 5, m)[:, None] - np.arange(1, 5)) ** 2))
    return ce.InverseProblem(
        A,
        uncertainty=ce.Uncertainty.entrywise(0.2 * A * rng.random((m, 4))),
        noise=ce.Gaussian(0.01, covariance=rng.uniform(0.5, 2, m)),
        signals=ce.Ellitope.box(0, np.ones(4)),
        **parts,
    )


@pytest.mark.parametrize(("index", "kinds"), list(enumerate(every_kind()))[::2])
def test_the_tall_form_gives_the_dense_answers(index, kinds, monkeypatch):
    noise = NOISES[index % 3](0.03, covariance=np.linspace(0.5, 2, 30))
    dense = small(index, *kinds, noise=noise, shape=(30, 4, 3), size=0.01)
    expected, relaxed = ce.design_linear(dense), ce.design_polyhedral(dense)
    omega = (
        3 * np.geomspace(1e-3, 1, 200)[:, None] * np.random.default_rng(0).normal(size=(200, 30))
    )
    omega += dense.mean_matrix @ dense.signals.centre
    rejected = ConsistencyTest(dense, 0.05).rejects(omega)
    monkeypatch.setattr(radius_matrices, "_LEAST_TALL", 0)
    monkeypatch.setattr(radius_matrices, "_TALL_RATIO", 0)
    problem = replace(dense)
    found = ce.design_linear(problem)
    assert (problem.is_tall, dense.is_tall, rejected[0], rejected[-1]) == (True, False, False, True)
    assert found.gap <= 1e-3
    assert found.radius * (1 - found.gap) <= expected.radius
    assert replace(found, problem=dense).certified_radius() == pytest.approx(found.radius, 1e-9)
    np.testing.assert_array_equal(ConsistencyTest(problem, 0.05).rejects(omega), rejected)
    assert ce.design_polyhedral(problem).relaxation == pytest.approx(relaxed.relaxation, 1e-2)


@pytest.mark.parametrize("design", [ce.design_linear, ce.design_polyhedral])
def test_memory_is_linear_in_the_readings(design, tmp_path):
    problem = tall(20000)

    def work():
        design(problem, tol=1e-2).save(tmp_path / "e.npz")
        return ce.load(tmp_path / "e.npz").recover(problem.A @ np.full(4, 0.3))

    estimate, peak = peak_bytes(work)
    np.testing.assert_allclose(estimate, 0.3, atol=1e-3)
    assert peak < 150 * problem.A.nbytes


def test_the_largest_error_on_a_box_is_designed_in_batches(monkeypatch):
    def problem():
        return example(
            1e-3, 24, signals=ce.Ellitope.box(0, np.ones(24)), norm=ce.ErrorNorm.linf(12)
        )

    whole, peak = peak_bytes(lambda: ce.design_linear(problem(), tol=1e-2))
    monkeypatch.setattr(radius_matrices, "_BATCH_NUMBERS", 2 * 24**2)
    batched, smaller = peak_bytes(lambda: ce.design_linear(problem(), tol=1e-2))
    np.testing.assert_allclose(batched.radii, whole.radii, rtol=1e-2)
    assert smaller < peak / 2


@pytest.mark.parametrize("bound", ["best", "paper"])
@pytest.mark.parametrize("design", [ce.design_linear, ce.design_polyhedral])
def test_if_time_is_up_before_the_start_the_data_are_ignored(design, bound, monkeypatch):
    monkeypatch.setattr(Control, "seconds_left", -10.0)
    estimator = design(example(), bound=bound, time_limit=1)
    assert not estimator.contrast.any()
    assert estimator.gap == pytest.approx(1)
    assert estimator.certified_radius() == pytest.approx(estimator.radius)


def test_past_the_time_limit_the_start_is_certified_without_a_step(monkeypatch):
    def slow_start(*arguments, start=linear_programs._wiener_start):
        monkeypatch.setattr(Control, "seconds_left", -10.0)
        monkeypatch.setattr(engine, "_Descent", None)
        return start(*arguments)

    monkeypatch.setattr(linear_programs, "_wiener_start", slow_start)
    problem = example(
        1e-4, 16, GEOMETRIC, signals=ce.Ellitope.box(0, np.ones(16)), norm=ce.ErrorNorm.linf(8)
    )
    with pytest.warns(ce.GapWarning):
        estimator = ce.design_linear(problem, time_limit=1)
    assert estimator.certified_radius() == pytest.approx(estimator.radius)
    assert estimator.radius < 0.1 * estimator.trivial_radius


@pytest.mark.parametrize(
    ("design", "message"),
    [
        (ce.design_polyhedral, '64 seminorms at once.*bound="best"'),
        (
            lambda problem, **o: ce.design_linear(problem, bound="paper", **o),
            "64 seminorms at once",
        ),
        (lambda problem, **o: ce.design_linear(example(n=400), **o), r"GiB.*ce\.Convolution"),
    ],
)
def test_work_that_cannot_fit_is_refused_before_it_starts(design, message, monkeypatch):
    monkeypatch.setattr(limits, "machine_bytes", lambda: 2.0**25)
    seen = []
    with pytest.raises(ValueError, match=message):
        design(example(n=128, norm=ce.ErrorNorm.linf(64)), progress=seen.append)
    assert not seen


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.coo_matrix, aslinearoperator])
def test_sparse_matrices_and_operators_are_taken_as_matrices(form):
    given = small()
    members, variances = given.families[0].values, np.arange(1.0, 7)
    problem = ce.InverseProblem(
        form(given.A),
        form(given.B),
        [form(member) for member in members],
        noise=ce.Gaussian(1, covariance=form(np.diag(variances))),
        signals=ce.Ellitope.ellipsoid(form(4 * np.eye(5))),
        norm=ce.ErrorNorm([form(np.eye(3))]),
    )
    for found, expected in [
        (problem.A, given.A),
        (problem.B, given.B),
        (problem.families[0].values, members),
    ]:
        np.testing.assert_allclose(found, expected)
    np.testing.assert_allclose(problem.noise.variances(6), variances)
    np.testing.assert_allclose(problem.signals.half_widths, 0.5)


def test_an_operator_past_the_limit_is_never_applied():
    operator = LinearOperator((10**5, 10**5), matvec=None, dtype=float)
    with pytest.raises(ValueError, match=r"past the limit.*ce\.Convolution"):
        ce.InverseProblem(operator, noise=ce.Gaussian(1), signals=ce.Ellitope.ball(2))


@pytest.mark.parametrize("kind", [Shifts, Sparse])
def test_mostly_zero_members_are_noticed(kind):
    rng = np.random.default_rng(0)
    members = np.array([(2 + k) * np.eye(100, 110, k) for k in (-1, 0, 4)])
    dense = Dense(members if kind is Shifts else members * rng.random(members.shape))
    family, G, X = compacted(dense, float), rng.random((2, 3, 100)), rng.random((2, 110, 110))
    assert isinstance(family, kind)
    calls = {"images": G, "gram": G, "covariance": X + X.mT, "applied": X[:, :5]}
    for name, argument in (calls | {"pull": dense.images(G, np)}).items():
        np.testing.assert_allclose(*(getattr(each, name)(argument, np) for each in (family, dense)))


@pytest.mark.parametrize(
    "design",
    [
        lambda problem: ce.design_polyhedral(problem, bound="paper"),
        lambda problem: ce.design_repeated(problem, 3, True),
        lambda problem: ce.design_linear(problem, namespace=array_api_strict),
    ],
)
def test_what_needs_a_square_matrix_refuses_a_very_tall_problem(design):
    with pytest.raises(ValueError, match=r"9,000 readings.*design_linear"):
        design(tall(9000))


@pytest.mark.parametrize(
    "design", [ce.compare, ce.design_polyhedral, partial(ce.certify_linear, H=[[1]])]
)
def test_a_convolution_is_pointed_to_what_takes_it(design):
    problem = ce.InverseProblem(
        ce.Convolution([1, 2, 1], 16, "periodic"),
        noise=ce.Gaussian(0.1),
        signals=ce.Ellitope.ball(16),
    )
    with pytest.raises(TypeError, match=r"design_linear.*problem\.dense"):
        design(problem)
