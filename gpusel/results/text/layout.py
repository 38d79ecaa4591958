"""Formatted cells, laid out for a terminal or for a notebook."""

import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from html import escape

from gpusel.results.text.parts import TextTable, visible

_GAP = "  "
_NARROWEST_TEXT = 20


def wrap(paragraph: str, width: int) -> str:
    """A paragraph in lines of at most `width` letters, without breaking any word or name."""
    return textwrap.fill(visible(paragraph), width, break_long_words=False, break_on_hyphens=False)


def _cells_wide(text: str) -> int:
    """The width of some text in a terminal, for lining up columns.

    East Asian letters take two of the terminal's cells, and combining marks none.
    """
    if text.isascii():
        return len(text)
    # Unicode's classes W and F are the wide and the full-width letters.
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(unicodedata.combining(c) > 0 for c in text)


def _pad(column: Sequence[str], is_text: bool) -> list[str]:
    """Pad a column's cells to one width. Text is aligned to the left, and numbers to the right."""
    widths = [_cells_wide(cell) for cell in column]
    most = max(widths)
    fills = [" " * (most - width) for width in widths]
    return [c + fill if is_text else fill + c for c, fill in zip(column, fills, strict=True)]


def text_table(table: TextTable, width: int) -> str:
    """A table as aligned lines, for a terminal that is `width` letters wide.

    A last column of text is wrapped to what the others leave of that width.
    """
    columns = [[header, *cells] for header, cells in zip(table.headers, table.cells, strict=True)]
    wraps_last = len(columns) > 1 and table.is_text[-1]
    last = columns.pop() if wraps_last else None
    padded = map(_pad, columns, table.is_text)
    lines = [_GAP.join(row) for row in zip(*padded, strict=True)]
    if last is not None:
        indent = " " * _cells_wide(lines[0] + _GAP)
        room = max(width - len(indent), _NARROWEST_TEXT)
        wrapped = [wrap(text, room).replace("\n", "\n" + indent) for text in last]
        lines = [line + _GAP + text for line, text in zip(lines, wrapped, strict=True)]
    return "\n".join(line.rstrip() for line in lines)


def html_table(table: TextTable) -> str:
    """A table as HTML for a notebook, with every cell escaped."""

    def row(tag: str, cells: Iterable[str]) -> str:
        """One row of the table, whose cells have the tag "th" or "td"."""
        tagged = (
            f'<{tag} style="text-align:{"left" if is_text else "right"}">{escape(cell)}</{tag}>'
            for cell, is_text in zip(cells, table.is_text, strict=True)
        )
        return f"<tr>{''.join(tagged)}</tr>"

    body = "".join(row("td", cells) for cells in zip(*table.cells, strict=True))
    head = row("th", table.headers)
    return f'<table class="dataframe"><thead>{head}</thead><tbody>{body}</tbody></table>'
