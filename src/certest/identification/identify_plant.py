"""`identify`: a linear dynamic model, with several inputs and outputs, from records with faults."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from certest.common.checks import choice, flag, nonnegative, real_number
from certest.common.threads import blas_threads_for
from certest.identification.arx import Orders
from certest.identification.certified.equations import Equations
from certest.identification.evaluation import Evaluation
from certest.identification.given_orders import LONGEST_DELAY, MOST_TAPS, GivenOrders
from certest.identification.model import PlantModel
from certest.identification.readings.records import Reader, Record
from certest.identification.readings.screening import LARGEST_READING
from certest.identification.reports.model_checks import PoorModelWarning
from certest.identification.runs import Part
from certest.identification.setting import Setting
from certest.identification.stages import ModelSearch, SearchProgress, Watch

METHODS = ("auto", "arx", "output-error")
MOST_LAGGED_VALUES = 2 * 10**8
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
    check_inputs: bool = False,
    time_limit: float | None = None,
    progress: Callable[[SearchProgress], bool | None] | None = None,
) -> PlantModel:
    """Fit y[t] = offset + sum_{i=1..na} a[i-1] y[t-i] + sum_{j=0..nb-1} b[j] u[t-nk-j].

    Of many candidates, it returns the simplest whose free run over held-out blocks of the record
    is about as good as the best, and lists the readings that are faults.

    Parameters
    ----------
    u, y : array_like, Series or DataFrame, or a list of them
        Inputs, (T,) or (T, q), and outputs, (T,) or (T, p). A list holds several records, and no
        lag reaches across a join. `u` may be None. Channels are matched by name, here and in every
        later call.
    na : int, optional
        The number of past outputs. Each order that is not given is searched.
    nb, nk : int, list or dict, optional
        The number of input taps and the delay of the first, for all inputs or for each.
        ``nk=0`` feeds the input through within the sample.
    method : {"auto", "arx", "output-error"}
        "output-error" fits the free run, and suits noisy or coarse sensors. "arx" is the robust
        regression on the measured past. "auto" tries both kinds.
    holdout : float
        The last share of each record, which is only scored.
    sample_time : float or "index", optional
        "index" says that the rows' numeric labels are times. Dates in an index or a column give
        the sample time in seconds. Times may jitter by up to 0.4 of a step. Months and working
        days count as one step each.
    norm, dead_zone : float
        As in `RobustRegressor`. Setting one makes "auto" mean "arx".
    fit_intercept : bool
        Whether the model has an offset.
    balance : str or None
        As in `RobustRegressor`. Setting it makes "auto" mean "arx".
    missing : {"raise", "drop"}
        With "drop", an empty cell keeps its place in time.
    check_inputs : bool
        Whether to list, and leave out, the inputs' spikes to which the outputs did not respond.
        Otherwise the inputs are trusted, apart from fill values such as -9999.
    time_limit : float, optional
        Seconds after which no further candidate is tried. The best so far is then finished.
    progress : callable, optional
        Called after each candidate with its `stage` and the count of `candidates`. If it returns
        True, the search ends as at the time limit.

    Returns
    -------
    PlantModel
        The coefficients, with the faults, runs, scores and certified bounds.

    Raises
    ------
    ValueError
        If the record is too short for the orders, or if feedback hides the plant.

    Warns
    -----
    PoorModelWarning
        If the model's free run is poor.

    Notes
    -----
    Past outputs stand on the right, so `a` is minus the coefficients of the polynomial A(q) in
    A(q) y = B(q) u.

    The search covers up to 8 poles with delays of up to 100 samples or a fifth of the record, and
    models with every lag up to 20. A series may have 24 poles, and with `na=0` an input may have
    30 taps. Give a much longer delay yourself.

    With several outputs and no `na`, each output gets its own orders, unless a model that couples
    them runs clearly better. The model's orders are the least that hold them all. With `na`, the
    outputs are coupled by full matrices.

    The first max(na, nk + nb - 1) samples of a record only fill the lags. A model may have 2,000
    lagged signals, and their matrix 2e8 entries. Past 300 parameters only "arx" is offered.

    References
    ----------
    L. Bako, "On a class of optimization-based robust estimators". It gives the robust loss and the
    certificate.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.signal import lfilter
    >>> import certest as ce
    >>> u, noise = np.random.default_rng(0).normal(size=(2, 1000))
    >>> y = lfilter([0, 0, 2], [1, -0.8], u) + 0.1 * noise
    >>> y[60] = -9999
    >>> model = ce.identify(u, y)
    >>> print(model.orders, model.a.round(2).item(), model.faults["first"].tolist())
    na=1, nb=1, nk=2 0.8 [60]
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
    if not (progress is None or callable(progress)):
        raise TypeError("progress must be a function of one argument.")
    watch = Watch(np.inf if time_limit is None else nonnegative("time_limit", time_limit), progress)
    fitted = [record.part(0, round(len(record) * (1 - holdout))) for record in records]
    _check_size(fitted, given.least)
    setting = Setting(reader, fitted, records, given, step, options)
    with blas_threads_for(given.least.width(len(records[0].outputs.names))):
        model = _fit(setting, method, flag("check_inputs", check_inputs), watch)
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
        if not (np.abs(values) <= LARGEST_READING).any():
            raise ValueError(f"The output {name!r} has no readings.")


def _fit(setting: Setting, method: str, check_inputs: bool, watch: Watch) -> PlantModel:
    given, options, records = setting.given, setting.options, setting.records
    has_inputs, p = any(each != 0 for each in given.nb), len(records[0].outputs.names)
    too_large = p * (given.least.width(p) + given.least.na) > MOST_OUTPUT_ERROR_PARAMETERS
    too_large &= given.na is not None
    if method == "output-error" and (too_large or not has_inputs):
        needs = f"at most {MOST_OUTPUT_ERROR_PARAMETERS} parameters" if has_inputs else "an input"
        raise ValueError(f'An output-error fit needs {needs}; use the method "arx".')
    has_options = (options["balance"], options["norm"], options["dead_zone"]) != ("auto", 2, 0)
    is_regression = method == "arx" or (method == "auto" and has_options)
    reasons = {
        "it was asked for": method == "arx",
        "balance, norm or dead_zone was set, and those are its options": is_regression,
        "there is no input": not has_inputs,
        "the orders are too high for an output-error fit": too_large,
    }
    causes = [f"ARX is used because {each}." for each, applies in reasons.items() if applies][:1]
    search = ModelSearch(
        given, "arx" if causes else method, options["fit_intercept"], check_inputs, watch
    )
    found, evaluation = search.run(records)
    stop = ["The search was stopped early."] * watch.stopped
    found = replace(found, reason=" ".join(filter(None, [*causes, found.reason, *stop])))
    if not is_regression:
        return PlantModel(setting, found, evaluation)
    equations = Equations(records, evaluation.dynamics.orders, options)
    regressor = equations.fit_whole(evaluation.has_faults, warn=True)
    parts = [Part(list(range(p)), equations.dynamics(regressor))]
    evaluation = Evaluation(parts, records, check_inputs)
    return PlantModel(setting, replace(found, parts=parts), evaluation, regressor)
