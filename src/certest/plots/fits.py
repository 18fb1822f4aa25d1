"""Figures of a fitted regression."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from certest.common.checks import Array
from certest.plots.panels import MOST_PANELS, draw_points, label_text, panel_grid, with_legend
from certest.plots.style import styled


@styled()
def regression(
    X: pd.DataFrame,
    y: pd.DataFrame,
    residuals: pd.DataFrame,
    flagged: np.ndarray,
    leverages: Array,
) -> Figure:
    """For each response, the fit, and the residuals against leverage."""
    figure, panels = panel_grid(2 * min(y.shape[1], MOST_PANELS), 2, height=2.4, shared=False)
    for at, (left, right) in enumerate(zip(panels[::2], panels[1::2], strict=True)):
        name, observed = label_text(y.columns[at]), y.iloc[:, at].to_numpy()
        errors = residuals.iloc[:, at].to_numpy()
        fitted = observed - errors
        x = X.iloc[:, 0].to_numpy() if X.shape[1] == 1 else fitted
        ends = [x.argmin(), x.argmax()]
        left.plot(x[ends], fitted[ends], color="0.3", label="fit")
        draw_points(left, x, observed, flagged, "row", "treated as an outlier")
        left.set(
            xlabel=label_text(X.columns[0]) if X.shape[1] == 1 else f"fitted {name}", ylabel=name
        )
        known = np.isfinite(leverages).all()
        right.axhline(0, color="0.3")
        draw_points(right, leverages if known else fitted, errors, flagged)
        right.set(xlabel="leverage" if known else f"fitted {name}", ylabel=f"residual of {name}")
    return with_legend(figure)
