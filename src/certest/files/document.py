"""Read a problem file's YAML, check it against the schema, and say where it is wrong."""

from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from certest.files.opening import reading
from certest.files.schema import ProblemSchema

LARGEST_DOCUMENT = 2**20  # bytes


class _Loader(yaml.BaseLoader):
    """Leaves every scalar as text, so that the schema decides: 1e-4 is a number, `no` a name."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            line = self.peek_event().start_mark.line + 1  # type: ignore[no-untyped-call]
            raise ValueError(f"line {line} has an alias. Write it out, or quote a leading *.")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        names = [name.value for name, _ in node.value]
        for at, (name, item) in enumerate(node.value):
            if item.value == "":  # skipping it could drop an uncertainty unnoticed
                raise ValueError(f"line {name.start_mark.line + 1} gives {name.value!r} no value.")
            if name.value in names[:at]:
                raise ValueError(f"line {name.start_mark.line + 1} repeats the key {name.value!r}.")
        mapping = super().construct_mapping(node, deep)
        return {name: item for name, item in mapping.items() if item not in ("null", "~")}


def read_document(path: Path) -> ProblemSchema:
    """The checked contents of a problem file."""
    with reading(path):
        if path.stat().st_size > LARGEST_DOCUMENT:
            raise ValueError(
                "it is past the limit of 1 MiB. Put large matrices in their own files."
            )
        try:
            document = yaml.load(path.read_text("utf-8-sig").replace("\xa0", " "), _Loader)
        except yaml.MarkedYAMLError as error:
            line = f"line {error.problem_mark.line + 1}" if error.problem_mark else "it"
            raise ValueError(f"{line} is not valid YAML: {error.problem}.") from None
        except (yaml.YAMLError, RecursionError) as error:
            raise ValueError(f"it is not valid YAML: {str(error).splitlines()[0]}.") from None
        if document is None:
            raise ValueError("it is empty.")
    try:
        return ProblemSchema.model_validate(document)
    except ValidationError as errors:
        first = errors.errors()[0]
        place = ".".join(map(str, first["loc"]))
        if first["type"] == "missing":
            raise ValueError(f"{path}: `{place}` is missing.") from None
        reason = first["msg"].removeprefix("Value error, ")
        if first["type"] != "value_error":
            reason = f"{reason.split(', unable')[0]}, not {first['input']!r:.60}."
        raise ValueError(f"{path}{f', `{place}`' if place else ''}: {reason}") from None
