import numpy as np
import pytest
from scipy import sparse

import certest as ce
from tests.inverse.problems import form

GOOD = {"A": np.ones((3, 2)), "noise": ce.SubGaussian(0.1), "signals": ce.Ellitope.ball(2)}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"A": np.ones(3)}, "A must have 2 dimensions"),
        ({"A": [[1, np.nan], [1, 1]]}, r"A\[0, 1\] is nan"),
        ({"A": [["a", "b"]]}, "A must be a rectangular array of numbers"),
        ({"B": np.ones((3, 2)) * 1j}, "B is complex"),
        ({"A": sparse.eye(10**6)}, "A has shape.*past the limit"),
        ({"A": np.full((3, 2), 1e-170)}, "A has magnitude.*Change its units"),
        ({"B": np.ones(2)}, r"B\[None\]"),
        ({"B": np.ones((2, 3))}, "B must have 2 columns"),
        ({"uncertainty": np.ones((4, 2, 3))}, r"uncertainty must describe.*\(3, 2\)"),
        ({"uncertainty": np.ones((3, 2))}, "uncertainty must have 3 dimensions"),
        (
            {"uncertainty": ce.Uncertainty.replicates(np.arange(18).reshape(3, 3, 2))},
            "replicates' mean",
        ),
        ({"signals": ce.Ellitope.ball(3)}, "signals must have dimension 2"),
        ({"norm": ce.ErrorNorm.linf(3)}, "norm must have dimension 2"),
        ({"noise": ce.Gaussian(1, covariance=np.eye(2))}, "covariance must have side 3"),
    ],
)
def test_a_bad_part_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        ce.InverseProblem(**GOOD | change)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ce.SubGaussian(-1), "sigma must be finite and at least 0"),
        (lambda: ce.Gaussian(1e-171), "sigma has magnitude"),
        (lambda: ce.ErrorNorm(np.eye(2)), r"ErrorNorm\(\[R\]\)"),
        (lambda: ce.Gaussian(np.nan), "sigma must be a number"),
        (lambda: ce.Gaussian([1, 2]), "covariance=levels"),
        (lambda: ce.SubGaussian(1, "false"), "independent must be True or False"),
        (lambda: ce.Gaussian(1, covariance=[1, -1]), "covariance must be positive semidefinite"),
        (lambda: ce.ErrorNorm([np.diag([1, 0])]), "positive definite sum"),
        (lambda: ce.ErrorNorm([np.eye(2), -np.eye(2)]), r"R\[1\] must be positive semidefinite"),
    ],
)
def test_bad_noise_and_norms_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_number_is_no_noise_class():
    with pytest.raises(TypeError, match=r"noise must be like ce\.SubGaussian"):
        ce.InverseProblem(**GOOD | {"noise": 0.1})


def test_a_problem_keeps_its_own_copy_of_the_matrices():
    A = np.ones((3, 2))
    problem = ce.InverseProblem(**GOOD | {"A": A})
    A[:] = 0
    assert problem.A.all()


def test_a_norm_is_the_largest_of_its_seminorms():
    rng = np.random.default_rng(0)
    matrices, errors = [form(rng, 4, rank) for rank in (1, 2, 3)], rng.standard_normal((9, 4))
    expected = np.sqrt(np.einsum("ki,lij,kj->kl", errors, matrices, errors).max(axis=1))
    np.testing.assert_allclose(ce.ErrorNorm(matrices)(errors), expected)
    np.testing.assert_allclose(ce.ErrorNorm.linf(4)(errors), np.abs(errors).max(axis=1))


def test_a_problem_with_a_convolution_is_an_inverse_problem():
    blur, signals = ce.Convolution([0.2, 0.6, 0.2], 10**5), ce.Ellitope.ball(10**5)
    problem = ce.InverseProblem(blur, noise=ce.Gaussian(0.1), signals=signals)
    assert isinstance(problem, ce.InverseProblem)
    assert problem.A is blur
    with pytest.raises(TypeError, match="design_linear alone"):
        ce.design_polyhedral(problem)


@pytest.mark.parametrize(
    "name", ["Linear", "Polyhedral", "Repeated", "Convolution", "Interval", "Calibrated"]
)
def test_all_estimators_have_one_base_and_only_some_a_radius(name):
    kind = getattr(ce, f"{name}Estimator")
    assert issubclass(kind, ce.Estimator)
    assert issubclass(kind, ce.RadiusEstimator) == (name not in ("Interval", "Calibrated"))
