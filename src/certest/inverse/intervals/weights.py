"""The covariance by which fits and contrasts weigh the readings. No proof rests on it."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.inverse.models.noise import Poisson
from certest.inverse.models.perturbations import Entrywise, Family, ListedFamily, RankOneColumns
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.replicates import Specimens
from certest.inverse.models.semidefinite import root


def working_families(problem: InverseProblem) -> tuple[Family, ...]:
    """The matrix's random errors, with a guess in place of the replicates' unknown covariance."""
    measured = problem.uncertainty.measured
    if isinstance(measured, Specimens):
        return *problem.families, *measured.guess(measured.weights)
    return (*problem.families, measured.spread()) if measured else problem.families


@dataclass(frozen=True, eq=False)
class Covariance:
    """Diag(own) + shared shared', for a batch: (B, m) and (B, m, q)."""

    own: Array
    shared: Array

    @staticmethod
    def at(
        problem: InverseProblem,
        families: tuple[Family, ...],
        x: Array,
        means: Array,
        variances: Array | None = None,
    ) -> "Covariance":
        """That of readings with `means` (B, m) at signals x (B, n). Limits count as uniform.

        `variances` (B, m) take the place of the noise's own.
        """
        noise, (batch, m) = problem.noise, means.shape
        limits = np.broadcast_to(noise.limits(m), means.shape)
        if problem.uncertainty.limits is not None:
            limits = limits + np.abs(x) @ problem.uncertainty.limits.T
        own = limits**2 / 3
        factors: list[Array] = [np.empty((batch, 0, m))]
        if isinstance(noise, Poisson):
            own += (np.maximum(means + noise.background, 0) + 1 / noise.exposures) / noise.exposures
        if noise.is_uncorrelated:
            own += noise.variances(m) if variances is None else variances
        else:
            factors.append(np.tile(root("noise", noise.scale_matrix(m)), (batch, 1, 1)))
        for family in families:
            if isinstance(family, Entrywise):
                own += x**2 @ family.values.T**2
            else:
                factors.append(_members_times(family, x))
        shared = np.concatenate(factors, axis=1).mT
        whole = own + np.sum(shared**2, axis=2)
        exact = (1e-7 * (np.abs(means) + np.abs(means).mean(axis=1, keepdims=True))) ** 2
        own += np.where(whole > 0, 1e-10 * whole + (1e-13 * means) ** 2, exact + 1e-100)
        return Covariance(own, shared)

    @property
    def variances(self) -> Array:
        """(B, m)."""
        return np.asarray(self.own + np.sum(self.shared**2, axis=2))

    def of(self, used: NDArray[np.bool_]) -> "Covariance":
        """With the readings that are not `used` (B, m) tied to no other."""
        return replace(self, shared=self.shared * used[..., None])

    def with_error_of_the_sum(self, means: Array) -> "Covariance":
        """Also that of dividing by the readings' sum, which moves them along `means` (B, m)."""
        variance = self.own.sum(axis=1) + np.sum(self.shared.sum(axis=1) ** 2, axis=1)
        gain = np.sqrt(variance)[:, None] * means
        return replace(self, shared=np.concatenate([self.shared, gain[..., None]], axis=2))

    def whitened(self, sides: Array, transposed: bool = False) -> Array:
        """W sides, or W' sides, of shape (B, m, k), for a W with W'W the covariance's inverse."""
        scales = np.sqrt(self.own)[..., None]
        U, (m, q) = self.shared / scales, self.shared.shape[1:]
        sides = sides if transposed else sides / scales
        if 2 * q > m:
            lower = np.linalg.cholesky(U @ U.mT + np.eye(m))
            sides = np.linalg.solve(lower.mT if transposed else lower, sides)
        elif q:
            axes, lengths, _ = np.linalg.svd(U, full_matrices=False)
            sides = sides - axes @ ((1 - (1 + lengths**2) ** -0.5)[..., None] * (axes.mT @ sides))
        return sides / scales if transposed else sides


def _members_times(family: Family, x: Array) -> Array:
    """A_a x, (B, q, m), for signals (B, n)."""
    if isinstance(family, ListedFamily):
        return np.asarray(family.applied(x[:, None], np))
    assert isinstance(family, RankOneColumns)
    return np.asarray((x @ family.columns.T)[..., None] * family.values)
