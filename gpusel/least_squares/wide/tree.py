"""The branch and bound of a wide problem, one node at a time: bound, screen and branch.

A node's room is the number of columns that it has still to choose. Screening fixes the terms that
the bound shows must be in or out. A node with few columns left goes to the ordinary kernel.
"""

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
FEWEST_PAIRED = 32
"""Trying columns with every second one pays only for at least this many at once."""
_MOST_PROPOSED = 128
_LITTLE_ROOM = 5  # the kernel is faster with no more room,
_WEAK = 0.5  # or if the bound is below this share of the cutoff

_KERNEL_START_SECONDS = 2e-3
_MULTIPLICATIONS_PER_SECOND = 1e10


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
    """What the visit of a node leads to."""

    children: list[Node]
    """The one to search first comes last."""
    proposed: np.ndarray | None = None
    """The members of models that may win, to be scored."""
    narrow: Node | None = None
    """A node for the ordinary search."""


class Tree:
    """Decides what becomes of each node. The executor keeps the nodes, and chooses their order."""

    def __init__(self, gram: GramRows, nbest: int) -> None:
        self.gram = gram
        self.problem = gram.problem
        self.nbest = nbest
        self.visited = 0
        self.seconds = 0.0
        self.paired = 0
        """How many columns were last tried with every second one."""
        self.plain = np.flatnonzero((self.problem.widths == 1) & self.problem.unrelated)
        self.signature = np.abs(gram.cross[self.problem.starts[self.plain]])
        """The size of each plain term's product with the response, which copies share."""

    def visit(self, node: Node, cutoffs: Cutoffs) -> Step:
        """One step on a node, timed. It takes at most about one pass over the data.

        The node's state is changed in place.
        """
        began = time.thread_time()
        node = node._replace(since=self.seconds) if node.since is None else node
        step = self._step(node, cutoffs)
        self.visited += 1
        self.seconds += time.thread_time() - began
        return step

    def _step(self, node: Node, cutoffs: Cutoffs) -> Step:
        """Deal with a node that is pruned, complete or nearly so; bound and branch any other."""
        problem = self.problem
        state = node.state
        limit = cutoffs.limits.seek[node.size]
        if node.bound >= limit:
            return Step([])
        room = self._obey_rules(state, node.size)
        free = np.flatnonzero((state == FREE) & (problem.widths > 0))
        free_columns = problem.widths[free].sum()
        if room < 0 or free_columns < room:
            return Step([])
        if room == 0 or free_columns == room:  # only one model is left
            return Step([], self._members_with(state, free[None]))

        if cutoffs.rivals is not None and node.bound >= cutoffs.limits.tie[node.size]:
            # It can only tie, and then the first model in the order of terms wins.
            first_model = self._members_with(state, free[None, :room])[0]
            if not _comes_before(first_model, cutoffs.rivals[node.size]):
                return Step([])
            return self._branch(node, free[0], room, limit)
        fixed = problem.columns_of(np.flatnonzero(state == IN))
        if room == 1:
            return self._last_column(node, fixed, free, limit)
        return self._bound_and_branch(node, fixed, free, room, limit)

    def _bound_and_branch(
        self, node: Node, fixed: np.ndarray, free: np.ndarray, room: int, limit: float
    ) -> Step:
        """Bound a node, screen its terms, and branch on it unless that has settled it.

        `fixed` lists the columns that are in, and `free` the free terms. `room` more columns are to
        be chosen, and a model must have an RSS below `limit`, the cutoff of the node's size.
        """
        state = node.state

        # 1. Solve the relaxation on the working set.
        working_set = node.terms[state[node.terms] == FREE]
        relaxed = relax(self.gram, fixed, working_set, room, node.point)
        node = node._replace(point=relaxed.point)
        # The support is the terms that the relaxation uses, and the strongest has the largest
        # coefficients.
        support = relaxed.terms[relaxed.weight > 0]
        strongest = relaxed.terms[largest(relaxed.weight, 1)]
        # If the parent's relaxation still serves, and keeps more terms than there is room for,
        # branch at once. With room for two, the pairs below are screened first.
        if node.inherits and len(support) > room > 2 and not _is_short(node.bound, relaxed, limit):
            return self._branch(node, strongest[0], room, limit)  # a pass could add little

        # 2. Bound the node by a pass over all free terms, and screen them.
        bound, if_in, if_out, worth = bounds_at(self.gram, fixed, free, room, relaxed.point)
        if bound >= limit:
            return Step([])
        # A term is alive if a model with it could win, and needed if no model without it could.
        alive = if_in < limit
        needed = if_out >= limit
        state[free[~alive]] = OUT
        state[free[needed]] = IN

        # 3. Renew the working set: the support, and the other terms of most worth.
        worth[free.searchsorted(support)] = np.inf
        # The spare places are a rule of thumb: more with more free terms, more room or a larger
        # support.
        count = len(support) + max(isqrt(len(free)) + 2 * room, len(support) // 2)
        terms = free[largest(worth, count)]
        node = node._replace(bound=max(node.bound, bound), terms=terms, inherits=False)
        # If the working set was empty or lacked terms, visit the node again with the new one.
        if node.rounds < _ROUNDS and (not len(relaxed.terms) or _is_short(bound, relaxed, limit)):
            return Step([node._replace(rounds=node.rounds + 1)])

        # 4. Branch on the strongest term, unless screening has changed the node too much.
        pick = strongest[0] if len(support) else terms[0]
        if room == 2 and state[pick] == FREE and not needed.any():
            node = self._screen_pairs(node, fixed, free[alive], worth[alive], limit)
        if needed.any() or state[pick] == OUT:
            return Step([node])
        return self._branch(node, pick, room, limit)

    def _obey_rules(self, state: np.ndarray, size: int) -> int:
        """Apply the rules to a state, and leave out the terms that do not fit within `size`.

        Returns the room that is left, which is negative if the state has no valid model.
        """
        widths = self.problem.widths
        child, ancestor = self.problem.lineage.T
        required = ancestor[state[child] == IN]
        if (state[required] == OUT).any():
            return -1
        state[required] = IN
        if not self.problem.passes((state == IN)[None]):
            return -1
        for terms in map(np.array, self.problem.terms.conflicts or ()):
            # Once one term of a conflict is in, the others are out.
            if (state[terms] == IN).any():
                state[terms[state[terms] == FREE]] = OUT
        # A term whose ancestor is out cannot enter.
        state[child[state[ancestor] == OUT]] = OUT

        room = size - int(widths[state == IN].sum())
        columns_to_enter = widths
        if len(child):  # a term would bring its free ancestors
            unmet = np.where(state[ancestor] == FREE, widths[ancestor], 0)
            columns_to_enter = widths + np.bincount(child, unmet, len(widths))
        state[(columns_to_enter > room) & (state == FREE)] = OUT
        return room

    def _members_with(self, state: np.ndarray, added: np.ndarray) -> np.ndarray:
        """(models, terms): the terms that are in, with each row of `added` and its ancestors."""
        members = (state == IN)[None].repeat(len(added), axis=0)
        members[np.arange(len(added))[:, None], added] = True
        return members | self.problem.required(members)

    def _last_column(self, node: Node, fixed: np.ndarray, free: np.ndarray, limit: float) -> Step:
        """For a node with room for one column, propose the best models, each with one `free` term.

        `fixed` lists the columns that are in, and `limit` is the cutoff. If more models may win
        than are proposed at once, the node stays open without the proposed terms.
        """
        fit = self.gram.extend(self.gram.no_fit(), fixed)
        columns = self.problem.starts[free]
        # A column's gain is (x'r)² over its squared length that the fit has `left`. The margin
        # allows for rounding.
        gains = fit.cross[columns] ** 2 / fit.left[columns]
        least_rss = fit.rss - gains - self.gram.margin(node.size)
        may_win = int((least_rss < limit).sum())
        if not may_win:
            return Step([])
        # Propose the models of least RSS, with three to spare in case some tie or prove invalid.
        best = largest(-least_rss, min(may_win, self.nbest + 3, _MOST_PROPOSED))
        proposed = self._members_with(node.state, free[best, None])
        if len(best) == may_win:
            return Step([], proposed)
        node.state[free[best]] = OUT
        # No model that remains is better than the last one proposed.
        rest = node._replace(bound=max(node.bound, least_rss[best[-1]]))
        return Step([rest], proposed)

    def _screen_pairs(
        self, node: Node, fixed: np.ndarray, free: np.ndarray, worth: np.ndarray, limit: float
    ) -> Node:
        """For a node with room for two columns: leave out those that win with no partner.

        It tries the `free` terms of most `worth`, each with every other. That is costly, so it
        starts only once the bound has long failed, here or in the node before, and then doubles.

        `fixed` lists the columns that are in, and `limit` is the cutoff that a pair must reach.
        """
        # Try twice as many as this node has so far, or half as many as the last try did, within one
        # pass over the data. While that is too few to pay, the visit is only counted.
        count = min(max(2 * node.tried, self.paired // 2), self.gram.batch)
        single = self.problem.widths[free] == 1
        self.paired = count
        if count < min(FEWEST_PAIRED, self.gram.batch) or not single.any():
            return node._replace(tried=node.tried + 1)
        terms = free[single]
        some = largest(worth[single], count)
        fit = self.gram.extend(self.gram.no_fit(), fixed)
        alive = has_partner(self.gram, fit, self.problem.starts[terms], some, limit)
        node.state[terms[some[~alive]]] = OUT
        return node._replace(tried=node.tried + count)

    def _copies(self, state: np.ndarray, term: int) -> np.ndarray:
        """A term and its copies among the free terms of `state`, in the order of the terms.

        A copy has the same column up to sign and is under no rule, so it can take the term's place
        in any model. Only terms with the same `signature` are compared.
        """
        problem = self.problem
        plain = self.plain
        own_signature = self.signature[plain == term].sum()  # 0 if the term is not plain
        # A signature is |x'y|, on which copies agree up to the rounding of each of the two.
        gaps = np.abs(self.signature - own_signature)
        alike = plain[gaps < 2 * self.gram.rounding + SAME_COLUMN]
        alike = alike[state[alike] == FREE]
        if len(alike) < 2 or term not in alike:
            return np.array([term])
        columns = problem.columns(problem.starts[alike])
        own = columns[alike.searchsorted(term)]
        distance = np.linalg.norm(columns - np.sign(columns @ own)[:, None] * own, axis=1)
        return alike[distance < SAME_COLUMN]

    def _branch(self, node: Node, pick: int, room: int, limit: float) -> Step:
        """Split a node into the models with the term `pick`, and those without.

        If the term has copies, there is a child for each that may be the first of them to be in. A
        model that passes over `nbest` of them loses its tie with as many others. A node that suits
        the kernel goes there whole instead.

        `room` is the number of columns still to choose, and `limit` is the cutoff. Both serve only
        to judge whether the node suits the kernel.
        """
        width = int(self.problem.widths[node.state != OUT].sum())
        # A node that has only come to have little room may still be split, to raise the bounds.
        node = node._replace(narrow=self._suits_the_kernel(node, width, node.size, limit), rounds=0)
        suits = self._suits_the_kernel(node, width, room, limit)
        if suits and self.has_paid_for_the_kernel(node, width):
            return Step([], narrow=node)
        copies = self._copies(node.state, pick)
        children = []
        for term in copies[: self.nbest]:
            state = node.state.copy()
            state[term] = IN
            node.state[term] = OUT
            children.append(node._replace(state=state, since=None, inherits=True))
        node.state[copies] = OUT
        # The last child is searched first, so the node without the term waits longest.
        return Step([node._replace(inherits=False), *children[::-1]])

    def _suits_the_kernel(self, node: Node, m: int, room: int, limit: float) -> bool:
        """Whether the ordinary search would be faster on a node with m columns that are not out.

        Its nodes are far faster, but with many more columns than rows its bounds are weaker. That
        matters little if the `room` is small, or if this tree's bound is far below the cutoff
        `limit`.
        """
        # The cutoff is infinite until a model is known, but no RSS exceeds 1.
        weak = node.bound < _WEAK * min(limit, 1.0)
        # `height` is the number of the Factor's rows.
        few = m <= COLUMNS_PER_ROW * self.gram.height
        return bool(m <= KERNEL_COLUMNS and (few or room <= _LITTLE_ROOM or weak))

    def has_paid_for_the_kernel(self, node: Node, m: int) -> bool:
        """Whether enough time has gone into a node to justify handing it to the kernel.

        The kernel must first make the matrices of the node's m columns. That is done only once the
        node's elder siblings have taken as long, so that an easy node never pays for them.
        """
        # The Gram matrix takes m² × rows. Factoring and inverting it are put at 4m³.
        multiplications = m * m * (self.gram.height + 4 * m)
        seconds = _KERNEL_START_SECONDS + multiplications / _MULTIPLICATIONS_PER_SECOND
        # `since` is the tree's time when the node last gained a term.
        return self.seconds - (node.since or 0.0) >= seconds


def _comes_before(members: np.ndarray, rival: np.ndarray) -> bool:
    """Whether a model wins a tie with a rival: it holds the first term in which they differ."""
    first_difference = np.argmax(members != rival)
    return bool(members[first_difference] > rival[first_difference])


def _is_short(bound: float, relaxed: Relaxed, limit: float) -> bool:
    """Whether a bound is so far below the relaxation's promise that the working set lacks terms.

    That is measured against the gap between the bound and the cutoff `limit`.
    """
    # The promise is the bound on the working set alone. A shortfall of 5% of the gap is put up
    # with. No RSS exceeds 1, so that stands in for an infinite cutoff.
    return relaxed.promise - bound > 0.05 * (min(limit, 1.0) - bound)
