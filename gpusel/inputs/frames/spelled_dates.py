"""Dates in spellings other than ISO's, such as 2021/03/01, 1 Mar 2021 and 29/03/1958.

The first cell shows the column's format, and pandas parses all the cells by it. Every function
takes one column's cells as text in upper case, with nulls for the missing ones.
"""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpusel.inputs.frames.dates import arrow_days
from gpusel.inputs.frames.notation import as_flags
from gpusel.inputs.frames.times import DAY_FIRST, LOCAL, MONTH_FIRST

_WEEKDAY = r"^(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*\.?,? "
_ORDINAL = r"(\d)(?:ST|ND|RD|TH)"
_MONTH_NAME = (
    "(JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC)"
    "(?:UARY|RUARY|CH|IL|UST|TEMBER|OBER|EMBER|E|Y|T)?"
)
_DAY_AND_CLOCK = r"(?s)^(?P<day>.*?)(?:[T :,]+(?P<clock>\d\d?:\d\d.*))?$"
_YEAR_LAST = r"^(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.]\d{4}"

# The format of each shape that a day may have, once its parts are separated by single spaces.
# A year of two digits has none, since it does not tell its century.
_DAY_FORMATS = {
    r"\d{4} \d\d? \d\d?": "%Y %m %d",
    r"\d\d? \d\d? \d{4}": "%d %m %Y",
    r"\d\d? [A-Z]{3} \d{4}": "%d %b %Y",
    r"[A-Z]{3} \d\d? \d{4}": "%b %d %Y",
    r"[A-Z]{3} \d{4}": "%b %Y",
}
_CLOCK_FORMATS = {
    "": "",
    r"\d+:\d+": "%H:%M",
    r"\d+:\d+:\d+": "%H:%M:%S",
    r"\d+:\d+:\d+\.\d+": "%H:%M:%S.%f",
    r"\d+:\d+[AP]M": "%I:%M%p",
    r"\d+:\d+:\d+[AP]M": "%I:%M:%S%p",
}


def proved_order(cells: pa.Array) -> str:
    """The kind of dates such as 29/03/1958: DAY_FIRST or MONTH_FIRST, or LOCAL if unproved.

    A number above 12 can only be the day. If the cells disagree, the majority decides.
    """
    first, second = _leading_numbers(cells)
    day_first_count = np.count_nonzero(first > 12)
    month_first_count = np.count_nonzero(second > 12)
    if day_first_count == month_first_count == 0:
        return LOCAL
    return DAY_FIRST if day_first_count >= month_first_count else MONTH_FIRST


def depend_on_order(cells: pa.Array) -> np.ndarray:
    """True for each cell, such as 03/04/2021, that is another day if the month comes first."""
    first, second = _leading_numbers(cells)
    return first != second


def spelled_days(cells: pa.Array, kind: str) -> np.ndarray:
    """Each cell in days, or NaN if it is no date in the first cell's format.

    Of two leading numbers, the first is the day unless `kind` is MONTH_FIRST.
    """
    days, clocks = _tidy_parts(cells)
    # The position of the first cell that is not null.
    first = int(as_flags(cells.is_valid()).argmax())
    day_format = _format_of(days[first].as_py(), _DAY_FORMATS)
    clock_format = _format_of(clocks[first].as_py(), _CLOCK_FORMATS)
    if day_format is None or clock_format is None:
        return np.full(len(cells), np.nan)
    if kind == MONTH_FIRST:
        day_format = day_format.replace("%d %m", "%m %d")
    text = pc.binary_join_element_wise(days, clocks, ",").to_pandas()
    moments = pd.to_datetime(text, format=f"{day_format},{clock_format}", errors="coerce")
    return arrow_days(pa.array(moments))


def _leading_numbers(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The 29 and the 3 of 29/03/1958, for each cell. A cell of another shape gets two zeros."""
    parts = pc.extract_regex(cells, _YEAR_LAST)
    first = pc.struct_field(parts, "first").cast(pa.int64())
    second = pc.struct_field(parts, "second").cast(pa.int64())
    return first.fill_null(0).to_numpy(), second.fill_null(0).to_numpy()


def _tidy_parts(cells: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Each cell's day and time: "MAR 1 2021" and "2:30PM" for "MON, MARCH 1ST, 2021 2:30 PM"."""
    parts = pc.extract_regex(cells, _DAY_AND_CLOCK)
    days = pc.struct_field(parts, "day")
    days = pc.replace_substring_regex(days, _WEEKDAY, "")
    days = pc.replace_substring_regex(days, _ORDINAL, r"\1")
    days = pc.replace_substring_regex(days, _MONTH_NAME, r" \1 ")
    days = pc.replace_substring_regex(days, "[-/., ]+", " ")
    clocks = pc.replace_substring(pc.struct_field(parts, "clock"), " ", "")
    return pc.utf8_trim_whitespace(days), clocks


def _format_of(text: str | None, formats: dict[str, str]) -> str | None:
    """The strptime format of the first pattern in `formats` that fits the text, or None."""
    for shape, format_ in formats.items():
        if text is not None and re.fullmatch(shape, text):
            return format_
    return None
