"""The list of outliers where the scale is tiny or 0, and medians of an even count."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import certest as ce

pytestmark = pytest.mark.filterwarnings("error")
BOTH = pytest.mark.parametrize("regressor", [ce.RobustRegressor(), ce.MMRegressor()])


@BOTH
@pytest.mark.parametrize(
    ("readings", "wrong"),
    [
        ([20.1, 20.0, 1e6], [2]),
        ([2, 2, 2, 700, 900], [3, 4]),
        ([20, 20, 20, 20, 21], []),
        ([0] * 20 + [1e12], [20]),
        ([0, 10], []),
        ([5], []),
    ],
)
def test_few_readings(regressor, readings, wrong):
    assert regressor.fit(None, readings).outliers().tolist() == wrong
    assert len(regressor.summary().outliers) == len(wrong)


@BOTH
@pytest.mark.parametrize("step", [1, 0.25, 1 / 3.3])
@pytest.mark.parametrize("predictor", [False, True])
def test_coarse_readings(regressor, step, predictor):
    rng = np.random.default_rng(0)
    y = step * np.round(rng.normal(20, 0.53, 500))
    y[[5, 50, 400]] = step * np.array([85, 0, 31])
    X = rng.normal(size=(500, 1)) if predictor else None
    assert regressor.fit(X, y).outliers().tolist() == [5, 50, 400]


@BOTH
def test_mostly_zero_responses_are_said_to_be_so_and_the_rest_are_no_outliers(regressor):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    for others in (rng.exponential(40, 300), np.ones(300)):
        fit = regressor.fit(X, others * (rng.random(300) < 0.3))
        assert not len(fit.outliers())
        assert "at its least value, 0" in fit.summary().remarks[0]


def test_with_several_outputs_the_cell_is_named():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 1))
    Y = pd.DataFrame(X + rng.uniform(-1, 1, (50, 2)) * [0.01, 100], columns=["small", "large"])
    Y.loc[7, "small"] += 1
    fit = ce.RobustRegressor(norm=1).fit(X, Y)
    assert fit.outlier_cells().tolist() == [[7, 0]]
    assert str(fit.summary()).split("outlier in")[1].split()[2:4] == ["7", "small"]


def test_medians_of_an_even_count_are_midpoints():
    assert ce.RobustRegressor().fit(None, [0, 10]).intercept_ == pytest.approx(5)
    site, Y = (
        np.repeat(np.arange(4), [2, 4, 5, 6]),
        np.random.default_rng(0).lognormal(size=(17, 9)),
    )
    X = np.eye(4)[site, 1:]
    medians = np.array([np.median(Y[site == at], axis=0) for at in range(4)])
    assert_allclose(ce.RobustRegressor(1, balance=None).fit(X, Y).predict(X), medians[site])
