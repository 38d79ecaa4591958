"""From a ProblemStack and a Goal to a StackOutcome: choose the engine, and share out the work."""

import threading
import time
from contextlib import closing
from dataclasses import replace

import numpy as np

from gpusel.backend import NUMPY, Backend
from gpusel.kernels.search.driver import WORK
from gpusel.kernels.search.layout import NODES
from gpusel.least_squares.engine import MOST_ENUMERATED, LinearEngine
from gpusel.least_squares.enumeration import enumerate_stack
from gpusel.least_squares.enumeration.plan import work_of
from gpusel.least_squares.exact.arrays import NO_ROOTS, packed_limits
from gpusel.least_squares.stack.forward import forward_paths
from gpusel.least_squares.stack.problems import Finalists, ProblemStack, StackOutcome, map_scale
from gpusel.least_squares.stack.queued import QueueRunner
from gpusel.least_squares.stack.resident import ResidentSearch
from gpusel.least_squares.stack.roots import can_have_roots, make_roots
from gpusel.parallel import Pool
from gpusel.subsets.branch_and_bound.search import branch_and_bound
from gpusel.subsets.goal import PATIENCE, Effort, Goal
from gpusel.subsets.limits import first_limits
from gpusel.subsets.models import Models, Status
from gpusel.subsets.progress import ProgressBar
from gpusel.subsets.ranking import distinct, winners
from gpusel.subsets.solve import reachable

_CHUNKS_PER_THREAD = 8
TRIAL_PROBLEMS = 32
"""Up to this many problems are tried on the calling thread, to learn how hard they are."""
_BRIEF_TRIAL = 0.004  # seconds, of which a slice takes half
_FIRST_PASS = 1 / 8  # the share of a time limit that is spread evenly over the problems
CHUNK_SECONDS = 0.001
"""The least work that a thread is given at once. With less, Python's overhead would dominate."""
DEVICE_START_NODES = 200_000
"""What it costs the host to start a GPU, as the nodes that it could have searched meanwhile."""
_PROBLEM_NODES = 150  # likewise, to prepare a problem for a GPU
_MODEL_NODES = 30  # and to score a model that it proposes
# What the host spends on a problem beside its nodes, which a search that stays on a GPU saves.
_HOST_NODES = 20
_MULTIPROCESSORS_PER_CORE = 5  # an H100 has 132, and searched as fast as 25 cores
FEWEST_SHARING = 32
"""With fewer responses for each design, the host's splitter makes roots faster than array code."""


def solve_stack(
    stack: ProblemStack, goal: Goal, effort: Effort, backend: Backend = NUMPY
) -> StackOutcome:
    """Search for a goal's winners in every problem of a stack.

    A small job is enumerated, and any other goes to a `StackSearch`. A time limit leaves some
    problems unproved, but only Ctrl-C can leave one without any model found.
    """
    goal = reachable(stack.layout, goal)
    count = work_of(stack.layout, goal) * len(stack)
    if effort.route == "enumeration" or (effort.route is None and count <= MOST_ENUMERATED):
        # So small a job stays on the host, unless a check has asked for this route.
        where = backend if effort.route else NUMPY
        matrices = where.asarray(stack.matrices())
        owner, models = enumerate_stack(
            stack.layout, matrices, goal, where, stack.full_size, stack.design
        )
        return _ranked(
            stack, goal, Finalists(owner, models), proved=np.ones(len(stack)), stop="optimal"
        )

    WORK.load()
    search = StackSearch(stack, goal, effort, backend)
    try:
        search.run()
    except KeyboardInterrupt:
        search.stop = "interrupted"
    return _ranked(stack, goal, search.finalists(), search.proved, search.stop)


def worth_a_device(saving: float, models: float, problems: int) -> bool:
    """Whether feeding a GPU leaves, and scoring its models, costs the host less than it saves.

    `saving` is that of `saving_of`, and `models` is how many are proposed, both for one problem.
    """
    return problems * (saving - _PROBLEM_NODES - _MODEL_NODES * models) > DEVICE_START_NODES


def worth_staying(saving: float, threads: int, problems: int) -> bool:
    """Whether so many problems gain from a GPU that searches them from start to end.

    `saving` is that of `saving_of`, for one problem. The host's own work on each problem is saved
    too. Together they must exceed a part of the cost of starting the GPU.
    """
    # That part is put at a quarter.
    return problems * (saving + _HOST_NODES / threads) > DEVICE_START_NODES / 4


def saving_of(nodes: float, threads: int, backend: Backend) -> float:
    """The time that a GPU saves on this many nodes, against all the CPU's threads together.

    It is counted in the nodes that one thread would search in that time, and may be negative.
    """
    # The threads' time, less that of the GPU, of which several multiprocessors match one core.
    return nodes / threads - nodes * _MULTIPROCESSORS_PER_CORE / backend.multiprocessors()


class StackSearch:
    """Tries the problems of a stack in ever more patient ways, until all are proved."""

    def __init__(self, stack: ProblemStack, goal: Goal, effort: Effort, backend: Backend) -> None:
        self.stack = stack
        self.goal = goal
        self.effort = effort
        self.backend = backend
        self.limits = _first_limits(stack, goal)
        self.roots = NO_ROOTS
        self.tries = [Finalists(stack.full_size[:0], Models.none(len(stack.layout.terms)))]
        self.proof = np.full(len(stack), -1)
        """For each problem, which of the `tries` has its proved winners, or -1."""
        self.stop: Status = "time_limit"
        """The status of the problems that are not proved."""
        self.lock = threading.Lock()

    @property
    def proved(self) -> np.ndarray:
        """By problem, the share of a winner's RSS that is a lower bound: 0 without a proof."""
        return np.where(self.proof < 0, 0.0, 1 - self.goal.tolerance)

    @property
    def left(self) -> np.ndarray:
        """The problems that are not yet proved."""
        return np.flatnonzero(self.proof < 0)

    def run(self) -> None:
        """Search in queues, and then give what is left to the scheduler, one problem at a time.

        Under a time limit, every problem gets models of every size before any takes long.
        """
        # If the time is already up, there is no trial, and nothing to cut into pieces.
        backend, pieces = (NUMPY, 0) if self.effort.is_late else self._trial()
        self.stack = self.stack.to_host(self.left)
        share_designs = len(self.left) >= FEWEST_SHARING * len(self.stack.designs)
        if backend == NUMPY and pieces and share_designs and self._can_have_roots():
            self.roots = make_roots(self.stack, self.limits.shape[-1], NUMPY)

        has_time_limit = self.effort.time_limit is not None
        if has_time_limit and backend == NUMPY:
            self._in_queues(backend, pieces, _FIRST_PASS)
            self._add_forward_paths()
        self._in_queues(backend, pieces, PATIENCE)
        if has_time_limit and backend != NUMPY:  # a GPU searches its problems side by side
            self._add_forward_paths()
        # What is left first gets a fair share of the time each, and then whatever time remains.
        self._one_by_one(sharing=True)
        self._one_by_one(sharing=False)

    def _add_forward_paths(self) -> None:
        """Give each problem that is not proved the models of forward selection."""
        owner, models = forward_paths(self.stack, self.left, self.goal, self.effort)
        self._add(Finalists(owner, models))

    def _can_have_roots(self) -> bool:
        """Whether the descents may start from `roots`, without the splitter."""
        return self.goal.within is None and can_have_roots(self.stack, self.limits.shape[-1])

    def _trial(self) -> tuple[Backend, int]:
        """Search the first problems for one slice, to learn how hard they are.

        That may end a small job. If a GPU pays, it then takes all the problems that can stay on it.
        Returns the back end for the rest, and into how many pieces the rest should be cut.
        """
        threads = self.effort.threads
        tried = np.arange(min(len(self.stack), TRIAL_PROBLEMS))
        runner = QueueRunner(
            self.stack.to_host(tried), self.limits, self.goal, stopped=lambda: True
        )
        # The other threads wait meanwhile. Choosing between them and a GPU takes a longer look.
        is_brief = self.backend == NUMPY and threads > 1
        began = time.perf_counter()
        trial = runner.search(tried, patience=_BRIEF_TRIAL if is_brief else np.inf)
        self._add(trial)
        # If none was solved, the whole trial counts as the cost of one problem.
        solved = max(len(trial.solved), 1)
        seconds_each = (time.perf_counter() - began) / solved

        if self.backend != NUMPY and len(self.left):
            nodes_each = int(runner.host.control[NODES]) / solved
            models_each = len(trial.owner) / solved
            saving = saving_of(nodes_each, threads, self.backend)
            if self._can_have_roots() and worth_staying(saving, threads, len(self.left)):
                self._resident()
            if len(self.left) and worth_a_device(saving, models_each, len(self.left)):
                # One thread feeds the GPU, so the problems stay in one piece.
                return self.backend, 1
        left = len(self.left)
        most_useful = int(seconds_each * left / CHUNK_SECONDS)
        # Several pieces for each thread balance the work, but none should be too short to pay.
        return NUMPY, max(min(left, threads * _CHUNKS_PER_THREAD, most_useful), 1)

    def _resident(self) -> None:
        """Search wholly on the GPU those problems that need no splitter.

        Under a time limit, the others keep their share of it.
        """
        search = ResidentSearch(self.stack, self.limits, self.goal, self.backend)
        problems = search.with_roots(self.left)
        effort = self.effort.share(len(problems) / len(self.left))
        bar = ProgressBar(self.effort)

        def stopped(done: int) -> bool:
            """Show that `done` problems are solved, and say whether this step's time is up."""
            if bar.is_due():
                bar.show(f"{done:,} of {len(problems):,} problems", done / len(problems))
            return effort.is_late

        if len(problems):
            with closing(bar):
                self._add(search.search(problems, stopped))
        if search.interrupted:
            raise KeyboardInterrupt

    def _in_queues(self, backend: Backend, pieces: int, shares: float) -> None:
        """Search the unproved problems, each wholly on one thread, or else on the GPU.

        They are cut into `pieces`, which the threads take in turn. On the host, a problem is given
        up after `shares` times its even share of the time that is left.
        """
        left = self.left
        effort = self.effort
        threads = effort.threads if backend == NUMPY else 1
        if effort.is_late or len(left) < 2 * threads:  # so few are better shared among threads
            return
        threads = min(threads, pieces)
        bar = ProgressBar(effort)
        patience = shares * effort.seconds_left * threads / len(left)
        chunks = iter(np.array_split(left, min(pieces, len(left))))
        device = backend.device()

        def stopped() -> bool:
            """Whether the threads should end, after Ctrl-C or at the time limit."""
            return pool.closed or effort.is_late

        def serve() -> None:
            """One thread's work: take pieces from the shared iterator until none is left."""
            runner = QueueRunner(self.stack, self.limits, self.goal, stopped, self.roots)
            with device:
                for problems in chunks:
                    if not stopped():
                        self._add(runner.search(problems, backend, patience))

        def show_progress() -> None:
            """Show how many problems are proved, if that is due."""
            if bar.is_due():
                done = np.count_nonzero(self.proof >= 0)
                count = len(self.stack)
                bar.show(f"{done:,} of {count:,} problems", done / count)

        with closing(bar), Pool(threads, watch=show_progress) as pool:
            # Call `serve` once on each thread, without arguments, and wait for all.
            list(pool.map(serve, [()] * threads))

    def _one_by_one(self, sharing: bool) -> None:
        """Give each problem that is left to the scheduler, which prunes ties and uses all threads.

        With `sharing`, each leaves time for those after it.
        """
        effort = replace(self.effort, client=None)
        left = self.left.tolist()
        for done, i in enumerate(left):
            if effort.is_late:
                return
            own = effort.share(1 / (len(left) - done)) if sharing else effort
            engine = LinearEngine(self.stack.problem(i))
            outcome = branch_and_bound(engine, self.goal, own, self.backend)
            is_proved = outcome.status in ("optimal", "tolerance")
            solved = np.array([i] if is_proved else [], dtype=np.intp)
            owner = np.full(len(outcome.rank), i)
            self._add(Finalists(owner, outcome.models, solved, outcome.device_nodes))
            if outcome.status == "interrupted":
                raise KeyboardInterrupt

    def _add(self, finalists: Finalists) -> None:
        """Keep the result of one try. Any thread may call this."""
        with self.lock:
            self.tries.append(finalists)
            self.proof[finalists.solved] = len(self.tries) - 1

    def finalists(self) -> Finalists:
        """The models from which each problem's winners are to be ranked.

        A proved problem has those of the try that proved it. Any other has those of all its tries,
        without repeats.
        """
        every = Finalists.join(self.tries)
        which_try = np.repeat(range(len(self.tries)), [len(each.owner) for each in self.tries])
        # For each model, the try that proved its problem, or -1 if none has.
        proof = self.proof[every.owner]
        kept = which_try == proof
        unproved = np.flatnonzero(proof < 0)
        if len(unproved):
            first_copies = distinct(every.models.members[unproved], every.owner[unproved])
            kept[unproved[first_copies]] = True
        return every._replace(owner=every.owner[kept], models=every.models.take(kept))


def _first_limits(stack: ProblemStack, goal: Goal) -> np.ndarray:
    """(problems, rows, sizes): each problem's packed limits, before any model is known.

    If they are the same for all problems, the first axis has the length 1. Under Cp they never are,
    since they depend on each problem's variance.
    """
    shapes = (stack.full_size, stack.scale.n, stack.scale.p)
    are_alike = goal.criterion != "cp" and not any(np.ptp(values) for values in shapes)
    which = slice(1) if are_alike else slice(None)
    scale = map_scale(lambda values: values[which, None], stack.scale)
    return packed_limits(first_limits(stack.full_size[which, None], scale, goal))


def _ranked(
    stack: ProblemStack, goal: Goal, finalists: Finalists, proved: np.ndarray, stop: Status
) -> StackOutcome:
    """Each problem's winners, with their lower bounds and its status.

    `proved` is as `StackSearch.proved`, and `stop` is the status of a problem without a proof.
    """
    scale = map_scale(lambda values: values[finalists.owner], stack.scale)
    order, rank = winners(finalists.models, scale, goal.nbest, goal.criterion, finalists.owner)
    owner = finalists.owner[order]
    models = finalists.models.take(order)

    status = np.array([stop], dtype=object).repeat(len(proved))  # all share one str
    status[proved > 0] = "tolerance"
    status[proved == 1] = "optimal"
    bounds = models.loss * proved[owner]
    if goal.tolerance and goal.criterion is not None:
        # A smaller model has a larger RSS at the same Cp, so the tolerance hides more of it.
        scale = map_scale(lambda values: values[order], scale)
        slope, shift = scale.line(goal.criterion, models.size)
        # The tolerance is applied to the whole key, slope × RSS + shift, which is then turned back
        # into an RSS.
        bounds = np.maximum(bounds - (1 - proved[owner]) * shift / slope, 0.0)
    return StackOutcome(owner, models, rank, bounds, status, finalists.device_nodes)
