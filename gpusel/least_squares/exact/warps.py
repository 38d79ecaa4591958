"""Many descents on a GPU, one for each warp, and what happens to them between launches."""

from collections.abc import Callable
from functools import cache, cached_property, singledispatch
from typing import Any

import numpy as np

from gpusel.backend import Array, Backend
from gpusel.kernels.search import layout
from gpusel.kernels.search.layout import CURSOR, DEPTH, FOUND, KEEP, LIMIT, PHASE, SPARE, Descent
from gpusel.least_squares.enumeration.best import ordinals
from gpusel.least_squares.exact.arrays import make_leaves
from gpusel.least_squares.exact.host import HostExecutor, live_bounds

MOST_WARPS = 8192
# More than this would push each other's matrices out of the cache.
_WARPS_PER_MULTIPROCESSOR = 16
_NODES_PER_WARP_SECOND = 6e4  # turns a launch's time into its budget
_WARP = 32
# Each row length needs its own compiled kernel, so short rows are all padded to this length.
_SHORTEST_ROW = 128


@cache
def device_kernel(function: Callable[..., None], row: int) -> Any:
    from gpusel.kernels.cuda import Kernel, Unrolled

    registers = (1 << 16) // (_WARP * _WARPS_PER_MULTIPROCESSOR)
    return Kernel(function, registers, row, range=Unrolled(1), rows=Unrolled(8))


@singledispatch
def launch(backend: Backend, function: Callable[..., None], warps: int, *arguments: Any) -> None:
    """Run one of the entry points in `kernels.search.warp` on this many warps."""
    device_kernel(function, arguments[0].shape[-1]).launch(warps, _WARP, *arguments)


class Warps:
    """Runs the leaves that a host executor's splitter prepares, for one problem or many."""

    def __init__(
        self, host: HostExecutor, limits: np.ndarray, backend: Backend, problems: int = 1
    ) -> None:
        """`limits` has a first axis over the problems, or of length 1 if they are alike."""
        self.host, self.backend, self.xp = host, backend, backend.xp
        descent, best = host.descent, host.best
        levels = len(descent.inverse) + 2
        rows = (descent.inverse, descent.inverse, descent.nodes[:levels], descent.scratch)
        row = max(descent.inverse.shape[-1], limits.shape[-1], _SHORTEST_ROW)
        row = 1 << (row - 1).bit_length()
        self.along = min(row, descent.nodes.shape[-1])
        """How much of a node's rows moves between host and device."""
        shapes = [((*a.shape[:-1], row), a.dtype) for a in rows]
        others = (descent.frames[:levels], descent.leaf, *best[1:4])
        shapes += [(a.shape, a.dtype) for a in others]
        cells = sum(np.prod(shape) * dtype.itemsize for shape, dtype in shapes) // 8
        cells += host.agenda.ledger.size
        wanted = min(backend.multiprocessors() * _WARPS_PER_MULTIPROCESSOR, MOST_WARPS)
        count = int(np.clip(8 * backend.block_cells() // cells, 1, wanted))  # half of what is free
        arrays = [self.xp.empty((count, *shape), dtype) for shape, dtype in shapes]
        gram, inverse, nodes, scratch, frames, leaf = arrays[:6]
        self.descent = Descent(gram, inverse, nodes, frames, scratch, leaf, descent.control)
        self.tops, self.found, self.members = arrays[6:]
        rules = host.columns.needs, host.columns.conflicts, host.columns.bases
        self.rules = (
            *map(self.xp.asarray, rules),
            self.xp.zeros((count, *host.agenda.ledger.shape)),
        )
        self.limits = self.xp.asarray(limits).repeat(problems // len(limits), axis=0)
        # These two live on the host, and go to the device for each launch.
        self.control = np.zeros((count, layout.CONTROL), dtype=np.int64)
        self.owners = np.zeros(count, dtype=np.int64)

    @cached_property
    def leaves(self) -> layout.Leaves:
        return make_leaves(self.host.descent, len(self.control))

    @property
    def idle(self) -> np.ndarray:
        return np.flatnonzero(self.control[:, DEPTH] == 0)

    @property
    def busy(self) -> np.ndarray:
        return np.flatnonzero(self.control[:, DEPTH] > 0)

    def ask_for_leaves(self) -> bool:
        """Have the host set a leaf aside for each idle warp. False if none is idle."""
        idle = len(self.idle)
        self.host.leaves = layout.Leaves(*(part[:idle] for part in self.leaves))
        return idle > 0

    def load(self, owners: np.ndarray) -> None:
        """Start the leaves that the host has set aside. `owners` is by entry of its queue."""
        count, self.host.control[layout.LEAVES] = int(self.host.control[layout.LEAVES]), 0
        if not count:
            return
        warps, descent = self.idle[:count], self.descent
        gram, inverse, nodes, frames, leaf = (self.xp.asarray(a[:count]) for a in self.leaves[:5])
        descent.gram[warps, 0, :, : gram.shape[-1]] = gram
        descent.inverse[warps, 0, :, : gram.shape[-1]] = inverse
        descent.nodes[warps, :2, :, : self.along] = nodes[..., : self.along]
        descent.frames[warps, 1], descent.leaf[warps], self.tops[warps] = frames, leaf, np.inf
        self.control[warps] = self.leaves.control[:count]
        self.owners[warps] = owners[self.control[warps, layout.ENTRY] - 1]

    def balance(self) -> None:
        """Give each idle warp a branch of a busy one, the largest first."""
        from gpusel.kernels.search.warp import steal_each

        control, idle = self.control, self.idle
        victims = np.flatnonzero((control[:, DEPTH] > 0) & (control[:, SPARE] > 0))
        victims = victims[np.argsort(control[victims, SPARE], kind="stable")[: len(idle)]]
        if not len(victims):
            return
        thieves, levels = idle[: len(victims)], control[victims, SPARE]
        thefts = self.xp.asarray(np.column_stack([thieves, victims, levels]))
        arrays = (*self.descent[:4], self.descent.leaf, self.tops)
        launch(self.backend, steal_each, len(victims), *arrays, thefts)
        control[thieves], self.owners[thieves] = control[victims], self.owners[victims]
        control[thieves, DEPTH], control[thieves, PHASE] = levels, layout.EXCLUDE
        control[thieves, CURSOR] = 0

    def run(self, seconds: float) -> tuple[np.ndarray, np.ndarray, int]:
        """One launch. Returns the problem and members of each model that may win, and the nodes."""
        from gpusel.kernels.search.warp import descend_each

        self.balance()
        control = self.control
        control[:, [FOUND, layout.NODES]] = 0
        if len(self.busy):
            limits = self.limits.take(self.xp.asarray(self.owners), axis=0)
            self.launch(descend_each, limits, seconds)
        nodes = int(control[:, layout.NODES].sum())
        if not control[:, FOUND].any():
            return self.owners[:0], self.host.best.members[:0], nodes
        return *self._collect(limits), nodes

    def launch(
        self, kernel: Callable[..., None], limits: Array, seconds: float, *more: Any
    ) -> None:
        """Run a kernel whose arguments begin as those of `descend_each`, and wait for it."""
        control = self.control
        descent = self.descent._replace(control=self.xp.asarray(control))
        # While most warps are idle, launches are short, so that work spreads quickly.
        budget = seconds * _NODES_PER_WARP_SECOND * max(1 - len(self.idle) / len(control), 1 / 16)
        best = (limits, self.tops, self.found, self.members)
        launch(self.backend, kernel, len(control), *descent, *self.rules, *best, budget, *more)
        control[:] = self.backend.to_host(descent.control)

    def merge(self, limits: Array) -> None:
        """Take in the limits of the warps that found models."""
        xp, finders = self.xp, np.flatnonzero(self.control[:, FOUND])
        self.lower(xp.asarray(self.owners[finders]), limits[:, KEEP][xp.asarray(finders)])

    def _collect(self, limits: Array) -> tuple[np.ndarray, np.ndarray]:
        """Fetch the models that can still win."""
        xp, to_host, counts = self.xp, self.backend.to_host, self.control[:, FOUND]
        self.merge(limits)
        warp, entry = np.nonzero(np.arange(counts.max()) < counts[:, None])
        place, owner = xp.asarray(np.array([warp * self.found.shape[1] + entry, self.owners[warp]]))
        found = self.found.reshape(-1, layout.RECORD).take(place, axis=0)
        keep = self.limits[:, KEEP][owner, found[:, layout.SIZE].astype(np.int64)]
        wins = np.flatnonzero(to_host(found[:, layout.RSS] <= keep))
        members = self.members.reshape(-1, self.members.shape[-1]).take(place[wins], axis=0)
        return self.owners[warp[wins]], to_host(members)

    def lower(self, owners: Array, keep: Array) -> None:
        """Lower each problem's cutoffs to these. Any negative one means that a size is closed."""
        merged = self.limits[:, KEEP].copy()
        self.xp.minimum.at(ordinals(merged), owners, ordinals(keep.copy()))
        self.limits[:, KEEP], self.limits[:, LIMIT] = merged, merged * self.limits[:, layout.SHRINK]

    def lowest(self) -> np.ndarray:
        """A lower bound, by size, on all that the warps hold."""
        depth, sizes = self.control[:, DEPTH].copy(), self.limits.shape[-1]
        levels = np.arange(depth.max() + 1)
        held = ((levels > 0) & (levels <= depth[:, None])).nonzero()
        if not len(held[0]):
            return np.full(sizes, np.inf)
        bounds = live_bounds(
            self.xp,
            self.descent.nodes[:, : len(levels)],
            self.descent.frames[:, : len(levels)],
            sizes,
        )
        return self.backend.to_host(bounds[held].min(axis=0))

    def evict(self, warp: int) -> None:
        """Move a warp's nodes, though not its matrices, to the host's descent."""
        descent, levels = self.host.descent, slice(self.control[warp, DEPTH] + 1)
        nodes = self.descent.nodes[warp, levels, :, : self.along]
        descent.nodes[levels, :, : self.along] = self.backend.to_host(nodes)
        descent.frames[levels] = self.backend.to_host(self.descent.frames[warp, levels])
        descent.leaf[:] = self.backend.to_host(self.descent.leaf[warp])
        descent.control[[DEPTH, PHASE, CURSOR]] = self.control[warp, [DEPTH, PHASE, CURSOR]]
        self.control[warp, DEPTH] = 0
