"""What every source of chunks has in common."""

from collections.abc import Callable, Container, Iterable, Iterator
from functools import reduce
from typing import Any, NamedTuple, TypeAlias, TypeVar

import pandas as pd

from gpusel.backend import NUMPY, Array
from gpusel.errors import InputError
from gpusel.inputs.design.matrix import response_names
from gpusel.inputs.design.specification import Specification
from gpusel.inputs.frames.arrays import as_columns, as_matrix, numbered_frame
from gpusel.inputs.frames.conversion import to_pandas
from gpusel.inputs.frames.frames import Frame, is_dask, is_frame, refuse_categories
from gpusel.parallel import Pool

Result = TypeVar("Result")

CHUNK_CELLS = 1 << 21
PEEK_CELLS = 1 << 22
"""How much of a stream is looked at before the first pass."""
# One reader cannot feed more threads than this, and each holds a chunk.
_MOST_THREADS = 6

Roles: TypeAlias = dict[str, Any]
"""The names of the columns that values became: a list for "y", and one for the other keywords."""


class Sample(NamedTuple):
    """Enough of a stream to tell its columns' names and kinds."""

    rows: pd.DataFrame
    late: frozenset[str]
    """The columns that were empty in the first chunk. Their cells here are from later rows."""


class Chunks:
    """A table as a series of pandas frames, which this process reads and its threads reduce."""

    threads: int
    roles: Roles
    """The columns that `y`, `weights` and `offset` became, where they came as values."""
    notices_changes: bool
    """Whether `replay_obstacle` notices every change. If not, passes are compared by checksums."""

    def sample(self) -> Sample:
        """Some first rows, which show the columns' names and kinds before any pass."""
        raise NotImplementedError

    def as_frame(self, rows: pd.DataFrame) -> Frame:
        """The sample's rows, as the Frame in which a call's names are looked up."""
        return Frame(rows)

    def frames(self, spec: Specification) -> Iterator[pd.DataFrame]:
        """All the rows, with at least the spec's columns."""
        raise NotImplementedError

    def map_reduce(
        self,
        function: Callable[[pd.DataFrame, int], Result],
        merge: Callable[[Result, Result], Result],
        spec: Specification,
    ) -> Result:
        """One pass: apply `function` to each chunk on threads, and merge the results in order.

        It gets a frame with at least the spec's columns, and the position of its first row.
        """
        with Pool(min(self.threads, _MOST_THREADS)) as pool:
            # A short queue keeps the reader from filling the memory with chunks that wait.
            results = pool.map(function, _with_starts(self.frames(spec)), queued=1)
            return reduce(merge, results)

    def replay_obstacle(self) -> str | None:
        """Why another pass is impossible and what to do, as the end of a sentence; or else None."""
        raise NotImplementedError

    def for_pickle(self, spec: Specification) -> "Chunks":
        """The same chunks, holding no cell of a column that the spec does not read."""
        return self


def _with_starts(frames: Iterable[pd.DataFrame]) -> Iterator[tuple[pd.DataFrame, int]]:
    """Each frame, with the position of its first row among all the rows."""
    start = 0
    for frame in frames:
        yield frame, start
        start += len(frame)


def sample_of(frames: Iterable[pd.DataFrame]) -> Sample:
    """A Sample of a stream's first chunk, from which the columns' kinds are decided.

    A column that is empty there shows no kind, so it is taken from the first later chunk in which
    it has a value. The search stops after PEEK_CELLS cells.
    """
    frames = iter(frames)
    rows = next(frames, None)
    if rows is None:
        raise InputError("The data has no rows: it gave no chunk, or was used up before.")
    cells_seen = rows.size
    late: set[str] = set()
    while cells_seen < PEEK_CELLS and rows.columns.is_unique:
        empty = rows.columns[rows.isna().all()]
        later = None if empty.empty else next(frames, None)
        if later is None:
            break
        cells_seen += later.size
        late.update(map(str, empty))
        columns = {}
        for name in rows:
            chunk = later if name in empty and name in later else rows
            # Without their labels, the cells of different chunks line up by position.
            columns[name] = chunk[name].reset_index(drop=True)
        rows = pd.DataFrame(columns)
    return Sample(rows, frozenset(late))


def chunk_frame(chunk: Any, start: int) -> pd.DataFrame:
    """A chunk, which is a frame of any library or a matrix, as a pandas DataFrame.

    Unless it is one already, rows without labels are numbered from `start`.
    """
    if isinstance(chunk, pd.DataFrame):
        return chunk
    if is_frame(chunk):
        frame = to_pandas(chunk)
    else:
        frame = numbered_frame(as_matrix("A chunk", chunk, NUMPY))
    if isinstance(frame.index, pd.RangeIndex):
        frame.index = pd.RangeIndex(start, start + len(frame))
    return frame


def name_values(values: dict[str, Any], taken: Container[str]) -> Roles:
    """Names for the columns that `values` will become, when they are joined to each chunk.

    `values` has the arrays or series that were given for "y", "weights" or "offset". A name that is
    `taken` by a column of the data is put in brackets.
    """
    roles: Roles = {}
    for role, value in values.items():
        shape: tuple[int, ...] = getattr(value, "shape", ())
        count = shape[1] if len(shape) == 2 else 1
        if role != "y" and count > 1:
            raise InputError(f"{role} must be one column, but has {count}.")
        # Dask's _meta has the type and the names of its data, but no rows.
        example = value._meta if is_dask(value) else value
        refuse_categories(role, example)
        plain = response_names(example, count, ()) if role == "y" else [role]
        names = [f"({name})" if name in taken else name for name in plain]
        roles[role] = names if role == "y" else names[0]
    return roles


def names_of(role: str, roles: Roles) -> list[str]:
    """The names of the columns that the keyword `role` became, always as a list."""
    return roles[role] if role == "y" else [roles[role]]


def with_values(frame: pd.DataFrame, values: dict[str, Any], roles: Roles) -> pd.DataFrame:
    """The frame with these values as further columns, paired by position.

    `values` has a chunk's "y", "weights" or "offset", and `roles` has their columns' names.
    """
    if not values:
        return frame
    columns: dict[str, Array] = {}
    for role, value in values.items():
        array = as_columns(f"A chunk of {role}", value, len(frame), NUMPY, frame.index)
        columns.update(zip(names_of(role, roles), array.T, strict=True))
    return pd.concat([frame, pd.DataFrame(columns, frame.index)], axis=1)
