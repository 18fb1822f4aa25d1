"""Say when a model's free run is poor or unstable, and the likely cause."""

import numpy as np

from certest.common.checks import Array
from certest.identification.arx import Dynamics
from certest.identification.noise import autoregression, correlation_time
from certest.identification.reports.evaluation import Evaluation
from certest.identification.reports.uncertainty import residual_test

POOR_FIT = 50.0  # percent
SURELY_GOOD = 0.1  # an error, as a share of the output's spread, that needs no closer look
SIGNIFICANT = 0.001


class PoorModelWarning(UserWarning):
    """The model's free run is poor, or unstable although the record is not."""


def growth(model: Dynamics, samples: int) -> float:
    """The logarithm of the factor by which the fastest mode grows in so many `samples`."""
    return samples * float(np.log(np.abs(model.poles).max(initial=1e-300)))


def diagnose(fitted: Evaluation, held_out: Evaluation | None, untried: bool) -> list[str]:
    """Say what is wrong, if anything. `untried` means that no output-error fit was made."""
    model, names = fitted.model, fitted.records[0].outputs.names
    errors, spreads = _errors(fitted)
    if (
        growth(model, max(map(len, fitted.records))) > 0.7
        and not (errors < spreads * SURELY_GOOD).all()
    ):
        return [
            f"The model is unstable, with a pole of size {abs(model.poles[0]):.5g}, "
            "and its free run "
            "leaves the record. That is right if feedback held an unstable plant; otherwise the "
            "record drifts, or the orders are too high."
        ]
    if not model.orders.nb:
        return []
    later = np.zeros(len(names)) if held_out is None else _errors(held_out)[0]
    found = []
    for at, name in enumerate(names):
        if spreads[at] == 0:
            found.append(
                f"The output {name!r} never moves, so the record says nothing of its dynamics."
            )
        elif errors[at] > SURELY_GOOD * spreads[at] or later[at] > SURELY_GOOD * spreads[at]:
            found += _poor_run(
                fitted,
                at,
                100 * (1 - errors[at] / spreads[at]),
                100 * (1 - later[at] / spreads[at]),
                untried,
            )
    inputs = np.vstack([record.inputs.values for record in fitted.records])
    constant = np.fmax.reduce(inputs) == np.fmin.reduce(inputs)
    if model.offset.any() or not inputs.all():
        found += [
            f"The input {name!r} never moves, so its effect is unknown."
            for name, still in zip(fitted.records[0].inputs.names, constant, strict=True)
            if still
        ]
    return found


@np.errstate(all="ignore")
def _errors(evaluation: Evaluation) -> tuple[Array, Array]:
    """The root mean square of the free run's errors, and the standard deviation of the outputs."""
    measured = evaluation.joined(evaluation.sound_outputs)
    errors = measured - evaluation.joined(evaluation.free_run)
    known = ~np.isnan(errors)
    readings = known.sum(axis=0)
    centred = measured - measured.sum(axis=0, where=known) / readings
    return tuple(
        np.sqrt((each**2).sum(axis=0, where=known) / readings) for each in (errors, centred)
    )


@np.errstate(all="ignore")
def _poor_run(
    fitted: Evaluation, at: int, fit: float, held_out_fit: float, untried: bool
) -> list[str]:
    name = fitted.records[0].outputs.names[at]
    run = fitted.joined(fitted.free_run)[:, at]
    errors = fitted.joined(fitted.sound_outputs)[:, at] - run
    known = np.abs(errors) < 1e100
    errors, run = (np.where(known, each, 0)[None, None] for each in (errors, run))
    # Akaike's final prediction error, for as many readings as are independent.
    readings = np.count_nonzero(known) / correlation_time(errors, run, 1.0 * known[None, None])
    share = (np.count_nonzero(fitted.model.coefficients[at]) + 1) / readings
    expected = 100 - (100 - fit) * np.sqrt((1 + share) / max(1 - share, 1e-9))
    lasts = fit < 90 and growth(fitted.model, errors.size) > -10
    if min(fit, held_out_fit, expected) >= POOR_FIT and not lasts:
        return []
    left = autoregression(errors[0], float(known.sum()))[1]
    if fit < POOR_FIT:
        finding = f"fits only {fit:.3g}%"
    elif held_out_fit < POOR_FIT:
        finding = (
            f"fits {fit:.3g}%, but on the held-out part its error is "
            f"{100 - held_out_fit:.0f}% of the output's spread"
        )
    elif expected < POOR_FIT:
        finding = (
            f"fits {fit:.3g}%, but with only about {readings:.0f} independent errors, "
            f"less than {POOR_FIT:.0f}% is to be expected on new data"
        )
    elif lasts and left < 0.3:
        return [
            f"The free run of {name!r} fits {fit:.3g}%, but through a mode that lasts much of the "
            "record, and with slow errors. It likely follows a drift, and its gains are doubtful."
        ]
    else:
        return []
    if left > 0.9:
        cause = "The errors are white, so the sensor's noise is likely as large as the response."
    elif untried:
        cause = (
            'Noisy or coarse readings bias an equation-error fit; if the method "output-error" '
            "does no better, a disturbance moves the output."
        )
    elif (residual_test(fitted).iloc[at] < SIGNIFICANT).any():
        cause = (
            "Its errors follow past inputs, so the orders or delays are likely wrong, the plant "
            "is not linear, or there is feedback."
        )
    else:
        cause = "Likely a drift, or a disturbance that is not among the inputs, moves the output."
    return [f"The free run of {name!r} {finding}. {cause}"]
