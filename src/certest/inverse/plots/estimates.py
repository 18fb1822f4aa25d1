"""Figures of a design and of its estimates."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from certest.common.plots.panels import (
    MOST_NAMED,
    MOST_PANELS,
    axis_positions,
    label_text,
    panel_grid,
    with_legend,
)
from certest.common.plots.style import PALETTE, WIDTH, NotebookFigure, styled
from certest.common.wording import rounded_up
from certest.inverse.plots.interval_panels import certified_label, draw_intervals

_PARTS = {"bias": "bias", "noise": "noise", "uncertainty": "matrix uncertainty"}


@styled()
def design(estimator: Any, radii: dict[str, float]) -> Figure:
    """The `radii` of the designs that were tried, the `estimator`'s first, and of each quantity."""
    if outdated := estimator.notes.get("outdated"):
        raise ValueError(outdated)
    heights = [0.7 + 0.4 * len(radii)] + [1.8] * (len(estimator.problem.B) > 1)
    figure = NotebookFigure(figsize=(WIDTH, 0.8 + sum(heights)))
    top, *rest = figure.subplots(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    split = getattr(estimator, "split", None)
    has_sources = split and estimator.contrast.any()
    _draw_radii(top, radii | {"ignoring the data": estimator.trivial_radius}, has_sources and split)
    for panel in rest:
        _draw_quantities(panel, estimator)
    return figure


def _draw_radii(panel: Axes, bars: dict[str, float], split: Any) -> None:
    colours = [PALETTE[0]] + ["0.75"] * (len(bars) - 1)
    drawn = panel.barh(list(bars), list(bars.values()), 0.6, color=colours)
    panel.bar_label(drawn, [rounded_up(radius) for radius in bars.values()], padding=3)
    if split:
        for at, (name, size) in enumerate(split.items()):
            left, label = sum(list(split.values())[:at]), _PARTS[name]
            label = f"{label} {size / sum(split.values()):.0%}"
            panel.barh(0, size, 0.6, left=left, color=PALETTE[at], label=label)
        panel.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    panel.invert_yaxis()
    panel.margins(x=0.1)
    panel.grid(False, axis="y")
    panel.set_xlabel("certified radius")


def _draw_quantities(panel: Axes, estimator: Any) -> None:
    names = estimator.notes.get("targets")
    count, (least, greatest) = len(estimator.radii), estimator.prior_ranges
    x = axis_positions(panel, pd.Index(names) if names else pd.RangeIndex(1, count + 1))
    style = "o" if count <= MOST_NAMED else "-"
    panel.plot(x, (greatest - least) / 2, style, color="0.6", label="ignoring the data")
    panel.plot(x, estimator.radii, style, color=PALETTE[0], label="certified")
    panel.set(xlabel="quantity", ylabel="largest error", ylim=(0, None))
    panel.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)


@styled()
def batch(found: Any, rows: pd.Index, quantities: pd.Index, log: bool | None = None) -> Figure:
    """A flat batch of results: a panel for each quantity or, if many, for each observation."""
    by_quantity = len(quantities) <= MOST_NAMED and len(rows) > 1
    count = len(quantities) if by_quantity else min(len(rows), MOST_PANELS)
    columns = 1 if count <= 3 else 2 if count <= 6 else 3
    figure, panels = panel_grid(count, columns)
    arrays, band = (found.estimate, found.lower, found.upper), certified_label(found.estimator)
    for at, panel in enumerate(panels):
        if by_quantity:
            estimate, lower, upper = (array[:, at] for array in arrays)
            draw_intervals(panel, rows, estimate, lower, upper, found.contradicts, band, log, False)
            name = quantities[at]
            panel.set_title(
                label_text(f"x{name}" if isinstance(quantities, pd.RangeIndex) else name)
            )
        else:
            estimate, lower, upper = (array[at] for array in arrays)
            marked = np.full(len(quantities), found.contradicts[at])
            draw_intervals(panel, quantities, estimate, lower, upper, marked, band, log)
            panel.set_title(label_text(f"{rows.name} {rows[at]}"))
        panel.tick_params(labelbottom=at >= count - columns)
    title = label_text((rows if by_quantity else quantities).name)
    if not by_quantity and len(rows) > count:
        title += f" (the first {count} of {len(rows):,} estimates)"
    figure.supxlabel(title, fontsize=9)
    return with_legend(figure)
