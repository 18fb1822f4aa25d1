"""The options of `certest design`."""

from pathlib import Path
from typing import Annotated

import typer

from certest.cli.options import (
    Bound,
    Criterion,
    Json,
    Kind,
    Plot,
    file,
    option,
)
from certest.cli.terminal import Outputs, reported


def design(
    problem: Annotated[Path, typer.Argument(help="The problem file, in YAML.")],
    output: Annotated[Path | None, file("--output", "-o", text="Save the estimator.")] = None,
    kind: Annotated[
        Kind | None, option(text="best is the least radius. By default, whichever serves better.")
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
    """Design an estimator with certified intervals, or an error radius.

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
        from certest.cli.designing import Request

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
