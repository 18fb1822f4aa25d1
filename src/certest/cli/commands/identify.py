"""The options of `certest identify`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from certest.cli.options import (
    Balance,
    Coefficients,
    DeadZone,
    Drop,
    Header,
    Intercept,
    Json,
    Names,
    Norm,
    Plot,
    Rows,
    Sheet,
    SkipLines,
    balance_setting,
    names,
    option,
)
from certest.cli.terminal import Outputs, reported

Method = StrEnum("Method", {"auto": "auto", "arx": "arx", "output_error": "output-error"})
Text = str | None


def identify(
    records: Annotated[list[Path], typer.Argument(help="Tables with one sample a row.")],
    inputs: Annotated[Names, names("--input", "-u", text="By default u, u1, u2, ...")] = None,
    outputs: Annotated[Names, names("--output", "-y", text="By default y, y1, y2, ...")] = None,
    na: Annotated[
        int | None, option(text="Past outputs; 0 gives an FIR model.", metavar="N")
    ] = None,
    nb: Annotated[
        Text, option(text="Taps of all inputs, or of each as in 2,1.", metavar="N")
    ] = None,
    nk: Annotated[Text, option(text="The delay of the first tap, likewise.", metavar="N")] = None,
    method: Annotated[
        Method, option(text="The criterion; auto chooses on held-out data.")
    ] = Method.auto,
    time: Annotated[
        Text, option(text="The column of times; by default, that of dates.", metavar="NAME")
    ] = None,
    holdout: Annotated[
        float, option(text="The last share of each record, kept for scoring.", metavar="SHARE")
    ] = 0,
    noise: Annotated[
        Text,
        option(
            text="Bound each coefficient's error, if outputs err by at most this.", metavar="SIZE"
        ),
    ] = None,
    input_noise: Annotated[
        Text, option(text="The same for the inputs; by default 0.", metavar="SIZE")
    ] = None,
    outliers: Annotated[
        int | None,
        option(text="Bad readings that --noise allows, beside those found.", metavar="N"),
    ] = None,
    balance: Annotated[
        Balance,
        option(text="For ARX: turn down far-out equations; auto does if they drag the fit."),
    ] = Balance.auto,
    norm: Norm = 2,
    dead_zone: DeadZone = 0,
    intercept: Intercept = True,
    sheet: Sheet = None,
    header: Header = None,
    skip_lines: SkipLines = None,
    drop_missing: Drop = False,
    json: Json = False,
    csv: Coefficients = None,
    rows: Rows = None,
    plot: Plot = None,
) -> None:
    """Identify a dynamic model from records with noise and faults.

    Orders that are not given are searched. NAMES are parted by commas, in any letter case; *
    stands for any text.

    \b
    Example:
      certest identify record.csv --input heater --output temperature --holdout 0.3
    """
    with reported():
        from certest.cli.identify import Sensors, run

        fitting = {
            "method": method.value,
            "holdout": holdout,
            "norm": norm,
            "dead_zone": dead_zone,
            "fit_intercept": intercept,
            "balance": balance_setting(balance),
        }
        run(
            records,
            (na, nb, nk),
            fitting,
            Sensors(noise, input_noise, outliers),
            Outputs(json, csv, plot, rows=rows),
            inputs=inputs or (),
            outputs=outputs or (),
            time=time,
            drop_missing=drop_missing,
            sheet=sheet,
            header=header,
            skip_lines=skip_lines,
        )
