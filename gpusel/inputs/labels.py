"""Labels that are given after a fit, matched to its rows."""

from typing import Any

import numpy as np
import pandas as pd

from gpusel.errors import InputError
from gpusel.inputs.batches import as_labels
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.memory import MemoryRows
from gpusel.inputs.frames.frames import Frame


def cluster_codes(design: Design, cluster: Any, counted: np.ndarray) -> np.ndarray:
    """A number from 0 for the cluster of each of the `counted` rows."""
    pair = isinstance(cluster, list | tuple) and len(cluster) == 2 < len(counted)
    if pair and all(isinstance(name, str) for name in cluster):
        raise InputError("cluster takes one column: there is no two-way clustering.")
    if isinstance(cluster, str):
        if design.source is None:
            raise InputError(
                f"This fit keeps no frame in which to find {cluster!r}. Give cluster a label for "
                "each row of the data."
            )
        cluster = _column(design.source, cluster)
    labels = _of_rows(design, cluster)[counted]
    codes, distinct = pd.factorize(labels)
    if codes.min() < 0:
        row = design.rows.labels()[counted][codes.argmin()]
        raise InputError(f"cluster has no label for the row {str(row)!r}. Give each row one.")
    if len(distinct) < 2:
        raise InputError("cluster has only one label among the rows used. Give at least two.")
    return codes


def _column(frame: Frame, name: str) -> pd.Series:
    """A Frame keeps the numbers that the fit read, so they show if it has been sorted since."""
    for other in frame.names if len(set(frame.names)) == len(frame.names) else ():
        now = frame.cells(other)
        numeric = isinstance(now.dtype, np.dtype) and now.dtype.kind in "iuf"
        if numeric and not np.array_equal(now, frame.numbers(other), equal_nan=True):
            raise InputError(
                f"The data has changed since the fit, so {name!r} may no longer match its rows. "
                "Fit again, or give cluster the labels in the order that was fitted."
            )
    return frame.cells(name)


def _of_rows(design: Design, given: Any) -> pd.Index:
    rows, own = design.rows, design.rows.labels()
    if isinstance(rows, MemoryRows) or (not design.n_dropped and not isinstance(given, pd.Series)):
        positions = rows.positions() if isinstance(rows, MemoryRows) else slice(None)
        labels = as_labels("cluster", given, len(own) + design.n_dropped)[positions]
        theirs = given.index[positions] if isinstance(given, pd.Series) else own
        if theirs.equals(own) or not own.isin(given.index).all():
            return labels
    # A stream, or one problem of a batch, knows its rows only by their labels.
    if isinstance(given, pd.Series):
        if given.index.equals(own):
            return pd.Index(given)
        if given.index.is_unique and own.is_unique and own.isin(given.index).all():
            return pd.Index(given.loc[own])
    raise InputError("Give cluster as a Series under the data's row labels, which must be unique.")
