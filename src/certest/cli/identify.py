"""`certest identify`: an ARX model from one or more records."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from certest.cli.fits import Fitting, Report
from certest.cli.progress import working
from certest.cli.terminal import Outputs
from certest.files.records import read_record
from certest.identification.fit import identify

Records = list[pd.DataFrame]


def run(
    paths: list[Path],
    orders: tuple[int, int, int],
    holdout: float,
    fitting: Fitting,
    results: Outputs,
    **reading: Any,
) -> None:
    """Read, identify and report. `reading` holds the options of `read_record`."""
    results.check(paths)
    if not 0 <= holdout < 1:
        raise ValueError(f"--holdout is a share below 1, such as 0.3, not {holdout:g}.")
    with working("Reading the records") as tell:
        us, ys = _read(paths, reading)
        (u, later_u), (y, later_y) = _parted(us, holdout), _parted(ys, holdout)
        tell(f"Fitting {sum(map(len, y)):,} samples")
        model = identify(
            u,
            y,
            *orders,
            norm=fitting.norm,
            dead_zone=fitting.dead_zone,
            fit_intercept=fitting.intercept,
            balance=None if fitting.balance == "none" else fitting.balance,
            missing="drop" if reading["drop_missing"] else "raise",
        )
        tell(f"Fitted to a gap of {model.regressor.gap_:.1e}. Certifying")
        summary = model.summary()
        held_out = model.scores(later_u, later_y) if holdout else None
    measured = _equations(model.orders.memory, y, y)
    report = Report(model.regressor, summary.regression, measured, fitting)

    def simulated() -> pd.DataFrame:
        return _equations(model.orders.memory, y, model.simulate(u, y))

    results.write_table(results.csv, report.coefficient_table)
    results.write_table(results.rows, lambda: report.row_table(simulated=simulated()))
    if results.plot:
        from certest.plots import identification as plots

        results.write_plot(
            lambda: plots.identification(measured, simulated(), report.residuals, report.flagged)
        )
    parts = [str(summary), *report.remarks()]
    if held_out is not None:
        scores = held_out.to_string(float_format="{:.4g}".format)
        parts.append(f"Fit on the last {holdout:.0%}, which was held out\n{scores}")
    if not reading["time"]:
        parts.append("Samples are numbered by their line in the file, as in a spreadsheet.")
    details = {
        "max_bad_readings": summary.max_bad_readings,
        "balance_reason": model.balance_reason,
        "orders": dict(zip(("na", "nb", "nk"), orders, strict=True)),
        "inputs": us[0].columns,
        "a": model.a,
        "b": model.b,
        "offset": model.offset,
        "poles": np.column_stack([model.poles.real, model.poles.imag]),
        "stable": model.stable,
        "fit": summary.scores.to_dict("index"),
        "holdout_fit": None if held_out is None else held_out.to_dict("index"),
    }
    results.show(lambda: "\n\n".join(parts), lambda: report.record() | details)


def _read(paths: list[Path], reading: dict[str, Any]) -> tuple[Records, Records]:
    """The first record names the channels; the others may order and spell them their own way."""
    u, y = read_record(paths[0], **reading)
    us, ys = [u], [y]
    for path in paths[1:]:
        named: dict[str, Any] = reading | {"inputs": list(u.columns), "outputs": list(y.columns)}
        more_u, more_y = read_record(path, **named)
        us.append(more_u.set_axis(u.columns, axis=1))
        ys.append(more_y.set_axis(y.columns, axis=1))
    return us, ys


def _parted(records: Records, holdout: float) -> tuple[Records, Records]:
    cuts = [(record, round(len(record) * (1 - holdout))) for record in records]
    return [part.iloc[:at] for part, at in cuts], [part.iloc[at:] for part, at in cuts]


def _equations(memory: int, like: Records, runs: Any) -> pd.DataFrame:
    """The samples of `runs` that have an equation, labelled as in `like`."""
    parts = [
        pd.DataFrame(np.asarray(run), record.index, record.columns).iloc[memory:]
        for record, run in zip(like, runs, strict=True)
    ]
    if len(parts) == 1:
        return parts[0]
    return pd.concat(parts, keys=range(len(parts)), names=["record"])
