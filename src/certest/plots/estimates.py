"""Figures of a design and of its estimates."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from certest.common.wording import rounded_up
from certest.plots.intervals import certified_label, draw_intervals
from certest.plots.panels import (
    MOST_NAMED,
    MOST_PANELS,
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
