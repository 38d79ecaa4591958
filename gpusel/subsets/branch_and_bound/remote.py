"""The executor for one thread of a Dask worker."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from gpusel.parallel import OutOfTime, Pool
from gpusel.subsets.branch_and_bound.backlog import Backlog
from gpusel.subsets.limits import Cutoffs
from gpusel.subsets.models import Models
from gpusel.subsets.subproblems import (
    Executor,
    Share,
    SliceResult,
    Subproblems,
)

if TYPE_CHECKING:
    from distributed import Client

# A round trip takes some 10 ms, so a task runs this many of a thread's slices.
_SLICES = 25
_MOST_SUBPROBLEMS = 4096


def run_slices(
    make_executor: Callable[[], Executor],
    work: Subproblems,
    cutoffs: Cutoffs,
    seconds: float,
) -> SliceResult:
    """The task that a Dask worker runs: several slices of a new executor, as one report.

    It hands back all that it leaves open, so Dask may lose it and run it again.
    """
    end = time.monotonic() + _SLICES * seconds
    executor = make_executor()
    backlog = Backlog(work)
    reports = [backlog.run_slice(executor, cutoffs, seconds, "nothing")]
    while time.monotonic() < end and (reports[-1].busy or len(backlog)):
        reports.append(backlog.run_slice(executor, cutoffs, seconds, "nothing"))
    while reports[-1].busy:
        reports.append(backlog.recall_from(executor, cutoffs))
        backlog.take_back(reports[-1])
    return SliceResult.join(reports)._replace(returned=backlog.waiting)


class RemoteExecutor:
    """An `Executor` each of whose slices is a Dask task. It holds no work between them."""

    delay = 0.0
    nodes_per_second = 1e6

    def __init__(
        self, client: "Client", make_executor: Callable[[], Executor], stopped: Callable[[], bool]
    ) -> None:
        self.client = client
        self.make_executor = make_executor
        self.stopped = stopped
        self.bounds_sent = np.zeros(1)

    def capacity(self) -> int:
        """How many subproblems one task may take, which is always the same."""
        return _MOST_SUBPROBLEMS

    def run(self, work: Subproblems, cutoffs: Cutoffs, seconds: float, share: Share) -> SliceResult:
        """Send the work to a worker and wait. If the search stops first, all of it is returned.

        `share` is ignored, because a task always returns all that it leaves open.
        """
        self.bounds_sent = work.lowest()
        with suppress(OutOfTime), Pool(1, self.client, self._watch) as pool:
            task = pool.submit(run_slices, self.make_executor, work, cutoffs, seconds)
            return pool.result(task)
        return SliceResult(Models.none(work.states.shape[1]), work, 0, busy=False)

    def _watch(self) -> None:
        """End the wait for a task once the search has been stopped."""
        if self.stopped():
            raise OutOfTime

    def lowest(self) -> np.ndarray:
        """A lower bound, by size, on the work of the last task."""
        return self.bounds_sent
