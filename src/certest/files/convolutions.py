"""The `convolution` of a problem file."""

from math import prod
from pathlib import Path

import numpy as np

from certest.common.checks import Array, real_array
from certest.files import schema
from certest.files.arrays import load
from certest.files.pictures import PICTURES, read_picture
from certest.inverse.convolution.operator import Convolution
from certest.inverse.models.limits import LARGEST_SIDE
from certest.inverse.models.shapes import grid_shape, middle_tap
from certest.inverse.models.uncertainty import (
    Uncertainty,
    convolution2d_matrix,
    convolution_matrix,
)

_ALWAYS_ALLOWED = {"convolution", "uncertainty", "noise", "signals", "epsilon"}


class StatedConvolution:
    """Its kernel, matrix and errors. The files that it names are relative to `folder`."""

    def __init__(self, stated: schema.Convolution, folder: Path) -> None:
        self.stated, self.folder = stated, folder
        self.sizes = tuple(stated.image or stated.shape or ())
        self.shape = grid_shape("The data", stated.image or self.sizes[-1:])  # of the unknowns
        self.kernel = self._kernel()
        is_centred = len(self.sizes) == 1 and "origin" not in stated.model_fields_set
        self.origin = middle_tap(self.kernel.shape)[0] if is_centred else stated.origin

    @property
    def is_formed(self) -> bool:
        """Whether A is a dense matrix, with zeros past the edge, and no `Convolution`."""
        is_small = prod(self.shape) <= LARGEST_SIDE
        return is_small and len(self.sizes) == 2 and self.stated.boundary is None

    def _kernel(self) -> Array:
        source = self.stated.kernel
        if Path(source.file or "").suffix.lower() not in PICTURES:
            given = load(source, self.folder)
            _require_flat(given.values, given.origin)
            return given.matrix() if self.stated.image else given.vector()
        picture = read_picture(path := source.path(self.folder))
        if source.model_fields_set != {"file"}:
            raise ValueError(
                "A kernel that is a picture takes no other keys: it is scaled to sum 1."
            )
        values = picture.values
        if picture.axes.endswith("S"):
            colours = values[..., :-1] if picture.has_opacity else values
            if np.ptp(colours, axis=-1).any():
                raise ValueError(f"{path} is in colour, but a kernel must be one grey picture.")
            values = colours[..., 0]
        _require_flat(values, str(path))
        if not values.sum() > 0:
            raise ValueError(f"{path} must have a positive sum.")
        taps = real_array(str(path), values if self.stated.image else values.squeeze(), 1, 2)
        return np.asarray(taps / taps.sum())

    def matrix(self) -> Array:
        """A, if it `is_formed`."""
        rows, columns = self.sizes
        if self.stated.image:
            return convolution2d_matrix((rows, columns), self.kernel)
        return convolution_matrix((rows, columns), self.kernel, self.origin)

    def operator(self, document: schema.ProblemSchema) -> Convolution:
        """A, if it is not formed."""
        errors = document.uncertainty.model_fields_set if document.uncertainty else set()
        others = (document.model_fields_set - _ALWAYS_ALLOWED) | errors - {"taps", "relative_taps"}
        for name in sorted(others):
            raise ValueError(
                f"`{name}` needs a dense matrix: at most {LARGEST_SIDE:,} samples, a pair of "
                "sizes, and no `boundary`."
                + " Did you mean `relative_taps`?"
                * (name == "relative")
            )
        if self.stated.image:
            return Convolution(self.kernel, self.shape, self.stated.boundary or "unknown")
        if self.sizes[0] != self.sizes[-1] or self.origin not in range(len(self.kernel)):
            raise ValueError("`shape` must be the signal's length, and `origin` one of the taps.")
        after = len(self.kernel) - 1 - self.origin
        centred = np.pad(self.kernel, (max(after - self.origin, 0), max(self.origin - after, 0)))
        return Convolution(centred, self.shape, self.stated.boundary or "unknown")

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
            Uncertainty.convolution2d(self.shape, sd)
            if self.stated.image
            else Uncertainty.convolution(self.sizes, sd, self.origin)
            for sd in levels
        )
        return sum(parts, Uncertainty())


def _require_flat(kernel: Array, origin: str) -> None:
    if kernel.ndim > 2:
        raise ValueError(
            f"{origin} has the shape {kernel.shape}, but 3-D kernels are not supported. For a "
            "thin specimen, give the kernel's plane of focus."
        )
