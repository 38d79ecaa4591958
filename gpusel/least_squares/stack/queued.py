"""One thread's share of a stack: the compiled search takes its problems one after another."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpusel.backend import NUMPY, Backend
from gpusel.kernels.search.layout import CURSOR, DEPTH, ENTRY, FILED, FOUND, OPEN, Queue, Roots
from gpusel.least_squares.exact.arrays import NO_ROOTS, columns_of, make_queue
from gpusel.least_squares.exact.host import NODES_PER_SECOND, HostExecutor, models_of
from gpusel.least_squares.exact.warps import Warps
from gpusel.least_squares.stack.problems import ProblemStack
from gpusel.subsets.goal import Goal
from gpusel.subsets.models import Models
from gpusel.subsets.subproblems import first_states

SLICE, _SHORTEST_SLICE = 0.02, 0.0002
MOST_PROPOSED = 16
"""A GPU gives a problem up once its finalists would have filled a descent's arrays so often."""
_FILED_MODELS = 1 << 14


class Findings(NamedTuple):
    owner: np.ndarray
    models: Models
    """Scored by QR. Every possible winner of a solved problem is among them."""
    solved: np.ndarray
    """The problems that were searched to the end."""
    device_nodes: int


class QueueRunner:
    def __init__(
        self,
        stack: ProblemStack,
        limits: np.ndarray,
        goal: Goal,
        stopped: Callable[[], bool],
        roots: Roots = NO_ROOTS,
    ) -> None:
        """`roots` are for a search on the host alone."""
        self.stack, self.limits, self.goal = stack, limits, goal
        self.states, self.stopped = first_states(stack.layout, []), stopped
        self.host = self._executor()
        self.host.roots = roots
        self.filed: list[tuple[np.ndarray, Models]] = []
        self.device_nodes = 0

    def search(
        self, problems: np.ndarray, backend: Backend = NUMPY, patience: float = np.inf
    ) -> Findings:
        """Search these problems, and give up any whose ties fill the kernel's arrays.

        On the host, a problem is given up once it has taken `patience` seconds.
        """
        owners = np.repeat(problems, len(self.states))
        queue = self._queue(self.host, owners, np.tile(self.states, (len(problems), 1)))
        failed, self.device_nodes = problems[:0], 0
        if backend == NUMPY:
            self._on_host(queue, patience)
        else:
            failed = self._on_device(queue, Warps(self.host, self.limits, backend, len(self.stack)))
        self._give_up(queue)
        (finders, models), self.filed = zip(*self.filed, strict=True), []
        solved = problems[queue.done.reshape(len(problems), -1).all(axis=1)]
        solved = solved[~np.isin(solved, failed)]
        return Findings(np.concatenate(finders), Models.join(models), solved, self.device_nodes)

    def _executor(self) -> HostExecutor:
        """Each has its own Columns, since the kernel writes its current problem there."""
        problem = self.stack.layout
        columns = columns_of(problem, bool(self.stack.full_size.min() < problem.starts[-1]))
        return HostExecutor(columns, self.limits.shape[-1], self.goal)

    def _on_host(self, queue: Queue, patience: float) -> None:
        seconds = min(max(patience / 2, _SHORTEST_SLICE), SLICE)
        entry, began = 0, time.monotonic()
        while self._slice(self.host, queue, seconds) and not self.stopped():
            if self.host.control[ENTRY] != entry:
                entry, began = self.host.control[ENTRY], time.monotonic()
            elif time.monotonic() - began + seconds >= patience:
                self._give_up(queue)

    def _give_up(self, queue: Queue) -> None:
        """Leave the current entry undone, and keep the best models that it has found."""
        if self.host.busy or self.host.control[FOUND]:
            entry, found = self.host.control[ENTRY] - 1, self.host.take_found()
            self.filed.append((np.full(len(found.size), queue.owners[entry]), found))
            queue.done[entry], self.host.control[[DEPTH, OPEN, CURSOR]] = False, 0

    def _queue(self, host: HostExecutor, owners: np.ndarray, states: np.ndarray) -> Queue:
        host.control[ENTRY], room = 0, len(host.best.found) + _FILED_MODELS
        problems = (self.stack.kernel_designs, self.stack.design, self.stack.responses, self.limits)
        return make_queue(problems, owners, states, room)

    def _slice(self, host: HostExecutor, queue: Queue, seconds: float = SLICE) -> bool:
        """Returns whether the queue has more to do."""
        host.call(seconds * NODES_PER_SECOND, queue=queue)
        count, host.control[FILED] = host.control[FILED], 0
        models = models_of(queue.found[:count], queue.members[:count])
        self.filed.append((queue.finders[:count].copy(), models))
        return bool(host.busy or host.control[FOUND] or host.control[ENTRY] < len(queue.owners))

    def _on_device(self, queue: Queue, warps: Warps) -> np.ndarray:
        """The host splits and scores, and the warps descend. Returns the problems given up."""
        proposed, more = np.zeros(len(self.stack), dtype=np.int64), True
        most, scorer = MOST_PROPOSED * len(self.host.best.found), self._executor()
        while more or len(warps.busy):
            if more and warps.ask_for_leaves():
                more = self._slice(self.host, queue)
                warps.load(queue.owners)
            owners, members, nodes = warps.run(SLICE)
            self.device_nodes += nodes
            np.add.at(proposed, owners, 1)
            warps.control[proposed[warps.owners] > most, DEPTH] = 0
            sound = proposed[owners] <= most
            finalists = self._queue(scorer, owners[sound], members[sound])
            while self._slice(scorer, finalists):
                pass
            if self.stopped():
                break
        return np.concatenate([np.flatnonzero(proposed > most), warps.owners[warps.busy]])
