"""Many descents on a GPU, one for each warp, and what happens to them between launches."""

from functools import cache, singledispatch
from typing import Any

import numpy as np

from gpusel.backend import Array, Backend
from gpusel.kernels.search import layout
from gpusel.kernels.search.layout import CURSOR, DEPTH, FOUND, HIGH, KEEP, LIMIT, LOW, PHASE, Stack
from gpusel.search.arrays import make_leaves
from gpusel.search.enumeration.best import ordinals
from gpusel.search.host import HostExecutor, live_bounds

MOST_WARPS = 8192
"""About twice as many as the largest devices run at once."""

# Turns a launch's time into its budget. A guess from the latency of device memory.
_NODES_PER_WARP_SECOND = 1e5
_WARP, _WARPS_PER_BLOCK = 32, 4


@cache
def device_descents() -> Any:
    from gpusel.kernels.cuda import device_kernel
    from gpusel.kernels.search.warp import descend_each

    return device_kernel(descend_each)


@singledispatch
def launch(backend: Backend, warps: int, *arguments: Any) -> None:
    """Run `descend_each` on this many warps."""
    blocks = -(-warps // _WARPS_PER_BLOCK)
    device_descents()((blocks,), (_WARP * _WARPS_PER_BLOCK,), arguments)


class Warps:
    """Runs the leaves that a host executor's splitter prepares, for one problem or many."""

    def __init__(
        self, host: HostExecutor, limits: np.ndarray, backend: Backend, users: int = 1
    ) -> None:
        """`limits` has a first axis over the problems. `users` share the device's memory."""
        self.host, self.backend, self.xp = host, backend, backend.xp
        stack, best = host.stack, host.best
        levels = len(stack.inverse) + 2
        rows = (stack.inverse, stack.inverse, stack.nodes[:levels], stack.scratch)
        shapes = [((*a.shape[:-1], -(-a.shape[-1] // _WARP) * _WARP), a.dtype) for a in rows]
        others = (stack.frames[:levels], stack.leaf, stack.control, *best[1:4])
        shapes += [(a.shape, a.dtype) for a in others]
        cells = sum(np.prod(shape) * dtype.itemsize for shape, dtype in shapes) // 8
        # A quarter of the free memory, since stealing makes copies.
        count = int(np.clip(4 * backend.block_cells() // (cells * users), 1, MOST_WARPS))
        arrays = [self.xp.zeros((count, *shape), dtype) for shape, dtype in shapes]
        gram, inverse, nodes, scratch, frames, leaf, control = arrays[:7]
        self.stack = Stack(gram, inverse, nodes, frames, scratch, leaf, control)
        self.tops, self.found, self.members = arrays[7:]
        self.needs, self.limits = (
            self.xp.asarray(host.columns.needs),
            self.xp.asarray(limits.copy()),
        )
        self.leaves = make_leaves(stack, count)
        # Between launches, these two on the host are the ones that count.
        self.control = np.zeros((count, layout.CONTROL), dtype=np.int64)
        self.owners = np.zeros(count, dtype=np.int64)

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
        warps, stack = self.idle[:count], self.stack
        gram, inverse, nodes, frames, leaf = (self.xp.asarray(a[:count]) for a in self.leaves[:5])
        stack.gram[warps, 0, :, : gram.shape[-1]] = gram
        stack.inverse[warps, 0, :, : gram.shape[-1]] = inverse
        stack.nodes[warps, :2, :, : nodes.shape[-1]] = nodes
        stack.frames[warps, 1], stack.leaf[warps], self.tops[warps] = frames, leaf, np.inf
        self.control[warps] = self.leaves.control[:count]
        self.owners[warps] = owners[self.control[warps, layout.ENTRY] - 1]

    def balance(self) -> None:
        """Each level of a descent has yet to exclude its last column: give that to an idle warp."""
        idle, busy, stack = self.idle, self.busy, self.stack
        if not len(idle) or not len(busy):
            return
        depth = self.control[busy, DEPTH]
        frames = self.backend.to_host(stack.frames[busy, : depth.max()])
        level = np.arange(frames.shape[1])
        spare = (frames[..., LOW] <= frames[..., HIGH]) & (frames[..., layout.OWED] == 0)
        spare &= (level > 0) & (level < depth[:, None])
        levels, victims = (index[: len(idle)] for index in spare.T.nonzero())  # the largest first
        if not len(levels):
            return
        victims, thieves, upper = busy[victims], idle[: len(levels)], levels.max() + 1
        for matrices in (stack.gram, stack.inverse):
            matrices[thieves, levels] = matrices[victims, levels]
        stack.nodes[thieves, :upper] = stack.nodes[victims, :upper]
        stack.leaf[thieves], self.tops[thieves] = stack.leaf[victims], np.inf
        stack.frames[thieves] = stack.frames[victims]
        stack.frames[thieves, :, HIGH] = -1
        stack.frames[thieves, levels] = stack.frames[victims, levels]
        stack.frames[victims, levels, HIGH] = -1
        self.control[thieves], self.owners[thieves] = self.control[victims], self.owners[victims]
        self.control[thieves, DEPTH], self.control[thieves, PHASE] = levels, layout.EXCLUDE
        self.control[thieves, CURSOR] = 0

    def run(self, seconds: float) -> tuple[np.ndarray, np.ndarray, int]:
        """One launch. Returns the problem and members of each model that may win, and the nodes."""
        self.balance()
        xp, to_host, busy = self.xp, self.backend.to_host, self.busy
        if not len(busy):
            return self.owners[:0], self.host.best.members[:0], 0
        count, owners = int(busy[-1]) + 1, xp.asarray(self.owners[: busy[-1] + 1])
        self.control[:, [FOUND, layout.NODES]] = 0
        self.stack.control[:count] = xp.asarray(self.control[:count])
        limits = self.limits[owners]
        # While most warps are idle, launches are short, so that work spreads quickly.
        budget = seconds * _NODES_PER_WARP_SECOND * max(len(busy) / len(self.control), 1 / 16)
        stack, best = (a[:count] for a in self.stack), (self.tops, self.found, self.members)
        launch(self.backend, count, *stack, self.needs, limits, *best, float(budget))
        self.control[:count] = to_host(self.stack.control[:count])

        self.lower(owners, limits[:, KEEP])
        most = int(self.control[:, FOUND].max())
        new = xp.arange(most) < self.stack.control[:count, FOUND, None]
        warp, entry = new.nonzero()
        found = self.found[warp, entry]
        keep = self.limits[:, KEEP][owners[warp], found[:, layout.SIZE].astype(np.int64)]
        wins = found[:, layout.RSS] <= keep
        warp, entry = warp[wins], entry[wins]
        nodes = int(self.control[:, layout.NODES].sum())
        return self.owners[to_host(warp)], to_host(self.members[warp, entry]), nodes

    def lower(self, owners: Array, keep: Array) -> None:
        """Merge cutoffs into those of their problems. All negative ones mean the same."""
        merged = self.limits[:, KEEP].copy()
        self.xp.minimum.at(ordinals(merged), owners, ordinals(keep.copy()))
        self.limits[:, KEEP], self.limits[:, LIMIT] = merged, merged * self.limits[:, layout.SHRINK]

    def lowest(self) -> np.ndarray:
        """A lower bound, by size, on all that the warps hold."""
        depth, sizes = self.control[:, DEPTH], self.limits.shape[-1]
        levels = np.arange(depth.max() + 1)
        held = ((levels > 0) & (levels <= depth[:, None])).nonzero()
        if not len(held[0]):
            return np.full(sizes, np.inf)
        bounds = live_bounds(
            self.xp, self.stack.nodes[:, : len(levels)], self.stack.frames[:, : len(levels)], sizes
        )
        return self.backend.to_host(bounds[held].min(axis=0))

    def evict(self, warp: int) -> None:
        """Move a warp's nodes, though not its matrices, to the host's stack."""
        stack, levels = self.host.stack, slice(self.control[warp, DEPTH] + 1)
        nodes = self.stack.nodes[warp, levels, :, : stack.nodes.shape[-1]]
        stack.nodes[levels] = self.backend.to_host(nodes)
        stack.frames[levels] = self.backend.to_host(self.stack.frames[warp, levels])
        stack.leaf[:] = self.backend.to_host(self.stack.leaf[warp])
        stack.control[[DEPTH, PHASE, CURSOR]] = self.control[warp, [DEPTH, PHASE, CURSOR]]
        self.control[warp, DEPTH] = 0
