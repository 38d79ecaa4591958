"""One model's columns, in orthogonal forms that a term can enter or leave without a new fit."""

import numpy as np

from gpusel.least_squares.problem import LinearProblem
from gpusel.pieces import slices
from gpusel.reduction.rank import orthogonalise
from gpusel.rounding import EXACT_RSS, RANK_TOLERANCE
from gpusel.subsets.goal import Watch
from gpusel.subsets.models import Models
from gpusel.subsets.problem import Problem

BLOCK = 64
"""How many columns are worked on between looks at the clock."""
_LOST_DIGITS = 1e-3  # what updates have shrunk to this share of its length is computed afresh


def columns_in(problem: Problem, members: np.ndarray) -> np.ndarray:
    """The places, in the problem's matrix, of the columns of the terms in this mask."""
    return members.repeat(problem.widths).nonzero()[0]


def _orthonormal(columns: np.ndarray) -> tuple[np.ndarray, float]:
    """The Q of a QR of (rows, count) columns, and the least length on R's diagonal.

    If that length is near 0, the columns are dependent and Q is not to be trusted.
    """
    if columns.shape[1] == 1:  # the usual case, for which LAPACK's call costs more than its work
        length = float(columns[:, 0] @ columns[:, 0]) ** 0.5
        return columns / (length or 1.0), length
    units, root = np.linalg.qr(columns)
    return units, np.abs(root.diagonal()).min()


class OrthonormalBasis:
    """An orthonormal basis that grows, by block Gram-Schmidt."""

    def __init__(self, rows: int, most: int, watch: Watch) -> None:
        """Start an empty basis, with room for `most` vectors of this many `rows`."""
        self._room = np.empty((min(most, rows), rows))
        self.watch = watch
        self.basis = self._room[:0]
        """A row for each direction."""

    def residual(self, columns: np.ndarray) -> np.ndarray:
        """What is left of a vector, or of (rows, count) columns, with the basis projected out."""
        for _ in range(2 if len(self.basis) else 0):  # the second removes what rounding left
            columns = columns - self.basis.T @ (self.basis @ columns)
        return columns

    def add(self, matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Extend the basis to span the matrix's columns at the places `columns`.

        Returns a mask of those of them that added to the rank.
        """
        adds = np.ones(len(columns), dtype=bool)
        for block in slices(len(columns), BLOCK):
            self.watch()
            size = len(self.basis)
            room = len(self._room) - size
            left = self.residual(matrix[:, columns[block]])
            units, least_pivot = _orthonormal(left)
            if least_pivot <= RANK_TOLERANCE or left.shape[1] > room:  # some are dependent
                adds[block] = orthogonalise(left, room)[1]
                units = np.linalg.qr(left[:, adds[block]])[0]
            if least_pivot < _LOST_DIGITS:  # scaling up so little has magnified its rounding
                units = np.linalg.qr(self.residual(units))[0]
            self.basis = self._room[: size + units.shape[1]]
            self.basis[size:] = units.T
        return adds


class GrowingSpan:
    """A `Growing` model, which keeps what is left of every column once it is projected out."""

    def __init__(self, problem: LinearProblem, most: int, watch: Watch) -> None:
        self.problem = problem
        self.span = OrthonormalBasis(len(problem.matrix), most, watch)
        self.residual = problem.matrix[:, -1]
        self.squares = np.einsum("ij,ij->j", problem.matrix, problem.matrix)
        """The squared length of what is left of each column."""
        self._exact = self.squares.copy()  # as they were last computed afresh
        self.cross = self.residual @ problem.matrix
        """Each column's product with the residual."""

    @property
    def size(self) -> int:
        """The rank of the current model."""
        return len(self.span.basis)

    @property
    def loss(self) -> float:
        """The current model's RSS, as a share of the total sum of squares."""
        return float(self.residual @ self.residual)

    def add(self, terms: np.ndarray) -> bool:
        """Take in the terms of this mask. Returns whether each of their columns adds rank."""
        matrix = self.problem.matrix
        size = self.size
        adds = self.span.add(matrix, columns_in(self.problem, terms))
        self.residual = self.span.residual(self.residual)
        # One pass over the matrix gives each column's product with the residual, in row 0, and with
        # the new directions, whose squares are taken off its squared length.
        products = np.concatenate([self.residual[None], self.span.basis[size:]]) @ matrix
        self.cross = products[0]
        self.squares -= (products[1:] ** 2).sum(axis=0)
        self._refresh_squares()
        return bool(adds.all())

    def _refresh_squares(self) -> None:
        """Compute afresh the squares that subtraction has left with few correct digits."""
        has_shrunk = self.squares < _LOST_DIGITS**2 * self._exact
        # A column of which nothing was left the last time need not be looked at again.
        (stale,) = (has_shrunk & (self._exact > RANK_TOLERANCE**2)).nonzero()
        for block in slices(len(stale), BLOCK):
            self.span.watch()
            some = stale[block]
            left = self.span.residual(self.problem.matrix[:, some])
            self.squares[some] = self._exact[some] = (left * left).sum(axis=0)

    def spanned(self) -> np.ndarray:
        """A mask of the terms that have nothing to add: nothing is left of any of their columns."""
        has_some_left = self.squares > RANK_TOLERANCE**2
        count_before = np.concatenate([[0], has_some_left.cumsum()])[self.problem.starts]
        return count_before[1:] == count_before[:-1]

    def gains(self, terms: np.ndarray) -> np.ndarray:
        """For each of these terms, the fall in the RSS if it entered, per unit of rank added."""
        matrix = self.problem.matrix
        starts = self.problem.starts
        first = starts[terms]
        gains = self.cross[first] ** 2 / np.maximum(self.squares[first], RANK_TOLERANCE**2)
        # That is right for one column. A wider term needs a basis of what is left of it.
        for place in (self.problem.widths[terms] > 1).nonzero()[0]:
            left = self.span.residual(matrix[:, first[place] : starts[terms[place] + 1]])
            own = OrthonormalBasis(len(left), left.shape[1], self.span.watch)
            own.add(left, np.arange(left.shape[1]))
            gains[place] = ((own.basis @ self.residual) ** 2).sum() / max(len(own.basis), 1)
        return gains


class ShrinkingSpan:
    """A `Shrinking` model, which keeps the direction that only each of its columns explains.

    The basis is the model's columns that add to the rank of those before them, and `basic` marks
    them. `owner` has each column's term. In the coordinates of the model's span, `vectors` has a
    row for each column and then one for the response. For a column of the basis that is its row of
    R⁻¹, which is orthogonal to the basis' other columns. For any other, it is the column itself.
    """

    def __init__(self, problem: LinearProblem, members: np.ndarray, watch: Watch) -> None:
        self.problem = problem
        self.watch = watch
        self._fit(members)
        self._drop_redundant()

    @property
    def size(self) -> int:
        """The rank of the current model."""
        return self.vectors.shape[1]

    def model(self) -> Models:
        """The current model as a list of one, with an RSS of 0 if it fits exactly."""
        return Models.one(self.members, self.size, self.rss if self.rss > EXACT_RSS else 0.0)

    def costs(self, terms: np.ndarray) -> np.ndarray:
        """For each of these terms, the rise in the RSS if it left, per unit of rank lost."""
        response = self.vectors[-1]
        costs = np.empty(len(terms))
        # A lone column costs the response's squared length along its own direction.
        is_plain = (self.problem.widths[terms] == 1) & ~self._entangled()[terms]
        rows = self.owner.searchsorted(terms[is_plain])
        costs[is_plain] = (self.vectors @ response)[rows] ** 2 / self.squares[rows]
        for place in np.flatnonzero(~is_plain):
            freed = self._freed(self.problem.without(self.members, terms[place]))
            costs[place] = ((response @ freed) ** 2).sum() / max(freed.shape[1], 1)
        return costs

    def drop(self, term: int) -> None:
        """Take out a term: by an update or, if that is not safe, by a new fit."""
        members = self.problem.without(self.members, term)
        if self._entangled()[term]:
            self._fit(members)
        else:
            self._reflect_out(members)
        self._drop_redundant()

    def _fit(self, members: np.ndarray) -> None:
        """Fit the model of the terms in this mask afresh, and rebuild `vectors` from its QR."""
        matrix = self.problem.matrix
        columns = columns_in(self.problem, members)
        span = OrthonormalBasis(len(matrix), min(len(columns), self.problem.full_size), self.watch)
        self.members = members
        self.basic = span.add(matrix, columns)
        self.owner = np.repeat(members.nonzero()[0], self.problem.widths[members])
        self.rss = float((span.residual(matrix[:, -1]) ** 2).sum())

        self.vectors = np.empty((len(columns) + 1, len(span.basis)))
        self.vectors[:-1][self.basic] = self._inverse_triangle(span.basis, columns[self.basic])
        # The other columns, and the response, which is the matrix's last, are stored as their
        # coordinates.
        aliased_and_response = matrix.T[[*columns[~self.basic], -1]]
        self.vectors[np.append(~self.basic, True)] = aliased_and_response @ span.basis.T
        self.squares = np.einsum("ij,ij->i", self.vectors, self.vectors)
        self._exact = self.squares  # as they were last computed afresh

    def _inverse_triangle(self, q: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """R⁻¹ of the QR of these columns, a block at a time. `q` has Q's columns as rows."""
        inverse = np.zeros((len(q), len(q)))
        for block in slices(len(columns), BLOCK):
            self.watch()
            start = block.start
            r = q[: block.stop] @ self.problem.matrix[:, columns[block]]
            # The inverse of [[A, B], [0, C]] has C⁻¹ in its corner, and -A⁻¹ B C⁻¹ above that.
            inverse[block, block] = np.linalg.inv(np.triu(r[block]).T).T
            inverse[:start, block] = -inverse[:start, :start] @ r[:start] @ inverse[block, block]
        return inverse

    def _reflect_out(self, members: np.ndarray) -> None:
        """Update the fit to that of `members`, which lacks some independent columns.

        A Householder reflection turns each such column's direction into the last coordinate. That
        then leaves the span, and the response's part along it joins the RSS.
        """
        vectors = self.vectors
        stays = members[self.owner]
        for row in np.flatnonzero(~stays):
            self.watch()
            mirror = vectors[row] / np.linalg.norm(vectors[row])
            # Adding with the same sign avoids cancellation. The mirror's squared length is then
            # twice the magnitude of this entry, so the next line is the reflection v - 2 (v'm) m /
            # m'm.
            mirror[-1] += np.copysign(1.0, mirror[-1])
            vectors -= np.outer(vectors @ mirror / abs(mirror[-1]), mirror)
            # The last row is the response's.
            self.rss += vectors[-1, -1] ** 2
            vectors = vectors[:, :-1]

        self.members = members
        self.owner = self.owner[stays]
        self.basic = self.basic[stays]
        kept_rows = np.append(stays, True)  # with the response's
        self.vectors = vectors[kept_rows]
        self._exact = self._exact[kept_rows]
        self.squares = np.einsum("ij,ij->i", self.vectors, self.vectors)
        # A vector that has shrunk far below its length at the last fit is mostly rounding, so fit
        # afresh.
        has_lost_digits = self.squares[:-1] < _LOST_DIGITS**2 * self._exact[:-1]
        if has_lost_digits.any():
            self._fit(members)

    def _entangled(self) -> np.ndarray:
        """A mask of the terms whose removal no simple update describes.

        They are in a dependency, or have no columns, or would take the hidden constant along.
        """
        entangled = self.problem.widths == 0
        if not self.basic.all():
            vectors = self.vectors[:-1]
            # These products are the coefficients of the aliased columns on those of the basis.
            largest_share = np.abs(vectors @ vectors[~self.basic].T).max(axis=1)
            has_a_share = largest_share > RANK_TOLERANCE * np.sqrt(self.squares[:-1])
            entangled[self.owner[~self.basic | has_a_share]] = True
        constant = self.problem.terms.constant
        if constant is not None:
            child, ancestor = self.problem.lineage.T
            children = child[(ancestor == constant) & self.members[child]]
            # The hidden constant leaves with its only child.
            if len(children) == 1:
                entangled[children] = True
        return entangled

    def _freed(self, members: np.ndarray) -> np.ndarray:
        """An orthonormal basis of the directions that are lost if only the terms `members` stay.

        It has a column for each direction, in the coordinates of the model's span. Their number is
        the rank that is lost, and the response's squared length along them is the rise in the RSS.
        """
        self.watch()
        vectors = self.vectors[:-1]
        stays = members[self.owner]
        freed = np.linalg.qr(vectors[~stays & self.basic].T)[0]
        staying_aliased = stays & ~self.basic
        if freed.size and staying_aliased.any():  # those may still span some of it
            # The first singular vectors are the directions that they span, and the rest are really
            # lost.
            turn, shares, _ = np.linalg.svd(freed.T @ vectors[staying_aliased].T)
            still_spanned = (shares > RANK_TOLERANCE).sum()
            freed = freed @ turn[:, still_spanned:]
        return freed

    def _drop_redundant(self) -> None:
        """Drop the terms that add nothing and that no rule keeps, the last first."""
        if self.basic.all() and self.problem.widths[self.members].all():
            return
        members = self.members
        terms = self.problem.may_leave(members)
        for term in terms[self._entangled()[terms]][::-1]:
            fewer = self.problem.without(members, term)
            # If any direction would be lost, the term is not redundant.
            if self._freed(fewer).shape[1]:
                continue
            size = self.size
            self._fit(fewer)
            if self.size == size:
                self._drop_redundant()
                return
            self._fit(members)  # a fresh fit shows that the term did add something
