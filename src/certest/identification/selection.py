"""Choose between fits by their free runs."""

from dataclasses import replace

import numpy as np

from certest.common.checks import Array
from certest.identification.equation_error.equations import Equations
from certest.identification.noise import autoregression, correlation_time
from certest.identification.output_error.descent import minimise, run_model
from certest.identification.output_error.estimation import OutputErrorModel, follow
from certest.identification.readings.records import Record
from certest.identification.readings.segments import Segments, lively_segments
from certest.identification.reports.evaluation import percent_fit
from certest.identification.student import EFFICIENT, student_loss, student_scales
from certest.regression.estimators.regressor import RobustRegressor

BLOCKS = 20  # of each record; every other one is held out in turn
WHITE = 0.95  # the least share of its variance that an autoregression leaves of white noise
MOST_CONCEDED = 0.05  # of the held-out error's variance


def fit_equations(
    equations: Equations, repaired: list[Record], quietly: bool = False
) -> tuple[RobustRegressor, str]:
    """Fit, and say what `balance="auto"` did. `repaired` are the records without bad inputs.

    The regression's check turns down the equations that a high-breakdown fit rejects. Sensor noise
    can make it reject a step's transient, so the plain fit is kept if its free run is better.
    """
    checked = equations.fit_quietly() if quietly else equations.fit()
    if equations.options["balance"] != "auto":
        return checked, ""
    total = len(checked.weights_) - len(checked.dropped_rows_)
    if not (rejected := total - np.count_nonzero(checked.weights_)):
        return checked, "The plain fit was kept: a high-breakdown fit agrees with it."
    finding = f"a high-breakdown fit rejects {rejected} of the {total} equations"
    if equations.orders.nb:
        plain = replace(equations, options=equations.options | {"balance": None}).fit_quietly()
        segments = lively_segments(
            repaired, Segments.of(repaired, checked.fit_intercept), equations.orders.memory
        )
        losses = [follow(segments, equations.dynamics(each)).mean_loss for each in (plain, checked)]
        if losses[0] < losses[1] - 0.5:
            return (
                plain,
                f"The plain fit was kept: {finding}, but the plain fit's free run follows them.",
            )
    return (
        checked,
        f"The fit was balanced: {finding}, which drag the plain fit and were turned down.",
    )


def compare_held_out(
    fitted: OutputErrorModel, equations: Equations, repaired: list[Record]
) -> tuple[bool, str]:
    """Return whether the equation-error fit is the better one, and the evidence in words.

    Both are fitted to every other block of samples and judged on the rest, and then the other way
    round. Equation error wins a tie if its residuals are white, since it is then the efficient fit.
    """
    intercept = equations.options["fit_intercept"]
    segments = lively_segments(repaired, Segments.of(repaired, intercept), equations.orders.memory)
    kinds = fitted.kinds
    sound = segments.weighted(segments.gathered(kinds) == 0)
    lengths = np.array([[stop - start] for _, start, stop in segments.spans])
    memory = equations.orders.memory
    longest = max(each.memory + 2 * each.na + 2 for each in (equations.orders, fitted.orders))
    blocks = np.arange(segments.outputs.shape[2]) // np.maximum(lengths // BLOCKS, longest)
    # The first block fixes the initial state, and is never held out.
    folds = [
        (blocks > 0) & ((blocks + np.arange(len(lengths))[:, None]) % 2 == fold) for fold in (0, 1)
    ]
    weights = sound.weights * (blocks > 0)[:, None]
    if not weights.any(axis=(0, 2)).all():
        return True, "the records are too short to hold a part out"
    parts = [equations.records[number].part(start, stop) for number, start, stop in segments.spans]
    trial = replace(equations, records=parts)
    cleaned = segments.outputs * (sound.weights > 0) + (sound.weights == 0) * segments.gathered(
        [np.nan_to_num(run - segments.centres[: run.shape[1]]) for run in fitted.runs]
    )
    by_output_error, by_equations, white = np.zeros_like(cleaned), np.zeros_like(cleaned), True
    for held in folds:
        kept = np.concatenate(
            [~row[memory : len(part)] for row, part in zip(held, parts, strict=True)]
        )
        try:
            regressor = trial.fit_quietly(kept)
        except ValueError:
            return False, "too few equations are complete to judge the equation-error fit"
        training = sound.weighted(~held[:, None])
        rival = run_model(training, trial.dynamics(regressor), cleaned)
        np.copyto(by_equations, rival.run, where=held[:, None])
        np.copyto(by_output_error, _refitted_run(fitted, training, cleaned), where=held[:, None])
        white &= _is_white(regressor)
    ours, theirs = (_held_out_loss(sound, run, weights) for run in (by_output_error, by_equations))
    margin = 1.0
    if white:
        time = correlation_time(
            (segments.outputs - by_output_error) * (weights > 0), by_output_error, weights
        )
        margin = min(
            2 * np.count_nonzero(fitted.dynamics.parameters) * time, MOST_CONCEDED * weights.sum()
        )
    measured = np.where(weights > 0, segments.outputs, np.nan).mT.reshape(-1, len(segments.floors))
    fits = [
        percent_fit(measured, run.mT.reshape(measured.shape)).mean()
        for run in (by_output_error, by_equations)
    ]
    evidence = (
        f"on held-out blocks, the free run fits {fits[0]:.4g}% by output error "
        f"and {fits[1]:.4g}% by ARX"
    )
    return bool(theirs <= ours + margin), evidence


def _refitted_run(fitted: OutputErrorModel, training: Segments, cleaned: Array) -> Array:
    runs = []
    for at, fit in enumerate(fitted.fits):
        own = slice(None) if len(fitted.fits) == 1 else slice(at, at + 1)
        start = run_model(training.only(own), fit.dynamics, cleaned[:, own])
        runs.append(minimise(start.simulator, start.parameters, start.state, fit.dof).run)
    return np.concatenate(runs, axis=1)


@np.errstate(over="ignore", invalid="ignore")
def _held_out_loss(segments: Segments, run: Array, weights: Array) -> float:
    squares = np.fmin(np.abs(segments.outputs - run), 1e100) ** 2
    return student_loss(
        squares, weights, student_scales(squares, weights, segments.floors, EFFICIENT), EFFICIENT
    )


def _is_white(regressor: RobustRegressor) -> bool:
    residuals = np.nan_to_num(regressor.residuals_.reshape(len(regressor.residuals_), -1).T)
    limits = 3 * np.median(np.abs(residuals), axis=1, keepdims=True)
    clipped = np.clip(residuals, -limits, limits)
    return all(autoregression(each[None], len(each))[1] > WHITE for each in clipped)
