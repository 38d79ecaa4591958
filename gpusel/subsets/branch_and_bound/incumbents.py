"""The incumbents, which are the best models so far, and the cutoffs that follow from them."""

import numpy as np

from gpusel.rounding import EPS
from gpusel.subsets.goal import Goal
from gpusel.subsets.limits import UNWANTED, Cutoffs, Limits, first_limits
from gpusel.subsets.models import Models, Outcome, Status
from gpusel.subsets.problem import Problem
from gpusel.subsets.ranking import (
    Keys,
    contests_of,
    distinct,
    keys_of,
    nth_best,
    rank_models,
    term_order,
    undominated,
)

MOST_TIES = 200
"""Past this many models that tie with a winner and lose, the search starts to prune ties."""


class IncumbentPool:
    """Holds every model that may still win, and no other."""

    def __init__(self, problem: Problem, goal: Goal) -> None:
        self.problem = problem
        self.goal = goal
        limits = first_limits(problem.full_size, problem.scale, goal)
        self.cutoffs = Cutoffs(limits, rivals=None, halt=np.zeros(1, dtype=bool))
        self.models = Models.none(len(problem.terms))
        self.winners = self.models
        self.rank = np.zeros(0, dtype=np.int64)
        self.floors = np.zeros(limits.sizes)
        """By size, every model below this loss is known; infinite once the size is settled."""
        self.open_cutoffs = self.cutoffs
        """What executors get: the cutoffs, with the sizes closed that passes have settled."""

    def add(self, found: Models, last: bool = False) -> bool:
        """Take in scored models, rank them with the known ones, and tighten the cutoffs.

        Models that are already known may come again. Returns whether too many models tie, in which
        case the cutoffs gain rivals, by which executors prune ties.

        `last` says that the search has ended. New cutoffs are then needed only under a tolerance,
        where they give the lower bounds.
        """
        goal = self.goal
        limits = self.cutoffs.limits
        # A size beyond the limits gets the last one's cutoff here, and is dropped on the next line.
        keep = limits.keep.take(found.size, mode="clip")
        found = found.take((found.size < limits.sizes) & (found.loss <= keep))
        if not len(found.size):
            return False

        models = Models.join([self.models, found])
        models = models.take(distinct(models.members))
        keys = keys_of(models, goal.criterion, self.problem.scale)
        contest = contests_of(models, goal.criterion)
        won, self.rank = rank_models(models, keys, contest, goal.nbest)
        self.models = models
        self.winners = models.take(won)
        if last and not goal.tolerance:
            return False

        limits = self._tightened(limits, keys, contest, won)
        flooded = self._forget_losers(limits, keys, contest, won)

        rivals = None
        if flooded or self.cutoffs.rivals is not None:
            rivals, tie = self._rivals(limits)
            limits = limits._replace(tie=tie)
        self.cutoffs = Cutoffs(limits, rivals, self.cutoffs.halt)
        self._close_settled()
        return flooded

    def _forget_losers(
        self, limits: Limits, keys: Keys, contest: np.ndarray, won: np.ndarray
    ) -> bool:
        """Drop the models that can no longer win. Returns whether too many of them tied.

        `keys` and `contest` have an entry for each of `self.models`, and `won` indexes the winners,
        which always stay. In a flood of ties, those that must lose by the order of terms go too.
        """
        models = self.models
        kept = np.flatnonzero(models.loss <= limits.keep[models.size])
        flooded = len(kept) > len(won) + MOST_TIES
        if flooded:
            tied = models.take(kept)
            kept = kept[undominated(tied, keys.value[kept], contest[kept], self.goal.nbest)]
        is_kept = np.zeros(len(models.size), dtype=bool)
        is_kept[kept] = True
        is_kept[won] = True
        self.models = models.take(is_kept)
        return flooded

    def _tightened(
        self, limits: Limits, keys: Keys, contest: np.ndarray, won: np.ndarray
    ) -> Limits:
        """The limits, lowered to what it takes to beat or tie each contest's `nbest`-th model.

        `keys` and `contest` have an entry for each of `self.models`, and `won` indexes the winners.
        The limits come from the smallest keys, whichever models the tie rule prefers.
        """
        nth = nth_best(keys.value, contest, self.goal.nbest)
        if not len(nth):
            return limits
        by_size = self.goal.criterion is None
        # A contest of one size sets that size's limit. A criterion's one contest sets them all.
        sizes = self.models.size[nth] if by_size else slice(None)
        # A few roundings are added, so that the way from key to loss cannot shut the model out.
        cutoff = limits.loss_at(sizes, keys.value[nth] * (1 + 4 * EPS))
        with_ties = cutoff + self.problem.scale.tie_width(np.abs(cutoff))
        keep = limits.keep.copy()
        keep[sizes] = np.minimum(keep[sizes], np.where(cutoff >= 0, with_ties, UNWANTED))
        # If all winners have the key 0, they fit exactly, and a larger model could at best tie and
        # lose.
        if not by_size and keys.value[won].max() == 0:  # stop at the smallest exact fit
            keep[self.winners.size.max() + 1 :] = UNWANTED
        return limits._replace(keep=keep, seek=keep * limits.shrink)

    def raise_floors(self, floors: np.ndarray) -> None:
        """Note that every model with a loss below `floors[size]` is now known."""
        self.floors = np.maximum(self.floors, floors)
        self._close_settled()

    def _close_settled(self) -> None:
        """Renew `open_cutoffs`, without the sizes whose floor has reached their cutoff."""
        cutoffs = self.cutoffs
        # A floor of 0 only says that no pass has ended at that size.
        settled = (self.floors > 0) & (self.floors >= cutoffs.limits.seek)
        if settled.any():
            self.floors = np.where(settled, np.inf, self.floors)
            limits = cutoffs.limits.below(np.where(settled, UNWANTED, np.inf))
            cutoffs = cutoffs._replace(limits=limits)
        self.open_cutoffs = cutoffs

    def _rivals(self, limits: Limits) -> tuple[np.ndarray, np.ndarray]:
        """Each size's rival, as (sizes, terms), and the loss from which a model can only tie.

        The rival is the winner that comes last in `term_order`, and the losses become `Limits.tie`.
        A model that comes after the rival, and has at least that loss, cannot win, so executors may
        prune it. A contest that still has a free place gets an infinite loss.
        """
        scale = self.problem.scale
        winners = self.winners
        in_order = winners.take(term_order(winners))
        rivals = np.ones((limits.sizes, len(self.problem.terms)), dtype=np.uint8)
        tie = np.full(limits.sizes, np.inf)
        if self.goal.criterion is None:
            # These are the sizes at which all `nbest` places are taken.
            for size in winners.size[self.rank == self.goal.nbest]:
                of_size = in_order.take(in_order.size == size)
                rivals[size] = of_size.members[-1]
                tie[size] = of_size.loss.max()
        elif len(winners.size) == self.goal.nbest:
            size = in_order.size[-1]
            worst_key = keys_of(winners, self.goal.criterion, scale).value.max()
            rivals[size] = in_order.members[-1]
            # A smaller model wins any tie with the rival, so only its size and the larger ones get
            # a limit.
            tie[size:] = limits.loss_at(slice(size, None), worst_key)
        # Half a tie's width lower, so that rounding cannot hide a tie.
        known = np.isfinite(tie)
        tie[known] -= scale.tie_width(np.abs(tie[known])) / 2
        tie[~known] = np.inf
        return rivals, tie

    def lower_bounds(self, lowest: np.ndarray) -> np.ndarray:
        """For each winner, a loss below which no model that is still unknown can lie.

        `lowest` bounds the losses in the open subproblems, by size. A winner's bound equals its own
        loss once it is proved.
        """
        limits = self.cutoffs.limits
        winners = self.winners
        # A size whose bound has reached its cutoff hides no better model.
        lowest = np.where(lowest < limits.keep, lowest, np.inf)
        if self.goal.tolerance:  # of what was pruned, it is only known that it was not sought
            lowest = np.minimum(lowest, np.where(limits.keep >= 0, limits.seek, np.inf))
            # Size 0 has a single fit, so the tolerance hides nothing there once any model is known.
            lowest[0] = np.inf if len(winners.size) else 0.0
        if self.goal.criterion is None:
            bound = lowest[winners.size]
        else:  # any size may hold a better model; say what loss that would amount to here
            keys = (limits.slope * lowest + limits.shift)[np.isfinite(lowest)]
            bound = limits.loss_at(winners.size, keys.min(initial=np.inf))
        return np.minimum(np.maximum(bound, 0.0), winners.loss)

    def outcome(self, lowest: np.ndarray, status: Status) -> Outcome:
        """The winners with their bounds. `lowest` bounds the open subproblems, by size."""
        bounds = self.lower_bounds(lowest)
        if status == "optimal" and (bounds < self.winners.loss).any():
            status = "tolerance"
        return Outcome(self.winners, self.rank, bounds, status)
