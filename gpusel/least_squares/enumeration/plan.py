"""The order in which an enumeration decides the terms, and how many models it will meet."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from math import comb

import numpy as np

from gpusel.backend import NUMPY, Backend
from gpusel.least_squares.problem import LinearProblem
from gpusel.subsets.goal import Goal
from gpusel.subsets.vetoes import vif_cost

# Counts stop here: nobody enumerates this many.
COUNTLESS = 2**62
# Counting lists the valid sets of parents. Past this many cells it ignores the remaining rules.
_MOST_PARENT_CELLS = 1 << 21
USUAL_SUFFIX = 8
FEW_TERMS = 10
"""Up to this many free terms all go into the suffix, whatever sizes are wanted."""
# A suffix tries subsets of unwanted sizes too. It is not used if that multiplies the work by more.
_MOST_WASTE = 16
_COST_OF_SMALL_VIFS = 4  # a small model takes this many times longer if its VIFs are needed


@dataclass(frozen=True)
class EnumerationPlan:
    """How one problem's models are enumerated: in which order, of which sizes, and where."""

    problem: LinearProblem
    backend: Backend
    order: list[int]
    """The terms that take part: forced, then of several columns, then with rules, then free."""
    suffix: int
    """How many of the last terms form the suffix. They have one column and no rules."""
    min_size: int
    max_size: int
    dependent: bool
    """Whether a column may fail to add to the rank."""
    spanning: bool
    """Whether a valid model may hold a term that adds nothing to it."""
    fused: bool = False
    """Whether a kernel runs the suffixes."""

    @property
    def prefix(self) -> int:
        """How many terms come before the suffix."""
        return len(self.order) - self.suffix

    @property
    def sizes(self) -> int:
        """The length of a table by size, with room for a suffix that overshoots."""
        return self.max_size + self.suffix + 1

    @cached_property
    def models(self) -> int:
        """An upper bound, which is usually exact, on the valid models of the plan's sizes."""
        return _count(self.problem, self.min_size, self.max_size)

    @property
    def columns(self) -> list[int]:
        """The problem's columns in the order of the terms, and then the response."""
        starts = self.problem.starts.tolist()
        return [c for t in self.order for c in range(starts[t], starts[t + 1])] + starts[-1:]


def make_plan(
    problem: LinearProblem, goal: Goal, backend: Backend = NUMPY, suffix: int | None = None
) -> EnumerationPlan:
    """Order the terms, and choose how many of the last form the suffix.

    `suffix` is the longest that is wanted. The default suits array code.
    """
    bound, free = _bound_and_free_terms(problem)
    least = goal.min_size
    most = _largest_size(problem, goal)
    if suffix is None:
        suffix = len(free) if len(free) <= FEW_TERMS else USUAL_SUFFIX
    suffix = min(suffix, len(free))
    limits_sizes = least > 0 or most < problem.scale.p
    if len(problem.terms) > FEW_TERMS and limits_sizes:
        wanted = count_models(problem, goal)
        every = _count(problem, 0, int(problem.widths.sum()))
        # A suffix tries all its subsets, which is a waste if few of them have a wanted size.
        if wanted == COUNTLESS or wanted * _MOST_WASTE < every:
            suffix = 0
    return EnumerationPlan(
        problem, backend, bound + free, suffix, least, most, problem.dependent, problem.spanning
    )


def _bound_and_free_terms(problem: LinearProblem) -> tuple[list[int], list[int]]:
    """Divide the terms into those that a prefix must decide, and those that a suffix may.

    A suffix takes only terms of one column that are under no rule or veto. Of the others, the
    forced ones come first, then those of several columns, and the hidden constant after its
    children.
    """
    widths = problem.widths.tolist()
    forced = problem.forced.tolist()
    constant = problem.terms.constant
    is_ruled = ~problem.unrelated
    # `max_vif` is a rule on every term that has columns.
    if problem.terms.max_vif is not None:
        is_ruled |= problem.widths > 0
    bound = []
    free = []
    for t, width in enumerate(widths):
        if forced[t] or width > 1 or is_ruled[t] or t == constant:
            bound.append(t)
        elif width:
            free.append(t)
    bound.sort(key=lambda t: (not forced[t], widths[t] == 1, t == constant))
    return bound, free


def count_models(problem: LinearProblem, goal: Goal) -> int:
    """An upper bound, which is usually exact, on the number of valid models of the goal's sizes."""
    return _count(problem, goal.min_size, _largest_size(problem, goal))


def work_of(problem: LinearProblem, goal: Goal) -> int:
    """The work of enumerating a goal's models, counted in models under no veto.

    Callers compare it with a limit, to choose between enumerating and searching. The factors for
    vetoes are rough.
    """
    count = count_models(problem, goal) * vif_cost(problem.vetoes, _largest_size(problem, goal))
    if problem.vetoes is None:
        return count
    # A term under a veto cannot be in a suffix, and models cost far more without one.
    # Under `max_vif` no term can, which makes a model some 64 times dearer. Conflicts make it some
    # 16 times dearer if they leave fewer than 4 terms for a suffix.
    if problem.terms.max_vif:
        return 64 * count
    in_no_conflict = len(problem.terms) - len(set().union(*problem.vetoes.conflicts))
    return 16 * count if in_no_conflict < 4 else count


def cost_of_model(problem: LinearProblem, max_size: int | None) -> int:
    """The factor by which testing `max_vif` slows each model of an enumeration; 1 without it.

    It is that of the largest model, whose size is at most `max_size`.
    """
    if problem.terms.max_vif is None:
        return 1
    largest = _largest_size(problem, Goal(max_size=max_size))
    return _COST_OF_SMALL_VIFS * vif_cost(problem.vetoes, largest)


def _largest_size(problem: LinearProblem, goal: Goal) -> int:
    """The largest size that the goal wants and the problem has."""
    return problem.full_size if goal.max_size is None else min(goal.max_size, problem.full_size)


def _count(problem: LinearProblem, least: int, most: int) -> int:
    """An upper bound on the number of valid models with sizes from `least` to `most`.

    It counts sets of terms by their columns. Where those are dependent, a size is less than that.
    """
    costs = problem.widths
    overlap = int(costs.sum()) - problem.full_size  # how many columns add no rank
    if overlap and problem.spanning:
        # A model is determined by those of its terms that are no other's parent. Each of them adds
        # at least 1 to its size, so there are at most `most` of them.
        by_terms = count_free(Counter({1: int((~problem.forced).sum())}), 0, most)
        return min(by_terms, _count_by_cost(problem, costs, least, most + overlap))
    if overlap and costs.max(initial=0) > 1:
        # A model's columns exceed its size by at most `overlap`, and each term adds at least 1.
        # Widen the range by the overlap or, if that is large, count terms in place of columns.
        if overlap < most:
            most += overlap
        else:
            costs = np.minimum(costs, 1)
            least = 0
    return _count_by_cost(problem, costs, least, most)


def _count_by_cost(problem: LinearProblem, costs: np.ndarray, least: int, most: int) -> int:
    """How many sets of terms obey the hierarchy, and cost from `least` to `most` in all.

    `costs` has what each term adds to that total, which is usually its number of columns.
    """
    if not len(problem.lineage):
        used = int(costs @ problem.forced)
        widths = Counter(costs[~problem.forced].tolist())
        return min(count_free(widths, least - used, most - used), COUNTLESS)

    # Once the parents are chosen, the open terms combine freely. Choices that cost the same and
    # leave as many open terms of each cost have the same count.
    held, still_open = _parent_sets(problem, costs, most)
    kinds = np.unique(costs).tolist()
    used_by_choice = (held @ costs).tolist()
    open_by_kind = [still_open[:, costs == kind].sum(axis=1).tolist() for kind in kinds]
    total = 0
    for (used, *counts), times in Counter(zip(used_by_choice, *open_by_kind, strict=True)).items():
        widths = Counter(dict(zip(kinds, counts, strict=True)))
        total += times * count_free(widths, least - used, most - used)
    return min(total, COUNTLESS)


def _parent_sets(
    problem: LinearProblem, costs: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each valid choice among the terms that have children, with a cost of at most `most`.

    Returns two boolean (choices, terms) arrays: the terms held, and those that are still open.

    `costs` has each term's cost. An open term is one that a choice leaves free to be in or out. If
    the choices become too many, the remaining parents stay open, so that a count is too high.
    """
    child, ancestor = problem.lineage.T
    # A term's depth is its number of ancestors, so each parent is decided after its own.
    depth = np.bincount(child, minlength=len(costs))
    parents = sorted(set(ancestor.tolist()), key=depth.__getitem__)
    held = problem.forced[None, :]
    is_open = ~problem.forced[None, :]
    used = held @ costs
    for parent in parents:
        if problem.forced[parent]:
            continue
        allowed = is_open[:, parent] & (used + costs[parent] <= most)
        if held.size + allowed.sum() * len(costs) > _MOST_PARENT_CELLS:
            break
        # Each choice that allows this parent splits in two: with it, and without its descendants.
        is_open[:, parent] = False
        held_with = held[allowed]
        held_with[:, parent] = True
        open_with = is_open[allowed]
        is_open[:, child[ancestor == parent]] = False
        held = np.concatenate([held, held_with])
        is_open = np.concatenate([is_open, open_with])
        used = np.concatenate([used, used[allowed] + costs[parent]])
    return held, is_open


def count_free(widths: Counter[int], least: int, most: int) -> int:
    """How many subsets of some terms have a total width from `least` to `most`.

    `widths` says how many terms have each width, and is used up. Counting may stop at `COUNTLESS`.
    """
    # Terms without columns make no further models.
    del widths[0]
    # If the range excludes nothing, every subset counts.
    if least <= 0 and most >= sum(width * count for width, count in widths.items()):
        return 2 ** widths.total()
    singles = widths.pop(1, 0)
    ways = {0: 1}  # by total width, the subsets of the wider terms
    for width, count in widths.items():
        grown: Counter[int] = Counter()
        for size, number in ways.items():
            for taken in range(min(count, (most - size) // width) + 1):
                grown[size + taken * width] += number * comb(count, taken)
        ways = grown
    total = 0
    # Complete each of those with as many terms of one column as bring it into the range.
    for size, number in ways.items():
        for taken in range(max(least - size, 0), min(most - size, singles) + 1):
            total += number * comb(singles, taken)
            if total >= COUNTLESS:
                return total
    return total
