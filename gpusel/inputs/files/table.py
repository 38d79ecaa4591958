"""A table in a file, read whole or a chunk at a time."""

import re
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import pandas as pd

from gpusel.docstrings import documented
from gpusel.errors import InputError, true_or_false, whole_number
from gpusel.inputs.files.delimited import Delimited
from gpusel.inputs.files.header import Heading
from gpusel.inputs.files.records import TextRows
from gpusel.inputs.files.source import Source
from gpusel.inputs.frames.frames import Frame
from gpusel.inputs.frames.table import Table
from gpusel.keywords import FileKeywords, with_defaults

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
    header: bool | None = None
    given_names: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if self.skip is not None:
            object.__setattr__(self, "skip", whole_number("skip", self.skip, 0))
        if self.header is not None:
            object.__setattr__(self, "header", true_or_false("header", self.header))
        if self.source.kind == "parquet" and (self.header is False or self.given_names):
            raise InputError(f"{self.source.name} is a Parquet file, which names its own columns.")
        if self.sheet is not None and self.source.kind != "workbook":
            raise InputError(f"sheet= is for workbooks, and {self.source.name} is not one.")

    def __iter__(self) -> Iterator[pd.DataFrame]:
        return self.frames(self.chunk_cells)

    def frames(
        self,
        cells: int | None = None,
        columns: Sequence[str] | None = None,
        codes: Collection[str] | None = None,
    ) -> Iterator[pd.DataFrame]:
        """Frames of about this many `cells`, or else one of all the rows.

        The columns in `codes` keep their numbers as they are written. By default, those do in
        which different codes would become one number. Looking for them takes time.
        """
        if self.source.kind == "parquet":
            from gpusel.inputs.files.parquet import parquet_frames

            return parquet_frames(self.source, cells, columns)
        return self._rows().frames(cells, columns, codes)

    def read(self) -> pd.DataFrame:
        (frame,) = self.frames()
        return frame

    def whole(self) -> Frame:
        """All the rows, for a fit or a prediction."""
        return Frame(self.read()) if self.source.kind == "parquet" else _TextFrame(self._rows())

    @property
    def names(self) -> list[str]:
        return list(map(str, next(self.frames(1, codes=())).columns))

    def is_large(self) -> bool:
        if self.source.path is None or self.source.kind == "workbook":
            return False
        if self.source.kind == "parquet":
            from gpusel.inputs.files.parquet import parquet_cells

            return parquet_cells(self.source) > _MOST_CELLS_WHOLE
        cell_bytes = 8 if self.source.kind == "text" else 2
        return self.source.path.stat().st_size > cell_bytes * _MOST_CELLS_WHOLE

    def _rows(self) -> TextRows:
        heading = Heading(self.skip, self.header, self.given_names)
        if self.source.kind == "workbook":
            from gpusel.inputs.files.workbook import workbook_rows

            return workbook_rows(self.source, self.decimal, heading, self.sheet)
        return Delimited(self.source, self.sep, self.decimal, self.encoding, heading).rows()


class _TextFrame(Frame):
    """A text file's rows. It keeps the text, since numbers may turn out to be codes."""

    def __init__(self, rows: TextRows) -> None:
        self._text = replace(rows, tables=list(rows.tables))
        (frame,) = self._text.frames(codes=())
        super().__init__(frame)

    def cells(self, name: str) -> pd.Series:
        cells = super().cells(name)
        if cells.dtype.kind not in "if":
            return cells
        written = next(self._text.frames(columns=[name], codes=[name]))[name]
        if any(re.match(r"0\d", str(code)) for code in written.unique()):  # 01 is a code
            return written
        return next(self._text.frames(columns=[name]))[name]

    def table(self, names: Iterable[str], categorical: Container[str] = ()) -> Table:
        names = list(names)
        factors = [name for name in names if name in categorical]
        codes = [name for name in factors if Frame.cells(self, name).dtype.kind in "if"]
        table = super().table(names, set(factors).difference(codes))
        if codes:
            written = Frame(next(self._text.frames(columns=codes, codes=codes)))
            table.columns.update(written.table(codes, codes).columns)
        return table


@documented
def read_table(source: Any, **keywords: Unpack[FileKeywords]) -> pd.DataFrame:
    """Read a CSV, TSV, Parquet or Excel file. Text may be compressed.

    Returns
    -------
    DataFrame
        An unnamed first column gives the rows' labels. Codes that would become one number, such as
        1.1 and 1.10, stay text. What could be read in two ways raises an InputError that names the
        option to give.

    >>> import io
    >>> gpusel.read_table(io.StringIO("dose;yield\\n0,5;3,1\\n1,0;4,2\\n"))["dose"].tolist()
    [0.5, 1.0]
    """
    return _file(source, **with_defaults(read_table, keywords)).read()


@documented
def read_chunks(source: Any, **keywords: Unpack[FileKeywords]) -> TableFile:
    """A file as data that is read a chunk at a time, whatever its size.

    Returns
    -------
    TableFile
        Data for any search or for `ridge`. Iterating over it gives pandas DataFrames.

    >>> import io
    >>> chunks = gpusel.read_chunks(io.StringIO(gpusel.example("hald").to_csv()))
    >>> gpusel.best_model("y ~ .", chunks).terms
    ('x1', 'x2')
    """
    return _file(source, **with_defaults(read_chunks, keywords))


def _file(source: Any, names: Any, **options: Any) -> TableFile:
    given = None if names is None else tuple(map(str, [names] if isinstance(names, str) else names))
    return TableFile(Source.of(source), given_names=given, **options)
