"""The executor for a GPU. Its splitter, and every leaf that needs QRs, run on the host."""

import numpy as np

from gpusel.backend import Backend
from gpusel.kernels.search.layout import CURSOR, Columns
from gpusel.least_squares.exact.arrays import NO_LEAVES, OPEN, packed_limits
from gpusel.least_squares.exact.host import NODES_PER_SECOND, HostExecutor
from gpusel.least_squares.exact.warps import Warps
from gpusel.subsets.goal import Goal
from gpusel.subsets.limits import Cutoffs
from gpusel.subsets.subproblems import Share, SliceResult, Subproblems

_ONLY_PROBLEM = np.zeros(1, dtype=np.int64)


class DeviceExecutor:
    delay = 0.02
    """A search that ends sooner would not repay the device's start."""
    nodes_per_second = NODES_PER_SECOND

    def __init__(self, columns: Columns, sizes: int, goal: Goal, backend: Backend) -> None:
        self.splitter, self.scorer = (HostExecutor(columns, sizes, goal) for _ in range(2))
        self.backend, self.device = backend, backend.device()
        self.warps: Warps | None = None
        self.cutoffs: Cutoffs | None = None

    @property
    def busy(self) -> bool:
        return self.splitter.busy or (self.warps is not None and len(self.warps.busy) > 0)

    def capacity(self) -> int:
        wanted = OPEN // 2 if self.warps is None else len(self.warps.idle)
        return 0 if self.splitter.busy else min(wanted, OPEN // 2)

    def run(self, work: Subproblems, cutoffs: Cutoffs, seconds: float, share: Share) -> SliceResult:
        with self.device:
            warps = self.warps = self.warps or Warps(
                self.splitter, packed_limits(cutoffs.limits)[None], self.backend
            )
            reports = []
            if warps.ask_for_leaves() and (len(work.states) or self.splitter.busy):
                if cutoffs.rivals is not None:  # only the splitter prunes ties
                    self.splitter.leaves = NO_LEAVES
                reports.append(self.splitter.run(work, cutoffs, seconds, share))
                warps.load(_ONLY_PROBLEM)

            xp, nothing = self.backend.xp, work.take(slice(0))
            if cutoffs is not self.cutoffs:
                self.cutoffs = cutoffs
                warps.lower(xp.asarray(_ONLY_PROBLEM), xp.asarray(cutoffs.limits.keep[None]))
            _, members, nodes = warps.run(seconds)
            reports.append(
                SliceResult(self.scorer.score(members, cutoffs), nothing, nodes, True, nodes)
            )
            if share == "all" and not self.splitter.busy:
                # A pair scan that is under way must end first, or it might never.
                for warp in warps.busy[warps.control[warps.busy, CURSOR] == 0]:
                    warps.evict(warp)
                    reports.append(self.splitter.run(nothing, cutoffs, -1.0, "all"))
        return SliceResult.join(reports)._replace(busy=self.busy)

    def lowest(self) -> np.ndarray:
        if self.warps is None:
            return self.splitter.lowest()
        with self.device:
            return np.minimum(self.warps.lowest(), self.splitter.lowest())
