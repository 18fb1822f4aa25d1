"""Read one input-output record, or a list of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from certest.common.checks import Array
from certest.identification.arx import Orders
from certest.regression.estimators.tables import Table, as_table


@dataclass(frozen=True, eq=False)
class Record:
    """Inputs and outputs that were sampled together, without a break."""

    inputs: Table
    outputs: Table

    def equations(self, orders: Orders) -> tuple[Array, Array]:
        """Return the lagged regressors and the outputs that they explain."""
        inputs, outputs = self.inputs.values, self.outputs.values
        return orders.regressors(inputs, outputs), outputs[orders.memory :]


def is_several(signal: Any) -> bool:
    """Whether `signal` is a list of records: of arrays, series or frames, not of plain lists."""
    return isinstance(signal, list | tuple) and any(getattr(part, "ndim", 0) for part in signal)


def read_signal(name: str, given: Any) -> Table:
    """Read a copy of one record's inputs or outputs. Unnamed channels are numbered from 1."""
    table = as_table(name, given, allow_flat=True, first_number=1)
    return Table(table.values.copy(), table.index, table.names, table.flat)


def read_records(u: Any, y: Any, orders: Orders, drop: bool) -> list[Record]:
    """Pair the records of `u`, which may be None, with those of `y`, and check that they agree."""
    outputs = list(y) if is_several(y) else [y]
    inputs = [None] * len(outputs) if u is None else list(u) if is_several(u) else [u]
    if len(inputs) != len(outputs):
        raise ValueError(f"u has {len(inputs)} records, but y has {len(outputs)}.")
    records: list[Record] = []
    for number, pair in enumerate(zip(inputs, outputs, strict=True)):
        try:
            records.append(_read_record(*pair, orders, drop))
            check_channels(records[-1].inputs, records[0].inputs)
            check_channels(records[-1].outputs, records[0].outputs)
        except ValueError as error:
            if len(outputs) == 1:
                raise
            raise ValueError(f"In record {number}: {error}") from None
    return records


def check_channels(signal: Table, expected: Table) -> None:
    """Refuse a `signal` with another number of channels, or with its names in another order."""
    reordered = signal.names != expected.names and set(signal.names) & set(expected.names)
    if len(signal.names) != len(expected.names) or reordered:
        raise ValueError(f"The channels must be {expected.names}, but they are {signal.names}.")


def _read_record(u: Any, y: Any, orders: Orders, drop: bool) -> Record:
    outputs = read_signal("y", y)
    inputs = read_signal("u", pd.DataFrame(index=outputs.index) if u is None else u)
    samples = len(outputs.values)
    if len(inputs.values) != samples:
        raise ValueError(f"u has {len(inputs.values)} samples, but y has {samples}.")
    if samples <= orders.memory:
        raise ValueError(
            f"The lags reach back {orders.memory} samples, but the record has only {samples}. Give "
            "one sample a row, and several records as a list of arrays."
        )
    inputs.incomplete_rows(drop)
    outputs.incomplete_rows(drop)
    return Record(inputs, outputs)


def equation_labels(records: list[Record], orders: Orders) -> pd.Index:
    """Label each equation by its sample, and by its record too if there are several."""
    samples = [record.outputs.index[orders.memory :] for record in records]
    if len(records) == 1:
        return samples[0]
    numbers = np.repeat(np.arange(len(records)), [len(each) for each in samples])
    joined = samples[0].append(samples[1:]).to_flat_index()
    return pd.MultiIndex.from_arrays([numbers, joined], names=["record", "sample"])
