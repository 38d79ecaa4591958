"""Passes that prove lower bounds long before the main search could.

The main search goes depth first, so its root stays open to the end, and with it the root's weak
bounds. A pass is a search of its own, of some sizes and only below a ceiling, which makes it far
shorter. When it ends, every model below the ceiling is known.
"""

from collections.abc import Callable
from math import comb, log

import numpy as np

from gpusel.subsets.branch_and_bound.backlog import Backlog
from gpusel.subsets.branch_and_bound.scheduler import Scheduler
from gpusel.subsets.limits import UNWANTED, Cutoffs
from gpusel.subsets.subproblems import Executor, Share, Subproblems

_GROWTH = 2.5  # a deepening pass aims at this many times the nodes of the last,
_MOST_GROWTH = 12.0  # and is given up at this many times
_FEW_NODES = 50  # a shorter pass counts as this long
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
        self.scheduler = scheduler
        self.executor = executor
        self.backlog = Backlog(root)
        self.ceiling = ceiling
        self.nodes = 0
        self.adopted: Cutoffs | None = None
        """The main search's cutoffs from which this pass's own were last made."""

    def step(self, seconds: float) -> bool:
        """Search for one slice. Returns whether the pass has ended, and so raised the bounds."""
        latest = self.scheduler.incumbents.open_cutoffs
        if latest is not self.adopted:
            self.adopted = latest
            self.cutoffs = latest._replace(limits=latest.limits.below(self.ceiling))
        # Once ties are too many, the work comes back each time, as only a fresh start prunes them.
        share: Share = "nothing" if latest.rivals is None else "all"
        report = self.backlog.run_slice(self.executor, self.cutoffs, seconds, share)
        self.nodes += report.nodes
        ended = not report.busy and not len(self.backlog)
        self.scheduler.offer(report.found, self.ceiling if ended else None)
        return ended


StartPass = Callable[[np.ndarray], Pass]


class Settling:
    """Proves one size after another, from the smallest or the largest: those are the cheapest."""

    def __init__(self, scheduler: Scheduler, start: StartPass, end: int) -> None:
        """`start` makes a pass. `end` is 0 to begin at the smallest size, or -1 for the largest."""
        self.scheduler = scheduler
        self.start = start
        self.end = end
        self.current: Pass | None = None
        self.size = -1

    def step(self, seconds: float) -> bool:
        """Run one slice of the pass for the current size, or start on the next open size.

        Returns whether there is more to do.
        """
        open_sizes = self.scheduler.open_sizes()
        if self.current is None or self.size not in open_sizes:
            if len(open_sizes) < 2:  # the main search itself is then confined to one size
                return False
            # The smallest open size or the largest, as `end` is 0 or -1.
            self.size = open_sizes[self.end]
            ceiling = np.full(len(self.scheduler.incumbents.floors), UNWANTED)
            # The pass searches this size alone, up to the main search's own cutoff.
            ceiling[self.size] = np.inf
            self.current = self.start(ceiling)
        if self.current.step(seconds):
            self.current = None
        return True


class Deepening:
    """Iterative deepening: each pass closes a share of every gap that is left.

    A size's gap lies between its lower bound and its cutoff.
    """

    def __init__(self, scheduler: Scheduler, start: StartPass) -> None:
        self.scheduler = scheduler
        self.start = start
        self.current: Pass | None = None
        self.share = 0.3
        """How much of each gap a pass is to close."""
        self.last_nodes = float(_FEW_NODES)
        self.seconds = 0.0
        """What the current pass has taken."""
        self.log_seconds_to_prove = -np.inf
        """If the cost of a pass goes on growing with its ceiling as it has."""

    def step(self, seconds: float) -> bool:
        """Run one slice of the current pass, or of a new one.

        It always returns True, which tells the scheduler that this errand has more to do.
        """
        if self.current is None:
            ceiling = self._next_ceiling()
            if ceiling is None:
                return True
            self.current = self.start(ceiling)
            self.seconds = 0.0
        began = self.scheduler.effort.elapsed
        ended = self.current.step(seconds)
        self.seconds += self.scheduler.effort.elapsed - began

        growth = max(self.current.nodes, _FEW_NODES) / self.last_nodes
        if ended:
            self._learn_from(growth)
            self.current = None
        elif growth > _MOST_GROWTH:  # the ceiling was too high, so try a lower one
            self.share /= 2
            # The next pass may also take twice as many nodes before it is given up.
            self.last_nodes *= 2
            self.current = None
        return True

    def _learn_from(self, growth: float) -> None:
        """Choose the next share, after a pass that took `growth` times the nodes of the last.

        The nodes are taken to grow as exp(rate × the share of the gap that is closed).

        That rate also gives `log_seconds_to_prove`, the time of a pass that would close the rest of
        the gap. The next share aims at `_GROWTH` times the nodes, but may not rise quickly.
        """
        # The floor of 1.01 keeps the rate positive, and the 1e-6 below keeps the logarithm finite.
        rate = log(max(growth, 1.01)) / self.share
        self.log_seconds_to_prove = log(self.seconds + 1e-6) + rate * (1 - self.share)
        # The share grows by half at most, and no pass aims to close more than half of a gap.
        self.share = min(log(_GROWTH) / rate, 1.5 * self.share, 0.5)
        self.last_nodes *= growth

    def _next_ceiling(self) -> np.ndarray | None:
        """The next pass's ceiling: by size, the lower bound plus `share` of the gap.

        Sizes whose gap is too small are left out. It is None if no size is worth a pass.
        """
        incumbents = self.scheduler.incumbents
        sizes = self.scheduler.open_sizes()
        limits = incumbents.cutoffs.limits
        sizes = sizes[np.isfinite(limits.seek[sizes])]  # the others have no model yet
        if not len(sizes):
            return None
        limit = limits.seek[sizes]
        slope = limits.slope[sizes]
        gaps = limit - self.scheduler.lowest()[sizes].clip(0.0, limit)
        if incumbents.goal.criterion is not None:  # only the widest gap in the criterion counts
            # The slope turns a gap in the loss into one in the key. The widest is turned back for
            # every size.
            gaps = (slope * gaps).max() / slope
        worthwhile = gaps > _LEAST_GAP * limit
        ceiling = np.full(limits.sizes, UNWANTED)
        ceiling[sizes[worthwhile]] = (limit - (1 - self.share) * gaps)[worthwhile]
        return ceiling if worthwhile.any() else None


def log_seconds_to_scan(terms: int, size: int) -> float:
    """The logarithm of the seconds that it takes to try every model of one size.

    That is the size, up to `size`, that has the most subsets of so many `terms`. It estimates the
    time of a proof where no bound helps.
    """
    return log(comb(terms, min(size, terms // 2))) - log(_SCANNED_PER_SECOND)


def is_out_of_reach(log_seconds: float, time_limit: float | None, threads: int) -> bool:
    """Whether a proof that takes exp(log_seconds) on one thread is far beyond the time allowed.

    That is the time limit or, without one, a day, on each of the `threads`.
    """
    return log_seconds > log(_OUT_OF_REACH * threads * (time_limit or _DAY))
