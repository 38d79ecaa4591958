"""Many descents on a GPU, one for each warp, and what happens to them between launches."""

from collections.abc import Callable
from functools import cache, cached_property, singledispatch
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from gpusel.backend import Array, Backend
from gpusel.kernels.search import layout
from gpusel.kernels.search.layout import CURSOR, DEPTH, FOUND, KEEP, LIMIT, PHASE, SPARE, Descent
from gpusel.least_squares.enumeration.best import ordinals
from gpusel.least_squares.exact.arrays import make_leaves
from gpusel.least_squares.exact.host import HostExecutor, live_bounds

if TYPE_CHECKING:
    from gpusel.kernels import cuda

MOST_WARPS = 8192
# More than this would push each other's matrices out of the cache.
_WARPS_PER_MULTIPROCESSOR = 16
NODES_PER_WARP_SECOND = 6e4
"""Turns a launch's time into each warp's budget."""
_WARP = 32  # lanes
# Each row length needs its own compiled kernel, so short rows are all padded to this length.
_SHORTEST_ROW = 128


@cache
def device_kernel(function: Callable[..., None], row: int) -> "cuda.CudaKernel":
    """The CUDA kernel of an entry point, for matrices whose rows have the length `row`."""
    from gpusel.kernels.cuda import CudaKernel, Unrolled

    # A multiprocessor has 2^16 registers, which all the lanes of its warps share.
    registers = (1 << 16) // (_WARP * _WARPS_PER_MULTIPROCESSOR)
    # A step's loops over `rows` are unrolled 8 times, and those over `range` not at all.
    return CudaKernel(function, registers, row, range=Unrolled(1), rows=Unrolled(8))


@singledispatch
def launch(backend: Backend, function: Callable[..., None], warps: int, *arguments: Any) -> None:
    """Run one of the entry points in `kernels.search.warp` on this many warps.

    The first of the `arguments` is a stack of matrices, whose row length picks the compiled kernel.
    """
    device_kernel(function, arguments[0].shape[-1]).launch(warps, _WARP, *arguments)


def _warp_count(backend: Backend, cells: int) -> int:
    """How many warps to run, if each needs `cells` numbers of memory.

    That is enough to fill the GPU, or as many as fit in half of its free memory, and at least one.
    """
    wanted = min(backend.multiprocessors() * _WARPS_PER_MULTIPROCESSOR, MOST_WARPS)
    # The free memory has room for 16 blocks, so half of it holds 8.
    return int(np.clip(8 * backend.block_cells() // cells, 1, wanted))


class Warps:
    """Runs the leaves that a host executor's splitter prepares, for one problem or many."""

    def __init__(
        self, host: HostExecutor, limits: np.ndarray, backend: Backend, problems: int = 1
    ) -> None:
        """Give each warp its own copy, on the device, of the arrays of the host's descent.

        `limits` has a first axis over the problems, or of length 1 if they are alike.
        """
        self.host = host
        self.backend = backend
        self.xp = backend.xp
        descent = host.descent
        best = host.best
        # Nodes get two levels more than matrices do, as they do on the host.
        levels = len(descent.inverse) + 2
        longest = max(descent.inverse.shape[-1], limits.shape[-1], _SHORTEST_ROW)
        row = 1 << (longest - 1).bit_length()  # the next power of 2
        self.along = min(row, descent.nodes.shape[-1])
        """How much of a node's rows moves between host and device."""

        # A warp's arrays are shaped after the host's, and the first four get rows of the length
        # `row`. A warp runs only two-sided descents, so its G has the shape of H.
        padded = (descent.inverse, descent.inverse, descent.nodes[:levels], descent.scratch)
        unpadded = (descent.frames[:levels], descent.leaf, best.tops, best.found, best.members)
        shapes = [((*array.shape[:-1], row), array.dtype) for array in padded]
        shapes += [(array.shape, array.dtype) for array in unpadded]
        bytes_each = sum(prod(shape) * dtype.itemsize for shape, dtype in shapes)
        # A cell has 8 bytes, and each warp also has its own ledger for `max_vif`.
        count = _warp_count(backend, bytes_each // 8 + host.agenda.ledger.size)
        arrays = [self.xp.empty((count, *shape), dtype) for shape, dtype in shapes]
        gram, inverse, nodes, scratch, frames, leaf, self.tops, self.found, self.members = arrays
        self.descent = Descent(gram, inverse, nodes, frames, scratch, leaf, descent.control)

        self.rules = (
            self.xp.asarray(host.columns.needs),
            self.xp.asarray(host.columns.conflicts),
            self.xp.asarray(host.columns.bases),
            self.xp.zeros((count, *host.agenda.ledger.shape)),
        )
        # Each problem gets limits of its own, even if all start alike.
        self.limits = self.xp.asarray(limits).repeat(problems // len(limits), axis=0)
        # These two live on the host, and go to the device for each launch.
        self.control = np.zeros((count, layout.CONTROL), dtype=np.int64)
        self.owners = np.zeros(count, dtype=np.int64)
        """The problem that each warp is searching."""

    @cached_property
    def leaves(self) -> layout.Leaves:
        """Room on the host for the leaves that the splitter sets aside."""
        return make_leaves(self.host.descent, len(self.control))

    @property
    def idle(self) -> np.ndarray:
        """The warps that have no descent."""
        return np.flatnonzero(self.control[:, DEPTH] == 0)

    @property
    def busy(self) -> np.ndarray:
        """The warps whose descent is under way."""
        return np.flatnonzero(self.control[:, DEPTH] > 0)

    def ask_for_leaves(self) -> bool:
        """Have the host set a leaf aside for each idle warp. False if none is idle."""
        idle = len(self.idle)
        self.host.leaves = layout.Leaves(*(part[:idle] for part in self.leaves))
        return idle > 0

    def load(self, owners: np.ndarray) -> None:
        """Copy the leaves that the host has set aside to idle warps, one leaf to each.

        The next launch then starts those warps' descents. `owners` has the problem of each entry of
        the host's queue, so that a warp's models can be credited to the right problem.
        """
        # The host counts the leaves that it has set aside. All are taken now, so the count is
        # reset.
        count = int(self.host.control[layout.LEAVES])
        self.host.control[layout.LEAVES] = 0
        if not count:
            return
        warps = self.idle[:count]
        descent = self.descent
        leaves = layout.Leaves(*(part[:count] for part in self.leaves))
        to_device = self.xp.asarray
        # A leaf's G and H go to level 0 of its warp's matrices. The device's rows may be longer
        # than the host's, so only their first entries are filled.
        width = leaves.gram.shape[-1]
        descent.gram[warps, 0, :, :width] = to_device(leaves.gram)
        descent.inverse[warps, 0, :, :width] = to_device(leaves.inverse)
        # Two levels of nodes are copied: 0 has the sums that hold for the whole descent, and 1 is
        # the leaf's own node. `self.along` is the part of a row that both host and device have.
        descent.nodes[warps, :2, :, : self.along] = to_device(leaves.nodes)[..., : self.along]
        # The counts of that node at level 1, and then whether each term is in, out or free at the
        # leaf.
        descent.frames[warps, 1] = to_device(leaves.frames)
        descent.leaf[warps] = to_device(leaves.leaf)
        # Forget the best keys of the warp's last leaf, which may have been another problem's.
        self.tops[warps] = np.inf
        self.control[warps] = leaves.control
        # ENTRY counts the queue's entries that had been started, so the leaf came from the last of
        # those.
        self.owners[warps] = owners[self.control[warps, layout.ENTRY] - 1]

    def balance(self) -> None:
        """Work stealing: each idle warp takes a branch of a busy one, the largest first."""
        from gpusel.kernels.search.warp import steal_each

        control = self.control
        idle = self.idle
        # SPARE is the first level with a branch to take. The nearer the root, the larger it is.
        victims = np.flatnonzero((control[:, DEPTH] > 0) & (control[:, SPARE] > 0))
        victims = victims[np.argsort(control[victims, SPARE], kind="stable")[: len(idle)]]
        if not len(victims):
            return
        thieves = idle[: len(victims)]
        levels = control[victims, SPARE]
        thefts = self.xp.asarray(np.column_stack([thieves, victims, levels]))
        descent = self.descent
        arrays = (descent.gram, descent.inverse, descent.nodes, descent.frames, descent.leaf)
        launch(self.backend, steal_each, len(victims), *arrays, self.tops, thefts)
        # A thief goes on from the stolen level, with the branch that excludes its column.
        control[thieves] = control[victims]
        self.owners[thieves] = self.owners[victims]
        control[thieves, DEPTH] = levels
        control[thieves, PHASE] = layout.EXCLUDE
        control[thieves, CURSOR] = 0

    def run(self, seconds: float) -> tuple[np.ndarray, np.ndarray, int]:
        """Let the warps share out their work, and then descend for about this long.

        Returns the problem of each proposed model, the (models, terms) array of their members, and
        the number of nodes visited. The models have yet to be scored by QR.
        """
        from gpusel.kernels.search.warp import descend_each

        self.balance()
        control = self.control
        # Each launch counts its models and nodes from 0.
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
        """Run a kernel on all warps for about this long, and fetch their new `control`.

        Its arguments begin as those of `descend_each`, and end with `more`. `limits` has each
        warp's own copy of its problem's packed limits.
        """
        control = self.control
        descent = self.descent._replace(control=self.xp.asarray(control))
        # While most warps are idle, launches are short, so that work spreads quickly.
        busy_share = 1 - len(self.idle) / len(control)
        # Even so, a launch gets at least a sixteenth of the full budget.
        budget = seconds * NODES_PER_WARP_SECOND * max(busy_share, 1 / 16)
        best = (limits, self.tops, self.found, self.members)
        launch(self.backend, kernel, len(control), *descent, *self.rules, *best, budget, *more)
        control[:] = self.backend.to_host(descent.control)

    def merge(self, limits: Array) -> None:
        """Lower each problem's cutoffs to those of its warps that found models.

        `limits` has each warp's own copy, which the launch has changed.
        """
        xp = self.xp
        finders = np.flatnonzero(self.control[:, FOUND])
        self.lower(xp.asarray(self.owners[finders]), limits[:, KEEP][xp.asarray(finders)])

    def _collect(self, limits: Array) -> tuple[np.ndarray, np.ndarray]:
        """Fetch the problem and the members of each recorded model that can still win.

        `limits` has each warp's own copy. Those are merged first, so that fewer models pass.
        """
        xp = self.xp
        to_host = self.backend.to_host
        self.merge(limits)
        counts = self.control[:, FOUND]
        # List the records that are in use: the first `counts` of each warp's.
        warp, entry = np.nonzero(np.arange(counts.max()) < counts[:, None])
        flat_place = warp * self.found.shape[1] + entry
        place, owner = xp.asarray(np.array([flat_place, self.owners[warp]]))  # in one transfer

        found = self.found.reshape(-1, layout.RECORD).take(place, axis=0)
        size = found[:, layout.SIZE].astype(np.int64)
        # KEEP is the largest RSS with which a model of that problem and size can win.
        may_win = found[:, layout.RSS] <= self.limits[:, KEEP][owner, size]
        wins = np.flatnonzero(to_host(may_win))
        members = self.members.reshape(-1, self.members.shape[-1]).take(place[wins], axis=0)
        return self.owners[warp[wins]], to_host(members)

    def lower(self, owners: Array, keep: Array) -> None:
        """Lower the cutoffs of the problems `owners` to the rows of `keep`, which are by size.

        A negative cutoff closes its size.
        """
        merged = self.limits[:, KEEP].copy()
        # `ordinals` views the floats as integers, since CuPy's `minimum.at` would round floats.
        self.xp.minimum.at(ordinals(merged), owners, ordinals(keep.copy()))
        self.limits[:, KEEP] = merged
        # LIMIT is the RSS above which nothing is sought: the cutoff times SHRINK, which is 1 -
        # tolerance.
        self.limits[:, LIMIT] = merged * self.limits[:, layout.SHRINK]

    def lowest(self) -> np.ndarray:
        """A lower bound, by size, on all that the warps hold."""
        depth = self.control[:, DEPTH].copy()
        sizes = self.limits.shape[-1]
        levels = np.arange(depth.max() + 1)
        # A warp's nodes are at the levels from 1 to its depth. Level 0 is no node.
        is_in_use = (levels > 0) & (levels <= depth[:, None])  # by warp and level
        held = is_in_use.nonzero()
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
        """Move one warp's open nodes to the host's descent, and leave the warp idle.

        The matrices stay behind, since the host only turns the nodes into subproblems to give back.
        """
        descent = self.host.descent
        levels = slice(self.control[warp, DEPTH] + 1)
        # `self.along` is the length of a node's rows that both host and device have.
        nodes = self.descent.nodes[warp, levels, :, : self.along]
        descent.nodes[levels, :, : self.along] = self.backend.to_host(nodes)
        descent.frames[levels] = self.backend.to_host(self.descent.frames[warp, levels])
        descent.leaf[:] = self.backend.to_host(self.descent.leaf[warp])
        # These say where the descent stands: its level, its next action there, and its place in a
        # pair scan.
        descent.control[[DEPTH, PHASE, CURSOR]] = self.control[warp, [DEPTH, PHASE, CURSOR]]
        self.control[warp, DEPTH] = 0
