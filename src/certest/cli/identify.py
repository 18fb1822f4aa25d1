"""`certest identify`: a dynamic model from one or more records."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from certest.cli.coefficients import CertifiedBounds, CoefficientReport
from certest.cli.terminal import Outputs, working
from certest.common.checks import count
from certest.common.summary import Summary, wrapped
from certest.files.record_tables import RecordFile, read_record
from certest.identification.identify_plant import identify
from certest.identification.model import PlantModel
from certest.identification.readings.faults import Fault
from certest.identification.readings.records import labels_of


@dataclass(frozen=True)
class SensorOptions:
    """The options of the certified bounds, as typed."""

    noise: str | None
    input_noise: str | None
    outliers: int | None
    except_faults: bool
    stable: bool

    def checked(self) -> dict[str, Any] | None:
        """The arguments of `PlantModel.error_bounds`, if bounds are wanted."""
        if self.noise is None:
            if (
                (self.outliers, self.input_noise) != (None, None)
                or self.except_faults
                or self.stable
            ):
                raise ValueError(
                    "--outliers, --input-noise, --except-faults and --stable set an error bound, "
                    "which also needs --noise."
                )
            return None
        return {
            "noise": _numbers("--noise", self.noise, float),
            "input_noise": _numbers("--input-noise", self.input_noise or "0", float),
            "outliers": count("--outliers", self.outliers or 0, least=0),
            "except_faults": self.except_faults,
            "stable": self.stable,
        }


def run(
    paths: list[Path],
    orders: tuple[int | None, str | None, str | None],
    fitting: dict[str, Any],
    sensors: SensorOptions,
    results: Outputs,
    **reading: Any,
) -> None:
    """`fitting` holds further options of `identify`, and `reading` those of `read_record`."""
    results.check(paths)
    errors, (na, nb, nk) = sensors.checked(), orders
    taps, delays = _for_each_input("--nb", nb), _for_each_input("--nk", nk)
    with working("Reading the records") as tell:
        files = _read(paths, reading)
        timed = all(file.timed for file in files)
        if errors and None in (orders if files[0].inputs.size else orders[:1]):
            raise ValueError(
                "--noise needs --na, --nb and --nk, with lags that include all of the plant's. "
                "Orders that are searched may miss some, and the bounds would then be false."
            )
        tell(f"Fitting {sum(len(file.outputs) for file in files):,} samples")
        model = identify(
            [file.inputs for file in files],
            [file.outputs for file in files],
            na,
            taps,
            delays,
            sample_time="index" if timed else None,
            missing="drop" if reading["drop_missing"] else "raise",
            progress=lambda step: tell(f"Fitted {step.candidates} models, the last {step.stage}"),
            **fitting,
        )
        tell("Certifying")
        summary = model.summary()
        bounds = _certified(model, errors) if errors else None
    coefficients = CoefficientReport(summary, None, bounds)
    saved = results.write_model(model)
    results.write_table(results.csv, coefficients.table)
    results.write_table(results.rows, lambda: _row_table(model))
    results.write_plot(model.plot)
    notes = list(dict.fromkeys(note for file in files for note in file.notes))
    if not timed:
        notes.append("Samples are numbered by their line in the file, as in a spreadsheet.")
    elif files[0].outputs.index.dtype.kind in "mM":
        notes.append("Times are in seconds.")
    parts = [summary, bounds and Summary([bounds.intervals.section()]), wrapped(notes), *saved]
    results.show(
        lambda: "\n\n".join(str(part) for part in parts if part),
        lambda: coefficients.record() | _record(model, summary) | {"notes": notes},
    )


def _numbers(option: str, text: str, kind: type) -> list[Any]:
    try:
        numbers = [kind(part) for part in text.split(",")]
    except ValueError:
        numbers = [-1]
    if not all(0 <= number < np.inf for number in numbers):
        what = "whole number" if kind is int else "number"
        raise ValueError(
            f"{option} takes a {what} of at least 0, or one for each channel as in 1,3; "
            f"not {text!r}."
        )
    return numbers


def _for_each_input(option: str, text: str | None) -> int | list[int] | None:
    numbers = None if text is None else _numbers(option, text, int)
    return numbers[0] if numbers and len(numbers) == 1 else numbers


def _read(paths: list[Path], reading: dict[str, Any]) -> list[RecordFile]:
    """The first record names the channels; the others may order and spell them their own way."""
    files = [first := read_record(paths[0], **reading)]
    u, y = first.inputs.columns, first.outputs.columns
    named = reading if first.unnamed else reading | {"inputs": list(u), "outputs": list(y)}
    for path in paths[1:]:
        files.append(more := read_record(path, **named))
        more.inputs.columns, more.outputs.columns = u, y
    return files


def _certified(model: PlantModel, errors: dict[str, Any]) -> CertifiedBounds:
    found = model.error_bounds(**errors)
    return CertifiedBounds(found, errors["outliers"], np.atleast_2d(found.margin).max(axis=0))


def _row_table(model: PlantModel) -> pd.DataFrame:
    """A row for each fitted sample that has an equation, oldest first."""
    fitted, records, memory = model.fitted, model.setting.records, model.orders.memory
    labels = labels_of(records, [np.arange(memory, len(record)) for record in records])
    measured = fitted.joined([record.outputs.values for record in records])
    predicted, kinds = fitted.joined(fitted.one_step), fitted.joined(fitted.kinds)
    parts = {
        "": measured,
        "_fitted": predicted,
        "_residual": measured - predicted,
        "_simulated": fitted.joined(fitted.free_run),
    }
    names, (regressor, certificate) = records[0].outputs.names, _equation_error(model)
    marks = {
        "outlier": kinds.any(axis=1),
        "leverage": certificate.leverages if certificate else np.nan,
        "weight": regressor.weights_ if regressor else np.nan,
    }
    words = np.array([kind.name.lower() * bool(kind) for kind in Fault])
    table = pd.concat(
        [
            *(
                pd.DataFrame(part, labels, names).add_suffix(suffix)
                for suffix, part in parts.items()
            ),
            pd.DataFrame(marks, labels),
            pd.DataFrame(words[kinds], labels, names).add_suffix("_fault"),
        ],
        axis=1,
    )
    recorded = np.concatenate(
        [np.isin(np.arange(memory, len(each)), each.rows) for each in records]
    )
    return table[recorded].reset_index(allow_duplicates=True)


def _equation_error(model: PlantModel) -> tuple[Any, Any]:
    """The robust equation-error fit and its certificate; None where the record gives none."""
    regressor = certificate = None
    with suppress(ValueError):
        regressor = model.regressor
        certificate = model.certificate()
    return regressor, certificate


def _record(model: PlantModel, summary: Summary) -> dict[str, Any]:
    (regressor, certificate), records = _equation_error(model), model.setting.records

    def rows(table: pd.DataFrame) -> Any:
        return table.map(_stamp).to_dict("records")

    kinds = zip(model.fitted.input_kinds, model.fitted.kinds, strict=True)
    bad = labels_of(records, [np.flatnonzero(np.hstack(pair).any(axis=1)) for pair in kinds])
    return {
        "method": model.method,
        "method_reason": model.method_reason,
        "warnings": summary.warnings,
        "orders": model.orders.shown(),
        "inputs": records[0].inputs.names,
        "sample_time": model.sample_time,
        "a": model.a,
        "b": model.b,
        "offset": model.offset,
        "gains": rows(summary.gains.reset_index()),
        "modes": rows(summary.modes.drop(columns="pole")),
        "poles": np.column_stack([model.poles.real, model.poles.imag]),
        "stable": model.stable,
        "held_out_fit": summary.held_out_fit.to_dict("index"),
        "fit": summary.scores.to_dict("index"),
        "holdout_fit": None
        if summary.holdout_scores is None
        else summary.holdout_scores.to_dict("index"),
        "residual_test": summary.residual_test.to_dict("index"),
        "faults": rows(summary.faults),
        "outliers": [_stamp(label) for label in bad],
        "candidates": rows(summary.candidates),
        "max_outlier_readings": certificate and model.max_outlier_readings,
        "max_outliers": certificate and certificate.max_outliers,
        "breaks_at": certificate and certificate.breaks_at,
        "xi": certificate and certificate.xi,
        "balance_reason": regressor and model.balance_reason,
        "objective": regressor and regressor.objective_,
        "gap": regressor and regressor.gap_,
        "unique": regressor and regressor.unique_,
        "rows": regressor and len(regressor.weights_) - len(regressor.dropped_rows_),
        "dropped": regressor and len(regressor.dropped_rows_),
    }


def _stamp(label: Any) -> Any:
    """Dates as ISO text, which JSON can hold."""
    if isinstance(label, tuple):
        return [*map(_stamp, label)]
    return label.isoformat() if isinstance(label, pd.Timestamp | pd.Timedelta) else label
