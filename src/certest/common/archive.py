"""Store trees of dataclasses and arrays in .npz files: no pickle, atomic, same bytes each time.

The member `manifest` is JSON: the format version, the tree with each array replaced by its
member's name, and a SHA-256 digest of the tree and the arrays.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import MISSING, fields, is_dataclass
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from certest.common.atomic import atomic_path

FORMAT_VERSION = 3
LARGEST_ARCHIVE_BYTES = 8 * 2**30

_Class = TypeVar("_Class", bound=type)
_STORABLE: dict[str, type] = {}


class _RefusedError(ValueError):
    """The file was understood, and the message says why it is not accepted."""


class RowsNotSavedError(ValueError, AttributeError):
    """A result needs the data of a fit, which was loaded from a file that holds none."""

    def __init__(self, result: str = "That result") -> None:
        super().__init__(result)

    def __str__(self) -> str:
        return (
            f"{self.args[0]} needs the data that were fitted, and this model was saved without "
            "them. Fit it again, and save it with with_data=True, or --with-data."
        )


def storable(cls: _Class) -> _Class:
    """Allow a dataclass in archives. Its name and its fields' names become part of the format.

    A field that is added later needs a default, which older files then take.
    """
    _STORABLE[cls.__name__] = cls
    return cls


def write(path: str | PathLike[str], value: object) -> None:
    """Store numbers, text, arrays and storable dataclasses, nested in tuples and dicts."""
    arrays: dict[str, Any] = {}
    tree = _encode(value, arrays, {})
    manifest = {"version": FORMAT_VERSION, "tree": tree, "sha256": _digest(tree, arrays)}
    text = np.frombuffer(json.dumps(manifest).encode(), dtype=np.uint8)
    with atomic_path(_file(path)) as temporary, temporary.open("wb") as file:
        np.savez(file, manifest=text, allow_pickle=False, **arrays)


def read(path: str | PathLike[str]) -> Any:
    """Return what `write` stored, whose classes must be imported. Lists come back as tuples."""
    return read_with_version(path)[0]


def read_with_version(path: str | PathLike[str]) -> tuple[Any, int]:
    """Also return the version of the format in which it was stored."""
    return _opened(path, _read)  # type: ignore[no-any-return]


def stored_class(path: str | PathLike[str]) -> str:
    """The name of the class that the file holds, or "" if it holds no dataclass."""
    tree = _opened(path, lambda members: _manifest(members)["tree"])
    return str(tree.get("class", "")) if isinstance(tree, dict) else ""


def restored(path: str | PathLike[str], build: Callable[[Any], Any]) -> Any:
    """Return `build` of what the file holds, and blame the file if its parts do not fit."""
    stored = read(path)
    try:
        return build(stored)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{path} holds a broken model: {error}") from None


def _opened(path: str | PathLike[str], take: Callable[[Any], Any]) -> Any:
    with _file(path).open("rb") as file:
        try:
            return take(np.lib.npyio.NpzFile(file, allow_pickle=False))
        except _RefusedError as refusal:
            raise ValueError(f"{path} {refusal}") from None
        except Exception as error:  # damage surfaces from zipfile, zlib, tokenize or json
            message = f"{path} is truncated, altered or not a certest file ({error})."
            raise ValueError(message) from None


def _file(path: object) -> Path:
    if not isinstance(path, str | PathLike):
        raise TypeError(f"path must be the name of a file, not a {type(path).__name__}.")
    if not str(path):
        raise ValueError("path is empty; it must be the name of a file.")
    return Path(path)


def _manifest(members: Any) -> Any:
    if sum(member.file_size for member in members.zip.infolist()) > LARGEST_ARCHIVE_BYTES:
        raise _RefusedError(f"unpacks to more than the limit of {LARGEST_ARCHIVE_BYTES >> 30} GiB.")
    manifest = json.loads(bytes(members["manifest"]))
    if manifest["version"] > FORMAT_VERSION:
        raise _RefusedError(
            f"has the newer format version {manifest['version']}, and this certest reads "
            f"version {FORMAT_VERSION}. Upgrade certest."
        )
    return manifest


def _read(members: Any) -> tuple[Any, int]:
    manifest = _manifest(members)
    arrays = {name: np.asarray(members[name]) for name in members.files if name != "manifest"}
    if _digest(manifest["tree"], arrays) != manifest["sha256"]:
        raise _RefusedError("was altered after it was saved: its checksum does not match.")
    return _decode(manifest["tree"], arrays), manifest["version"]


def _digest(tree: object, arrays: dict[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(tree).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def _encode(value: object, arrays: dict[str, Any], names: dict[int, str]) -> object:
    if isinstance(value, np.ndarray):
        name = names.setdefault(id(value), f"array_{len(names)}")
        arrays[name] = value
        return {"array": name}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, tuple | list):
        return [_encode(item, arrays, names) for item in value]
    if isinstance(value, dict) and not all(isinstance(key, str) for key in value):
        return {"items": _encode(list(value.items()), arrays, names)}
    if isinstance(value, dict):
        return {"dict": {key: _encode(item, arrays, names) for key, item in value.items()}}
    if is_dataclass(value) and type(value).__name__ in _STORABLE:
        state = {f.name: _encode(getattr(value, f.name), arrays, names) for f in fields(value)}
        return {"class": type(value).__name__, "fields": state}
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"A {type(value).__name__} cannot be stored.")


def _decode(tree: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(tree, list):
        return tuple(_decode(item, arrays) for item in tree)
    if not isinstance(tree, dict):
        return tree
    if "array" in tree:
        array = arrays[tree["array"]]
        array.flags.writeable = False
        return array
    if "items" in tree:
        return dict(_decode(tree["items"], arrays))
    if "dict" in tree:
        return {key: _decode(item, arrays) for key, item in tree["dict"].items()}
    value: Any = object.__new__(_STORABLE[tree["class"]])
    for field in fields(value):
        if field.name in tree["fields"] or field.default is MISSING:  # else newer than the file
            object.__setattr__(value, field.name, _decode(tree["fields"][field.name], arrays))
    return value
