"""Which of a table's first rows is its header, and what it names."""

import re
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from gpusel.advice import keyword
from gpusel.errors import InputError, listed
from gpusel.inputs.frames.amounts import CURRENCY_SIGNS
from gpusel.inputs.frames.arrays import numbered
from gpusel.inputs.frames.notation import MISSING_MARKS, is_number

NOTE_LABEL = re.compile(r"\W*(data )?(sources?|(foot)?notes?)\s*:", re.IGNORECASE)
_LETTERS_OR_FENCE = re.compile(r"[^\W\d_]{2}|```")
_UNITS = {*CURRENCY_SIGNS, "%"}
# So many rows show whether a column holds numbers.
_TELLING_ROWS = 20


class FileRecord(NamedTuple):
    """One row of a file."""

    line: int
    """Where it starts, from 1."""
    cells: list[str]

    @property
    def filled(self) -> int:
        """How many cells hold something."""
        return len(self.cells) - self.cells.count("")

    @property
    def extent(self) -> int:
        """How many cells there are, up to the last that holds something."""
        count = len(self.cells)
        while count and not self.cells[count - 1]:
            count -= 1
        return count


@dataclass(frozen=True)
class Header:
    """Where a table's header is, and what it calls the columns."""

    line: int
    """Where the names are or, if the file has none, the last line above the rows."""
    names: tuple[str, ...]
    """One for each cell of a row. An unnamed column is empty, or holds the labels."""
    labels: int | None
    """The column of row names."""


class Heading(NamedTuple):
    """What the caller says of the header. `keywords` describes the fields."""

    skip: int | None = None
    header: bool | None = None
    names: tuple[str, ...] | None = None
    na_values: tuple[str, ...] = ()


def find_header(sample: Sequence[FileRecord], given: Heading, name: str) -> Header:
    """Find the header below any titles, or number the columns if there is none.

    `sample` has the first rows that are not blank, past the `skip` lines. `given` has the caller's
    keywords, and `name` is what messages call the file. Unless the caller says that there is a
    header, one that looks like data, or that has a second below it, is questioned.
    """
    if not sample:
        below = f" below line {given.skip}" if given.skip else ""
        raise InputError(f"There is no table in {name}: it is empty{below}.")
    written = _without_last_remarks(sample)
    sample = _with_usual_gaps(written, given.na_values)
    # With `skip`, the caller has said where the table starts.
    title_count = 0 if given.skip is not None else _count_titles(sample)
    # Unless `header` says otherwise, a caller who gives names has a file without any.
    has_header = given.names is None if given.header is None else given.header
    if has_header:
        row = sample[title_count]
        body = sample[title_count + 1 :]
        if given.header is None:
            _check_not_data(row, body, given.skip, title_count > 0, name)
            if given.skip is None:
                _check_one_header(row, body, name)
        header = _named(written[title_count], body)
    else:
        header = _numbered(sample, title_count)
    return header if given.names is None else _renamed(header, given.names, name)


def other_spellings(names: Collection[str], wanted: Collection[str]) -> dict[str, str]:
    """For each of a file's `names` that is `wanted` in another letter case, that spelling.

    A name that two columns could answer finds neither, and no column answers to two names.
    """
    absent = set(wanted).difference(names)
    if not absent:
        return {}
    by_folded_name: dict[str, list[str]] = {}
    for name in names:
        by_folded_name.setdefault(name.casefold(), []).append(name)
    found: dict[str, str] = {}
    for name in sorted(absent):
        matches = by_folded_name.get(name.casefold(), [])
        if len(matches) == 1 and matches[0] not in wanted:
            found.setdefault(matches[0], name)
    return found


def is_prose(cell: str) -> bool:
    """Whether a cell holds words, as no number, ISO date or mark of a missing cell does."""
    return _LETTERS_OR_FENCE.search(cell) is not None and _is_word(cell)


def _is_word(cell: str) -> bool:
    """Whether a cell is neither a number nor a mark of a missing cell."""
    return cell.lower() not in MISSING_MARKS and not is_number(cell)


def _without_last_remarks(sample: Sequence[FileRecord]) -> Sequence[FileRecord]:
    """The sample of first rows without any remarks at its end, such as the data's source.

    A short file's sample reaches those, and their few cells would mislead the search for the
    header. A table of one column keeps all its rows, since each might pass for a remark.
    """
    end = len(sample)
    while end > 1 and _is_remark(sample[end - 1], above=sample[end - 2]):
        end -= 1
    has_wider_rows = end > 1 and sample[end - 1].filled > 1
    return sample[:end] if has_wider_rows else sample


def _is_remark(row: FileRecord, above: FileRecord) -> bool:
    """Whether a row looks like a remark below the table, and not like data.

    It does if it has only one cell, of words; or if it starts like "Source:" and has another number
    of cells than the row `above`.
    """
    text = row.cells[_first_filled(row.cells)]
    if row.filled == 1:
        return is_prose(text)
    return len(row.cells) != len(above.cells) and NOTE_LABEL.match(text) is not None


def _with_usual_gaps(
    sample: Sequence[FileRecord], na_values: Collection[str]
) -> Sequence[FileRecord]:
    """The rows with NA for the caller's marks, so that a row of them does not pass for names."""
    if not na_values:
        return sample
    return [
        FileRecord(row.line, ["NA" if cell and cell in na_values else cell for cell in row.cells])
        for row in sample
    ]


def _named(row: FileRecord, body: Sequence[FileRecord]) -> Header:
    """The Header whose names are in `row`. The rows below it, `body`, show any row names."""
    names = row.cells[: row.extent]
    if body and _lacks_a_cell_for_row_names(names, body):
        names = ["", *names]
    return Header(row.line, tuple(names), _label_column(names, body))


def _numbered(sample: Sequence[FileRecord], title_count: int) -> Header:
    """The Header of a table without names, whose columns are V1, V2, ... as in R.

    The first `title_count` rows of the sample look like titles, and are passed over. But one that
    holds a number is a row of data with gaps, and starts the table. Empty columns on the left get
    no name.
    """
    for _ in range(title_count):
        cells = sample[0].cells
        if any(map(is_number, cells)) and not cells[0].startswith("#"):
            break
        sample = sample[1:]
    margin = min(_first_filled(row.cells) for row in sample)
    width = max(row.extent for row in sample) - margin
    # Without names, a Header's line is the one above the first row.
    return Header(sample[0].line - 1, ("",) * margin + numbered("V", width), None)


def _first_filled(cells: Sequence[str]) -> int:
    """The position of the first cell that is not empty. There must be one."""
    return next(position for position, cell in enumerate(cells) if cell)


def _renamed(header: Header, names: Sequence[str], name: str) -> Header:
    """The header with the caller's `names` in place of its own, one for each named column.

    `name` is what messages call the file.
    """
    count = len(header.names) - header.names.count("")
    # The second test refuses a name that is repeated or empty.
    if len(names) != count or len(set(names) - {""}) != count:
        raise InputError(
            f"{name} has {count} columns, so "
            + keyword("names")
            + f" needs {count} different names."
        )
    new_names = iter(names)
    return replace(header, names=tuple(next(new_names) if old else "" for old in header.names))


def _label_column(names: Sequence[str], body: Sequence[FileRecord]) -> int | None:
    """The position of the column of row names, or None if there is none.

    R and pandas write them in an unnamed column just before the header's `names`. If half of its
    cells in the rows `body` are numbers other than counts, it is taken for data.
    """
    # This is -1 if the very first column has a name. No cell is then taken, which gives None.
    column = _first_filled(names) - 1
    cells = [row.cells[column] for row in body if 0 <= column < len(row.cells)]
    fractions = [cell for cell in cells if is_number(cell) and not cell.isdecimal()]
    return column if any(cells) and 2 * len(fractions) < len(cells) else None


def _count_titles(sample: Sequence[FileRecord]) -> int:
    """How many rows lie above the header. A title fills fewer cells, or starts with #."""
    # Titles are at the top, so the lower half shows what a row of the table is like.
    lower_half = sample[len(sample) // 2 :]
    usual_filled = median_low(row.filled for row in lower_half)
    usual_extent = median_low(row.extent for row in lower_half)

    def is_full(row: FileRecord) -> bool:
        """Whether a row has about as many cells as the table's rows, and so may be the header."""
        # The header of one column beside row labels, which have no name.
        if row.extent == usual_extent == 2 and not row.cells[0]:
            return True
        # A header may be one cell short, as R writes none above the row names.
        return 2 * row.filled > usual_filled and row.extent >= usual_extent - 1

    count = next((i for i, row in enumerate(sample) if is_full(row)), 0)
    # A row that is nearly full is still a title if a better header follows it.
    for row, below in pairwise(sample[count:]):
        may_be_title = row.filled < below.filled or row.cells[0].startswith("#")
        # `row` is at `count`, so the rows under `below` start two further on.
        if not may_be_title or not _reads_as_header(below, sample[count + 2 :]):
            break
        count += 1
    return count


def _reads_as_header(row: FileRecord, body: Sequence[FileRecord]) -> bool:
    """Whether a row has no number, and has words over most numbers of the first row of `body`."""
    if not body or any(map(is_number, row.cells)):
        return False
    pairs = zip(row.cells, body[0].cells, strict=False)
    over_numbers = [cell for cell, below in pairs if is_number(below)]
    return len(over_numbers) > 1 and 2 * sum(map(_is_word, over_numbers)) > len(over_numbers)


def _reads_as_data(row: FileRecord, body: Sequence[FileRecord]) -> bool:
    """Whether a row has a number, and no word, over the columns in which `body` has numbers."""
    over_numbers = []
    for column, cell in enumerate(row.cells):
        below = [other.cells[column] for other in body[:_TELLING_ROWS] if column < len(other.cells)]
        if sum(map(is_number, below)) > sum(map(_is_word, below)):
            over_numbers.append(cell)
    return any(map(is_number, over_numbers)) and not any(map(_is_word, over_numbers))


def _check_not_data(
    header: FileRecord, body: Sequence[FileRecord], skip: int | None, has_title: bool, name: str
) -> None:
    """Refuse a supposed header that looks like a row of data, or warn if `skip` points to it.

    `body` has the rows below it, and `skip` is the caller's keyword. `has_title` says that rows
    above it were passed over as titles. One of those may be the true header, so the test is then
    stricter. `name` is what messages call the file.
    """
    cells = [cell for cell in header.cells if cell]
    number_count = sum(map(is_number, cells))
    numbered_by_pandas = cells == [str(j) for j in range(len(cells))]
    if number_count == 0 or numbered_by_pandas:
        return
    mostly_numbers = number_count == len(cells) or (has_title and 2 * number_count > len(cells))
    if not mostly_numbers and not _reads_as_data(header, body):
        return
    # The name that the last column would get without a header, such as V7, for the advice.
    last_name = _numbered([header, *body], 0).names[-1]
    message = (
        f"Line {header.line} of {name} looks like data, and not like the columns' names: "
        f"{listed(cells, 4)}. If these are the names, give "
        + keyword("header", True)
        + f". If there are none, the columns are V1 to {last_name} with "
        + keyword("header", False)
    )
    if skip is None:
        raise InputError(message)
    warnings.warn(
        "As " + keyword("skip") + " says, the header is taken to be this line. " + message,
        stacklevel=1,
    )


def _check_one_header(header: FileRecord, body: Sequence[FileRecord], name: str) -> None:
    """Refuse a second header, or a row of units, which would be read as data.

    It would be the first of the rows `body`. `name` is what messages call the file.
    """
    if not body:
        return
    second = body[0]
    filled = [cell for cell in second.cells if cell.lower() not in MISSING_MARKS]
    # Some of the named columns, but not all, have a sign such as % or $ below the name.
    has_only_units = 0 < len(filled) < header.filled and _UNITS.issuperset(filled)
    if has_only_units or _reads_as_header(second, body[1:]):
        raise InputError(
            f"Lines {header.line} and {second.line} of {name} both look like a header. If the "
            "second has the names, give "
            + keyword("skip", second.line - 1)
            + ". If it has units, delete it. If its words mean that cells are missing, give them "
            "as " + keyword("na_values")
        )


def _lacks_a_cell_for_row_names(names: Sequence[str], body: Sequence[FileRecord]) -> bool:
    """Whether the rows `body` start with a row name for which the header `names` has no cell.

    R's write.table writes such files. The header's names then belong one column further right.
    """
    # The rows must be exactly one cell longer than the header, and most must fill that cell.
    if not names[0] or max(row.extent for row in body) != len(names) + 1:
        return False
    if any(len(row.cells) <= len(names) for row in body):
        return False
    longer_rows = [row for row in body if row.extent > len(names)]
    if 2 * len(longer_rows) <= len(body):
        return False
    # Row names are rising numbers, or distinct words.
    firsts = [row.cells[0] for row in body]
    if all(map(str.isdecimal, firsts)):
        return all(int(above) < int(below) for above, below in pairwise(firsts))
    return len(set(firsts)) == len(firsts) and any(map(_is_word, firsts))
