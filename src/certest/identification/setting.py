"""What a model was identified from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from certest.identification.bad_inputs import without_inputs
from certest.identification.readings.faults import Kinds, run_kinds
from certest.identification.readings.records import Mask, Reader, Record


@dataclass(frozen=True, eq=False)
class Setting:
    """The fitted `records` and the `held_out` ends, with the options of `RobustRegressor`."""

    reader: Reader
    records: list[Record]
    bad_inputs: list[Mask]
    held_out: list[Record]
    sample_time: float | None
    options: dict[str, Any]

    @cached_property
    def repaired(self) -> list[Record]:
        """The records with their bad inputs missing, so that a free run does not follow them."""
        return without_inputs(self.records, self.bad_inputs)

    @cached_property
    def input_faults(self) -> list[Kinds]:
        faults = [np.zeros(bad.shape, dtype=np.int8) for bad in self.bad_inputs]
        for kinds, record, bad in zip(faults, self.records, self.bad_inputs, strict=True):
            for channel, signal in enumerate(record.inputs.values.T):
                kinds[:, channel] = run_kinds(signal, bad[:, channel])
        return faults
