"""What a model of each size must beat to be worth finding."""

from typing import NamedTuple

import numpy as np

from gpusel.criteria import Numbers
from gpusel.subsets.goal import Goal
from gpusel.subsets.scale import Scale

UNWANTED = -1.0
"""The limit of a size at which no model is sought. No loss is negative."""


class Limits(NamedTuple):
    """Each array has an entry for each size from 0. Executors share them, so none is changed."""

    keep: np.ndarray
    """A model with a larger loss cannot win."""
    seek: np.ndarray
    """No model with a larger loss is looked for. This is `keep`, less the tolerance."""
    slope: np.ndarray
    shift: np.ndarray
    """These two are the criterion's `Scale.line`."""
    tie: np.ndarray
    """From this loss on, a model wins only if it comes before its size's rival in a tie."""
    shrink: float
    """1 - tolerance."""

    @property
    def sizes(self) -> int:
        """How many sizes the limits cover, counting size 0."""
        return self.keep.shape[-1]

    def below(self, ceiling: np.ndarray) -> "Limits":
        """These limits, lowered to a ceiling for each size."""
        keep = np.minimum(self.keep, ceiling)
        seek = np.minimum(self.seek, ceiling)
        return self._replace(keep=keep, seek=seek)

    def loss_at(self, sizes: np.ndarray | slice, key: Numbers) -> np.ndarray:
        """The loss with which models of these sizes would have this key."""
        return (key - self.shift[sizes]) / self.slope[sizes]


class Cutoffs(NamedTuple):
    """All that an executor is told about the rest of the search."""

    limits: Limits
    rivals: np.ndarray | None
    """(sizes, terms): the members of the model that a tie must come before. They are given once
    ties have become too many to keep."""
    halt: np.ndarray
    """One flag, which all executors of a search share. Once it is set, long steps end at once."""


def first_limits(full_size: Numbers, scale: Scale, goal: Goal) -> Limits:
    """The limits before any model is known: infinite for each size that is wanted.

    For a stack of problems, `full_size` and the scale's arrays have the shape (count, 1). The
    limits then have a row for each problem.
    """
    largest = full_size if goal.max_size is None else np.minimum(goal.max_size, full_size)
    # The limits cover the largest size of any problem, and always the sizes 0 and 1.
    sizes = np.arange(np.asarray(largest).max(initial=1) + 1)
    wanted = (sizes >= goal.min_size) & (sizes <= largest)
    slope = np.ones(wanted.shape)
    shift = np.zeros(wanted.shape)
    if goal.criterion is not None:
        slope[:], shift[:] = scale.line(goal.criterion, sizes)
    # A slope of NaN marks a size at which the criterion is undefined.
    keep = np.where(wanted & ~np.isnan(slope), np.inf, UNWANTED)
    no_ties = np.full(wanted.shape, np.inf)
    return Limits(keep, seek=keep, slope=slope, shift=shift, tie=no_ties, shrink=1 - goal.tolerance)
