"""Each hand-derived gradient against finite differences, with multipliers and barriers in play."""

import numpy as np
import pytest

import certest as ce
from certest.inverse.certificates.arguments import valid_formulas
from certest.inverse.solvers.control import Control
from certest.inverse.solvers.ellipsoids import QuadraticProgram
from certest.inverse.solvers.factored import Factors
from certest.inverse.solvers.linear_programs import AnalysisProgram, DesignProgram
from certest.inverse.solvers.operators import Operators
from certest.inverse.solvers.polyhedral_programs import ColumnProgram, RelaxationProgram
from tests.inverse.problems import SETS, every_kind, form, small

KINDS = [*every_kind(), ("box", "euclidean", "entrywise"), ("lp ball", "linf", "dropout")]


def assert_gradient(program):
    """Along the contrast and along the logarithms apart, so that neither hides the other."""
    rng, point = np.random.default_rng(0), program.start
    is_log = np.arange(len(point)) >= program.first_log
    sizes = np.where(is_log, 1, np.abs(point[~is_log]).max(initial=0))
    for _ in range(2):
        program.recentre(program.evaluate(point), 1.0, 0.03)
        point = point + 0.05 * sizes * rng.standard_normal(len(point))
    here = program.evaluate(point)
    for part in (is_log, ~is_log):
        step = 1e-6 * part * sizes * rng.standard_normal(len(point))
        change = (program.evaluate(point + step).value - program.evaluate(point - step).value) / 2
        assert change == pytest.approx(here.gradient() @ step, 1e-5, 1e-13 * abs(here.value))


@pytest.mark.parametrize("shape", [(6, 5, 4), (7, 9, 2)])
@pytest.mark.parametrize(("index", "kinds"), list(enumerate(KINDS)))
def test_linear_design_and_analysis(index, kinds, shape):
    noise = ce.Gaussian(0.02) if index % 2 else ce.SubGaussian(0.02)
    problem = small(index, *kinds, noise=noise, shape=shape)
    white, plain = (Operators(problem, np, rescale) for rescale in (True, False))
    G = problem.targets @ np.linalg.pinv(problem.A, 0.3)
    for formula in valid_formulas(problem, 0.05, "best"):
        tied = not problem.norm.is_separable
        assert_gradient(DesignProgram(white, formula, problem.targets, tied, Control()))
        assert_gradient(AnalysisProgram(plain, formula, G, problem.targets))


@pytest.mark.parametrize("kinds", KINDS, ids="/".join)
def test_the_relaxation_and_the_columns(kinds):
    problem = small(0, *kinds)
    operators = Operators(problem, np, rescale=True)
    assert_gradient(RelaxationProgram(operators, 7.0))
    F = np.random.default_rng(1).standard_normal((*problem.targets.shape[:2], len(problem.A)))
    start = Factors(F, np.ones((len(F), problem.signals.constraints)), np.inf, 0.0)
    assert_gradient(ColumnProgram(operators, start, lambda scales: np.full(scales.shape, 3.0)))


@pytest.mark.parametrize(
    "kind", [kind for kind in SETS if kind not in ("ellipsoid", "off-centre ball")]
)
def test_theorem_2_1(kind):
    rng = np.random.default_rng(2)
    signals = SETS[kind](rng, 6)
    start = np.zeros(signals.constraints)
    assert_gradient(QuadraticProgram(signals, form(rng, 6), start, is_root=False))
    assert_gradient(QuadraticProgram(signals, rng.standard_normal((3, 6)), start, is_root=True))


def test_an_evaluation_is_untouched_by_later_ones():
    problem = small(0, "box")
    formula = valid_formulas(problem, 0.05, "best")[0]
    program = DesignProgram(
        Operators(problem, np, True), formula, problem.targets, False, Control()
    )
    expected, first = program.evaluate(program.start), program.evaluate(program.start)
    answers = expected.gradient(), expected.upper()[0], next(expected.lower_bounds(1e-3)[0])
    program.recentre(program.evaluate(program.start + 0.1), 1.0, 0.03)
    program.evaluate(program.start - 0.1)
    later = first.gradient(), first.upper()[0], next(first.lower_bounds(1e-3)[0])
    np.testing.assert_array_equal(np.concatenate(later), np.concatenate(answers))
