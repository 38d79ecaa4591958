"""What every source of chunks has in common."""

from collections.abc import Callable, Container, Iterable, Iterator
from functools import reduce
from typing import Any, TypeVar

import pandas as pd

from gpusel.backend import NUMPY
from gpusel.errors import InputError
from gpusel.inputs.design.matrix import response_names
from gpusel.inputs.design.specification import Specification
from gpusel.inputs.frames.arrays import as_columns, as_matrix, numbered_frame
from gpusel.inputs.frames.frames import is_dask, is_frame, refuse_categories, to_pandas
from gpusel.parallel import Pool

Result = TypeVar("Result")

CHUNK_CELLS = 1 << 21
PEEK_CELLS = 1 << 22
"""How much of a stream is looked at before the first pass."""
# One reader cannot feed more threads than this, and each holds a chunk.
_MOST_THREADS = 6


class Chunks:
    """A table as a series of pandas frames, which this process reads and its threads reduce."""

    threads: int
    roles: dict[str, Any]
    """The columns that `y`, `weights` and `offset` became, where they came as values."""
    notices_changes: bool
    """Whether `replay_obstacle` notices every change. If not, passes are compared by checksums."""

    def sample(self) -> pd.DataFrame:
        """Enough to tell the columns' names and kinds."""
        raise NotImplementedError

    def frames(self, spec: Specification) -> Iterator[pd.DataFrame]:
        raise NotImplementedError

    def map_reduce(
        self,
        function: Callable[[pd.DataFrame, int], Result],
        merge: Callable[[Result, Result], Result],
        spec: Specification,
    ) -> Result:
        """One pass over the spec's columns. `function` also gets its first row's position."""
        with Pool(min(self.threads, _MOST_THREADS)) as pool:
            return reduce(merge, pool.map(function, _with_starts(self.frames(spec)), queued=1))

    def replay_obstacle(self) -> str | None:
        """Why a second pass is impossible, and what to do about it."""
        raise NotImplementedError

    def for_pickle(self, spec: Specification) -> "Chunks":
        """The same chunks, holding no cell of a column that the spec does not read."""
        return self


def _with_starts(frames: Iterable[pd.DataFrame]) -> Iterator[tuple[pd.DataFrame, int]]:
    start = 0
    for frame in frames:
        yield frame, start
        start += len(frame)


def sample_of(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Each column from the first chunk in which it has a value, and so shows its kind.

    `attrs["late"]` has the columns that are not from the first chunk, whose rows do not match.
    """
    frames = iter(frames)
    sample = next(frames, None)
    if sample is None:
        raise InputError("The data has no rows: it gave no chunk, or was used up before.")
    cells, late = sample.size, set[str]()
    while cells < PEEK_CELLS and sample.columns.is_unique:
        blank = sample.columns[sample.isna().all()]
        if blank.empty or (later := next(frames, None)) is None:
            break
        cells += later.size
        late.update(map(str, blank))
        found = {
            name: (later if name in blank and name in later else sample)[name] for name in sample
        }
        sample = pd.DataFrame({name: found[name].reset_index(drop=True) for name in found})
        sample.attrs["late"] = late
    return sample


def chunk_frame(chunk: Any, start: int) -> pd.DataFrame:
    """A frame of any library, or a matrix. Rows without labels are numbered from `start`."""
    if isinstance(chunk, pd.DataFrame):
        return chunk
    frame = (
        to_pandas(chunk) if is_frame(chunk) else numbered_frame(as_matrix("A chunk", chunk, NUMPY))
    )
    if isinstance(frame.index, pd.RangeIndex):
        frame.index = pd.RangeIndex(start, start + len(frame))
    return frame


def name_values(values: dict[str, Any], taken: Container[Any]) -> dict[str, Any]:
    """Names for the columns that `y` (a list of them), `weights` and `offset` will become."""
    roles: dict[str, Any] = {}
    for role, value in values.items():
        count = value.shape[1] if len(getattr(value, "shape", ())) == 2 else 1
        if role != "y" and count > 1:
            raise InputError(f"{role} must be one column, but has {count}.")
        like = value._meta if is_dask(value) else value  # of the same kind and names, but empty
        refuse_categories(role, like)
        plain = response_names(like, count, ()) if role == "y" else [role]
        names = [f"({name})" if name in taken else name for name in plain]
        roles[role] = names if role == "y" else names[0]
    return roles


def with_values(frame: pd.DataFrame, values: dict[str, Any], roles: dict[str, Any]) -> pd.DataFrame:
    """The frame with these values as further columns, paired by position."""
    columns: dict[str, Any] = {}
    for role, value in values.items():
        array = as_columns(f"A chunk of {role}", value, len(frame), NUMPY, frame.index)
        names = roles[role] if role == "y" else [roles[role]]
        columns.update(zip(names, array.T, strict=True))
    return pd.concat([frame, pd.DataFrame(columns, frame.index)], axis=1) if columns else frame
