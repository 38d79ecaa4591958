"""`best_subsets` and `best_model`."""

import warnings
from typing import Any

from gpusel.criteria import Criterion, check_criterion
from gpusel.errors import InputError, Interrupted, TimeLimitWarning, real_number
from gpusel.inputs.design import Design
from gpusel.inputs.prepare import make_design
from gpusel.parallel import serial_blas
from gpusel.reduction.reduce import reduce_design
from gpusel.results.fit import Fit
from gpusel.results.selection import DEFAULT_CRITERION, Selection, make_selection
from gpusel.search.goal import Effort, Goal, make_effort, make_goal
from gpusel.search.problem import make_problem
from gpusel.search.solve import solve, stepwise

# With so many columns, BLAS's threads gain less than they take from the search's by spinning.
_SERIAL_COLUMNS = range(20, 1000)


def best_subsets(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    nbest: int = 1,
    min_size: int = 0,
    max_size: int | None = None,
    include: Any = None,
    exclude: Any = None,
    groups: Any = None,
    hierarchy: bool = True,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    missing: str = "drop",
    sigma2: float | None = None,
    k: float = 0.0,
    method: str = "exact",
    tolerance: float = 0.0,
    time_limit: float | None = None,
    progress: bool | None = None,
    backend: Any = None,
    threads: int | None = None,
    client: Any = None,
) -> Selection:
    """The `nbest` models of each size with the smallest RSS, proved to be so.

    Give `(X, y)` as arrays or frames, or `(formula, data)`. A size counts a model's coefficients
    without the intercept.

    Parameters
    ----------
    nbest, min_size, max_size
        How many models to keep of each size, and of which sizes. With more columns than rows,
        `max_size` is required.
    include, exclude
        Names of terms that every model holds, and of terms that are not offered.
    groups, hierarchy
        Terms that enter together; whether an interaction or power needs the terms that divide it.
    weights, offset, intercept
        As in R's `lm`. The first two take values, or a column's name.
    missing
        `"drop"` leaves out each row that is incomplete in any candidate; `"raise"` refuses them.
    sigma2
        The error variance in Cp; by default that of the model of all terms.
    k
        A ridge penalty on the standardised coefficients. Models then compete by penalised RSS.
    method
        `"exact"`, or the heuristics `"forward"` and `"backward"`, which prove nothing.
    tolerance
        Stop once no model can be better by more than this share of the RSS.
    time_limit
        Seconds after which to warn and return the best found, with lower bounds.
    progress
        Whether to show a progress bar; by default on a terminal and in a notebook.
    backend, threads, client
        `"numpy"` or `"cupy"`; how many cores to use; a Dask client.
    """
    effort = make_effort(threads, client, time_limit, progress)
    goal = make_goal(nbest, min_size, max_size, None, tolerance)
    k = real_number("k", k, zero=True)
    if method not in ("exact", "forward", "backward"):
        raise InputError(f"method must be 'exact', 'forward' or 'backward', not {method!r}.")
    design = make_design(
        X, y, data=data, include=include, exclude=exclude, groups=groups, hierarchy=hierarchy,
        weights=weights, offset=offset, intercept=intercept, missing=missing, all_levels=k > 0,
        shift=True, backend=backend, threads=threads, client=client,
    )  # fmt: skip
    return _search(design, goal, effort, sigma2, k, method)


def best_model(
    X: Any,
    y: Any = None,
    *,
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
) -> Fit:
    """The one best model by a criterion, which takes far less search than every size does.

    `criterion` is `"rms"`, `"cp"`, `"aic"`, `"aicc"`, `"bic"`, `"bicc"`, `"ebic"`, `"adj_r2"`, or
    a number c for n ln RSS + c q. With `nbest`, the fit's `selection` holds the runners-up. The
    other arguments are those of `best_subsets`, but for `method`.
    """
    effort = make_effort(threads, client, time_limit, progress)
    goal = make_goal(nbest, min_size, max_size, check_criterion(criterion), tolerance)
    if real_number("k", k, zero=True):
        raise InputError(
            "No criterion is defined for a penalised RSS, so best_model needs k=0. "
            "best_subsets takes k, and gives the best model of each size."
        )
    design = make_design(X, y, shift=True, threads=threads, client=client, **inputs)
    return _search(design, goal, effort, sigma2, 0.0, "exact").best()


def _search(
    design: Design, goal: Goal, effort: Effort, sigma2: float | None, k: float, method: str
) -> Selection:
    sigma2 = None if sigma2 is None else real_number("sigma2", sigma2)
    with serial_blas(len(design.terms.column_names) in _SERIAL_COLUMNS):
        factor = reduce_design(design)
        problem = make_problem(factor, design.terms, k=k, sigma2=sigma2)
    if method == "exact":
        outcome = solve(problem, goal, effort, design.backend)
    else:
        outcome = stepwise(problem, goal, method)
    selection = make_selection(design, factor, problem, goal, outcome)
    if outcome.status == "interrupted":
        raise Interrupted(selection)
    if outcome.status == "time_limit":
        warnings.warn(
            f"The search reached its time limit of {effort.time_limit:g} s. These are the best "
            "models found; `gap` in the table says how far from the optimum each may be.",
            TimeLimitWarning,
            stacklevel=3,
        )
    return selection
