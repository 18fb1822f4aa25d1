"""The options of `certest recover`."""

from pathlib import Path
from typing import Annotated

import typer

from certest.cli.options import (
    Drop,
    Json,
    Names,
    Plot,
    file,
    names,
    option,
)
from certest.cli.terminal import Outputs, reported


def recover(
    estimator: Annotated[Path, typer.Argument(help="The file that `design` saved.")],
    observations: Annotated[
        Path, typer.Argument(help="A table or array, one observation a row; or a picture.")
    ],
    ignore: Annotated[Names, names(text="Columns of numbers that are no observations.")] = None,
    group: Annotated[
        str | None, option(text="The column that tells which rows are repeats.", metavar="NAME")
    ] = None,
    transpose: Annotated[bool, option("--transpose", text="One observation a column.")] = False,
    header: Annotated[bool | None, option(text="Whether the first row holds names.")] = None,
    sheet: Annotated[
        str | None,
        option("--sheet", "--variable", text="Of an .xlsx, .npz or .mat file.", metavar="NAME"),
    ] = None,
    drop_missing: Drop = False,
    json: Json = False,
    csv: Annotated[
        Path | None,
        file(
            "--csv",
            "--output",
            "-o",
            text="Write CSV (- is standard output), or a picture: .png, .tif, .npy.",
        ),
    ] = None,
    plot: Plot = None,
) -> None:
    """Estimate from observations, marking contradictions.

    \b
    Example:
      certest recover estimator.npz observations.csv -o estimates.csv
    """
    with reported():
        from certest.cli.recover import run

        run(
            estimator,
            observations,
            group,
            Outputs(json, csv, plot),
            ignore=[*(ignore or ()), *([group] if group else ())],
            transpose=transpose,
            header=header,
            allow_missing=drop_missing,
            part=sheet,
        )
