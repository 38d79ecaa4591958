"""Dates, times and durations as numbers of days. Dates count from 1970-01-01, in UTC."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

DAY = r"\d{4}-\d\d-\d\d"
_ZONE = r"(?:Z|[-+]\d\d(?::?\d\d)?)"
WITH_ZONE = f":.*{_ZONE}$"
_STAMP = rf"{DAY}(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?{_ZONE}?)?"
# With one digit and no seconds, 1:20 may as well be a ratio.
_CLOCK = r"\d\d:[0-5]\d|-?\d+:[0-5]\d:[0-5]\d(?:\.\d+)?"
ISO = re.compile(f"{_STAMP}|{_CLOCK}", re.ASCII)

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_OTHER_DAYS = (
    r"\d\d?([-/.])\d\d?\1(?:\d{4}|\d\d)|\d{4}([-/.])\d\d?\2\d\d?",
    r"(?:19|20)\d\d[-/](?:0[1-9]|1[0-2])|\d\d?/(?:19|20)\d\d",
    rf"(?:[a-z]+,? )?(?:\d\d?\.?[-/ ]?{_MONTH}|{_MONTH} \d\d?(?:st|nd|rd|th)?)"
    r",?[-/ ]?(?:\d\d)?\d\d",
    rf"\d\d?[- ]{_MONTH}|{_MONTH}[- ]\d{{1,4}}",
)
DATE_LIKE = re.compile(
    rf"(?:{'|'.join(_OTHER_DAYS)})(?:,?[t :]\d\d?:\d\d.*)?|{_CLOCK}|\d\d?:\d\d(?::\d\d)? ?[ap]m"
    r"|\d+:[0-5]\d[.,]\d+"  # a stopwatch's 53:05.2
)
"""What people mean as a date or a time, in lower case, whether or not it can be read."""

_PER_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


def typed_days(cells: pd.Series) -> np.ndarray | None:
    """None unless the column's type is for dates or times. Python's own are read as ISO text."""
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.start_time
    elif cells.dtype == object and pd.api.types.infer_dtype(cells).startswith("timedelta"):
        cells = pd.to_timedelta(cells)
    arrow = getattr(cells.dtype, "pyarrow_dtype", pa.null())
    return _days(pa.array(cells)) if cells.dtype.kind in "mM" or pa.types.is_time(arrow) else None


def iso_days(cells: pa.Array) -> np.ndarray | None:
    """Text that is all ISO dates, with or without a time, or all times of day; otherwise None.

    `times.doubts` says whether the text may mean something else.
    """
    if _all_match(cells, _CLOCK):
        parts = pc.extract_regex(cells, r"(?P<sign>-?)(?P<h>\d+):(?P<m>\d+):?(?P<s>.*)")
        hours, minutes, seconds = (
            pc.utf8_lpad(pc.struct_field(parts, name), 1, "0").cast(pa.float64()) for name in "hms"
        )
        total = _numbers(hours) * 3600 + _numbers(minutes) * 60 + _numbers(seconds)
        return np.where(_numbers(pc.starts_with(cells, "-")) == 1, -total, total) / _PER_DAY["s"]
    if not _all_match(cells, _STAMP):
        return None
    cells = pc.replace_substring_regex(cells, r"(\.\d{6})\d+", r"\1")
    zoned = pc.match_substring_regex(cells, WITH_ZONE)
    try:
        plain = pc.if_else(zoned, None, cells).cast(pa.timestamp("us"))
        moved = pc.if_else(zoned, cells, None).cast(pa.timestamp("us", "UTC"))
    except pa.ArrowInvalid:  # such as February 30
        return None
    return _days(pc.coalesce(plain, moved.cast(plain.type)))


def _all_match(cells: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(cells, f"^(?:{pattern})$")).as_py())


def _days(cells: pa.Array) -> np.ndarray:
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    ticks = cells.cast(pa.int32() if cells.type.bit_width == 32 else pa.int64())
    # Whole days apart, so that an instant gives the same number in every unit.
    days, rest = np.divmod(ticks.fill_null(0).to_numpy(), per_day := _PER_DAY[cells.type.unit])
    return np.where(_numbers(cells.is_null()), np.nan, days + rest / per_day)


def _numbers(cells: pa.Array) -> np.ndarray:
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
