"""`fit`."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from gpusel.docstrings import documented
from gpusel.inputs.design.design import Design
from gpusel.inputs.prepare import make_design
from gpusel.keywords import DataKeywords, for_design, with_defaults
from gpusel.least_squares.engine import LinearEngine
from gpusel.least_squares.problem import make_problem
from gpusel.reduction.reduce import reduce_design
from gpusel.results.linear.fit import Fit
from gpusel.results.linear_subsets.selection import LinearSelection
from gpusel.results.subsets.kept import GivenModel
from gpusel.subsets.engine import Engine
from gpusel.subsets.models import Outcome


@documented
def fit(X: Any, y: Any = None, **keywords: Unpack[DataKeywords]) -> Fit:
    """Fit the model of all the given terms, without a search.

    >>> gpusel.fit("mpg ~ wt * hp", cars).terms
    ('wt', 'hp', 'wt:hp')
    """
    given = with_defaults(fit, keywords)
    design = _with_every_term(make_design(X, y, shift=True, **for_design(given)))
    with design.naming_gaps():
        factor = reduce_design(design)
        engine = LinearEngine(make_problem(factor, design.terms))
    return LinearSelection(design, factor, engine.problem, GivenModel(), _only_model(engine)).at(0)


def _with_every_term(design: Design) -> Design:
    """The design that allows just one model, in which even an aliased term stays."""
    every = tuple(range(len(design.terms)))
    return replace(design, terms=replace(design.terms, include=every))


def _only_model(engine: Engine) -> Outcome:
    members = np.ones((1, len(engine.problem.terms)), dtype=bool)
    model, _ = engine.score(members)
    return Outcome(model, rank=np.ones(1, dtype=np.int64), lower_bound=model.loss)
