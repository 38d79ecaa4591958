"""One model's columns, in orthogonal forms that a term can enter or leave without a new fit."""

import numpy as np

from gpusel.least_squares.problem import LinearProblem
from gpusel.reduction.solutions import orthogonalise
from gpusel.rounding import EXACT_RSS, RANK_TOLERANCE
from gpusel.subsets.goal import Watch
from gpusel.subsets.models import Models
from gpusel.subsets.problem import Problem

_BLOCK = 64  # columns between looks at the clock
_LOST_DIGITS = 1e-3  # what updates have shrunk to this share of its length is computed afresh


def columns_in(problem: Problem, members: np.ndarray) -> np.ndarray:
    return members.repeat(problem.widths).nonzero()[0]


def _orthonormal(columns: np.ndarray) -> tuple[np.ndarray, float]:
    """Q of a QR, and the least length on R's diagonal."""
    if columns.shape[1] == 1:  # the usual case, for which LAPACK's call costs more than its work
        length = float(columns[:, 0] @ columns[:, 0]) ** 0.5
        return columns / (length or 1.0), length
    units, root = np.linalg.qr(columns)
    return units, np.abs(root.diagonal()).min()


class Span:
    """An orthonormal basis that grows, by block Gram-Schmidt."""

    def __init__(self, rows: int, most: int, watch: Watch) -> None:
        self._room, self.watch = np.empty((min(most, rows), rows)), watch
        self.basis = self._room[:0]
        """A row for each direction."""

    def residual(self, columns: np.ndarray) -> np.ndarray:
        for _ in range(2 if len(self.basis) else 0):  # the second removes what rounding left
            columns = columns - self.basis.T @ (self.basis @ columns)
        return columns

    def add(self, matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Take in these columns of a matrix. Returns which of them add to the rank."""
        adds = np.ones(len(columns), dtype=bool)
        for start in range(0, len(columns), _BLOCK):
            self.watch()
            left, size = self.residual(matrix[:, columns[start : start + _BLOCK]]), len(self.basis)
            units, least = _orthonormal(left)
            room = len(self._room) - size
            if least <= RANK_TOLERANCE or left.shape[1] > room:
                kept = adds[start : start + _BLOCK] = orthogonalise(left, room)[1]
                units = np.linalg.qr(left[:, kept])[0]
            if least < _LOST_DIGITS:
                units = np.linalg.qr(self.residual(units))[0]
            self.basis = self._room[: size + units.shape[1]]
            self.basis[size:] = units.T
        return adds


class GrowingSpan:
    """A model seen from below: what is left of every column once the model is projected out."""

    def __init__(self, problem: LinearProblem, most: int, watch: Watch) -> None:
        self.problem, self.span = problem, Span(len(problem.matrix), most, watch)
        self.residual = problem.matrix[:, -1]
        self.squares = np.einsum("ij,ij->j", problem.matrix, problem.matrix)
        self._exact = self.squares.copy()  # as they were last computed afresh
        self.cross = self.residual @ problem.matrix

    @property
    def size(self) -> int:
        return len(self.span.basis)

    @property
    def loss(self) -> float:
        return float(self.residual @ self.residual)

    def add(self, terms: np.ndarray) -> bool:
        """Take in the terms of this mask. Returns whether each of their columns adds rank."""
        matrix, size = self.problem.matrix, self.size
        adds = self.span.add(matrix, columns_in(self.problem, terms))
        self.residual = self.span.residual(self.residual)
        products = np.concatenate([self.residual[None], self.span.basis[size:]]) @ matrix
        self.cross = products[0]
        self.squares -= (products[1:] ** 2).sum(axis=0)
        stale = self.squares < _LOST_DIGITS**2 * self._exact
        (stale,) = (stale & (self._exact > RANK_TOLERANCE**2)).nonzero()
        for start in range(0, len(stale), _BLOCK):
            self.span.watch()
            some = stale[start : start + _BLOCK]
            left = self.span.residual(matrix[:, some])
            self.squares[some] = self._exact[some] = (left * left).sum(axis=0)
        return bool(adds.all())

    def spanned(self) -> np.ndarray:
        """The terms that have nothing to add."""
        before = np.concatenate([[0], (self.squares > RANK_TOLERANCE**2).cumsum()])
        before = before[self.problem.starts]
        return before[1:] == before[:-1]

    def gains(self, terms: np.ndarray) -> np.ndarray:
        """By how much each of these terms would lower the RSS, over the rank that it adds."""
        matrix, starts = self.problem.matrix, self.problem.starts
        first = starts[terms]
        gains = self.cross[first] ** 2 / np.maximum(self.squares[first], RANK_TOLERANCE**2)
        for place in (self.problem.widths[terms] > 1).nonzero()[0]:
            left = self.span.residual(matrix[:, first[place] : starts[terms[place] + 1]])
            own = Span(len(left), left.shape[1], self.span.watch)
            own.add(left, np.arange(left.shape[1]))
            gains[place] = ((own.basis @ self.residual) ** 2).sum() / max(len(own.basis), 1)
        return gains


class ShrinkingSpan:
    """A model seen from above: what only each column explains. It is kept valid.

    In the coordinates of the model's span, `vectors` has a row for each column and then one for
    the response. For a column of the basis that is its row of R⁻¹, which is orthogonal to all the
    basis' other columns. For a column that those before it span, it is the column itself.
    """

    def __init__(self, problem: LinearProblem, members: np.ndarray, watch: Watch) -> None:
        self.problem, self.watch = problem, watch
        self._fit(members)
        self._drop_redundant()

    @property
    def size(self) -> int:
        return self.vectors.shape[1]

    def model(self) -> Models:
        return Models.one(self.members, self.size, self.rss if self.rss > EXACT_RSS else 0.0)

    def costs(self, terms: np.ndarray) -> np.ndarray:
        """By how much the RSS rises without each of these terms, over the rank that is lost."""
        rows, response = self.owner.searchsorted(terms), self.vectors[-1]
        plain = (self.problem.widths[terms] == 1) & ~self._entangled()[terms]
        costs, rows = np.empty(len(terms)), rows[plain]
        costs[plain] = (self.vectors @ response)[rows] ** 2 / self.squares[rows]
        for place in np.flatnonzero(~plain):
            freed = self._freed(self.problem.without(self.members, terms[place]))
            costs[place] = ((response @ freed) ** 2).sum() / max(freed.shape[1], 1)
        return costs

    def drop(self, term: int) -> None:
        members = self.problem.without(self.members, term)
        if self._entangled()[term]:
            self._fit(members)
        else:
            self._reflect_out(members)
        self._drop_redundant()

    def _fit(self, members: np.ndarray) -> None:
        matrix, columns = self.problem.matrix, columns_in(self.problem, members)
        span = Span(len(matrix), min(len(columns), self.problem.full_size), self.watch)
        self.members, self.basic = members, span.add(matrix, columns)
        self.owner = np.repeat(members.nonzero()[0], self.problem.widths[members])
        self.rss = float((span.residual(matrix[:, -1]) ** 2).sum())
        inverse, basis = np.zeros((len(span.basis),) * 2), columns[self.basic]
        for start in range(0, len(basis), _BLOCK):
            self.watch()
            block = slice(start, start + _BLOCK)
            root = span.basis[: block.stop] @ matrix[:, basis[block]]
            inverse[block, block] = np.linalg.inv(np.triu(root[block]).T).T
            inverse[:start, block] = -inverse[:start, :start] @ root[:start] @ inverse[block, block]
        self.vectors = np.empty((len(columns) + 1, len(basis)))
        self.vectors[:-1][self.basic] = inverse
        others = matrix.T[[*columns[~self.basic], -1]]
        self.vectors[np.append(~self.basic, True)] = others @ span.basis.T
        self.squares = self._exact = np.einsum("ij,ij->i", self.vectors, self.vectors)

    def _reflect_out(self, members: np.ndarray) -> None:
        """Turn each freed direction into the last coordinate, which then leaves the span."""
        vectors = self.vectors
        for row in np.flatnonzero(~members[self.owner]):
            self.watch()
            mirror = vectors[row] / np.linalg.norm(vectors[row])
            mirror[-1] += np.copysign(1.0, mirror[-1])
            vectors -= np.outer(vectors @ mirror / abs(mirror[-1]), mirror)
            self.rss, vectors = self.rss + vectors[-1, -1] ** 2, vectors[:, :-1]
        stay = members[self.owner]
        self.members, self.owner, self.basic = members, self.owner[stay], self.basic[stay]
        stay = np.append(stay, True)
        self.vectors, self._exact = vectors[stay], self._exact[stay]
        self.squares = np.einsum("ij,ij->i", self.vectors, self.vectors)
        if (self.squares < _LOST_DIGITS**2 * self._exact)[:-1].any():
            self._fit(members)

    def _entangled(self) -> np.ndarray:
        """The terms that are in a dependency, have no columns, or may take the constant along."""
        entangled = self.problem.widths == 0
        if not self.basic.all():
            shared = np.abs(self.vectors[:-1] @ self.vectors[:-1][~self.basic].T).max(axis=1)
            involved = ~self.basic | (shared > RANK_TOLERANCE * np.sqrt(self.squares[:-1]))
            entangled[self.owner[involved]] = True
        if (constant := self.problem.terms.constant) is not None:
            child, ancestor = self.problem.lineage.T
            children = child[(ancestor == constant) & self.members[child]]
            entangled[children] |= len(children) == 1
        return entangled

    def _freed(self, members: np.ndarray) -> np.ndarray:
        """Orthonormal columns for what the model spans, and this part of it does not."""
        self.watch()
        stay = members[self.owner]
        freed = np.linalg.qr(self.vectors[:-1][~stay & self.basic].T)[0]
        if freed.size and (others := stay & ~self.basic).any():
            turn, shares, _ = np.linalg.svd(freed.T @ self.vectors[:-1][others].T)
            freed = freed @ turn[:, (shares > RANK_TOLERANCE).sum() :]
        return freed

    def _drop_redundant(self) -> None:
        """Drop the terms that add nothing and that no rule keeps, the last first."""
        if self.basic.all() and self.problem.widths[self.members].all():
            return
        terms = self.problem.may_leave(self.members)
        for term in terms[self._entangled()[terms]][::-1]:
            members, before, size = (
                self.problem.without(self.members, term),
                self.members,
                self.size,
            )
            if not self._freed(members).shape[1]:
                self._fit(members)
                if self.size == size:
                    return self._drop_redundant()
                self._fit(before)
        return None
