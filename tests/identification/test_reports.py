"""Standard errors, the residual test, warnings and the figure."""

import numpy as np
import pytest
from scipy.signal import lfilter

import certest as ce
from certest.identification.reports.diagnosis import PoorModelWarning
from tests.identification.plants import record, second_order

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("colour", [0, 0.8])
def test_standard_errors_match_the_scatter_of_repeated_fits(colour):
    u, clean = second_order(600)
    rng, scores = np.random.default_rng(1), []
    truth = np.array([1.5, -0.7, 1, 0.5, 0.2 * 10 - 1.5 * 2])
    for _ in range(100):
        y = clean + 10 + lfilter([0.3], [1, -colour], rng.normal(size=600))
        model = ce.identify(u + 2, y, 2, 2, 1, method="output-error")
        scores.append(
            (model.dynamics.parameters.ravel() - truth) / np.sqrt(np.diag(model.covariance))
        )
    assert np.std(scores, axis=0) == pytest.approx(1, abs=0.2)


def test_the_summary_has_gains_time_constants_and_candidates():
    u = np.repeat(np.random.default_rng(0).normal(size=100), 10)
    y = lfilter([0, 0, 0, 0.2], [1, -0.9], u) + 0.1 * np.random.default_rng(1).normal(size=1000)
    summary = ce.identify(u, y, sample_time=2).summary()
    (gain,), (mode,) = summary.gains.itertuples(), summary.modes.itertuples()
    assert abs(gain.gain - 2) < 3 * gain.standard_error < 0.03
    assert abs(mode.time_constant + 2 / np.log(0.9)) < 3 * mode.standard_error < 0.5
    assert summary.candidates.iloc[0, :4].tolist() == [1, 1, 3, 0]
    assert summary.candidates["criterion"].is_monotonic_increasing
    assert "<table" in summary._repr_html_()


def test_the_residual_test_finds_a_missing_tap():
    u, y = second_order(1000, sensor=0.5)
    right, wrong = (ce.identify(u, y, 2, nb, 1).summary().residual_test.iat[0, 0] for nb in (2, 1))
    assert wrong < 1e-6 < 0.05 < right


@pytest.mark.parametrize(
    ("added", "orders", "cause"),
    [
        (lambda e: 2 * e.cumsum(), {}, "drift"),
        (lambda e: 6 * e, {}, "errors are white"),
        (lambda e: 0.1 * e, {"na": 1, "nb": 1, "nk": 12}, "orders or delays"),
        (
            lambda e: 1.5 * e,
            {"na": 2, "nb": 1, "nk": 1, "method": "arx"},
            "bias an equation-error fit",
        ),
    ],
)
def test_a_poor_model_is_named_with_its_cause_beside_every_certificate(added, orders, cause):
    u, y = second_order(600)
    with pytest.warns(PoorModelWarning, match=cause):
        model = ce.identify(u, y + added(np.random.default_rng(5).normal(size=600)), **orders)
    assert cause in model.certificate().explain()
    assert cause in model.error_bounds(100).claim
    assert "See the warning" in model.summary().explanation


def test_a_plant_that_changes_in_the_held_out_part_is_named():
    u, y = second_order(600, sensor=0.1)
    y[420:] *= -1
    with pytest.warns(PoorModelWarning, match="held-out part"):
        ce.identify(u, y, holdout=0.3)


def test_signals_that_never_move_are_named():
    u, y = second_order(200, sensor=0.1)
    with pytest.warns(PoorModelWarning, match="output 'y' never moves"):
        str(ce.identify(u, np.ones(200)).summary())
    with pytest.warns(PoorModelWarning, match="input 'u2' never moves"):
        model = ce.identify(np.column_stack([u, np.ones(200)]), y)
    assert model.gain[0, 0] == pytest.approx(7.5, abs=0.1)


def test_the_figure_shows_the_held_out_part_the_faults_the_step_and_the_poles():
    u, y = second_order(400, sensor=0.1)
    y[[50, 350]] += 8
    upper, _, step, poles = ce.identify(u, y, 2, 2, 1, holdout=0.25).plot().axes
    lines = {line.get_label(): line for line in upper.lines}
    assert len(lines["model, from the inputs alone"].get_xdata()) == 400
    assert lines["fault"].get_xdata().tolist() == [50, 350]
    assert upper.patches[0].get_x() == 300
    assert step.lines[0].get_ydata()[-1] == pytest.approx(7.5, abs=0.1)
    assert poles.lines[1].get_xdata() == pytest.approx([0.75, 0.75], abs=0.01)
    assert len(ce.identify(*record(100), 2, 2, 1).plot(*record(50, seed=1)).axes) == 6


@pytest.mark.parametrize("seed", range(4))
def test_a_random_walk_that_ignores_the_input_is_named(seed):
    rng = np.random.default_rng(seed)
    with pytest.warns(PoorModelWarning, match="drift"):
        ce.identify(np.repeat(rng.choice([-1.0, 1], 30), 20), rng.normal(size=600).cumsum())
