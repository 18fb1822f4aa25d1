"""Notice a controller in the record.

Under feedback the inputs follow the outputs, so the model with the best free run may be the
controller's inverse. The plant is then found from its one-step predictions, with a delay of at
least one sample: the direct approach to closed-loop identification.

Among several inputs, some are often measured inside the plant, as a wall's surface temperature is.
They follow the outputs with no controller, and on real records the best free run was then far
better than that approach. So it is given up only if it opposes the plant.
"""

from enum import Enum

import numpy as np
from scipy.special import fdtrc

from certest.common.checks import Array
from certest.identification.arx import Dynamics
from certest.identification.candidates.algebra import eliminated, lagged, solve, with_held_past
from certest.identification.given_orders import GivenOrders
from certest.identification.noise_model import median
from certest.identification.readings.segments import Segments

LAGS = 6
SIGNIFICANT = 1e-6
EXPLAINED = 0.08  # the share of an input's one-step error that the outputs' past must explain
# The shares of an input's variance that its own past leaves, if it is white or a set curve.
WHITE, SMOOTH = 0.95, 1e-4
TIGHT = 0.15  # the share of an input's moves that a controller's equation may leave
TIGHT_AMONG_SEVERAL = 0.05  # where a real record with no controller left 0.15
ROUNDED = 1e-3  # the share that rounding may leave
REWEIGHTINGS = 10
HORIZON = 10  # samples of a step response


class Loop(Enum):
    OPEN = "the input does not follow the outputs"
    COUPLED = "it does, but it is one of several and no controller shows"
    CLOSED = "a controller may move it, and so does something else"
    HIDING = "a controller alone moves it"


def loops_of(segments: Segments, given: GivenOrders, names: list[str]) -> list[Loop]:
    """Tell whether each input follows the outputs, and refuse a record that hides the plant.

    A direct term that the user has given is taken to be the plant's.
    """
    found = zip(_loops(segments), given.nk, strict=True)
    loops = [Loop.OPEN if nk == 0 else loop for loop, nk in found]
    for name, loop, nk in zip(names, loops, given.nk, strict=True):
        if loop == Loop.HIDING and nk is None:
            raise ValueError(
                f"Feedback hides the plant: the input {name!r} is all but a fixed function of the "
                "output, as under a controller whose setpoint never moves. A fit would give the "
                "controller's inverse. Record again while the setpoint moves, or add a test signal "
                "to the input. If there is no controller and the plant responds within the sample, "
                "give nk=0."
            )
    return loops


def opposes(model: Dynamics, plant: Dynamics, fed_back: frozenset[int], segments: Segments) -> bool:
    """Whether `model` moves the outputs against `plant`, as a controller's inverse does.

    That is so if its first or its later response to a step of an input that is `fed_back` has
    the other sign.
    """
    scales, length = segments.scales[: len(segments.floors), None], plant.orders.memory + HORIZON
    ours, theirs = (
        (each.impulse_responses(length)[list(fed_back)] / scales).cumsum(axis=2)
        for each in (model, plant)
    )
    return bool(((ours[..., [0, -1]] * theirs[..., -1:]).sum(axis=1) < 0).any())


def _loops(segments: Segments) -> list[Loop]:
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
    # A controller that acts within the sample can leave that test little to find.
    for output in outputs if alone < WHITE * total else []:
        usually, on_average = _left_by_a_controller(rows[own[:3]], rows[output[:3]])
        if usually > (TIGHT if len(inputs) == 1 else TIGHT_AMONG_SEVERAL):
            continue
        if follows or on_average > max(3 * usually, ROUNDED):
            return Loop.CLOSED  # and a test signal, or the setpoint's moves, show the plant
        # With a fixed setpoint, the input's change is a mixture of the last two outputs.
        (now, cross), (_, before) = eliminated(gram, own[:2].tolist(), output[:2].tolist())
        if now - 2 * cross + before < 3 * with_present + 1e-9 * total:
            return Loop.HIDING
    if follows and with_past < (1 - EXPLAINED) * alone:
        return Loop.CLOSED if len(inputs) == 1 else Loop.COUPLED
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
