"""`certest identify` reports what the library computes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import certest as ce

CASES = Path(__file__).parents[1] / "identification" / "cases"


@pytest.fixture
def record(certest):
    u = np.random.default_rng(0).choice([-1.0, 1.0], 120)
    data = pd.DataFrame({"u": u, "y": lfilter([0, 0, 0.8], [1, -0.5], u)})
    data.loc[30, "y"] += 1
    data.to_csv("record.csv", index=False)
    return data


def test_identify_recovers_the_system(certest, record):
    orders = "--na 1 --nb 1 --nk 2"
    found = certest.json(f"identify record.csv {orders} --holdout 0.25 --rows r.csv --plot m.png")
    expected = {"intercept": 0, "y[t-1]": 0.5, "u[t-2]": 0.8}
    assert found["coefficients"] == pytest.approx(expected, abs=1e-9)
    assert (
        found["max_outlier_readings"]
        == ce.identify(record.u[:90], record.y[:90], 1, 1, 2).max_outlier_readings
    )
    assert found["holdout_fit"]["y"]["free_run"] == pytest.approx(100)
    rows = pd.read_csv("r.csv", index_col="line")
    assert rows.index[rows["outlier"]].tolist() == [32]
    assert (rows["y"] - rows["y_simulated"])[32] == pytest.approx(1)
    assert "certified against any" in certest(f"identify record.csv {orders}")


def test_identify_joins_records_and_keeps_time_across_missing_samples(certest, record):
    second = record.rename(columns=str.upper).iloc[:, ::-1]
    second.iloc[60] = np.nan
    second.to_csv("second.csv", index=False, na_rep="NA")
    line = "identify record.csv second.csv --na 1 --nb 1 --nk 2"
    assert "second.csv, line 62" in certest.error(line)
    found = certest.json(f"{line} --drop-missing --rows rows.csv --plot m.png")
    assert (found["rows"], found["dropped"]) == (2 * 118 - 3, 3)
    assert found["objective"] == pytest.approx(3)


def test_by_default_a_gross_reading_does_not_drag_the_model(certest, record):
    record.loc[50, "y"] = 1000
    record.to_csv("record.csv", index=False)
    line = "identify record.csv --na 1 --nb 1 --nk 2"
    found = certest.json(line)
    assert found["coefficients"]["y[t-1]"] == pytest.approx(0.5)
    assert "high-breakdown" in found["balance_reason"]
    assert abs(certest.json(f"{line} --balance none")["coefficients"]["y[t-1]"]) < 0.1


def test_identify_without_an_input(certest, record):
    found = certest.json("identify record.csv --output y --na 1 --plot m.png")
    assert list(found["coefficients"]) == ["y[t-1]", "intercept"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("identify record.csv --na 500", "the record has only 120"),
        ("identify record.csv --nb two", "--nb takes a whole number"),
        ("identify record.csv --nk 1,2", "nk has 2 entries"),
        ("identify record.csv --outliers 1", "also needs --noise"),
        ("identify record.csv --na 1 --nb 1 --noise 0.1", "--noise needs --na, --nb and --nk"),
        ("identify record.csv --stable", "also needs --noise"),
        ("identify record.csv --time u", "column 'u': Time repeats"),
        ("identify record.csv --holdout 30", "share below 1"),
        ("identify record.csv -u y -y y", "its own name"),
        ("identify other.csv record.csv -o record.csv", "is an input"),
    ],
)
def test_a_mistake_gets_one_message(certest, record, line, message):
    assert message in certest.error(line)


@pytest.mark.parametrize(
    ("name", "step"), [("newest_first.csv", 600), ("logger.dat", 600), ("no_header.txt", None)]
)
def test_loggers_files_are_read_as_they_are(certest, name, step):
    found = certest.json("identify --plot m.png --rows rows.csv", str(CASES / name))
    assert found["coefficients"] == pytest.approx(
        {"intercept": 4, "y[t-1]": 0.8, "u[t-1]": 1}, abs=1e-4
    )
    assert (found["sample_time"], found["faults"]) == (step, [])


def test_faults_carry_their_times(certest, record):
    record.insert(0, "when", pd.date_range("2024-03-01", periods=120, freq="s"))
    record.drop(70).to_csv("record.csv", index=False)
    found = certest.json("identify record.csv --rows rows.csv")
    assert (
        [fault["first"] for fault in found["faults"]]
        == found["outliers"]
        == ["2024-03-01T00:00:30"]
    )
    assert len(pd.read_csv("rows.csv")) == 119 - 2


def test_noise_is_the_sensors_error(certest):
    line = "identify --na 4 --nb 1 --nk 1 --noise 0.01 --outliers 0 --csv terms.csv"
    assert "each reading errs by at most 0.01" in certest(line, str(CASES / "sensor_bound.csv"))
    terms = pd.read_csv("terms.csv")
    truth = np.r_[-np.poly([0.9] * 4)[1:], 1e-4, 0]
    assert (abs(terms["y"] - truth) <= terms["error_bound"]).all()
    assert terms["error_bound"].max() < np.inf


def test_a_column_of_days_is_no_clock(certest, record):
    record.assign(day=np.repeat(["2024-03-01", "2024-03-02"], 60)).to_csv("record.csv", index=False)
    assert certest.json("identify record.csv --na 1 --nb 1 --nk 2")["sample_time"] is None
    assert "Time repeats" in certest.error("identify record.csv --time day")


def test_an_input_is_never_ignored_silently(certest, record):
    record.rename(columns={"u": "input"}).to_csv("named.csv", index=False)
    assert certest.json("identify named.csv --na 1 --nb 1 --nk 2")["inputs"] == ["input"]
    record.rename(columns={"u": "valve"}).to_csv("named.csv", index=False)
    assert "Name the input with --input" in certest.error("identify named.csv")


@pytest.mark.parametrize(
    ("name", "options", "a", "b"),
    [
        ("month_names", "", 0.7, 0.6),
        ("month_names", "--time time", 0.7, 0.6),
        ("serial_dates", "", 0.7, 0.6),
        ("clock_put_back", "", 0.7, 0.6),
        ("slow_output", "--drop-missing --rows rows.csv --plot m.png", 0.9, 0.2),
    ],
)
def test_awkward_records_give_their_plants(certest, name, options, a, b):
    found = certest.json(f"identify {options}", str(CASES / f"{name}.csv"))
    assert found["orders"] == {"na": 1, "nb": 1, "nk": 1}
    assert np.ravel([found["a"], found["b"]]) == pytest.approx([a, b], abs=0.003)


def test_a_fixed_setpoint_is_named(certest):
    assert "Feedback hides the plant" in certest.error(
        "identify", str(CASES / "fixed_setpoint.csv")
    )


def test_the_newest_row_first_is_never_fitted_backwards(certest, record):
    times, line = pd.date_range("2024-03-01 23:00", periods=120, freq="min"), "identify record.csv"
    for columns in [
        {"Time (s)": np.arange(120) / 10},
        {"day": times.strftime("%d/%m/%Y"), "clock": times.strftime("%I:%M:%S %p")},
        {"local": times, "utc": times - pd.Timedelta("1h")},
    ]:
        record.assign(**columns).iloc[::-1].to_csv("record.csv", index=False)
        assert certest.json(line)["coefficients"]["u[t-2]"] == pytest.approx(0.8)
    record.assign(Zeit=np.arange(120)).iloc[::-1].to_csv("record.csv", index=False)
    assert "pass --time Zeit" in certest.error(line)
    record.assign(day=times.date).iloc[::-1].to_csv("record.csv", index=False)
    assert "runs backwards" in certest.error(line)


def test_bounds_allow_for_the_listed_faults_only_on_request(certest, record):
    line = "identify record.csv --na 1 --nb 1 --nk 2 --noise 0.001"
    assert "--except-faults" in certest.json(line)["error_bounds_claim"]
    assert max(certest.json(f"{line} --except-faults")["error_bounds"].values()) < 0.01


def test_the_search_takes_a_time_limit_and_can_check_the_inputs(certest, record):
    record.loc[80, "u"] = 50
    record.to_csv("record.csv", index=False)
    found = certest.json("identify record.csv --check-inputs")
    assert [fault["channel"] for fault in found["faults"]] == ["u", "y"]
    assert "stopped" in certest.json("identify record.csv --time-limit 0")["method_reason"]
