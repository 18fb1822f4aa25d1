"""Figures of a design and of its estimates."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from certest.common.checks import Array
from certest.common.wording import rounded_up
from certest.plots.panels import (
    MOST_DRAWN,
    MOST_NAMED,
    MOST_PANELS,
    axis_positions,
    draw_points,
    label_text,
    panel_grid,
    with_legend,
)
from certest.plots.style import PALETTE, WIDTH, styled

_PARTS = {"bias": "bias", "noise": "noise", "uncertainty": "matrix uncertainty"}


@styled()
def design(radii: dict[str, float], trivial: float, split: dict[str, float] | None) -> Figure:
    """Each design's radius beside that of ignoring the data; the first is shown by its sources."""
    bars = radii | {"ignoring the data": trivial}
    figure = Figure(figsize=(WIDTH, 1.1 + 0.4 * len(bars)))
    panel = figure.subplots()
    colours = [PALETTE[0]] + ["0.75"] * (len(bars) - 1)
    drawn = panel.barh(list(bars), list(bars.values()), 0.6, color=colours)
    panel.bar_label(drawn, [rounded_up(radius) for radius in bars.values()], padding=3)
    if split:
        for at, (name, size) in enumerate(split.items()):
            left, label = sum(list(split.values())[:at]), _PARTS[name]
            label = f"{label} {size / sum(split.values()):.0%}"
            panel.barh(0, size, 0.6, left=left, color=PALETTE[at], label=label)
        figure.legend(loc="outside upper center", ncols=3)
    panel.invert_yaxis()
    panel.margins(x=0.1)
    panel.grid(False, axis="y")
    panel.set_xlabel("certified radius")
    return figure


@styled()
def estimates(table: pd.DataFrame, reach: Array, contradicts: np.ndarray, epsilon: float) -> Figure:
    """Estimates within +- `reach`: a panel for each quantity or, if many, each estimate."""
    by_quantity = table.shape[1] <= MOST_NAMED and len(table) > 1
    count = table.shape[1] if by_quantity else min(len(table), MOST_PANELS)
    figure, panels = panel_grid(count, 1 if count <= 3 else 2 if count <= 6 else 3)
    band = f"certified with probability {100 * (1 - epsilon):.10g}%"
    for at, panel in enumerate(panels):
        if by_quantity:
            series, width, marked = table.iloc[:, at], reach[at], contradicts
            panel.set_title(label_text(table.columns[at]))
        else:
            series, width, marked = table.iloc[at], reach, np.full(len(reach), contradicts[at])
            panel.set_title(label_text(f"{table.index.name} {table.index[at]}"))
        x, y = axis_positions(panel, series.index), series.to_numpy()
        low, high = (np.where(marked, np.nan, y + sign * width) for sign in (-1, 1))
        shade: dict[str, Any] = {"color": PALETTE[0], "alpha": 0.25, "label": band}
        if marked.all():
            shade["label"] = None
        if len(y) > MOST_NAMED and not by_quantity and np.min(width) > np.ptp(y) > 0:
            wide = f"{band}: within {rounded_up(np.max(width))}, too wide to draw"
            panel.plot([], [], " ", label=shade["label"] and wide)
        elif len(x) <= 60:
            panel.vlines(x, low, high, linewidth=min(8, 90 / len(x)), **shade)
        else:
            panel.fill_between(x, low, high, linewidth=0, rasterized=len(x) > MOST_DRAWN, **shade)
        line = "none" if by_quantity or len(x) <= MOST_NAMED else "-"
        draw_points(panel, x, y, marked, "estimate", "contradicts the model", line)
    figure.supxlabel(label_text(table.index.name) if by_quantity else "quantity", fontsize=9)
    if not by_quantity and len(table) > count:
        figure.supxlabel(f"quantity (the first {count} of {len(table):,} estimates)", fontsize=9)
    return with_legend(figure)
