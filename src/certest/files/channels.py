"""The pictures or long signals of a file, as a batch in the units of a problem."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from certest.common.atomic import atomic_path
from certest.common.checks import Array
from certest.files.pictures import PICTURES, TIFFS, Picture, white_of, write_picture

WRITTEN = (".png", *TIFFS, ".npy")
_MOST_COLOURS = 4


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
            with atomic_path(path) as temporary, temporary.open("wb") as file:
                np.save(file, self._arranged(batch))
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
