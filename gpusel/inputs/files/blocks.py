"""A block of rows of text, turned into a frame of numbers, truth values and text."""

from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpusel.advice import keyword
from gpusel.errors import InputError
from gpusel.inputs.files.cells import (
    are_blank,
    as_codes,
    as_text,
    as_values,
    distinct_cells,
    loses_codes,
)
from gpusel.inputs.files.conventions import Conventions
from gpusel.inputs.files.header import Header
from gpusel.inputs.frames.conversion import from_arrow


@dataclass(frozen=True)
class TextBlock:
    """Some of the rows below a header."""

    header: Header
    decimal: str | None
    conventions: Conventions
    name: str
    """What messages call the file."""
    table: pa.Table
    """A column of text for each of the header's names."""
    start: int
    """The number of its first row, from 0."""

    def column(self, name: str) -> pa.ChunkedArray:
        """The text cells of the column of this name."""
        return self.table.column(self.header.names.index(name))

    def frame(
        self,
        columns: Collection[str] | None = None,
        codes: Collection[str] | None = None,
        began_as_text: dict[int, bool] | None = None,
    ) -> pd.DataFrame:
        """The block as a DataFrame, with each column as numbers, truth values or text.

        `columns` names those to convert, and is all by default. `codes` names the columns of
        numbers that are to stay text, so that 01 differs from 1. If it is None, that is decided
        from the cells.

        `began_as_text` says, by a column's position, whether its first values in an earlier block
        were text. Such a column stays text. This block's findings are added to it.
        """
        began_as_text = {} if began_as_text is None else began_as_text
        # A column with the name "" is empty or has the row labels, and `_index` deals with it.
        wanted = set(self.header.names if columns is None else columns) - {""}
        positions = [j for j, name in enumerate(self.header.names) if name in wanted]
        names = [self.header.names[position] for position in positions]
        if not len(self.table):
            return pd.DataFrame(columns=names, dtype=float)
        converted = [self._convert(position, codes, began_as_text) for position in positions]
        if len(set(names)) == len(names):
            frame = from_arrow(pa.table(converted, names=names))
        else:  # `from_arrow` finds columns by name
            frame = from_arrow(pa.table(converted, names=list(map(str, positions))))
            frame.columns = pd.Index(names)
        frame.index = self._index()
        return frame

    def _convert(
        self, position: int, codes: Collection[str] | None, began_as_text: dict[int, bool]
    ) -> pa.Array:
        """One column's values. Each spelling is converted once, if the spellings repeat.

        `position` counts the header's columns. `frame` describes `codes` and `began_as_text`.
        """
        name = self.header.names[position]
        spellings, row_spellings = distinct_cells(self.table.column(position))
        spellings = self.conventions.for_text(spellings, self.decimal)

        def for_each_row(values: pa.Array) -> pa.Array:
            """Spread the values of the distinct spellings over the rows that have them."""
            return values if row_spellings is None else values.take(row_spellings)

        if began_as_text.get(position):
            return for_each_row(as_text(spellings))
        values = as_values(spellings, self.decimal, name)
        rows = for_each_row(values)
        filled = len(rows) - rows.null_count
        if filled:
            began_as_text.setdefault(position, values.type == pa.string())
        if began_as_text.get(position) or values.type == pa.bool_():
            return rows
        if codes is None:
            holds_codes = loses_codes(spellings, values, filled, self.decimal)
        else:
            holds_codes = name in codes
        return for_each_row(as_codes(spellings, self.decimal)) if holds_codes else rows

    def _index(self) -> pd.Index:
        """The row labels, or else numbers from `start`. Other unnamed columns must be blank."""
        index = pd.RangeIndex(self.start, self.start + len(self.table))
        for position, name in enumerate(self.header.names):
            if position == self.header.labels:
                labels = as_values(self.table.column(position), None, "")
                index = pd.Index(labels.to_pandas()).rename(None)
            elif not name:
                self._check_blank(position)
        return index

    def _check_blank(self, position: int) -> None:
        """Refuse any content in the column at `position`, which has no name in the header."""
        cells = self.table.column(position)
        strays = cells.filter(pc.invert(are_blank(cells)))
        if len(strays):
            raise InputError(
                f"Column {position + 1} of {self.name} holds {strays[0].as_py()!r}, but has no "
                f"name on line {self.header.line}. Name or delete it, or give "
                + keyword("skip")
                + " if that line is not the header."
            )
