"""Lists of rows and columns in messages."""

from collections.abc import Collection
from itertools import islice


def listed(names: Collection[object], most: int = 5) -> str:
    """Join the first `most` of `names`, and count the rest."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(str, islice(names, most))) + more
