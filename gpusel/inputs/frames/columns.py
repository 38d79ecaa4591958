"""One column of a data frame, as numbers or as categories, according to its type."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from gpusel.errors import UnusableColumn
from gpusel.inputs.frames import times
from gpusel.inputs.frames.conversion import from_arrow
from gpusel.inputs.frames.dates import ISO, iso_days, typed_days
from gpusel.inputs.frames.table import Labels
from gpusel.inputs.frames.text import kind_of_text

# What pandas' infer_dtype calls the Python objects that are numbers.
_NUMBER_OBJECTS = ("integer", "floating", "mixed-integer-float", "decimal")
# A longer column of ISO times is read whole. Times seldom repeat, so levels would save nothing.
_MOST_TIMES_BY_LEVEL = 1000


class Column(NamedTuple):
    """A column as it was read, and whether it stands for plain numbers or for times."""

    values: np.ndarray | Labels
    """A number for each row, or Labels for text and categories, even if they spell numbers."""
    kind: str = times.NUMBERS
    """What the numbers stand for: one of the kinds of `times`."""


def read_column(name: str, series: pd.Series) -> Column:
    """A pandas column as numbers or as Labels, by its type. `name` is for messages.

    Dates and times become days. Text stays Labels, even if it spells numbers or dates, since the
    formula decides how it is used. Only a long column of ISO times is converted at once.
    """
    # Arrow's dictionaries become pandas' own categories, so that one branch reads both.
    if isinstance(series.dtype, pd.ArrowDtype) and is_categorical(series):
        series = from_arrow(pa.table({name: pa.array(series)}))[name]
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        return Column(series.to_numpy())
    if isinstance(dtype, pd.CategoricalDtype):
        labels = Labels.of_codes(series.cat.codes.to_numpy(), dtype.categories, declared=True)
        # New rows may give as categories what the fit had as numbers or as days.
        return Column(labels, kind_of_text(labels))

    content = pd.api.types.infer_dtype(series, skipna=True)
    if dtype.kind in "iuf" or content in _NUMBER_OBJECTS:
        return Column(series.to_numpy(np.float64, na_value=np.nan))
    if dtype.kind == "c" or content == "complex":
        raise UnusableColumn(name, "holds complex numbers. Give each part its own column.")
    days = typed_days(series)
    if days is not None:
        return Column(days, times.kind_of_type(series))
    if content == "string" and len(series) > _MOST_TIMES_BY_LEVEL:
        days = _undoubted_iso_days(series)
        if days is not None:
            return Column(days, times.kind_of_cell(series.iat[0]))

    try:
        labels = Labels.of(series)
    except (TypeError, NotImplementedError) as error:
        raise UnusableColumn(
            name, "holds lists or other containers. Give each value its own column."
        ) from error
    kind = kind_of_text(labels)
    # Python's time objects are read as text, but their type says that they are no durations.
    if content == "time" and kind != times.NUMBERS:
        kind = times.TIME_OF_DAY
    return Column(labels, kind)


def is_categorical(column: object) -> bool:
    """Whether a column of pandas, Polars or Arrow has a categorical type."""
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return pa.types.is_dictionary(column.type)
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, pd.ArrowDtype):
        return pa.types.is_dictionary(dtype.pyarrow_dtype)
    if dtype is None or isinstance(dtype, np.dtype | pd.api.extensions.ExtensionDtype):
        return isinstance(dtype, pd.CategoricalDtype)
    import narwhals as nw

    series = nw.from_native(column, series_only=True, pass_through=True)
    return isinstance(series, nw.Series) and series.dtype in (nw.Categorical, nw.Enum)


def _undoubted_iso_days(series: pd.Series) -> np.ndarray | None:
    """A column of text as days if it is all ISO dates or times, none in doubt; or else None."""
    if not ISO.fullmatch(str(series.iat[0])):
        return None
    text = pa.array(series, from_pandas=True)
    days = iso_days(text)
    return None if days is None or any(times.doubts(text)) else days
