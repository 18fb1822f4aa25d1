"""The options of `certest calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from certest.cli.options import (
    Drop,
    Header,
    Ignore,
    Json,
    Part,
    Plot,
    SkipLines,
    Transpose,
    file,
    option,
)
from certest.cli.terminal import Outputs, reported


def calibrate(
    estimator: Annotated[
        Path, typer.Argument(help="A problem file, or the intervals that `design` saved.")
    ],
    observations: Annotated[
        Path, typer.Argument(help="A table or array of samples whose truth is known.")
    ],
    truths: Annotated[
        Path | None,
        typer.Argument(help="Their true quantities, unless those are in the same table."),
    ] = None,
    output: Annotated[
        Path | None, file("--output", "-o", text="Save the calibrated estimator.")
    ] = None,
    epsilon: Annotated[
        float | None,
        option(text="The chance that intervals miss. By default, the estimator's.", metavar="P"),
    ] = None,
    group: Annotated[
        str | None,
        option(text="The column that repeats share. By default, equal truths.", metavar="NAME"),
    ] = None,
    ignore: Ignore = None,
    transpose: Transpose = False,
    header: Header = None,
    skip_lines: SkipLines = None,
    sheet: Part = None,
    drop_missing: Drop = False,
    json: Json = False,
    csv: Annotated[
        Path | None, file("--csv", text="Write the errors, widths and coverage as CSV.")
    ] = None,
    plot: Plot = None,
) -> None:
    """Correct an estimator, and prove its intervals, on samples of known truth.

    The intervals hold however wrong the matrix and the noise are, for new observations that are
    like these samples. A level of 95% needs 19 samples.

    \b
    Example:
      certest calibrate problem.yaml standards.csv truths.csv -o calibrated.npz
    """
    with reported():
        from certest.cli.calibrate import run

        run(
            estimator,
            observations,
            truths,
            epsilon,
            group,
            Outputs(json, csv, plot, estimator=output),
            ignore=ignore or (),
            skip_lines=skip_lines,
            transpose=transpose,
            header=header,
            allow_missing=drop_missing,
            part=sheet,
        )
