"""The options of `certest design`, `calibrate` and `recover`.

Each command imports its work when it is called, so that `--help` answers at once.
"""

from pathlib import Path
from typing import Annotated

import typer

from certest.cli.options import (
    Bound,
    Criterion,
    Drop,
    Header,
    Ignore,
    Json,
    Kind,
    Part,
    Plot,
    SkipLines,
    Transpose,
    file,
    option,
)
from certest.cli.terminal import Outputs, reported


def design(
    problem: Annotated[Path, typer.Argument(help="The problem file, in YAML.")],
    output: Annotated[Path | None, file("--output", "-o", text="Save the estimator.")] = None,
    kind: Annotated[
        Kind | None,
        option(
            text="best designs a linear and a polyhedral estimate, and keeps the better. "
            "By default, intervals if they serve better; else best up to 64 rows and columns; "
            "else linear."
        ),
    ] = None,
    epsilon: Annotated[
        float | None,
        option(text="The chance that a bound fails: the file's, or 0.05.", metavar="P"),
    ] = None,
    bound: Annotated[Bound, option(text="The tightest bound, or the paper's.")] = Bound.best,
    criterion: Annotated[
        Criterion | None,
        option(text="What a linear estimate minimises. By default radius, or average if weak."),
    ] = None,
    solver: Annotated[
        str, option(text="native, or through CVXPY clarabel, scs, cvxopt or mosek.", metavar="NAME")
    ] = "native",
    tol: Annotated[float, option(text="The relative gap at which to stop.", metavar="GAP")] = 1e-3,
    time_limit: Annotated[
        float | None, option(text="Then keep the best estimator so far.", metavar="SECONDS")
    ] = None,
    seed: Annotated[int, option(text="For the polyhedral design's rounding.", metavar="N")] = 0,
    json: Json = False,
    csv: Annotated[Path | None, file("--csv", text="Write the contrast matrix as CSV.")] = None,
    plot: Plot = None,
) -> None:
    """Design an estimator with certified intervals, or an error radius.

    Intervals are the default if the model has no radius, or the file has typical, outliers or
    simultaneous: false. For a small matrix, they are also the default with proportions, replicates
    or normalise, or if the radius would exceed a quarter of that of ignoring the data. --bound,
    --criterion and --solver ask for a radius.

    Ctrl-C stops the search, and keeps the best estimator so far, with valid bounds.

    \b
    Example:
      certest design problem.yaml -o estimator.npz

    \b
    where problem.yaml says:
      A: matrix.csv
      uncertainty: {entrywise: sd.csv}
      noise: {kind: gaussian, sigma: 0.01}
      signals: {kind: box, lower: 0, upper: 1}
    """
    with reported():
        from certest.cli.design import run
        from certest.cli.estimator_choice import Request

        request = Request(
            kind and kind.value,
            epsilon,
            bound.value,
            criterion and criterion.value,
            solver,
            tol,
            time_limit,
            seed,
        )
        run(problem, request, Outputs(json, csv, plot, estimator=output))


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
    like these samples. A level of 95% needs 19 samples. No error bars are needed, since the widths
    come from the samples' own errors.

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


def recover(
    estimator: Annotated[
        Path, typer.Argument(help="The file that `design` or `calibrate` saved, or a problem file.")
    ],
    observations: Annotated[
        Path, typer.Argument(help="A table or array, one observation a row; a cube; or a picture.")
    ],
    ignore: Ignore = None,
    group: Annotated[
        str | None,
        option(
            text="The column that marks repeats. By default, they are consecutive.", metavar="NAME"
        ),
    ] = None,
    transpose: Transpose = False,
    header: Header = None,
    skip_lines: SkipLines = None,
    sheet: Part = None,
    drop_missing: Drop = False,
    sigma: Annotated[
        Path | None,
        file(
            "--sigma",
            text="Each reading's own error bar, laid out as the observations are. The bars must "
            "not depend on the noise: for counts, declare poisson.",
        ),
    ] = None,
    time_limit: Annotated[
        float | None,
        option(text="Seconds after which intervals are left wider, but valid.", metavar="SECONDS"),
    ] = None,
    json: Json = False,
    csv: Annotated[
        Path | None,
        file(
            "--csv",
            "--output",
            "-o",
            text="Write CSV (- is standard output), or arrays and pictures: .npy, .tif, .png.",
        ),
    ] = None,
    plot: Plot = None,
) -> None:
    """Estimate from observations, with intervals, marking contradictions.

    If the table has any of the names of the matrix's rows, it must have them all. A table whose row
    labels are those names, or a single column, is read downwards.

    With --drop-missing, uncalibrated intervals for single observations leave out only the missing
    readings. Whether a reading is missing must not depend on its noise.

    \b
    Examples:
      certest recover estimator.npz observations.csv -o estimates.csv
      certest recover problem.yaml observations.csv --plot estimates.png
    """
    with reported():
        from certest.cli.recover import run

        run(
            estimator,
            observations,
            group,
            Outputs(json, csv, plot),
            ignore=ignore or (),
            sigma=sigma,
            time_limit=time_limit,
            skip_lines=skip_lines,
            transpose=transpose,
            header=header,
            allow_missing=drop_missing,
            part=sheet,
        )
