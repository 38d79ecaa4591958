"""Chunks of a file, or from an iterable."""

from collections.abc import Iterable, Iterator
from copy import copy
from itertools import chain
from typing import Any

import pandas as pd

from gpusel.errors import InputError, listed
from gpusel.inputs.design.specification import Specification
from gpusel.inputs.files import TableFile
from gpusel.inputs.files.frames import FileFrame
from gpusel.inputs.frames.frames import Frame
from gpusel.inputs.streams.chunks import (
    CHUNK_CELLS,
    PEEK_CELLS,
    Chunks,
    Roles,
    Sample,
    chunk_frame,
    name_values,
    sample_of,
    with_values,
)
from gpusel.pieces import piece_length


class FileChunks(Chunks):
    """A file, which is read again in each pass."""

    notices_changes = True

    def __init__(self, file: TableFile, threads: int) -> None:
        """Note the file's size and time, so that a later pass can tell if it has changed."""
        self.file = file
        self.threads = threads
        self.stamp = file.source.stamp()
        self.roles: Roles = {}

    def sample(self) -> Sample:
        """The file's first rows. No column is searched for codes, as the formula decides those."""
        return sample_of(self.file.frames(self.file.chunk_cells, codes=()))

    def as_frame(self, rows: pd.DataFrame) -> Frame:
        """The sample as a Frame whose names match in any letter case, as a file's do."""
        return FileFrame(rows)

    def frames(self, spec: Specification) -> Iterator[pd.DataFrame]:
        """Read the spec's columns in chunks, and then refuse them if the file has changed."""
        # Merging two chunks' Factors costs p³, so a chunk should have at least 4 p rows.
        # That is 4 p² cells, up to a limit of 8 usual chunks, for the sake of memory.
        cells_for_width = min(4 * len(spec.columns) ** 2, 8 * CHUNK_CELLS)
        cells = max(self.file.chunk_cells, cells_for_width)
        yield from self.file.frames(cells, spec.columns, spec.as_written)
        reason = self.replay_obstacle()
        if reason:
            raise InputError(f"The rows cannot be trusted: {reason}")

    def replay_obstacle(self) -> str | None:
        """The reason for a message, if the file has changed since it was opened; or else None."""
        if self.file.source.stamp() == self.stamp:
            return None
        return f"the file {self.file.source.name} has changed or gone. Fit again."

    def for_pickle(self, spec: Specification) -> Chunks:
        """The chunks that a pickle holds: these, if they have a path to read again.

        An open file or a pipe was read into memory whole, so only the spec's columns are kept of
        it.
        """
        if self.file.source.path is not None:
            return self
        return IterableChunks.holding(list(self.frames(spec)), self.threads)


class IterableChunks(Chunks):
    """Frames, or pairs (X, y). A short series is kept, so that even an iterator can be replayed."""

    def __init__(self, chunks: Iterable[Any], threads: int) -> None:
        """Read the first chunks, up to PEEK_CELLS cells, and settle how a pass gets the rest."""
        self.threads = threads
        self.roles: Roles = {}
        self._names: pd.Index | None = None
        """The first chunk's columns."""
        self._peeked: list[pd.DataFrame] = []
        """The first chunks or, in a short series, all."""
        iterator = iter(chunks)
        pieces = self._pieces(iterator)
        cells = 0
        for piece in pieces:
            self._peeked.append(piece)
            cells += piece.size
            if cells >= PEEK_CELLS:
                break
        is_kept_whole = cells < PEEK_CELLS
        # Chunks that are all kept as copies cannot change, so they need no checksums.
        self.notices_changes = is_kept_whole
        self._rest = None if is_kept_whole else pieces
        """The chunks after the peeked ones, until the first pass takes them."""
        # An iterator is its own `iter`, and runs only once. A list, say, gives a new one each time.
        can_start_anew = iterator is not chunks
        self._again = chunks if can_start_anew and not is_kept_whole else None
        """What later passes iterate over."""

    @classmethod
    def holding(cls, frames: list[pd.DataFrame], threads: int) -> "IterableChunks":
        """Chunks that keep these frames as they are, however many cells they have."""
        chunks = cls((), threads)
        chunks._peeked = frames
        return chunks

    def sample(self) -> Sample:
        """A Sample from the chunks that were read at first."""
        return sample_of(self._peeked)

    def frames(self, spec: Specification) -> Iterator[pd.DataFrame]:
        """All the chunks, for one pass. They have every column, whatever the spec reads.

        A short series is all in memory. Of a longer one, the first pass goes on after the chunks
        that were read at first, and later passes start the iterable anew, if it allows that.
        """
        if self.notices_changes:  # the whole series is kept
            return iter(self._peeked)
        if self._rest is not None:
            frames = chain(self._peeked, self._rest)
            self._peeked = []
            self._rest = None
            return frames
        if self._again is None:
            raise InputError(f"The rows cannot be read again: {self.replay_obstacle()}")
        return self._pieces(iter(self._again))

    def replay_obstacle(self) -> str | None:
        """The reason for a message, if the chunks are not kept and cannot start anew; or None."""
        if self.notices_changes or self._again is not None:
            return None
        return (
            "an iterator gives its chunks only once, and a pickled result keeps none. Fit to a "
            "file's path, a list of chunks, or an object whose __iter__ starts anew."
        )

    def for_pickle(self, spec: Specification) -> Chunks:
        """A copy whose kept chunks have only the columns that the spec reads."""
        read = set(spec.columns)
        narrowed = copy(self)
        narrowed._peeked = [
            frame.loc[:, [str(name) in read for name in frame.columns]] for frame in self._peeked
        ]
        return narrowed

    def _pieces(self, chunks: Iterator[Any]) -> Iterator[pd.DataFrame]:
        """The caller's chunks as frames of at most about CHUNK_CELLS cells.

        They are copies, since the caller may fill one buffer again and again.
        """
        start = 0
        frame = None
        for chunk in chunks:
            frame = self._frame(chunk, start)
            height = piece_length(frame.shape[1], CHUNK_CELLS)
            # A chunk without rows is passed on too, since it shows the columns.
            for row in range(0, max(len(frame), 1), height):
                yield frame.iloc[row : row + height].copy()
            start += len(frame)
        # A later pass that gets no chunk is then refused as one that gave other rows.
        if frame is None and self._names is not None:
            yield pd.DataFrame(columns=self._names, dtype=float)

    def _frame(self, chunk: Any, start: int) -> pd.DataFrame:
        """One chunk as a frame, which for a pair (X, y) has the response among its columns.

        `start` is the position of its first row. The first chunk settles the columns, and one that
        has others is refused.
        """
        values = {}
        if isinstance(chunk, tuple) and len(chunk) == 2:
            chunk, values["y"] = chunk
        frame = chunk_frame(chunk, start)
        roles = name_values(values, frame.columns)
        frame = with_values(frame, values, roles)
        if self._names is None:
            self.roles = roles
            self._names = frame.columns
        odd = set(frame.columns).symmetric_difference(self._names)
        if odd:
            raise InputError(
                f"The chunk that starts at row {start + 1} differs from the first in the "
                f"column(s) {listed(sorted(map(str, odd)))}. Give every chunk the same columns."
            )
        return frame
