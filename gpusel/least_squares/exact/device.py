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
    """An `Executor` that turns subproblems into leaves on the host, and searches those on warps."""

    delay = 0.02
    """A search that ends sooner would not repay the device's start."""
    nodes_per_second = NODES_PER_SECOND

    def __init__(self, columns: Columns, sizes: int, goal: Goal, backend: Backend) -> None:
        self.splitter = HostExecutor(columns, sizes, goal)
        """Turns subproblems into leaves for the GPU."""
        self.scorer = HostExecutor(columns, sizes, goal)
        """Fits the models that the GPU proposes."""
        self.backend = backend
        self.device = backend.device()
        self.warps: Warps | None = None
        self.cutoffs: Cutoffs | None = None
        """The last that the warps were given."""

    @property
    def busy(self) -> bool:
        """Whether the host or any warp holds open work."""
        return self.splitter.busy or (self.warps is not None and len(self.warps.busy) > 0)

    def capacity(self) -> int:
        """How many subproblems it would take now: one for each idle warp.

        They must fit on half of the splitter's agenda, and it takes none while the splitter is
        busy.
        """
        # `OPEN` is the agenda's capacity. Before the first slice there are no warps to count.
        wanted = OPEN // 2 if self.warps is None else len(self.warps.idle)
        return 0 if self.splitter.busy else min(wanted, OPEN // 2)

    def run(self, work: Subproblems, cutoffs: Cutoffs, seconds: float, share: Share) -> SliceResult:
        """One slice: the host prepares leaves for the idle warps, and then all warps descend.

        The models that the warps propose are scored on the host. If `share` is "all", the warps'
        open nodes are also moved to the host, and given back.
        """
        with self.device:
            if self.warps is None:
                self.warps = Warps(self.splitter, packed_limits(cutoffs.limits)[None], self.backend)
            warps = self.warps
            no_work = work.take(slice(0))
            reports = []
            if warps.ask_for_leaves() and (len(work.states) or self.splitter.busy):
                if cutoffs.rivals is not None:  # only the splitter prunes ties
                    self.splitter.leaves = NO_LEAVES
                reports.append(self.splitter.run(work, cutoffs, seconds, share))
                warps.load(_ONLY_PROBLEM)

            if cutoffs is not self.cutoffs:
                self.cutoffs = cutoffs
                xp = self.backend.xp
                warps.lower(xp.asarray(_ONLY_PROBLEM), xp.asarray(cutoffs.limits.keep[None]))
            _, proposed, nodes = warps.run(seconds)
            found = self.scorer.score(proposed, cutoffs)
            reports.append(SliceResult(found, no_work, nodes, busy=True, device_nodes=nodes))

            if share == "all" and not self.splitter.busy:
                # A pair scan that is under way must end first, or it might never.
                # CURSOR is the pair at which a scan goes on, or 0 if there is none.
                is_scanning = warps.control[warps.busy, CURSOR] != 0
                for warp in warps.busy[~is_scanning]:
                    warps.evict(warp)
                    # With no time at all, the host only turns the warp's nodes into subproblems.
                    reports.append(self.splitter.run(no_work, cutoffs, -1.0, "all"))
        return SliceResult.join(reports)._replace(busy=self.busy)

    def lowest(self) -> np.ndarray:
        """A lower bound, by size, on all that the host and the warps hold."""
        if self.warps is None:
            return self.splitter.lowest()
        with self.device:
            return np.minimum(self.warps.lowest(), self.splitter.lowest())
