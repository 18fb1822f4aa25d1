"""Typeset the report."""

import shutil
import tempfile
from pathlib import Path

import typst


def typeset(main: str, files: dict[str, Path]) -> bytes:
    """Return the PDF of `main`, compiled in a folder that holds `files` and nothing else."""
    with tempfile.TemporaryDirectory() as root:
        for name, path in files.items():
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, Path(root, name))
        pdf = typst.compile(str(Path(root, main)), root=root, ignore_system_fonts=True)
    assert isinstance(pdf, bytes)
    return pdf
