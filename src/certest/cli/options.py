"""The kinds of option, and the options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

Kind = StrEnum("Kind", "intervals best linear polyhedral")
Bound = StrEnum("Bound", "best paper")
Criterion = StrEnum("Criterion", "radius rms average")
Balance = StrEnum("Balance", "auto none unit isotropic")


def balance_setting(balance: Balance) -> str | None:
    """The library's value for --balance."""
    return None if balance == "none" else balance.value


def option(*flags: str, text: str, metavar: str | None = None) -> Any:
    return typer.Option(*flags, help=text, metavar=metavar)


def names(*flags: str, text: str) -> Any:
    return option(*flags, text=text, metavar="NAMES")


def file(*flags: str, text: str) -> Any:
    return option(*flags, text=text, metavar="FILE")


Names = list[str] | None
Json = Annotated[bool, option("--json", text="Print one JSON object in place of the summary.")]
Plot = Annotated[Path | None, file("--plot", text="Draw the result: .png, .pdf or .svg.")]
Sheet = Annotated[str | None, option(text="The sheet of an .xlsx file.", metavar="NAME")]
Header = Annotated[
    bool | None,
    option(
        "--header/--no-header", text="Whether the first row holds names. By default, found out."
    ),
]
Ignore = Annotated[
    Names, names(text="Columns that are no readings, and may differ within repeats.")
]
Transpose = Annotated[bool, option("--transpose", text="One observation a column.")]
Part = Annotated[
    str | None,
    option("--sheet", "--variable", text="Of an .xlsx, .npz or .mat file.", metavar="NAME"),
]
SkipLines = Annotated[
    str | None, option(text="Lines that are no part of the table, as in 1,3-4.", metavar="LINES")
]
Drop = Annotated[bool, option("--drop-missing", text="Leave out rows with a missing value.")]
Norm = Annotated[float, option(text="The l_p norm across a row's responses.", metavar="P")]
DeadZone = Annotated[float, option(text="Residuals up to this size cost nothing.", metavar="SIZE")]
Balancing = Annotated[
    Balance,
    option(text="auto excludes faults that drag the fit; the others weight far-out rows less."),
]
Intercept = Annotated[bool, option(text="Fit a constant term.")]
Noise = Annotated[
    float | None,
    option(
        text="Certify intervals, if all rows but --outliers err by at most this.", metavar="SIZE"
    ),
]
Outliers = Annotated[
    int | None,
    option(
        text="The most rows, or groups, that may be arbitrary, for exact intervals and --noise.",
        metavar="N",
    ),
]
Coefficients = Annotated[
    Path | None, file("--csv", "-o", text="Write the coefficients as CSV; - is standard output.")
]
Save = Annotated[Path | None, file(text="Save the model as .npz, for certest predict or ce.load.")]
WithData = Annotated[
    bool, option("--with-data", text="Put the fitted rows in the saved model. By default, none is.")
]
Rows = Annotated[Path | None, file(text="Write each row's fit, residual and leverage as CSV.")]
