"""Rows of text cells under a header, from a text file or a worksheet, gathered into blocks."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusel.advice import keyword
from gpusel.errors import InputError
from gpusel.inputs.files.blocks import TextBlock
from gpusel.inputs.files.cells import are_blank, tidy
from gpusel.inputs.files.conventions import Conventions
from gpusel.inputs.files.header import FileRecord, Header
from gpusel.pieces import piece_length

# The sample that shows the layout has many rows, unless they are wide.
_MOST_SAMPLE_ROWS = 200
_FEWEST_SAMPLE_ROWS = 20
_SAMPLE_CELLS = 20_000
_BATCH_CELLS = 1 << 17
_NO_CELLS = pa.array([], pa.string())
_VISIBLE_ASCII = re.compile("[!-~]*")
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_MEAN = re.compile(r"(mean|average):?", re.IGNORECASE)


def first_rows(records: Iterable[FileRecord]) -> list[FileRecord]:
    """Enough rows that are not blank to tell how the table is laid out, with their cells tidied."""
    sample: list[FileRecord] = []
    cell_count = 0
    for row in records:
        # A row without spaces or accents has nothing to tidy.
        if not _VISIBLE_ASCII.fullmatch("".join(row.cells)):
            row = FileRecord(row.line, list(map(tidy, row.cells)))
        if row.filled:
            sample.append(row)
            cell_count += len(row.cells)
        enough_cells = cell_count > _SAMPLE_CELLS and len(sample) >= _FEWEST_SAMPLE_ROWS
        if enough_cells or len(sample) >= _MOST_SAMPLE_ROWS:
            break
    return sample


def as_tables(records: Iterable[FileRecord], header: Header, name: str) -> Iterator[pa.Table]:
    """The rows `records` in batches, as tables of text with a column for each of the header's.

    `name` is what the message about a row of another width calls the file.
    """
    width = len(header.names)
    # Even a very wide table gets 64 rows at a time, since each batch makes an array per column.
    height = piece_length(width, _BATCH_CELLS, least=64)
    rows = (_cut_to_width(record, width, name) for record in records)
    while batch := list(islice(rows, height)):
        columns = [pa.array(column, pa.string()) for column in zip(*batch, strict=True)]
        yield pa.table(columns, names=[str(j) for j in range(width)])


def _cut_to_width(record: FileRecord, width: int, name: str) -> list[str]:
    """Exactly `width` cells of a row, or else an error that names its line in the file `name`.

    It may have empty cells to spare, and may lack some only if it is blank.
    """
    cells = record.cells
    if len(cells) >= width and not "".join(cells[width:]).strip():
        return cells[:width]
    if not "".join(cells).strip(" \t\x1a"):  # Ctrl-Z ends a DOS file
        return [""] * width
    raise InputError(
        f"Line {record.line} of {name} has {len(cells)} cell(s), starting with "
        f"{cells[0][:40]!r}, but the table has {width} columns. Mend or delete that line, and "
        "quote any cell that holds the separator; or give "
        + keyword("sep")
        + " or "
        + keyword("skip")
        + " if the header was misread."
    )


@dataclass(frozen=True)
class TextRows:
    """The rows below a header, as tables of text."""

    tables: Iterable[pa.Table]
    header: Header
    decimal: str | None
    conventions: Conventions
    name: str

    def blocks(self, cells: int | None = None, in_place: bool = False) -> Iterator[TextBlock]:
        """At least one block, of about this many cells, or else one of all the rows.

        Blank rows are left out. With `in_place`, only those at the end are.
        """
        tables = _gathered(self.tables, cells)
        tables = _to_last_filled_row(tables) if in_place else map(_without_blank_rows, tables)
        start = 0
        last_rows = None
        for table in tables:
            if len(table):
                yield self._block(table, start)
                start += len(table)
                last_rows = table
        if last_rows is None:
            empty = pa.table([_NO_CELLS] * len(self.header.names), names=self.header.names)
            yield self._block(empty, 0)
        else:
            _refuse_totals(last_rows, self.name)

    def _block(self, table: pa.Table, start: int) -> TextBlock:
        """These rows as a TextBlock, whose first is row number `start` of the file, from 0."""
        return TextBlock(self.header, self.decimal, self.conventions, self.name, table, start)


def last_filled_row(table: pa.Table) -> list[str]:
    """The cells of the last row that is not blank, or none if all are."""
    # The whole table is searched only if its very last row is blank.
    count = _rows_to_last_filled(table) if _blank_rows(table[-1:]) is not None else len(table)
    return [column[count - 1].as_py() for column in table.columns] if count else []


def _gathered(tables: Iterable[pa.Table], cells: int | None) -> Iterator[pa.Table]:
    """Join consecutive tables until they have this many `cells`. None joins them all."""
    waiting: list[pa.Table] = []
    count = 0
    for table in tables:
        waiting.append(table)
        count += table.num_rows * table.num_columns
        if cells is not None and count >= cells:
            yield pa.concat_tables(waiting)
            waiting = []
            count = 0
    if waiting:
        yield pa.concat_tables(waiting)


def _blank_rows(table: pa.Table) -> pa.Array | None:
    """For each row, whether all its cells are blank; or None if no row is blank.

    The first column mostly shows that none is, and the others are then not looked at.
    """
    blank = pa.scalar(True)
    for column in table.itercolumns():
        blank = pc.and_(blank, are_blank(column))
        if not pc.any(blank).as_py():
            return None
    return blank


def _without_blank_rows(table: pa.Table) -> pa.Table:
    """The table's rows that have at least one cell that is not blank."""
    blank = _blank_rows(table)
    return table if blank is None else table.filter(pc.invert(blank))


def _rows_to_last_filled(table: pa.Table) -> int:
    """The number of rows up to and including the last one that is not blank."""
    blank = _blank_rows(table)
    # "b" trims the flags of the blank rows from the back only.
    return len(table) if blank is None else len(np.trim_zeros(~blank.to_numpy(), "b"))


def _to_last_filled_row(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The same tables, without the blank rows at the end of the last ones.

    Blank rows are held back until a filled one shows that they are within the data.
    """
    waiting: list[pa.Table] = []
    for table in tables:
        end = _rows_to_last_filled(table)
        if end:
            yield from waiting
            yield table.slice(0, end)
            waiting = []
        if end < len(table):
            waiting.append(table.slice(end))


def _refuse_totals(last_rows: pa.Table, name: str) -> None:
    """Refuse the file `name` if its last row starts with a word such as "Total" or "Mean"."""
    # The first column that has something in the last row.
    column = next(column for column in last_rows.columns if column[-1].as_py().strip())
    label = column[-1].as_py().strip()
    # "Average" may also be a level, but then it stands in other rows too.
    is_mean = _MEAN.fullmatch(label) and column.to_pylist().count(column[-1].as_py()) == 1
    if _TOTAL.fullmatch(label) or is_mean:
        raise InputError(
            f"The last row of {name} starts with {label!r}, so it seems to sum up the others, "
            "and would count as one more case. Delete it."
        )
