"""The executor for one thread: the calls into the compiled search."""

import numpy as np

from gpusel.glm.problem import GlmProblem
from gpusel.glm.scoring import score_models
from gpusel.glm.search_arrays import allocate, make_rules, with_rows
from gpusel.kernels.glm import search_layout as names
from gpusel.kernels.glm.layout import EFFORT
from gpusel.kernels.glm.tree import SEARCH_TREE
from gpusel.parallel import OutOfTime
from gpusel.states import FREE
from gpusel.subsets.goal import Goal
from gpusel.subsets.limits import Cutoffs
from gpusel.subsets.models import Models
from gpusel.subsets.subproblems import Share, SliceResult, Subproblems

MULTIPLICATIONS_PER_SECOND = 3e10
"""Turns a slice's time into its budget. It need only be right to a factor of a few."""

_FIRST_SLICE = 6  # times as long. Many searches then end before any thread has to be started.
_FIRST_STIFFNESS = 2.3
_NO_STATE = np.zeros(0, dtype=np.uint8)


def seconds_for_a_node(problem: GlmProblem, columns: int) -> float:
    """Roughly, for one that has so many columns that are not out."""
    columns = min(columns, problem.scale.n)
    return 3 * problem.data.length * (columns + 20) ** 2 / MULTIPLICATIONS_PER_SECOND


class GlmExecutor:
    """It holds one subproblem at a time, as a stack of open nodes."""

    delay = 0.0

    def __init__(self, problem: GlmProblem, sizes: int, goal: Goal) -> None:
        self.problem = problem
        self.rules = make_rules(problem)
        self.stack, self.scratch, self.work, self.search = allocate(
            problem, self.rules, sizes, goal
        )
        self.control = self.search.control
        self.nodes_per_second = 1 / seconds_for_a_node(problem, self.rules.most_columns)

    @property
    def depth(self) -> int:
        return int(self.control[names.DEPTH])

    @property
    def seconds_spent(self) -> float:
        """As budgets count them, which is repeatable."""
        return float(self.work.sums[EFFORT]) / MULTIPLICATIONS_PER_SECOND

    def capacity(self) -> int:
        return 0 if self.depth else 1

    def lowest(self) -> np.ndarray:
        lowest = self.stack.bounds[: self.depth].min(axis=0, initial=np.inf)
        return self.problem.loss_of(lowest)

    def run(self, work: Subproblems, cutoffs: Cutoffs, seconds: float, share: Share) -> SliceResult:
        self._adopt(cutoffs)
        state = _NO_STATE
        if len(work.states):
            self._prepare(work.bounds[0])
            state = work.states[0].copy()
        if not self.seconds_spent:
            seconds *= _FIRST_SLICE
        self._search(state, seconds * MULTIPLICATIONS_PER_SECOND)

        returned = self._give_back(share)
        nodes = int(self.control[names.NODES])
        self.control[names.NODES] = 0
        return SliceResult(self._take_found(), returned, nodes, busy=self.depth > 0)

    def _search(self, state: np.ndarray, budget: float) -> None:
        data = self.problem.data
        scratch, work = with_rows(self.scratch, self.work, data)
        SEARCH_TREE(data, self.rules, self.stack, scratch, work, self.search, state, float(budget))
        if work.halt[0]:
            raise OutOfTime

    def _adopt(self, cutoffs: Cutoffs) -> None:
        """Take over the cutoffs, as deviances on the merged rows."""
        problem = self.problem
        given = cutoffs.limits
        limits = self.search.limits
        limits[names.LIMIT] = problem.deviance_of(given.seek)
        limits[names.SLOPE] = given.slope / problem.scale.null_deviance
        limits[names.SHIFT] = given.shift
        limits[names.TIE] = np.inf
        if cutoffs.rivals is not None:
            limits[names.TIE] = problem.deviance_of(given.tie)
            self.search = self.search._replace(rivals=cutoffs.rivals)
        if cutoffs.halt is not self.work.halt:
            self.work = self.work._replace(halt=cutoffs.halt)

    def _prepare(self, bounds: np.ndarray) -> None:
        """Make the first level a node with all terms free, and with these bounds on the loss."""
        problem = self.problem
        stack = self.stack
        stack.states[0] = FREE
        stack.bounds[0] = np.maximum(problem.deviance_of(bounds), 0.0)
        stack.by_column[0, :, : len(problem.null_coefficients)] = problem.null_coefficients

        by_term = stack.by_term[0]
        by_term[:] = 0.0
        by_term[[names.NEEDED_UP_TO, names.USELESS_UP_TO]] = names.NONE
        by_term[names.STIFFNESS] = _FIRST_STIFFNESS
        if not problem.dependent:
            by_term[names.WIDTH, : len(problem.terms)] = problem.widths

        stack.facts[0] = 0
        stack.facts[0, names.IS_REGULAR] = True
        stack.facts[0, names.EXITS] = names.NONE
        stack.facts[0, names.DAMPING] = 1
        self.work.damping[1] = 1.0
        stack.numbers[0, names.THRESHOLD] = 2 * np.sqrt(
            problem.scale.null_deviance / problem.scale.n
        )
        stack.numbers[0, names.MOST_THRESHOLD] = np.inf
        stack.numbers[0, names.BRANCH_EFFORT] = np.inf
        self.control[names.DEPTH] = 1

    def _give_back(self, share: Share) -> Subproblems:
        """Open nodes from the top of the tree, which are the largest."""
        bounds = self.stack.bounds
        levels = np.zeros(0, dtype=np.intp)
        if share != "nothing":
            is_open = bounds[: self.depth] < self.search.limits[names.LIMIT]
            levels = np.flatnonzero(is_open.any(axis=1))
        if share == "some":
            levels = levels[:-1][:1]
        elif share == "all":
            self.control[names.DEPTH] = 0
        given = Subproblems(self.stack.states[levels], self.problem.loss_of(bounds[levels]))
        bounds[levels] = np.inf
        return given

    def _take_found(self) -> Models:
        """The kernel's candidates that are valid and may still win, scored."""
        count = self.control[names.FOUND]
        self.control[[names.FOUND, names.UNCOUNTED]] = 0
        sizes, bounds = self.search.found_bounds[:count].T
        may_win = bounds < self.search.limits[names.LIMIT, sizes.astype(np.intp)]
        if not may_win.any():
            return Models.none(len(self.problem.terms))
        models, valid = score_models(self.problem, self.search.found[:count][may_win])
        return models.take(valid)
