"""The site's configuration. `.ci/run` has the command that builds it."""

import re
from dataclasses import is_dataclass

import howsparse

project = "howsparse"
author = "The howsparse developers"
release = howsparse.__version__

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
html_theme = "furo"
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_title = f"howsparse {release}"
html_show_copyright = False
html_copy_source = False

# Every name in single backquotes must lead to its entry in the reference.
default_role = "any"
nitpicky = True
# Quotes in the docs delimit string literals, so they stay ASCII.
smartquotes = False
myst_heading_anchors = 3
toc_object_entries_show_parents = "hide"

autodoc_member_order = "bysource"
autodoc_typehints = "none"
numpydoc_show_class_members = False
# Unknown or misordered sections, and parameters that the signature lacks.
numpydoc_validation_checks = {"GL06", "GL07", "PR02"}

# The entries spell the shared keywords out for editors. Here `Options` lists them once.
for name in howsparse.__all__:
    if "__signature__" in vars(entry := getattr(howsparse, name)):
        del entry.__signature__


def hide_constructors(app, what, name, obj, options, signature, returns):
    """Results are returned and never built, so only their attributes are of use."""
    is_record = what == "class" and (is_dataclass(obj) or issubclass(obj, tuple | dict))
    if is_record and not re.search("^(Parameters|Examples)$", obj.__doc__, re.M):
        return "", None
    return None


def rewrite_links(app, path, page, content):
    """The README and the changelog link from the project's root, and are shown inside docs/."""
    text = re.sub(r"\]\((?!https?:|#)", "](../", content[0])
    content[0] = text.replace("](../docs/", "](").replace("](../CHANGELOG.md", "](changelog.md")


def setup(app):
    app.connect("autodoc-process-signature", hide_constructors)
    app.connect("include-read", rewrite_links)
