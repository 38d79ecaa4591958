"""How the lines of a text file are cut into cells: its separator and its quotes."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from gpusel.errors import InputError
from gpusel.inputs.files.header import FileRecord
from gpusel.inputs.frames.notation import is_number

# On a tie the earlier wins: commas also come in numbers and in names.
_SEPARATORS = ("\t", ";", "|", ",")
_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "\\s+": " "}
_SINGLE_QUOTED_LINE = re.compile(r"\s*'[^']*'(?:[\t;|, ]+'[^']*')+[\t;|,\s]*")
_SAMPLED_LINES = 100


class Dialect(NamedTuple):
    """The character that separates a file's cells, and the one that quotes them."""

    sep: str
    """A space stands for any run of spaces and tabs."""
    quote: str

    def records(
        self,
        lines: Iterable[str],
        lines_above: int = 0,
        keep_empty: bool = False,
        strict_for: str | None = None,
    ) -> Iterator[FileRecord]:
        """Cut `lines` into rows of cells, each with the number of the line on which it starts.

        `lines_above` counts the file's lines before these. Blank lines are left out unless
        `keep_empty`. With `strict_for`, the file's name for messages, a quote that is never closed
        is an error. Without it the rows just end there, as they may in the first lines of a file.
        """
        past_last_line = False

        def feed() -> Iterator[str]:
            """Give the lines to the csv reader, and note when it asks for one beyond the last."""
            nonlocal past_last_line
            for text in lines:
                yield text.replace("\t", " ").strip() + "\n" if self.sep == " " else text
            past_last_line = True

        reader = csv.reader(feed(), delimiter=self.sep, quotechar=self.quote, skipinitialspace=True)
        line = lines_above + 1
        try:
            for cells in reader:
                if past_last_line:  # only an open quote makes the reader look there
                    raise csv.Error
                # A blank line gives no cell, or one of white space. A row of separators is kept.
                if keep_empty or len(cells) > 1 or (cells and cells[0].strip()):
                    yield FileRecord(line, cells)
                line = lines_above + reader.line_num + 1
        except csv.Error as error:
            if strict_for is not None:
                raise InputError(
                    f"A quote on line {line} of {strict_for} is never closed. Close or delete it."
                ) from error


def find_dialect(head: list[str], sep: str | None) -> Dialect:
    """The separator and the quote of a file whose first lines are `head`.

    `sep` is the caller's keyword. If it is None, the separator is found from the lines.
    """
    lines = [line for line in head if not line.isspace()][:_SAMPLED_LINES]
    quote = _find_quote(lines)
    return Dialect(_find_separator(lines, quote) if sep is None else _given_separator(sep), quote)


def _find_quote(lines: list[str]) -> str:
    """The character that quotes the cells of these lines, which is nearly always ".

    It is an apostrophe only if that encloses all the cells of some line, such as the header, and no
    cell starts with a double quote.
    """
    if any(map(_SINGLE_QUOTED_LINE.fullmatch, lines)):
        has_double_quoted_cell = re.search(r'(?m)(^|[\t;|,]) *"', "".join(lines))
        if not has_double_quoted_cell:
            return "'"
    return '"'


def _given_separator(sep: str) -> str:
    """The character that the keyword `sep` means, which may be a word such as "tab"."""
    mark = _NAMED_SEPARATORS.get(sep, sep)
    if not isinstance(mark, str) or len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0':
        raise InputError(
            f"sep must be one character such as ';', or 'tab' or 'space', not {sep!r}."
        )
    return mark


def _find_separator(lines: list[str], quote: str) -> str:
    """The separator that cuts the most lines into the same number of cells, or else a comma."""
    even_rows = {sep: _even_rows(lines, Dialect(sep, quote)) for sep in _SEPARATORS}
    best = max(even_rows, key=lambda sep: len(even_rows[sep]))
    rows = even_rows[best]

    # Spaces also come within cells, so they separate only where the others clearly do not.
    spaced_count = len(_even_rows(lines, Dialect(" ", quote)))
    # Spaces must cut most lines evenly, and no fewer than the best of the others does.
    spaces_fit = 2 * spaced_count > len(lines) and spaced_count >= len(rows)
    if spaces_fit:
        # That one fails if it cuts under half as many lines, or not even two.
        others_fail = len(rows) < max(spaced_count / 2, 2)
        if others_fail or (best == "\t" and _mixes_blanks(rows, spaced_count)):
            return " "
    return best if rows else ","


def _even_rows(lines: list[str], dialect: Dialect) -> list[list[str]]:
    """The cells of those lines that the dialect cuts into the most usual number, two or more."""
    marks = " \t" if dialect.sep == " " else dialect.sep
    text = "".join(lines)
    if not any(mark in text for mark in marks):
        return []
    rows = [row.cells for row in dialect.records(lines) if len(row.cells) > 1]
    if not rows:
        return []
    usual_width, _ = Counter(map(len, rows)).most_common(1)[0]
    return [row for row in rows if len(row) == usual_width]


def _mixes_blanks(tabbed_rows: list[list[str]], spaced_count: int) -> bool:
    """Whether a file that seems separated by tabs has spaces between its cells too.

    It has if tabs alone leave numbers side by side in most rows, or fail to cut the header.
    `tabbed_rows` has the rows that tabs cut evenly, and `spaced_count` is how many lines are cut
    evenly by any run of blanks.
    """
    # If tabs failed to cut the header, the first row that they did cut is data.
    starts_with_numbers = any(map(is_number, " ".join(tabbed_rows[0]).split()))
    if spaced_count > len(tabbed_rows) and starts_with_numbers:
        return True
    crowded_rows = [row for row in tabbed_rows if any(map(_holds_two_numbers, row))]
    return 2 * len(crowded_rows) > len(tabbed_rows)


def _holds_two_numbers(cell: str) -> bool:
    """Whether a cell has two numbers side by side, which shows that a separator was missed."""
    if is_number(cell.strip()):  # as 1 234 is
        return False
    return any(is_number(left) and is_number(right) for left, right in pairwise(cell.split()))
