"""The partitions of a Dask frame or array, reduced where they are by a tree of merges."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate
from math import isnan
from typing import Any, cast

import dask
import pandas as pd

from gpusel.blas import serial_blas
from gpusel.errors import InputError
from gpusel.inputs.design.specification import Specification
from gpusel.inputs.design.unusable import Findings
from gpusel.inputs.frames.arrays import numbered
from gpusel.inputs.streams.chunks import (
    CHUNK_CELLS,
    Chunks,
    Result,
    chunk_frame,
    name_values,
    sample_of,
    with_values,
)

_FAN_IN = 8


class DaskChunks(Chunks):
    """Without a client, Dask's current scheduler does the work."""

    notices_changes = False

    def __init__(self, x: Any, values: dict[str, Any], client: Any) -> None:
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

    def sample(self) -> pd.DataFrame:
        return sample_of(self._compute(dask.delayed(_head)(part)) for part in self._parts(None))

    def map_reduce(
        self,
        function: Callable[[pd.DataFrame, int], Result],
        merge: Callable[[Result, Result], Result],
        spec: Specification,
    ) -> Result:
        # Inside a partial, the functions are safe from Dask's search for tasks in arguments.
        leaf = dask.delayed(partial(_on_partition, function))
        node = dask.delayed(partial(_merged, merge))
        level = [leaf(part, number) for number, part in enumerate(self._parts(spec.columns))]
        while len(level) > 1:
            level = [node(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
        return self._compute(level[0])

    def replay_obstacle(self) -> str | None:
        if self._data is None:
            return "a pickled result keeps no Dask data. Ask before pickling, or fit again."
        if self.client is not None and self.client.status != "running":
            return "the Dask client is closed. Ask while it is open."
        return None

    def _parts(self, columns: Sequence[str] | None) -> list[Any]:
        if isinstance(self._data, list):
            return self._data
        wanted = [c for c in self._data.columns if columns is None or str(c) in columns]
        return self._data[wanted].to_delayed()

    def _compute(self, task: Any) -> Any:
        return task.compute() if self.client is None else self.client.compute(task).result()


def _head(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.iloc[: max(CHUNK_CELLS // max(frame.shape[1], 1), 1)]


def _on_partition(
    function: Callable[[pd.DataFrame, int], Result], frame: pd.DataFrame, number: int
) -> Result:
    try:
        with serial_blas():  # Dask runs a partition on each core
            found: Any = function(frame, 0)
    except InputError as error:
        raise InputError(f"In partition {number}: {error}") from None
    found = found.in_partition(number) if isinstance(found, Findings) else found
    return cast(Result, found)


def _merged(merge: Callable[[Result, Result], Result], *parts: Result) -> Result:
    return reduce(merge, parts)


def _assigned(frame: Any, values: dict[str, Any], roles: dict[str, Any]) -> Any:
    """The frame with the values as columns. Dask aligns them."""
    for role, value in values.items():
        if not (dask.is_dask_collection(value) and hasattr(value, "index")):
            raise InputError(f"With a Dask frame, {role} must be a column's name or a Dask series.")
        parts = [value] if value.ndim == 1 else [value[name] for name in value.columns]
        names = roles[role] if role == "y" else [roles[role]]
        frame = frame.assign(**dict(zip(names, parts, strict=True)))
    return frame


def _matrix(array: Any) -> Any:
    if getattr(array, "ndim", None) not in (1, 2):
        raise InputError("Dask data must be a frame, or an array of one or two axes.")
    return (array[:, None] if array.ndim == 1 else array).rechunk({1: -1})


def _paired(x: Any, values: dict[str, Any], roles: dict[str, Any]) -> list[Any]:
    """Delayed frames, each of one block of x's rows and the same rows of the values."""
    import dask.array

    heights, blocks = x.chunks[0], {}
    known = not isnan(x.shape[0])
    for role, value in values.items():
        array = _matrix(
            value.to_dask_array() if hasattr(value, "to_dask_array") else dask.array.asarray(value)
        )
        if array.shape[0] == x.shape[0]:
            array = array.rechunk({0: heights})
        elif array.numblocks[0] != len(heights) or (known and not isnan(array.shape[0])):
            raise InputError(
                f"{role} has {array.shape[0]} rows, but the predictors have {x.shape[0]}. Give "
                "one for each, and call compute_chunk_sizes() where the number is not known."
            )
        blocks[role] = array.to_delayed().ravel()
    starts = accumulate(heights, initial=0) if known else [0] * len(heights)
    frame = dask.delayed(partial(_frame, roles))
    return [
        frame(block, start, {role: parts[i] for role, parts in blocks.items()})
        for i, (block, start) in enumerate(zip(x.to_delayed().ravel(), starts, strict=False))
    ]


def _frame(roles: dict[str, Any], x: Any, start: int, values: dict[str, Any]) -> pd.DataFrame:
    return with_values(chunk_frame(x, start), values, roles)
