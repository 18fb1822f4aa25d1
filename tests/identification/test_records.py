"""Names, row labels and times."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import certest as ce
from tests.identification.plants import record, second_order

pytestmark = pytest.mark.filterwarnings("error")
TIMES = pd.date_range("2024-03-30", periods=200, freq="10min")


def timed(times=TIMES):
    return pd.DataFrame(dict(zip("uy", second_order(200), strict=True)), times)


def exact(model):
    return np.allclose(np.r_[model.a.ravel(), model.b.ravel()], [1.5, -0.7, 1, 0.5], atol=1e-10)


@pytest.mark.parametrize("library", [pd, pl])
def test_channels_are_matched_by_name(library):
    u, y = record(100)
    inputs, outputs = (
        library.DataFrame(dict(zip(*pair, strict=True))) for pair in [("abc", u.T), ("vw", y.T)]
    )
    model = ce.identify(inputs, outputs, 2, 2, 1)
    assert model.coefficients.index[[0, -2]].tolist() == ["v[t-1]", "c[t-2]"]
    assert_allclose(model.simulate(inputs[["c", "a", "b"]]), y, atol=1e-11)
    assert_allclose(model.scores(inputs[["c", "a", "b"]], outputs[["w", "v"]]), 100)
    with pytest.raises(ValueError, match="The channels must be"):
        model.simulate(inputs[["a", "b"]])


def test_shuffled_row_labels_are_refused():
    table = timed().reset_index()
    with pytest.raises(ValueError, match="same row labels in another order"):
        ce.identify(table.u, table.y.sample(frac=1, random_state=0))


def test_a_column_of_dates_gives_the_time():
    table = timed()
    frame = pl.DataFrame(
        {"when": TIMES.to_numpy(), "u": table.u.to_numpy(), "y": table.y.to_numpy()}
    )
    model = ce.identify(frame.select("when", "u"), frame["y"])
    assert (model.sample_time, model.to_scipy().dt, exact(model)) == (600, 600, True)
    assert model.summary().modes["time_constant"].item() == pytest.approx(-1200 / np.log(0.7))


def test_newest_first_is_read_backwards_and_answered_in_its_own_order():
    table = timed().iloc[::-1]
    model = ce.identify(table.u, table.y)
    assert exact(model)
    assert_allclose(model.simulate(table.u), table.y, atol=1e-10)
    assert "Time runs backwards" in model.summary().description


@pytest.mark.parametrize("method", ["arx", "output-error"])
def test_no_lag_reaches_across_a_gap(method):
    table = timed().drop(TIMES[[50, 120, 121, 122]])
    table.index += pd.to_timedelta(400 * (table.index > TIMES[160]), "D")
    model = ce.identify(table.u, table.y, method=method)
    assert model.faults.empty
    assert_allclose(np.r_[model.a.ravel(), model.b.ravel()], [1.5, -0.7, 1, 0.5], atol=1e-3)
    assert len(model.simulate(table.u, table.y)) == 196
    assert "reaches across: 3, the first at 2024-03-30 08:30" in " ".join(
        str(model.summary()).split()
    )


@pytest.mark.parametrize(
    "times",
    [
        TIMES + pd.to_timedelta(np.random.default_rng(0).uniform(-100, 100, 200), "s"),
        TIMES + pd.to_timedelta(450 * (np.arange(200) % 50 == 7), "s"),
        TIMES.tz_localize("UTC").tz_convert("Europe/Paris"),
        pd.bdate_range("2024-01-01", periods=200),
        pd.period_range("2000-01", periods=200, freq="M"),
    ],
    ids=["jitter", "late stamps", "summer time", "working days", "months"],
)
def test_a_loggers_jitter_and_a_calendars_steps_are_even(times):
    table = timed(times)
    model = ce.identify(table.u, table.y, 2, 2, 1)
    assert (exact(model), len(model.regressor.dropped_rows_)) == (True, 0)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (TIMES[np.r_[:100, 99:199]], "Time repeats at 2024-03-30 16:30"),
        (TIMES[np.r_[:100, 94:194]], "runs backwards from 2024-03-30 16:30"),
        (
            pd.to_timedelta(np.random.default_rng(0).exponential(size=200).cumsum(), "s"),
            "not evenly spaced",
        ),
    ],
)
def test_bad_times_are_named(times, message):
    table = timed(times)
    with pytest.raises(ValueError, match=message):
        ce.identify(table.u, table.y)


def test_records_at_another_rate_are_refused():
    table, slower = timed(), timed(pd.date_range("2024", periods=200, freq="h"))
    with pytest.raises(ValueError, match="sample time must be 600, but it is 3600"):
        ce.identify(table.u, table.y, 2, 2, 1).simulate(slower.u)


def test_a_column_of_dates_keeps_its_zone():
    table = timed(TIMES.tz_localize("UTC").tz_convert("Europe/Paris")).reset_index(names="when")
    table.loc[100, "y"] = 9999
    first = ce.identify(table[["when", "u"]], table.y.to_numpy()).faults["first"].item()
    assert first.isoformat() == table["when"][100].isoformat()


def test_labels_that_are_dates_in_text_give_the_order():
    table = timed(TIMES.strftime("%d %b %Y %I:%M %p")).iloc[::-1]
    model = ce.identify(table.u, table.y)
    assert (exact(model), model.sample_time) == (True, 600)


@pytest.mark.parametrize("step", ["10min", "h"])
@pytest.mark.parametrize("order", [1, -1])
def test_local_time_may_be_put_back_an_hour_in_autumn(step, order):
    times = pd.date_range("2023-10-28 20:00", periods=200, freq=step, tz="Europe/Paris")
    table = timed(times.tz_localize(None)).iloc[::order]
    model = ce.identify(table.u, table.y)
    assert (exact(model), model.sample_time) == (True, (times[1] - times[0]).seconds)
