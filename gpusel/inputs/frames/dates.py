"""Dates, times and durations as numbers of days. Dates count from 1970-01-01, in UTC."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpusel.inputs.frames.notation import as_flags

# ISO's spellings
DAY = r"\d{4}-\d\d-\d\d"
_ZONE = r"(?:Z|[-+]\d\d(?::?\d\d)?)"
WITH_ZONE = f":.*{_ZONE}$"
_TIMESTAMP = rf"{DAY}(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?{_ZONE}?)?"
# With one digit and no seconds, 1:20 may as well be a ratio.
_CLOCK = r"\d\d:[0-5]\d|-?\d+:[0-5]\d:[0-5]\d(?:\.\d+)?"
ISO = re.compile(f"{_TIMESTAMP}|{_CLOCK}", re.ASCII)

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_ORDINAL = r"\d\d?(?:st|nd|rd|th)?"
_OTHER_DAYS = (
    r"\d\d?([-/.])\d\d?\1(?:\d{4}|\d\d)",  # 29/03/1958
    r"\d{4}([-/.])\d\d?\2\d\d?",  # 2021/03/01
    r"(?:19|20)\d\d[-/](?:0[1-9]|1[0-2])",  # 2021-03
    r"\d\d?/(?:19|20)\d\d",  # 3/2021
    # Mon, 1 Mar 2021 and March 1st, 2021
    rf"(?:[a-z]+,? )?(?:{_ORDINAL}\.?[-/ ]?{_MONTH}|{_MONTH} {_ORDINAL}),?[-/ ]?(?:\d\d)?\d\d",
    rf"\d\d?[- ]{_MONTH}",  # 1-Mar
    rf"{_MONTH}[- ]\d{{1,4}}",  # Mar 2021
)
_DATES_AND_TIMES = (
    rf"(?:{'|'.join(_OTHER_DAYS)})(?:,?[t :]\d\d?:\d\d.*)?",  # a day, with or without a time
    _CLOCK,
    r"\d\d?:\d\d(?::\d\d)? ?[ap]m",  # 2:30 pm
    r"\d+:[0-5]\d[.,]\d+",  # a stopwatch's 53:05.2
)
DATE_LIKE = re.compile("|".join(_DATES_AND_TIMES))
"""What people mean as a date or a time, in lower case, whether or not it can be read."""

_TICKS_PER_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


def typed_days(cells: pd.Series) -> np.ndarray | None:
    """A column whose type is for dates, times or durations, in days; and otherwise None.

    Python's own date and time objects give None too, since they are read as ISO text.
    """
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.start_time
    elif cells.dtype == object and pd.api.types.infer_dtype(cells).startswith("timedelta"):
        cells = pd.to_timedelta(cells)
    arrow_type = getattr(cells.dtype, "pyarrow_dtype", pa.null())
    # NumPy's kind m is for durations, and M for dates.
    if cells.dtype.kind in "mM" or pa.types.is_time(arrow_type):
        return arrow_days(pa.array(cells))
    return None


def iso_days(cells: pa.Array) -> np.ndarray | None:
    """Text in days, if it is all ISO dates or all clock times such as 14:30; otherwise None.

    The dates may have a time. `times.doubts` says whether the text may mean something else.
    """
    if _all_match(cells, _CLOCK):
        return _clock_days(cells)
    if _all_match(cells, _TIMESTAMP):
        return _timestamp_days(cells)
    return None


def arrow_days(cells: pa.Array) -> np.ndarray:
    """An array of one of Arrow's types for dates and times, in days. A null gives NaN."""
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    # A tick is one of the type's units. Arrow casts a time only to an integer of its own width.
    ticks = cells.cast(pa.int32() if cells.type.bit_width == 32 else pa.int64())
    ticks_per_day = _TICKS_PER_DAY[cells.type.unit]
    # The whole days are kept apart, so that an instant gives the same number in every unit.
    whole_days, remainder = np.divmod(ticks.fill_null(0).to_numpy(), ticks_per_day)
    return np.where(as_flags(cells.is_null()), np.nan, whole_days + remainder / ticks_per_day)


def _all_match(cells: pa.Array, pattern: str) -> bool:
    """Whether the pattern matches the whole of every cell that is not null."""
    return bool(pc.all(pc.match_substring_regex(cells, f"^(?:{pattern})$")).as_py())


def _clock_days(cells: pa.Array) -> np.ndarray:
    """Text such as 14:30 or -0:53:05.2, which starts with the hours, in days."""
    parts = pc.extract_regex(cells, r"-?(?P<hours>\d+):(?P<minutes>\d+):?(?P<seconds>.*)")

    def part(name: str) -> np.ndarray:
        """Each cell's hours, minutes or seconds, as a number."""
        digits = pc.utf8_lpad(pc.struct_field(parts, name), 1, "0")  # the seconds may be absent
        return digits.cast(pa.float64()).to_numpy(zero_copy_only=False)

    seconds = part("hours") * 3600 + part("minutes") * 60 + part("seconds")
    negative = as_flags(pc.starts_with(cells, "-"))
    return np.where(negative, -seconds, seconds) / _TICKS_PER_DAY["s"]


def _timestamp_days(cells: pa.Array) -> np.ndarray | None:
    """ISO dates and times in days since 1970, or None if one does not exist.

    A time without a zone counts as UTC. Arrow parses the two kinds only apart.
    """
    cells = pc.replace_substring_regex(cells, r"(\.\d{6})\d+", r"\1")  # to the microsecond
    has_zone = pc.match_substring_regex(cells, WITH_ZONE)
    try:
        local = pc.if_else(has_zone, None, cells).cast(pa.timestamp("us"))
        in_utc = pc.if_else(has_zone, cells, None).cast(pa.timestamp("us", "UTC"))
    except pa.ArrowInvalid:  # such as February 30
        return None
    return arrow_days(pc.coalesce(local, in_utc.cast(local.type)))
