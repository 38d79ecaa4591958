"""The one rule for which text is a number or a date, in files, in data frames and in R.

A column that is mostly numbers or dates is read as numbers or refused, never as a factor unasked.
The column comes as Labels, so that each distinct cell, or level, is looked at once.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusel.advice import keyword
from gpusel.errors import UnusableColumn
from gpusel.inputs.frames import times
from gpusel.inputs.frames.amounts import (
    CURRENCY_SIGNS,
    amount_doubts,
    has_accounting_marks,
    plain_amounts,
    with_three_decimals,
)
from gpusel.inputs.frames.dates import DATE_LIKE, ISO, iso_days
from gpusel.inputs.frames.notation import (
    DECIMAL_MARKS,
    MISSING_MARKS,
    Doubt,
    are_numbers,
    as_flags,
    blanked,
    matching,
    plain_notation,
)
from gpusel.inputs.frames.spelled_dates import depend_on_order, proved_order, spelled_days
from gpusel.inputs.frames.table import Labels

FEW_LEVELS = 10
"""So many values are plausible as categories, whatever they look like: "10 mg", "20 mg", ..."""

# What people mean as a number, whether or not it can be read: 12, $5, (10.2) and 12%.
_AMOUNT = rf"[-+({CURRENCY_SIGNS}\s]*[.,]?[0-9][0-9.,'\s]*(e[+-]?[0-9]+)?[%{CURRENCY_SIGNS})\s]*"
_NUMBER_LIKE = re.compile(_AMOUNT)
# Beside measurements, <2 and 10.2- are measurements too. Otherwise they are bands.
_NUMBER_OR_BAND = re.compile(rf"[<>]{_AMOUNT}|[0-9][0-9.,]*[.,][0-9]+-")
_RANGE = re.compile(rf"[{CURRENCY_SIGNS}]?[0-9][0-9.,]*\s*(-|–|to)\s*[{CURRENCY_SIGNS}]?[0-9].*")
_WITH_UNIT = re.compile(r"[+-]?[.,]?[0-9][0-9.,]*\s*(?P<unit>[^\s0-9.,]+)")

# East Asian keyboards type full-width digits and signs, and typesetters use a longer minus.
_TO_ASCII = str.maketrans("０１２３４５６７８９．，＋－−", "0123456789.,+--")

_SAMPLED_LEVELS = 100
_AS_ISO = "Write them as 2021-03-31, 2021-03-31 14:30 or 14:30:00, and 53 min as 0:53:00."


def looks_like_dates(labels: Labels) -> bool:
    """Whether dates or times, however spelled, make up half of a text column's distinct cells."""
    sample = _tidy_levels(labels, _SAMPLED_LEVELS)
    filled = [cell for cell in sample if cell not in MISSING_MARKS]
    dates = [cell for cell in filled if DATE_LIKE.fullmatch(cell)]
    return len(filled) > 0 and 2 * len(dates) >= len(filled)


def looks_numeric(labels: Labels) -> bool:
    """Whether numbers make up half of a text column's filled cells, or of its distinct ones.

    Many different numbers with one unit count too, and so do dates.
    """
    if looks_like_dates(labels):
        return True
    levels = _tidy_levels(labels)
    filled = np.array([level not in MISSING_MARKS for level in levels], dtype=bool)
    numeric = _full_matches(_NUMBER_LIKE, levels)
    # Beside plain numbers, <2 counts as a number too. Beside ranges such as 2-5, it is a band.
    if numeric.any() and not _full_matches(_RANGE, levels).any():
        numeric |= _full_matches(_NUMBER_OR_BAND, levels)

    units = Counter(found["unit"] for found in map(_WITH_UNIT.fullmatch, levels) if found)
    # How many levels share the commonest unit, as "10 mg" and "20 mg" do.
    levels_with_one_unit = max(units.values(), default=0)
    if levels_with_one_unit > max(FEW_LEVELS, filled.sum() / 2):
        return True
    rows = labels.counts()
    half_of_levels = 2 * numeric.sum() >= filled.sum()
    half_of_rows = 2 * rows[numeric].sum() >= rows[filled].sum()
    return bool(half_of_levels or half_of_rows)


def kind_of_text(labels: Labels) -> str:
    """What a column of text that `looks_numeric` stands for: one of the kinds of `times`."""
    if not looks_like_dates(labels):
        return times.NUMBERS
    cells = _date_cells(labels).drop_null()
    first = cells[0].as_py() if len(cells) else ""
    return times.kind_of_cell(first) if ISO.fullmatch(first) else proved_order(cells)


def days_beyond_doubt(labels: Labels) -> np.ndarray | None:
    """A column of ISO text as each row's days, or None if it is not such text.

    It ignores `times.doubts`, for a caller who knows that 36:15 is hours and minutes.
    """
    days = iso_days(_date_cells(labels))
    return None if days is None else _for_each_row(days, labels)


@dataclass(frozen=True)
class TextColumn:
    """A column of text that should hold numbers or dates, and what its messages need."""

    labels: Labels
    name: str
    row_name: Callable[[int], str]
    advise_file_options: bool = True
    """False for R, which reads its files itself."""

    def numbers(self, kind: str, coded: bool = False) -> np.ndarray:
        """A number for each row, or NaN. Truths are 1 and 0, and dates are days.

        `kind` is the column's kind in `times`, which says whether a day or a month comes first.
        `coded` allows leading zeros, which would otherwise be refused as a sign of codes.
        """
        if self.labels.is_logical:
            return self.labels.truth_values()
        if looks_like_dates(self.labels):
            return _for_each_row(self._level_days(kind), self.labels)
        return _for_each_row(self._level_numbers(coded), self.labels)

    def _level_numbers(self, coded: bool) -> np.ndarray:
        """The number that each level spells, or NaN for a missing one. What is in doubt is refused.

        The whole column has one decimal mark: the one under which more levels are numbers. Currency
        signs and the brackets of accounts are understood. `coded` allows leading zeros.
        """
        written = pa.array(_tidy_levels(self.labels), pa.string())
        written = _only_used(written, self.labels)
        cells = blanked(written)
        in_accounts = has_accounting_marks(cells)
        if in_accounts:
            cells = plain_amounts(cells)

        not_numbers = {
            mark: as_flags(pc.invert(are_numbers(cells, mark))) for mark in DECIMAL_MARKS
        }
        decimal = min(DECIMAL_MARKS, key=lambda mark: not_numbers[mark].sum())
        correct = "Correct the cell, or make it empty."
        self._refuse("numbers", Doubt(not_numbers[decimal], "which is not a plain number", correct))
        if in_accounts:
            for doubt in amount_doubts(written):
                self._refuse("numbers", doubt)

        either_mark_fits = not any(flags.any() for flags in not_numbers.values())
        if either_mark_fits:
            problem = "where the comma may mark decimals or thousands"
            remedy = (
                "Write it without a comma or, for a file, give "
                + keyword("decimal", ",")
                + " or "
                + keyword("decimal", ".")
                + "."
            )
            self._refuse("numbers", Doubt(matching(cells, ","), problem, remedy))
        if either_mark_fits and in_accounts:
            problem = "where the point may mark decimals or thousands"
            rewrite = "Write the amounts as plain numbers."
            self._refuse("numbers", Doubt(with_three_decimals(written), problem, rewrite))
        # A file cannot tell text from numbers. But whoever keeps 007 as text means a code.
        if not coded:
            padded = matching(cells, "^[-+]?0[0-9]")
            self._refuse("numbers", Doubt(padded, "whose leading zero suggests a code", correct))
        return plain_notation(cells, decimal).cast(pa.float64()).to_numpy(zero_copy_only=False)

    def _level_days(self, kind: str) -> np.ndarray:
        """Each level's date or time in days, or NaN for a missing one. What is in doubt is refused.

        ISO's spelling is tried first, and then the format of the first level. `kind`, one of those
        in `times`, says whether the day or the month comes first. If it does not, a date such as
        03/04/2021 is refused.
        """
        cells = _date_cells(self.labels)
        days = iso_days(cells)
        if days is not None:
            for doubt in times.doubts(cells):
                self._refuse("dates or times", doubt)
            return days

        days = spelled_days(cells, kind)
        filled = as_flags(cells.is_valid())
        unread = filled & np.isnan(days)
        if unread.any():
            # Blame the right cell: in a column that is mostly ISO, the one that is not.
            is_iso = matching(cells, f"^(?:{ISO.pattern})$")
            remedy = _AS_ISO
            if 2 * is_iso.sum() >= filled.sum():
                unread = _not_iso(cells, filled & ~is_iso)
            elif not matching(cells.filter(unread)[:1], r"\d").any():
                # The first unread cell has no digit, so no format of dates would help.
                remedy = "Correct the cell, or make it empty."
            else:
                remedy += self._file_advice(
                    "give its format, as in " + keyword("date_format", "%d/%m/%y")
                )
            self._refuse("dates or times", Doubt(unread, "which is not read as one", remedy))

        if kind not in (times.DAY_FIRST, times.MONTH_FIRST):
            problem = "where the day or the month may come first"
            formats = _both_orders(cells.drop_null()[0].as_py()) if filled.any() else ""
            remedy = "Write them as 2021-03-31." + self._file_advice("give " + formats)
            self._refuse("dates or times", Doubt(depend_on_order(cells), problem, remedy))
        return days

    def _refuse(self, expected: str, doubt: Doubt) -> None:
        """Raise for the first row, if any, whose level is in doubt.

        `doubt` has a flag for each level. `expected` is what the column should hold, in words.
        """
        # A missing cell's code, -1, picks the False at the end.
        faulty_rows = np.append(doubt.cells, False)[self.labels.codes]
        if not faulty_rows.any():
            return
        row = int(faulty_rows.argmax())
        cell = self.labels.levels[self.labels.codes[row]]
        remedy = doubt.remedy
        if not re.search(r"[\d,]", cell):  # the command line splits this option at commas
            remedy += self._file_advice(
                "add " + keyword("na_values", [cell.strip()]) + " if it means missing"
            )
        raise UnusableColumn(
            self.name,
            f"should hold {expected}, but {self.row_name(row)} has {cell!r}, {doubt.problem}. "
            + remedy,
            as_factor=True,
        )

    def _file_advice(self, advice: str) -> str:
        """A sentence that gives this advice on a keyword of the file reader, or nothing for R."""
        return " To read a file, " + advice + "." if self.advise_file_options else ""


def _tidy_levels(labels: Labels, most: int | None = None) -> list[str]:
    """The levels, or the first `most`, in lower case, unpadded and with ASCII digits and signs."""
    levels = [level.strip().lower() for level in labels.levels[:most]]
    return [level if level.isascii() else level.translate(_TO_ASCII) for level in levels]


def _full_matches(pattern: re.Pattern[str], levels: list[str]) -> np.ndarray:
    """For each level, whether the pattern matches all of it."""
    return np.array([pattern.fullmatch(level) is not None for level in levels], dtype=bool)


def _only_used(cells: pa.Array, labels: Labels) -> pa.Array:
    """The `cells`, one for each level of `labels`, with nulls for the levels that no row has."""
    return pc.if_else(pa.array(labels.counts() > 0), cells, None)


def _for_each_row(level_values: np.ndarray, labels: Labels) -> np.ndarray:
    """Spread one value for each level over the rows. A missing cell's code, -1, picks a NaN."""
    return np.append(level_values, np.nan)[labels.codes]


def _date_cells(labels: Labels) -> pa.Array:
    """The levels in upper case, as in ISO, with nulls for those that are missing or unused."""
    cells = blanked(pa.array(_tidy_levels(labels), pa.string()))
    return pc.utf8_upper(_only_used(cells, labels))


def _not_iso(cells: pa.Array, misshapen: np.ndarray) -> np.ndarray:
    """Flags for cells that keep `iso_days` from reading a column: the `misshapen` ones, if any.

    Otherwise the cause is a day that no month has, or a time among dates. Bisection finds it.
    """
    if misshapen.any():
        return misshapen

    def fails_up_to(last: int) -> bool:
        """Whether `iso_days` already fails on the cells up to and including the position `last`."""
        start = cells[: last + 1]
        return start.null_count < len(start) and iso_days(start) is None

    first_failure = bisect_left(range(len(cells)), True, key=fails_up_to)
    return np.arange(len(cells)) == first_failure


def _both_orders(example: str) -> str:
    """The two values of `date_format` that a cell such as 03.04.2021 may need."""
    # The character after the first number.
    separator = example.lstrip("0123456789")[:1]
    day_first = separator.join(["%d", "%m", "%Y"])
    month_first = separator.join(["%m", "%d", "%Y"])
    if ":" in example:
        return keyword("date_format", day_first + " %H:%M") + " or the like"
    return keyword("date_format", day_first) + " or " + keyword("date_format", month_first)
