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
        """Search one neighbourhood, and give the models that may win."""
        if not self.patience:
            self._start_walk(standing)
        self.watch()
        found = self._search(self._neighbourhood())
        self.patience -= 1
        best = self._best_of(self.pool.winners)
        if (best != self.centre).any():
            self._move_to(best)
        for place in np.flatnonzero(found.loss <= standing.limits.keep[found.size]):
            yield found.take([place])

    def _start_walk(self, standing: Standing) -> None:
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
        """The members of the first winner or, without a criterion, of the nearest in size."""
        if not len(winners.size):
            return self.problem.forced
        if self.goal.criterion is not None:
            return winners.members[0]
        return winners.members[np.abs(winners.size - self.size).argmin()]

    def _thinned(self, members: np.ndarray) -> np.ndarray:
        leaving = self.random.random(len(members)) < self.random.uniform(0.3, 1.0)
        return self.problem.completed((members & ~leaving)[None])[0]

    def _move_to(self, members: np.ndarray) -> None:
        self.centre = members
        self.followed.add(members.tobytes())
        self.promise = score_statistics(self.problem, members)
        self.patience = _PATIENCE_AT_A_SIZE if self.goal.criterion is None else _PATIENCE

    def _neighbourhood(self) -> np.ndarray:
        """A state for each term. The more an outside term promises, the likelier it is free."""
        problem = self.problem
        members = self.random.permutation(np.flatnonzero(self.centre))[:_FREED_MEMBERS]
        others = np.flatnonzero(~self.centre & (problem.widths > 0))
        others = others[np.argsort(-self.promise[others], kind="stable")]
        places = np.arange(1, len(others) + 1) ** 1.5 * self.random.exponential(size=len(others))
        offered = self.centre.copy()
        offered[others[np.argsort(places)[:_FREED_OTHERS]]] = True
        kept = self.centre.copy()
        kept[members] = False
        state = np.where(problem.completed(offered[None])[0], FREE, OUT).astype(np.uint8)
        state[problem.completed(kept[None])[0]] = IN
        return state

    def _search(self, state: np.ndarray) -> Models:
        """Search a neighbourhood for a short while. Its models go to the walk's pool too."""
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
            share: Share = "nothing" if left > 0 else "all"
            report = self.executor.run(work, self.pool.cutoffs, max(left, 0.0), share)
            work = work.take(slice(0))
            is_busy = report.busy
            self.pool.add(report.found)
            parts.append(report.found)
        found = Models.join(parts)
        return found.take(found.size < len(sizes))


def score_statistics(problem: GlmProblem, members: np.ndarray) -> np.ndarray:
    """For each term, the mean over its columns of Rao's statistic for adding one to a model."""
    data = problem.data
    held = problem.columns_of(members[None])
    coefficients = fit_models(data, held, problem.null_coefficients).coefficients[0]
    scores = np.zeros(len(coefficients))
    squares = np.zeros(len(coefficients))
    products = np.zeros((int(held.sum()), len(coefficients)))
    for start in range(0, data.length, _BLOCK_ROWS):
        columns = data.columns[:, start : start + _BLOCK_ROWS]
        rows = data.rows[:, start : start + _BLOCK_ROWS]
        mean = problem.family.mean(coefficients @ columns + rows[layout.OFFSET])
        weighted = columns * (rows[layout.PRIOR] * problem.family.variance(mean))
        scores += columns @ (rows[layout.PRIOR] * (rows[layout.RESPONSE] - mean))
        squares += np.einsum("ij,ij->i", weighted, columns)
        products += weighted[held[0]] @ columns.T

    slopes = np.linalg.lstsq(products[:, held[0]], products, rcond=GRAM_TOLERANCE)[0]
    left = squares - np.einsum("ij,ij->j", slopes, products)
    by_column = scores**2 / np.where(left > GRAM_TOLERANCE * squares, left, np.inf)
    owners = np.repeat(np.arange(len(members)), problem.widths)
    totals = np.bincount(owners, by_column[int(problem.scale.intercept) :], len(members))
    return totals / np.maximum(problem.widths, 1)
