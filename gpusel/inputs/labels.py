"""Labels for a design's rows, such as their clusters, from a column's name or from values."""

from typing import Any

import numpy as np
import pandas as pd

from gpusel.backend import on_device
from gpusel.errors import InputError
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.memory import MemoryRows
from gpusel.inputs.frames.arrays import check_length
from gpusel.inputs.frames.frames import Frame, as_frame, is_frame


def as_labels(role: str, labels: Any, rows: int) -> pd.Index:
    """The values of the keyword `role` as an index, checked to have one label for each row."""
    labels = labels.get() if on_device(labels) else labels
    if np.ndim(labels) == 2 and np.shape(labels)[1] == 1:
        labels = labels.iloc[:, 0] if isinstance(labels, pd.DataFrame) else np.ravel(labels)
    if np.ndim(labels) != 1:
        raise InputError(f"{role} must be a column's name, or one label for each row.")
    check_length(role, labels, rows)
    if isinstance(labels, pd.Index):
        return labels
    plain = isinstance(labels, pd.Series | pd.Categorical | list | tuple)
    return pd.Index(labels if plain else np.asarray(labels))


def cluster_codes(design: Design, cluster: Any, counted: np.ndarray) -> list[np.ndarray]:
    """For each of the one or two ways in the keyword `cluster`, each row's cluster from 0.

    `counted` marks the design's rows of positive weight, and only those get an entry.
    """
    ways = _ways(cluster, len(counted))
    if not 1 <= len(ways) <= 2:
        raise InputError(f"cluster takes one column or two, not {len(ways)}.")
    codes = [number_groups(design, "cluster", way, counted) for way in ways]
    # Clusters are numbered from 0, so that means a single one.
    if any(each.max() == 0 for each in codes):
        raise InputError("cluster has only one label among the rows used. Give at least two.")
    return codes


def _ways(cluster: Any, rows: int) -> list[Any]:
    """Split the keyword `cluster` into its ways of clustering: each a column's name or labels.

    `rows` is the number of rows, which tells a short list of names from a list of labels.
    """
    if isinstance(cluster, list | tuple):
        few = len(cluster) < min(rows, 4)  # a longer list holds a label for each row
        columns = all(isinstance(way, str) or np.ndim(way) == 1 for way in cluster)
        if few and columns:
            return list(cluster)
    if is_frame(cluster):
        frame = as_frame(cluster)
        return [frame.cells(name) for name in frame.names]
    if np.ndim(cluster) == 2:
        return list(np.transpose(cluster))
    return [cluster]


def number_groups(design: Design, role: str, given: Any, counted: np.ndarray) -> np.ndarray:
    """Number the groups that the keyword `role` gives, from 0 in the order that they come.

    `given` is a column's name or a label for each of the caller's rows. The result has an entry for
    each row that `counted` marks.
    """
    if isinstance(given, str):
        given = fitted_frame(design, role, given).cells(given)
    codes, _ = pd.factorize(labels_of_rows(design, role, given)[counted])
    # pandas gives a missing label the code -1.
    if codes.min(initial=0) < 0:
        row = design.rows.labels()[counted][codes.argmin()]
        raise InputError(f"{role} has no label for the row {str(row)!r}. Give each row one.")
    return codes


def fitted_frame(design: Design, role: str, name: str) -> Frame:
    """The frame that was fitted, in which to find the column `name` that keyword `role` gives.

    It is refused if the caller has edited it since, as its rows might no longer be the fit's.
    """
    frame = design.source
    if frame is None:
        raise InputError(
            f"This fit keeps no frame in which to find {name!r}. Give {role} a value for each row "
            "of the data."
        )
    if len(set(frame.names)) < len(frame.names):  # its columns cannot be looked up to compare them
        return frame
    # A Frame keeps the numbers that the fit read, so they show if it has been sorted since.
    for other in frame.names:
        now = frame.cells(other)
        numeric = isinstance(now.dtype, np.dtype) and now.dtype.kind in "iuf"
        if numeric and not np.array_equal(now, frame.numbers(other), equal_nan=True):
            raise InputError(
                f"The data has changed since the fit, so {name!r} may no longer match its rows. "
                f"Fit again, or give {role} the values in the order that was fitted."
            )
    return frame


def labels_of_rows(design: Design, role: str, given: Any) -> pd.Index:
    """The labels of the design's rows, out of those `given` for all the caller's rows.

    They are paired by position, unless a Series has the data's row labels in another order. `role`
    is the keyword that gave them, for messages.
    """
    rows = design.rows
    own = rows.labels()
    is_series = isinstance(given, pd.Series)
    if isinstance(rows, MemoryRows) or not (design.n_dropped or is_series):
        positions = rows.positions() if isinstance(rows, MemoryRows) else slice(None)
        labels = as_labels(role, given, len(own) + design.n_dropped)[positions]
        # Position decides, unless a Series has all the rows' labels, but in other places.
        if not is_series or given.index[positions].equals(own) or not own.isin(given.index).all():
            return labels
    # A stream, or one problem of a batch, knows its rows only by their labels.
    if is_series:
        if given.index.equals(own):
            return pd.Index(given)
        if given.index.is_unique and own.is_unique and own.isin(given.index).all():
            return pd.Index(given.loc[own])
    raise InputError(f"Give {role} as a Series under the data's row labels, which must be unique.")
