"""Figures of an identified model."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from certest.plots.panels import (
    MOST_DRAWN,
    MOST_PANELS,
    draw_crosses,
    label_text,
    panel_grid,
    pinned,
    with_legend,
)
from certest.plots.style import PALETTE, styled


@styled()
def identification(
    measured: pd.DataFrame, simulated: pd.DataFrame, residuals: pd.DataFrame, flagged: np.ndarray
) -> Figure:
    """For each output, the record beside a free run of the model, and the equations' residuals."""
    figure, panels = panel_grid(2 * min(measured.shape[1], MOST_PANELS), 1, height=1.4)
    joined = measured.index.nlevels > 1
    x: Any = np.arange(len(measured)) if joined else measured.index.to_numpy()
    thin: dict[str, Any] = {"linewidth": 0.7, "rasterized": len(x) > MOST_DRAWN}
    for at, (upper, lower) in enumerate(zip(panels[::2], panels[1::2], strict=True)):
        errors = residuals.iloc[:, at].to_numpy()
        record = pinned(measured.iloc[:, at].to_numpy(), flagged)
        upper.plot(x, record, color="0.45", label="measured", **thin)
        (low, high), run = upper.get_ylim(), simulated.iloc[:, at].to_numpy()
        # An unstable run must not flatten the record.
        run = np.where(np.abs(run - (low + high) / 2) <= high - low, run, np.nan)
        upper.plot(x, run, color=PALETTE[0], label="model, from the inputs alone", **thin)
        lower.plot(x, pinned(errors, flagged), color="0.45", **thin)
        draw_crosses(lower, x, errors, flagged, "treated as an outlier", 4)
        upper.set_ylabel(label_text(measured.columns[at]))
        lower.set_ylabel("one-step residual")
    panels[-1].set_xlabel(
        "equation, over all records" if joined else label_text(measured.index.name)
    )
    figure.align_ylabels()
    return with_legend(figure)
