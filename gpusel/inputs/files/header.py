"""Which of a table's first rows is its header, and what it names."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from gpusel.errors import InputError, listed
from gpusel.inputs.frames.arrays import numbered
from gpusel.inputs.frames.text import MISSING_MARKS, is_number


class Record(NamedTuple):
    line: int
    """Where it starts, from 1."""
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def extent(self) -> int:
        """How many cells there are, up to the last that holds something."""
        return next((j for j in range(len(self.cells), 0, -1) if self.cells[j - 1]), 0)


@dataclass(frozen=True)
class Header:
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


def find_header(sample: Sequence[Record], given: Heading, name: str) -> Header:
    """`sample` has the first rows that are not blank, past the `skip` lines."""
    if not sample:
        below = f" below line {given.skip}" if given.skip else ""
        raise InputError(f"There is no table in {name}: it is empty{below}.")
    at = 0 if given.skip is not None else _below_titles(sample)
    if given.header is False or (given.header is None and given.names is not None):
        header = _numbered(sample, at)
    else:
        row, body = sample[at], sample[at + 1 :]
        if given.header is None:
            _check_guess(row, body, given.skip, at > 0, name)
        names = row.cells[: row.extent]
        if body and _lacks_a_cell_for_row_names(names, body):
            names = ["", *names]
        header = Header(row.line, tuple(names), _label_column(names, body))
    if given.names is not None:
        header = _renamed(header, given.names, name)
    if repeated := [cell for cell, count in Counter(header.names).items() if cell and count > 1]:
        raise InputError(
            f"The header of {name}, on line {header.line}, has {listed(repeated)} more than "
            "once. Give each column its own name, or skip= if that line is not the header."
        )
    return header


def _numbered(sample: Sequence[Record], titles: int) -> Header:
    """V1, V2, ... as in R. A row with gaps may look like a title, but it holds a number."""
    while titles and (
        sample[0].cells[0].startswith("#") or not any(map(is_number, sample[0].cells))
    ):
        sample, titles = sample[1:], titles - 1
    margin = min(next(j for j, cell in enumerate(row.cells) if cell) for row in sample)
    width = max(row.extent for row in sample) - margin
    return Header(sample[0].line - 1, ("",) * margin + numbered("V", width), None)


def _renamed(header: Header, names: Sequence[str], name: str) -> Header:
    count, new = sum(map(bool, header.names)), iter(names)
    if len(names) != count or len(set(names) - {""}) != count:
        raise InputError(f"{name} has {count} columns, so names= needs {count} different names.")
    return replace(header, names=tuple(old and next(new) for old in header.names))


def _is_word(cell: str) -> bool:
    return cell.lower() not in MISSING_MARKS and not is_number(cell)


def _label_column(names: Sequence[str], body: Sequence[Record]) -> int | None:
    """R and pandas write row names in an unnamed first column. Fractions there are data."""
    before = next(j for j, cell in enumerate(names) if cell) - 1
    cells = [row.cells[before] for row in body if 0 <= before < len(row.cells)]
    fractions = sum(is_number(cell) and not cell.isdecimal() for cell in cells)
    return before if any(cells) and 2 * fractions < len(cells) else None


def _below_titles(sample: Sequence[Record]) -> int:
    """A title or a note fills fewer cells than the header does, or starts with #."""
    usual = median_low(row.filled for row in sample[len(sample) // 2 :])
    extent = median_low(row.extent for row in sample[len(sample) // 2 :])

    def is_full(row: Record) -> bool:
        beside_labels = row.extent == extent == 2 and not row.cells[0]  # they have no name
        return beside_labels or (2 * row.filled > usual and row.extent >= extent - 1)

    at = next((i for i, row in enumerate(sample) if is_full(row)), 0)
    for row, below in pairwise(sample[at:]):
        lesser = row.filled < below.filled or row.cells[0].startswith("#")
        if not (lesser and _reads_as_header(below, sample[at + 2 :])):
            break
        at += 1
    return at


def _reads_as_header(row: Record, body: Sequence[Record]) -> bool:
    """Whether it has words over most of the numbers that follow, and no number itself."""
    if not body or any(map(is_number, row.cells)):
        return False
    over = [cell for cell, under in zip(row.cells, body[0].cells, strict=False) if is_number(under)]
    return len(over) > 1 and 2 * sum(map(_is_word, over)) > len(over)


def _reads_as_data(row: Record, body: Sequence[Record]) -> bool:
    """Whether it has numbers over the columns of numbers, and a word over none of them."""
    over = []
    for j, cell in enumerate(row.cells):
        below = [other.cells[j] for other in body[:20] if j < len(other.cells)]
        if sum(map(is_number, below)) > sum(map(_is_word, below)):
            over.append(cell)
    return any(map(is_number, over)) and not any(map(_is_word, over))


def _check_guess(
    header: Record, body: Sequence[Record], skip: int | None, titled: bool, name: str
) -> None:
    cells = [cell for cell in header.cells if cell]
    numbers = sum(map(is_number, cells))
    if numbers and cells != [str(j) for j in range(len(cells))]:  # as pandas names them
        mostly = numbers == len(cells) or (titled and 2 * numbers > len(cells))
        if mostly or _reads_as_data(header, body):
            message = (
                f"Line {header.line} of {name} looks like data, and not like the columns' names: "
                f"{listed(cells, 4)}. If these are the names, give header=True. If there are "
                f"none, the columns are V1 to {_numbered([header, *body], 0).names[-1]} "
                "with header=False"
            )
            if skip is None:
                raise InputError(message)
            warnings.warn(
                f"As skip= says, the header is taken to be this line. {message}", stacklevel=1
            )
    if skip is None and body and _reads_as_header(body[0], body[1:]):
        raise InputError(
            f"Lines {header.line} and {body[0].line} of {name} both look like a header. If the "
            f"second has the names, give skip={body[0].line - 1}. If it has units, delete it."
        )


def _lacks_a_cell_for_row_names(names: Sequence[str], body: Sequence[Record]) -> bool:
    """R's write.table starts each row, but not the header, with a row name."""
    if not names[0] or max(row.extent for row in body) != len(names) + 1:
        return False
    if any(len(row.cells) <= len(names) for row in body):
        return False
    if 2 * sum(row.extent > len(names) for row in body) <= len(body):
        return False
    firsts = [row.cells[0] for row in body]
    if all(map(str.isdecimal, firsts)):
        return all(int(above) < int(below) for above, below in pairwise(firsts))
    return len(set(firsts)) == len(firsts) and any(map(_is_word, firsts))
