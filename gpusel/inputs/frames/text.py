"""The one rule for which text is a number or a date, in files, in data frames and in R.

A column that is mostly numbers or dates is read as numbers or refused, never as a factor unasked.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusel.errors import UnusableColumn
from gpusel.inputs.frames.dates import DATE_LIKE, ISO, iso_days
from gpusel.inputs.frames.table import Labels
from gpusel.inputs.frames.times import doubts, kind_of_cell

MISSING_MARKS = ("", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "-nan", "null", ".", "-", "?")
"""Among numbers these mean a missing cell, in any case. Among categories they are levels."""

FEW_LEVELS = 10
"""So many values are plausible as categories, whatever they look like: "10 mg", "20 mg", ..."""

# By decimal mark: what separates thousands, and a finite number in lower case.
_THOUSANDS = {".": "[, \xa0\u202f]", ",": "[. \xa0\u202f]"}
_NUMBER = {
    mark: (
        f"[-+−]?(([0-9]+|[1-9][0-9]{{0,2}}({thousands}[0-9]{{3}})+)([{mark}][0-9]*)?"
        f"|[{mark}][0-9]+)(e[-+−]?[0-9]+)?"
    )
    for mark, thousands in _THOUSANDS.items()
}
_ANY_NUMBER = re.compile("|".join(_NUMBER.values()), re.IGNORECASE)
# What people mean as a number, though it is none: <2, $5, 12%, and 12 kg.
_NUMBER_LIKE = re.compile(r"[<>(]?\s*[+-]?[$€£¥]?\s*[.,]?[0-9][0-9.,'\s]*(e[+-]?[0-9]+)?[%$€£¥)]?")
_WITH_UNIT = re.compile(r"[+-]?[.,]?[0-9][0-9.,]*\s*([^\s0-9.,]+)")


def is_number(cell: str) -> bool:
    """Whether a cell is a finite number under either decimal mark."""
    return _ANY_NUMBER.fullmatch(cell) is not None


def are_numbers(cells: pa.Array, decimal: str) -> pa.Array:
    """Which cells are numbers under this decimal mark."""
    pattern = f"^({_NUMBER[decimal]}|[-+−]?inf(inity)?)$"
    return pc.match_substring_regex(cells, pattern, ignore_case=True)


def plain_notation(cells: pa.Array, decimal: str) -> pa.Array:
    """Numbers as Arrow's parser takes them: -1234.5 for −1.234,5."""
    if pc.any(pc.match_substring_regex(cells, _THOUSANDS[decimal])).as_py():
        ungrouped = pc.replace_substring_regex(cells, _THOUSANDS[decimal], "")
        cells = pc.if_else(are_numbers(cells, decimal), ungrouped, cells)
    return pc.replace_substring(pc.replace_substring(cells, "−", "-"), decimal, ".")


def blanked(cells: pa.Array, marks: tuple[str, ...] = MISSING_MARKS) -> pa.Array:
    """With nulls in place of the marks."""
    if (pc.min(pc.binary_length(cells)).as_py() or 0) > max(map(len, marks)):
        return cells  # lengths are far quicker to compare
    missing = pc.is_in(cells, options=_among(marks))
    return pc.if_else(missing, None, cells) if pc.any(missing).as_py() else cells


@cache
def _among(marks: tuple[str, ...]) -> pc.SetLookupOptions:
    return pc.SetLookupOptions(pa.array(marks))


def _lower_case(labels: Labels, most: int | None = None) -> list[str]:
    return [level.strip().lower().replace("−", "-") for level in labels.levels[:most]]


def looks_like_dates(labels: Labels) -> bool:
    """Whether dates or times, however spelled, make up half of a text column's distinct cells."""
    cells = [cell for cell in _lower_case(labels, 100) if cell not in MISSING_MARKS]
    return 0 < len(cells) <= 2 * sum(bool(DATE_LIKE.fullmatch(cell)) for cell in cells)


def kind_of_text(labels: Labels) -> str:
    """The kind of a column that `looks_like_dates`. It is read only if all its cells agree."""
    cells = _date_cells(labels).drop_null()
    return kind_of_cell(cells[0].as_py() if len(cells) else "")


def days_beyond_doubt(labels: Labels) -> np.ndarray | None:
    """A column of ISO text as days, for a caller who knows that 36:15 is hours and minutes."""
    days = iso_days(_date_cells(labels))
    return None if days is None else np.append(days, np.nan)[labels.codes]


def _date_cells(labels: Labels) -> pa.Array:
    """The levels as ISO spells them, with nulls for those that are missing or unused."""
    cells = blanked(pa.array(_lower_case(labels), pa.string()))
    return pc.utf8_upper(pc.if_else(pa.array(labels.counts() > 0), cells, None))


def looks_numeric(labels: Labels) -> bool:
    """Whether numbers make up half of a text column's filled cells, or of its distinct ones.

    Many different numbers with one unit count too, and so do dates.
    """
    if looks_like_dates(labels):
        return True
    cells, counts = _lower_case(labels), labels.counts()
    filled = np.array([cell not in MISSING_MARKS for cell in cells], dtype=bool)
    numeric = np.array([bool(_NUMBER_LIKE.fullmatch(cell)) for cell in cells], dtype=bool)
    units = Counter(found[1] for found in map(_WITH_UNIT.fullmatch, cells) if found)
    measured = max(units.values(), default=0)
    return measured > max(FEW_LEVELS, filled.sum() / 2) or bool(
        2 * numeric.sum() >= filled.sum() or 2 * counts[numeric].sum() >= counts[filled].sum()
    )


def read_numbers(
    labels: Labels, name: str, row_name: Callable[[int], str], coded: bool = False
) -> np.ndarray:
    """A column of text as numbers, with a decimal point or a decimal comma throughout, or as days.

    `coded` allows leading zeros.
    """

    def refuse(flags: np.ndarray, holds: str, problem: str, remedy: str) -> None:
        if (faulty := np.append(flags, False)[labels.codes]).any():
            row = int(faulty.argmax())
            raise UnusableColumn(
                name,
                f"should hold {holds}, but {row_name(row)} has "
                f"{labels.levels[labels.codes[row]]!r}, {problem}. {remedy}",
                as_factor=True,
            )

    if labels.is_logical:
        return labels.truth_values()
    if looks_like_dates(labels):
        cells = _date_cells(labels)
        if (days := iso_days(cells)) is not None:
            for doubt in doubts(cells):
                refuse(doubt.cells, "dates or times", doubt.problem, doubt.remedy)
            return np.append(days, np.nan)[labels.codes]
        flags = _flags(pc.invert(pc.match_substring_regex(cells, f"^(?:{ISO.pattern})$")))
        if not flags.any():  # a day that no month has, or times among dates: find the first
            first = bisect_left(range(len(cells)), True, key=lambda j: _fails(cells[: j + 1]))
            flags[first] = True
        remedy = "Write them as 2021-03-31, 2021-03-31 14:30 or 14:30:00, and 53 min as 0:53:00."
        refuse(flags, "dates or times", "which is not read as one", remedy)
    cells = blanked(pa.array(_lower_case(labels), pa.string()))
    words = {mark: _flags(pc.invert(are_numbers(cells, mark))) for mark in _NUMBER}
    decimal = min(words, key=lambda mark: words[mark].sum())
    ambiguous = not any(flags.any() for flags in words.values())
    correct = "Correct the cell, or make it empty."
    refuse(words[decimal], "numbers", "which is not a plain number", correct)
    if ambiguous:
        problem = "where the comma may mark decimals or thousands"
        remedy = "Write it without a comma or, for a file, give decimal=',' or decimal='.'."
        refuse(_flags(pc.match_substring(cells, ",")), "numbers", problem, remedy)
    # A file cannot tell text from numbers. But whoever keeps 007 as text means a code.
    if not coded:
        zeros = _flags(pc.match_substring_regex(cells, "^[-+]?0[0-9]"))
        refuse(zeros, "numbers", "whose leading zero suggests a code", correct)
    plain = pc.if_else(words[decimal], None, plain_notation(cells, decimal))  # unused levels
    return np.append(plain.cast(pa.float64()).to_numpy(zero_copy_only=False), np.nan)[labels.codes]


def _fails(dates: pa.Array) -> bool:
    return dates.null_count < len(dates) and iso_days(dates) is None


def _flags(truths: pa.Array) -> np.ndarray:
    return truths.fill_null(False).to_numpy(zero_copy_only=False)
