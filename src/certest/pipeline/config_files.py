"""Refuse what YAML would read otherwise than its writer meant. Snakemake does the reading."""

import re
from pathlib import Path

import yaml

from certest.pipeline.config import blaming

# YAML 1.1 reads 010 in base 8, and 1:30 in base 60.
_OTHER_BASE = re.compile(r"[-+]?0[0-9_]*[1-9][0-9_]*|.*:.*")
_NUMBERS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float")
# A workflow that uses this one as a module keeps its own keys in the same files.
_OUR_KEYS = ("studies", "point")


def check_file(path: Path) -> None:
    """Raise `ConfigError` at a repeated key, or at a number that is not read in base 10."""
    with blaming(str(path)):
        # Snakemake also takes JSON, which allows tabs where YAML does not.
        text = path.read_text("utf-8").replace("\t", " ")
        _check(yaml.compose(text, yaml.SafeLoader), ours=False)


def _check(node: yaml.Node | None, ours: bool) -> None:
    if isinstance(node, yaml.MappingNode):
        seen = set()
        for key, item in node.value:
            name = str(key.value)
            if name in seen and name != "<<":
                raise ValueError(f"line {key.start_mark.line + 1} repeats the key {name!r}.")
            seen.add(name)
            _check(item, ours or name in _OUR_KEYS)
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _check(item, ours)
    elif ours and node and node.tag in _NUMBERS and _OTHER_BASE.fullmatch(node.value):
        raise ValueError(
            f"line {node.start_mark.line + 1} has {node.value}, which YAML reads as "
            f"{yaml.safe_load(node.value)}. Write a plain decimal number, or quote a text."
        )
