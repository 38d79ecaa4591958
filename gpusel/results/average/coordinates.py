"""Between the design's columns and the problem's, which are made orthogonal term by term."""

from dataclasses import replace
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gpusel.least_squares.problem import LinearProblem
from gpusel.reduction.factor import Factor
from gpusel.reduction.rank import column_noise, orthogonalise, rank_lengths
from gpusel.reduction.solutions import Solution, solve_model


class Coordinates(NamedTuple):
    blank: Solution
    """All the design's columns with no coefficient. It standardises rows."""
    mixes: sparse.csr_array
    """The problem's columns are the design's standard columns times this."""


def make_coordinates(
    factor: Factor, problem: LinearProblem, held: np.ndarray | None = None
) -> Coordinates:
    """The map from the design's standard columns to the problem's, found term by term.

    Each of a term's columns in the problem is a combination of its own and its ancestors' columns
    in the design, which a small regression recovers. `held` is a mask of terms. `blank` gets the
    dependencies within those, such as an empty cell's, so that it can tell which new rows have no
    estimate.
    """
    terms = problem.terms
    if held is None:
        held = np.zeros(len(terms), dtype=bool)
    standard = factor.standard_root()
    lengths = np.linalg.norm(problem.matrix, axis=0).tolist()
    # Each of the problem's columns is made of some of the design's, with these weights.
    sources: list[list[int]] = []
    weights: list[list[float]] = []
    dependencies = [np.zeros((factor.p, 0))]
    for term in np.flatnonzero((problem.widths > 0) | held).tolist():
        lineage = terms.columns([*terms.ancestors(term), term])
        # A single column without ancestors is only rescaled, and needs no regression.
        if len(lineage) == 1 and problem.widths[term]:
            sources.append(lineage)
            weights.append([lengths[problem.starts[term]]])
            continue
        columns = np.array(lineage)
        # At these lengths the rank is judged as the search judged it.
        _, adds_rank = orthogonalise(standard[:, columns] * rank_lengths(factor)[:, columns])
        solution = solve_model(factor, columns, min(int(adds_rank.sum()), problem.full_size), k=0.0)
        if held[term]:
            dependencies.append(among_all_columns(factor, columns, solution.dependencies))
        kept = columns[solution.kept]
        # The matrix's last row holds only the response's residual, and the root lacks that row.
        wanted = problem.matrix[:-1, problem.starts[term] : problem.starts[term + 1]]
        # rcond=-1 cuts off only at the machine's precision, since the kept columns are independent.
        for mix in np.linalg.lstsq(standard[:, kept], wanted, rcond=-1)[0].T:
            sources.append(kept.tolist())
            weights.append(mix.tolist())

    # The fit of no columns, given the means and lengths of them all. Index p would be the response.
    blank = replace(
        solve_model(factor, np.arange(0), size=0, k=0.0),
        origin=factor.origin[: factor.p],
        centre=factor.centre[: factor.p],
        length=factor.x_scale,
        noise=column_noise(factor),
        dependencies=np.hstack(dependencies),
    )
    return Coordinates(blank, _sparse_columns(sources, weights, factor.p))


def _sparse_columns(
    rows: list[list[int]], values: list[list[float]], height: int
) -> sparse.csr_array:
    """A sparse matrix of `height` rows, whose column j has `values[j]` in the rows `rows[j]`."""
    starts = [0, *accumulate(map(len, rows))]
    parts = list(chain.from_iterable(values)), list(chain.from_iterable(rows)), starts
    return sparse.csc_array(parts, (height, len(rows)), dtype=float).tocsr()


def among_all_columns(factor: Factor, columns: np.ndarray, dependencies: np.ndarray) -> np.ndarray:
    """Widen the (columns, dependencies) of some columns to all the Factor's, with zeros."""
    whole = np.zeros((factor.p, dependencies.shape[1]))
    whole[columns] = dependencies
    return whole
