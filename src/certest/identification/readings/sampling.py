"""Place time stamps on an even grid: find the sample time, the gaps and the direction."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from certest.common.dates import as_times, is_time

JITTER = 0.4  # of the sample time, in the step from one stamp to the next
MOST_UNEVEN = 0.1  # the share of steps that may be further off
HOUR = 3600
NIGHT, AUTUMNS = (23, 0, 1, 2, 3), (2, 3, 4, 9, 10, 11)  # when clocks go back, north or south


@dataclass(frozen=True, eq=False)
class Sampling:
    """`ticks`, (T,), counts sample times from the earliest row. Dates give a time in seconds."""

    ticks: NDArray[np.intp]
    sample_time: float | None


def read_sampling(labels: pd.Index, numbers_are_times: bool) -> Sampling:
    """Read the rows' labels as times, if they are dates or durations, or if told so."""
    in_order = np.arange(len(labels))
    labels = _parsed(labels)
    if isinstance(labels, pd.PeriodIndex):
        labels = labels.to_timestamp()
    dated = isinstance(labels, pd.DatetimeIndex | pd.TimedeltaIndex)
    if len(labels) < 2 or not (dated or numbers_are_times):
        return Sampling(in_order, None)
    if labels.hasnans:
        raise ValueError(f"The time is missing in row {labels.isna().argmax()}, counted from 0.")
    stamps: Any = labels
    since = stamps - stamps[0]
    times = np.asarray(since / pd.Timedelta(seconds=1) if dated else since, dtype=float)
    direction = 1 if np.median(np.diff(times)) >= 0 else -1
    labels, times = labels[::direction], times[::direction]
    if isinstance(labels, pd.DatetimeIndex) and labels.tz is None:
        times = _with_clocks_put_back(times, labels)
    steps = np.diff(times)
    if (steps <= 0).any():
        at = int((steps <= 0).argmax())
        fault = "repeats" if steps[at] == 0 else f"runs backwards from {labels[at]}"
        raise ValueError(
            f"Time {fault} at {labels[at + 1]}. Sort the rows and remove repeats; if the clock was "
            "reset, give the two parts as separate records."
        )
    if getattr(labels, "freq", None) or _working_days(labels):
        return Sampling(in_order[::direction], float(np.median(steps)))
    ticks, sample_time = _ticks(times, labels)
    return Sampling(ticks[::direction], sample_time)


def _with_clocks_put_back(times: np.ndarray, labels: pd.DatetimeIndex) -> np.ndarray:
    """Add an hour from each night on in which local time falls behind by just that much."""
    steps = np.diff(times)
    usual = np.median(steps)
    by_an_hour = (steps <= 0) & (np.abs(steps + HOUR - usual) <= JITTER * usual)
    if not by_an_hour.any():
        return times
    put_back = by_an_hour & labels[1:].hour.isin(NIGHT) & labels[1:].month.isin(AUTUMNS)
    return np.asarray(times + HOUR * np.append(0, put_back).cumsum())


def _parsed(labels: pd.Index) -> pd.Index:
    """Labels that are distinct dates, but written as text, as dates."""
    if not (len(labels) and isinstance(labels[0], str) and is_time(labels[0])):
        return labels
    times = pd.Index(as_times(pd.Series(labels, dtype="str"))[0])
    return labels if times.hasnans or 2 * times.nunique() <= len(times) else times


def _working_days(labels: pd.Index) -> bool:
    if not isinstance(labels, pd.DatetimeIndex) or not labels.is_normalized:
        return False
    days = labels.tz_localize(None).to_numpy().astype("datetime64[D]")
    return bool((np.busday_count(days[:-1], days[1:]) == 1).all())


def _ticks(times: np.ndarray, labels: pd.Index) -> tuple[NDArray[np.intp], float]:
    steps = np.diff(times)
    middle = np.quantile(steps, 0.5, method="lower")
    usual = steps[np.abs(steps - middle) <= middle / 2].mean()
    # One late stamp is jitter; a gap makes all later ones late.
    lateness = median_filter(times / usual - np.arange(len(times)), 3, mode="nearest")
    extra = np.diff(lateness)
    lost = np.rint(extra)
    uneven = (np.abs(extra - lost) > JITTER) | (lost < 0)
    if uneven.mean() > MOST_UNEVEN or (lost < 0).any():
        at = int(uneven.argmax())
        raise ValueError(
            f"The samples are not evenly spaced: {labels[at + 1]} is {steps[at]:g} after the one "
            f"before, but the usual step is {usual:g}. Resample the record to one rate."
        )
    ticks = np.concatenate([[0], np.cumsum(1 + lost)]).astype(np.intp)
    return ticks, float(f"{steps[lost == 0].mean() if (lost == 0).any() else usual:.12g}")
