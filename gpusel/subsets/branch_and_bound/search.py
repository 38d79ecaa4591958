"""One exact search under the scheduler, with the errands that make an early stop worthwhile."""

from contextlib import closing, suppress
from dataclasses import replace

from gpusel.backend import Backend
from gpusel.blas import serial_blas
from gpusel.parallel import Disconnected, Pool
from gpusel.subsets.branch_and_bound.errands import Errands, ForwardPath
from gpusel.subsets.branch_and_bound.incumbents import IncumbentPool
from gpusel.subsets.branch_and_bound.listing import Listing
from gpusel.subsets.branch_and_bound.remote import RemoteExecutor
from gpusel.subsets.branch_and_bound.scheduler import Scheduler
from gpusel.subsets.engine import Engine
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.models import Outcome
from gpusel.subsets.progress import ProgressBar, standing, ways_to_stop
from gpusel.subsets.subproblems import whole_search

# A first slice that takes more seconds than this runs on a thread, where it can be halted.
_LONGEST_OPENING = 0.05


def branch_and_bound(
    engine: Engine, goal: Goal, effort: Effort, backend: Backend, listing: Listing | None = None
) -> Outcome:
    """Search exactly for a goal's winners, until they are proved or the search is stopped.

    With a `listing`, the models go there. Its cutoffs are fixed, so errands would not help.
    """
    with closing(_ExactSearch(engine, goal, effort, backend, listing)) as search:
        return search.run()


class _ExactSearch:
    """Sets up the scheduler, its executors and its errands, and runs them."""

    def __init__(
        self, engine: Engine, goal: Goal, effort: Effort, backend: Backend, listing: Listing | None
    ) -> None:
        incumbents = listing or IncumbentPool(engine.problem, goal)
        sizes = incumbents.cutoffs.limits.sizes
        self.problem = engine.problem
        self.goal = goal
        self.listing = listing
        self.executors = engine.executors(goal, sizes, backend)
        self.effort = effort if self.executors.can_travel else replace(effort, client=None)
        root = whole_search(engine.problem, sizes, engine.sure_losers(goal))
        self.scheduler = Scheduler(incumbents, root, self.effort)
        self.path = ForwardPath(engine, self.scheduler)
        self.errands = Errands(engine, self.scheduler, self.executors.on_thread, self.path)

    def run(self) -> Outcome:
        """Run a first slice on this thread and, if that is not enough, all executors to the end.

        After a stop, or under a tolerance, forward selection is finished too, so that the result is
        no worse than its models.
        """
        scheduler = self.scheduler
        starts_on_device = self.effort.route == "device" and self.executors.on_device is not None
        if not starts_on_device:
            self._open()
        if scheduler.finished and not scheduler.stopped and not self.goal.tolerance:
            return scheduler.outcome()

        bar = ProgressBar(self.effort, ways_to_stop(self.effort))
        with Pool(self.effort.threads, self.effort.client) as pool, closing(bar):
            self._add_executors(pool)
            scheduler.run(lambda: self._meanwhile(pool, bar))
            if self.listing is None and (not scheduler.finished or self.goal.tolerance):
                self.path.finish()
        return scheduler.outcome()

    def close(self) -> None:
        """Undo the circles of references, so that the engine's data is freed at once.

        The errands and the scheduler refer to each other. Until Python's collector came by, they
        would keep every finished search's copy of the rows.
        """
        self.path.steps = iter(())
        self.scheduler.errands.clear()
        self.errands.deepening = None

    def _open(self) -> None:
        """Start the first executor. Most searches end in its first slice.

        That slice runs on the calling thread, unless it would be too long to do without Ctrl-C.
        Then the executor is only registered, and the errands start early to supply some models.
        """
        executors = self.executors
        if executors.opening_seconds > _LONGEST_OPENING:
            self.scheduler.executors.append(executors.on_thread())
            if self.listing is None:
                # The lead is a quarter of that slice's time, so that they delay it only a little.
                self.errands.start_if_due(lead=executors.opening_seconds / 4)
            return
        with serial_blas(executors.call_blas):
            if executors.forward_seconds and self.listing is None:
                self.path.step(executors.forward_seconds)
            self.scheduler.open_with(executors.on_thread())
        if not self.scheduler.executors:  # Ctrl-C in the first slice: there is nothing to show
            raise KeyboardInterrupt

    def _add_executors(self, pool: Pool) -> None:
        """Add an executor for each further thread and for a GPU, or a cluster's in place of all."""
        scheduler = self.scheduler
        if self.effort.client is not None:
            scheduler.dismiss_all()
            with suppress(Disconnected):  # the scheduler will meet it again
                self._add_remote_executors(pool)
            return
        scheduler.executors += [self.executors.on_thread() for _ in range(self.effort.threads - 1)]
        if self.executors.on_device is not None:
            scheduler.executors.append(self.executors.on_device())

    def _add_remote_executors(self, pool: Pool) -> None:
        """Keep an executor for each thread of the cluster, which may grow; and one at least."""
        scheduler = self.scheduler
        make = self.executors.on_device or self.executors.on_thread
        for _ in range(max(pool.workers, 1) - len(scheduler.executors)):
            remote = RemoteExecutor(self.effort.client, make, lambda: bool(scheduler.stopped))
            scheduler.executors.append(remote)

    def _meanwhile(self, pool: Pool, bar: ProgressBar) -> None:
        """While the executors work, add new Dask workers, start the errands, and show progress."""
        if self.effort.client is not None:
            self._add_remote_executors(pool)
        if self.listing is None:
            self.errands.start_if_due()
        if not bar.is_due():
            return
        if self.listing is None:
            bar.show(standing(self.problem.scale, self.goal, self.scheduler.outcome()))
        else:
            bar.show(f"{self.listing.count:,} models listed")
