"""Python's values in the few types that reticulate and rpy2 both carry to R."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gpusel.advice import Message


def plain(value: Any) -> Any:
    """Dicts, lists, strings, numbers, arrays and bytes. R's `inbound` reads the key `pandas`."""
    if value is None or type(value) in (str, float, bool):
        return value
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "iu":
            fits = not value.size or np.abs(value).max() < 2**31
            return value.astype(np.int32 if fits else np.float64)
        return value if value.dtype.kind in "bf" else plain(value.tolist())
    if isinstance(value, pd.Series):
        return {
            "pandas": "series",
            "values": plain(value.to_numpy()),
            "index": _labels(value.index),
        }
    if isinstance(value, pd.DataFrame):
        numbers = all(dtype.kind == "f" for dtype in value.dtypes)
        return {
            "pandas": "matrix" if numbers else "frame",
            "values": value.to_numpy()
            if numbers
            else [_column(c.to_numpy()) for _, c in value.items()],
            "columns": [str(name) for name in value.columns],
            "index": _labels(value.index),
        }
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [item if type(item) is str else plain(item) for item in value]
    if isinstance(value, Message):  # a note, which reads as it does in a printout
        return str(value)
    if isinstance(value, np.generic):
        value = value.item()
    return float(value) if isinstance(value, int) and abs(value) >= 2**31 else value


def _column(values: np.ndarray) -> Any:
    """Text and tuples of terms repeat, and each string costs much more to carry than a number."""
    if values.dtype.kind != "O":
        return plain(values)
    codes, distinct = pd.factorize(values)
    return {"pandas": "coded", "codes": plain(codes + 1), "values": plain(distinct)}


def _labels(index: pd.Index) -> Any:
    """Positions say nothing: R names the rows itself."""
    return None if index.dtype.kind == "i" and index.name is None else plain(index.to_numpy())
