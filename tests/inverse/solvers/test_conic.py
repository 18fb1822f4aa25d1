"""The same programs through CVXPY."""

import pytest

import certest as ce
from certest.inverse.solvers import backends
from tests.inverse.problems import every_kind, example, small

NOISES = [ce.SubGaussian(0.02), ce.Gaussian(0.02), ce.FiniteVariance(0.01)]


@pytest.mark.parametrize(("index", "kinds"), list(enumerate(every_kind()))[::2])
@pytest.mark.parametrize("bound", ["paper", "best"])
def test_clarabel_agrees_with_the_native_engine(index, kinds, bound):
    problem = small(index, *kinds, noise=NOISES[index // 2 % 3], shape=(4, 4, 2), size=0.01)
    native, conic = (ce.design_linear(problem, 0.1, bound, name) for name in ("native", "clarabel"))
    assert native.radius * (1 - native.gap) <= conic.radius * (1 + 1e-9)
    assert conic.radius <= native.radius * (1 + 2e-4)


def test_scs_gives_a_certified_radius_and_gap():
    native, conic = (ce.design_linear(small(), solver=name) for name in ("native", "SCS"))
    assert conic.radius == pytest.approx(native.radius, rel=1e-3)
    assert conic.radius == pytest.approx(ce.certify_linear(small(), conic.contrast), rel=1e-6)
    assert conic.gap < 2e-3


@pytest.mark.parametrize("kinds", every_kind()[::5], ids="/".join)
def test_clarabel_solves_the_relaxation(kinds):
    problem = small(1, *kinds, shape=(4, 4, 2), size=0.005)
    native, conic = (ce.design_polyhedral(problem, solver=name) for name in ("native", "clarabel"))
    assert native.relaxation * (1 - native.gap) <= conic.relaxation * (1 + 1e-6)
    assert conic.relaxation <= native.relaxation * (1 + 1e-6)


@pytest.mark.filterwarnings("ignore::certest.GapWarning")
def test_a_solvers_own_value_is_never_reported():
    problem = small(noise=ce.SubGaussian(1e-5), size=1e-5)
    native, conic = (ce.design_polyhedral(problem, solver=name) for name in ("native", "scs"))
    assert conic.relaxation >= native.relaxation * (1 - native.gap)


def test_mosek_without_a_licence_says_so(monkeypatch, tmp_path):
    monkeypatch.setenv("MOSEKLM_LICENSE_FILE", str(tmp_path / "none.lic"))
    assert ce.design_linear(small()).gap <= 1e-3
    with pytest.raises(RuntimeError, match="no valid licence"):
        ce.design_linear(small(), solver="mosek")


def test_a_missing_solver_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(backends, "find_spec", lambda name: None)
    with pytest.raises(RuntimeError, match="not installed: pip install"):
        ce.design_linear(small(), solver="mosek")


@pytest.mark.parametrize("design", [ce.design_linear, ce.design_polyhedral])
def test_a_problem_too_big_for_cvxpy_is_refused_before_any_work(design):
    seen = []
    with pytest.raises(ValueError, match=r"GiB.*native"):
        design(example(n=256), solver="clarabel", progress=seen.append)
    assert not seen
