"""`make_design`: every entry point's input, as a Design."""

import io
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpusel.advice import keyword
from gpusel.backend import NUMPY, Backend, choose_backend
from gpusel.errors import InputError, listed
from gpusel.inputs.design.coding import FrameCoding
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.fills import medians
from gpusel.inputs.design.matrix import (
    design_from_matrix,
    explains_itself,
    read_arguments,
    response_names,
)
from gpusel.inputs.design.memory import BorrowedRows, Scan
from gpusel.inputs.design.options import DesignOptions, as_label, as_names, is_names
from gpusel.inputs.design.shift import sample_span
from gpusel.inputs.design.specification import specify
from gpusel.inputs.design.summary import ColumnSummary
from gpusel.inputs.design.terms import Terms
from gpusel.inputs.design.unusable import ColumnFaults
from gpusel.inputs.frames.arrays import as_matrix, is_array, is_numeric, numbered_frame
from gpusel.inputs.frames.frames import Frame, as_frame, is_dask, is_frame, is_row
from gpusel.inputs.frames.table import Argument, Table


def make_design(
    x: Any,
    y: Any = None,
    *,
    data: Any = None,
    backend: Any = None,
    client: Any = None,
    covariance: Any = None,
    ar1: Any = None,
    time: Any = None,
    series: Any = None,
    **keywords: Any,
) -> Design:
    """The Design of `(X, y)`, `(frame, y's name)` or `(formula, data)`, or of a `Given`.

    The keywords are the fields of `DesignOptions`. Data in memory gives rows that are `MemoryRows`.
    """
    formula, source, y = x if isinstance(x, Given) else read_call(x, y, data)
    if isinstance(source, Design):
        return source
    unknown = keywords.keys() - DesignOptions.__dataclass_fields__
    if unknown:
        raise TypeError(f"This function takes no keyword {listed(sorted(unknown))}.")
    if any(each is not None for each in (covariance, ar1, time, series)):
        from gpusel.inputs.covariance import with_correlation

        time = as_label(time)
        series = as_label(series)
        # Columns that order the rows are no candidates. The Design is made first without the
        # correlation, which is then added to it.
        named = [each for each in (time, series) if isinstance(each, str)]
        keywords["reserve"] = [*as_names(keywords.get("reserve")), *named]
        given = Given(formula, in_memory(source, "covariance and ar1"), y)
        design = make_design(given, backend=backend, **keywords)
        return with_correlation(design, covariance, ar1, time, series)
    chosen = choose_backend(backend, source, y)
    options = DesignOptions(backend=chosen, **keywords)
    if is_stream(source, chosen):
        from gpusel.inputs.streams import stream_design

        return stream_design(formula, source, y, options, client)
    return _of_data_in_memory(formula, source, y, options)


def _of_data_in_memory(formula: str | None, source: Any, y: Any, options: DesignOptions) -> Design:
    """The Design of a frame or an array. An array that needs coding is treated as a frame."""
    backend = options.backend
    if formula is None and y is None:
        raise InputError("Say what to explain: give y, or a formula such as 'y ~ .' and its data.")
    if not is_array(source, backend) and is_frame(source):
        frame = as_frame(source)
        return replace(_of_frame(formula, frame, y, options), source=frame)
    if formula is not None or is_names(y):
        raise InputError(
            f"{formula or y!r} names columns, so the data must be a data frame or a file's path, "
            f"not {type(source).__name__}. With arrays, give (X, y)."
        )
    matrix = as_matrix("X", source, backend)
    if is_numeric(matrix) and not options.needs_coding:
        return design_from_matrix(matrix, y, None, options)
    matrix = matrix if isinstance(matrix, np.ndarray) else backend.to_host(matrix)
    return _of_frame(None, Frame(numbered_frame(matrix)), y, options)


class Given(NamedTuple):
    """A call's first arguments, by their roles."""

    formula: str | None
    source: Any
    """The predictors, or the formula's data. A small file is read, and a large one is a stream."""
    y: Any
    """Values, or names of columns. None with a formula."""


def read_call(x: Any, y: Any = None, data: Any = None) -> Given:
    """Tell the formula, the data and the response apart, and open the data if it is a file."""
    formula, source, y = _by_role(x, y, data)
    if isinstance(source, str | os.PathLike | io.IOBase):
        from gpusel.inputs.files import read_chunks

        file = read_chunks(source)
        source = file if file.is_large() else file.whole()
    elif isinstance(source, pd.Series):
        source = source.to_frame("x1" if source.name is None else source.name)
    return Given(formula, source, as_label(y))


def _by_role(x: Any, y: Any, data: Any) -> Given:
    """Find the formula among a call's arguments, if it has one. Text may also be a file's path."""
    # A ~ in the first place is a home folder, as in "~/data.csv".
    looks_like_formula = isinstance(x, str) and "~" in x[1:] and not os.path.exists(x)
    if looks_like_formula or (isinstance(x, str) and data is not None):
        if (y is None) == (data is None):
            raise InputError(f"Give the formula {x!r} its data once, as in (formula, data).")
        return Given(formula=x, source=y if data is None else data, y=None)
    if data is not None:
        raise InputError(keyword("data") + " goes with a formula. Give (formula, data), or (X, y).")
    if isinstance(x, str) and is_frame(y):
        return Given(formula=x, source=y, y=None)
    if isinstance(y, str) and "~" in y and is_frame(x) and y not in as_frame(x):
        return Given(formula=y, source=x, y=None)  # from frame.pipe(gpusel.best_subsets, "y ~ .")
    return Given(formula=None, source=x, y=y)


def is_stream(source: Any, backend: Backend) -> bool:
    """Whether the data comes in chunks: from Dask, a large file, or an iterable of tables."""
    if is_array(source, backend) or isinstance(source, pd.DataFrame):
        return False
    if isinstance(source, list | tuple):
        # A list holds chunks if its first item is a table, or a pair (X, y) that starts with one.
        first = source[0] if source else None
        first = first[0] if isinstance(first, tuple) and first else first
        return (is_frame(first) and not is_row(first)) or len(getattr(first, "shape", ())) == 2
    if is_dask(source):
        return True
    whole = hasattr(source, "shape") or hasattr(source, "__array__") or isinstance(source, range)
    return isinstance(source, Iterable) and not whole and not is_frame(source)


def in_memory(source: Any, who: str) -> Any:
    """The data in memory: a large file is read whole, and other streams are refused.

    `who` names what needs that, for the message.
    """
    if not is_stream(source, NUMPY):
        return source
    from gpusel.inputs.files.table import TableFile

    if not isinstance(source, TableFile):
        raise InputError(
            f"{who} need their rows in memory, but this data comes in chunks. "
            "Give one frame or array: join the chunks, or call .compute() on a Dask collection."
        )
    return source.whole()


def _of_frame(formula: str | None, frame: Frame, y: Any, options: DesignOptions) -> Design:
    """The Design of a frame: read its columns, screen the rows, and learn the coding.

    Without a `formula`, `y` has the response's values or names, and all other columns are
    candidates. If one column is refused, the error names all that cannot be used.
    """
    by_name = formula is not None or is_names(y)
    if not by_name:
        # A response that has the name of one of X's columns is most likely that column.
        for name in response_names(y, 1, frame):
            # pandas numbers the columns of any frame that has no names.
            if name in frame and not name.isdigit() and name not in as_names(options.exclude):
                raise explains_itself(name)
        # A frame that is one matrix of numbers takes the faster way of an array.
        if frame.matrix is not None and not options.named_columns() and not options.needs_coding:
            terms = Terms.singles(frame.names)
            return design_from_matrix(frame.matrix, y, terms, options, frame=frame)
    response, given = read_arguments(None if by_name else y, frame.rows, options, frame)
    left: str | Sequence[str] | Argument = formula or response or as_names(y)
    spec = specify(left, frame, options)
    inputs = [] if formula else options.predictors(frame.names, y)
    try:
        read = spec.read(frame, spec.columns)
        table = Table(read.columns | given, read.positions, read.index)
        scan = Scan(table, spec.screen, options.threads)
        if spec.screen.fills:
            weights = [spec.screen.weights] if spec.screen.weights else []
            numbers = scan.complete([*spec.numeric_candidates, *weights])
            spec = replace(spec, fills=medians(spec, numbers, options.counts))
        summary = ColumnSummary.of(spec, scan.complete(spec.summarised))
        coding = FrameCoding(spec, summary, inputs)
    except InputError as error:
        raise ColumnFaults.of(spec, frame, given=given).explain(spec, error) from None
    # Only a batch lets infinite cells pass, so that option tells one.
    return _of_coding(coding, scan, is_batch=options.keep_infinite)


def _of_coding(coding: FrameCoding, scan: Scan, is_batch: bool) -> Design:
    """The Design of the scanned rows, which are coded now if they are few, and else on demand.

    `is_batch` says that the rows will be split into problems, each of which learns its own knots.
    """
    width = len(coding.terms.column_names) + len(coding.responses)
    # The problems of a batch learn from the uncoded rows, which a copy does not keep.
    needs_uncoded_rows = is_batch and coding.spec.learns_numbers
    rows = scan.rows(coding.block, width, copy=not needs_uncoded_rows)
    if isinstance(rows, BorrowedRows):
        return coding.design(rows, scan.census, lambda: rows.table(sample_span(len(scan.table))))
    design = coding.design(rows, scan.census)
    if design.shift is None:
        return design
    # The copy was coded before the new origins were known.
    return replace(design, rows=scan.rows(coding.block, width))
