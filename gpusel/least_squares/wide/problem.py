"""A penalised Problem that keeps to the Factor's own rows."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from gpusel.criteria import Sample
from gpusel.inputs.design.terms import Term, Terms
from gpusel.reduction.factor import Factor
from gpusel.rounding import LEAST_PENALTY
from gpusel.subsets.goal import Goal
from gpusel.least_squares.problem import Problem, make_problem
from gpusel.subsets.vetoes import make_vetoes

KERNEL_COLUMNS = 1024
"""Up to here the ordinary search's matrices are small, and quickly made."""
COLUMNS_PER_ROW = 2
"""Up to here its bounds are the stronger ones."""
_FEW_COLUMNS = 256
# Past both, the bound without a matrix often proves one size sooner than the matrices are made.
_STRONG_PENALTY, _SLOW_MATRICES = 0.05, 750


def choose_problem(
    factor: Factor, terms: Terms, goal: Goal, k: float, sigma2: float | None
) -> Problem:
    """The Problem of a Factor with one response, in the form that suits its shape and goal."""
    rows = len(factor.root)
    most = max(rows, _FEW_COLUMNS, min(COLUMNS_PER_ROW * rows, KERNEL_COLUMNS))
    if k >= _STRONG_PENALTY and goal.min_size == goal.max_size:
        most = min(most, _SLOW_MATRICES)
    if k >= LEAST_PENALTY and factor.p > most:
        return WideProblem(factor.to_host(), terms, k, sigma2)
    return make_problem(factor, terms, k=k, sigma2=sigma2)


class WideProblem(Problem):
    """Its columns are standard, and neither orthogonalised nor given the penalty's rows.

    With a penalty every column adds to the rank, so a model's size is its number of columns.
    """

    factor: Factor
    places: np.ndarray
    """Where the Factor has each column."""

    def __init__(self, factor: Factor, terms: Terms, k: float, sigma2: float | None) -> None:
        places = np.array(terms.columns(range(len(terms))), dtype=np.intp)
        useful = factor.x_length[places] > 0
        ends = np.cumsum([0, *(len(term.columns) for term in terms.items)])
        starts, p = np.concatenate([[0], np.cumsum(useful)])[ends], int(useful.sum())
        tss, logs = float(factor.y_length[0] ** 2), float(factor.sum_log_weights)
        variance = np.nan if sigma2 is None else sigma2
        vars(self).update(
            factor=factor,
            places=places[useful],
            starts=starts,
            terms=terms,
            sample=Sample(int(factor.n), factor.intercept, tss, logs, variance, p),
            full_size=p,
            aliased=tuple(np.flatnonzero(starts[1:] == starts[:-1]).tolist()),
            k=k,
            vetoes=make_vetoes(factor, terms),
        )

    @cached_property
    def matrix(self) -> np.ndarray:
        """It has p rows, so only a stepwise path of about that length asks for it."""
        return make_problem(self.factor, self.terms, k=self.k).matrix

    @cached_property
    def response(self) -> np.ndarray:
        """The part within the Factor's rows of a response of length 1."""
        return self.factor.qty[:, 0] / self.factor.y_length[0]

    @cached_property
    def cross(self) -> np.ndarray:
        """The columns' products with the response."""
        return self.products(self.response)

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.factor.x_length[self.places]

    @cached_property
    def in_order(self) -> bool:
        return bool((np.diff(self.places) > 0).all())

    def columns(self, which: np.ndarray) -> np.ndarray:
        """(count, rows): these standard columns."""
        columns = self.factor.root.T[self.places[which]]
        columns /= self.lengths[which, None]
        return columns

    def products(self, vectors: np.ndarray, which: Any = slice(None)) -> np.ndarray:
        """The products of one vector, or of each, with all columns or some ascending ones."""
        places = self.places[which]
        if 4 * len(places) < self.factor.p:
            return vectors @ self.columns(which).T
        products = vectors @ self.factor.root
        if len(places) < self.factor.p or not self.in_order:
            products = products.take(places, axis=-1)
        products /= self.lengths[which]
        return products

    def columns_of(self, terms: np.ndarray) -> np.ndarray:
        """The columns of these terms, in their order."""
        widths = self.widths[terms]
        if (widths == 1).all():
            return self.starts[terms]
        offsets = self.starts[terms] - (np.cumsum(widths) - widths)
        return np.repeat(offsets, widths) + np.arange(widths.sum())

    def narrowed(self, held: np.ndarray) -> tuple[Problem, np.ndarray]:
        """The ordinary Problem of the terms in a mask and all that they require; and its terms."""
        whole, factor = self.terms, self.factor
        kept = np.flatnonzero(held | self.required(held[None])[0])
        place = {term: i for i, term in enumerate(kept.tolist())}
        items, columns = [], list[int]()
        for term in place:
            names, own, parents = whole.items[term]
            own_places = tuple(range(len(columns), len(columns) + len(own)))
            items.append(Term(names, own_places, tuple(place[parent] for parent in parents)))
            columns += own
        lists = [tuple(place[t] for t in each if t in place) for each in whole.conflicts or ()]
        terms = Terms(
            tuple(items),
            tuple(whole.column_names[column] for column in columns),
            tuple(place[term] for term in whole.include),
            None if whole.constant is None else place.get(whole.constant),
            conflicts=tuple(each for each in lists if len(each) > 1) or None,
            max_vif=whole.max_vif,
        )
        both = [*columns, factor.p]
        factor = replace(
            factor,
            root=factor.root[:, columns],
            origin=factor.origin[both],
            centre=factor.centre[both],
        )
        return make_problem(factor, terms, k=self.k), kept
