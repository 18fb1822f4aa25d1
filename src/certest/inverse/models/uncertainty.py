"""The ways to declare how the matrix varies: the A_a of equation (3)."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from certest.common.archive import storable
from certest.common.checks import Array, flag, fraction, nonnegative, real_array, real_number
from certest.common.rounding import largest_steps
from certest.inverse.models.limits import (
    Shape,
    grid_shape,
    limited_array,
    middle_tap,
    require_magnitude,
)
from certest.inverse.models.perturbations import Dense, Entrywise, Family
from certest.inverse.models.replicates import (
    ASK_FOR_RESOLUTION,
    FEWEST,
    Replicates,
    Specimens,
    Summaries,
    require_unrounded,
    shuffled,
)
from certest.inverse.models.structured import kernel_shifts


@storable
@dataclass(frozen=True, eq=False, repr=False)
class Uncertainty:
    """The errors of a problem's matrix.

    Use the constructors below. ``+`` joins errors, whose random parts are then independent. Under
    `SubGaussian` noise each `sd` is a sub-Gaussian scale, which can exceed a standard deviation.

    Parameters
    ----------
    families, dropout_rate, replicate_mean, measured, limits, offset : object
        The parts that the constructors fill in.
    gain_sd, source_gain_sd : object
        The gains, likewise.

    Attributes
    ----------
    replicate_mean : ndarray (m, n) or None
        With replicates or summaries, their mean, which is the A to use.

    Examples
    --------
    >>> import numpy as np, certest as ce
    >>> ce.Uncertainty.entrywise(np.full((3, 2), 0.01)) + ce.Uncertainty.gain(0.05)
    Uncertainty(Entrywise(q=6), gain, dropout_rate=0)
    """

    families: tuple[Family, ...] = ()
    dropout_rate: float = 0.0
    replicate_mean: Array | None = None  # the A that goes with `measured`
    measured: Replicates | None = None  # errors whose covariance is not known
    limits: Array | None = None  # of errors that may have any pattern
    offset: Array | None = None  # a known addition to A
    gain_sd: float = 0.0  # of a factor on the whole matrix
    source_gain_sd: Array | None = None  # of a factor on each column

    def __post_init__(self) -> None:
        if not all(isinstance(family, Family) for family in self.families):
            raise TypeError("Build an Uncertainty with a constructor, such as Uncertainty.dense.")

    @staticmethod
    def dense(perturbations: ArrayLike) -> "Uncertainty":
        """State the error as a sum of given matrices, each with a random coefficient.

        Parameters
        ----------
        perturbations : array_like (q, m, n)
            The matrices `A_a`. Their coefficients have mean 0 and scale 1.

        Returns
        -------
        Uncertainty
            The error ``sum_a eta_a A_a``.

        Examples
        --------
        >>> import numpy as np, certest as ce
        >>> crosstalk = [[0, 0.02], [0.02, 0]]
        >>> ce.Uncertainty.dense([crosstalk])
        Uncertainty(Dense(q=1), dropout_rate=0)
        """
        hint = "For one matrix use A_1[None]; for deviations, Uncertainty.entrywise(sd)."
        stack = limited_array("uncertainty", perturbations, 3, hint=hint, allow_complex=True)
        return Uncertainty((Dense(stack),))

    @staticmethod
    def entrywise(sd: ArrayLike) -> "Uncertainty":
        """State an independent random error in each entry.

        Parameters
        ----------
        sd : array_like (m, n)
            The standard deviations.

        Returns
        -------
        Uncertainty
            Errors that no two entries share. For a shared one, see `gain` and `dense`.

        Examples
        --------
        >>> import numpy as np, certest as ce
        >>> ce.Uncertainty.entrywise(0.02 * np.ones((3, 2)))
        Uncertainty(Entrywise(q=6), dropout_rate=0)
        """
        return Uncertainty((Entrywise(_deviations(sd, 2)),))

    @staticmethod
    def convolution(shape: Shape, sd: ArrayLike, origin: int | None = None) -> "Uncertainty":
        """State an independent random error in each tap of a signal's kernel.

        Parameters
        ----------
        shape : int or (int, int)
            The signal's length, for a `Convolution`; or the shape (m, n) of a `convolution_matrix`.
        sd : array_like
            The standard deviation of each tap.
        origin : int, optional
            The tap at zero delay. The default is the middle tap for a length, and 0 for a matrix.

        Returns
        -------
        Uncertainty
            Its `A_a` is ``sd[a] * numpy.eye(m, n, k=origin - a)``.

        Examples
        --------
        >>> import certest as ce
        >>> ce.Uncertainty.convolution(10_000, [0.002, 0.005, 0.002])
        Uncertainty(Shifts(q=3), dropout_rate=0)
        """
        sizes, taps = grid_shape("shape", shape, flattened=False), _deviations(sd, 1)
        if origin is None:
            origin = middle_tap(taps.shape)[0] if len(sizes) == 1 else 0
        return Uncertainty((kernel_shifts(taps, (origin,), sizes[:1], sizes[-1:]),))

    @staticmethod
    def convolution2d(image_shape: Shape, sd: ArrayLike) -> "Uncertainty":
        """State an independent random error in each tap of a picture's kernel.

        Parameters
        ----------
        image_shape : (int, int)
            The picture's rows and columns.
        sd : array_like, of two dimensions
            The standard deviation of each tap. The middle one is at zero delay.

        Returns
        -------
        Uncertainty
            It suits a `Convolution` or a `convolution2d_matrix`.
        """
        grid = grid_shape("image_shape", image_shape)
        taps = _deviations(sd, len(grid))
        return Uncertainty((kernel_shifts(taps, middle_tap(taps.shape), grid, grid),))

    @staticmethod
    def dropout(rate: float) -> "Uncertainty":
        """State that each column of the matrix is zeroed at random, independently.

        Parameters
        ----------
        rate : float
            The probability that a column is zeroed.

        Returns
        -------
        Uncertainty
            It goes with the intact A. The model's mean matrix is then ``(1 - rate) * A``.
        """
        return Uncertainty(dropout_rate=fraction("rate", rate))

    @staticmethod
    def gain(sd: float) -> "Uncertainty":
        """State one unknown factor on all readings, such as an efficiency or an exposure.

        Parameters
        ----------
        sd : float
            The factor's standard deviation about 1, so 0.1 for a 10% error.

        Returns
        -------
        Uncertainty
            An error that all readings share.

        Examples
        --------
        >>> import certest as ce
        >>> ce.Uncertainty.gain(0.1) + ce.Uncertainty.source_gains([0.02, 0.05])
        Uncertainty(gain, source gains, dropout_rate=0)
        """
        return Uncertainty(gain_sd=nonnegative("sd", sd))

    @staticmethod
    def source_gains(sd: ArrayLike) -> "Uncertainty":
        """State an unknown factor on each column, such as the yield of each source.

        Parameters
        ----------
        sd : float or array_like (n,)
            The independent factors' standard deviations about 1.

        Returns
        -------
        Uncertainty
            An error that the entries of each column share.
        """
        given = real_array("sd", sd, 0, 1)
        return Uncertainty(source_gain_sd=_deviations(given, given.ndim))

    @staticmethod
    def tolerance(limits: ArrayLike) -> "Uncertainty":
        """State a limit on each entry's error, which may have any pattern.

        Parameters
        ----------
        limits : array_like (m, n)
            The largest absolute errors. They may be fixed, and adverse.

        Returns
        -------
        Uncertainty
            Only `design_intervals` takes it.

        Examples
        --------
        >>> import numpy as np, certest as ce
        >>> ce.Uncertainty.tolerance(np.full((3, 2), 0.005))
        Uncertainty(tolerance, dropout_rate=0)
        """
        return Uncertainty(limits=_deviations(limits, 2, "limits"))

    @staticmethod
    def shift(mean: ArrayLike, sd: ArrayLike) -> "Uncertainty":
        """State a known change of the matrix between the sources and the mixture.

        Parameters
        ----------
        mean : array_like (m, n)
            What is added to A, such as a trophic discrimination factor.
        sd : float or array_like (m, n)
            The standard deviation of that change, independently in each entry.

        Returns
        -------
        Uncertainty
            The shift with its error.
        """
        offset = limited_array("mean", mean, 2)
        return replace(Uncertainty.entrywise(_like("sd", sd, offset.shape)), offset=offset)

    @staticmethod
    def replicates(
        matrices: ArrayLike,
        entrywise: bool = True,
        *,
        averaged: float = 1,
        resolution: ArrayLike | None = None,
    ) -> "Uncertainty":
        """Take the error of the matrix from repeated measurements of it.

        The replicates and each observation's matrix must be independent draws from one normal law,
        whose mean and covariance need not be known.

        Parameters
        ----------
        matrices : array_like (r, m, n)
            At least three measurements.
        entrywise : bool, default True
            Whether a design allows for errors that the replicates did not show. This changes its
            width, and not its coverage.
        averaged : float, default 1
            An observation's matrix is the mean of so many fresh draws.
        resolution : float or array_like (m, n), optional
            The step to which the values were rounded; 0 if they are exact. The default is the
            coarsest step that could have given each entry's values. It must be given if an entry
            never varies, or if the values were transformed after they were rounded.

        Returns
        -------
        Uncertainty
            Its `replicate_mean` is the A to use.

        Examples
        --------
        >>> import certest as ce
        >>> matrices = [[[1200, 5.2]], [[1200, 5.4]], [[1200, 5.0]]]
        >>> ce.Uncertainty.replicates(matrices, resolution=[100, 0.1]).replicate_mean.tolist()
        [[1200.0, 5.2]]
        """
        stack = limited_array("matrices", matrices, 3)
        _require_enough("matrices", stack)
        return _specimens(list(stack.transpose(2, 0, 1)), True, entrywise, averaged, resolution)

    @staticmethod
    def column_replicates(
        columns: Sequence[ArrayLike],
        averaged: float = 1,
        *,
        entrywise: bool = True,
        resolution: ArrayLike | None = None,
    ) -> "Uncertainty":
        """Take the error of the matrix from repeated measurements of each column.

        Parameters
        ----------
        columns : list of array_like (r_j, m)
            For each column of A, at least three measurements, such as specimens of one source.
        averaged, entrywise, resolution : object
            As in `replicates`.

        Returns
        -------
        Uncertainty
            Its `replicate_mean` is the A to use.

        Examples
        --------
        >>> import numpy as np, certest as ce
        >>> rng = np.random.default_rng(0)
        >>> fish, plants = rng.normal(9, 1, (12, 4)), rng.normal(3, 1, (7, 4))
        >>> ce.Uncertainty.column_replicates([fish, plants]).replicate_mean.shape
        (4, 2)
        """
        if not isinstance(columns, Iterable) or isinstance(columns, str | Mapping):
            raise TypeError(
                "columns must be a list with an array (replicates, readings) for each column of "
                f"A, not a {type(columns).__name__}."
            )
        samples = [limited_array(f"columns[{j}]", column, 2) for j, column in enumerate(columns)]
        if len(lengths := {sample.shape[1] for sample in samples}) != 1:
            raise ValueError(f"columns must hold replicates of one length, not {sorted(lengths)}.")
        for j, sample in enumerate(samples):
            _require_enough(f"columns[{j}]", sample)
        return _specimens(samples, False, entrywise, averaged, resolution)

    @staticmethod
    def summaries(
        mean: ArrayLike,
        sd: ArrayLike,
        count: ArrayLike,
        averaged: float = 1,
        *,
        resolution: ArrayLike | None = None,
    ) -> "Uncertainty":
        """Take the error of the matrix from each entry's sample mean and standard deviation.

        Parameters
        ----------
        mean, sd : array_like (m, n)
            The summaries of normal measurements.
        count : int or array_like (n,)
            The number of measurements of each column.
        averaged : float, default 1
            An observation's matrix is the mean of so many fresh draws.
        resolution : float or array_like (m, n), optional
            The step to which the measurements were rounded, plus that of `mean` and `sd`. Only
            numbers in full precision may come without it, and they are taken as exact.

        Returns
        -------
        Uncertainty
            Only `design_intervals` takes it, with `mean` as A.

        Examples
        --------
        >>> import certest as ce
        >>> ce.Uncertainty.summaries([[6.5, 4.4]], [[1.5, 2.3]], count=14, resolution=0.1)
        Uncertainty(replicates, dropout_rate=0)
        """
        means = limited_array("mean", mean, 2)
        spread, sizes = _like("sd", sd, means.shape), _like("count", count, means.shape[1:])
        if sizes.min() < 2 or (sizes % 1).any():
            raise ValueError("count must be a whole number of at least 2 for each column.")
        if resolution is None:
            require_unrounded(means, spread)
        steps = _like("resolution", 0 if resolution is None else resolution, means.shape)
        measured = Summaries(steps, _pooled(averaged), means, spread, sizes)
        return Uncertainty(replicate_mean=means, measured=measured)

    def scaled(self, factor: float) -> "Uncertainty":
        """Resize all the errors.

        Parameters
        ----------
        factor : float
            At least 0. Dropout cannot be resized.

        Returns
        -------
        Uncertainty
            The same errors, `factor` times as large.
        """
        if nonnegative("factor", factor) != 1 and self.dropout_rate:
            raise ValueError("Dropout cannot be scaled; change its rate instead.")
        require_magnitude("factor", factor)
        return replace(
            self,
            families=tuple(family.scaled(factor) for family in self.families),
            measured=self.measured and self.measured.scaled(factor),
            limits=None if self.limits is None else self.limits * factor,
            gain_sd=self.gain_sd * factor,
            source_gain_sd=None if self.source_gain_sd is None else self.source_gain_sd * factor,
        )

    def shapes(self) -> list[tuple[int, ...]]:
        """The shape of the matrix that each part describes."""
        arrays = (self.replicate_mean, self.limits, self.offset)
        return [part.shape for part in (*self.families, *arrays) if part is not None]

    def in_parts(self) -> "Uncertainty":
        """For a complex A, whose real part stands above its imaginary part.

        Entrywise errors and tolerances are those of each part.
        """
        if self.measured or self.offset is not None:
            raise ValueError("Replicates and shifts are real: stack A's two parts instead.")
        families = [
            Entrywise(np.tile(family.values, (2, 1)))
            if isinstance(family, Entrywise)
            else Dense(stacked_parts(family.values if type(family) is Dense else family.members()))
            for family in self.families
        ]
        limits = None if self.limits is None else np.tile(self.limits, (2, 1))
        return replace(self, families=tuple(families), limits=limits)

    def __add__(self, other: "Uncertainty") -> "Uncertainty":
        if not isinstance(other, Uncertainty):
            return NotImplemented
        if self.dropout_rate and other.dropout_rate:
            raise ValueError("Give dropout once, with the overall rate.")
        if self.measured and other.measured:
            raise ValueError("Give the replicates once, all together.")
        if self.source_gain_sd is not None and other.source_gain_sd is not None:
            raise ValueError("Give the sources' gains once, with their overall deviations.")
        if len(shapes := {*self.shapes(), *other.shapes()}) > 1:
            raise ValueError(f"Joined uncertainties must have one shape, not {sorted(shapes)}.")
        return Uncertainty(
            self.families + other.families,
            self.dropout_rate or other.dropout_rate,
            other.replicate_mean if self.replicate_mean is None else self.replicate_mean,
            self.measured or other.measured,
            _sum(self.limits, other.limits),
            _sum(self.offset, other.offset),
            float(np.hypot(self.gain_sd, other.gain_sd)),
            _sum(self.source_gain_sd, other.source_gain_sd),
        )

    def __repr__(self) -> str:
        kinds = [f"{type(family).__name__}(q={family.count})" for family in self.families]
        others: dict[str, object] = {
            "replicates": self.measured,
            "tolerance": self.limits,
            "shift": self.offset,
        }
        others |= {"gain": self.gain_sd or None, "source gains": self.source_gain_sd}
        kinds += [name for name, part in others.items() if part is not None]
        return f"Uncertainty({', '.join([*kinds, f'dropout_rate={self.dropout_rate:g}'])})"


def stacked_parts(values: Any, axis: int = -2) -> Array:
    """The real parts of `values`, followed along `axis` by the imaginary ones."""
    return np.concatenate([values.real, values.imag], axis=axis)


def dropout_scale(rate: float, sub_gaussian: bool) -> float:
    """The sub-Gaussian scale, or else the standard deviation, of a Bernoulli variable: 1/rho."""
    if not sub_gaussian:
        return float(np.sqrt(rate * (1 - rate)))
    skew = 1 - 2 * rate
    if abs(skew) < 1e-4:  # the formula is 0/0 at a fair coin, where it peaks at 1/2
        return 0.5
    return float(np.sqrt(skew / (2 * np.log((1 - rate) / rate))))


def _deviations(sd: ArrayLike, rank: int, name: str = "sd") -> Array:
    hint = f"For one level throughout, use numpy.full(shape, {name})."
    values = limited_array(name, sd, rank, hint=hint)
    if values.min() < 0:
        kind = "standard deviations" if name == "sd" else "sizes"
        raise ValueError(f"{name} holds {kind}, but its least is {values.min():g}.")
    return values


def _like(name: str, value: ArrayLike, shape: tuple[int, ...]) -> Array:
    """Sizes that broadcast to `shape`."""
    given = real_array(name, value, 0, 1, 2)
    try:
        spread = np.broadcast_to(given, shape)
    except ValueError:
        raise ValueError(f"{name} must be one number or have the shape {shape}.") from None
    return _deviations(spread, len(shape), name)


def _sum(first: Array | None, second: Array | None) -> Array | None:
    return second if first is None else first if second is None else first + second


def _require_enough(name: str, samples: Array) -> None:
    if len(samples) < FEWEST:
        raise ValueError(
            f"{name} needs at least {FEWEST} replicates, not {len(samples)}: one to design on, and "
            "two to certify. If their spread is known from elsewhere, use Uncertainty.entrywise."
        )


def _pooled(averaged: float) -> float:
    if real_number("averaged", averaged) < 1:
        raise ValueError(f"averaged counts specimens, so it is at least 1, not {averaged:g}.")
    return float(averaged)


def _specimens(
    columns: list[Array],
    together: bool,
    entrywise: bool,
    averaged: float,
    resolution: ArrayLike | None,
) -> Uncertainty:
    shape = columns[0].shape[1], len(columns)
    if resolution is None:
        steps = np.column_stack([largest_steps(samples) for samples in columns])
    else:
        steps = _like("resolution", resolution, shape)
    for row, column in np.argwhere(np.isinf(steps)):
        raise ValueError(
            f"A[{row}, {column}] is {columns[column][0, row]:g} in every replicate, which does not "
            f"show to which step it was rounded. {ASK_FOR_RESOLUTION}"
        )
    measured = Specimens(
        steps,
        _pooled(averaged),
        shuffled(columns, together),
        together,
        resolution is not None,
        flag("entrywise", entrywise),
    )
    return Uncertainty(replicate_mean=measured.mean, measured=measured)
