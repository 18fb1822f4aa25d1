import numpy as np
import pytest

from tests.regression.estimators.fit_oracles import contaminated, plain, width_of_the_minimisers


@pytest.mark.parametrize(("outputs", "norm"), [(1, 1), (2, 1), (2, np.inf), (3, np.inf)])
@pytest.mark.parametrize("dead_zone", [0, 0.5])
def test_it_agrees_with_a_search_of_the_optimal_set(outputs, norm, dead_zone):
    verdicts = []
    for seed in range(25):
        rng = np.random.default_rng(seed)
        X = np.append([0, 1], rng.integers(0, 3, size=rng.integers(4, 25)))[:, None]
        Y = rng.integers(0, 3, size=(len(X), outputs))
        verdicts.append(plain(norm, dead_zone).fit(X, Y).unique_)
        assert verdicts[-1] == (width_of_the_minimisers(X, Y, norm, dead_zone) < 1e-6)
    assert len(set(verdicts)) == 2


@pytest.mark.parametrize("norm", [1.5, 2, 3])
def test_a_curved_norm_is_flat_only_along_a_line_of_points(norm):
    def unique(points, dead_zone=0):
        return plain(norm, dead_zone).fit(None, points).unique_

    line = np.outer([0, 1, 3, 7], [1, 2])
    assert not unique(line)
    assert unique(line[:3])
    assert unique([[0, 0], [1, 2], [3, 6], [7, 10]])
    assert not unique([[0, 0], [1, 0], [0, 1]], dead_zone=2)


@pytest.mark.parametrize("rows", [10_000, 10_001])
def test_a_category_of_even_size_among_many_rows_is_not_unique(rows):
    _, Y = contaminated(rows, 1, 1)
    X = (np.arange(rows) < 101)[:, None]
    assert plain().fit(X, Y).unique_ == (rows % 2 == 0)


def test_a_dead_zone_that_holds_many_rows_leaves_the_fit_free():
    X = np.random.default_rng(0).normal(size=(10_000, 1))
    fit = plain(dead_zone=30).fit(X, X[:, 0])
    assert fit.objective_ == 0
    assert not fit.unique_
