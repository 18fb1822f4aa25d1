"""Run a model on records: its free runs, its one-step predictions, their faults and scores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from certest.common.checks import Array
from certest.identification.arx import Dynamics
from certest.identification.output_error.descent import minimise
from certest.identification.output_error.estimates import OutputErrorModel
from certest.identification.output_error.finishing import (
    follow,
    runs_in,
    without_faults,
)
from certest.identification.output_error.sensitivities import Simulator
from certest.identification.readings.faults import Kinds, classify_outputs, filtered_predictions
from certest.identification.readings.records import Record
from certest.identification.readings.screening import runs_of
from certest.identification.readings.segments import Segments


@dataclass(frozen=True, eq=False)
class Evaluation:
    """An equation-error model on `records`. Results are lists, shaped like the outputs."""

    model: Dynamics
    records: list[Record]

    @cached_property
    def kinds(self) -> list[Kinds]:
        """The outputs' faults."""
        predicted = [filtered_predictions(self.model, record) for record in self.records]
        return classify_outputs(self.records, predicted)

    @cached_property
    def one_step(self) -> list[Array]:
        unknown = np.full((self.model.orders.memory, len(self.model.offset)), np.nan)
        signals = ((each.inputs.values, each.outputs.values) for each in self.records)
        return [np.vstack([unknown, self.model.explained(u, y)]) for u, y in signals]

    @cached_property
    def free_run(self) -> list[Array]:
        """Each stretch of complete inputs, run from its first sound outputs."""
        memory, na, runs = self.model.orders.memory, self.model.orders.na, []
        for record, outputs in zip(self.records, self.sound_outputs, strict=True):
            inputs, run = record.inputs.values, np.full(outputs.shape, np.nan)
            for first, stop in zip(*runs_of(~np.isnan(inputs).any(axis=1)), strict=True):
                for start in range(first, stop - memory):
                    if not np.isnan(outputs[start + memory - na : start + memory]).any():
                        run[start:stop] = self.model.run(
                            inputs[start:stop], outputs[start : start + memory]
                        )
                        break
            runs.append(run)
        return runs

    @cached_property
    def sound_outputs(self) -> list[Array]:
        """The outputs, NaN at their faults."""
        pairs = zip(self.records, self.kinds, strict=True)
        return [np.where(kinds > 0, np.nan, record.outputs.values) for record, kinds in pairs]

    def joined(self, parts: list[np.ndarray]) -> np.ndarray:
        """All records' samples that have an equation."""
        return np.vstack([part[self.model.orders.memory :] for part in parts])

    @cached_property
    def scores(self) -> pd.DataFrame:
        measured = self.joined([record.outputs.values for record in self.records])
        fitted = {"one_step": self.joined(self.one_step), "free_run": self.joined(self.free_run)}
        columns = {name: percent_fit(measured, each) for name, each in fitted.items()}
        columns |= {f"robust_{name}": _median_fit(measured, each) for name, each in fitted.items()}
        columns["without_faults"] = self.sound_fit
        return pd.DataFrame(columns, self.records[0].outputs.names)

    @cached_property
    def sound_fit(self) -> Array:
        """(p,): the free run's percent fit to the readings that are not faults."""
        return percent_fit(self.joined(self.sound_outputs), self.joined(self.free_run))


@dataclass(frozen=True, eq=False)
class OutputErrorEvaluation(Evaluation):
    """An output-error model. `fitted` are its runs and faults, if they are known already."""

    estimate: OutputErrorModel
    fitted: tuple[list[Array], list[Kinds]] | None = None

    @cached_property
    def _runs(self) -> list[Array]:
        if self.fitted:
            return self.fitted[0]
        segments = Segments.of(self.records, intercept=True)
        first = follow(segments, self.model)
        # With the faults set aside, the state is fitted by the model's own loss.
        simulator = Simulator(without_faults(segments, first, self.records)[0], self.model.orders)
        dof = min(fit.dof for fit in self.estimate.fits)
        return runs_in(
            minimise(simulator, first.parameters, first.state, dof, free="state"), self.records
        )

    @cached_property
    def kinds(self) -> list[Kinds]:
        return self.fitted[1] if self.fitted else classify_outputs(self.records, self._runs)

    @cached_property
    def free_run(self) -> list[Array]:
        """From the initial state that fits best; the measured outputs until the delays fill."""
        first = self.model.orders.memory - self.model.orders.na
        runs = [run.copy() for run in self._runs]
        for run, record, outputs in zip(runs, self.records, self.sound_outputs, strict=True):
            # Before the first sound reading, the fitted state extrapolates and means nothing.
            unseen = ~np.logical_or.accumulate(~np.isnan(outputs[first:]), axis=0)
            unseen[:, unseen[-1]] = False
            if length := int(unseen.any(axis=1).sum()):
                settled = _from_steady_state(self.model, record.inputs.values[: first + length])
                np.copyto(run[first : first + length], settled[first:], where=unseen[:length])
            run[:first] = np.where(np.isnan(outputs[:first]), run[first], outputs[:first])
        return runs

    @cached_property
    def one_step(self) -> list[Array]:
        """The free run, corrected by what its past errors predict of the next."""
        whiteners = self.estimate.whiteners
        predictions = [run.copy() for run in self._runs]
        for predicted, outputs in zip(predictions, self.sound_outputs, strict=True):
            for run, errors, whitener in zip(
                predicted.T, (outputs - predicted).T, whiteners, strict=True
            ):
                run -= lfilter(np.append(0, whitener[1:]), 1, np.nan_to_num(errors))
            predicted[: self.model.orders.memory] = np.nan
        return predictions


def _from_steady_state(model: Dynamics, inputs: Array) -> Array:
    """Run `model` as if the inputs had always been at their first values."""
    memory, feedback = model.orders.memory, np.eye(len(model.offset)) - model.a.sum(axis=0)
    drive = model.offset + model.taps.sum(axis=0) @ np.nan_to_num(inputs[0])
    steady = np.tile(np.linalg.lstsq(feedback, drive)[0], (memory, 1))
    run = model.run(np.pad(inputs, [(memory, 0), (0, 0)], "edge"), steady)[memory:]
    return np.where(np.isfinite(run), run, np.nan)


def continued(evaluation: Evaluation) -> Array:
    """Run the one record of `evaluation` on from its outputs, which end before its inputs."""
    model, (record,) = evaluation.model, evaluation.records
    memory, history = model.orders.memory, record.history or 0
    inputs, outputs = record.inputs.values, record.outputs.values[:history]
    if history and isinstance(evaluation, OutputErrorEvaluation) and history > 2 * memory:
        return np.vstack([outputs, evaluation.free_run[0][history:]])
    if 0 < history < model.orders.na:
        raise ValueError(f"The run needs {model.orders.na} initial outputs, but y has {history}.")
    # Before the record, the inputs are held at their first values, or all is at rest.
    inputs, past = (
        np.pad(each, [(memory, 0), (0, 0)], "edge" if history else "constant")
        for each in (inputs, outputs)
    )
    if np.isnan(inputs[history:]).any() or np.isnan(past[len(past) - model.orders.na :]).any():
        raise ValueError(
            "The run needs every input and its last initial outputs, but some are missing."
        )
    return np.vstack([outputs, model.run(inputs[history:], past[history:])[memory:]])


@np.errstate(all="ignore")
def percent_fit(measured: Array, fitted: Array) -> Array:
    """Return 100 (1 - |y - fit| / |y - mean y|) for each column. Cells with NaN are left out."""
    ratios = [
        np.linalg.norm(y - x) / np.linalg.norm(y - y.mean()) if len(y) else np.nan
        for y, x in _known(measured, fitted)
    ]
    return np.array([100 * (1 - ratio) for ratio in ratios])


@np.errstate(all="ignore")
def _median_fit(measured: Array, fitted: Array) -> Array:
    ratios = [
        np.median(np.abs(y - x)) / np.median(np.abs(y - np.median(y))) if len(y) else np.nan
        for y, x in _known(measured, fitted)
    ]
    return np.array([100 * (1 - ratio) for ratio in ratios])


def _known(measured: Array, fitted: Array) -> list[tuple[Array, Array]]:
    known = ~(np.isnan(measured) | np.isnan(fitted))
    return [(y[kept], x[kept]) for y, x, kept in zip(measured.T, fitted.T, known.T, strict=True)]
