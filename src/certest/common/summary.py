"""The report that every `summary()` returns, as plain text and as HTML for a notebook."""

import textwrap
from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from certest.common.wording import with_ends

if TYPE_CHECKING:
    import pandas as pd

WIDTH = 88
MOST_COLUMNS = 12


class Section(NamedTuple):
    """Sentences, each line of which is a paragraph, and the table that follows them, if any."""

    text: str
    table: "pd.DataFrame | None" = None


class Summary(str):
    """A report: a string when it is printed, and formatted tables in a notebook.

    The summary of a regression or a plant also holds its numbers in full, as attributes such as
    `coefficients`. The `summary` method of each lists them.

    Parameters
    ----------
    sections : iterable of (str, pandas.DataFrame or None)
        The parts of the report, each a text and the table that follows it.
    findings : object, optional
        An object whose attributes are also those of the summary.

    Attributes
    ----------
    sections : tuple of (str, pandas.DataFrame or None)
        The parts, with their tables as they are printed.

    Examples
    --------
    >>> import certest as ce
    >>> summary = ce.MMRegressor().fit(None, [9.8, 10.1, 10.0, 9.9, 10.2, 99.0]).summary()
    >>> summary.splitlines()[0]
    'MM-estimate on 6 rows, bisquare loss.'
    >>> summary.outliers.index.tolist()
    [5]
    """

    sections: tuple[Section, ...]
    findings: Any

    def __new__(cls, sections: Iterable[tuple[str, Any]], findings: object = None) -> Self:
        parts = tuple(Section(*each) for each in sections)
        summary = super().__new__(cls, "\n\n".join(map(_as_text, parts)))
        summary.sections, summary.findings = parts, findings
        return summary

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.sections, self.findings

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.findings, name):
            raise AttributeError(f"This summary has no attribute {name!r}.")
        return getattr(self.findings, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *getattr(self.findings, "__dict__", ())]

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        # The class keeps MathJax from reading a user's dollar signs as a formula.
        body = "\n".join(map(_as_html, self.sections))
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def assuming(assumptions: Iterable[str]) -> Section:
    """The section that lists what a bound rests on."""
    return Section("\n".join(["It assumes that:", *(f"  - {each}" for each in assumptions)]))


def with_errors(
    estimates: "pd.Series[float]", errors: Any, lower: Any, upper: Any, p_values: Any = None
) -> "pd.DataFrame":
    """The printed table of estimates with their standard errors and 95% intervals."""
    import pandas as pd

    rows = list(map(with_ends, estimates, lower, upper))
    table = pd.DataFrame(rows, estimates.index, ["estimate", "2.5%", "97.5%"])
    shown = [
        with_ends(error, 0, 0, high - low)[0]
        for error, low, high in zip(errors, lower, upper, strict=True)
    ]
    table.insert(1, "standard error", shown)
    if p_values is not None:
        table["p-value"] = list(map(p_value, p_values))
    return table


def p_value(value: float) -> str:
    """Two significant digits, or an upper bound where the approximation cannot give them."""
    return "<0.0001" if value < 1e-4 else f"{value:.2g}"


def wrapped(lines: Iterable[str]) -> str:
    """Break each line at `WIDTH`. An item of a list, which starts with "  - ", keeps its indent."""
    indents = ((line, "    " * line.startswith("  - ")) for line in lines)
    return "\n".join(
        textwrap.fill(line, WIDTH, subsequent_indent=indent, break_on_hyphens=False)
        for line, indent in indents
    )


def _as_text(section: Section) -> str:
    parts = [wrapped(section.text.split("\n"))]
    if section.table is not None:
        parts += map(str.rstrip, section.table.to_string(max_cols=MOST_COLUMNS).splitlines())
    return "\n".join(filter(None, parts))


def _as_html(section: Section) -> str:
    text = "<p>" + escape(section.text).replace("\n", "<br>") + "</p>"
    return text if section.table is None else text + section.table.to_html(max_cols=MOST_COLUMNS)
