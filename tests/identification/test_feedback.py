"""A record from a closed loop gives the plant, or says that it cannot."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import certest as ce
from tests.identification.plants import percent_fit

pytestmark = pytest.mark.filterwarnings("ignore::certest.PoorModelWarning")
CASES = Path(__file__).parent / "cases"


def closed_loop(test_signal=0.0, integral=0.0, setpoint=0.0, lag=0, pole=0.9):
    """y[t] = pole y[t-1] + 0.2 u[t-1] + a disturbance, under a PI controller."""
    rng, total = np.random.default_rng(0), 0.0
    u, y = np.zeros((2, 2000))
    disturbance, added = rng.normal(size=(2, 2000)) * [[0.1], [test_signal]]
    target = setpoint * np.repeat(rng.normal(size=25), 80)
    for t in range(1, 2000):
        y[t] = pole * y[t - 1] + 0.2 * u[t - 1] + disturbance[t]
        total += integral * (error := target[t] - y[t - lag])
        u[t] = 2 * error + total + added[t]
    return u, y


@pytest.mark.parametrize(
    "loop",
    [
        {"test_signal": 1},
        {"test_signal": 0.1},
        {"test_signal": 0.2, "integral": 0.2},
        {"setpoint": 1, "integral": 0.2},
        {"setpoint": 0.2},
        {"test_signal": 0.2, "pole": 1},
        {"test_signal": 0.2, "pole": 1.05},
    ],
    ids=str,
)
def test_the_plant_is_found_and_not_the_controllers_inverse(loop):
    model = ce.identify(*closed_loop(**loop))
    assert model.orders.shown() == {"na": 1, "nb": 1, "nk": 1}
    assert (model.a.item(), model.b.item()) == pytest.approx((loop.get("pole", 0.9), 0.2), abs=0.08)
    assert "feedback" in model.method_reason


def test_a_controller_with_a_delay_is_noticed():
    model = ce.identify(*closed_loop(test_signal=0.2, lag=1))
    assert "follows the outputs" in model.method_reason
    assert model.dynamics.impulse_responses(3).ravel() == pytest.approx([0, 0.2, 0.18], abs=0.03)


def test_an_input_that_is_measured_inside_the_plant_keeps_its_direct_term():
    """A surface warms with the flux through it, which follows the two temperatures at once."""
    rng, (surface, flux) = np.random.default_rng(0), np.zeros((2, 1500))
    air, sun, noise = lfilter([1], [1, -0.9], rng.normal(size=(3, 1500)))
    for t in range(1, 1500):
        surface[t] = 0.5 * surface[t - 1] + 0.3 * flux[t - 1] + 0.2 * sun[t]
        flux[t] = air[t] - surface[t] + 0.3 * noise[t]
    model = ce.identify(np.column_stack([air, surface]), flux)
    assert "follows the outputs" in model.method_reason
    assert model.orders.nk == (0, 0)
    assert model.free_run_fit > 60


@pytest.mark.parametrize("integral", [0, 0.2])
def test_a_fixed_setpoint_hides_the_plant(integral):
    u, y = closed_loop(integral=integral)
    with pytest.raises(ValueError, match="Feedback hides the plant"):
        ce.identify(u, y)
    assert ce.identify(u, y, nk=0).free_run_fit > 99


def test_an_unstable_plant_under_control():
    table = pd.read_csv(CASES / "held_by_feedback.csv")
    with pytest.warns(ce.PoorModelWarning, match="unstable"):
        model = ce.identify(table.u, table.y)
    assert model.orders.shown() == {"na": 1, "nb": 1, "nk": 1}
    assert (model.a.item(), model.b.item()) == pytest.approx((1.04, 0.2), abs=0.005)


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize("taps", [[1], [1, 0.5], [1, -0.8], [1, -2]], ids=str)
def test_a_direct_term_in_open_loop_is_kept(taps, noise):
    white, errors = np.random.default_rng(0).normal(size=(2, 600))
    u = lfilter([1], [1, -0.9], white)
    truth = lfilter(taps, [1, -0.5], u)
    assert percent_fit(truth, ce.identify(u, truth + noise * errors).simulate(u)) > 99
