"""No certificate rests on a step of rounding that is smaller than the true one."""

import numpy as np
import pytest

import certest as ce
from certest.common.rounding import largest_steps


def to_three_digits(values):
    return np.char.mod("%.3g", values).astype(float), 10 ** (np.floor(np.log10(values)) - 2)


def in_steps(step, then=lambda values: values):
    return lambda values: (then(np.rint(values / step) * step), np.full(values.shape, step))


RECORDINGS = {
    "decimals": in_steps(0.01, lambda values: values.round(2)),
    "single precision": in_steps(0.1, lambda values: values.astype(np.float32).astype(float)),
    "halves": in_steps(0.5),
    "a converter's levels": in_steps(1 / 204.8),
    "significant digits": to_three_digits,
}


@pytest.mark.parametrize("record", RECORDINGS.values(), ids=RECORDINGS)
@pytest.mark.parametrize("count", [3, 8, 40])
def test_the_bound_covers_the_error_of_every_value(record, count):
    rng = np.random.default_rng(count)
    spreads = np.geomspace(1e-4, 1, 2000)
    exact = 10 + spreads * (rng.normal(size=2000) + rng.normal(size=(count, 2000)))
    recorded, steps = record(exact)
    bounds = largest_steps(recorded)
    assert (np.abs(recorded - exact) <= 0.5001 * bounds).all()
    assert np.isinf(bounds).tolist() == (np.ptp(recorded, axis=0) == 0).tolist()
    varies = np.isfinite(bounds)
    assert count == 3 or np.median((bounds / steps.max(axis=0))[varies]) < 1.01


def test_printing_does_not_hide_a_coarse_instrument():
    levels = np.rint(np.random.default_rng(0).normal(500, 0.7, (20, 50)))
    assert (largest_steps((levels / 204.8).round(4)) >= 1 / 204.8 - 1e-4).all()


def test_unrounded_values_are_exact():
    assert not largest_steps(np.random.default_rng(1).normal(size=(10, 500))).any()


def test_a_coarse_tracer_is_asked_about_and_then_covered():
    rng, x, misses = np.random.default_rng(1), np.array([0.3, 0.7]), []
    steps, sd = np.array([[100], [0.01], [0.01]]), np.array([[2], [0.3], [0.3]])
    for _ in range(30):
        A = np.array([rng.uniform([1160, 1760], [1240, 1840]), [5.2, 4.1], [3.3, 3.9]])
        recorded = (np.rint((A + sd * rng.normal(size=(20, 3, 2))) / steps) * steps).round(2)
        with pytest.raises(ValueError, match=r"A\[0, 0\] is 1200 in every .*`resolution`"):
            ce.Uncertainty.replicates(recorded)
        known = ce.Uncertainty.replicates(recorded, resolution=steps)
        noise, simplex = ce.Gaussian(0.01), ce.Polyhedron.simplex(2)
        problem = ce.InverseProblem(known.replicate_mean, None, known, noise=noise, signals=simplex)
        omega = (A + sd * rng.normal(size=(3, 2))) @ x + 0.01 * rng.normal(size=3)
        found = ce.design_intervals(problem).recover_checked(omega)
        misses.append(found.contradicts or ((found.lower > x) | (found.upper < x)).any())
        assert (found.upper - found.lower).max() < 1
    assert np.mean(misses) <= 0.05


@pytest.mark.parametrize(("mean", "sd"), [(1200, np.e), (np.pi, 0.03), (np.pi, 0)])
def test_rounded_summaries_need_their_resolution(mean, sd):
    with pytest.raises(ValueError, match="`resolution`"):
        ce.Uncertainty.summaries([[mean]], [[sd]], 9)
    assert ce.Uncertainty.summaries([[mean]], [[sd]], 9, resolution=100).measured.steps == 100


def test_intervals_allow_for_rounded_readings_in_the_worst_pattern():
    noise, omega = ce.Gaussian(0.02, resolution=1), np.full(400, 3.0)  # as 3.45 would be read
    problem = ce.InverseProblem(np.ones((400, 1)), noise=noise, signals=ce.Ellitope.ball(1, 10))
    found = ce.design_intervals(problem).recover_checked(omega)
    assert 2.4 < found.lower.item() <= 2.5 < 3.5 <= found.upper.item() < 3.6


def test_sorted_replicates_leave_an_unbiased_part_to_certify_on():
    samples, means = np.sort(np.random.default_rng(0).normal(size=(1000, 3, 1)), axis=1), []
    for each in samples:
        held = ce.Uncertainty.column_replicates([each], resolution=0).measured.split[1]
        means.append(held.mean.item())
    assert abs(np.mean(means)) < 0.07  # the two least of three have a mean of -0.42


def test_the_shuffle_of_replicates_depends_on_neither_their_order_nor_their_units():
    def order(values):
        stored = ce.Uncertainty.replicates(values, resolution=0).measured.columns[1][:, 0]
        return [values[:, 0, 1].tolist().index(each) for each in stored]

    stack = np.random.default_rng(1).normal(size=(9, 4, 2))
    assert order(stack) == order(stack[::-1]) == order(1000 * stack + 7) != list(range(9))
