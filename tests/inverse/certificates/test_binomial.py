import numpy as np
import pytest
from scipy.stats import binom

from certest.inverse.certificates.binomial import (
    PAPER_EXPONENT,
    MedianPlan,
    best_blocks,
    tolerable_rate,
)
from certest.inverse.estimators.medians import paper_repeats


def test_the_papers_exponent_and_count():
    assert pytest.approx(0.106982, abs=1e-6) == PAPER_EXPONENT
    assert paper_repeats(1, 0.05) == 29


@pytest.mark.parametrize(("blocks", "failures"), [(1, 1), (9, 5), (10, 5), (200, 60)])
def test_the_tolerable_rate_meets_its_tail_from_below(blocks, failures):
    tail = binom.sf(failures - 1, blocks, tolerable_rate(blocks, failures, 1e-3))
    assert 0.999e-3 < tail <= 1e-3


@pytest.mark.parametrize("level", [0.4, 0.05, 1e-3, 1e-9])
def test_exact_tails_cover_the_papers_constant_and_the_best_plan_beats_it(level):
    def factor(blocks):
        return MedianPlan.of(blocks, level).factor(level)

    for samples in paper_repeats(1, level) + np.arange(12):
        blocks = best_blocks(samples, level, factor)
        assert factor(samples) <= 4
        assert factor(blocks) / np.sqrt(samples // blocks) <= 4


def test_the_medians_factor_is_attained_by_stray_blocks_far_away():
    from certest.regression.solvers.median import geometric_median

    plan, level = MedianPlan(blocks=9, bad=3), 0.01
    near = tolerable_rate(9, 4, level) ** -0.5
    # The good blocks sit where the tangents from the worst median touch their circle.
    sine = np.sqrt(1 - (3 / 6) ** 2)
    good = near * np.array([[sine, side * 0.5] for side in (1, -1)] * 3)
    median = geometric_median(np.vstack([good, [[1e6, 0]] * 3])[None])[0]
    assert 0.999 * plan.factor(level) < np.linalg.norm(median) <= plan.factor(level)
