"""`Intervals` and `Summary`: their labels, their digits and their two printed forms."""

import copy
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import certest as ce
from certest.common.wording import with_ends

ESTIMATE = np.array([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
LABELS = {"output": ["y", "z"], "term": ["a", "<b>", "intercept"]}
FOUND = ce.Intervals(ESTIMATE, ESTIMATE - 0.1, ESTIMATE + 0.3, "Exact. x < y.", LABELS)


def test_the_frame_the_array_and_the_labels_agree():
    assert FOUND.to_frame().loc["z", "<b>"].tolist() == [5, 4.9, 5.3]
    assert np.asarray(FOUND).shape == FOUND.shape == (2, 3, 2)
    assert_array_equal(FOUND["<b>"], FOUND[:, 1])
    assert_array_equal(FOUND["z"], FOUND[1])
    assert_array_equal(FOUND.T[0], FOUND.lower.T)
    assert FOUND.margin == pytest.approx(0.3)
    with pytest.raises(KeyError, match="'c'"):
        FOUND["c"]


def test_users_text_is_escaped_in_a_notebook():
    for page in FOUND._repr_html_(), ce.Summary([FOUND.section()])._repr_html_():
        assert "&lt;b&gt;" in page
        assert "x &lt; y" in page
        assert "<b>" not in page


def test_a_summary_is_text_that_keeps_its_tables_when_copied():
    summary = ce.MMRegressor().fit(None, [9.8, 10.1, 10.0, 9.9, 10.2, 99.0]).summary()
    for same in pickle.loads(pickle.dumps(summary)), copy.deepcopy(summary):
        assert same == str(summary) == repr(summary)
        assert same.coefficients.equals(summary.coefficients)
    assert not hasattr(summary, "gains")


def test_printed_ends_hold_the_interval_and_add_little():
    rng = np.random.default_rng(0)
    for _ in range(500):
        middle = rng.normal() * 10.0 ** rng.integers(-20, 20)
        lower, upper = middle + abs(middle) * 10 ** rng.uniform(-11, 2) * np.array([-1, 1])
        shown, low, high = map(Fraction, with_ends(middle, lower, upper))
        slack = Fraction(upper - lower) / 10**9
        assert low - slack <= Fraction(lower) < shown < Fraction(upper) <= high + slack
        assert high - low <= 1.021 * (upper - lower)
    assert with_ends(2.05132, 1.9372, 2.1649) == ("2.051", "1.937", "2.165")
    assert with_ends(0.00012345, -5, 5) == ("0.0", "-5.0", "5.0")
    assert with_ends(1.23456, 0, np.inf) == ("1.235", "0", "inf")


def test_predictions_carry_the_labels_of_their_rows():
    X = pd.DataFrame({"x": np.arange(40.0)}, pd.MultiIndex.from_product([range(20), ["a", "b"]]))
    y = X.x + np.sin(X.x)
    one = ce.RobustRegressor().fit(X, y).predict_interval(X[:3]).to_frame()
    assert one.index.equals(X.index[:3])
    two = ce.RobustRegressor().fit(X, np.c_[y, -y]).predict_interval(X[:3]).to_frame()
    assert two.index[3] == ((0, "b"), "y1")


@pytest.mark.parametrize("design", [ce.design_linear, ce.design_intervals])
def test_a_recovery_is_labelled_and_marks_what_is_not_promised(design):
    problem = ce.InverseProblem(np.eye(2), noise=ce.Gaussian(0.1), signals=ce.Ellitope.ball(2))
    found = design(problem).recover_checked([[0.3, 0.2]] * 30 + [[9, 9]])
    assert isinstance(found, ce.Intervals)
    table = found.to_frame()
    assert table.index[table.contradicts].tolist() == [(30, "x1"), (30, "x2")]
    assert table.upper[4, "x2"] == found.upper[4, 1]
    assert found.claim.startswith("Certified.")
    assert "Nothing is promised" in found.claim
    assert "Nothing is promised" not in found[0].claim
    assert "And 22 more rows" in str(found)
    named = design(problem).recover_checked(pd.DataFrame([[0.3, 0.2], [0, 0]], ["lake", "well"]))
    assert named[1:].to_frame().index.tolist() == [("well", "x1"), ("well", "x2")]
