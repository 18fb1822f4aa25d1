"""Read and write pictures: TIFF through tifffile, and PNG, JPEG and BMP through imageio."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from certest.common.atomic import atomic_path
from certest.files.opening import reading
from certest.inverse.models.limits import LARGEST_ARRAY

TIFFS = (".tif", ".tiff")
PICTURES = (".png", *TIFFS, ".jpg", ".jpeg", ".bmp")
_DEEP_COLOUR = (b"\x10\x02", b"\x10\x04", b"\x10\x06")  # a PNG header's depth and colour type
_JPEG_COMPRESSIONS = ("JPEG", "OJPEG", "JPEG_LOSSY", "ALT_JPEG")
_JPEG, _PALETTE = "JPEG compression", "a palette"
_INKS = "it holds inks (CMYK), in which a blur is not linear. Save it as RGB."
_IMAGEJ_KEYS = ("unit", "yunit", "zunit", "spacing", "finterval", "fps", "tunit", "mode", "LUTs")
_OPACITIES = (1, 2)  # the values of TIFF's ExtraSamples tag that mean opacity
_OME_KEYS = ("PhysicalSize", "TimeIncrement")
# For each value of TIFF's Orientation tag: whether to swap the axes, then the step along each.
_ORIENTATIONS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


@dataclass(frozen=True, eq=False)
class Picture:
    """A picture or a stack of pictures, upright, with larger numbers for brighter pixels.

    Attributes
    ----------
    values : ndarray
        The numbers, in the file's own type.
    axes : str
        A letter for each axis, as in tifffile: "YX" for rows and columns, "YXS" with colour
        samples, "TYX" for frames in time, "QYX" for pages of unknown meaning.
    white : int
        The largest whole number that the file's bit depth holds, or 0 for floating point.
    has_opacity : bool
        Whether the last colour sample is opacity.
    loss : str
        The lossy encoding that changed the values, such as "JPEG compression", or "".
    tags : dict
        Options of `tifffile.imwrite` that keep the pixel size and the way of display.
    """

    values: NDArray[Any]
    axes: str
    white: int = 0
    has_opacity: bool = False
    loss: str = ""
    tags: dict[str, Any] = field(default_factory=dict)

    @property
    def transposed(self) -> "Picture":
        """With rows and columns swapped."""
        rows, tags = self.axes.index("YX"), dict(self.tags)
        if "resolution" in tags:
            tags["resolution"] = tags["resolution"][::-1]
        return replace(self, values=self.values.swapaxes(rows, rows + 1), tags=tags)


def read_picture(path: Path) -> Picture:
    """Every page of a TIFF, PNG, JPEG or BMP file."""
    with reading(path), _decoding():
        picture = _read_tiff(path) if path.suffix.lower() in TIFFS else _read_other(path)
        if picture.values.dtype.kind not in "iuf":
            raise ValueError(f"it holds values of type {picture.values.dtype}, not real numbers.")
    return picture


def write_picture(path: Path, picture: Picture) -> None:
    """Write a TIFF file with its axes and tags, or a PNG file. It appears whole or not at all."""
    import imageio.v3 as iio
    import tifffile

    with atomic_path(path) as temporary:
        if path.suffix.lower() not in TIFFS:
            iio.imwrite(temporary, picture.values)
            return
        # Unless it is told, tifffile takes three or four pages for colours.
        options: dict[str, Any] = {"photometric": "minisblack", **picture.tags}
        options["metadata"] = options.get("metadata", {}) | {"axes": picture.axes}
        if "S" in picture.axes:
            options["planarconfig"] = "contig" if picture.axes[-1] == "S" else "separate"
        is_inverted = options["photometric"] == "miniswhite" and picture.values.dtype.kind == "u"
        tifffile.imwrite(temporary, ~picture.values if is_inverted else picture.values, **options)


def white_of(values: NDArray[Any]) -> int:
    """The largest whole number of the array's type, or 0 for floating point."""
    return int(np.iinfo(values.dtype).max) if values.dtype.kind in "iu" else 0


@contextmanager
def _decoding() -> Iterator[None]:
    """Each decoder has errors of its own."""
    try:
        yield
    except (ValueError, MemoryError):
        raise
    except Exception as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"it is not an intact picture ({reason}).") from None


def _require_room(numbers: int) -> None:
    if numbers > LARGEST_ARRAY:
        raise ValueError(f"it holds {numbers:,} numbers, past the limit of {LARGEST_ARRAY:,}.")


def _read_other(path: Path) -> Picture:
    import imageio.v3 as iio

    with path.open("rb") as file:
        header = file.read(26)
    if header.startswith(b"\x89PNG") and header[24:] in _DEEP_COLOUR:
        raise ValueError("a 16-bit colour PNG would be cut to 8 bits. Save it as TIFF.")
    with iio.imopen(path, "r", plugin="pillow") as file:
        properties, mode = file.properties(), file.metadata()["mode"]
    _require_room(prod(properties.shape))
    if mode == "CMYK":
        raise ValueError(_INKS)
    values = iio.imread(path, plugin="pillow", rotate=True, mode="L" if mode == "1" else None)
    has_samples = values.ndim - properties.is_batch == 3
    axes = "T" * properties.is_batch + "YX" + "S" * has_samples
    has_opacity = has_samples and values.shape[-1] % 2 == 0
    tags: dict[str, Any] = {"extrasamples": ["unassalpha"]} if has_opacity else {}
    if has_samples and values.shape[-1] > 2:
        tags["photometric"] = "rgb"
    loss = _JPEG if header.startswith(b"\xff\xd8") else _PALETTE * (mode == "P")
    return Picture(values, axes, white_of(values), has_opacity, loss, tags)


def _read_tiff(path: Path) -> Picture:
    import tifffile

    with tifffile.TiffFile(path) as file:
        # OME metadata may describe a set of files, of which only this one is to be read.
        is_part = file.is_ome and any(s.is_multifile or None in s.pages for s in file.series)
    with tifffile.TiffFile(path, is_ome=False if is_part else None) as file:
        series = _whole_series(file)
        page = series[0].keyframe
        _require_room(sum(each.size for each in series))
        values, axes = _joined(series)
        if values.dtype == bool:
            values = values.astype(np.uint8)
        white = 2**page.bitspersample - 1 if values.dtype.kind == "u" else white_of(values)
        is_jpeg = getattr(page.compression, "name", "") in _JPEG_COMPRESSIONS
        stored = Picture(values, axes, white, loss=_JPEG * is_jpeg, tags=_calibration(file, page))
        picture = _as_brightness(stored, page, file.is_imagej)
        return _upright(picture, page.tags.valueof("Orientation", 1))


def _whole_series(file: Any) -> list[Any]:
    """The file's pictures or stacks, which must be alike, without thumbnails and masks."""
    if not file.pages:
        raise ValueError("it holds no picture.")
    series = [s for s in file.series if not (s.keyframe.is_reduced or s.keyframe.is_mask)]
    series = series or file.series
    kinds = {
        (page.shape, str(page.dtype), page.photometric, page.tags.valueof("Orientation", 1))
        for page in (each.keyframe for each in series)
    }
    if len(kinds) > 1:
        described = ", ".join(f"{shape} of {kind}" for shape, kind, *_ in sorted(kinds)[:4])
        raise ValueError(
            f"its pages differ in size, type or orientation: {described}. Save the ones to "
            "restore in a file of their own."
        )
    file.filehandle.seek(file.pages.next_page_offset)
    is_cut = any(file.filehandle.read(file.tiff.offsetsize))  # the last page links to no other
    stated = (file.imagej_metadata or {}).get("images", 1)
    if is_cut or stated * series[0].keyframe.size > sum(each.size for each in series):
        raise ValueError("it is cut short: some of its pages are missing.")
    return series


def _joined(series: list[Any]) -> tuple[NDArray[Any], str]:
    """The values and axes of one series, or of several that were appended to each other."""
    first, stacks = series[0], [each.asarray() for each in series]
    if len(stacks) == 1:
        return stacks[0], first.axes
    if len({stack.shape for stack in stacks}) == 1:
        return np.stack(stacks), "Q" + first.axes
    pages = [stack.reshape(-1, *first.keyframe.shape) for stack in stacks]
    return np.concatenate(pages), "Q" + first.keyframe.axes


def _calibration(file: Any, page: Any) -> dict[str, Any]:
    """The tags and the ImageJ or OME metadata that give the size of a pixel."""
    import tifffile

    tags: dict[str, Any] = {}
    resolution = [page.tags.valueof(name) for name in ("XResolution", "YResolution")]
    if all(isinstance(each, tuple) and len(each) == 2 and all(each) for each in resolution):
        tags = {"resolution": tuple(resolution), "resolutionunit": page.resolutionunit}
    kind = file.series[0].kind if len(file.series) == 1 else None
    if kind == "imagej":
        stated = file.imagej_metadata
        tags |= {"imagej": True, "metadata": {k: stated[k] for k in _IMAGEJ_KEYS if k in stated}}
    elif kind == "ome":
        image = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]
        stated = (image[0] if isinstance(image, list) else image)["Pixels"]
        kept = {key: value for key, value in stated.items() if key.startswith(_OME_KEYS)}
        tags |= {"ome": True, "metadata": kept}
    return tags


def _as_brightness(stored: Picture, page: Any, is_imagej: bool) -> Picture:
    """Interpret the stored numbers as the page's PhotometricInterpretation tag says."""
    values, tags = stored.values, dict(stored.tags)
    model = getattr(page.photometric, "name", str(page.photometric)).lower()
    if "PhotometricInterpretation" not in page.tags:
        model = "minisblack"
    if model == "ycbcr" and stored.loss:  # JPEG's decoder has converted it
        model = "rgb"
    if model == "separated":
        raise ValueError(_INKS)
    if model not in ("minisblack", "miniswhite", "palette", "rgb"):
        raise ValueError(f"its colour model is {model.upper()}. Save it as grey or RGB.")
    tags["photometric"] = model
    has_opacity = bool(page.extrasamples) and page.extrasamples[-1] in _OPACITIES
    if page.extrasamples:
        tags["extrasamples"] = [kind if kind in _OPACITIES else 0 for kind in page.extrasamples]
    if model in ("miniswhite", "palette") and page.samplesperpixel > 1:
        raise ValueError(f"it has extra samples beside {model} ones. Save it as grey or RGB.")
    if model == "miniswhite" and values.dtype.kind == "u":
        values = stored.white - values
    if model == "palette":
        if not (is_imagej or _is_ramp(page.colormap)):
            return _in_palette_colours(stored, page.colormap)
        tags["colormap"] = page.colormap  # a lookup table, which only displays the measurements
        if page.colormap.shape[1] != white_of(values) + 1:
            del tags["colormap"], tags["photometric"]
    return replace(stored, values=values, has_opacity=has_opacity, tags=tags)


def _is_ramp(palette: NDArray[Any]) -> bool:
    """Whether a palette (3, levels) rises evenly from black to one colour."""
    even = np.linspace(0, palette[:, -1], palette.shape[1], axis=1)
    return bool(np.abs(palette - even).max() <= palette.max() / 255)


def _in_palette_colours(stored: Picture, palette: NDArray[Any]) -> Picture:
    """8-bit colours or greys. TIFF's palettes have 16 bits, but some fill only the lower 8."""
    _require_room(3 * stored.values.size)
    colours = (palette.T >> 8 if palette.max() > 255 else palette.T).astype(np.uint8)
    if not np.ptp(colours, axis=1).any():
        return Picture(colours[stored.values, 0], stored.axes, 255, False, _PALETTE, stored.tags)
    tags = stored.tags | {"photometric": "rgb"}
    return Picture(colours[stored.values], stored.axes + "S", 255, False, _PALETTE, tags)


def _upright(picture: Picture, orientation: int) -> Picture:
    if orientation not in _ORIENTATIONS:
        return picture
    is_swapped, down, across = _ORIENTATIONS[orientation]
    picture, rows = picture.transposed if is_swapped else picture, picture.axes.index("YX")
    steps = (slice(None),) * rows + (slice(None, None, down), slice(None, None, across))
    return replace(picture, values=picture.values[steps])
