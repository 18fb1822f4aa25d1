"""The figure of predictions with their intervals."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from certest.common.intervals import Intervals
from certest.common.plots.panels import (
    MOST_DRAWN,
    MOST_PANELS,
    axis_positions,
    draw_points,
    label_text,
    panel_grid,
    with_legend,
)
from certest.common.plots.style import PALETTE, styled


@styled()
def predictions(found: Intervals, measured: pd.DataFrame) -> Figure:
    """A panel for each output of `found`, (rows, outputs), with any `measured` values."""
    rows, names = measured.index, found.labels["output"][:MOST_PANELS]
    figure, panels = panel_grid(len(names), 1, height=2.2)
    look: dict[str, Any] = {"color": PALETTE[0], "rasterized": len(rows) > MOST_DRAWN}
    for at, (panel, name) in enumerate(zip(panels, names, strict=True)):
        if isinstance(rows, pd.DatetimeIndex):
            x: Any = rows.tz_localize(None).to_numpy()
            panel.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))  # type: ignore[no-untyped-call]
        else:
            x = axis_positions(panel, rows)
        estimate, lower, upper = found.estimate[:, at], found.lower[:, at], found.upper[:, at]
        panel.fill_between(x, lower, upper, step="mid", alpha=0.25, lw=0, label="interval", **look)
        panel.step(x, estimate, where="mid", linewidth=0.8, label="prediction", **look)
        if name in measured:
            values = measured[name].to_numpy()
            outside = np.asarray((values < lower) | (values > upper))
            draw_points(panel, x, values, outside, "measured", "outside", colour="0.25")
        panel.set_ylabel(label_text(name))
    panels[-1].set_xlabel(label_text(rows.name or "row"))
    return with_legend(figure)
