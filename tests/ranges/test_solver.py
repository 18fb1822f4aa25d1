"""The solvers against CVXPY, and HiGHS beside its other users."""

from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import highspy
import numpy as np
import pytest
from scipy.sparse import csr_array

from certest.ranges.one_ball import Frame
from certest.ranges.programs import Ball, Program
from certest.ranges.simplex import propose_multipliers
from certest.ranges.solver import least_squares, linear_minima


def random_program(seed, balls):
    """With an equality, rows that are repeated, and rows that meet at the origin."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(3, 20))
    G = rng.normal(size=(2 * n, n))
    h = rng.exponential(size=2 * n) * (np.arange(2 * n) > n // 3)
    G, h = np.vstack([G, -G[0], G[-1]]), np.append(h, [0, h[-1]])
    rows = [rng.normal(size=(int(rng.integers(1, n + 2)), n)) for _ in range(balls)]
    centres = [0.7 * rng.normal(size=len(each)) for each in rows]
    shapes = [
        Ball(W[None], c[None], np.linalg.norm(c)[None] + 0.3)
        for W, c in zip(rows, centres, strict=True)
    ]
    program, u = (
        Program(-np.ones((1, n)), np.ones((1, n)), G[None], h[None], tuple(shapes)),
        cp.Variable(n),
    )
    literal = [cp.abs(u) <= 1, G @ u <= h]
    literal += [cp.norm(b.rows[0] @ u - b.centre[0]) <= b.radius[0] for b in shapes]
    return rng, program, Frame.of_box(-np.ones(n), np.ones(n)), u, literal


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("balls", [0, 1, 2, 4])
def test_proved_minima_are_those_of_the_literal_program(seed, balls):
    rng, program, frame, u, literal = random_program(seed, balls)
    objectives = rng.normal(size=(1, 3, u.size))
    least = program.least(objectives, linear_minima(program, objectives, frame).multipliers)[0]
    exact = np.array(
        [cp.Problem(cp.Minimize(c @ u), literal).solve("CLARABEL") for c in objectives[0]]
    )
    assert (least <= exact + 1e-6).all()
    np.testing.assert_allclose(least, exact, 0.01 if balls > 1 else 1e-3, 1e-5)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("balls", [0, 1, 3])
def test_least_squares_is_that_of_the_literal_program(seed, balls):
    rng, program, frame, u, literal = random_program(seed, balls)
    W, w = 10 * rng.normal(size=(u.size + 2, u.size)), 10 * rng.normal(size=u.size + 2)
    found = least_squares(program, Ball(W[None], w[None], np.ones(1)), frame)
    cp.Problem(cp.Minimize(cp.norm(W @ u - w)), literal).solve("CLARABEL")
    np.testing.assert_allclose(found.points[0, 0], u.value, atol=1e-3)


def test_highs_works_before_and_after_a_solve_with_other_threads():
    def ours():
        return propose_multipliers(
            csr_array([[1.0]]), np.array([0.5]), -np.ones(1), -np.ones((1, 1))
        )

    def theirs():
        other = highspy.Highs()
        other.setOptionValue("output_flag", False)
        other.setOptionValue("threads", 2)
        other.addVar(0, 1)
        return other.run()

    with ThreadPoolExecutor(1) as fresh:
        before, status, after = fresh.submit(lambda: (ours(), theirs(), ours())).result()
    assert status == highspy.HighsStatus.kOk
    np.testing.assert_allclose([before, after], [[[[1]], [[0.5]]]] * 2)


def test_a_failure_of_highs_is_told():
    with pytest.warns(RuntimeWarning, match="HiGHS failed on 1 of 1"):
        propose_multipliers(csr_array([[1e300]]), np.ones(1), -np.ones(1), np.ones((1, 1)))
