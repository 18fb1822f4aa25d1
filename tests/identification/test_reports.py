"""Standard errors, the residual test, warnings and the figure."""

import numpy as np
import pytest
from scipy.signal import freqz, lfilter

import certest as ce
from certest.identification.reports.model_checks import PoorModelWarning
from tests.identification.plants import percent_fit, record, second_order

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
    assert summary.candidates.iloc[0].tolist() == [1, 1, 3, "output-error", 1]
    assert summary.candidates["relative_error"][1:].is_monotonic_increasing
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


def test_the_figure_shows_the_held_out_part_the_faults_and_the_responses():
    u, y = second_order(400, sensor=0.1)
    y[[50, 350]] += 8
    upper, _, step, gain, phase, poles, own, cross = (
        ce.identify(u, y, 2, 2, 1, holdout=0.25).plot().axes
    )
    lines = {line.get_label(): line for line in upper.lines}
    assert len(lines["model, from the inputs alone"].get_xdata()) == 400
    assert lines["fault"].get_xdata().tolist() == [50, 350]
    assert upper.patches[0].get_x() == 300
    assert step.lines[0].get_ydata()[-1] == pytest.approx(7.5, abs=0.1)
    assert np.isnan(lines["model, from the inputs alone"].get_ydata()[:2]).all()
    cycles = gain.lines[0].get_xdata()
    response = freqz([0, 1, 0.5], [1, -1.5, 0.7], 2 * np.pi * cycles)[1]
    assert gain.lines[0].get_ydata() == pytest.approx(20 * np.log10(abs(response)), abs=0.3)
    assert phase.lines[0].get_ydata() == pytest.approx(
        np.unwrap(np.angle(response, True), period=360), abs=2
    )
    assert all(len(panel.collections) == 1 for panel in (step, gain, phase))
    assert max(np.abs(panel.lines[0].get_ydata()).max() for panel in (own, cross)) < 0.2
    assert poles.lines[1].get_xdata() == pytest.approx([0.75, 0.75], abs=0.01)
    assert len(ce.identify(*record(100), 2, 2, 1).plot(*record(50, seed=1)).axes) == 10


@pytest.mark.parametrize("seed", range(4))
def test_a_random_walk_that_ignores_the_input_is_named(seed):
    rng = np.random.default_rng(seed)
    with pytest.warns(PoorModelWarning, match="drift"):
        ce.identify(np.repeat(rng.choice([-1.0, 1], 30), 20), rng.normal(size=600).cumsum())


@pytest.mark.parametrize("method", ["auto", "arx", "output-error"])
def test_every_printed_fit_is_that_of_simulate(method):
    u, y = second_order(600, noise=0.2)
    y[50] += 20
    model = ce.identify(u, y, method=method, holdout=0.25)
    first, run = model.orders.memory, model.simulate(u[:450], y[:450])
    assert model.free_run_fit.item() == pytest.approx(percent_fit(y[first:450], run[first:]))
    later = percent_fit(y[450:], model.simulate(u, y[:450])[450:])
    assert model.held_out_fit.loc["y", "model"] == pytest.approx(later)
    printed = str(model.summary())
    assert printed.index("least-squares ARX") < printed.index("training data")


def test_the_fit_over_held_out_fifths_is_that_of_refitted_models():
    u, y = second_order(500, sensor=0.5)
    runs = []
    for start in range(100, 500, 100):
        rest = np.where(np.arange(500) // 100 == start // 100, np.nan, y)
        refit = ce.identify(u, rest, 2, 2, 1, method="output-error", missing="drop")
        runs.append(refit.simulate(u[: start + 100], y[:start])[start:])
    fits = ce.identify(u, y).held_out_fit.loc["y"]
    assert fits["model"] == pytest.approx(percent_fit(y[100:], np.concatenate(runs)), abs=0.02)
    assert fits["model"] - 3 < fits["least_squares_arx"] < fits["model"]


def test_a_free_run_does_not_copy_the_outputs_while_a_delay_fills():
    rng = np.random.default_rng(0)
    u = np.repeat(rng.normal(size=60), 5)
    y = lfilter([0] * 31 + [0.2], [1, -0.8], u) + 0.02 * rng.normal(size=300)
    model = ce.identify(u[100:], y[100:])
    assert model.orders.nk == (31,)
    assert not (model.simulate(u[100:], y[100:]) == y[100:]).any()


def test_the_interval_of_a_gain_covers_it_or_says_that_it_is_not_determined():
    rng, u = np.random.default_rng(0), np.repeat([1.0, -1, -1, 1, -1, 1, 1, -1], 25)
    held = {0.9: [], 0.9995: []}
    for pole in [*held] * 40:
        y = lfilter([0, 0.1], [1, -pole], u) + 0.1 * rng.normal(size=200)
        (gain,) = (summary := ce.identify(u, y, 1, 1, 1).summary()).gains.itertuples()
        held[pole].append(gain.lower <= 0.1 / (1 - pole) <= gain.upper)
        assert (gain.upper == np.inf) == ("not determined" in str(summary))
        assert pole > 0.9 or gain.upper - gain.lower < 0.2
    assert min(map(np.mean, held.values())) >= 0.85
    assert gain.upper == np.inf
