"""Each command from start to exit, imports included, on small and large files."""

import json
import subprocess
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.harness import Case

CERTEST = Path(sys.executable).with_name("certest")
PROBLEM = """A: A.csv
uncertainty: {relative: 0.01}
noise: {kind: gaussian, sigma: 0.001}
signals: {kind: ball, radius: 1}
"""


def certest(line: str, key: str | None, folder: TemporaryDirectory[str]) -> Any:
    """Run a command in `folder`, and return one entry of its JSON."""
    command = [CERTEST, *line.split(), *["--json"] * bool(key)]
    done = subprocess.run(command, cwd=folder.name, capture_output=True, check=True)
    return json.loads(done.stdout)[key] if key else 0


def problem_files(folder: TemporaryDirectory[str], n: int, observations: int = 0) -> None:
    rng, lags = np.random.default_rng(0), np.subtract.outer(np.arange(n), np.arange(n))
    A = 0.6 ** np.abs(lags)
    np.savetxt(Path(folder.name, "A.csv"), A, delimiter=",")
    Path(folder.name, "problem.yaml").write_text(PROBLEM)
    if observations:
        signals = rng.uniform(-1, 1, (observations, n)) / np.sqrt(n)
        np.savetxt(Path(folder.name, "y.csv"), signals @ A.T, "%.6g", ",")
        certest("design problem.yaml --kind linear -o estimator.npz", None, folder)


def table_file(folder: TemporaryDirectory[str], rows: int, name: str = "data.csv") -> None:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, 5)), columns=list("abcde"))
    table["y"] = table.sum(axis=1) + rng.standard_t(2, rows)
    table = table.round(6).assign(site=rng.choice(["north", "south", "west"], rows))
    (table.to_csv if name.endswith(".csv") else table.to_excel)(
        Path(folder.name, name), index=False
    )


def record_file(folder: TemporaryDirectory[str], samples: int) -> None:
    rng = np.random.default_rng(0)
    u = rng.normal(size=samples)
    y = lfilter([0, 1, 0.5], [1, -1.2, 0.5], u + 0.05 * rng.standard_t(2, samples))
    pd.DataFrame({"u": u, "y": y}).round(6).to_csv(Path(folder.name, "record.csv"), index=False)


def case(name: str, line: str, key: str | None, write: Callable[..., None], size: int) -> Case:
    @cache
    def make(tiny: bool) -> TemporaryDirectory[str]:
        folder = TemporaryDirectory()
        write(folder, min(size, 20) if tiny else size)
        return folder

    return Case(f"certest {name}", make, partial(certest, line, key), seconds=300)


def observation_files(folder: TemporaryDirectory[str], observations: int) -> None:
    problem_files(folder, 64, observations)


DESIGN = "design problem.yaml -o estimator.npz"
RECOVER = "recover estimator.npz y.csv -o estimates.csv"
CASES = [
    case("design --help", "design --help", None, lambda *_: None, 0),
    *(case(f"design, n = {n}", DESIGN, "radius", problem_files, n) for n in (16, 64, 256)),
    *(
        case(f"recover, {rows:,} rows of 64", RECOVER, None, observation_files, rows)
        for rows in (10, 100_000)
    ),
    *(
        case(f"regress, {rows:,} rows", "regress data.csv -y y", "objective", table_file, rows)
        for rows in (100, 1_000_000)
    ),
    case(
        "regress, 20,000 rows of .xlsx",
        "regress data.xlsx -y y",
        "objective",
        partial(table_file, name="data.xlsx"),
        20_000,
    ),
    *(
        case(f"identify, {rows:,} samples", "identify record.csv", "objective", record_file, rows)
        for rows in (1_000, 1_000_000)
    ),
]
