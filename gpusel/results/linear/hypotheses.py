"""F tests of sets of a least-squares model's columns.

The response has one effect along each of some orthonormal directions that span the model. A test
asks whether the effects are 0 in the directions that some columns add to others. The usual errors
make the effects independent, with the variance σ². Robust errors give them the sandwich's meat as
their covariance, and the test is then Wald's.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpusel.reduction.rank import orthogonalise, rank_lengths
from gpusel.results.base.student import f_p
from gpusel.results.base.term_columns import TermColumns
from gpusel.results.linear.robust import Sandwich
from gpusel.results.linear.whitened import LeastSquares
from gpusel.rounding import DEPENDENCY_NOISE

# An eigenvalue of the meat below this share of the largest is rounding.
_SINGULAR = 1e-12
NO_COLUMNS = np.arange(0)


class FTest(NamedTuple):
    """F and p are NaN if there is nothing to test, or if too few clusters leave it undefined."""

    df: int
    """How many coefficients are tested."""
    sum_sq: float
    """What they take off the residual sum of squares."""
    F: float
    df_denominator: int
    p: float


@dataclass(frozen=True)
class Effects:
    """One model's effects. Columns are given by their positions in the model."""

    model: LeastSquares
    sigma: float
    """NaN if the model fits exactly."""
    df: int
    """Of the F tests' denominator."""
    sandwich: Sandwich | None

    def of_each_term(self, terms: Sequence[TermColumns]) -> list[FTest]:
        """The F test of each term, after all the terms that do not contain it.

        These are R's drop1, or the tests of type II. A term that stands alone takes a short cut,
        which needs no new orthogonalisation.
        """
        everything = np.arange(len(self.model.columns))
        tests = []
        for term in terms:
            if not term.containers and self._stands_alone(term.positions):
                tests.append(self.test(self._own_directions(term.positions)))
                continue
            containing = [terms[place].positions for place in term.containers]
            later = np.concatenate([NO_COLUMNS, *containing])
            others = np.setdiff1d(everything, np.r_[term.positions, later])
            # What the term adds to the others, and then what its interactions add to both.
            _, own, beyond = self.added_directions([others, term.positions, later])
            tests.append(self.test(own, beyond))
        return tests

    def in_sequence(self, terms: Sequence[TermColumns]) -> list[FTest]:
        """The F test of each term after those before it, which is R's anova or type I."""
        if not terms:
            return []
        return [self.test(each) for each in self.added_directions([t.positions for t in terms])]

    def overall(self) -> FTest:
        """The F test that all the coefficients but the intercept are 0."""
        return self.test(np.eye(len(self._effects)))

    def added_directions(self, steps: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The orthonormal directions that each step adds to the span of the earlier steps.

        A step is an array of positions of the model's columns. Its result is (rank, added), and has
        no direction for an aliased column.
        """
        columns = self._columns if self._keeps_parents(steps) else self._raw_columns
        # What is left of each column beyond those before it, and whether that adds to the rank.
        left, adds = orthogonalise(columns[:, np.concatenate(steps)])
        ends = np.cumsum([len(step) for step in steps])
        directions = []
        # `own` has one step's places among the joined columns.
        for own in np.split(np.arange(ends[-1]), ends[:-1]):
            added = left[:, own[adds[own]]]
            directions.append(added / np.linalg.norm(added, axis=0))
        return directions

    def test(self, directions: np.ndarray, beyond: np.ndarray | None = None) -> FTest:
        """The test that the effects are 0 along orthonormal (rank, tested) directions.

        `beyond` has those that the term's interactions add. Robust effects are correlated, so the
        statistic is then what the term adds to that of its interactions, as in car's Anova.
        """
        tested = directions.shape[1]
        effects = self._effects @ directions
        sum_sq = float(effects @ effects)
        if not tested or np.isnan(self.sigma):
            return FTest(tested, sum_sq, np.nan, self.df, np.nan)
        if self.sandwich is None:
            wald = float(((effects / self.sigma) ** 2).sum())
        elif beyond is None or not beyond.size:
            wald = self._robust_wald(self.sandwich, directions)
        else:
            both = self._robust_wald(self.sandwich, np.hstack([directions, beyond]))
            wald = both - self._robust_wald(self.sandwich, beyond)
        f = wald / tested
        return FTest(tested, sum_sq, f, self.df, f_p(f, tested, self.df))

    def _robust_wald(self, sandwich: Sandwich, directions: np.ndarray) -> float:
        """Wald's statistic e'V⁻¹e, for the effects e in these directions and their covariance V.

        It is NaN if V is singular, as it is where there are more directions than the clusters leave
        degrees of freedom.
        """
        if directions.shape[1] > self.df:
            return np.nan
        # The meat's first coordinate is the intercept's.
        covariance = sandwich.covariance(np.pad(directions.T, ((0, 0), (1, 0))))
        variances, axes = np.linalg.eigh(covariance)
        # The eigenvalues rise, so this compares the least with the greatest.
        if variances[0] <= _SINGULAR * variances[-1]:
            return np.nan
        effects = (self._effects / self.sigma) @ directions @ axes
        return float((effects**2 / variances).sum())

    def _stands_alone(self, positions: np.ndarray) -> bool:
        """Whether these columns take no part in any aliasing, and no power's origin depends on
        them. Then dropping them just sets their own coefficients to 0."""
        in_dependency = abs(self.model.solution.dependencies[positions]) > DEPENDENCY_NOISE
        return not in_dependency.any() and not self._is_shifted_parent[positions].any()

    def _own_directions(self, positions: np.ndarray) -> np.ndarray:
        """(rank, columns): the directions that these columns add to all the model's others.

        The columns must stand alone. Their rows of the triangle's inverse are then orthogonal to
        every other column, and a QR makes those rows orthonormal.
        """
        solution = self.model.solution
        rows = solution.inverse[np.searchsorted(solution.kept, positions)]
        return np.linalg.qr(rows.T).Q

    def _keeps_parents(self, steps: Sequence[np.ndarray]) -> bool:
        """Whether each step's model has its powers' parents, so that their origin is immaterial.

        Each step holds the positions of some columns, and its model has the earlier steps' too. If
        a parent is missing, the tests must use the powers about zero.
        """
        if self.model.design.shift is None:
            return True
        terms = self.model.design.terms
        held: set[int] = set()
        for step in steps:
            added = set(self._owners[step].tolist())
            held |= added
            parents = {parent for term in added for parent in terms.items[term].parents}
            if not parents <= held:
                return False
        return True

    @cached_property
    def _owners(self) -> np.ndarray:
        """The design's term that each of the model's columns belongs to."""
        terms = self.model.design.terms
        owner = {column: t for t, term in enumerate(terms.items) for column in term.columns}
        return np.array([owner[column] for column in self.model.columns.tolist()], dtype=np.intp)

    @cached_property
    def _is_shifted_parent(self) -> np.ndarray:
        """For each of the model's columns, whether its term is a parent of another in the model.

        It is all False unless the search shifted some origins, since only then does dropping a
        parent change what the powers mean.
        """
        design = self.model.design
        if design.shift is None:
            return np.zeros(len(self.model.columns), dtype=bool)
        items = design.terms.items
        parents = [parent for term in self._owners.tolist() for parent in items[term].parents]
        return np.isin(self._owners, parents)

    @cached_property
    def _root(self) -> np.ndarray:
        """(the Factor's rows, columns): the model's part of the Factor, with 0 if constant."""
        factor = self.model.factor
        columns = self.model.columns
        return np.where(factor.x_length[columns] > 0, factor.root[:, columns], 0.0)

    @cached_property
    def _basis(self) -> np.ndarray:
        """(the Factor's rows, rank): the orthonormal directions that span the model."""
        solution = self.model.solution
        return (self._root / solution.length)[:, solution.kept] @ solution.inverse

    @cached_property
    def _effects(self) -> np.ndarray:
        """(rank,): the response's component along each of the orthonormal directions."""
        # `qty` is the response in the rows of the Factor, and there is only one response.
        return self.model.factor.qty[:, 0] @ self._basis

    @cached_property
    def _columns(self) -> np.ndarray:
        """(rank, columns): the standard columns, as components along the directions.

        A column that lies far from zero is shortened by `rank_lengths`, as in the search, so
        that its rounding does not count as a direction of its own.
        """
        standard = self._root / self.model.solution.length
        return self._basis.T @ standard * rank_lengths(self.model.factor)[:, self.model.columns]

    @cached_property
    def _raw_columns(self) -> np.ndarray:
        """(rank, columns): as `_columns`, but with the powers taken about zero.

        The search made them about another origin, which would change a test of a model that lacks
        their parents.
        """
        shift = self.model.design.shift
        assert shift is not None
        raw = shift.raw_root(self.model.columns.tolist(), self._basis.T @ self._root)
        length = np.linalg.norm(raw, axis=0)
        # Each column gets the length 1, and one of zeros stays as it is.
        return raw / np.where(length > 0, length, np.inf)


def anova_frame(terms: Sequence[TermColumns], tests: Sequence[FTest]) -> pd.DataFrame:
    """The table of `Fit.anova`, with a row for each term and its test."""
    names = pd.Index([term.name for term in terms], name="term")
    return pd.DataFrame(tests, names, FTest._fields).drop(columns="df_denominator")
