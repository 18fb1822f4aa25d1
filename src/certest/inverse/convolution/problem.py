"""The problem of undoing a convolution: y = (kernel + its error) * x + noise."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod, sqrt
from typing import TYPE_CHECKING, Any

import numpy as np

from certest.common.archive import storable
from certest.inverse.convolution.operator import Convolution
from certest.inverse.convolution.scenes import Scene, grid_sets
from certest.inverse.convolution.spectra import Filter
from certest.inverse.models.limits import LARGEST_SIDE, require_room
from certest.inverse.models.noise import AdditiveNoise, Noise
from certest.inverse.models.sets import SignalSet
from certest.inverse.models.shifts import Shifts
from certest.inverse.models.tails import NORMAL, SUB_GAUSSIAN, Tails
from certest.inverse.models.uncertainty import Uncertainty

if TYPE_CHECKING:
    from certest.inverse.models.problem import InverseProblem


@storable
@dataclass(frozen=True, eq=False, repr=False)
class ConvolutionProblem:
    """What `InverseProblem` returns when A is a `Convolution`. `design_linear` solves it."""

    A: Convolution
    uncertainty: Uncertainty
    noise: AdditiveNoise
    signals: SignalSet

    def __post_init__(self) -> None:
        if obstacle := _obstacle(self.uncertainty, self.noise, self.signals):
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

    @property
    def tails(self) -> Tails:
        """Those of the noise and of the taps' errors."""
        return self.noise.tails

    @property
    def is_sub_gaussian(self) -> bool:
        """Whether (4)-(5) hold."""
        return self.tails in (NORMAL, SUB_GAUSSIAN)

    @property
    def is_independent(self) -> bool:
        """Whether the noise and the taps' errors are independent, or one is absent."""
        return self.noise.independent or not (self.tap_error and self.noise.sigma)

    def dense(self) -> "InverseProblem":
        """The same problem by its matrices, which every other design needs. It must be small."""
        return _dense(self.A, self.uncertainty, noise=self.noise, signals=self.signals)

    def __repr__(self) -> str:
        return f"InverseProblem({self.A}, {self.uncertainty}, {self.noise}, {self.signals})"


def convolution_problem(
    A: Convolution,
    B: Any = None,
    uncertainty: Any = None,
    *,
    noise: Noise,
    signals: SignalSet,
    **others: Any,
) -> Any:
    """`InverseProblem` of a `Convolution`: in the Fourier basis if possible, or else dense."""
    stated = Uncertainty() if uncertainty is None else uncertainty
    obstacle = _obstacle(stated, noise, signals)
    if B is not None or any(value is not None and value is not False for value in others.values()):
        obstacle = "B, another norm, or normalised readings"
    if not obstacle:
        assert isinstance(noise, AdditiveNoise)
        return ConvolutionProblem(A, stated, noise, signals)
    if A.boundary == "unknown" or prod(A.shape) > LARGEST_SIDE:
        raise ValueError(
            f"A Convolution at its real size cannot handle {obstacle}. That needs dense matrices, "
            f'so at most {LARGEST_SIDE:,} samples, and the boundary "zero" or "periodic".'
        )
    return _dense(A, stated, B=B, noise=noise, signals=signals, **others)


def _obstacle(uncertainty: Any, noise: Noise, signals: SignalSet) -> str | None:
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


def _dense(A: Convolution, uncertainty: Any, **others: Any) -> "InverseProblem":
    from certest.inverse.models.problem import InverseProblem  # which imports this module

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
