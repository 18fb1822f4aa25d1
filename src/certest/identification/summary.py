"""An identified model's summary."""

import textwrap
from dataclasses import dataclass

import numpy as np
import pandas as pd

from certest.identification.arx import Orders
from certest.regression.estimators.summary import WIDTH, RegressionSummary


@dataclass(frozen=True, eq=False, repr=False)
class ModelSummary:
    """What `ARXModel.summary` found. `max_bad_readings` is None if there is no certificate."""

    orders: Orders
    regression: RegressionSummary
    scores: pd.DataFrame
    poles: np.ndarray
    max_bad_readings: int | None
    balance_reason: str = ""

    def __repr__(self) -> str:
        na, nb, nk = self.orders.na, self.orders.nb, self.orders.nk
        title = f"ARX model with {na=}, {nb=}, {nk=}, past outputs on the right-hand side."
        heading = [title, *textwrap.wrap(self.balance_reason, WIDTH)]
        parts = ["\n".join([*heading, str(self.regression)])]
        if self.max_bad_readings is not None:
            readings = (
                f"A row is an equation, and one bad reading spoils up to "
                f"{self.orders.equations_per_reading} of them. Bad readings certified: "
                f"{self.max_bad_readings}."
            )
            parts[0] += f"\n{textwrap.fill(readings, WIDTH)}"
        parts.append(f"Fit, in percent\n{self.scores.to_string(float_format='{:.4g}'.format)}")
        if len(self.poles):
            poles = ", ".join(f"{pole if pole.imag else pole.real:.4g}" for pole in self.poles)
            verdict = "stable" if np.abs(self.poles).max() < 1 else "not stable"
            parts.append(f"Poles ({verdict})\n{textwrap.fill(poles, WIDTH)}")
        return "\n\n".join(parts)
