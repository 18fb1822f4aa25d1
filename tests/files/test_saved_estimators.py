"""Saved estimators come back the same, and a file that cannot be trusted is refused."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import certest as ce
from certest.common import archive

# Written by the first release, and never to be regenerated: later ones must still read them.
VERSION_1 = Path(__file__).parent / "version1"
KINDS = ["linear", "polyhedral", "mean", "median"]
A = np.array([[1, 0.2], [0.3, 1], [0.5, 0.5]])


def design(kind):
    problem = ce.InverseProblem(
        A,
        uncertainty=ce.Uncertainty.entrywise(0.01 * A),
        noise=ce.FiniteVariance(0.01) if kind == "median" else ce.SubGaussian(0.01),
        signals=ce.Ellitope.box([0, 0], 1),
    )
    if kind in ("linear", "polyhedral"):
        return getattr(ce, f"design_{kind}")(problem)
    return ce.design_repeated(problem, samples=60, redrawn=True, epsilon=1e-4)


def observation(estimator):
    shape = estimator.observation_shape
    return A @ [0.2, 0.7] + 0.01 * np.sin(np.arange(np.prod(shape))).reshape(shape)


@pytest.fixture(scope="module", params=KINDS)
def estimator(request):
    found = design(request.param)
    assert not found.vacuous
    assert (getattr(found, "blocks", 1) > 1) == (request.param == "median")
    return found


@pytest.fixture
def path(estimator, tmp_path):
    estimator.save(tmp_path / "estimator.npz")
    return tmp_path / "estimator.npz"


def rewrite(path, change):
    """Change the members, but not the checksum."""
    with np.load(path) as file:
        members = dict(file)
    manifest = json.loads(bytes(members.pop("manifest")))
    change(manifest, members)
    np.savez(path, manifest=np.frombuffer(json.dumps(manifest).encode(), np.uint8), **members)


def test_an_estimator_comes_back_with_its_problem(estimator, path):
    loaded, omega = ce.load(path), observation(estimator)
    assert (loaded.radius, loaded.summary()) == (estimator.radius, estimator.summary())
    np.testing.assert_array_equal(loaded.problem.A, A)
    np.testing.assert_array_equal(loaded.recover(omega), estimator.recover(omega))


def test_the_file_holds_plain_arrays_and_a_version(path):
    with np.load(path, allow_pickle=False) as file:
        assert {file[name].dtype.kind for name in file.files} <= set("biuf")
        assert json.loads(bytes(file["manifest"]))["version"] == archive.FORMAT_VERSION


class Creates:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickle_is_never_run(path, tmp_path):
    payload = Creates(tmp_path / "ran")
    rewrite(path, lambda _, members: members.update(array_0=np.array([payload])))
    (tmp_path / "pickle.npz").write_bytes(pickle.dumps(payload))
    for file in (path, tmp_path / "pickle.npz"):
        with pytest.raises(ValueError, match="not a certest file"):
            ce.load(file)
    assert not payload.path.exists()


def test_a_truncated_file_is_refused(path):
    whole = path.read_bytes()
    for length in (0, 3, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="truncated"):
            ce.load(path)


def test_a_damaged_byte_is_refused_or_changes_nothing(estimator, path):
    whole, omega, refusals = path.read_bytes(), observation(estimator), 0
    for place in np.linspace(0, len(whole) - 1, 101, dtype=int):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            loaded = ce.load(path)
        except ValueError:
            refusals += 1
        else:  # the byte was in a zip field that nothing reads
            assert loaded.radius == estimator.radius
            np.testing.assert_array_equal(loaded.recover(omega), estimator.recover(omega))
    assert refusals > 50


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda _, members: members.update(array_0=2 * members["array_0"]), "altered"),
        (lambda manifest, _: manifest["tree"]["fields"].update(radius=1.0), "altered"),
        (lambda manifest, _: manifest.update(version=archive.FORMAT_VERSION + 1), "newer.*Upgrade"),
    ],
)
def test_an_altered_or_newer_file_is_refused(path, change, message):
    rewrite(path, change)
    with pytest.raises(ValueError, match=message):
        ce.load(path)


@pytest.mark.parametrize("forged", ["radius", "no radius", "epsilon", "noise"])
def test_a_forged_claim_is_refused_despite_a_right_checksum(estimator, path, forged):
    problem = estimator.problem
    changes = {
        "radius": {"radius": 0.999 * estimator.radius},
        "no radius": {"radius": np.nan},
        "epsilon": {"epsilon": estimator.epsilon / 100},
        "noise": {"problem": replace(problem, noise=replace(problem.noise, sigma=0.1))},
    }
    replace(estimator, **changes[forged]).save(path)
    with pytest.raises(ValueError, match=r"proves only|broken certificate"):
        ce.load(path)


def test_a_failed_save_leaves_the_old_file_and_no_other(estimator, path, monkeypatch):
    def fill_the_disk(file, **_):
        file.write(b"half")
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        estimator.save(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


@pytest.mark.parametrize("kind", KINDS)
def test_version_1_files_still_load(kind):
    loaded = ce.load(VERSION_1 / f"{kind}.npz")
    expected = json.loads((VERSION_1 / "expected.json").read_text())[kind]
    assert (loaded.method, loaded.radius) == (expected["method"], expected["radius"])
    np.testing.assert_allclose(loaded.recover(observation(loaded)), expected["estimate"], atol=1e-4)


def test_a_version_1_file_with_replicates_opens_and_says_to_design_it_again():
    with pytest.warns(ce.OutdatedEstimatorWarning, match="noisy sum and treats replicates"):
        loaded = ce.load(VERSION_1 / "replicates.npz")
    assert loaded.radius == 0.15829995757401305
    assert "should be designed again" in loaded.summary()
    np.testing.assert_allclose(loaded.recover([[40, 60], [40.1, 59.9]]), [0.501231461, 0.498768542])


def test_an_outdated_radius_is_kept_but_not_certified_even_when_saved_again(tmp_path):
    path = VERSION_1 / "replicates.npz"
    for _ in range(2):
        with pytest.warns(ce.OutdatedEstimatorWarning, match="noisy sum and treats replicates"):
            loaded = ce.load(path)
        assert "probability" not in loaded.summary()
        assert "0.158" not in repr(loaded)
        assert loaded.certified_radius() == np.inf
        found = loaded.recover_checked([[40, 60], [40.1, 59.9]])
        np.testing.assert_equal((found.lower, found.upper), loaded.prior_ranges)
        loaded.save(path := tmp_path / "again.npz")


@pytest.mark.parametrize("given", [None, 3, b"e.npz", ["e.npz"]])
def test_load_names_an_argument_that_is_no_path(given):
    with pytest.raises(TypeError, match="path must be the name of a file"):
        ce.load(given)


@pytest.mark.parametrize("name", ["guessed_step", "guessed_step_radius"])
def test_a_version_2_file_with_a_guessed_step_estimates_but_certifies_nothing(name, tmp_path):
    path = VERSION_1.with_name("version2") / f"{name}.npz"
    for _ in range(2):
        with pytest.warns(ce.OutdatedEstimatorWarning, match="guess of the step"):
            loaded = ce.load(path)
        found = loaded.recover_checked([1620, 4.43, 3.72])
        np.testing.assert_allclose(found.estimate, [0.3, 0.7], atol=0.01)
        np.testing.assert_allclose([found.lower, found.upper], [[0, 0], [1, 1]], atol=1e-8)
        assert "probability" not in loaded.summary()
        loaded.save(path := tmp_path / "again.npz")


def test_a_version_2_file_with_a_declared_step_keeps_its_intervals():
    loaded = ce.load(VERSION_1.with_name("version2") / "declared_step.npz")
    found = loaded.recover_checked([1620, 4.43, 3.72])
    assert found.upper[0] == pytest.approx(0.758, abs=0.05)  # as when it was saved


@pytest.mark.parametrize(
    ("name", "shape"), [("guessed_boundary", (4, 5)), ("guessed_centre", (12, 30))]
)
def test_a_version_2_picture_that_rests_on_a_guess_is_restored_but_not_certified(name, shape):
    with pytest.warns(ce.OutdatedEstimatorWarning, match="rests on a guess"):
        loaded = ce.load(VERSION_1.with_name("version2") / f"{name}.npz")
    found = loaded.recover_checked(np.full(shape, 0.4))
    np.testing.assert_allclose(found.estimate, 0.4, atol=0.06)
    np.testing.assert_allclose(found.upper - found.lower, 1, atol=1e-8)
    assert "probability" not in loaded.summary()
    assert "no certified radius" in repr(loaded)


def test_a_version_2_filter_with_a_centred_kernel_keeps_its_radius():
    loaded = ce.load(VERSION_1.with_name("version2") / "centred_kernel.npz")
    assert loaded.recover_checked(np.full((12, 30), 0.4)).rms_radius == loaded.rms_radius < 0.1
