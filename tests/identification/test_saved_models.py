"""A saved model runs as before and holds no sample unless asked to; its intervals cover."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import certest as ce


def record(samples=400, seed=0):
    u, noise = np.random.default_rng(seed).normal(size=(2, samples))
    y = 30 + lfilter([0, 1], [1, -0.8], u) + lfilter([0.2], [1, -0.5], noise)
    times = pd.date_range("2024-05-01", periods=samples, freq="min", tz="UTC", name="when")
    return pd.Series(u, times, name="valve"), pd.Series(y, times, name="level")


@pytest.fixture(scope="module", params=["arx", "output-error"])
def model(request):
    u, y = record()
    y.iloc[50] = -9999
    return ce.identify(u, y, 1, 1, 1, method=request.param, holdout=0.2)


def reloaded(model, folder, **options):
    model.save(folder / "model.npz", **options)
    return ce.load(folder / "model.npz")


def test_a_model_without_its_records_runs_as_before(model, tmp_path):
    loaded, (u, y) = reloaded(reloaded(model, tmp_path), tmp_path), record(100, seed=1)
    assert repr(loaded) == repr(model)
    for run in (
        lambda each: each.simulate(u),
        lambda each: each.simulate(u, y),
        lambda each: each.simulate(u, y[:60]),
        lambda each: each.predict(u, y),
        lambda each: each.predict_interval(u),
        lambda each: each.scores(u, y),
        lambda each: each.conf_int(),
        lambda each: each.summary().gains,
        lambda each: each.held_out_fit,
    ):
        assert_array_equal(run(loaded), run(model))
    assert (len(loaded.plot().axes), len(loaded.plot(u, y).axes)) == (4, 8)
    with pytest.raises(ValueError, match="sample time must be 60"):
        loaded.simulate(u[::2])


def test_no_sample_is_in_the_file_and_what_needs_one_says_so(model, tmp_path):
    loaded = reloaded(model, tmp_path)
    with np.load(tmp_path / "model.npz") as members:
        stored = np.concatenate([members[name].ravel() for name in members if name != "manifest"])
        assert b"2024" not in bytes(members["manifest"]).split(b'"sha256"')[0]
    assert len(stored) < 40
    assert not np.isclose(np.concatenate(record())[:, None], stored, rtol=1e-10, atol=0).any()
    for ask in (
        loaded.scores,
        loaded.certificate,
        lambda: loaded.faults,
        lambda: loaded.error_bounds(1),
    ):
        with pytest.raises(ValueError, match="with_data=True"):
            ask()


def test_with_its_records_a_model_is_whole(model, tmp_path):
    loaded = reloaded(model, tmp_path, with_data=True)
    assert loaded.summary() == model.summary()
    assert loaded.faults.equals(model.faults)
    assert_array_equal(*(each.error_bounds(1, except_faults=True) for each in (loaded, model)))


def test_intervals_of_a_run_cover_new_readings(model):
    u, y = record(4000, seed=2)
    for found in model.predict_interval(u, y), model.predict_interval(u):
        assert y.between(found.lower, found.upper).mean() == pytest.approx(0.95, abs=0.03)
    assert model.predict_interval(u, y[:3000]).to_frame().index.equals(u.index[3000:])


def test_intervals_of_a_forecast_are_those_of_the_autoregression(tmp_path):
    y = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=5000))
    found = reloaded(ce.identify(None, y, na=1), tmp_path).predict_interval(None, y, steps=20)
    variances = np.cumsum(0.81 ** np.arange(20))
    assert_allclose(found.margin, 1.96 * np.sqrt(variances), rtol=0.08)
    assert list(found.labels["sample"]) == list(range(5000, 5020))


def test_several_records_of_several_channels_are_saved(tmp_path):
    u, noise = np.random.default_rng(0).normal(size=(2, 300, 2))
    first, second = lfilter([0, 1], [1, -0.8], u[:, 0]), lfilter([0, 0, 1], [1, -0.3], u[:, 1])
    y = np.column_stack([first, second]) + 0.05 * noise
    model = ce.identify(np.split(u, 2), np.split(y, 2), holdout=0.2)
    assert reloaded(model, tmp_path, with_data=True).summary() == model.summary()
    margins = reloaded(model, tmp_path).predict_interval(u).margin
    assert_allclose(margins, 1.96 * 0.05, rtol=0.25)
