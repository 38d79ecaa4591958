"""Tables of other libraries, dicts and records, as pandas frames that have lost nothing."""

import json
from collections.abc import Mapping
from types import NoneType
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gpusel.errors import InputError
from gpusel.inputs.frames.table import EXACT_INTEGERS

# pandas' integers that allow gaps. Its default for such a column, float64, rounds long codes.
_NULLABLE_INTEGERS = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}


def to_pandas(data: Any) -> pd.DataFrame:
    """A table of another library, a dict or records, as a pandas DataFrame.

    Long integers keep their digits, even in a column with gaps, which pandas would make floats.
    """
    if isinstance(data, pa.Table | pa.RecordBatch):
        return from_arrow(pa.table(data), split_blocks=True)
    if isinstance(data, Mapping | np.ndarray | list):
        return _from_lists(data)
    import narwhals as nw

    table = nw.from_native(data, eager_only=True)
    frame = table.to_pandas()
    for name, dtype in table.schema.items():
        if dtype == nw.Categorical and table.implementation.is_polars():
            # Unlike an Enum's, this order is an accident of which value came first.
            frame[name] = _sorted_categories(frame[name])
        elif dtype.is_integer() and _may_be_rounded(frame[name]):
            frame[name] = from_arrow(table.get_column(name).to_frame().to_arrow())[name]
    return frame


def from_arrow(table: pa.Table, **options: bool) -> pd.DataFrame:
    """Arrow's table as a DataFrame, by its `to_pandas` with the `options`, and two repairs.

    Long integers beside nulls keep their digits, so that codes stay distinct. Categories whose
    order differs between the chunks are sorted, so that it does not depend on how rows were cut.
    """
    table = _without_unreadable_metadata(table)
    frame = table.to_pandas(types_mapper=_kept_in_arrow, **options)
    names_and_types = zip(table.schema.names, table.schema.types, strict=True)
    for position, (name, arrow_type) in enumerate(names_and_types):
        if pa.types.is_integer(arrow_type):
            column = table.column(position)
            if column.null_count and name in frame and _may_be_rounded(frame[name]):
                frame[name] = column.to_pandas(types_mapper=_NULLABLE_INTEGERS.get).array
        elif pa.types.is_dictionary(arrow_type) and name in frame:
            orders = [chunk.dictionary for chunk in table.column(position).chunks if len(chunk)]
            if not all(order.equals(orders[0]) for order in orders):
                frame[name] = _sorted_categories(frame[name])
    return frame


def _without_unreadable_metadata(table: pa.Table) -> pa.Table:
    """The table without pandas' notes on the columns that `_kept_in_arrow` leaves in Arrow.

    pandas notes each column's type in the table, but cannot read its notes on nested types.
    """
    metadata = table.schema.pandas_metadata
    if not metadata:
        return table
    usual = {field.name for field in table.schema if not _kept_in_arrow(field.type)}
    metadata["columns"] = [
        column
        for column in metadata["columns"]
        if column.get("field_name", column["name"]) in usual
    ]
    return table.replace_schema_metadata({"pandas": json.dumps(metadata)})


def _kept_in_arrow(kind: pa.DataType) -> pd.ArrowDtype | None:
    """The dtype that leaves a nested, date or time column in Arrow, and None for other types.

    Python's objects cannot hold every value of these types, and would be slow to make.
    """
    if pa.types.is_nested(kind) or pa.types.is_date(kind) or pa.types.is_time(kind):
        return pd.ArrowDtype(kind)
    return None


def _from_lists(data: Mapping | np.ndarray | list) -> pd.DataFrame:
    """A DataFrame from a dict of columns, a structured array, or a list of a dict for each row.

    A column whose long integers pandas may have rounded is read again, as Python's objects.
    """
    try:
        frame = pd.DataFrame(data, copy=False)
    except ValueError as error:
        raise InputError(f"The data's columns must be lists of one length ({error}).") from error
    # Beside None, pandas makes floats of integers.
    may_have_gaps = []
    if isinstance(data, list):
        may_have_gaps = list(frame)
    elif isinstance(data, Mapping):
        may_have_gaps = [name for name, cells in data.items() if _is_list_with_none(cells)]
    rounded = [name for name in may_have_gaps if _may_be_rounded(frame[name])]
    if rounded:
        frame[rounded] = pd.DataFrame(data, dtype=object)[rounded]
    return frame


def _is_list_with_none(cells: object) -> bool:
    """Whether a column is a list with a gap, beside which pandas makes floats of integers."""
    return isinstance(cells, list) and NoneType in map(type, cells)


def _may_be_rounded(cells: pd.Series) -> bool:
    """Whether these are floats so large that they cannot tell neighbouring integers apart."""
    return cells.dtype == np.float64 and bool((np.abs(cells.to_numpy()) >= EXACT_INTEGERS).any())


def _sorted_categories(cells: pd.Series) -> pd.Series:
    """The same categorical column, with its levels in sorted order."""
    return cells.cat.reorder_categories(sorted(cells.cat.categories))
