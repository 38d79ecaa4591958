"""R inside Python. Values cross as reticulate would carry them, so one R package serves both."""

from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from gpusel.docstrings import documented

_HERE = Path(__file__).parent
_HOW_TO_GET_R = (
    "This needs R and rpy2 ({reason}). Get both with `conda install -c conda-forge r-base r-leaps "
    "r-mass rpy2`, or install R from r-project.org and then, in a checkout of gpusel, "
    '`pip install ".[r]"`.'
)


@documented
def expose() -> None:
    """Attach gpusel's R functions to the R that rpy2 runs, as `library(gpusel)` would.

    They call this Python, so neither the R package nor reticulate has to be installed.

    >>> gpusel.r.expose()
    """
    # A wheel carries a copy of the R package; a checkout has the original.
    folder = _HERE / "r_bridge"
    if not folder.is_dir():
        folder = _HERE.parents[1] / "r_bridge"
    r_script("expose.R")["expose"](str(folder), _transport())


@cache
def start_r() -> ModuleType:
    """rpy2's low-level interface, with R running."""
    try:
        from rpy2 import rinterface

        rinterface.initr()
    except Exception as error:  # without an R, rpy2 fails in several ways
        raise ModuleNotFoundError(_HOW_TO_GET_R.format(reason=error), name="rpy2") from error
    return rinterface


@cache
def r_script(name: str) -> Any:
    """Run one of this folder's R files, once, and give the environment that it fills.

    The file's functions are then looked up there by name, and stay out of the user's workspace.
    """
    base = start_r().baseenv
    functions = base["new.env"](parent=start_r().baseenv)
    base["sys.source"](str(_HERE / name), functions)
    return functions


@cache  # R holds only a pointer to the function, so the cache keeps it alive
def _transport() -> Any:
    """`entry.call` as an R function, which the R package calls in place of reticulate."""
    from gpusel.r.entry import call, failure

    def transport(action: Any, request: Any) -> Any:
        """Answer one request from R. Both arguments and the reply are R's objects."""
        try:
            return to_r(call(from_r(action), from_r(request)))
        except Exception as error:  # rpy2 would turn it into NULL
            return to_r(failure(error))

    return start_r().rternalize(transport)


def from_r(value: Any) -> Any:
    """An R object as Python's value, converted as reticulate would convert it.

    NULL becomes None, a named list a dict, and any other list a list. A vector with `dim` becomes
    an array, and one without becomes a list or, if it has one element, a scalar. An array is a
    read-only view of R's memory, so R must keep it alive.
    """
    r = start_r()
    if value.typeof == r.RTYPES.NILSXP:
        return None
    attributes = value.list_attrs()
    if value.typeof == r.RTYPES.VECSXP:
        items = [from_r(item) for item in value]
        return dict(zip(value.names, items, strict=True)) if "names" in attributes else items
    if value.typeof == r.RTYPES.RAWSXP:
        return np.asarray(value)  # of all vectors, only these have no memoryview()
    if "dim" not in attributes:
        return value[0] if len(value) == 1 else list(value)
    array = np.asarray(value.memoryview()) if len(value) else np.empty(tuple(value.do_slot("dim")))
    array.flags.writeable = False
    is_logical = value.typeof == r.RTYPES.LGLSXP  # R keeps those as integers
    return array != 0 if is_logical else array


def to_r(value: object) -> Any:
    """The R object of a value that `values.plain` gave."""
    r = start_r()
    if value is None:
        return r.NULL
    if isinstance(value, dict):
        items = r.ListSexpVector([to_r(item) for item in value.values()])
        items.names = r.StrSexpVector(list(value))
        return items
    if isinstance(value, str):
        return r.StrSexpVector([value])
    if isinstance(value, bytearray):
        return r.ByteSexpVector.from_memoryview(memoryview(value))
    if isinstance(value, list):
        if value and all(isinstance(item, str) for item in value):
            return r.StrSexpVector(value)
        return r.ListSexpVector([to_r(item) for item in value])
    return _array_to_r(np.asarray(value))


def _array_to_r(array: np.ndarray) -> Any:
    """An array of numbers or truth values, of any shape, as an R vector or array of that type.

    R lays an array out column by column, and keeps both integers and truth values as C's int.
    """
    r = start_r()
    # NumPy's kinds are "b" for truth values and "i" for integers.
    if array.dtype.kind == "b":
        vector_type = r.BoolSexpVector
    elif array.dtype.kind == "i":
        vector_type = r.IntSexpVector
    else:
        vector_type = r.FloatSexpVector
    cell_type = np.float64 if vector_type is r.FloatSexpVector else np.intc
    vector = vector_type.from_memoryview(array.astype(cell_type, copy=False).ravel("F").data)
    if array.ndim > 1:
        vector.do_slot_assign("dim", r.IntSexpVector(array.shape))
    return vector
