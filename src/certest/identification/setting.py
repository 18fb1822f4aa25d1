"""What a model was identified from."""

from dataclasses import dataclass
from typing import Any

from certest.identification.given_orders import GivenOrders
from certest.identification.readings.records import Reader, Record


@dataclass(frozen=True, eq=False)
class Setting:
    """The fitted `records`, which are the `whole` ones but for any part that was held out."""

    reader: Reader
    records: list[Record]
    whole: list[Record]
    given: GivenOrders
    sample_time: float | None
    options: dict[str, Any]  # of `RobustRegressor`

    @property
    def holds_out(self) -> bool:
        return sum(map(len, self.records)) < sum(map(len, self.whole))
