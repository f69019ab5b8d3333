"""The site's settings. `python dev.py docs` builds it."""

import inspect

import natfit

project = "natfit"
release = natfit.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
templates_path = ["_templates"]
highlight_language = "none"
default_role = "literal"  # So that `name` is code in a docstring, as it is in Markdown.
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
autodoc_typehints = "none"  # The docstrings give the types, in words.
strip_signature_backslash = True  # Or else `classes_` loses its last character.
smartquotes = False
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_rtype = False

html_theme = "furo"
html_show_copyright = False
html_copy_source = False


def skip_foreign(app, what, name, member, skip, options):
    """Leave out the methods that an estimator gets from scikit-learn."""
    module = getattr(member, "__module__", None) or ""
    return True if module.startswith("sklearn") else None


def constructor_signature(app, what, name, documented, options, signature, result):
    """Sphinx would show that of an estimator's `__new__`, which takes any argument."""
    if what != "class" or not hasattr(documented, "fit"):
        return None
    parameters = [*inspect.signature(documented.__init__).parameters.values()][1:]
    return str(inspect.Signature([it.replace(annotation=it.empty) for it in parameters])), None


def setup(app):
    app.connect("autodoc-process-signature", constructor_signature)
    app.connect("autodoc-skip-member", skip_foreign)
