"""`cross_validate`, in which every fold chooses its own subsets."""

from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd

from gpusel.advice import keyword
from gpusel.api.arguments import read_search
from gpusel.batch.search import BatchOutcome, Request, search, warn_if_late
from gpusel.criteria import NAMES
from gpusel.docstrings import documented
from gpusel.errors import InputError, true_or_false, whole_number
from gpusel.inputs.batches import design_in_memory
from gpusel.inputs.design.design import Design
from gpusel.keywords import ToleranceKeywords, for_design, with_defaults
from gpusel.least_squares.engine import LinearEngine
from gpusel.least_squares.problem import make_problem
from gpusel.reduction import factors
from gpusel.reduction.factor import Factor
from gpusel.reduction.reduce import reduce_design
from gpusel.resampling import splits
from gpusel.resampling.cross_validation import CrossValidation, HeldOut, mse_and_se
from gpusel.resampling.fold_rows import FoldRows, make_fold_rows
from gpusel.resampling.held_out import held_out_errors
from gpusel.resampling.winners import NO_MODEL, best_at_most, chosen_by_criteria
from gpusel.results.linear_subsets.selection import LinearSelection
from gpusel.subsets.solve import check_goal

MOST_CELLS = 1 << 27
"""How many numbers the Factors of all the folds may hold."""


class _Contestants(NamedTuple):
    """The models that predict each fold, by their positions among all that the search found."""

    sizes: np.ndarray
    """Those at which every fold has a model."""
    models: np.ndarray
    """(folds, models): first the best of at most each size, and then any other that is chosen."""
    chosen: np.ndarray
    """(folds, criteria): each criterion's winner, or NO_MODEL."""


class _Outcome(NamedTuple):
    squares: np.ndarray
    """(folds, models): the weighted sums of squared errors."""
    held_out: HeldOut
    n_unseen: int


@documented
def cross_validate(
    X: Any,
    y: Any = None,
    *,
    folds: Any = 10,
    seed: int | None = 0,
    forward: bool = False,
    **keywords: Unpack[ToleranceKeywords],
) -> CrossValidation:
    """The prediction error of best-subset selection at each size.

    The whole search is repeated without each fold, and the best model of at most each size
    predicts that fold.

    Parameters
    ----------
    folds
        How many folds to deal the rows into; or a label for each row, or a column's name, to keep
        rows together that belong together; or a splitter of scikit-learn's; or a list of pairs,
        each with the positions in the data of the training rows and of those held out.
    seed
        Decides the deal. With None it differs each time.
    forward
        For rows in the order of time: cut them into `folds` + 1 runs, and predict each run from
        those before it, as scikit-learn's TimeSeriesSplit does.
    time_limit
        Seconds for all the searches together. Every fold gets its models, proved or not.

    Returns
    -------
    CrossValidation
        Its `table` has the error of each size, and `predictions` the held-out predictions.
        `model()` gives the Fit of the size that it advises.

    >>> checked = gpusel.cross_validate("mpg ~ .", cars, folds=4, max_size=3)
    """
    given = with_defaults(cross_validate, keywords)
    goal, effort, _, _ = read_search(given)
    folds = _checked_folds(folds, true_or_false("forward", forward))
    are_labels = not (splits.is_count(folds) or splits.gives_splits(folds))
    design, labels = design_in_memory(
        X, y, "folds", folds if are_labels else None, shift=True, **for_design(given)
    )
    with design.naming_gaps():
        factor = reduce_design(design)
        problem = make_problem(factor, design.terms)
        check_goal(LinearEngine(problem), goal)
        weights = splits.row_weights(design)
        assigned = _assign(
            design, factor, weights, folds if labels is None else labels, seed, forward
        )

    # All the rows are searched as one more problem, after the folds.
    rows = make_fold_rows(design, weights, assigned)
    training = rows.training(effort.threads)
    stack = factors.join([training, factors.take(factor, None)])
    found = search([stack], Request(design.terms, goal), effort)
    with design.naming_gaps():
        _insist(found, assigned.names)
    warn_if_late(found.status, effort, stacklevel=2)
    count = len(assigned.names)
    selection = LinearSelection(design, factor, problem, goal, found.outcome.outcome(count))

    contestants = _contestants(found, selection.outcome.models.size.astype(np.int64))
    squares, held_out, n_unseen = _predict(design, rows, training, found, contestants)
    fold_weights = np.bincount(held_out.folds, weights[held_out.rows])
    return CrossValidation(
        selection,
        contestants.sizes,
        squares[:, : len(contestants.sizes)],
        fold_weights,
        assigned.names,
        assigned.fold_of,
        n_unseen,
        found.status,
        n_proved=int(found.proved[:count].sum()),
        by_criterion=_by_criterion(found, contestants, squares, fold_weights),
        held_out=held_out,
    )


def _checked_folds(folds: Any, forward: bool) -> Any:
    if splits.is_count(folds):
        return whole_number("folds", folds, 2)
    if forward:
        raise InputError("forward makes its own splits, so folds must be their number.")
    return folds


def _assign(
    design: Design, factor: Factor, weights: np.ndarray, folds: Any, seed: int | None, forward: bool
) -> splits.Folds:
    """`folds` is a count, an Index of labels, a splitter or some splits."""
    seed = splits.checked_seed(seed)
    most = MOST_CELLS // max(factor.root.size, 1)
    if forward:
        assigned = splits.listed_splits(design, weights, splits.forward_splits(design, folds), most)
    elif isinstance(folds, int):
        assigned = splits.dealt(weights, folds, seed)
    elif isinstance(folds, pd.Index):
        assigned = splits.labelled(design, weights, folds)
    else:
        assigned = splits.listed_splits(design, weights, folds, most)
    if len(assigned.names) > most:
        raise InputError(
            f"{len(assigned.names):,} folds of {factor.p:,} columns would take too much memory. "
            "Use at most " + keyword("folds", max(most, 2)) + "."
        )
    return assigned


def _insist(found: BatchOutcome, names: pd.Index) -> None:
    """The error is a mean over all the folds, so none may fail. The whole data comes last."""
    if found.status == "interrupted":
        raise KeyboardInterrupt
    if found.reasons[-1]:
        raise InputError(found.reasons[-1])
    failed = np.flatnonzero(found.reasons != "")
    if len(failed):
        name = str(names[failed[0]])
        raise InputError(f"The rows without fold {name!r} have no fit. " + found.reasons[failed[0]])


def _contestants(found: BatchOutcome, sizes: np.ndarray) -> _Contestants:
    """`sizes` are those of the search of all the rows, which is the last problem."""
    by_size = best_at_most(found.outcome.owner, found.outcome.models, sizes)[:-1]
    in_every_fold = (by_size != NO_MODEL).all(axis=0)
    if not in_every_fold.any():
        raise InputError("No allowed size has a model in every fold. Lower min_size.")
    by_size = by_size[:, in_every_fold]

    # A criterion's choice is nearly always among these models, and is otherwise added to them.
    chosen = chosen_by_criteria(found)[:-1]
    is_among_them = (chosen[:, :, None] == by_size[:, None, :]).any(axis=2)
    is_needed = ((chosen != NO_MODEL) & ~is_among_them).any(axis=0)
    others = np.where(chosen == NO_MODEL, by_size[:, :1], chosen)[:, is_needed]
    return _Contestants(sizes[in_every_fold], np.hstack([by_size, others]), chosen)


def _predict(
    design: Design, rows: FoldRows, training: Factor, found: BatchOutcome, contestants: _Contestants
) -> _Outcome:
    """Let each fold's models predict the rows that it holds out."""
    to_host = design.backend.to_host
    n_sizes = len(contestants.sizes)
    squares = np.zeros(contestants.models.shape)
    n_unseen = 0
    kept = HeldOut.empty(rows.n_held_out, n_sizes)
    start = 0
    for folds, block, positions in rows.held_out():
        members = found.outcome.models.members[contestants.models[folds]]
        fitted = factors.take(training, folds).to_host()
        errors = held_out_errors(fitted, design.terms, members, block, design.backend)
        squares[folds] = errors.squares
        n_unseen += errors.n_unseen

        is_row = positions != splits.NO_FOLD
        heights = is_row.sum(axis=1)
        entries = slice(start, start + heights.sum())
        start = entries.stop
        observed = to_host(block.y)[is_row]
        kept.rows[entries] = positions[is_row]
        kept.folds[entries] = folds.repeat(heights)
        kept.observed[entries] = observed[:, 0]
        np.subtract(observed, to_host(errors.by_row)[is_row, :n_sizes], out=kept.predicted[entries])
    return _Outcome(squares, kept, n_unseen)


def _by_criterion(
    found: BatchOutcome, contestants: _Contestants, squares: np.ndarray, weights: np.ndarray
) -> dict[str, list[float]]:
    """Each criterion's mse, se and mean size. `squares` is (folds, the contestants' models)."""
    chosen = contestants.chosen
    place = (chosen[:, :, None] == contestants.models[:, None, :]).argmax(axis=2)
    mse, se = mse_and_se(np.take_along_axis(squares, place, axis=1), weights)
    mean_size = found.outcome.models.size[chosen].mean(axis=0)
    rows = np.column_stack([mse, se, mean_size])
    rows[(chosen == NO_MODEL).any(axis=0)] = np.nan
    return dict(zip(NAMES, rows.tolist(), strict=True))
