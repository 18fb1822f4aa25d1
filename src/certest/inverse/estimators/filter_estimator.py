"""A filter that undoes a convolution, with its radius and a band for each sample."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, log10, sqrt
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from certest.common.archive import storable
from certest.common.checks import Array, flag
from certest.common.summary import Section, Summary, assuming
from certest.common.wording import abridged, confidence, rounded_up
from certest.inverse.certificates.arguments import BOUNDS, MEANINGS
from certest.inverse.convolution.data_checks import (
    Mask,
    ResidualCheck,
    affected,
    filled,
    unusable,
)
from certest.inverse.convolution.filter_bounds import (
    FilterCertificate,
    FilterProof,
    arguments,
    samples_in,
)
from certest.inverse.estimators.banded import BandedRecovery
from certest.inverse.estimators.estimator_base import ModelContradictionWarning, RadiusEstimator
from certest.inverse.estimators.model_readings import visible_step
from certest.inverse.estimators.recovery import Recovery
from certest.inverse.models.convolution import CONTINUATIONS
from certest.inverse.models.filters import Filter, Filtering, as_batch
from certest.inverse.models.problem import ConvolutionProblem

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@storable
@dataclass(frozen=True, eq=False, repr=False)
class ConvolutionEstimator(RadiusEstimator):
    """A filter that undoes a `Convolution`, as `design_linear` returns it.

    The estimate is ``filter * data + offset``, and is not clipped. The radius covers the samples
    ``estimate[region]``. Pass colour channels first, as a batch; each has its own probability.

    Parameters
    ----------
    problem, epsilon, radius, gap, trivial_radius : object
        As in `RadiusEstimator`.
    filter : object
        Its `taps`, and the index of its `origin`.
    proof : object
        The multipliers from which the radius is computed.
    criterion : {"average", "radius"}
        What the design minimised.
    notes : dict
        As in `Estimator`.

    Attributes
    ----------
    region : tuple of slice
        The samples whose estimates read nothing past the edge. The others are filtered from
        mirrored data, and have no bound.
    rms_radius : float
        The radius as a root-mean-square error over `region`.
    psnr : float
        The radius as a least peak signal-to-noise ratio, in decibels of the set's range.
    offset : float
        The constant that makes the estimate exact for a flat scene at the set's centre.

    Examples
    --------
    >>> import numpy as np, certest as ce
    >>> A, x = ce.Convolution([0.1, 0.8, 0.1], 1000), np.sin(np.arange(1000) / 50)
    >>> signals = ce.Ellitope.box(-1, np.ones(1000)) & ce.Ellitope.differences(1000, 0.02, p=np.inf)
    >>> estimator = ce.design_linear(ce.InverseProblem(A, noise=ce.Gaussian(0.01), signals=signals))
    >>> errors = estimator.recover(A @ x + np.random.default_rng(0).normal(0, 0.01, 1000)) - x
    >>> print(np.abs(errors[estimator.region]).max() < estimator.band() < 0.05)
    True
    """

    problem: ConvolutionProblem
    filter: Filter
    proof: FilterProof
    criterion: str

    @property
    def method(self) -> str:
        return f"filter of least {'radius' if self.criterion == 'radius' else 'average error'}"

    @property
    def argument(self) -> str:
        """The name of the bound behind the radius."""
        return self.proof.argument

    @property
    def observation_shape(self) -> tuple[int, ...]:
        return self.problem.A.shape

    @property
    def offset(self) -> float:
        """The constant that makes the estimate exact for a flat scene at the set's centre."""
        gain = self.filter.taps.sum() * self.problem.A.kernel.sum()
        return float(self.problem.scene.level * (1 - gain))

    @cached_property
    def _certificate(self) -> FilterCertificate:
        return FilterCertificate(self.problem, self.filter)

    @property
    def region(self) -> tuple[slice, ...]:
        """The samples whose estimates depend on nothing past the edge; all, if it is periodic."""
        return self._certificate.region

    @property
    def rms_radius(self) -> float:
        """The radius as a root-mean-square error over `region`."""
        return inf if self.notes.get("outdated") else self.radius / sqrt(samples_in(self.region))

    @property
    def psnr(self) -> float:
        """The radius as a least PSNR in decibels. The peak is the range that the set allows."""
        scene = self.problem.scene
        return 20 * (log10(scene.upper - scene.lower) - log10(self.rms_radius))

    def band(self, simultaneous: bool = True) -> float:
        """Bound the error of single samples within `region`.

        Parameters
        ----------
        simultaneous : bool, default True
            Whether the bound holds for all samples at once, or for any one of them.

        Returns
        -------
        float
            It fails with probability at most `epsilon`, apart from the radius. It is narrow only
            if the set limits each difference, with ``p=numpy.inf``.
        """
        if self.notes.get("outdated"):
            return inf
        count = samples_in(self.region) if flag("simultaneous", simultaneous) else 1
        if count not in self._bands:
            self._bands[count] = self._certificate.band(self.epsilon / count) + self._reserved
        return self._bands[count]

    @cached_property
    def radii(self) -> Array:
        """Shaped as the data: `band()` within `region`, and infinite outside it."""
        radii = np.full(self.observation_shape, np.inf)
        radii[self.region] = self.band()
        return radii

    def intervals(self, estimate: Array) -> tuple[Array, Array]:
        """The ends that `radii` give to estimates, within the set's limits."""
        batch, given = as_batch("estimate", estimate, self.observation_shape)
        found = BandedRecovery(batch.reshape(given), np.zeros(len(batch), bool), estimator=self)
        return found.lower, found.upper

    @property
    def _reserved(self) -> float:
        return self._certificate.reserve * self.radius

    @cached_property
    def _bands(self) -> dict[int, float]:
        return {}

    def _proved_radius(self) -> float:
        for bound in BOUNDS:
            for argument in arguments(self.problem, self.epsilon, bound):
                if argument.name == self.argument:
                    return self._certificate.radius(argument, self.proof.logits)
        raise ValueError(f"The argument {self.argument!r} does not apply to this problem.")

    def with_resolution(self, step: float) -> "ConvolutionEstimator":
        """Prove the same filter's bounds for readings that were rounded after the noise.

        Parameters
        ----------
        step : float
            The step of the rounding, such as 1 / 255 for 8 bits in [0, 1].

        Returns
        -------
        ConvolutionEstimator
            Its bounds hold for every pattern of rounding.

        Examples
        --------
        >>> import numpy as np, certest as ce
        >>> A, signals = ce.Convolution([0.1, 0.8, 0.1], 100), ce.Ellitope.box(0, np.ones(100))
        >>> plain = ce.design_linear(ce.InverseProblem(A, noise=ce.Gaussian(0.01), signals=signals))
        >>> plain.with_resolution(1 / 255).radius > plain.radius
        True
        """
        problem = replace(self.problem, noise=replace(self.problem.noise, resolution=step))
        unproved = replace(self, problem=problem)
        return replace(unproved, radius=unproved._proved_radius())

    @cached_property
    def _rounded(self) -> dict[float, "ConvolutionEstimator"]:
        """`with_resolution`, for each step that data have shown."""
        return {}

    @cached_property
    def _filtering(self) -> Filtering:
        A = self.problem.A
        return Filtering(
            self.filter, A.shape, CONTINUATIONS[A.boundary], self.offset, self._reserved
        )

    @cached_property
    def _residual_test(self) -> ResidualCheck:
        return ResidualCheck(self.problem, self._certificate.bias, self.epsilon / 10)

    def recover(self, omega: ArrayLike) -> Array:
        """The estimates. To stay fast it tests no residuals; `recover_checked` does."""
        found = self._recovered(omega, tests_residuals=False)
        if len(marked := np.flatnonzero(found.unexplained)):
            warnings.warn(
                f"The data contradict the model (at {abridged(marked.tolist())} in the batch), so "
                "no bound covers them. Check their units, the signal set and the noise level.",
                ModelContradictionWarning,
                stacklevel=2,
            )
        elif found.unusable is not None:
            warnings.warn(
                f"{np.count_nonzero(found.unusable):,} {self._unit} are clipped or missing, so no "
                "bound covers the estimates near them. recover_checked(data).certified marks the "
                "estimates that are covered.",
                ModelContradictionWarning,
                stacklevel=2,
            )
        if found.estimator is not self:
            step = found.estimator.problem.noise.resolution
            warnings.warn(
                f"The data are rounded in steps of {step:.3g}, for which this estimator's bounds "
                f"do not allow. Those of with_resolution({step:.3g}) do, and so do those that "
                "recover_checked returns.",
                ModelContradictionWarning,
                stacklevel=2,
            )
        return found.estimate

    def recover_checked(self, omega: ArrayLike) -> BandedRecovery:  # type: ignore[override]
        """Filter the data, test their residuals, and mark the estimates that the bounds cover.

        The test can show understated noise. It doubles the time, so `recover` leaves it out.

        Parameters
        ----------
        omega : array_like
            Data of the convolution's shape, or a batch. Missing samples are NaN or masked.

        Returns
        -------
        Recovery
            Its `lower` and `upper` are the band's. Its `certified` marks the estimates that lie in
            `region` and read no clipped or missing sample, and `rms_radius` bounds their error.
        """
        return self._recovered(omega, tests_residuals=True)

    def _recovered(self, omega: ArrayLike, tests_residuals: bool) -> BandedRecovery:
        batch, given = as_batch("omega", omega, self.observation_shape)
        scene, noise = self.problem.scene, self.problem.noise
        if noise.sigma and not noise.resolution and (step := max(map(visible_step, batch))):
            if step not in self._rounded:
                self._rounded[step] = self.with_resolution(step)
            return self._rounded[step]._recovered(omega, tests_residuals)
        marks = [unusable(data, (scene.lower, scene.upper), noise) for data in batch]
        marked = None
        if any(each is not None for each in marks):
            marked = np.stack([np.zeros(scene.shape, bool) if m is None else m for m in marks])
            batch = self._completed(batch, marked)
        estimates = self._recover(batch).estimate
        contradicts = np.array(list(map(self._is_out_of_range, estimates, marks)))
        if tests_residuals:
            contradicts |= list(map(self._residual_test.rejects, batch, marks))
        is_alone = given in (batch.shape[1:], (batch[0].size,))
        return BandedRecovery(
            estimates.reshape(given),
            contradicts[0] if is_alone else contradicts,
            None if marked is None else marked.reshape(given),
            estimator=self,
        ).judged()

    def _completed(self, batch: Array, marked: Mask) -> Array:
        """With neighbours in the place of `marked` samples that are missing or far out of range.

        The rounding errors of transforming a huge fill value would reach every estimate.
        """
        scene, kernel = self.problem.scene, self.problem.A.kernel
        far = 2 * np.abs(kernel).sum() * max(abs(scene.lower), abs(scene.upper))
        if (np.abs(batch[marked].astype(float)) <= far).all():
            return batch
        batch = np.where(marked & (np.abs(batch.astype(float)) > far), np.nan, batch)
        return np.stack([filled(data, scene.level * kernel.sum()) for data in batch])

    def _recover(self, observations: Array) -> Recovery:
        with np.errstate(all="ignore"):
            return Recovery(self._filtering(observations), np.zeros(len(observations), bool))

    def _is_out_of_range(self, estimate: Array, marked: Mask | None) -> bool:
        """Whether an estimate is farther than the radius from every signal in the set."""
        scene = self.problem.scene
        with np.errstate(all="ignore"):
            beyond = np.maximum(scene.lower - estimate.min(-1), estimate.max(-1) - scene.upper)
            if not np.isfinite(beyond).all():
                raise ValueError("omega is too large to filter. Change its units.")
            if marked is not None:
                ignored = affected(marked, self.filter, self.problem.is_periodic)
                estimate = np.where(ignored, scene.level, estimate)
            inside, is_far = estimate[self.region], False
            if np.linalg.norm(np.maximum(beyond, 0)) * sqrt(inside.shape[-1]) > self.radius:
                excess = inside - inside.clip(scene.lower, scene.upper)
                is_far = bool(np.linalg.norm(excess) > self.radius)
            if self.trivial_radius < sqrt(inside.size) * (scene.upper - scene.lower) / 2.001:
                size = float(np.linalg.norm(inside - scene.level))  # a ball limits it
                is_far |= size > self.trivial_radius + self.radius
        return is_far

    @property
    def reasoning(self) -> list[str]:
        return [f"The radius comes from {MEANINGS[self.argument]}."]

    def assumptions(self) -> list[str]:
        problem = self.problem
        link = "independent of" if problem.noise.independent else "possibly dependent on"
        errors = f"the taps' errors have the declared scales, are {problem.tails.name}, and are"
        return [
            "the data are linear in the scene: no gamma curve, and no clipping that goes unmarked",
            "the scene within the frame lies in the declared set",
            problem.noise.describe(),
            f"{errors} {link} the noise" if problem.tap_error else "the kernel is exact",
            *["the scene wraps around"] * problem.is_periodic,
        ]

    @property
    def claim(self) -> str:
        return (
            f"Certified. With probability at least {confidence(self.epsilon)}, the intervals hold "
            f"all {self._unit} of one observation together."
        )

    def summary(self) -> Summary:
        heading = (
            f"{self.method.capitalize()}, with {_sizes(self.filter.taps.shape)} taps, for "
            f"{_sizes(self.observation_shape)} {self._unit}."
        )
        lines = [heading, *self.promise(), *self.reasoning]
        return Summary([Section("\n".join(lines)), assuming(self.assumptions())])

    @property
    def _unit(self) -> str:
        return ("samples", "pixels")[len(self.observation_shape) - 1]

    def promise(self) -> list[str]:
        """Sentences on what is certified."""
        if outdated := self.notes.get("outdated"):
            return [outdated]
        shape, scene = self.observation_shape, self.problem.scene
        unit, count = self._unit, samples_in(self.region)
        covered = ", ".join(f"{axis.start}:{axis.stop}" for axis in self.region)
        lines = [
            f"With probability at least {confidence(self.epsilon)}, the r.m.s. error is at most "
            f"{rounded_up(self.rms_radius)}: a PSNR of at least "
            f"{np.floor(10 * self.psnr) / 10:.1f} dB, and a Euclidean radius of "
            f"{rounded_up(self.radius)}.",
            f"That covers all {unit}."
            if self.problem.is_periodic
            else f"That covers the {unit} [{covered}]. The others lie too near the edge.",
            self._against_ignoring_the_data()
            if self.vacuous
            else "Ignoring the data would give an r.m.s. error of "
            f"{rounded_up(self.trivial_radius / sqrt(count))}.",
        ]
        if len(shape) == 1 and self.band(simultaneous=False) < (scene.upper - scene.lower) / 2:
            lines.append(
                f"With that probability, any one of those samples errs by at most "
                f"{rounded_up(self.band(False))}, and all at once by {rounded_up(self.band())}."
            )
        elif len(shape) == 1:
            lines.append(
                "The set allows jumps that leave single samples undetermined. For a narrow band, "
                "limit each difference (p = inf)."
            )
        return lines

    def plot(self) -> "Figure":
        from certest.inverse.plots.deblurring import filters

        named = {"kernel": self.problem.kernel, self.method: self.filter}
        return filters({name: (each.taps, each.origin) for name, each in named.items()})

    def __repr__(self) -> str:
        if self.notes.get("outdated"):
            return super().__repr__()
        return (
            f"ConvolutionEstimator(radius={rounded_up(self.radius)}, rms_radius="
            f"{rounded_up(self.rms_radius)}, epsilon={self.epsilon:g}{', vacuous' * self.vacuous})"
        )


def _sizes(shape: tuple[int, ...]) -> str:
    return " x ".join(f"{size:,}" for size in shape)
