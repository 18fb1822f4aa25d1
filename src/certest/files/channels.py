"""Stacks of pictures, long signals and cubes of spectra, as a batch in the units of a problem."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.files.binary import write_numpy
from certest.files.picture_formats import (
    PICTURES,
    TIFFS,
    Picture,
    read_picture,
    white_of,
    write_picture,
)

WRITTEN = (".png", *TIFFS, ".npy")
_MOST_COLOURS = 4

ARRAY_OUTPUTS = (".npy", *TIFFS)
_PARTS = ("estimate", "lower", "upper", "contradicts")


@dataclass(frozen=True, eq=False)
class Channels:
    """Every page and colour of `picture`, as a batch of signals of `shape`.

    `unit` is the stored number that stands for 1.
    """

    picture: Picture
    shape: tuple[int, ...]
    unit: float

    @staticmethod
    def of(
        stored: Picture | NDArray[Any], path: Path, shape: tuple[int, ...], upper: float
    ) -> "Channels":
        """A picture's whole numbers are shares of white if the set's `upper` limit is below 2."""
        picture = stored if isinstance(stored, Picture) else _with_axes(stored, shape)
        channels = Channels(
            picture, shape, float(picture.white) if picture.white and upper < 2 else 1
        )
        sizes = picture.values.shape[: -1 if channels.is_colour else None]
        if sizes[-len(shape) :] != shape:
            wanted = "with that `image`" if len(shape) == 2 else "for that length"
            raise ValueError(
                f"The estimator takes data of shape {shape}, but {path} has "
                f"{picture.values.shape}. Design one {wanted}."
            )
        return channels

    @property
    def is_colour(self) -> bool:
        """Whether the last axis holds colours."""
        return self.picture.axes.endswith("S")

    @property
    def step(self) -> float:
        """The step of the stored whole numbers, in the problem's units; 0 for floating point."""
        return 1 / self.unit if white_of(self.picture.values) else 0.0

    @property
    def batch(self) -> NDArray[Any]:
        """(channels, *shape), without any opacity."""
        values = self._colours_first(self.picture.values).reshape(-1, *self.shape)
        return values if self.unit == 1 else values / self.unit

    def _colours_first(self, values: NDArray[Any]) -> NDArray[Any]:
        """A view of an array in the file's layout: (..., colours, *shape), without opacity."""
        if not self.is_colour:
            return values
        colours = values[..., :-1] if self.picture.has_opacity else values
        return np.moveaxis(colours, -1, -1 - len(self.shape))

    def _arranged(self, batch: NDArray[Any]) -> NDArray[Any]:
        """A batch in the file's layout, without opacity."""
        values = batch.reshape(self._colours_first(self.picture.values).shape)
        return np.moveaxis(values, -1 - len(self.shape), -1) if self.is_colour else values

    def write(self, path: Path, batch: Array, limits: tuple[float, float]) -> float:
        """Write estimates of signals within `limits`. Returns the most that rounding moved one.

        A picture keeps the type, axes and opacity of this one. Its values are clipped to the
        limits, which brings them nearer to any signal within those.
        """
        if path.suffix.lower() == ".npy":
            write_numpy(path, self._arranged(batch))
            return 0.0
        stored, moved = self.picture.values, 0.0
        white = white_of(stored)
        unit = 1 if self.unit == 1 else white  # a file of 12 bits is written with 16
        values = np.empty(batch.shape, stored.dtype if white else np.float32)
        for estimate, written in zip(batch, values, strict=True):
            exact = estimate.clip(*limits) * unit
            written[...] = (
                np.rint(exact).clip(np.iinfo(values.dtype).min, white) if white else exact
            )
            moved = max(moved, float(np.abs(exact - written).max()) / unit)
        values = self._arranged(values)
        if self.is_colour and self.picture.has_opacity:
            values = np.concatenate([values, stored[..., -1:]], axis=-1, dtype=values.dtype)
        picture = replace(self.picture, values=values)
        if self.is_colour and stored.shape[-1] == 1:
            picture = replace(picture, values=values[..., 0], axes=picture.axes[:-1])
        write_picture(path, picture)
        return moved

    def require_writable(self, path: Path) -> None:
        """Refuse, before any work, a picture format that cannot hold these channels."""
        suffix, stored = path.suffix.lower(), self.picture.values
        if suffix in PICTURES and (suffix not in WRITTEN or len(self.shape) != 2):
            raise ValueError(f"{path} cannot hold these estimates faithfully; name a .npy file.")
        is_grey = self.picture.axes == "YX" and stored.dtype.name in ("uint8", "uint16")
        is_colour = self.picture.axes == "YXS" and stored.dtype == np.uint8
        if suffix == ".png" and not (is_grey or (is_colour and stored.shape[-1] <= _MOST_COLOURS)):
            raise ValueError(
                f"A PNG file holds one picture of 8-bit or 16-bit numbers, but the data are "
                f"{stored.dtype}, of shape {stored.shape}. Name a .tif or .npy file."
            )


def _with_axes(values: NDArray[Any], shape: tuple[int, ...]) -> Picture:
    """An array names no axes, so its colours are found from the `shape` that is expected."""
    rank = len(shape)
    is_colour = (
        values.shape[-rank:] != shape and values.ndim > rank and values.shape[-1] <= _MOST_COLOURS
    )
    axes = "YX"[-rank:] + "S" * is_colour
    tags = {"photometric": "rgb"} if is_colour and values.shape[-1] == 3 else {}
    return Picture(values, axes.rjust(values.ndim, "Q"), tags=tags)


def read_tiff_cube(path: Path) -> tuple[NDArray[Any], dict[str, Any]]:
    """The pages or samples of a TIFF file as (rows, columns, bands), and its pixel size as tags."""
    picture = read_picture(path)
    if picture.values.ndim != 3:
        raise ValueError(
            f"{path} has the axes {picture.axes}, but a cube of spectra has rows, columns and "
            "one axis of readings."
        )
    bands = next(at for at, letter in enumerate(picture.axes) if letter not in "YX")
    tags: dict[str, Any] = {
        name: picture.tags[name]
        for name in ("resolution", "resolutionunit")
        if name in picture.tags
    }
    if unit := picture.tags.get("imagej") and picture.tags.get("metadata", {}).get("unit"):
        tags |= {"imagej": True, "metadata": {"unit": unit}}
    return np.moveaxis(picture.values, bands, -1), tags


def array_paths(path: Path) -> list[Path]:
    """Where `write_arrays` writes: `path` for the estimates, and three files beside it."""
    return [path, *(path.with_stem(f"{path.stem}_{part}") for part in _PARTS[1:])]


def write_arrays(path: Path, found: Any, names: list[str], tags: dict[str, Any]) -> None:
    """Write a result's arrays: .npy in their own shape, or TIFF with a page for each quantity."""
    for part, target in zip(_PARTS, array_paths(path), strict=True):
        values = getattr(found, part)
        if path.suffix.lower() not in TIFFS:
            write_numpy(target, values)
        elif part == "contradicts":
            write_picture(target, Picture(values.astype(np.uint8), "YX", tags=tags))
        else:
            pages = np.moveaxis(_single_precision(values, part), -1, 0)
            labelled = tags | {"metadata": tags.get("metadata", {}) | {"Labels": names}}
            write_picture(target, Picture(pages, "CYX", tags=labelled))


def _single_precision(values: NDArray[Any], part: str) -> NDArray[np.float32]:
    """Image programs read 32-bit numbers. The ends of intervals are rounded outward."""
    rounded = values.astype(np.float32)
    if side := {"lower": -1, "upper": 1}.get(part):
        outward = np.nextafter(rounded, np.float32(side * np.inf))
        return np.where(side * rounded < side * values, outward, rounded)
    return rounded
