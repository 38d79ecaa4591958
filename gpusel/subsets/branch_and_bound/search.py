"""One exact search under the scheduler, with the errands that make an early stop worthwhile."""

from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from gpusel.backend import NUMPY, Backend
from gpusel.kernels.search.driver import WORK
from gpusel.parallel import Disconnected, Pool, serial_blas
from gpusel.least_squares.exact.arrays import MOST_FREE_COLUMNS, columns_of
from gpusel.least_squares.exact.device import DeviceExecutor
from gpusel.subsets.branch_and_bound.errands import Errands, ForwardPath
from gpusel.least_squares.exact.host import HostExecutor
from gpusel.subsets.branch_and_bound.incumbents import IncumbentPool
from gpusel.subsets.branch_and_bound.listing import Listing
from gpusel.subsets.branch_and_bound.remote import RemoteExecutor
from gpusel.subsets.branch_and_bound.scheduler import Scheduler
from gpusel.subsets.subproblems import whole_search
from gpusel.least_squares.wide.executor import wide_executors
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.models import Outcome
from gpusel.least_squares.problem import Problem
from gpusel.subsets.progress import ProgressBar, standing, ways_to_stop
from gpusel.least_squares.wide.problem import WideProblem

_FIRST_MODELS = 0.1  # seconds of forward selection before a wide search
# A first slice that takes longer than this runs on a thread, where it can be halted.
_LONGEST_OPENING, _MULTIPLICATIONS_PER_SECOND = 0.05, 2e9


def branch_and_bound(
    problem: Problem, goal: Goal, effort: Effort, backend: Backend, listing: Listing | None = None
) -> Outcome:
    """With a `listing`, the models go there. Its cutoffs are fixed, so errands would not help."""
    WORK.load()
    incumbents = listing or IncumbentPool(problem, goal)
    sizes = incumbents.cutoffs.limits.shape[1]
    if wide := isinstance(problem, WideProblem):  # it runs on this machine's threads
        make_executor = wide_executors(problem, sizes, goal)
        effort, backend = replace(effort, client=None, engine=None), NUMPY
    else:
        columns = columns_of(problem, problem.dependent)
        make_executor = partial(HostExecutor, columns, sizes, goal)
    scheduler = Scheduler(incumbents, whole_search(problem, sizes, goal.nbest), effort)
    path = ForwardPath(scheduler)
    errands, opening = Errands(scheduler, make_executor, path), _seconds_to_open(problem)
    if opening > _LONGEST_OPENING and effort.engine != "device":
        scheduler.executors.append(HostExecutor(columns, sizes, goal))
        if listing is None:
            errands.start_if_due(lead=opening / 4)
    elif effort.engine != "device":
        with serial_blas(wide):
            if wide:  # without incumbents nothing can be screened
                path.step(_FIRST_MODELS)
            scheduler.open_with(make_executor())
        if scheduler.finished and not scheduler.stopped and not goal.tolerance:
            return scheduler.outcome()
        if not scheduler.executors:  # Ctrl-C in the first slice: there is nothing to show
            raise KeyboardInterrupt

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
            if listing is None:
                errands.start_if_due()
            if bar.is_due():
                listed = listing and f"{listing.count:,} models listed"
                bar.show(listed or standing(problem, goal, scheduler.outcome()))

        if effort.client is None:
            others = range(effort.threads - 1)
            scheduler.executors += [make_executor() for _ in others]
            if backend != NUMPY:
                scheduler.executors.append(DeviceExecutor(columns, sizes, goal, backend))
        else:
            scheduler.dismiss_all()
            with suppress(Disconnected):  # the scheduler will meet it again
                add_remote_executors()
        scheduler.run(meanwhile)
        if listing is None and (not scheduler.finished or goal.tolerance):
            path.finish()
    return scheduler.outcome()


def _seconds_to_open(problem: Problem) -> float:
    """The first step makes the Gram matrix of the columns, and often its inverse."""
    if isinstance(problem, WideProblem):  # it has no such step
        return 0.0
    rows, columns = problem.matrix.shape
    return rows * columns * min(columns, MOST_FREE_COLUMNS) / _MULTIPLICATIONS_PER_SECOND
