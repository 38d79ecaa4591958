"""Which of the models that the folds' searches found are tried on the rows held out."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gpusel.batch.search import BatchOutcome
from gpusel.errors import InputError
from gpusel.resampling.cross_validation import mse_and_se
from gpusel.resampling.winners import NO_MODEL, best_at_most, chosen_by_criteria


class Contestants(NamedTuple):
    """The models that predict each fold, by their positions among all that the search found."""

    sizes: np.ndarray
    """Those at which every fold has a model."""
    models: np.ndarray
    """(folds, models): first the best of at most each size, and then any other that is chosen."""
    chosen: np.ndarray
    """(folds, criteria): each criterion's winner, or NO_MODEL."""
    criteria: tuple[str, ...]

    def of_criteria(self, values: np.ndarray) -> np.ndarray:
        """From a (folds, models) array, the (folds, criteria) one of each criterion's choice."""
        # Where each choice is among its fold's `models`. NO_MODEL matches none, and gets the first.
        place = (self.chosen[:, :, None] == self.models[:, None, :]).argmax(axis=2)
        return np.take_along_axis(values, place, axis=1)


def insist(found: BatchOutcome, names: pd.Index) -> None:
    """Raise unless every fold, and the whole data, has a fit.

    The error is a mean over all the folds, so none may fail. `found` has a problem for each fold
    and then one for the whole data, and `names` are the folds' labels.
    """
    if found.status == "interrupted":
        raise KeyboardInterrupt
    # A reason says why a problem has no fit, or is "". A fault of the whole data is told first.
    if found.reasons[-1]:
        raise InputError(found.reasons[-1])
    failed = np.flatnonzero(found.reasons != "")
    if len(failed):
        name = str(names[failed[0]])
        raise InputError(f"The rows without fold {name!r} have no fit. " + found.reasons[failed[0]])


def find_contestants(
    found: BatchOutcome, sizes: np.ndarray, criteria: tuple[str, ...]
) -> Contestants:
    """The models that will predict each fold: its best by size, and by each criterion.

    `found` has a problem for each fold, and last the search of all the rows, whose `sizes` these
    are.
    """
    # (folds, sizes). Here and below, [:-1] drops the search of all the rows.
    by_size = best_at_most(found.outcome.owner, found.outcome.models, sizes)[:-1]
    in_every_fold = (by_size != NO_MODEL).all(axis=0)
    if not in_every_fold.any():
        raise InputError("No allowed size has a model in every fold. Lower min_size.")
    by_size = by_size[:, in_every_fold]

    # A criterion's choice is nearly always among these models, and is otherwise added to them.
    chosen = chosen_by_criteria(found, criteria)[:-1]
    is_among_them = (chosen[:, :, None] == by_size[:, None, :]).any(axis=2)
    is_needed = ((chosen != NO_MODEL) & ~is_among_them).any(axis=0)
    # Where a criterion chooses nothing, any model fills its place. `by_criterion` gives it NaN.
    others = np.where(chosen == NO_MODEL, by_size[:, :1], chosen)[:, is_needed]
    return Contestants(sizes[in_every_fold], np.hstack([by_size, others]), chosen, criteria)


def by_criterion(
    found: BatchOutcome, contestants: Contestants, squares: np.ndarray, weights: np.ndarray
) -> dict[str, list[float]]:
    """For each criterion, the error of letting it choose the model in every fold.

    Each list has the mse, its standard error and the mean size, or NaN if it chose nothing in some
    fold. `squares` is (folds, the contestants' models), with the held-out sums of squares, and
    `weights` has each fold's held-out weight.
    """
    chosen = contestants.chosen
    mse, se = mse_and_se(contestants.of_criteria(squares), weights)
    mean_size = found.outcome.models.size[chosen].mean(axis=0)
    rows = np.column_stack([mse, se, mean_size])
    rows[(chosen == NO_MODEL).any(axis=0)] = np.nan
    return dict(zip(contestants.criteria, rows.tolist(), strict=True))
