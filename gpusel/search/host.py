"""The executor for one CPU thread: the arrays of the compiled search, and the calls into it."""

from functools import cache
from typing import Any

import numpy as np

from gpusel.kernels.search import layout
from gpusel.kernels.search.layout import Agenda, Columns, Incumbents, Stack
from gpusel.search.goal import Goal
from gpusel.search.models import Models
from gpusel.search.problem import Problem
from gpusel.search.subproblems import Cutoffs, Report, Share, Subproblems

NODES_PER_SECOND = 4e6
"""Turns a slice's time into its budget. It need only be right to a factor of a few."""

_STACK_BYTES = 1 << 30  # per stack of matrices; only the levels that a search reaches are touched
_MOST_FREE_COLUMNS = 5000  # of a leaf; the splitter branches until there are no more
_OPEN = 128


@cache
def kernel() -> Any:
    from gpusel.kernels.compile import compiled
    from gpusel.kernels.search.driver import advance

    return compiled(advance)


def kernel_is_loaded() -> bool:
    return kernel.cache_info().currsize > 0


def columns_of(problem: Problem) -> Columns:
    count, wide = len(problem.terms), bool((problem.widths > 1).any())
    ruled = wide or len(problem.lineage) > 0
    needs = np.zeros((count, count) if ruled else (1, 1), dtype=np.uint8)
    needs[tuple(problem.lineage.T)] = 1
    np.fill_diagonal(needs, 1)
    starts = problem.starts.astype(np.int64)
    overlapping = bool(wide and problem.dependent)
    return Columns(
        np.ascontiguousarray(problem.matrix), starts, problem.lineage, needs, overlapping
    )


def _padded(count: int) -> int:
    """A row length with room for a pack, or a warp, to start at any of `count` places."""
    return count // 8 * 8 + 16


def _zeros(*shape: int) -> np.ndarray:
    """Zeros that start on a cache line, so that no pack straddles two."""
    cells = int(np.prod(shape))
    raw = np.zeros(cells + 8)
    return raw[-raw.ctypes.data % 64 // 8 :][:cells].reshape(shape)


def allocate(columns: Columns, sizes: int, goal: Goal) -> tuple[Stack, Incumbents, Agenda]:
    """All that one thread needs, so that the kernel allocates nothing."""
    rows, width = columns.matrix.shape
    terms, free = len(columns.starts) - 1, min(width, _MOST_FREE_COLUMNS + 1)
    levels = max(2, min(sizes - 2, _STACK_BYTES // (8 * free * _padded(free))))
    regular, along = min(free, rows), _padded(max(width, sizes))
    stack = Stack(
        gram=_zeros(levels, free, _padded(free)),
        inverse=_zeros(min(levels, regular), regular, _padded(regular)),
        nodes=_zeros(levels + 2, layout.NODE_ROWS, along),
        frames=np.zeros((levels + 2, layout.FRAME), dtype=np.int64),
        scratch=_zeros(layout.SCRATCH_ROWS, along),
        leaf=np.zeros(terms, dtype=np.uint8),
        control=np.zeros(layout.CONTROL, dtype=np.int64),
    )
    room = 3 * _padded(width) + 512
    best = Incumbents(
        limits=np.full((layout.LIMIT_ROWS, sizes), np.inf),
        tops=np.full((sizes if goal.criterion is None else 1, goal.nbest), np.inf),
        found=np.zeros((room, 3)),
        members=np.zeros((room, terms), dtype=np.uint8),
        rivals=np.zeros((0, terms), dtype=np.uint8),
    )
    agenda = Agenda(
        states=np.zeros((_OPEN + levels + 4, terms), dtype=np.uint8),
        bounds=np.zeros((_OPEN + levels + 4, sizes)),
        work=_zeros(rows, _padded(width)),
        dual=_zeros(regular + 1, _padded(rows)),
        trial=np.zeros(terms, dtype=np.uint8),
        unmet=np.zeros(terms, dtype=np.int64),
    )
    return stack, best, agenda


class HostExecutor:
    def __init__(self, columns: Columns, sizes: int, goal: Goal) -> None:
        self.columns = columns
        self.stack, self.best, self.agenda = allocate(columns, sizes, goal)
        self.control = self.stack.control
        self.cutoffs: Cutoffs | None = None

    @property
    def busy(self) -> bool:
        return bool(self.control[layout.DEPTH] or self.control[layout.OPEN])

    def appetite(self) -> int:
        return 0 if self.busy else 1

    def run(self, work: Subproblems, cutoffs: Cutoffs, seconds: float, share: Share) -> Report:
        control, agenda = self.control, self.agenda
        if count := len(work.states):
            slots = slice(control[layout.OPEN], control[layout.OPEN] + count)
            agenda.states[slots], agenda.bounds[slots] = work
            control[layout.OPEN] += count
        self._adopt(cutoffs)
        spare = share == "some" and not control[layout.OPEN] > 1
        release = len(self.stack.nodes) if share == "all" else int(spare)
        budget = seconds * NODES_PER_SECOND
        kernel()(self.columns, self.stack, self.best, agenda, budget, release)

        held = int(control[layout.OPEN])
        if share == "all":
            give = held
        else:  # the oldest are the largest
            give = max(held - _OPEN // 2, 0) if held >= _OPEN else 0
            give = max(give, share == "some" and held + bool(control[layout.DEPTH]) > 1)
        returned = Subproblems(agenda.states[:give].copy(), agenda.bounds[:give].copy())
        if give:
            control[layout.OPEN] = held - give
            agenda.states[: held - give] = agenda.states[give:held]
            agenda.bounds[: held - give] = agenda.bounds[give:held]
        nodes, control[layout.NODES] = int(control[layout.NODES]), 0
        return Report(self._take_found(), returned, nodes, self.busy)

    def score(self, members: np.ndarray, cutoffs: Cutoffs) -> Models:
        """Those of these sets of terms that are valid and can still win, scored by QR."""
        assert not self.busy
        self._adopt(cutoffs)
        parts, room = [self._take_found()], len(self.best.found)
        for start in range(0, len(members), room):
            part = members[start : start + room]
            self.control[layout.FOUND], self.best.members[: len(part)] = len(part), part
            self.best.found[: len(part)] = (np.argmax(cutoffs.limits[layout.KEEP]), 0.0, 0.0)
            kernel()(self.columns, self.stack, self.best, self.agenda, 0.0, 0)
            parts.append(self._take_found())
        return Models.join(parts)

    def lowest(self) -> np.ndarray:
        lowest = self.agenda.bounds[: self.control[layout.OPEN]].min(axis=0, initial=np.inf)
        for level in range(1, self.control[layout.DEPTH] + 1):
            low, high = self.stack.frames[level, [layout.LOW, layout.HIGH]]
            live = slice(low, max(low, high + 1))
            lowest[live] = np.minimum(lowest[live], self.stack.nodes[level, layout.BOUND, live])
        return lowest

    def _adopt(self, cutoffs: Cutoffs) -> None:
        if cutoffs is not self.cutoffs:
            self.cutoffs = cutoffs
            self.best.limits[:] = cutoffs.limits
            if cutoffs.rivals is not None:
                self.best = self.best._replace(rivals=cutoffs.rivals)

    def _take_found(self) -> Models:
        count, self.control[layout.FOUND] = self.control[layout.FOUND], 0
        found = self.best.found[:count]
        size = found[:, layout.SIZE].astype(np.int64)
        return Models(self.best.members[:count].astype(bool), size, found[:, layout.RSS].copy())
