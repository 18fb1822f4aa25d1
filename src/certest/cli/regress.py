"""`certest regress`: a robust fit of a table, with its certificate."""

from pathlib import Path
from typing import Any

from certest.cli.fits import Fitting, Report
from certest.cli.progress import working
from certest.cli.terminal import Outputs, wrapped
from certest.common.names import listed
from certest.files.regressions import Regression, read_regression


def run(path: Path, fitting: Fitting, results: Outputs, **reading: Any) -> None:
    """Read, fit and report. `reading` holds the options of `read_regression`."""
    results.check([path])
    with working("Reading the table") as tell:
        data = read_regression(path, intercept=fitting.intercept, **reading)
        tell(f"Fitting {len(data.y):,} rows")
        fit = fitting.regressor(data.intercept).fit(data.X, data.y, data.weights, data.groups)
        tell("Certifying")
        report = Report(fit, fit.summary(), data.y, fitting)
        remarks = report.remarks()
    results.write_table(results.csv, report.coefficient_table)
    results.write_table(results.rows, report.row_table)
    results.write_plot(fit.plot)
    results.show(
        lambda: "\n\n".join([str(report.summary), *remarks, *_notes(data)]),
        lambda: report.record() | {"dropped": len(data.dropped_lines), "notes": data.notes},
    )


def _notes(data: Regression) -> list[str]:
    notes = list(data.notes)
    if lines := data.dropped_lines:
        notes.append(f"Dropped for a missing value: {len(lines):,} (line {listed(lines)}).")
    if data.y.index.name == "line":
        notes.append("Rows are numbered by their line in the file, as in a spreadsheet.")
    return [wrapped(notes)] if notes else []
