"""Validate the configuration, and choose the studies and points to run."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BeforeValidator, Field, ValidationError

from certest.pipeline.settings import Name, Removable, Settings
from certest.pipeline.study import Study, kind_named

# YAML 1.1 reads 010 in base 8, and 1:30 in base 60.
_OTHER_BASE = re.compile(r"[-+]?0[0-9_]*[1-9][0-9_]*|.*:.*")
_NUMBERS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float")
# A workflow that uses this one as a module keeps its own keys in the same files.
_OUR_KEYS = ("studies", "point")


class ConfigError(ValueError):
    """A mistake in the configuration, with the key that it is at."""


def _words(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _assignments(value: Any) -> Any:
    if isinstance(value, str):
        return _with_nulls(dict(word.partition("=")[::2] for word in _words(value)))
    return value or {}


class Config(Settings):
    """The whole configuration; config.yaml explains each key."""

    store: Path = Path("results/store")
    output: Path = Path("results")
    paper: Path | None = None
    run: Annotated[list[str] | None, BeforeValidator(_words)] = None
    point: Annotated[dict[str, Any], BeforeValidator(_assignments)] = Field(default_factory=dict)
    studies: Annotated[dict[Name, dict[str, Any]], Removable]

    def chosen(self) -> dict[str, Study]:
        """Return the studies that `run` names, or all, each narrowed to `point`."""
        studies = {name: _study(name, settings) for name, settings in self.studies.items()}
        for name in self.run or ():
            if name not in studies:
                raise ConfigError(f"run: there is no study {name!r}; choose from {list(studies)}.")
        if self.point and len(self.run or ()) != 1:
            raise ConfigError("point: name the one study that it belongs to, with run=NAME.")
        return {name: self._narrowed(studies[name]) for name in self.run or studies}

    def _narrowed(self, study: Study) -> Study:
        axes = {study.column(axis): axis for axis in study.sweep}
        fixed = {axes.get(key, key): [value] for key, value in self.point.items()}
        return study.model_copy(update={"sweep": study.sweep | fixed})


def read_config(raw: dict[str, Any]) -> Config:
    """Validate Snakemake's `config`."""
    with blaming():
        return Config.model_validate(_with_nulls(raw))


def _with_nulls(value: Any, in_sweep: bool = False) -> Any:
    """`--config` hands over `null` as text. In a list of column names it stays text."""
    if isinstance(value, dict):
        return {key: _with_nulls(item, in_sweep or key == "sweep") for key, item in value.items()}
    if isinstance(value, list) and in_sweep:
        return [_with_nulls(item) for item in value]
    return None if value in ("null", "~") else value


@contextmanager
def blaming(*place: str) -> Iterator[None]:
    """Report bad settings and unreadable files as a `ConfigError` at the key `place`."""
    try:
        yield
    except ValidationError as error:
        raise ConfigError("\n".join(_explain(place, fault) for fault in error.errors())) from None
    except (ValueError, OSError) as error:
        raise ConfigError(f"{'.'.join(place)}: {error}") from None


def _explain(place: tuple[str, ...], fault: Any) -> str:
    key = ".".join(map(str, (*place, *fault["loc"])))
    if fault["type"] == "extra_forbidden":
        return f"{key}: there is no such key; check its spelling."
    given = "" if isinstance(fault["input"], dict) else f" (got {fault['input']!r})"
    return f"{key}: {fault['msg'].removeprefix('Value error, ')}{given}"


def _study(name: str, settings: dict[str, Any]) -> Study:
    with blaming("studies", name):
        return kind_named(settings.get("kind")).model_validate(settings)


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
