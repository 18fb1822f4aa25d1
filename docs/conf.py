"""Sphinx's settings. `make docs` runs the examples, and fails on any warning."""

from importlib.metadata import version as installed_version

project = "certest"
release = installed_version("certest")
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
    "sphinxcontrib.typer",
]
templates_path = ["_templates"]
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

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "examples",
    "filename_pattern": r"\.py$",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "write_computation_times": False,
    "show_signature": False,
}
