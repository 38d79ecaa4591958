"""The keywords `covariance` and `ar1`, checked and fitted to the rows of a Design."""

import operator
import os
import warnings
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gpusel.advice import keyword
from gpusel.backend import NUMPY
from gpusel.errors import InputError, listed
from gpusel.inputs.design.correlation import Autoregression, GivenCovariance
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.rows import Block
from gpusel.inputs.design.timeline import Timeline
from gpusel.inputs.series import read_timeline
from gpusel.memory import check_memory
from gpusel.rounding import MATRIX_NOISE

MOST_DISTANCES = 1000
"""Each different gap in time costs a matrix of its own in every step of the estimate of ar1."""
# Checking and factoring a dense covariance takes the memory of so many copies of it.
_DENSE_COPIES = 4


def with_correlation(
    design: Design, covariance: Any, ar1: Any, time: Any = None, series: Any = None
) -> Design:
    """The Design, whose rows are in memory, with the correlation that these keywords give."""
    if covariance is not None and ar1 is not None:
        raise InputError("Give covariance or ar1, not both.")
    if ar1 is not None:
        return _with_autoregression(design, _checked_ar1(ar1, len(design.responses)), time, series)
    if time is not None or series is not None:
        raise InputError(
            "time and series order the rows for ar1, so give that too. For standard errors alone, "
            "give them to the fit's robust(lags=...)."
        )
    return _with_covariance(design, covariance)


def _with_autoregression(design: Design, rho: float | None, time: Any, series: Any) -> Design:
    """The Design with AR(1) errors. If `rho` is None, the reduction estimates it.

    `rho` is the correlation of neighbouring rows. The keywords `time` and `series` say which rows
    are neighbours. Without them, the rows are one series in their own order.
    """
    counted = _of_positive_weight(design)
    if not counted.any():  # the reduction will refuse a design whose weights are all 0
        return design
    timeline, ordering_phrase = read_timeline(design, time, series, counted)
    # The phrase is empty if neither keyword was given, and the rows' own order then serves.
    if not ordering_phrase:
        return replace(design, correlation=Autoregression(rho))
    _check_distances(design, timeline.take(counted), counted)
    note = f"The rows are {ordering_phrase}."
    return replace(design, correlation=Autoregression(rho, timeline), series_note=note)


def _check_distances(design: Design, timeline: Timeline, counted: np.ndarray) -> None:
    """Refuse times that repeat in a series, and series that cannot serve to estimate ar1.

    `counted` marks the design's rows of positive weight, which are those of `timeline`.
    """
    distances = timeline.distances()
    if not distances.all():
        # A distance of 0 lies between this row and the next in time, which the message names.
        first = distances.argmin()
        rows = design.rows.labels()[counted][timeline.order[first : first + 2]]
        raise InputError(
            f"The rows {listed(map(str, rows))} have the same time in one series. For a panel, "
            "give " + keyword("series") + " the column that tells its series apart."
        )
    # The distance from one series to the next is infinite.
    if np.isinf(distances).all():
        raise InputError("No series has two rows, so ar1 has nothing to correlate.")
    if len(np.unique(distances)) > MOST_DISTANCES:
        raise InputError(
            f"The times have more than {MOST_DISTANCES:,} different gaps. Round them to a longer "
            "step."
        )


def _of_positive_weight(design: Design) -> np.ndarray:
    """(rows,): whether each of the design's rows has a weight above 0."""

    def of_block(block: Block) -> list[np.ndarray]:
        """One block's flags, in a list so that adding the blocks' results joins them."""
        if block.weights is None:
            return [np.ones(len(block.x), dtype=bool)]
        return [design.backend.to_host(block.weights) > 0]

    return np.concatenate(design.rows.map_reduce(of_block, operator.add))


def _with_covariance(design: Design, covariance: Any) -> Design:
    """The Design with a given covariance, cut down to the rows that are used.

    The matrix has a row and a column for each row of the data, even for those that were dropped.
    """
    rows: Any = design.rows
    matrix, names = read_matrix(covariance)
    used = rows.positions()
    # The matrix's order is the number of the caller's rows.
    order = len(used) + design.n_dropped
    if matrix.shape == (order,):  # the variances of independent errors
        matrix = sparse.csc_array(sparse.diags_array(matrix))
    if matrix.shape != (order, order):
        raise InputError(
            f"covariance must be {order} x {order}, with a row and a column for each row of the "
            f"data, incomplete ones included. It is {' x '.join(map(str, matrix.shape))}."
        )
    # Rows are paired by position, so labels that show another order are a likely mistake.
    if names is not None:
        own = pd.Index(names)
        labels = pd.Index(map(str, rows.labels()))
        if not own[used].equals(labels) and labels.isin(own).all():
            raise InputError(
                "covariance has the data's row labels in another order. Put both its axes in "
                "their order, or leave its labels out to pair the rows by position."
            )
    used = used[_of_positive_weight(design)]
    return replace(design, correlation=_standardised(matrix, used)) if len(used) else design


def _checked_ar1(ar1: Any, responses: int) -> float | None:
    """The keyword `ar1` as a correlation, or None if it is to be estimated.

    `responses` is the number of the design's responses.
    """
    if isinstance(ar1, str) and ar1 == "estimate":
        if responses > 1:
            raise InputError(
                keyword("ar1", "estimate")
                + " takes one response. Give ar1 as a number for several."
            )
        return None
    if isinstance(ar1, bool) or not isinstance(ar1, Real) or not abs(float(ar1)) < 1:
        raise InputError(f"ar1 must be 'estimate' or a number above -1 and below 1, not {ar1!r}.")
    return float(ar1)


def read_matrix(given: Any) -> tuple[Any, list[str] | None]:
    """The keyword `covariance` as a matrix or its diagonal, and its rows' names if it has any."""
    try:
        matrix = _read_file(Path(given)) if isinstance(given, str | os.PathLike) else given
        if sparse.issparse(matrix):
            return sparse.csc_array(matrix, dtype=np.float64), None
        labelled = isinstance(matrix, pd.DataFrame | pd.Series)
        named = labelled and not isinstance(matrix.index, pd.RangeIndex)
        names = list(map(str, matrix.index)) if named else None
        cells = np.atleast_1d(NUMPY.asarray(matrix))
        # A single column is the diagonal.
        return cells[:, 0] if cells.shape[1:] == (1,) else cells, names
    except (TypeError, ValueError, OSError) as error:
        wanted = "covariance must be a matrix of numbers, dense or sparse, or a file that holds one"
        raise InputError(f"{wanted}: {str(error).rstrip('.')}.") from error


def _read_file(path: Path) -> Any:
    """The matrix in a file of NumPy, SciPy or Matrix Market, or else in a table of numbers."""
    from scipy.io import mmread

    readers = {".npy": np.load, ".npz": sparse.load_npz, ".mtx": mmread}
    read = readers.get(path.suffix.lower())
    if read is None:
        return _read_square_table(path)
    # SciPy is changing its sparse classes, and either will do.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return read(path)


def _read_square_table(path: Path) -> pd.DataFrame | np.ndarray:
    """A matrix in a table that may have names above it, beside it or both; or its diagonal."""
    from gpusel.inputs.files import read_table

    cells = read_table(path, header=False)
    rows, columns = cells.shape
    corner_is_text = pd.isna(pd.to_numeric(cells.iloc[0, 0], errors="coerce"))
    if columns == 1:
        return read_table(path, header=corner_is_text).to_numpy()

    # The matrix is square, so a line or a column more holds names. With both, the corner is text.
    has_header = rows == columns + 1 or (rows == columns and corner_is_text)
    if has_header:
        cells = read_table(path, header=True)
    # A spare first column has the rows' names. Without one, the header names the rows too.
    if cells.shape[1] == len(cells) + 1:
        cells = cells.set_index(cells.columns[0])
    elif has_header and isinstance(cells.index, pd.RangeIndex) and cells.shape[1] == len(cells):
        cells.index = cells.columns

    # A matrix without names has its rows numbered: from 0 by pandas, and from 1 by R.
    names = list(map(str, cells.index))
    numbers = [str(number) for number in range(len(cells) + 1)]
    is_numbered = names in (numbers[:-1], numbers[1:])
    return cells.set_axis(range(len(cells)) if is_numbered else names)


def _standardised(matrix: Any, used: np.ndarray) -> GivenCovariance:
    """Check a covariance matrix, and split it into variances and a matrix of correlations.

    `matrix` is square, and dense or sparse by columns. Only its rows and columns at the positions
    `used` are checked and kept. The result shares no memory with it.
    """
    is_sparse = sparse.issparse(matrix)
    if not is_sparse:
        # In bytes, of which a cell takes 8.
        need = _DENSE_COPIES * 8 * len(used) ** 2
        advice = "Give it as a sparse matrix, or use ar1."
        check_memory(need, f"A dense covariance of {len(used):,} rows", advice)
    matrix = matrix[:, used][used].tocsc() if is_sparse else matrix[np.ix_(used, used)]
    variances = matrix.diagonal().copy()
    if not np.isfinite(matrix.data if is_sparse else matrix).all():
        raise InputError("covariance has a missing or infinite cell in a row that is used.")
    if variances.min() <= 0:
        raise InputError(
            f"covariance is not positive definite: row {used[variances.argmin()] + 1} (counting "
            f"from 1) has the variance {variances.min():g}."
        )
    scale = variances**-0.5
    if is_sparse:
        # Each stored cell is scaled for its row and for its column.
        matrix.data *= scale[matrix.indices] * scale.repeat(np.diff(matrix.indptr))
    else:
        matrix *= scale
        matrix *= scale[:, None]
    _check_symmetric(matrix, used)
    # Remove the differences of rounding that the check allows.
    matrix = (matrix + matrix.T) / 2
    if is_sparse:
        matrix = matrix.tocsc()
        # Plain arrays, since a saved file cannot hold SciPy's class.
        matrix = matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return GivenCovariance(variances, matrix)


def _check_symmetric(correlations: np.ndarray | sparse.csc_array, used: np.ndarray) -> None:
    """Refuse a matrix of correlations that differs from its transpose by more than rounding.

    `used` has each row's position in the caller's matrix, for the message.
    """
    difference = abs(correlations - correlations.T)
    if difference.max() > MATRIX_NOISE:
        worst_cell = divmod(difference.argmax(), len(used))
        row, column = used[list(worst_cell)] + 1
        raise InputError(
            f"covariance is not symmetric: its cells [{row}, {column}] and [{column}, {row}] "
            "(counting from 1) differ. Give both of its triangles."
        )
