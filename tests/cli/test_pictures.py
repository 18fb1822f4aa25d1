"""Pictures and long signals, from problem files to written estimates."""

import re
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image
from scipy.signal import fftconvolve
from skimage import data

import certest as ce
from certest.files.problems import read_problem
from tests.inverse.convolution.scenes import (
    blur_problem,
    gaussian,
    in_unit_range,
    roughness,
    streak,
)

KERNEL, SHAPE = streak(4, 0.7), (100, 120)
BLUR = "kernel: kernel.npy, image: [100, 120], origin: [4, 4]"
SCENE = data.astronaut()[60:168, 160:288] / 255
TRUTH = SCENE[4:-4, 4:-4]
BLURRED = fftconvolve(SCENE, KERNEL[..., None], "valid", axes=(0, 1)).clip(0, 1)
ROUGH = 1.1 * max(roughness(TRUTH[..., channel]) for channel in range(3))


def state(convolution, rough=f"radius: {ROUGH}", upper=1, sigma=0.003, more=""):
    Path("problem.yaml").write_text(
        f"convolution: {{{convolution}}}\nuncertainty: {{relative_taps: 0.02}}\n"
        f"noise: {{kind: sub-gaussian, sigma: {sigma}, independent: true}}\n"
        f"signals: [{{kind: box, lower: 0, upper: {upper}}}, {{kind: differences, {rough}}}]\n"
        + more
    )
    return Path("problem.yaml")


@pytest.fixture
def designed(certest):
    np.save("kernel.npy", KERNEL)
    state(f"{BLUR}, boundary: unknown")
    return certest.json("design problem.yaml -o filter.npz")


def test_a_problem_file_gives_the_library_s_filter(certest, designed):
    noise, signals = ce.SubGaussian(0.003, True), in_unit_range(SHAPE, ROUGH)
    estimator = ce.design_linear(blur_problem(KERNEL, SHAPE, 0.02 * KERNEL, noise, signals))
    assert designed["radius"] == pytest.approx(estimator.radius)
    assert designed["region"] == [[axis.start, axis.stop] for axis in estimator.region]
    summary = certest("design problem.yaml --criterion radius --csv taps.csv --plot taps.png")
    assert "Filter of least radius" in summary
    assert len(pd.read_csv("taps.csv")) == estimator.filter.taps.size
    assert "dense matrix" in certest.error("design problem.yaml --kind polyhedral")


@pytest.mark.parametrize(
    ("name", "upper"), [("sharp.png", 1), ("sharp.png", 255), ("sharp.npy", 1)]
)
def test_a_sharp_example_sets_the_roughness_in_the_box_s_units(certest, name, upper):
    channels = np.moveaxis(np.rint(255 * SCENE), -1, 0) * upper / 255
    np.save("kernel.npy", KERNEL)
    np.save("sharp.npy", channels)
    iio.imwrite("sharp.png", np.rint(255 * SCENE).astype(np.uint8))
    Path("problem.yaml").write_text(
        f"convolution: {{{BLUR}}}\n"
        "noise: {kind: gaussian, sigma: 0.003}\n"
        f"signals: {{kind: box, lower: 0, upper: {upper}, as_rough_as: {name}}}\n"
    )
    expected = [float(limit.radius) for limit in ce.Ellitope.as_rough_as(channels, SHAPE).limits]
    found = [limit.radius for limit in read_problem(Path("problem.yaml")).signals.limits]
    assert found[1:] == pytest.approx(expected)
    assert name in certest.error(f"design problem.yaml --csv {name}")
    np.save("other.npy", channels * 255 / upper**2)
    Path("problem.yaml").write_text(Path("problem.yaml").read_text().replace(name, "other.npy"))
    assert "same units" in certest.error("design problem.yaml")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("colour.png", np.rint(255 * BLURRED).astype(np.uint8)),
        ("deep.png", np.rint(65535 * BLURRED[..., 0]).astype(np.uint16)),
        ("colour.tif", np.rint(65535 * BLURRED).astype(np.uint16)),
        ("float.tiff", BLURRED[..., 0].astype(np.float32)),
        ("colour.npy", BLURRED),
    ],
)
def test_a_picture_comes_back_sharper_in_its_own_format(certest, designed, name, values):
    write, read = (np.save, np.load) if name.endswith("npy") else (iio.imwrite, iio.imread)
    write(name, values)
    told = certest.json(f"recover filter.npz {name} -o sharp.{name}")
    sharp, truth = read(f"sharp.{name}"), TRUTH if values.ndim == 3 else TRUTH[..., 0]
    assert (sharp.shape, sharp.dtype) == (values.shape, values.dtype)
    region = tuple(slice(*ends) for ends in told["region"])
    before, after = (np.std((each / told["unit"] - truth)[region]) for each in (values, sharp))
    assert after < min(0.5 * before, told["rms_radius"])
    assert not any(told["contradicts"])
    assert told["rounding"] <= 0.5001 / told["unit"]


def test_opacity_is_kept_and_whole_numbers_follow_the_limits(certest, designed):
    opacity = np.arange(12000).reshape(SHAPE) % 256
    iio.imwrite("in.png", np.dstack([np.rint(255 * BLURRED), opacity]).astype(np.uint8))
    summary = certest("recover filter.npz in.png -o shares.png --plot figure.png")
    assert "3 channels" in summary
    assert "255 was read as 1" in summary
    state(BLUR, f"radius: {255 * ROUGH}", 255, 0.765)
    certest("design problem.yaml -o counts.npz")
    certest("recover counts.npz in.png -o counts.png")
    shares, counts = iio.imread("shares.png"), iio.imread("counts.png")
    assert np.array_equal(shares[..., 3], opacity)
    assert np.abs(shares - counts.astype(int)).max() <= 1


def test_mistakes_with_pictures_are_named(certest, designed):
    np.save("in.npy", BLURRED)
    np.save("bright.npy", 255 * BLURRED[..., 0])
    iio.imwrite("small.png", np.zeros((8, 8), np.uint8))
    Path("broken.png").write_bytes(Path("small.png").read_bytes()[:40])
    assert "contradict the model" in certest("recover filter.npz bright.npy")
    assert "has (8, 8)" in certest.error("recover filter.npz small.png")
    assert "not an intact picture" in certest.error("recover filter.npz broken.png")
    assert "Name a .tif" in certest.error("recover filter.npz in.npy -o out.png")
    assert "faithfully" in certest.error("recover filter.npz in.npy -o out.jpg")
    assert "would be overwritten" in certest.error("recover filter.npz in.npy -o in.npy")
    state(BLUR, more="norm: linf")
    assert "`norm` needs a dense matrix" in certest.error("design problem.yaml")


def test_noise_that_sigma_leaves_out_is_marked(certest, designed):
    noisy = BLURRED[..., 0] + np.random.default_rng(0).normal(0, 0.03, SHAPE)
    np.save("noisy.npy", noisy)
    told = certest.json("recover filter.npz noisy.npy")
    assert (told["contradicts"], told["rms_radius"]) == ([True], None)
    assert "at most" not in certest("recover filter.npz noisy.npy")


@pytest.mark.parametrize("declared", ["", ", resolution: 1/255"])
def test_a_file_s_own_rounding_is_always_allowed_for(certest, declared):
    """The scene is so smooth that rounding moves all its pixels one way."""
    x = 0.41 + 1e-5 * np.indices(SHAPE).sum(axis=0) / 220
    iio.imwrite("in.png", np.rint(255 * x).astype(np.uint8))
    sigma = f"{0 if declared else 1 / 255 / 12**0.5}{declared}"
    state("kernel: [[0.25, 0.5, 0.25]], image: [100, 120]", "radius: 1e-4", sigma=sigma)
    Path("problem.yaml").write_text(Path("problem.yaml").read_text().replace("0.02", "0"))
    told = certest.json("recover problem.yaml in.png -o out.npy")
    region = tuple(slice(*ends) for ends in told["region"])
    error = np.sqrt(np.mean((np.load("out.npy") - x)[region] ** 2))
    assert error < told["rms_radius"] < 3 * error


def test_estimates_near_clipped_or_masked_pixels_are_not_certified(certest, designed):
    grey = np.random.default_rng(0).normal(0.1 + 0.8 * BLURRED[..., 0], 0.003).astype(np.float32)
    np.save("whole.npy", grey)
    certest("recover filter.npz whole.npy -o whole.out.npy")
    for value in (np.nan, 1):
        grey[40, 40] = value
        tifffile.imwrite("in.tif", grey)
        summary = certest("recover filter.npz in.tif -o out.csv --plot out.png")
        assert "Clipped or missing pixels: 1." in summary
        table = pd.read_csv("out.csv")
        changes = np.abs(table.estimate - np.load("whole.out.npy").ravel())
        assert changes[table.certified].max() < 1e-9 < changes.max() < 5
        assert table.certified.mean() > 0.3


@pytest.mark.parametrize(("name", "cause"), [("in.jpg", "JPEG"), ("in.png", "palette")])
def test_a_lossy_picture_is_restored_but_not_certified(certest, designed, name, cause):
    image = Image.fromarray(np.rint(255 * BLURRED).astype(np.uint8))
    image.convert("P" if cause == "palette" else "RGB").save(name)
    summary = certest(f"recover filter.npz {name} -o out.png --plot figure.png")
    assert "not certified" in summary
    assert cause in summary
    assert iio.imread("out.png").shape == BLURRED.shape
    told = certest.json(f"recover filter.npz {name} -o out.png")
    assert [told[key] for key in ("radius", "rms_radius", "psnr", "band")] == [None] * 4


@pytest.mark.parametrize("frames", [2, 3, 4])
def test_frames_stay_grey_pages_with_their_pixel_size(certest, designed, frames):
    stack = np.rint(65535 * BLURRED[..., [0, 1, 2, 0][:frames]]).astype(np.uint16)
    metadata = {"axes": "TYX", "unit": "um", "finterval": 0.5}
    tifffile.imwrite(
        "in.tif", np.moveaxis(stack, -1, 0), imagej=True, resolution=(5, 4), metadata=metadata
    )
    np.save("in.npy", stack / 65535)
    certest("recover filter.npz in.tif -o out.tif")
    certest("recover filter.npz in.npy -o out.npy")
    with tifffile.TiffFile("out.tif") as file:
        assert (len(file.pages), file.series[0].axes) == (frames, "TYX")
        assert file.pages[0].resolution == (5, 4)
        assert (file.imagej_metadata["unit"], file.imagej_metadata["finterval"]) == ("um", 0.5)
        written = np.moveaxis(file.asarray(), 0, -1) / 65535
    np.testing.assert_allclose(written, np.load("out.npy").clip(0, 1), atol=1e-5)


def test_fits_files_and_3d_kernels_are_refused_by_name(certest, designed):
    Path("in.fits").write_bytes(b"SIMPLE  =                    T".ljust(2880) + b"\xff" * 2880)
    assert "FITS is not supported" in certest.error("recover filter.npz in.fits")
    stack = np.stack([np.pad(KERNEL, 3)] * 5)
    np.save("psf.npy", stack)
    tifffile.imwrite("psf.tif", stack)
    for name, message in [("psf.npy", "3-D"), ("psf.tif", "3-D"), ("in.fits", "FITS")]:
        state(f"kernel: {name}, image: [100, 120]")
        assert message in certest.error("design problem.yaml")


def test_a_kernel_may_be_a_picture(certest):
    iio.imwrite("psf.png", np.array([[0, 50, 0], [50, 200, 100], [0, 0, 0]], np.uint8))
    problem = read_problem(state("kernel: psf.png, image: [200, 200]"))
    assert np.allclose(problem.A.kernel[1], [0.125, 0.5, 0.25])


def test_a_kernel_that_is_off_its_centre_needs_an_origin(certest):
    bell, x = gaussian(1.0), SCENE[:20, :20, 0]
    for padding, peak in (((1, 0), [4, 4]), ([(0, 2), (2, 0)], [3, 5])):
        tifffile.imwrite("psf.tif", np.pad(bell, padding))
        with pytest.raises(ValueError, match=re.escape(f"`origin` as {peak}")):
            read_problem(state("kernel: psf.tif, image: [20, 20]"))
        problem = read_problem(state(f"kernel: psf.tif, image: [20, 20], origin: {peak}"))
        assert np.allclose(problem.A @ x, ce.Convolution(bell, x.shape) @ x)
        assert problem.kernel.delays == [(-3, 3), (-3, 3)]  # so the errors moved with the taps


def test_a_kernel_on_a_camera_s_offset_needs_a_background(certest):
    counts = np.rint(30_000 * gaussian(1.0))
    tifffile.imwrite("psf.tif", (100 + np.pad(counts, 4)).astype(np.uint16))
    with pytest.raises(ValueError, match=r"does not fall to 0.*`background: 100`"):
        read_problem(state("kernel: psf.tif, image: [20, 20]"))
    problem = read_problem(state("kernel: psf.tif, image: [20, 20], background: 100"))
    assert np.allclose(problem.kernel.taps, counts / counts.sum())
    np.save("psf.npy", 100 + np.pad(counts, 4))
    with pytest.raises(ValueError, match="does not fall to 0"):
        read_problem(state("kernel: psf.npy, image: [20, 20]"))
    problem = read_problem(state("kernel: psf.npy, image: [20, 20], background: 100"))
    assert np.allclose(problem.kernel.taps, counts)


def test_a_small_picture_assumes_nothing_past_its_edge(certest):
    x = TRUTH[:24, :24, 0]
    np.save("kernel.npy", KERNEL)
    np.save("in.npy", BLURRED[:24, :24, 0])
    blur = BLUR.replace("100, 120", "24, 24")
    state(blur, f"radius: {1.1 * roughness(x)}")
    told = certest.json("recover problem.yaml in.npy -o out.npy")
    region = tuple(slice(*ends) for ends in told["region"])
    assert np.linalg.norm((np.load("out.npy") - x)[region]) < told["radius"]
    assert not any(told["contradicts"])
    state(blur, more="norm: linf")
    assert "`boundary: zero`" in certest.error("design problem.yaml")


def test_a_dense_estimator_takes_pictures(certest):
    path = state(
        "kernel: [[0.1, 0.8, 0.1]], image: [4, 5], boundary: zero, dense: true", "radius: 1.5"
    )
    problem, stripes = read_problem(path), np.outer([0, 1, 0, 1], np.ones(5))
    assert np.array_equal(problem.A, ce.convolution2d_matrix((4, 5), [[0.1, 0.8, 0.1]]))
    assert problem.signals.gauge(stripes) == pytest.approx(15**0.5 / 1.5)
    certest("design problem.yaml -o small.npz --kind linear")
    np.save("in.npy", picture := (problem.A @ np.full(20, 0.6)).reshape(4, 5))
    certest("recover small.npz in.npy -o out.npy --plot out.png")
    assert np.array_equal(np.load("out.npy"), ce.load("small.npz").recover(picture))
    iio.imwrite("in.png", np.rint(255 * picture).astype(np.uint8))
    assert "does not allow for rounding" in certest("recover small.npz in.png")
    np.save("in.npy", np.where(np.eye(4, 5, 2), np.nan, picture))
    assert "in.npy[0, 2] is nan" in certest.error("recover small.npz in.npy")


def test_a_long_signal_gets_a_band(certest):
    n, kernel = 20_000, [0.5, 0.3, 0.2]
    x = 0.5 + 0.4 * np.sin(np.arange(-2, n) / 50)
    pd.DataFrame({"volts": np.convolve(x, kernel, "valid")}).to_csv("in.csv", index=False)
    state(f"kernel: {kernel}, shape: {n}, origin: 0", "radius: 0.008, p: inf")
    assert "any one of those samples" in certest("design problem.yaml -o filter.npz")
    certest("recover filter.npz in.csv -o out.csv --plot out.svg")
    table = pd.read_csv("out.csv")
    assert ((table.lower <= x[2:]) & (x[2:] <= table.upper)).all()
    assert (table.upper - table.lower)[table.certified].max() < 0.2
    assert np.abs(table.estimate - x[2:])[table.certified].max() < 0.002  # a delay gives 0.008
    assert np.allclose(certest.json("recover filter.npz in.csv")["lower"], [table.lower])


def test_rounded_values_in_a_floating_point_file_are_allowed_for(certest, designed):
    np.save("in.npy", np.rint(255 * BLURRED[..., 0]) / 255)
    assert certest.json("recover filter.npz in.npy")["radius"] > ce.load("filter.npz").radius
