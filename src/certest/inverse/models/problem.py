"""The model (2)-(5): omega = (A + sum_a eta_a A_a) x + xi, with x in a set; estimate B x."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from certest.common.archive import storable
from certest.common.checks import Array
from certest.inverse.models.forms import rounding
from certest.inverse.models.limits import limited_array, require_room
from certest.inverse.models.noise import FiniteVariance, Gaussian, Noise, SubGaussian
from certest.inverse.models.norms import ErrorNorm
from certest.inverse.models.perturbations import Family, ListedFamily, RankOneColumns
from certest.inverse.models.signals import Ellitope
from certest.inverse.models.uncertainty import Uncertainty, dropout_scale


@storable
@dataclass(frozen=True, eq=False, init=False, repr=False)
class InverseProblem:
    """Everything that a radius is certified for.

    Parameters
    ----------
    A : (m, n) nominal matrix. With dropout, the intact one; with replicates, their mean.
    B : (nu, n) matrix of the quantities to estimate; the identity by default.
    uncertainty : an `Uncertainty`, an array (q, m, n) of the A_a, or None.
    noise : `SubGaussian`, `Gaussian` or `FiniteVariance`; it describes both xi and eta.
    signals : the `Ellitope` known to contain x.
    norm : the `ErrorNorm` in which errors are measured; Euclidean by default.
    """

    A: Array
    B: Array
    uncertainty: Uncertainty
    noise: Noise
    signals: Ellitope
    norm: ErrorNorm

    def __init__(
        self,
        A: ArrayLike,
        B: ArrayLike | None = None,
        uncertainty: Uncertainty | ArrayLike | None = None,
        *,
        noise: Noise,
        signals: Ellitope,
        norm: ErrorNorm | None = None,
    ) -> None:
        matrix = limited_array("A", A, 2)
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
        self._check_types()
        self._check_shapes()
        signals.require_bounded()

    def _check_types(self) -> None:
        for name, kinds, example in (
            ("noise", (SubGaussian, Gaussian, FiniteVariance), "SubGaussian(sigma)"),
            ("signals", Ellitope, "Ellitope.ellipsoid(T)"),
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
        if self.noise.covariance is not None and len(self.noise.covariance) != m:
            raise ValueError(
                f"The noise's covariance must have side {m}, one for each row of A, "
                f"not {len(self.noise.covariance)}."
            )
        for family in self.uncertainty.families:
            if family.shape != (m, n):
                raise ValueError(
                    f"uncertainty must describe matrices of A's shape {(m, n)}, not {family.shape}."
                )
        mean = self.uncertainty.replicate_mean
        if mean is not None and not np.allclose(self.A, mean, 1e-6, 1e-9 * np.abs(mean).max()):
            raise ValueError("A must be the replicates' mean; pass uncertainty.replicate_mean.")
        pieces = self.norm.pieces
        require_room(f"A norm of {pieces} pieces at this size", pieces * max(m, n) ** 2)

    def __repr__(self) -> str:
        return (
            f"InverseProblem(A {self.A.shape}, B {self.B.shape}, {self.uncertainty}, "
            f"{self.noise}, {self.signals}, {self.norm})"
        )

    @cached_property
    def mean_matrix(self) -> Array:
        """E A[eta], of shape (m, n): A, less the share of it that drops out."""
        return (1 - self.uncertainty.dropout_rate) * self.A

    @cached_property
    def families(self) -> tuple[Family, ...]:
        """The nonzero A_a, scaled for the noise class. Those of dropout come last."""
        families = self.uncertainty.families
        if rate := self.uncertainty.dropout_rate:
            scale = dropout_scale(rate, self.is_sub_gaussian)
            families += (RankOneColumns(scale * self.A.T, np.eye(self.A.shape[1])),)
        return tuple(family for family in families if family.values.any())

    @cached_property
    def listed_families(self) -> tuple[ListedFamily, ...]:
        """Those of `families` whose members can be listed one by one."""
        return tuple(family for family in self.families if isinstance(family, ListedFamily))

    @cached_property
    def noise_matrix(self) -> Array:
        """N = sigma^2 covariance, of shape (m, m), plus the noise of rounding.

        Without that floor, a design for exact data would grow until rounding ruined it.
        """
        extent = self.signals.extents
        m, n = self.A.shape
        floor = 4 * rounding(m + n) * np.sqrt(m) * (np.abs(self.mean_matrix) @ extent)
        return np.asarray(self.noise.scale_matrix(m) + np.diag(floor**2))

    @cached_property
    def targets(self) -> Array:
        """R_l^(1/2) B, of shape (L, r, n)."""
        return self.norm.roots @ self.B

    @cached_property
    def target_extents(self) -> Array:
        """(L, r): upper bounds of |targets (x - centre)| over the signal set."""
        by_axes = np.linalg.norm(self.targets @ self.signals.axes, axis=2)
        return np.asarray(np.minimum(by_axes, np.abs(self.targets) @ self.signals.half_widths))

    @cached_property
    def lift(self) -> Array | None:
        """[I, centre], which maps `signals.homogenised` onto signals; None for a centred set."""
        centre = self.signals.centre
        return np.column_stack([np.eye(len(centre)), centre]) if centre.any() else None

    @cached_property
    def enclosure(self) -> Array:
        """P (n, n) with x x' <= P for every signal x."""
        shape, centre = self.signals.axes @ self.signals.axes.T, self.signals.centre
        if not centre.any():
            return shape
        ratio = np.sqrt(np.trace(shape)) / np.linalg.norm(centre)
        return np.asarray((1 + ratio) * np.outer(centre, centre) + (1 + 1 / ratio) * shape)

    @cached_property
    def envelope(self) -> Array:
        """V (m, m) with sum_a A_a x x' A_a' <= V for every signal x."""
        extent = self.signals.extents
        parts = (family.envelope(self.enclosure, extent) for family in self.families)
        return np.asarray(sum(parts, np.zeros_like(self.noise_matrix)))

    @cached_property
    def resolution(self) -> Array:
        """(m,): the least change in each observation that floating point resolves with ease."""
        reach = 1e-7 * self.signals.half_widths + 1e-13 * np.abs(self.signals.centre)
        return np.asarray(np.abs(self.mean_matrix) @ reach)

    @property
    def is_sub_gaussian(self) -> bool:
        """Whether (4)-(5) hold."""
        return not isinstance(self.noise, FiniteVariance)

    @property
    def is_gaussian(self) -> bool:
        """Whether the whole disturbance is normal. Dropout never is."""
        return isinstance(self.noise, Gaussian) and not self.uncertainty.dropout_rate

    @property
    def is_independent(self) -> bool:
        """Whether xi and the matrix's error are independent: declared so, or one is absent."""
        return self.noise.independent or not self.families or not self.noise.sigma

    def second_moments(self) -> "InverseProblem":
        """The same problem under the weaker assumption (12)."""
        noise = self.noise
        weaker = FiniteVariance(noise.sigma, noise.independent, covariance=noise.covariance)
        return replace(self, noise=weaker)

    def averaged(self, samples: int, redrawn: bool) -> "InverseProblem":
        """The problem that the mean of independent repeats obeys; a shared eta does not shrink."""
        noise = replace(self.noise, sigma=self.noise.sigma / np.sqrt(samples))
        if self.uncertainty.dropout_rate and isinstance(noise, Gaussian):
            noise = SubGaussian(noise.sigma, independent=True, covariance=noise.covariance)
        shared = self.uncertainty.shared_share if redrawn else 1.0
        uncertainty = Uncertainty(self.families).scaled(np.sqrt(shared + (1 - shared) / samples))
        return replace(self, A=self.mean_matrix, uncertainty=uncertainty, noise=noise)
