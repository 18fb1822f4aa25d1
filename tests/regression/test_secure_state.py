"""The example of secure state estimation runs, and its claims hold."""

import runpy
from pathlib import Path

import numpy as np


def test_the_attacked_sensors_are_named_and_the_state_is_certified():
    found = runpy.run_path(Path(__file__).parents[2] / "examples" / "secure_state.py")
    assert sorted(found["fit"].summary().outlier_groups.index) == found["attacked"]
    assert np.all((found["lower"] <= found["state"]) & (found["state"] <= found["upper"]))
    assert np.max(found["upper"] - found["lower"]) < 0.01
