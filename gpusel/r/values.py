"""Python's values in the few types that reticulate and rpy2 both carry to R."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gpusel.advice import Message

# R's integers have 32 bits, so a larger one crosses as a real number.
_INTEGER_LIMIT = 2**31


def plain(value: Any) -> Any:
    """A value in the types that can cross to R: dicts, lists, strings, numbers, arrays and bytes.

    A series or a frame becomes a dict whose key `pandas` says what it was, from which R's `inbound`
    builds the R object.
    """
    if value is None or type(value) in (str, float, bool):
        return value
    if isinstance(value, np.ndarray):
        return _array(value)
    if isinstance(value, pd.Series):
        values = _array(value.to_numpy())
        return {"pandas": "series", "values": values, "index": _labels(value.index)}
    if isinstance(value, pd.DataFrame):
        return _frame(value)
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [item if type(item) is str else plain(item) for item in value]
    if isinstance(value, Message):  # a note, which reads as it does in a printout
        return str(value)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, int) and abs(value) >= _INTEGER_LIMIT:
        return float(value)
    return value


def _array(values: np.ndarray) -> np.ndarray | list[Any]:
    """An array in a form that can cross to R.

    Integers become R's 32-bit ones if they fit, and otherwise real numbers. Real numbers and truth
    values stay as they are, and anything else, such as text, becomes a list.
    """
    # NumPy's kinds: "i" and "u" are integers, "b" truth values, and "f" real numbers.
    if values.dtype.kind in "iu":
        are_small = not values.size or np.abs(values).max() < _INTEGER_LIMIT
        return values.astype(np.int32 if are_small else np.float64)
    if values.dtype.kind in "bf":
        return values
    return plain(values.tolist())


def _frame(frame: pd.DataFrame) -> dict[str, Any]:
    """A frame as a dict of its values and labels, which R's `inbound` puts together again.

    A frame of real numbers becomes a matrix in R, and any other a data frame.
    """
    axes = {"columns": [str(name) for name in frame.columns], "index": _labels(frame.index)}
    if all(dtype.kind == "f" for dtype in frame.dtypes):
        return {"pandas": "matrix", "values": frame.to_numpy(), **axes}
    columns = [_column(column.to_numpy()) for _, column in frame.items()]
    return {"pandas": "frame", "values": columns, **axes}


def _column(values: np.ndarray) -> Any:
    """One column of a frame, for R. A column of objects goes as its distinct values and codes.

    Text and tuples of terms repeat, and each string costs much more to carry than a number.
    """
    if values.dtype.kind != "O":
        return _array(values)
    codes, distinct = pd.factorize(values)
    # R indexes the distinct values by these codes, counting from 1.
    return {"pandas": "coded", "codes": _array(codes + 1), "values": plain(distinct)}


def _labels(index: pd.Index) -> np.ndarray | list[Any] | None:
    """An index as the row names for R, or None if it only numbers the rows, as R does itself."""
    are_positions = index.dtype.kind == "i" and index.name is None
    return None if are_positions else _array(index.to_numpy())
