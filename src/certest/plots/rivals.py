"""Figures of the studies that set certest beside the usual tools."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter

from certest.common.checks import Array
from certest.common.plots.style import PALETTE, TIGHT_LEGEND, WIDTH, plain, styled

MARKERS = "os^Dv<>p"
TITLES = {"error": "r.m.s. error", "width": "width", "coverage": "observed coverage"}


@styled()
def scoreboard(table: pd.DataFrame, axes: list[str], level: float) -> Figure:
    """Draw each method's error, width and coverage, with a marker for each point of the sweep."""
    methods = list(dict.fromkeys(table["method"]))
    points = list(table.groupby(axes, sort=False)) if axes else [((), table)]
    pitch = 0.12 + 0.04 * min(len(points), 6)
    figure = Figure(figsize=(WIDTH, 0.8 + pitch * len(methods)))
    panels = figure.subplots(1, len(TITLES), sharey=True)
    keys = []
    for place, (values, rows) in enumerate(points):
        look: dict[str, Any] = {
            "color": PALETTE[place % len(PALETTE)],
            "marker": MARKERS[place % len(MARKERS)],
            "linestyle": "none",
            "markersize": 3.8,
        }
        heights = rows["method"].map(methods.index) + 0.75 * ((place + 0.5) / len(points) - 0.5)
        for panel, column in zip(panels, TITLES, strict=True):
            panel.plot(rows[column], heights, **look)
        keys.append(Line2D([], [], label=_label(axes, values), **look))
    for panel, (column, title) in zip(panels, TITLES.items(), strict=True):
        panel.set_title(title)
        panel.grid(axis="y", visible=False)
        panel.tick_params(axis="y", length=0)
        for row, method in enumerate(methods):
            if method.startswith("certest"):
                panel.axhspan(row - 0.5, row + 0.5, color=PALETTE[0], alpha=0.09, linewidth=0)
            panel.axhline(row + 0.5, color="0.85", linewidth=0.5)
        if column != "coverage":
            _logarithmic(panel, table[column])
    panels[0].set_yticks(range(len(methods)), methods)
    panels[0].set_ylim(len(methods) - 0.5, -0.5)
    panels[-1].axvline(level, color="0.3", linewidth=0.7, linestyle="--", zorder=1)
    panels[-1].set(xlim=(-0.05, 1.07), xticks=[0, 0.5, level])
    panels[-1].xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    if axes:
        figure.legend(handles=keys, loc="outside lower center", ncols=4, **TIGHT_LEGEND)
    return figure


@styled()
def unfolded(example: dict[str, Any], level: float) -> Figure:
    """Draw one observation's counts, and beside them each wide bin's interval and true content."""
    figure = Figure(figsize=(WIDTH, 2.6))
    seen, found = figure.subplots(1, 2, width_ratios=[2, 3])
    fine = example["edges"]
    wide = np.linspace(fine[0], fine[-1], len(example["truth"]) + 1)
    middles, step = (wide[1:] + wide[:-1]) / 2, wide[1] - wide[0]
    seen.stairs(example["counts"], fine, fill=True, color="0.7")
    seen.set(title="Observed: smeared Poisson counts", xlabel="measured value", ylabel="events")
    lower, upper = example["lower"], example["upper"]
    bars = found.bar(middles, upper - lower, 0.94 * step, lower, color=PALETTE[0], alpha=0.35)
    truth = found.hlines(example["truth"], middles - 0.47 * step, middles + 0.47 * step, "0.1")
    (estimate,) = found.plot(middles, example["estimate"], "o", color=PALETTE[0], clip_on=False)
    found.set(title=f"Unfolded: all intervals hold together, at {level:.0%}", xlabel="true value")
    found.set_ylabel("events in a wide bin")
    found.legend([bars, estimate, truth], ["certified interval", "estimate", "truth"])
    for panel in (seen, found):
        panel.set(xlim=fine[[0, -1]], yscale="log" if example["falls"] else "linear")
        panel.grid(visible=False)
    return figure


@styled()
def gallery(pictures: dict[str, Array]) -> Figure:
    """Draw pictures in [0, 1] side by side."""
    figure = Figure(figsize=(WIDTH, 0.25 + WIDTH / len(pictures)))
    for panel, (name, picture) in zip(
        figure.subplots(1, len(pictures)), pictures.items(), strict=True
    ):
        panel.imshow(picture, cmap="gray", vmin=0, vmax=1, interpolation="none")
        panel.set_title(name.partition(",")[0])
        panel.set_axis_off()
    return figure


def _label(axes: list[str], values: Any) -> str:
    pairs = zip(axes, values, strict=True)
    return plain(", ".join(f"{axis}: {value}" for axis, value in pairs))


def _logarithmic(panel: Axes, values: pd.Series) -> None:
    """A log scale of a decade or more, with plain numbers at its ticks."""
    shown = values[np.isfinite(values) & (values > 0)]
    if shown.empty:
        return
    spread = shown.max() / shown.min()
    margin = max(1.3, np.sqrt(10 / spread))
    panel.set(xscale="log", xlim=(shown.min() / margin, shown.max() * margin))
    panel.xaxis.set_major_locator(
        LogLocator(subs=(1, 2, 5) if spread < 12 else (1, 3) if spread < 40 else (1,))
    )
    panel.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    panel.xaxis.set_minor_formatter(NullFormatter())
