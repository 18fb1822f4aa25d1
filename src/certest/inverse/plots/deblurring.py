"""Figures of pictures, long signals, and the filters that recover them."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.common.plots.style import PALETTE, WIDTH, NotebookFigure, styled

_MOST_PIXELS = 1300  # a side; more than a panel can show
_MOST_POINTS = 2000
_MOST_ROWS = 4


@styled()
def filters(taps: dict[str, tuple[Array, tuple[int, ...]]]) -> Figure:
    """A panel for each filter's taps, about their origin."""
    figure = NotebookFigure(figsize=(WIDTH, 2.8))
    for panel, (title, (values, origin)) in zip(figure.subplots(1, 2), taps.items(), strict=True):
        panel.set_title(title)
        edges = [
            np.arange(size + 1) - at - 0.5 for size, at in zip(values.shape, origin, strict=True)
        ]
        if values.ndim == 1:
            panel.stairs(values, edges[0], fill=True)
            panel.set_xlabel("delay")
            continue
        most, extent = np.abs(values).max(), (*edges[1][[0, -1]], *edges[0][[-1, 0]])
        figure.colorbar(panel.imshow(values, "RdBu_r", vmin=-most, vmax=most, extent=extent))
        panel.grid(False)
    return figure


@styled()
def pictures(
    data: Array,
    estimates: Array,
    limits: tuple[float, float],
    certified: NDArray[np.bool_],
    promise: str,
    is_colour: bool,
) -> Figure:
    """Data and estimates (channels, rows, columns) side by side, with `certified` outlined."""
    count, (height, width) = 1 if is_colour else min(len(data), _MOST_ROWS), data.shape[1:]
    tall = np.clip(0.46 * WIDTH * height / width, 0.8, 5)
    figure = NotebookFigure(figsize=(WIDTH, 0.5 + count * (tall + 0.4)))
    for at, panels in enumerate(figure.subplots(count, 2, squeeze=False, sharex=True, sharey=True)):
        for panel, title, batch in zip(
            panels, ("data", "estimate"), (data, estimates), strict=True
        ):
            shown = np.moveaxis(_reduced(batch), 0, -1) if is_colour else _reduced(batch[at])
            shares = ((shown - limits[0]) / (limits[1] - limits[0])).clip(0, 1)
            extent = (-0.5, width - 0.5, height - 0.5, -0.5)
            panel.imshow(shares, "gray", vmin=0, vmax=1, extent=extent)
            panel.set_title(
                title if is_colour or len(data) == 1 else f"{title} {at + 1} of {len(data)}"
            )
            panel.grid(False)
        covered = np.asarray(certified.all(axis=0) if is_colour else certified[at])
        if covered.any():
            _outline(panels[1], covered)
    key = Patch(fill=False, color=PALETTE[1], label=promise)
    figure.legend(handles=[key], loc="outside lower center")
    return figure


def _outline(panel: Axes, covered: NDArray[np.bool_]) -> None:
    """Draw the border of the `covered` pixels, and tint the others."""
    (height, width), shares = covered.shape, _reduced(covered.astype(np.float32))
    extent = (-0.5, width - 0.5, height - 0.5, -0.5)
    tint = np.tile(to_rgba(PALETTE[1], 0.2), (*shares.shape, 1))
    tint[..., 3] *= 1 - shares
    panel.imshow(tint, extent=extent)
    rows, columns = (
        (np.arange(-1, blocks + 1) + 0.5) * size / blocks - 0.5
        for size, blocks in zip(covered.shape, shares.shape, strict=True)
    )
    panel.contour(columns, rows, np.pad(shares, 1), [0.5], colors=[PALETTE[1]], linewidths=1)
    panel.axis(extent)


def _reduced(values: Array) -> Array:
    """Pictures (..., rows, columns), averaged over square blocks if they are too large to show."""
    step = min(-(-max(values.shape[-2:]) // _MOST_PIXELS), *values.shape[-2:])
    rows, columns = (size // step for size in values.shape[-2:])
    blocks = values[..., : rows * step, : columns * step]
    return np.asarray(blocks.reshape(*values.shape[:-2], rows, step, columns, step).mean((-3, -1)))


@styled()
def signals(data: Array, estimates: Array, lower: Array, upper: Array, promise: str) -> Figure:
    """Long signals (channels, samples) within their band."""
    count = min(len(data), _MOST_ROWS)
    figure = NotebookFigure(figsize=(WIDTH, 0.8 + 1.8 * count))
    for at, panel in enumerate(figure.subplots(count, 1, squeeze=False, sharex=True)[:, 0]):
        _envelope(panel, lower[at], upper[at], color=PALETTE[0], alpha=0.2, lw=0, label=promise)
        _envelope(panel, data[at], data[at], color="0.6", lw=0.6, label="data")
        _envelope(panel, estimates[at], estimates[at], color=PALETTE[0], lw=0.8, label="estimate")
        panel.set_title(f"signal {at + 1} of {len(data)}" * (len(data) > 1))
    panel.set_xlabel("sample")
    figure.legend(*panel.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def _envelope(panel: Axes, low: Array, high: Array, **style: Any) -> None:
    """Fill between the extremes of each run of samples that shares a point on the page."""
    starts = np.arange(0, len(low), -(-len(low) // _MOST_POINTS))
    panel.fill_between(
        starts, np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts), **style
    )
