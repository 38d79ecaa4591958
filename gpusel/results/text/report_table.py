"""The ReportTable: a data frame that prints and exports as the results do."""

from collections.abc import Iterator, Sequence
from typing import Self

import pandas as pd

from gpusel.results.text.parts import TextTable
from gpusel.results.text.printing import Exportable, Report, frame_table, shown_rows, without_nan
from gpusel.results.text.wording import with_test_styles

_MOST_COLUMNS = 20


class ReportTable(Exportable, pd.DataFrame):
    """A data frame with gpusel's `to_latex`, `to_markdown` and `to_html` in place of pandas'.

    `ReportTable(frame)` makes one of any frame. A column `p` is written as p-values. The `attrs`
    "title" and "notes" hold the sentences before and after the table.
    """

    @classmethod
    def of(
        cls, frame: pd.DataFrame, title: str, notes: Sequence[str] = (), *, has_tests: bool = True
    ) -> Self:
        """Without `has_tests`, a column such as `p` or `t` is one of the user's variables."""
        table = cls(frame)
        table.attrs = {"title": title, "notes": list(notes), "has_tests": has_tests}
        return table

    @property
    def _constructor(self) -> type[Self]:
        """What pandas makes of a selection of rows or columns."""
        return type(self)

    def _parts(self) -> Iterator[str | TextTable]:
        yield self.attrs.get("title", "")
        yield self._formatted()
        yield from self.attrs.get("notes", ())

    def _formatted(self) -> TextTable:
        """The frame as printed cells.

        An index that only counts the rows is left out, missing numbers are blank, and a table of
        tests gets short statistics and p-values.
        """
        only_counts_rows = self.index.name is None and self.index.dtype.kind == "i"
        formatted = frame_table(self, index=not only_counts_rows or self.columns.empty)
        has_p_values = "p" in self and self["p"].to_numpy().dtype.kind == "f"
        if has_p_values and self.attrs.get("has_tests", True) and self.columns.is_unique:
            formatted = with_test_styles(formatted, self.iloc[shown_rows(len(self))])
        return without_nan(formatted)

    def __repr__(self) -> str:
        if len(self.columns) > (pd.get_option("display.max_columns") or _MOST_COLUMNS):
            return super().__repr__()  # which leaves out the middle columns
        return str(Report.of(self._parts()))

    def _repr_html_(self) -> str:
        return Report.of(self._parts()).html
