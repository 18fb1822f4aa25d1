"""The norms of a contrast from which radii are built. docs/theory/radii.md gives their symbols.

For one seminorm R of the error norm, G = R^(1/2) H', E = R^(1/2) B - G A and C_a = G A_a.
N is the noise's scale matrix, and V and P are the problem's envelope and enclosure.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.quadratic import top_eigenvalues
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.semidefinite import rounding

SOURCES = FROM_BIAS, FROM_NOISE, FROM_MATRIX = "bias", "noise", "uncertainty"


@dataclass(frozen=True, eq=False)
class Quantity:
    """A norm of an affine function of G. `sources` are the kinds of error that it measures."""

    name: str
    sources: tuple[str, ...]

    def vanishes(self, problem: InverseProblem) -> bool:
        """Whether it is zero on this problem, whatever the contrast."""
        absent = {FROM_NOISE: not problem.noise_variances.any(), FROM_MATRIX: not problem.families}
        return all(absent.get(source, False) for source in self.sources)


class SignalQuantity(Quantity):
    """One that depends on the signal. Its square is a quadratic form, for Theorem 2.1."""


class FixedQuantity(Quantity, ABC):
    """One that is the same for all signals."""

    @abstractmethod
    def squares(self, problem: InverseProblem, G: Array) -> Array:
        """Upper bounds (L,) of its square, for G of shape (L, r, m)."""


class SpectralNorm(FixedQuantity):
    """|G K^(1/2)|_2, where K is N, V or their sum."""

    def form(self, problem: InverseProblem) -> Any:
        """K, of side m."""
        if FROM_MATRIX not in self.sources:
            return problem.noise_matrix
        both = FROM_NOISE in self.sources
        return problem.noise_matrix + problem.envelope if both else problem.envelope

    def squares(self, problem: InverseProblem, G: Array) -> Array:
        K, sizes = self.form(problem), np.abs(G)
        roundoff = rounding(G.shape[2]) * ((sizes @ abs(K)) * sizes).sum(axis=(1, 2))
        return np.asarray(self._of_product(G @ K, G) + roundoff)

    def _of_product(self, image: Array, G: Array) -> Array:
        return top_eigenvalues(image @ G.mT)


class FrobeniusNorm(SpectralNorm):
    """|G K^(1/2)|_F, which is the spectral norm of that matrix as one row."""

    def _of_product(self, image: Array, G: Array) -> Array:
        return np.asarray((image * G).sum(axis=(1, 2)))


class CrossProducts(FixedQuantity):
    """The root of the largest eigenvalue of [Tr(C_a P C_b')], over the listed A_a."""

    def squares(self, problem: InverseProblem, G: Array) -> Array:
        images = np.concatenate([family.images(G, np) for family in problem.listed_families], 1)
        flat = (*images.shape[:2], -1)
        products = (images @ problem.enclosure).reshape(flat) @ images.reshape(flat).mT
        roundoff = (images**2 @ np.abs(problem.enclosure).sum(axis=0)).sum(axis=(1, 2))
        return np.asarray(top_eigenvalues(products) + rounding(G.shape[2]) * roundoff)


BIAS: Quantity = SignalQuantity("bias", (FROM_BIAS,))  # |E (x - centre)|
MATRIX_ERROR: Quantity = SignalQuantity("matrix error", (FROM_MATRIX,))  # |[C_1 x; C_2 x; ...]|
NOISE: Quantity = FrobeniusNorm("noise", (FROM_NOISE,))
SPECTRAL_NOISE: Quantity = SpectralNorm("spectral noise", (FROM_NOISE,))
SPECTRAL_ENVELOPE: Quantity = SpectralNorm("spectral envelope", (FROM_MATRIX,))
SPECTRAL_BOTH: Quantity = SpectralNorm("spectral noise and envelope", (FROM_NOISE, FROM_MATRIX))
CROSS: Quantity = CrossProducts("cross products", (FROM_MATRIX,))
