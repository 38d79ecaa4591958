"""The parts of a printout or a document. Any other string among them is a paragraph."""

import unicodedata
from typing import NamedTuple


class TextTable(NamedTuple):
    """Formatted cells, column by column."""

    headers: list[str]
    cells: list[list[str]]
    is_text: list[bool]


class Pointer(str):
    """A sentence that names a Python attribute, and so is not among a result's `notes`."""


def visible(text: str) -> str:
    """Spell out the control characters in a name, which would otherwise drive the terminal."""
    if text.isprintable():
        return text
    # "Cc" is Unicode's category of control characters. repr spells one out, within quotes that are
    # cut off.
    return "".join(repr(c)[1:-1] if unicodedata.category(c) == "Cc" else c for c in text)
