"""One exact search under the scheduler, with the errands that make an early stop worthwhile."""

from contextlib import closing, suppress

from gpusel.backend import NUMPY, Backend
from gpusel.parallel import Disconnected, Pool
from gpusel.search.arrays import columns_of
from gpusel.search.branch_and_bound.device import DeviceExecutor
from gpusel.search.branch_and_bound.errands import Errands, ForwardPath
from gpusel.search.branch_and_bound.host import HostExecutor
from gpusel.search.branch_and_bound.incumbents import IncumbentPool
from gpusel.search.branch_and_bound.remote import RemoteExecutor
from gpusel.search.branch_and_bound.scheduler import Scheduler
from gpusel.search.branch_and_bound.subproblems import whole_search
from gpusel.search.goal import Effort, Goal
from gpusel.search.models import Outcome
from gpusel.search.problem import Problem
from gpusel.search.progress import ProgressBar, standing, ways_to_stop


def branch_and_bound(problem: Problem, goal: Goal, effort: Effort, backend: Backend) -> Outcome:
    incumbents, columns = IncumbentPool(problem, goal), columns_of(problem, problem.dependent)
    sizes = incumbents.cutoffs.limits.shape[1]
    root = whole_search(problem, sizes, goal.nbest)
    scheduler = Scheduler(incumbents, root, effort)
    if effort.engine != "device":
        scheduler.open_with(HostExecutor(columns, sizes, goal))
        if scheduler.finished and not scheduler.stopped and not goal.tolerance:
            return scheduler.outcome()
        if not scheduler.executors:  # Ctrl-C, perhaps while compiling: there is nothing to show
            raise KeyboardInterrupt

    path, errands = ForwardPath(scheduler), Errands(scheduler)
    bar = ProgressBar(effort, ways_to_stop(effort))
    with Pool(effort.threads, effort.client) as pool, closing(bar):

        def add_remote_executors() -> None:
            """One for each thread of the cluster, which may grow; one at least, to wait for it."""
            count = max(pool.workers, 1) - len(scheduler.executors)
            task = (effort.client, columns, goal, backend, lambda: bool(scheduler.stopped))
            scheduler.executors += [RemoteExecutor(*task) for _ in range(count)]

        def meanwhile() -> None:
            if effort.client is not None:
                add_remote_executors()
            # The first call comes after some tens of milliseconds, so a short search pays nothing.
            if not errands.started and effort.node_limit is None:
                errands.start(lambda: HostExecutor(columns, sizes, goal), root, path)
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
            path.finish()
    return scheduler.outcome()
