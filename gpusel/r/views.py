"""The components of each kind of result in R. Nothing here computes a new statistic."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpusel.least_squares.scale import RssScale
from gpusel.results.linear.fit import Fit
from gpusel.results.linear_subsets.selection import LinearSelection
from gpusel.store.kinds import name_of

MOST_MODELS_AT_ONCE = 2048
"""A larger table is made only when R asks for it, as in Python."""


class View(NamedTuple):
    kind: str
    """R's class is this after `gpusel_`."""
    names: str
    """The attributes that R gets as they are, besides the title and the notes."""
    others: Callable[[Any], dict[str, Any]] = lambda result: {}


def view(result: Any) -> dict[str, Any] | None:
    """None for a value that is not a result."""
    if (found := VIEWS.get(name_of(result) or "")) is None:
        return None
    named = attributes(result, f"{found.names} title notes")
    if getattr(result, "origin_note", ""):
        named |= _centred(result)
    return {"kind": found.kind, **found.others(result), **named}


def _centred(model: Any) -> dict[str, Any]:
    """What R prints in place of coefficients that are about zero."""
    printed = model.printed
    table = getattr(printed, "shown", None)
    table = printed.table if table is None else table
    return {"origins": model.origins, "printed": {"note": model.origin_note, "table": table}}


def attributes(result: Any, names: str) -> dict[str, Any]:
    return {name: getattr(result, name) for name in names.split()}


def models_table(found: LinearSelection, rows: Any = slice(None)) -> dict[str, Any]:
    """The table's columns. R names the terms, from a matrix of models by candidates."""
    widths = [len(term.names) for term in found.design.terms.items]
    which = found.outcome.models.members[rows].repeat(widths, axis=1)
    return {**found.table_rows(rows), "terms": which}


def r_columns(fit: Fit) -> np.ndarray:
    """Where the model's columns are in R's matrix, counting from 1."""
    design: Any = fit.selection.design
    return fit.design_columns + design.skipped + 1


def _selection(found: LinearSelection) -> dict[str, Any]:
    small = len(found.outcome.rank) <= MOST_MODELS_AT_ONCE
    leaders = None if small else np.unique(found.outcome.models.size, return_index=True)[1]
    return {
        "table": models_table(found) if small else None,
        "leaders": None if small else models_table(found, leaders),
        "n_models": getattr(found, "n_models", None),
        "criterion": None if found.goal.criterion is None else found.criterion,
        "default_criterion": found.criterion,
    }


def _coefficients(fit: Any) -> dict[str, Any]:
    return {"coefficients": fit.coef}


def _cross_validation(found: Any) -> dict[str, Any]:
    terms = [found.model(size).terms for size in found.sizes.tolist()]
    errors = found.errors
    return {
        "table": found.table.assign(terms=terms),
        "errors": errors if errors.index.dtype.kind != "i" else errors.reset_index(drop=True),
    }


_SELECTION = View("selection", "status n n_dropped aliased candidates k", _selection)
_BATCH = View("batch", "shown", lambda batch: {"table": batch.table.reset_index(drop=True)})
_FIT = "table terms size q n n_dropped df_residual sigma rss k status criterion exact"

VIEWS = {
    "selection": _SELECTION,
    "all subsets": _SELECTION,
    "fit": View(
        "fit", " ".join([_FIT, *RssScale.columns]), lambda fit: {"columns": r_columns(fit)}
    ),
    "average": View("average", "estimates inclusion mc_error criterion g status n_models"),
    "ridge": View("ridge", "k rule df rss r2 gcv n n_dropped rank", _coefficients),
    "ridges": View("ridges", "k rule table n n_dropped", _coefficients),
    "search batch": _BATCH,
    "ridge batch": _BATCH,
    "cross-validation": View("cv", "size_min size_1se n n_dropped status", _cross_validation),
    "stability": View("stability", "inclusion table models n n_dropped status"),
}
"""By the kind's name in the stored format, which never changes."""
