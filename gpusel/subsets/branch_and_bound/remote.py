"""The executor for one thread of a Dask worker."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from gpusel.parallel import OutOfTime, Pool
from gpusel.subsets.limits import Cutoffs
from gpusel.subsets.models import Models
from gpusel.subsets.subproblems import (
    Executor,
    Share,
    SliceResult,
    Subproblems,
)

# A round trip takes some 10 ms, so a task runs this many of a thread's slices.
_SLICES = 25
_MOST_SUBPROBLEMS = 4096


def run_slices(
    make_executor: Callable[[], Executor],
    work: Subproblems,
    cutoffs: Cutoffs,
    seconds: float,
) -> SliceResult:
    """A pure task: it hands back all that it leaves open, so Dask may lose it and run it again."""
    end = time.monotonic() + _SLICES * seconds
    executor = make_executor()
    reports: list[SliceResult] = []
    while not reports or (time.monotonic() < end and (reports[-1].busy or len(work.states))):
        left = max(len(work.states) - executor.capacity(), 0)
        reports.append(executor.run(work.take(slice(left, None)), cutoffs, seconds, "nothing"))
        work = work.take(slice(left))
    while reports[-1].busy:
        reports.append(executor.run(work.take(slice(0)), cutoffs, 0.0, "all"))
    report = SliceResult.join(reports)
    return report._replace(returned=Subproblems.join([work, report.returned]))


class RemoteExecutor:
    delay = 0.0
    nodes_per_second = 1e6

    def __init__(
        self, client: Any, make_executor: Callable[[], Executor], stopped: Callable[[], bool]
    ) -> None:
        self.client = client
        self.make_executor = make_executor
        self.stopped = stopped
        self.sent = np.zeros(1)

    def capacity(self) -> int:
        return _MOST_SUBPROBLEMS

    def run(self, work: Subproblems, cutoffs: Cutoffs, seconds: float, share: Share) -> SliceResult:
        self.sent = work.lowest()
        with suppress(OutOfTime), Pool(1, self.client, self._watch) as pool:
            task = pool.submit(run_slices, self.make_executor, work, cutoffs, seconds)
            return pool.result(task)
        return SliceResult(Models.none(work.states.shape[1]), work, 0, busy=False)

    def _watch(self) -> None:
        if self.stopped():
            raise OutOfTime

    def lowest(self) -> np.ndarray:
        return self.sent
