"""Chunks of a file, or from an iterable."""

from collections.abc import Iterable, Iterator
from copy import copy
from itertools import chain
from typing import Any

import pandas as pd

from gpusel.errors import InputError, listed
from gpusel.inputs.design.specification import Specification
from gpusel.inputs.files import TableFile
from gpusel.inputs.streams.chunks import (
    CHUNK_CELLS,
    PEEK_CELLS,
    Chunks,
    chunk_frame,
    name_values,
    sample_of,
    with_values,
)


class FileChunks(Chunks):
    notices_changes = True

    def __init__(self, file: TableFile, threads: int) -> None:
        self.file, self.threads, self.stamp = file, threads, file.source.stamp()
        self.roles: dict[str, Any] = {}

    def sample(self) -> pd.DataFrame:
        return sample_of(self.file.frames(self.file.chunk_cells, codes=()))

    def frames(self, spec: Specification) -> Iterator[pd.DataFrame]:
        # Merging two chunks' Factors costs p³, so a chunk should have at least 4 p rows.
        cells = max(self.file.chunk_cells, min(4 * len(spec.columns) ** 2, 8 * CHUNK_CELLS))
        yield from self.file.frames(cells, spec.columns, spec.as_written)
        if reason := self.replay_obstacle():
            raise InputError(f"The rows cannot be trusted: {reason}")

    def replay_obstacle(self) -> str | None:
        if self.file.source.stamp() == self.stamp:
            return None
        return f"the file {self.file.source.name} has changed or gone. Fit again."

    def for_pickle(self, spec: Specification) -> Chunks:
        """A path is enough to remember. An open file or a pipe was read into memory, whole."""
        if self.file.source.path is not None:
            return self
        return IterableChunks.holding(list(self.frames(spec)), self.threads)


class IterableChunks(Chunks):
    """Frames, or pairs (X, y). A short series is kept, so that even an iterator can be replayed."""

    def __init__(self, chunks: Iterable[Any], threads: int) -> None:
        self.threads = threads
        self.roles: dict[str, Any] = {}
        self._names: pd.Index | None = None
        iterator = iter(chunks)
        rest = self._pieces(iterator)
        self._peeked: list[pd.DataFrame] = []
        cells = 0
        while cells < PEEK_CELLS and (piece := next(rest, None)) is not None:
            self._peeked.append(piece)
            cells += piece.size
        self.notices_changes = cells < PEEK_CELLS
        self._rest = None if self.notices_changes else rest
        self._again = None if self.notices_changes or iterator is chunks else chunks

    @classmethod
    def holding(cls, frames: list[pd.DataFrame], threads: int) -> "IterableChunks":
        """Chunks that keep these frames as they are, however many cells they have."""
        chunks = cls((), threads)
        chunks._peeked = frames
        return chunks

    def sample(self) -> pd.DataFrame:
        return sample_of(self._peeked)

    def frames(self, spec: Specification) -> Iterator[pd.DataFrame]:
        if self.notices_changes:
            return iter(self._peeked)
        if self._rest is not None:
            frames, self._peeked, self._rest = chain(self._peeked, self._rest), [], None
            return frames
        if self._again is None:
            raise InputError(f"The rows cannot be read again: {self.replay_obstacle()}")
        return self._pieces(iter(self._again))

    def replay_obstacle(self) -> str | None:
        if self.notices_changes or self._again is not None:
            return None
        return (
            "an iterator gives its chunks only once, and a pickled result keeps none. Fit to a "
            "file's path, a list of chunks, or an object whose __iter__ starts anew."
        )

    def for_pickle(self, spec: Specification) -> Chunks:
        read = set(spec.columns)
        narrowed = copy(self)
        narrowed._peeked = [
            frame.loc[:, [str(name) in read for name in frame.columns]] for frame in self._peeked
        ]
        return narrowed

    def _pieces(self, chunks: Iterator[Any]) -> Iterator[pd.DataFrame]:
        """Copies of bounded size: the caller may fill one buffer again and again."""
        start, frame = 0, None
        for chunk in chunks:
            frame = self._frame(chunk, start)
            height = max(CHUNK_CELLS // max(frame.shape[1], 1), 1)
            for row in range(0, max(len(frame), 1), height):
                yield frame.iloc[row : row + height].copy()
            start += len(frame)
        if frame is None and self._names is not None:
            yield pd.DataFrame(columns=self._names, dtype=float)

    def _frame(self, chunk: Any, start: int) -> pd.DataFrame:
        x, values = chunk, {}
        if isinstance(chunk, tuple) and len(chunk) == 2:
            x, values = chunk[0], {"y": chunk[1]}
        frame = chunk_frame(x, start)
        if self._names is None:
            self.roles = name_values(values, frame.columns)
        frame = with_values(frame, values, name_values(values, frame.columns))
        if self._names is None:
            self._names = frame.columns
        if odd := set(frame.columns).symmetric_difference(self._names):
            raise InputError(
                f"The chunk that starts at row {start + 1} differs from the first in the "
                f"column(s) {listed(sorted(map(str, odd)))}. Give every chunk the same columns."
            )
        return frame
