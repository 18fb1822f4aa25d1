"""Keep the plain fit of an ARX model, unless bad readings drag it.

A bad reading is a regressor of later equations, where its leverage can decide the plain fit.
Isotropic balancing caps that leverage, but it also turns down sound far-out equations, such as a
step's transient. So only the equations that hold a suspect reading are turned down.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from certest.common.checks import Array
from certest.identification.arx import Dynamics, Orders
from certest.identification.records import Record
from certest.identification.suspects import FAR_OUT, GROSS, Mask, Readings
from certest.regression.estimators.fitted import Fitted
from certest.regression.models.basis import build_basis
from certest.regression.models.loss import lengths

SUSPECT_LEVERAGE = 0.01  # of a typical sound equation's, at most
FEWEST_EQUATIONS = 2  # sound ones, for each coefficient
MOST_ROUNDS = 4
CLEARLY_BETTER = 0.8
ONLY_NOISE = 0.75  # in standard deviations; the median size of Gaussian noise is 0.674
# The standard error of a median, in those of a mean, under Gaussian noise.
INEFFICIENCY = np.sqrt(np.pi / 2)


def choose_fit(
    fit: Callable[..., Fitted], records: list[Record], orders: Orders
) -> tuple[Fitted, str]:
    """Return the chosen result of `fit(balance, sample_weight)`, and the reason in words."""
    chosen = plain = fit(None, None)
    readings, (total, side) = Readings(records, orders), plain.design.shape
    suspect = lowered = np.zeros(total, dtype=bool)
    reason = "The plain fit was kept: no reading looks grossly wrong."
    # Large faults can hide smaller ones, which the next round's residuals show.
    for _ in range(MOST_ROUNDS):
        found, unchecked = readings.suspect_equations(chosen)
        suspect = suspect | found
        if np.count_nonzero(plain.used & ~suspect) < FEWEST_EQUATIONS * side:
            if not suspect.any():
                break
            reason = (
                "Isotropic balancing was chosen: nearly every equation holds a suspect reading."
            )
            return fit("isotropic", None), reason
        distances = _distances(plain, plain.used & ~suspect)
        # In a smooth signal, an output of ordinary size can still be far from its neighbours.
        if (hidden := unchecked & ~suspect & (distances > FAR_OUT)).any():
            suspect |= hidden
            distances = _distances(plain, plain.used & ~suspect)
        if (suspect == lowered).all():
            break
        lowered = suspect
        guarded = fit(None, np.where(suspect, SUSPECT_LEVERAGE / np.maximum(distances, 1), 1))
        # A fit's own error is about sqrt(n) standard errors, in its worst direction.
        harmless = _errors_apart(chosen, guarded, suspect) <= max(3, 1 + np.sqrt(side))
        if harmless and chosen is not plain:
            break
        drag = _errors_apart(plain, guarded, suspect)
        finding = (
            f"{suspect.sum()} of the {plain.used.sum()} equations hold a suspect reading, and move "
            f"the plain fit by {f'{drag:.1f}' if drag < 1000 else 'over 1000'} standard errors"
        )
        if harmless:
            return plain, f"The plain fit was kept: {finding}, which is within its noise."
        # The weights are a balancing, not the user's: other balancings start without them.
        chosen = replace(guarded, sample_weight=plain.sample_weight)
        reason = f"The fit was balanced: {finding}, so they were turned down."
    # A bad input or first output spoils the true model's run, but not that of a fit that drops it.
    trusted = not (unchecked[chosen.outliers(GROSS)].any() or any(map(np.any, readings.far_inputs)))
    if chosen is not plain and _inputs_explain(plain, chosen, records, orders, trusted):
        return plain, "The plain fit was kept: its free run follows the readings that look suspect."
    return chosen, reason


def _inputs_explain(
    plain: Fitted, guarded: Fitted, records: list[Record], orders: Orders, trusted: bool
) -> bool:
    """Whether the plain fit's free run is clearly better and, unless `trusted`, within the noise.

    Sensor noise biases an ARX fit, so that a step's sound transient can leave gross residuals. But
    a run from the inputs alone cannot follow a bad output.
    """
    measured = np.vstack([record.outputs.values[orders.memory :] for record in records])

    def errors(fitted: Fitted) -> Array:
        run = Dynamics(orders, fitted.slopes, fitted.offsets).free_run
        runs = [run(each.inputs.values, each.outputs.values)[orders.memory :] for each in records]
        sizes: Array = np.abs(measured - np.vstack(runs)) / guarded.noise_level
        return sizes[~np.isnan(sizes).any(axis=1)]

    with np.errstate(over="ignore", invalid="ignore"):
        of_plain = errors(plain)
        within_noise = len(of_plain) and np.median(of_plain, axis=0).max() <= ONLY_NOISE
        return bool(
            (trusted or within_noise) and of_plain.sum() < CLEARLY_BETTER * errors(guarded).sum()
        )


def _distances(plain: Fitted, sound: Mask) -> Array:
    """Return each row's length where the `sound` rows are orthonormal, over their median."""
    basis = plain.solution.problem.basis
    if (sound != plain.used).any():
        basis = build_basis(plain.design[sound], None, plain.intercept)
    distances = np.zeros(len(sound))
    distances[sound] = basis.reach
    with np.errstate(over="ignore", invalid="ignore"):
        if basis.rank:
            distances[~sound] = lengths((plain.design[~sound] - basis.centre) @ basis.whitener, 2)
        return np.fmin(distances / np.median(basis.reach), 1e305)


def _errors_apart(fitted: Fitted, guarded: Fitted, suspect: Mask) -> float:
    """Return the largest difference in any mixture of coefficients, in standard errors."""
    sound = guarded.used & ~suspect
    with np.errstate(over="ignore", invalid="ignore"):
        moved = lengths((fitted.residuals[sound] - guarded.residuals[sound]).T, 2)
        return float((moved / (INEFFICIENCY * guarded.noise_level)).max())
