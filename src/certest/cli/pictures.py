"""`certest design` and `certest recover` for pictures and long signals."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import sqrt
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from certest.cli.progress import working
from certest.cli.terminal import Outputs, wrapped
from certest.common.wording import abridged, confidence, rounded_up
from certest.files.binary import BINARY, read_stored
from certest.files.channels import WRITTEN, Channels
from certest.files.pictures import PICTURES, Picture, read_picture
from certest.inverse.convolution.estimator import ConvolutionEstimator
from certest.inverse.convolution.small_pictures import recovered_shape
from certest.inverse.estimators.base import Estimator, without_weakness_warnings
from certest.inverse.estimators.linear_design import design_linear
from certest.inverse.estimators.recovery import Recovery
from certest.inverse.models.noise import AdditiveNoise, Noise

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


def design(stated: Any, request: Any, outputs: Outputs) -> None:
    """Design, save and report a filter, for a `ProblemFile` of a convolution and a `Request`."""
    if request.kind not in (None, "linear", "best"):
        raise ValueError(
            f"--kind {request.kind} needs a dense matrix, so a small problem with no `boundary`."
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
    outputs.write_plot(lambda: _filters(estimator))
    place = f"Saved to {saved}." if saved else "Not saved: name a file with -o."
    outputs.show(
        lambda: wrapped([*estimator.summary().splitlines(), "", place]),
        lambda: _guarantee(estimator),
    )


def _taps(estimator: ConvolutionEstimator) -> "pd.DataFrame":
    """A row for each delay. The estimate is the filtered data plus the offset."""
    import pandas as pd

    h = estimator.filter
    names = ["delay"] if h.taps.ndim == 1 else ["row delay", "column delay"]
    delays = np.argwhere(np.ones(h.taps.shape)) - h.origin
    return pd.DataFrame(delays, columns=names).assign(tap=h.taps.ravel(), offset=estimator.offset)


def _filters(estimator: ConvolutionEstimator) -> "Figure":
    from certest.plots.pictures import filters

    named = {"kernel": estimator.problem.kernel, estimator.method: estimator.filter}
    return filters({name: (each.taps, each.origin) for name, each in named.items()})


def _guarantee(estimator: Estimator) -> dict[str, Any]:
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
    shape = isinstance(estimator, Estimator) and is_single and recovered_shape(estimator.problem)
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
        _require_room_for_rounding(estimator.problem.noise, channels, data)
        if target:
            channels.require_writable(target)
        result = _Result(estimator, channels, estimator.recover_checked(channels.batch), limits)
        moved = channels.write(target, result.found.estimate, limits) if target else 0.0
    outputs.write_table(outputs.csv, result.table)
    outputs.write_plot(result.figure)
    written = target or outputs.csv
    outputs.show(lambda: result.summary(written, moved), lambda: result.record(written, moved))


def _require_room_for_rounding(noise: Noise, channels: Channels, data: Path) -> None:
    """Refuse whole numbers whose rounding alone is more than the noise that was declared."""
    rounding = 1 / (sqrt(12) * channels.unit)
    if not isinstance(noise, AdditiveNoise) or noise.covariance is not None:
        return
    if channels.picture.values.dtype.kind in "iu" and noise.sigma < rounding:
        raise ValueError(
            f"{data} holds whole numbers, whose rounding alone is noise of sigma "
            f"{rounded_up(rounding)}, but the estimator was designed for {noise.sigma:g}. Design "
            "it again with a sigma that includes the rounding, or use unrounded data."
        )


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
    estimator: Any
    channels: Channels
    found: Recovery
    limits: tuple[float, float]

    @property
    def kind(self) -> str:
        """What each estimate is of."""
        channels = self.channels
        return "channel" if channels.is_colour else ("signal", "picture")[len(channels.shape) - 1]

    @cached_property
    def region(self) -> tuple[slice, ...]:
        whole = tuple(slice(0, size) for size in self.channels.shape)
        return getattr(self.estimator, "region", whole)

    @cached_property
    def rms_radius(self) -> float:
        return float(self.estimator.radius / sqrt(self.found.estimate[0][self.region].size))

    @cached_property
    def ends(self) -> dict[str, np.ndarray]:
        """The band, which a long signal has."""
        names = ("lower", "upper") if len(self.channels.shape) == 1 else ()
        return {name: getattr(self.found, name) for name in names}

    def table(self) -> "pd.DataFrame":
        """A row for each sample of each channel."""
        import pandas as pd

        estimates = self.found.estimate
        names = ["channel", *(["sample"] if estimates.ndim == 2 else ["row", "column"])]
        columns = dict(zip(names, np.indices(estimates.shape, np.int32) + 1, strict=True))
        certified = np.zeros(estimates.shape, bool)
        for covered in (certified[at] for at in np.flatnonzero(~self.found.contradicts)):
            covered[self.region] = True
        cells = columns | {"estimate": estimates, **self.ends, "certified": certified}
        return pd.DataFrame({name: values.ravel() for name, values in cells.items()}, copy=False)

    def figure(self) -> "Figure":
        from certest.plots import pictures as plots

        data, estimates = self.channels.batch, self.found.estimate
        chance = f"with probability {confidence(self.estimator.epsilon)}"
        chance += f" for each {self.kind}" * (len(data) > 1)
        void = "not certified: the data contradict the model" * bool(self.found.contradicts.any())
        if self.ends:
            lower, upper = self.ends.values()
            return plots.signals(data, estimates, lower, upper, void or f"certified {chance}")
        promise = void or f"r.m.s. error at most {rounded_up(self.rms_radius)}, {chance}"
        is_colour = self.channels.is_colour and len(data) == 3
        return plots.pictures(data, estimates, self.limits, self.region, promise, is_colour)

    def record(self, written: Path | None, moved: float) -> dict[str, Any]:
        record = _guarantee(self.estimator) | {"rms_radius": self.rms_radius, "rounding": moved}
        record |= {"contradicts": self.found.contradicts, "unit": self.channels.unit}
        return record if written else record | {"estimates": self.found.estimate, **self.ends}

    def summary(self, written: Path | None, moved: float) -> str:
        count, channels, kind = len(self.found.estimate), self.channels, self.kind
        lines = [f"Recovered {count} {kind}{'s, one at a time. For each:' if count > 1 else '.'}"]
        if isinstance(self.estimator, ConvolutionEstimator):
            lines += self.estimator.promise()
        else:
            lines.append(
                f"With probability at least {confidence(self.estimator.epsilon)}, the r.m.s. error "
                f"is at most {rounded_up(self.rms_radius)}."
            )
        if channels.unit != 1:
            lines.append(f"The file's value {channels.unit:.0f} was read as 1.")
        if channels.is_colour and channels.picture.has_opacity:
            lines.append("The last channel was taken for opacity, and left as it is.")
        if len(marked := np.flatnonzero(self.found.contradicts) + 1):
            lines.append(
                f"The data contradict the model ({kind} {abridged(marked.tolist())}), so no bound "
                "covers them. Check their units, the signal set and the noise level."
            )
        rounding = f" Rounding to its format adds at most {rounded_up(moved)}." * bool(moved)
        lines.append(
            f"Written to {written}.{rounding}" if written else "Not written: name a file with -o."
        )
        return wrapped(lines)
