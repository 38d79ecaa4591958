"""What forward selection and the local search need on wide data."""

from collections.abc import Iterator

import numpy as np

from gpusel.least_squares.local.spans import columns_in
from gpusel.least_squares.local.tabu import TabuSearch
from gpusel.least_squares.wide.gram import GramRows, largest
from gpusel.least_squares.wide.problem import WideProblem
from gpusel.memory import check_memory
from gpusel.reduction.factor import compress
from gpusel.reduction.solutions import with_penalty
from gpusel.subsets.engine import Standing
from gpusel.subsets.goal import Goal, Watch
from gpusel.subsets.models import Models

_LIKELY = 16  # rows of the Gram matrix that a step of forward selection fetches
_SHORTLIST = 100  # columns, for each of the two fits that nominate them
_WALKS_PER_SHORTLIST = 8


class WideGrowing:
    """A `Growing` model, from rows of the Gram matrix. No term of over `most` columns enters."""

    def __init__(self, problem: WideProblem, most: int, watch: Watch) -> None:
        what = f"Forward selection of {most:,} from {problem.full_size:,} columns"
        # The fit has a row of 8-byte numbers for each column that enters, and is copied as it
        # grows. So it needs twice that, and a little to spare.
        check_memory(18 * most * problem.full_size, what, "Give a smaller max_size.")
        self.problem = problem
        self.most = most
        self.watch = watch
        self.gram = GramRows(problem)
        self.fit = self.gram.no_fit()
        self.members = np.zeros(len(problem.terms), dtype=bool)

    @property
    def size(self) -> int:
        """The current model's number of columns."""
        # `along` has a row for each direction of the fit's basis.
        return len(self.fit.along)

    @property
    def loss(self) -> float:
        """The penalised RSS. It is reported, so it comes from a QR and not the Gram matrix."""
        problem = self.problem
        factor = self.problem.factor
        own = problem.columns(columns_in(problem, self.members)).T
        # The last of the QR's three results is the RSS within the Factor's rows. What lies outside
        # them is added.
        left = compress(np, *with_penalty(own, problem.response[:, None], problem.scale.k))[2]
        return float(left[0] + factor.residual[0] / problem.scale.tss)

    def add(self, terms: np.ndarray) -> bool:
        """Take in the terms of this mask. With a penalty, each column always adds rank."""
        self.watch()
        fit = self.fit
        self.members = self.members | terms
        # The columns that gain most now may well enter next, so their rows are fetched too.
        likely = largest(fit.cross**2 / fit.left, _LIKELY)
        self.fit = self.gram.extend(fit, columns_in(self.problem, terms), likely)
        return True

    def spanned(self) -> np.ndarray:
        """With a penalty, only a term without columns has nothing to add."""
        return self.problem.widths == 0

    def gains(self, terms: np.ndarray) -> np.ndarray:
        """For each of these terms, the fall in the RSS if it entered, per column.

        A term of more than `most` columns gets -1, which keeps it out.
        """
        problem = self.problem
        fit = self.fit
        widths = self.problem.widths[terms]
        first = problem.starts[terms]
        # One column gains (x'r)² over its squared length that the fit has `left`. That is put right
        # below for wider terms.
        gains = np.where(widths > self.most, -1.0, fit.cross[first] ** 2 / fit.left[first])
        for place in np.flatnonzero((widths > 1) & (widths <= self.most)):
            self.watch()
            own = first[place] + np.arange(widths[place])
            x = problem.columns(own)
            along = fit.along[:, own]
            cross = fit.cross[own]
            # The penalised Gram matrix of the term's columns, less their parts `along` the current
            # fit.
            block = x @ x.T - along.T @ along + problem.scale.k * np.eye(len(own))
            gains[place] = cross @ np.linalg.solve(block, cross) / len(own)
        return gains


class ShortlistSearch:
    """`TabuSearch` on one shortlist after another.

    A shortlist holds the winners' terms, and those that would add most to one winner, or to a
    random half of it.
    """

    def __init__(self, problem: WideProblem, goal: Goal, largest: int, watch: Watch) -> None:
        self.problem = problem
        self.goal = goal
        self.largest = largest
        self.watch = watch
        self.gram = GramRows(problem)
        self.random = np.random.default_rng(0)
        self.listed = np.zeros(len(problem.terms), dtype=bool)
        self.tabu: TabuSearch | None = None
        self.long_walks = 0
        self.renewal = 0
        """The count of long walks at which the next shortlist is due."""

    def step(self, standing: Standing) -> Iterator[Models]:
        """Walk for some milliseconds, on a new shortlist if one is due; give what may win."""
        winners = standing.winners
        # The winners come in the order of rank, so the first of each size is its best.
        _, first_of_size = np.unique(winners.size, return_index=True)
        best = winners.take(first_of_size)
        lacks_a_winner = best.members[:, ~self.listed].any()
        if self.long_walks >= self.renewal or lacks_a_winner:
            self._renew(best.members)
        tabu = self.tabu
        if tabu is None or tabu.room < standing.open_sizes[0]:  # this shortlist is too short
            self.long_walks += 1
            return
        # The tabu search knows only the `listed` terms, so models are translated on the way in and
        # out.
        narrow = best._replace(members=best.members[:, self.listed])
        for model in tabu.step(standing._replace(winners=narrow)):
            members = np.zeros((1, len(self.listed)), dtype=bool)
            members[:, self.listed] = model.members
            yield model._replace(members=members)
        self.long_walks = tabu.long_walks

    def _renew(self, winners: np.ndarray) -> None:
        """Start a tabu search on a new shortlist, given the (models, terms) of the winners."""
        narrowed, terms = self.problem.narrowed(self._shortlist(winners))
        self.listed = np.isin(np.arange(len(self.listed)), terms)
        self.renewal = self.long_walks + _WALKS_PER_SHORTLIST
        self.tabu = None
        if narrowed.full_size:
            self.tabu = TabuSearch(narrowed, self.goal, self.largest, self.watch)
            self.tabu.random = self.random
            self.tabu.long_walks = self.long_walks

    def _shortlist(self, winners: np.ndarray) -> np.ndarray:
        """A mask of the terms for the next tabu search, given the (models, terms) of the winners.

        It has the winners' own terms. One winner is then drawn, and the terms are added that would
        gain most beside a random half of its columns, and beside all of them.
        """
        problem = self.problem
        listed = winners.any(axis=0)
        owner = np.repeat(np.arange(len(listed)), problem.widths)
        winner = winners[self.random.integers(len(winners))] if len(winners) else problem.forced
        columns = self.random.permutation(columns_in(problem, winner))
        count = _SHORTLIST + self.largest
        fit = self.gram.no_fit()
        for half in np.array_split(columns, 2):
            self.watch()
            fit = self.gram.extend(fit, half)
            # Each column's gain on its own, or 0 if its term is too wide for any wanted model.
            gains = np.where(problem.widths[owner] <= self.largest, fit.cross**2 / fit.left, 0.0)
            terms = owner[largest(gains, count)]
            # Take the best terms for as long as they come to at most `count` columns.
            listed[terms[problem.widths[terms].cumsum() <= count]] = True
        return listed
