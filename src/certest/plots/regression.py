"""The figures of the regression studies."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from certest.common.plots.style import PALETTE, TIGHT_LEGEND, WIDTH, styled

METHODS: dict[str, dict[str, Any]] = {
    "LAD": {"color": PALETTE[0], "marker": "o"},
    "LAD, unit rows": {"color": PALETTE[4], "marker": "D"},
    "LAD, isotropic": {"color": PALETTE[2], "marker": "s"},
    "Huber": {"color": PALETTE[1], "marker": "^"},
    "least squares": {"color": PALETTE[3], "marker": "x"},
}
GAINS: dict[str, dict[str, Any]] = {
    "paper_threshold": {"label": r"paper, with $T(\xi)$", "color": PALETTE[1], "linestyle": "--"},
    "paper_remark_5": {
        "label": "paper, Remark 5 (not valid in general)",
        "color": PALETTE[4],
        "linestyle": "-.",
    },
    "certified": {"label": "certified here", "color": PALETTE[0]},
    "attained": {
        "label": "attained by a fit",
        "color": "0.15",
        "linestyle": "none",
        "marker": ".",
        "markersize": 2.5,
    },
}
CERTIFIED: dict[str, Any] = {"linewidth": 0.8, "linestyle": "-", "zorder": 1.5}
BREAKS: dict[str, Any] = {"linewidth": 0.8, "linestyle": ":", "zorder": 1.5}
THEOREM_2: dict[str, Any] = {"linewidth": 0.8, "linestyle": "--"}
NAMES = {
    "stackloss": "stack loss",
    "engel": "Engel",
    "foodexp": "food expenditure",
    "gaussian": "Gaussian",
}


@styled()
def gains(table: pd.DataFrame, axes: list[str]) -> Figure:
    """Draw the paper's two bounds of the gain, ours, and the gain that attacks attain."""
    figure = Figure()
    for panel, rows in _panels(figure, table, axes):
        for column, style in GAINS.items():
            panel.plot(rows["share"], rows[column], **style)
        panel.set(yscale="log", title=rf"{panel.get_title()}, $\xi$ = {rows['xi'].iloc[0]:.4f}")
    figure.supylabel("error for each unit of dense noise", fontsize="medium")
    _legend(figure, figure.axes[0].get_legend_handles_labels()[0])
    return figure


@styled()
def recovery(table: pd.DataFrame, axes: list[str]) -> Figure:
    """Draw each method's rate of recovery, with its certified and breaking shares of outliers."""
    figure = Figure()
    for panel, rows in _panels(figure, table, axes):
        for method, curve in rows.groupby("method", sort=False):
            style = METHODS[str(method)]
            panel.plot(curve["share"], curve["recovered"], label=method, markersize=3, **style)
            if "certified_share" in curve and curve["certified_share"].notna().all():
                safe, broken = curve[["certified_share", "breaking_share"]].iloc[0]
                panel.axvspan(safe, broken, color=style["color"], alpha=0.12, linewidth=0)
                panel.axvline(safe, color=style["color"], **CERTIFIED)
                panel.axvline(broken, color=style["color"], **BREAKS)
        panel.yaxis.set_major_formatter(PercentFormatter(1))
    figure.supylabel("trials recovered", fontsize="medium")
    marks = [_key("certified count", CERTIFIED), _key("breaking count", BREAKS)]
    _legend(figure, figure.axes[0].get_legend_handles_labels()[0] + marks)
    return figure


@styled()
def public_data(points: list[dict[str, Any]]) -> Figure:
    """Draw a row for each data set: its fits, and the share of the loss that d rows can carry."""
    figure = Figure(figsize=(WIDTH, 0.4 + 2.2 * len(points)))
    grid = figure.subplots(len(points), 2, squeeze=False)
    for (left, right), point in zip(grid, points, strict=True):
        name = NAMES[point["values"]["data"]]
        if len(point["data"]["columns"]) == 1:
            _draw_lines(left, point)
            left.set_title(f"{name}: fits")
        else:
            _draw_residuals(left, point)
            left.set_title(f"{name}: residuals")
        _draw_shares(right, point)
        right.set_title(f"{name}: certified counts, of {len(point['data']['y'])} rows")
    methods = dict.fromkeys(method for point in points for method in point["estimates"])
    keys = [Line2D([], [], label=method, **METHODS[method]) for method in methods]
    _legend(figure, [*keys, _key("LAD by Theorem 2", THEOREM_2, METHODS["LAD"]["color"])])
    return figure


def _draw_lines(panel: Axes, point: dict[str, Any]) -> None:
    data = point["data"]
    panel.plot(data["X"], data["y"], ".", color="0.55", markersize=3, markeredgewidth=0)
    ends = np.array([data["X"].min(), data["X"].max()])
    for method, (slope, intercept) in point["estimates"].items():
        panel.plot(ends, slope * ends + intercept, markevery=[1], **METHODS[method])
    panel.set(xlabel=data["columns"][0], ylabel=NAMES.get(data["response"], data["response"]))


def _draw_residuals(panel: Axes, point: dict[str, Any]) -> None:
    panel.axhline(0, color="0.45", linewidth=0.6)
    for place, (method, residuals) in enumerate(point["residuals"].items()):
        rows = np.arange(len(residuals)) + 0.75 + 0.5 * (place + 0.5) / len(point["residuals"])
        panel.plot(rows, residuals, linestyle="none", markersize=2.8, **METHODS[method])
    panel.set(xlabel="row", ylabel="residual")
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))


def _draw_shares(panel: Axes, point: dict[str, Any]) -> None:
    panel.axhline(0.5, color="0.15", linewidth=0.6)
    breaks = [bounds["counts"]["breaks_at"] for bounds in point["bounds"].values()]
    for method, bounds in point["bounds"].items():
        shares, count = bounds["shares"], bounds["counts"]["max_outliers"]
        panel.plot(shares, markevery=[count], **METHODS[method])
        if method == "LAD":
            panel.axline((0, 0), slope=shares[1], color=METHODS[method]["color"], **THEOREM_2)
        panel.plot([count] * 2, [0, shares[count]], color=METHODS[method]["color"], linewidth=0.5)
        panel.annotate(str(count), (count, 0), (3, 3), textcoords="offset points")
    panel.set(xlim=(0, 1.15 * max(breaks, default=1)), ylim=(0, 0.65))
    panel.set(xlabel="outliers $d$", ylabel="share of the loss $r(d)$")
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))


def _panels(
    figure: Figure, table: pd.DataFrame, axes: list[str]
) -> Iterator[tuple[Axes, pd.DataFrame]]:
    """Yield a panel, against the share of outliers, and its rows for each point of the sweep."""
    groups = list(table.groupby(axes, sort=False)) if axes else [((), table)]
    columns = min(2, len(groups))
    lines = -(-len(groups) // columns)
    figure.set_size_inches(WIDTH, 0.7 + 1.9 * lines)
    for place, (values, rows) in enumerate(groups):
        first = figure.axes[0] if figure.axes else None
        panel = figure.add_subplot(lines, columns, place + 1, sharex=first, sharey=first)
        panel.set_title(", ".join(map(_setting, axes, values)))
        panel.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        if place >= len(groups) - columns:
            panel.set_xlabel("share of outliers")
        yield panel, rows


def _setting(axis: str, value: object) -> str:
    return f"{NAMES.get(value, value)} {axis}" if isinstance(value, str) else f"{axis} = {value}"


def _key(label: str, style: dict[str, Any], colour: Any = "0.15") -> Line2D:
    return Line2D([], [], label=label, color=colour, **style)


def _legend(figure: Figure, handles: list[Any]) -> None:
    figure.legend(handles=handles, loc="outside upper center", ncols=len(handles), **TIGHT_LEGEND)
