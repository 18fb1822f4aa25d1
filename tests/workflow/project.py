"""A copy of the repository with a tiny configuration, in which Snakemake really runs."""

import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
CONFIG = {
    "store": "results/store",
    "output": "results",
    "studies": {
        "blur": {
            "kind": "deconvolution",
            "n": 6,
            "kernel": [0.5, 0.3, 0.2],
            "sigma": "1e-2",
            "evaluation": {"signals": 2, "trials": 20},
            "audit": {"trials": 100},
            "sweep": {"gamma": ["1e-2"]},
            "estimators": {"linear": {}, "polyhedral": {"method": "polyhedral", "bound": "paper"}},
        },
        "line": {"kind": "table_file", "file": "line.csv", "responses": ["y"]},
    },
}


class Project:
    def __init__(self, folder):
        self.folder = folder

    @classmethod
    def create(cls, folder):
        for name in ("src", "workflow", "envs"):
            shutil.copytree(ROOT / name, folder / name)
        shutil.copy(ROOT / "Snakefile", folder)
        (folder / "config.yaml").write_text(yaml.safe_dump(CONFIG))
        (folder / "line.csv").write_text("x,y\n0,1\n1,3\n2,5\n3,70\n4,9\n5,11\n")
        return cls(folder)

    def copy(self, folder):
        return Project(shutil.copytree(self.folder, folder))

    def append(self, name, text="# edited\n"):
        with (self.folder / name).open("a") as file:
            file.write(text)

    def environment(self):
        return os.environ | {"PYTHONPATH": str(self.folder / "src")}

    def start(self, *options, environment=(), **blur):
        """Start Snakemake as `make` does, with the settings `blur` laid over that study's."""
        (self.folder / "more.yaml").write_text(yaml.safe_dump({"studies": {"blur": blur}}))
        command = [sys.executable, "-m", "snakemake", "--profile", "workflow/profiles/local"]
        return subprocess.Popen(
            [*command, "--configfile", "more.yaml", *options],
            cwd=self.folder,
            env=self.environment() | dict(environment),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, *options, **blur):
        """Count how often each "step for study, point, estimator" ran, or would have run."""
        process = self.start(*options, **blur)
        log = process.communicate()[0]
        assert process.returncode == 0, log
        return Counter(re.findall(r"^ *Job \d+: (.*)$", log, re.MULTILINE))

    def fail(self, *options, **blur):
        process = self.start(*options, **blur)
        log = process.communicate()[0]
        assert process.returncode != 0, log
        return log

    def published(self, output="results"):
        kinds = (self.folder / output / kind for kind in ("tables", "figures", "manifests"))
        return {path.name: path.read_bytes() for kind in kinds for path in kind.iterdir()}
