"""The keywords `time` and `series`: from the caller's columns to a Timeline."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpusel.advice import keyword
from gpusel.errors import InputError
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.timeline import Timeline
from gpusel.inputs.frames.frames import Frame
from gpusel.inputs.frames.times import DATES
from gpusel.inputs.labels import fitted_frame, labels_of_rows, number_groups


class _Unit(NamedTuple):
    """A unit in which the gaps between times may be counted."""

    name: str
    length: float
    slack: float
    """How far a gap may be from a whole number of units."""


# In days. Months differ in length, and so do the days on which the clocks change.
_CALENDAR_UNITS = (
    _Unit("month", 365.25 / 12, 5.0),
    _Unit("day", 1.0, 1.01 / 24),
    _Unit("second", 1 / 86_400, 1e-4 / 86_400),
    _Unit("millisecond", 1 / 86_400_000, 0.1 / 86_400_000),
)
_FIRST_YEAR = 1800
_LAST_YEAR = 2200
_YEAR = re.compile(r"year|^yr$", re.IGNORECASE)
_PART_OF_A_DATE = re.compile(r"quarter|qtr|season|period|month|week|day|hour|time", re.IGNORECASE)
_PROBED_ROWS = 50


def read_timeline(
    design: Design, time: Any, series: Any, counted: np.ndarray
) -> tuple[Timeline, str]:
    """The Timeline of the design's rows, and a phrase that describes it, if either was given.

    `counted` marks the rows of positive weight. Only they need a time and a series.

    `time` and `series` are the keywords: each a column's name, values or None. With neither, the
    phrase is empty. Without `time`, the rows' own order stands for it, unless the data has dates
    that contradict that.
    """
    codes = np.zeros(len(counted), dtype=np.intp)
    phrases = []
    if series is not None:
        codes[counted] = number_groups(design, "series", series, counted)
        phrases.append(f"in {codes.max() + 1:,} independent series{_by(series)}")
    if time is not None:
        steps = np.zeros(len(counted), dtype=np.int64)
        steps[counted], step = _steps_of_time(design, time, codes[counted], counted)
        phrases.append(f"ordered{_by(time) or ' by time'} in steps of {step}")
        return Timeline(steps, codes), ", ".join(phrases)
    steps = design.positions() if series is None else _steps_in_series(design, series)
    timeline = Timeline(steps, codes)
    if design.source is not None:
        check_rows_follow_dates(design.source, design.positions()[counted], codes[counted])
    return timeline, ", ".join(phrases)


def _by(given: Any) -> str:
    """The words " by 'firm'" for a column's name, and nothing for values."""
    return f" by {given!r}" if isinstance(given, str) else ""


def _steps_in_series(design: Design, series: Any) -> np.ndarray:
    """Each row's number within its series, which stands for its time when none is given.

    `series` is a column's name or a label for each row. The rows that were dropped count too, so
    that they leave gaps.
    """
    labels = series
    if isinstance(series, str):
        labels = fitted_frame(design, "series", series).cells(series)
    positions = design.positions()
    if len(labels) != len(positions) + design.n_dropped:
        raise InputError(
            "Without " + keyword("time") + ", series needs a label for each row of the data."
        )
    # [0] has the number of each row's series, and cumcount counts the earlier rows of that series.
    codes = pd.Series(pd.factorize(np.asarray(labels).ravel())[0])
    return codes.groupby(codes).cumcount().to_numpy()[positions]


def _steps_of_time(
    design: Design, time: Any, series: np.ndarray, counted: np.ndarray
) -> tuple[np.ndarray, str]:
    """The `counted` rows' times as whole steps, and the length of a step in words.

    `time` is a column's name or values, and `series` has the number of each counted row's series.
    Only differences of steps within one series have a meaning.
    """
    if isinstance(time, str):
        frame = fitted_frame(design, "time", time)
        times = frame.numbers(time)[design.positions()]
        dated = time in frame.dates
    else:
        frame = Frame({"time": labels_of_rows(design, "time", time)})
        times = frame.numbers("time")
        dated = "time" in frame.dates
    times = np.asarray(times[counted], dtype=np.float64)
    if not np.isfinite(times).all():
        row = design.rows.labels()[counted][np.isfinite(times).argmin()]
        raise InputError(f"time has no value for the row {str(row)!r}. Give each row one.")
    if not dated:
        _refuse_codes(times)

    # By series, and within each by time.
    order = np.lexsort((times, series))
    gaps = np.diff(times[order])
    gaps[np.diff(series[order]) != 0] = 0.0  # from the end of one series to the start of the next
    whole_gaps, step = _as_whole_steps(gaps, dated)
    steps = np.zeros(len(times), dtype=np.int64)
    steps[order[1:]] = whole_gaps.cumsum()
    return steps, step


def _as_whole_steps(gaps: np.ndarray, dated: bool) -> tuple[np.ndarray, str]:
    """The gaps between times as counts of the longest step that divides them all.

    That step is also returned, in words. If `dated`, the gaps are in days, and months, days,
    seconds and milliseconds are tried in turn. Otherwise the unit is 1, or else the usual shortest
    gap.
    """
    if not gaps.any():
        raise InputError("time does not change within any series, so it cannot order the rows.")
    shortest = gaps[gaps > 0].min()
    # Fractions such as 2020.083 for February are rounded, so their gaps differ a little.
    # Those under 1.5 times the shortest are nearer to one step than to two, and are averaged.
    usual = gaps[(gaps > 0) & (gaps < 1.5 * shortest)].mean()
    whole_numbers = _Unit("", 1.0, slack=0.0)
    # An eighth of a step allows for that rounding.
    usual_gap = _Unit("", usual, slack=usual / 8)
    units = _CALENDAR_UNITS if dated else (whole_numbers, usual_gap)
    for unit in units:
        counts = np.rint(gaps / unit.length)
        fits = abs(gaps - counts * unit.length) <= unit.slack
        # A gap that is not 0 must not round to no step at all.
        if fits.all() and counts[gaps > 0].min() >= 1:
            whole = counts.astype(np.int64)
            common = int(np.gcd.reduce(whole))
            if not dated:
                return whole // common, f"{common * unit.length:.4g}"
            return whole // common, f"{common:,} {unit.name}{'s' if common > 1 else ''}"
    raise InputError(
        "The gaps in time are not whole multiples of one step. Round the times to a common step, "
        "or give a count of periods."
    )


def _refuse_codes(times: np.ndarray) -> None:
    """Refuse times that look like a year with a period's number after it.

    202112 and 202201 are neighbours, though as numbers they are 89 apart.
    """
    # Try each place where the year may end: 2021.12, 20214, 202112 and 20211231.
    for year_multiplier in (1, 10, 100, 10_000):
        years, periods = np.divmod(times, year_multiplier)
        if years.min() < _FIRST_YEAR or years.max() > _LAST_YEAR or years.min() == years.max():
            continue
        share = periods / year_multiplier
        # Quarters, months, weeks and days all count from 1, and fill at most 53 places in 100.
        # Equal shares, as in mid-year times such as 2020.5, are no code. 1e-6 allows for rounding.
        if share.min() > 0 and share.max() < 0.54 and np.ptp(share) > 1e-6:
            raise InputError(
                f"time looks like a code for a year and a part of it, such as {times[0]:.10g}, "
                "which jumps at each new year. Give dates, or a count of periods."
            )


def check_rows_follow_dates(frame: Frame, positions: np.ndarray, series: np.ndarray) -> None:
    """Refuse to take the rows' order for time, if the data's own dates say otherwise.

    `positions` says where the rows that count are in the frame, and `series` has their series.
    One column of dates that they follow is enough, forwards or backwards.
    """
    order = np.argsort(series, kind="stable")
    within_series = np.diff(series[order]) == 0
    labels = _row_labels(frame)
    names = [*frame.names, *labels.names]
    unfollowed = []
    for name, times in _date_columns(frame, labels):
        gaps = np.diff(times[positions[order]])[within_series]
        gaps = gaps[~np.isnan(gaps)]
        if not gaps.any():  # such as the day on which each series began
            continue
        one_way = (gaps >= 0).all() or (gaps <= 0).all()
        # A year may repeat beside a column of months. Otherwise, repeated dates make a panel.
        finer = any(_PART_OF_A_DATE.search(other) for other in names if other != name)
        if one_way and (gaps.all() or finer):
            return
        unfollowed.append(name)
    if unfollowed:
        name = unfollowed[0]
        first_step = "Give" if name in frame else "Make the index a column by reset_index(). Give"
        raise InputError(
            f"The rows do not follow the dates in {name!r} one by one, so their order may not be "
            f"that of time. {first_step} "
            + keyword("time", name)
            + ", and for a panel also "
            + keyword("series")
            + " with the column that tells its series apart. If the rows are in order as they are, "
            "give time a column that counts them."
        )


def check_rows_rise_in_time(frame: Frame) -> None:
    """Refuse to validate forward through rows that the data's own dates say are out of order.

    One column of dates that never falls is enough. Dates may repeat, as they do in a panel.
    """
    unfollowed = []
    for name, times in _date_columns(frame, _row_labels(frame)):
        gaps = np.diff(times[~np.isnan(times)])
        if not (gaps >= 0).all():
            unfollowed.append(name)
        elif gaps.any():
            # A column that never changes says nothing of the order.
            return
    if unfollowed:
        raise InputError(
            f"Going forward needs the rows in the order of time, but the dates in "
            f"{unfollowed[0]!r} fall from one row to a later one. Sort the rows by time. If they "
            "are in order as they are, give a splitter or a list of splits as the folds."
        )


def _row_labels(frame: Frame) -> Frame:
    """The levels of a pandas index, as the columns that `reset_index` would make of them."""
    index = frame.rows.index
    # Whole numbers without a name only count the rows, even where they look like years.
    if index is None or (index.name is None and index.dtype.kind in "iu"):
        return Frame(pd.DataFrame())
    return Frame(pd.DataFrame(index=index).reset_index(allow_duplicates=True))


def _date_columns(*frames: Frame) -> Iterator[tuple[str, np.ndarray]]:
    """The name and the times, (rows,), of each of the frames' columns that holds dates or years.

    The rows' order is checked against them, before it is taken for that of time.
    """
    for frame in frames:
        if len(set(frame.names)) < len(frame.names):  # its columns cannot be looked up by name
            continue
        for name in frame.names:
            times = _times_in(frame, name)
            if times is not None:
                yield name, times


def _times_in(frame: Frame, name: str) -> np.ndarray | None:
    """A column's dates in days, or its years. It is None for any other column."""
    # Only the first rows are read, since most columns are neither, and may be long.
    first_rows = Frame({name: frame.cells(name).dropna().iloc[:_PROBED_ROWS]})
    try:
        values = first_rows.numbers(name)
        if first_rows.kind(name) in DATES or _are_years(name, values):
            return frame.numbers(name).astype(np.float64)
    except InputError:  # the first rows, or a later one, cannot be read
        return None
    return None


def _are_years(name: str, values: np.ndarray) -> bool:
    """Whether a column's values could be years, and either count up or are named so."""
    in_range = (values >= _FIRST_YEAR) & (values <= _LAST_YEAR) & (values % 1 == 0)
    if len(values) < 2 or not in_range.all():
        return False
    # At least half of the rows are one year after the row before.
    counts_up = (np.diff(values) == 1).mean() >= 0.5
    return bool(counts_up or _YEAR.search(name))
