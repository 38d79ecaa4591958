"""A table in a file, read whole or a chunk at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from gpusel.errors import InputError, whole_number
from gpusel.inputs.files.delimited import Delimited
from gpusel.inputs.files.source import Source

# A file of more cells is streamed. A cell of text takes some 8 bytes, or 2 when compressed.
_MOST_CELLS_WHOLE = 1 << 24
_CHUNK_CELLS = 1 << 21


@dataclass(frozen=True)
class TableFile:
    """A file and how to read it. Each iteration reads it again, as a series of frames."""

    source: Source
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip: int | None = None
    sheet: str | int | None = None
    chunk_cells: int = _CHUNK_CELLS

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if self.skip is not None:
            object.__setattr__(self, "skip", whole_number("skip", self.skip, 0))
        if self.sheet is not None and self.source.kind != "workbook":
            raise InputError(f"sheet= is for workbooks, and {self.source.name} is not one.")

    def __iter__(self) -> Iterator[pd.DataFrame]:
        return self.chunks()

    def chunks(self, columns: Sequence[str] | None = None) -> Iterator[pd.DataFrame]:
        """Frames with at least these columns. Parquet can leave the others unread."""
        return self._frames(self.chunk_cells, columns)

    def read(self) -> pd.DataFrame:
        (frame,) = self._frames(None)
        return frame

    @cached_property
    def columns(self) -> list[str]:
        if self.source.kind in ("parquet", "workbook"):
            return list(next(iter(replace(self, chunk_cells=1))).columns)
        return [name for name in self._text.header.names if name]

    def is_large(self) -> bool:
        if self.source.path is None or self.source.kind == "workbook":
            return False
        if self.source.kind == "parquet":
            from gpusel.inputs.files.parquet import parquet_cells

            return parquet_cells(self.source) > _MOST_CELLS_WHOLE
        cell_bytes = 8 if self.source.kind == "text" else 2
        return self.source.path.stat().st_size > cell_bytes * _MOST_CELLS_WHOLE

    @property
    def _text(self) -> Delimited:
        return Delimited(self.source, self.sep, self.decimal, self.encoding, self.skip)

    def _frames(
        self, cells: int | None, columns: Sequence[str] | None = None
    ) -> Iterator[pd.DataFrame]:
        if self.source.kind == "parquet":
            from gpusel.inputs.files.parquet import parquet_frames

            return parquet_frames(self.source, cells, columns)
        if self.source.kind == "workbook":
            from gpusel.inputs.files.workbook import workbook_frames

            return workbook_frames(self.source, self.decimal, self.skip, self.sheet)
        return self._text.frames(cells)


def read_table(
    source: Any,
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip: int | None = None,
    sheet: str | int | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Parquet or Excel file. Text may be compressed.

    Parameters
    ----------
    source : the path of a local file, or an open file.
    sep : one character, "tab" or "space". By default, the one that the first lines show.
    decimal : "." or ","; the other mark then separates thousands. By default, the one that the
        first lines show.
    encoding : of text that is not UTF-8.
    skip : how many lines lie above the header. By default a title is passed over.
    sheet : a worksheet's name, or its number from 1. Needed if several hold a table.

    An unnamed first column gives the rows' labels. What could be read in two ways raises an
    InputError that names the option to give.
    """
    return TableFile(Source.of(source), sep, decimal, encoding, skip, sheet).read()


def read_chunks(source: Any, **options: Any) -> TableFile:
    """A file as data that is read a chunk at a time, with the options of `read_table`."""
    return TableFile(Source.of(source), **options)


def open_table(source: Any, **options: Any) -> pd.DataFrame | TableFile:
    """A small file's frame, or a large file's chunks."""
    table = read_chunks(source, **options)
    return table if table.is_large() else table.read()
