"""Score a model's free run on readings that it was not fitted to, beside least-squares ARX."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from certest.common.checks import Array
from certest.identification.arx import Orders
from certest.identification.candidates.equation_error import fit_equations, full_orders
from certest.identification.certified.equations import Equations
from certest.identification.choice import Comparison
from certest.identification.evaluation import percent_fit
from certest.identification.fitted_plant import FittedPlant
from certest.identification.given_orders import GivenOrders
from certest.identification.readings.records import Record
from certest.identification.readings.segments import BLOCKS, Segments, most_excited
from certest.identification.runs import Part, run_on

COLUMNS = ["model", "least_squares_arx"]


@np.errstate(all="ignore")
def held_out_fit(model: FittedPlant) -> pd.DataFrame:
    """Return the percent fit of both models to the sound held-out readings; NaN if there are none.

    The part that `holdout` kept back is run on to from the fitted part. Otherwise each of the last
    four fifths is run on to in turn, by the same orders fitted to the rest.
    """
    sound, intercept = model.fitted.sound, model.setting.options["fit_intercept"]
    sample = [sound[at].part(start, stop) for at, start, stop in most_excited(sound)]
    segments = Segments.of(sample, intercept)
    orders = _baseline_orders(segments)

    def baseline(records: list[Record]) -> list[Part]:
        (fit,) = fit_equations(
            Segments.of(records, intercept), orders, robust=False, validate=False
        )
        return [Part(list(range(len(segments.floors))), fit.dynamics)]

    def same_orders(records: list[Record]) -> list[Part]:
        if model.is_regressor:
            equations = Equations(records, model.orders, model.setting.options)
            return [
                replace(model.parts[0], dynamics=equations.dynamics(equations.fit_whole(False)))
            ]
        others = Segments.of(records, intercept)
        return [part.refitted(others) for part in model.parts]

    fits = np.full((2, len(segments.floors)), np.nan)
    if later := model.held_out:
        fits[0], parts = later.scores["without_faults"], baseline(sound)
        runs = [
            run_on(parts, past, rest.inputs.values)
            for past, rest in zip(sound, later.sound, strict=True)
        ]
        fits[1] = percent_fit(later.sound_outputs, np.vstack(runs))
    elif segments.can_hold_out:
        fits[:] = [_over_blocks(sample, fit) for fit in (same_orders, baseline)]
    return pd.DataFrame(fits.T, sound[0].outputs.names, COLUMNS)


def _baseline_orders(segments: Segments) -> Orders:
    """The order whose least-squares fit runs best over the blocks."""
    unknown = (None,) * segments.inputs.shape[1]
    given = GivenOrders(None, unknown, unknown)
    tried = [
        fit_equations(segments, orders, robust=False)[0]
        for orders in list(full_orders(segments, given)) or [given.least]
    ]
    return min(tried, key=Comparison(tried).losses.__getitem__).orders


def _over_blocks(records: list[Record], fit: Callable[[list[Record]], list[Part]]) -> Array:
    measured, runs = [], []
    for before, after in pairwise(range(1, BLOCKS + 1)):
        blocks = [
            range(len(each) * before // BLOCKS, len(each) * after // BLOCKS) for each in records
        ]
        training = [
            record.without(np.zeros(1), np.isin(np.arange(len(record)), block)[:, None])
            for record, block in zip(records, blocks, strict=True)
        ]
        try:
            parts = fit(training)
        except ValueError:  # too few equations are left
            return np.full(len(records[0].outputs.names), np.nan)
        for record, block in zip(records, blocks, strict=True):
            held = record.part(block.start, block.stop)
            measured.append(held.outputs.values)
            runs.append(run_on(parts, record.part(0, block.start), held.inputs.values))
    return percent_fit(np.vstack(measured), np.vstack(runs))
