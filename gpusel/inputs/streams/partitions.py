"""The partitions of a Dask frame or array, reduced where they are by a tree of merges."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate
from math import isnan
from typing import Any, cast

import dask
import pandas as pd
from dask.delayed import Delayed

from gpusel.blas import serial_blas
from gpusel.errors import InputError, message_of
from gpusel.inputs.design.specification import Specification
from gpusel.inputs.design.unusable import ColumnFaults
from gpusel.inputs.frames.arrays import numbered
from gpusel.inputs.streams.chunks import (
    CHUNK_CELLS,
    Chunks,
    Result,
    Roles,
    Sample,
    chunk_frame,
    name_values,
    names_of,
    sample_of,
    with_values,
)
from gpusel.pieces import piece_length

_MERGED_AT_ONCE = 8


class DaskChunks(Chunks):
    """The partitions of Dask data. Without a client, Dask's current scheduler does the work."""

    notices_changes = False

    def __init__(self, x: Any, values: dict[str, Any], client: Any) -> None:
        """Join the `values` to x as further columns, without computing anything.

        `x` is a Dask frame, series or array. `values` has those of `y`, `weights` and `offset` that
        did not come as names.
        """
        self.client = client
        if hasattr(x, "to_frame") and x.ndim == 1:
            x = x.to_frame()
        if hasattr(x, "columns"):
            self.roles = name_values(values, x.columns)
            self._data = _assigned(x, values, self.roles)
        else:
            x = _matrix(x)
            self.roles = name_values(values, numbered("x", x.shape[1]))
            self._data = _paired(x, values, self.roles)

    def sample(self) -> Sample:
        """A Sample from the start of the first partitions. Only those needed are computed."""
        heads = (self._compute(dask.delayed(_head)(part)) for part in self._parts(None))
        return sample_of(heads)

    def map_reduce(
        self,
        function: Callable[[pd.DataFrame, int], Result],
        merge: Callable[[Result, Result], Result],
        spec: Specification,
    ) -> Result:
        """One pass: a Dask task applies `function` to each partition, and a tree merges them.

        The results keep their order. `spec` says which columns are needed.
        """
        # Inside a partial, the functions are safe from Dask's search for tasks in arguments.
        reduce_one = dask.delayed(partial(_on_partition, function))
        merge_some = dask.delayed(partial(_merged, merge))
        tasks = [reduce_one(part, number) for number, part in enumerate(self._parts(spec.columns))]
        while len(tasks) > 1:
            starts = range(0, len(tasks), _MERGED_AT_ONCE)
            tasks = [merge_some(*tasks[start : start + _MERGED_AT_ONCE]) for start in starts]
        return self._compute(tasks[0])

    def replay_obstacle(self) -> str | None:
        """The reason for a message, if the data is gone or its client is closed; or else None."""
        if self._data is None:
            return "a pickled result keeps no Dask data. Ask before pickling, or fit again."
        if self.client is not None and self.client.status != "running":
            return "the Dask client is closed. Ask while it is open."
        return None

    def _parts(self, columns: Sequence[str] | None) -> list[Delayed]:
        """A delayed pandas frame for each partition, with at least these columns, or all."""
        # A Dask array is already a list of delayed frames. A Dask frame can still drop columns.
        if isinstance(self._data, list):
            return self._data
        wanted = [name for name in self._data.columns if columns is None or str(name) in columns]
        return self._data[wanted].to_delayed()

    def _compute(self, task: Delayed) -> Any:
        """Run a task, on the client if there is one, and wait for its result."""
        return task.compute() if self.client is None else self.client.compute(task).result()


def _head(frame: pd.DataFrame) -> pd.DataFrame:
    """The first rows of a partition, up to CHUNK_CELLS cells, so that a sample stays small."""
    return frame.iloc[: piece_length(frame.shape[1], CHUNK_CELLS)]


def _on_partition(
    function: Callable[[pd.DataFrame, int], Result], frame: pd.DataFrame, number: int
) -> Result:
    """The task that applies a pass's `function` to the partition of this `number`.

    A partition does not know where it starts, so it counts its rows from 0, and any error or fault
    that it finds says which partition it is.
    """
    try:
        with serial_blas():  # Dask runs a partition on each core
            result = function(frame, 0)
    except InputError as error:
        raise InputError(f"In partition {number}: " + message_of(error)) from None
    if isinstance(result, ColumnFaults):
        return cast(Result, result.in_partition(number))
    return result


def _merged(merge: Callable[[Result, Result], Result], *parts: Result) -> Result:
    """The task that merges the results of some neighbouring partitions, in their order."""
    return reduce(merge, parts)


def _assigned(frame: Any, values: dict[str, Any], roles: Roles) -> Any:
    """The Dask frame with the `values` as further columns, under their names in `roles`.

    Each must be a Dask series or frame, which Dask aligns by the index.
    """
    for role, value in values.items():
        if not (dask.is_dask_collection(value) and hasattr(value, "index")):
            raise InputError(f"With a Dask frame, {role} must be a column's name or a Dask series.")
        parts = [value] if value.ndim == 1 else [value[name] for name in value.columns]
        columns = dict(zip(names_of(role, roles), parts, strict=True))
        frame = frame.assign(**columns)
    return frame


def _matrix(array: Any) -> Any:
    """A Dask array as (rows, columns), each of whose blocks has all the columns."""
    if getattr(array, "ndim", None) not in (1, 2):
        raise InputError("Dask data must be a frame, or an array of one or two axes.")
    if array.ndim == 1:
        array = array[:, None]
    # -1 tells Dask to make one block of the whole axis.
    return array.rechunk({1: -1})


def _paired(x: Any, values: dict[str, Any], roles: Roles) -> list[Delayed]:
    """Delayed frames, each of one block of x's rows and the same rows of the values.

    `x` is a Dask matrix. `values` has "y", "weights" or "offset", and `roles` the names of their
    columns. If Dask does not know the blocks' heights, each numbers its rows from 0.
    """
    value_blocks = {role: _blocks_like(x, role, value) for role, value in values.items()}
    # Dask's `chunks` has the blocks' lengths along each axis. NaN means that it does not know them.
    heights = x.chunks[0]
    heights_known = not isnan(x.shape[0])
    starts = list(accumulate(heights, initial=0)) if heights_known else [0] * len(heights)
    make_frame = dask.delayed(partial(_frame, roles))
    frames = []
    for number, block in enumerate(x.to_delayed().ravel()):
        own_values = {role: blocks[number] for role, blocks in value_blocks.items()}
        frames.append(make_frame(block, starts[number], own_values))
    return frames


def _blocks_like(x: Any, role: str, value: Any) -> Sequence[Delayed]:
    """One keyword's values, cut into the same blocks of rows as the Dask array x."""
    import dask.array

    is_series = hasattr(value, "to_dask_array")
    array = _matrix(value.to_dask_array() if is_series else dask.array.asarray(value))
    heights = x.chunks[0]
    # Dask gives NaN for a length that it has not computed. The blocks must then pair as they are.
    lengths_known = not isnan(x.shape[0]) and not isnan(array.shape[0])
    if array.shape[0] == x.shape[0]:
        array = array.rechunk({0: heights})
    elif lengths_known or array.numblocks[0] != len(heights):
        raise InputError(
            f"{role} has {array.shape[0]} rows, but the predictors have {x.shape[0]}. Give "
            "one for each, and call compute_chunk_sizes() where the number is not known."
        )
    return array.to_delayed().ravel()


def _frame(roles: Roles, x: Any, start: int, values: dict[str, Any]) -> pd.DataFrame:
    """The task that makes a frame of one block of x and the same rows of the `values`.

    `roles` has the names of their columns, and `start` is the number of the block's first row.
    """
    return with_values(chunk_frame(x, start), values, roles)
