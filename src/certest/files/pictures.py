"""Read and write pictures and long signals, as pictures (PNG, TIFF) or arrays (.npy)."""

from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from certest.common.atomic import atomic_path
from certest.common.checks import Array
from certest.files.opening import reading
from certest.inverse.models.limits import LARGEST_ARRAY

PICTURES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".bmp")
WRITTEN = (".png", ".tif", ".tiff", ".npy")
MOST_CHANNELS = 4
_DEEP_COLOUR = (b"\x10\x02", b"\x10\x04", b"\x10\x06")  # a PNG header's depth and colour type


def read_samples(path: Path) -> NDArray[Any]:
    """The numbers of a picture or a .npy file, in their own type."""
    with reading(path):
        values = _picture(path) if path.suffix.lower() in PICTURES else _array(path)
        if values.dtype.kind not in "biuf":
            raise ValueError(f"it holds values of type {values.dtype}, not real numbers.")
    return values


def _array(path: Path) -> NDArray[Any]:
    return np.asarray(np.lib.format.open_memmap(path, mode="r"))


def _picture(path: Path) -> NDArray[Any]:
    import imageio.v3 as iio

    with path.open("rb") as file:
        if (header := file.read(26)).startswith(b"\x89PNG") and header[24:] in _DEEP_COLOUR:
            raise ValueError("a 16-bit colour PNG would be cut to 8 bits. Save it as TIFF.")
    try:
        if prod(iio.improps(path).shape) > LARGEST_ARRAY:
            raise ValueError(f"it is past the limit of {LARGEST_ARRAY:,} numbers.")
        if path.suffix.lower().startswith(".tif") and not _is_photograph(path):
            return iio.imread(path, plugin="tifffile")
        if iio.immeta(path, plugin="pillow")["mode"] == "CMYK":
            raise ValueError("it holds inks (CMYK), in which a blur is not linear. Save it as RGB.")
        return iio.imread(path, plugin="pillow", rotate=True)
    except ValueError:
        raise
    except Exception as error:  # each decoder has errors of its own
        raise ValueError(f"it is not an intact picture ({str(error).splitlines()[0]}).") from None


def _is_photograph(tiff: Path) -> bool:
    """Whether Pillow, which knows palettes and LZW compression, would read all of it."""
    import tifffile

    with tifffile.TiffFile(tiff) as file:
        series = file.series[0]
        is_grey = series.keyframe.photometric == tifffile.PHOTOMETRIC.MINISBLACK
    if series.axes == "YX":
        return series.dtype.name in ("uint8", "uint16")
    return series.axes == "YXS" and series.dtype.name == "uint8" and not is_grey


@dataclass(frozen=True, eq=False)
class Channels:
    """A file's `stored` numbers, as a batch of signals of `shape` in the problem's units."""

    stored: NDArray[Any]
    shape: tuple[int, ...]
    unit: float  # the stored number that stands for 1
    has_opacity: bool

    @staticmethod
    def of(stored: NDArray[Any], path: Path, shape: tuple[int, ...], upper: float) -> "Channels":
        """Whole numbers are shares of white if the signals, which reach `upper`, are such."""
        is_picture, rank = path.suffix.lower() in PICTURES, len(shape)
        is_colour = stored.shape[:-1] == shape and stored.shape[-1] <= MOST_CHANNELS
        if not (is_colour or shape in (stored.shape, stored.shape[1:])):
            raise ValueError(
                f"The estimator takes data of shape {shape}, but {path} has {stored.shape}. "
                + ("Design one with that `image`." if rank == 2 else "Design one for that length.")
            )
        is_share = is_picture and stored.dtype.kind in "iu" and upper < 2
        unit = float(np.iinfo(stored.dtype).max) if is_share else 1.0
        return Channels(stored, shape, unit, is_picture and is_colour and stored.shape[-1] % 2 == 0)

    @property
    def is_colour(self) -> bool:
        """Whether the channels are the last axis."""
        return self.shape not in (self.stored.shape, self.stored.shape[1:])

    @property
    def batch(self) -> NDArray[Any]:
        """(channels, *shape), without any opacity."""
        values = np.moveaxis(self.stored, -1, 0) if self.is_colour else self.stored
        values = values.reshape(-1, *self.shape)[: -1 if self.has_opacity else None]
        return values if self.unit == 1 else values / self.unit

    def arranged(self, batch: NDArray[Any]) -> NDArray[Any]:
        """A batch, laid out as the file was."""
        return np.moveaxis(batch, 0, -1) if self.is_colour else batch.reshape(self.stored.shape)

    def write(self, path: Path, batch: Array, limits: tuple[float, float]) -> float:
        """Write estimates of signals within `limits`. Returns the most that rounding moved one.

        A picture keeps the type and opacity of this one. Its values are clipped to the limits,
        which brings them nearer to any signal within those.
        """
        if path.suffix.lower() == ".npy":
            with atomic_path(path) as temporary, temporary.open("wb") as file:
                np.save(file, self.arranged(batch))
            return 0.0
        import imageio.v3 as iio

        is_whole, moved = self.stored.dtype.kind in "iu", 0.0
        values = np.empty(batch.shape, self.stored.dtype if is_whole else np.float32)
        for estimate, written in zip(batch, values, strict=True):
            exact = estimate.clip(*limits) * self.unit
            if is_whole:
                room = np.iinfo(values.dtype)
                written[...] = np.rint(exact).clip(room.min, room.max)
            else:
                written[...] = exact
            moved = max(moved, float(np.abs(exact - written).max()) / self.unit)
        values = self.arranged(values)
        if self.has_opacity:
            values = np.concatenate([values, self.stored[..., -1:]], axis=-1, dtype=values.dtype)
        with atomic_path(path) as temporary:
            iio.imwrite(temporary, values[..., 0] if values.shape == (*self.shape, 1) else values)
        return moved

    def require_writable(self, path: Path) -> None:
        """Refuse, before any work, a picture format that cannot hold these channels."""
        suffix, kind = path.suffix.lower(), self.stored.dtype
        if suffix in PICTURES and (suffix not in WRITTEN or len(self.shape) != 2):
            raise ValueError(f"{path} cannot hold these estimates faithfully; name a .npy file.")
        is_plain = self.stored.ndim == 2 and kind in (np.uint8, np.uint16)
        if suffix == ".png" and not (is_plain or (self.is_colour and kind == np.uint8)):
            raise ValueError(
                f"A PNG file holds one picture of 8-bit or 16-bit numbers, but the data are "
                f"{kind}, of shape {self.stored.shape}. Name a .tif or .npy file."
            )
