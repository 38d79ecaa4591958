"""The executor for one CPU thread: the calls into the compiled search."""

from types import ModuleType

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
from gpusel.pieces import slices
from gpusel.subsets.goal import Goal
from gpusel.subsets.limits import Cutoffs
from gpusel.subsets.models import Models
from gpusel.subsets.subproblems import Share, SliceResult, Subproblems

NODES_PER_SECOND = 4e6
"""Turns a slice's time into its budget. It need only be right to a factor of a few."""

# How many branches are given away at a time. Most are pruned at once, so one would not be enough.
_SPARED = 8


class HostExecutor:
    """An `Executor` with its own set of the kernel's arrays, which keep its work between slices."""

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
        """Run the kernel for `budget` nodes, on its agenda of subproblems and then on a queue.

        It ends by moving up to `release` branches of its descent to the agenda, to be given away.
        """
        arrays = (self.columns, self.descent, self.best, self.agenda, self.leaves, queue)
        WORK(*arrays, self.roots, float(budget), release)
        # If the search was halted, the kernel has ended early and its arrays mean nothing.
        if self.agenda.halt[0]:
            raise OutOfTime

    @property
    def busy(self) -> bool:
        """Whether a descent is under way, or subproblems wait on the agenda."""
        return bool(self.control[layout.DEPTH] or self.control[layout.OPEN])

    def capacity(self) -> int:
        """It takes one subproblem at a time, and only when it has run out of work."""
        return 0 if self.busy else 1

    def run(self, work: Subproblems, cutoffs: Cutoffs, seconds: float, share: Share) -> SliceResult:
        """Run one slice: put the work on the kernel's agenda, call it, and collect what it did.

        To give back a `share` of its work, the kernel first releases branches of its descent to the
        agenda, from where they are taken.
        """
        self._push(work)
        self._adopt(cutoffs)
        release = 0
        if share == "all":
            # Each level has one open branch at most, so this releases them all.
            release = len(self.descent.nodes)
        elif share == "some" and self.control[layout.OPEN] <= 1:  # the agenda has none to spare
            release = _SPARED
        self.call(seconds * NODES_PER_SECOND, release)

        returned = self._pop_oldest(self._count_to_return(share))
        nodes = int(self.control[layout.NODES])
        self.control[layout.NODES] = 0
        return SliceResult(self.take_found(), returned, nodes, self.busy)

    def _push(self, work: Subproblems) -> None:
        """Put subproblems on the kernel's agenda."""
        count = len(work.states)
        if count:
            held = self.control[layout.OPEN]
            self.agenda.states[held : held + count] = work.states
            self.agenda.bounds[held : held + count] = work.bounds
            self.control[layout.OPEN] += count

    def _count_to_return(self, share: Share) -> int:
        """How many of the agenda's subproblems go back to the scheduler after a slice.

        That is as many as `share` asks for. A full agenda is cut to half in any case.
        """
        held = int(self.control[layout.OPEN])
        if share == "all":
            return held
        # `OPEN` is the agenda's capacity, whereas `layout.OPEN` is where `control` keeps its count.
        overflow = held - OPEN // 2 if held >= OPEN else 0
        if share == "nothing":
            return overflow
        is_descending = self.control[layout.DEPTH] > 0
        spare = held if is_descending else held - 1  # so that it is left with some work
        return max(overflow, min(spare, _SPARED))

    def _pop_oldest(self, count: int) -> Subproblems:
        """Take subproblems off the agenda. The oldest are the largest, and best given away."""
        agenda = self.agenda
        oldest = Subproblems(agenda.states[:count].copy(), agenda.bounds[:count].copy())
        if count:
            held = int(self.control[layout.OPEN])
            agenda.states[: held - count] = agenda.states[count:held]
            agenda.bounds[: held - count] = agenda.bounds[count:held]
            self.control[layout.OPEN] = held - count
        return oldest

    def score(self, members: np.ndarray, cutoffs: Cutoffs) -> Models:
        """Those of these sets of terms that are valid and can still win, scored by QR.

        The executor must hold no work.
        """
        self._adopt(cutoffs)
        parts = [self.take_found()]
        room = len(self.best.found)
        # A model's size is not known until it is scored, so assume the one with the loosest cutoff.
        unscored = np.zeros(layout.RECORD)
        unscored[layout.SIZE] = np.argmax(cutoffs.limits.keep)
        # COUNTED is the RSS by which a model has lowered the cutoffs, and these have not done so
        # yet.
        unscored[layout.COUNTED] = np.inf
        for some in slices(len(members), room):
            part = members[some]
            self.control[layout.FOUND] = len(part)
            self.best.members[: len(part)] = part
            self.best.found[: len(part)] = unscored
            self.call(0.0)  # with no budget, the kernel only scores its records
            parts.append(self.take_found())
        return Models.join(parts)

    def lowest(self) -> np.ndarray:
        """A lower bound, by size, on the descent's nodes and on the agenda's subproblems."""
        # The descent's nodes are at the levels from 1 to its depth.
        levels = slice(1, self.control[layout.DEPTH] + 1)
        sizes = self.agenda.bounds.shape[1]
        held = live_bounds(np, self.descent.nodes[levels], self.descent.frames[levels], sizes)
        waiting = self.agenda.bounds[: self.control[layout.OPEN]]
        return np.vstack([held, waiting]).min(axis=0, initial=np.inf)

    def _adopt(self, cutoffs: Cutoffs) -> None:
        """Copy the scheduler's cutoffs into the kernel's arrays, if they are new."""
        if cutoffs is not self.cutoffs:
            self.cutoffs = cutoffs
            self.best.limits[:] = packed_limits(cutoffs.limits)
            if cutoffs.halt is not self.agenda.halt:
                self.agenda = self.agenda._replace(halt=cutoffs.halt)
            if cutoffs.rivals is not None:
                self.best = self.best._replace(rivals=cutoffs.rivals)

    def take_found(self) -> Models:
        """Remove the models that the kernel has recorded, and return them."""
        count = self.control[layout.FOUND]
        self.control[layout.FOUND] = 0
        return models_of(self.best.found[:count], self.best.members[:count])


def models_of(found: np.ndarray, members: np.ndarray) -> Models:
    """Copy what the kernel has recorded into Models, since it will reuse its arrays.

    `found` is (models, RECORD) with each model's size and RSS, and `members` is (models, terms).
    """
    size = found[:, layout.SIZE].astype(np.int64)
    return Models(members.astype(bool), size, found[:, layout.RSS].copy())


def live_bounds(xp: ModuleType, nodes: Array, frames: Array, sizes: int) -> Array:
    """(..., sizes): the lower bound on the RSS at each size, in each of the kernel's nodes.

    `nodes` and `frames` are those of some levels of a descent. A size outside a node's range of
    live sizes is settled there, and gets an infinite bound.
    """
    size = xp.arange(sizes)
    live = (frames[..., layout.LOW, None] <= size) & (size <= frames[..., layout.HIGH, None])
    return xp.where(live, nodes[..., layout.BOUND, :sizes], np.inf)
