"""Inputs that hold many problems, or that split their rows.

* Many responses: `make_design(..., many=True, keep_missing_responses=True)`. A row then goes only
  if a predictor is missing, and `design.rows.gather().y` has NaN where a response is.
* Groups and folds: `design_in_memory`.
* A stack of matrices: `stacked_design`.
"""

from typing import Any

import numpy as np
import pandas as pd

from gpusel.advice import keyword
from gpusel.errors import InputError
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.memory import MemoryRows
from gpusel.inputs.design.options import as_label
from gpusel.inputs.frames.arrays import check_aligned
from gpusel.inputs.frames.frames import as_frame, is_frame
from gpusel.inputs.frames.table import EXACT_INTEGERS, check_code
from gpusel.inputs.labels import as_labels
from gpusel.inputs.prepare import Given, in_memory, make_design, read_call


def design_in_memory(
    x: Any, y: Any, role: str = "", labels: Any = None, data: Any = None, **keywords: Any
) -> tuple[Design, pd.Index | None]:
    """A Design whose rows can be picked at will, and a label for each of the caller's rows.

    Batches and resampling split the rows by those labels. `x`, `y` and `data` are the first
    arguments of the public function, and `keywords` go to `make_design`.

    `labels` is a value for each row, dropped ones too, or the names of columns, which are then no
    candidates under a formula's dot. Several names give a MultiIndex. Labels keep their types, and
    may be missing. `role` is the keyword that gave them, such as "by", for messages.
    """
    _refuse_correlation(keywords)
    formula, source, y = read_call(x, y, data)
    source = in_memory(source, "Batches and resampling")
    if labels is None:
        return make_design(Given(formula, source, y), **keywords), None
    labels = as_label(labels)
    names = [labels] if isinstance(labels, str) else []
    if is_frame(source):
        source = as_frame(source)
        # A list of text that is shorter than the data holds names, and not a label for each row.
        several = isinstance(labels, list | tuple) and 0 < len(labels) < len(source)
        if several and all(isinstance(label, str) for label in labels):
            names = list(labels)
        values = [source.cells(name) for name in names]
    elif names:
        raise InputError(f"An array has no column {labels!r}. Give {role} a value for each row.")

    design = make_design(Given(formula, source, y), reserve=names, **keywords)
    rows = design.rows
    assert isinstance(rows, MemoryRows)
    if len(names) > 1:
        index: pd.Index = pd.MultiIndex.from_arrays(values, names=names)
    elif names:
        index = pd.Index(values[0], name=names[0])
    else:
        index = as_labels(role, labels, len(rows.positions()) + rows.n_dropped)
        check_aligned(role, labels, source.rows.index if is_frame(source) else None)
    _check_large_codes(index)
    return design, index


def _check_large_codes(labels: pd.Index) -> None:
    """Refuse labels that are floats too large to tell neighbouring whole numbers apart."""
    for level in levels_of(labels):
        if level.dtype == float:
            for code in level[abs(level) >= EXACT_INTEGERS].unique():
                check_code(code)


def _refuse_correlation(keywords: dict[str, Any]) -> None:
    """Refuse the keywords of correlated errors, in a call that splits the rows."""
    if any(keywords.get(name) is not None for name in ("covariance", "ar1", "time", "series")):
        raise InputError(
            "Batches, folds and subsamples take the rows apart as if their errors were "
            "independent, so they take neither covariance nor ar1. For one model of a panel, "
            "search with "
            + keyword("ar1")
            + " and "
            + keyword("series")
            + ". Otherwise fit each problem alone. To cross-validate, leave those out, and give "
            + keyword("forward", True)
            + " or folds that keep correlated rows together."
        )


def levels_of(labels: pd.Index) -> list[pd.Index]:
    """One flat index for each column of labels. A plain index has one."""
    return [labels.get_level_values(level) for level in range(labels.nlevels)]


def number_labels(labels: pd.Index) -> tuple[np.ndarray, pd.Index]:
    """Number the groups of rows that share a label.

    It returns each row's group, which is -1 if any part of its label is missing, and the groups'
    labels in sorted order.
    """
    lacking = np.any([level.isna() for level in levels_of(labels)], axis=0)
    codes = np.full(len(labels), -1)
    codes[~lacking], distinct = labels[~lacking].factorize(sort=True)
    return codes, distinct.set_names(labels.names)


def number_folds(labels: Any, used: np.ndarray) -> tuple[np.ndarray, pd.Index]:
    """The number of the fold of each row that is used, and the folds' labels.

    `labels` is an index with a label for each of the caller's rows, and `used` has the positions of
    those that were not dropped. Each of them needs a label.
    """
    codes, names = number_labels(labels[used])
    if (codes < 0).any():
        # argmin finds the first -1, which is a row without a label.
        row = used[codes.argmin()] + 1
        raise InputError(f"folds has no label for row {row} (counting from 1). Give each row one.")
    if len(names) < 2:
        raise InputError("folds has only one label among the rows used. Give at least two.")
    return codes, names


def stacked_design(x: Any, y: Any, **keywords: Any) -> Design:
    """The Design of x (problems, rows, columns) and y (problems, rows), one problem after another.

    `weights` and `offset` are shaped like y, or have one value for each row of a problem. Row i of
    the Design is in problem `rows.positions()[i] // x.shape[1]`. If `n_dropped` is 0, each part of
    `rows.gather()` can be reshaped into the stack.
    """
    _refuse_correlation(keywords)
    x = x if hasattr(x, "reshape") else np.asarray(x)
    shape = x.shape[:2]

    def flat(name: str, values: Any) -> Any:
        """One value for each row of each problem, along one axis. `name` is for the message."""
        values = values if hasattr(values, "reshape") else np.asarray(values)
        # Either (problems, rows), or (rows,) for values that all the problems share.
        if values.shape not in (shape, shape[1:]):
            raise InputError(
                f"X is a stack of {shape[0]} problems of {shape[1]} rows, so {name} must have "
                f"the shape {shape}, not {values.shape}."
            )
        repeated = values if values.ndim == 2 else values[None].repeat(shape[0], axis=0)
        return repeated.reshape(-1)

    for name in ("weights", "offset"):
        if keywords.get(name) is not None:
            keywords[name] = flat(name, keywords[name])
    return make_design(x.reshape(shape[0] * shape[1], x.shape[2]), flat("y", y), **keywords)
