"""The same programs through CVXPY."""

import cvxpy as cp
import numpy as np
import pytest

import certest as ce
from certest.inverse.solvers import conic, control
from certest.inverse.solvers.control import Control
from tests.inverse.problems import every_kind, example, small

NOISES = [ce.SubGaussian(0.02), ce.Gaussian(0.02), ce.FiniteVariance(0.01)]


@pytest.mark.parametrize(("index", "kinds"), list(enumerate(every_kind()))[::2])
@pytest.mark.parametrize("bound", ["paper", "best"])
def test_clarabel_agrees_with_the_native_engine(index, kinds, bound):
    problem = small(index, *kinds, noise=NOISES[index // 2 % 3], shape=(4, 4, 2), size=0.01)
    native, other = (ce.design_linear(problem, 0.1, bound, name) for name in ("native", "clarabel"))
    assert native.radius * (1 - native.gap) <= other.radius * (1 + 1e-9)
    assert other.radius <= native.radius * (1 + 2e-4)


def test_scs_gives_a_certified_radius_and_gap():
    native, other = (ce.design_linear(small(), solver=name) for name in ("native", "SCS"))
    assert other.radius == pytest.approx(native.radius, rel=1e-3)
    assert other.radius == pytest.approx(ce.certify_linear(small(), other.contrast), rel=1e-6)
    assert other.gap < 2e-3


@pytest.mark.parametrize("kinds", every_kind()[::5], ids="/".join)
def test_clarabel_solves_the_relaxation(kinds):
    problem = small(1, *kinds, shape=(4, 4, 2), size=0.005)
    native, other = (ce.design_polyhedral(problem, solver=name) for name in ("native", "clarabel"))
    assert native.relaxation * (1 - native.gap) <= other.relaxation * (1 + 1e-6)
    assert other.relaxation <= native.relaxation * (1 + 1e-6)


@pytest.mark.filterwarnings("ignore::certest.GapWarning")
def test_a_solvers_own_value_is_never_reported():
    problem = small(noise=ce.SubGaussian(1e-5), size=1e-5)
    native, other = (ce.design_polyhedral(problem, solver=name) for name in ("native", "scs"))
    assert other.relaxation >= native.relaxation * (1 - native.gap)


def test_mosek_without_a_licence_says_so(monkeypatch, tmp_path):
    monkeypatch.setenv("MOSEKLM_LICENSE_FILE", str(tmp_path / "none.lic"))
    assert ce.design_linear(small()).gap <= 1e-3
    with pytest.raises(RuntimeError, match="no valid licence"):
        ce.design_linear(small(), solver="mosek")


def test_a_missing_solver_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(control, "find_spec", lambda name: None)
    with pytest.raises(RuntimeError, match="not installed: pip install"):
        ce.design_linear(small(), solver="mosek")


@pytest.mark.parametrize("design", [ce.design_linear, ce.design_polyhedral])
def test_a_problem_too_big_for_cvxpy_is_refused_before_any_work(design):
    seen = []
    with pytest.raises(ValueError, match=r"GiB.*native"):
        design(example(n=256), solver="clarabel", progress=seen.append)
    assert not seen


DESIGNS = {
    "linear": ce.design_linear,
    "polyhedral": ce.design_polyhedral,
    "median": lambda problem, **options: ce.design_repeated(problem, 40, True, 1e-5, **options),
    "compared": lambda problem, **options: ce.compare(problem, **options).best,
}


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_a_solver_cut_short_never_displaces_a_better_native_design(design, monkeypatch):
    problem = small(noise=ce.FiniteVariance(1e-3), size=1e-3)
    monkeypatch.setattr(conic, "solver_options", lambda _: {"max_iter": 2})
    assert design(problem, solver="clarabel", time_limit=600).radius <= design(problem).radius


def test_a_solver_that_times_out_with_nothing_leaves_the_native_design(monkeypatch):
    def time_out(*arguments, **options):
        monkeypatch.setattr(Control, "seconds_left", 0.0)
        raise cp.SolverError("Solver 'SCS' failed.")

    native = ce.design_linear(small())
    monkeypatch.setattr(cp.Problem, "get_problem_data", time_out)
    found = ce.design_linear(small(), solver="scs", time_limit=600)
    np.testing.assert_array_equal(found.contrast, native.contrast)


@pytest.mark.filterwarnings("error", "ignore::certest.GapWarning")
def test_an_inaccurate_solution_is_certified_without_cvxpy_s_warning(monkeypatch):
    monkeypatch.setattr(conic, "solver_options", lambda _: {"max_iter": 6})
    assert not ce.design_linear(small(), solver="clarabel").vacuous


def test_mosek_is_told_to_return_its_point_at_a_time_limit():
    assert control.solver_options(Control(solver="mosek", time_limit=1))["accept_unknown"]
