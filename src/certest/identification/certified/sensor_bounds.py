"""Certified bounds of a model's coefficients, from bounds of the sensors' errors.

The regression's certificate needs a bound of the equation error, and that depends on the true
coefficients: it is |dy + |A| dy + |B| du|. docs/theory/identification-methods.md has the proof.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import comb

import numpy as np

from certest.common.checks import Array, count, nonnegative
from certest.identification.arx import Dynamics
from certest.identification.certified.equations import SAFE, Equations
from certest.identification.certified.filtered_bounds import filtered_intervals
from certest.identification.readings.records import Mask
from certest.ranges.margin import hard_factor
from certest.regression.estimators.regressor import RobustRegressor

MOST_ROUNDS = 8
LARGEST_ERROR = 1e60  # its square must be finite


def no_bounds(reason: str) -> tuple[Array, str]:
    """Infinite ends, and the claim that says why."""
    return np.array([-np.inf, np.inf]), f"No bound is certified: {reason}"


@dataclass(frozen=True, eq=False)
class SensorErrors:
    """A sound reading errs by at most `outputs`, (p,), or `inputs`, (q,)."""

    outputs: Array
    inputs: Array
    bad_readings: int

    @classmethod
    def checked(
        cls, outputs: object, inputs: object, bad: object, model: Dynamics
    ) -> "SensorErrors":
        _, p, q = model.taps.shape
        sizes = _each("noise", outputs, p), _each("input_noise", inputs, q)
        return cls(*sizes, count("outliers", bad, least=0))

    def __str__(self) -> str:
        sizes = [
            f"{errors[0] if len(set(errors)) == 1 else errors.tolist()} in the {name}"
            for name, errors in [("outputs", self.outputs), ("inputs", self.inputs)]
            if len(errors)
        ]
        return f"at most {' and '.join(sizes)}"


def _each(name: str, given: object, channels: int) -> Array:
    listed = np.atleast_1d(np.asarray(given, dtype=object))
    if listed.shape not in [(1,), (channels,)]:
        raise ValueError(f"{name} must be one number, or one for each of {channels} channels.")
    sizes = [nonnegative(name, each) for each in listed]
    if max(sizes, default=0) > LARGEST_ERROR:
        raise ValueError(f"{name} must be at most {LARGEST_ERROR:g}, not {max(sizes):g}.")
    return np.broadcast_to(sizes, channels)


def certify(
    model: Dynamics,
    equations: Equations,
    faulty: Mask,
    errors: SensorErrors,
    is_stable: bool,
) -> tuple[Array, str]:
    """Return the plant's intervals, (p, n, 2), and their claim, from the equations not `faulty`.

    `is_stable` says that the user vouches for the plant's stability.
    """
    sound, needed = (
        np.count_nonzero(~faulty),
        len(equations.terms) + equations.options["fit_intercept"],
    )
    if faulty.any() and sound < needed:
        return no_bounds(f"the listed faults leave {sound} equations for {needed} coefficients.")
    # The proof holds for any weights; the plain fit is the one that sound equations need.
    options = equations.options | {"balance": "isotropic" if errors.bad_readings else None}
    try:
        regressor = Equations(equations.records, model.orders, options).fit(~faulty)
        certified = regressor.certificate().max_outliers
    except ValueError as refusal:
        return no_bounds(str(refusal))
    spoilt = errors.bad_readings * model.orders.equations_per_reading
    if spoilt > certified:
        return no_bounds(
            f"{errors.bad_readings} bad readings can spoil {spoilt} equations, but the record "
            f"certifies {certified}."
        )
    enclosure, factor = (
        _Enclosure(regressor, model, errors, spoilt),
        hard_factor(needed, int(sound)),
    )
    free, stable = enclosure.noise_bound(stable=False), enclosure.noise_bound(stable=True)
    ends = np.array([-np.inf, np.inf])
    if model.orders.na and not spoilt:
        limits = np.append(errors.outputs, errors.inputs)
        ends = filtered_intervals(model, equations, faulty, limits)
        if not np.isnan(ends).any():  # the stated limits decide only whether they are contradicted
            ends = filtered_intervals(model, equations, faulty, factor * limits)
        free = float(np.fmin(free, enclosure.equation_error(np.abs(ends).max(axis=0))))
    lower, upper = ends
    assume_stable = free == np.inf and not np.isnan(ends).any()
    if assume_stable and not (is_stable and stable < np.inf):
        advice = " If you know the plant to be stable, say so with stable=True, or --stable."
        return no_bounds(
            "errors of this size leave the coefficients undetermined. Excite the plant more "
            f"strongly, or lower the orders.{advice * (stable < np.inf)}"
        )
    if not np.isnan(ends).any():
        found = enclosure.intervals(stable if assume_stable else free, assume_stable)
        lower, upper = np.maximum(lower, found[0]), np.minimum(upper, found[1])
    others = ["the listed faults"] * bool(faulty.any())
    others += [f"at most {errors.bad_readings} bad readings"] * bool(errors.bad_readings)
    assumed = (
        f"the plant is {'a stable' if assume_stable else 'a'} linear system with "
        f"{model.orders} and no disturbance, and each reading"
        f"{' but ' * bool(others)}{' and '.join(others)} errs by "
        f"{errors}"
    )
    if not (lower <= upper).all():
        return no_bounds(f"the record contradicts that {assumed}.")
    claim = f"Certified. If {assumed}, then these intervals hold all its coefficients."
    return np.stack([lower, upper], axis=-1), claim


class _Enclosure:
    """Boxes around the true coefficients, (p, n) with the intercept last, for an equation error."""

    def __init__(
        self, regressor: RobustRegressor, model: Dynamics, errors: SensorErrors, spoilt: int
    ) -> None:
        orders, outputs = model.orders, len(model.offset)
        self.certificate = regressor.certificate().quiet()
        self.spoilt, self.norm = spoilt, regressor.norm
        self.centre = np.atleast_2d(regressor.coef_)
        if regressor.fit_intercept:
            self.centre = np.column_stack([self.centre, np.atleast_1d(regressor.intercept_)])
        self.own_errors = errors.outputs
        self.column_errors = np.zeros(self.centre.shape[1])
        repeats = [*[orders.na] * outputs, *orders.nb]
        self.column_errors[: sum(repeats)] = np.repeat([*errors.outputs, *errors.inputs], repeats)
        # Poles in the unit disc bound the elementary symmetric sums; with one output, those are a.
        self.stable_limits = np.full(self.centre.shape, np.inf)
        if outputs == 1 and orders.na < 1000:
            self.stable_limits[0, : orders.na] = [comb(orders.na, i + 1) for i in range(orders.na)]

    def equation_error(self, sizes: Array) -> float:
        """The largest equation error of a plant whose coefficients are at most `sizes` in size."""
        errors = self.own_errors + np.where(self.column_errors > 0, sizes, 0) @ self.column_errors
        return SAFE * float(np.linalg.norm(errors, self.norm))

    def noise_bound(self, stable: bool) -> float:
        """Bound the true equation error, by a point that the certificate maps below itself."""
        limits = self.stable_limits if stable else np.inf

        def implied(noise: float) -> float:
            radii = self.certificate.coefficient_bounds(noise, self.spoilt)
            return self.equation_error(np.minimum(np.abs(self.centre) + radii, limits))

        return _contracted(implied)

    def intervals(self, noise: float, stable: bool) -> tuple[Array, Array]:
        """Each box bounds the equation error anew, and a smaller error gives a smaller box."""
        limits = self.stable_limits if stable else np.inf
        radii = self.certificate.coefficient_bounds(noise, self.spoilt)
        lower = np.maximum(np.nextafter(self.centre - radii, -np.inf), -limits)
        upper = np.minimum(np.nextafter(self.centre + radii, np.inf), limits)
        for _ in range(MOST_ROUNDS):
            found = self.certificate.coefficient_intervals(noise, self.spoilt)
            ends = np.asarray(found).reshape(len(lower), -1, 2)[:, : lower.shape[1]]
            lower, upper = np.maximum(lower, ends[..., 0]), np.minimum(upper, ends[..., 1])
            before, noise = noise, self.equation_error(np.maximum(np.abs(lower), np.abs(upper)))
            if not (noise < 0.95 * before and (lower <= upper).all()):
                break
        return lower, upper


def _contracted(implied: Callable[[float], float]) -> float:
    """Bound every x with x <= implied(x), where `implied` rises and implied(x) / x falls."""
    noise = implied(0) or 1e-100  # 0 maps to itself, but the proof needs a strict decrease
    for _ in range(40):
        if implied(noise) < noise:
            for _ in range(30):
                noise = implied(noise)
            return noise
        noise *= 2
    return np.inf
