"""Parquet files."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from gpusel.errors import InputError, listed
from gpusel.inputs.files.source import Source
from gpusel.inputs.frames.conversion import from_arrow
from gpusel.pieces import piece_length


def parquet_frames(
    source: Source, cells: int | None, columns: Sequence[str] | None = None
) -> Iterator[pd.DataFrame]:
    """The file's rows as frames of about this many `cells`, or as one frame if that is None.

    Only the `columns` are read, or all by default. Rows without labels are numbered throughout.
    """
    with _opened(source) as file:
        names = file.schema_arrow.names
        repeated = [name for name, count in Counter(names).items() if count > 1]
        if repeated:
            raise InputError(f"{source.name} has {listed(repeated)} twice. Rename one of them.")
        if cells is None or file.metadata.num_rows == 0:
            yield _frame(file.read(columns, use_pandas_metadata=True), consolidate=True)
            return
        height = piece_length(len(columns or names), cells)
        start = 0
        for batch in file.iter_batches(height, columns=columns, use_pandas_metadata=True):
            frame = _frame(pa.table(batch), consolidate=False)
            if isinstance(frame.index, pd.RangeIndex):
                frame.index = pd.RangeIndex(start, start + len(frame))
            start += len(frame)
            yield frame


def parquet_cells(source: Source) -> int:
    """The number of the file's cells, from its metadata, to tell whether to stream it."""
    with _opened(source) as file:
        return int(file.metadata.num_rows * file.metadata.num_columns)


def parquet_names(source: Source) -> list[str]:
    """The names of the file's columns, without reading its rows."""
    with _opened(source) as file:
        return list(file.schema_arrow.names)


@contextmanager
def _opened(source: Source) -> Iterator[pyarrow.parquet.ParquetFile]:
    """The open Parquet file. Its reader jumps about, so a compressed one is unpacked in memory."""
    with source.open() as stream:
        in_place = source.path is not None and source.compression is None
        content = source.path if in_place else pa.BufferReader(stream.read())
        # With a buffer, a row group is read a page at a time, however large it is.
        with pyarrow.parquet.ParquetFile(content, buffer_size=1 << 16, pre_buffer=False) as file:
            yield file


def _frame(table: pa.Table, consolidate: bool) -> pd.DataFrame:
    """Arrow's table as a DataFrame, with decimals as numbers and pandas' categories restored.

    `consolidate` puts the columns of one type into one array, at the cost of a copy.
    """
    for position, field in enumerate(table.schema):
        if pa.types.is_decimal(field.type):
            table = table.set_column(position, field.name, _from_decimals(table.column(position)))
    frame = from_arrow(table, split_blocks=not consolidate, use_threads=consolidate)
    # Parquet keeps only categories of text. pandas notes which other columns were categorical.
    metadata = table.schema.pandas_metadata or {}
    for column in metadata.get("columns", ()):
        name = column["name"]
        if column.get("pandas_type") == "categorical" and name in frame:
            frame[name] = frame[name].astype("category")
    return frame


def _from_decimals(decimals: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column of Arrow's decimal type as integers if it has no fractions, and else as floats.

    The values go through text, since Arrow's parser rounds to the nearest double.
    """
    text = decimals.cast(pa.string())
    if decimals.type.scale == 0:  # databases keep long codes as decimals
        with suppress(pa.ArrowInvalid):
            return text.cast(pa.int64())
    return text.cast(pa.float64())
