"""Sphinx configuration of the documentation site."""

import pandas_slr

project = "pandas_slr"
release = pandas_slr.__version__
html_title = f"{project} {release}"
html_show_copyright = False

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
default_role = "literal"
smartquotes = False  # option values keep their straight quotes
myst_heading_anchors = 3
autodoc_typehints = "none"  # the Parameters sections have the types
numpydoc_show_class_members = False
maximum_signature_line_length = 10_000  # one line, since Parameters lists each option

html_theme = "pydata_sphinx_theme"
html_theme_options = {"header_links_before_dropdown": 5, "secondary_sidebar_items": ["page-toc"]}
html_sidebars = {"*": [], "api/*": ["sidebar-nav-bs"]}
