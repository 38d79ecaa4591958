"""Passes over chunks, and the Rows that they make."""

import operator
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpusel.errors import InputError
from gpusel.inputs.design.coding import FrameCoding
from gpusel.inputs.design.fills import streamed_medians
from gpusel.inputs.design.memory import OwnRows
from gpusel.inputs.design.rows import Block, join_blocks
from gpusel.inputs.design.specification import Specification
from gpusel.inputs.design.summary import ColumnSummary
from gpusel.inputs.design.unusable import ColumnFaults
from gpusel.inputs.frames.census import Census, refusal
from gpusel.inputs.frames.frames import as_frame
from gpusel.inputs.frames.table import Labels, Table
from gpusel.inputs.streams.chunks import CHUNK_CELLS, Chunks, Result
from gpusel.pieces import cut


class RowCounts(NamedTuple):
    """What two passes over the same rows have in common."""

    dropped: int
    kept: int
    checksum: int


class _Counted(NamedTuple):
    """The result of some chunks, and what was counted on the way."""

    counts: RowCounts
    census: Census
    result: Any
    """None while no row is complete."""


class Passes:
    """Reductions over the complete rows of each chunk. Every pass must see the same rows."""

    def __init__(self, chunks: Chunks, spec: Specification) -> None:
        self.chunks = chunks
        self.spec = spec
        self.census = Census()
        self.counts: RowCounts | None = None
        """Those of the first pass."""

    def run(
        self, function: Callable[[Table], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """One pass: `function` of each chunk's complete rows, merged in their order.

        It also fills in the census. It refuses rows that differ from those of the first pass, and
        gaps that cost too many rows.
        """
        with_checksum = not self.chunks.notices_changes
        on_chunk = partial(_on_chunk, self.spec, function, with_checksum)
        whole = self.chunks.map_reduce(on_chunk, partial(_merge, merge), self.spec)
        # `counts` is None until a first pass has been made.
        if self.counts not in (None, whole.counts):
            raise InputError(
                "The data gave other rows on a second pass than on the first. Give chunks that "
                "stay the same: a file's path, a list, or a Dask collection after persist()."
            )
        self.counts = whole.counts
        self.census.update(whole.census)  # in place, since the Design holds it already
        error = refusal((), self.census, self.spec.screen.missing)
        if error:
            # No column is at fault, but `explain` words the advice in the formula's own terms.
            raise ColumnFaults({}, {}, self.census).explain(self.spec, error)
        if not whole.counts.kept:
            raise self.census.no_rows()
        return whole.result

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Replace an InputError of the block by one that names all the unusable columns.

        That takes one more pass, so the error stays as it is if the rows cannot be read again.
        """
        try:
            yield
        except InputError as error:
            if self.chunks.replay_obstacle():
                raise
            found = self.chunks.map_reduce(
                partial(ColumnFaults.of, self.spec), ColumnFaults.merge, self.spec
            )
            raise found.explain(self.spec, error) from None

    def summary(self) -> ColumnSummary:
        """What the coding must know of all the rows, such as levels, from a pass if one is needed.

        With missing="fill", two passes first find the medians, and `spec` is replaced by one with
        them.
        """
        fills = self.spec.screen.fills
        reason = self.chunks.replay_obstacle()
        if reason and (fills or self.spec.learns):
            raise InputError(f"Factors, splines, fills and the like need two passes, but {reason}")
        if fills:
            self.spec = replace(self.spec, fills=streamed_medians(self.spec, self.run))
        if not self.spec.learns:
            return ColumnSummary(0, {}, (), self.spec.unnamed)
        return self.run(partial(ColumnSummary.of, self.spec), ColumnSummary.merge)


def _on_chunk(
    spec: Specification,
    function: Callable[[Table], Any],
    with_checksum: bool,
    chunk: pd.DataFrame,
    start: int,
) -> _Counted:
    """One chunk's share of a pass: `function` of its complete rows, with their counts.

    `start` is the position of the chunk's first row. `with_checksum` adds a checksum of the cells,
    for a source that could otherwise change between passes unnoticed.
    """
    table = spec.read(as_frame(chunk, start), spec.columns)
    kept, _, census = spec.screen.scan(table)
    table = table if kept is None else table.take(kept)
    checksum = _checksum(table, start) if with_checksum else 0
    counts = RowCounts(dropped=len(chunk) - len(table), kept=len(table), checksum=checksum)
    result = function(table) if len(table) else None
    return _Counted(counts, census, result)


def _checksum(table: Table, start: int) -> int:
    """A CRC of a chunk's cells and of its place, so that chunks in another order differ."""
    # The chunk's place is the CRC's first value, which has 32 bits.
    checksum = start % (1 << 32)
    for column in table.columns.values():
        if isinstance(column, Labels):
            checksum = zlib.crc32(ascii(column.levels).encode(), checksum)
            column = column.codes
        checksum = zlib.crc32(np.ascontiguousarray(column).data, checksum)
    return checksum


def _merge(merge: Callable[[Result, Result], Result], left: _Counted, right: _Counted) -> _Counted:
    """Join two neighbouring shares of a pass: add their counts, and `merge` their results.

    A share without a complete row has no result.
    """
    counts = RowCounts(
        dropped=left.counts.dropped + right.counts.dropped,
        kept=left.counts.kept + right.counts.kept,
        checksum=left.counts.checksum + right.counts.checksum,
    )
    results = [part.result for part in (left, right) if part.counts.kept]
    result = reduce(merge, results) if results else None
    return _Counted(counts, left.census.merge(right.census), result)


class StreamRows:
    """The `Rows` of a stream. Each `map_reduce` reads and codes all the chunks again."""

    def __init__(self, passes: Passes, coding: FrameCoding) -> None:
        self._passes = passes
        self._coding = coding

    @property
    def n_dropped(self) -> int:
        """How many incomplete rows were left out. It is 0 until the first pass has counted them."""
        return 0 if self._passes.counts is None else self._passes.counts.dropped

    def map_reduce(
        self, function: Callable[[Block], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """One pass: code each chunk, apply `function` to its blocks, and merge in order."""
        with self._passes.explaining():
            return self._passes.run(partial(_on_table, self._coding, function, merge), merge)

    def check_replay(self, purpose: str) -> None:
        """Refuse to compute `purpose`, such as "the residuals", if no further pass is possible."""
        reason = self._passes.chunks.replay_obstacle()
        if reason:
            raise InputError(f"The rows are needed again for {purpose}, but {reason}")

    def labels(self) -> pd.Index:
        """The label of each complete row. It takes a pass."""
        first, *others = self._passes.run(lambda table: [table.labels()], operator.add)
        return first.append(others)

    def gathered(self, most_cells: int) -> OwnRows | None:
        """All the rows in memory, from one pass. None if they have more coded cells than that."""
        of_table = partial(_as_pieces, self._coding, most_cells)
        try:
            with self._passes.explaining():
                pieces = self._passes.run(of_table, partial(_join_pieces, most_cells))
        except _TooManyCells:
            return None
        first, *others = pieces.labels
        block = join_blocks(pieces.blocks)
        return OwnRows(block, first.append(others), self.n_dropped, intact=True)


class _TooManyCells(Exception):
    """Ends a pass that gathers too many rows. An InputError would start another, to explain it."""


class _Pieces(NamedTuple):
    """The coded rows of some chunks, their labels, and how many cells they take."""

    blocks: list[Block]
    labels: list[pd.Index]
    cells: int


def _as_pieces(coding: FrameCoding, most_cells: int, table: Table) -> _Pieces:
    """One chunk's complete rows as a coded copy, unless they alone have over `most_cells`."""
    # The one further column is the response.
    cells = len(table) * (len(coding.terms.column_names) + 1)
    if cells > most_cells:
        raise _TooManyCells
    # A chunk's memory may be used again for the next one.
    block = join_blocks([coding.block(table)])
    return _Pieces([block], [table.labels()], cells)


def _join_pieces(most_cells: int, left: _Pieces, right: _Pieces) -> _Pieces:
    """The pieces of two neighbouring runs of chunks, unless together they exceed `most_cells`."""
    cells = left.cells + right.cells
    if cells > most_cells:
        raise _TooManyCells
    return _Pieces(left.blocks + right.blocks, left.labels + right.labels, cells)


def _on_table(
    coding: FrameCoding,
    function: Callable[[Block], Result],
    merge: Callable[[Result, Result], Result],
    table: Table,
) -> Result:
    """Apply a pass's `function` to one chunk's complete rows, once they are coded.

    A partition may be long, and coding may widen it, so it is coded a block at a time, and the
    blocks' results are merged.
    """
    # The one further column is the response.
    width = len(coding.terms.column_names) + 1
    # Merging two blocks' Factors costs width³, so a block has at least 4 rows for each column.
    spans = cut(len(table), width, CHUNK_CELLS, least=4 * width)
    blocks = (coding.block(table.take(span)) for span in spans)
    return reduce(merge, map(function, blocks))
