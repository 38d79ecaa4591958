"""Paragraphs and tables as LaTeX, Markdown or HTML, in which a user's names stay text.

tabulate lays out the tables. It is slow to import, so only an export imports this module.
"""

import html
import os
import re
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path

from tabulate import LATEX_ESCAPE_RULES, tabulate

from gpusel.atomic import replacing
from gpusel.results.text.parts import Pointer, TextTable, visible

# A last column with a longer cell than this is set as paragraphs, so that it stays on the page.
_MOST_UNBROKEN = 40
_EXPONENT = re.compile(r"e([-+]\d+)")

_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
_SIGNS = {
    "≤": r"\leq",
    "≥": r"\geq",
    "≠": r"\neq",
    "−": "-",
    "∞": r"\infty",
    "√": r"\surd",
    "≈": r"\approx",
    "′": r"{}^\prime",
    "∆": r"\Delta",
}
_GREEK_VARIANTS = {"ς": r"\varsigma", "ϕ": r"\phi", "ϑ": r"\vartheta", "ϵ": r"\epsilon"}
# TeX has no commands for the Greek letters that look like Latin ones.
_LOOKALIKES = dict(zip("οΑΒΕΖΗΙΚΜΝΟΡΤΧ", "oABEZHIKMNOPTX", strict=True))
# As in m⁻² and CO₂.
_SUPERSCRIPTS = dict(zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", "0123456789+-", strict=True))
_SUBSCRIPTS = dict(zip("₀₁₂₃₄₅₆₇₈₉₊₋", "0123456789+-", strict=True))


def _greek_command(letter: str) -> str:
    """The LaTeX command for a Greek letter, from its Unicode name, which misspells lambda."""
    # The last word of a name such as GREEK SMALL LETTER ALPHA.
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return "\\" + (name.lower() if letter.islower() else name.title())


# pdfLaTeX stops at these, though it knows accented letters.
_MATHEMATICS = (
    _SIGNS
    | _GREEK_VARIANTS
    | {letter: _greek_command(letter) for letter in _GREEK}
    | {raised: f"{{}}^{plain}" for raised, plain in _SUPERSCRIPTS.items()}
    | {lowered: f"{{}}_{plain}" for lowered, plain in _SUBSCRIPTS.items()}
)
_LATEX_ESCAPES = str.maketrans(
    LATEX_ESCAPE_RULES
    | _LOOKALIKES
    | {letter: rf"\ensuremath{{{command}}}" for letter, command in _MATHEMATICS.items()}
    | {
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "`": r"\textasciigrave{}",
        # At the start of a row, these would belong to the \\ that ends the row before.
        "[": "{[}",
        "*": "{*}",
    }
)
# Whatever could start emphasis, code, a link, a tag, mathematics or a cell. Between two letters
# or digits, an underscore starts nothing.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|~^$&#@]|(?<![^\W_])_|_(?![^\W_])")
_MARKDOWN_LIST_START = re.compile(r"^(\d*)([-+=.)])(?= |$)")


def write_document(
    language: str, parts: Iterable[str | TextTable], path: str | os.PathLike[str] | None = None
) -> str:
    """Write paragraphs and tables as one document, and return its text.

    `language` is "latex", "markdown" or "html". The text also goes to `path`, if given. Pointers
    are left out, since a document's reader has no Python at hand.
    """
    write_paragraph, write_table = _WRITERS[language]
    blocks = []
    for part in parts:
        if isinstance(part, TextTable):
            blocks.append(write_table(part))
        elif part and not isinstance(part, Pointer):
            blocks.append(write_paragraph(visible(part)))
    document = "\n\n".join(blocks) + "\n"
    if path is not None:
        with replacing(Path(path).expanduser()) as file:
            file.write(document.encode("utf-8", "backslashreplace"))
    return document


def _tabulate(
    table: TextTable, layout: str, of_text: Callable[[str], str], of_number: Callable[[str], str]
) -> str:
    """Lay out a table in tabulate's format `layout`.

    `of_text` escapes a header or a cell of a column of text, and `of_number` a cell of a column of
    numbers.
    """
    columns = [
        list(map(of_text if is_text else of_number, column))
        for column, is_text in zip(table.cells, table.is_text, strict=True)
    ]
    rows = list(zip(*columns, strict=True))
    sides = ["left" if is_text else "right" for is_text in table.is_text]
    return tabulate(
        rows,
        [of_text(header) for header in table.headers],
        tablefmt=layout,
        colalign=sides if rows else None,
        disable_numparse=True,
    )


def _latex_text(text: str) -> str:
    """Escape text, so that LaTeX prints it as it is."""
    escaped = text.translate(_LATEX_ESCAPES)
    return re.sub("-(?=-)", "-{}", escaped)  # two hyphens would make a dash


def _latex_number(cell: str) -> str:
    """A cell of a column of numbers as LaTeX mathematics, for true minus signs and powers of ten.

    It may have brackets or significance stars. Any other cell is written as text.
    """
    # A number, perhaps after "<" or in brackets, with any exponent and any stars.
    if not re.fullmatch(r"[<(]?-?[\d.]+(e[-+]\d+)?\)?\**", cell):
        return _latex_text(cell)
    number = cell.rstrip("*")
    stars = cell[len(number) :]
    # int() drops the exponent's plus sign and leading zeros.
    number = _EXPONENT.sub(lambda match: rf"\times10^{{{int(match[1])}}}", number)
    return f"${number}{{}}^{{{stars}}}$" if stars else f"${number}$"


def _latex_paragraph(text: str) -> str:
    return rf"\noindent {_latex_text(text)}"


def _latex_table(table: TextTable) -> str:
    """A table as a centred LaTeX tabular. A long last column of text is set as paragraphs."""
    tabular = _tabulate(table, "latex_raw", _latex_text, _latex_number)
    longest = max(map(len, table.cells[-1]), default=0)
    if table.is_text[-1] and longest > _MOST_UNBROKEN:
        # This changes the last letter of the tabular's list of column types.
        tabular = tabular.replace("l}\n", "p{0.4\\linewidth}}\n", 1)
    return f"\\begin{{center}}\n{tabular}\n\\end{{center}}"


def _markdown_text(text: str) -> str:
    """Put a backslash before each character that Markdown would read as markup."""
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", text)


def _markdown_paragraph(text: str) -> str:
    """Escape a paragraph for Markdown, and also a start that would make it a list."""
    # The backslash goes between any digits and the mark, as in "1\.".
    return _MARKDOWN_LIST_START.sub(r"\1\\\2", _markdown_text(text.strip()))


def _markdown_table(table: TextTable) -> str:
    return _tabulate(table, "pipe", _markdown_text, _markdown_text)


def _html_text(text: str) -> str:
    """Escape text for HTML, in ASCII, since a piece of a page cannot declare its encoding."""
    return html.escape(text).encode("ascii", "xmlcharrefreplace").decode()


def _html_paragraph(text: str) -> str:
    return f"<p>{_html_text(text)}</p>"


def _html_table(table: TextTable) -> str:
    """A table as HTML. The layout "unsafehtml" takes cells that are escaped already."""
    return _tabulate(table, "unsafehtml", _html_text, _html_text)


_WRITERS = {
    "latex": (_latex_paragraph, _latex_table),
    "markdown": (_markdown_paragraph, _markdown_table),
    "html": (_html_paragraph, _html_table),
}
