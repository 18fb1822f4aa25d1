"""The commands and their options. Each imports its work only when it runs."""

from pathlib import Path
from typing import Annotated

import typer

from certest.cli.options import (
    Balancing,
    Bound,
    Coefficients,
    Criterion,
    DeadZone,
    Drop,
    Intercept,
    Json,
    Kind,
    ModelBalance,
    Names,
    Noise,
    Norm,
    Outliers,
    Plot,
    Rows,
    Sheet,
    file,
    names,
    option,
)
from certest.cli.terminal import Outputs, reported

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"certest {version('certest')}")
        raise typer.Exit


@app.callback()
def certest(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Robust estimation with certified error bounds.

    \b
    Examples:
      certest design problem.yaml -o estimator.npz
      certest recover estimator.npz observations.csv
      certest regress data.csv --response yield
      certest identify record.csv --input heater --output temperature
    """


@app.command()
def design(
    problem: Annotated[Path, typer.Argument(help="The problem file, in YAML.")],
    output: Annotated[Path | None, file("--output", "-o", text="Save the estimator.")] = None,
    kind: Annotated[
        Kind | None, option(text="best designs both. By default best, or linear if large.")
    ] = None,
    epsilon: Annotated[
        float | None,
        option(text="The chance of an error past the radius: the file's, or 0.05.", metavar="P"),
    ] = None,
    bound: Annotated[Bound, option(text="The tightest bound, or the paper's.")] = Bound.best,
    criterion: Annotated[
        Criterion, option(text="rms: the linear estimate of least mean-square error.")
    ] = Criterion.radius,
    solver: Annotated[
        str, option(text="native, clarabel, scs, cvxopt or mosek.", metavar="NAME")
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
    """Design an estimator, and certify its error radius.

    Ctrl-C stops the search, and keeps the best estimator so far with a valid radius.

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
        from certest.cli.design import Request, run

        request = Request(
            kind and kind.value,
            epsilon,
            bound.value,
            criterion.value,
            solver,
            tol,
            time_limit,
            seed,
        )
        run(problem, request, Outputs(json, csv, plot, estimator=output))


@app.command()
def recover(
    estimator: Annotated[Path, typer.Argument(help="The file that `design` saved.")],
    observations: Annotated[Path, typer.Argument(help="A table or array, one observation a row.")],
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
        file("--csv", "--output", "-o", text="Write the estimates as CSV; - is standard output."),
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


@app.command()
def regress(
    table: Annotated[Path, typer.Argument(help="A CSV or .xlsx table with a header.")],
    response: Annotated[Names, names("--response", "-y", text="The columns to explain.")] = None,
    predictors: Annotated[
        Names, names("--predictors", "--predictor", "-x", text="By default, all other columns.")
    ] = None,
    formula: Annotated[str | None, option(text='As in "y ~ log(x) * g".', metavar="TEXT")] = None,
    ignore: Annotated[Names, names(text="Columns to leave out.")] = None,
    category: Annotated[Names, names(text="Columns whose numbers are categories.")] = None,
    weights: Annotated[str | None, option(text="The column of weights.", metavar="NAME")] = None,
    label: Annotated[str | None, option(text="The column that names rows.", metavar="NAME")] = None,
    balance: Balancing = None,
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
    """Fit a regression, and certify how many outliers it survives.

    NAMES are parted by commas, in any letter case; * stands for any text.

    \b
    Examples:
      certest regress data.csv --response yield
      certest regress data.csv --formula "yield ~ log(dose) + site" --plot fit.png
    """
    with reported():
        from certest.cli.fits import Fitting
        from certest.cli.regress import run

        run(
            table,
            Fitting(norm, dead_zone, intercept, balance and balance.value, noise, outliers),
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
        )


@app.command()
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
