"""CSV and its relatives."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice, pairwise, takewhile, tee

import pyarrow as pa
import pyarrow.csv

from gpusel.errors import InputError
from gpusel.inputs.files.cells import decimal_mark
from gpusel.inputs.files.header import Heading, Record, find_header
from gpusel.inputs.files.records import TextRows, as_tables, first_rows
from gpusel.inputs.files.source import Source
from gpusel.inputs.frames.text import is_number

# On a tie the earlier wins: commas also come in numbers and in names.
_SEPARATORS = ("\t", ";", "|", ",")
_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "\\s+": " "}
_BLOCK_BYTES = 1 << 20


class Delimited:
    """Python's reader finds the layout. Arrow's, far faster, reads the rows that are regular."""

    def __init__(
        self,
        source: Source,
        sep: str | None,
        decimal: str | None,
        encoding: str | None,
        given: Heading,
    ) -> None:
        self.source, self.encoding = source, source.encoding or encoding or "utf-8"
        with self._lines(given.skip or 0) as lines:
            head = _first_lines(lines)
        _refuse_arff(head, source.name)
        self.sep = _given_separator(sep) if sep is not None else _separator(head)
        records, again = tee(_records(head, self.sep, given.skip or 0))
        sample = first_rows(records)
        self.header = find_header(sample, given, source.name)
        body = [row for row in sample if row.line > self.header.line]
        self.decimal = decimal or decimal_mark([row.cells for row in body], self.sep, source.name)
        top = takewhile(lambda row: row.line <= self.header.line, again)
        heading = next((row.cells for row in top if row.line == self.header.line), [])
        self.above = self.header.line + len(re.findall(r"\r\n?|\n", " ".join(heading)))
        """How many lines lie above the rows."""
        self.width = len(body[0].cells) if body else 0
        # Arrow takes neither runs of spaces as one separator, nor a quote after a space as one.
        padded = self.sep == " " or self.sep + ' "' in "".join(head)
        self.regular = not padded and self.width >= len(self.header.names)
        self.single = len(self.header.names) == 1
        """Whether there is one column, so that an empty line is an empty cell."""

    def rows(self) -> TextRows:
        return TextRows(self._tables(), self.header, self.decimal, self.source.name)

    def _tables(self) -> Iterator[pa.Table]:
        done = 0
        if self.regular:
            with self.source.open() as stream:
                try:
                    for table in self._arrow_tables(stream):
                        yield table.select(range(len(self.header.names)))
                        done += table.num_rows
                    # Arrow lets a quote that is never closed swallow the rest of the file.
                    if done and not re.search("[\r\n]", table.columns[-1][-1].as_py()):
                        return
                except (pa.ArrowInvalid, UnicodeError):
                    pass  # Python's reader passes over a harmless line, and names any other
        with self._lines(self.above) as lines:
            records = _records(lines, self.sep, self.above, self.source.name, self.single)
            rest = islice(records, done, None)
            yield from as_tables(rest, self.header, self.source.name)

    def _arrow_tables(self, stream: object) -> Iterator[pa.Table]:
        names = [str(j) for j in range(self.width)]
        with pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(
                skip_rows=self.above,
                column_names=names,
                encoding=self.encoding,
                block_size=_BLOCK_BYTES,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.sep, newlines_in_values=True, ignore_empty_lines=not self.single
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ) as reader:
            for batch in reader:
                for beyond in batch.columns[len(self.header.names) :]:
                    if beyond.unique().to_pylist() not in ([], [""]):
                        raise pa.ArrowInvalid("a cell lies beyond the header")
                if batch.num_rows:
                    yield pa.table(batch)

    @contextmanager
    def _lines(self, skip: int) -> Iterator[Iterator[str]]:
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
                    "Excel on Windows saves CSV with encoding='cp1252' in western languages, "
                    "and Unicode text with encoding='utf-16'."
                ) from error


def _first_lines(lines: Iterator[str]) -> list[str]:
    head: list[str] = []
    size = 0
    for line in lines:
        if not head and "\0" in line:
            raise UnicodeError("a header has no null characters")
        head.append(line if head else line.removeprefix("\ufeff"))
        size += len(line)
        if len(head) > 20 and size > 1 << 16 and not line.isspace():
            break
    return head


def _refuse_arff(head: list[str], name: str) -> None:
    """Its declarations would pass for titles, and the columns would lose their names and types."""
    first = next((line for line in map(str.strip, head) if line and line[0] != "%"), "")
    if re.match(r"@relation\s", first, re.IGNORECASE):
        raise InputError(
            f"{name} is in Weka's ARFF format, which gpusel does not read. Convert it to CSV, "
            "with the columns' names in the first line."
        )


def _records(
    lines: Iterable[str], sep: str, above: int, strict_for: str | None = None, empty: bool = False
) -> Iterator[Record]:
    """The rows, with `empty` lines or without. `strict_for` names a file whose quotes must pair."""
    ended = False

    def feed() -> Iterator[str]:
        nonlocal ended
        for text in lines:
            yield text.replace("\t", " ").strip() + "\n" if sep == " " else text
        ended = True

    reader, line = csv.reader(feed(), delimiter=sep, skipinitialspace=True), above + 1
    try:
        for cells in reader:
            if ended:  # only an open quote makes the reader look past the last line
                raise csv.Error
            if empty or len(cells) > 1 or (cells and cells[0].strip()):
                yield Record(line, cells)
            line = above + reader.line_num + 1
    except csv.Error as error:
        if strict_for is not None:
            raise InputError(
                f"A quote on line {line} of {strict_for} is never closed. Close or delete it."
            ) from error


def _given_separator(sep: str) -> str:
    mark = _NAMED_SEPARATORS.get(sep, sep)
    if not isinstance(mark, str) or len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0':
        raise InputError(
            f"sep must be one character such as ';', or 'tab' or 'space', not {sep!r}."
        )
    return mark


def _separator(head: list[str]) -> str:
    """The one that cuts the most lines into the same number of cells."""

    def agreeing(sep: str) -> list[list[str]]:
        if sep not in (text.replace("\t", " ") if sep == " " else text):
            return []
        rows = [row.cells for row in _records(lines, sep, 0) if len(row.cells) > 1]
        usual = Counter(map(len, rows)).most_common(1)
        return [row for row in rows if len(row) == usual[0][0]]

    lines = [line for line in head if not line.isspace()][:100]
    text = "".join(lines)
    cuts = {sep: agreeing(sep) for sep in _SEPARATORS}
    best = max(cuts, key=lambda sep: len(cuts[sep]))
    rows, spaced = cuts[best], len(agreeing(" "))
    rival = 2 * spaced > len(lines) and spaced >= len(rows)
    if rival and (len(rows) < max(spaced / 2, 2) or (best == "\t" and _mixes_blanks(rows, spaced))):
        return " "
    return best if rows else ","


def _mixes_blanks(rows: list[list[str]], spaced: int) -> bool:
    """Whether tabs alone leave numbers side by side in a cell, or fail to cut the header."""

    def side_by_side(cell: str) -> bool:
        pairs = pairwise(map(is_number, cell.split()))
        return not is_number(cell.strip()) and any(map(all, pairs))

    lost_header = spaced > len(rows) and any(map(is_number, " ".join(rows[0]).split()))
    return lost_header or 2 * sum(any(map(side_by_side, row)) for row in rows) > len(rows)
