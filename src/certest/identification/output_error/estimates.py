"""What an output-error fit finds: one estimate for each group of outputs, and the whole model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from certest.common.checks import Array
from certest.identification.arx import Dynamics, Orders
from certest.identification.output_error.descent import (
    OutputErrorFit,
)
from certest.identification.output_error.search import OrderSearch
from certest.identification.readings.faults import Kinds


@dataclass(frozen=True, eq=False)
class Estimate:
    """The fit of a group of outputs, with its search and the faults of each record.

    Under a drift, `a` and `b` are those of `whitened`, the fit of signals that went through
    the `whitener`.
    """

    fit: OutputErrorFit
    search: OrderSearch
    kinds: list[Kinds]
    whitened: OutputErrorFit | None = None
    whitener: Array | None = None


@dataclass(frozen=True, eq=False)
class OutputErrorModel:
    """One fit of all outputs together, or one for each output with orders of its own."""

    estimates: list[Estimate]
    runs: list[Array]  # for each record; NaN where they depend on unrecorded inputs
    kinds: list[Kinds]  # the faults of each record's outputs

    @property
    def fits(self) -> list[OutputErrorFit]:
        return [each.fit for each in self.estimates]

    @property
    def prewhitened(self) -> bool:
        return any(each.whitened for each in self.estimates)

    @property
    def whiteners(self) -> list[Array]:
        """For each output, the filter that turns the free run's errors into one-step errors."""
        return [
            found if each.whitener is None else each.whitener
            for each in self.estimates
            for found, _ in each.fit.noise
        ]

    @cached_property
    def orders(self) -> Orders:
        """The least orders that hold those of every fit."""
        each = [fit.orders for fit in self.fits]
        by_input = list(zip(*(orders.input_lags for orders in each), strict=True))
        nk = [min(lags.start for lags in channel) for channel in by_input]
        nb = [
            max(lags.stop for lags in channel) - first
            for channel, first in zip(by_input, nk, strict=True)
        ]
        return Orders(max(orders.na for orders in each), tuple(nb), tuple(nk))

    @cached_property
    def places(self) -> list[np.ndarray]:
        """Where each fit's parameters stand among those of the whole model, (n + 1, p) raveled."""
        p = sum(len(fit.scales) for fit in self.fits)
        terms = [(signal, lag) for signal, lags in enumerate(self.orders.lags(p)) for lag in lags]
        grid = np.arange((len(terms) + 1) * p).reshape(-1, p)
        if len(self.fits) == 1:
            return [grid.ravel()]
        places = []
        for output, fit in enumerate(self.fits):
            signals = zip(
                [output, *range(p, p + len(fit.orders.nb))], fit.orders.lags(1), strict=True
            )
            rows = [terms.index((signal, lag)) for signal, lags in signals for lag in lags]
            places.append(grid[[*rows, -1], output])
        return places

    @cached_property
    def dynamics(self) -> Dynamics:
        p = sum(len(fit.scales) for fit in self.fits)
        whole = np.zeros((self.orders.width(p) + 1, p))
        for fit, places in zip(self.fits, self.places, strict=True):
            whole.flat[places] = fit.dynamics.parameters.ravel()
        return Dynamics(self.orders, whole[:-1].T, whole[-1])

    def candidates(self, names: list[str]) -> pd.DataFrame:
        """The orders that were tried, best first, with their criterion above the best one's."""
        rows = []
        for name, search in zip(names, (each.search for each in self.estimates), strict=False):
            least = search.criterion(search.best())
            for fit in sorted(search.fits.values(), key=search.criterion):
                own = {"output": name} if len(self.estimates) > 1 else {}
                scores = {
                    "criterion": search.criterion(fit) - least,
                    "error_scale": float(fit.scales.mean()),
                }
                rows.append(own | fit.orders.shown() | scores)
        return pd.DataFrame(rows)
