"""Sphinx's settings. `make docs` runs the examples, and fails on any warning."""

from importlib.metadata import version as installed_version
from pathlib import Path

from sphinx_gallery.scrapers import figure_rst
from typer.main import get_command
from typer.testing import CliRunner

from certest.cli.main import app

project = "certest"
release = installed_version("certest")
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_site"]

html_theme = "furo"
html_title = "certest"
html_show_copyright = False
myst_heading_anchors = 3

default_role = "code"
autodoc_typehints = "none"  # the docstrings give the types
numpydoc_show_class_members = False
# Every check but those for an extended summary, See Also, and the place of the quotation marks.
numpydoc_validation_checks = {"all", "ES01", "SA01", "GL01", "GL02", "EX01"}


def saved_pictures(block, variables, gallery) -> str:
    """Move the pictures that a step of an example saved into its page."""
    pictures = sorted(Path(variables["src_file"]).parent.glob("*.png"))
    moved = [str(picture.replace(next(variables["image_path_iterator"]))) for picture in pictures]
    return figure_rst(moved, gallery["src_dir"])


sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "examples",
    "filename_pattern": r"\.py$",
    "image_scrapers": [saved_pictures],
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "write_computation_times": False,
    "show_signature": False,
}
suppress_warnings = ["config.cache"]  # a function among the settings cannot be cached


def commands_page() -> str:
    """Each command's help, as the terminal shows it."""
    page = "# Commands\n"
    for name in get_command(app).commands:
        shown = CliRunner().invoke(app, [name, "--help"], prog_name="certest", terminal_width=84)
        page += f"\n## certest {name}\n\n```text\n{shown.stdout}```\n"
    return page


Path("reference/commands.md").write_text(commands_page(), encoding="utf-8")
