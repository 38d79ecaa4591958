"""The result of a cross-check."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from gpusel.results.text.printing import Printable, TextTable, counted, frame_table

SAME = "same"
LM_ONLY = "lm agrees"
"""The peer has no answer, and `lm` confirms gpusel's fit, though not that it is the best."""
GPUSEL_WRONG = "gpusel wrong"


@dataclass(frozen=True, repr=False, eq=False)
class CrossCheck(Printable):
    """Both sides' answers. Columns that start with `r_` are leaps' or MASS's."""

    subsets: pd.DataFrame
    """One row for each size and rank, of the search over single columns."""
    whole_terms: pd.DataFrame
    """The search with factors, groups and the hierarchy, if there are any, refitted by `lm`."""
    ridge: pd.DataFrame
    """One row for each k."""
    notes: tuple[str, ...] = ()
    """What could not be compared, or only in another form."""

    @property
    def data_notes(self) -> tuple[str, ...]:
        """The same as `notes`: each says how the data was read or passed on."""
        return self.notes

    @property
    def table(self) -> pd.DataFrame:
        """All the rows, with their table's name in `check`."""
        tables = {"subsets": self.subsets, "whole_terms": self.whole_terms, "ridge": self.ridge}
        parts = {name: part for name, part in tables.items() if len(part)}
        # The outer level of the index becomes the column `check`, and the inner one is dropped.
        table = pd.concat(parts, names=["check"]).reset_index(0).reset_index(drop=True)
        return table.astype({"size": "Int64", "rank": "Int64"})

    @property
    def passed(self) -> bool:
        """Whether R found no fault in any of gpusel's answers."""
        return not (self.table.verdict == GPUSEL_WRONG).any()

    def __bool__(self) -> bool:
        return self.passed

    def _parts(self) -> Iterator[str | TextTable]:
        """The lines and tables of the printout."""
        # Every row has the same times, which are those of the whole search.
        first = self.subsets.iloc[0]
        peer = "" if pd.isna(first.r_seconds) else f", leaps {first.r_seconds:.3g} s"
        yield f"Best subsets: gpusel {first.gpusel_seconds:.3g} s{peer}"
        shown = ["gpusel_rss", "r_rss", "difference", "verdict", "gpusel_columns"]
        yield _shown(self.subsets, ["size", "rank", *shown], "leaps")
        yield from _disputes(self.subsets)
        if len(self.whole_terms):
            yield "Best subsets of whole terms, refitted by lm"
            shown = ["size", "rank", "gpusel_rss", "gpusel_lm_rss", "verdict", "gpusel_columns"]
            yield _shown(self.whole_terms, shown, "lm")
        if len(self.ridge):
            yield "Ridge regression; difference is that of the standardised coefficients"
            shown = ["k", "lambda", "gpusel_rss", "r_rss", "difference", "gpusel_seconds"]
            yield _shown(self.ridge, [*shown, "r_seconds", "verdict"], "MASS")
        yield from self.notes
        yield self._conclusion("lm")

    def _conclusion(self, judge: str) -> str:
        """The printout's last line. `judge` is the R function that settled any dispute."""
        verdicts = self.table.verdict
        wrong = int((verdicts == GPUSEL_WRONG).sum())
        if wrong:
            return f"FAILED: {judge} shows gpusel to be wrong in {counted(wrong, 'row')}."
        tally = ", ".join(f"{count} {name}" for name, count in verdicts.value_counts().items())
        return f"Passed: {tally}."


def _shown(table: pd.DataFrame, columns: list[str], peer: str) -> TextTable:
    """Some `columns` of a table for the printout, with shorter headings and rounded times.

    `peer` names the R function or package that was compared, and replaces the prefix `r_`.
    """
    names = {"gpusel_lm_rss": "lm_rss", "gpusel_columns": "columns"}
    names |= {"r_rss": f"{peer}_rss", "r_seconds": f"{peer}_seconds"}
    brief = table[columns].rename(columns=names)
    for name in brief.columns.intersection(["difference", "gpusel_seconds", "MASS_seconds"]):
        brief[name] = [f"{value:.2g}".replace("nan", "NaN") for value in brief[name]]
    return frame_table(brief, index=False, digits=8, most=len(table))


def _disputes(table: pd.DataFrame) -> Iterator[str]:
    """A sentence on each of the first five rows of the subsets' table in which a side is wrong.

    It gives both sides' models with the RSS that `lm` finds, so that the reader can judge.
    """
    for row in table[table.verdict.str.endswith("wrong")].head(5).itertuples():
        sides = [
            f"{' + '.join(columns) or 'no terms'} ({side}) has RSS {rss:.10g}"
            if isinstance(columns, tuple)
            else f"{side} has no such model"
            for side, columns, rss in (
                ("gpusel", row.gpusel_columns, row.gpusel_lm_rss),
                ("leaps", row.r_columns, row.r_lm_rss),
            )
        ]
        yield f"Size {row.size}, rank {row.rank}, by lm: {'; '.join(sides)}."
