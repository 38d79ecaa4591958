"""Passes that prove lower bounds long before the main search could.

That goes depth first, so its root stays open to the end, and with it the root's weak bounds. A pass
is a search of its own, of some sizes and only below a ceiling, which makes it far shorter. When it
ends, every model below the ceiling is known.
"""

from collections.abc import Callable
from math import comb, log

import numpy as np

from gpusel.subsets.branch_and_bound.scheduler import Scheduler
from gpusel.subsets.limits import UNWANTED, Cutoffs
from gpusel.subsets.subproblems import Executor, Share, Subproblems

# A deepening pass aims at this many times the nodes of the last, and is given up far beyond.
_GROWTH, _MOST_GROWTH, _FEW_NODES = 2.5, 12.0, 50
# A ceiling closer to a winner would lie within rounding of its ties, and each would be refitted.
_LEAST_GAP = 1e-5
_SCANNED_PER_SECOND = 2e9  # models, where no bound helps
_DAY = 86_400.0
# A proof is out of reach if its estimate, which is rough, exceeds the time by this factor.
_OUT_OF_REACH = 30.0


class Pass:
    """A search for all models below `ceiling`, which is by size and negative to leave one out."""

    def __init__(
        self, scheduler: Scheduler, executor: Executor, root: Subproblems, ceiling: np.ndarray
    ) -> None:
        self.scheduler, self.executor, self.open, self.ceiling = scheduler, executor, root, ceiling
        self.nodes = 0
        self.adopted: Cutoffs | None = None

    def step(self, seconds: float) -> bool:
        """Search for one slice. Returns whether the pass has ended, and so raised the bounds."""
        latest = self.scheduler.incumbents.open_cutoffs
        if latest is not self.adopted:
            self.adopted = latest
            self.cutoffs = latest._replace(limits=latest.limits.below(self.ceiling))
        left = max(len(self.open.states) - self.executor.capacity(), 0)
        share: Share = "nothing" if latest.rivals is None else "all"  # as the scheduler does
        report = self.executor.run(self.open.take(slice(left, None)), self.cutoffs, seconds, share)
        self.open = Subproblems.join([self.open.take(slice(left)), report.returned])
        self.nodes += report.nodes
        ended = not report.busy and not len(self.open.states)
        self.scheduler.offer(report.found, self.ceiling if ended else None)
        return ended


StartPass = Callable[[np.ndarray], Pass]


class Settling:
    """Proves one size after another, from the smallest or the largest: those are the cheapest."""

    def __init__(self, scheduler: Scheduler, start: StartPass, end: int) -> None:
        self.scheduler, self.start, self.end = scheduler, start, end
        self.current: Pass | None = None
        self.size = -1

    def step(self, seconds: float) -> bool:
        sizes = self.scheduler.open_sizes()
        if self.current is None or self.size not in sizes:
            if len(sizes) < 2:  # the main search is then such a pass
                return False
            self.size, count = sizes[self.end], len(self.scheduler.incumbents.floors)
            self.current = self.start(np.where(np.arange(count) == self.size, np.inf, UNWANTED))
        if self.current.step(seconds):
            self.current = None
        return True


class Deepening:
    """Iterative deepening: each pass closes a share of every gap that is left."""

    def __init__(self, scheduler: Scheduler, start: StartPass) -> None:
        self.scheduler, self.start = scheduler, start
        self.current: Pass | None = None
        self.share, self.last_nodes, self.seconds = 0.3, float(_FEW_NODES), 0.0
        self.log_seconds_to_prove = -np.inf
        """If the cost of a pass goes on growing with its ceiling as it has."""

    def step(self, seconds: float) -> bool:
        if self.current is None:
            if (ceiling := self._ceiling()) is None:
                return True
            self.current, self.seconds = self.start(ceiling), 0.0
        began = self.scheduler.effort.elapsed
        ended = self.current.step(seconds)
        self.seconds += self.scheduler.effort.elapsed - began
        growth = max(self.current.nodes, _FEW_NODES) / self.last_nodes
        if ended:
            rate = log(max(growth, 1.01)) / self.share
            self.log_seconds_to_prove = log(self.seconds + 1e-6) + rate * (1 - self.share)
            self.share = min(log(_GROWTH) / rate, 1.5 * self.share, 0.5)
            self.current, self.last_nodes = None, self.last_nodes * growth
        elif growth > _MOST_GROWTH:
            self.current, self.share, self.last_nodes = None, self.share / 2, 2 * self.last_nodes
        return True

    def _ceiling(self) -> np.ndarray | None:
        """None while no size has a gap to close, or a model to measure it from."""
        incumbents, sizes = self.scheduler.incumbents, self.scheduler.open_sizes()
        limits = incumbents.cutoffs.limits
        sizes = sizes[np.isfinite(limits.seek[sizes])]
        if not len(sizes):
            return None
        limit = limits.seek[sizes]
        slope = limits.slope[sizes]
        gaps = limit - self.scheduler.lowest()[sizes].clip(0.0, limit)
        if incumbents.goal.criterion is not None:  # only the widest gap in the criterion counts
            gaps = (slope * gaps).max() / slope
        worthwhile = gaps > _LEAST_GAP * limit
        ceiling = np.full(limits.sizes, UNWANTED)
        ceiling[sizes[worthwhile]] = (limit - (1 - self.share) * gaps)[worthwhile]
        return ceiling if worthwhile.any() else None


def log_seconds_to_scan(terms: int, size: int) -> float:
    """What a proof takes where there are no bounds."""
    return log(comb(terms, min(size, terms // 2))) - log(_SCANNED_PER_SECOND)


def is_out_of_reach(log_seconds: float, time_limit: float | None, threads: int) -> bool:
    return log_seconds > log(_OUT_OF_REACH * threads * (time_limit or _DAY))
