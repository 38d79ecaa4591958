"""The executor for one thread on wide data: a Tree, and the ordinary search for narrow nodes."""

import time
from collections.abc import Callable
from functools import partial
from math import ceil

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

# Any order visits the same nodes. This share of the time goes to the node with the widest gap,
# which raises the bounds, as long as the open nodes are few enough for the memory.
_WIDEST_GAP_SHARE = 0.4
_MOST_NODES = 5000
_MOST_STATE_BYTES = 1 << 26
_MOST_OWED = 0.1  # seconds
_FIRST = -1.0  # the priority of a node that has no bound yet
_TAKES_EVERY = 0.5  # seconds
_KERNEL_NODES = 200  # count as one of a Tree's, so that nodes measure work


def wide_executors(problem: WideProblem, sizes: int, goal: Goal) -> Callable[[], Executor]:
    """A function that makes one WideExecutor for each thread. It loads their kernels first.

    The executors share one cache of the Gram matrix's rows, and one dictionary of `roots`.
    """
    for kernel in (WORK, DESCEND, COUNT_PARTNERS):
        kernel.load()
    return partial(WideExecutor, GramRows(problem), {}, sizes, goal)


class WideExecutor:
    """Keeps a stack of nodes for the Tree, and at most one node that the kernel is searching.

    It goes depth first, but for a share of the time it visits the node with the widest gap.
    """

    delay = 0.0
    nodes_per_second = NODES_PER_SECOND

    def __init__(self, gram: GramRows, roots: dict[int, Node], sizes: int, goal: Goal) -> None:
        self.problem = gram.problem
        self.sizes = sizes
        self.goal = goal
        self.tree = Tree(gram, goal.nbest)
        self.roots = roots
        """By size, a node near the root, whose relaxation is a start for a new subproblem's."""
        self.nodes: list[Node] = []
        """The first is the next to be given away, and the last is the next to be searched."""
        self.priorities: list[float] = []
        """For each node, its bound over its cutoff. The smallest may be visited out of turn."""
        self.most_nodes = min(_MOST_NODES, _MOST_STATE_BYTES // len(self.problem.terms))
        self.took = time.monotonic()
        """When it last took on work."""
        self.owed = 0.0
        """The seconds that are owed to visits out of turn."""
        self.narrow: _NarrowSearch | None = None

    @property
    def busy(self) -> bool:
        """Whether it holds nodes of the tree, or the kernel is still searching one."""
        return bool(self.nodes) or self.narrow is not None

    def capacity(self) -> int:
        """It takes one subproblem if it is idle, and otherwise one every `_TAKES_EVERY` seconds.

        A subproblem's bound cannot rise while it waits in the backlog, so even a busy one takes
        some.
        """
        return int(not self.busy or time.monotonic() > self.took + _TAKES_EVERY)

    def lowest(self) -> np.ndarray:
        """A lower bound, by size, on its nodes and on the kernel's search."""
        lowest = np.full(self.sizes, np.inf) if self.narrow is None else self.narrow.host.lowest()
        sizes = np.array([node.size for node in self.nodes], dtype=np.int64)
        np.minimum.at(lowest, sizes, [node.bound for node in self.nodes])
        return lowest

    def run(self, work: Subproblems, cutoffs: Cutoffs, seconds: float, share: Share) -> SliceResult:
        """One slice of the tree, and one of the kernel if that has a node."""
        self._take_on(work, cutoffs)
        result = self._search_tree(cutoffs, seconds)
        if self.narrow is not None:
            # If only some work is wanted, the tree's nodes go first.
            kernel_share = "nothing" if share == "some" and self.nodes else share
            began = time.monotonic()
            report = self.narrow.run(cutoffs, seconds, kernel_share)
            self._charge(time.monotonic() - began, out_of_turn=False)
            if not report.busy:
                self.narrow = None
            result = SliceResult.join([result, report])

        count = self._count_to_return(share)
        given = self._as_subproblems(self.nodes[:count])
        del self.nodes[:count]
        del self.priorities[:count]
        return result._replace(returned=Subproblems.join([result.returned, given]), busy=self.busy)

    def _take_on(self, work: Subproblems, cutoffs: Cutoffs) -> None:
        """Make a node for each open size of each subproblem."""
        for state, bounds in zip(work.states, work.bounds, strict=True):
            # The largest size comes first in the list, and so is searched last.
            sizes = np.flatnonzero(bounds < cutoffs.limits.seek)[::-1].tolist()
            # They go behind the first node, which is still the next to be given away.
            self.nodes[1:1] = [
                Node(state.copy(), size, bounds[size], opening=True) for size in sizes
            ]
            self.priorities[1:1] = [_FIRST] * len(sizes)
            self.took = time.monotonic()

    def _count_to_return(self, share: Share) -> int:
        """How many of the first nodes go back to the scheduler after a slice.

        For the share "some" that is one node, provided that its relaxation is solved and that this
        executor is left with other work.
        """
        if share == "all":
            return len(self.nodes)
        if share == "nothing" or not self.nodes or self.nodes[0].opening:
            return 0
        has_other_work = len(self.nodes) > 1 or self.narrow is not None
        return 1 if has_other_work else 0

    def _search_tree(self, cutoffs: Cutoffs, seconds: float) -> SliceResult:
        """Visit nodes until the time is up, it is the kernel's turn, or a model is found."""
        found = Models.none(len(self.problem.terms))
        before = self.tree.visited
        end = time.monotonic() + seconds
        while self.nodes and not len(found.size):
            began = time.monotonic()
            place = self._out_of_turn()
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
        """Update the time that is owed to visits out of turn, after a visit of so many seconds.

        Every visit adds `_WIDEST_GAP_SHARE` of its time, and one that was `out_of_turn` pays its
        own time off. The balance is capped both ways, so that neither kind of visit waits for long.
        """
        owed = self.owed + seconds * _WIDEST_GAP_SHARE
        if out_of_turn:
            owed -= seconds
        self.owed = min(max(owed, -_MOST_OWED), _MOST_OWED)

    def _out_of_turn(self) -> int | None:
        """The place of the node to visit out of turn, or None to go on depth first.

        A node that has no bound yet always comes first. Otherwise it is the node with the widest
        gap, if time is owed to such visits and there is room for more nodes.
        """
        least = min(self.priorities)
        is_due = self.owed > 0 and least < np.inf and len(self.nodes) < self.most_nodes
        return self.priorities.index(least) if is_due or least == _FIRST else None

    def _visit(self, place: int | None, cutoffs: Cutoffs) -> Step:
        """Visit the node at `place`, or the last one for None, and put its children in its place.

        The first solved relaxation of each size is kept in `roots`, as a start for later
        subproblems.
        """
        out_of_turn = place is not None
        if place is None:
            place = len(self.nodes) - 1
        node = self.nodes[place]
        if not len(node.terms):
            node = self._with_warm_start(node)
        step = self.tree.visit(node._replace(since=None) if out_of_turn else node, cutoffs)

        children = step.children
        # A single child with a count of `rounds` is the node itself, which is still renewing its
        # working set.
        has_solved_relaxation = len(children) > 1 or (len(children) == 1 and not children[0].rounds)
        if node.opening and has_solved_relaxation:
            children = [child._replace(opening=False) for child in children]
            self.roots.setdefault(node.size, children[0])
        elif out_of_turn and not node.opening:  # so many Gram matrices would fill the memory
            children = [c._replace(since=None, point=c.point._replace(gram=None)) for c in children]
        # Priorities are divided by the cutoff, so it is kept above 0 and at most 1, the largest
        # RSS.
        limit = min(max(cutoffs.limits.seek[node.size], EXACT_RSS), 1.0)
        self.nodes[place : place + 1] = children
        self.priorities[place : place + 1] = [_priority(child, limit) for child in children]
        return step

    def _with_warm_start(self, node: Node) -> Node:
        """The node with the relaxation of the root that is nearest in size, if one is known."""
        roots = list(self.roots.values())  # a copy, as other threads add to them
        if not roots:
            return node
        nearest = min(roots, key=lambda root: abs(root.size - node.size))
        return node._replace(terms=nearest.terms, point=nearest.point)

    def _as_subproblems(self, nodes: list[Node]) -> Subproblems:
        """Nodes in the scheduler's form. Each is open at its own size alone."""
        states = np.empty((len(nodes), len(self.problem.terms)), dtype=np.uint8)
        bounds = np.full((len(nodes), self.sizes), np.inf)
        for i, node in enumerate(nodes):
            states[i] = node.state
            bounds[i, node.size] = node.bound
        return Subproblems(states, bounds)


def _priority(node: Node, limit: float) -> float:
    """How soon a node should be visited out of turn: smaller is sooner.

    It is the node's bound over `limit`, its size's cutoff, so the widest gap comes first. A node
    without a bound comes before all, and one that is kept for the kernel never comes.
    """
    if node.opening:
        return _FIRST
    if node.narrow:
        return np.inf
    return float(node.bound / limit)


class _NarrowSearch:
    """The ordinary search of one subproblem, on the terms that it has not left out."""

    def __init__(self, problem: WideProblem, work: Subproblems, goal: Goal) -> None:
        narrowed, self.terms = problem.narrowed(work.states[0] != OUT)
        # With a penalty, no columns are dependent.
        self.host = HostExecutor(columns_of(narrowed, dependent=False), work.bounds.shape[1], goal)
        self.work = Subproblems(work.states[:, self.terms], work.bounds)
        self.count = len(problem.terms)

    def run(self, cutoffs: Cutoffs, seconds: float, share: Share) -> SliceResult:
        """One slice of the kernel, with its terms translated to and from the wide problem's."""
        if cutoffs.rivals is not None:  # without its other terms a rival comes later, which is safe
            cutoffs = cutoffs._replace(rivals=cutoffs.rivals.take(self.terms, axis=1))
        result = self.host.run(self.work, cutoffs, seconds, share)
        # The kernel now holds the subproblem, so later slices give it no new work.
        self.work = self.work.take(slice(0))
        found = result.found
        returned = result.returned
        return result._replace(
            # The kernel's nodes are far cheaper than the tree's, so many count as one.
            nodes=ceil(result.nodes / _KERNEL_NODES),
            found=found._replace(members=self._widened(found.members)),
            returned=returned._replace(states=self._widened(returned.states)),
        )

    def _widened(self, narrow: np.ndarray) -> np.ndarray:
        """From (count, its terms) to (count, all terms): the others are out."""
        wide = np.full((len(narrow), self.count), OUT, dtype=narrow.dtype)
        wide[:, self.terms] = narrow
        return wide
