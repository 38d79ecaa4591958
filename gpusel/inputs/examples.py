"""Classic data sets, exported from R. `data/README.md` credits them."""

from functools import cache
from importlib.resources import files

import pandas as pd

from gpusel.docstrings import documented
from gpusel.errors import InputError, listed

RESPONSES = {
    "birthwt": "low",
    "grunfeld": "invest",
    "hald": "y",
    "insurance": "Claims",
    "longley": "Employed",
    "mtcars": "mpg",
    "swiss": "Fertility",
}
"""Each example's usual response, which is its last column."""

_WITH_ROW_NAMES = ("mtcars", "swiss")


@documented
def example(name: str) -> pd.DataFrame:
    """A fresh copy of a classic data set, with the response last.

    Parameters
    ----------
    name
        "hald", "longley", "mtcars" or "swiss" for least squares; "grunfeld", a panel of firms;
        "birthwt", whose response is 0 or 1; or "insurance", which counts the claims of a
        number of `Holders`.

    >>> gpusel.example("hald").shape
    (13, 5)
    """
    if name not in RESPONSES:
        raise InputError(f"There is no example {name!r}. Choose one of {listed(RESPONSES)}.")
    return _read(name).copy()


@cache
def _read(name: str) -> pd.DataFrame:
    """An example's table from the package's own files. All calls share it, so copy it."""
    with (files("gpusel.inputs") / "data" / f"{name}.csv").open("rb") as file:
        return pd.read_csv(file, index_col=0 if name in _WITH_ROW_NAMES else None)
