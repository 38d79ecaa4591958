"""What a search's results say about themselves. Only what is proved is called optimal."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gpusel.criteria import Criterion
from gpusel.errors import InputError, listed
from gpusel.results.printing import (
    Table,
    counted,
    frame_table,
    joined,
    percent,
    restyled,
    rows_used,
    table_of,
)

if TYPE_CHECKING:
    from gpusel.results.fit import Fit
    from gpusel.results.selection import Selection

BASELINE = "(baseline)"
"""Without an intercept, the coefficient of a first level whose name is not known."""

_UNPROVED = {
    "time_limit": "the search reached its time limit",
    "interrupted": "the search was interrupted",
    "disconnected": "the Dask scheduler was lost",
    "heuristic": "a heuristic (stepwise) search tries only some models",
}


def criterion_name(criterion: Criterion) -> str:
    return criterion if isinstance(criterion, str) else f"n ln RSS + {criterion:g} q"


def guarantee(selection: Selection) -> str:
    if selection.status == "optimal":
        return "proved optimal"
    if selection.status == "tolerance":
        return f"proved only to within the tolerance, {percent(selection.goal.tolerance)} of RSS"
    return f"not proved to be the best, as {_UNPROVED[selection.status]}"


def selection_title(selection: Selection) -> str:
    criterion = selection.goal.criterion
    what = "Best subsets" if selection.status == "optimal" else "Subsets found"
    by = "" if criterion is None else f" by {criterion_name(criterion)}"
    return (
        f"{what} for {selection.design.responses[0]}{by}: "
        f"{counted(len(selection.candidates), 'candidate term')}, "
        f"{rows_used(selection.n, selection.n_dropped)}"
    )


def selection_notes(selection: Selection) -> Iterator[str]:
    yield f"Status: {guarantee(selection)}."
    if selection.status not in ("optimal", "heuristic") and selection.goal.criterion is None:
        yield _proved_sizes(selection)
    if selection.design.backend.name == "cupy":
        yield f"The search ran on: {selection.ran_on}."
    if selection.aliased:
        yield f"Aliased (constant, or dependent on earlier terms): {listed(selection.aliased)}."
    if selection.problem.k > 0:
        yield penalty_note(selection)
        return
    try:
        best = selection.best()
    except InputError as error:
        yield str(error)
        return
    assert best.criterion is not None
    yield (
        f"Of these, {criterion_name(best.criterion)} chooses size {best.size}: "
        f"{joined(best.terms)}."
    )
    yield size_limit_note(best)


def _proved_sizes(selection: Selection) -> str:
    sizes = selection.outcome.models.size
    unproved = np.unique(sizes[selection._gap(slice(None)) > 0])
    total = len(np.unique(sizes))
    return f"Proved sizes: {total - len(unproved)} of {total}."


def penalty_note(selection: Selection) -> str:
    return (
        f"Ridge penalty k = {selection.problem.k:g} on columns of unit length; rss includes the "
        "penalty. The criteria and standard errors of least squares do not apply."
    )


def size_limit_note(fit: Fit) -> str:
    if fit.criterion is None or not fit.at_max_size:
        return ""
    return f"This model sits at max_size = {fit.size}, so a larger one may be better."


def how_chosen(fit: Fit) -> str:
    selection = fit.selection
    if fit.criterion is not None:
        place = f"Chosen by {criterion_name(fit.criterion)}"
    else:
        rank = int((selection.outcome.models.size[: fit.row + 1] == fit.size).sum())
        place = f"Rank {rank} of size {fit.size} by {'penalised ' * (fit.k > 0)}RSS,"
    place += f" from {counted(len(selection.candidates), 'candidate term')}"
    # Where sizes were searched apart, a row's bound says nothing of a winner over all of them.
    bounded = fit.criterion is None or selection.goal.criterion is not None
    if not bounded or selection.status == "heuristic":
        return f"{place}; {guarantee(selection)}."
    if (gap := float(selection._gap(fit.row))) == 0:
        return f"{place}; proved optimal."
    return f"{place}; {guarantee(selection)}. The gap to its lower bound is {percent(gap)} of RSS."


def why_no_winner(selection: Selection, criterion: Criterion) -> str:
    if criterion == "cp" and np.isnan(selection.problem.sample.sigma2):
        return (
            "Cp needs an estimate of the error variance, and the model of all terms gives none: "
            "it fits exactly. Give sigma2=, or use another criterion."
        )
    if not len(selection.outcome.rank):
        return "This search kept no model. Give it more time, or a wider range of sizes."
    return (
        f"{criterion!r} is not finite for any of these models: {counted(selection.n, 'row')} "
        "leave too few degrees of freedom. Allow smaller models, or use another criterion, "
        "such as 'bic'."
    )


def fit_outline(fit: Fit) -> Iterator[str | Table]:
    """What printing a Fit shows."""
    yield fit.formula
    yield frame_table(fit.coef.to_frame())
    yield from _fit_notes(fit)


def fit_summary(fit: Fit) -> Iterator[str | Table]:
    yield fit.formula
    table = fit.table
    yield restyled(
        frame_table(table, most=len(table)),
        table,
        t=partial(_brief, ".3f"),
        p=partial(_brief, ".3g"),
        vif=partial(_brief, ".2f"),
    )
    if fit.k == 0:
        names = ("sigma", "r2", "adj_r2", "cp", "aic", "aicc", "bic", "bicc", "ebic")
        yield table_of({name: [getattr(fit, name)] for name in names}, digits=5)
    yield from _fit_notes(fit)
    if fit.k == 0:
        yield (
            "Standard errors, p-values and intervals treat this model as fixed in advance. "
            "After selection they are optimistic."
        )


def _brief(style: str, value: float) -> str:
    return "" if np.isnan(value) else format(value, style if abs(value) < 1e6 else ".3g")


def _fit_notes(fit: Fit) -> Iterator[str]:
    values = f"{'penalised ' * (fit.k > 0)}RSS {fit.rss:.6g}"
    if fit.k == 0:
        values += f" on {fit.df_residual:,} degrees of freedom"
        if (criterion := fit.criterion) is not None:
            value = fit.selection._statistic(criterion, fit.row)
            values += f"; {criterion_name(criterion)} {value:.6g}"
    yield f"Size {fit.size}; {rows_used(fit.n, fit.n_dropped)}; {values}."
    yield how_chosen(fit)
    yield size_limit_note(fit)
    if fit.k > 0:
        yield penalty_note(fit.selection)
    if len(aliased := (coef := fit.coef).index[coef.isna()]):
        yield f"Not estimable, being aliased with other columns: {listed(aliased)}."
    if BASELINE in coef.index:
        yield (
            "There is no intercept, but a factor's levels span a constant: (baseline) is that "
            "constant, and the levels' coefficients are differences from it."
        )
