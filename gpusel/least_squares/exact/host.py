"""The executor for one CPU thread: the calls into the compiled search."""

from typing import Any

import numpy as np

from gpusel.backend import Array
from gpusel.kernels.search import layout
from gpusel.kernels.search.driver import WORK
from gpusel.kernels.search.layout import Columns, Queue
from gpusel.least_squares.exact.arrays import (
    NO_LEAVES,
    NO_QUEUE,
    NO_ROOTS,
    OPEN,
    allocate,
    packed_limits,
)
from gpusel.parallel import OutOfTime
from gpusel.subsets.goal import Goal
from gpusel.subsets.limits import Cutoffs
from gpusel.subsets.models import Models
from gpusel.subsets.subproblems import Share, SliceResult, Subproblems

NODES_PER_SECOND = 4e6
"""Turns a slice's time into its budget. It need only be right to a factor of a few."""

# How many branches are given away at a time. Most are pruned at once, so one would not be enough.
_SPARED = 8


class HostExecutor:
    delay = 0.0
    nodes_per_second = NODES_PER_SECOND

    def __init__(self, columns: Columns, sizes: int, goal: Goal) -> None:
        self.columns = columns
        self.descent, self.best, self.agenda = allocate(columns, sizes, goal)
        self.control = self.descent.control
        self.cutoffs: Cutoffs | None = None
        self.leaves = NO_LEAVES
        """Where two-sided descents go, if a GPU is to run them."""
        self.roots = NO_ROOTS
        """Those of a queue's problems, if they can do without the splitter."""

    def call(self, budget: float, release: int = 0, queue: Queue = NO_QUEUE) -> None:
        arrays = (self.columns, self.descent, self.best, self.agenda, self.leaves, queue)
        WORK(*arrays, self.roots, float(budget), release)
        if self.agenda.halt[0]:
            raise OutOfTime

    @property
    def busy(self) -> bool:
        return bool(self.control[layout.DEPTH] or self.control[layout.OPEN])

    def capacity(self) -> int:
        return 0 if self.busy else 1

    def run(self, work: Subproblems, cutoffs: Cutoffs, seconds: float, share: Share) -> SliceResult:
        control, agenda = self.control, self.agenda
        if count := len(work.states):
            slots = slice(control[layout.OPEN], control[layout.OPEN] + count)
            agenda.states[slots], agenda.bounds[slots] = work
            control[layout.OPEN] += count
        self._adopt(cutoffs)
        spare = share == "some" and not control[layout.OPEN] > 1
        release = len(self.descent.nodes) if share == "all" else _SPARED * spare
        self.call(seconds * NODES_PER_SECOND, release)

        held = int(control[layout.OPEN])
        if share == "all":
            give = held
        else:  # the oldest subproblems are the largest, so they are given first
            give = max(held - OPEN // 2, 0) if held >= OPEN else 0
            if share == "some":  # keep one, unless a descent is under way
                give = max(give, min(held - (not control[layout.DEPTH]), _SPARED))
        returned = Subproblems(agenda.states[:give].copy(), agenda.bounds[:give].copy())
        if give:
            control[layout.OPEN] = held - give
            agenda.states[: held - give] = agenda.states[give:held]
            agenda.bounds[: held - give] = agenda.bounds[give:held]
        nodes, control[layout.NODES] = int(control[layout.NODES]), 0
        return SliceResult(self.take_found(), returned, nodes, self.busy)

    def score(self, members: np.ndarray, cutoffs: Cutoffs) -> Models:
        """Those of these sets of terms that are valid and can still win, scored by QR.

        The executor must hold no work.
        """
        self._adopt(cutoffs)
        parts, room = [self.take_found()], len(self.best.found)
        # A model's size is not known until it is scored, so assume the one with the loosest cutoff.
        unscored = np.zeros(layout.RECORD)
        unscored[[layout.SIZE, layout.COUNTED]] = np.argmax(cutoffs.limits.keep), np.inf
        for start in range(0, len(members), room):
            part = members[start : start + room]
            self.control[layout.FOUND], self.best.members[: len(part)] = len(part), part
            self.best.found[: len(part)] = unscored
            self.call(0.0)
            parts.append(self.take_found())
        return Models.join(parts)

    def lowest(self) -> np.ndarray:
        levels, sizes = slice(1, self.control[layout.DEPTH] + 1), self.agenda.bounds.shape[1]
        held = live_bounds(np, self.descent.nodes[levels], self.descent.frames[levels], sizes)
        waiting = self.agenda.bounds[: self.control[layout.OPEN]]
        return np.vstack([held, waiting]).min(axis=0, initial=np.inf)

    def _adopt(self, cutoffs: Cutoffs) -> None:
        if cutoffs is not self.cutoffs:
            self.cutoffs = cutoffs
            self.best.limits[:] = packed_limits(cutoffs.limits)
            if cutoffs.halt is not self.agenda.halt:
                self.agenda = self.agenda._replace(halt=cutoffs.halt)
            if cutoffs.rivals is not None:
                self.best = self.best._replace(rivals=cutoffs.rivals)

    def take_found(self) -> Models:
        count, self.control[layout.FOUND] = self.control[layout.FOUND], 0
        return models_of(self.best.found[:count], self.best.members[:count])


def models_of(found: np.ndarray, members: np.ndarray) -> Models:
    """A copy of the kernel's records."""
    size = found[:, layout.SIZE].astype(np.int64)
    return Models(members.astype(bool), size, found[:, layout.RSS].copy())


def live_bounds(xp: Any, nodes: Array, frames: Array, sizes: int) -> Array:
    """Each node's bounds by size; infinite for the sizes that it has settled."""
    size = xp.arange(sizes)
    live = (frames[..., layout.LOW, None] <= size) & (size <= frames[..., layout.HIGH, None])
    return xp.where(live, nodes[..., layout.BOUND, :sizes], np.inf)
