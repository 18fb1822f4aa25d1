"""Usage: compare.py COMMITTED FRESH TOLERANCES. Fail if two folders of tables differ."""

import sys
from pathlib import Path

import yaml

from certest.pipeline.comparison import Tolerance, differences

committed, fresh, rules = map(Path, sys.argv[1:])
tolerances = [Tolerance.model_validate(rule) for rule in yaml.safe_load(rules.read_text())]
if found := list(differences(committed, fresh, tolerances)):
    sys.exit("\n".join([*found, "If these changes are meant, run `make` and commit results/."]))
print(f"The tables in {fresh} agree with those in {committed}.")
