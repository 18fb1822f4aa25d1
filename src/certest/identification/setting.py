"""What a model was identified from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from certest.identification.output_error.bad_inputs import without_inputs
from certest.identification.readings.faults import Kinds
from certest.identification.readings.records import Reader, Record


@dataclass(frozen=True, eq=False)
class Setting:
    """The fitted `records` and the `held_out` ends, with the options of `RobustRegressor`."""

    reader: Reader
    records: list[Record]
    input_faults: list[Kinds]
    held_out: list[Record]
    sample_time: float | None
    options: dict[str, Any]

    @cached_property
    def repaired(self) -> list[Record]:
        """The records with their bad inputs missing, so that a free run does not follow them."""
        return without_inputs(self.records, self.input_faults)
