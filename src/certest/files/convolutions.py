"""The `convolution` of a problem file."""

from math import prod
from pathlib import Path

import numpy as np

from certest.common.checks import Array, real_array
from certest.files import schema
from certest.files.arrays import load
from certest.files.picture_formats import PICTURES, read_picture
from certest.inverse.models.convolution import (
    LARGEST_BACKGROUND,
    Convolution,
    centred,
    checked_origin,
    without_background,
)
from certest.inverse.models.limits import LARGEST_SIDE, grid_shape
from certest.inverse.models.structured import convolution2d_matrix, convolution_matrix
from certest.inverse.models.uncertainty import Uncertainty

_FOURIER_KEYS = {"convolution", "uncertainty", "noise", "signals", "epsilon"}
_FOURIER_ERRORS = {"taps", "relative_taps"}


class StatedConvolution:
    """Its kernel, matrix and errors. The files that it names are relative to `folder`.

    `is_formed` says whether A is a dense matrix with zeros past the edge, and no `Convolution`.
    """

    def __init__(self, document: schema.ProblemSchema, folder: Path) -> None:
        assert document.convolution
        self.stated, self.folder = document.convolution, folder
        self.sizes = tuple(self.stated.image or self.stated.shape)
        self.shape = grid_shape("The data", self.stated.image or self.sizes[-1:])  # of the unknowns
        self.is_formed = self._is_formed(document)
        self.kernel = self._kernel()
        self.origin = self._origin()

    def _is_formed(self, document: schema.ProblemSchema) -> bool:
        stated, is_small = self.stated, prod(self.shape) <= LARGEST_SIDE
        errors = document.uncertainty.model_fields_set if document.uncertainty else set()
        others = (document.model_fields_set - _FOURIER_KEYS) | (errors - _FOURIER_ERRORS)
        reasons = sorted(others) + ["dense"] * stated.dense
        is_matrix = len(stated.shape) == 2 and stated.boundary is None
        if is_small and (is_matrix or (reasons and stated.boundary == "zero")):
            return True
        for name in reasons:
            raise ValueError(
                f"`{name}` needs a dense matrix, so at most {LARGEST_SIDE:,} samples and a scene "
                "that is zero past the edge. If it is, say so with `boundary: zero`."
                + " Or did you mean `relative_taps`?"
                * (name == "relative")
            )
        if not stated.image and self.sizes[0] != self.sizes[-1]:
            raise ValueError("`shape` must be the signal's length.")
        return False

    def _kernel(self) -> Array:
        source, background = self.stated.kernel, self.stated.background
        if Path(source.file or "").suffix.lower() not in PICTURES:
            given = load(source, self.folder)
            _require_flat(given.values, given.origin)
            taps = given.matrix() if self.stated.image else given.vector()
            return without_background(taps, background)
        if source.model_fields_set != {"file"}:
            raise ValueError(
                "A kernel that is a picture takes no other keys: it is scaled to sum 1."
            )
        values = _grey_values(path := source.path(self.folder))
        if not self.stated.image:
            values = real_array(str(path), values.squeeze(), 1)
        taps = values - (background or 0)
        if not taps.sum() > 0:
            raise ValueError(f"{path} must have a positive sum, above any `background`.")
        if background is None:
            _require_dark_border(taps, path)
        return np.asarray(taps / taps.sum())

    def _origin(self) -> tuple[int, ...]:
        """The tap at zero delay. A matrix, which has two sizes, is causal by default."""
        default = [0] if len(self.stated.shape) == 2 else None
        return checked_origin(self.kernel, self.stated.origin or default)

    def matrix(self) -> Array:
        """A, if it `is_formed`."""
        rows, columns = self.sizes[0], self.sizes[-1]
        if self.stated.image:
            return convolution2d_matrix((rows, columns), centred(self.kernel, self.origin))
        return convolution_matrix((rows, columns), self.kernel, self.origin[0])

    def operator(self) -> Convolution:
        """A, if it is not formed."""
        boundary = self.stated.boundary or "unknown"
        return Convolution(self.kernel, self.shape, boundary, origin=self.origin, background=0)

    def errors(self, stated: schema.UncertaintySection | None) -> Uncertainty:
        """Those of the taps."""
        levels = []
        if stated and stated.taps:
            sd = load(stated.taps, self.folder)
            if not self.stated.image:
                levels.append(sd.vector(self.kernel.size))
            elif sd.values.ndim and sd.matrix().shape != self.kernel.shape:
                raise ValueError(
                    f"`taps` must be one number, or have the shape {self.kernel.shape}."
                )
            else:
                levels.append(np.broadcast_to(sd.values, self.kernel.shape))
        if stated and stated.relative_taps:
            levels.append(stated.relative_taps * np.abs(self.kernel))
        parts = (
            Uncertainty.convolution2d(self.shape, centred(sd, self.origin))
            if self.stated.image
            else Uncertainty.convolution(self.sizes, sd, self.origin[0])
            for sd in levels
        )
        return sum(parts, Uncertainty())


def _grey_values(path: Path) -> Array:
    picture = read_picture(path)
    values = picture.values
    if picture.axes.endswith("S"):
        colours = values[..., :-1] if picture.has_opacity else values
        if np.ptp(colours, axis=-1).any():
            raise ValueError(f"{path} is in colour, but a kernel must be one grey picture.")
        values = colours[..., 0]
    _require_flat(values, str(path))
    return real_array(str(path), values, 2)


def _require_flat(kernel: Array, origin: str) -> None:
    if kernel.ndim > 2:
        raise ValueError(
            f"{origin} has the shape {kernel.shape}, but 3-D kernels are not supported. For a "
            "thin specimen, give the kernel's plane of focus."
        )


def _require_dark_border(taps: Array, path: Path) -> None:
    """Scaling a picture to sum 1 takes 0 for darkness, which a camera's offset makes untrue."""
    border = np.ones(taps.shape, bool)
    border[tuple(slice(1, -1) if size > 1 else slice(None) for size in taps.shape)] = False
    level = float(np.median(taps[border])) if border.any() else 0.0
    if abs(level) * taps.size > LARGEST_BACKGROUND * taps.sum():
        raise ValueError(
            f"The kernel {path} does not fall to 0: its border lies at {level:g}, and its peak at "
            f"{taps.max():g}. If that is the camera's offset, subtract it with `background: "
            f"{level:g}`. If it is part of the blur, write `background: 0`."
        )
