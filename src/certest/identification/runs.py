"""Run a fitted model on the inputs of a record, in the user's units."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from certest.common.checks import Array
from certest.identification.arx import Dynamics, largest_pole, run_recursion, stabilised
from certest.identification.candidates.algebra import responses, solve
from certest.identification.candidates.candidate import Candidate
from certest.identification.candidates.output_error import OutputErrorFit
from certest.identification.noise_model import Noise, robust_weights
from certest.identification.readings.records import Record
from certest.identification.readings.screening import interpolated
from certest.identification.readings.segments import Segments, spans_of

REWEIGHTINGS = 3
LASTING = 50  # time constants, after which the initial state has no effect


@dataclass(frozen=True, eq=False)
class Part:
    """The model of some of the `outputs`. A regressor's or a saved one has no `candidate`.

    Its methods take the inputs, (T, q), and its own outputs, (T, m), with NaN for a missing one.
    """

    outputs: list[int]
    dynamics: Dynamics
    candidate: Candidate | None = None
    # Only an output-error fit has these: the model of its errors, and each output's typical size
    # and least noise, (m,) each.
    noise: Noise = ()
    output_sizes: tuple[Array, ...] = ()

    @classmethod
    def of(cls, outputs: list[int], fit: Candidate) -> "Part":
        if not isinstance(fit, OutputErrorFit):
            return cls(outputs, fit.dynamics, fit)
        scales = fit.segments.scales[: len(outputs)]
        return cls(outputs, fit.dynamics, fit, fit.noise, (scales, fit.segments.floors * scales))

    @property
    def method(self) -> str:
        return "output-error" if self.noise else "arx"

    def refitted(self, segments: Segments) -> "Part":
        """Fit the same orders to other `segments`, by the same method."""
        assert self.candidate is not None
        return Part.of(self.outputs, self.candidate.refitted(segments.only(self.outputs)))

    def free_run(self, inputs: Array, outputs: Array) -> Array:
        """Run each stretch of known inputs from an initial state that its outputs give."""
        run = np.full(outputs.shape, np.nan)
        for span in spans_of(inputs):
            run[span] = self._run(interpolated(inputs[span]), outputs[span])
        memory = self.dynamics.orders.memory  # the samples before that only fill the lags
        run[:memory] = np.where(np.isnan(run[:memory]), outputs[:memory], run[:memory])
        return run

    def run_on(self, inputs: Array, past: Array) -> Array:
        """Return the run after the `past` outputs, to the end of the inputs."""
        na, memory, history = self.dynamics.orders.na, self.dynamics.orders.memory, len(past)
        if 0 < history < na:
            raise ValueError(f"The run needs {na} initial outputs, but y has {history}.")
        if not history:
            at_rest = np.pad(interpolated(inputs), [(memory, 0), (0, 0)])
            return self.dynamics.run(at_rest, np.zeros((memory, past.shape[1])))[memory:]
        start = max([0, *(span.start for span in spans_of(inputs[:history]))])
        inputs = interpolated(inputs)
        if self.method == "output-error" and np.isfinite(past[start:]).sum(0).min() > 2 * memory:
            outputs = np.pad(past, [(0, len(inputs) - history), (0, 0)], constant_values=np.nan)
            run = self._run(inputs[start:], outputs[start:])
            errors = past[start:] - run[: history - start]
            forecasts = [
                noise.forecast(each, len(inputs) - history)
                for noise, each in zip(self.noise, errors.T, strict=True)
            ]
            return np.asarray(run[history - start :] + np.transpose(forecasts))
        if not len(ends := _ends_of_complete_runs(past, na)):
            raise ValueError(f"The run needs {na} initial outputs in a row, but some are missing.")
        return self._from_outputs(inputs, past[: ends[-1]])[history - ends[-1] :]

    def one_step(self, inputs: Array, outputs: Array, run: Array, errors: Array) -> Array:
        """Predict from the measured past. `errors` are those of the free `run`, NaN at faults."""
        if self.method == "output-error":
            white = [
                noise.whitened(np.nan_to_num(each)[None], np.isfinite(each)[None])[0]
                for noise, each in zip(self.noise, errors.T, strict=True)
            ]
            return np.asarray(run + np.nan_to_num(errors) - np.transpose(white))
        unknown = np.full((self.dynamics.orders.memory, outputs.shape[1]), np.nan)
        return np.vstack([unknown, self.dynamics.explained(inputs, outputs)])[: len(outputs)]

    def expected(self, inputs: Array, outputs: Array) -> Array:
        """What each reading is judged against; NaN where the model cannot tell."""
        runs_away, orders = self.dynamics.growth(len(inputs)) > 1, self.dynamics.orders
        expected = (self._bounded_run if runs_away else self.free_run)(inputs, outputs)
        # Where the run rests on unrecorded inputs, only a reading that was left out is judged.
        for span in spans_of(inputs):
            first = slice(span.start, span.start + orders.memory - orders.na)
            expected[first][~np.isnan(outputs[first])] = np.nan
        return expected

    def _bounded_run(self, inputs: Array, outputs: Array) -> Array:
        """The free run's errors are the equation errors after 1 / A(q). Here the unstable poles of
        that filter are reflected, which leaves a spike as a spike."""
        filled, memory = interpolated(outputs), self.dynamics.orders.memory
        misses = np.zeros(outputs.shape)
        misses[memory:] = np.nan_to_num(filled[memory:] - self.dynamics.explained(inputs, filled))
        return np.asarray(filled - run_recursion(stabilised(self.dynamics.a), misses.T).T)

    def _run(self, inputs: Array, outputs: Array) -> Array:
        """The outputs before the first whole equation depend on inputs that were not recorded.
        There the model runs as if the inputs had been held at their first values."""
        na, memory = self.dynamics.orders.na, self.dynamics.orders.memory
        level = np.where(np.isnan(outputs[0]), self._steady_state(inputs[0]), outputs[0])
        run = self._from_outputs(inputs, level[None], 0)
        first = memory - na
        if self.method == "arx":
            for end in first + _ends_of_complete_runs(outputs[first:], na)[:1]:
                run[end - na : end] = np.nan  # they are measured, so they must not be scored
                run[end:] = self._from_outputs(inputs, outputs[:end])
        elif na and (known := np.isfinite(outputs[first:]).any(axis=1)).any():
            first += int(known.argmax())
            self._fit_state(run[first:], outputs[first:])
        return run

    def _from_outputs(self, inputs: Array, past: Array, start: int | None = None) -> Array:
        """Run from sample `start`, which by default follows the `past`."""
        start, memory = len(past) if start is None else start, self.dynamics.orders.memory
        held = np.vstack([inputs[:1].repeat(memory, axis=0), inputs])[start:]
        before = np.vstack([past[:1].repeat(memory, axis=0), past])[start : start + memory]
        return self.dynamics.run(held, np.nan_to_num(before))[memory:]

    def _fit_state(self, run: Array, outputs: Array) -> None:
        """Add to `run` the response to the initial state that fits best, by Huber's loss."""
        na, (scales, floors) = self.dynamics.orders.na, self.output_sizes
        known = np.isfinite(outputs).any(axis=1).cumsum()
        lasts = LASTING / max(1 - largest_pole(self.dynamics.a), 1e-12) + 10 * na
        length = min(int(known.searchsorted(lasts)) + 1, len(run))
        impulse = np.eye(1, na + length, na)[None]
        (states,) = responses(self.dynamics.a, impulse, [range(na)], length)
        misses = (outputs - run)[:length].T[None]
        usable = 1.0 * np.isfinite(misses)
        target = np.where(usable, misses, 0)
        weights: Array = usable / scales[:, None] ** 2
        for _ in range(REWEIGHTINGS):
            weighted = states * weights.ravel()
            shift = solve(weighted @ states.T, weighted @ target.ravel()) @ states
            weights = robust_weights(target - shift.reshape(target.shape), usable, floors)
        run[:length] += shift.reshape(-1, length).T

    def _steady_state(self, inputs: Array) -> Array:
        model = self.dynamics
        drive = model.offset + model.taps.sum(axis=0) @ inputs
        return np.asarray(np.linalg.lstsq(np.eye(len(drive)) - model.a.sum(axis=0), drive)[0])


def run_on(parts: list[Part], past: Record, inputs: Array) -> Array:
    """Run on from the end of `past` through more `inputs`; NaN if it lacks outputs for that."""
    whole, outputs = np.vstack([past.inputs.values, inputs]), past.outputs.values
    try:
        return np.hstack([part.run_on(whole, outputs[:, part.outputs]) for part in parts])
    except ValueError:
        return np.full((len(inputs), outputs.shape[1]), np.nan)


def _ends_of_complete_runs(outputs: Array, length: int) -> np.ndarray:
    """The samples that follow `length` known outputs in a row."""
    if len(outputs) < length:
        return np.zeros(0, dtype=int)
    known = ~np.isnan(outputs).any(axis=1)
    return np.flatnonzero(sliding_window_view(known, length).all(axis=1)) + length
