"""The local search: exact searches of small neighbourhoods of a good model.

A neighbourhood frees some of the model's terms and some promising others, and keeps the rest as
they are. The branch and bound searches it, so every rule and every goal means what it does there.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gpusel.glm.arrays import fit_models
from gpusel.glm.executor import GlmExecutor, seconds_for_a_node
from gpusel.glm.problem import GlmProblem
from gpusel.kernels.glm import layout
from gpusel.rounding import GRAM_TOLERANCE
from gpusel.states import FREE, IN, OUT
from gpusel.subsets.branch_and_bound.incumbents import IncumbentPool
from gpusel.subsets.engine import Standing
from gpusel.subsets.goal import Goal, Watch
from gpusel.subsets.models import Models
from gpusel.subsets.subproblems import Share, Subproblems

_FREED_MEMBERS = 8
_FREED_OTHERS = 10
_NODES = 100  # a neighbourhood gets about the time of so many nodes of its size,
_SECONDS = (0.002, 0.05)  # within these limits
# A walk ends after so many neighbourhoods without a gain: under a criterion, and at one size.
_PATIENCE = 12
_PATIENCE_AT_A_SIZE = 2
_BLOCK_ROWS = 4096


class NeighbourhoodSearch:
    """Improves a search's winners for as long as it is run. It is seeded, and so repeatable.

    A walk goes from neighbourhood to neighbourhood of its own best model. It starts at a winner
    that no walk has yet left. Once there is none, the sizes take turns or, under a criterion, a
    walk starts at a winner that has lost a random part of its terms.
    """

    def __init__(self, problem: GlmProblem, goal: Goal, watch: Watch) -> None:
        """Set up the search, with an executor of its own and no walk under way.

        `centre` is the model whose neighbourhoods are searched, and `promise` has each term's score
        statistic there. `patience` is how many more neighbourhoods the walk may try without a gain.
        `long_walks` counts the walks, and `followed` has every model that has been a centre.
        """
        self.problem = problem
        self.goal = replace(goal, tolerance=0.0)
        self.watch = watch
        self.random = np.random.default_rng(0)
        self.pool = IncumbentPool(problem, self.goal)
        """The best models of the walk."""
        self.executor = GlmExecutor(problem, self.pool.cutoffs.limits.sizes, self.goal)
        self.centre = problem.forced
        self.promise = np.zeros(len(problem.terms))
        self.size = 0
        """Without a criterion, the size that the walk aims at."""
        self.patience = 0
        self.long_walks = 0
        self.followed: set[bytes] = set()

    def step(self, standing: Standing) -> Iterator[Models]:
        """Search one neighbourhood, and yield the models in it that may win the main search.

        `standing` has that search's winners and cutoffs. A new walk starts if the last has run out
        of patience, and a walk moves on whenever its best model changes.
        """
        if not self.patience:
            self._start_walk(standing)
        self.watch()
        found = self._search(self._neighbourhood())
        self.patience -= 1
        best = self._best_of(self.pool.winners)
        if (best != self.centre).any():
            self._move_to(best)
        # `keep` has, for each size, the largest loss at which the main search still wants a model.
        for place in np.flatnonzero(found.loss <= standing.limits.keep[found.size]):
            yield found.take([place])

    def _start_walk(self, standing: Standing) -> None:
        """Start a new walk from one of the main search's winners, with an empty pool of its own.

        The open sizes take turns as its aim. Under a criterion, a winner that has been a centre
        before would only lead the same way again, so the walk starts from a random part of its
        terms.
        """
        self.long_walks += 1
        self.pool = IncumbentPool(self.problem, self.goal)
        self.size = int(standing.open_sizes[self.long_walks % len(standing.open_sizes)])
        winner = self._best_of(standing.winners)
        if self.goal.criterion is None or winner.tobytes() not in self.followed:
            self.pool.add(standing.winners)
            self._move_to(winner)
        else:
            self._move_to(self._thinned(winner))

    def _best_of(self, winners: Models) -> np.ndarray:
        """The model among `winners` that the walk should follow, as a mask over the terms.

        Under a criterion that is the first, which is the best. Otherwise it is the nearest to the
        size that the walk aims at. With no winners yet, it is the model of the forced terms.
        """
        if not len(winners.size):
            return self.problem.forced
        if self.goal.criterion is not None:
            return winners.members[0]
        return winners.members[np.abs(winners.size - self.size).argmin()]

    def _thinned(self, members: np.ndarray) -> np.ndarray:
        """A model without a random 30% to 100% of these `members`, for a walk to start afresh.

        Both are masks over the terms. Terms that the rules require are put back.
        """
        leaving = self.random.random(len(members)) < self.random.uniform(0.3, 1.0)
        return self.problem.completed((members & ~leaving)[None])[0]

    def _move_to(self, members: np.ndarray) -> None:
        """Make the model with these `members` the centre of the next neighbourhoods.

        The promise of each term is worked out for it, and the walk's patience starts anew.
        """
        self.centre = members
        self.followed.add(members.tobytes())
        self.promise = score_statistics(self.problem, members)
        self.patience = _PATIENCE_AT_A_SIZE if self.goal.criterion is None else _PATIENCE

    def _neighbourhood(self) -> np.ndarray:
        """Draw a subproblem around the centre, as OUT, IN or FREE for each term.

        A few random members of the centre are free, and so are a few other terms. The more such a
        term promises, the likelier it is to be drawn. Both the terms that are in and those that are
        offered are completed as the rules require.
        """
        problem = self.problem
        members = self.random.permutation(np.flatnonzero(self.centre))[:_FREED_MEMBERS]
        others = np.flatnonzero(~self.centre & (problem.widths > 0))
        others = others[np.argsort(-self.promise[others], kind="stable")]
        # Blur each term's place in the order of promise by a random factor. The least are drawn.
        # The power 1.5 favours the first places more strongly.
        places = np.arange(1, len(others) + 1) ** 1.5 * self.random.exponential(size=len(others))
        offered = self.centre.copy()
        offered[others[np.argsort(places)[:_FREED_OTHERS]]] = True
        kept = self.centre.copy()
        kept[members] = False
        state = np.where(problem.completed(offered[None])[0], FREE, OUT).astype(np.uint8)
        state[problem.completed(kept[None])[0]] = IN
        return state

    def _search(self, state: np.ndarray) -> Models:
        """Search the neighbourhood `state` for a short while, and return the models that it finds.

        They go to the walk's pool too. Without a criterion, only the sizes within 1 of the walk's
        aim are searched, and an infinite bound closes the others.
        """
        problem = self.problem
        sizes = np.arange(self.pool.cutoffs.limits.sizes)
        is_aimed_at = np.ones(len(sizes), dtype=bool)
        if self.goal.criterion is None:
            is_aimed_at = np.abs(sizes - self.size) <= 1
        work = Subproblems(state[None], np.where(is_aimed_at, 0.0, np.inf)[None])
        columns = int(problem.widths @ (state != OUT))
        budget = np.clip(_NODES * seconds_for_a_node(problem, columns), *_SECONDS)
        end = self.executor.seconds_spent + budget
        parts = []
        is_busy = True
        while is_busy:
            left = end - self.executor.seconds_spent
            # Once the time is up, the executor gives back all its open work, which is dropped.
            share: Share = "nothing" if left > 0 else "all"
            report = self.executor.run(work, self.pool.cutoffs, max(left, 0.0), share)
            # The executor now holds the subproblem, so later slices bring no new work.
            work = work.take(slice(0))
            is_busy = report.busy
            self.pool.add(report.found)
            parts.append(report.found)
        found = Models.join(parts)
        # A model beyond the largest size that is searched has no cutoff to be compared with.
        return found.take(found.size < len(sizes))


def score_statistics(problem: GlmProblem, members: np.ndarray) -> np.ndarray:
    """For each term, the mean over its columns of Rao's score statistic for adding one to a model.

    `members` is the model's mask over the terms. The statistic estimates by how much a column would
    lower the deviance, with no need to fit it. It is the column's squared score, over the weighted
    sum of squares that the model's own columns leave of it. A column that they span gets 0.
    """
    data = problem.data
    held = problem.columns_of(members[None])
    coefficients = fit_models(data, held, problem.null_coefficients).coefficients[0]
    scores = np.zeros(len(coefficients))
    squares = np.zeros(len(coefficients))
    products = np.zeros((int(held.sum()), len(coefficients)))
    # Sum each column's score, its weighted square, and its weighted products with the model's.
    for start in range(0, data.length, _BLOCK_ROWS):
        columns = data.columns[:, start : start + _BLOCK_ROWS]
        rows = data.rows[:, start : start + _BLOCK_ROWS]
        mean = problem.family.mean(coefficients @ columns + rows[layout.OFFSET])
        weighted = columns * (rows[layout.PRIOR] * problem.family.variance(mean))
        scores += columns @ (rows[layout.PRIOR] * (rows[layout.RESPONSE] - mean))
        squares += np.einsum("ij,ij->i", weighted, columns)
        products += weighted[held[0]] @ columns.T

    # Regress every column on the model's, under the working weights.
    slopes = np.linalg.lstsq(products[:, held[0]], products, rcond=GRAM_TOLERANCE)[0]
    left = squares - np.einsum("ij,ij->j", slopes, products)
    by_column = scores**2 / np.where(left > GRAM_TOLERANCE * squares, left, np.inf)
    owners = np.repeat(np.arange(len(members)), problem.widths)
    # Sum the columns' statistics by term, without the intercept's.
    totals = np.bincount(owners, by_column[int(problem.scale.intercept) :], len(members))
    return totals / np.maximum(problem.widths, 1)
