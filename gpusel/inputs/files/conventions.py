"""What the caller says of a file's cells: which mean missing, and how dates are written."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpusel.errors import InputError
from gpusel.inputs.frames.amounts import has_accounting_marks, plain_amounts
from gpusel.inputs.frames.notation import are_numbers, blanked, plain_notation

_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_EXAMPLE_DATE = datetime(2021, 12, 31, 14, 30, 15, tzinfo=UTC)


@dataclass(frozen=True)
class Conventions:
    """The keywords `na_values` and `date_format`."""

    na_values: tuple[str, ...] = ()
    date_format: str | None = None

    @cached_property
    def missing_numbers(self) -> list[float]:
        """The `na_values` that are numbers. They match by value, so -99 stands for -99.0 too."""
        return [float(mark) for mark in self.na_values if _PLAIN_NUMBER.fullmatch(mark)]

    def for_text(self, cells: pa.Array, decimal: str | None) -> pa.Array:
        """A column of text, with empty cells for the `na_values`, and its dates in ISO's form."""
        if self.na_values:
            cells = pc.if_else(self._are_missing(cells, decimal or "."), "", cells)
        if self.date_format is not None:
            cells = _with_iso_dates(cells, self.date_format)
        return cells

    def for_frame(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Apply `na_values` and `date_format` to a frame from a file whose columns have types.

        The `na_values` become nulls, and dates in text get ISO's form.
        """
        if not self.na_values and self.date_format is None:
            return frame
        columns = {name: self._for_series(frame[name]) for name in frame.columns}
        return pd.DataFrame(columns, frame.index)

    def _for_series(self, cells: pd.Series) -> pd.Series:
        """One typed column with nulls for the `na_values` and, if it is text, with ISO's dates."""
        if isinstance(cells.dtype, pd.CategoricalDtype):
            levels = cells.cat.categories
            missing = levels.isin([*self.na_values, *self.missing_numbers])
            return cells.cat.remove_categories(levels[missing])
        if cells.dtype.kind in "iuf":
            # As a float32, -9.99 is another number than as a float64.
            precision = np.float32 if cells.dtype == np.float32 else np.float64
            missing = cells.isin(np.array(self.missing_numbers, precision))
            if missing.any() and cells.dtype.kind in "iu":
                cells = cells.convert_dtypes()  # so that long codes keep their digits
            return cells.mask(missing)
        if pd.api.types.infer_dtype(cells) == "string":
            text = self.for_text(pa.array(cells, pa.string(), from_pandas=True), None)
            return blanked(text, ("",)).to_pandas().set_axis(cells.index)
        return cells

    def _are_missing(self, cells: pa.Array, decimal: str) -> pa.Array:
        """For each cell of text, whether it is one of the `na_values`, by spelling or by value."""
        cells = pc.utf8_trim_whitespace(cells)
        missing = pc.is_in(cells, pa.array(self.na_values))
        if not self.missing_numbers:
            return missing
        if has_accounting_marks(cells):
            cells = plain_amounts(cells)
        numbers = pc.if_else(are_numbers(cells, decimal), plain_notation(cells, decimal), None)
        # A model reads a column of decimal commas as numbers, whatever the other columns have.
        with_commas = pc.if_else(are_numbers(cells, ","), plain_notation(cells, ","), None)
        numbers = pc.coalesce(numbers, with_commas)
        values = pc.add(numbers.cast(pa.float64()), 0.0)  # which turns -0 into 0
        by_value = pc.is_in(values, pa.array(self.missing_numbers))
        return pc.or_(missing, by_value)


def check_date_format(date_format: object) -> None:
    """Refuse a `date_format` that pandas cannot use, or that lacks a year or a month.

    Without those it would match columns that hold no dates.
    """
    if isinstance(date_format, str):
        has_year = re.search("%[Yy]", date_format)
        # %j, the day of the year, tells the month too.
        has_month = re.search("%[mbBj]", date_format)
        if has_year and has_month and _is_known_to_pandas(date_format):
            return
    raise InputError(
        "date_format must have a year and a month in strptime's codes, as '%d/%m/%Y' has, "
        f"not {date_format!r}."
    )


def _is_known_to_pandas(date_format: str) -> bool:
    """Whether pandas can read back a date that is written in this format."""
    try:
        pd.to_datetime(_EXAMPLE_DATE.strftime(date_format), format=date_format)
    except (ValueError, re.error):
        return False
    return True


def _with_iso_dates(cells: pa.Array, date_format: str) -> pa.Array:
    """A column of text with its dates rewritten from `date_format` into ISO's form.

    Nothing changes unless at least half of the filled cells have the format. The other cells stay
    as they are, so that the error of a model that uses the column can quote them.
    """
    text = blanked(pc.utf8_trim_whitespace(cells)).to_pandas()
    moments = pd.to_datetime(text, format=date_format, errors="coerce", utc=True)
    is_date = moments.notna()
    example = _EXAMPLE_DATE.strftime(date_format)
    if example.isdecimal():  # pandas would take the amount 202131 for the date 20210301
        is_date &= text.str.len() == len(example)
    if not is_date.any() or 2 * is_date.sum() < text.notna().sum():
        return cells

    instants = moments.dt.tz_localize(None).to_numpy()
    # Write only what the format has: a time zone, or else a time, or else just the day.
    if re.search("%[zZ]", date_format):
        iso = np.datetime_as_string(instants, unit="us", timezone="UTC")
    elif re.search("%[HI]", date_format):
        iso = np.datetime_as_string(instants, unit="us" if "%f" in date_format else "s")
    else:
        iso = np.datetime_as_string(instants, unit="D")
    return pc.if_else(pa.array(is_date), pa.array(iso, pa.string()), cells)
