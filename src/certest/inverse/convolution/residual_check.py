"""Whether data hold more than a filter's model explains, as when the noise is understated."""

from math import prod

import numpy as np

from certest.common.checks import Array
from certest.common.threads import blas_threads_for
from certest.inverse.convolution.clipping import Mask, affected
from certest.inverse.convolution.filter_bounds import Certificate, region_of, samples_in
from certest.inverse.convolution.filtering import Filtering
from certest.inverse.convolution.filters import Filter, fast_grid
from certest.inverse.convolution.frequencies import Frequencies
from certest.inverse.convolution.operator import CONTINUATIONS
from certest.inverse.convolution.tuning import Tuner
from certest.inverse.convolution.weighted_squares import arguments
from certest.inverse.models.problem import ConvolutionProblem

_TOL = 1e-2
_LEAST_COVERED = 0.2  # of the frame


class ResidualCheck:
    """Rejects data y if |f * (y - kernel * level)| is past a limit. Sound data are, at `chance`.

    A filter's bias g turns data into their residual, and keeps the frequencies that the blur
    removes, where there is little but noise. f is g twice over, which lets less signal through,
    or g itself on a frame too small for that.
    """

    def __init__(self, problem: ConvolutionProblem, g: Filter, chance: float) -> None:
        A, f = problem.A, g.then(g)
        covered = samples_in(region_of(problem, f.delays)) / prod(A.shape)
        if covered < _LEAST_COVERED or (np.array(f.taps.shape) > A.shape).any():
            f = g
        certificate = Certificate(problem, f, target=0.0)
        self._region, self._filter, self._is_periodic = certificate.region, f, problem.is_periodic
        self.limit = _limit(certificate, chance) if samples_in(self._region) else np.inf
        offset = -problem.scene.level * f.taps.sum() * A.kernel.sum()
        self._filtering = Filtering(f, A.shape, CONTINUATIONS[A.boundary], offset)

    def rejects(self, data: Array, marked: Mask | None) -> bool:
        """For one finite picture or signal. Residuals that read a `marked` sample are left out."""
        with np.errstate(all="ignore"):
            residuals = self._filtering(data[None])[0]
            if marked is not None:
                residuals[affected(marked, self._filter, self._is_periodic)] = 0
            return bool(np.linalg.norm(residuals[self._region]) > self.limit)


def _limit(certificate: Certificate, chance: float) -> float:
    problem, f = certificate.problem, certificate.h
    fine = fast_grid(2 * np.add(f.taps.shape, problem.kernel.taps.shape) + 16)
    frequencies = Frequencies(problem, problem.A.shape if certificate.wraps else fine)
    tuner = Tuner(frequencies, samples_in(certificate.region), _TOL, certificate.target)
    response, starts = frequencies.response(f), map(tuner.start, arguments(problem, chance))
    with blas_threads_for(1):
        best = min((tuner.multipliers(response, s) for s in starts), key=lambda each: each.radius)
        return certificate.radius(best.argument, best.logits)
