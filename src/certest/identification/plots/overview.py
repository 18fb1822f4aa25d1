"""The figure of an identified model."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from certest.common.plots.panels import (
    MOST_DRAWN,
    MOST_PANELS,
    draw_crosses,
    label_text,
    pinned,
    with_legend,
)
from certest.common.plots.style import PALETTE, WIDTH, NotebookFigure, styled
from certest.identification.evaluation import Evaluation
from certest.identification.fitted_plant import FittedPlant
from certest.identification.plots.dynamics import (
    draw_correlations,
    draw_frequency_responses,
    draw_poles,
    draw_step_responses,
)


@styled()
def identification(model: FittedPlant, later: Evaluation | None) -> Figure:
    """Each output beside its free run and above its errors; then the responses and residuals.

    `later` is the held-out part, or new records, which is drawn after the fitted one.
    """
    parts = [model.fitted] if model.has_data else []
    parts += [later] if later else []
    outputs = model.setting.records[0].outputs.names[:MOST_PANELS] if parts else []
    heights = [1.5, 0.8] * len(outputs) + [1.7, 1.5]
    figure = NotebookFigure(figsize=(WIDTH, 0.7 + sum(heights)))
    grid = figure.add_gridspec(len(heights), 3, height_ratios=heights)
    if parts:
        panels = [figure.add_subplot(grid[row, :]) for row in range(len(heights) - 2)]
        _draw_records(panels, model, parts, outputs)
        figure.align_ylabels(panels)
        with_legend(figure)
    step, magnitude, phase = (figure.add_subplot(grid[-2, column]) for column in range(3))
    draw_step_responses(step, model)
    draw_frequency_responses(magnitude, phase, model)
    draw_poles(figure.add_subplot(grid[-1, 0]), model.poles)
    if parts:
        own, cross = (figure.add_subplot(grid[-1, column]) for column in (1, 2))
        draw_correlations(own, cross, parts[0])
    return figure


def _draw_records(
    panels: list[Axes], model: FittedPlant, parts: list[Evaluation], outputs: list[str]
) -> None:
    for panel in panels[1:]:
        panel.sharex(panels[0])
    x, name = _times(model, parts)
    for at, output in enumerate(outputs):
        _draw_output(panels[2 * at], panels[2 * at + 1], x, parts, at)
        panels[2 * at].set_ylabel(label_text(output))
    for panel in panels[:-1]:
        panel.tick_params(labelbottom=False)
    if x.dtype.kind == "M":
        panels[-1].xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))  # type: ignore[no-untyped-call]
    panels[-1].set_xlabel(label_text(name))


def _times(model: FittedPlant, evaluations: list[Evaluation]) -> tuple[np.ndarray, object]:
    """The rows' own labels, if they rise through all the records; otherwise a count."""
    records = [record for each in evaluations for record in each.records]
    parts = [record.labels_at(np.arange(len(record))) for record in records]
    labels = parts[0].append(parts[1:])
    if labels.dtype.kind in "iufM" and labels.is_monotonic_increasing:
        shown = labels.tz_localize(None) if hasattr(labels, "tz_localize") else labels
        return shown.to_numpy(), labels.name or ("time" if model.sample_time else "sample")
    return np.arange(len(labels)), "sample, over all records"


def _draw_output(upper: Axes, lower: Axes, x: np.ndarray, parts: list[Evaluation], at: int) -> None:
    measured = np.concatenate(
        [record.outputs.values[:, at] for part in parts for record in part.records]
    )
    run = np.concatenate([each[:, at] for part in parts for each in part.free_run])
    # Until the lags have filled, a run rests on its initial outputs and is not the model's.
    scored = [
        np.arange(len(record)) >= part.first_scored for part in parts for record in part.records
    ]
    run = np.where(np.concatenate(scored), run, np.nan)
    bad = np.concatenate([each[:, at] > 0 for part in parts for each in part.kinds])
    thin: dict[str, Any] = {"linewidth": 0.7, "rasterized": len(x) > MOST_DRAWN}
    upper.plot(x, pinned(measured, bad), color="0.55", label="measured", **thin)
    low, high = upper.get_ylim()
    # An unstable run must not flatten the record.
    run = np.where(np.abs(run - (low + high) / 2) <= high - low, run, np.nan)
    upper.plot(x, run, color=PALETTE[0], label="model, from the inputs alone", **thin)
    draw_crosses(upper, x, measured, bad, "fault", 3)
    lower.plot(x, np.where(bad, np.nan, measured - run), color="0.55", **thin)
    lower.set_ylabel("error")
    if len(parts) > 1:
        first = x[sum(map(len, parts[0].records))]
        for panel in (upper, lower):
            panel.axvspan(first, x[-1], color=PALETTE[1], alpha=0.12, linewidth=0, label="held out")
