"""The stages that a task can belong to, and how each stores its result.

Readers and writers are named, not imported, so that a design depends on no plotting code.
"""

from typing import NamedTuple


class Storage(NamedTuple):
    """`writer(path, result)` runs once for each suffix, and `reader(path)` on the first."""

    suffixes: tuple[str, ...]
    writer: str
    reader: str = "pathlib:Path"


_ARCHIVE = Storage((".npz",), "certest.common.archive:write", "certest.common.archive:read")

STAGES = {
    "problem": _ARCHIVE,
    "design": _ARCHIVE,
    "contrast": _ARCHIVE,
    "evaluation": _ARCHIVE,
    "bound": _ARCHIVE,
    "audit": _ARCHIVE,
    "table": Storage((".csv",), "certest.pipeline.tables:write", "certest.pipeline.tables:read"),
    "figure": Storage((".svg", ".pdf"), "certest.plots.style:save"),
    "manifest": Storage((".json",), "pathlib:Path.write_bytes"),
    "paper": Storage((".pdf",), "pathlib:Path.write_bytes"),
    "batch": Storage((".done",), "pathlib:Path.write_bytes"),
}
