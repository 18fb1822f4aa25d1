"""`certest design` and `certest recover` for pictures and long signals."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import log10, sqrt
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from certest.cli.terminal import Outputs, working
from certest.common.checks import real_array
from certest.common.summary import wrapped
from certest.common.wording import abridged, confidence, rounded_up
from certest.files.binary import BINARY, read_stored
from certest.files.channels import WRITTEN, Channels
from certest.files.picture_formats import PICTURES, Picture, read_picture
from certest.inverse.convolution.data_checks import unusable
from certest.inverse.estimators.banded import BandedRecovery
from certest.inverse.estimators.estimator_base import RadiusEstimator, without_weakness_warnings
from certest.inverse.estimators.filter_estimator import ConvolutionEstimator
from certest.inverse.estimators.linear_design import design_linear
from certest.inverse.estimators.model_readings import recovered_shape

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


def design(stated: Any, request: Any, outputs: Outputs) -> None:
    """Design, save and report a filter, for a `StatedProblem` of a convolution and a `Request`."""
    if request.kind not in (None, "linear", "best"):
        raise ValueError(
            f"--kind {request.kind} needs a dense matrix, so a small scene that is zero past the "
            "edge. If it is, say so with `boundary: zero` and `dense: true`."
        )
    epsilon = stated.settings.epsilon if request.epsilon is None else request.epsilon
    with working("Designing"), without_weakness_warnings():  # the summary tells of it
        estimator = design_linear(
            stated.problem,
            epsilon,
            request.bound,
            request.solver,
            request.tol,
            criterion=request.criterion,
            time_limit=request.time_limit,
        )
    assert isinstance(estimator, ConvolutionEstimator)
    if saved := outputs.estimator:
        estimator.save(saved)
    outputs.write_table(outputs.csv, lambda: _taps(estimator))
    outputs.write_plot(estimator.plot)
    place = f"Saved to {saved}." if saved else "Not saved: name a file with -o."
    outputs.show(
        lambda: f"{estimator.summary()}\n\n{wrapped([place])}",
        lambda: _guarantee(estimator),
    )


def _taps(estimator: ConvolutionEstimator) -> "pd.DataFrame":
    """A row for each delay. The estimate is the filtered data plus the offset."""
    import pandas as pd

    h = estimator.filter
    names = ["delay"] if h.taps.ndim == 1 else ["row delay", "column delay"]
    delays = np.argwhere(np.ones(h.taps.shape)) - h.origin
    return pd.DataFrame(delays, columns=names).assign(tap=h.taps.ravel(), offset=estimator.offset)


def _guarantee(estimator: RadiusEstimator) -> dict[str, Any]:
    record = {
        name: getattr(estimator, name)
        for name in ("method", "radius", "epsilon", "trivial_radius", "vacuous")
    }
    record |= {"norm": "Euclidean norm", "assumptions": estimator.assumptions()}
    if isinstance(estimator, ConvolutionEstimator):
        record |= {"rms_radius": estimator.rms_radius, "psnr": estimator.psnr}
        record["region"] = [[axis.start, axis.stop] for axis in estimator.region]
        record["band"] = estimator.band()
    return record


def applies(estimator: Any, data: Path) -> bool:
    """Whether `recover` is the way: for a filter, or a small dense estimator given a picture."""
    if isinstance(estimator, ConvolutionEstimator):
        return True
    suffix, is_single = data.suffix.lower(), len(estimator.observation_shape) == 1
    shape = (
        isinstance(estimator, RadiusEstimator) and is_single and recovered_shape(estimator.problem)
    )
    if not shape or suffix not in (*PICTURES, ".npy"):
        return False
    return suffix != ".npy" or read_stored(data, None).shape[-1:] != estimator.observation_shape


def redirected(outputs: Outputs) -> Outputs:
    """`outputs`, where a picture or an array that -o names is a file of its own, and no table."""
    if outputs.csv and outputs.csv.suffix.lower() in (*PICTURES, *WRITTEN):
        return replace(outputs, csv=None, estimator=outputs.csv)
    return outputs


def recover(estimator: Any, data: Path, outputs: Outputs, **reading: Any) -> None:
    """Recover each channel of `data`. `reading` holds the options of `read_observations`."""
    outputs = redirected(outputs)
    target = outputs.estimator
    if isinstance(estimator, ConvolutionEstimator):
        scene = estimator.problem.scene
        shape, limits = scene.shape, (scene.lower, scene.upper)
    else:
        lower, upper = estimator.problem.signals.bounds
        shape, limits = recovered_shape(estimator.problem) or (), (lower.min(), upper.max())
    with working("Recovering"):
        channels = Channels.of(_read(data, shape, reading), data, shape, limits[1])
        if target:
            channels.require_writable(target)
        result = _recovered(estimator, channels, data, limits)
        moved = channels.write(target, result.found.estimate, limits) if target else 0.0
    outputs.write_table(outputs.csv, result.table)
    outputs.write_plot(result.figure)
    written = target or outputs.csv
    outputs.show(lambda: result.summary(written, moved), lambda: result.record(written, moved))


def _recovered(
    estimator: Any, channels: Channels, data: Path, limits: tuple[float, float]
) -> "_Result":
    """Allow for what the file shows to have happened to its values, or say why no bound can."""
    batch, noise, obstacle = channels.batch, estimator.problem.noise, ""
    is_rounded = channels.step > noise.resolution
    if isinstance(estimator, ConvolutionEstimator):
        estimator = estimator.with_resolution(channels.step) if is_rounded else estimator
    else:
        real_array(str(data), channels.picture.values, channels.picture.values.ndim)
        if any(unusable(each, limits, noise) is not None for each in batch):
            obstacle = "some pixels are clipped, and every estimate of a dense matrix reads them"
        elif is_rounded:
            obstacle = f"the design does not allow for rounding in steps of {channels.step:.3g}"
    if loss := channels.picture.loss:
        obstacle = f"{loss} changed the values by amounts that are not known. Use the original"
    if estimator.notes.get("outdated"):
        obstacle = "the saved estimator's bound rests on a guess. Design it again"
    found = estimator.recover_checked(batch)  # whose estimator allows for rounding that it saw
    return _Result(found.estimator, channels, found, limits, obstacle)


def _read(data: Path, shape: tuple[int, ...], reading: dict[str, Any]) -> Picture | np.ndarray:
    if data.suffix.lower() in PICTURES:
        picture = read_picture(data)
        return picture.transposed if reading.get("transpose") else picture
    if data.suffix.lower() in BINARY:
        values = read_stored(data, reading.get("part"))
        if values.dtype.kind not in "biuf":
            raise ValueError(f"{data} holds values of type {values.dtype}, not real numbers.")
        return values.T if reading.get("transpose") else values
    from certest.files.observations import read_observations

    if reading.get("allow_missing"):
        raise ValueError("--drop-missing cannot apply: a convolution needs every sample.")
    values = read_observations(data, shape[-1], None, **reading).values
    return values[0] if len(values) == 1 == len(shape) else values


@dataclass(frozen=True, eq=False)
class _Result:
    """`obstacle` says why nothing is certified, if the file is the cause."""

    estimator: Any
    channels: Channels
    found: Any
    limits: tuple[float, float]
    obstacle: str

    @property
    def kind(self) -> str:
        """What each estimate is of."""
        channels = self.channels
        if channels.is_colour and channels.picture.values.ndim == len(channels.shape) + 1:
            return "channel"
        return ("signal", "picture")[len(channels.shape) - 1]

    @cached_property
    def certified(self) -> np.ndarray:
        """Shaped as the estimates."""
        if isinstance(self.found, BandedRecovery) and not self.obstacle:
            return self.found.certified
        covered = np.zeros(self.found.estimate.shape, bool)
        covered[~self.found.contradicts] = not self.obstacle
        return covered

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of certified estimates in each channel."""
        return np.array([np.count_nonzero(each) for each in self.certified])

    @property
    def rms_radius(self) -> float:
        """A bound for the certified part of each channel that has one."""
        if not self.counts.any():
            return np.inf
        return float(self.estimator.radius / sqrt(self.counts[self.counts > 0].min()))

    @property
    def unusable(self) -> int:
        """The number of samples that are clipped or missing."""
        marked = getattr(self.found, "unusable", None)
        return 0 if marked is None else int(np.count_nonzero(marked))

    @cached_property
    def ends(self) -> dict[str, np.ndarray]:
        """The band, which a long signal has."""
        limits = zip(("lower", "upper"), self.limits, strict=True)
        return {
            name: np.where(self.certified, getattr(self.found, name), limit)
            for name, limit in (limits if len(self.channels.shape) == 1 else ())
        }

    def table(self) -> "pd.DataFrame":
        """A row for each sample of each channel."""
        import pandas as pd

        estimates = self.found.estimate
        names = ["channel", *(["sample"] if estimates.ndim == 2 else ["row", "column"])]
        columns = dict(zip(names, np.indices(estimates.shape, np.int32) + 1, strict=True))
        cells = columns | {"estimate": estimates, **self.ends, "certified": self.certified}
        return pd.DataFrame({name: values.ravel() for name, values in cells.items()}, copy=False)

    def figure(self) -> "Figure":
        from certest.inverse.plots import deblurring as plots

        data, estimates = self.channels.batch, self.found.estimate
        claim = "certified" if self.ends else f"r.m.s. error at most {rounded_up(self.rms_radius)},"
        claim += f" with probability {confidence(self.estimator.epsilon)}"
        claim += f" for each {self.kind}" * (len(data) > 1)
        claim = claim if self.counts.any() else "not certified"
        if self.ends:
            lower, upper = self.ends.values()
            return plots.signals(data, estimates, lower, upper, claim)
        is_colour = self.kind == "channel" and len(data) == 3
        return plots.pictures(data, estimates, self.limits, self.certified, claim, is_colour)

    def record(self, written: Path | None, moved: float) -> dict[str, Any]:
        record = _guarantee(self.estimator)
        if self.obstacle or self.unusable:
            record["psnr"] = 20 * log10(self.limits[1] - self.limits[0]) - 20 * log10(
                self.rms_radius
            )
        if self.obstacle:
            record |= {"radius": np.inf, "band": np.inf, "not_certified": self.obstacle}
        record |= {"rms_radius": self.rms_radius, "rounding": moved, "unit": self.channels.unit}
        record |= {"contradicts": self.found.contradicts, "certified": self.counts}
        record["clipped_or_missing"] = self.unusable
        return record if written else record | {"estimates": self.found.estimate, **self.ends}

    def summary(self, written: Path | None, moved: float) -> str:
        count, channels, kind = len(self.found.estimate), self.channels, self.kind
        lines = [f"Recovered {count} {kind}{'s, one at a time' if count > 1 else ''}."]
        lines += self._promise()
        if channels.unit != 1:
            lines.append(f"The file's value {channels.unit:.0f} was read as 1.")
        if self.counts.any() and (step := self.estimator.problem.noise.resolution):
            lines.append(f"The bounds allow for the data's rounding, in steps of {step:.3g}.")
        if channels.is_colour and channels.picture.has_opacity:
            lines.append("The last channel was taken for opacity, and left as it is.")
        if len(marked := np.flatnonzero(self.found.unexplained) + 1):
            lines.append(
                f"The data contradict the model ({kind} {abridged(marked.tolist())}), so no bound "
                "covers them. Check their units, the signal set and the noise level. "
                f"{self.found.batch_test}"
            )
        rounding = f" Rounding to its format adds at most {rounded_up(moved)}." * bool(moved)
        lines.append(
            f"Written to {written}.{rounding}" if written else "Not written: name a file with -o."
        )
        return wrapped(lines)

    def _promise(self) -> list[str]:
        if self.obstacle:
            return [f"The result is not certified: {self.obstacle}."]
        samples = ("samples", "pixels")[len(self.channels.shape) - 1]
        damage = f"Clipped or missing {samples}: {self.unusable:,}."
        if not self.counts.any():
            return [f"{damage} No estimate is certified."] if self.unusable else []
        each = [f"For each {self.kind}:"] * (len(self.counts) > 1)
        if isinstance(self.estimator, ConvolutionEstimator) and not self.unusable:
            return [*each, *self.estimator.promise()]
        lines = [
            f"With probability at least {confidence(self.estimator.epsilon)}, the r.m.s. error is "
            f"at most {rounded_up(self.rms_radius)}."
        ]
        if self.unusable:
            lines.append(
                f"{damage} The bound covers the {self.certified.mean():.0%} of the estimates that "
                "read none of those, and nothing past the edge. --plot and --csv show which."
            )
        return [*each, *lines]
