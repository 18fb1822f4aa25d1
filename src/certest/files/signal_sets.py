"""Build the signal set that a problem file states."""

from contextlib import suppress
from functools import reduce
from operator import and_
from pathlib import Path

import numpy as np

from certest.common.checks import Array
from certest.files import schema
from certest.files.arrays import Names, load
from certest.files.channels import Channels
from certest.files.picture_formats import PICTURES, read_picture
from certest.inverse.models.limits import Shape
from certest.inverse.models.polyhedra import Polyhedron, of_constraints
from certest.inverse.models.semidefinite import root
from certest.inverse.models.sets import SignalSet
from certest.inverse.models.signals import Ellitope, _widened_for_rounding

_PLAIN_SETS = {
    "nonnegative": Polyhedron.nonnegative,
    "proportions": Polyhedron.simplex,
    "increasing": Polyhedron.increasing,
    "decreasing": Polyhedron.decreasing,
    "convex": Polyhedron.convex,
}
_L1_SETS = {"l1-ball": Polyhedron.l1_ball, "total-variation": Polyhedron.total_variation}


def read_signals(
    stated: schema.SignalSetSection, folder: Path, shape: Shape, names: Names
) -> SignalSet:
    """The set of so many unknowns, or of pictures. Its files are relative to `folder`."""
    return _allowing_for_rounding(stated, _signals(stated, folder, shape, names))


def _allowing_for_rounding(stated: schema.SignalSetSection, signals: SignalSet) -> SignalSet:
    if isinstance(signals, Ellitope) and _has_a_form(stated) and signals.enclosure():
        return _widened_for_rounding(signals)
    return signals


def _has_a_form(stated: schema.SignalSetSection) -> bool:
    """Whether some part is given by a matrix T, which has to be factored."""
    return bool(stated.T) or any(map(_has_a_form, stated.sets))


def _signals(
    stated: schema.SignalSetSection,
    folder: Path,
    shape: Shape,
    names: Names,
    centre: Array | None = None,
) -> SignalSet:
    n = int(np.prod(shape))
    if stated.size not in (None, n):
        raise ValueError(f"`size` is {stated.size}, but there are {n} unknowns.")
    if stated.centre:
        centre = load(stated.centre, folder).vector(n, names)
    p = 2.0 if stated.p is None else stated.p
    if stated.kind in _PLAIN_SETS:
        return _PLAIN_SETS[stated.kind](n)
    if stated.radius and stated.kind in _L1_SETS:
        return _L1_SETS[stated.kind](n, stated.radius)
    if stated.kind == "polyhedron":
        G, E = (load(M, folder).matrix(columns=names) if M else None for M in (stated.G, stated.E))
        h, e = (load(v, folder).values.squeeze() if v else None for v in (stated.h, stated.e))
        return Polyhedron(G, h, E, e)
    if stated.radius and stated.kind == "differences":
        rough = Ellitope.differences(
            shape, stated.radius, stated.order, p=p, periodic=stated.periodic
        )
        is_level = centre is None or not np.ptp(centre)  # which differences do not see
        return rough if is_level else Ellitope.lp_ellipsoid(rough.rows, p, centre)
    if stated.radius:
        return Ellitope.lp_ball(shape, p, stated.radius, centre)
    if stated.lower and stated.upper:
        ends = stated.lower, stated.upper
        lower, upper = (load(end, folder, allow_infinite=True).vector(n, names) for end in ends)
        has_interior = (np.isfinite(lower) & np.isfinite(upper) & (lower != upper)).all()
        box: SignalSet = (
            Ellitope.box(lower.reshape(shape), upper.reshape(shape))
            if has_interior
            else Polyhedron.box(lower, upper)
        )
        if not stated.as_rough_as:
            return box
        example = _example(stated.as_rough_as, folder, np.size(shape), float(upper.max()))
        _check_units(example, float(lower.min()), float(upper.max()))
        return box & Ellitope.as_rough_as(example, shape, periodic=stated.periodic)
    if stated.T:  # may be a cylinder within an intersection
        given = load(stated.T, folder)
        T = np.diag(given.vector(n, names)) if given.is_vector else given.square(names)
        return Ellitope.lp_ellipsoid(root("T", T), 2, centre)
    if stated.P:
        return Ellitope.lp_ellipsoid(load(stated.P, folder).matrix(columns=names), p, centre)
    if stated.kind == "intersection":
        parts = [_signals(part, folder, shape, names, centre) for part in stated.sets]
        with suppress(ValueError):  # one ellitope where that is possible, so that radii apply
            return Ellitope.intersection(_ellitopes(parts), centre)
        return reduce(and_, map(_allowing_for_rounding, stated.sets, parts))
    return _product(stated, folder, n, names)


def _example(source: schema.Source, folder: Path, dimensions: int, upper: float) -> Array:
    """A sharp signal, or a picture's channels, in the units that data of its type are read in."""
    if Path(source.file or "").suffix.lower() not in PICTURES:
        given = load(source, folder, any_length=True)
        return given.values if dimensions == 2 else given.vector()
    picture = read_picture(path := source.path(folder))
    if source.model_fields_set != {"file"} or dimensions != 2:
        raise ValueError("An example that is a picture takes no other keys, and needs an `image`.")
    rows = picture.axes.index("YX")
    return Channels.of(picture, path, picture.values.shape[rows : rows + 2], upper).batch


def _check_units(example: Array, lower: float, upper: float) -> None:
    """An example in other units would make the limits far too tight, or far too loose."""
    least, most, slack = float(example.min()), float(example.max()), (upper - lower) / 10
    if (
        least < lower - slack
        or most > upper + slack
        or (0 <= least <= most <= 1 and 255 <= upper < np.inf)
    ):
        raise ValueError(
            f"The example runs from {least:g} to {most:g}, but the box from {lower:g} to "
            f"{upper:g}. Give both in the same units, or state `differences` instead."
        )


def _product(stated: schema.SignalSetSection, folder: Path, n: int, names: Names) -> SignalSet:
    ends = np.cumsum([0, *(part.size or 0 for part in stated.sets)]).tolist()
    if ends[-1] != n:
        raise ValueError(f"The sizes add up to {ends[-1]}, but there are {n} unknowns.")
    spans = list(zip(stated.sets, ends, ends[1:], strict=False))
    parts = [_signals(part, folder, end - at, names and names[at:end]) for part, at, end in spans]
    if all(isinstance(part, Ellitope) for part in parts):
        return Ellitope.product(_ellitopes(parts))
    wide = (
        _allowing_for_rounding(each, part).description.embedded(at, n - end)
        for part, (each, at, end) in zip(parts, spans, strict=True)
    )
    return of_constraints(reduce(and_, wide))


def _ellitopes(parts: list[SignalSet]) -> list[Ellitope]:
    found = [part for part in parts if isinstance(part, Ellitope)]
    if len(found) < len(parts):
        raise ValueError("Some of the sets are no ellitopes.")
    return found
