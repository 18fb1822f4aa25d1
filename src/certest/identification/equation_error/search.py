"""Search the orders of an equation-error model, by BIC on the equations without a bad reading."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter1d

from certest.identification.arx import Orders
from certest.identification.delays import Proposal, scan
from certest.identification.equation_error.equations import Equations
from certest.identification.given_orders import (
    MOST_POLES,
    MOST_TAPS,
    READINGS_PER_COEFFICIENT,
    GivenOrders,
)
from certest.identification.readings.faults import classify_outputs, filtered_predictions
from certest.identification.readings.records import Record
from certest.identification.readings.segments import Segments, cleaned_versions

MOST_POLES_OF_A_SERIES = 24  # a series has no input to explain its seasons


def search_equations(
    records: list[Record], given: GivenOrders, options: dict[str, Any]
) -> tuple[Orders, pd.DataFrame]:
    """Return the best orders, and the table of those tried.

    The first round leaves out suspect readings, and later ones the faults that a robust fit finds.
    """
    segments = Segments.of(records, options["fit_intercept"])
    bad = cleaned_versions(segments)[-1] != segments.outputs
    ranked = _ranked(segments, bad, given, given.least.memory)
    for _ in range(3):
        equations = Equations(records, ranked[0].orders, options | {"balance": "auto"})
        # With spare lags, only the faults give the equations full rank, so no check can drop them.
        inputs = [np.zeros(each.inputs.values.shape) for each in records]
        kept = ~equations.touching(
            inputs, [each > 0 for each in segments.scattered(1.0 * bad, records)]
        )
        model = equations.dynamics(
            equations.fit_quietly(kept if 2 * kept.sum() > len(kept) else None)
        )
        kinds = classify_outputs(records, [filtered_predictions(model, each) for each in records])
        bad = segments.gathered(kinds) > 0
        ranked = _ranked(segments, bad, given, model.orders.memory)
        if ranked[0].orders == model.orders:
            break
    if given.na is None and model.orders == ranked[0].orders:
        # On coarse readings the robust fit can leave the last lags at 0.
        used = np.flatnonzero(np.abs(model.a).max(axis=(1, 2), initial=0) > 1e-9)
        ranked = [each for each in ranked if each.orders.na <= used.max(initial=0) + 1] or ranked
    table = [
        each.orders.shown() | {"criterion": each.criterion - ranked[0].criterion} for each in ranked
    ]
    return ranked[0].orders, pd.DataFrame(table)


def _ranked(segments: Segments, bad: np.ndarray, given: GivenOrders, memory: int) -> list[Proposal]:
    """Compare all orders on the same equations: those that hold no `bad` or missing output."""
    _, outputs, samples = segments.outputs.shape
    most = int(segments.total_weight / outputs / READINGS_PER_COEFFICIENT)
    highest = min(
        MOST_POLES if given.nb else MOST_POLES_OF_A_SERIES,
        most // outputs // (1 + bool(given.nb)),
        samples // 4,
    )
    levels = (
        range(given.least.na, max(highest, given.least.na) + 1) if given.na is None else [given.na]
    )
    reach = max(levels)
    unusable = (bad | (segments.weights == 0)).any(axis=1, keepdims=True)
    spoilt = maximum_filter1d(unusable, reach + 1, mode="constant", origin=reach // 2)
    usable = replace(segments, weights=segments.weights * ~spoilt)
    cleaned = np.where(unusable, 0, segments.outputs)
    proposals = []
    for na in levels:
        taps = max(min(na + 2 if given.na != 0 else MOST_TAPS, most // max(len(given.nb), 1)), 1)
        choices = given.choices(taps, samples)
        proposals += scan(usable, cleaned, na, choices, np.ones(1), max(memory, reach))
    return sorted(proposals, key=lambda each: each.criterion)
