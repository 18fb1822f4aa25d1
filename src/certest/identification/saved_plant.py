"""What the file of an identified model holds."""

from dataclasses import astuple, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from certest.common.archive import storable
from certest.common.checks import Array
from certest.common.frames import SavedLabels
from certest.identification.arx import Dynamics, Orders
from certest.identification.given_orders import GivenOrders
from certest.identification.noise_model import Autoregression
from certest.identification.readings.records import Reader, Record, Signal
from certest.identification.runs import Part
from certest.identification.setting import Setting


@storable
@dataclass(frozen=True, eq=False)
class SavedPart:
    """All that a `Part` needs in order to run. Only an output-error fit has the last two."""

    outputs: tuple[int, ...]
    orders: tuple[Any, ...]  # na, nb and nk
    coefficients: Array
    offset: Array
    noise: tuple[tuple[Any, ...], ...]  # the fields of each `Autoregression`
    output_sizes: tuple[Array, ...]

    @classmethod
    def of(cls, part: Part) -> Self:
        model, noise = part.dynamics, tuple(map(astuple, part.noise))
        recursion = astuple(model.orders), model.coefficients, model.offset
        return cls(tuple(part.outputs), *recursion, noise, part.output_sizes)

    def restored(self) -> Part:
        dynamics = Dynamics(Orders(*self.orders), self.coefficients, self.offset)
        noise = tuple(Autoregression(*each) for each in self.noise)
        return Part(list(self.outputs), dynamics, None, noise, self.output_sizes)


@storable
@dataclass(frozen=True, eq=False)
class SavedRecord:
    """A whole record, of which the first `fitted` samples were fitted."""

    inputs: Array
    outputs: Array
    rows: NDArray[np.intp]
    labels: SavedLabels
    fitted: int


@storable
@dataclass(frozen=True, eq=False)
class SavedSetting:
    """A `Setting`. Without `records`, it holds no reading and no time."""

    channels: tuple[tuple[Any, ...], ...]  # the names, `flat` and `named` of inputs and outputs
    time_name: str | None
    step_of_labels: float | None  # the sample time that the records' labels gave
    sample_time: float | None
    reader: dict[str, Any]
    given_orders: tuple[Any, ...]
    options: dict[str, Any]
    records: tuple[SavedRecord, ...]

    @classmethod
    def of(cls, setting: Setting, with_data: bool) -> Self:
        first, given = setting.records[0], setting.given
        pairs = zip(setting.whole, map(len, setting.records), strict=True) if with_data else ()
        return cls(
            tuple((each.names, each.flat, each.named) for each in (first.inputs, first.outputs)),
            None if first.labels.name is None else str(first.labels.name),
            first.sample_time,
            setting.sample_time,
            vars(setting.reader),
            (given.na, given.nb, given.nk),
            setting.options,
            tuple(
                SavedRecord(
                    each.inputs.values,
                    each.outputs.values,
                    each.rows,
                    SavedLabels.of(each.labels),
                    fitted,
                )
                for each, fitted in pairs
            ),
        )

    def restored(self) -> Setting:
        """Without the data, the one record has the channels' names and no sample."""
        inputs, outputs = (
            Signal(np.empty((0, len(names))), list(names), flat, named, None)
            for names, flat, named in self.channels
        )
        labels = pd.RangeIndex(0, name=self.time_name)
        empty = Record(inputs, outputs, np.empty(0, np.intp), labels, self.step_of_labels)
        whole, fitted = [], []
        for each in self.records:
            record = empty.with_values(each.inputs, each.outputs)
            whole.append(replace(record, rows=each.rows, labels=each.labels.restored()))
            fitted.append(whole[-1].part(0, each.fitted))
        reader, given = Reader(**self.reader), GivenOrders(*self.given_orders)
        records = fitted or [empty], whole or [empty]
        return Setting(reader, *records, given, self.sample_time, self.options)


@storable
@dataclass(frozen=True, eq=False)
class SavedPlant:
    """A model, with the results of its fit that hold no sample."""

    setting: SavedSetting
    parts: tuple[SavedPart, ...]
    check_inputs: bool
    is_regressor: bool
    reason: str
    candidates: tuple[dict[str, Any], ...]
    covariance: Array
    error_covariance: Array
    held_out_fit: dict[str, Array]
    holds_out: bool
    warnings: tuple[str, ...]
    longest_record: int
