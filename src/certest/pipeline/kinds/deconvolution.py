"""The example of Bekri, Juditsky and Nemirovski's section 2.4, and variations on it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, Self

from pydantic import model_validator

from certest.pipeline.inverse_study import InverseStudy, Kernel, NoiseClass
from certest.pipeline.settings import Count, NonNegative
from certest.pipeline.study import uses

if TYPE_CHECKING:
    from certest.studies.inverse.study_cases import Case


class Deconvolution(InverseStudy):
    """Recover the first `estimated` (by default half) of `n` entries of a blurred signal.

    `gamma` is each tap's standard deviation or, under "dropout", the chance of losing a column.
    """

    n: Count = 32
    estimated: Count | None = None
    kernel: Kernel = "hanning"
    uncertainty: Literal["taps", "dropout"] = "taps"
    gamma: NonNegative = 1e-2
    sigma: NonNegative = 1e-4
    noise: NoiseClass = "gaussian"
    signals: Literal["smooth", "box"] = "smooth"
    norm: Literal["l2", "linf"] = "l2"

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        if (self.estimated or 0) > self.n:
            raise ValueError(f"estimated is {self.estimated}, but the signal has n = {self.n}")
        return self

    def side(self) -> int:
        return self.n

    @uses("n", "estimated", "kernel", "uncertainty", "gamma", "sigma", "noise", "signals", "norm")
    def problem(self) -> Case:
        from certest.studies.inverse.study_cases import Case, deconvolution

        problem = deconvolution(
            self.n,
            self.estimated or -(-self.n // 2),
            self.kernel,
            self.uncertainty,
            self.gamma,
            self.sigma,
            self.noise,
            self.signals,
            self.norm,
        )
        return Case(problem)


STUDY = Deconvolution
