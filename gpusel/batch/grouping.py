"""Sorting a design's rows into groups."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gpusel.errors import InputError
from gpusel.inputs.design.memory import MemoryRows


class Grouping(NamedTuple):
    """Where each group's complete rows are, once they are sorted by group."""

    bounds: np.ndarray
    """(groups + 1,): group g has the sorted rows from bounds[g] up to bounds[g + 1]."""
    offered: np.ndarray
    """(groups,): how many rows the caller gave each group, complete or not."""
    labels: pd.Index
    """The caller's label of each sorted row."""
    is_stack: bool
    """Whether the groups are the designs of a 3-D array, whose labels run on through all."""

    def group_of(self, rows: np.ndarray) -> np.ndarray:
        """The group of each of some sorted rows."""
        # It is the last group that starts at or before the row, which passes over empty groups.
        return np.searchsorted(self.bounds, rows, side="right") - 1

    def labels_within(self, group: int, rows: np.ndarray | int) -> pd.Index:
        """The labels of some of a group's rows, as that group alone would have them.

        `rows` are positions among the sorted rows. The designs of a 3-D array were numbered as one
        long table, so the rows of the earlier designs are taken off.
        """
        labels = self.labels[rows]
        return labels - group * self.offered[0] if self.is_stack else labels


def group_rows(
    rows: MemoryRows, groups: np.ndarray | None, count: int
) -> tuple[Grouping, np.ndarray | None]:
    """The Grouping, and the order that sorts the complete rows; None if they are sorted already.

    `groups` says in which of `count` groups each of the caller's rows is, with -1 for none.
    Without it, the groups are equal runs of rows.
    """
    labels = rows.labels()
    order = None
    if groups is None:
        height = (len(labels) + rows.n_dropped) // count
        offered = np.full(count, height)
        bounds = np.arange(count + 1) * height
        if rows.n_dropped:  # the bounds must count only the complete rows
            bounds = np.searchsorted(rows.positions(), bounds)
    else:
        # Adding 1 puts the rows without a group in bin 0, which is then left out.
        offered = np.bincount(groups + 1, minlength=count + 1)[1:]
        own_groups = groups[rows.positions()]
        is_sorted = own_groups[0] >= 0 and (own_groups[1:] >= own_groups[:-1]).all()
        if not is_sorted:
            without_group = np.count_nonzero(own_groups < 0)  # these sort first, and are left out
            order = np.argsort(own_groups, kind="stable")[without_group:]
            own_groups = own_groups[order]
            labels = labels[order]
        bounds = np.searchsorted(own_groups, np.arange(count + 1))
    if not len(labels):
        raise InputError("No complete row has a group. Fill in the missing labels.")
    return Grouping(bounds, offered, labels, is_stack=groups is None and count > 1), order
