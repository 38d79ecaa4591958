"""The Engine of logistic and Poisson models."""

from functools import partial

import numpy as np

from gpusel.backend import Backend
from gpusel.glm.executor import GlmExecutor, seconds_for_a_node
from gpusel.glm.problem import GlmProblem
from gpusel.glm.scoring import GrowingFit, score_models
from gpusel.kernels.glm.tree import SEARCH_TREE
from gpusel.least_squares.engine import LinearEngine
from gpusel.subsets.engine import Engine, Executors, LocalSearch
from gpusel.subsets.goal import Goal, Watch
from gpusel.subsets.models import Models
from gpusel.subsets.moving import Growing

_NODES_IN_THE_ROOT = 3  # its fits have no start, and so take as long as this many others
_QUICK_SECONDS = 1.0  # for a search that prunes nothing
_MOST_QUICK_TERMS = 20


class GlmEngine(Engine[GlmProblem]):
    def score(self, members: np.ndarray) -> tuple[Models, np.ndarray]:
        return score_models(self.problem, members)

    def executors(self, goal: Goal, sizes: int, backend: Backend) -> Executors:
        """They run on the CPU, whatever the back end."""
        SEARCH_TREE.load()
        root_seconds = _NODES_IN_THE_ROOT * seconds_for_a_node(self.problem, self.problem.full_size)
        return Executors(
            partial(GlmExecutor, self.problem, sizes, goal), opening_seconds=root_seconds
        )

    def sure_losers(self, goal: Goal) -> np.ndarray:
        return LinearEngine(self.problem.linear).sure_losers(goal)

    def is_proved_quickly(self, goal: Goal) -> bool:
        problem = self.problem
        terms = len(problem.terms)
        node = seconds_for_a_node(problem, problem.full_size)
        return terms <= _MOST_QUICK_TERMS and 2**terms * node <= _QUICK_SECONDS

    def growing(self, largest: int, watch: Watch) -> Growing:
        return GrowingFit(self.problem, watch)

    def local_search(self, goal: Goal, largest: int, watch: Watch) -> LocalSearch:
        from gpusel.glm.local import NeighbourhoodSearch

        return NeighbourhoodSearch(self.problem, goal, watch)
