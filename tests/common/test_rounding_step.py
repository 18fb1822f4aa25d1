"""The one detector of the step to which an instrument rounds its readings."""

import numpy as np
import pytest

from certest.common.rounding import coarse_step, rounding_step

EXACT = np.random.default_rng(0).normal(20, 3, 1000)


@pytest.mark.parametrize("step", [2, 0.5, 1 / 204.8, 1e-3])
@pytest.mark.parametrize("unit", [1e-12, 1, 1e9])
def test_the_step_is_found_in_any_unit(step, unit):
    assert rounding_step(np.rint(EXACT / step) * step * unit) == pytest.approx(step * unit)


def test_faulty_and_missing_readings_do_not_hide_it():
    readings = EXACT.round()
    readings[:200], readings[200:220], readings[220:230] = EXACT[:200], -999.9, np.nan
    assert rounding_step(readings) == coarse_step(readings) == 1


def test_printing_a_converters_levels_does_not_hide_it():
    assert rounding_step((np.rint(EXACT) / 204.8).round(4)) == pytest.approx(1 / 204.8, rel=0.03)


@pytest.mark.parametrize(
    "readings",
    [EXACT, np.tile(EXACT, 2), EXACT.clip(17.3, 22.9), EXACT.astype(np.float32), np.ones(9)],
    ids=["exact", "duplicated", "clipped", "single precision", "constant"],
)
def test_ties_off_a_grid_show_no_step(readings):
    assert rounding_step(readings) == 0


def test_a_fine_step_is_not_coarse():
    assert coarse_step(EXACT.round(3)) == 0
