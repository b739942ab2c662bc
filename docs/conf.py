"""Sphinx's settings. Its source folder is the checkout, so that the pages' own links work."""

from typing import Any

import clnn

project, release = "clnn", clnn.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "docs/index"
include_patterns = ["*.md", "docs/*", "plots/*.md"]
html_theme, html_title = "furo", f"clnn {release}"
myst_heading_anchors = 3
default_role = "literal"
autodoc_typehints = "none"
napoleon_use_ivar = True
napoleon_use_rtype = False

autodoc_default_options = {
    "members": True,
    "special-members": "__call__",
    "inherited-members": "BaseException",
}


def _is_foreign(app: object, what: str, name: str, member: object, *_: object) -> bool | None:
    """Leave out the methods that scikit-learn and SciPy document themselves."""
    home = str(getattr(getattr(member, "fget", member), "__module__", ""))
    return home.startswith(("sklearn", "scipy")) or name.startswith("onnx_") or None


def setup(app: Any) -> None:
    app.connect("autodoc-skip-member", _is_foreign)
