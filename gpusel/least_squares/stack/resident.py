"""A stack's searches that stay on a GPU, from their roots to their winners."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpusel.backend import Array, Backend
from gpusel.kernels.search import layout
from gpusel.kernels.search.layout import DEPTH, FOUND, KEEP
from gpusel.least_squares.exact import warps
from gpusel.least_squares.exact.arrays import columns_of
from gpusel.least_squares.exact.host import HostExecutor
from gpusel.least_squares.stack.problems import ProblemStack
from gpusel.least_squares.stack.queued import MOST_PROPOSED, SLICE, Findings
from gpusel.least_squares.stack.roots import make_roots
from gpusel.reduction.gram_schmidt import fit_models
from gpusel.rounding import EXACT_RSS, tie_width
from gpusel.subsets.goal import Goal
from gpusel.subsets.models import Models


class ResidentSearch:
    """The host sees each warp's state between launches, and in the end the winners."""

    def __init__(
        self, stack: ProblemStack, limits: np.ndarray, goal: Goal, backend: Backend
    ) -> None:
        self.stack, self.limits, self.goal, self.backend = stack, limits, goal, backend
        self.responses = backend.asarray(stack.responses)
        self.design = backend.xp.asarray(stack.design)
        self.roots = make_roots(stack, limits.shape[-1], backend)
        self.interrupted = False

    def with_roots(self, problems: np.ndarray) -> np.ndarray:
        """Those that need no splitter."""
        return problems[self.backend.to_host(self.roots.margins < np.inf)[problems]]

    def search(self, problems: np.ndarray, stopped: Callable[[int], bool]) -> Findings:
        """A problem whose ties flood the arrays is left unsolved. `stopped` hears the progress."""
        running = _RootWarps(self, problems)
        try:
            running.advance()
            while len(running.idle) < len(running.control) and not stopped(len(running.solved)):
                running.advance()
        except KeyboardInterrupt:
            self.interrupted = True
        solved, nodes, limits = running.solved, running.nodes, running.limits
        finalists = running.finalists()
        del running  # the warps hold up to half of the memory
        return Findings(*self._winners(limits, *finalists), solved, nodes)

    def _winners(
        self, limits: Array, owner: Array, size: Array, members: Array
    ) -> tuple[np.ndarray, Models]:
        """Score the finalists, and fetch the winners and what ties with them, in order."""
        backend, xp, problem = self.backend, self.backend.xp, self.stack.layout
        if not len(owner):
            return np.zeros(0, dtype=np.int64), Models.none(len(problem.terms))
        designs, rss = backend.asarray(self.stack.designs), xp.empty(len(owner))
        terms = xp.asarray(np.arange(len(problem.terms)).repeat(problem.widths))
        step = max(backend.block_cells() // self.responses.shape[1], 1)
        for some in (slice(start, start + step) for start in range(0, len(owner), step)):
            y, chosen = self.responses[owner[some]], members[some].take(terms, axis=1)
            fits = fit_models(backend, designs, self.design[owner[some]], y[:, :-1], chosen)
            rss[some] = fits.rss + y[:, -1] ** 2
        rss = xp.where(rss > EXACT_RSS, rss, 0.0)
        slope, shift = (limits[:, row][owner, size] for row in (layout.SLOPE, layout.SHIFT))
        contest = owner if self.goal.criterion is not None else owner * limits.shape[-1] + size
        keys = slope * rss + shift, slope * tie_width(rss)
        kept = _contenders(xp, *keys, contest, self.goal.nbest)
        owner, *models = (backend.to_host(each[kept]) for each in (owner, members, size, rss))
        return owner, Models(*models)


def _contenders(xp: Any, value: Array, width: Array, contest: Array, nbest: int) -> Array:
    """The indices of each contest's `nbest` least values, and of all that may tie with them."""
    order = xp.lexsort(xp.stack([value, contest.astype(np.float64)]))
    value, width, contest = value[order], width[order], contest[order]
    first, stop = (xp.searchsorted(contest, contest, side=side) for side in ("left", "right"))
    last = xp.minimum(first + nbest, stop) - 1
    # Generously, since `ranking` decides ties, by the widths of better models too.
    return order[value <= value[last] + 2 * (width[first] + width[last] + width)]


class _RootWarps(warps.Warps):
    """Each warp searches its share of the problems in turn, and then takes others' branches."""

    def __init__(self, search: ResidentSearch, problems: np.ndarray) -> None:
        stack, backend, sizes = search.stack, search.backend, search.limits.shape[-1]
        host = HostExecutor(columns_of(stack.layout, False), sizes, search.goal)
        super().__init__(host, search.limits, backend, len(stack))
        self.problems, self.solved, self.nodes = problems, problems[:0], 0
        self.shared = (*search.roots, search.design, search.responses, self.xp.asarray(problems))
        self.turns = np.arange(len(self.control))
        """Where in `problems` each warp goes on."""
        self.proposed = self.xp.zeros(len(stack))
        self.most = MOST_PROPOSED * len(host.best.found)
        self.filed = [(self.xp.zeros(0, dtype=np.int64), self.found[0, :0], self.members[0, :0])]

    @property
    def idle(self) -> np.ndarray:
        return np.flatnonzero((self.control[:, DEPTH] == 0) & (self.turns >= len(self.problems)))

    def advance(self) -> None:
        """One launch. `solved` changes last, so that it stays true if Ctrl-C cuts this short."""
        self._run()
        entry, count = np.arange(len(self.problems)), len(self.control)
        failed = self.backend.to_host(self.proposed > self.most)
        failed[self.owners[self.busy]] = True
        self.solved = self.problems[(entry < self.turns[entry % count]) & ~failed[self.problems]]

    def finalists(self) -> tuple[Array, Array, Array]:
        """The problem, size and members of each model that may still win."""
        owner, found, members = (self.xp.concatenate(p) for p in zip(*self.filed, strict=True))
        size = found[:, layout.SIZE].astype(np.int64)
        wins = self.xp.flatnonzero(found[:, layout.RSS] <= self.limits[:, KEEP][owner, size])
        return owner[wins], size[wins], members[wins].astype(bool)

    def _run(self) -> None:
        from gpusel.kernels.search.warp import search_each

        xp, to_host, control = self.xp, self.backend.to_host, self.control
        self.balance()
        control[:, [FOUND, layout.NODES]] = 0
        turns, owners = xp.asarray(self.turns), xp.asarray(self.owners)
        limits = self.limits.take(owners, axis=0)
        self.launch(search_each, limits, SLICE, *self.shared, self.limits, turns, owners)
        self.turns, self.owners = to_host(turns), to_host(owners)
        self.nodes += int(control[:, layout.NODES].sum())
        if not control[:, FOUND].any():
            return
        self.merge(limits)
        counts = xp.asarray(control[:, FOUND])
        place = xp.flatnonzero(xp.arange(self.found.shape[1]) < counts[:, None])
        found = self.found.reshape(-1, layout.RECORD).take(place, axis=0)
        owner, size = (found[:, field].astype(np.int64) for field in (layout.FINDER, layout.SIZE))
        wins = xp.flatnonzero(found[:, layout.RSS] <= self.limits[:, KEEP][owner, size])
        if len(wins):
            members = self.members.reshape(-1, self.members.shape[-1]).take(place[wins], axis=0)
            self.filed.append((owner[wins], found[wins], members))
            xp.add.at(self.proposed, owner[wins], 1.0)
            control[to_host(self.proposed[owners] > self.most), DEPTH] = 0
