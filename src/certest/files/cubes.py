"""Read a cube of spectra, and write maps of what was estimated from it."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from certest.common.atomic import atomic_path
from certest.files.pictures import TIFFS, Picture, read_picture, write_picture

ARRAY_OUTPUTS = (".npy", *TIFFS)
_PARTS = ("estimate", "lower", "upper", "contradicts")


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
            with atomic_path(target) as temporary, temporary.open("wb") as file:
                np.save(file, values)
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
