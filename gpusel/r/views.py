"""The components of each kind of result in R. Nothing here computes a new statistic."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpusel.least_squares.scale import RssScale
from gpusel.r.designs import RDesign
from gpusel.results.subsets.selection import Selection
from gpusel.store.kinds import name_of

if TYPE_CHECKING:
    from gpusel.batch.result import Batch
    from gpusel.resampling.cross_validation import CrossValidation
    from gpusel.results.glm.fit import GlmFit
    from gpusel.results.linear.fit import Fit
    from gpusel.results.ridge.fit import RidgeFit
    from gpusel.results.ridge.fits import RidgeFits

MOST_MODELS_AT_ONCE = 2048
"""A larger table is made only when R asks for it, as in Python."""

Components = dict[str, Any]
"""The elements of an R list, by name."""


class View(NamedTuple):
    """How one kind of result becomes an R list. `others` computes any further components."""

    kind: str
    """R's class is this after `gpusel_`."""
    names: str
    """The attributes that R gets as they are, besides the title and the notes."""
    others: Callable[[Any], Components] = lambda result: {}


def view(result: object) -> Components | None:
    """The components of a result's R list, by its entry in `VIEWS`; None if it is not a result."""
    name = name_of(result) or ""
    # Unless it has a view of its own, a result of a family has that of least squares.
    found = VIEWS.get(name) or VIEWS.get(name.removeprefix("glm "))
    if found is None:
        return None
    named = attributes(result, f"{found.names} title notes")
    # Only a model that is printed about other origins than zero has such a note.
    if getattr(result, "origin_note", ""):
        named |= _centred(result)
    return {"kind": found.kind, **found.others(result), **named}


def _centred(model: Any) -> Components:
    """The components with which R prints a model about other origins than zero.

    Where the raw coefficients of powers would nearly cancel, the printout shows those of the
    centred variables instead. R gets that table, and the note that names the origins.
    """
    printed = model.printed
    table = getattr(printed, "shown", None)  # an average's, which may lack the costly errors
    if table is None:
        table = printed.table
    return {"origins": model.origins, "printed": {"note": model.origin_note, "table": table}}


def attributes(result: object, names: str) -> Components:
    """Some of a result's attributes by name. `names` lists them with spaces between."""
    return {name: getattr(result, name) for name in names.split()}


def models_table(found: Selection[Any, Any], rows: np.ndarray | slice = slice(None)) -> Components:
    """The columns of some `rows` of a selection's table, for R.

    In place of the terms' names, `terms` is a boolean matrix (models, names), which is cheaper to
    carry. R makes the names from that.
    """
    # A group without a name is one term, but R shows each of its members.
    names_per_term = [len(term.names) for term in found.design.terms.items]
    which = found.outcome.models.members[rows].repeat(names_per_term, axis=1)
    return {**found.table_rows(rows), "terms": which}


def r_columns(fit: Fit | GlmFit) -> np.ndarray:
    """Where the model's columns are in R's matrix, counting from 1."""
    design = fit.selection.design
    assert isinstance(design, RDesign)
    # `skipped` counts R's column of ones, which the design lacks.
    return fit.design_columns + design.skipped + 1


def _selection(found: Selection[Any, Any]) -> Components:
    """The components of a selection in R: its table, its penalty and its criteria.

    Of a large table, R gets only the `leaders`, which are the best model of each size, and asks for
    the rest when it is needed. `criterion` is None unless the search was by one.
    """
    tables: Components = {"table": None, "leaders": None}
    if len(found.outcome.rank) <= MOST_MODELS_AT_ONCE:
        tables["table"] = models_table(found)
    else:
        _, first_of_each_size = np.unique(found.outcome.models.size, return_index=True)
        tables["leaders"] = models_table(found, first_of_each_size)
    return {
        **tables,
        # Only least squares has a ridge penalty k, and only an enumeration counts its models.
        "k": getattr(found, "k", 0.0),
        "n_models": getattr(found, "n_models", None),
        "criterion": None if found.goal.criterion is None else found.criterion,
        "default_criterion": found.criterion,
    }


def _fit(fit: Fit) -> Components:
    """A linear fit's further components: its columns' places in R's matrix, and its statistics."""
    return {"columns": r_columns(fit), **attributes(fit, " ".join(RssScale.columns))}


def _glm_fit(fit: GlmFit) -> Components:
    """The further components of a logistic or Poisson fit, like those that `_fit` gives.

    Such a fit has no ridge penalty, so k is 0. `has_given_dispersion` says that a quasi family's
    dispersion came from the caller, and was not estimated.
    """
    statistics = attributes(fit, " ".join(fit.selection.problem.scale.columns))
    response = fit.selection.response  # type: ignore[attr-defined]
    is_given = response.family.is_quasi and response.known_dispersion is not None
    return {"columns": r_columns(fit), **statistics, "k": 0.0, "has_given_dispersion": is_given}


def _coefficients(fit: RidgeFit | RidgeFits) -> Components:
    """A ridge result's coefficients, under the name by which R's `coef` finds them."""
    return {"coefficients": fit.coef}


def _batch(batch: Batch) -> Components:
    """A batch's table, without the problems' keys, which R has already."""
    return {"table": batch.table.reset_index(drop=True)}


def _cross_validation(found: CrossValidation) -> Components:
    """A cross-validation's table, with the terms of each size's model, and the folds' errors."""
    terms = [found.model(size).terms for size in found.sizes.tolist()]
    errors = found.errors
    if errors.index.dtype.kind == "i":  # the folds have numbers, and no labels
        errors = errors.reset_index(drop=True)
    return {"table": found.table.assign(terms=terms), "errors": errors}


_SELECTION = View("selection", "status n n_dropped aliased candidates", _selection)
_FIT = "table terms size q n n_dropped df_residual status criterion caveat"
_GLM_FIT = "deviance null_deviance log_likelihood dispersion auc separated"

VIEWS = {
    "selection": _SELECTION,
    "all subsets": _SELECTION,
    "fit": View("fit", f"{_FIT} sigma rss k exact", _fit),
    "glm fit": View("fit", f"{_FIT} {_GLM_FIT}", _glm_fit),
    "average": View("average", "estimates inclusion mc_error criterion g status n_models"),
    "ridge": View("ridge", "k rule df rss r2 gcv n n_dropped rank", _coefficients),
    "ridges": View("ridges", "k rule table n n_dropped", _coefficients),
    "search batch": View("batch", "shown", _batch),
    "glm batch": View("batch", "shown", _batch),
    "ridge batch": View("batch", "shown", _batch),
    "cross-validation": View("cv", "size_min size_1se n n_dropped status", _cross_validation),
    "stability": View("stability", "inclusion table models n n_dropped status"),
}
"""By the kind's name in the stored format, which never changes."""
