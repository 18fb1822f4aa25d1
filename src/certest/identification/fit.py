"""`identify`: a linear dynamic model, with several inputs and outputs, from records with faults."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from certest.common.checks import choice, flag, nonnegative, real_number
from certest.common.threads import blas_threads_for
from certest.identification.arx import Orders
from certest.identification.bad_inputs import find_bad_inputs, inputs_to_blame
from certest.identification.equation_error.equations import Equations
from certest.identification.equation_error.least_squares import refit_sound_equations
from certest.identification.equation_error.search import search_equations
from certest.identification.given_orders import LONGEST_DELAY, MOST_TAPS, GivenOrders
from certest.identification.model import ARXModel
from certest.identification.output_error.estimates import OutputErrorModel
from certest.identification.output_error.estimation import fit_output_error
from certest.identification.readings.records import Reader, Record
from certest.identification.readings.segments import Segments, liveliest
from certest.identification.reports.diagnosis import PoorModelWarning, growth
from certest.identification.selection import Comparison, fit_equations
from certest.identification.setting import Setting

METHODS = ("auto", "arx", "output-error")
MOST_LAGGED_VALUES = 2 * 10**8
FOLLOWS_WELL = 90.0  # percent; no stable model follows an unstable plant so well
MOST_COEFFICIENTS = 2_000
MOST_OUTPUT_ERROR_PARAMETERS = 300


def identify(
    u: Any,
    y: Any,
    na: int | None = None,
    nb: Any = None,
    nk: Any = None,
    *,
    method: str = "auto",
    holdout: float = 0.0,
    sample_time: float | str | None = None,
    norm: float = 2,
    dead_zone: float = 0.0,
    fit_intercept: bool = True,
    balance: str | None = "auto",
    missing: str = "raise",
) -> ARXModel:
    """Fit y[t] = offset + sum_{i=1..na} a[i-1] y[t-i] + sum_{j=0..nb-1} b[j] u[t-nk-j].

    Parameters
    ----------
    u, y : inputs (T,) or (T, q) and outputs (T,) or (T, p), as arrays, series or data frames.
        For several records, a list of those; no lag reaches across a join. `u` may be None.
    na, nb, nk : past outputs, input taps, and the delay of the first tap; None is searched.
        `nb` and `nk` may be a list with an entry for each input, or a dict by name.
    method : "output-error" fits the free run, and suits noisy or coarse sensors. "arx" fits the
        equations, with measured outputs on the right. "auto" chooses on held-out data.
    holdout : the last share of each record, which is only scored.
    sample_time : a number, or "index" if the rows' numeric labels are times. Dates in an index or
        a column give it in seconds.
    norm, dead_zone, balance : of the equation-error fit, as in `RobustRegressor`. Setting one
        makes "auto" mean "arx".
    fit_intercept, missing : as in `RobustRegressor`.

    Notes
    -----
    Past outputs stand on the right, so `a` is minus the coefficients of the polynomial A(q) in
    A(q) y = B(q) u.
    """
    choice("method", method, METHODS)
    if not 0 <= real_number("holdout", holdout) < 1:
        raise ValueError(f"The holdout is a share below 1, such as 0.3, not {holdout:g}.")
    if balance is not None:
        choice("balance", balance, ("auto", "unit", "isotropic"))
    options = {
        "norm": real_number("norm", norm),
        "dead_zone": nonnegative("dead_zone", dead_zone),
        "fit_intercept": flag("fit_intercept", fit_intercept),
        "balance": balance,
        "missing": choice("missing", missing, ("raise", "drop")),
    }
    by_index = isinstance(sample_time, str) and bool(choice("sample_time", sample_time, ["index"]))
    reader = Reader(missing == "drop", LONGEST_DELAY + MOST_TAPS, by_index)
    records = reader.records(u, y)
    given = GivenOrders.checked(na, nb, nk, records[0].inputs.names)
    if given.least.memory > reader.longest_gap - MOST_TAPS:
        reader = replace(reader, longest_gap=given.least.memory + reader.longest_gap)
        records = reader.records(u, y)
    step = (
        records[0].sample_time
        if by_index or sample_time is None
        else nonnegative("sample_time", sample_time)
    )
    if step == 0:
        raise ValueError("sample_time must be above 0.")
    held_out = []
    if holdout:
        cuts = [(record, round(len(record) * (1 - holdout))) for record in records]
        held_out = [record.part(cut, len(record)) for record, cut in cuts]
        records = [record.part(0, cut) for record, cut in cuts]
    _check_size(records, given.least)
    with blas_threads_for(given.least.width(len(records[0].outputs.names))):
        bad_inputs = find_bad_inputs(records, given, fit_intercept)
        setting = Setting(reader, records, bad_inputs, held_out, step, options)
        model = _fit(setting, given, method)
        pairs = zip(setting.repaired, model.fitted.kinds, strict=True)
        more = [inputs_to_blame(model.dynamics, *pair) for pair in pairs]
        if any(blamed.any() for blamed in more):
            bad_inputs = [old | new for old, new in zip(bad_inputs, more, strict=True)]
            del model  # on a long record, it holds much memory
            model = _fit(replace(setting, bad_inputs=bad_inputs), given, method)
        if method == "auto" and not model.output_error and not _sets_equation_error(options):
            model = _with_least_squares(model)
        for doubt in model.warnings:
            warnings.warn(doubt, PoorModelWarning, stacklevel=2)
    return model


def _check_size(records: list[Record], least: Orders) -> None:
    inputs, outputs = records[0].inputs.names, records[0].outputs.names
    if len({*inputs, *outputs}) < len(inputs) + len(outputs):
        raise ValueError(f"Each channel needs its own name: {inputs} and {outputs}.")
    for number, record in enumerate(records):
        if len(record) <= least.memory:
            raise ValueError(
                f"{f'In record {number}: ' * (len(records) > 1)}The lags reach back {least.memory} "
                f"samples, but the record has only {len(record)}. Give one sample a row, and "
                "several records as a list of arrays."
            )
    samples, width = sum(map(len, records)), least.width(len(outputs))
    if width > MOST_COEFFICIENTS or samples * width > MOST_LAGGED_VALUES:
        raise ValueError(
            f"{samples:,} samples of {width:,} lagged signals pass the limit of "
            f"{MOST_COEFFICIENTS:,} signals and {MOST_LAGGED_VALUES:.0e} values. "
            "Lower na or nb, or thin the record."
        )
    if (equations := samples - len(records) * least.memory) <= width:
        raise ValueError(
            f"The model has {width + 1} coefficients for each output, but the lags leave only "
            f"{equations} equations. Lower the orders, or record more."
        )
    for name, values in zip(
        outputs, np.vstack([each.outputs.values for each in records]).T, strict=True
    ):
        if np.isnan(values).all():
            raise ValueError(f"The output {name!r} has no readings.")


def _sets_equation_error(options: dict[str, Any]) -> bool:
    return bool((options["balance"], options["norm"], options["dead_zone"]) != ("auto", 2, 0))


def _with_least_squares(model: ARXModel) -> ARXModel:
    setting = model.setting
    equations = Equations(setting.records, model.orders, setting.options)
    faulty = equations.touching(setting.input_faults, model.fitted.kinds)
    fit = refit_sound_equations(equations, model.regressor, faulty)
    return replace(model, dynamics=fit.dynamics, least_squares=fit) if fit else model


def _fit(setting: Setting, given: GivenOrders, method: str) -> ARXModel:
    options, first = setting.options, setting.records[0]
    has_inputs = any(each != 0 for each in given.nb)
    p = len(first.outputs.names)
    too_large = (
        p * (given.least.width(p) + (given.na or 0)) > MOST_OUTPUT_ERROR_PARAMETERS
        and given.na is not None
    )
    if method == "output-error" and (too_large or not has_inputs):
        needs = f"at most {MOST_OUTPUT_ERROR_PARAMETERS} parameters" if has_inputs else "an input"
        raise ValueError(f'An output-error fit needs {needs}; use the method "arx".')
    reasons = {
        "it was asked for": method == "arx",
        "there is no input": not has_inputs,
        "balance, norm or dead_zone was set, and those are its options": method == "auto"
        and _sets_equation_error(options),
        "the orders are too high for an output-error fit": too_large,
    }
    for reason, applies in reasons.items():
        if applies:
            orders, table = _search(setting, given)
            model = _equation_error_model(setting, orders, f"ARX is used because {reason}.", False)
            return replace(model, searched=table)

    fitted = fit_output_error(setting.repaired, given, options["fit_intercept"])
    model = ARXModel(
        setting,
        fitted.dynamics,
        "Output error is used because it was asked for.",
        output_error=fitted,
    )
    if method == "output-error":
        return model
    return _better_of_both(model, fitted, given)


def _better_of_both(model: ARXModel, fitted: OutputErrorModel, given: GivenOrders) -> ARXModel:
    setting, fits = model.setting, model.fitted.sound_fit
    # Outputs that were searched one by one may share a smaller model.
    orders, table = (fitted.orders, None) if len(fitted.fits) == 1 else _search(setting, given)
    equations = Equations(setting.records, orders, setting.options)
    comparison = Comparison(fitted, equations, setting.repaired)
    use_equations, evidence = comparison.held_out()
    if use_equations:
        reason = f"ARX was chosen: {evidence}, so output error gains nothing."
        rival = _equation_error_model(setting, orders, reason, quietly=True)
        if comparison.confirms(rival.dynamics):
            return replace(rival, searched=fitted if table is None else table, compared=True)
        if orders == fitted.orders:
            model = replace(model, equation_error=rival.equation_error)
        evidence += ", but on the whole record ARX does clearly worse"
    if not (fits > FOLLOWS_WELL).all():
        reason = "ARX was chosen: it predicts far better, and only it can fit an unstable plant."
        orders, table = _search(setting, given)
        rival = _equation_error_model(setting, orders, reason, quietly=True)
        if growth(rival.dynamics, max(map(len, setting.records))) > 5:
            errors = [100 - each.scores()["robust_one_step"] for each in (rival, model)]
            if (2 * errors[0] < errors[1]).all():
                return replace(rival, searched=table, compared=True)
    return replace(model, method_reason=f"Output error was chosen: {evidence}.")


def _search(setting: Setting, given: GivenOrders) -> tuple[Orders, pd.DataFrame | None]:
    if given.complete:
        return given.least, None
    whole = Segments.of(setting.repaired, setting.options["fit_intercept"])
    spans = liveliest(whole, given.least.memory).spans
    parts = [setting.repaired[number].part(start, stop) for number, start, stop in spans]
    return search_equations(parts, given, setting.options)


def _equation_error_model(setting: Setting, orders: Orders, reason: str, quietly: bool) -> ARXModel:
    equations = Equations(setting.records, orders, setting.options)
    checked = fit_equations(equations, setting.repaired, quietly)
    return ARXModel(setting, equations.dynamics(checked[0]), reason, equation_error=checked)
