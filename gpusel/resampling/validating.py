"""`cross_validate`, in which every fold chooses its own subsets."""

from typing import Any, NamedTuple, Unpack

import numpy as np

from gpusel.api.arguments import is_least_squares, read_search
from gpusel.batch.search import BatchOutcome, Request, search, warn_if_late
from gpusel.criteria import NAMES
from gpusel.docstrings import documented
from gpusel.inputs.batches import design_in_memory
from gpusel.inputs.design.design import Design
from gpusel.keywords import FamilyToleranceKeywords, for_design, with_defaults
from gpusel.least_squares.engine import LinearEngine
from gpusel.least_squares.problem import make_problem
from gpusel.reduction import factors
from gpusel.reduction.factor import Factor
from gpusel.reduction.reduce import reduce_design
from gpusel.resampling import splits
from gpusel.resampling.contestants import Contestants, by_criterion, find_contestants, insist
from gpusel.resampling.cross_validation import CrossValidation, HeldOut, count_constant
from gpusel.resampling.fold_rows import FoldRows, make_fold_rows
from gpusel.resampling.held_out import held_out_errors
from gpusel.results.linear_subsets.selection import LinearSelection
from gpusel.subsets.solve import check_goal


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
    **keywords: Unpack[FamilyToleranceKeywords],
) -> CrossValidation:
    """The prediction error of best-subset selection at each size.

    The whole search is repeated without each fold, and the best model of at most each size
    predicts that fold. With a `family` the error is the mean deviance, and the deal gives each
    fold its share of the rows with and without events.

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
    request = splits.read_folds(folds, seed, forward)
    if not is_least_squares(given):
        from gpusel.resampling.family_validating import cross_validate_family

        return cross_validate_family(X, y, given, goal, effort, request)
    design, labels = design_in_memory(
        X, y, "folds", request.labels, shift=True, **for_design(given)
    )
    with design.naming_gaps():
        factor = reduce_design(design)
        problem = make_problem(factor, design.terms)
        check_goal(LinearEngine(problem), goal)
        weights = splits.row_weights(design)
        assigned = request.assign(design, factor, weights, labels)

    # All the rows are searched as one more problem, after the folds.
    rows = make_fold_rows(design, weights, assigned)
    training = rows.training(effort.threads)
    # `take` with None makes one Factor into a stack of one.
    stack = factors.join([training, factors.take(factor, None)])
    found = search([stack], Request(design.terms, goal), effort)
    with design.naming_gaps():
        insist(found, assigned.names)
    warn_if_late(found.status, effort, stacklevel=2)
    count = len(assigned.names)
    # The problem with the number `count` is that of all the rows.
    selection = LinearSelection(design, factor, problem, goal, found.outcome.outcome(count))

    # NAMES lists every criterion of least squares.
    contestants = find_contestants(found, selection.outcome.models.size.astype(np.int64), NAMES)
    squares, held_out, n_unseen = _predict(design, rows, training, found, contestants)
    # The sum of the weights of each fold's held-out rows.
    fold_weights = np.bincount(held_out.folds, weights[held_out.rows])
    was_constant = training.backend.to_host(training.x_length) == 0
    return CrossValidation(
        selection,
        contestants.sizes,
        # The best models of each size come first among the contestants.
        squares[:, : len(contestants.sizes)],
        fold_weights,
        assigned.names,
        assigned.fold_of,
        n_unseen,
        found.status,
        n_proved=int(found.proved[:count].sum()),
        by_criterion=by_criterion(found, contestants, squares, fold_weights),
        held_out=held_out,
        constant_in=count_constant(selection, was_constant),
    )


def _predict(
    design: Design, rows: FoldRows, training: Factor, found: BatchOutcome, contestants: Contestants
) -> _Outcome:
    """Let each fold's contestants predict the rows that it holds out.

    `training` is the stack of the folds' Factors. The sums of squares cover all the contestants,
    and the predictions are kept only for the best of each size.
    """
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

        # The smaller folds of a stack are padded, and the padding is skipped.
        is_row = positions != splits.NO_FOLD
        heights = is_row.sum(axis=1)
        entries = slice(start, start + heights.sum())
        start = entries.stop
        observed = to_host(block.y)[is_row]
        kept.rows[entries] = positions[is_row]
        kept.folds[entries] = folds.repeat(heights)
        kept.observed[entries] = observed[:, 0]
        # A prediction is the response less its error, and so includes any offset.
        np.subtract(observed, to_host(errors.by_row)[is_row, :n_sizes], out=kept.predicted[entries])
    return _Outcome(squares, kept, n_unseen)
