"""The incumbents, which are the best models so far, and the cutoffs that follow from them."""

from typing import Any

import numpy as np

from gpusel.criteria import Sample, as_line
from gpusel.kernels.search.layout import KEEP, LIMIT, LIMIT_ROWS, RIVAL, SHIFT, SHRINK, SLOPE
from gpusel.rounding import EPS, tie_width
from gpusel.subsets.subproblems import Cutoffs
from gpusel.subsets.goal import Goal
from gpusel.subsets.models import Models, Outcome, Status
from gpusel.least_squares.problem import Problem
from gpusel.subsets.ranking import (
    contests_of,
    distinct,
    keys_of,
    nth_best,
    rank_models,
    term_order,
    undominated,
)

# Past this many models that tie with a winner and lose, the search starts to prune ties.
_MOST_TIES = 200


def first_limits(full_size: Any, sample: Sample, goal: Goal) -> np.ndarray:
    """The limits before any model is known: infinite, or negative for a size not wanted.

    For a stack of problems, `full_size` and the sample's arrays have the shape (count, 1).
    """
    largest = full_size if goal.max_size is None else np.minimum(goal.max_size, full_size)
    sizes = np.arange(np.asarray(largest).max(initial=1) + 1)
    limits = np.empty((LIMIT_ROWS, *np.broadcast(largest, sizes).shape))
    limits[SLOPE], limits[SHIFT] = (
        (1.0, 0.0) if goal.criterion is None else as_line(goal.criterion, sizes, sample)
    )
    wanted = (sizes >= goal.min_size) & (sizes <= largest) & ~np.isnan(limits[SLOPE])
    limits[KEEP] = limits[LIMIT] = np.where(wanted, np.inf, -1.0)
    limits[SHRINK], limits[RIVAL] = 1 - goal.tolerance, np.inf
    return np.ascontiguousarray(limits.swapaxes(0, -2))


class IncumbentPool:
    """Holds every model that may still win, and no other."""

    def __init__(self, problem: Problem, goal: Goal) -> None:
        self.problem, self.goal = problem, goal
        limits = first_limits(problem.full_size, problem.sample, goal)
        self.cutoffs = Cutoffs(limits, None, np.zeros(1, dtype=bool))
        self.models = self.winners = Models.none(len(problem.terms))
        self.rank = self.models.size
        self.floors = np.zeros(self.cutoffs.limits.shape[1])
        """By size, every model below this RSS is known; infinite once the size is settled."""
        self.open_cutoffs = self.cutoffs
        """What executors get: the cutoffs, with the sizes closed that passes have settled."""

    def add(self, found: Models, last: bool = False) -> bool:
        """Take in scored models, known ones too. Returns whether too many of them tie.

        After the `last` of a search, only the bounds under a tolerance need new cutoffs.
        """
        limits = self.cutoffs.limits.copy()  # executors may be reading the old ones
        keep = limits[KEEP].take(found.size, mode="clip")
        found = found.take((found.size < limits.shape[1]) & (found.rss <= keep))
        if not len(found.size):
            return False
        models = Models.join([self.models, found])
        models = models.take(distinct(models.members))
        keys = keys_of(models, self.goal.criterion, self.problem.sample)
        by_size, nbest = self.goal.criterion is None, self.goal.nbest
        contest = contests_of(models, self.goal.criterion)
        won, self.rank = rank_models(models, keys, contest, nbest)
        self.models, self.winners = models, models.take(won)
        if last and not self.goal.tolerance:
            return False

        # The cutoffs come from the smallest values, whichever models the tie rule prefers.
        nth = nth_best(keys.value, contest, nbest)
        if len(nth):
            sizes = models.size[nth] if by_size else slice(None)
            cutoff = self._rss_at(sizes, keys.value[nth] * (1 + 4 * EPS))
            cutoff = np.where(cutoff >= 0, cutoff + tie_width(np.abs(cutoff)), -1.0)
            limits[KEEP, sizes] = np.minimum(limits[KEEP, sizes], cutoff)
            if not by_size and keys.value[won].max() == 0:  # stop at the smallest exact fit
                limits[KEEP, self.winners.size.max() + 1 :] = -1.0
            limits[LIMIT] = limits[KEEP] * limits[SHRINK]

        kept = models.rss <= limits[KEEP, models.size]
        flooded = kept.sum() > len(won) + _MOST_TIES
        if flooded:
            tied, kept = np.flatnonzero(kept), np.zeros_like(kept)
            kept[tied[undominated(models.take(tied), keys.value[tied], contest[tied], nbest)]] = (
                True
            )
        kept[won] = True
        self.models = models.take(kept)
        pruning_ties = flooded or self.cutoffs.rivals is not None
        rivals = self._rivals(limits) if pruning_ties else None
        self.cutoffs = Cutoffs(limits, rivals, self.cutoffs.halt)
        self._close_settled()
        return bool(flooded)

    def raise_floors(self, floors: np.ndarray) -> None:
        self.floors = np.maximum(self.floors, floors)
        self._close_settled()

    def _close_settled(self) -> None:
        cutoffs, limits = self.cutoffs, self.cutoffs.limits
        if (settled := (self.floors > 0) & (self.floors >= limits[LIMIT])).any():
            self.floors, limits = np.where(settled, np.inf, self.floors), limits.copy()
            limits[KEEP, settled] = limits[LIMIT, settled] = -1.0
            cutoffs = cutoffs._replace(limits=limits)
        self.open_cutoffs = cutoffs

    def _rss_at(self, sizes: np.ndarray | slice, key: np.ndarray) -> np.ndarray:
        """The RSS with which models of these sizes would have this key."""
        limits = self.cutoffs.limits
        return (key - limits[SHIFT, sizes]) / limits[SLOPE, sizes]

    def _rivals(self, limits: np.ndarray) -> np.ndarray:
        """For each size, the winner that comes last in `term_order`. Also sets `limits[RIVAL]`.

        A model that comes after it, and has an RSS of at least that limit, loses every tie.
        """
        rivals = np.ones((limits.shape[1], len(self.problem.terms)), dtype=np.uint8)
        winners, rss = self.winners, np.full(limits.shape[1], np.inf)
        in_order = winners.take(term_order(winners))
        if self.goal.criterion is None:
            for size in winners.size[self.rank == self.goal.nbest]:
                same = in_order.take(in_order.size == size)
                rivals[size], rss[size] = same.members[-1], same.rss.max()
        elif len(winners.size) == self.goal.nbest:
            size = in_order.size[-1]
            worst = keys_of(winners, self.goal.criterion, self.problem.sample).value.max()
            rivals[size], rss[size:] = in_order.members[-1], self._rss_at(slice(size, None), worst)
        known = np.isfinite(rss)
        limits[RIVAL] = np.inf
        limits[RIVAL, known] = rss[known] - tie_width(np.abs(rss[known])) / 2
        return rivals

    def lower_bounds(self, lowest: np.ndarray) -> np.ndarray:
        """A bound for each winner's RSS. `lowest` bounds the open subproblems, by size."""
        limits, winners = self.cutoffs.limits, self.winners
        lowest = np.where(lowest < limits[KEEP], lowest, np.inf)
        if self.goal.tolerance:  # of what was pruned, only RSS > limit is known
            lowest = np.minimum(lowest, np.where(limits[KEEP] >= 0, limits[LIMIT], np.inf))
            lowest[0] = np.inf if len(winners.size) else 0.0
        if self.goal.criterion is None:
            bound = lowest[winners.size]
        else:  # any size may hold a better model; say what RSS that would amount to here
            keys = (limits[SLOPE] * lowest + limits[SHIFT])[np.isfinite(lowest)]
            bound = self._rss_at(winners.size, keys.min(initial=np.inf))
        return np.minimum(np.maximum(bound, 0.0), winners.rss)

    def outcome(self, lowest: np.ndarray, status: Status) -> Outcome:
        bounds = self.lower_bounds(lowest)
        if status == "optimal" and (bounds < self.winners.rss).any():
            status = "tolerance"
        return Outcome(self.winners, self.rank, bounds, status)
