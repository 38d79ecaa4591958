"""In place of the incumbents: every model below cutoffs that never change."""

import numpy as np

from gpusel.subsets.branch_and_bound.incumbents import IncumbentPool
from gpusel.subsets.goal import Goal
from gpusel.subsets.models import Models
from gpusel.subsets.problem import Problem


class TooManyModels(Exception):
    """More models lie below a ceiling than are wanted."""

    def __init__(self, members: np.ndarray) -> None:
        self.members = members
        """Those of the models that were listed until then."""


class Listing(IncumbentPool):
    """Collects every model with a loss of at most `ceiling[size]`, and never lowers a cutoff.

    A negative ceiling leaves its size out. More than `most` models raise `TooManyModels`.
    """

    def __init__(self, problem: Problem, goal: Goal, ceiling: np.ndarray, most: int) -> None:
        super().__init__(problem, goal)
        limits = self.cutoffs.limits
        limits = limits.below(ceiling[: limits.sizes])
        # Every model's key is then infinite, so that no executor lowers a limit by it.
        limits = limits._replace(shift=np.full(limits.sizes, np.inf))
        self.cutoffs = self.cutoffs._replace(limits=limits)
        self.open_cutoffs = self.cutoffs
        self.parts = [self.models]
        self.count = 0
        self.most = most

    def add(self, found: Models, last: bool = False) -> bool:
        """Keep those of these models that are below the ceiling.

        It always returns False, which means that ties are not too many: a listing wants them all.
        `last` makes no difference here.
        """
        ceiling = self.cutoffs.limits.keep
        found = found.take(found.size < len(ceiling))
        self.parts.append(found.take(found.loss <= ceiling[found.size]))
        self.count += len(self.parts[-1].size)
        if self.count > self.most:
            raise TooManyModels(Models.join(self.parts).members)
        return False

    def lower_bounds(self, lowest: np.ndarray) -> np.ndarray:
        """A listing has no winners, so this is empty."""
        return self.winners.loss
