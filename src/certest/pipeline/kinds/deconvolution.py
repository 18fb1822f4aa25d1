"""The example of Bekri, Juditsky and Nemirovski's section 2.4, and variations on it."""

from typing import Literal, Self

from pydantic import model_validator

from certest.pipeline.inverse_study import STUDIES, InverseStudy, Kernel, NoiseClass
from certest.pipeline.settings import Count, NonNegative
from certest.pipeline.tasks import Task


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

    def problem(self) -> Task:
        arguments = self.own_parameters() | {"estimated": self.estimated or -(-self.n // 2)}
        return Task("problem", f"{STUDIES}.generators:deconvolution", arguments, self.n)


STUDY = Deconvolution
