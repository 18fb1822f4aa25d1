"""Build the signal set that a problem file states."""

from pathlib import Path

import numpy as np

from certest.common.checks import Array
from certest.files import schema
from certest.files.arrays import Names, load
from certest.inverse.models.forms import root
from certest.inverse.models.signals import Ellitope, widened

_SUM_SLACK = 1e-3  # an ellitope has an interior, so proportions may miss 1 by this much


def read_signals(stated: schema.SignalSet, folder: Path, n: int, names: Names) -> Ellitope:
    """The bounded set of `n` unknowns. The files that it names are relative to `folder`."""
    signals = _signals(stated, folder, n, names)
    signals.require_bounded()
    return widened(signals) if _has_a_form(stated) else signals


def _has_a_form(stated: schema.SignalSet) -> bool:
    """Whether some part is given by a matrix T, which has to be factored."""
    return bool(stated.T) or any(map(_has_a_form, stated.sets))


def _signals(
    stated: schema.SignalSet, folder: Path, n: int, names: Names, centre: Array | None = None
) -> Ellitope:
    if stated.size not in (None, n):
        raise ValueError(f"`size` is {stated.size}, but there are {n} unknowns.")
    if stated.centre:
        centre = load(stated.centre, folder).vector(n, names)
    p = 2.0 if stated.p is None else stated.p
    if stated.radius and stated.kind == "differences":
        differences = np.diff(np.eye(n), stated.order, axis=0)
        return Ellitope.lp_ellipsoid(differences / stated.radius, p, centre)
    if stated.radius:
        return Ellitope.lp_ball(n, p, stated.radius, centre)
    if stated.lower and stated.upper:
        lower, upper = (load(end, folder).vector(n, names) for end in (stated.lower, stated.upper))
        return Ellitope.box(lower, upper)
    if stated.T:  # may be a cylinder within an intersection
        given = load(stated.T, folder)
        T = np.diag(given.vector(n, names)) if given.is_vector else given.square(names)
        return Ellitope.lp_ellipsoid(root("T", T), 2, centre)
    if stated.P:
        return Ellitope.lp_ellipsoid(load(stated.P, folder).matrix(columns=names), p, centre)
    if stated.kind == "proportions":
        return _proportions(n)
    if stated.kind == "intersection":
        parts = [_signals(part, folder, n, names, centre) for part in stated.sets]
        return Ellitope.intersection(parts, centre)
    ends = np.cumsum([0, *(part.size or 0 for part in stated.sets)]).tolist()
    if ends[-1] != n:
        raise ValueError(f"The sizes add up to {ends[-1]}, but there are {n} unknowns.")
    spans = zip(stated.sets, ends, ends[1:], strict=False)
    return Ellitope.product(
        [_signals(part, folder, end - at, names and names[at:end]) for part, at, end in spans]
    )


def _proportions(n: int) -> Ellitope:
    """The disc through the corners of the simplex, thickened to a thin ellipsoid."""
    if n < 2:
        raise ValueError("`proportions` needs at least two unknowns.")
    mean = np.full((n, n), 1 / n)
    radius = np.sqrt(1 - 1 / n) * (1 + 1e-9)
    rows = (np.eye(n) - mean) / radius + mean * np.sqrt(n) / _SUM_SLACK
    return Ellitope.lp_ellipsoid(rows, 2, mean[0])
