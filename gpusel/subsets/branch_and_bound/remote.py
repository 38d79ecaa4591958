"""The executor for one thread of a Dask worker."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from gpusel.backend import NUMPY, Backend
from gpusel.kernels.search.layout import Columns
from gpusel.parallel import OutOfTime, Pool
from gpusel.least_squares.exact.device import DeviceExecutor
from gpusel.least_squares.exact.host import HostExecutor
from gpusel.subsets.subproblems import (
    Cutoffs,
    Executor,
    Share,
    SliceResult,
    Subproblems,
)
from gpusel.subsets.goal import Goal
from gpusel.subsets.models import Models

# A round trip takes some 10 ms, so a task runs this many of a thread's slices.
_SLICES = 25
_MOST_SUBPROBLEMS = 4096


def run_slices(
    columns: Columns,
    goal: Goal,
    backend: Backend,
    work: Subproblems,
    cutoffs: Cutoffs,
    seconds: float,
) -> SliceResult:
    """A pure task: it hands back all that it leaves open, so Dask may lose it and run it again."""
    sizes, end = work.bounds.shape[1], time.monotonic() + _SLICES * seconds
    executor: Executor = HostExecutor(columns, sizes, goal)
    if backend != NUMPY:
        executor = DeviceExecutor(columns, sizes, goal, backend)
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

    def __init__(
        self,
        client: Any,
        columns: Columns,
        goal: Goal,
        backend: Backend,
        stopped: Callable[[], bool],
    ) -> None:
        self.client, self.task, self.stopped = client, (columns, goal, backend), stopped
        self.sent = np.zeros(1)

    def capacity(self) -> int:
        return _MOST_SUBPROBLEMS

    def run(self, work: Subproblems, cutoffs: Cutoffs, seconds: float, share: Share) -> SliceResult:
        self.sent = work.lowest()
        with suppress(OutOfTime), Pool(1, self.client, self._watch) as pool:
            return pool.result(pool.submit(run_slices, *self.task, work, cutoffs, seconds))
        return SliceResult(Models.none(work.states.shape[1]), work, 0, busy=False)

    def _watch(self) -> None:
        if self.stopped():
            raise OutOfTime

    def lowest(self) -> np.ndarray:
        return self.sent
