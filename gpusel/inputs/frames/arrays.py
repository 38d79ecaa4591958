"""Arguments that are arrays, read without a copy."""

import sys
from collections.abc import Sized
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from gpusel.backend import Array, Backend, on_device
from gpusel.errors import InputError
from gpusel.inputs.frames.frames import Frame, is_frame, refuse_categories


def as_array(name: str, values: Any, backend: Backend) -> Array:
    """An array of one or two axes. It stays on the device if it is there, and keeps its type.

    `name` is what messages call the argument `values`.
    """
    if not is_array(values, backend):
        values = _on_host(name, values)
    if values.dtype.kind == "c":
        raise InputError(f"{name} holds complex numbers. Give their real and imaginary parts.")
    if values.ndim not in (1, 2):
        raise InputError(f"{name} must have one or two axes, but has the shape {values.shape}.")
    return values


def as_matrix(name: str, values: Any, backend: Backend) -> Array:
    """The argument `name` as a (rows, columns) array. One of one axis becomes one column."""
    array = as_array(name, values, backend)
    return array[:, None] if array.ndim == 1 else array


def numbered_frame(matrix: np.ndarray) -> pd.DataFrame:
    """A (rows, columns) matrix as a DataFrame with the names x1, x2, ..., without a copy."""
    return pd.DataFrame(matrix, columns=list(numbered("x", matrix.shape[1])), copy=False)


def is_numeric(values: Array) -> bool:
    """Whether an array's type is for real numbers or truth values."""
    return values.dtype.kind in "biuf"


def is_array(values: Any, backend: Backend) -> bool:
    """Whether this is a plain array, on the host or on the back end's device."""
    if type(values) is np.ndarray:
        # An array with named fields counts as a frame.
        return values.dtype.names is None
    return backend.name != "numpy" and isinstance(values, type(backend.xp.empty(0)))


def _on_host(name: str, values: Any) -> np.ndarray:
    """The argument `name` as a NumPy array, with NaN for masked cells. Sparse ones are refused."""
    if on_device(values):
        return values.get()
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(np.float64), np.nan)
    sparse = sys.modules.get("scipy.sparse")  # whoever has a sparse matrix has imported it
    if sparse is not None and sparse.issparse(values):
        raise InputError(f"{name} is a sparse matrix. Pass {name}.toarray().")
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InputError(f"The rows of {name} differ in length. Give a rectangle.") from error


@lru_cache(maxsize=16)
def numbered(stem: str, count: int) -> tuple[str, ...]:
    """Names such as x1, x2, ..."""
    return tuple(f"{stem}{j}" for j in range(1, count + 1))


def as_columns(
    name: str, values: Any, rows: int, backend: Backend, index: pd.Index | None = None
) -> Array:
    """An argument with numbers for each of the predictors' `rows`, as (rows, columns).

    It serves y, weights and offsets, and `name` says which, for messages. `index` has the
    predictors' row labels, if they have any, which those of `values` must not contradict.
    """
    if is_array(values, backend):
        array = as_matrix(name, values, backend)
    elif is_frame(values):
        frame = Frame(values)
        array = np.empty((len(frame), len(frame.names)), order="F")
        for j, column in enumerate(frame.names):
            frame.refuse_categories(column)
            array[:, j] = frame.numbers(column)
    else:
        refuse_categories(name, values)
        array = as_matrix(name, values, backend)
    check_length(name, array, rows)
    check_aligned(name, values, index)
    if is_numeric(array):
        return array
    # Text and Python's objects are read by the same rules as a frame's columns.
    return np.column_stack([Frame({name: column}).numbers(name) for column in array.T])


def as_vector(
    name: str, values: Any, rows: int, backend: Backend, index: pd.Index | None = None
) -> Array:
    """Like `as_columns`, for an argument of one column. The result is (rows,)."""
    array = as_columns(name, values, rows, backend, index)
    if array.shape[1] != 1:
        raise InputError(f"{name} must be one column, not {array.shape[1]}.")
    return array[:, 0]


def check_length(name: str, values: Sized, rows: int) -> None:
    """Refuse the argument `name` unless it has a value for each of the predictors' `rows`."""
    if len(values) != rows:
        raise InputError(
            f"{name} has the length {len(values)}, but the predictors have {rows} rows. Give one "
            "value for each."
        )


def check_aligned(name: str, values: object, index: pd.Index | None) -> None:
    """Refuse the pandas argument `name` if it has the predictors' `index` in another order.

    Rows are paired by position, which would then pair the wrong ones.
    """
    if index is None or not isinstance(values, pd.Series | pd.DataFrame):
        return
    if not values.index.equals(index) and values.index.isin(index).all():
        raise InputError(
            f"{name} has the predictors' row labels in another order. Put it in their order "
            "with .loc, or pass .to_numpy() to pair the rows by position."
        )
