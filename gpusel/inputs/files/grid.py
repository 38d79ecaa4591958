"""Rows of text cells under a header, from a text file or a worksheet, turned into frames."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpusel.errors import InputError
from gpusel.inputs.files.cells import Column, tidy, typed
from gpusel.inputs.files.header import Header, Record

_SAMPLE_ROWS, _SAMPLE_CELLS = 200, 20_000
_BATCH_CELLS = 1 << 17
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def first_rows(records: Iterable[Record]) -> list[Record]:
    """Enough rows that are not blank to tell how the table is laid out."""
    sample: list[Record] = []
    cells = 0
    for line, raw in records:
        row = Record(line, [tidy(cell) for cell in raw])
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
        f"but the header on line {header.line} has {width}. Mend or delete that line, and quote "
        "any cell that holds the separator; or give sep= or skip= if the header was misread."
    )


def as_frames(
    tables: Iterable[pa.Table], header: Header, decimal: str | None, name: str
) -> Iterator[pd.DataFrame]:
    """At least one frame. Blank rows are left out, and the others are counted from 0."""
    columns = [Column(column, decimal) for column in header.names]
    start, last = 0, None
    for table in tables:
        table = _without_blank_rows(table)
        if table.num_rows:
            yield _frame(table, header, columns, start, name)
            start, last = start + table.num_rows, table.slice(table.num_rows - 1)
    if last is None:
        yield pd.DataFrame(columns=[column for column in header.names if column], dtype=float)
    else:
        _refuse_totals([column[0].as_py() for column in last.columns], name)


def _is_blank(cells: pa.Array) -> pa.Array:
    return pc.equal(pc.utf8_trim_whitespace(cells), "")


def _without_blank_rows(table: pa.Table) -> pa.Table:
    blank = pa.scalar(True)
    for column in table.itercolumns():
        blank = pc.and_(blank, _is_blank(column))
        if not pc.any(blank).as_py():
            return table
    return table.filter(pc.invert(blank))


def _frame(
    table: pa.Table, header: Header, columns: list[Column], start: int, name: str
) -> pd.DataFrame:
    values, index = {}, pd.RangeIndex(start, start + table.num_rows)
    for j, (column, cells) in enumerate(zip(columns, table.itercolumns(), strict=True)):
        if column.name:
            values[column.name] = column.read(cells)
        elif j == header.labels:
            index = pd.Index(typed(cells, None, "").to_pandas()).rename(None)
        elif len(strays := cells.filter(pc.invert(_is_blank(cells)))):
            raise InputError(
                f"Column {j + 1} of {name} holds {strays[0].as_py()!r}, but has no name on line "
                f"{header.line}. Name or delete it, or give skip= if that line is not the header."
            )
    frame = pa.table(values).to_pandas()
    frame.index = index
    return frame


def _refuse_totals(last_row: Sequence[str], name: str) -> None:
    label = next(cell.strip() for cell in last_row if cell.strip())
    if _TOTAL.fullmatch(label):
        raise InputError(
            f"The last row of {name} starts with {label!r}, so it seems to sum up the others, "
            "and would be fitted as one more case. Delete it."
        )
