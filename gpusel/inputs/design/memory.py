"""Rows in memory: a copy of small inputs, and blocks read in place from large ones."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from gpusel.backend import NUMPY, Backend
from gpusel.blas import serial_blas
from gpusel.errors import InputError
from gpusel.inputs.design.rows import Block
from gpusel.inputs.frames.census import Census, refusal
from gpusel.inputs.frames.screening import Screen, Screened
from gpusel.inputs.frames.table import Key, Labels, Table
from gpusel.memory import threads_that_fit
from gpusel.parallel import thread_count, thread_map

Result = TypeVar("Result")

MOST_COPIED_CELLS = 1 << 20
BLOCK_CELLS = 1 << 21
# A block's triangle costs as much to merge as a few times p rows cost to reduce.
_ROWS_PER_COLUMN = 20


def data_changed(purpose: str) -> InputError:
    """The error for a pass over rows that the caller has edited since the fit.

    `purpose` names what the pass would have computed.
    """
    return InputError(
        f"The data has changed since the fit, so {purpose} cannot be computed. Large inputs are "
        "not copied: fit again, or pass a copy."
    )


class MemoryRows:
    """The complete rows of a Table, which can also be had all at once."""

    def __init__(self, table: Table, kept: np.ndarray | None) -> None:
        """`kept` has the positions of the complete rows, or is None if all are complete."""
        bare = Table({}, table.positions, table.index)  # the rows' labels, without their cells
        self._used = bare if kept is None else bare.take(kept)
        self.n_dropped = len(table) - len(self._used)

    def labels(self) -> pd.Index:
        """The caller's label, or else the position, of each complete row."""
        return self._used.labels()

    def positions(self) -> np.ndarray:
        """Where each row is in the caller's data."""
        own = self._used.positions
        if isinstance(own, range):  # NumPy would walk through it one number at a time
            return np.arange(own.start, own.stop, own.step)
        return np.asarray(own)

    def gather(self) -> Block:
        """All the rows as one block."""
        raise NotImplementedError

    def map_reduce(
        self, function: Callable[[Block], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """One pass: apply the function to each block, and merge the results in order."""
        return reduce(merge, self.map_blocks(lambda block, _: function(block)))

    def map_blocks(self, function: Callable[[Block, slice], Result]) -> Iterable[Result]:
        """One pass, in order. The function is also told which rows its block has."""
        return [function(self.gather(), slice(None))]

    def check_replay(self, purpose: str) -> None:
        """Refuse a further pass if the rows have changed. Only borrowed rows can, so do nothing."""


class CopiedRows(MemoryRows):
    """The rows of a small input, coded once and kept as one block."""

    def __init__(self, table: Table, kept: np.ndarray | None, block: Block) -> None:
        """`block` has the coded rows of the table at the positions `kept`, or all if it is None."""
        super().__init__(table, kept)
        self._block = block

    def gather(self) -> Block:
        """The one block, which was coded when the rows were copied."""
        return self._block


class BorrowedRows(MemoryRows):
    """Blocks that are made on demand from the caller's own arrays."""

    def __init__(self, scan: "Scan", code: Callable[[Table], Block], width: int) -> None:
        """`code` makes a block of `width` columns from some complete rows of the scan."""
        super().__init__(scan.table, scan.kept)
        self._scan = scan
        self._code = code
        self._spans = _spans(len(self._used), width, scan.screen.backend)
        # A cell takes 8 bytes.
        block_bytes = 8 * width * len(self._used) / len(self._spans)
        # A thread is allowed the memory of three blocks.
        scan.threads = threads_that_fit(scan.threads, 3 * block_bytes)  # it is copied to be reduced

    def gather(self) -> Block:
        """Code all the complete rows as one block."""
        return self._code(self.table())

    def table(self, span: slice = slice(None)) -> Table:
        """The `span` of the complete rows, before they are coded. It counts only those rows."""
        rows: Any = span
        if self._scan.kept is not None:
            rows = self._scan.kept[span]
            are_neighbours = rows[-1] - rows[0] == len(rows) - 1
            if are_neighbours:  # a slice takes a view, where positions would take a copy
                rows = slice(rows[0], rows[-1] + 1)
        return self._scan.table.take(rows)

    def map_blocks(self, function: Callable[[Block, slice], Result]) -> Iterable[Result]:
        """Code each block and apply the function to it, on several threads if on the host."""

        def apply(span: slice) -> Result:
            """Code one span of the complete rows, and give its block to the function."""
            return function(self._code(self.table(span)), span)

        threads = self._scan.threads if self._scan.screen.backend == NUMPY else 1
        return thread_map(apply, self._spans, threads)

    def check_replay(self, purpose: str) -> None:
        """Refuse a further pass if the caller has edited the arrays since the first.

        `purpose` names what the pass would compute, for the message.
        """
        if self._scan.changed():
            raise data_changed(purpose)


@dataclass(frozen=True)
class OwnRows:
    """One block and its labels: a problem of a batch, or a stream that has been gathered."""

    block: Block
    index: pd.Index
    n_dropped: int
    intact: bool
    """Whether these are still the rows that were fitted."""

    def map_reduce(
        self, function: Callable[[Block], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """One pass, which has only one block, and so nothing to merge."""
        return function(self.block)

    def check_replay(self, purpose: str) -> None:
        """Refuse to compute `purpose`, such as "the residuals", if the data has changed."""
        if not self.intact:
            raise data_changed(purpose)

    def labels(self) -> pd.Index:
        """The label of each of the block's rows."""
        return self.index


class Scan:
    """A screened Table: which of its rows are complete, and a fingerprint of its numbers."""

    def __init__(
        self, table: Table, screen: Screen, threads: int | None, excluded: Iterable[str] = ()
    ) -> None:
        """Screen the table, and refuse it if too many of its rows are incomplete.

        `excluded` has the call's own `exclude`, for a message that extends it.
        """
        if len(table) == 0:
            raise Census().no_rows()
        self.table = table
        self.screen = screen
        self.threads = thread_count(threads)
        # Labels have no `size`, and count as one cell in each row.
        self.cells = sum(getattr(column, "size", len(table)) for column in table.columns.values())
        self.kept, self._fingerprint, self.census = self._run()
        self._verdict: bool | None = None  # a stored Scan keeps the answer of `changed` here
        if self.kept is not None:
            error = refusal((), self.census, screen.missing, excluded)
            if error is not None:
                raise error
            if len(self.kept) == 0:
                raise self.census.no_rows()

    def complete(self, keys: Iterable[Key]) -> Table:
        """The complete rows of some columns."""
        whole = self.table
        table = Table({key: whole.columns[key] for key in keys}, whole.positions, whole.index)
        return table if self.kept is None else table.take(self.kept)

    def rows(self, code: Callable[[Table], Block], width: int, copy: bool = True) -> MemoryRows:
        """The Rows whose blocks, of `width` columns, `code` makes from complete rows.

        A small table is coded at once and copied, so that the caller may edit the data afterwards.
        A large one, or any without `copy`, is read in place at each pass.
        """
        if not copy or max(self.cells, len(self.table) * width) > MOST_COPIED_CELLS:
            return BorrowedRows(self, code, width)
        block = code(self.table if self.kept is None else self.table.take(self.kept))
        own = Block(*[None if part is None else part.copy() for part in block])
        return CopiedRows(self.table, self.kept, own)

    def changed(self) -> bool:
        """Whether the caller has edited the table's cells since it was first screened."""
        if self._verdict is not None:
            return self._verdict
        try:
            return self._run().fingerprint != self._fingerprint
        except InputError:
            # The first screening passed, so a cell that is refused now has been edited.
            return True

    def _run(self) -> Screened:
        """Screen the whole table: a small one at once, and a large one in blocks on threads."""
        if self.cells <= MOST_COPIED_CELLS:
            return self.screen.scan(self.table)
        on_host = all(isinstance(c, np.ndarray | Labels) for c in self.table.columns.values())
        home = NUMPY if on_host else self.screen.backend
        threads = self.threads if on_host else 1
        # Nothing is reduced here, so a block needs no least number of rows for each column.
        spans = _spans(len(self.table), self.cells // len(self.table), home, per_column=0)
        with serial_blas():  # so that the sums round alike in every pass
            parts = list(thread_map(self._scan_span, spans, threads))
        fingerprint = b"".join(part.fingerprint for part in parts)
        census = reduce(Census.merge, (part.census for part in parts))
        if all(part.kept is None for part in parts):
            return Screened(None, fingerprint, census)
        # A part counts its complete rows from its own start, and has None if all are complete.
        kept = [
            np.arange(span.start, span.stop) if part.kept is None else part.kept + span.start
            for span, part in zip(spans, parts, strict=True)
        ]
        return Screened(np.concatenate(kept), fingerprint, census)

    def _scan_span(self, span: slice) -> Screened:
        """Screen one block of the table's rows."""
        return self.screen.scan(self.table.take(span))


def _spans(
    rows: int, width: int, backend: Backend, per_column: int = _ROWS_PER_COLUMN
) -> list[slice]:
    """Cut the rows into equal blocks, each with at least `per_column` rows for each column.

    They depend on the data's shape alone, so the number of threads cannot change a result.
    """
    cells = max(BLOCK_CELLS, backend.block_cells())
    height = max(cells // max(width, 1), per_column * width, 1)
    # Rounding down spreads the spare rows over the blocks, so that none is short.
    count = max(rows // height, 1)
    edges = [rows * i // count for i in range(count + 1)]
    return [slice(start, stop) for start, stop in pairwise(edges)]
