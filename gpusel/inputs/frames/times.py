"""The kinds of time that a column may hold, and which of them may stand for another.

All become days, but from different starts, so the numbers of two kinds seldom compare. The names of
the kinds are in users' stored results, and never change.
"""

import re
from collections.abc import Iterator

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpusel.inputs.frames.dates import DAY, WITH_ZONE
from gpusel.inputs.frames.notation import Doubt, as_flags, matching

NUMBERS = "numbers"
LOCAL = "local"
"""Dates, with or without a time, in no stated zone."""
DAY_FIRST = "day first"
"""Such dates as text like 29/03/1958. More of them, such as 03/04/1958, are read in this order."""
MONTH_FIRST = "month first"
"""Likewise, as text like 03/29/1958."""
ZONED = "zoned"
"""Dates and times that say their time zone."""
DURATION = "duration"
"""Durations, and text with hours, minutes and seconds, which may be a time of day too."""
TIME_OF_DAY = "time of day"
"""A column whose type says so."""
TWO_PARTS = "two parts"
"""Text such as 14:30, which is taken for hours and minutes."""
UNRECORDED = "unrecorded"
"""The times of a stored result that does not say their kind."""

DATES = (LOCAL, DAY_FIRST, MONTH_FIRST, ZONED)

DESCRIPTIONS = {
    NUMBERS: "plain numbers",
    LOCAL: "dates without a time zone (2021-03-31, 2021-03-31 14:30)",
    DAY_FIRST: "dates with the day first (31/03/2021)",
    MONTH_FIRST: "dates with the month first (03/31/2021)",
    ZONED: "dates with a time zone (2021-03-31 14:30+02:00)",
    DURATION: "durations or times with seconds (0:53:05, 14:30:00)",
    TIME_OF_DAY: "times of day (14:30:00)",
    TWO_PARTS: "hours and minutes (14:30)",
    UNRECORDED: "dates or times",
}

_TWO_PARTS = r"^\d+:\d\d$"
_WITHIN_A_DAY = r"^(?:[01]\d:\d\d|2[0-3]:\d\d|24:00)$"
_IN_FULL = "Write times with hours, minutes and seconds, as 0:53:05 or 14:30:00."


def can_stand_for(new: str, fitted: str) -> bool:
    """Whether new rows of one kind are on the scale of a column that was fitted as another."""
    if new == TWO_PARTS:  # where the fit had durations, 23:05 may well be 23 minutes
        return fitted in (TWO_PARTS, TIME_OF_DAY)
    if new in (DURATION, TIME_OF_DAY):
        return fitted in (DURATION, TIME_OF_DAY, TWO_PARTS)
    return can_follow(new, fitted)


def can_follow(later: str, first: str) -> bool:
    """Whether a chunk of one kind belongs in a column whose first chunk had another."""
    return later == first or {later, first} in ({LOCAL, DAY_FIRST}, {LOCAL, MONTH_FIRST})


def kind_of_cell(text: str) -> str:
    """The kind of a date or a time in ISO text."""
    if re.match(DAY, text):
        return ZONED if re.search(WITH_ZONE, text) else LOCAL
    return TWO_PARTS if re.match(_TWO_PARTS, text) else DURATION


def kind_of_type(cells: pd.Series) -> str:
    """The kind of a column whose type is for dates or times."""
    if isinstance(cells.dtype, pd.PeriodDtype):
        return LOCAL
    if cells.dtype == object:  # of Python's own types, only timedelta is not read as text
        return DURATION
    # An empty slice has the type, and costs nothing to convert.
    arrow_type = pa.array(cells.iloc[:0]).type
    if pa.types.is_time(arrow_type):
        return TIME_OF_DAY
    if pa.types.is_duration(arrow_type):
        return DURATION
    return ZONED if getattr(arrow_type, "tz", None) else LOCAL


def doubts(cells: pa.Array) -> Iterator[Doubt]:
    """The reasons not to trust what `iso_days` has read from this text. Nulls are passed over."""
    present = as_flags(cells.is_valid())
    # The first cell that is not null says whether these are dates or clock times.
    first = cells[int(present.argmax())].as_py()
    if kind_of_cell(first) in (LOCAL, ZONED):
        zoned = matching(cells, WITH_ZONE)
        unzoned = present & ~zoned
        if zoned.any() and unzoned.any():
            problem = "which has no time zone, though other cells have one"
            yield Doubt(unzoned, problem, "Give every cell its zone, or none of them.")
        return

    two_parts = matching(cells, _TWO_PARTS)
    three_parts = present & ~two_parts
    # Text such as 36:15 is no time of day.
    too_late = two_parts & ~matching(cells, _WITHIN_A_DAY)
    if too_late.any():
        problem = "which may be minutes and seconds, hours and minutes, or a ratio"
        yield Doubt(too_late, problem, _IN_FULL)
    elif two_parts.any() and three_parts.any():
        problem = "which may lack its hours or its seconds, since other cells have three parts"
        yield Doubt(two_parts, problem, _IN_FULL)
    elif _are_percentages(cells):
        problem = "which seems to be a ratio, since the parts of every cell add up to 100"
        yield Doubt(present, problem, "If they are durations, write them as 60:20:20.0.")


def _are_percentages(cells: pa.Array) -> bool:
    """Whether these are mixtures such as 60:20:20. One cell alone may add up by chance."""
    distinct = pc.unique(cells.drop_null())

    def adds_up(cell: pa.Scalar) -> bool:
        """Whether the parts between a cell's colons are whole numbers whose sum is 100."""
        parts = cell.as_py().split(":")
        return all(map(str.isdecimal, parts)) and sum(map(int, parts)) == 100

    return len(distinct) > 1 and all(map(adds_up, distinct))
