"""From a ProblemStack and a Goal to a StackOutcome: choose the engine, and share out the work."""

import threading
import time
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from gpusel.backend import NUMPY, Backend
from gpusel.kernels.search.driver import WORK
from gpusel.kernels.search.layout import NODES
from gpusel.least_squares.engine import MOST_ENUMERATED, LinearEngine
from gpusel.least_squares.enumeration import enumerate_stack
from gpusel.least_squares.enumeration.plan import work_of
from gpusel.least_squares.exact.arrays import NO_ROOTS, packed_limits
from gpusel.least_squares.stack.forward import forward_paths
from gpusel.least_squares.stack.problems import ProblemStack, StackOutcome, map_scale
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
_FIRST_PROBLEMS, _BRIEF_TRIAL = 32, 0.004  # seconds, of which a slice takes half
_FIRST_PASS = 1 / 8  # the share of a time limit that is spread evenly over the problems
_CHUNK_SECONDS = 0.001  # in a shorter chunk, Python's overhead would dominate
# The host's cost, in nodes, to start a GPU, to prepare a problem and to score a model.
_START_NODES, _PROBLEM_NODES, _MODEL_NODES = 200_000, 150, 30
# What the host spends on a problem beside its nodes, which a search that stays on a GPU saves.
_HOST_NODES = 20
_MULTIPROCESSORS_PER_CORE = 5  # an H100 has 132, and searched as fast as 25 cores
# With fewer responses for each design, the host's splitter is faster than array code.
_FEWEST_SHARING = 32


def solve_stack(
    stack: ProblemStack, goal: Goal, effort: Effort, backend: Backend = NUMPY
) -> StackOutcome:
    """The winners of every problem. Only Ctrl-C can leave one without any model found."""
    goal = reachable(stack.layout, goal)
    count = work_of(stack.layout, goal) * len(stack)
    if effort.route == "enumeration" or (effort.route is None and count <= MOST_ENUMERATED):
        where = backend if effort.route else NUMPY
        matrices = where.asarray(stack.matrices())
        owner, models = enumerate_stack(
            stack.layout, matrices, goal, where, stack.full_size, stack.design
        )
        return _outcome(stack, goal, owner, models, np.ones(len(stack)), "optimal")

    WORK.load()
    search = _StackSearch(stack, goal, effort, backend)
    try:
        search.run()
    except KeyboardInterrupt:
        search.stop = "interrupted"
    outcome = _outcome(stack, goal, *search.models(), search.proved, search.stop)
    return replace(outcome, device_nodes=search.device_nodes)


def worth_a_device(saving: float, models: float, problems: int) -> bool:
    """Whether feeding a GPU leaves, and scoring its models, costs the host less than it saves."""
    return problems * (saving - _PROBLEM_NODES - _MODEL_NODES * models) > _START_NODES


def worth_staying(saving: float, threads: int, problems: int) -> bool:
    """Whether problems gain from a GPU that needs nothing from the host."""
    return problems * (saving + _HOST_NODES / threads) > _START_NODES / 4


def saving_of(nodes: float, threads: int, backend: Backend) -> float:
    """How much sooner a GPU visits so many nodes than all threads do, in one thread's nodes."""
    return nodes / threads - nodes * _MULTIPROCESSORS_PER_CORE / backend.multiprocessors()


class _StackSearch:
    def __init__(self, stack: ProblemStack, goal: Goal, effort: Effort, backend: Backend) -> None:
        self.stack, self.goal, self.effort, self.backend = stack, goal, effort, backend
        shapes = (stack.full_size, stack.scale.n, stack.scale.p)
        alike = goal.criterion != "cp" and not any(np.ptp(values) for values in shapes)
        own = slice(1 if alike else None)
        scale = map_scale(lambda values: values[own, None], stack.scale)
        self.limits = packed_limits(first_limits(stack.full_size[own, None], scale, goal))
        self.found = [(stack.full_size[:0], Models.none(len(stack.layout.terms)))]
        self.proof = np.full(len(stack), -1)
        """For each problem, which entry of `found` has its proved winners, or -1."""
        self.stop: Status = "time_limit"
        """The status of the problems that are not proved."""
        self.device_nodes, self.lock, self.roots = 0, threading.Lock(), NO_ROOTS

    @property
    def proved(self) -> np.ndarray:
        """The share of its RSS that is a lower bound for each of a problem's winners."""
        return np.where(self.proof < 0, 0.0, 1 - self.goal.tolerance)

    @property
    def left(self) -> np.ndarray:
        return np.flatnonzero(self.proof < 0)

    def run(self) -> None:
        """Under a time limit, every problem has models of every size before any takes long."""
        backend, pieces = (NUMPY, 0) if self.effort.is_late else self._trial()
        self.stack = self.stack.to_host(self.left)
        shared = len(self.left) >= _FEWEST_SHARING * len(self.stack.designs)
        if backend == NUMPY and pieces and shared and self._can_have_roots():
            self.roots = make_roots(self.stack, self.limits.shape[-1], NUMPY)
        limited = self.effort.time_limit is not None
        if limited and backend == NUMPY:
            self._in_queues(backend, pieces, _FIRST_PASS)
            self._add(*forward_paths(self.stack, self.left, self.goal, self.effort))
        self._in_queues(backend, pieces, PATIENCE)
        if limited and backend != NUMPY:  # a GPU searches its problems side by side
            self._add(*forward_paths(self.stack, self.left, self.goal, self.effort))
        self._one_by_one(sharing=True)
        self._one_by_one(sharing=False)

    def _can_have_roots(self) -> bool:
        return self.goal.within is None and can_have_roots(self.stack, self.limits.shape[-1])

    def _trial(self) -> tuple[Backend, int]:
        """Search for one slice, which ends a small job, and then all that can stay on a GPU.

        Returns how to run the rest.
        """
        tried = np.arange(min(len(self.stack), _FIRST_PROBLEMS))
        first = QueueRunner(self.stack.to_host(tried), self.limits, self.goal, lambda: True)
        # The other threads wait meanwhile. Choosing between them and a GPU takes a longer look.
        brief = self.backend == NUMPY and self.effort.threads > 1
        began = time.perf_counter()
        self._add(*(trial := first.search(tried, patience=_BRIEF_TRIAL if brief else np.inf)))
        threads, nodes = self.effort.threads, int(first.host.control[NODES])
        solved, seconds = max(len(trial.solved), 1), time.perf_counter() - began
        if self.backend != NUMPY and len(self.left):
            saving = saving_of(nodes / solved, threads, self.backend)
            if self._can_have_roots() and worth_staying(saving, threads, len(self.left)):
                self._resident()
            if len(self.left) and worth_a_device(saving, len(trial.owner) / solved, len(self.left)):
                return self.backend, 1
        left = len(self.left)
        useful = int(seconds / solved * left / _CHUNK_SECONDS)
        return NUMPY, max(min(left, threads * _CHUNKS_PER_THREAD, useful), 1)

    def _resident(self) -> None:
        """Under a time limit, the problems that need the splitter keep their share of it."""
        search = ResidentSearch(self.stack, self.limits, self.goal, self.backend)
        problems = search.with_roots(self.left)
        effort, bar = self.effort.share(len(problems) / len(self.left)), ProgressBar(self.effort)

        def stopped(done: int) -> bool:
            if bar.is_due():
                bar.show(f"{done:,} of {len(problems):,} problems", done / len(problems))
            return effort.is_late

        if len(problems):
            with closing(bar):
                self._add(*search.search(problems, stopped))
        if search.interrupted:
            raise KeyboardInterrupt

    def _in_queues(self, backend: Backend, pieces: int, shares: float) -> None:
        """Each thread takes whole problems, and gives one up after so many even shares of time."""
        left, effort = self.left, self.effort
        threads = effort.threads if backend == NUMPY else 1
        if effort.is_late or len(left) < 2 * threads:  # so few are better shared among threads
            return
        threads, bar = min(threads, pieces), ProgressBar(effort)
        patience = shares * effort.seconds_left * threads / len(left)
        chunks, device = iter(np.array_split(left, min(pieces, len(left)))), backend.device()

        def stopped() -> bool:
            return pool.closed or effort.is_late

        def serve() -> None:
            runner = QueueRunner(self.stack, self.limits, self.goal, stopped, self.roots)
            with device:
                for problems in chunks:
                    if not stopped():
                        self._add(*runner.search(problems, backend, patience))

        def show_progress() -> None:
            if bar.is_due():
                done, count = np.count_nonzero(self.proof >= 0), len(self.stack)
                bar.show(f"{done:,} of {count:,} problems", done / count)

        with closing(bar), Pool(threads, watch=show_progress) as pool:
            list(pool.map(serve, [()] * threads))

    def _one_by_one(self, sharing: bool) -> None:
        """The problems that need the scheduler: it prunes ties, and shares one among threads."""
        effort, left = replace(self.effort, client=None), self.left.tolist()
        for done, i in enumerate(left):
            if effort.is_late:
                return
            own = effort.share(1 / (len(left) - done)) if sharing else effort
            engine = LinearEngine(self.stack.problem(i))
            outcome = branch_and_bound(engine, self.goal, own, self.backend)
            solved = [i] if outcome.status in ("optimal", "tolerance") else []
            self._add(np.full(len(outcome.rank), i), outcome.models, solved, outcome.device_nodes)
            if outcome.status == "interrupted":
                raise KeyboardInterrupt

    def _add(
        self, owner: np.ndarray, models: Models, solved: Any = slice(0), device_nodes: int = 0
    ) -> None:
        with self.lock:
            self.found.append((owner, models))
            self.proof[solved] = len(self.found) - 1
            self.device_nodes += device_nodes

    def models(self) -> tuple[np.ndarray, Models]:
        """The models of each problem's proof or, without one, of all its tries."""
        owners, parts = zip(*self.found, strict=True)
        owner, models = np.concatenate(owners), Models.join(parts)
        kept = np.repeat(range(len(owners)), list(map(len, owners))) == self.proof[owner]
        if len(tried := np.flatnonzero(self.proof[owner] < 0)):
            kept[tried[distinct(models.members[tried], owner[tried])]] = True
        return owner[kept], models.take(kept)


def _outcome(
    stack: ProblemStack,
    goal: Goal,
    owner: np.ndarray,
    models: Models,
    proved: np.ndarray,
    stop: Status,
) -> StackOutcome:
    scale = map_scale(lambda values: values[owner], stack.scale)
    order, rank = winners(models, scale, goal.nbest, goal.criterion, owner)
    owner, models = owner[order], models.take(order)
    # Indexed, so that the problems share three strings.
    status = np.array([stop, "tolerance", "optimal"], dtype=object)[
        1 * (proved > 0) + (proved == 1)
    ]
    bounds = models.loss * proved[owner]
    if goal.tolerance and goal.criterion is not None:
        # A smaller model has a larger RSS at the same Cp, so the tolerance hides more of it.
        scale = map_scale(lambda values: values[order], scale)
        slope, shift = scale.line(goal.criterion, models.size)
        bounds = np.maximum(bounds - (1 - proved[owner]) * shift / slope, 0.0)
    return StackOutcome(owner, models, rank, bounds, status)
