"""The executor that runs the compiled search of logistic or Poisson models on one thread.

The scheduler counts in losses, which are shares of the null deviance. The kernel counts in
deviances on the merged rows, so cutoffs and bounds are converted here.
"""

import numpy as np

from gpusel.glm.problem import GlmProblem
from gpusel.glm.scoring import score_models
from gpusel.glm.search_arrays import allocate, make_rules, with_rows
from gpusel.kernels.glm import search_layout as names
from gpusel.kernels.glm.layout import EFFORT, UNDAMPED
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
_FIRST_DAMPING = UNDAMPED + 1
_NO_STATE = np.zeros(0, dtype=np.uint8)


def seconds_for_a_node(problem: GlmProblem, columns: int) -> float:
    """Roughly how long the search takes for a node that has so many `columns` not left out.

    That is a few passes to form X'WX, each of rows × columns² multiplications, with an allowance
    for the work on the means. No node fits more columns than there are rows. Callers plan their
    budgets and tasks by it.
    """
    columns = min(columns, problem.scale.n)
    # 3 is a typical number of passes, and the 20 further columns stand for the work on the means.
    return 3 * problem.data.length * (columns + 20) ** 2 / MULTIPLICATIONS_PER_SECOND


class GlmExecutor:
    """Searches one subproblem at a time, which it holds as the kernel's stack of open nodes."""

    delay = 0.0

    def __init__(self, problem: GlmProblem, sizes: int, goal: Goal) -> None:
        """Allocate the kernel's arrays, for a search of the sizes from 0 to `sizes` − 1."""
        self.problem = problem
        self.rules = make_rules(problem)
        self.stack, self.scratch, self.work, self.search = allocate(
            problem, self.rules, sizes, goal
        )
        self.control = self.search.control
        self.nodes_per_second = 1 / seconds_for_a_node(problem, self.rules.most_columns)

    @property
    def depth(self) -> int:
        """How many levels of the stack hold open nodes. It is 0 when the executor is idle."""
        return int(self.control[names.DEPTH])

    @property
    def seconds_spent(self) -> float:
        """The time searched so far, as estimated from the kernel's count of multiplications.

        Unlike the clock's, it is the same in every run, so budgets that use it are repeatable.
        """
        return float(self.work.sums[EFFORT]) / MULTIPLICATIONS_PER_SECOND

    def capacity(self) -> int:
        """How many subproblems it would take now: one if it is idle, and otherwise none."""
        return 0 if self.depth else 1

    def lowest(self) -> np.ndarray:
        """For each size, a lower bound on the loss of all the models that it has yet to search."""
        lowest = self.stack.bounds[: self.depth].min(axis=0, initial=np.inf)
        return self.problem.loss_of(lowest)

    def run(self, work: Subproblems, cutoffs: Cutoffs, seconds: float, share: Share) -> SliceResult:
        """Run one slice of about so many `seconds`, and report the models that it found.

        `work` has one new subproblem, or none to go on with the last. `share` says how much of what
        is still open is then to be given back to the scheduler.
        """
        self._adopt(cutoffs)
        state = _NO_STATE
        if len(work.states):
            self._prepare(work.bounds[0])
            state = work.states[0].copy()
        # The first slice is longer, so that many searches end before a thread is started.
        if not self.seconds_spent:
            seconds *= _FIRST_SLICE
        self._search(state, seconds * MULTIPLICATIONS_PER_SECOND)

        returned = self._give_back(share)
        nodes = int(self.control[names.NODES])
        self.control[names.NODES] = 0
        return SliceResult(self._take_found(), returned, nodes, busy=self.depth > 0)

    def _search(self, state: np.ndarray, budget: float) -> None:
        """Call the kernel for a `budget` of multiplications. Raises OutOfTime if it was halted.

        `state` has OUT, IN or FREE for each term of a new subproblem, or is empty to go on.
        """
        data = self.problem.data
        scratch, work = with_rows(self.scratch, self.work, data)
        SEARCH_TREE(data, self.rules, self.stack, scratch, work, self.search, state, float(budget))
        if work.halt[0]:
            raise OutOfTime

    def _adopt(self, cutoffs: Cutoffs) -> None:
        """Give the kernel the scheduler's latest cutoffs, as deviances on the merged rows.

        It also gets the criterion's line for each size, the rivals that a tying model must come
        before if there are any, and the flag by which another thread halts it.
        """
        problem = self.problem
        given = cutoffs.limits
        limits = self.search.limits
        # `seek` has the loss that a model of each size must be below, to be worth finding.
        limits[names.LIMIT] = problem.deviance_of(given.seek)
        # The scheduler's slope is for a share of the null deviance, and the kernel's for a
        # deviance.
        limits[names.SLOPE] = given.slope / problem.scale.null_deviance
        limits[names.SHIFT] = given.shift
        limits[names.TIE] = np.inf
        if cutoffs.rivals is not None:
            limits[names.TIE] = problem.deviance_of(given.tie)
            self.search = self.search._replace(rivals=cutoffs.rivals)
        if cutoffs.halt is not self.work.halt:
            self.work = self.work._replace(halt=cutoffs.halt)

    def _forget_starts(self) -> None:
        """Let the first level's fits and relaxation start from nothing."""
        problem = self.problem
        stack = self.stack
        stack.by_column[0, :, : len(problem.null_coefficients)] = problem.null_coefficients
        stack.by_term[0, names.LEAN] = 0.0
        stack.by_term[0, names.STIFFNESS] = _FIRST_STIFFNESS
        typical_deviance = problem.scale.null_deviance / problem.scale.n
        # The threshold's square is a column's price, so the first guess is 4 rows' worth of
        # deviance.
        stack.numbers[0, names.THRESHOLD] = 2 * np.sqrt(typical_deviance)
        stack.numbers[0, names.MOST_THRESHOLD] = np.inf
        self.work.damping[_FIRST_DAMPING] = 1.0

    def _prepare(self, bounds: np.ndarray) -> None:
        """Make the first level a node with all terms free, and with these bounds on the loss.

        It keeps the starts that the last subproblem left. Any are valid, and without them each
        subproblem that changes threads would cost several nodes more.
        """
        problem = self.problem
        stack = self.stack
        # The threshold is 0 before the first subproblem. Then, or if it has run wild, start afresh.
        if not 0 < stack.numbers[0, names.THRESHOLD] < np.inf:
            self._forget_starts()
        stack.states[0] = FREE
        stack.bounds[0] = np.maximum(problem.deviance_of(bounds), 0.0)

        by_term = stack.by_term[0]
        by_term[[names.WITHOUT, names.WIDTH, names.WALD, names.RELAXED_WALD]] = 0.0
        by_term[[names.NEEDED_UP_TO, names.USELESS_UP_TO]] = names.NONE
        # With dependent columns a term may add nothing to the size, so its WIDTH stays 0.
        if not problem.dependent:
            by_term[names.WIDTH, : len(problem.terms)] = problem.widths

        stack.facts[0] = 0
        stack.facts[0, names.IS_REGULAR] = True
        stack.facts[0, names.EXITS] = names.NONE
        stack.facts[0, names.DAMPING] = _FIRST_DAMPING
        # As if after a huge branch, the root tries the relaxation whatever its debt.
        stack.numbers[0, names.BRANCH_EFFORT] = np.inf
        self.control[names.DEPTH] = 1

    def _give_back(self, share: Share) -> Subproblems:
        """Take open nodes off the stack, as subproblems that other executors can search.

        For the share "some", that is the one nearest to the top of the tree, which is the largest,
        unless it is the only one. For "all" it is every one, which leaves this executor idle.
        """
        bounds = self.stack.bounds
        levels = np.zeros(0, dtype=np.intp)
        if share != "nothing":
            is_open = bounds[: self.depth] < self.search.limits[names.LIMIT]
            levels = np.flatnonzero(is_open.any(axis=1))
        if share == "some":
            # Keep the deepest open level, and give the first of the others, if there are any.
            levels = levels[:-1][:1]
        elif share == "all":
            self.control[names.DEPTH] = 0
        given = Subproblems(self.stack.states[levels], self.problem.loss_of(bounds[levels]))
        # Infinite bounds close those nodes here, so that they are not searched twice.
        bounds[levels] = np.inf
        return given

    def _take_found(self) -> Models:
        """Empty the kernel's list of models, and return those that are valid and may still win.

        The kernel has only a lower bound on each one's deviance, so they are scored by an accurate
        fit.
        """
        count = self.control[names.FOUND]
        self.control[[names.FOUND, names.UNCOUNTED]] = 0
        sizes, bounds = self.search.found_bounds[:count].T
        may_win = bounds < self.search.limits[names.LIMIT, sizes.astype(np.intp)]
        if not may_win.any():
            return Models.none(len(self.problem.terms))
        models, valid = score_models(self.problem, self.search.found[:count][may_win])
        return models.take(valid)
