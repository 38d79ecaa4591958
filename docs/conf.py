"""Sphinx's settings. ci/manual builds the site from the whole checkout's Markdown pages."""

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator

import gpusel

project = "gpusel"
version = release = gpusel.__version__
root_doc = "docs/index"
include_patterns = ["*.md", "docs/**", "gpusel/inputs/data/README.md"]

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
default_role = "literal"  # docstrings mark code with single backticks
smartquotes = False  # people copy quoted values from the reference
autodoc_typehints = "none"
napoleon_use_rtype = False

html_theme = "furo"
html_title = f"gpusel {version}"
html_show_copyright = False
html_copy_source = False
html_math_renderer = "mathml"


def write_inline_formula(writer: HTML5Translator, formula: nodes.math) -> None:
    writer.body.append(convert(formula.astext()))
    raise nodes.SkipNode


def write_displayed_formula(writer: HTML5Translator, formula: nodes.math_block) -> None:
    writer.body.append(f"<p>{convert(formula.astext(), display='block')}</p>")
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    """Browsers draw MathML themselves, so the site needs no network for its formulas."""
    app.add_html_math_renderer(
        "mathml", (write_inline_formula, None), (write_displayed_formula, None)
    )
