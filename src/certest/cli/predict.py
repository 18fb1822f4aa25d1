"""`certest predict`: apply a saved regression or plant model to a new file."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from certest.cli.terminal import Outputs, working
from certest.common import archive
from certest.common.checks import miss_probability
from certest.common.intervals import ROWS_SHOWN, Intervals
from certest.common.names import key, listed
from certest.common.summary import Section, Summary
from certest.files.new_rows import plain_encoding, read_predictors, unnamed_columns
from certest.files.record_tables import read_new_record
from certest.files.table_reader import Table
from certest.loading import load

FORECAST_STEPS = 10


@dataclass(frozen=True, eq=False)
class Predictions:
    """The intervals `found` for the `rows` of a file, beside the responses that it holds."""

    found: Intervals  # (rows, responses)
    measured: pd.DataFrame  # those of the responses that the file has, by row
    notes: list[str]

    @property
    def rows(self) -> pd.Index:
        return self.measured.index

    def table(self) -> pd.DataFrame:
        """A row for each prediction, and for each response its columns."""
        found, columns = self.found, {}
        for at, name in enumerate(found.labels["output"]):
            columns[name] = found.estimate[:, at]
            columns |= {f"{name}_lower": found.lower[:, at], f"{name}_upper": found.upper[:, at]}
            if name in self.measured:
                columns[f"{name}_measured"] = self.measured[name].to_numpy()
        return pd.DataFrame(columns, self.rows).reset_index(allow_duplicates=True)

    def coverage(self) -> dict[str, float]:
        """For each response that was measured, the share of its values within their intervals."""
        shares = {}
        for name, values in self.measured.items():
            lower, upper = self.found[str(name)].T
            if (known := values.notna() & ~np.isnan(lower)).any():
                shares[str(name)] = float(values.between(lower, upper)[known].mean())
        return shares

    def record(self) -> dict[str, Any]:
        found, is_dated = self.found, self.rows.dtype.kind in "mM"
        return {
            "responses": found.labels["output"],
            "labels": [label.isoformat() for label in self.rows] if is_dated else self.rows,
            "estimates": found.estimate,
            "lower": found.lower,
            "upper": found.upper,
            "claim": found.claim,
            "coverage": self.coverage(),
            "notes": self.notes,
        }

    def summary(self, with_table: bool) -> str:
        claim, table = self.found.section(ROWS_SHOWN)
        lines = [f"Rows predicted: {len(self.rows):,}."]
        if with_table and self.found.estimate.size > ROWS_SHOWN:
            lines.append("For all of them, name a file with -o.")
        lines += [
            f"The intervals hold {share:.1%} of the file's own values of {name}."
            for name, share in self.coverage().items()
        ]
        closing = Section("\n".join([*lines, *self.notes]))
        return Summary([Section(claim, table if with_table else None), closing])


def run(
    saved: Path,
    path: Path,
    epsilon: float,
    label: str | None,
    steps: int,
    outputs: Outputs,
    **reading: Any,
) -> None:
    """Load, predict and report. `reading` holds the options that all tables share."""
    outputs.check([saved, path])
    epsilon = miss_probability(epsilon)
    with working("Predicting"):
        kind = archive.stored_class(saved)
        if kind not in ("SavedFit", "SavedPlant"):
            raise ValueError(
                f"{saved} holds no regression or plant model. For the estimator of an inverse "
                "problem, use certest recover."
            )
        if kind == "SavedPlant":
            result = _of_plant(load(saved), path, epsilon, label, steps, **reading)
        elif steps:
            raise ValueError("--steps is for a plant model with no input.")
        else:
            result = _of_regression(load(saved), path, epsilon, label, **reading)
    outputs.write_table(outputs.csv, result.table)
    outputs.write_plot(lambda: _figure(result))
    outputs.show(lambda: result.summary(outputs.csv is None), result.record)


def _of_regression(
    fit: Any, path: Path, epsilon: float, label: str | None, drop_missing: bool, **reading: Any
) -> Predictions:
    named, encoding = hasattr(fit, "feature_names_in_"), fit.notes_.get("encoding")
    wanted = list(encoding["levels"]) if encoding else fit.column_names_ * named
    table = Table(path, wanted=wanted, **reading)
    table.refuse_totals()
    if not (encoding or named):
        wanted = unnamed_columns(table, len(fit.column_names_))
    X = read_predictors(table, encoding or plain_encoding(wanted), drop_missing)
    measured, notes = _measured(table, fit.output_names_ * named, X.index), list(table.notes)
    if dropped := table.lines.difference(X.index).tolist():
        notes.append(f"Dropped for a missing value: {len(dropped):,} (line {listed(dropped)}).")
    if label:
        labels = table.text(label).loc[X.index].fillna("")
        measured.index = pd.Index(labels, name=table.find(label))
    found = fit.predict_interval(X if named else X.to_numpy(), epsilon)
    return Predictions(_by_row(found, measured.index, fit.output_names_), measured, notes)


def _of_plant(
    model: Any,
    path: Path,
    epsilon: float,
    label: str | None,
    steps: int,
    drop_missing: bool,
    **reading: Any,
) -> Predictions:
    first = model.setting.records[0]
    channels = first.inputs.names, first.outputs.names
    file = read_new_record(path, *channels, label, first.labels.name, drop_missing, **reading)
    u, y = file.inputs, file.outputs
    reader = replace(model.setting.reader, drop_missing=True, numbers_are_times=file.timed)
    model = replace(model, setting=replace(model.setting, reader=reader))
    if not channels[0]:
        found = model.predict_interval(None, y, epsilon, steps=steps or FORECAST_STEPS)
        measured = pd.DataFrame(index=pd.RangeIndex(1, len(found.estimate) + 1, name="step"))
    else:
        found = model.predict_interval(u, y if y.size else None, epsilon, steps)
        measured = file.outputs
    return Predictions(_by_row(found, measured.index, channels[1]), measured, file.notes)


def _measured(table: Table, responses: list[str], lines: pd.Index) -> pd.DataFrame:
    present = set(map(key, table.names))
    known = [name for name in responses if key(name) in present and table.is_numeric(name)]
    columns = {name: table.numbers(name) for name in known}
    return pd.DataFrame(columns, table.lines).loc[lines]


def _by_row(found: Intervals, rows: pd.Index, responses: list[str]) -> Intervals:
    """The same with a row for each label, and a column even for a single response."""
    estimate, lower, upper = (
        each.reshape(len(rows), -1) for each in (found.estimate, found.lower, found.upper)
    )
    return Intervals(estimate, lower, upper, found.claim, {"row": rows, "output": responses})


def _figure(result: Predictions) -> Any:
    from certest.common.plots.predictions import predictions

    return predictions(result.found, result.measured)
