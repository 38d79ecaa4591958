"""Rows of text cells under a header, from a text file or a worksheet, turned into frames."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpusel.errors import InputError
from gpusel.inputs.files.cells import (
    as_codes,
    as_text,
    as_values,
    distinct_cells,
    loses_codes,
    tidy,
)
from gpusel.inputs.files.header import Header, Record
from gpusel.inputs.frames.frames import from_arrow

_SAMPLE_ROWS, _SAMPLE_CELLS = 200, 20_000
_BATCH_CELLS = 1 << 17
_NO_CELLS = pa.array([], pa.string())
_BARE = re.compile("[!-~]*")  # visible ASCII, in which there is nothing to tidy
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def first_rows(records: Iterable[Record]) -> list[Record]:
    """Enough rows that are not blank to tell how the table is laid out."""
    sample: list[Record] = []
    cells = 0
    for line, raw in records:
        row = Record(line, raw if _BARE.fullmatch("".join(raw)) else list(map(tidy, raw)))
        if row.filled:
            sample.append(row)
            cells += len(raw)
        if len(sample) >= _SAMPLE_ROWS or (cells > _SAMPLE_CELLS and len(sample) >= 20):
            break
    return sample


def as_tables(records: Iterable[Record], header: Header, name: str) -> Iterator[pa.Table]:
    """Tables of text, with a column for each of the header's."""
    width = len(header.names)
    rows = (_fitted(record, header, name) for record in records)
    while batch := list(islice(rows, max(_BATCH_CELLS // width, 64))):
        columns = [pa.array(column, pa.string()) for column in zip(*batch, strict=True)]
        yield pa.table(columns, names=[str(j) for j in range(width)])


def _fitted(record: Record, header: Header, name: str) -> list[str]:
    width, cells = len(header.names), record.cells
    if len(cells) >= width and not "".join(cells[width:]).strip():
        return cells[:width]
    if not "".join(cells).strip(" \t\x1a"):  # Ctrl-Z ends a DOS file
        return [""] * width
    raise InputError(
        f"Line {record.line} of {name} has {len(cells)} cell(s), starting with {cells[0][:40]!r}, "
        f"but the table has {width} columns. Mend or delete that line, and quote "
        "any cell that holds the separator; or give sep= or skip= if the header was misread."
    )


@dataclass(frozen=True)
class TextRows:
    """The rows below a header, as tables of text."""

    tables: Iterable[pa.Table]
    header: Header
    decimal: str | None
    name: str

    def blocks(self, cells: int | None = None, in_place: bool = False) -> Iterator["TextBlock"]:
        """At least one block, of about this many cells, or else one of all the rows.

        Blank rows are left out. With `in_place`, only those at the end are.
        """
        tables = _gathered(self.tables, cells)
        tables = _to_last_filled_row(tables) if in_place else map(_without_blank_rows, tables)
        start, last = 0, None
        for table in filter(len, tables):
            yield TextBlock(self.header, self.decimal, self.name, table, start)
            start, last = start + len(table), table.slice(len(table) - 1)
        if last is None:
            empty = pa.table([_NO_CELLS] * len(self.header.names), names=self.header.names)
            yield TextBlock(self.header, self.decimal, self.name, empty, 0)
        else:
            _refuse_totals([column[0].as_py() for column in last.columns], self.name)


@dataclass(frozen=True)
class TextBlock:
    """Some of those rows, from number `start` on."""

    header: Header
    decimal: str | None
    name: str
    table: pa.Table
    start: int

    def column(self, name: str) -> pa.ChunkedArray:
        return self.table.column(self.header.names.index(name))

    def frame(
        self,
        columns: Collection[str] | None,
        codes: Collection[str] | None,
        began_as_text: dict[str, bool],
    ) -> pd.DataFrame:
        """`TableFile.frames` describes `columns` and `codes`.

        A column that `began_as_text` in an earlier block stays text. This block's are added.
        """
        names = [n for n in self.header.names if n]
        names = names if columns is None else [*filter(set(columns).__contains__, names)]
        if not len(self.table):
            return pd.DataFrame(columns=names, dtype=float)

        def convert(column: pa.Array, name: str) -> pa.Array:
            distinct, places = distinct_cells(column)

            def each_row(values: pa.Array) -> pa.Array:
                return values if places is None else values.take(places)

            if began_as_text.get(name):
                return each_row(as_text(distinct))
            rows = each_row(values := as_values(distinct, self.decimal, name))
            if filled := len(rows) - rows.null_count:
                began_as_text.setdefault(name, values.type == pa.string())
            if began_as_text.get(name) or values.type == pa.bool_():
                return rows
            lost = codes is None and loses_codes(distinct, values, filled, self.decimal)
            written = lost or name in (codes or ())
            return each_row(as_codes(distinct, self.decimal)) if written else rows

        named = dict(zip(self.header.names, self.table.columns, strict=True))
        frame = from_arrow(pa.table({name: convert(named[name], name) for name in names}))
        frame.index = self._index()
        return frame

    def _index(self) -> pd.Index:
        """The row labels, or else numbers from `start`. Other unnamed columns must be blank."""
        index = pd.RangeIndex(self.start, self.start + len(self.table))
        for j in (j for j, name in enumerate(self.header.names) if not name):
            cells = self.table.column(j)
            if j == self.header.labels:
                index = pd.Index(as_values(cells, None, "").to_pandas()).rename(None)
            elif len(strays := cells.filter(pc.invert(_is_blank(cells)))):
                raise InputError(
                    f"Column {j + 1} of {self.name} holds {strays[0].as_py()!r}, but has no name "
                    f"on line {self.header.line}. Name or delete it, or give skip= if that line is "
                    "not the header."
                )
        return index


def _gathered(tables: Iterable[pa.Table], cells: int | None) -> Iterator[pa.Table]:
    """Join tables until they have this many cells."""
    waiting: list[pa.Table] = []
    count = 0
    for table in tables:
        waiting.append(table)
        count += table.num_rows * table.num_columns
        if cells is not None and count >= cells:
            yield pa.concat_tables(waiting)
            waiting, count = [], 0
    if waiting:
        yield pa.concat_tables(waiting)


def _is_blank(cells: pa.Array) -> pa.Array:
    return pc.equal(pc.utf8_trim_whitespace(cells), "")


def _blank_rows(table: pa.Table) -> pa.Array | None:
    blank = pa.scalar(True)
    for column in table.itercolumns():
        blank = pc.and_(blank, _is_blank(column))
        if not pc.any(blank).as_py():
            return None
    return blank


def _without_blank_rows(table: pa.Table) -> pa.Table:
    return table if (blank := _blank_rows(table)) is None else table.filter(pc.invert(blank))


def _to_last_filled_row(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    for table in tables:
        blank = _blank_rows(table)
        end = len(table) if blank is None else len(np.trim_zeros(~blank.to_numpy(), "b"))
        if end:
            yield from (*waiting, table.slice(0, end))
            waiting = []
        if end < len(table):
            waiting.append(table.slice(end))


def _refuse_totals(last_row: Sequence[str], name: str) -> None:
    label = next(cell.strip() for cell in last_row if cell.strip())
    if _TOTAL.fullmatch(label):
        raise InputError(
            f"The last row of {name} starts with {label!r}, so it seems to sum up the others, "
            "and would count as one more case. Delete it."
        )
