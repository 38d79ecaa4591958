"""Short runs of the exact search, which find the heavy models that a chain would not.

Their budget is counted in slices of nodes, and never by the clock. So they find the same models
every time, and a problem that cannot be proved takes no longer than the budget.
"""

from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpusel.averaging.sampler.leaders import Leaders
from gpusel.criteria import Criterion
from gpusel.kernels.search.layout import Columns
from gpusel.least_squares.exact.arrays import MOST_FREE_COLUMNS, columns_of
from gpusel.least_squares.exact.host import HostExecutor
from gpusel.parallel import Pool
from gpusel.states import IN, OUT
from gpusel.subsets.branch_and_bound.incumbents import IncumbentPool
from gpusel.subsets.branch_and_bound.listing import Listing, TooManyModels
from gpusel.subsets.branch_and_bound.passes import Pass
from gpusel.subsets.branch_and_bound.scheduler import Scheduler
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.models import Models
from gpusel.subsets.near import loss_to_match
from gpusel.subsets.ranking import ranked
from gpusel.subsets.solve import reachable
from gpusel.subsets.subproblems import Subproblems, first_states

# The budget of each public method, in seconds of a usual core. On large problems it grows as the
# chains' least work does.
_LEAST_SECONDS = 0.25
_SECONDS_PER_CELL = 2e-6
_SHARE_OF_TIME_LIMIT = 1 / 16
_SHORTEST_SLICE = 0.002
_GRAM_CELLS_PER_SECOND = 1e10  # a slice is long enough to make the columns' Gram matrix
_FEWEST_SLICES = 3  # of one search


class _Allowance(NamedTuple):
    """What one kind of search gets."""

    share: float
    """Of the budget."""
    nbest: int
    """How many models it keeps."""


_OVERALL = _Allowance(1 / 4, 32)
_ONE_SIZE = _Allowance(1 / 8, 8)
_RIVALS = _Allowance(1 / 32, 8)
_HOLDERS = _Allowance(1 / 32, 256)

_LARGEST_GROUP = 3  # so many columns that only help together are looked for beside the known ones

_DISTANCES = range(4, 52, 4)  # in the criterion; the last is a weight of 4e-11 of the best model's
_MOST_LISTED = 1 << 14
_MOST_LISTED_CELLS = 1 << 22
_ROOMY_NBEST = 1024  # a listing keeps any number, but this gives the kernel room for them


class Seeker:
    """Adds what its searches find to the leaders."""

    def __init__(
        self, leaders: Leaders, sizes: Goal, criterion: Criterion, pool: Pool, time_limit: float
    ) -> None:
        """Set the budget of the searches, by the problem's size and the `time_limit` in seconds.

        Of the goal `sizes`, only the least and the largest size are used. `criterion` is what the
        searches minimise, and must order the models much as their weights do.
        """
        problem = leaders.problem
        sizes = reachable(problem, sizes)
        self.problem = problem
        self.leaders = leaders
        self.criterion = criterion
        self.pool = pool
        self.min_size = sizes.min_size
        self.max_size = problem.full_size if sizes.max_size is None else sizes.max_size
        self.states = first_states(problem, [])
        self.halt = np.zeros(1, dtype=bool)

        rows, width = problem.matrix.shape
        seconds = max(_LEAST_SECONDS, _SECONDS_PER_CELL * rows * width)
        seconds = min(seconds, _SHARE_OF_TIME_LIMIT * time_limit)
        # A slice is in seconds, and the budget is a number of slices.
        self.slice = max(_SHORTEST_SLICE, rows * width * width / _GRAM_CELLS_PER_SECOND)
        # With more columns, the search would not get as far as scanning a single pair.
        self.budget = seconds / self.slice if width <= MOST_FREE_COLUMNS else 0.0
        self.slices_left = 0.0

    @cached_property
    def columns(self) -> Columns:
        """The problem as the search's kernel reads it, made when a search first needs it."""
        return columns_of(self.problem, self.problem.dependent)

    def close(self) -> None:
        """End a search that still runs."""
        self.halt[0] = True

    def seek_best(self) -> None:
        """Search for the best models overall and, failing a proof, for the best of some sizes.

        A search goes depth first, so one that is cut short may not have tried the small models.
        This is repeated for as long as it finds a heavier model.
        """
        self.slices_left = self.budget
        record = None
        while record != self.leaders.record:
            record = self.leaders.record
            overall = self._overall_goal(_OVERALL.nbest)
            proved = self._search(overall, _OVERALL.share, self.states, self.leaders.models)
            if proved and overall.max_size == self.max_size:
                return
            for size in self._promising_sizes():
                goal = Goal(_ONE_SIZE.nbest, size, size, self.criterion)
                self._search(goal, _ONE_SIZE.share, self.states, self.leaders.models)

    def list_near(self) -> None:
        """Add to the leaders all models whose criterion is near the best one's.

        The distance is widened step by step, until the models are too many or the budget is spent.
        """
        self.slices_left = self.budget
        problem = self.problem
        goal = self._overall_goal(_ROOMY_NBEST)
        best = ranked(self.leaders.models, problem.scale, nbest=1, criterion=self.criterion).models
        # The sizes from 0 to the rank, and one more, since a listing's limits may cover that too.
        sizes = np.arange(problem.full_size + 2)
        most = min(_MOST_LISTED, _MOST_LISTED_CELLS // len(problem.terms))
        for distance in _DISTANCES:
            if self.slices_left <= 0:
                return
            ceiling = loss_to_match(self.criterion, problem.scale, best, sizes, distance)
            listing = Listing(problem, goal, ceiling, most)
            complete = False
            with suppress(TooManyModels):
                complete = self._run(listing, self.states, self.slices_left)
            self.leaders.add(Models.join(listing.parts))
            if not complete:
                return

    def seek_rivals(self, terms: np.ndarray) -> None:
        """For each of these terms, search for the best models that differ from the heaviest in it.

        They lack the term if the heaviest model holds it, and otherwise they hold it.
        """
        # All these searches together get half of the usual budget.
        self.slices_left = self.budget / 2
        heaviest = self.leaders.heaviest.members[0]
        for term in terms.tolist():
            self._search_part([term], held=not heaviest[term], allowance=_RIVALS)

    def seek_holders(self, sets: np.ndarray) -> None:
        """For each row of a boolean (sets, terms) array, the best models with all its terms."""
        self.slices_left = self.budget
        for terms in sets:
            self._search_part(np.flatnonzero(terms).tolist(), held=True, allowance=_HOLDERS)

    def _known_size(self) -> int:
        """The size of the heaviest model so far, or the least allowed size if there is none."""
        return int(self.leaders.heaviest.size[0]) if len(self.leaders.logs) else self.min_size

    def _overall_goal(self, nbest: int) -> Goal:
        """The goal of the `nbest` models of all sizes.

        On wide data it stops a little above the known size: large models have no bounds there, and
        would take the whole budget.
        """
        largest = self.max_size
        if self.problem.scale.counts.wide:
            largest = min(largest, self._known_size() + _LARGEST_GROUP)
        return Goal(nbest, self.min_size, largest, self.criterion)

    def _promising_sizes(self) -> list[int]:
        """The smallest sizes, which are soon proved, and those just above the heaviest model's."""
        known = self._known_size()
        # Each range has `_LARGEST_GROUP` sizes. The first starts at 2, since a chain finds single
        # terms by itself.
        sizes = {*range(2, _LARGEST_GROUP + 2), *range(known + 1, known + _LARGEST_GROUP + 1)}
        return sorted(size for size in sizes if self.min_size <= size <= self.max_size)

    def _search_part(self, terms: list[int], held: bool, allowance: _Allowance) -> None:
        """Search the models that hold all these terms or, if not `held`, those that hold none.

        `allowance` says how much of the budget the search gets, and how many models it keeps.
        """
        if self.slices_left <= 0:
            return
        wanted, unwanted = (IN, OUT) if held else (OUT, IN)
        # Keep the subproblems that allow this choice, and then fix it in them.
        states = self.states[(self.states[:, terms] != unwanted).all(axis=1)]
        states[:, terms] = wanted
        known = self.leaders.models
        known = known.take((known.members[:, terms] == held).all(axis=1))
        self._search(self._overall_goal(allowance.nbest), allowance.share, states, known)

    def _search(self, goal: Goal, share: float, states: np.ndarray, known: Models) -> bool:
        """Search the subproblems `states` for a goal's winners, and add those to the leaders.

        The `known` models lie in those subproblems, and give the first cutoffs. Returns whether the
        winners were proved within this `share` of the budget.
        """
        if self.slices_left <= 0:
            return False
        incumbents = IncumbentPool(self.problem, goal)
        known = known.take((known.size >= goal.min_size) & (known.size <= goal.max_size))
        heaviest_first = np.argsort(-self.leaders.log_weights(known), kind="stable")
        incumbents.add(known.take(heaviest_first[: goal.nbest]))
        proved = self._run(incumbents, states, share * self.budget)
        self.leaders.add(incumbents.winners)
        return proved

    def _run(self, incumbents: IncumbentPool, states: np.ndarray, slices: float) -> bool:
        """Search the subproblems `states` for about so many slices, and fill the `incumbents`.

        Returns whether the search came to its end.
        """
        # The search gets this Seeker's flag, so that `close` can halt it.
        incumbents.cutoffs = incumbents.open_cutoffs = incumbents.cutoffs._replace(halt=self.halt)
        sizes = len(incumbents.floors)
        root = Subproblems(states, np.zeros((len(states), sizes)))
        executor = HostExecutor(self.columns, sizes, incumbents.goal)
        # A pass without a ceiling is a whole search on one executor, which can be run slice by
        # slice.
        search = Pass(Scheduler(incumbents, root, Effort()), executor, root, np.full(sizes, np.inf))

        def run() -> bool:
            """Run the slices, each at the budget's cost. Returns whether the search has ended."""
            for _ in range(max(round(slices), _FEWEST_SLICES)):
                self.slices_left -= 1
                if search.step(self.slice):
                    return True
            return False

        # On a thread, so that this one can watch the clock and hear Ctrl-C.
        return bool(self.pool.result(self.pool.submit(run)))
