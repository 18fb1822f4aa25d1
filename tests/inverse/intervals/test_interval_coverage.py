"""Intervals cover under every model, and are not much wider than they must be."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm, poisson

import certest as ce
from certest.inverse.intervals.certificates.counts import deviance, quantile_majorant
from tests.inverse.coverage import least_miss_rate
from tests.inverse.intervals.models import MODELS, SIGNALS, M, N, missed

SIMPLEX = ce.Polyhedron.simplex(N)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    "signals", [SIMPLEX, ce.Polyhedron.nonnegative(N)], ids=["simplex", "cone"]
)
def test_all_intervals_hold_together(name, signals):
    model, rng = MODELS[name], np.random.default_rng(1)
    estimator = model.design(signals)
    for x in map(np.array, SIGNALS.values()):
        found = estimator.recover_checked(model.draw(x, rng, 30 if "outliers" in name else 120))
        assert least_miss_rate(missed(found, x).any(axis=1)) <= 0.05
        assert signals.contains(found.estimate).all()
        assert ((found.lower <= found.estimate) & (found.estimate <= found.upper)).all()
        assert np.median(found.upper - found.lower) < model.widest
        assert np.median(np.abs(found.estimate - x)) < 0.08


@pytest.mark.parametrize("name", [name for name in MODELS if "outliers" not in name])
def test_each_interval_holds_alone_with_a_wrong_typical_signal(name):
    model, x = MODELS[name], np.array([0.7, 0.3, 0])
    estimator = model.design(simultaneous=False, typical=[0, 0, 1])
    found = estimator.recover_checked(model.draw(x, np.random.default_rng(2), 200))
    assert max(map(least_miss_rate, missed(found, x).T)) <= 0.05


@pytest.mark.parametrize("name", ["gaussian", "many counts", "entrywise"])
def test_intervals_a_fifth_narrower_would_miss(name):
    model, x = MODELS[name], np.array(SIGNALS["interior"])
    problem = replace(model.design().problem, B=np.eye(N)[:1], norm=None)
    estimator = ce.design_intervals(problem, typical=x)
    found = estimator.recover_checked(model.draw(x, np.random.default_rng(3), 2000))
    off = np.abs(found.lower + found.upper - 2 * x[0]) / (found.upper - found.lower)
    assert least_miss_rate(off[:, 0] > 1) <= 0.05 < least_miss_rate(off[:, 0] > 0.8)


def calibrated(kind, rng, count, step):
    modes = np.cos(np.pi * np.outer(np.linspace(0, 1, M), np.arange(3)))
    A = MODELS["gaussian"].A

    def draw(size):
        return (
            A + 0.02 * modes @ rng.normal(size=(size, 3, N)) + 0.002 * rng.normal(size=(size, M, N))
        )

    stack = np.round(draw(count) / step) * step if step else draw(count)
    if kind == "summaries":
        return ce.Uncertainty.summaries(
            stack.mean(0), stack.std(0, ddof=1), count, resolution=step
        ), draw
    if kind == "columns":
        return ce.Uncertainty.column_replicates(
            list(stack.transpose(2, 0, 1)), resolution=step
        ), draw
    return ce.Uncertainty.replicates(stack, resolution=step), draw


@pytest.mark.parametrize("kind", ["matrices", "columns", "summaries"])
@pytest.mark.parametrize(("count", "step"), [(3, 0), (9, 0), (9, 0.1), (30, 0)])
def test_replicates_cover_with_a_fresh_calibration_in_each_trial(kind, count, step):
    rng, misses, widths = np.random.default_rng(4), [], []
    for x in np.resize(list(SIGNALS.values()), (12, N)):
        measured, draw = calibrated(kind, rng, count, step)
        problem = ce.InverseProblem(
            measured.replicate_mean, uncertainty=measured, noise=ce.Gaussian(1e-4), signals=SIMPLEX
        )
        found = ce.design_intervals(problem).recover_checked(
            draw(5) @ x + 1e-4 * rng.normal(size=(5, M))
        )
        misses += list(missed(found, x).any(axis=1))
        widths.append(np.mean(found.upper - found.lower))
    assert least_miss_rate(misses) <= 0.05
    assert count < 9 or np.mean(widths) < (0.7 if step else 0.3)


def test_each_count_lies_within_one_of_a_normal_variable():
    means, k = np.geomspace(1e-3, 1e4, 200)[:, None], np.arange(11000)

    def score(k):
        cdf = poisson.cdf(k, means)
        return np.where(cdf < 0.5, norm.ppf(cdf), norm.isf(poisson.sf(k, means)))

    below, above = score(k - 1), score(k)
    usual = (below > -8) & (above < 8) | (k == 0) & (np.abs(above) < 8)
    least = np.clip(0, below, above) ** 2
    assert (deviance(k, means)[usual] <= least[usual] + 1e-6).all()


@pytest.mark.parametrize("size", [0.2, 3, 40, 600])
@pytest.mark.parametrize("level", [0.05, 1e-4])
def test_the_bound_of_a_weighted_count_exceeds_its_exact_quantile(size, level):
    rng, k = np.random.default_rng(5), np.arange(int(2 * size + 30))
    H, means = rng.normal(size=(6, 2)), size * np.array([1, 0.6])
    odds = np.outer(*(poisson.pmf(k, mean) for mean in means))
    for seen in (means, 3 * means, 0 * means):  # the data may steer the bound anywhere
        a, b = quantile_majorant(H, np.full(6, level), seen[None], means[None], means[None])
        for h, bound in zip(H, a[0] + b[0] @ means, strict=True):
            tail = odds[np.add.outer(h[0] * k, h[1] * k) - h @ means > bound].sum()
            assert tail <= level
            assert size < 600 or seen is not means or tail > 0.6 * level


@pytest.mark.parametrize("name", ["gaussian", "few counts", "tolerance and outliers", "complex"])
def test_the_audit_passes_sound_intervals(name):
    report = ce.audit(MODELS[name].design(), trials=100)
    assert report.passed
    assert "intervals" in str(report)


@pytest.mark.parametrize("name", ["gaussian", "tolerance", "outliers"])
def test_the_audit_catches_intervals_that_assume_too_little(name):
    honest = MODELS[name].design()
    hopeful = replace(honest, outliers=0)
    if not honest.outliers:
        problem = honest.problem
        smaller = problem.uncertainty.scaled(0.5), problem.noise.scaled(0.5)
        hopeful = replace(
            honest, problem=replace(problem, uncertainty=smaller[0], noise=smaller[1])
        )
    vars(honest)["_procedure"] = hopeful._procedure
    assert not ce.audit(honest, trials=200).passed
