"""One thread's share of a stack: the compiled search takes its problems one after another."""

import time
from collections.abc import Callable

import numpy as np

from gpusel.backend import NUMPY, Backend
from gpusel.kernels.search.layout import CURSOR, DEPTH, ENTRY, FILED, FOUND, OPEN, Queue, Roots
from gpusel.least_squares.exact.arrays import NO_ROOTS, columns_of, make_queue
from gpusel.least_squares.exact.host import NODES_PER_SECOND, HostExecutor, models_of
from gpusel.least_squares.exact.warps import Warps
from gpusel.least_squares.stack.problems import Finalists, ProblemStack
from gpusel.subsets.goal import Goal
from gpusel.subsets.subproblems import first_states

SLICE = 0.02
"""The seconds of one call of a kernel, between looks at the clock."""
_SHORTEST_SLICE = 0.0002
MOST_PROPOSED = 16
"""A GPU gives a problem up once its finalists would have filled a descent's arrays so often."""
_FILED_MODELS = 1 << 14


class QueueRunner:
    """Gives the kernel a queue of problems, and collects the models that it files for each.

    An entry of the queue is one of a problem's first subproblems. Most problems have only one.
    """

    def __init__(
        self,
        stack: ProblemStack,
        limits: np.ndarray,
        goal: Goal,
        stopped: Callable[[], bool],
        roots: Roots = NO_ROOTS,
    ) -> None:
        """`limits` are the stack's packed limits. `roots` are for a search on the host alone."""
        self.stack = stack
        self.limits = limits
        self.goal = goal
        self.stopped = stopped
        self.states = first_states(stack.layout, [])
        self.host = self._new_executor()
        self.host.roots = roots
        self.filed: list[Finalists] = []
        self.device_nodes = 0

    def search(
        self, problems: np.ndarray, backend: Backend = NUMPY, patience: float = np.inf
    ) -> Finalists:
        """Search the problems with these numbers, and give their finalists and which were solved.

        A problem is given up if its ties fill the kernel's arrays or, on the host, once it has
        taken `patience` seconds. It keeps the models found so far, and is left to a more patient
        try.
        """
        owners = np.repeat(problems, len(self.states))
        queue = self._new_queue(self.host, owners, np.tile(self.states, (len(problems), 1)))
        self.filed = []
        self.device_nodes = 0
        given_up = problems[:0]
        if backend == NUMPY:
            self._on_host(queue, patience)
        else:
            warps = Warps(self.host, self.limits, backend, len(self.stack))
            given_up = self._on_device(queue, warps)
        self._give_up_entry(queue)

        # A problem is solved once all its entries are done.
        solved = problems[queue.done.reshape(len(problems), -1).all(axis=1)]
        solved = solved[~np.isin(solved, given_up)]
        return Finalists.join(self.filed)._replace(solved=solved, device_nodes=self.device_nodes)

    def _new_executor(self) -> HostExecutor:
        """An executor with Columns of its own, since the kernel writes each problem there."""
        layout = self.stack.layout
        # The last of the `starts` is the number of columns.
        any_is_dependent = bool(self.stack.full_size.min() < layout.starts[-1])
        return HostExecutor(columns_of(layout, any_is_dependent), self.limits.shape[-1], self.goal)

    def _on_host(self, queue: Queue, patience: float) -> None:
        """Work through a queue, and leave any entry that takes more than `patience` seconds."""
        # A slice takes half of the patience, so that a slow entry is noticed in time.
        seconds = min(max(patience / 2, _SHORTEST_SLICE), SLICE)
        entry = 0
        began = time.monotonic()
        while self._run_slice(self.host, queue, seconds) and not self.stopped():
            # ENTRY counts the entries that have been started. When it changes, a new one's time
            # begins.
            if self.host.control[ENTRY] != entry:
                entry = self.host.control[ENTRY]
                began = time.monotonic()
            elif time.monotonic() - began + seconds >= patience:
                self._give_up_entry(queue)

    def _give_up_entry(self, queue: Queue) -> None:
        """Leave the current entry undone, if any is, and keep the best models that it has found."""
        if self.host.busy or self.host.control[FOUND]:
            # ENTRY counts the entries that have been started, so the current one is the last of
            # those.
            entry = self.host.control[ENTRY] - 1
            found = self.host.take_found()
            self.filed.append(Finalists(np.full(len(found.size), queue.owners[entry]), found))
            queue.done[entry] = False
            # End the descent, empty the agenda, and forget any pair scan.
            self.host.control[[DEPTH, OPEN, CURSOR]] = 0

    def _new_queue(self, host: HostExecutor, owners: np.ndarray, states: np.ndarray) -> Queue:
        """A queue of the subproblems `states`, each of which belongs to a problem in `owners`.

        The executor `host` is reset, so that it starts at the queue's first entry.
        """
        host.control[ENTRY] = 0
        stack = self.stack
        problems = (stack.kernel_designs, stack.design, stack.responses, self.limits)
        return make_queue(problems, owners, states, room=len(host.best.found) + _FILED_MODELS)

    def _run_slice(self, host: HostExecutor, queue: Queue, seconds: float = SLICE) -> bool:
        """Call the kernel, and keep what it has filed. Returns whether the queue has more to do."""
        host.call(seconds * NODES_PER_SECOND, queue=queue)
        # FILED counts the models that the kernel has put in the queue. They are taken, so it is
        # reset.
        count = host.control[FILED]
        host.control[FILED] = 0
        models = models_of(queue.found[:count], queue.members[:count])
        self.filed.append(Finalists(queue.finders[:count].copy(), models))
        # There is more if a search is under way, if models are still to be filed, or if entries
        # have not been started.
        return bool(host.busy or host.control[FOUND] or host.control[ENTRY] < len(queue.owners))

    def _on_device(self, queue: Queue, warps: Warps) -> np.ndarray:
        """Work through a queue with a GPU: the host splits and scores, and the warps descend.

        Returns the problems that were given up, because they proposed too many tied models or were
        still being searched at a stop.
        """
        scorer = self._new_executor()
        proposed = np.zeros(len(self.stack), dtype=np.int64)  # how many models, by problem
        most = MOST_PROPOSED * len(self.host.best.found)
        queue_has_more = True
        while queue_has_more or len(warps.busy):
            if queue_has_more and warps.ask_for_leaves():
                queue_has_more = self._run_slice(self.host, queue)
                warps.load(queue.owners)
            owners, members, nodes = warps.run(SLICE)
            self.device_nodes += nodes

            np.add.at(proposed, owners, 1)
            is_flooded = proposed > most
            warps.control[is_flooded[warps.owners], DEPTH] = 0  # which ends their descents
            # A model is a subproblem without free terms, so a queue of them scores them.
            wanted = ~is_flooded[owners]
            to_score = self._new_queue(scorer, owners[wanted], members[wanted])
            while self._run_slice(scorer, to_score):
                pass
            if self.stopped():
                break
        return np.concatenate([np.flatnonzero(proposed > most), warps.owners[warps.busy]])
