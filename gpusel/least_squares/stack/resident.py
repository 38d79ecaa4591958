"""A stack's searches that stay on a GPU, from their roots to their winners."""

from collections.abc import Callable
from types import ModuleType

import numpy as np

from gpusel.backend import Array, Backend
from gpusel.kernels.search import layout
from gpusel.kernels.search.layout import DEPTH, FOUND, KEEP
from gpusel.least_squares.exact import warps
from gpusel.least_squares.exact.arrays import columns_of
from gpusel.least_squares.exact.host import HostExecutor
from gpusel.least_squares.stack.problems import Finalists, ProblemStack
from gpusel.least_squares.stack.queued import MOST_PROPOSED, SLICE
from gpusel.least_squares.stack.roots import make_roots
from gpusel.pieces import cut
from gpusel.reduction.gram_schmidt import fit_models
from gpusel.rounding import EXACT_RSS, tie_width
from gpusel.subsets.goal import Goal
from gpusel.subsets.models import Models


class ResidentSearch:
    """Searches a stack's well-conditioned problems on a GPU, with no help from the host.

    The host sees only each warp's state between launches, and in the end the winners.
    """

    def __init__(
        self, stack: ProblemStack, limits: np.ndarray, goal: Goal, backend: Backend
    ) -> None:
        self.stack = stack
        self.limits = limits
        self.goal = goal
        self.backend = backend
        self.responses = backend.asarray(stack.responses)
        self.design = backend.xp.asarray(stack.design)
        self.roots = make_roots(stack, limits.shape[-1], backend)
        self.interrupted = False

    def with_roots(self, problems: np.ndarray) -> np.ndarray:
        """Those of these problems that are well enough conditioned to need no splitter."""
        return problems[self.backend.to_host(self.roots.margins < np.inf)[problems]]

    def search(self, problems: np.ndarray, stopped: Callable[[int], bool]) -> Finalists:
        """Search these problems on the GPU. One whose ties flood the arrays is left unsolved.

        Between launches, `stopped` is told how many are solved, and says whether to end.
        """
        running = _RootWarps(self, problems)
        try:
            running.advance()
            while len(running.idle) < len(running.control) and not stopped(len(running.solved)):
                running.advance()
        except KeyboardInterrupt:
            self.interrupted = True
        solved = running.solved
        nodes = running.nodes
        limits = running.limits
        finalists = running.finalists()
        del running  # the warps hold up to half of the memory
        owner, models = self._winners(limits, *finalists)
        return Finalists(owner, models, solved, nodes)

    def _winners(
        self, limits: Array, owner: Array, size: Array, members: Array
    ) -> tuple[np.ndarray, Models]:
        """Score the finalists, and fetch the winners and what ties with them, in order.

        `owner`, `size` and `members` have an entry for each finalist, and are on the device.

        `limits` are the problems' packed limits, whose slopes and shifts turn an RSS into a key.
        Returns the problem of each model that is kept, and the models.
        """
        backend = self.backend
        xp = self.backend.xp
        problem = self.stack.layout
        if not len(owner):
            return np.zeros(0, dtype=np.int64), Models.none(len(problem.terms))
        designs = backend.asarray(self.stack.designs)
        rss = xp.empty(len(owner))
        terms = xp.asarray(np.arange(len(problem.terms)).repeat(problem.widths))
        for some in cut(len(owner), self.responses.shape[1], backend.block_cells()):
            y = self.responses[owner[some]]
            chosen = members[some].take(terms, axis=1)
            # A response's last entry is its length outside all the columns, which adds to every
            # RSS.
            fits = fit_models(backend, designs, self.design[owner[some]], y[:, :-1], chosen)
            rss[some] = fits.rss + y[:, -1] ** 2
        rss = xp.where(rss > EXACT_RSS, rss, 0.0)

        slope = limits[:, layout.SLOPE][owner, size]
        shift = limits[:, layout.SHIFT][owner, size]
        # A contest is a whole problem under a criterion, and otherwise one size of one problem.
        contest = owner if self.goal.criterion is not None else owner * limits.shape[-1] + size
        kept = _contenders(
            xp, slope * rss + shift, slope * tie_width(rss), contest, self.goal.nbest
        )
        to_host = backend.to_host
        models = Models(to_host(members[kept]), to_host(size[kept]), to_host(rss[kept]))
        return to_host(owner[kept]), models


def _contenders(xp: ModuleType, value: Array, width: Array, contest: Array, nbest: int) -> Array:
    """The indices of each contest's `nbest` least values, and of all that may tie with them.

    Each array has an entry for each model: its key, the width of a tie there, and its contest. This
    runs on the GPU, so that only few models need to be fetched and ranked.
    """
    order = xp.lexsort(xp.stack([value, contest.astype(np.float64)]))
    value = value[order]
    width = width[order]
    contest = contest[order]
    # For each model: the places of its contest's best, and of that contest's last winner.
    first = xp.searchsorted(contest, contest, side="left")
    stop = xp.searchsorted(contest, contest, side="right")
    last = xp.minimum(first + nbest, stop) - 1
    # Generously, since `ranking` decides ties, by the widths of better models too.
    return order[value <= value[last] + 2 * (width[first] + width[last] + width)]


class _RootWarps(warps.Warps):
    """Each warp searches its share of the problems in turn, and then takes others' branches."""

    def __init__(self, search: ResidentSearch, problems: np.ndarray) -> None:
        """Set up the warps, which deal these problems out among themselves."""
        stack = search.stack
        backend = search.backend
        sizes = search.limits.shape[-1]
        # This executor runs nothing. The warps' arrays are shaped after its own.
        host = HostExecutor(columns_of(stack.layout, dependent=False), sizes, search.goal)
        super().__init__(host, search.limits, backend, len(stack))
        self.problems = problems
        self.solved = problems[:0]
        self.nodes = 0
        self.shared = (*search.roots, search.design, search.responses, self.xp.asarray(problems))
        """The kernel's arguments that all warps share."""
        self.turns = np.arange(len(self.control))
        """Where in `problems` each warp goes on."""
        self.proposed = self.xp.zeros(len(stack))
        """How many models were filed for each problem. With more than `most`, it is given up."""
        self.most = MOST_PROPOSED * len(host.best.found)
        # An empty first entry, so that there is always something to concatenate.
        self.filed = [(self.xp.zeros(0, dtype=np.int64), self.found[0, :0], self.members[0, :0])]
        """For each launch, the problems, records and members of the models that may win."""

    @property
    def idle(self) -> np.ndarray:
        """The warps that have no descent, and no problem left to start."""
        return np.flatnonzero((self.control[:, DEPTH] == 0) & (self.turns >= len(self.problems)))

    def advance(self) -> None:
        """Run one launch, and then update `solved`: the problems that were started and have ended.

        `solved` changes last, so that it stays true if Ctrl-C cuts this short.
        """
        self._launch_and_file()
        place = np.arange(len(self.problems))
        warp = place % len(self.control)  # the problems are dealt out to the warps in turn
        was_started = place < self.turns[warp]
        # A problem is unfinished if it was flooded by ties, or if a warp is still searching it.
        is_unfinished = self.backend.to_host(self.proposed > self.most)
        is_unfinished[self.owners[self.busy]] = True
        self.solved = self.problems[was_started & ~is_unfinished[self.problems]]

    def finalists(self) -> tuple[Array, Array, Array]:
        """The problem, size and members of each model that may still win."""
        owner, found, members = (self.xp.concatenate(p) for p in zip(*self.filed, strict=True))
        size = found[:, layout.SIZE].astype(np.int64)
        # The cutoffs, in the row KEEP, may have fallen since a model was filed.
        wins = self.xp.flatnonzero(found[:, layout.RSS] <= self.limits[:, KEEP][owner, size])
        return owner[wins], size[wins], members[wins].astype(bool)

    def _launch_and_file(self) -> None:
        """Let every warp search for one slice, and keep what they find."""
        from gpusel.kernels.search.warp import search_each

        control = self.control
        self.balance()
        control[:, [FOUND, layout.NODES]] = 0
        turns = self.xp.asarray(self.turns)
        owners = self.xp.asarray(self.owners)
        # Each warp gets a copy of its problem's limits. The kernel moves `turns` and `owners` on as
        # warps start new problems.
        limits = self.limits.take(owners, axis=0)
        self.launch(search_each, limits, SLICE, *self.shared, self.limits, turns, owners)
        self.turns = self.backend.to_host(turns)
        self.owners = self.backend.to_host(owners)
        self.nodes += int(control[:, layout.NODES].sum())
        if control[:, FOUND].any():
            self.merge(limits)
            self._file_found(owners)

    def _file_found(self, owners: Array) -> None:
        """Keep the recorded models that may still win. `owners` has each warp's problem."""
        xp = self.xp
        counts = xp.asarray(self.control[:, FOUND])
        # The flat places of the records that are in use: the first `counts` of each warp's.
        place = xp.flatnonzero(xp.arange(self.found.shape[1]) < counts[:, None])
        found = self.found.reshape(-1, layout.RECORD).take(place, axis=0)
        # FINDER is the problem that the warp was searching when it found the model.
        owner = found[:, layout.FINDER].astype(np.int64)
        size = found[:, layout.SIZE].astype(np.int64)
        wins = xp.flatnonzero(found[:, layout.RSS] <= self.limits[:, KEEP][owner, size])
        if not len(wins):
            return
        members = self.members.reshape(-1, self.members.shape[-1]).take(place[wins], axis=0)
        self.filed.append((owner[wins], found[wins], members))
        xp.add.at(self.proposed, owner[wins], 1.0)
        is_flooded = self.backend.to_host(self.proposed[owners] > self.most)
        self.control[is_flooded, DEPTH] = 0  # which ends their descents
