"""The options of `certest regress`."""

from pathlib import Path
from typing import Annotated

import typer

from certest.cli.options import (
    Balance,
    Balancing,
    Coefficients,
    DeadZone,
    Drop,
    Header,
    Intercept,
    Json,
    Method,
    Names,
    Noise,
    Norm,
    Outliers,
    Plot,
    Rows,
    Sheet,
    SkipLines,
    balance_setting,
    names,
    option,
)
from certest.cli.terminal import Outputs, reported


def regress(
    table: Annotated[Path, typer.Argument(help="A CSV or .xlsx table.")],
    response: Annotated[Names, names("--response", "-y", text="The columns to explain.")] = None,
    predictors: Annotated[
        Names, names("--predictors", "--predictor", "-x", text="By default, all other columns.")
    ] = None,
    formula: Annotated[str | None, option(text='As in "y ~ log(x) * g".', metavar="TEXT")] = None,
    ignore: Annotated[Names, names(text="Columns to leave out.")] = None,
    category: Annotated[Names, names(text="Columns whose numbers are categories.")] = None,
    weights: Annotated[str | None, option(text="The column of weights.", metavar="NAME")] = None,
    label: Annotated[str | None, option(text="The column that names rows.", metavar="NAME")] = None,
    groups: Annotated[
        str | None, option(text="The column that marks rows which belong together.", metavar="NAME")
    ] = None,
    method: Annotated[
        Method, option(text="Least absolute deviations, or the more efficient MM-estimate.")
    ] = Method.lad,
    quantile: Annotated[
        float | None, option(text="Fit this quantile, such as 0.9, of the response.", metavar="Q")
    ] = None,
    balance: Balancing = Balance.auto,
    norm: Norm = 2,
    dead_zone: DeadZone = 0,
    intercept: Intercept = True,
    noise: Noise = None,
    outliers: Outliers = None,
    sheet: Sheet = None,
    header: Header = None,
    skip_lines: SkipLines = None,
    drop_missing: Drop = False,
    json: Json = False,
    csv: Coefficients = None,
    rows: Rows = None,
    plot: Plot = None,
) -> None:
    """Fit a regression, and certify how many outliers it survives.

    NAMES are parted by commas, in any letter case; * stands for any text.

    \b
    Examples:
      certest regress data.csv --response yield
      certest regress data.csv --formula "yield ~ log(dose) + site" --plot fit.png
      certest regress data.csv -y yield --quantile 0.9
      certest regress data.csv -y yield --method mm --noise 0.5 --outliers 10
    """
    with reported():
        from certest.cli.regress import Fitting, run

        weighting = balance_setting(balance)
        run(
            table,
            Fitting(norm, dead_zone, intercept, weighting, noise, outliers, method.value, quantile),
            Outputs(json, csv, plot, rows=rows),
            responses=response or (),
            predictors=predictors or (),
            formula=formula,
            ignore=ignore or (),
            categories=category or (),
            weights=weights,
            label=label,
            drop_missing=drop_missing,
            sheet=sheet,
            groups=groups,
            header=header,
            skip_lines=skip_lines,
        )
