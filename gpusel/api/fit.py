"""`fit`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack, overload

import numpy as np

from gpusel.api.arguments import is_least_squares
from gpusel.blas import serial_blas
from gpusel.docstrings import documented
from gpusel.inputs.design.design import Design
from gpusel.inputs.prepare import make_design
from gpusel.keywords import DataKeywords, FamilyDataKeywords, for_design, with_defaults
from gpusel.least_squares.engine import LinearEngine
from gpusel.least_squares.problem import make_problem
from gpusel.reduction.reduce import reduce_design
from gpusel.results.linear.fit import Fit
from gpusel.results.linear_subsets.selection import LinearSelection
from gpusel.results.subsets.kept import GivenModel
from gpusel.subsets.engine import Engine
from gpusel.subsets.models import Outcome

if TYPE_CHECKING:
    from gpusel.results.glm.fit import GlmFit


@overload
def fit(X: Any, y: Any = ..., **keywords: Unpack[DataKeywords]) -> Fit: ...
@overload
def fit(X: Any, y: Any = ..., **keywords: Unpack[FamilyDataKeywords]) -> "Fit | GlmFit": ...
@documented
def fit(X: Any, y: Any = None, **keywords: Unpack[FamilyDataKeywords]) -> "Fit | GlmFit":
    """Fit the model of all the given terms, without a search.

    >>> gpusel.fit("mpg ~ wt * hp", cars).terms
    ('wt', 'hp', 'wt:hp')
    """
    given = with_defaults(fit, keywords)
    if is_least_squares(given):
        return _least_squares(X, y, given)
    return _of_family(X, y, given)


def _least_squares(x: Any, y: Any, given: dict[str, Any]) -> Fit:
    """`fit` for least squares. A Fit belongs to a selection, so it gets one of one model."""
    design = _with_every_term(make_design(x, y, shift=True, **for_design(given)))
    with design.naming_gaps():
        factor = reduce_design(design)
        engine = LinearEngine(make_problem(factor, design.terms))
    return LinearSelection(design, factor, engine.problem, GivenModel(), _only_model(engine)).at(0)


def _of_family(x: Any, y: Any, given: dict[str, Any]) -> "GlmFit":
    """`fit` for a logistic or Poisson model, likewise through a selection of one model."""
    from gpusel.api.families import family_design, prepare_search

    call = family_design(x, y, given)
    call = call._replace(design=_with_every_term(call.design))
    with call.design.naming_gaps(), serial_blas():
        prepared = prepare_search(call)
    return prepared.selection(GivenModel(), _only_model(prepared.engine)).at(0)


def _with_every_term(design: Design) -> Design:
    """The design that allows just one model, in which even an aliased term stays."""
    every = tuple(range(len(design.terms)))
    return replace(design, terms=replace(design.terms, include=every))


def _only_model(engine: Engine) -> Outcome:
    """Score the model of all the terms, as the Outcome of a search that had no other choice."""
    members = np.ones((1, len(engine.problem.terms)), dtype=bool)
    model, _ = engine.score(members)
    return Outcome(model, rank=np.ones(1, dtype=np.int64), lower_bound=model.loss)
