"""What every Coding shares: reading the new data of a prediction, and writing a formula."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpusel.advice import keyword
from gpusel.backend import NUMPY, Array, Backend
from gpusel.errors import InputError, listed
from gpusel.inputs.frames.arrays import as_array, as_vector
from gpusel.inputs.frames.frames import Frame, as_frame, is_dask, is_frame, is_row


def read_if_path(new: Any) -> Any:
    """The whole table of a file, if `new` is a path. Anything else is returned as it is."""
    if not isinstance(new, str | os.PathLike):
        return new
    from gpusel.inputs.files import read_chunks

    return read_chunks(new).whole()


def new_frame(new: Any, inputs: Sequence[str]) -> Frame:
    """The rows to predict, in whatever form they came, as a Frame.

    An array's columns get the names `inputs`. That is empty if the fit had no order of columns.
    """
    new = read_if_path(new)
    if isinstance(new, pd.Series) and len(inputs) != 1:  # one row, with names for labels
        new = pd.DataFrame([new.to_dict()], index=None if new.name is None else [new.name])
    elif is_row(new):
        new = [new]
    if is_frame(new):
        return as_frame(new)
    if is_dask(new) or (isinstance(new, Iterable) and not hasattr(new, "__len__")):
        raise InputError(
            "predict takes rows that are in memory, but this data comes in chunks. Call it on each "
            "chunk, or through map_partitions on a Dask frame."
        )
    if not inputs:
        raise InputError("The model came from a formula, so new data must be a data frame.")
    index = new.index if isinstance(new, pd.Series) else None
    return Frame(pd.DataFrame(new_matrix(new, inputs, NUMPY), index, list(inputs), copy=False))


def new_matrix(new: Any, inputs: Sequence[str], backend: Backend) -> Array:
    """New data as (rows, inputs). An array of one axis is one row, unless there is one input."""
    matrix = as_array("The new data", new, backend)
    if matrix.ndim == 1:
        matrix = matrix[:, None] if len(inputs) == 1 else matrix[None, :]
    if matrix.shape[1] != len(inputs):
        raise InputError(
            f"The new data has {matrix.shape[1]} columns, but the fit had {len(inputs)}: "
            f"{listed(inputs)}. Give them all, or a frame that names the model's own."
        )
    return matrix


def new_offset(
    offset: Any, rows: int, needed: bool, backend: Backend, frame: Frame | None = None
) -> Array | None:
    """The offset of the rows to predict, as a vector of length `rows`, or None.

    The caller's `offset` is values, one value for all, or the name of a column of `frame`. `needed`
    says that the fit's offset came as values, so that the new data cannot supply it.
    """
    if offset is None:
        if needed:
            raise InputError(
                "The fit's offset came as values, so pass "
                + keyword("offset")
                + " for the new rows."
            )
        return None
    if isinstance(offset, str) and frame is not None:
        offset = frame.numbers(offset)
    elif isinstance(offset, int | float):
        offset = np.full(rows, offset)
    index = None if frame is None else frame.rows.index
    return backend.asarray(as_vector("offset", offset, rows, backend, index))


def write_formula(responses: Sequence[str], terms: Sequence[str], intercept: bool) -> str:
    """Join responses and terms, which are already in R's spelling, into a formula."""
    left = responses[0] if len(responses) == 1 else f"cbind({', '.join(responses)})"
    if not terms:
        # R writes y ~ 1 for the intercept alone, and y ~ 0 for no term at all.
        return f"{left} ~ {int(intercept)}"
    return f"{left} ~ {' + '.join(terms)}{'' if intercept else ' - 1'}"
