"""The executor for one thread on wide data: a Tree, and the ordinary search for narrow nodes."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from gpusel.kernels.search.driver import WORK
from gpusel.kernels.wide import COUNT_PARTNERS, DESCEND
from gpusel.least_squares.exact.arrays import columns_of
from gpusel.least_squares.exact.host import NODES_PER_SECOND, HostExecutor
from gpusel.least_squares.wide.gram import GramRows
from gpusel.least_squares.wide.problem import WideProblem
from gpusel.least_squares.wide.tree import Node, Step, Tree
from gpusel.rounding import EXACT_RSS
from gpusel.states import OUT
from gpusel.subsets.goal import Goal
from gpusel.subsets.limits import Cutoffs
from gpusel.subsets.models import Models
from gpusel.subsets.subproblems import (
    Executor,
    Share,
    SliceResult,
    Subproblems,
)

# Any order visits the same nodes. This share of the time raises the bounds, while memory lasts.
_WIDEST_GAP_SHARE, _MOST_NODES, _MOST_STATE_BYTES = 0.4, 5000, 1 << 26
_FIRST = -1.0
_TAKES_EVERY = 0.5  # seconds
_KERNEL_NODES = 200  # count as one of a Tree's, so that nodes measure work


def wide_executors(problem: WideProblem, sizes: int, goal: Goal) -> Callable[[], Executor]:
    """A maker of executors, which share their rows of the Gram matrix and their starts."""
    for kernel in (WORK, DESCEND, COUNT_PARTNERS):
        kernel.load()
    return partial(WideExecutor, GramRows(problem), {}, sizes, goal)


class WideExecutor:
    delay = 0.0
    nodes_per_second = NODES_PER_SECOND

    def __init__(self, gram: GramRows, roots: dict[int, Node], sizes: int, goal: Goal) -> None:
        self.problem, self.sizes, self.goal = gram.problem, sizes, goal
        self.tree, self.roots = Tree(gram, goal.nbest), roots
        """By size, a node near the root, whose relaxation is a start for a new subproblem's."""
        self.nodes: list[Node] = []
        self.turns: list[float] = []
        """For each node, its bound over its cutoff. The smallest may be visited out of turn."""
        self.most_nodes = min(_MOST_NODES, _MOST_STATE_BYTES // len(self.problem.terms))
        self.took = time.monotonic()
        self.owed = 0.0
        """Seconds, to the widest gap."""
        self.narrow: _NarrowSearch | None = None

    @property
    def busy(self) -> bool:
        return bool(self.nodes) or self.narrow is not None

    def capacity(self) -> int:
        """Now and then a busy one takes work too, or a waiting node's bound would never rise."""
        return int(not self.busy or time.monotonic() > self.took + _TAKES_EVERY)

    def lowest(self) -> np.ndarray:
        lowest = np.full(self.sizes, np.inf) if self.narrow is None else self.narrow.host.lowest()
        sizes = np.array([node.size for node in self.nodes], dtype=np.int64)
        np.minimum.at(lowest, sizes, [node.bound for node in self.nodes])
        return lowest

    def run(self, work: Subproblems, cutoffs: Cutoffs, seconds: float, share: Share) -> SliceResult:
        for state, bounds in zip(*work, strict=True):
            sizes = np.flatnonzero(bounds < cutoffs.limits.seek)[::-1].tolist()
            # The first node is the next to be given away, and the last is the next to be searched.
            self.nodes[1:1] = [Node(state.copy(), s, bounds[s], opening=True) for s in sizes]
            self.turns[1:1], self.took = [_FIRST] * len(sizes), time.monotonic()
        result = self._search_tree(cutoffs, seconds)
        if self.narrow is not None:
            own = "nothing" if share == "some" and self.nodes else share
            began, narrow = time.monotonic(), self.narrow.run(cutoffs, seconds, own)
            self._charge(time.monotonic() - began, False)
            self.narrow = self.narrow if narrow.busy else None
            result = SliceResult.join([result, narrow])
        spare = min(len(self.nodes) - (self.narrow is None), 1) if share == "some" else 0
        spare = 0 if spare > 0 and self.nodes[0].opening else spare
        count = len(self.nodes) if share == "all" else max(spare, 0)
        given = self._as_subproblems(self.nodes[:count])
        del self.nodes[:count], self.turns[:count]
        return result._replace(returned=Subproblems.join([result.returned, given]), busy=self.busy)

    def _search_tree(self, cutoffs: Cutoffs, seconds: float) -> SliceResult:
        """Until the time is up, it is the kernel's turn, or a model changes the cutoffs."""
        found, before = Models.none(len(self.problem.terms)), self.tree.visited
        end = time.monotonic() + seconds
        while self.nodes and not len(found.size):
            began, place = time.monotonic(), self._out_of_turn()
            if place is None and self.narrow is not None:
                break
            _, proposed, narrow = self._visit(place, cutoffs)
            if narrow is not None:
                self.narrow = _NarrowSearch(self.problem, self._as_subproblems([narrow]), self.goal)
            if proposed is not None:
                models, valid = self.problem.score(proposed)
                found = models.take(valid)
            spent = time.monotonic() - began
            self._charge(spent, place is not None)
            if began + spent >= end:
                break
        return SliceResult(found, self._as_subproblems([]), self.tree.visited - before, self.busy)

    def _charge(self, seconds: float, out_of_turn: bool) -> None:
        """Neither kind of visit saves up for more than a moment."""
        self.owed = min(max(self.owed + seconds * (_WIDEST_GAP_SHARE - out_of_turn), -0.1), 0.1)

    def _out_of_turn(self) -> int | None:
        """The place of a node without a bound or, when time is owed, of that of the widest gap."""
        first = min(self.turns)
        due = self.owed > 0 and first < np.inf and len(self.nodes) < self.most_nodes
        return self.turns.index(first) if due or first == _FIRST else None

    def _visit(self, place: int | None, cutoffs: Cutoffs) -> Step:
        """Put a node's children in its place. By default that is the last."""
        waits, place = place is not None, len(self.nodes) - 1 if place is None else place
        node = self.nodes[place]
        if not len(node.terms) and (roots := list(self.roots.values())):
            nearest = min(roots, key=lambda root: abs(root.size - node.size))
            node = node._replace(terms=nearest.terms, point=nearest.point)
        step = self.tree.visit(node._replace(since=None) if waits else node, cutoffs)
        children = step.children
        if node.opening and children and (len(children) > 1 or not children[0].rounds):
            children = [child._replace(opening=False) for child in children]
            self.roots.setdefault(node.size, children[0])
        elif waits and not node.opening:  # so many Gram matrices would fill the memory
            children = [c._replace(since=None, point=c.point._replace(gram=None)) for c in children]
        limit = min(max(cutoffs.limits.seek[node.size], EXACT_RSS), 1.0)
        self.nodes[place : place + 1] = children
        self.turns[place : place + 1] = [
            _FIRST if child.opening else np.inf if child.narrow else float(child.bound / limit)
            for child in children
        ]
        return step

    def _as_subproblems(self, nodes: list[Node]) -> Subproblems:
        states = np.empty((len(nodes), len(self.problem.terms)), dtype=np.uint8)
        bounds = np.full((len(nodes), self.sizes), np.inf)
        for i, node in enumerate(nodes):
            states[i], bounds[i, node.size] = node.state, node.bound
        return Subproblems(states, bounds)


class _NarrowSearch:
    """The ordinary search of one subproblem, on the terms that it has not left out."""

    def __init__(self, problem: WideProblem, work: Subproblems, goal: Goal) -> None:
        narrowed, self.terms = problem.narrowed(work.states[0] != OUT)
        self.host = HostExecutor(columns_of(narrowed, False), work.bounds.shape[1], goal)
        self.work = Subproblems(work.states[:, self.terms], work.bounds)
        self.count = len(problem.terms)

    def run(self, cutoffs: Cutoffs, seconds: float, share: Share) -> SliceResult:
        if cutoffs.rivals is not None:  # without its other terms a rival comes later, which is safe
            cutoffs = cutoffs._replace(rivals=cutoffs.rivals.take(self.terms, axis=1))
        result = self.host.run(self.work, cutoffs, seconds, share)
        self.work, found, returned = self.work.take(slice(0)), result.found, result.returned
        return result._replace(
            nodes=-(-result.nodes // _KERNEL_NODES),
            found=found._replace(members=self._widened(found.members)),
            returned=returned._replace(states=self._widened(returned.states)),
        )

    def _widened(self, narrow: np.ndarray) -> np.ndarray:
        wide = np.full((len(narrow), self.count), OUT, dtype=narrow.dtype)
        wide[:, self.terms] = narrow
        return wide
