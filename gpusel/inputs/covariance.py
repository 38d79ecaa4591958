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

from gpusel.backend import NUMPY
from gpusel.errors import InputError
from gpusel.inputs.design.correlation import Autoregression, Covariance
from gpusel.inputs.design.design import Design
from gpusel.rounding import MATRIX_NOISE


def with_correlation(design: Design, covariance: Any, ar1: Any) -> Design:
    """For rows in memory."""
    if covariance is not None and ar1 is not None:
        raise InputError("Give covariance or ar1, not both.")
    if ar1 is not None:
        return replace(design, correlation=Autoregression(_checked_ar1(ar1, len(design.responses))))
    rows: Any = design.rows
    (matrix, names), used = read_matrix(covariance), rows.positions()
    order = len(used) + design.n_dropped
    if matrix.shape != (order, order):
        raise InputError(
            f"covariance must be {order} x {order}, with a row and a column for each row of the "
            f"data, incomplete ones included. It is {' x '.join(map(str, matrix.shape))}."
        )
    if names is not None:
        own, labels = pd.Index(names), pd.Index(map(str, rows.labels()))
        if not own[used].equals(labels) and labels.isin(own).all():
            raise InputError(
                "covariance has the data's row labels in another order. Put both its axes in "
                "their order, or leave its labels out to pair the rows by position."
            )
    weights = rows.map_reduce(lambda block: [block.weights], operator.add)
    if weights[0] is not None:
        used = used[np.concatenate([design.backend.to_host(part) for part in weights]) > 0]
    return replace(design, correlation=_standardised(matrix, used)) if len(used) else design


def _checked_ar1(ar1: Any, responses: int) -> float | None:
    if isinstance(ar1, str) and ar1 == "estimate":
        if responses > 1:
            raise InputError("ar1='estimate' takes one response. Give ar1 as a number for several.")
        return None
    if isinstance(ar1, bool) or not isinstance(ar1, Real) or not abs(float(ar1)) < 1:
        raise InputError(f"ar1 must be 'estimate' or a number above -1 and below 1, not {ar1!r}.")
    return float(ar1)


def read_matrix(given: Any) -> tuple[Any, list[str] | None]:
    """The matrix, and the names of its rows if it has any."""
    try:
        matrix = _read_file(Path(given)) if isinstance(given, str | os.PathLike) else given
        if sparse.issparse(matrix):
            return sparse.csc_array(matrix, dtype=np.float64), None
        named = isinstance(matrix, pd.DataFrame) and not isinstance(matrix.index, pd.RangeIndex)
        return np.atleast_1d(NUMPY.asarray(matrix)), list(map(str, matrix.index)) if named else None
    except (TypeError, ValueError, OSError) as error:
        wanted = "covariance must be a matrix of numbers, dense or sparse, or a file that holds one"
        raise InputError(f"{wanted}: {str(error).rstrip('.')}.") from error


def _read_file(path: Path) -> Any:
    from scipy.io import mmread

    readers = {".npy": np.load, ".npz": sparse.load_npz, ".mtx": mmread}
    if read := readers.get(path.suffix.lower()):
        # SciPy is changing its sparse classes, and either will do.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return read(path)
    from gpusel.inputs.files import read_table

    # The matrix is square, so a line or a column more holds names. With both, the corner is text.
    cells = read_table(path, header=False)
    rows, columns = cells.shape
    both = rows == columns and pd.isna(pd.to_numeric(cells.iloc[0, 0], errors="coerce"))
    if header := both or rows == columns + 1:
        cells = read_table(path, header=True)
    if cells.shape[1] == len(cells) + 1:
        cells = cells.set_index(cells.columns[0])
    elif header and isinstance(cells.index, pd.RangeIndex) and cells.shape[1] == len(cells):
        cells.index = cells.columns
    # pandas and R number the rows of a matrix that has no names.
    numbers = [str(number) for number in range(len(cells) + 1)]
    names = list(map(str, cells.index))
    return cells.set_axis(range(len(cells)) if names in (numbers[:-1], numbers[1:]) else names)


def _standardised(matrix: Any, used: np.ndarray) -> Covariance:
    """Only the rows that are used need to be sound. The result shares no memory with `matrix`."""
    is_sparse = sparse.issparse(matrix)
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
        matrix.data *= scale[matrix.indices] * scale.repeat(np.diff(matrix.indptr))
    else:
        matrix *= scale
        matrix *= scale[:, None]
    difference = abs(matrix - matrix.T)
    if difference.max() > MATRIX_NOISE:
        row, column = used[list(divmod(difference.argmax(), len(used)))] + 1
        raise InputError(
            f"covariance is not symmetric: its cells [{row}, {column}] and [{column}, {row}] "
            "(counting from 1) differ. Give both of its triangles."
        )
    del difference
    matrix = (matrix + matrix.T) / 2
    if is_sparse:
        matrix = matrix.tocsc()
        matrix = matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return Covariance(variances, matrix)
