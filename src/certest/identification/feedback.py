"""Notice a controller in the record.

Under feedback the inputs follow the outputs, so the model with the best free run may be the
controller's inverse. The plant is then found from its one-step predictions, with a delay of at
least one sample: the direct approach to closed-loop identification.
"""

from dataclasses import replace
from enum import Enum

import numpy as np
from scipy.special import fdtrc

from certest.common.checks import Array
from certest.identification.candidates.algebra import eliminated, lagged, solve, with_held_past
from certest.identification.given_orders import GivenOrders
from certest.identification.noise import median
from certest.identification.readings.segments import Segments

LAGS = 6
SIGNIFICANT = 1e-6
EXPLAINED = 0.08  # the share of an input's one-step error that the outputs' past must explain
# Among several inputs, some are often measured inside the plant, and follow the outputs a little.
# A real record ran worse without their direct terms, so the evidence must be so much stronger.
AMONG_SEVERAL = 3
# The shares of an input's variance that its own past leaves, if it is white or a set curve.
WHITE, SMOOTH = 0.95, 1e-4
TIGHT = 0.15  # the share of an input's moves that a controller's equation may leave
ROUNDED = 1e-3  # the share that rounding may leave
REWEIGHTINGS = 10


class Loop(Enum):
    OPEN = "the input does not follow the outputs"
    CLOSED = "it does, but something else moves it too"
    HIDING = "nothing else moves it"


def fed_back(segments: Segments) -> list[Loop]:
    """Tell for each input whether it follows the outputs."""
    p, q = len(segments.floors), segments.inputs.shape[1]
    used = (segments.complete(LAGS)[:, 0] > 0) & (np.arange(segments.length) >= LAGS)
    columns = np.arange((p + q) * (LAGS + 1)).reshape(p + q, LAGS + 1)
    if not q or used.sum() < 3 * columns.size:
        return [Loop.OPEN] * q
    signals = with_held_past(segments.signals, LAGS)
    rows = lagged(signals, [range(LAGS + 1)] * (p + q), segments.length).swapaxes(0, 1)[:, used]
    gram = np.cov(rows)
    return [_loop(rows, gram, own, columns[:p], columns[p:]) for own in columns[p:]]


def _loop(
    rows: Array, gram: Array, own: np.ndarray, outputs: np.ndarray, inputs: np.ndarray
) -> Loop:
    """`own`, `outputs` and `inputs` number the `rows` of each signal, from lag 0 up."""
    inputs_past = inputs[:, 1:].ravel().tolist()
    past = [*outputs[:, 1:].ravel(), *inputs_past]
    total, alone, with_past, with_present = (
        abs(eliminated(gram, own[:1].tolist(), others).item())
        for others in ([], inputs_past, past, [*outputs[:, 0], *past])
    )
    if alone <= SMOOTH * total or not median(np.abs(rows[own[0]] - rows[own[1]])) > 1e-9:
        return Loop.OPEN  # a schedule of curves or of steps
    # Granger's test: the outputs' past predicts the input.
    added, freedom = len(past) - len(inputs_past), rows.shape[1] - len(past) - 1
    ratio = (alone - with_past) / (with_past + 1e-300) * freedom / added
    follows = fdtrc(added, freedom, ratio) < SIGNIFICANT
    caution = AMONG_SEVERAL if len(inputs) > 1 else 1
    if follows and with_past < (1 - caution * EXPLAINED) * alone:
        return Loop.CLOSED
    # A controller that acts within the sample can leave that test little to find.
    for output in outputs if alone < WHITE * total else []:
        usually, on_average = _left_by_a_controller(rows[own[:3]], rows[output[:3]])
        if caution * usually > TIGHT:
            continue
        if follows or on_average > max(3 * usually, ROUNDED):
            return Loop.CLOSED  # and a test signal, or the setpoint's moves, show the plant
        # With a fixed setpoint, the input's change is a mixture of the last two outputs.
        (now, cross), (_, before) = eliminated(gram, own[:2].tolist(), output[:2].tolist())
        if now - 2 * cross + before < 3 * with_present + 1e-9 * total:
            return Loop.HIDING
    return Loop.OPEN


def _left_by_a_controller(inputs: Array, outputs: Array) -> tuple[float, float]:
    """Fit a PI controller to both signals at lags 0 to 2, (3, N), by least absolute deviations.

    Between moves of the setpoint, the input's second difference is a mixture of the output's last
    two differences. Return the share of its squares that is left, in the median and in the mean.
    """
    target, changes = np.diff(inputs, 2, axis=0)[0], np.diff(outputs, axis=0)
    weights, size = np.ones(len(target)), median(np.abs(target)) + 1e-100
    for _ in range(REWEIGHTINGS):
        weighted = changes * weights
        errors = np.abs(target - solve(weighted @ changes.T, weighted @ target) @ changes)
        weights = 1 / np.fmax(errors, 1e-3 * size)
    return (median(errors) / size) ** 2, float(errors @ errors / (target @ target + 1e-300))


def with_delays(given: GivenOrders, segments: Segments, names: list[str]) -> GivenOrders | None:
    """Return the orders with a delay for each input that is fed back, or None if none is.

    A direct term that the user has given is taken to be the plant's.
    """
    loops = [
        Loop.OPEN if nk == 0 else each
        for each, nk in zip(fed_back(segments), given.nk, strict=True)
    ]
    for name, loop, nk in zip(names, loops, given.nk, strict=True):
        if loop == Loop.HIDING and nk is None:
            raise ValueError(
                f"Feedback hides the plant: the input {name!r} is all but a fixed function of the "
                "output, as under a controller whose setpoint never moves. A fit would give the "
                "controller's inverse. Record again while the setpoint moves, or add a test signal "
                "to the input. If there is no controller and the plant responds within the sample, "
                "give nk=0."
            )
    delayed = frozenset(at for at, loop in enumerate(loops) if loop != Loop.OPEN)
    return replace(given, delayed=delayed) if delayed else None
