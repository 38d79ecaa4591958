"""Excel and OpenDocument workbooks."""

import io
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from functools import partial
from typing import IO, NamedTuple, TypeAlias
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from gpusel.advice import keyword
from gpusel.errors import InputError, listed
from gpusel.inputs.files.cells import decimal_mark
from gpusel.inputs.files.conventions import Conventions
from gpusel.inputs.files.formats import not_read
from gpusel.inputs.files.header import FileRecord, Heading, find_header
from gpusel.inputs.files.notes import NoteFinder, describe_notes
from gpusel.inputs.files.records import TextRows, as_tables, first_rows
from gpusel.inputs.files.source import Source

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_SAMPLED_ROWS = 200

_Merge: TypeAlias = tuple[tuple[int, int], tuple[int, int]]
"""The row and column, from 0, of the first and of the last cell that are merged."""


class _Sheet(NamedTuple):
    title: str
    rows: list[list]
    """Python's numbers, text, dates and so on."""
    merges: list[_Merge]


def workbook_rows(
    source: Source,
    decimal: str | None,
    given: Heading,
    sheet: str | int | None,
    conventions: Conventions,
    warn: Callable[[str], None],
) -> TextRows:
    """Read one sheet of a workbook, find its header, and give the rows below it as text.

    The cells go through text, so that a sheet reads as its CSV export would. `decimal` and `sheet`
    are the caller's keywords, and `given` has those for the header. `warn` is told of any notes
    below the table.
    """
    title, rows, merges = _load_sheet(source, sheet)
    name = f"sheet {title!r} of {source.name}"
    text_cells = [[cell for cell in row if isinstance(cell, str)] for row in rows[:_SAMPLED_ROWS]]
    decimal = decimal or decimal_mark(text_cells, None, name, conventions.na_values)
    records = [
        FileRecord(line, [_as_text(cell, decimal or ".") for cell in row])
        for line, row in enumerate(rows, 1)
    ]
    sample = first_rows(records[given.skip or 0 :])
    header = find_header(sample, given, name)
    _fill_merged(records, merges, header.line)

    finder = NoteFinder(header, [row for row in sample if row.line > header.line])
    body = finder.without_notes(
        records[header.line :], lambda notes: warn(describe_notes(notes, name))
    )
    return TextRows(as_tables(body, header, name), header, decimal, conventions, name)


def _load_sheet(source: Source, sheet: str | int | None) -> _Sheet:
    """The cells and the merged ranges of one sheet.

    `sheet` is its title or its number from 1. None picks the only one that holds a table.
    """
    with source.open_seekable() as stream, source.reading(CalamineError, ElementTree.ParseError):
        members = ZipFile(stream).namelist() if is_zipfile(stream) else []
        if "word/document.xml" in members:
            raise not_read(source.name, "Word's format")
        # An OpenDocument zip has a member of this name, and Excel's has none.
        is_open_document = "mimetype" in members
        stream.seek(0)
        book = CalamineWorkbook.from_filelike(stream)
        load = partial(book.get_sheet_by_name, load_merged_cells=not is_open_document)
        if sheet is None:
            page = _only_table(book, load, source.name)
        else:
            page = load(_title(book, sheet, source.name))
        merges = (
            _downward_merges(stream, page.name) if is_open_document else page.merged_cell_ranges
        )
        return _Sheet(page.name, page.to_python(skip_empty_area=False), list(merges or ()))


def _fill_merged(records: list[FileRecord], merges: Iterable[_Merge], first_row: int) -> None:
    """From `first_row` on, a merged cell's value is copied to all of its rows.

    The `records` are changed in place. A workbook keeps the value only in the top cell, though it
    is meant for each row, as a group's name is. `first_row` is the one below the header.
    """
    for (top, left), (bottom, _) in merges:
        if first_row <= top < len(records) and left < len(records[top].cells):
            for record in records[top + 1 : bottom + 1]:
                record.cells[left] = records[top].cells[left]


def _downward_merges(stream: IO[bytes], title: str) -> Iterator[_Merge]:
    """The cells that are merged over several rows, in the OpenDocument sheet `title`.

    They are read from the file's XML, since calamine does not report them for this format.
    """
    content = ZipFile(stream).read("content.xml")
    if b"number-rows-spanned" not in content:
        return
    in_sheet = False
    row = 0
    for event, element in ElementTree.iterparse(io.BytesIO(content), ("start", "end")):
        if event == "start" and element.tag == _TABLE + "table":
            in_sheet = element.get(_TABLE + "name") == title
            row = 0
        elif event == "end" and element.tag == _TABLE + "table-row":
            if in_sheet:
                yield from _merges_starting_in(element, row)
            row += int(element.get(_TABLE + "number-rows-repeated", 1))
            element.clear()  # so that the whole tree is never in memory


def _merges_starting_in(cells: ElementTree.Element, row: int) -> Iterator[_Merge]:
    """The downward merges whose top cell is in one row, whose XML element is `cells`.

    `row` is that row's number in the sheet, from 0.
    """
    column = 0
    for cell in cells:
        height = int(cell.get(_TABLE + "number-rows-spanned", 1))
        if height > 1:
            yield (row, column), (row + height - 1, column)
        column += int(cell.get(_TABLE + "number-columns-repeated", 1))


def _as_text(cell: object, decimal: str) -> str:
    """A cell as text, as in a CSV file: numbers with this `decimal` mark, durations as h:m:s."""
    if isinstance(cell, float):  # repr loses nothing
        return repr(cell).removesuffix(".0").replace(".", decimal)
    if isinstance(cell, timedelta):
        sign = "-" if cell.days < 0 else ""
        minutes, seconds = divmod(abs(cell.total_seconds()), 60)
        hours, minutes = divmod(minutes, 60)
        return f"{sign}{hours:02.0f}:{minutes:02.0f}:{seconds:09.6f}"
    return str(cell)


def _title(book: CalamineWorkbook, sheet: str | int, name: str) -> str:
    """The title of the `sheet`, which the caller gives as a title or as a number from 1.

    `name` is what the message calls the workbook, if there is no such sheet.
    """
    by_number = {str(number): title for number, title in enumerate(book.sheet_names, 1)}
    title = str(sheet) if sheet in book.sheet_names else by_number.get(str(sheet))
    if title is None:
        raise InputError(
            f"There is no sheet {sheet!r} in {name}. Give "
            + keyword("sheet")
            + f" one of {listed(book.sheet_names)}, or its number, counted from 1."
        )
    return title


def _only_table(
    book: CalamineWorkbook, load: Callable[[str], CalamineSheet], name: str
) -> CalamineSheet:
    """The one visible sheet that is large enough for a table, or else the first.

    If several are large enough, the caller must choose. `load` reads a sheet by its title, and
    `name` is what messages call the workbook.
    """
    visible = [
        load(sheet.name)
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ]
    # A table needs at least a header and two rows, and two columns.
    tables = [page for page in visible if page.height > 2 and page.width > 1]
    if len(tables) > 1:
        titles = [page.name for page in tables]
        raise InputError(
            f"There are tables on the sheets {listed(titles)} of {name}. Choose one, as in "
            + keyword("sheet", titles[0])
            + "."
        )
    if tables:
        return tables[0]
    return visible[0] if visible else load(book.sheet_names[0])
