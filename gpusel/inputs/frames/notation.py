"""How numbers and missing cells are written in text."""

import re
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SPREADSHEET_ERRORS = (
    "#N/A",
    "#DIV/0!",
    "#VALUE!",
    "#REF!",
    "#NAME?",
    "#NUM!",
    "#NULL!",
    "#SPILL!",
    "#CALC!",
)

MISSING_MARKS = (
    *("", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "null", ".", "-", "?"),
    *(error.lower() for error in SPREADSHEET_ERRORS),
)
"""Among numbers these mean a missing cell, in any case. Among categories they are levels."""

DECIMAL_MARKS = (".", ",")

# For each decimal mark, the characters that may separate thousands.
_THOUSANDS = {".": "[, \xa0\u202f]", ",": "[. \xa0\u202f]"}


def _number_pattern(decimal: str) -> str:
    """The regular expression of a finite number in lower case, with this decimal mark."""
    sign = "[-+−]?"
    # One to three digits, and then groups of three, as in 12,345,678.
    grouped_digits = f"[1-9][0-9]{{0,2}}({_THOUSANDS[decimal]}[0-9]{{3}})+"
    with_whole_part = f"([0-9]+|{grouped_digits})([{decimal}][0-9]*)?"
    fraction_alone = f"[{decimal}][0-9]+"
    exponent = f"(e{sign}[0-9]+)?"
    return f"{sign}({with_whole_part}|{fraction_alone}){exponent}"


_NUMBER = {decimal: _number_pattern(decimal) for decimal in DECIMAL_MARKS}
_ANY_NUMBER = re.compile("|".join(_NUMBER.values()), re.IGNORECASE)


class Doubt(NamedTuple):
    """Why some cells may not mean what they seem to, in the words of a message."""

    cells: np.ndarray
    """True for each cell that is in doubt."""
    problem: str
    remedy: str


def is_number(cell: str) -> bool:
    """Whether a cell is a finite number under either decimal mark."""
    return _ANY_NUMBER.fullmatch(cell) is not None


def are_numbers(cells: pa.Array, decimal: str) -> pa.Array:
    """Which cells are numbers under this decimal mark. A null stays null."""
    pattern = f"^({_NUMBER[decimal]}|[-+−]?inf(inity)?)$"
    return pc.match_substring_regex(cells, pattern, ignore_case=True)


def plain_notation(cells: pa.Array, decimal: str) -> pa.Array:
    """Numbers as Arrow's parser takes them: -1234.5 for −1.234,5."""
    if pc.any(pc.match_substring_regex(cells, _THOUSANDS[decimal])).as_py():
        ungrouped = pc.replace_substring_regex(cells, _THOUSANDS[decimal], "")
        cells = pc.if_else(are_numbers(cells, decimal), ungrouped, cells)
    cells = pc.replace_substring(cells, "−", "-")
    return pc.replace_substring(cells, decimal, ".")


def blanked(cells: pa.Array, marks: tuple[str, ...] = MISSING_MARKS) -> pa.Array:
    """The cells, with nulls in place of the marks."""
    # Lengths are far quicker to compare than text.
    # If every cell is longer than every mark, none is a mark.
    shortest_cell = pc.min(pc.binary_length(cells)).as_py() or 0
    if shortest_cell > max(map(len, marks)):
        return cells
    missing = pc.is_in(cells, options=_lookup_among(marks))
    return pc.if_else(missing, None, cells) if pc.any(missing).as_py() else cells


@cache
def _lookup_among(marks: tuple[str, ...]) -> pc.SetLookupOptions:
    """Arrow's options for finding cells among these marks, kept for the next column."""
    return pc.SetLookupOptions(pa.array(marks))


def matching(cells: pa.Array, pattern: str) -> np.ndarray:
    """True for each cell in which the regular expression is found. A null gives False."""
    return as_flags(pc.match_substring_regex(cells, pattern))


def as_flags(truths: pa.Array) -> np.ndarray:
    """Arrow's truth values as NumPy's, with False for a null."""
    return np.asarray(truths.fill_null(False))
