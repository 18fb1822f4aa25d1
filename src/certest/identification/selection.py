"""Choose between fits by their free runs."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.signal import lfilter
from scipy.special import chdtri

from certest.common.checks import Array
from certest.identification.arx import Dynamics
from certest.identification.equation_error.equations import Equations
from certest.identification.noise import WHITE, autoregression
from certest.identification.output_error.descent import OutputErrorFit, minimise, run_model
from certest.identification.output_error.estimates import OutputErrorModel
from certest.identification.output_error.finishing import follow
from certest.identification.output_error.prewhitening import bridged
from certest.identification.readings.records import Record
from certest.identification.readings.segments import HUGE, Segments, liveliest
from certest.identification.reports.evaluation import percent_fit
from certest.identification.student import student_loss, student_scales
from certest.regression.estimators.regressor import RobustRegressor

BLOCKS = 20  # of each record; every other one is held out in turn
MOST_CONCEDED = 0.05  # of the error's variance
CLEARLY_BETTER = 0.8  # of the absolute errors' sum


def fit_equations(
    equations: Equations, repaired: list[Record], quietly: bool = False
) -> tuple[RobustRegressor, str]:
    """Fit, and say what `balance="auto"` did. `repaired` are the records without bad inputs.

    The regression's check turns down the equations that a high-breakdown fit rejects. Sensor noise
    can make it reject a step's transient, which a free run can follow and a fault it cannot.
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
        whole = Segments.of(repaired, checked.fit_intercept)
        segments = liveliest(whole, equations.orders.memory)
        runs = (follow(segments, equations.dynamics(each)) for each in (plain, checked))
        errors = [np.vdot(_sizes(segments, fit.run), fit.simulator.weights > 0) for fit in runs]
        if errors[0] < CLEARLY_BETTER * errors[1]:
            return plain, f"The plain fit was kept: {finding}, but its free run follows them."
    return checked, f"The fit was balanced: {finding}, which were turned down."


class Comparison:
    """An output-error model against the fit of `equations`, on the readings that it finds sound.

    Equation error wins a tie if its residuals are white, since it is then the efficient fit.
    """

    def __init__(
        self, fitted: OutputErrorModel, equations: Equations, repaired: list[Record]
    ) -> None:
        self.fitted, self.equations = fitted, equations
        whole = Segments.of(repaired, equations.options["fit_intercept"])
        segments = liveliest(whole, equations.orders.memory)
        self.sound = segments.weighted(segments.gathered(fitted.kinds) == 0)
        centres = segments.centres[: len(segments.floors)]
        self.run = segments.gathered([np.nan_to_num(run - centres) for run in fitted.runs])
        self.cleaned = np.where(self.sound.weights > 0, segments.outputs, self.run)
        self.dof = min(fit.dof for fit in fitted.fits)

    def held_out(self) -> tuple[bool, str]:
        """Return whether equation error does as well on held-out data, and the evidence in words.

        Both are fitted to every other block of samples and judged on the rest, and then the other
        way round. The first block fixes the initial state, and is never held out.
        """
        spans, orders = self.sound.spans, self.equations.orders
        lengths = np.array([[stop - start] for _, start, stop in spans])
        shortest = max(each.memory + 2 * each.na + 2 for each in (orders, self.fitted.orders))
        blocks = np.arange(self.run.shape[2]) // np.maximum(lengths // BLOCKS, shortest)
        weights = self.sound.weights * (blocks > 0)[:, None]
        if not weights.any(axis=(0, 2)).all():
            return True, "the records are too short to hold a part out"
        parts = [self.equations.records[number].part(start, stop) for number, start, stop in spans]
        trial = replace(self.equations, records=parts)
        ours, theirs, white = np.zeros_like(self.run), np.zeros_like(self.run), True
        for fold in (0, 1):
            held = (blocks > 0) & ((blocks + np.arange(len(spans))[:, None]) % 2 == fold)
            kept = [~row[orders.memory : len(part)] for row, part in zip(held, parts, strict=True)]
            try:
                regressor = trial.fit_quietly(np.concatenate(kept))
            except ValueError:
                return False, "too few equations are complete to judge the equation-error fit"
            training = self.sound.weighted(~held[:, None])
            rival = run_model(training, trial.dynamics(regressor), self.cleaned)
            np.copyto(theirs, rival.run, where=held[:, None])
            np.copyto(ours, self._refitted_run(training), where=held[:, None])
            white &= _is_white(regressor)
        measured = np.where(weights > 0, self.sound.outputs, np.nan).mT.reshape(
            -1, weights.shape[1]
        )
        fits = [
            percent_fit(measured, run.mT.reshape(measured.shape)).mean() for run in (ours, theirs)
        ]
        evidence = (
            f"on held-out blocks, the free run fits {fits[0]:.4g}% by output error "
            f"and {fits[1]:.4g}% by ARX"
        )
        if self.fitted.prewhitened:  # no free run can follow the disturbance, so none can judge
            kind = "ARX's are white" if white else "so are ARX's"
            return white, f"the free run's errors are correlated, and {kind}; {evidence}"
        margin = min(self._by_chance, MOST_CONCEDED * weights.sum()) if white else 1.0
        return self._loss(theirs, weights) <= self._loss(ours, weights) + margin, evidence

    def confirms(self, rival: Dynamics) -> bool:
        """Whether the fit of all equations follows the whole record as well, but for chance.

        Blocks cannot show that: a single step's transient lies in one of them.
        """
        fit = run_model(self.sound, rival, self.cleaned)
        weights = fit.simulator.weights.copy()
        weights[..., : self.fitted.orders.memory] = 0
        if self.fitted.prewhitened and not self._predicts_as_well(fit, weights):
            return False
        return self._loss(fit.run, weights) <= self._loss(self.run, weights) + 2 * self._by_chance

    def _predicts_as_well(self, rival: OutputErrorFit, weights: Array) -> bool:
        """Compare the one-step errors, which can judge where a slow disturbance hides the run."""
        whiteners, measured = self.fitted.whiteners, self.sound.outputs
        errors = bridged(measured - self.run, weights)
        ours = np.stack([lfilter(each, 1, errors[:, at]) for at, each in enumerate(whiteners)], 1)
        theirs = errors = errors + self.run - rival.run
        for lag, a in enumerate(rival.a, 1):
            theirs = theirs - a @ np.roll(errors, lag, axis=2)
        skipped = max(rival.orders.memory, self.fitted.orders.memory + max(map(len, whiteners)))
        weights = weights * (np.arange(weights.shape[2]) >= skipped)
        excess = self._loss(measured - theirs, weights) - self._loss(measured - ours, weights)
        return bool(excess <= chdtri(sum(map(len, whiteners)), 0.05))

    @cached_property
    def _by_chance(self) -> float:
        """What the loss of two equally good fits can differ by."""
        sizes = (fit.parameters.size * fit.correlation_time for fit in self.fitted.fits)
        return 2 * float(sum(sizes))

    def _refitted_run(self, training: Segments) -> Array:
        runs = []
        for at, estimate in enumerate(self.fitted.estimates):
            own = slice(None) if len(self.fitted.estimates) == 1 else slice(at, at + 1)
            fit = run_model(training.only(own), estimate.fit.dynamics, self.cleaned[:, own])
            if not estimate.whitened:  # a plain refit would undo the prewhitening
                fit = minimise(fit.simulator, fit.parameters, fit.state, estimate.fit.dof)
            runs.append(fit.run)
        return np.concatenate(runs, axis=1)

    def _loss(self, run: Array, weights: Array) -> float:
        squares = _sizes(self.sound, run) ** 2
        scales = student_scales(squares, weights, self.sound.floors, self.dof)
        return student_loss(squares, weights, scales, self.dof)


def _sizes(segments: Segments, run: Array) -> Array:
    """The sizes of the errors, finite even where the `run` has overflowed."""
    return np.fmin(np.abs(segments.outputs - run), HUGE)


def _is_white(regressor: RobustRegressor) -> bool:
    residuals = np.nan_to_num(regressor.residuals_.reshape(len(regressor.residuals_), -1).T)
    residuals[:, regressor.outliers()] = 0
    return all(autoregression(each[None], len(each))[1] > WHITE for each in residuals)
