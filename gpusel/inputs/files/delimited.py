"""CSV and its relatives."""

import io
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from itertools import islice, tee
from typing import IO

import pyarrow as pa
import pyarrow.csv

from gpusel.advice import keyword
from gpusel.errors import InputError
from gpusel.inputs.files.cells import decimal_mark
from gpusel.inputs.files.conventions import Conventions
from gpusel.inputs.files.dialect import find_dialect
from gpusel.inputs.files.formats import not_read
from gpusel.inputs.files.header import FileRecord, Heading, find_header
from gpusel.inputs.files.notes import NoteFinder, describe_notes
from gpusel.inputs.files.records import TextRows, as_tables, first_rows, last_filled_row
from gpusel.inputs.files.source import Source

_BLOCK_BYTES = 1 << 20
# The start of a file, which shows its layout, has at least so many lines and characters.
_HEAD_LINES = 20
_HEAD_CHARACTERS = 1 << 16


class _Irregular(Exception):
    """Arrow has read rows that need a closer look."""


class Delimited:
    """A file of delimited text, whose layout is known and whose rows can be read in parts.

    Python's reader finds the layout. Arrow's, which is far faster, reads the rows that are regular.
    """

    def __init__(
        self,
        source: Source,
        sep: str | None,
        decimal: str | None,
        encoding: str | None,
        given: Heading,
        conventions: Conventions,
    ) -> None:
        """Read the file's first lines, to find its dialect, its header and its decimal mark.

        `sep`, `decimal` and `encoding` are the caller's keywords, and None leaves each to be found.
        `given` has what the caller said of the header.
        """
        self.source = source
        self.encoding = source.encoding or encoding or "utf-8"
        self.conventions = conventions
        skip = given.skip or 0
        with self._lines(skip) as lines:
            head = _first_lines(lines)
        _refuse_arff(head, source.name)
        self.dialect = find_dialect(head, sep)

        # The second copy keeps the line breaks in the cells, which tidying may strip.
        records, untidied = tee(self.dialect.records(head, skip))
        sample = first_rows(records)
        self.header = find_header(sample, given, source.name)
        self.lines_above = self.header.line + _line_breaks_in(untidied, self.header.line)
        """How many lines lie above the rows. A quoted name may span several."""
        body = [row for row in sample if row.line > self.header.line]
        self.notes = NoteFinder(self.header, body)
        self.decimal = decimal or decimal_mark(
            [row.cells for row in body], self.dialect.sep, source.name, conventions.na_values
        )

        self.width = len(body[0].cells) if body else 0
        """That of a line, which may end in empty cells beyond the header's."""
        # Arrow takes neither runs of spaces as one separator, nor a quote after a space as one.
        sep, quote = self.dialect
        padded = sep == " " or f"{sep} {quote}" in "".join(head)
        self.suits_arrow = not padded and self.width >= len(self.header.names)
        self.single = len(self.header.names) == 1
        """Whether there is one column, so that an empty line is an empty cell."""

    def rows(self, warn: Callable[[str], None]) -> TextRows:
        """The rows below the header, which are read as they are asked for.

        `warn` is given a message about any notes below the table, once the rows have been read.
        """
        tables = self._tables(warn)
        return TextRows(tables, self.header, self.decimal, self.conventions, self.source.name)

    def _tables(self, warn: Callable[[str], None]) -> Iterator[pa.Table]:
        """All the rows, as tables of text.

        Arrow reads as far as they are regular. Python's reader goes on from there, since it can
        name a line that is no row, and leave out notes below the table, of which `warn` is told.
        """
        rows_done = (yield from self._regular_tables()) if self.suits_arrow else 0
        if rows_done is None:
            return
        name = self.source.name
        with self._lines(self.lines_above) as lines:
            records = self.dialect.records(lines, self.lines_above, self.single, strict_for=name)
            rest = islice(records, rows_done, None)
            rest_of_table = self.notes.without_notes(
                rest, lambda notes: warn(describe_notes(notes, name))
            )
            yield from as_tables(rest_of_table, self.header, name)

    def _regular_tables(self) -> Generator[pa.Table, None, int | None]:
        """Yield tables of text for as long as Arrow can read the rows.

        The generator returns None if that was the whole file, and otherwise the number of rows that
        it gave, so that the slower reader knows where to go on.
        """
        rows_done = 0
        with self.source.open() as stream:
            try:
                for table in self._arrow_tables(stream):
                    yield table.select(range(len(self.header.names)))
                    rows_done += table.num_rows
            except (pa.ArrowInvalid, UnicodeError, _Irregular):
                return rows_done
        # Arrow found no row, so there is no last cell to check. The slower reader starts at the
        # top.
        if rows_done == 0:
            return 0
        # Arrow lets a quote that is never closed swallow the rest of the file.
        last_cell = table.column(self.width - 1)[-1].as_py()
        return rows_done if re.search("[\r\n]", last_cell) else None

    def _arrow_tables(self, stream: IO[bytes]) -> Iterator[pa.Table]:
        """Arrow's tables of the lines below the header, with every cell as text.

        It raises `_Irregular` in place of a table that needs a closer look.
        """
        names = [str(j) for j in range(self.width)]
        read_options = pyarrow.csv.ReadOptions(
            skip_rows=self.lines_above,
            column_names=names,
            encoding=self.encoding,
            block_size=_BLOCK_BYTES,
        )
        parse_options = pyarrow.csv.ParseOptions(
            delimiter=self.dialect.sep,
            quote_char=self.dialect.quote,
            newlines_in_values=True,
            ignore_empty_lines=not self.single,
        )
        all_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        with pyarrow.csv.open_csv(stream, read_options, parse_options, all_text) as reader:
            for batch in reader:
                if batch.num_rows:
                    table = pa.table(batch)
                    self._check_regular(table)
                    yield table

    def _check_regular(self, table: pa.Table) -> None:
        """Raise `_Irregular` if a cell lies beyond the header, or the last row may be a note."""
        for position in range(len(self.header.names), self.width):
            if table.column(position).unique().to_pylist() != [""]:
                raise _Irregular("a cell lies beyond the header")
        # The two ends of the last row mostly show that it is no note, and wide rows are slow.
        first = table.column(0)[-1].as_py().strip()
        last = table.column(self.width - 1)[-1].as_py().strip()
        # A note leaves one end of its line empty, or starts with a label such as "Source:".
        is_plain_row = first and last and ":" not in first
        if not is_plain_row and self.notes.may_continue(last_filled_row(table)):
            raise _Irregular("the rows may end in notes")

    @contextmanager
    def _lines(self, skip: int) -> Iterator[Iterator[str]]:
        """The file's decoded lines after the first `skip`, with advice if the encoding is wrong."""
        with self.source.open() as stream:
            try:
                text = io.TextIOWrapper(stream, self.encoding, newline="")
            except LookupError as error:
                raise InputError(
                    f"There is no encoding {self.encoding!r}. Try 'utf-8', 'cp1252' or 'utf-16'."
                ) from error
            try:
                yield islice(text, skip, None)
            except UnicodeError as error:
                raise InputError(
                    f"Cannot read {self.source.name} as {self.encoding} text. Give its encoding: "
                    "Excel on Windows saves CSV with "
                    + keyword("encoding", "cp1252")
                    + " in western languages, and Unicode text with "
                    + keyword("encoding", "utf-16")
                    + ". If it is not text, convert it to CSV."
                ) from error


def _first_lines(lines: Iterator[str]) -> list[str]:
    """Enough of the first lines to show the file's layout, without any byte order mark.

    A null character in the first means another encoding, such as UTF-16, or a binary file.
    """
    head: list[str] = []
    characters = 0
    for line in lines:
        if not head:
            if "\0" in line:
                raise UnicodeError("a header has no null characters")
            line = line.removeprefix("\ufeff")
        head.append(line)
        characters += len(line)
        if len(head) > _HEAD_LINES and characters > _HEAD_CHARACTERS and not line.isspace():
            break
    return head


def _line_breaks_in(records: Iterator[FileRecord], line: int) -> int:
    """The number of line breaks within the cells of the record that starts on `line`, or 0.

    A header with such quoted names takes several lines, all of which the readers must skip.
    """
    for record in records:
        if record.line >= line:
            cells = record.cells if record.line == line else []
            return len(re.findall(r"\r\n?|\n", " ".join(cells)))
    return 0


def _refuse_arff(head: list[str], name: str) -> None:
    """Refuse Weka's ARFF format, which is text whose first statement is @relation.

    Its declarations would pass for titles, and the columns would lose their names and types. `head`
    has the file's first lines, and `name` is what messages call it.
    """
    # In ARFF, % starts a comment.
    statements = (line for line in map(str.strip, head) if line and not line.startswith("%"))
    if re.match(r"@relation\s", next(statements, ""), re.IGNORECASE):
        raise not_read(name, "Weka's ARFF format")
