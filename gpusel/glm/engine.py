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
    """What logistic and Poisson models supply to a search: their fits, executors and heuristics."""

    def score(self, members: np.ndarray) -> tuple[Models, np.ndarray]:
        """Fit each row of a boolean (models, terms) array, and say which models are valid."""
        return score_models(self.problem, members)

    def executors(self, goal: Goal, sizes: int, backend: Backend) -> Executors:
        """The maker of the branch and bound's executors, for the sizes from 0 to `sizes` − 1.

        They run on the CPU, whatever the back end. The kernel is loaded here, before threads start.
        The scheduler is also told about how long the first node will take.
        """
        SEARCH_TREE.load()
        root_seconds = _NODES_IN_THE_ROOT * seconds_for_a_node(self.problem, self.problem.full_size)
        return Executors(
            partial(GlmExecutor, self.problem, sizes, goal), opening_seconds=root_seconds
        )

    def sure_losers(self, goal: Goal) -> np.ndarray:
        """The terms that no winner holds, such as the later of two copies.

        That depends only on the columns, so least squares on the same columns can tell.
        """
        return LinearEngine(self.problem.linear).sure_losers(goal)

    def is_proved_quickly(self, goal: Goal) -> bool:
        """Whether the exact search would be quick even if it had to visit every model.

        No local search is then worth starting.
        """
        problem = self.problem
        terms = len(problem.terms)
        node = seconds_for_a_node(problem, problem.full_size)
        return terms <= _MOST_QUICK_TERMS and 2**terms * node <= _QUICK_SECONDS

    def growing(self, largest: int, watch: Watch) -> Growing:
        """The model of no terms, from which forward selection adds one term after another.

        It allocates nothing by size, and so has no use for `largest`.
        """
        return GrowingFit(self.problem, watch)

    def local_search(self, goal: Goal, largest: int, watch: Watch) -> LocalSearch:
        """The local search that supplies good models while a long exact search runs.

        It takes its sizes from the goal, and so has no use for `largest`.
        """
        from gpusel.glm.local import NeighbourhoodSearch

        return NeighbourhoodSearch(self.problem, goal, watch)
