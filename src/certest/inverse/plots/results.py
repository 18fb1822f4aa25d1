"""The figures of a recovery: one observation with its fit, or the maps of a cube."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from certest.common.checks import Array
from certest.common.names import or_numbered
from certest.common.plots.panels import (
    MOST_NAMED,
    MOST_PANELS,
    axis_positions,
    draw_points,
    label_text,
    with_legend,
)
from certest.common.plots.style import PALETTE, WIDTH, NotebookFigure, styled
from certest.inverse.models.noise import Poisson
from certest.inverse.plots import estimates
from certest.inverse.plots.interval_panels import certified_label, draw_intervals, suits_logarithm

_MOST_NAMED_READINGS = 60  # more are drawn against their fitted values, as names have no order


def result(found: Any, axis: Any, readings_axis: Any, log: bool | None) -> Figure:
    """See `Recovery.plot`."""
    batch, notes = np.shape(found.contradicts), found.estimator.notes
    shape = found.estimate.shape[len(batch) :]
    if len(batch) > 2 or (len(shape) == 2 and batch):
        raise ValueError(f"Select part of the batch of shape {batch} to plot, as in result[0].")
    if len(shape) == 2:  # a picture
        ends = found.lower[..., None], found.upper[..., None]
        return maps(
            ["picture"], found.estimate[..., None], *ends, np.full(shape, found.contradicts)
        )
    labels = _labels("axis", axis, notes.get("targets"), shape[0], "quantity")
    if len(batch) == 2:
        names = list(map(str, labels)) if axis is not None else notes.get("targets")
        ends = found.lower, found.upper
        return maps(or_numbered(names, "x", shape[0]), found.estimate, *ends, found.contradicts)
    if batch:
        rows = pd.RangeIndex(1, batch[0] + 1, name="observation")
        return estimates.batch(found, rows, labels, log)
    return _observation(found, labels, readings_axis, log)


def _labels(argument: str, given: Any, names: Any, count: int, title: str) -> Any:
    """The user's positions, bin edges or names; or else the estimator's names, or numbers."""
    if given is None and not names:
        return pd.RangeIndex(1, count + 1, name=title)
    if given is None:
        numbers = pd.to_numeric(pd.Index(names, name=title), errors="coerce")
        is_axis = np.isfinite(numbers).all() and (np.diff(numbers) > 0).all()
        return pd.Index(numbers if is_axis else names, name=title)
    if np.ndim(given) != 1 or len(given) not in (count, count + 1):
        raise ValueError(
            f"{argument} must have {count} positions or names, or {count + 1} bin edges, but its "
            f"shape is {np.shape(given)}."
        )
    labels = pd.Index(given, name=getattr(given, "name", None) or title)
    if len(labels) == count:
        return labels
    if labels.dtype.kind not in "iuf" or not labels.is_monotonic_increasing:
        raise ValueError(f"{argument} has {count + 1} entries, so they must be rising bin edges.")
    return pd.IntervalIndex.from_breaks(labels, name=labels.name)


@styled()
def _observation(found: Any, labels: pd.Index, readings_axis: Any, log: bool | None) -> Figure:
    fitted = getattr(found, "fitted", None)
    heights = [2.4] if fitted is None else [2.4, 1.8, 1.1]
    figure = NotebookFigure(figsize=(WIDTH, 0.7 + sum(heights)))
    top, *rest = figure.subplots(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    marked, band = np.full(len(labels), found.contradicts), certified_label(found.estimator)
    draw_intervals(top, labels, found.estimate, found.lower, found.upper, marked, band, log)
    top.set(xlabel=label_text(labels.name), ylabel="estimate")
    if fitted is not None:
        is_complex, title = found.estimator.problem.is_complex, "reading"
        names = None if is_complex else found.estimator.notes.get("observations")
        title += " (real parts, then imaginary ones)" * is_complex
        channels = _labels("readings_axis", readings_axis, names, len(fitted), title)
        _draw_fit(rest[0], rest[1], found, channels, log)
    return with_legend(figure)


def _draw_fit(upper: Axes, lower: Axes, found: Any, channels: pd.Index, log: bool | None) -> None:
    readings, fitted = found.readings, found.fitted
    suspects, (scales, label) = (
        np.resize(getattr(found, "suspects", False), len(fitted)),
        _noise_scales(found),
    )
    residuals = (readings - fitted) / scales
    if pd.api.types.is_string_dtype(channels) and len(channels) > _MOST_NAMED_READINGS:
        order = np.argsort(fitted)
        readings, fitted, residuals, suspects = (
            each[order] for each in (readings, fitted, residuals, suspects)
        )
        channels = pd.Index(fitted, name="fitted reading")
    lower.sharex(upper)
    x = axis_positions(upper, channels)
    is_named = pd.api.types.is_string_dtype(channels)
    is_curve = not is_named and len(x) > MOST_NAMED
    look: dict[str, Any] = (
        {"linewidth": 0.9} if is_curve else {"ls": "none", "marker": "_", "ms": 9}
    )
    upper.plot(x, fitted, color=PALETTE[1], label="fit", zorder=3, **look)
    draw_points(upper, x, readings, suspects, "reading", "suspect reading", colour="0.25")
    if log is not False and suits_logarithm(readings[~suspects]):
        least = np.min(readings[readings > 0])
        options = {"linthresh": least, "linscale": 0.5} if (readings <= 0).any() else {}
        upper.set_yscale("symlog" if options else "log", **options)
    if channels.name == "fitted reading" and upper.get_yscale() == "log" and fitted.min() > 0:
        upper.set_xscale("log")
    lower.axhline(0, color=PALETTE[1], linewidth=0.9)
    draw_points(lower, x, residuals, suspects, colour="0.25")
    upper.tick_params(labelbottom=False)
    upper.set_ylabel("reading")
    lower.set(xlabel=label_text(channels.name), ylabel=label)
    if is_named:
        axis_positions(lower, channels)


def _noise_scales(found: Any) -> tuple[Array, str]:
    """What the residuals are divided by, and their label."""
    *repeats, _ = found.estimator.observation_shape
    noise, m, samples = found.estimator.problem.noise, len(found.fitted), int(np.prod(repeats))
    variances = np.maximum(found.fitted, 1) if isinstance(noise, Poisson) else noise.variances(m)
    if variances.all():
        return np.sqrt(variances / samples), "residual / noise SD"
    if noise.limits(m).all():
        return noise.limits(m), "residual / limit"
    return np.ones(m), "residual"


@styled()
def maps(names: list[str], estimate: Array, lower: Array, upper: Array, marked: Any) -> Figure:
    """For arrays (rows, columns, nu): each quantity's estimate, and the width of its interval."""
    count, (rows, columns) = min(len(names), MOST_PANELS), marked.shape
    height = float(np.clip(2.4 * rows / columns, 1, 2.4))
    figure = NotebookFigure(figsize=(WIDTH, 0.4 + (height + 0.4) * count))
    widths = np.where(marked[..., None], np.nan, upper - lower)
    aspect: Any = "equal" if 0.1 < rows / columns < 10 else "auto"
    for at, panels in enumerate(figure.subplots(count, 2, squeeze=False)):
        shown = {"estimate": (estimate, "viridis"), "interval width": (widths, "cividis")}
        for panel, (title, (values, colours)) in zip(panels, shown.items(), strict=True):
            limits, extend = _colour_range(values[..., at])
            image = panel.imshow(
                np.clip(values[..., at], None, 1e300),
                cmap=colormaps[colours].with_extremes(bad="white"),
                clim=(0, limits[1]) if values is widths else limits,
                aspect=aspect,
                interpolation="nearest",
            )
            figure.colorbar(image, extend=extend, shrink=0.9)
            panel.set_title(f"{label_text(names[at])}: {title}")
            panel.grid(False)
        if marked.any():
            red = np.where(marked[..., None], (*PALETTE[3], 1), 0)
            panels[1].imshow(red, aspect=aspect, interpolation="nearest")
    if marked.any():
        key = Patch(color=PALETTE[3], label="contradicts the model")
        figure.legend(handles=[key], loc="outside upper center")
    if count < len(names):
        figure.supxlabel(f"The first {count} of {len(names)} quantities.", fontsize=9)
    return figure


def _colour_range(values: Array) -> tuple[tuple[float, float], str]:
    """Colours span all but the extreme hundredths, so that a few pixels do not flatten a map."""
    finite = values[np.isfinite(values)]
    if not finite.size:
        return (0, 1), "max"
    low, high = np.quantile(finite, [0.01, 0.99])
    return (low, high if high > low else low + (abs(low) or 1)), "both"
