"""The forms in which R sends a design and new rows. R's positions count from 1."""

from typing import TypedDict

import numpy as np


class Variables(TypedDict):
    """What R's `term_variables` says of a formula that has factors, products or calls."""

    of_term: list[list[str]]
    """For each term, the variables that are multiplied in it."""
    factors: list[str]
    first: list[str]
    """For each term, its first level's name if it is a factor with treatment contrasts, or ""."""
    respelt: dict[str, str]
    """Some variables in a spelling that Python can parse, such as I(x^3) for I(x^degree)."""


class Groups(TypedDict):
    codes: np.ndarray
    """(rows,): each row's group or fold, or 0 if it has none."""
    names: list[str]


class RowOrder(TypedDict, total=False):
    """What R's `row_order` makes of `time` and `series`."""

    time: np.ndarray
    series: np.ndarray
    dated: bool
    """Whether `time` counts days since 1970."""


class SparseCells(TypedDict):
    """The cells of a sparse matrix. These rows and columns count from 0."""

    i: np.ndarray
    j: np.ndarray
    x: np.ndarray


class DesignRequest(TypedDict):
    """What R's `for_python` writes. The rows that R dropped as incomplete are not in it."""

    x: np.ndarray
    """(rows, columns): R's model matrix."""
    y: np.ndarray
    """(rows, responses), or the successes and the failures."""
    weights: np.ndarray | None
    offset: np.ndarray | None
    names: list[str]
    """Those of the columns of `x`."""
    responses: list[str]
    labels: list[str] | None
    """The terms' names, or None if each column is a term under its own name."""
    assign: np.ndarray
    """(columns,): each column's term, or 0 for a column of ones."""
    variables: Variables | None
    intercept: bool
    all_levels: bool
    """Whether a factor has a column for each level, as it has under a penalty."""
    family: str | None
    classes: list[str] | None
    """The two levels that a binomial response had, which are now 0 and 1."""

    rows: np.ndarray | None
    """Where the rows are in the user's data, unless they are all of it."""
    omitted: np.ndarray | None
    """Where the rows that R dropped were."""
    n_dropped: int
    missing: str | None
    batch: bool
    by: Groups | None

    include: list[str] | None
    groups: dict[str, list[str]] | list[list[str]] | None
    conflicts: list[list[str]] | None
    max_vif: float | None
    hierarchy: bool

    covariance: np.ndarray | SparseCells | None
    ar1: float | str | None
    order: RowOrder | None
    backend: str | None
    threads: int | None


class NewRows(TypedDict):
    """What R's `encode` writes."""

    x: np.ndarray
    """(rows, some columns of R's model matrix)."""
    columns: np.ndarray
    """Which columns those are, in ascending order."""
    offset: np.ndarray | None
    unseen: np.ndarray | None
    """Like `x`, with 1 in the cells that are to get the effect of the average level."""
