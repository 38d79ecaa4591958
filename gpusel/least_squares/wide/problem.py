"""A penalised problem that keeps to the Factor's own rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpusel.inputs.design.terms import Term, Terms
from gpusel.least_squares.problem import LinearProblem, make_problem
from gpusel.least_squares.scale import RssScale
from gpusel.least_squares.scoring import score_models
from gpusel.pieces import slices
from gpusel.reduction.factor import Factor
from gpusel.subsets.models import Models
from gpusel.subsets.problem import Problem
from gpusel.subsets.vetoes import make_vetoes

KERNEL_COLUMNS = 1024
"""Up to here the ordinary search's matrices are small, and quickly made."""
COLUMNS_PER_ROW = 2
"""Up to here its bounds are the stronger ones."""
_SCORED_TOGETHER = 32  # models, which share one narrowed problem


@dataclass(frozen=True)
class WideProblem(Problem):
    """Its columns are standard, and neither orthogonalised nor given the penalty's rows.

    With a penalty every column adds to the rank, so a model's size is its number of columns.
    """

    scale: RssScale
    factor: Factor
    places: np.ndarray
    """Where the Factor has each column."""

    @cached_property
    def response(self) -> np.ndarray:
        """The part within the Factor's rows of a response of length 1."""
        # Index 0 picks the Factor's only response.
        return self.factor.qty[:, 0] / self.factor.y_length[0]

    @cached_property
    def cross(self) -> np.ndarray:
        """The columns' products with the response."""
        return self.products(self.response)

    @cached_property
    def lengths(self) -> np.ndarray:
        """Each column's length in the Factor, by which it is divided to make it standard."""
        return self.factor.x_length[self.places]

    @cached_property
    def in_order(self) -> bool:
        """Whether the columns come in the Factor's own order."""
        return bool((np.diff(self.places) > 0).all())

    def columns(self, which: np.ndarray | slice) -> np.ndarray:
        """(count, rows): these standard columns."""
        columns = self.factor.root.T[self.places[which]]
        columns /= self.lengths[which, None]
        return columns

    def products(self, vectors: np.ndarray, which: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The products of a vector (rows,), or of several (count, rows), with standard columns.

        `which` picks the columns, in ascending order. A few are gathered first, but for many it is
        faster to multiply by the Factor's whole root.
        """
        places = self.places[which]
        # Gathering pays for up to a quarter of the columns.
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
        # For each term, the distance from its first place in the result to its first column.
        offsets = self.starts[terms] - (np.cumsum(widths) - widths)
        return np.repeat(offsets, widths) + np.arange(widths.sum())

    def narrowed(self, held: np.ndarray) -> tuple[LinearProblem, np.ndarray]:
        """The ordinary problem of only the terms in the mask `held`, and all that they require.

        The numbers of those terms in this problem are returned too.
        """
        kept = np.flatnonzero(held | self.required(held[None])[0])
        terms, columns = _only_terms(self.terms, kept)
        with_response = [*columns, self.factor.p]
        factor = replace(
            self.factor,
            root=self.factor.root[:, columns],
            origin=self.factor.origin[with_response],
            centre=self.factor.centre[with_response],
        )
        return make_problem(factor, terms, k=self.scale.k), kept

    def score(self, members: np.ndarray) -> tuple[Models, np.ndarray]:
        """Fit each row of a boolean (models, terms) array, and say which models are valid.

        A few models at a time are fitted in an ordinary problem of just the terms that they hold.
        """
        size = np.empty(len(members), dtype=np.int64)
        loss = np.empty(len(members))
        valid = np.empty(len(members), dtype=bool)
        for part in slices(len(members), _SCORED_TOGETHER):
            narrowed, terms = self.narrowed(members[part].any(axis=0))
            models, valid[part] = score_models(narrowed, members[part, terms])
            size[part] = models.size
            loss[part] = models.loss
        return Models(members, size, loss), valid


def _only_terms(whole: Terms, kept: np.ndarray) -> tuple[Terms, list[int]]:
    """The Terms of only those with the numbers `kept`, renumbered along with their rules.

    The places that their columns had in `whole` are returned too.
    """
    new_number = {term: i for i, term in enumerate(kept.tolist())}
    items = []
    columns: list[int] = []
    for term in new_number:
        names, own, parents = whole.items[term]
        new_columns = tuple(range(len(columns), len(columns) + len(own)))
        items.append(Term(names, new_columns, tuple(new_number[parent] for parent in parents)))
        columns += own
    conflicts = [
        tuple(new_number[term] for term in conflict if term in new_number)
        for conflict in whole.conflicts or ()
    ]
    terms = Terms(
        tuple(items),
        tuple(whole.column_names[column] for column in columns),
        tuple(new_number[term] for term in whole.include),
        None if whole.constant is None else new_number.get(whole.constant),
        conflicts=tuple(conflict for conflict in conflicts if len(conflict) > 1) or None,
        max_vif=whole.max_vif,
    )
    return terms, columns


def make_wide_problem(factor: Factor, terms: Terms, k: float, sigma2: float | None) -> WideProblem:
    """The WideProblem of a Factor on the host, with one response. Constant columns are left out.

    `k` is the ridge penalty, and `sigma2` is the caller's error variance, if any.
    """
    places = np.array(terms.columns(range(len(terms))), dtype=np.intp)
    varies = factor.x_length[places] > 0
    ends = np.cumsum([0, *(len(term.columns) for term in terms.items)])
    # A term starts after the columns that are kept of the terms before it.
    starts = np.concatenate([[0], np.cumsum(varies)])[ends]
    p = int(varies.sum())
    scale = RssScale(
        n=int(factor.n),
        intercept=factor.intercept,
        tss=float(factor.y_length[0] ** 2),
        sum_log_weights=float(factor.sum_log_weights),
        sigma2=np.nan if sigma2 is None else sigma2,
        p=p,
    )
    return WideProblem(
        terms,
        starts,
        scale.with_penalty(k),
        full_size=p,
        aliased=tuple(np.flatnonzero(starts[1:] == starts[:-1]).tolist()),
        vetoes=make_vetoes(factor, terms),
        factor=factor,
        places=places[varies],
    )
