"""`all_subsets`."""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack, overload

from gpusel.advice import keyword
from gpusel.api.arguments import is_least_squares, read_search
from gpusel.blas import serial_blas
from gpusel.criteria import DEFAULT_CRITERION, Criterion, check_criterion
from gpusel.docstrings import documented
from gpusel.errors import InputError, Interrupted, TimeLimitWarning
from gpusel.inputs.design.design import Design
from gpusel.inputs.prepare import make_design
from gpusel.keywords import (
    EnumerationKeywords,
    FamilyEnumerationKeywords,
    for_design,
    with_defaults,
)
from gpusel.least_squares.engine import LinearEngine
from gpusel.least_squares.enumeration.all_models import checked_plan, enumerate_all, fits_table
from gpusel.least_squares.problem import LinearProblem, make_problem
from gpusel.reduction.factor import Factor
from gpusel.reduction.reduce import reduce_design
from gpusel.results.linear_subsets.all_subsets import AllSubsets
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.ranking import ranked
from gpusel.subsets.solve import check_goal

if TYPE_CHECKING:
    from gpusel.results.glm.all_subsets import GlmAllSubsets

BEST_FEW = 5


@overload
def all_subsets(
    X: Any,
    y: Any = ...,
    *,
    criterion: Criterion = ...,
    nbest: int | None = ...,
    press: bool = ...,
    **keywords: Unpack[EnumerationKeywords],
) -> AllSubsets: ...
@overload
def all_subsets(
    X: Any,
    y: Any = ...,
    *,
    criterion: Criterion = ...,
    nbest: int | None = ...,
    press: bool = ...,
    **keywords: Unpack[FamilyEnumerationKeywords],
) -> "AllSubsets | GlmAllSubsets": ...
@documented
def all_subsets(
    X: Any,
    y: Any = None,
    *,
    criterion: Criterion = "auto",
    nbest: int | None = None,
    press: bool = False,
    **keywords: Unpack[FamilyEnumerationKeywords],
) -> "AllSubsets | GlmAllSubsets":
    """Fit every valid model, for its table, the spread of the criteria, or model averaging.

    Up to 2^20 models, the table holds them all. Beyond that it holds the best 5 of each size,
    while `spread` and `average` still cover them all. More than 2^36 are refused: `best_subsets`
    needs no such limit. With a `family`, more than 2^17 are refused.

    Parameters
    ----------
    criterion
        That of the table's `delta` and `weight`, which its column `weighted_by` names: an
        information criterion, "cp" or a number, as in `best_model`. It is also the default of
        the result's `best`, `spread` and `average`.
    nbest
        Keep only so many models of each size in the table.
    press
        Add the column `press`, which takes one more pass over the rows.

    Returns
    -------
    AllSubsets
        A Selection that also has `n_models`, `spread()` and `average()`.

    >>> gpusel.all_subsets("mpg ~ wt + hp + qsec", cars).n_models
    8
    """
    given = with_defaults(all_subsets, keywords)
    goal, effort, sigma2, _ = read_search(given, BEST_FEW if nbest is None else nbest)
    criterion = _weighing_criterion(criterion)
    if not is_least_squares(given):
        if press:
            raise InputError("press is for least squares. For a family, use cross_validate.")
        return fit_all_of_family(X, y, given, goal, effort, nbest, criterion)
    design, factor, problem = read_problem(X, y, given, replace(goal, criterion=criterion), sigma2)
    whole = nbest is None and fits_table(problem, goal)
    every = fit_all(design, factor, problem, goal, effort, whole, given["threads"], criterion)
    if press:
        from gpusel.results.linear_subsets.press import press_of_models

        every = replace(every, press=press_of_models(design, factor, problem, every.outcome.models))
    return every


def _weighing_criterion(given: Criterion) -> Criterion:
    """The checked criterion of the table's weights. Not every criterion gives weights."""
    criterion = check_criterion(given)
    if criterion in ("rms", "adj_r2"):
        raise InputError(
            f"{criterion!r} gives models no weights. Use an information criterion or 'cp'. The "
            f"result's best({criterion!r}) still gives that winner."
        )
    return criterion


def read_problem(
    X: Any, y: Any, given: dict[str, Any], goal: Goal, sigma2: float | None = None
) -> tuple[Design, Factor, LinearProblem]:
    """Read and reduce a call's data, and check that the goal can be met.

    `given` has the call's keywords, and `sigma2` is any given error variance for Cp. Unlike a
    search, an enumeration of wide data needs no `max_size`, so the check gets the full size.
    """
    design = make_design(X, y, shift=True, **for_design(given))
    with design.naming_gaps():
        factor = reduce_design(design)
        problem = make_problem(factor, design.terms, sigma2=sigma2)
        if goal.max_size is None:
            goal = replace(goal, max_size=problem.full_size)
        check_goal(LinearEngine(problem), goal)
    return design, factor, problem


def fit_all(
    design: Design,
    factor: Factor,
    problem: LinearProblem,
    goal: Goal,
    effort: Effort,
    whole: bool,
    threads: int | None,
    criterion: Criterion = DEFAULT_CRITERION,
) -> AllSubsets:
    """Enumerate the models of a least-squares problem, and warn or raise if that fell short.

    The table holds every model if it is to be `whole`, and otherwise the goal's `nbest` of each
    size. `criterion` gives the table its weights. The result keeps the caller's `threads`, for the
    further enumerations that an average may need.
    """
    plan = checked_plan(problem, goal, effort, design.backend)
    outcome, spread = enumerate_all(plan, None if whole else goal.nbest, effort)
    every = AllSubsets(
        design, factor, problem, goal, outcome, spread, threads=threads, weighted_by=criterion
    )
    _check_outcome(every, effort)
    return every


def fit_all_of_family(
    x: Any,
    y: Any,
    given: dict[str, Any],
    goal: Goal,
    effort: Effort,
    nbest: int | None,
    criterion: Criterion,
) -> "GlmAllSubsets":
    """`all_subsets` for a logistic or Poisson model, in which each model takes its own fit.

    `given` has the call's keywords. The table holds every model, unless there is an `nbest`.

    The result then keeps the whole ranking beside its table, for averages. `criterion` gives the
    table its weights.
    """
    from gpusel.api.families import family_design, prepare_search
    from gpusel.glm.every_model import fit_every_model
    from gpusel.results.glm.all_subsets import GlmAllSubsets

    call = family_design(x, y, given)
    with call.design.naming_gaps(), serial_blas():
        search = prepare_search(call)
        problem = search.engine.problem
        largest = problem.full_size if goal.max_size is None else goal.max_size
        check_goal(search.engine, replace(goal, criterion=criterion, max_size=largest))
        models, status = fit_every_model(problem, goal, effort)
    whole = ranked(models, problem.scale, nbest=None, status=status)
    shown = whole if nbest is None else ranked(models, problem.scale, goal.nbest, status=status)
    every = GlmAllSubsets(
        search.design,
        search.factor,
        search.outline,
        goal,
        shown,
        search.response,
        weighted_by=criterion,
        every=None if nbest is None else whole,
    )
    _check_outcome(every, effort)
    return every


def _check_outcome(every: "AllSubsets | GlmAllSubsets", effort: Effort) -> None:
    """Raise or warn if an enumeration was interrupted, ran out of time or found no model."""
    if every.status == "interrupted":
        raise Interrupted(every)
    if every.status == "time_limit":
        warnings.warn(
            f"all_subsets reached its time limit of {effort.time_limit:g} s, after "
            f"{every.n_models:,} models. The results cover only those.",
            TimeLimitWarning,
            stacklevel=4,
        )
    elif not every.n_models:
        full_size = every.problem.full_size
        largest = full_size if every.goal.max_size is None else min(every.goal.max_size, full_size)
        raise InputError(
            "No valid model has a size from "
            + keyword("min_size", every.goal.min_size)
            + f" to {largest}. All candidates together have size {full_size}, and a term enters "
            "with all its columns."
        )
