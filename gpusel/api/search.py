"""`best_subsets` and `best_model`."""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack, overload

from gpusel.api.arguments import is_least_squares, read_search
from gpusel.backend import Backend
from gpusel.blas import serial_blas
from gpusel.criteria import DEFAULT_CRITERION, Criterion, check_criterion
from gpusel.docstrings import documented
from gpusel.errors import InputError, Interrupted, TimeLimitWarning
from gpusel.inputs.prepare import make_design
from gpusel.keywords import FamilySearchKeywords, SearchKeywords, for_design, with_defaults
from gpusel.least_squares.wide.engine import choose_engine
from gpusel.reduction.reduce import reduce_design
from gpusel.results.linear.fit import Fit
from gpusel.results.linear_subsets.selection import LinearSelection
from gpusel.subsets.engine import Engine
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.models import Outcome
from gpusel.subsets.solve import solve, stepwise

if TYPE_CHECKING:  # least squares imports nothing of the other families
    from gpusel.results.glm.fit import GlmFit
    from gpusel.results.glm.selection import GlmSelection

# With so many columns, BLAS's threads gain less than they take from the search's by spinning.
_SERIAL_COLUMNS = range(20, 1000)


@overload
def best_subsets(
    X: Any,
    y: Any = ...,
    *,
    nbest: int = ...,
    k: float = ...,
    method: str = ...,
    **keywords: Unpack[SearchKeywords],
) -> LinearSelection: ...
@overload
def best_subsets(
    X: Any,
    y: Any = ...,
    *,
    nbest: int = ...,
    k: float = ...,
    method: str = ...,
    **keywords: Unpack[FamilySearchKeywords],
) -> "LinearSelection | GlmSelection": ...
@documented
def best_subsets(
    X: Any,
    y: Any = None,
    *,
    nbest: int = 1,
    k: float = 0.0,
    method: str = "exact",
    **keywords: Unpack[FamilySearchKeywords],
) -> "LinearSelection | GlmSelection":
    """The `nbest` models of each size with the smallest RSS or deviance, proved to be so.

    Parameters
    ----------
    k
        A ridge penalty on the standardised coefficients. Models then compete by penalised RSS.
    method
        "exact", or the heuristics "forward", "backward" and "seqrep", which prove nothing.
        The last goes on from forward selection by swapping terms.

    >>> gpusel.best_subsets("mpg ~ .", cars, max_size=4).model(3).terms
    ('wt', 'qsec', 'am')
    """
    if method not in ("exact", "forward", "backward", "seqrep"):
        raise InputError(
            f"method must be 'exact', 'forward', 'backward' or 'seqrep', not {method!r}."
        )
    return _search(
        X, y, with_defaults(best_subsets, keywords), nbest, criterion=None, k=k, method=method
    )


@overload
def best_model(
    X: Any,
    y: Any = ...,
    *,
    criterion: Criterion = ...,
    nbest: int = ...,
    within: float | None = ...,
    k: float = ...,
    **keywords: Unpack[SearchKeywords],
) -> Fit: ...
@overload
def best_model(
    X: Any,
    y: Any = ...,
    *,
    criterion: Criterion = ...,
    nbest: int = ...,
    within: float | None = ...,
    k: float = ...,
    **keywords: Unpack[FamilySearchKeywords],
) -> "Fit | GlmFit": ...
@documented
def best_model(
    X: Any,
    y: Any = None,
    *,
    criterion: Criterion = DEFAULT_CRITERION,
    nbest: int = 1,
    within: float | None = None,
    k: float = 0.0,
    **keywords: Unpack[FamilySearchKeywords],
) -> "Fit | GlmFit":
    """The one best model by a criterion, which takes far less search than every size does.

    With `nbest` or `within`, the fit's `selection` holds the runners-up.

    Parameters
    ----------
    within
        Keep every model whose criterion is within this much of the winner's, up to 100,000. The
        selection then has each one's `delta` and `weight`, and their `average()`.
    k
        Must be 0: no criterion is defined for a penalised RSS.

    >>> gpusel.best_model("mpg ~ .", cars, criterion="aic").terms
    ('wt', 'qsec', 'am')
    """
    given = with_defaults(best_model, keywords) | {"within": within}
    return _search(X, y, given, nbest, check_criterion(criterion), k, method="exact").best()


def _search(
    x: Any, y: Any, given: dict[str, Any], nbest: int, criterion: Any, k: float, method: str
) -> "LinearSelection | GlmSelection":
    """What `best_subsets` and `best_model` share: read the data, search, and make the result.

    `given` has the call's keywords. Without a `criterion`, the best models of every size are
    wanted. `k` is the ridge penalty, under which a factor has a column for each level. After
    Ctrl-C, the exception carries the best models that were found.
    """
    goal, effort, sigma2, k = read_search(given, nbest, criterion, k)
    selection: LinearSelection | GlmSelection
    if is_least_squares(given):
        design = make_design(x, y, all_levels=k > 0, shift=True, **for_design(given))
        with design.naming_gaps():
            with serial_blas(len(design.terms.column_names) in _SERIAL_COLUMNS):
                factor = reduce_design(design)
                engine = choose_engine(factor, design.terms, goal, k, sigma2)
            goal, outcome = run_search(engine, goal, effort, method, design.backend)
        selection = LinearSelection(design, factor, engine.problem, goal, outcome)
    else:
        from gpusel.api.families import family_design, prepare_search

        call = family_design(x, y, given, k)
        with call.design.naming_gaps():
            with serial_blas():
                search = prepare_search(call)
            goal, outcome = run_search(search.engine, goal, effort, method, call.design.backend)
        selection = search.selection(goal, outcome)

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


def run_search(
    engine: Engine, goal: Goal, effort: Effort, method: str, backend: Backend
) -> tuple[Goal, Outcome]:
    """Search by this method. The goal is returned too, with "auto" as an actual criterion.

    If the goal has a `within`, `widen` goes on from the winner to list all the models so near to
    it.
    """
    if goal.criterion is not None:
        goal = replace(goal, criterion=engine.problem.scale.resolve(goal.criterion))
    if method != "exact":
        return goal, stepwise(engine, goal, method, effort)
    outcome = solve(engine, goal, effort, backend)
    if goal.within is not None:
        from gpusel.subsets.near import widen

        outcome = widen(engine, goal, outcome, effort, backend)
    return goal, outcome
