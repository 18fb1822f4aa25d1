"""What holds for the computed numbers holds for the printed ones."""

import math
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from certest.common.wording import confidence, rounded_outward

numbers = st.floats(-1e100, 1e100)
bounds = st.floats(1e-100, 1e100)
seeded = settings(derandomize=True, deadline=None)


@seeded
@given(numbers, bounds)
def test_the_printed_interval_holds_the_true_one_and_is_barely_wider(lower, width):
    upper = lower + width
    low, high = map(float, rounded_outward(lower, upper))
    assert low <= lower <= upper <= high
    assert high - low <= 1.02 * (upper - lower) + 2 * math.ulp(lower)


def test_the_ends_of_an_interval_are_told_apart():
    assert rounded_outward(1013.45801, 1013.46209) == ("1013.45801", "1013.46209")
    assert rounded_outward(-math.inf, 2.00001) == ("-inf", "2.001")


@pytest.mark.parametrize(
    ("epsilon", "shown"),
    [(0.05, "95%"), (0.1, "90%"), (0.001, "99.9%"), (1 / 3, "66.66%"), (1e-20, f"99.{'9' * 18}%")],
)
def test_a_confidence_is_shown_in_percent(epsilon, shown):
    assert confidence(epsilon) == shown


@seeded
@given(st.floats(1e-300, 0.999))
def test_a_confidence_is_never_rounded_up(epsilon):
    risk = 1 - Fraction(confidence(epsilon)[:-1]) / 100
    assert Fraction(repr(epsilon)) <= risk <= 1.001 * epsilon
