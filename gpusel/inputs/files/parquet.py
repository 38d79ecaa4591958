"""Parquet files."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from gpusel.errors import InputError, listed
from gpusel.inputs.files.source import Source
from gpusel.inputs.frames.frames import from_arrow


def parquet_frames(
    source: Source, cells: int | None, columns: Sequence[str] | None = None
) -> Iterator[pd.DataFrame]:
    """Frames of about this many cells, or else one of all the rows."""
    with source.reading(), _open(source) as file:
        names = file.schema_arrow.names
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"{source.name} has {listed(repeated)} twice. Rename one of them.")
        if cells is None or file.metadata.num_rows == 0:
            yield _frame(file.read(columns, use_pandas_metadata=True), consolidate=True)
            return
        start, rows = 0, max(cells // len(columns or names), 1)
        for batch in file.iter_batches(rows, columns=columns, use_pandas_metadata=True):
            frame = _frame(pa.table(batch), consolidate=False)
            if isinstance(frame.index, pd.RangeIndex):
                frame.index = pd.RangeIndex(start, start + len(frame))
            start += len(frame)
            yield frame


def parquet_cells(source: Source) -> int:
    with source.reading(), _open(source) as file:
        return int(file.metadata.num_rows * file.metadata.num_columns)


def _open(source: Source) -> pyarrow.parquet.ParquetFile:
    stream = pa.BufferReader(source.content) if source.path is None else source.path
    # With a buffer, a row group is read a page at a time, however large it is.
    return pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)


def _frame(table: pa.Table, consolidate: bool) -> pd.DataFrame:
    for j, kind in enumerate(table.schema.types):
        if pa.types.is_decimal(kind):  # through text, which rounds to the nearest double
            text = table.column(j).cast(pa.string())
            numbers = text.cast(pa.float64())
            with suppress(pa.ArrowInvalid):  # databases keep long codes as decimals
                numbers = text.cast(pa.int64()) if kind.scale == 0 else numbers
            table = table.set_column(j, table.field(j).name, numbers)
    frame = from_arrow(table, split_blocks=not consolidate, use_threads=consolidate)
    # Parquet keeps only categories of text. pandas notes which other columns were categorical.
    for column in (table.schema.pandas_metadata or {}).get("columns", ()):
        if column.get("pandas_type") == "categorical" and (name := column["name"]) in frame:
            frame[name] = frame[name].astype("category")
    return frame
