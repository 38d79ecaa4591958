"""The Engine of ordinary least squares. It imports each part when that is first needed."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from gpusel.backend import NUMPY, Backend
from gpusel.least_squares.enumeration import enumerate_best
from gpusel.least_squares.enumeration.few_terms import best_of_few_terms, has_few_terms
from gpusel.least_squares.enumeration.plan import COUNTLESS, make_plan, work_of
from gpusel.least_squares.enumeration.prefixes import Walk
from gpusel.least_squares.enumeration.suffixes import complete
from gpusel.least_squares.problem import LinearProblem
from gpusel.least_squares.scoring import score_models
from gpusel.rounding import SAME_COLUMN
from gpusel.subsets.engine import Engine, Executors, LocalSearch
from gpusel.subsets.goal import Effort, Goal, Watch
from gpusel.subsets.limits import UNWANTED
from gpusel.subsets.models import Models
from gpusel.subsets.moving import Growing, Shrinking
from gpusel.subsets.vetoes import vif_cost

MOST_ENUMERATED = 1 << 11
"""On more models than this, the branch and bound is faster than an enumeration."""
MOST_INSTEAD_OF_WALKS = 1 << 20
"""On up to this many models, the exact search is faster than the local one."""
_MULTIPLICATIONS_PER_SECOND = 2e9
_SMALL_MATRIX = 1 << 14  # cells; the models of such a problem are scored faster together


class LinearEngine(Engine[LinearProblem]):
    """Fits by QR, and searches with the compiled kernels. `Engine` says what each method is for."""

    def score(self, members: np.ndarray) -> tuple[Models, np.ndarray]:
        """Fit each row of a boolean (models, terms) array by QR, and say which are valid."""
        return score_models(self.problem, members)

    def executors(self, goal: Goal, sizes: int, backend: Backend) -> Executors:
        """Executors that run the compiled search on a thread and, if there is one, on a GPU."""
        from gpusel.kernels.search.driver import WORK
        from gpusel.least_squares.exact.arrays import MOST_FREE_COLUMNS, columns_of
        from gpusel.least_squares.exact.host import HostExecutor

        WORK.load()
        columns = columns_of(self.problem, self.problem.dependent)
        on_device = None
        if backend != NUMPY:
            from gpusel.least_squares.exact.device import DeviceExecutor

            on_device = partial(DeviceExecutor, columns, sizes, goal, backend)
        # The first step makes the Gram matrix of the columns, and often its inverse.
        rows, width = self.problem.matrix.shape
        multiplications = rows * width * min(width, MOST_FREE_COLUMNS)
        return Executors(
            partial(HostExecutor, columns, sizes, goal),
            on_device,
            opening_seconds=multiplications / _MULTIPLICATIONS_PER_SECOND,
        )

    def sure_losers(self, goal: Goal) -> np.ndarray:
        """Copies of earlier terms, unless runners-up are wanted too."""
        if goal.nbest == 1 and self.problem.dependent:
            return later_copies(self.problem)
        return super().sure_losers(goal)

    def enumerate_best(self, goal: Goal, effort: Effort, backend: Backend) -> Models | None:
        """Try every model of a small problem, and give those that may win; None if it is large."""
        if not self._enumerates(goal, effort):
            return None
        if effort.route is None:  # so few models would be done before a GPU had started
            backend = NUMPY
        if backend == NUMPY and has_few_terms(self.problem):
            return best_of_few_terms(self.problem, goal)
        return enumerate_best(self.problem, goal, backend)

    def enumerate_below(
        self, goal: Goal, ceiling: np.ndarray, effort: Effort
    ) -> Iterable[Models] | None:
        """Block by block, a small problem's models with an RSS of at most `ceiling[size]`."""
        if not self._enumerates(goal, effort):
            return None
        walk = Walk.of(make_plan(self.problem, goal))
        # A suffix may overshoot the wanted sizes, so those beyond them need a ceiling too.
        ceiling = np.pad(ceiling, (0, walk.plan.sizes), constant_values=UNWANTED)
        # `listed` gives the models' problems and then the models. Here there is only one problem.
        return (suffixes.listed(ceiling)[1] for suffixes in complete(walk, walk.roots()))

    def is_proved_quickly(self, goal: Goal) -> bool:
        """Whether the models are so few that the exact search is faster than a local one."""
        return self._enumeration_cost(goal) <= MOST_INSTEAD_OF_WALKS

    def growing(self, largest: int, watch: Watch) -> Growing:
        """The start of forward selection, with room for a last term that overshoots `largest`."""
        from gpusel.least_squares.local.spans import GrowingSpan

        problem = self.problem
        forced_size = problem.widths @ problem.forced
        # The basis has room for the widest term beyond `largest`, for the forced terms, and for the
        # hidden constant's one column.
        most_columns = largest + int(problem.widths.max(initial=0)) + 1 + forced_size
        return GrowingSpan(problem, min(most_columns, problem.full_size), watch)

    def shrinking(self, members: np.ndarray, watch: Watch) -> Shrinking:
        """The start of backward elimination: these terms, less any that are redundant."""
        from gpusel.least_squares.local.spans import ShrinkingSpan

        return ShrinkingSpan(self.problem, members, watch)

    def runners_up(self, sets: list[np.ndarray], watch: Watch) -> Iterator[Models]:
        """Fit the sets of terms that a stepwise path passed over, each of which is a mask.

        Those of a small problem of full rank are fitted together. Otherwise each is fitted on its
        own, and loses any terms that are redundant in it.
        """
        problem = self.problem
        if problem.matrix.size < _SMALL_MATRIX and not (problem.dependent or problem.spanning):
            return super().runners_up(sets, watch)
        return (self.shrinking(members, watch).model() for members in sets)

    def local_search(self, goal: Goal, largest: int, watch: Watch) -> LocalSearch:
        """A tabu search. Its kernel is loaded now, before the search's threads need it."""
        from gpusel.kernels.local.walk import ADVANCE
        from gpusel.least_squares.local.tabu import TabuSearch

        ADVANCE.load()
        return TabuSearch(self.problem, goal, largest, watch)

    def _enumerates(self, goal: Goal, effort: Effort) -> bool:
        """Whether to try every model, because they are few or `effort.route` says so."""
        if effort.route is not None:
            return effort.route == "enumeration"
        problem = self.problem
        # Counting every subset is a quick upper bound, which often saves the exact count.
        most_cost = 2 ** len(problem.terms) * vif_cost(problem.vetoes, problem.full_size)
        return most_cost <= MOST_ENUMERATED or self._enumeration_cost(goal) <= MOST_ENUMERATED

    def _enumeration_cost(self, goal: Goal) -> int:
        """The work of an enumeration, in models. A plainly large one is not counted exactly."""
        problem = self.problem
        if len(problem.lineage) and not goal.min_size and goal.max_size is None:
            # Terms that are no one's parent combine freely.
            free = (problem.widths > 0) & ~problem.forced
            free[problem.lineage[:, 1]] = False
            if 2 ** int(free.sum()) > MOST_INSTEAD_OF_WALKS:
                return COUNTLESS
        return work_of(problem, goal)


def later_copies(problem: LinearProblem) -> np.ndarray:
    """The one-column terms, under no rule, that are multiples of an earlier one.

    They lose every tie with it, so the search can leave them out.
    """
    plain = (problem.widths == 1) & problem.unrelated & ~problem.forced
    if problem.terms.constant is not None:  # it never enters alone
        plain[problem.terms.constant] = False
    terms = np.flatnonzero(plain)
    columns = problem.matrix[:, problem.starts[terms]]

    # Copies have the same projection, up to sign, so sorting by it makes them neighbours.
    # The cosines are just a fixed direction with no pattern.
    projection = np.cos(np.arange(len(columns))) @ columns
    order = np.argsort(np.abs(projection))
    near_next = np.flatnonzero(np.diff(np.abs(projection[order])) < len(columns) * SAME_COLUMN)
    suspects = order[np.union1d(near_next, near_next + 1)]

    # Give the suspects a common sign, and compare each with its neighbour in full.
    columns = columns[:, suspects] * np.where(projection[suspects] < 0, -1.0, 1.0)
    same_as_next = np.linalg.norm(np.diff(columns, axis=1), axis=0) < SAME_COLUMN
    sets_of_copies = np.split(terms[suspects], np.flatnonzero(~same_as_next) + 1)
    # The earliest term of each set of copies stays in the search.
    return np.concatenate([np.sort(copies)[1:] for copies in sets_of_copies])
