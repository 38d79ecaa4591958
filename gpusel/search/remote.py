"""The executor for one thread of a Dask worker."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpusel.kernels.search.layout import Columns
from gpusel.search.goal import Goal
from gpusel.search.host import HostExecutor
from gpusel.search.models import Models
from gpusel.search.subproblems import Cutoffs, Report, Share, Subproblems

# A round trip takes some 10 ms, so a slice is this much longer than a thread's.
_LONGER = 25


def run_slice(
    columns: Columns, goal: Goal, work: Subproblems, cutoffs: Cutoffs, seconds: float
) -> Report:
    """A pure task: it hands back all that it leaves open, so Dask may lose it and run it again."""
    executor = HostExecutor(columns, work.bounds.shape[1], goal)
    reports = [executor.run(work, cutoffs, seconds, "all")]
    while reports[-1].busy:
        reports.append(executor.run(work.take(slice(0)), cutoffs, 0.0, "all"))
    return Report(
        Models.join([report.found for report in reports]),
        Subproblems.join([report.returned for report in reports]),
        sum(report.nodes for report in reports),
        busy=False,
    )


class RemoteExecutor:
    def __init__(
        self, client: Any, columns: Columns, goal: Goal, stopped: Callable[[], bool]
    ) -> None:
        self.client, self.columns, self.goal, self.stopped = client, columns, goal, stopped
        self.sent = np.zeros(1)

    def appetite(self) -> int:
        return 64

    def run(self, work: Subproblems, cutoffs: Cutoffs, seconds: float, share: Share) -> Report:
        self.sent = work.lowest()
        task = (self.columns, self.goal, work, cutoffs, seconds * _LONGER)
        future = self.client.submit(run_slice, *task, pure=False)
        while not self.stopped():
            try:
                return future.result(timeout=0.05)
            except TimeoutError:
                continue
        future.cancel()
        nothing = Models(work.states[:0].astype(bool), np.zeros(0, dtype=np.int64), np.zeros(0))
        return Report(nothing, work, 0, busy=False)

    def lowest(self) -> np.ndarray:
        return self.sent
