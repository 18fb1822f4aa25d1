"""The options of `certest regress`, `identify` and `predict`.

Each command imports its work when it is called, so that `--help` answers at once.
"""

from enum import StrEnum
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
    Names,
    Noise,
    Norm,
    Outliers,
    Plot,
    Rows,
    Save,
    Sheet,
    SkipLines,
    WithData,
    balance_setting,
    file,
    names,
    option,
)
from certest.cli.terminal import Outputs, reported

RegressionMethod = StrEnum("RegressionMethod", "lad mm")
PlantMethod = StrEnum("PlantMethod", {"auto": "auto", "arx": "arx", "output_error": "output-error"})
Text = str | None


def regress(
    table: Annotated[Path, typer.Argument(help="A CSV or .xlsx table.")],
    response: Annotated[Names, names("--response", "-y", text="The columns to explain.")] = None,
    predictors: Annotated[
        Names,
        names(
            "--predictors",
            "--predictor",
            "-x",
            text="By default, all other columns but empty ones, identifiers and unique text.",
        ),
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
        RegressionMethod,
        option(
            text="Least absolute deviations, or the more efficient MM-estimate, which takes no "
            "--quantile, --balance, --norm or --dead-zone."
        ),
    ] = RegressionMethod.lad,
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
    save: Save = None,
    with_data: WithData = False,
) -> None:
    """Fit a regression, and certify how many outliers it survives.

    NAMES are separated by commas, in any letter case; * stands for any text.

    \b
    Examples:
      certest regress data.csv --response yield
      certest regress data.csv --formula "yield ~ log(dose) + site" --plot fit.png
      certest regress data.csv -y yield --quantile 0.9 --save model.npz
      certest regress data.csv -y yield --method mm --noise 0.5 --outliers 10
    """
    with reported():
        from certest.cli.regress import Fitting, run

        weighting = balance_setting(balance)
        run(
            table,
            Fitting(norm, dead_zone, intercept, weighting, noise, outliers, method.value, quantile),
            Outputs(json, csv, plot, rows, save, with_data=with_data),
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
        PlantMethod, option(text="The criterion; auto chooses on held-out data.")
    ] = PlantMethod.auto,
    time: Annotated[
        Text,
        option(
            text="The column of times. By default, one of dates, or of evenly spaced numbers with "
            "a name such as time or t.",
            metavar="NAME",
        ),
    ] = None,
    holdout: Annotated[
        float, option(text="The last share of each record, kept for scoring.", metavar="SHARE")
    ] = 0,
    noise: Annotated[
        Text,
        option(
            text="With the orders given, certify intervals if the outputs err by at most this: "
            "one number, or one for each as in 0.1,0.5.",
            metavar="SIZE",
        ),
    ] = None,
    input_noise: Annotated[
        Text, option(text="The same for the inputs; by default 0.", metavar="SIZE")
    ] = None,
    outliers: Annotated[
        int | None,
        option(text="Readings that may err by more than --noise.", metavar="N"),
    ] = None,
    except_faults: Annotated[
        bool, option("--except-faults", text="The listed faults may err by more, too.")
    ] = False,
    stable: Annotated[
        bool, option("--stable", text="The bounds may assume that the plant is stable.")
    ] = False,
    check_inputs: Annotated[
        bool, option("--check-inputs", text="Also look for spikes in the inputs.")
    ] = False,
    time_limit: Annotated[
        float | None, option(text="Then keep the best model so far.", metavar="SECONDS")
    ] = None,
    balance: Annotated[
        Balance,
        option(text="For ARX: down-weight far-out equations; auto does if they bias the fit."),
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
    save: Save = None,
    with_data: WithData = False,
) -> None:
    """Identify a dynamic model from records with noise and faults.

    Orders that are not given are searched. NAMES are separated by commas, in any letter case; *
    stands for any text. Of two bare columns, the first is the input. With --output alone, there is
    no input.

    Without a column of times, a blank row counts as a lost sample, which needs --drop-missing.

    \b
    Example:
      certest identify record.csv --input heater --output temperature --holdout 0.3
    """
    with reported():
        from certest.cli.identify import SensorOptions, run

        fitting = {
            "method": method.value,
            "holdout": holdout,
            "check_inputs": check_inputs,
            "time_limit": time_limit,
            "norm": norm,
            "dead_zone": dead_zone,
            "fit_intercept": intercept,
            "balance": balance_setting(balance),
        }
        run(
            records,
            (na, nb, nk),
            fitting,
            SensorOptions(noise, input_noise, outliers, except_faults, stable),
            Outputs(json, csv, plot, rows, save, with_data=with_data),
            inputs=inputs or (),
            outputs=outputs or (),
            time=time,
            drop_missing=drop_missing,
            sheet=sheet,
            header=header,
            skip_lines=skip_lines,
        )


def predict(
    model: Annotated[Path, typer.Argument(help="A regression or plant model from --save.")],
    table: Annotated[Path, typer.Argument(help="A table with the model's predictors or inputs.")],
    epsilon: Annotated[
        float,
        option(
            text="The probability that an interval misses. A regression that was saved without "
            "its data has 0.1, 0.05 and 0.01.",
            metavar="P",
        ),
    ] = 0.05,
    label: Annotated[
        Text,
        option(
            "--label",
            "--time",
            text="The column that names the rows or, for a plant, holds the times.",
            metavar="NAME",
        ),
    ] = None,
    steps: Annotated[
        int,
        option(
            text="For a series with no input, the samples to forecast; by default 10.", metavar="N"
        ),
    ] = 0,
    sheet: Sheet = None,
    header: Header = None,
    skip_lines: SkipLines = None,
    drop_missing: Drop = False,
    json: Json = False,
    csv: Annotated[
        Path | None, file("--csv", "-o", text="Write the predictions as CSV; - is standard output.")
    ] = None,
    plot: Plot = None,
) -> None:
    """Apply a saved regression or plant model to a new table, with prediction intervals.

    Columns are found by name, and are encoded by the formula and the categories of the fit. A plant
    is run from its inputs alone; outputs in the table only set its initial state. If the table
    holds the responses, the summary says how many lie within their intervals.

    \b
    Example:
      certest predict model.npz new.csv -o predictions.csv

    \b
    after:
      certest regress data.csv --formula "yield ~ log(dose) + site" --save model.npz
    """
    with reported():
        from certest.cli.predict import run

        run(
            model,
            table,
            epsilon,
            label,
            steps,
            Outputs(json, csv, plot),
            drop_missing=drop_missing,
            sheet=sheet,
            header=header,
            skip_lines=skip_lines,
        )
