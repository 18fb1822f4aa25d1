"""Read one input-output record, or a list of them, onto an even grid of samples."""

from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import check_array

from certest.common.checks import Array
from certest.common.frames import check_row_labels, read_frame, row_labels
from certest.identification.readings.sampling import read_sampling

Mask = NDArray[np.bool_]
RATES_AGREE = 0.02


@dataclass(frozen=True, eq=False)
class Signal:
    """The inputs or the outputs of a record, one sample a row, NaN where a reading is missing."""

    values: Array  # (T, channels)
    names: list[str]
    flat: bool  # given with one dimension
    named: bool  # the names are the user's
    labels: pd.Index | None  # of the rows as given

    def like(self, expected: "Signal") -> "Signal":
        """Put the channels in the order of `expected`: by name, or else as they stand."""
        given, wanted = self.names, expected.names
        shared = self.named and expected.named and set(given) & set(wanted)
        if len(given) != len(wanted) or (shared and set(given) != set(wanted)):
            raise ValueError(f"The channels must be {wanted}, but they are {given}.")
        if shared and given != wanted:
            return replace(self, values=self.values[:, [*map(given.index, wanted)]], names=wanted)
        return replace(self, names=wanted)


@dataclass(frozen=True, eq=False)
class Record:
    """Inputs and outputs that were sampled together, oldest first; a gap in time is rows of NaN."""

    inputs: Signal
    outputs: Signal
    rows: NDArray[np.intp]  # where each row of the user's stands
    labels: pd.Index  # of the user's rows
    sample_time: float | None
    history: int | None = None  # the number of outputs, if they end before the inputs

    def __len__(self) -> int:
        return len(self.outputs.values)

    def with_values(self, inputs: Array, outputs: Array) -> "Record":
        signals = replace(self.inputs, values=inputs), replace(self.outputs, values=outputs)
        return replace(self, inputs=signals[0], outputs=signals[1])

    def without(self, inputs: np.ndarray, outputs: np.ndarray) -> "Record":
        """The same with the readings missing that are marked in `inputs` and `outputs`."""
        pairs = (inputs, self.inputs.values), (outputs, self.outputs.values)
        return self.with_values(*(np.where(marked, np.nan, values) for marked, values in pairs))

    def part(self, start: int, stop: int) -> "Record":
        """The samples from `start` to before `stop`."""
        kept = (start <= self.rows) & (self.rows < stop)
        cut = self.with_values(self.inputs.values[start:stop], self.outputs.values[start:stop])
        return replace(cut, rows=self.rows[kept] - start, labels=self.labels[kept])

    def extended(self, steps: int) -> "Record":
        """The same with `steps` more samples, whose outputs are still to come."""
        longer = (
            np.pad(each.values, [(0, steps), (0, 0)], constant_values=np.nan)
            for each in (self.inputs, self.outputs)
        )
        rows = np.append(np.sort(self.rows), len(self) + np.arange(steps))
        return replace(self.with_values(*longer), rows=rows, history=len(self))

    def labels_at(self, samples: NDArray[np.intp]) -> pd.Index:
        """Label each of `samples`; one in a gap takes the label of the row before."""
        step = 1 if self.rows[0] <= self.rows[-1] else -1
        return self.labels[::step][np.searchsorted(self.rows[::step], samples, "right") - 1]


@dataclass(frozen=True)
class Reader:
    """How records are read. A gap in time is kept up to `longest_gap` samples: no lag is longer."""

    drop_missing: bool
    longest_gap: int
    numbers_are_times: bool = False

    def records(self, u: Any, y: Any, like: Record | None = None) -> list[Record]:
        """Pair the records of `u` with those of `y`, and match their channels to `like`.

        With `like`, `y` may be None or end early, which leaves the outputs missing.
        """
        inputs, outputs = (list(each) if is_several(each) else [each] for each in (u, y))
        inputs = [None] * len(outputs) if u is None else inputs
        outputs = [None] * len(inputs) if y is None else outputs
        if len(inputs) != len(outputs):
            raise ValueError(f"u has {len(inputs)} records, but y has {len(outputs)}.")
        records: list[Record] = []
        for number, pair in enumerate(zip(inputs, outputs, strict=True)):
            try:
                record = self._record(*pair, like)
                first = records[0] if records else record
                records.append(_matched(record, first if like is None else like))
            except ValueError as error:
                if len(outputs) == 1:
                    raise
                raise ValueError(f"In record {number}: {error}") from None
        return records

    def _record(self, u: Any, y: Any, like: Record | None) -> Record:
        check_row_labels(u=u, y=y)
        inputs = None if u is None else self._signal("u", u)
        if y is None and like is not None and inputs:
            outputs = replace(like.outputs, values=like.outputs.values[:0], labels=None)
        else:
            outputs = self._signal("y", y)
        inputs = inputs or Signal(outputs.values[:, :0], [], False, False, None)
        samples, given = len(inputs.values), len(outputs.values)
        if samples < given or (samples > given and like is None):
            raise ValueError(f"u has {samples} samples, but y has {given}.")
        labels = _shared_labels(inputs, outputs)
        sampling = read_sampling(labels, self.numbers_are_times and labels.dtype.kind in "iuf")
        grid = sampling.ticks[:: 1 if sampling.ticks[0] == 0 else -1]
        if grid[-1] >= samples:
            grid = np.cumsum(np.minimum(np.diff(grid, prepend=-1), self.longest_gap + 1)) - 1
        rows = grid if sampling.ticks[0] == 0 else grid[::-1]

        def placed(signal: Signal) -> Signal:
            values = np.full((grid[-1] + 1, len(signal.names)), np.nan)
            values[rows[: len(signal.values)]] = signal.values
            return replace(signal, values=values)

        history = None if given == samples else int(rows[:given].max(initial=-1)) + 1
        return Record(placed(inputs), placed(outputs), rows, labels, sampling.sample_time, history)

    def _signal(self, name: str, given: Any) -> Signal:
        signal = _read_signal(name, given)
        refused = np.isinf(signal.values) if self.drop_missing else ~np.isfinite(signal.values)
        if refused.any():
            row, column = np.argwhere(refused)[0]
            value = signal.values[row, column]
            label = row if signal.labels is None else signal.labels[row]
            others = f", and {refused.sum() - 1} more cells are not finite" * int(refused.sum() > 1)
            problem, advice = (
                ("missing (NaN)", ' Pass missing="drop".') if np.isnan(value) else (value, "")
            )
            raise ValueError(
                f"Row {label}, column {signal.names[column]!r} is {problem}{others}.{advice}"
            )
        return signal


def is_several(signal: Any) -> bool:
    """Whether `signal` is a list of records: of arrays, series or frames, not of plain lists."""
    return isinstance(signal, list | tuple) and any(getattr(part, "shape", ()) for part in signal)


def _read_signal(name: str, given: Any) -> Signal:
    """Unnamed channels are numbered from 1. A frame's one column of dates labels its rows."""
    if given is None:
        raise ValueError(f"{name} is None; give one sample a row.")
    plain = type(given) is np.ndarray and given.dtype == float and given.ndim in (1, 2)
    given, stamps = (given, None) if plain else _without_dates(given)
    if frame := not plain and read_frame(name, given):
        if not frame.values.size and (name == "y" or not len(frame.values)):
            raise ValueError(f"The table of {name} is empty.")
        labels = frame.labels if stamps is None else stamps
        return Signal(frame.values, frame.names, frame.flat, True, labels)
    if isinstance(given, np.ma.MaskedArray):
        given = np.ma.filled(given.astype(float), np.nan)
    values = given
    if not (plain and given.size):
        options = {"ensure_2d": False, "ensure_all_finite": False, "input_name": name}
        values = check_array(given, dtype=float, **options)
    flat, values = values.ndim == 1, values.reshape(len(values), -1)
    names = [name] if flat else [f"{name}{at + 1}" for at in range(values.shape[1])]
    return Signal(values, names, flat, False, None)


def _without_dates(given: Any) -> tuple[Any, pd.Index | None]:
    if row_labels(given) is not None and given.ndim == 2 and not given.columns.is_unique:
        raise ValueError(f"Each channel needs its own name: {list(given.columns)}.")
    table = nw.from_native(given, eager_only=True, pass_through=True)
    if not isinstance(table, nw.DataFrame):
        return given, None
    dated = [name for name, kind in table.schema.items() if kind.is_temporal()]
    if len(dated) != 1:
        return given, None
    column = table[dated[0]]
    zone = getattr(column.dtype, "time_zone", None)
    in_utc = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None) if zone else column
    stamps: Any = pd.Index(in_utc.to_numpy(), name=dated[0])
    stamps = stamps.tz_localize("UTC").tz_convert(zone) if zone else stamps
    return table.drop(dated).to_native(), stamps


def _shared_labels(inputs: Signal, outputs: Signal) -> pd.Index:
    """The outputs' labels, or the inputs' if only they have times or reach to the end."""
    samples = len(inputs.values)
    known = [each.labels for each in (outputs, inputs) if each.labels is not None]
    whole = [labels for labels in known if len(labels) == samples]
    dated = [labels for labels in whole if labels.dtype.kind in "mM"]
    if len(dated) == 2:
        check_row_labels(u=pd.Series(0, dated[1]), y=pd.Series(0, dated[0]))
    return [*dated, *whole, pd.RangeIndex(samples)][0]


def _matched(record: Record, like: Record) -> Record:
    times = record.sample_time, like.sample_time
    if times[0] and times[1] and abs(times[0] / times[1] - 1) > RATES_AGREE:
        raise ValueError(f"The sample time must be {times[1]:g}, but it is {times[0]:g}.")
    inputs, outputs = record.inputs.like(like.inputs), record.outputs.like(like.outputs)
    return replace(record, inputs=inputs, outputs=outputs)


def labels_of(records: list[Record], samples: list[NDArray[np.intp]]) -> pd.Index:
    """Label the `samples` of each record, and by their record too if there are several."""
    parts = [record.labels_at(each) for record, each in zip(records, samples, strict=True)]
    if len(records) == 1:
        return parts[0]
    numbers = np.repeat(np.arange(len(records)), [len(each) for each in parts])
    joined = parts[0].append(parts[1:]).to_flat_index()
    return pd.MultiIndex.from_arrays([numbers, joined], names=["record", joined.name or "sample"])
