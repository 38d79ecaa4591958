"""`all_subsets`."""

import warnings
from dataclasses import replace
from typing import Any

from gpusel.errors import InputError, Interrupted, TimeLimitWarning, real_number
from gpusel.inputs.prepare import make_design
from gpusel.reduction.reduce import reduce_design
from gpusel.results.all_subsets import AllSubsets
from gpusel.search.enumeration.survey import checked_plan, fits_table, survey
from gpusel.search.goal import make_effort, make_goal
from gpusel.search.problem import make_problem
from gpusel.search.solve import check_goal

BEST_FEW = 5


def all_subsets(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    nbest: int | None = None,
    min_size: int = 0,
    max_size: int | None = None,
    press: bool = False,
    include: Any = None,
    exclude: Any = None,
    groups: Any = None,
    hierarchy: bool = True,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    missing: str = "drop",
    sigma2: float | None = None,
    time_limit: float | None = None,
    progress: bool | None = None,
    backend: Any = None,
    threads: int | None = None,
    client: Any = None,
) -> AllSubsets:
    """Fit every valid model, for its table, the spread of the criteria, or model averaging.

    Give `(X, y)` as arrays or frames, or `(formula, data)`. Up to 2^20 models, the table holds
    them all. Beyond that it holds the best 5 of each size, while `spread` and `average` still
    cover them all. More than 2^36 are refused: `best_subsets` needs no such limit.

    Parameters
    ----------
    nbest
        Keep only so many models of each size in the table.
    press
        Add the column `press`, which takes one more pass over the rows.

    The other arguments are those of `best_subsets`, but for `k`, `method` and `tolerance`.
    """
    effort = make_effort(threads, client, time_limit, progress)
    goal = make_goal(BEST_FEW if nbest is None else nbest, min_size, max_size, None)
    sigma2 = None if sigma2 is None else real_number("sigma2", sigma2)
    design = make_design(
        X,
        y,
        data=data,
        include=include,
        exclude=exclude,
        groups=groups,
        hierarchy=hierarchy,
        weights=weights,
        offset=offset,
        intercept=intercept,
        missing=missing,
        shift=True,
        backend=backend,
        threads=threads,
        client=client,
    )
    factor = reduce_design(design)
    problem = make_problem(factor, design.terms, sigma2=sigma2)
    check_goal(problem, replace(goal, max_size=problem.rank) if max_size is None else goal)
    plan = checked_plan(problem, goal, effort, design.backend)
    whole = nbest is None and fits_table(problem, goal)
    outcome, spread = survey(plan, None if whole else goal.nbest, effort)
    every = AllSubsets(design, factor, problem, goal, outcome, spread, threads=threads)
    if outcome.status == "interrupted":
        raise Interrupted(every)
    if outcome.status == "time_limit":
        warnings.warn(
            f"all_subsets reached its time limit of {effort.time_limit:g} s, after "
            f"{every.n_models:,} models. The results cover only those.",
            TimeLimitWarning,
            stacklevel=2,
        )
    elif not every.n_models:
        raise InputError(
            f"No valid model has a size from min_size={goal.min_size} to {plan.max_size}. All "
            f"candidates together have size {problem.rank}, and a term enters with all its columns."
        )
    if press:
        from gpusel.results.press import press_of_models

        every = replace(every, press=press_of_models(design, factor, problem, outcome.models))
    return every
