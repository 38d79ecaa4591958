"""How results look in a terminal and in a notebook.

A result subclasses `Printable` and describes itself once, as lines of text and tables.
"""

import shutil
import sys
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpusel.storable import Storable

_MOST_LETTERS = 240
_ONE_LINE = 60
_GAP = "  "
_NARROWEST_TEXT = 20


class TextTable(NamedTuple):
    """Formatted cells, column by column."""

    headers: list[str]
    cells: list[list[str]]
    is_text: list[bool]


class Report(str):
    """Text that shows as itself at a prompt, and as HTML in a notebook."""

    html: str

    @classmethod
    def of(cls, parts: Iterable[str | TextTable]) -> "Report":
        """Each part is a paragraph or a table."""
        parts = [part for part in parts if part]
        width = shutil.get_terminal_size((100, 24)).columns
        text = "\n".join(
            f"\n{_text_table(part, width)}\n" if isinstance(part, TextTable) else _wrap(part, width)
            for part in parts
        )
        report = cls(text.replace("\n\n\n", "\n\n").strip("\n"))
        body = "".join(
            _html_table(part) if isinstance(part, TextTable) else f"<p>{escape(visible(part))}</p>"
            for part in parts
        )
        # The classes keep MathJax from reading a name with $ as mathematics.
        report.html = f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'
        return report

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


class Pointer(str):
    """A sentence that names a Python attribute, and so is not among a result's `notes`."""


class Printable(Storable):
    """Gives a result both of its looks. A dataclass needs `repr=False` to keep them."""

    def _parts(self) -> Iterable[str | TextTable]:
        raise NotImplementedError

    @property
    def title(self) -> str:
        """The first line of the printout."""
        return str(next(iter(self._parts())))

    @property
    def data_notes(self) -> Sequence[str]:
        """Those of the `notes` that say how the data was read, such as which columns cost rows."""
        return getattr(self, "selection", self).design.notes  # type: ignore[union-attr]

    @property
    def notes(self) -> Sequence[str]:
        """The sentences that are printed after the title."""
        sentences = [part for part in self._parts() if isinstance(part, str)]
        return [each for each in sentences[1:] if each and not isinstance(each, Pointer)]

    def __repr__(self) -> str:
        return str(Report.of(self._parts()))

    def _repr_html_(self) -> str:
        return Report.of(self._parts()).html


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def rows_used(n: int, n_dropped: int) -> str:
    dropped = f" ({n_dropped:,} more dropped as incomplete)" if n_dropped else ""
    return counted(n, "row") + dropped


def joined(names: Sequence[Any]) -> str:
    """A model's terms, or as many of them as fill a few lines."""
    letters = np.cumsum([len(str(name)) + 2 for name in names])
    count = max(int((letters <= _MOST_LETTERS).sum()), 1)
    rest = f" and {len(names) - count:,} more" if len(names) > count else ""
    return ", ".join(map(str, names[:count])) + rest or "(none)"


def as_changes(models: Iterable[tuple[str, ...]]) -> list[str]:
    """Each model's terms or, if they are many, how they differ from those of the one before."""
    cells: list[str] = []
    before: dict[str, None] = {}
    for model in models:
        held, letters = dict.fromkeys(model), len(", ".join(model))
        changes = [f" + {name}" for name in held if name not in before]
        changes += [f" - {name}" for name in before if name not in held]
        brief = "as above" + "".join(changes)
        cells.append(brief if letters > max(_ONE_LINE, 1.5 * len(brief)) else joined(model))
        before = held
    return cells


def visible(text: str) -> str:
    """Spell out the control characters in a name, which would otherwise drive the terminal."""
    if text.isprintable():
        return text
    return "".join(repr(c)[1:-1] if unicodedata.category(c) == "Cc" else c for c in text)


def most_rows() -> int:
    """A result prints as many rows as a data frame does."""
    return pd.get_option("display.max_rows") or sys.maxsize


def shown_rows(count: int, most: int | None = None) -> np.ndarray:
    """The positions of the rows to print: all of them, or both ends of a long table."""
    most = most or most_rows()
    end = max(most // 4, 1)
    return np.arange(count) if count <= most else np.r_[:end, count - end : count]


def table_of(columns: Mapping[str, Any], digits: int = 6, cut: bool = False) -> TextTable:
    """Format columns of equal length. `cut` marks where `shown_rows` left some out."""
    arrays = [np.asarray(values) for values in columns.values()]
    cells = [_format(values, digits) for values in arrays]
    if cut:
        for column in cells:
            column.insert(len(column) // 2, "...")
    headers = [visible(str(name)) for name in columns]
    return TextTable(headers, cells, [values.dtype.kind not in "iuf" for values in arrays])


def frame_table(
    frame: pd.DataFrame, *, index: bool = True, digits: int = 6, most: int | None = None
) -> TextTable:
    """Format a data frame, without the middle of one that has more than `most` rows."""
    shown = frame.iloc[shown_rows(len(frame), most)]
    labels = {shown.index.name or "": shown.index.map(str)} if index else {}
    return table_of({**labels, **dict(shown.items())}, digits, cut=len(shown) < len(frame))


def restyled(table: TextTable, values: Any, **styles: Callable[[float], str]) -> TextTable:
    """Write the named columns again from their `values`, each number on its own."""
    cells = list(table.cells)
    for place, name in enumerate(table.headers):
        if name in styles:
            cells[place] = list(map(styles[name], values[name]))
    return table._replace(cells=cells)


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def _format(values: np.ndarray, digits: int) -> list[str]:
    if values.dtype.kind == "f":
        return _format_numbers(values, digits)
    if values.dtype.kind == "b":
        return ["yes" if value else "no" for value in values]
    return [visible(_format_text(value)) for value in values]


def _format_text(value: Any) -> str:
    if isinstance(value, tuple):
        return joined(value)
    return "" if pd.isna(value) else str(value)


def _format_numbers(values: np.ndarray, digits: int) -> list[str]:
    """Line up the decimal points, unless that would leave some number too few digits."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    low, high = np.floor(np.log10([sizes.min(), sizes.max()])) if len(sizes) else (0, 0)
    style = f".{digits}g"
    if low >= -4 and high < 9 and high - low <= digits:
        style = f".{int(max(digits - 1 - high, digits - 3 - low, 0))}f"
    return [format(value, style).replace("nan", "NaN") for value in values]


def _wrap(paragraph: str, width: int) -> str:
    return textwrap.fill(visible(paragraph), width, break_long_words=False, break_on_hyphens=False)


def _cells_wide(text: str) -> int:
    """East Asian letters take two cells of a terminal, and combining marks none."""
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(unicodedata.combining(c) > 0 for c in text)


def _pad(column: Sequence[str], is_text: bool) -> list[str]:
    widths = [_cells_wide(cell) for cell in column]
    most = max(widths)
    fills = [" " * (most - width) for width in widths]
    return [c + fill if is_text else fill + c for c, fill in zip(column, fills, strict=True)]


def _text_table(table: TextTable, width: int) -> str:
    """A last column of text is wrapped to what the others leave of the width."""
    columns = [[header, *cells] for header, cells in zip(table.headers, table.cells, strict=True)]
    last = columns.pop() if len(columns) > 1 and table.is_text[-1] else None
    lines = [_GAP.join(row) for row in zip(*map(_pad, columns, table.is_text), strict=True)]
    if last is not None:
        indent = " " * _cells_wide(lines[0] + _GAP)
        room = max(width - len(indent), _NARROWEST_TEXT)
        lines = [
            line + _GAP + _wrap(text, room).replace("\n", "\n" + indent)
            for line, text in zip(lines, last, strict=True)
        ]
    return "\n".join(line.rstrip() for line in lines)


def _html_table(table: TextTable) -> str:
    def row(tag: str, cells: Iterable[str]) -> str:
        tagged = (
            f'<{tag} style="text-align:{"left" if is_text else "right"}">{escape(cell)}</{tag}>'
            for cell, is_text in zip(cells, table.is_text, strict=True)
        )
        return f"<tr>{''.join(tagged)}</tr>"

    body = "".join(row("td", cells) for cells in zip(*table.cells, strict=True))
    head = row("th", table.headers)
    return f'<table class="dataframe"><thead>{head}</thead><tbody>{body}</tbody></table>'
