"""The `certest` program."""

from typing import Annotated

import typer

from certest.cli.fitting_commands import identify, predict, regress
from certest.cli.inverse_commands import calibrate, design, recover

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
      certest calibrate problem.yaml standards.csv truths.csv -o estimator.npz
      certest recover estimator.npz observations.csv
      certest regress data.csv --response yield --save model.npz
      certest predict model.npz new.csv
      certest identify record.csv --input heater --output temperature
    """


for command in (design, calibrate, recover, regress, identify, predict):
    app.command()(command)
