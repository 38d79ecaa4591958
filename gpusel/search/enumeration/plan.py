"""The order in which an enumeration decides the terms, and how many models it will meet."""

from collections import Counter
from dataclasses import dataclass
from math import comb

import numpy as np

from gpusel.backend import NUMPY, Backend
from gpusel.search.goal import Goal
from gpusel.search.problem import Problem

# Counts stop here: nobody enumerates this many.
COUNTLESS = 2**62
# Beyond this many sets of parents, a count ignores the hierarchy.
_MOST_PARENT_SETS = 4096
# A tail tries all its subsets, whatever their size. It is worth this much waste.
_MOST_WASTE = 16


@dataclass(frozen=True)
class Plan:
    problem: Problem
    backend: Backend
    order: list[int]
    """The terms that take part: forced, then of several columns, then with rules, then free."""
    tail: int
    """How many of the last terms form the tail. They have one column and no rules."""
    min_size: int
    max_size: int
    dependent: bool
    """Whether a column may fail to add to the rank."""
    fused: bool = False
    """Whether a kernel runs the tails."""

    @property
    def head(self) -> int:
        return len(self.order) - self.tail

    @property
    def sizes(self) -> int:
        """The length of a table by size, with room for a tail that overshoots."""
        return self.max_size + self.tail + 1

    @property
    def columns(self) -> list[int]:
        """The problem's columns in the order of the terms, and then the response."""
        starts = self.problem.starts.tolist()
        return [c for t in self.order for c in range(starts[t], starts[t + 1])] + starts[-1:]


def make_plan(
    problem: Problem,
    goal: Goal,
    backend: Backend = NUMPY,
    tail: int | None = None,
    dependent: bool = False,
) -> Plan:
    """`tail` is the longest tail wanted; the default suits array code."""
    widths, forced = problem.widths.tolist(), problem.forced.tolist()
    ruled = set(problem.lineage.ravel().tolist())
    bound, free = [], []
    for t, width in enumerate(widths):
        if forced[t] or width > 1 or t in ruled or t == problem.terms.constant:
            bound.append(t)
        elif width:
            free.append(t)
    bound.sort(key=lambda t: (not forced[t], widths[t] == 1, t == problem.terms.constant))
    least, most = goal.min_size, _largest_size(problem, goal)
    if tail is None:
        tail = len(free) if len(free) <= 10 else 8
    tail = min(tail, len(free))
    if len(widths) > 10 and (least > 0 or most < problem.sample.p):
        in_range = count_models(problem, goal)
        if in_range == COUNTLESS or in_range * _MOST_WASTE < _count(problem, 0, sum(widths)):
            tail = 0
    return Plan(problem, backend, bound + free, tail, least, most, dependent or problem.dependent)


def count_models(problem: Problem, goal: Goal) -> int:
    """At least as many as the valid models within the goal's sizes, and seldom more."""
    return _count(problem, goal.min_size, _largest_size(problem, goal))


def _largest_size(problem: Problem, goal: Goal) -> int:
    return problem.rank if goal.max_size is None else min(goal.max_size, problem.rank)


def _count(problem: Problem, least: int, most: int) -> int:
    costs = problem.widths
    if problem.dependent and costs.max(initial=0) > 1:
        # Terms may overlap: by no more than all of them do, and never entirely.
        overlap = int(costs.sum()) - problem.rank
        if overlap < most:
            most += overlap
        else:
            costs, least = np.minimum(costs, 1), 0
    total = 0
    for held, open_ in _parent_sets(problem):
        used = int(costs[held].sum())
        widths = Counter(costs[open_ & (costs > 0)].tolist())
        total += _count_free(widths, least - used, most - used)
    return min(total, COUNTLESS)


def _parent_sets(problem: Problem) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each choice of the terms that have children, and the terms that it leaves open."""
    held = problem.forced[None, :]
    if not len(problem.lineage):
        return [(held[0], ~held[0])]
    child, ancestor = problem.lineage.T
    parents = sorted(set(ancestor.tolist()), key=lambda t: int((child == t).sum()))
    undecided = ~problem.forced
    for parent in filter(undecided.__getitem__, parents):
        grown = held[held[:, ancestor[child == parent]].all(axis=1)]
        if len(held) + len(grown) > _MOST_PARENT_SETS:
            break
        grown[:, parent], undecided[parent] = True, False
        held = np.concatenate([held, grown])
    open_ = np.tile(undecided, (len(held), 1))
    for parent in parents:
        if not undecided[parent]:
            open_[:, child[ancestor == parent]] &= held[:, [parent]]
    return list(zip(held, open_, strict=True))


def _count_free(widths: Counter[int], least: int, most: int) -> int:
    """The subsets of so many terms of each width, whose total width is within the limits."""
    if least <= 0 and most >= sum(width * count for width, count in widths.items()):
        return 2 ** widths.total()
    singles = widths.pop(1, 0)
    ways = {0: 1}
    for width, count in widths.items():
        grown: Counter[int] = Counter()
        for size, number in ways.items():
            for taken in range(min(count, (most - size) // width) + 1):
                grown[size + taken * width] += number * comb(count, taken)
        ways = grown
    total = 0
    for size, number in ways.items():
        for taken in range(max(least - size, 0), min(most - size, singles) + 1):
            total += number * comb(singles, taken)
            if total >= COUNTLESS:
                return total
    return total
