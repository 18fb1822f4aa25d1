"""The step of rounding in a problem file goes through `scale` and `normalise` with the values."""

import numpy as np
import pandas as pd
import pytest

from certest.files.problems import read_problem

RNG = np.random.default_rng(0)
EXACT = np.array([[60, 5], [9, 30], [4, 8.0]]) + RNG.normal(0, 1.5, (40, 3, 2))
FACTORS = np.array([100, 2, 0.5])
READINGS, SOURCES = ["Fe", "Zn", "Cu"], ["oak", "elm"]


def measured(folder, replicates):
    (folder / "problem.yaml").write_text(
        f"replicates: {{{replicates}}}\nnoise: {{kind: gaussian, sigma: 1}}\nsignals: proportions\n"
    )
    return read_problem(folder / "problem.yaml").uncertainty.measured


def write_specimens(folder, stack):
    rows = stack.transpose(2, 0, 1).reshape(-1, 3)
    table = pd.DataFrame(rows, np.repeat(SOURCES, len(stack)), READINGS)
    table.to_csv(folder / "specimens.csv", index_label="source")
    np.save(folder / "specimens.npy", stack.mT)


@pytest.mark.parametrize("resolution", ["", ", resolution: 1"])
@pytest.mark.parametrize("normalise", [False, True])
@pytest.mark.parametrize(
    "form",
    [
        "columns: {{file: specimens.csv, {}}}",
        "matrices: {{file: specimens.npy, {}, transpose: true}}",
    ],
)
def test_the_steps_cover_the_errors_in_the_new_units(tmp_path, form, normalise, resolution):
    write_specimens(tmp_path, np.rint(EXACT))
    keys = f"scale: {FACTORS.tolist()}, normalise: {normalise}"
    found = measured(tmp_path, form.format(keys) + resolution)
    exact = EXACT * FACTORS[:, None]
    exact /= exact.sum(axis=1, keepdims=True) if normalise else 1
    read = np.stack(found.columns, axis=2)  # in a shuffled order
    errors = np.abs(np.sort(read, axis=0) - np.sort(exact, axis=0)).max(axis=0)
    assert (errors <= found.steps / 2).all()
    assert (errors / found.steps).max() > 0.2
    assert found.split[0].steps.any() == (bool(resolution) and not normalise)


def test_an_entry_that_never_varies_is_named(tmp_path):
    stack = EXACT.round(2)
    stack[:, 1, 1] = 1200
    write_specimens(tmp_path, stack)
    with pytest.raises(ValueError, match=r"'Zn' of 'elm' is 1200 in every .*`resolution`"):
        measured(tmp_path, "columns: specimens.csv")
    (tmp_path / "steps.csv").write_text("Zn,Cu,Fe\n100,0.01,0.1\n")
    found = measured(tmp_path, "columns: specimens.csv, resolution: steps.csv")
    assert found.steps.tolist() == [[0.1, 0.1], [100, 100], [0.01, 0.01]]


def test_scaling_does_not_hide_that_summaries_were_rounded(tmp_path):
    mean, sd = (f"{{values: {each}, scale: {np.pi}}}" for each in ([[6.5, 4.4]], [[1.5, 2.3]]))
    with pytest.raises(ValueError, match="`resolution`"):
        measured(tmp_path, f"mean: {mean}, sd: {sd}, count: 9")
    found = measured(tmp_path, f"mean: {mean}, sd: {sd}, count: 9, resolution: 0.1")
    np.testing.assert_allclose(found.steps, 0.1 * np.pi)
