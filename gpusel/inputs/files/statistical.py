"""The files of Stata, SPSS and SAS, which pyreadstat reads.

It makes the declared missing codes NaN. Here, value labels become levels and numbers become dates.
"""

import re
from collections.abc import Callable, Mapping
from os import SEEK_END
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyreadstat

from gpusel.advice import keyword
from gpusel.errors import InputError, UnusableColumn
from gpusel.inputs.files import formats
from gpusel.inputs.files.conventions import Conventions
from gpusel.inputs.files.frames import FileFrame
from gpusel.inputs.files.source import Source
from gpusel.inputs.frames.table import Labels, label_of
from gpusel.inputs.frames.text import looks_numeric

_READERS: dict[str, Callable[..., Any]] = {
    formats.STATA: pyreadstat.read_dta,
    formats.SPSS: pyreadstat.read_sav,
    formats.SAS: pyreadstat.read_sas7bdat,
    formats.SAS_TRANSPORT: pyreadstat.read_xport,
}
_TRANSPORT_RECORD = 80
"""A SAS transport file consists of records of so many bytes."""


class _TimeScale(NamedTuple):
    """What a column's numbers count, if its display format starts with the `pattern`."""

    pattern: str
    unit: Literal["D", "s", "ms"]
    origin: str | None
    """None for a duration or a time of day."""


_SAS_SCALES = (
    _TimeScale("DATETIME|DATEAMPM|(IS|E|B)8601DT", "s", "1960-01-01"),
    _TimeScale("(WEEK|WORD)?DATE|MMDDYY|DDMMYY|YYMMDD|MONYY|(IS|E|B)8601DA", "D", "1960-01-01"),
    _TimeScale(r"TIME|HHMM|TOD(\d|$)|(IS|E|B)8601TM", "s", None),
)
# pyreadstat's own conversion knows only some spellings of each display format, and takes a
# duration of 36 hours for noon.
_TIME_SCALES = {
    formats.STATA: (
        _TimeScale("%-?t?d", "D", "1960-01-01"),
        _TimeScale("%-?t[cC]", "ms", "1960-01-01"),
    ),
    formats.SPSS: (
        _TimeScale("[AEJS]?DATE|YMDHMS", "s", "1582-10-14"),
        _TimeScale("[DM]?TIME", "s", None),
    ),
    formats.SAS: _SAS_SCALES,
    formats.SAS_TRANSPORT: _SAS_SCALES,
}


class LabelledFrame(FileFrame):
    """Such a file's rows. Where a labelled column cannot serve as numbers, it says what to do."""

    def __init__(self, data: pd.DataFrame, labelled: set[str]) -> None:
        """`labelled` names the columns in which the file's value labels have replaced the codes."""
        super().__init__(data)
        self.data = data
        self._labelled = labelled

    def numbers(self, name: str, coded: bool = False) -> np.ndarray:
        """As `Frame.numbers`, but the error for a labelled column says how to read its codes."""
        try:
            return super().numbers(name, coded)
        except UnusableColumn as fault:
            raise self._with_advice(fault) from None

    def refuse_categories(self, name: str) -> None:
        """As in a Frame, but the error for a labelled column says how to read its codes."""
        try:
            super().refuse_categories(name)
        except UnusableColumn as fault:
            raise self._with_advice(fault) from None

    def _with_advice(self, fault: UnusableColumn) -> UnusableColumn:
        """The same error with the advice value_labels=False, if its column is a labelled one."""
        if self.cells(fault.column).name not in self._labelled:
            return fault
        advice = (
            "The file labels its codes, and "
            + keyword("value_labels", False)
            + " reads the codes themselves."
        )
        return UnusableColumn(fault.column, fault.reason + " " + advice, fault.as_factor)


def read_statistical(
    source: Source, encoding: str | None, conventions: Conventions, value_labels: bool
) -> LabelledFrame:
    """Read a whole Stata, SPSS or SAS file, with its dates and times converted.

    With `value_labels`, a column's labels replace its codes. An `encoding` overrides the file's.
    """
    data, metadata = _read_numbers_and_text(source, encoding)
    # A float32 gets its type back, so that `na_values` match it. Beside a gap, Stata's integers
    # come as Python's objects.
    for name, storage in metadata.readstat_variable_types.items():
        if storage == "float":
            data[name] = data[name].astype(np.float32)
        elif storage != "string" and data[name].dtype == object:
            data[name] = data[name].astype(np.float64)
    data = conventions.for_frame(data)

    columns = {}
    labelled = set()
    for name, cells in data.items():
        scale = _time_scale(source.format, metadata.original_variable_types.get(name))
        labels = metadata.variable_value_labels.get(name, {})
        if scale is not None and cells.dtype.kind in "iuf":
            cells = _as_times(cells, scale)
        elif value_labels and labels:
            cells = _with_labels(cells, labels, conventions.na_values)
            labelled.add(name)
        columns[name] = cells
    return LabelledFrame(pd.DataFrame(columns), labelled)


def _read_numbers_and_text(source: Source, encoding: str | None) -> tuple[pd.DataFrame, Any]:
    """The columns as they are stored, and pyreadstat's description of them."""
    cannot_read = f"Cannot read {source.name} as a {source.format} file"
    with source.open_seekable() as stream:
        # This format does not say how many rows it has, so pyreadstat would give those that remain.
        if source.format == formats.SAS_TRANSPORT and stream.seek(0, SEEK_END) % _TRANSPORT_RECORD:
            raise InputError(f"{cannot_read}: it seems damaged or cut short.")
        stream.seek(0)
        read = _READERS[source.format]
        try:
            return read(stream, encoding=encoding, disable_datetime_conversion=True)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
            cause = "it seems damaged or cut short"
            if isinstance(error, UnicodeError) or re.search("encoding|character", str(error)):
                cause = "its text needs another encoding, such as " + keyword("encoding", "cp1252")
            raise InputError(f"{cannot_read}: " + cause + f" ({error}).") from error


def _time_scale(file_format: str, display_format: str | None) -> _TimeScale | None:
    """What a column's numbers count, if its display format is one of dates or times, or None."""
    for scale in _TIME_SCALES[file_format]:
        if re.match(scale.pattern, display_format or ""):
            return scale
    return None


def _as_times(cells: pd.Series, scale: _TimeScale) -> pd.Series:
    """A column of counts on this `scale` as dates or durations, to the microsecond."""
    counts = cells.to_numpy(np.float64, na_value=np.nan)
    unit = np.timedelta64(1, scale.unit)
    epoch = np.datetime64("1970-01-01", "us")
    if scale.origin is not None:  # counted from a near origin, microseconds fit a float exactly
        counts = counts - (epoch - np.datetime64(scale.origin)) / unit
    microseconds = np.rint(counts * (unit / np.timedelta64(1, "us")))
    durations = microseconds.astype("timedelta64[us]")
    return pd.Series(durations if scale.origin is None else epoch + durations, cells.index)


def _with_labels(
    cells: pd.Series, labels: Mapping[float | str, str], na_values: tuple[str, ...]
) -> pd.Series:
    """A column of codes as categories, named by the file's `labels` and ordered by code.

    A code without a label is its own name, and one whose label is among `na_values` is missing.
    Numbers stay numbers if only the missing codes have labels.

    If most codes are numbers without a label, as in ages with 999 for "Refused", the column becomes
    plain text. A model then refuses it and quotes that word, where it would otherwise fit the 999,
    or a level for each age.
    """
    missing_codes = [code for code, label in labels.items() if label in na_values]
    # These formats write a missing cell of text as "".
    cells = cells.mask(cells.isin([*missing_codes, ""]))
    row_codes, codes = pd.factorize(cells, sort=True)
    if not any(code in labels for code in codes):
        return cells
    names = [labels.get(code) or label_of(code) for code in codes]
    levels = Labels.of_codes(row_codes, names)
    categories = pd.Series(pd.Categorical.from_codes(levels.codes, levels.levels), cells.index)
    all_labelled = all(code in labels for code in codes)
    if all_labelled or not looks_numeric(levels):
        return categories
    return categories.astype(object)
