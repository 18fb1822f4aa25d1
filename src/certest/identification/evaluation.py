"""A model on records: its faults, its free runs, its one-step predictions and their scores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
import pandas as pd

from certest.common.checks import Array
from certest.identification.arx import Dynamics, joined_dynamics
from certest.identification.readings.faults import Kinds, named_runs, output_faults, were_applied
from certest.identification.readings.records import Mask, Record
from certest.identification.readings.screening import interpolated, screened
from certest.identification.runs import Part

LONGEST_RESPONSE = 300  # samples in which a suspect input's effect is sought


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The model of these `parts` on `records`. Results are lists, with an array for each record.

    `given_runs` replace the free runs, if the records are the held-out ends of longer ones.
    """

    parts: list[Part]
    records: list[Record]
    check_inputs: bool = False
    given_runs: list[Array] | None = None

    @cached_property
    def dynamics(self) -> Dynamics:
        return joined_dynamics([(part.outputs, part.dynamics) for part in self.parts])[0]

    @cached_property
    def input_kinds(self) -> list[Kinds]:
        """The inputs' fill values and, if they are checked, the spikes that had no effect."""
        found = []
        for record, (bad, suspects) in zip(self.records, self._screened, strict=True):
            inputs, kinds = record.inputs.values, np.zeros(bad.shape, dtype=np.int8)
            if self.check_inputs and bad.any():
                bad = bad & ~self._were_applied(record, record.without(bad, suspects))
            for at, signal in enumerate(inputs.T):
                kinds[:, at] = named_runs(signal, bad[:, at])
            found.append(kinds)
        return found

    @cached_property
    @np.errstate(all="ignore")
    def expected(self) -> Array:
        """What the readings of all records are judged against, with the suspect ones left out."""
        marks = zip(self.records, self.input_kinds, self._screened, strict=True)
        clean = [record.without(inputs, suspects) for record, inputs, (_, suspects) in marks]
        return np.vstack(
            [
                self._by_part(Part.expected, each.inputs.values, each.outputs.values)
                for each in clean
            ]
        )

    @cached_property
    @np.errstate(all="ignore")
    def kinds(self) -> list[Kinds]:
        """The outputs' faults. Records are judged together, so that short ones share a scale."""
        measured = np.vstack([record.outputs.values for record in self.records])
        suspect = np.vstack([outputs for _, outputs in self._screened])
        kinds = np.transpose([*map(output_faults, measured.T, self.expected.T, suspect.T)])
        return np.split(kinds, list(accumulate(map(len, self.records[:-1]))))

    @property
    def has_faults(self) -> bool:
        return any(kinds.any() for kinds in (*self.input_kinds, *self.kinds))

    @cached_property
    def sound(self) -> list[Record]:
        """The records with their faults missing."""
        marks = zip(self.records, self.input_kinds, self.kinds, strict=True)
        return [record.without(inputs, outputs) for record, inputs, outputs in marks]

    @cached_property
    @np.errstate(all="ignore")
    def free_run(self) -> list[Array]:
        return self.given_runs or [
            self._by_part(Part.free_run, each.inputs.values, each.outputs.values)
            if each.history is None
            else self._run_on(record, each)
            for record, each in zip(self.records, self.sound, strict=True)
        ]

    @cached_property
    @np.errstate(all="ignore")
    def one_step(self) -> list[Array]:
        found = []
        for record, sound, run in zip(self.records, self.sound, self.free_run, strict=True):
            outputs = record.outputs.values, run, sound.outputs.values - run
            found.append(self._by_part(Part.one_step, sound.inputs.values, *outputs))
            found[-1][: self.dynamics.orders.memory] = np.nan
        return found

    @property
    def first_scored(self) -> int:
        """The samples of each record before this one only fill the lags."""
        return 0 if self.given_runs else self.dynamics.orders.memory

    def joined(self, arrays: list[np.ndarray]) -> np.ndarray:
        """The samples that are scored, of all records."""
        return np.vstack([each[self.first_scored :] for each in arrays])

    @cached_property
    def sound_outputs(self) -> Array:
        """The scored outputs, with NaN at their faults."""
        return self.joined([record.outputs.values for record in self.sound])

    @cached_property
    def scores(self) -> pd.DataFrame:
        measured = self.joined([record.outputs.values for record in self.records])
        fitted = {"one_step": self.joined(self.one_step), "free_run": self.joined(self.free_run)}
        columns = {name: percent_fit(measured, each) for name, each in fitted.items()}
        columns |= {f"robust_{name}": _median_fit(measured, each) for name, each in fitted.items()}
        columns["without_faults"] = percent_fit(self.sound_outputs, fitted["free_run"])
        return pd.DataFrame(columns, self.records[0].outputs.names)

    @cached_property
    def _screened(self) -> list[tuple[Mask, Mask]]:
        return [screened(record, self.check_inputs) for record in self.records]

    def _by_part(self, function: Callable[..., Array], inputs: Array, *outputs: Array) -> Array:
        """Join what `function` gives for each part, which sees only its own outputs."""
        results = [
            function(part, inputs, *(each[:, part.outputs] for each in outputs))
            for part in self.parts
        ]
        return np.hstack(results)

    def _run_on(self, record: Record, sound: Record) -> Array:
        """Repeat the outputs, which end before the inputs, and run on from them."""
        history = record.history
        if np.isnan(record.inputs.values[history:]).any():
            raise ValueError("The run needs every input that is to come, but some are missing.")
        later = self._by_part(Part.run_on, sound.inputs.values, sound.outputs.values[:history])
        return np.vstack([record.outputs.values[:history], later])

    @np.errstate(all="ignore")
    def _were_applied(self, record: Record, clean: Record) -> Mask:
        smooth, outputs = interpolated(clean.inputs.values), clean.outputs.values
        errors = outputs - self._by_part(Part.expected, smooth, outputs)
        responses = self.dynamics.impulse_responses(LONGEST_RESPONSE + self.dynamics.orders.memory)
        followed = were_applied(record.inputs.values - smooth, errors, responses)
        return followed | (np.isnan(outputs).all() & ~screened(record, False)[0])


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
