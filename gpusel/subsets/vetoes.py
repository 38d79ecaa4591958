"""`conflicts` and `max_vif`, the rules that veto a set of terms and every set that holds it.

A term's generalised VIF is det(G_tt) det((G⁻¹)_tt), where G is the Gram matrix of the model's
columns as the caller gave them (Fox and Monette, 1992). For one column that is the usual VIF.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpusel.inputs.design.terms import Terms
from gpusel.pieces import cut
from gpusel.reduction.factor import Factor
from gpusel.reduction.rank import orthogonalise, rank_lengths
from gpusel.rounding import GRAM_TOLERANCE, VIF_TIE

_SMALL_VIF_WORK = 1 << 13  # multiplications; below this, the overhead of array code dominates
# With this share added to its diagonal, the Gram matrix of dependent columns has a huge inverse.
_RIDGE = 1e-13
# The hidden constant is no term of the caller's, so only a dependency counts against it.
_CONSTANT_LIMIT = 1 / GRAM_TOLERANCE


class Vetoes(NamedTuple):
    """What it takes to tell whether a set of terms breaks `conflicts` or `max_vif`."""

    conflicts: tuple[tuple[int, ...], ...]
    bases: np.ndarray | None
    """(designs, columns, rows), under `max_vif`: each term's columns, orthogonal or else 0.

    They are scaled so that a term passes if its block of G⁻¹ has a determinant of at most 1.
    """
    owners: np.ndarray
    """The term of each of those columns."""

    def of_design(self, design: int) -> "Vetoes":
        """The vetoes of one design of a stack."""
        return self if self.bases is None else self._replace(bases=self.bases[design, None])

    def allow(self, members: np.ndarray, design: np.ndarray | int = 0) -> np.ndarray:
        """Which rows of a boolean (sets, terms) array pass both the conflicts and `max_vif`.

        In a stack, `design` says which design's columns each set is measured on.
        """
        return ~self.offenders(members, design).any(axis=1)

    def offenders(self, members: np.ndarray, design: np.ndarray | int = 0) -> np.ndarray:
        """Each set's terms that are in a conflict or, if there is none, have too large a VIF.

        `members` and the result are boolean (sets, terms) arrays.

        In a stack, `design` says which design's columns each set is measured on.
        """
        offenders = np.zeros(members.shape, dtype=bool)
        for terms in self.conflicts:
            held = members[:, terms]
            holds_several = held.sum(axis=1, keepdims=True) > 1
            offenders[:, terms] |= held & holds_several
        if self.bases is None:
            return offenders

        # Sets with the same number of columns are done together.
        held = members[:, self.owners]
        designs = np.broadcast_to(design, len(members))
        # A set with a conflict has failed already. It counts as empty, so its VIFs are skipped, as
        # are those of a single column.
        counts = np.where(offenders.any(axis=1), 0, held.sum(axis=1))
        for count in np.unique(counts[counts > 1]).tolist():
            alike = np.flatnonzero(counts == count)
            for piece in cut(len(alike), count * max(count, self.bases.shape[2])):
                some = alike[piece]
                places = held[some].nonzero()[1].reshape(-1, count)
                owners = self.owners[places]
                inflations = _inflations(self.bases[designs[some, None], places], owners)
                model, place = np.nonzero(~(inflations <= 1))  # NaN fails too
                offenders[some[model], owners[model, place]] = True
        return offenders


def _inflations(columns: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """(models, columns): at each term's first column, its VIF over the limit; elsewhere 0.

    `columns` is (models, columns, rows), from `Vetoes.bases`. `owners` has the term of each.
    """
    gram = columns @ columns.swapaxes(1, 2)
    each = np.arange(columns.shape[1])
    squares = gram[:, each, each]
    # A tiny ridge keeps dependent columns invertible. A column of zeros gets 1, and so changes no
    # determinant.
    gram[:, each, each] = np.where(squares > 0, squares * (1 + _RIDGE), 1.0)
    inverse = np.linalg.inv(gram)
    inverse_diagonal = inverse[:, each, each]
    # A term's columns are adjacent, so a term starts wherever the owner changes.
    starts_a_term = np.diff(owners, axis=1, prepend=-1) > 0
    if starts_a_term.all():
        return inverse_diagonal

    # A term of several columns has the determinant of its block of the inverse.
    term_widths = (owners[:, :, None] == owners[:, None]).sum(axis=2)
    inflations = np.zeros(owners.shape)
    for width in np.unique(term_widths).tolist():
        model, start = (starts_a_term & (term_widths == width)).nonzero()
        own = start[:, None] + np.arange(width)
        blocks = inverse[model[:, None, None], own[:, :, None], own[:, None]]
        inflations[model, start] = np.linalg.det(blocks)
    # In a dependency, the determinants are only rounding.
    # The product of the first two factors is the VIF of the column on its own.
    is_independent = inverse_diagonal * squares * GRAM_TOLERANCE < 1
    return np.where(is_independent, inflations, np.inf)


def make_vetoes(factor: Factor, terms: Terms) -> Vetoes | None:
    """The Vetoes of a Factor, or of a stack of them; None if the terms have no such rule."""
    if terms.max_vif is None:
        return Vetoes(terms.conflicts, None, np.zeros(0, np.intp)) if terms.conflicts else None
    widths = [len(term.columns) for term in terms.items]
    starts = np.cumsum([0, *widths])
    owners = np.repeat(np.arange(len(terms)), widths)
    bases = _orthogonal_within_terms(factor.to_host(), terms, starts)

    # For each column, find the rank of its term, which is that term's count of nonzero columns.
    lengths = np.linalg.norm(bases, axis=1)
    nonzero_before = np.pad(lengths > 0, ((0, 0), (1, 0))).cumsum(axis=1)
    term_ranks = np.diff(nonzero_before[:, starts])[:, owners]
    # Each column's limit is that of its term, widened so that a VIF which ties with it passes.
    limits = np.where(owners == terms.constant, _CONSTANT_LIMIT, terms.max_vif * (1 + VIF_TIE))
    # At this length, a term's block of G⁻¹ has the determinant VIF / limit.
    # Lengthening r columns by a factor l divides that determinant by l to the power 2r.
    wanted_lengths = limits ** (0.5 / np.maximum(term_ranks, 1))
    # Dividing by infinity leaves a column of zeros as it is.
    scale = wanted_lengths / np.where(lengths > 0, lengths, np.inf)
    bases = np.ascontiguousarray((bases * scale[:, None]).swapaxes(1, 2))
    return Vetoes(terms.conflicts or (), bases, owners)


def _orthogonal_within_terms(factor: Factor, terms: Terms, starts: np.ndarray) -> np.ndarray:
    """(designs, rows, columns): the standard columns term by term, each term's made orthogonal.

    Term t gets the columns from starts[t] to starts[t + 1]. A column that adds nothing to its own
    term becomes 0. With such columns, a term's VIF depends only on its block of G⁻¹.
    """
    # Columns with much rounding are shortened, so that the rounding alone adds no rank.
    columns = factor.standard_root() * rank_lengths(factor)
    designs = int(np.prod(columns.shape[:-2]))
    columns = columns.reshape(designs, *columns.shape[-2:])
    bases = columns[..., terms.columns(range(len(terms)))]
    for t, term in enumerate(terms.items):
        # Without an intercept, a factor is measured apart from the constant that it brings.
        before = terms.columns([terms.constant]) if terms.constant in term.parents else []
        if before or len(term.columns) > 1:
            orthogonal = orthogonalise(columns[..., [*before, *term.columns]])[0]
            bases[..., starts[t] : starts[t + 1]] = orthogonal[..., len(before) :]
    return bases


def vif_cost(vetoes: Vetoes | None, size: int) -> int:
    """How many times longer the VIFs of a model of this size take than those of a small one.

    It is 1 without `max_vif`. Callers use it to size their pieces of work, and to choose a method.
    """
    if vetoes is None or vetoes.bases is None:
        return 1
    rows = vetoes.bases.shape[2]
    # Making the model's Gram matrix takes size² × rows multiplications.
    return max(size * size * rows // _SMALL_VIF_WORK, 1)


def largest_size(conflicts: Sequence[Sequence[int]] | None, widths: np.ndarray) -> int:
    """An upper bound on the number of columns of any model that passes the conflicts.

    `widths` has each term's number of columns. A model holds at most one term of each conflict, so
    only the widest of those counts.
    """
    widths = widths.copy()
    total = 0
    for terms in conflicts or ():
        total += widths[list(terms)].max()
        # These terms are now accounted for, even if they are in another conflict too.
        widths[list(terms)] = 0
    return int(total + widths.sum())
