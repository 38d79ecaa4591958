"""`best_model`, `best_subsets` and `ridge`, for many problems at once."""

from itertools import groupby
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from gpusel.api.arguments import is_least_squares, read_search
from gpusel.batch.reading import read_problems
from gpusel.batch.reducing import note_lost_terms, reduce_parts
from gpusel.batch.search import Request, search, warn_if_late
from gpusel.batch.selection import SearchBatch
from gpusel.criteria import DEFAULT_CRITERION, Criterion, check_criterion
from gpusel.docstrings import documented
from gpusel.errors import Interrupted
from gpusel.keywords import FamilySearchKeywords, RidgeKeywords, for_design, with_defaults
from gpusel.parallel import thread_count
from gpusel.reduction import factors
from gpusel.subsets.goal import Effort, Goal

if TYPE_CHECKING:
    from gpusel.batch.shrinkage import RidgeBatch


@documented
def best_model(
    X: Any,
    y: Any = None,
    *,
    by: Any = None,
    criterion: Criterion = DEFAULT_CRITERION,
    nbest: int = 1,
    within: float | None = None,
    k: float = 0.0,
    **keywords: Unpack[FamilySearchKeywords],
) -> SearchBatch:
    """The best model by a criterion, for each of many problems. `batch[key]` is a Fit.

    In a binomial family, a formula's `cbind` of two columns holds successes and failures. Names or
    columns that are given as `y` are always one response each.

    Parameters
    ----------
    within
        Keep each problem's models that are this near to its winner, as in `gpusel.best_model`.
    k
        Must be 0: no criterion is defined for a penalised RSS.

    >>> gpusel.batch.best_model("mpg ~ wt + hp + qsec", cars, by="am")[1].terms
    ('wt', 'qsec')
    """
    given = with_defaults(best_model, keywords)
    criterion = check_criterion(criterion)
    given["within"] = within
    return _search(X, y, by, given, criterion, *read_search(given, nbest, criterion, k))


@documented
def best_subsets(
    X: Any,
    y: Any = None,
    *,
    by: Any = None,
    criterion: Criterion = DEFAULT_CRITERION,
    nbest: int = 1,
    k: float = 0.0,
    **keywords: Unpack[FamilySearchKeywords],
) -> SearchBatch:
    """The best models of every size, for each of many problems. `batch[key]` is a Selection.

    `models` has them all. `table` and `coef` show each problem's winner by `criterion`.

    Parameters
    ----------
    k
        A ridge penalty on the standardised coefficients. `table` then shows the largest models.

    >>> gpusel.batch.best_subsets("cbind(mpg, qsec) ~ wt + hp", cars)["qsec"].model(1).terms
    ('hp',)
    """
    given = with_defaults(best_subsets, keywords)
    criterion = check_criterion(criterion)
    return _search(X, y, by, given, criterion, *read_search(given, nbest, criterion=None, k=k))


def _search(
    x: Any,
    y: Any,
    by: Any,
    given: dict[str, Any],
    criterion: Criterion,
    goal: Goal,
    effort: Effort,
    sigma2: float | None,
    k: float,
) -> SearchBatch:
    """What `best_model` and `best_subsets` share: read and search the problems, and warn if late.

    `x`, `y` and `by` are the caller's arguments, and `given` has the call's keywords. `criterion`
    picks the winners that the table shows. `sigma2` is any given error variance for Cp, and `k` is
    the ridge penalty. After Ctrl-C, the exception carries what was found.
    """
    if is_least_squares(given):
        batch = _search_stacks(x, y, by, given, criterion, goal, effort, sigma2, k)
    else:
        from gpusel.batch.families import search_families

        batch = search_families(x, y, by, given, criterion, goal, effort, k)
    if batch.status == "interrupted":
        raise Interrupted(batch)
    # Level 3 is the user's own call, above this function and the public one.
    warn_if_late(batch.status, effort, stacklevel=3)
    return batch


def _search_stacks(
    x: Any,
    y: Any,
    by: Any,
    given: dict[str, Any],
    criterion: Criterion,
    goal: Goal,
    effort: Effort,
    sigma2: float | None,
    k: float,
) -> SearchBatch:
    """`_search` for least squares, whose problems are reduced to stacks and searched together.

    The stacks hold the problems in another order than the keys, so the result also gets each
    problem's place among them.
    """
    problems, index = read_problems(x, y, by, all_levels=k > 0, **for_design(given))
    parts = problems.parts()
    stacks = reduce_parts(problems, parts, effort.threads)
    note_lost_terms(problems, parts, stacks)
    # Parts are small, to stay in the cache, but threads share a long stack out best.
    # So neighbours with as many rows in their roots, and as many responses, are joined.
    of_one_shape = groupby(stacks, lambda stack: stack.qty.shape[1:])
    stacks = [factors.join(list(run)) for _, run in of_one_shape]
    numbers = np.concatenate([problems.numbers(part) for part in parts])  # by place
    request = Request(problems.design.terms, goal, sigma2, k)
    found = search(stacks, request, effort, problems.reasons.ravel()[numbers])
    criterion = found.resolve(criterion)
    return SearchBatch(problems, index, stacks, np.argsort(numbers), request, found, criterion)


@documented
def ridge(
    X: Any, y: Any = None, *, by: Any = None, **keywords: Unpack[RidgeKeywords]
) -> "RidgeBatch":
    """Ridge regression for each of many problems, each with its own k. `batch[key]` is a RidgeFit.

    >>> gpusel.batch.ridge("mpg ~ wt + hp", cars, by="am").coef.shape
    (2, 3)
    """
    from gpusel.api.ridge import read_penalty, read_settings
    from gpusel.batch.shrinkage import Penalty, fit_ridge

    given = with_defaults(ridge, keywords)
    k, scale, grid = read_penalty(given)
    threads = thread_count(given["threads"])
    problems, index = read_problems(X, y, by, all_levels=True, **for_design(given))
    penalty = Penalty(k, scale, read_settings(given, problems.design), grid)
    return fit_ridge(problems, index, penalty, threads, given["client"])
