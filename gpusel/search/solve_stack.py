"""From a ProblemStack and a Goal to a StackOutcome: choose the engine, and share out the work."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpusel.backend import NUMPY, Backend
from gpusel.kernels.search.layout import NODES
from gpusel.search.branch_and_bound import branch_and_bound
from gpusel.search.enumeration import count_models, enumerate_stack
from gpusel.search.goal import Effort, Goal
from gpusel.search.models import Models, Status
from gpusel.search.progress import ProgressBar
from gpusel.search.queued import Findings, QueueRunner
from gpusel.search.ranking import keys_of, rank_models
from gpusel.search.solve import worth_enumerating
from gpusel.search.stack import ProblemStack, StackOutcome, map_sample
from gpusel.search.standings import first_limits

_CHUNKS_PER_THREAD = 8
_FIRST_PROBLEMS = 32
_CHUNK_NODES = 10_000  # fewer do not repay a chunk's Python
# In the time of so many nodes, the host starts a GPU; prepares a problem for it; scores a model.
_START_NODES, _PROBLEM_NODES, _MODEL_NODES = 200_000, 150, 30


def solve_stack(
    stack: ProblemStack, goal: Goal, effort: Effort, backend: Backend = NUMPY
) -> StackOutcome:
    """The winners of every problem. One that a stop keeps from starting has no models."""
    count = count_models(stack.layout, goal) * len(stack)
    if effort.engine == "enumeration" or (effort.engine is None and worth_enumerating(count)):
        where = backend if effort.engine else NUMPY
        matrices = where.asarray(stack.matrices())
        owner, models, _ = enumerate_stack(stack.layout, matrices, goal, where, stack.rank)
        return _ranked(stack, goal, owner, models, np.ones(len(stack)), "optimal")

    run = _Run(stack, goal, effort)
    try:
        run.in_queues(backend)
        run.one_by_one(backend)
    except KeyboardInterrupt:
        run.stop = "interrupted"
    finally:
        run.bar.close()
    outcome = _ranked(stack, goal, *run.models(), run.proved, run.stop)
    return replace(outcome, device_nodes=run.device_nodes)


def worth_a_device(trial: Findings, nodes: int, problems: int, threads: int) -> bool:
    """Whether one thread would serve a GPU faster than all would search, going by a trial."""
    if not len(trial.solved):
        return True
    serving = _PROBLEM_NODES + _MODEL_NODES * len(trial.owner) / len(trial.solved)
    return problems * (nodes / len(trial.solved) / threads - serving) > _START_NODES


class _Run:
    def __init__(self, stack: ProblemStack, goal: Goal, effort: Effort) -> None:
        self.stack, self.goal, self.effort = stack, goal, effort
        shapes = (stack.rank, stack.sample.n, stack.sample.p)
        alike = goal.criterion != "cp" and not any(np.ptp(values) for values in shapes)
        own = slice(1 if alike else None)
        sample = map_sample(lambda values: values[own, None], stack.sample)
        self.limits = first_limits(stack.rank[own, None], sample, goal)
        self.found = [(stack.rank[:0], Models.none(len(stack.layout.terms)))]
        self.last_try = np.zeros(len(stack), dtype=np.int64)
        self.proved = np.zeros(len(stack))
        """The share of its RSS that is a lower bound for each of a problem's winners."""
        self.stop: Status = "optimal"
        self.device_nodes, self.bar = 0, ProgressBar(effort)
        self.booking = threading.Lock()

    def is_stopped(self) -> bool:
        if self.stop == "optimal" and self.effort.is_late:
            self.stop = "time_limit"
        return self.stop != "optimal"

    def in_queues(self, backend: Backend) -> None:
        """A first slice on this thread, which small work does not outlast; then all threads."""
        first = QueueRunner(self.stack, self.limits, self.goal, lambda: True)
        trial = first.search(np.arange(min(len(self.stack), _FIRST_PROBLEMS)))
        self._book(trial)
        left, threads = np.flatnonzero(self.proved == 0), self.effort.threads
        nodes = int(first.host.control[NODES])
        if backend != NUMPY and worth_a_device(trial, nodes, len(left), threads):
            threads, pieces = 1, 1
        else:
            useful = nodes * len(left) // max(len(trial.solved) * _CHUNK_NODES, 1)
            backend, pieces = NUMPY, max(min(len(left), threads * _CHUNKS_PER_THREAD, useful), 1)
        if len(left) < 2 * threads:  # each is shared out instead
            return
        chunks = iter(np.array_split(left, pieces))
        with ThreadPoolExecutor(threads, "gpusel-search") as pool:
            try:
                serve = partial(self._serve, chunks, backend, backend.device())
                tasks = [pool.submit(serve) for _ in range(min(threads, pieces))]
                while wait(tasks, timeout=0.05).not_done:
                    self._show_progress()
            except KeyboardInterrupt:
                self.stop = "interrupted"
                return
        for task in tasks:
            task.result()

    def _serve(self, chunks: Iterator[np.ndarray], backend: Backend, device: Any) -> None:
        runner = QueueRunner(self.stack, self.limits, self.goal, self.is_stopped)
        with device:
            for problems in chunks:
                if not self.is_stopped():
                    self._book(runner.search(problems, backend))

    def _show_progress(self) -> None:
        if self.bar.is_due():
            done = np.count_nonzero(self.proved)
            self.bar.show(f"{done:,} of {len(self.stack):,} problems", done / len(self.stack))

    def _book(self, findings: Findings) -> None:
        with self.booking:
            self._replace(findings.owner, findings.models)
            self.device_nodes += findings.device_nodes
            self.proved[findings.solved] = 1 - self.goal.tolerance

    def _replace(self, owner: np.ndarray, models: Models) -> None:
        """A problem that is begun again finds its models again, so only its last try counts."""
        self.last_try[owner] = len(self.found)
        self.found.append((owner, models))

    def models(self) -> tuple[np.ndarray, Models]:
        owners, models = zip(*self.found, strict=True)
        owner, tries = np.concatenate(owners), np.repeat(range(len(owners)), list(map(len, owners)))
        last = tries == self.last_try[owner]
        return owner[last], Models.join(models).take(last)

    def one_by_one(self, backend: Backend) -> None:
        """The problems that need the scheduler: it prunes ties, and shares one among threads."""
        self.bar.close()  # each search has its own
        effort = replace(self.effort, client=None)
        for i in np.flatnonzero(self.proved == 0).tolist():
            if self.is_stopped():
                return
            outcome = branch_and_bound(self.stack.problem(i), self.goal, effort, backend)
            self._replace(np.full(len(outcome.rank), i), outcome.models)
            self.device_nodes += outcome.device_nodes
            if outcome.status in ("optimal", "tolerance"):
                self.proved[i] = 1 - self.goal.tolerance
            else:
                self.stop = outcome.status


def _ranked(
    stack: ProblemStack,
    goal: Goal,
    owner: np.ndarray,
    models: Models,
    proved: np.ndarray,
    stop: Status,
) -> StackOutcome:
    keys = keys_of(models, goal.criterion, map_sample(lambda values: values[owner], stack.sample))
    sizes = models.size.max(initial=0) + 1
    contest = owner * sizes + (models.size if goal.criterion is None else 0)
    order, rank = rank_models(models, keys, contest, goal.nbest)
    owner, models = owner[order], models.take(order)
    status = np.where(proved == 1, "optimal", np.where(proved > 0, "tolerance", stop))
    return StackOutcome(owner, models, rank, models.rss * proved[owner], status.astype(object))
