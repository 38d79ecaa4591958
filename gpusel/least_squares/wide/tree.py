"""One step of the branch and bound that stands above the kernel's: bound, screen and branch."""

import time
from math import isqrt
from typing import NamedTuple

import numpy as np

from gpusel.least_squares.wide.bound import Point, Relaxed, bounds_at, has_partner, relax
from gpusel.least_squares.wide.gram import GramRows, largest
from gpusel.least_squares.wide.problem import COLUMNS_PER_ROW, KERNEL_COLUMNS
from gpusel.rounding import SAME_COLUMN
from gpusel.states import FREE, IN, OUT
from gpusel.subsets.limits import Cutoffs

_ROUNDS = 12  # how often a node's relaxation may take in more terms
_FEWEST_PAIRED = 32
_MOST_PROPOSED = 128
# The kernel is also faster with so little room, or if the bound is below this share of the cutoff.
_LITTLE_ROOM, _WEAK = 5, 0.5


class Node(NamedTuple):
    """A subproblem for one size, since each size has a relaxation of its own."""

    state: np.ndarray
    size: int
    bound: float
    terms: np.ndarray = np.zeros(0, dtype=np.int64)
    """The working set of its relaxation, which starts at `point`."""
    point: Point = Point()
    inherits: bool = False
    """Whether its parent's relaxation may be its own."""
    rounds: int = 0
    """How often its working set has been renewed."""
    opening: bool = False
    """Whether it has come from the scheduler, and its relaxation is still to be solved."""
    since: float | None = None
    """The tree's seconds when it last gained a term: those after went to its elder siblings."""
    tried: int = 0
    """With room for two columns: how many it has tried as the first."""
    narrow: bool = False
    """Whether it is to stay whole, for the kernel."""


class Step(NamedTuple):
    children: list[Node]
    """The one to search first comes last."""
    proposed: np.ndarray | None = None
    """The members of models that may win, to be scored."""
    narrow: Node | None = None
    """A node for the ordinary search."""


class Tree:
    def __init__(self, gram: GramRows, nbest: int) -> None:
        self.gram, self.problem, self.nbest = gram, gram.problem, nbest
        self.visited, self.seconds = 0, 0.0
        self.paired = 0
        """How many columns were last tried with every second one."""
        self.plain = np.flatnonzero((self.problem.widths == 1) & self.problem.unrelated)
        self.signature = np.abs(gram.cross[self.problem.starts[self.plain]])
        """Copies share it."""

    def visit(self, node: Node, cutoffs: Cutoffs) -> Step:
        """It takes at most about one pass over the data. The node's state is changed in place."""
        began = time.thread_time()
        node = node._replace(since=self.seconds) if node.since is None else node
        step = self._step(node, cutoffs)
        self.visited, self.seconds = self.visited + 1, self.seconds + time.thread_time() - began
        return step

    def _step(self, node: Node, cutoffs: Cutoffs) -> Step:
        problem, state, limit = self.problem, node.state, cutoffs.limits.seek[node.size]
        if node.bound >= limit or (room := self._obey_rules(state, node.size)) < 0:
            return Step([])
        free = np.flatnonzero((state == FREE) & (problem.widths > 0))
        if room == 0 or (spare := problem.widths[free].sum() - room) == 0:
            return Step([], self._with(state, free[None]))
        if spare < 0:
            return Step([])
        if cutoffs.rivals is not None and node.bound >= cutoffs.limits.tie[node.size]:
            # It can only tie, and then the first model in the order of terms wins.
            first, rival = self._with(state, free[None, :room])[0], cutoffs.rivals[node.size]
            if not first[np.argmax(first != rival)] > rival[np.argmax(first != rival)]:
                return Step([])
            return self._branch(node, free[0], room, limit)
        fixed = problem.columns_of(np.flatnonzero(state == IN))
        if room == 1:
            return self._sweep(node, fixed, free, limit)
        return self._bound_and_branch(node, fixed, free, room, limit)

    def _bound_and_branch(
        self, node: Node, fixed: np.ndarray, free: np.ndarray, room: int, limit: float
    ) -> Step:
        state = node.state
        relaxed = relax(self.gram, fixed, node.terms[state[node.terms] == FREE], room, node.point)
        node, support = node._replace(point=relaxed.point), relaxed.terms[relaxed.weight > 0]
        strongest = relaxed.terms[largest(relaxed.weight, 1)]
        if node.inherits and len(support) > room > 2 and not _is_short(node.bound, relaxed, limit):
            return self._branch(node, strongest[0], room, limit)  # a pass could add little

        bound, if_in, if_out, worth = bounds_at(self.gram, fixed, free, room, relaxed.point)
        if bound >= limit:
            return Step([])
        alive, needed = if_in < limit, if_out >= limit
        state[free[~alive]], state[free[needed]] = OUT, IN
        worth[free.searchsorted(support)] = np.inf
        count = len(support) + max(isqrt(len(free)) + 2 * room, len(support) // 2)
        terms = free[largest(worth, count)]
        node = node._replace(bound=max(node.bound, bound), terms=terms, inherits=False)
        if node.rounds < _ROUNDS and (not len(relaxed.terms) or _is_short(bound, relaxed, limit)):
            return Step([node._replace(rounds=node.rounds + 1)])
        pick = strongest[0] if len(support) else terms[0]
        if room == 2 and state[pick] == FREE and not needed.any():
            node = self._screen_pairs(node, fixed, free[alive], worth[alive], limit)
        if needed.any() or state[pick] == OUT:
            return Step([node])
        return self._branch(node, pick, room, limit)

    def _obey_rules(self, state: np.ndarray, size: int) -> int:
        """Apply the rules, and leave out what does not fit. Returns the room that is left."""
        widths, (child, ancestor) = self.problem.widths, self.problem.lineage.T
        required = ancestor[state[child] == IN]
        if (state[required] == OUT).any():
            return -1
        state[required] = IN
        if not self.problem.passes((state == IN)[None]):
            return -1
        for terms in map(np.array, self.problem.terms.conflicts or ()):
            if (state[terms] == IN).any():
                state[terms[state[terms] == FREE]] = OUT
        state[child[state[ancestor] == OUT]] = OUT
        room, needs = size - int(widths[state == IN].sum()), widths
        if len(child):
            unmet = widths[ancestor] * (state[ancestor] == FREE)
            needs = widths + np.bincount(child, unmet, len(widths))
        state[(needs > room) & (state == FREE)] = OUT
        return room

    def _with(self, state: np.ndarray, added: np.ndarray) -> np.ndarray:
        """The members of the fixed set with each row of terms."""
        members = (state == IN)[None].repeat(len(added), axis=0)
        members[np.arange(len(added))[:, None], added] = True
        return members | self.problem.required(members)

    def _sweep(self, node: Node, fixed: np.ndarray, free: np.ndarray, limit: float) -> Step:
        """Propose the best models of one more column, and keep the node if others may still win."""
        fit, columns = self.gram.extend(self.gram.no_fit(), fixed), self.problem.starts[free]
        least = fit.rss - fit.cross[columns] ** 2 / fit.left[columns] - self.gram.margin(node.size)
        if not (count := int((least < limit).sum())):
            return Step([])
        best = largest(-least, min(count, self.nbest + 3, _MOST_PROPOSED))
        proposed = self._with(node.state, free[best, None])
        node.state[free[best]] = OUT
        rest = node._replace(bound=max(node.bound, least[best[-1]]))
        return Step([rest] * (count > len(best)), proposed)

    def _screen_pairs(
        self, node: Node, fixed: np.ndarray, free: np.ndarray, worth: np.ndarray, limit: float
    ) -> Node:
        """Try the strongest columns with every second one, and leave out those that always lose.

        It tries more, the longer the bound has failed here and in the node before.
        """
        count = min(max(2 * node.tried, self.paired // 2), self.gram.batch)
        single, self.paired = self.problem.widths[free] == 1, count
        if count < min(_FEWEST_PAIRED, self.gram.batch) or not single.any():
            return node._replace(tried=node.tried + 1)
        terms, some = free[single], largest(worth[single], count)
        fit = self.gram.extend(self.gram.no_fit(), fixed)
        alive = has_partner(self.gram, fit, self.problem.starts[terms], some, limit)
        node.state[terms[some[~alive]]] = OUT
        return node._replace(tried=node.tried + count)

    def _copies(self, state: np.ndarray, term: int) -> np.ndarray:
        """A term, and the free ones that could take its place in any model, in order."""
        problem, plain = self.problem, self.plain
        gaps = np.abs(self.signature - self.signature[plain == term].sum())
        alike = plain[gaps < 2 * self.gram.rounding + SAME_COLUMN]
        alike = alike[state[alike] == FREE]
        if len(alike) < 2 or term not in alike:
            return np.array([term])
        columns = problem.columns(problem.starts[alike])
        own = columns[alike.searchsorted(term)]
        distance = np.linalg.norm(columns - np.sign(columns @ own)[:, None] * own, axis=1)
        return alike[distance < SAME_COLUMN]

    def _branch(self, node: Node, pick: int, room: int, limit: float) -> Step:
        """Branch on which of a term's copies is the first to be in, if any is.

        A model that passes over `nbest` of them loses its tie with as many others.
        """
        width = int(self.problem.widths[node.state != OUT].sum())
        # A node that has only come to have little room may still be split, to raise the bounds.
        node = node._replace(narrow=self._suits_the_kernel(node, width, node.size, limit), rounds=0)
        suits = self._suits_the_kernel(node, width, room, limit)
        if suits and self._has_paid_for_the_kernel(node, width):
            return Step([], narrow=node)
        children, copies = [], self._copies(node.state, pick)
        for term in copies[: self.nbest]:
            state = node.state.copy()
            state[term], node.state[term] = IN, OUT
            children.append(node._replace(state=state, since=None, inherits=True))
        node.state[copies] = OUT
        return Step([node._replace(inherits=False), *children[::-1]])

    def _suits_the_kernel(self, node: Node, m: int, room: int, limit: float) -> bool:
        """Its nodes are far faster, but with many more columns than rows its bounds are weaker."""
        weak = node.bound < _WEAK * min(limit, 1.0)
        few = m <= COLUMNS_PER_ROW * self.gram.height
        return bool(m <= KERNEL_COLUMNS and (few or room <= _LITTLE_ROOM or weak))

    def _has_paid_for_the_kernel(self, node: Node, m: int) -> bool:
        """Whether its siblings have cost as much as the matrices of its m columns would."""
        seconds = 2e-3 + m * m * (self.gram.height + 4 * m) / 1e10
        return self.seconds - (node.since or 0.0) >= seconds


def _is_short(bound: float, relaxed: Relaxed, limit: float) -> bool:
    """Whether a bound falls short of the promise by much of what is left of the gap."""
    return relaxed.promise - bound > 0.05 * (min(limit, 1.0) - bound)
