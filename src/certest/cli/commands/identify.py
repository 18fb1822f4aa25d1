"""The options of `certest identify`."""

from pathlib import Path
from typing import Annotated

import typer

from certest.cli.options import (
    Coefficients,
    DeadZone,
    Drop,
    Intercept,
    Json,
    ModelBalance,
    Names,
    Noise,
    Norm,
    Outliers,
    Plot,
    Rows,
    Sheet,
    names,
    option,
)
from certest.cli.terminal import Outputs, reported


def identify(
    records: Annotated[list[Path], typer.Argument(help="Tables with one sample a row.")],
    inputs: Annotated[Names, names("--input", "-u", text="By default u, u1, u2, ...")] = None,
    outputs: Annotated[Names, names("--output", "-y", text="By default y, y1, y2, ...")] = None,
    na: Annotated[int, option(text="Past outputs; 0 gives an FIR model.", metavar="N")] = 2,
    nb: Annotated[int, option(text="Taps of each input.", metavar="N")] = 2,
    nk: Annotated[int, option(text="The delay of the first tap.", metavar="N")] = 1,
    time: Annotated[
        str | None, option(text="The column of times, checked for gaps.", metavar="NAME")
    ] = None,
    holdout: Annotated[
        float, option(text="The last share of each record, kept for scoring.", metavar="SHARE")
    ] = 0,
    balance: Annotated[
        ModelBalance, option(text="Turn down far-out equations; auto does if faults drag the fit.")
    ] = ModelBalance.auto,
    norm: Norm = 2,
    dead_zone: DeadZone = 0,
    intercept: Intercept = True,
    noise: Noise = None,
    outliers: Outliers = None,
    sheet: Sheet = None,
    drop_missing: Drop = False,
    json: Json = False,
    csv: Coefficients = None,
    rows: Rows = None,
    plot: Plot = None,
) -> None:
    """Identify an ARX model from records with faults.

    NAMES are parted by commas, in any letter case; * stands for any text.

    \b
    Example:
      certest identify record.csv --input heater --output temperature --nk 3
    """
    with reported():
        from certest.cli.fits import Fitting
        from certest.cli.identify import run

        run(
            records,
            (na, nb, nk),
            holdout,
            Fitting(norm, dead_zone, intercept, balance.value, noise, outliers),
            Outputs(json, csv, plot, rows=rows),
            inputs=inputs or (),
            outputs=outputs or (),
            time=time,
            drop_missing=drop_missing,
            sheet=sheet,
        )
