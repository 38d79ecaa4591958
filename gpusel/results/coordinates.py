"""Between the design's columns and the search's, which are made orthogonal term by term."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpusel.reduction.factor import Factor
from gpusel.reduction.least_squares import Solution, orthogonalise, solve_model
from gpusel.search.problem import Problem


class Coordinates(NamedTuple):
    blank: Solution
    """All the design's columns with no coefficient. It standardises rows."""
    mixes: Any
    """Sparse: the search's columns are the design's standard columns times this."""


def make_coordinates(factor: Factor, problem: Problem) -> Coordinates:
    terms, starts, standard = problem.terms, problem.starts, factor.standard_root()
    mixes = sparse.lil_array((factor.p, starts[-1]))
    dependencies = [np.zeros((factor.p, 0))]  # those within a term, such as an empty cell
    for term in np.flatnonzero(problem.widths).tolist():
        own = np.arange(starts[term], starts[term + 1])
        index = np.array(terms.columns([*terms.ancestors(term), term]))
        if len(index) == 1:
            mixes[index[0], own[0]] = 1.0
            continue
        family = solve_model(factor, index, int(orthogonalise(standard[:, index])[1].sum()), 0.0)
        kept, wanted = index[family.kept], problem.matrix[:-1, own]
        mixes[np.ix_(kept, own)] = np.linalg.lstsq(standard[:, kept], wanted, rcond=-1)[0]
        dependencies.append(np.zeros((factor.p, family.dependencies.shape[1])))
        dependencies[-1][index] = family.dependencies
    blank = replace(
        solve_model(factor, np.arange(0), 0, 0.0),
        origin=factor.origin[: factor.p],
        centre=factor.centre[: factor.p],
        length=factor.x_scale,
        dependencies=np.hstack(dependencies),
    )
    return Coordinates(blank, mixes.tocsr())
