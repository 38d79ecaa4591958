"""A table in a file, read whole or a chunk at a time."""

import re
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from gpusel.docstrings import documented
from gpusel.errors import InputError, true_or_false, whole_number
from gpusel.inputs.files.cells import as_copy, as_text
from gpusel.inputs.files.delimited import Delimited
from gpusel.inputs.files.header import Heading
from gpusel.inputs.files.records import TextBlock, TextRows
from gpusel.inputs.files.source import Source
from gpusel.inputs.frames.frames import Frame
from gpusel.inputs.frames.table import Labels, Table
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
        began_as_text: dict[str, bool] = {}
        return (block.frame(columns, codes, began_as_text) for block in self._rows().blocks(cells))

    def new_rows(self, height: int) -> Iterator[Frame]:
        """Frames of at most this many rows, to predict. A row of empty cells keeps its place."""
        if self.source.kind == "parquet":
            start = 0
            for chunk in self:
                for row in range(0, max(len(chunk), 1), height):
                    yield Frame(chunk.iloc[row : row + height], start + row)
                start += len(chunk)
            return
        for block in self._rows().blocks(self.chunk_cells, in_place=True):
            for row in range(0, max(len(block.table), 1), height):
                table = block.table.slice(row, height)
                yield _TextFrame(replace(block, table=table, start=block.start + row))

    def read(self) -> pd.DataFrame:
        (frame,) = self.frames()
        return frame

    def whole(self) -> Frame:
        """All the rows, for a fit or a prediction."""
        if self.source.kind == "parquet":
            return Frame(self.read())
        (block,) = self._rows().blocks()
        return _TextFrame(block)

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

    def __init__(self, block: TextBlock) -> None:
        self._text = block
        super().__init__(block.frame(None, (), {}), block.start)

    def cells(self, name: str) -> pd.Series:
        cells = super().cells(name)
        if cells.dtype.kind not in "if":
            return cells
        written = self._text.frame([name], [name], {})[name]
        if any(re.match(r"0\d", str(code)) for code in written.unique()):  # 01 is a code
            return written
        return self._text.frame([name], None, {})[name]

    def copied(self, names: Sequence[str]) -> pd.DataFrame:
        text = self._text
        for name in names:
            self.check_name(name)
        copies = {name: as_copy(text.column(name), text.decimal).to_pandas() for name in names}
        frame = pd.DataFrame(copies, pd.RangeIndex(len(self)))
        if text.header.labels is not None:
            labels = as_copy(text.table.column(text.header.labels), text.decimal)
            frame.index = pd.Index(labels.to_pandas()).rename(None)
        return frame

    def table(
        self,
        names: Iterable[str],
        categorical: Container[str] = (),
        levels: Mapping[str, Sequence[str]] | None = None,
    ) -> Table:
        names, levels = list(names), levels or {}
        factors = [name for name in names if name in categorical]
        codes = [name for name in factors if Frame.cells(self, name).dtype.kind in "if"]
        table = super().table(names, set(factors).difference(codes))
        if codes:
            written = Frame(self._text.frame(codes, codes, {}))
            table.columns.update(written.table(codes, codes).columns)
        for name in levels.keys() & factors:
            # Without the words that stood beside them in the fit, true, +1 and - read otherwise.
            text = Labels.of(as_text(self._text.column(name)).to_pandas())
            table.columns[name] = _preferring(text, levels[name], table.columns[name])
        return table


def _preferring(text: Labels, levels: Sequence[str], read: Any) -> Labels:
    """The cells whose `text` is one of these levels as such, and the others as they were `read`."""
    if set(text.levels).isdisjoint(levels) or text.levels == read.levels:
        return read
    own = text.codes_among(levels) >= 0
    codes = np.where(own, text.codes.astype(int) + len(read.levels), read.codes)
    return Labels.of(np.array([*read.levels, *text.levels, None], object)[codes])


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
