"""Which of a table's first rows is its header, and what it names."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from gpusel.errors import InputError, listed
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
    names: tuple[str, ...]
    """One for each cell of a row. An unnamed column is empty, or holds the labels."""
    labels: int | None
    """The column of row names."""


def find_header(sample: Sequence[Record], skip: int | None, name: str) -> Header:
    """`sample` has the first rows that are not blank, past the `skip` lines."""
    if not sample:
        below = f" below line {skip}" if skip else ""
        raise InputError(f"There is no table in {name}: it is empty{below}.")
    at = 0 if skip is not None else _below_titles(sample)
    header, body = sample[at], sample[at + 1 :]
    if skip is None:
        _check_guess(header, body, titled=at > 0, name=name)
    names = header.cells[: header.extent]
    if body and _lacks_a_cell_for_row_names(names, body):
        names = ["", *names]
    repeated = [cell for cell, count in Counter(names).items() if cell and count > 1]
    if repeated:
        raise InputError(
            f"The header of {name}, on line {header.line}, has {listed(repeated)} more than "
            "once. Give each column its own name, or skip= if that line is not the header."
        )
    return Header(header.line, tuple(names), _label_column(names, body))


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
    at = next(
        (i for i, row in enumerate(sample) if 2 * row.filled > usual and row.extent >= extent - 1),
        0,
    )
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


def _check_guess(header: Record, body: Sequence[Record], titled: bool, name: str) -> None:
    cells = [cell for cell in header.cells if cell]
    numbers = sum(map(is_number, cells))
    counted = cells == [str(j) for j in range(len(cells))]  # as pandas names them
    if not counted and (numbers == len(cells) or (titled and 2 * numbers > len(cells))):
        raise InputError(
            f"Line {header.line} of {name} holds numbers where the columns' names should be: "
            f"{listed(cells, 4)}. Add a header or, if these are the names, give "
            f"skip={header.line - 1}."
        )
    if body and _reads_as_header(body[0], body[1:]):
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
