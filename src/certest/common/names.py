"""Match the names of rows and columns, whatever their letter case or the form of their accents."""

import unicodedata
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from itertools import chain

from certest.common.wording import abridged

_LISTED = 8


def key(name: str) -> str:
    """What two spellings of one name have in common."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def listed(names: Iterable[object]) -> str:
    """The first few names, quoted."""
    return abridged([repr(name) for name in names], _LISTED)


def suggestion(name: str, names: Sequence[str]) -> str:
    """A sentence that offers the nearest of `names`, or else lists them."""
    by_key = {key(each): each for each in names}
    if near := get_close_matches(key(name), by_key, 1):
        return f"Did you mean {by_key[near[0]]!r}?"
    return f"There are {listed(names)}."


def positions(wanted: Iterable[str], names: Sequence[str], owner: str, kind: str) -> list[int]:
    """Where each of `wanted` stands in `names`. An exact match wins over one in another case."""
    places: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        places.setdefault(key(name), []).append(place)
    found = []
    for name in wanted:
        alike = places.get(key(name), [])
        matches = [place for place in alike if names[place] == name] or alike
        if not matches:
            raise ValueError(f"{owner} has no {kind} {name!r}. {suggestion(name, names)}")
        if len(matches) > 1:
            raise ValueError(f"{owner} has {len(matches)} {kind}s named {name!r}; rename them.")
        found.append(matches[0])
    return found


def select(patterns: Iterable[str], names: Sequence[str], owner: str, kind: str) -> list[str]:
    """The `names` that are asked for, each once. A pattern is `a`, `a,b`, `a*` or `first..last`."""
    chosen: list[str] = []
    known = set(map(key, names))
    lists = ([each] if key(each) in known else each.split(",") for each in patterns)
    for pattern in chain.from_iterable(lists):
        matches: list[str] = []
        if key(pattern) not in known and ".." in pattern:
            first, last = sorted(positions(pattern.rsplit("..", 1), names, owner, kind))
            matches = list(names[first : last + 1])
        elif key(pattern) not in known:
            glob = key(pattern).replace("[", "[[]").replace("?", "[?]")
            matches = [name for name in names if fnmatchcase(key(name), glob)]
        chosen += [names[at] for at in positions(matches or [pattern], names, owner, kind)]
    return list(dict.fromkeys(chosen))


def overlap(first: Iterable[str], second: Iterable[str]) -> bool:
    """Whether the two have a name in common."""
    return not set(map(key, first)).isdisjoint(map(key, second))


def or_numbered(names: Sequence[str] | None, stem: str, size: int) -> list[str]:
    """`names`, or else stem1, stem2 and so on."""
    return list(names or (f"{stem}{number}" for number in range(1, size + 1)))
