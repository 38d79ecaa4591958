"""`best_model`, `best_subsets` and `ridge`, for many problems at once."""

from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from gpusel.batch.reading import read_problems
from gpusel.batch.search import Request, search, warn_if_late
from gpusel.batch.selection import SearchBatch
from gpusel.criteria import Criterion, check_criterion
from gpusel.errors import InputError, Interrupted, real_number
from gpusel.parallel import thread_count
from gpusel.reduction import factors
from gpusel.results.selection import DEFAULT_CRITERION
from gpusel.search.goal import Effort, Goal, make_effort, make_goal

if TYPE_CHECKING:
    from gpusel.batch.shrinkage import RidgeBatch


def best_model(
    X: Any,
    y: Any = None,
    *,
    by: Any = None,
    criterion: Criterion = DEFAULT_CRITERION,
    nbest: int = 1,
    min_size: int = 0,
    max_size: int | None = None,
    sigma2: float | None = None,
    tolerance: float = 0.0,
    time_limit: float | None = None,
    progress: bool | None = None,
    threads: int | None = None,
    client: Any = None,
    **inputs: Any,
) -> SearchBatch:
    """The best model by a criterion, for each of many problems. `batch[key]` is a Fit.

    Parameters
    ----------
    X, y
        One design and a column of y for each problem; or a stack of designs (problems, rows,
        columns) and y (problems, rows); or lists of designs and of responses; or a formula and
        its data, with `cbind(a, b)` on the left for several responses.
    by
        A column's name, several names, or a label for each row. Each group is a problem.
    time_limit
        Seconds for the whole batch.
    client
        A Dask client, whose workers share out the problems.

    The other arguments are those of `gpusel.best_model`. Each problem drops its own incomplete
    rows. One that cannot be fitted has the status "failed" and a reason, and spoils no other.
    """
    effort = make_effort(threads, client, time_limit, progress)
    criterion = check_criterion(criterion)
    goal = make_goal(nbest, min_size, max_size, criterion, tolerance)
    if real_number("k", inputs.pop("k", 0.0), zero=True):
        raise InputError(
            "No criterion is defined for a penalised RSS, so best_model needs k=0. "
            "best_subsets takes k."
        )
    return _search(X, y, by, inputs, goal, criterion, effort, sigma2, 0.0)


def best_subsets(
    X: Any,
    y: Any = None,
    *,
    by: Any = None,
    criterion: Criterion = DEFAULT_CRITERION,
    nbest: int = 1,
    min_size: int = 0,
    max_size: int | None = None,
    sigma2: float | None = None,
    k: float = 0.0,
    tolerance: float = 0.0,
    time_limit: float | None = None,
    progress: bool | None = None,
    threads: int | None = None,
    client: Any = None,
    **inputs: Any,
) -> SearchBatch:
    """The best models of every size, for each of many problems. `batch[key]` is a Selection.

    `models` has them all. `table` and `coef` show each problem's winner by `criterion` or, with
    k > 0, its largest model. The other arguments are those of `gpusel.batch.best_model`.
    """
    effort = make_effort(threads, client, time_limit, progress)
    goal = make_goal(nbest, min_size, max_size, None, tolerance)
    k = real_number("k", k, zero=True)
    inputs["all_levels"] = k > 0
    return _search(X, y, by, inputs, goal, check_criterion(criterion), effort, sigma2, k)


def _search(
    x: Any,
    y: Any,
    by: Any,
    inputs: dict[str, Any],
    goal: Goal,
    criterion: Criterion,
    effort: Effort,
    sigma2: float | None,
    k: float,
) -> SearchBatch:
    sigma2 = None if sigma2 is None else real_number("sigma2", sigma2)
    problems, index = read_problems(x, y, by, threads=effort.threads, **inputs)
    parts = problems.parts()
    # Parts are small, to stay in the cache, but threads share a long stack out best.
    alike = groupby(problems.reduce(parts, effort.threads), lambda stack: stack.qty.shape[1:])
    stacks = [factors.join(list(run)) for _, run in alike]
    numbers = np.concatenate([problems.numbers(part) for part in parts])
    request = Request(problems.design.terms, goal, sigma2, k)
    found = search(stacks, request, effort, problems.reasons.ravel()[numbers])
    batch = SearchBatch(problems, index, stacks, np.argsort(numbers), request, found, criterion)
    if found.status == "interrupted":
        raise Interrupted(batch)
    warn_if_late(found.status, effort, stacklevel=3)
    return batch


def ridge(
    X: Any,
    y: Any = None,
    *,
    by: Any = None,
    k: float | str = "auto",
    scale: bool = True,
    grid: Any = None,
    threads: int | None = None,
    client: Any = None,
    **keywords: Any,
) -> "RidgeBatch":
    """Ridge regression for each of many problems, each with its own k. `batch[key]` is a RidgeFit.

    The problems are given as to `gpusel.batch.best_model`. The other arguments are those of
    `gpusel.ridge`.
    """
    from gpusel.batch.shrinkage import Penalty, fit_ridge
    from gpusel.shrinkage.choice import Settings, checked_grid, checked_k

    k, grid = checked_k(k), None if grid is None else checked_grid(grid)
    if scale not in (True, False):
        raise InputError(f"scale must be True or False, not {scale!r}.")
    settings = {name: keywords.pop(name) for name in vars(Settings()) if name in keywords}
    threads = thread_count(threads)
    problems, index = read_problems(X, y, by, all_levels=True, threads=threads, **keywords)
    p = len(problems.design.terms.column_names)
    if p == 0:
        raise InputError("Ridge regression needs at least one predictor, and there is none.")
    penalty = Penalty(k, bool(scale), Settings(**settings).checked(p), grid)
    return fit_ridge(problems, index, penalty, threads, client)
