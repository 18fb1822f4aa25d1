"""`certest calibrate`, and what `certest recover` does with cubes and with rejected models."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy.io import savemat

import certest as ce

RNG = np.random.default_rng(0)
A = pd.DataFrame(RNG.uniform(1, 2, (6, 2)).round(3), list("abcdef"), ["oak", "elm"])
NAMES = pd.Index([f"s{at}" for at in range(24)], name="sample")
TRUTHS = pd.DataFrame(RNG.uniform(1, 9, (24, 2)).round(2), NAMES, A.columns)
READINGS = 1.2 * TRUTHS @ A.T + RNG.normal(0, 0.01, (24, 6))
PROBLEM = (
    "A: A.csv\nnoise: {kind: gaussian, sigma: 0.02}\nsignals: {kind: box, lower: 0, upper: 20}\n"
)


@pytest.fixture(autouse=True)
def files(certest):
    A.to_csv("A.csv")
    READINGS.to_csv("y.csv")
    TRUTHS.iloc[::-1, ::-1].to_csv("x.csv")
    Path("p.yaml").write_text(PROBLEM)


def test_a_calibrated_file_recovers_the_truth_that_the_model_misses(certest):
    said = certest("calibrate p.yaml y.csv x.csv -o c.npz --plot c.png --csv c.csv")
    assert "calibrated on 24 samples" in said
    assert "by 'sample'" in said
    figures = pd.read_csv("c.csv", index_col=0)
    assert (figures["coverage_before"] == 0).all()
    assert (figures["error_after"] < 0.1 * figures["error_before"]).all()
    found = certest.json("recover c.npz y.csv --plot r.png")
    np.testing.assert_allclose(found["estimates"], TRUTHS, atol=0.1)
    np.testing.assert_allclose(found["upper"], ce.load("c.npz").recover_checked(READINGS).upper)
    (10 * READINGS[:1]).to_csv("far.csv")
    assert "outside the calibrated range" in certest("recover c.npz far.csv")


def test_every_layout_of_the_truths_gives_one_result(certest):
    READINGS.join(TRUTHS).to_csv("both.csv")
    READINGS.T.to_csv("yT.csv")
    TRUTHS.T.to_csv("xT.csv")
    np.save("x.npy", TRUTHS)
    expected = certest.json("calibrate p.yaml y.csv x.csv")["error_after"]
    for names in ("both.csv", "yT.csv x.csv", "y.csv xT.csv", "y.csv x.npy"):
        assert certest.json(f"calibrate p.yaml {names}")["error_after"] == pytest.approx(expected)


def test_repeats_count_once_and_too_few_samples_name_their_level(certest):
    pd.concat([READINGS[:8]] * 3).assign(vial=range(24)).to_csv("y.csv")
    said = certest("calibrate p.yaml y.csv x.csv")
    assert "With 8, the level that can be proved is 88%" in said
    assert not certest.json("calibrate p.yaml y.csv x.csv --epsilon 0.12")["vacuous"]
    assert certest.json("calibrate p.yaml y.csv x.csv --group vial")["samples"] == 24
    Path("p.yaml").write_text(PROBLEM + "repeats: {samples: 3, redrawn: false}\n")
    assert certest.json("calibrate p.yaml y.csv x.csv --group sample")["samples"] == 8


def test_mistakes_are_named(certest):
    TRUTHS[1:].to_csv("short.csv")
    assert "no truth for the sample 's0'" in certest.error("calibrate p.yaml y.csv short.csv")
    TRUTHS[1:].to_csv("short.csv", index=False)
    assert "24 observations, but" in certest.error("calibrate p.yaml y.csv short.csv")
    assert "no column 'oak'" in certest.error("calibrate p.yaml y.csv")
    assert "is an input" in certest.error("calibrate p.yaml y.csv x.csv -o x.csv")
    certest("design p.yaml --kind linear -o e.npz")
    assert "--kind intervals" in certest.error("calibrate e.npz y.csv x.csv")


@pytest.mark.parametrize("kind", ["intervals", "linear"])
def test_a_rejected_model_certifies_no_row(certest, kind):
    certest(f"design p.yaml --kind {kind} -o e.npz")
    readings = TRUTHS @ A.T
    readings.iloc[4:, 0] += 50
    readings.to_csv("y.csv")
    said = certest("recover e.npz y.csv")
    assert "The model is rejected" in said
    assert "probability" not in said
    assert "[" not in said
    found = certest.json("recover e.npz y.csv")
    assert (found["radius"], all(found["contradicts"]), sum(found["unexplained"])) == (
        None,
        True,
        20,
    )
    readings[:8].to_csv("y.csv")
    assert "more than epsilon = 0.05 can explain, so" in certest("recover e.npz y.csv")


@pytest.mark.parametrize("name", ["cube.npy", "pages.npy", "cube.mat", "cube.tif"])
def test_a_cube_keeps_its_shape(certest, name):
    x = TRUTHS.to_numpy().reshape(3, 8, 2)
    cube = x @ A.to_numpy().T
    cube[1, 2] = np.nan
    np.save("cube.npy", cube)
    np.save("pages.npy", np.moveaxis(cube, -1, 0))
    savemat("cube.mat", {"cube": cube})
    tifffile.imwrite("cube.tif", np.moveaxis(cube, -1, 0), resolution=(4, 4))
    certest(f"recover p.yaml {name} --drop-missing -o m.npy --plot m.png")
    certest(f"recover p.yaml {name} --drop-missing -o m.tif")
    expected = np.where(np.isnan(cube[..., :2]), np.nan, x)
    np.testing.assert_allclose(np.load("m.npy"), expected, atol=0.02)
    for part, side in (("lower", -1), ("upper", 1)):
        pages = np.moveaxis(tifffile.imread(f"m_{part}.tif"), 0, -1)
        outward = side * (pages - np.load(f"m_{part}.npy"))
        assert 0 <= np.nanmin(outward) <= np.nanmax(outward) < 1e-5
    assert np.load("m_contradicts.npy").shape == (3, 8)
    with tifffile.TiffFile("m.tif") as file:
        assert file.pages[0].resolution == ((4, 4) if name == "cube.tif" else (1, 1))


def test_maps_need_a_cube_and_overwrite_no_input(certest):
    assert "no cube" in certest.error("recover p.yaml y.csv -o m.tif")
    np.save("m_lower.npy", READINGS)
    assert "is an input" in certest.error("recover p.yaml m_lower.npy -o m.npy")


def test_an_outdated_file_estimates_but_certifies_nothing(certest):
    Path("y.txt").write_text("40,60\n40.1,59.9\n")
    line = f"recover {Path(__file__).parents[1]}/files/version1/replicates.npz y.txt"
    assert "probability" not in certest(line)
    assert certest.json(line)["radius"] is None


@pytest.mark.parametrize("downwards", [False, True])
def test_readings_that_the_table_lacks_are_left_out(certest, downwards):
    certest("design p.yaml --kind intervals -o e.npz")
    readings = (TRUTHS @ A.T)[:3].drop(columns="c")
    readings.iloc[1, 0] = np.nan
    (readings.T if downwards else readings).to_csv("y.csv")
    certest.error("recover e.npz y.csv")
    found = certest.json("recover e.npz y.csv --drop-missing")
    np.testing.assert_allclose(found["estimates"], TRUTHS[:3], atol=0.01)
    assert "left out: 4." in certest("recover e.npz y.csv --drop-missing")
