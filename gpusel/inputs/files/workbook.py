"""Excel and OpenDocument workbooks."""

import io
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from gpusel.errors import InputError, listed
from gpusel.inputs.files.cells import decimal_mark
from gpusel.inputs.files.header import Heading, Record, find_header
from gpusel.inputs.files.records import TextRows, as_tables, first_rows
from gpusel.inputs.files.source import Source

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def workbook_rows(
    source: Source, decimal: str | None, given: Heading, sheet: str | int | None
) -> TextRows:
    """The cells go through text, so that a sheet reads as its CSV export would."""
    with source.open() as stream, source.reading(CalamineError, ElementTree.ParseError):
        is_open_document = is_zipfile(stream) and "mimetype" in ZipFile(stream).namelist()
        stream.seek(0)
        book = CalamineWorkbook.from_filelike(stream)
        load = partial(book.get_sheet_by_name, load_merged_cells=not is_open_document)
        name = source.name
        page = _only_table(book, load, name) if sheet is None else load(_title(book, sheet, name))
        rows = page.to_python(skip_empty_area=False)
        merged = [*_spans(stream, page.name)] if is_open_document else page.merged_cell_ranges
    name = f"sheet {page.name!r} of {source.name}"
    typed_in = [[cell for cell in row if isinstance(cell, str)] for row in rows[:200]]
    decimal = decimal or decimal_mark(typed_in, None, name)
    records = [
        Record(line, [_text(cell, decimal or ".") for cell in row])
        for line, row in enumerate(rows, 1)
    ]
    header = find_header(first_rows(records[given.skip or 0 :]), given, name)
    for (top, left), (bottom, _) in merged or ():
        if header.line <= top < len(records) and left < len(records[top].cells):
            for record in records[top + 1 : bottom + 1]:  # a merged cell holds for its rows
                record.cells[left] = records[top].cells[left]
    return TextRows(as_tables(records[header.line :], header, name), header, decimal, name)


def _spans(stream: Any, title: str) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
    """The first and last cell of each downward merge in OpenDocument. calamine does not tell."""
    content = ZipFile(stream).read("content.xml")
    if b"number-rows-spanned" not in content:
        return
    sheet, top = None, 0
    for event, part in ElementTree.iterparse(io.BytesIO(content), ("start", "end")):
        if event == "start" and part.tag == _TABLE + "table":
            sheet, top = part.get(_TABLE + "name"), 0
        elif event == "end" and part.tag == _TABLE + "table-row":
            left = 0
            for cell in part if sheet == title else ():
                if (height := int(cell.get(_TABLE + "number-rows-spanned", 1))) > 1:
                    yield (top, left), (top + height - 1, left)
                left += int(cell.get(_TABLE + "number-columns-repeated", 1))
            top += int(part.get(_TABLE + "number-rows-repeated", 1))
            part.clear()


def _text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):  # repr loses nothing
        return repr(cell).removesuffix(".0").replace(".", decimal)
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(abs(cell.total_seconds()), 60)
        return f"{'-' * (cell.days < 0)}{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return str(cell)


def _title(book: Any, sheet: str | int, name: str) -> str:
    numbered = {str(number): title for number, title in enumerate(book.sheet_names, 1)}
    title = str(sheet) if sheet in book.sheet_names else numbered.get(str(sheet))
    if title is None:
        raise InputError(
            f"There is no sheet {sheet!r} in {name}. Give sheet= one of "
            f"{listed(book.sheet_names)}, or its number, counted from 1."
        )
    return title


def _only_table(book: Any, load: Any, name: str) -> Any:
    shown = [
        load(sheet.name)
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ]
    tables = [page for page in shown if page.height > 2 and page.width > 1]
    if len(tables) > 1:
        titles = [page.name for page in tables]
        raise InputError(
            f"There are tables on the sheets {listed(titles)} of {name}. Choose one, as in "
            f"sheet={titles[0]!r}."
        )
    return next(iter(tables or shown), None) or load(book.sheet_names[0])
