"""`cross_validate` for a logistic or Poisson search."""

from typing import Any

import numpy as np

from gpusel.batch.search import warn_if_late
from gpusel.criteria import LIKELIHOODS
from gpusel.errors import InputError
from gpusel.glm.families import Family
from gpusel.parallel import thread_map
from gpusel.resampling import splits
from gpusel.resampling.contestants import by_criterion, find_contestants, insist
from gpusel.resampling.cross_validation import HeldOut, count_constant
from gpusel.resampling.family_held_out import FoldScores, score_fold
from gpusel.resampling.family_rows import read_family_rows
from gpusel.resampling.family_validation import GlmCrossValidation
from gpusel.subsets.goal import Effort, Goal


def cross_validate_family(
    x: Any, y: Any, given: dict[str, Any], goal: Goal, effort: Effort, request: splits.FoldRequest
) -> GlmCrossValidation:
    """Search each fold's training rows, and score the models by their held-out deviance.

    `x` and `y` are the data of `cross_validate`, and `given` has its keywords.
    """
    data, labels = read_family_rows(x, y, given, goal, request.labels)
    rows = data.rows
    design = data.whole.design
    family = data.whole.response.family
    with design.naming_gaps():
        strata = _strata(family, rows.y)
        assigned = request.assign(design, data.whole.factor, rows.prior, labels, strata)
    count = len(assigned.names)
    # `prior` has each row's weight times its number of trials. A row with 0 takes no part.
    counted = np.flatnonzero(rows.prior > 0)
    held_out_rows = [assigned.held_out(fold) for fold in range(count)]

    def training_rows(fold: int) -> np.ndarray:
        """The positions of a fold's training rows. The problem after the last fold has all rows."""
        return assigned.training(fold, counted) if fold < count else counted

    # All the rows are searched as one more problem, whose number is `count`.
    found = data.search(training_rows, count + 1, goal, effort)
    with design.naming_gaps():
        insist(found, assigned.names)
    warn_if_late(found.status, effort, stacklevel=3)
    selection = data.whole.selection(goal, found.outcome.outcome(count))
    sizes = selection.outcome.models.size.astype(np.int64)
    contestants = find_contestants(found, sizes, LIKELIHOODS)

    def score(fold: int) -> FoldScores:
        """Fit one fold's contestants to its training rows, and score them on those held out."""
        members = found.outcome.models.members[contestants.models[fold]]
        training = rows.take(training_rows(fold))
        return score_fold(design, family, training, rows.take(held_out_rows[fold]), members)

    scores = list(thread_map(score, range(count), effort.threads))
    deviances = np.array([each.deviances for each in scores])
    aucs = np.array([each.aucs for each in scores])
    fold_weights = np.array([rows.prior[own].sum() for own in held_out_rows])
    criteria = by_criterion(found, contestants, deviances, fold_weights)
    if family.is_binomial:
        of_criteria = _mean_auc(contestants.of_criteria(aucs), fold_weights)
        for values, auc in zip(criteria.values(), of_criteria.tolist(), strict=True):
            # A criterion that chose nothing in some fold has no error, and so no AUC.
            values.append(np.nan if np.isnan(values[0]) else auc)

    # The best models of each size come first among the contestants.
    by_size = slice(len(contestants.sizes))
    if np.isinf(deviances[:, by_size].sum(axis=0)).all():
        raise InputError(
            "At every size, some fold's model is separated, and is certain and wrong. So no "
            "held-out deviance is finite. Pool rare levels, or allow smaller models."
        )
    positions = np.concatenate(held_out_rows)
    held_out = HeldOut(
        rows=positions,
        folds=np.arange(count).repeat([len(own) for own in held_out_rows]),
        observed=rows.y[positions],
        predicted=np.concatenate([each.means[:, by_size] for each in scores]),
    )
    return GlmCrossValidation(
        selection,
        contestants.sizes,
        deviances[:, by_size],
        fold_weights,
        assigned.names,
        assigned.fold_of,
        sum(each.n_unseen for each in scores),
        found.status,
        n_proved=int(found.proved[:count].sum()),
        by_criterion=criteria,
        held_out=held_out,
        constant_in=count_constant(selection, np.array([each.was_constant for each in scores])),
        aucs=_mean_auc(aucs[:, by_size], fold_weights),
        n_separated=np.sum([each.separated[by_size] for each in scores], axis=0),
    )


def _strata(family: Family, y: np.ndarray) -> np.ndarray:
    """Each row's stratum, so that the deal gives every fold its share of the events.

    It is 0 for a row without events, 2 for one whose trials all succeed, and 1 for any other.
    """
    # `largest_mean` is 1 for a binomial response. Counts have no limit, so none is in stratum 2.
    return np.select([y == 0, y == family.largest_mean], [0, 2], default=1)


def _mean_auc(aucs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each model's mean AUC, over the folds that have one.

    `aucs` is (folds, models), and `weights` has each fold's held-out weight.

    The rows of different folds are not ranked together, since different models predicted them.
    """
    # Whether a fold has an AUC depends only on its rows, so the first model tells for all.
    has_auc = ~np.isnan(aucs[:, 0])
    if not has_auc.any():
        return np.full(aucs.shape[1], np.nan)
    return np.average(aucs[has_auc], axis=0, weights=weights[has_auc])
