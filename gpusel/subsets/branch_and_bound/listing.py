"""In place of the incumbents: every model below cutoffs that never change."""

import numpy as np

from gpusel.kernels.search.layout import KEEP, LIMIT, SHIFT
from gpusel.subsets.branch_and_bound.incumbents import IncumbentPool
from gpusel.subsets.goal import Goal
from gpusel.subsets.models import Models
from gpusel.least_squares.problem import Problem


class TooManyModels(Exception):
    """More models lie below a ceiling than are wanted."""

    def __init__(self, members: np.ndarray) -> None:
        self.members = members
        """Those of the models that were listed until then."""


class Listing(IncumbentPool):
    """`ceiling` is by size, and negative to leave a size out."""

    def __init__(self, problem: Problem, goal: Goal, ceiling: np.ndarray, most: int) -> None:
        super().__init__(problem, goal)
        limits = self.cutoffs.limits
        limits[KEEP] = limits[LIMIT] = np.minimum(limits[KEEP], ceiling[: limits.shape[1]])
        limits[SHIFT] = np.inf  # every model's key is then infinite, and lowers no limit
        self.parts, self.count, self.most = [self.models], 0, most

    def add(self, found: Models, last: bool = False) -> bool:
        ceiling = self.cutoffs.limits[KEEP]
        found = found.take(found.size < len(ceiling))
        self.parts.append(found.take(found.rss <= ceiling[found.size]))
        self.count += len(self.parts[-1].size)
        if self.count > self.most:
            raise TooManyModels(Models.join(self.parts).members)
        return False

    def lower_bounds(self, lowest: np.ndarray) -> np.ndarray:
        return self.winners.rss  # there are none
