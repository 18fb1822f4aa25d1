"""The options of `certest recover`."""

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


def recover(
    estimator: Annotated[
        Path, typer.Argument(help="The file that `design` or `calibrate` saved, or a problem file.")
    ],
    observations: Annotated[
        Path, typer.Argument(help="A table or array, one observation a row; a cube; or a picture.")
    ],
    ignore: Ignore = None,
    group: Annotated[
        str | None, option(text="The column that tells which rows are repeats.", metavar="NAME")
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
