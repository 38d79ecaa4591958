"""How results look in a terminal and in a notebook.

A result subclasses `Printable` and describes itself once, as paragraphs and tables. Those parts
also make its LaTeX, Markdown and HTML.
"""

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from html import escape
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gpusel.docstrings import documented
from gpusel.errors import whole_number
from gpusel.results.text.layout import html_table, text_table, wrap
from gpusel.results.text.parts import Pointer, TextTable, visible
from gpusel.storable import Storable

_MOST_LETTERS = 240  # in a printed list of terms
_ONE_LINE = 60  # a list of terms with no more letters is never written as a change
_LEFT_OUT = "..."


class _Detail(NamedTuple):
    in_full: bool = False
    """Whether every row and every term is written out."""
    digits: int | None = None
    """The caller's significant digits, in place of each table's own."""


_DETAIL: ContextVar[_Detail] = ContextVar("detail", default=_Detail())  # noqa: B039 (immutable)


@contextmanager
def in_full(digits: int | None = None) -> Iterator[None]:
    """The tables that are made within this block are for a document, and abridge nothing."""
    token = _DETAIL.set(_Detail(True, digits))
    try:
        yield
    finally:
        _DETAIL.reset(token)


class Report(str):
    """Text that shows as itself at a prompt, and as HTML in a notebook."""

    html: str
    parts: list[str | TextTable]

    @classmethod
    def of(cls, parts: Iterable[str | TextTable]) -> "Report":
        """Lay out paragraphs and tables, both as text for the terminal and as HTML."""
        parts = [part for part in parts if part]
        # Without a terminal, the text is 100 letters wide.
        width = shutil.get_terminal_size((100, 24)).columns
        lines = []
        elements = []
        for part in parts:
            if isinstance(part, TextTable):
                lines.append(f"\n{text_table(part, width)}\n")
                elements.append(html_table(part))
            else:
                lines.append(wrap(part, width))
                elements.append(f"<p>{escape(visible(part))}</p>")
        # A table has a blank line on each side, and two tables in a row share one.
        text = "\n".join(lines).replace("\n\n\n", "\n\n")
        report = cls(text.strip("\n"))
        report.parts = parts
        # The classes keep MathJax from reading a name with $ as mathematics.
        report.html = f'<div class="tex2jax_ignore mathjax_ignore">{"".join(elements)}</div>'
        return report

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


Destination = str | os.PathLike[str] | None


@documented
class Exportable:
    """Whatever has paragraphs and tables that can go into a document."""

    def _parts(self) -> Iterable[str | TextTable]:
        """The paragraphs and tables of the printout."""
        raise NotImplementedError

    def _document_parts(self) -> Iterable[str | TextTable]:
        """What an export writes: the parts of the `summary` if there is one, or of the printout."""
        summary = getattr(type(self), "summary", None)
        return self._parts() if summary is None else summary(self).parts

    def to_latex(
        self, path: Destination = None, *, digits: int | None = None, notes: bool = True
    ) -> str:
        """The tables as LaTeX, with all their rows and terms. They need no package.

        Returns
        -------
        str
            The LaTeX, whether or not it is also written to `path`.

        >>> text = fit.to_latex(digits=4)
        """
        return self._export("latex", path, digits, notes)

    def to_markdown(
        self, path: Destination = None, *, digits: int | None = None, notes: bool = True
    ) -> str:
        """The tables as Markdown, with all their rows and terms.

        Returns
        -------
        str
            The Markdown, whether or not it is also written to `path`.

        >>> text = fit.to_markdown(digits=4)
        """
        return self._export("markdown", path, digits, notes)

    def to_html(
        self, path: Destination = None, *, digits: int | None = None, notes: bool = True
    ) -> str:
        """The tables as HTML, with all their rows and terms.

        Returns
        -------
        str
            The HTML, whether or not it is also written to `path`.

        >>> text = fit.to_html(digits=4)
        """
        return self._export("html", path, digits, notes)

    def _export(self, language: str, path: Destination, digits: int | None, notes: bool) -> str:
        """The document in a `language` of `write_document`, with the arguments of `to_latex`."""
        return export(self._document_parts, language, path, digits, notes)


def export(
    parts_of: Callable[[], Iterable[str | TextTable]],
    language: str,
    path: Destination,
    digits: int | None,
    notes: bool,
) -> str:
    """As `Exportable._export`, for the parts that `parts_of` makes once nothing is abridged."""
    from gpusel.results.text.markup import write_document

    if digits is not None:
        digits = whole_number("digits", digits, 1)
    with in_full(digits):
        parts = list(parts_of())
    if not notes:
        parts = [part for part in parts if isinstance(part, TextTable)]
    return write_document(language, parts, path)


class Printable(Exportable, Storable):
    """Gives a result all of its looks. A dataclass needs `repr=False` to keep them."""

    @property
    def title(self) -> str:
        """The first line of the printout."""
        return str(next(iter(self._parts())))

    @property
    def data_notes(self) -> Sequence[str]:
        """Those of the `notes` that say how the data was read, such as which columns cost rows."""
        owner = getattr(self, "selection", self)  # a result without a design has a search's
        return owner.design.notes  # type: ignore[union-attr]

    @property
    def notes(self) -> Sequence[str]:
        """The sentences that are printed after the title."""
        sentences = [part for part in self._parts() if isinstance(part, str)]
        # The first sentence is the title.
        return [each for each in sentences[1:] if each and not isinstance(each, Pointer)]

    def __repr__(self) -> str:
        return str(Report.of(self._parts()))

    def _repr_html_(self) -> str:
        return Report.of(self._parts()).html


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def rows_used(n: int, n_dropped: int) -> str:
    """The words for how many rows were used, and how many more were dropped, if any."""
    dropped = f" ({n_dropped:,} more dropped as incomplete)" if n_dropped else ""
    return counted(n, "row") + dropped


def joined(names: Sequence[object]) -> str:
    """A model's terms as one list with commas. A printout has only as many as fill a few lines."""
    if not len(names):
        return "(none)"
    if _DETAIL.get().in_full:
        return ", ".join(map(str, names))
    # Each name takes two more letters, for its comma and space. At least one name is shown.
    letters = np.cumsum([len(str(name)) + 2 for name in names])
    count = max(int((letters <= _MOST_LETTERS).sum()), 1)
    rest = f" and {len(names) - count:,} more" if len(names) > count else ""
    return ", ".join(map(str, names[:count])) + rest


def as_changes(models: Iterable[tuple[str, ...]]) -> list[str]:
    """The printed list of each model's terms.

    A long list is written as its changes from the model before, such as "as above + x - z", if that
    is clearly shorter. A document has every list in full.
    """
    if _DETAIL.get().in_full:
        return [joined(model) for model in models]
    cells = []
    before: tuple[str, ...] = ()
    for model in models:
        added = set(model).difference(before)
        removed = set(before).difference(model)
        changes = [f" + {name}" for name in model if name in added]
        changes += [f" - {name}" for name in before if name in removed]
        brief = "as above" + "".join(changes)
        letters = len(", ".join(model))
        is_worth_it = letters > max(_ONE_LINE, 1.5 * len(brief))
        cells.append(brief if is_worth_it else joined(model))
        before = model
    return cells


def most_rows() -> int:
    """The most rows that a table prints: as many as a data frame does, or all in a document."""
    if _DETAIL.get().in_full:
        return sys.maxsize
    # pandas has None for no limit.
    return pd.get_option("display.max_rows") or sys.maxsize


def shown_rows(count: int, most: int | None = None) -> np.ndarray:
    """The positions of the rows to print: all of them, or both ends of a long table."""
    most = most or most_rows()
    if count <= most:
        return np.arange(count)
    # A table that has to be cut shows half as many rows as the most, split between its ends.
    at_each_end = max(most // 4, 1)
    return np.r_[:at_each_end, count - at_each_end : count]


def table_of(columns: Mapping[str, ArrayLike], digits: int = 6, cut: bool = False) -> TextTable:
    """Format columns of equal length. `cut` marks where `shown_rows` left some out.

    `columns` holds them under their headers, and numbers get about `digits` significant digits.
    """
    return _table_of(list(columns.items()), digits, cut)


def frame_table(
    frame: pd.DataFrame, *, index: bool = True, digits: int = 6, most: int | None = None
) -> TextTable:
    """Format a data frame, without the middle of one that has more than `most` rows."""
    shown = frame.iloc[shown_rows(len(frame), most)]
    columns = list(shown.items())
    if index:
        if shown.index.dtype.kind == "f":  # such as the k of a ridge path
            labels = shown.index.to_numpy()
        else:
            labels = np.array([str(label) for label in shown.index], dtype=object)
        columns.insert(0, (shown.index.name or "", labels))
    return _table_of(columns, digits, cut=len(shown) < len(frame))


def _table_of(columns: Sequence[tuple[object, ArrayLike]], digits: int, cut: bool) -> TextTable:
    """Format pairs of a header and its values, which unlike a dict may repeat a header.

    Numbers get about `digits` significant digits. `cut` puts a row of dots in the middle, where
    rows were left out.
    """
    arrays = [np.asarray(values) for _, values in columns]
    cells = [_format(values, digits) for values in arrays]
    if cut:
        for column in cells:
            column.insert(len(column) // 2, _LEFT_OUT)
    headers = [visible(str(name)) for name, _ in columns]
    return TextTable(headers, cells, [values.dtype.kind not in "iuf" for values in arrays])


def restyled(
    table: TextTable, values: Mapping[str, np.ndarray], **styles: Callable[[float], str]
) -> TextTable:
    """The table with some columns of numbers written again, each in a style of its own.

    Each keyword names a column, and gives the function that writes one of its `values`. A row of
    dots in the middle of the table is kept.
    """
    cells = list(table.cells)
    for place, name in enumerate(table.headers):
        if name in styles and not table.is_text[place]:
            column = list(map(styles[name], values[name]))
            if len(column) < len(cells[place]):
                column.insert(len(column) // 2, _LEFT_OUT)
            cells[place] = column
    return table._replace(cells=cells)


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def _format(values: np.ndarray, digits: int) -> list[str]:
    """The cells of one column: numbers to about `digits` digits, booleans as yes or no, or text."""
    if values.dtype.kind == "f":
        return _format_numbers(values, digits)
    if values.dtype.kind == "b":
        return ["yes" if value else "no" for value in values]
    return [visible(_format_text(value)) for value in values]


def _format_text(value: object) -> str:
    """One cell of text. A tuple is a model's terms, and a missing value is left empty."""
    if isinstance(value, tuple):
        return joined(value)
    return "" if pd.isna(value) else str(value)


def significant_digits(usual: int) -> int:
    """The digits that the caller of an export asked for, or else the `usual` number."""
    return _DETAIL.get().digits or usual


def _format_numbers(values: np.ndarray, digits: int) -> list[str]:
    """Write a column of numbers to about `digits` significant digits.

    They all get the same decimals, so that their points line up, unless the numbers are extreme
    or far apart.
    """
    digits = significant_digits(digits)
    magnitudes = np.abs(values[np.isfinite(values) & (values != 0)])
    if not len(magnitudes):
        magnitudes = np.ones(1)
    least_power, greatest_power = np.floor(np.log10([magnitudes.min(), magnitudes.max()]))
    # From 0.0001 to below a billion, a number reads well without an exponent.
    is_moderate = least_power >= -4 and greatest_power < 9
    if is_moderate and greatest_power - least_power <= digits:
        # The largest number gets all the digits, and the smallest at most two fewer.
        for_largest = digits - 1 - greatest_power
        for_smallest = max(digits - 2, min(digits, 2)) - 1 - least_power
        style = f".{int(max(for_largest, for_smallest, 0))}f"
    else:
        style = f".{digits}g"
    return [format(value, style).replace("nan", "NaN") for value in values.tolist()]


def with_matching_limits(table: TextTable, frame: pd.DataFrame, digits: int) -> TextTable:
    """The table with the same decimals in its columns `lower` and `upper`, if it has both.

    `table` is the formatted `frame`, whose limits are written again, to about `digits` digits.
    """
    if not {"lower", "upper"} <= set(table.headers) or len(frame) != len(table.cells[0]):
        return table
    limits = np.column_stack([frame["lower"].to_numpy(), frame["upper"].to_numpy()])
    if limits.dtype.kind != "f":
        return table
    # The limits are formatted as one column, in which lower and upper take turns.
    both = _format_numbers(limits.ravel(), digits)
    cells = list(table.cells)
    cells[table.headers.index("lower")] = both[0::2]
    cells[table.headers.index("upper")] = both[1::2]
    return table._replace(cells=cells)


def without_nan(table: TextTable) -> TextTable:
    """The table with an empty cell wherever a number is missing."""
    cells = [
        column if is_text else ["" if cell == "NaN" else cell for cell in column]
        for column, is_text in zip(table.cells, table.is_text, strict=True)
    ]
    return table._replace(cells=cells)
