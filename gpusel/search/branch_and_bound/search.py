"""One exact search under the scheduler, with the heuristics that make an early stop worthwhile."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress

import numpy as np

from gpusel.backend import NUMPY, Backend
from gpusel.kernels.search.layout import KEEP
from gpusel.parallel import Disconnected, Pool
from gpusel.search.arrays import columns_of
from gpusel.search.branch_and_bound.device import DeviceExecutor
from gpusel.search.branch_and_bound.host import HostExecutor
from gpusel.search.branch_and_bound.incumbents import IncumbentPool
from gpusel.search.branch_and_bound.remote import RemoteExecutor
from gpusel.search.branch_and_bound.scheduler import Scheduler
from gpusel.search.branch_and_bound.subproblems import whole_search
from gpusel.search.goal import Effort, Goal
from gpusel.search.local import heuristics
from gpusel.search.models import Outcome
from gpusel.search.problem import Problem
from gpusel.search.progress import ProgressBar, standing

_IMPROVING_AFTER = 2.0  # seconds


def branch_and_bound(problem: Problem, goal: Goal, effort: Effort, backend: Backend) -> Outcome:
    incumbents, columns = IncumbentPool(problem, goal), columns_of(problem, problem.dependent)
    sizes = incumbents.cutoffs.limits.shape[1]
    scheduler = Scheduler(incumbents, whole_search(problem, sizes, goal.nbest), effort)
    if effort.engine != "device":
        scheduler.open_with(HostExecutor(columns, sizes, goal))
        if scheduler.finished and not scheduler.stopped and not goal.tolerance:
            return scheduler.outcome()
        if not scheduler.executors:  # Ctrl-C, perhaps while compiling: there is nothing to show
            raise KeyboardInterrupt

    improver = _Improver(problem, scheduler, HostExecutor(columns, sizes, goal))
    with Pool(effort.threads, effort.client) as pool, closing(ProgressBar(effort)) as bar:

        def add_remote_executors() -> None:
            """One for each thread of the cluster, which may grow; one at least, to wait for it."""
            count = max(pool.workers, 1) - len(scheduler.executors)
            task = (effort.client, columns, goal, backend, lambda: bool(scheduler.stopped))
            scheduler.executors += [RemoteExecutor(*task) for _ in range(count)]

        def meanwhile() -> None:
            if effort.client is not None:
                add_remote_executors()
            improver.work_for(0.02)
            if bar.is_due():
                bar.show(standing(problem, goal, scheduler.outcome()))

        if effort.client is None:
            others = range(effort.threads - 1)
            scheduler.executors += [HostExecutor(columns, sizes, goal) for _ in others]
            if backend != NUMPY:
                scheduler.executors.append(DeviceExecutor(columns, sizes, goal, backend))
        else:
            scheduler.dismiss_all()
            with suppress(Disconnected):  # the scheduler will meet it again
                add_remote_executors()
        scheduler.run(meanwhile)
        if not scheduler.finished or goal.tolerance:
            improver.offer_forward_path()
    return scheduler.outcome()


class _Improver:
    """Forward selection, and then swaps and additions on each winner, a little at a time.

    Good incumbents hardly shorten a proof, so a search that ends soon never pays for them.
    """

    def __init__(self, problem: Problem, scheduler: Scheduler, scorer: HostExecutor) -> None:
        self.problem, self.scheduler, self.scorer = problem, scheduler, scorer
        self.path: list[np.ndarray] | None = None
        self.steps = self._swaps()

    def offer_forward_path(self) -> None:
        if self.path is None:
            wanted = self.scheduler.incumbents.cutoffs.limits[KEEP] >= 0
            largest = int(np.flatnonzero(wanted).max(initial=0))
            path = list(heuristics.forward(self.problem, largest))
            self._offer(np.array(path))
            self.path = path

    def work_for(self, seconds: float) -> None:
        effort = self.scheduler.effort
        if effort.elapsed > min(_IMPROVING_AFTER, (effort.time_limit or np.inf) / 8):
            self.offer_forward_path()
            end = time.monotonic() + seconds
            while time.monotonic() < end and next(self.steps, False):
                pass

    def _offer(self, members: np.ndarray) -> None:
        self.scheduler.offer(self.scorer.score(members, self.scheduler.incumbents.cutoffs))

    def _swaps(self) -> Iterator[bool]:
        incumbents = self.scheduler.incumbents
        grown = None
        for start in incumbents.winners.members[incumbents.rank == 1]:
            for members in (start, grown):  # the second grew from the size before
                while members is not None:
                    self._offer(members[None])
                    members = heuristics.best_swap(self.problem, members)
                    yield True
            winners = incumbents.winners
            size = start @ self.problem.widths
            best = winners.members[np.argmin(np.abs(winners.size - size))]
            grown = heuristics.best_addition(self.problem, best)
