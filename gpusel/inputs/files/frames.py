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
    """Programs that write files change the case of names, so `price` finds the column PRICE."""

    def __init__(self, data: pd.DataFrame, start: int = 0) -> None:
        super().__init__(data, start)
        self._adopted: set[str] = set()
        """The names that a call has used. Where it has both x and X, one never finds the other."""

    def adopt_spellings(self, names: Iterable[str]) -> None:
        wanted = dict.fromkeys(names)
        for own, name in self._matches(wanted).items():
            position = self._position[own]
            self._position[name] = position
            self.names[position] = name
        self._adopted.update(wanted)

    def check_name(self, name: str) -> None:
        if name not in self._position:  # such as a column of clusters, named after the fit
            for own in self._matches([name]):
                self._position[name] = self._position[own]
        super().check_name(name)

    def _matches(self, wanted: Collection[str]) -> dict[str, str]:
        found = other_spellings(self.names, wanted)
        return {own: name for own, name in found.items() if own not in self._adopted}


class TextFrame(FileFrame):
    """A text file's rows. It keeps the text, since numbers may turn out to be codes."""

    def __init__(self, block: TextBlock) -> None:
        self._block = block
        super().__init__(block.frame(codes=()), block.start)

    def cells(self, name: str) -> pd.Series:
        cells = super().cells(name)
        if cells.dtype.kind not in "if":
            return cells
        written = self._as_codes(name)
        if any(re.match(r"0\d", str(code)) for code in written.unique()):  # 01 is a code
            return written
        own = self._in_header(name)
        return self._block.frame([own], codes=None)[own]

    def copied(self, names: Sequence[str]) -> pd.DataFrame:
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
        own = self._in_header(name)
        return self._block.frame([own], codes=[own])[own]

    def _as_words(self, name: str) -> Labels:
        block = self._block
        cells = block.conventions.for_text(block.column(self._in_header(name)), block.decimal)
        return Labels.of(as_text(cells).to_pandas())


def _preferring(words: Labels, levels: Sequence[str], read: Labels) -> Labels:
    """Each cell as one of the `words` if that is among a fit's `levels`, and else as it was `read`.

    Without the words that stood beside them in the fit, cells such as true, +1 and - are read as a
    truth value, a number and a gap.
    """
    if set(words.levels).isdisjoint(levels) or words.levels == read.levels:
        return read
    is_level = words.codes_among(levels) >= 0
    all_levels = np.array([*read.levels, *words.levels, None], object)  # the code -1 picks None
    codes = np.where(is_level, words.codes.astype(int) + len(read.levels), read.codes)
    return Labels.of(all_levels[codes])
