"""A file's rows as a Frame. Its names match in any letter case, and its text is kept."""

import re
from collections.abc import Collection, Container, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from gpusel.inputs.files.blocks import TextBlock
from gpusel.inputs.files.cells import as_copy, as_text
from gpusel.inputs.files.header import other_spellings
from gpusel.inputs.frames.frames import Frame
from gpusel.inputs.frames.table import Labels, Table


class FileFrame(Frame):
    """A file's rows as a Frame in which `price` also finds the column PRICE.

    Programs that write files often change the letter case of names.
    """

    def __init__(self, data: pd.DataFrame, start: int = 0) -> None:
        super().__init__(data, start)
        self._adopted: set[str] = set()
        """The names that a call has used. Where it has both x and X, one never finds the other."""

    def adopt_spellings(self, names: Iterable[str]) -> None:
        """Rename the columns that a call's `names` give in another letter case.

        Results then use the caller's spelling, and the file's own still finds the column.
        """
        wanted = dict.fromkeys(names)
        for own, name in self._matches(wanted).items():
            position = self._position[own]
            self._position[name] = position
            self.names[position] = name
        self._adopted.update(wanted)

    def check_name(self, name: str) -> None:
        """Refuse a name that finds no column, after trying it in another letter case."""
        if name not in self._position:  # such as a column of clusters, named after the fit
            for own in self._matches([name]):
                self._position[name] = self._position[own]
        super().check_name(name)

    def _matches(self, wanted: Collection[str]) -> dict[str, str]:
        """Map the file's names to those `wanted` that differ from them only in letter case.

        A name that the call has already used as it stands is left out.
        """
        found = other_spellings(self.names, wanted)
        return {own: name for own, name in found.items() if own not in self._adopted}


class TextFrame(FileFrame):
    """A text file's rows. It keeps the text, since numbers may turn out to be codes."""

    def __init__(self, block: TextBlock) -> None:
        """Convert the block's text. Numbers stay numbers until a call needs them as codes."""
        self._block = block
        super().__init__(block.frame(codes=()), block.start)

    def cells(self, name: str) -> pd.Series:
        """A column for use as labels, such as those of groups or clusters.

        Numbers are given as text where they seem to be codes: if one has a leading zero, or if
        different spellings would become one number.
        """
        cells = super().cells(name)
        # Only integers and floats can have lost their spelling.
        if cells.dtype.kind not in "if":
            return cells
        written = self._as_codes(name)
        if any(re.match(r"0\d", str(code)) for code in written.unique()):  # 01 is a code
            return written
        own = self._in_header(name)
        # With codes=None, the block keeps the text only if different codes would merge.
        return self._block.frame([own], codes=None)[own]

    def copied(self, names: Sequence[str]) -> pd.DataFrame:
        """The columns `names` and any row labels as text, to be copied beside predictions."""
        block = self._block
        copies = {
            name: as_copy(block.column(self._in_header(name)), block.decimal).to_pandas()
            for name in names
        }
        frame = pd.DataFrame(copies, pd.RangeIndex(len(self)))
        if block.header.labels is not None:
            labels = as_copy(block.table.column(block.header.labels), block.decimal)
            frame.index = pd.Index(labels.to_pandas()).rename(None)
        return frame

    def table(
        self,
        names: Iterable[str],
        categorical: Container[str] = (),
        levels: Mapping[str, Sequence[str]] | None = None,
    ) -> Table:
        """The columns `names` as a Table: Labels for those in `categorical`, and else numbers.

        `levels` has a fit's levels of each factor, when these are new rows. A cell that spells one
        of them is that level, whatever else it might mean.
        """
        names = list(names)
        factors = [name for name in names if name in categorical]
        # The factors that were read as numbers are read again, as they are written.
        codes = [name for name in factors if self._given_cells(name).dtype.kind in "if"]
        table = super().table(names, set(factors).difference(codes))
        if codes:
            in_header = [self._in_header(name) for name in codes]
            written = self._block.frame(in_header, codes=in_header)[in_header]
            written.columns = codes
            table.columns.update(Frame(written).table(codes, codes).columns)
        for name in factors:
            if levels and name in levels:
                read = Labels.of(table.columns[name])
                table.columns[name] = _preferring(self._as_words(name), levels[name], read)
        return table

    def _in_header(self, name: str) -> str:
        """The file's own spelling of a name."""
        self.check_name(name)
        return self._labels[self._position[name]]

    def _as_codes(self, name: str) -> pd.Series:
        """A column with its numbers as text, so that 01 differs from 1."""
        own = self._in_header(name)
        return self._block.frame([own], codes=[own])[own]

    def _as_words(self, name: str) -> Labels:
        """A column's tidied text as categories, with no cell read as a number or a truth value."""
        block = self._block
        cells = block.conventions.for_text(block.column(self._in_header(name)), block.decimal)
        return Labels.of(as_text(cells).to_pandas())


def _preferring(words: Labels, levels: Sequence[str], read: Labels) -> Labels:
    """A new column's categories, from two readings of it: as plain `words`, and as it was `read`.

    A cell takes its word if that is among the fit's `levels`. Without the words that stood beside
    them in the fit, cells such as true, +1 and - would be read as a truth value, a number and a
    gap.
    """
    if set(words.levels).isdisjoint(levels) or words.levels == read.levels:
        return read
    is_level = words.codes_among(levels) >= 0
    all_levels = np.array([*read.levels, *words.levels, None], object)  # the code -1 picks None
    # In `all_levels` the words come after the levels that were read.
    codes = np.where(is_level, words.codes.astype(int) + len(read.levels), read.codes)
    return Labels.of(all_levels[codes])
