"""Rows of text cells under a header, from a text file or a worksheet, turned into frames."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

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

    def frames(
        self,
        cells: int | None = None,
        columns: Collection[str] | None = None,
        codes: Collection[str] | None = None,
    ) -> Iterator[pd.DataFrame]:
        """At least one frame, without blank rows. `TableFile.frames` describes the arguments."""
        names = [n for n in self.header.names if n]
        names = names if columns is None else [*filter(set(columns).__contains__, names)]
        began_as_text: dict[str, bool] = {}  # such a column stays text in later chunks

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

        start, last = 0, None
        for table in filter(len, map(_without_blank_rows, _gathered(self.tables, cells))):
            named = dict(zip(self.header.names, table.columns, strict=True))
            frame = from_arrow(pa.table({name: convert(named[name], name) for name in names}))
            frame.index = self._index(table, start)
            yield frame
            start, last = start + len(table), table.slice(len(table) - 1)
        if last is None:
            yield pd.DataFrame(columns=names, dtype=float)
        else:
            _refuse_totals([column[0].as_py() for column in last.columns], self.name)

    def _index(self, table: pa.Table, start: int) -> pd.Index:
        """The row labels, or else numbers from `start`. Other unnamed columns must be blank."""
        index = pd.RangeIndex(start, start + len(table))
        for j in (j for j, name in enumerate(self.header.names) if not name):
            cells = table.column(j)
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


def _without_blank_rows(table: pa.Table) -> pa.Table:
    blank = pa.scalar(True)
    for column in table.itercolumns():
        blank = pc.and_(blank, _is_blank(column))
        if not pc.any(blank).as_py():
            return table
    return table.filter(pc.invert(blank))


def _refuse_totals(last_row: Sequence[str], name: str) -> None:
    label = next(cell.strip() for cell in last_row if cell.strip())
    if _TOTAL.fullmatch(label):
        raise InputError(
            f"The last row of {name} starts with {label!r}, so it seems to sum up the others, "
            "and would be fitted as one more case. Delete it."
        )
