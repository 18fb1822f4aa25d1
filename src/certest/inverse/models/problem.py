"""The model (2)-(5): omega = (A + sum_a eta_a A_a) x + xi, with x in a set; estimate B x."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod, sqrt
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from certest.common.archive import storable
from certest.common.checks import Array, flag, require_type
from certest.inverse.models.convolution import Convolution
from certest.inverse.models.filters import Filter
from certest.inverse.models.limits import LARGEST_SIDE, limited_array, require_room
from certest.inverse.models.noise import (
    AdditiveNoise,
    Bounded,
    FiniteVariance,
    Gaussian,
    Noise,
    SubGaussian,
)
from certest.inverse.models.norms import ErrorNorm
from certest.inverse.models.radius_matrices import RadiusMatrices
from certest.inverse.models.replicates import Summaries
from certest.inverse.models.scenes import Scene, grid_sets
from certest.inverse.models.sets import SignalSet
from certest.inverse.models.signals import Ellitope
from certest.inverse.models.structured import Shifts
from certest.inverse.models.tails import NORMAL, SUB_GAUSSIAN, Tails
from certest.inverse.models.uncertainty import Uncertainty, stacked_parts


@storable
@dataclass(frozen=True, eq=False, init=False, repr=False)
class InverseProblem(RadiusMatrices):
    """A linear model of an instrument, with all that is known of its errors and its signal.

    An observation is ``omega = (A + sum_a eta_a A_a) x + xi``. The noise `xi` and the coefficients
    `eta` are random with mean zero, the signal `x` lies in a known set, and the aim is ``B x``.

    Parameters
    ----------
    A : array_like (m, n), sparse matrix, LinearOperator or Convolution
        The nominal matrix, with a row for each reading and a column for each unknown. With dropout
        it is the intact matrix, and with replicates their mean. A `Convolution` is never formed.
    B : array_like (nu, n), optional
        A row for each quantity to estimate. The default is the whole signal.
    uncertainty : Uncertainty or array_like (q, m, n), optional
        The errors of the matrix, or the matrices `A_a` themselves. By default it is exact.
    noise : Gaussian, SubGaussian, FiniteVariance, Bounded or Poisson
        The class of both `xi` and `eta`, and the level of `xi`.
    signals : SignalSet
        A set that contains `x`: an `Ellitope`, a `Polyhedron`, or ``first & second``.
    norm : ErrorNorm, optional
        The norm in which a radius measures the error. The default is Euclidean.
    normalised : bool, default False
        Whether each observation has an unknown scale, and is divided by its sum. Linear estimates
        and intervals cover the error of that division.
    is_complex : bool, default False
        Whether A holds real parts above imaginary parts. A complex A is stored so, and sets this.

    Notes
    -----
    A complex A takes complex observations. Levels of noise and entrywise errors are then those of
    the real and of the imaginary part, each. For a complex signal, pass A beside ``1j * A``.

    References
    ----------
    Y. Bekri, A. Juditsky and A. Nemirovski, "Estimation from Indirect Observations under Stochastic
    Uncertainty in Observation Matrix".

    Examples
    --------
    >>> import numpy as np, certest as ce
    >>> A = np.array([[1.0, 0.2], [0.3, 1.0], [0.5, 0.5]])
    >>> problem = ce.InverseProblem(
    ...     A,
    ...     uncertainty=ce.Uncertainty.entrywise(0.02 * A),
    ...     noise=ce.Gaussian(0.01),
    ...     signals=ce.Polyhedron.simplex(2),
    ... )
    >>> ce.design_intervals(problem).recover(A @ [0.3, 0.7]).round(2)
    array([0.3, 0.7])
    """

    A: Array
    B: Array
    uncertainty: Uncertainty
    noise: Noise
    signals: SignalSet
    norm: ErrorNorm
    normalised: bool = False
    is_complex: bool = False

    def __init__(
        self,
        A: ArrayLike | Convolution,
        B: ArrayLike | None = None,
        uncertainty: Uncertainty | ArrayLike | None = None,
        *,
        noise: Noise,
        signals: SignalSet,
        norm: ErrorNorm | None = None,
        normalised: bool = False,
        is_complex: bool = False,
    ) -> None:
        if isinstance(A, Convolution):  # `__new__` has built its dense form
            return
        matrix = limited_array("A", A, 2, allow_complex=True)
        if B is None:
            targets: Array = np.eye(matrix.shape[1])
        else:
            targets = limited_array("B", B, 2, hint="One target is a single row: B[None].")
        if uncertainty is None or getattr(uncertainty, "shape", None) == (0, *matrix.shape):
            uncertainty = Uncertainty()
        elif not isinstance(uncertainty, Uncertainty):
            uncertainty = Uncertainty.dense(uncertainty)
        norm = ErrorNorm.euclidean(len(targets)) if norm is None else norm
        vars(self).update(
            A=matrix, B=targets, uncertainty=uncertainty, noise=noise, signals=signals, norm=norm
        )
        vars(self).update(normalised=flag("normalised", normalised), is_complex=is_complex)
        self._check_types()
        self._check_shapes()
        if any(
            np.iscomplexobj(part) for part in (matrix, *(f.values for f in uncertainty.families))
        ):
            vars(self).update(A=stacked_parts(matrix), uncertainty=uncertainty.in_parts())
            vars(self).update(noise=noise.in_parts(), is_complex=True)
        if self.normalised and (self.is_complex or not isinstance(noise, AdditiveNoise | Bounded)):
            raise ValueError("Counts and complex readings cannot be normalised; pass them as read.")

    def __new__(cls, A: Any = None, *args: Any, **kwargs: Any) -> Any:
        if cls is InverseProblem and isinstance(A, Convolution):
            return _new_convolution_problem(A, *args, **kwargs)
        return super().__new__(cls)

    __new__.__wrapped__ = __init__  # type: ignore[attr-defined]  # help() shows its arguments

    def _check_types(self) -> None:
        for name, kinds, example in (
            ("noise", Noise, "SubGaussian(sigma)"),
            ("signals", SignalSet, "Ellitope.ellipsoid(T)"),
            ("norm", ErrorNorm, "ErrorNorm([R])"),
        ):
            if not isinstance(value := getattr(self, name), kinds):
                raise TypeError(f"{name} must be like ce.{example}, not a {type(value).__name__}.")

    def _check_shapes(self) -> None:
        m, n = self.A.shape
        if self.B.shape[1] != n:
            raise ValueError(f"B must have {n} columns, as A does, not {self.B.shape[1]}.")
        if self.signals.dimension != n:
            raise ValueError(
                f"signals must have dimension {n}, one for each column of A, "
                f"not {self.signals.dimension}."
            )
        if self.norm.dimension != len(self.B):
            raise ValueError(
                f"norm must have dimension {len(self.B)}, one for each row of B, "
                f"not {self.norm.dimension}."
            )
        self.noise.check_size(m)
        if (sds := self.uncertainty.source_gain_sd) is not None and sds.shape not in ((), (n,)):
            raise ValueError(f"The sources' gains need one sd, or {n}, one for each column of A.")
        for shape in self.uncertainty.shapes():
            if shape != (m, n):
                raise ValueError(
                    f"uncertainty must describe matrices of A's shape {(m, n)}, not {shape}."
                )
        mean = self.uncertainty.replicate_mean
        if mean is not None and not np.allclose(self.A, mean, 1e-6, 1e-9 * np.abs(mean).max()):
            raise ValueError("A must be the replicates' mean; pass uncertainty.replicate_mean.")
        if self.uncertainty.measured and self.tails is not NORMAL:
            raise ValueError(
                "A spread that is estimated from replicates can be certified only for normal "
                "errors, without dropout. Declare Gaussian noise if they are; otherwise state "
                "known scales with Uncertainty.entrywise, or limits with Uncertainty.tolerance."
            )

    def require_radius_model(self, allow_rounding: bool = False) -> None:
        """Refuse a problem on which no radius can be designed, and say what can handle it.

        Only a linear design from one observation can `allow_rounding` of the readings.
        """
        if type(self.noise) not in (Gaussian, SubGaussian, FiniteVariance):
            obstacle = f"{type(self.noise).__name__} noise"
        elif self.uncertainty.limits is not None:
            obstacle = "a tolerance on the matrix"
        elif isinstance(self.uncertainty.measured, Summaries):
            obstacle = "replicates that are given by their means and standard deviations"
        elif self._enclosure is None:
            obstacle = "a signal set that is unbounded, or is no ellitope or simplex"
        elif self.noise.limits(1).any() and not allow_rounding:
            raise ValueError(
                "Rounded readings need design_linear on one observation, or intervals: use "
                "design_intervals, or --kind intervals."
            )
        else:
            return
        raise ValueError(
            f"Linear and polyhedral estimates cannot handle {obstacle}. Intervals can: use "
            "design_intervals, or --kind intervals."
        )

    @cached_property
    def _enclosure(self) -> Ellitope | None:
        enclosure = self.signals.enclosure()
        return enclosure if isinstance(enclosure, Ellitope) else None

    @cached_property
    def ellitope(self) -> Ellitope:
        """The signal set as the paper's radii see it."""
        self.require_radius_model(allow_rounding=True)
        assert self._enclosure is not None
        return self._enclosure

    def __repr__(self) -> str:
        return (
            f"InverseProblem(A {self.A.shape}, B {self.B.shape}, {self.uncertainty}, "
            f"{self.noise}, {self.signals}, {self.norm})"
        )

    @property
    def is_exact(self) -> bool:
        """Whether nothing but random noise disturbs the readings."""
        stated, limits = self.uncertainty, self.noise.limits(len(self.A))
        return not (self.families or stated.measured or stated.limits is not None or limits.any())

    @property
    def tails(self) -> Tails:
        """Those of the whole disturbance. Dropout is never normal."""
        is_mixed = self.noise.tails is NORMAL and self.uncertainty.dropout_rate
        return SUB_GAUSSIAN if is_mixed else self.noise.tails

    @property
    def is_sub_gaussian(self) -> bool:
        """Whether (4)-(5) hold."""
        return self.tails in (NORMAL, SUB_GAUSSIAN)

    @property
    def is_gaussian(self) -> bool:
        """Whether the whole disturbance is normal."""
        return self.tails is NORMAL

    @cached_property
    def is_independent(self) -> bool:
        """Whether xi and the matrix's error are independent: declared so, or one is absent."""
        if self.noise.independent or not self.families:
            return True
        return not self.noise.variances(len(self.A)).any()

    def second_moments(self) -> "InverseProblem":
        """The same problem under the weaker assumption (12)."""
        return replace(self, noise=self._noise_as(FiniteVariance))

    def _noise_as(self, kind: type[AdditiveNoise]) -> AdditiveNoise:
        if not isinstance(noise := self.noise, AdditiveNoise):
            raise ValueError(f"{type(noise).__name__} noise does not go with dropout and repeats.")
        return kind(
            noise.sigma, noise.independent, covariance=noise.covariance, resolution=noise.resolution
        )

    def averaged(self, samples: int, redrawn: bool) -> "InverseProblem":
        """The problem that the mean of independent repeats obeys; a shared eta does not shrink."""
        stated, draws = self.uncertainty, samples if redrawn else 1
        noise = self.noise if self.tails is self.noise.tails else self._noise_as(SubGaussian)
        uncertainty = replace(
            stated,
            families=tuple(family.scaled(draws**-0.5) for family in self.families),
            dropout_rate=0.0,
            gain_sd=0.0,
            source_gain_sd=None,
            measured=stated.measured
            and replace(stated.measured, averaged=stated.measured.averaged * draws),
        )
        A = self.A + self.mean_matrix - self._intact if stated.dropout_rate else self.A
        return replace(self, A=A, uncertainty=uncertainty, noise=noise.averaged(samples))


def require_dense(problem: object) -> None:
    """Raise unless `problem` is an `InverseProblem`, whose matrix is written out."""
    if isinstance(problem, ConvolutionProblem):
        raise TypeError(
            "A problem with a Convolution is solved by design_linear alone. If it is small, "
            "problem.dense() gives one that every estimator takes."
        )
    require_type("problem", problem, InverseProblem)


@storable
@dataclass(frozen=True, eq=False, init=False, repr=False)
class ConvolutionProblem(InverseProblem):
    """An `InverseProblem` that is diagonal in the Fourier basis. `design_linear` solves it.

    It forms no matrix, so `B` and `norm` are None: they stand for the identity and the Euclidean
    norm. Whatever needs matrices takes `dense()`.
    """

    A: Convolution  # type: ignore[assignment]
    noise: AdditiveNoise
    B: ClassVar[Any] = None  # type: ignore[misc]
    norm: ClassVar[Any] = None  # type: ignore[misc]
    normalised: ClassVar[bool] = False  # type: ignore[misc]
    is_complex: ClassVar[bool] = False  # type: ignore[misc]

    def __init__(
        self,
        A: Convolution,
        B: None = None,
        uncertainty: Uncertainty | None = None,
        *,
        noise: AdditiveNoise,
        signals: SignalSet,
        **defaults: Any,
    ) -> None:
        uncertainty = Uncertainty() if uncertainty is None else uncertainty
        vars(self).update(A=A, uncertainty=uncertainty, noise=noise, signals=signals)
        if obstacle := _needs_dense_matrices(self.uncertainty, self.noise, self.signals):
            raise ValueError(f"The Fourier basis cannot handle {obstacle}.")
        shape = self.A.shape
        for family in self.shifts:
            if not family.input_grid == family.output_grid == shape:
                raise ValueError(
                    f"uncertainty must be stated for the data's shape {shape}, not for "
                    f"{family.input_grid}."
                )
        for each in grid_sets(self.signals):
            if each and not each.fits(shape):
                raise ValueError(f"signals must have the data's shape {shape}, not {each.shape}.")
        if not self.is_periodic and (np.array(self.kernel.taps.shape) > shape).any():
            raise ValueError(
                f"The kernel spans {self.kernel.taps.shape} samples, but the data only {shape}, "
                "so every reading depends on what lies past the edge."
            )
        _ = self.scene  # refuses an unbounded set

    @property
    def is_periodic(self) -> bool:
        """Whether the scene wraps around."""
        return self.A.boundary == "periodic"

    @property
    def shifts(self) -> list[Shifts]:
        """The errors of the taps."""
        return [family for family in self.uncertainty.families if isinstance(family, Shifts)]

    @cached_property
    def kernel(self) -> Filter:
        """The kernel, on the least window that holds its nonzero and its uncertain taps."""
        stated = self.A.filter
        used = [np.argwhere(stated.taps) - stated.origin, np.zeros((1, stated.taps.ndim), int)]
        delays = np.vstack([*used, *(family.offsets for family in self.shifts if family.offsets)])
        return stated.covering([(int(axis.min()), int(axis.max())) for axis in delays.T])

    @cached_property
    def tap_error(self) -> float:
        """s, the root of the sum of the taps' squared scales."""
        return float(np.sqrt(sum(family.values @ family.values for family in self.shifts)))

    @property
    def rounding_norm(self) -> float:
        """A bound on the Euclidean norm of the readings' rounding errors."""
        return self.noise.resolution / 2 * sqrt(prod(self.A.shape))

    @cached_property
    def stated_scene(self) -> Scene:
        """The signal set, with the limits as they are stated."""
        return Scene.enclosing([each for each in grid_sets(self.signals) if each], self.A.shape)

    @cached_property
    def scene(self) -> Scene:
        """The signal set, with limits on every difference that a filter's window can meet."""
        return self.stated_scene.wrapped() if self.is_periodic else self.stated_scene

    @cached_property
    def is_independent(self) -> bool:
        """Whether the noise and the taps' errors are independent, or one is absent."""
        return self.noise.independent or not (self.tap_error and self.noise.sigma)

    def dense(self) -> InverseProblem:
        """The same problem by its matrices, which every other design needs. It must be small."""
        return _dense(self.A, self.uncertainty, noise=self.noise, signals=self.signals)

    def __repr__(self) -> str:
        return f"InverseProblem({self.A}, {self.uncertainty}, {self.noise}, {self.signals})"


def _new_convolution_problem(
    A: Convolution,
    B: Any = None,
    uncertainty: Any = None,
    *,
    noise: Noise,
    signals: SignalSet,
    **others: Any,
) -> InverseProblem:
    """A `ConvolutionProblem` for `__init__` to fill in if possible, or else the dense problem."""
    stated = Uncertainty() if uncertainty is None else uncertainty
    obstacle = _needs_dense_matrices(stated, noise, signals)
    if B is not None or any(value is not None and value is not False for value in others.values()):
        obstacle = "B, another norm, or normalised readings"
    if not obstacle:
        return object.__new__(ConvolutionProblem)
    if A.boundary == "unknown" or prod(A.shape) > LARGEST_SIDE:
        raise ValueError(
            f"A Convolution at its real size cannot handle {obstacle}. That needs dense matrices, "
            f'so at most {LARGEST_SIDE:,} samples, and the boundary "zero" or "periodic".'
        )
    return _dense(A, stated, B=B, noise=noise, signals=signals, **others)


def _needs_dense_matrices(uncertainty: Any, noise: Noise, signals: SignalSet) -> str | None:
    """What keeps a problem from being diagonal in the Fourier basis."""
    if not isinstance(noise, Noise) or not isinstance(signals, SignalSet):
        raise TypeError(
            "noise must be like ce.Gaussian(sigma), and signals like ce.Ellitope.box(0, ones)."
        )
    if not isinstance(noise, AdditiveNoise):
        return f"{type(noise).__name__} noise"
    if noise.covariance is not None:
        return "noise with a covariance"
    if (
        not isinstance(uncertainty, Uncertainty)
        or uncertainty.dropout_rate
        or uncertainty.gain_sd
        or uncertainty.source_gain_sd is not None
        or len(uncertainty.shapes()) != sum(isinstance(f, Shifts) for f in uncertainty.families)
    ):
        return "errors other than those of Uncertainty.convolution and convolution2d"
    if not all(grid_sets(signals)):
        return "signal sets other than Ellitope.box, ball, lp_ball and differences"
    return None


def _dense(A: Convolution, uncertainty: Any, **others: Any) -> InverseProblem:
    matrix = A.toarray()
    if A.boundary == "periodic" and isinstance(uncertainty, Uncertainty):
        families = (
            _wrapping(family, A.shape) if isinstance(family, Shifts) and family.count else family
            for family in uncertainty.families
        )
        uncertainty = replace(uncertainty, families=tuple(families))
    return InverseProblem(matrix, uncertainty=uncertainty, **others)


def _wrapping(family: Shifts, shape: tuple[int, ...]) -> Any:
    """The family whose shifts wrap around."""
    n, axes = prod(shape), tuple(range(len(shape)))
    require_room("A dense periodic convolution's uncertainty", family.count * n**2)
    identity = np.eye(n).reshape(*shape, n)
    stack = [np.roll(identity, offset, axes).reshape(n, n) for offset in family.offsets]
    return Uncertainty.dense(family.values[:, None, None] * stack).families[0]
