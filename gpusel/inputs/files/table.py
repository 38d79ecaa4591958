"""A table in a file, read whole or a chunk at a time."""

import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd

from gpusel.advice import keyword
from gpusel.docstrings import documented
from gpusel.errors import InputError, true_or_false, whole_number
from gpusel.inputs.files import formats
from gpusel.inputs.files.conventions import Conventions, check_date_format
from gpusel.inputs.files.delimited import Delimited
from gpusel.inputs.files.frames import FileFrame, TextFrame
from gpusel.inputs.files.header import Heading, other_spellings
from gpusel.inputs.files.records import TextRows
from gpusel.inputs.files.source import PathOrFile, Source
from gpusel.inputs.frames.frames import Frame
from gpusel.keywords import FileKeywords, with_defaults
from gpusel.pieces import piece_length

if TYPE_CHECKING:
    from gpusel.inputs.files.statistical import LabelledFrame

# A file of more cells is streamed. A cell of text takes some 8 bytes, or 2 when compressed.
_MOST_CELLS_WHOLE = 1 << 24
_CHUNK_CELLS = 1 << 21


@dataclass(frozen=True)
class TableFile:
    """A file and how to read it. Each iteration reads it again, as a series of frames.

    The readers of other formats than text are imported only when such a file is read.
    """

    source: Source
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip: int | None = None
    sheet: str | int | None = None
    chunk_cells: int = _CHUNK_CELLS
    header: bool | None = None
    given_names: tuple[str, ...] | None = None
    na_values: tuple[str, ...] | None = None
    date_format: str | None = None
    value_labels: bool = True

    def __post_init__(self) -> None:
        """Refuse options that are invalid, or that do not suit the file's format."""
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if self.skip is not None:
            # The dataclass is frozen, so a checked value has to be set in this way.
            object.__setattr__(self, "skip", whole_number("skip", self.skip, 0))
        if self.header is not None:
            object.__setattr__(self, "header", true_or_false("header", self.header))
        if self.date_format is not None:
            check_date_format(self.date_format)
        true_or_false("value_labels", self.value_labels)
        source = self.source
        if self._has_types and (self.header is False or self.given_names):
            raise InputError(
                f"{source.name} is a {source.format} file, which names its own columns."
            )
        if self.sheet is not None and source.format != formats.WORKBOOK:
            raise InputError(keyword("sheet") + f" is for workbooks, and {source.name} is not one.")

    def __iter__(self) -> Iterator[pd.DataFrame]:
        """Read the file again from its start, as frames of about `chunk_cells` cells."""
        return self.frames(self.chunk_cells)

    def frames(
        self,
        cells: int | None = None,
        columns: Sequence[str] | None = None,
        codes: Collection[str] | None = None,
    ) -> Iterator[pd.DataFrame]:
        """Frames of about this many `cells`, or else one of all the rows.

        They have the `columns`, in that letter case, or else all. Those in `codes` keep their
        numbers as they are written. By default, those do in which different codes would become one
        number. Looking for them takes time.
        """
        if self.source.format == formats.PARQUET:
            return self._parquet_frames(cells, columns)
        if self.source.format in formats.STATISTICAL:
            return self._statistical_frames(cells, columns)
        return self._text_frames(cells, columns, codes)

    def new_rows(self, height: int) -> Iterator[Frame]:
        """Frames of at most this many rows, to predict. A row of empty cells keeps its place."""
        if self._has_types:
            start = 0
            for chunk in self:
                # Here and below, a file without rows still gives one frame, which has its columns.
                for row in range(0, max(len(chunk), 1), height):
                    yield FileFrame(chunk.iloc[row : row + height], start + row)
                start += len(chunk)
            return
        for block in self._text_rows().blocks(self.chunk_cells, in_place=True):
            for row in range(0, max(len(block.table), 1), height):
                table = block.table.slice(row, height)
                yield TextFrame(replace(block, table=table, start=block.start + row))

    def read(self) -> pd.DataFrame:
        """All the rows as one pandas DataFrame."""
        (frame,) = self.frames()
        return frame

    def whole(self) -> Frame:
        """All the rows as a Frame for a fit or a prediction, whose names match in any case."""
        if self.source.format == formats.PARQUET:
            return FileFrame(self.read())
        if self.source.format in formats.STATISTICAL:
            return self._read_statistical()
        (block,) = self._text_rows().blocks()
        return TextFrame(block)

    @property
    def names(self) -> list[str]:
        """The columns' names, for which only the first rows are converted."""
        # Asking for one cell gives the smallest first chunk, and no column is searched for codes.
        first_rows = next(self.frames(1, codes=()))
        return list(map(str, first_rows.columns))

    def is_large(self) -> bool:
        """Whether it should be streamed. Only text and Parquet can be read in parts."""
        source = self.source
        if source.path is None:
            return False
        if source.format == formats.PARQUET:
            from gpusel.inputs.files.parquet import parquet_cells

            return parquet_cells(source) > _MOST_CELLS_WHOLE
        # A rough number of bytes for each cell of text, plain or compressed.
        cell_bytes = 8 if source.compression is None else 2
        is_long = source.path.stat().st_size > cell_bytes * _MOST_CELLS_WHOLE
        return source.format == formats.TEXT and is_long

    @property
    def _has_types(self) -> bool:
        """Whether the file says what its columns are called, and what they hold."""
        return self.source.format not in (formats.TEXT, formats.WORKBOOK)

    @property
    def _conventions(self) -> Conventions:
        """The keywords that say which cells are missing, and how dates are written."""
        return Conventions(self.na_values or (), self.date_format)

    @cached_property
    def _given_warnings(self) -> set[str]:
        """The messages that `_warn_once` has already given for this file."""
        return set()

    def _warn_once(self, message: str) -> None:
        """Give a warning unless it has been given, since a stream reads its file several times."""
        if message not in self._given_warnings:
            self._given_warnings.add(message)
            warnings.warn(message, stacklevel=1)

    def _text_rows(self) -> TextRows:
        """Find the header of a text file or a worksheet, and give the rows below it as text."""
        conventions = self._conventions
        heading = Heading(self.skip, self.header, self.given_names, conventions.na_values)
        if self.source.format == formats.WORKBOOK:
            from gpusel.inputs.files.workbook import workbook_rows

            return workbook_rows(
                self.source, self.decimal, heading, self.sheet, conventions, self._warn_once
            )
        text = Delimited(self.source, self.sep, self.decimal, self.encoding, heading, conventions)
        return text.rows(self._warn_once)

    def _text_frames(
        self, cells: int | None, columns: Sequence[str] | None, codes: Collection[str] | None
    ) -> Iterator[pd.DataFrame]:
        """The work of `frames`, which describes the arguments, for a text file or a worksheet.

        The header takes the letter case of `columns`. A column that starts as text stays text.
        """
        rows = self._text_rows()
        spellings = other_spellings(rows.header.names, columns or ())
        names = tuple(spellings.get(name, name) for name in rows.header.names)
        rows = replace(rows, header=replace(rows.header, names=names))
        began_as_text: dict[int, bool] = {}
        return (block.frame(columns, codes, began_as_text) for block in rows.blocks(cells))

    def _parquet_frames(
        self, cells: int | None, columns: Sequence[str] | None
    ) -> Iterator[pd.DataFrame]:
        """Frames of a Parquet file, each of about so many `cells`, or else one of all the rows.

        The `columns` are read under the file's own names, and then get the caller's letter case.
        """
        from gpusel.inputs.files.parquet import parquet_frames, parquet_names

        spellings = {}
        if columns is not None:
            spellings = other_spellings(parquet_names(self.source), columns)
            columns = [*(name for name in columns if name not in spellings.values()), *spellings]
        for frame in parquet_frames(self.source, cells, columns):
            if spellings:
                frame = frame.rename(columns=spellings)
            yield self._conventions.for_frame(frame)

    def _statistical_frames(
        self, cells: int | None, columns: Sequence[str] | None
    ) -> Iterator[pd.DataFrame]:
        """Frames of the `columns` of a Stata, SPSS or SAS file, each of about so many `cells`.

        The file is read whole, since all of a column's codes decide what its labels make it.
        """
        data = self._read_statistical().data
        if columns is not None:
            data = data.rename(columns=other_spellings(data.columns, columns))[list(columns)]
        # A file without rows still gives one frame, which has its columns.
        row_count = max(len(data), 1)
        height = row_count if cells is None else piece_length(data.shape[1], cells)
        for row in range(0, row_count, height):
            yield data.iloc[row : row + height]

    def _read_statistical(self) -> "LabelledFrame":
        """Read a Stata, SPSS or SAS file whole. Only then is pyreadstat imported."""
        from gpusel.inputs.files.statistical import read_statistical

        return read_statistical(self.source, self.encoding, self._conventions, self.value_labels)


@documented
def read_table(source: PathOrFile, **keywords: Unpack[FileKeywords]) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, Stata, SPSS or SAS file. It may be compressed.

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
def read_chunks(source: PathOrFile, **keywords: Unpack[FileKeywords]) -> TableFile:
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


def _file(source: PathOrFile, names: object, na_values: object, **options: Any) -> TableFile:
    """The TableFile for the keywords of `read_table` or `read_chunks`.

    `names` and `na_values` may be one value or several, and become tuples of text.
    """
    if isinstance(na_values, dict):
        raise InputError("na_values must be a list, which holds for every column, not a dict.")
    marks = _as_texts(na_values)
    if marks is not None:
        marks = tuple(mark.strip() for mark in marks)
    return TableFile(Source.of(source), given_names=_as_texts(names), na_values=marks, **options)


def _as_texts(given: object) -> tuple[str, ...] | None:
    """A keyword that takes one value or several, as a tuple of text. None stays None."""
    if given is None:
        return None
    if isinstance(given, Iterable) and not isinstance(given, str):
        return tuple(map(str, given))
    return (str(given),)
